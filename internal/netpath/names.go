package netpath

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// depth counts a domain's labels. The root has none.
func depth(domain string) int {
	return len(strings.FieldsFunc(domain, func(r rune) bool { return r == '.' }))
}

// whoAnswers returns the private hosted zone or the forwarding rule that answers for a service's name.
// The most specific one wins, and a rule wins over a zone of the same domain. Both are nil for AWS's own answer.
func whoAnswers(vpc *evidence.VPC, service string) (*evidence.Zone, *evidence.ResolverRule) {
	if !UsesAmazonDNS(vpc) {
		return nil, nil
	}
	var zone *evidence.Zone
	for _, each := range vpc.Zones.Value {
		if slices.Contains(each.Services, service) && (zone == nil || depth(each.Domain) > depth(zone.Domain)) {
			zone = &each
		}
	}
	var rule *evidence.ResolverRule
	for _, each := range vpc.ResolverRules.Value {
		if slices.Contains(each.Services, service) && (rule == nil || depth(each.Domain) > depth(rule.Domain)) {
			rule = &each
		}
	}
	switch {
	case rule != nil && rule.Forwards && (zone == nil || depth(rule.Domain) >= depth(zone.Domain)):
		return nil, rule
	case zone != nil && !zone.OfService:
		return zone, nil
	}
	return nil, nil
}

// naming is how much is known of the address that a node gets for a name.
type naming int

const (
	// usualAnswer is AWS's own, and ownAnswer that of a zone whose records were read.
	usualAnswer naming = iota
	ownAnswer
	unknownAnswer
)

// byName traces the way on which the account's own DNS sends the node. The usual path is the way to
// AWS's own answer, and is kept where the answer is not known.
func (t *tracer) byName(usual Path) (Path, naming) {
	zone, rule := whoAnswers(t.vpc, usual.To)
	after := func(hop Hop) Path { return Path{usual.To, append([]Hop{hop}, usual.Hops...)} }
	switch {
	case rule != nil:
		note := "this Resolver rule forwards " + cmp.Or(rule.Domain, "every name") + " to the name servers " +
			strings.Join(lists.Convert(rule.Servers, netip.Addr.String), ", ")
		return after(Hop{Name: rule.ID, Status: Unknown, Note: note, Resolves: true, Owner: rule.Owner}), unknownAnswer
	case zone != nil:
		hops := t.byZone(*zone, usual.To)
		if _, read := zone.Answers[usual.To]; !read {
			return after(hops[0]), unknownAnswer
		}
		if !t.vpc.ResolverRules.Known {
			return Path{usual.To, hops}.doubted("a Resolver rule that was not read may answer in its place"), ownAnswer
		}
		return Path{usual.To, hops}, ownAnswer
	case t.vpc.Zones.Known && t.vpc.ResolverRules.Known && UsesAmazonDNS(t.vpc):
		return usual, usualAnswer
	}
	return usual, unknownAnswer
}

func (t *tracer) byZone(zone evidence.Zone, service string) []Hop {
	hop := Hop{Name: zone.ID, Status: Unknown, Resolves: true, Owner: zone.Owner, Resource: zone.ID}
	this := "the private hosted zone " + zone.Domain
	answer, read := zone.Answers[service]
	endpoint, inVPC := find(t.vpc.Endpoints.Value, func(e evidence.Endpoint) bool { return e.ID == answer.Endpoint })
	switch {
	case !read:
		hop.Note = this + " answers for this name, and its records cannot be read from here"
	case inVPC && endpoint.State == "available" && len(endpoint.Subnets) > 0:
		hop.Status = Open
		return append([]Hop{hop}, best(t.throughInterfaces(endpoint))...)
	case answer.Alias:
		hop.Note = this + " leads this name to " + cmp.Or(answer.Endpoint, "another name") + ", outside this VPC"
	case len(answer.Addresses) == 0:
		hop.Status = Blocked
		hop.Obstacle = NoRecord
		hop.Note = this + " hides AWS's own answer for this name, and has no record for it"
		hop.Setting = zone.Domain + ": no A record for the name of " + service
	default:
		wayTo := func(address netip.Addr) []Hop { return t.toAnswer(hop, this, address) }
		return best(lists.Convert(answer.Addresses, wayTo))
	}
	return []Hop{hop}
}

// toAnswer traces the way to an address that a zone gives. What is at the address cannot be seen.
func (t *tracer) toAnswer(zone Hop, this string, address netip.Addr) []Hop {
	to := netip.PrefixFrom(address, address.BitLen())
	zone.Note = this + " answers with " + address.String() + ", and it cannot be seen what is at that address"
	if (peer{}).within(to) != none {
		hops, _ := t.toInternet()
		return append(hops, zone)
	}
	target, unsure := t.nextHop(t.subnet.ID, to)
	isTarget := func(nat evidence.NATGateway) bool { return nat.ID == target }
	if nat, found := find(t.vpc.NATGateways.Value, isTarget); found {
		// Past a NAT gateway, the replies go to its address and not to the node's.
		if target, unsure = t.nextHop(nat.Subnet, to); kindOf(target) == "tgw" || nat.Subnet == "" {
			return []Hop{opaque(nat.ID), zone}
		}
	}
	switch kind := kindOf(target); {
	case unsure, kind == "local":
		return []Hop{zone}
	case kind == "tgw":
		hops, _ := t.throughTransit(target, to)
		return append(hops, zone)
	case kind != "" && kind != "igw":
		return []Hop{opaque(target), zone}
	}
	zone.Status = Blocked
	zone.Obstacle = StaleRecord
	zone.Note = this + " answers with the private address " + address.String() + ", to which the VPC has no route"
	zone.Setting = "A " + address.String()
	return []Hop{zone}
}

// nextHop returns the target of a subnet's live route to a range, if it has one.
func (t *tracer) nextHop(subnet string, to netip.Prefix) (target string, unsure bool) {
	table, read := t.routeTable(subnet)
	route, _, unsure := routeTo(table.Routes, to)
	if route.Blackhole {
		return "", unsure
	}
	return route.Target, unsure || !read
}
