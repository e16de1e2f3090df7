package netpath

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

type direction string

const (
	inbound  direction = "inbound"
	outbound direction = "outbound"
)

// peer is the other end of a connection. With no CIDR, it is some public address of AWS's.
type peer struct {
	cidr   netip.Prefix
	groups []string
	// prefixList is AWS's list of the peer's addresses, where it has one.
	prefixList string
	// ipv6 says that a public address is an IPv6 one.
	ipv6 bool
}

func (p peer) String() string {
	if p.cidr.IsValid() {
		return p.cidr.String()
	}
	if p.ipv6 {
		return "::/0"
	}
	return "0.0.0.0/0"
}

// share is how much of some traffic a rule holds for.
type share int

const (
	none share = iota
	some
	all
)

var carrierGradeNAT = netip.MustParsePrefix("100.64.0.0/10")

func (p peer) within(cidr netip.Prefix) share {
	switch {
	case !cidr.IsValid(), cidr.Addr().Is6() != (p.ipv6 || p.cidr.Addr().Is6()):
		return none
	case cidr.Bits() == 0:
		return all
	case !p.cidr.IsValid():
		if address := cidr.Addr(); cidr.Bits() >= 8 && (address.IsPrivate() || address.IsLinkLocalUnicast() || carrierGradeNAT.Contains(address)) {
			return none
		}
		return some
	case !cidr.Overlaps(p.cidr):
		return none
	case cidr.Bits() <= p.cidr.Bits():
		return all
	}
	return some
}

func portsWithin(ports, rule evidence.Ports) share {
	switch {
	case rule.To < ports.From || ports.To < rule.From:
		return none
	case rule.From <= ports.From && ports.To <= rule.To:
		return all
	}
	return some
}

// groups asks whether any of these security groups lets HTTPS through, to or from the peer.
func (t *tracer) groups(ids []string, way direction, other peer) Hop {
	if len(ids) == 0 || !t.vpc.SecurityGroups.Known {
		return unread("security groups, " + string(way))
	}
	hop := Hop{Name: strings.Join(ids, ", ") + " " + string(way)}
	allowed := none
	var peers []string
	for _, id := range ids {
		group, found := find(t.vpc.SecurityGroups.Value, func(group evidence.SecurityGroup) bool { return group.ID == id })
		if !found {
			allowed = max(allowed, some)
		}
		for _, rule := range map[direction][]evidence.GroupRule{inbound: group.Inbound, outbound: group.Outbound}[way] {
			if rule.Ports.Has(https.From) {
				allowed = max(allowed, t.admits(rule, other))
				peers = append(peers, peersOf(rule)...)
			}
		}
	}
	switch allowed {
	case all:
		hop.Status = Open
	case some:
		hop.Status = Unknown
		hop.Note = "a rule may or may not cover this traffic"
	case none:
		slices.Sort(peers)
		preposition := "to"
		obstacle := GroupOutbound
		if way == inbound {
			preposition = "from"
			obstacle = GroupInbound
		}
		hop.Status = Blocked
		hop.Obstacle = obstacle
		hop.Resource = ids[0]
		hop.Ports = https
		hop.Peer = other.String()
		hop.Groups = ids
		if len(other.groups) > 0 {
			hop.Peer = other.groups[0]
		}
		hop.Note = fmt.Sprintf("no rule allows TCP 443 %s %s", preposition, hop.Peer)
		hop.Setting = fmt.Sprintf("allows %s TCP 443 only %s: %s", way, preposition, cmp.Or(strings.Join(slices.Compact(peers), ", "), "nothing"))
	}
	return hop
}

func (t *tracer) admits(rule evidence.GroupRule, other peer) share {
	if slices.ContainsFunc(rule.Groups, func(id string) bool { return slices.Contains(other.groups, id) }) {
		return all
	}
	allowed := none
	cidrs := rule.CIDRs
	if len(rule.Groups) > 0 && other.cidr.IsValid() && len(other.groups) == 0 {
		allowed = some // the peer's groups are not known
	}
	for _, id := range rule.PrefixLists {
		entries, known := t.vpc.PrefixLists[id]
		switch {
		case id == other.prefixList:
			return all
		case !known:
			allowed = some
		}
		cidrs = slices.Concat(cidrs, entries)
	}
	for _, cidr := range cidrs {
		allowed = max(allowed, other.within(cidr))
	}
	return allowed
}

func peersOf(rule evidence.GroupRule) []string {
	peers := slices.Concat(rule.Groups, rule.PrefixLists)
	for _, cidr := range rule.CIDRs {
		peers = append(peers, cidr.String())
	}
	return peers
}

// defaultRule is the number that EC2 gives the final rule, which denies everything.
const defaultRule = 32767

// acl asks whether the subnet's network ACL lets these ports through, to or from the peer.
func (t *tracer) acl(subnet string, way direction, other peer, ports evidence.Ports) Hop {
	acl, found := find(t.vpc.ACLs.Value, func(acl evidence.ACL) bool { return slices.Contains(acl.Subnets, subnet) })
	if !found {
		return unread("network ACL, " + string(way))
	}
	hop := Hop{Name: acl.ID + " " + string(way)}
	if ports != https {
		hop.Name += " (replies)"
	}
	rules := slices.Clone(map[direction][]evidence.ACLRule{inbound: acl.Inbound, outbound: acl.Outbound}[way])
	slices.SortFunc(rules, func(a, b evidence.ACLRule) int { return cmp.Compare(a.Number, b.Number) })
	var allowsSome, deniesSome bool
	decisive := evidence.ACLRule{Number: defaultRule}
	for _, rule := range rules {
		held := min(other.within(rule.CIDR), portsWithin(ports, rule.Ports))
		if held == all {
			decisive = rule
			break
		}
		allowsSome = allowsSome || (held == some && rule.Allow)
		deniesSome = deniesSome || (held == some && !rule.Allow)
	}
	switch {
	case decisive.Allow && !deniesSome:
		hop.Status = Open
	case decisive.Allow || allowsSome:
		hop.Status = Unknown
		hop.Note = "its rules allow some of this traffic and deny the rest"
	default:
		hop.deny(acl.ID, way, rules, decisive, other, ports)
	}
	return hop
}

func (h *Hop) deny(id string, way direction, rules []evidence.ACLRule, decisive evidence.ACLRule, other peer, ports evidence.Ports) {
	preposition := "to"
	h.Status = Blocked
	h.Obstacle = ACLOutbound
	h.Resource = id
	h.Peer = other.String()
	h.Ports = ports
	h.Rule = decisive.Number
	if way == inbound {
		preposition = "from"
		h.Obstacle = ACLInbound
	}
	traffic := fmt.Sprintf("TCP 443 %s %s", preposition, other)
	if ports != https {
		traffic = fmt.Sprintf("replies on TCP %d-%d %s %s", ports.From, ports.To, preposition, other)
	}
	h.Note = "no rule allows " + traffic
	h.Setting = fmt.Sprintf("%s rule *: deny all", way)
	if decisive.Number != defaultRule {
		h.Note = fmt.Sprintf("rule %d denies %s", decisive.Number, traffic)
		h.Setting = fmt.Sprintf("%s rule %d: deny %s, ports %d-%d", way, decisive.Number, decisive.CIDR, decisive.Ports.From, decisive.Ports.To)
	}
	h.FreeRule = decisive.Number - 1
	for h.FreeRule > 0 && slices.ContainsFunc(rules, func(rule evidence.ACLRule) bool { return rule.Number == h.FreeRule }) {
		h.FreeRule--
	}
}
