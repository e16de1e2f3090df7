package preflight

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// untraced stands for a security group or a peer that the plan does not show. Nothing is blocked for
// certain where it is involved.
const untraced = "(not shown in the plan)"

func (l idList) securityGroups() []string {
	if l.lacksSome {
		return append(slices.Clone(l.ids), untraced)
	}
	return l.ids
}

// permit is a rule for one peer, which is how EC2 keeps rules.
type permit struct {
	outbound bool
	ports    evidence.Ports
	// peer is a CIDR, a security group, a prefix list or untraced.
	peer string
}

type securityGroup struct {
	// resource is nil where the plan has only rules for the group.
	resource *instance
	permits  []permit
	// taken holds what the plan removes from the rules that the group has now.
	taken map[permit]bool
	given []permit
}

var (
	ruleKinds = []string{
		"aws_security_group_rule", "aws_vpc_security_group_ingress_rule", "aws_vpc_security_group_egress_rule",
	}
	everyPort = evidence.Ports{From: 0, To: 65535}
)

// portsOf returns the TCP ports that a rule of a security group or a network ACL holds for, if any.
func portsOf(rule value) (evidence.Ports, bool) {
	from := rule.at("from_port")
	to := rule.at("to_port")
	switch strings.ToLower(rule.at("protocol").text + rule.at("ip_protocol").text) {
	case "tcp", "6":
		if from.known() && to.known() && to.number >= 0 {
			return evidence.Ports{From: from.number, To: to.number}, true
		}
		return everyPort, true
	case "-1", "all", "":
		return everyPort, true
	}
	return evidence.Ports{}, false
}

func (n *network) group(id string) *securityGroup {
	if n.groups[id] == nil {
		n.groups[id] = &securityGroup{taken: map[permit]bool{}}
	}
	return n.groups[id]
}

func (n *network) readSecurityGroups() {
	for _, r := range n.all("aws_security_group", "aws_default_security_group") {
		id := n.note(r)
		group := n.group(id)
		group.resource = r
		for _, block := range []string{"ingress", "egress"} {
			if r.at(block).unknown && !r.omits(block) {
				group.permits = append(group.permits, permit{block == "egress", everyPort, untraced})
			}
			for _, rule := range r.at(block).items {
				group.permits = append(group.permits, permitsOf(rule, block == "egress", n.inlinePeers(r, id, block, rule))...)
			}
		}
	}
	// An existing group's own attributes list all of its rules as they are before the apply.
	for _, kind := range ruleKinds {
		for _, r := range n.former[kind] {
			id := r.at("security_group_id").text
			permits := n.permitsOfRule(r, id)
			for _, taken := range permits {
				n.group(id).taken[taken] = true
			}
			if slices.ContainsFunc(permits, func(p permit) bool { return p.ports.Has(443) }) {
				n.noteIfDeleted(id, r)
			}
		}
		n.changesGroups = n.changesGroups || len(n.former[kind]) > 0
	}
	n.changesGroups = n.changesGroups || len(n.modules[""].created["aws_security_group"]) > 0
	for _, r := range n.all(ruleKinds...) {
		id := n.idAt(r, "aws_security_group", "security_group_id")
		n.group(id).given = append(n.group(id).given, n.permitsOfRule(r, id)...)
	}
}

func permitsOf(rule value, outbound bool, peers []string) []permit {
	ports, isTCP := portsOf(rule)
	if !isTCP {
		return nil
	}
	return lists.Convert(peers, func(peer string) permit { return permit{outbound, ports, peer} })
}

// plainPeers returns the peers of a rule that are no other security group.
func plainPeers(rule value, self string) (peers []string) {
	for _, attribute := range []string{"cidr_blocks", "cidr_ipv4", "prefix_list_ids", "prefix_list_id"} {
		given := rule.at(attribute)
		if peers = append(peers, given.allTexts()...); !given.known() {
			peers = append(peers, untraced)
		}
	}
	if rule.at("self").isTrue {
		peers = append(peers, self)
	}
	return peers
}

