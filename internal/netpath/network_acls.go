package netpath

import (
	"cmp"
	"fmt"
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// This file checks one direction of a subnet's network ACL. An ACL keeps no state, so a request and its replies
// must each be allowed.

// defaultRule is the number that EC2 gives the final rule, which denies everything.
const defaultRule = 32767

// traffic is what a network ACL is asked about.
type traffic struct {
	way   direction
	peer  peer
	ports evidence.Ports
}

// isReply reports whether the traffic is the answer to a request, and so goes to ephemeral ports.
func (t traffic) isReply() bool { return t.ports != httpsPort }

// describe says what the traffic is, with the given words for the peer.
func (t traffic) describe(peer string) string {
	if t.isReply() {
		return fmt.Sprintf("the replies %s %s, on ports %d-%d", t.way.preposition(), peer, t.ports.From, t.ports.To)
	}
	return fmt.Sprintf("port 443 %s %s", t.way.preposition(), peer)
}

// aclHop checks whether the subnet's network ACL allows these ports, to or from the peer.
func (t *tracer) aclHop(subnet string, way direction, other peer, ports evidence.Ports) Hop {
	acl, found := find(t.vpc.ACLs.Value, func(acl evidence.ACL) bool { return slices.Contains(acl.Subnets, subnet) })
	if !found {
		return unreadHop("network ACL, " + string(way))
	}
	wanted := traffic{way: way, peer: other, ports: ports}
	hop := Hop{Name: acl.ID + " " + string(way)}
	if wanted.isReply() {
		hop.Name += " (replies)"
	}
	rules := rulesInOrder(acl, way)
	// The first rule that covers all of the traffic decides. Rules before it may decide for a part of the traffic.
	deciding := evidence.ACLRule{Number: defaultRule}
	var allowsSome, deniesSome bool
	for _, rule := range rules {
		// A rule covers none, some or all of the addresses, and likewise of the ports. The lesser counts.
		covered := min(other.coveredBy(rule.CIDR), portsCoveredBy(ports, rule.Ports))
		if covered == coversAll {
			deciding = rule
			break
		}
		if covered == coversSome {
			allowsSome = allowsSome || rule.Allow
			deniesSome = deniesSome || !rule.Allow
		}
	}
	switch {
	case deciding.Allow && !deniesSome:
		hop.Status = Open
	case deciding.Allow || allowsSome:
		hop.Status = Unknown
		hop.Note = "its rules allow some of this traffic and deny the rest"
	default:
		hop.blockByACL(acl.ID, deciding, wanted)
		hop.FreeRule = freeNumberBelow(deciding.Number, rules)
	}
	return hop
}

func rulesInOrder(acl evidence.ACL, way direction) []evidence.ACLRule {
	rules := acl.Outbound
	if way == inbound {
		rules = acl.Inbound
	}
	byNumber := func(a, b evidence.ACLRule) int { return cmp.Compare(a.Number, b.Number) }
	return slices.SortedFunc(slices.Values(rules), byNumber)
}

// blockByACL marks the hop as blocked by a rule of the network ACL.
func (h *Hop) blockByACL(aclID string, rule evidence.ACLRule, denied traffic) {
	h.Status = Blocked
	h.Obstacle = ACLOutbound
	if denied.way == inbound {
		h.Obstacle = ACLInbound
	}
	h.Resource = aclID
	h.Peer = denied.peer.String()
	h.Ports = denied.ports
	h.Rule = rule.Number
	if rule.Number == defaultRule {
		h.Note = "no rule allows " + denied.describe(h.Peer)
		h.Problem = fmt.Sprintf("The network ACL %s has no %s rule that allows %s.",
			aclID, denied.way, denied.describe(denied.peer.label))
		h.Setting = fmt.Sprintf("%s rule *: deny all", denied.way)
		return
	}
	h.Note = fmt.Sprintf("rule %d denies %s", rule.Number, denied.describe(h.Peer))
	h.Problem = fmt.Sprintf("The %s rule %d of the network ACL %s denies %s.",
		denied.way, rule.Number, aclID, denied.describe(denied.peer.label))
	h.Setting = fmt.Sprintf("%s rule %d: deny %s, ports %d-%d",
		denied.way, rule.Number, rule.CIDR, rule.Ports.From, rule.Ports.To)
}

// freeNumberBelow returns the highest rule number below the limit that is not in use, or 0 if there is none.
func freeNumberBelow(limit int, rules []evidence.ACLRule) int {
	for number := limit - 1; number > 0; number-- {
		if !slices.ContainsFunc(rules, func(rule evidence.ACLRule) bool { return rule.Number == number }) {
			return number
		}
	}
	return 0
}
