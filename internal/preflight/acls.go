package preflight

import (
	"cmp"
	"slices"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

type acl struct {
	evidence.ACL
	isNew bool
	// unseen says that the plan does not show one of its rules.
	unseen bool
}

func (a *acl) rules(outbound bool) *[]evidence.ACLRule {
	if outbound {
		return &a.Outbound
	}
	return &a.Inbound
}

// drop removes the rule of a number, and returns that number.
func (a *acl) drop(rule value, outbound bool) int {
	number := cmp.Or(rule.at("rule_no").number, rule.at("rule_number").number)
	rules := a.rules(outbound)
	*rules = slices.DeleteFunc(*rules, func(other evidence.ACLRule) bool { return other.Number == number })
	return number
}

func (a *acl) put(rule value, outbound bool) {
	number := a.drop(rule, outbound)
	a.unseen = a.unseen || rule.at("cidr_block").unknown
	ports, isTCP := portsOf(rule)
	cidr := cmp.Or(rule.at("cidr_block").prefix(), rule.at("ipv6_cidr_block").prefix())
	if isTCP && cidr.IsValid() {
		allows := rule.at("action").text+rule.at("rule_action").text == "allow"
		rules := a.rules(outbound)
		*rules = append(*rules, evidence.ACLRule{Number: number, Allow: allows, CIDR: cidr, Ports: ports})
	}
}

func (n *network) readACLs() {
	acls := map[string]*acl{}
	for _, r := range n.all("aws_network_acl", "aws_default_network_acl") {
		made := &acl{ACL: evidence.ACL{ID: n.note(r)}, isNew: r.created}
		for _, block := range []string{"ingress", "egress"} {
			made.unseen = made.unseen || (r.at(block).unknown && !r.omits(block))
			for _, rule := range r.at(block).items {
				made.put(rule, block == "egress")
			}
		}
		acls[made.ID] = made
	}
	// A new VPC's default ACL allows everything.
	for _, v := range n.vpcs {
		if id := n.defaultACL(v); v.resource.isNew() && acls[id] == nil {
			open := []evidence.ACLRule{{Number: 100, Allow: true, CIDR: everywhere, Ports: everyPort}}
			acls[id] = &acl{ACL: evidence.ACL{ID: id, Inbound: open, Outbound: slices.Clone(open)}, isNew: true}
		}
	}
	for _, r := range n.former["aws_network_acl_rule"] {
		if made := acls[r.at("network_acl_id").text]; made != nil {
			made.drop(r.value, r.at("egress").isTrue)
			n.noteIfDeleted(made.ID, r)
		}
	}
	hasStrayRule := false
	for _, r := range n.byKind["aws_network_acl_rule"] {
		id := n.idAt(r, "aws_network_acl", "network_acl_id")
		if hasStrayRule = hasStrayRule || id == ""; acls[id] != nil {
			acls[id].put(r.value, r.at("egress").isTrue)
		}
	}
	in := map[*acl]*vpc{}
	associated := n.associateACLs()
	for _, id := range lists.SortedKeys(n.subnets) {
		if made := acls[associated[id]]; made != nil {
			made.Subnets = append(made.Subnets, id)
			in[made] = n.subnets[id].vpc
		}
	}
	for _, id := range lists.SortedKeys(acls) {
		made := acls[id]
		if v := in[made]; v != nil && !made.unseen && (!made.isNew || !hasStrayRule) {
			v.ACLs = evidence.Known(append(v.ACLs.Value, made.ACL))
		}
	}
}

func (n *network) defaultACL(v *vpc) string {
	if !v.resource.isManaged() {
		return ""
	}
	return n.idOf(n.partOf(v.resource, "default_network_acl_id"))
}

// associateACLs gives each subnet's ACL, where the plan shows it.
func (n *network) associateACLs() map[string]string {
	associated := map[string]string{}
	hasStray := false
	// The default ACL comes first, because it lists a subnet until another ACL takes it.
	for _, r := range n.all("aws_default_network_acl", "aws_network_acl") {
		list := n.idsAt(r, "aws_subnet", "subnet_ids")
		if list.hasSpare {
			list = idList{lacksSome: true}
		}
		hasStray = hasStray || list.lacksSome
		for _, id := range list.ids {
			associated[id] = n.idOf(r)
		}
	}
	freed := map[string]bool{}
	for _, r := range n.former["aws_network_acl"] {
		for _, id := range r.at("subnet_ids").texts() {
			freed[id] = true
		}
	}
	for _, r := range n.former["aws_network_acl_association"] {
		freed[r.at("subnet_id").text] = true
		delete(associated, r.at("subnet_id").text)
	}
	for _, r := range n.byKind["aws_network_acl_association"] {
		id := n.idAt(r, "aws_subnet", "subnet_id")
		associated[id] = n.idAt(r, "aws_network_acl", "network_acl_id")
		hasStray = hasStray || id == ""
	}
	for id, s := range n.subnets {
		if _, isAssociated := associated[id]; !isAssociated && !hasStray && (s.resource.created || freed[id]) {
			associated[id] = n.defaultACL(s.vpc)
		}
	}
	return associated
}