func (n *network) inlinePeers(r *instance, self, block string, rule value) []string {
	given := rule.at("security_groups")
	groups := n.idsIn(r, given, "aws_security_group", block, "security_groups")
	// The plan pools the references of all of the group's rules.
	isShared := func() bool {
		return len(lists.Keep(r.at(block).items, func(other value) bool { return !other.at("security_groups").known() })) > 1
	}
	if len(groups.sources) > 1 && isShared() {
		groups = idList{ids: given.texts(), lacksSome: true}
	}
	return append(plainPeers(rule, self), groups.securityGroups()...)
}

func (n *network) permitsOfRule(r *instance, self string) []permit {
	peers := plainPeers(r.value, self)
	isIPv6 := r.at("ipv6_cidr_blocks").set() || r.at("cidr_ipv6").set()
	// The provider leaves the source group unknown on a rule that has other peers.
	for _, attribute := range []string{"source_security_group_id", "referenced_security_group_id"} {
		if len(peers) == 0 && !isIPv6 && r.at(attribute).set() {
			peers = []string{cmp.Or(n.idAt(r, "aws_security_group", attribute), untraced)}
		}
	}
	return permitsOf(r.value, r.at("type").text == "egress" || strings.HasSuffix(r.kind, "_egress_rule"), peers)
}

// securityGroupsOf describes those that the cluster, its nodes and its endpoints have.
func (n *network) securityGroupsOf(c *cluster) (groups []evidence.SecurityGroup) {
	made := &c.Cluster
	ids := append([]string{made.Access.Value.ClusterSecurityGroup}, made.Access.Value.ExtraSecurityGroups...)
	for _, group := range made.Groups {
		if group.Next != nil {
			ids = append(ids, group.Next.SecurityGroups...)
		}
	}
	for _, endpoint := range made.VPC.Endpoints.Value {
		ids = append(ids, endpoint.SecurityGroups...)
	}
	// AWS gives these rules to the security groups that it makes itself.
	byAWS := map[string]bool{}
	if c.resource != nil {
		// The rules that an existing one has gained are not shown. They count only while the plan changes none.
		isWhole := c.resource.created || (c.resource.isManaged() && n.changesGroups)
		byAWS[n.idOf(n.partOf(c.resource, "cluster_security_group_id"))] = isWhole
	}
	if v := n.vpcs[made.VPC.ID]; v.resource.isNew() {
		byAWS[n.idOf(n.partOf(v.resource, "default_security_group_id"))] = true
	}
	for _, id := range lists.Distinct(ids) {
		if n.deletion("aws_security_group", id) != nil {
			continue
		}
		group := n.group(id)
		isWhole, isAWSs := byAWS[id]
		permits := slices.Clone(group.permits)
		if group.resource != nil {
			isWhole = true
		} else if isAWSs {
			permits = []permit{{false, everyPort, id}, {true, everyPort, everywhere.String()}}
		}
		permits = append(slices.DeleteFunc(permits, func(p permit) bool { return group.taken[p] }), group.given...)
		if !isWhole {
			permits = append(permits, permit{false, everyPort, untraced}, permit{true, everyPort, untraced})
		}
		// A rule whose group is not known may be for any new one.
		for _, stray := range n.group("").given {
			if !strings.HasPrefix(id, "sg-") {
				permits = append(permits, permit{stray.outbound, stray.ports, untraced})
			}
		}
		groups = append(groups, describeGroup(id, permits))
	}
	return groups
}

func describeGroup(id string, permits []permit) evidence.SecurityGroup {
	group := evidence.SecurityGroup{ID: id}
	seen := map[permit]bool{}
	for _, p := range permits {
		if seen[p] {
			continue
		}
		seen[p] = true
		rule := evidence.GroupRule{Ports: p.ports}
		switch cidr, err := netip.ParsePrefix(p.peer); {
		case err == nil:
			rule.CIDRs = []netip.Prefix{cidr}
		case p.peer == untraced || strings.HasPrefix(p.peer, "pl-"):
			rule.PrefixLists = []string{p.peer} // a list whose entries are not known may hold anything
		default:
			rule.Groups = []string{p.peer}
		}
		if p.outbound {
			group.Outbound = append(group.Outbound, rule)
		} else {
			group.Inbound = append(group.Inbound, rule)
		}
	}
	return group
}
