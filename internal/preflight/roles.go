package preflight

// This file finds the IAM role of a planned node group, and of its cluster.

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

// addProfile follows a self-managed group's template to its instance profile and role.
func (b *builder) addProfile(cluster *plannedCluster, group *plannedGroup) {
	const kind, block = "aws_iam_instance_profile", "iam_instance_profile"
	given := group.template.at(block)
	name := awsname.LastPart(cmp.Or(given.text, given.at("name").text, given.at("arn").text))
	if name == "" && given.isKnown() {
		group.Own.Profile = evidence.Known("")
		return
	}
	profile := b.byIdentifier(kind, name)
	for _, path := range [][]string{{block, "name"}, {block, "arn"}, {block}} {
		if profile == nil && name == "" && group.template.at(path...).isSet() {
			profile = b.linkedResource(group.template, kind, path...)
		}
	}
	if profile != nil {
		name = cmp.Or(profile.at("name").text, profile.address)
	}
	if name == "" {
		return
	}
	group.Own.Profile = evidence.Known(name)
	switch {
	case b.deletedResource(kind, name) != nil:
		cluster.Cluster.Profiles[name] = evidence.Profile{Gone: true}
		return
	case profile == nil:
		return
	case !profile.isManaged():
		arn := profile.at("role_arn").text
		group.Role = b.addNodeRole(cluster, b.byIdentifier("aws_iam_role", arn), arn)
	case !profile.at("role").isSet():
		cluster.Cluster.Profiles[name] = evidence.Profile{}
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
