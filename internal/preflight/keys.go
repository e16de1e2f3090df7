package preflight

// This file works out from a Terraform plan whether the KMS keys of the nodes' volumes will be usable. Auto Scaling
// cannot launch an instance unless its service-linked role is allowed to use them.

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
)

// kmsKeys works out whether Auto Scaling is allowed to use the KMS keys of the nodes' volumes.
type kmsKeys struct {
	*plan
	// extras holds the aws_kms_key_policy and the grants of each key. The nil key has those whose key is unknown.
	extras map[*resource][]*resource
}

func readKeys(p *plan) *kmsKeys {
	k := &kmsKeys{plan: p, extras: map[*resource][]*resource{}}
	for _, res := range p.ofKinds("aws_kms_key_policy", "aws_kms_grant") {
		if key := p.linkedResource(res, "aws_kms_key", "key_id"); key != nil || !res.at("key_id").isKnown() {
			k.extras[key] = append(k.extras[key], res)
		}
	}
	return k
}

// add adds the key of one volume to the cluster, and returns the name under which it is added. mapping is the
// volume's block in the launch template.
func (k *kmsKeys) add(cluster *plannedCluster, group *plannedGroup, mapping value) string {
	given := mapping.at("ebs", "kms_key_id")
	if !given.isSet() {
		return ""
	}
	key := k.linkedResourceIn(group.template, given, "aws_kms_key", "block_device_mappings", "ebs", "kms_key_id")
	if alias := k.byIdentifier("aws_kms_alias", given.text); alias != nil {
		key = k.linkedResource(alias, "aws_kms_key", "target_key_id")
	}
	if gone := k.deletedResource("aws_kms_key", given.text); gone != nil {
		cluster.Cluster.Keys[given.text] = evidence.Key{State: "PendingDeletion"}
		cluster.noteDeletion(given.text, gone.address)
		return given.text
	}
	if !key.isManaged() {
		return cmp.Or(given.text, "(known after apply)")
	}
	name := cmp.Or(given.text, key.address)
	described := cluster.Cluster.Keys[name]
	described.State = "Enabled"
	described.MayHaveGrants = !key.created
	if key.at("is_enabled").isFalse {
		described.State = "Disabled"
	}
	switch role, known := k.scalingRole(group); {
	case !known:
		group.ScalingRole = "(known after apply)"
	case role == "":
		described.AdmitsAutoScaling = k.allows(key, iamdoc.ScalingRoleName)
	default:
		group.ScalingRole = role
		if admits, known := k.allows(key, awsname.LastPart(role)).Get(); known {
			if described.AdmitsScalingRoles == nil {
				described.AdmitsScalingRoles = map[string]bool{}
			}
			described.AdmitsScalingRoles[role] = admits
		}
	}
	cluster.Cluster.Keys[name] = described
	return name
}

// scalingRole returns the ARN of the Auto Scaling group's service-linked role. It is "" for the default role.
func (k *kmsKeys) scalingRole(group *plannedGroup) (arn string, known bool) {
	const attribute = "service_linked_role_arn"
	given := group.resource.at(attribute)
	if !given.isKnown() {
		// If it refers to no role of the plan, it is unknown only because AWS will fill in the default.
		return "", k.traceOne("aws_iam_service_linked_role").from(group.resource, attribute).isEmpty()
	}
	if awsname.LastPart(given.text) == iamdoc.ScalingRoleName {
		return "", true
	}
	return given.text, true
}

// allows reports whether the key's policy or a grant in the plan lets the role of this name use it.
func (k *kmsKeys) allows(key *resource, role string) evidence.Fact[bool] {
	isRole := func(principal string) bool { return strings.EqualFold(awsname.LastPart(principal), role) }
	policy := key.at("policy")
	isDefault := key.created && key.omits("policy")
	mayBeGranted := key.created && len(k.extras[nil]) > 0
	for _, extra := range k.extras[key] {
		grantee := extra.at("grantee_principal")
		switch {
		case extra.kind == "aws_kms_key_policy":
			policy = extra.at("policy")
			isDefault = false
		case isRole(grantee.text):
			return evidence.Known(true)
		case !grantee.isKnown():
			mayBeGranted = true
		}
	}
	// The default key policy allows only the account itself, and that is not enough for a service-linked role.
	admits := evidence.Known(false)
	if !isDefault {
		statements, err := iamdoc.AllowStatements(policy.text)
		if err != nil {
			return evidence.Fact[bool]{}
		}
		admits = iamdoc.KeyAllowsRole(statements, func(principals []string) bool {
			return slices.ContainsFunc(principals, isRole)
		})
	}
	// A yes is certain. A no is certain only if no grant may be for this role.
	admits.Known = admits.Value || (admits.Known && !mayBeGranted)
	return admits
}
