package preflight

// This file finds the IAM role of a planned node group, and of its cluster. A role is stored under a key, which is its
// ARN, or its Terraform address if it has no ARN yet.

import (
	"cmp"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
)

// addRole adds a role to the cluster, and returns its key. role is nil if the plan has only the ARN.
func (b *builder) addRole(cluster *plannedCluster, role *resource, arn string) string {
	if gone := b.deletedResource("aws_iam_role", arn); gone != nil {
		arn = roleKey(gone)
		cluster.Cluster.Roles[arn] = evidence.Role{Gone: true}
		cluster.noteDeletion(arn, gone.address)
		return arn
	}
	if role == nil {
		return arn
	}
	key := roleKey(role)
	trustPolicy := role.at("assume_role_policy").text
	cluster.Cluster.Roles[key] = evidence.Role{TrustedServices: iamdoc.TrustedServices(trustPolicy)}
	return key
}

// addNodeRole is addRole for a node role, whose permissions and access entry are checked later.
func (b *builder) addNodeRole(cluster *plannedCluster, role *resource, arn string) string {
	if role == nil {
		role = b.newRoleAt(arn)
	}
	key := b.addRole(cluster, role, arn)
	if role != nil {
		cluster.nodeRoles[key] = role
	}
	return key
}

// newRoleAt returns the role that the plan creates with this ARN, or nil. Users may write out the ARN of a role
// that does not exist yet.
func (p *plan) newRoleAt(arn string) *resource {
	if role := p.byIdentifier("aws_iam_role", awsname.LastPart(arn)); strings.Contains(arn, ":role/") && role.isNew() {
		return role
	}
	return nil
}

// roleKey returns the role's ARN, or its address if it has no ARN yet.
func roleKey(role *resource) string { return cmp.Or(role.at("arn").text, role.address) }

// addProfile adds the instance profile of a self-managed group's launch template, and the role in that profile.
func (b *builder) addProfile(cluster *plannedCluster, group *plannedGroup) {
	if setting := group.template.at(profileBlock); setting.isKnown() && profileName(setting) == "" {
		group.UserTemplate.Profile = evidence.Known("") // The launch template has no instance profile.
		return
	}
	profile, name := findProfile(b.plan, group.template)
	if name == "" {
		return
	}
	group.UserTemplate.Profile = evidence.Known(name)
	switch {
	case b.deletedResource(profileKind, name) != nil:
		cluster.Cluster.Profiles[name] = evidence.Profile{Gone: true}
		return
	case profile == nil:
		return // It is managed elsewhere.
	case !profile.isManaged():
		arn := profile.at("role_arn").text
		group.Role = b.addNodeRole(cluster, b.byIdentifier("aws_iam_role", arn), arn)
	case !profile.at("role").isSet():
		cluster.Cluster.Profiles[name] = evidence.Profile{} // It has no role.
	case b.deletedResource("aws_iam_role", profile.at("role").text) != nil:
		group.Role = b.addRole(cluster, nil, profile.at("role").text)
	default:
		// A profile has only the name of its role, and no ARN. So the role is known only if it is in the plan.
		group.Role = b.addNodeRole(cluster, b.linkedResource(profile, "aws_iam_role", "role"), "")
	}
	if group.Role != "" {
		cluster.Cluster.Profiles[name] = evidence.Profile{Role: group.Role}
	}
}

const (
	profileKind = "aws_iam_instance_profile"
	// profileBlock is a block with a name or an ARN in a launch template, and a string in a launch configuration.
	profileBlock = "iam_instance_profile"
)

// profileName returns the name in the value of profileBlock, or "" if there is none or it is unknown.
func profileName(setting value) string {
	return awsname.LastPart(cmp.Or(setting.text, setting.at("name").text, setting.at("arn").text))
}

// findProfile returns a launch template's instance profile, which is nil if it is not in the plan. name is the
// profile's name, or its address if it has no name yet, or "" if the profile is unknown.
func findProfile(p *plan, template *resource) (profile *resource, name string) {
	name = profileName(template.at(profileBlock))
	if name != "" {
		profile = p.byIdentifier(profileKind, name)
	} else {
		for _, path := range [][]string{{profileBlock, "name"}, {profileBlock, "arn"}, {profileBlock}} {
			if profile == nil && template.at(path...).isSet() {
				profile = p.linkedResource(template, profileKind, path...)
			}
		}
	}
	if profile == nil {
		return nil, name
	}
	return profile, cmp.Or(profile.at("name").text, profile.address)
}
