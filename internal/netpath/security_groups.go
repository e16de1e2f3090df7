package netpath

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file checks security groups. They keep state, so only the request needs a rule, and not its replies. A peer
// is one end of the connection.

// securityGroupHop checks whether any of the owner's security groups allows HTTPS to or from the other peer.
func (t *tracer) securityGroupHop(owner peer, way direction, other peer) Hop {
	ids := owner.groups
	if len(ids) == 0 || !t.vpc.SecurityGroups.Known {
		return unreadHop("security groups, " + string(way))
	}
	rules, foundAll := t.httpsRules(ids, way)
	allowed := coversNone
	if !foundAll {
		allowed = coversSome // A group that was not found may allow the traffic.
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
		hop.Note = "it is not known whether a rule allows this traffic"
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
	hop.SettingOf = strings.Join(ids, ", ")
	hop.Note = fmt.Sprintf("no rule allows port 443 %s %s", way.preposition(), hop.Peer)
	hop.Problem = t.securityGroupProblem(owner, way, other)
	hop.Setting = fmt.Sprintf("no %s rule for TCP 443", way)
	if allowedPeers := peersOf(rules); len(allowedPeers) > 0 {
		hop.Setting = fmt.Sprintf("allows %s TCP 443 only %s: %s",
			way, way.preposition(), strings.Join(allowedPeers, ", "))
	}
	return hop
}

func (t *tracer) securityGroupProblem(owner peer, way direction, other peer) string {
	names := lists.Convert(owner.groups, func(id string) string { return SecurityGroupName(t.vpc, id) })
	format := "The security group of %s, %s, does not allow port 443 %s %s."
	if len(names) > 1 {
		format = "The security groups of %s, %s, do not allow port 443 %s %s."
	}
	return fmt.Sprintf(format, owner.label, strings.Join(names, " and "), way.preposition(), other.label)
}

func findSecurityGroup(vpc *evidence.VPC, id string) (evidence.SecurityGroup, bool) {
	return find(vpc.SecurityGroups.Value, func(group evidence.SecurityGroup) bool { return group.ID == id })
}

// httpsRules returns the groups' rules that apply to port 443. foundAll is false if the VPC does not have one
// of the groups.
func (t *tracer) httpsRules(ids []string, way direction) (rules []evidence.GroupRule, foundAll bool) {
	foundAll = true
	for _, id := range ids {
		group, found := findSecurityGroup(t.vpc, id)
		foundAll = foundAll && found
		if way == inbound {
			rules = append(rules, group.Inbound...)
		} else {
			rules = append(rules, group.Outbound...)
		}
	}
	return lists.Keep(rules, func(rule evidence.GroupRule) bool { return rule.Ports.Has(httpsPort.From) }), foundAll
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
	return lists.DistinctNonEmpty(peers)
}
