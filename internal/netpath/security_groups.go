package netpath

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// securityGroupHop checks whether any of the security groups allows HTTPS to or from the peer.
func (t *tracer) securityGroupHop(ids []string, way direction, other peer) Hop {
	if len(ids) == 0 || !t.vpc.SecurityGroups.Known {
		return unreadHop("security groups, " + string(way))
	}
	rules, foundAll := t.httpsRules(ids, way)
	allowed := coversNone
	if !foundAll {
		allowed = coversSome
	}
	for _, rule := range rules {
		allowed = max(allowed, t.ruleCoverage(rule, other))
	}
	hop := Hop{Name: strings.Join(ids, ", ") + " " + string(way)}
	switch allowed {
	case coversAll:
		hop.Status = Open
		return hop
	case coversSome:
		hop.Status = Unknown
		hop.Note = "a rule may or may not cover this traffic"
		return hop
	}
	hop.Status = Blocked
	hop.Obstacle = GroupOutbound
	if way == inbound {
		hop.Obstacle = GroupInbound
	}
	hop.Resource = ids[0]
	hop.Groups = ids
	hop.Ports = httpsPort
	hop.Peer = other.String()
	if len(other.groups) > 0 {
		hop.Peer = other.groups[0]
	}
	hop.Note = fmt.Sprintf("no rule allows TCP 443 %s %s", way.preposition(), hop.Peer)
	allowedPeers := cmp.Or(strings.Join(peersOf(rules), ", "), "nothing")
	hop.Setting = fmt.Sprintf("allows %s TCP 443 only %s: %s", way, way.preposition(), allowedPeers)
	return hop
}

// httpsRules returns the groups' rules that apply to port 443. foundAll is false if the VPC does not have one
// of the groups.
func (t *tracer) httpsRules(ids []string, way direction) (rules []evidence.GroupRule, foundAll bool) {
	foundAll = true
	for _, id := range ids {
		group, found := t.securityGroup(id)
		foundAll = foundAll && found
		if way == inbound {
			rules = append(rules, group.Inbound...)
		} else {
			rules = append(rules, group.Outbound...)
		}
	}
	return lists.Keep(rules, func(rule evidence.GroupRule) bool { return rule.Ports.Has(httpsPort.From) }), foundAll
}

func (t *tracer) securityGroup(id string) (evidence.SecurityGroup, bool) {
	return find(t.vpc.SecurityGroups.Value, func(group evidence.SecurityGroup) bool { return group.ID == id })
}

// ruleCoverage says how much of the peer's traffic a rule allows, by its security groups, CIDRs and prefix lists.
func (t *tracer) ruleCoverage(rule evidence.GroupRule, other peer) coverage {
	if slices.ContainsFunc(rule.Groups, func(id string) bool { return slices.Contains(other.groups, id) }) {
		return coversAll
	}
	allowed := coversNone
	cidrs := rule.CIDRs
	if len(rule.Groups) > 0 && other.cidr.IsValid() && len(other.groups) == 0 {
		allowed = coversSome // The peer's own security groups are not known.
	}
	for _, id := range rule.PrefixLists {
		entries, known := t.vpc.PrefixLists[id]
		switch {
		case id == other.prefixList:
			return coversAll
		case !known:
			allowed = coversSome
		}
		cidrs = slices.Concat(cidrs, entries)
	}
	for _, cidr := range cidrs {
		allowed = max(allowed, other.coveredBy(cidr))
	}
	return allowed
}

// peersOf returns the security groups, prefix lists and CIDRs that the rules allow, sorted.
func peersOf(rules []evidence.GroupRule) []string {
	var peers []string
	for _, rule := range rules {
		peers = slices.Concat(peers, rule.Groups, rule.PrefixLists, lists.Convert(rule.CIDRs, netip.Prefix.String))
	}
	return lists.Distinct(peers)
}
