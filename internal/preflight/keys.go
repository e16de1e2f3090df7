package preflight

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
)

// keys holds what the plan says of KMS keys beside the keys themselves.
type keys struct {
	*plan
	// extras holds each key's aws_kms_key_policy and grants. Under nil are those whose key is not known.
	extras map[*instance][]*instance
}

func readKeys(p *plan) *keys {
	k := &keys{p, map[*instance][]*instance{}}
	for _, r := range p.all("aws_kms_key_policy", "aws_kms_grant") {
		if key := p.link(r, "aws_kms_key", "key_id"); key != nil || !r.at("key_id").known() {
			k.extras[key] = append(k.extras[key], r)
		}
	}
	return k
}

// add describes the key of a template's volume, and returns its name among the cluster's keys.
func (k *keys) add(c *cluster, g *launcher, mapping value) string {
	given := mapping.at("ebs", "kms_key_id")
	if !given.set() {
		return ""
	}
	key := k.linkValue(g.template, given, "aws_kms_key", "block_device_mappings", "ebs", "kms_key_id")
	if alias := k.named("aws_kms_alias", given.text); alias != nil {
		key = k.link(alias, "aws_kms_key", "target_key_id")
	}
	if gone := k.deletion("aws_kms_key", given.text); gone != nil {
		c.Cluster.Keys[given.text] = evidence.Key{State: "PendingDeletion"}
		c.noteDeletion(given.text, gone.address)
		return given.text
	}
	if !key.isManaged() {
		return cmp.Or(given.text, "(known after apply)")
	}
	name := cmp.Or(given.text, key.address)
	described := c.Cluster.Keys[name]
	described.State = "Enabled"
	described.MayHaveGrants = !key.created
	if key.at("is_enabled").isFalse {
		described.State = "Disabled"
	}
	switch role, known := k.scalingRole(g); {
	case !known:
		g.ScalingRole = "(known after apply)"
	case role == "":
		described.AdmitsAutoScaling = k.admits(key, iamdoc.ScalingRoleName)
	default:
		g.ScalingRole = role
		if admits, known := k.admits(key, awsname.LastPart(role)).Get(); known {
			if described.AdmitsScalingRoles == nil {
				described.AdmitsScalingRoles = map[string]bool{}
			}
			described.AdmitsScalingRoles[role] = admits
		}
	}
	c.Cluster.Keys[name] = described
	return name
}

// scalingRole is the ARN of the group's service-linked role, and empty for the default one.
func (k *keys) scalingRole(g *launcher) (arn string, known bool) {
	const attribute = "service_linked_role_arn"
	given := g.resource.at(attribute)
	if !given.known() {
		return "", search{k.plan, "aws_iam_service_linked_role", true}.from(g.resource, attribute).isEmpty()
	}
	if awsname.LastPart(given.text) == iamdoc.ScalingRoleName {
		return "", true
	}
	return given.text, true
}

// admits says whether the key's policy or a grant in the plan lets the role of this name use it.
func (k *keys) admits(key *instance, role string) evidence.Fact[bool] {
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
		case !grantee.known():
			mayBeGranted = true
		}
	}
	// The default policy names only the account, and that does not reach a service-linked role.
	admits := evidence.Known(false)
	if !isDefault {
		statements, err := iamdoc.Allowances(policy.text)
		if err != nil {
			return evidence.Fact[bool]{}
		}
		admits = iamdoc.KeyAdmits(statements, func(principals []string) bool {
			return slices.ContainsFunc(principals, isRole)
		})
	}
	admits.Known = admits.Value || (admits.Known && !mayBeGranted)
	return admits
}
