package preflight

// This file works out the rules that security groups will have once a Terraform plan is applied. A peer is the other
// end of a rule. n.before holds the resources that the plan changes or deletes, with their current values. A new group
// has its Terraform address in place of an ID.

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// untraced stands for a security group or a peer that the plan does not show. It may allow anything, so no finding
// is certain where it is involved.
const untraced = "(not shown in the plan)"

// securityGroups returns the IDs, with untraced added if there may be more.
func (l idList) securityGroups() []string {
	if l.mayHaveMore {
		return append(slices.Clone(l.ids), untraced)
	}
	return l.ids
}

// groupRule is a rule of a security group for one peer, which is how EC2 stores rules.
type groupRule struct {
	direction direction
	ports     evidence.Ports
	// peer is a CIDR, a security group, a prefix list, or untraced.
	peer string
}

// allPorts returns the rule that allows all traffic with a peer.
func allPorts(way direction, peer string) groupRule {
	return groupRule{direction: way, ports: everyPort, peer: peer}
}

// securityGroup holds the rules of one security group. After the apply it has inline, without removed, plus separate.
type securityGroup struct {
	// resource is nil if the plan has only rules for the group, and not the group itself.
	resource *resource
	// inline holds the rules in the group's own attributes. For an existing group, those are all its current rules.
	inline []groupRule
	// removed holds the current rules that the plan changes or deletes.
	removed map[groupRule]bool
	// separate holds the rules that are resources of their own.
	separate []groupRule
}

var (
	ruleKinds = []string{
		"aws_security_group_rule", "aws_vpc_security_group_ingress_rule", "aws_vpc_security_group_egress_rule",
	}
	everyPort = evidence.Ports{From: 0, To: 65535}
)

// portsOf returns the TCP ports of a rule of a security group or a network ACL. It reports false if the rule is
// for another protocol.
func portsOf(rule value) (evidence.Ports, bool) {
	from := rule.at("from_port")
	to := rule.at("to_port")
	switch strings.ToLower(rule.at("protocol").text + rule.at("ip_protocol").text) {
	case "tcp", "6":
		if from.isKnown() && to.isKnown() && to.number >= 0 {
			return evidence.Ports{From: from.number, To: to.number}, true
		}
		return everyPort, true
	case "-1", "all", "":
		return everyPort, true
	}
	return evidence.Ports{}, false
}

// securityGroup returns the security group with this ID, and creates it on first use. The empty ID collects the
// rules whose group is unknown.
func (n *network) securityGroup(id string) *securityGroup {
	if n.securityGroups[id] == nil {
		n.securityGroups[id] = &securityGroup{removed: map[groupRule]bool{}}
	}
	return n.securityGroups[id]
}

// readSecurityGroups collects the rules of every security group.
func (n *network) readSecurityGroups() {
	for _, res := range n.ofKinds("aws_security_group", "aws_default_security_group") {
		id := n.register(res)
		group := n.securityGroup(id)
		group.resource = res
		for _, way := range []direction{ingress, egress} {
			block := string(way)
			if res.isSetToUnknown(block) {
				group.inline = append(group.inline, allPorts(way, untraced))
			}
			for _, rule := range res.at(block).items {
				group.inline = append(group.inline, rulesForPeers(rule, way, inlinePeers(n.plan, res, block, rule))...)
			}
		}
	}
	const httpsPort = 443
	for _, kind := range ruleKinds {
		for _, res := range n.before[kind] {
			id := res.at("security_group_id").text
			rules := separateRules(n.plan, res, id)
			for _, rule := range rules {
				n.securityGroup(id).removed[rule] = true
			}
			// Nodes join over HTTPS, so only the deletion of such a rule is worth citing in a finding.
			if slices.ContainsFunc(rules, func(rule groupRule) bool { return rule.ports.Has(httpsPort) }) {
				n.noteIfDeleted(id, res)
			}
		}
		n.changesGroups = n.changesGroups || len(n.before[kind]) > 0
	}
	rootModule := n.modules[""] // Its "created" also covers the modules below it.
	n.changesGroups = n.changesGroups || len(rootModule.created["aws_security_group"]) > 0
	for _, res := range n.ofKinds(ruleKinds...) {
		id := n.idAt(res, "aws_security_group", "security_group_id")
		group := n.securityGroup(id)
		group.separate = append(group.separate, separateRules(n.plan, res, id)...)
	}
}

// rulesForPeers splits one of Terraform's rules into a rule for each peer. It returns none if the rule is not for TCP.
func rulesForPeers(rule value, way direction, peers []string) []groupRule {
	ports, isTCP := portsOf(rule)
	if !isTCP {
		return nil
	}
	return lists.Convert(peers, func(peer string) groupRule {
		return groupRule{direction: way, ports: ports, peer: peer}
	})
}

// plainPeers returns the peers of a rule that are CIDRs, prefix lists, or the security group itself, whose ID is
// self.
func plainPeers(rule value, self string) (peers []string) {
	for _, attribute := range []string{"cidr_blocks", "cidr_ipv4", "prefix_list_ids", "prefix_list_id"} {
		given := rule.at(attribute)
		peers = append(peers, given.allTexts()...)
		if !given.isKnown() {
			peers = append(peers, untraced)
		}
	}
	if rule.at("self").isTrue {
		peers = append(peers, self)
	}
	return peers
}

