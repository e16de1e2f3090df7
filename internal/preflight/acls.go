package preflight

// This file works out the network ACL that each subnet will have once a Terraform plan is applied. A rule or an
// association is untraced if the plan does not show which ACL or subnet it is for. n.before holds the resources that
// the plan changes or deletes, with their current values. A new resource has its address in place of an ID.

import (
	"cmp"
	"slices"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// acl is a network ACL as it will be after the apply.
type acl struct {
	evidence.ACL
	isNew bool
	// hasUnknownRule is true if the plan does not show one of its rules.
	hasUnknownRule bool
}

// direction is the direction of a rule, by the name of its block in Terraform.
type direction string

const (
	ingress direction = "ingress"
	egress  direction = "egress"
)

// directionOfACLRule returns the direction of an aws_network_acl_rule.
func directionOfACLRule(rule *resource) direction {
	if rule.at("egress").isTrue {
		return egress
	}
	return ingress
}

func (a *acl) rules(way direction) *[]evidence.ACLRule {
	if way == egress {
		return &a.Outbound
	}
	return &a.Inbound
}

// drop removes the rule that has the same number as this one, and returns that number.
func (a *acl) drop(rule value, way direction) int {
	number := cmp.Or(rule.at("rule_no").number, rule.at("rule_number").number)
	rules := a.rules(way)
	*rules = slices.DeleteFunc(*rules, func(other evidence.ACLRule) bool { return other.Number == number })
	return number
}

// put adds a rule in place of any with the same number. Only rules that apply to TCP are kept.
func (a *acl) put(rule value, way direction) {
	number := a.drop(rule, way)
	a.hasUnknownRule = a.hasUnknownRule || rule.at("cidr_block").unknown
	ports, isTCP := portsOf(rule)
	cidr := cmp.Or(rule.at("cidr_block").prefix(), rule.at("ipv6_cidr_block").prefix())
	if isTCP && cidr.IsValid() {
		allows := cmp.Or(rule.at("action").text, rule.at("rule_action").text) == "allow"
		rules := a.rules(way)
		*rules = append(*rules, evidence.ACLRule{Number: number, Allow: allows, CIDR: cidr, Ports: ports})
	}
}

// readACLs gives each VPC the network ACLs of its subnets. An ACL is left out if the plan may hide one of its rules.
func (n *network) readACLs() {
	acls := n.declaredACLs()
	hasUntracedRule := n.applyACLRules(acls)
	vpcOfACL := map[*acl]*vpc{}
	aclOfSubnet := n.associateACLs()
	for _, id := range lists.SortedKeys(n.subnets) {
		if list := acls[aclOfSubnet[id]]; list != nil {
			list.Subnets = append(list.Subnets, id)
			vpcOfACL[list] = n.subnets[id].vpc
		}
	}
	for _, id := range lists.SortedKeys(acls) {
		list := acls[id]
		mayHaveMoreRules := list.hasUnknownRule || (list.isNew && hasUntracedRule)
		if owner := vpcOfACL[list]; owner != nil && !mayHaveMoreRules {
			owner.ACLs = evidence.Known(append(owner.ACLs.Value, list.ACL))
		}
	}
}

// declaredACLs returns the ACLs by their IDs, with the rules that are written inside them.
func (n *network) declaredACLs() map[string]*acl {
	acls := map[string]*acl{}
	for _, res := range n.ofKinds("aws_network_acl", "aws_default_network_acl") {
		list := &acl{ACL: evidence.ACL{ID: n.register(res)}, isNew: res.created}
		for _, way := range []direction{ingress, egress} {
			list.hasUnknownRule = list.hasUnknownRule || res.isSetToUnknown(string(way))
			for _, rule := range res.at(string(way)).items {
				list.put(rule, way)
			}
		}
		acls[list.ID] = list
	}
	// The default ACL of a new VPC allows everything.
	for _, owner := range n.vpcs {
		if id := n.defaultACL(owner); owner.resource.isNew() && acls[id] == nil {
			allowAll := []evidence.ACLRule{{Number: 100, Allow: true, CIDR: everywhere, Ports: everyPort}}
			acls[id] = &acl{ACL: evidence.ACL{ID: id, Inbound: allowAll, Outbound: slices.Clone(allowAll)}, isNew: true}
		}
	}
	return acls
}

// applyACLRules applies the rules that are resources of their own. It reports whether the ACL of one is unknown.
func (n *network) applyACLRules(acls map[string]*acl) (hasUntracedRule bool) {
	for _, rule := range n.before["aws_network_acl_rule"] {
		if list := acls[rule.at("network_acl_id").text]; list != nil {
			list.drop(rule.value, directionOfACLRule(rule))
			n.noteIfDeleted(list.ID, rule)
		}
	}
	for _, rule := range n.byKind["aws_network_acl_rule"] {
		id := n.idAt(rule, "aws_network_acl", "network_acl_id")
		hasUntracedRule = hasUntracedRule || id == ""
		if list := acls[id]; list != nil {
			list.put(rule.value, directionOfACLRule(rule))
		}
	}
	return hasUntracedRule
}

// defaultACL returns the ID of a VPC's default network ACL, or "" if the plan does not manage the VPC.
func (n *network) defaultACL(owner *vpc) string {
	if !owner.resource.isManaged() {
		return ""
	}
	return n.idOf(n.implicitPart(owner.resource, "default_network_acl_id"))
}

// associateACLs maps the ID of each subnet to the ID of its ACL, where the plan shows it.
func (n *network) associateACLs() map[string]string {
	found := newAssociations()
	// The default ACL comes first, because it lists a subnet until another ACL takes that subnet.
	for _, res := range n.ofKinds("aws_default_network_acl", "aws_network_acl") {
		subnets := n.idsAt(res, "aws_subnet", "subnet_ids")
		found.hasUntraced = found.hasUntraced || subnets.mayHaveMore || subnets.mayHaveFewer
		if subnets.mayHaveFewer {
			continue
		}
		for _, id := range subnets.ids {
			found.target[id] = n.idOf(res)
		}
	}
	for _, res := range n.before["aws_network_acl"] {
		for _, id := range res.at("subnet_ids").texts() {
			found.removedBy[id] = res
		}
	}
	found.apply(n.plan, "aws_network_acl", "network_acl_id")
	for id, sub := range n.subnets {
		_, isAssociated := found.target[id]
		getsDefault := sub.resource.created || found.removedBy[id] != nil
		if !isAssociated && !found.hasUntraced && getsDefault {
			found.target[id] = n.defaultACL(sub.vpc)
		}
	}
	return found.target
}