// inlinePeers returns the peers of a rule in an ingress or egress block of a security group.
func inlinePeers(p *plan, group *resource, block string, rule value) []string {
	given := rule.at("security_groups")
	peers := p.idsIn(group, given, "aws_security_group", block, "security_groups")
	// A plan lists the references of all these blocks together. If several blocks have unknown groups, it does not
	// show which reference belongs to which.
	hasUnknownGroup := func(other value) bool { return !other.at("security_groups").isKnown() }
	if len(peers.sources) > 1 && len(lists.Keep(group.at(block).items, hasUnknownGroup)) > 1 {
		peers = idList{ids: given.texts(), mayHaveMore: true}
	}
	return append(plainPeers(rule, p.idOf(group)), peers.securityGroups()...)
}

// separateRules reads a rule that is a resource of its own. groupID is the ID of its security group.
func separateRules(p *plan, rule *resource, groupID string) []groupRule {
	peers := plainPeers(rule.value, groupID)
	isIPv6 := rule.at("ipv6_cidr_blocks").isSet() || rule.at("cidr_ipv6").isSet()
	// The provider marks the source group as unknown even in a rule that has other peers, and so has no such group.
	for _, attribute := range []string{"source_security_group_id", "referenced_security_group_id"} {
		if len(peers) == 0 && !isIPv6 && rule.at(attribute).isSet() {
			peers = []string{cmp.Or(p.idAt(rule, "aws_security_group", attribute), untraced)}
		}
	}
	way := ingress
	if rule.at("type").text == "egress" || strings.HasSuffix(rule.kind, "_egress_rule") {
		way = egress
	}
	return rulesForPeers(rule.value, way, peers)
}

// securityGroupsOf describes the security groups of a cluster, of its nodes, and of its VPC's endpoints.
func (n *network) securityGroupsOf(cluster *plannedCluster) (groups []evidence.SecurityGroup) {
	madeByAWS := n.groupsMadeByAWS(cluster)
	for _, id := range securityGroupIDs(&cluster.Cluster) {
		if n.deletedResource("aws_security_group", id) != nil {
			continue
		}
		group := n.securityGroup(id)
		allRulesKnown, isMadeByAWS := madeByAWS[id]
		rules := slices.Clone(group.inline)
		if group.resource != nil {
			allRulesKnown = true
		} else if isMadeByAWS {
			// AWS starts such a group with all traffic from itself, and all traffic out.
			rules = []groupRule{allPorts(ingress, id), allPorts(egress, everywhere.String())}
		}
		rules = slices.DeleteFunc(rules, func(rule groupRule) bool { return group.removed[rule] })
		rules = append(rules, group.separate...)
		if !allRulesKnown {
			rules = append(rules, allPorts(ingress, untraced), allPorts(egress, untraced))
		}
		// A rule whose group is unknown may be for any new group.
		if isNew := !strings.HasPrefix(id, "sg-"); isNew {
			for _, rule := range n.securityGroup("").separate {
				rule.peer = untraced
				rules = append(rules, rule)
			}
		}
		groups = append(groups, describeGroup(id, rules))
	}
	return groups
}

// securityGroupIDs lists the security groups that matter to a cluster's nodes.
func securityGroupIDs(cluster *evidence.Cluster) []string {
	access := cluster.Access.Value
	ids := append([]string{access.ClusterSecurityGroup}, access.ExtraSecurityGroups...)
	for _, group := range cluster.Groups {
		if group.NextTemplate != nil {
			ids = append(ids, group.NextTemplate.SecurityGroups...)
		}
	}
	for _, endpoint := range cluster.VPC.Endpoints.Value {
		ids = append(ids, endpoint.SecurityGroups...)
	}
	return lists.DistinctNonEmpty(ids)
}

// groupsMadeByAWS has the IDs of the cluster security group, and of a new VPC's default security group.
// The value says whether the group is taken to have only AWS's rules and those in the plan.
func (n *network) groupsMadeByAWS(cluster *plannedCluster) map[string]bool {
	groups := map[string]bool{}
	if res := cluster.resource; res != nil {
		// An existing cluster's group may have gained rules that the plan does not show. They are allowed for,
		// unless this configuration manages the cluster and changes security groups.
		allRulesKnown := res.created || (res.isManaged() && n.changesGroups)
		groups[n.idOf(n.implicitPart(res, "cluster_security_group_id"))] = allRulesKnown
	}
	if res := n.vpcs[cluster.Cluster.VPC.ID].resource; res.isNew() {
		groups[n.idOf(n.implicitPart(res, "default_security_group_id"))] = true
	}
	return groups
}

// describeGroup turns the rules of a security group into evidence, without duplicates.
func describeGroup(id string, rules []groupRule) evidence.SecurityGroup {
	group := evidence.SecurityGroup{ID: id}
	seen := map[groupRule]bool{}
	for _, rule := range rules {
		if seen[rule] {
			continue
		}
		seen[rule] = true
		described := evidence.GroupRule{Ports: rule.ports}
		switch cidr, err := netip.ParsePrefix(rule.peer); {
		case err == nil:
			described.CIDRs = []netip.Prefix{cidr}
		case rule.peer == untraced || strings.HasPrefix(rule.peer, "pl-"):
			// The entries of a prefix list are unknown, so the rules take it to allow any address.
			described.PrefixLists = []string{rule.peer}
		default:
			described.Groups = []string{rule.peer}
		}
		if rule.direction == egress {
			group.Outbound = append(group.Outbound, described)
		} else {
			group.Inbound = append(group.Inbound, described)
		}
	}
	return group
}
