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

// This file changes a path if the account's own DNS, and not AWS's, answers for the destination's name.

// labelCount returns the number of labels in a domain. The root domain has none.
func labelCount(domain string) int {
	return len(strings.FieldsFunc(domain, func(r rune) bool { return r == '.' }))
}

// whoAnswers returns the private hosted zone, or the forwarding rule, that answers for a service's name. The
// most specific one wins, and a rule wins over a zone for the same domain. Both results are nil if AWS's own
// answer is used.
func whoAnswers(vpc *evidence.VPC, service string) (*evidence.Zone, *evidence.ResolverRule) {
	if !UsesAmazonDNS(vpc) {
		return nil, nil
	}
	var zone *evidence.Zone
	zoneLabels := -1 // So that even the root domain, with no labels, wins.
	for _, candidate := range vpc.Zones.Value {
		if slices.Contains(candidate.Services, service) && labelCount(candidate.Domain) > zoneLabels {
			zone = &candidate
			zoneLabels = labelCount(candidate.Domain)
		}
	}
	var rule *evidence.ResolverRule
	ruleLabels := -1
	for _, candidate := range vpc.ResolverRules.Value {
		if slices.Contains(candidate.Services, service) && labelCount(candidate.Domain) > ruleLabels {
			rule = &candidate
			ruleLabels = labelCount(candidate.Domain)
		}
	}
	switch {
	case rule != nil && rule.Forwards && ruleLabels >= zoneLabels:
		return nil, rule
	case zone != nil && !zone.OfService: // A zone that AWS made for a VPC endpoint counts as AWS's own answer.
		return zone, nil
	}
	return nil, nil
}

// answerSource says where the address that a node gets for a name comes from.
type answerSource int

const (
	// awsAnswer is AWS's own address for the name.
	awsAnswer answerSource = iota
	// zoneAnswer comes from a private hosted zone whose records were read.
	zoneAnswer
	// unknownAnswer may come from DNS that could not be read.
	unknownAnswer
)

// followDNS takes the path to AWS's own address for a name, and returns the path that the node really takes.
// If the answer is not known, it keeps the given hops.
func (t *tracer) followDNS(usual Path) (Path, answerSource) {
	startingWith := func(hop Hop) Path { return Path{To: usual.To, Hops: append([]Hop{hop}, usual.Hops...)} }
	zone, rule := whoAnswers(t.vpc, usual.To)
	switch {
	case rule != nil:
		return startingWith(forwardingRuleHop(rule)), unknownAnswer
	case zone != nil:
		path := Path{To: usual.To, Hops: t.followZone(*zone, usual.To)}
		if _, wasRead := zone.Answers[usual.To]; !wasRead {
			return startingWith(path.Hops[0]), unknownAnswer
		}
		if !t.vpc.ResolverRules.Known {
			path = path.withUncertainBlocks("a Resolver rule that was not read may give another answer")
		}
		return path, zoneAnswer
	case t.vpc.Zones.Known && t.vpc.ResolverRules.Known && UsesAmazonDNS(t.vpc):
		return usual, awsAnswer
	}
	return usual, unknownAnswer
}

func forwardingRuleHop(rule *evidence.ResolverRule) Hop {
	servers := strings.Join(lists.Convert(rule.Servers, netip.Addr.String), ", ")
	note := "this Resolver rule forwards " + cmp.Or(rule.Domain, "every name") + " to the DNS servers " + servers
	return Hop{Name: rule.ID, Status: Unknown, Note: note, Resolves: true, Owner: rule.Owner}
}

// followZone traces the way to whatever a private hosted zone answers for a service's name.
func (t *tracer) followZone(zone evidence.Zone, service string) []Hop {
	hop := Hop{Name: zone.ID, Status: Unknown, Resolves: true, Owner: zone.Owner, Resource: zone.ID}
	theZone := "the private hosted zone " + zone.Domain
	answer, wasRead := zone.Answers[service]
	endpoint, inVPC := find(t.vpc.Endpoints.Value, func(e evidence.Endpoint) bool { return e.ID == answer.Endpoint })
	switch {
	case !wasRead:
		hop.Note = theZone + " answers for this name, and its records could not be read"
	case inVPC && endpoint.State == "available" && len(endpoint.Subnets) > 0:
		hop.Status = Open
		return append([]Hop{hop}, bestWay(t.throughInterfaceEndpoint(endpoint))...)
	case answer.Alias:
		hop.Note = theZone + " points this name to " + cmp.Or(answer.Endpoint, "another name") + ", outside this VPC"
	case len(answer.Addresses) == 0:
		hop.Status = Blocked
		hop.Obstacle = NoRecord
		hop.Note = theZone + " has no record for this name"
		hop.Problem = fmt.Sprintf("The private hosted zone %s (%s) overrides AWS's DNS, and has no record for %s.",
			zone.Domain, zone.ID, DestinationName(service))
		hop.Setting = zone.Domain + ": no A record for the host name of " + service
	default:
		wayTo := func(address netip.Addr) []Hop { return t.toZoneAddress(hop, zone.Domain, address) }
		return bestWay(lists.Convert(answer.Addresses, wayTo))
	}
	return []Hop{hop}
}

// toZoneAddress traces the routes to an address that a hosted zone gives. We cannot see what is at that
// address, so the zone's hop is unknown at best. It is blocked if no route leads there.
func (t *tracer) toZoneAddress(zone Hop, domain string, address netip.Addr) []Hop {
	to := netip.PrefixFrom(address, address.BitLen())
	zone.Note = fmt.Sprintf("the private hosted zone %s answers with %s, and it is not known what is at that address",
		domain, address)
	if isPublic := internet.coveredBy(to) != coversNone; isPublic {
		hops, _ := t.toInternet()
		return append(hops, zone)
	}
	target, isUncertain := t.nextHop(t.subnet.ID, to)
	if nat, found := t.natGateway(target); found {
		target, isUncertain = t.nextHop(nat.Subnet, to)
		// Past a NAT gateway the replies go to its address, so the node's return routes prove nothing.
		if kindOf(target) == "tgw" || nat.Subnet == "" {
			return []Hop{opaqueHop(nat.ID), zone}
		}
	}
	switch kind := kindOf(target); {
	case isUncertain, kind == "local":
		return []Hop{zone}
	case kind == "tgw": // A transit gateway.
		hops, _ := t.throughTransit(target, to)
		return append(hops, zone)
	case kind != "" && kind != "igw": // Such as a peering connection or a firewall, whose rules we do not read.
		return []Hop{opaqueHop(target), zone}
	}
	// There is no route, or only one to an internet gateway, which cannot reach a private address.
	zone.Status = Blocked
	zone.Obstacle = StaleRecord
	zone.Note = "the VPC has no route to " + address.String()
	zone.Problem = fmt.Sprintf("The private hosted zone %s (%s) answers with the address %s, "+
		"but the VPC has no route to that address.", domain, zone.Resource, address)
	zone.Setting = "A " + address.String()
	return []Hop{zone}
}

// nextHop returns the target of a subnet's working route to a range, or "" if it has none.
func (t *tracer) nextHop(subnet string, to netip.Prefix) (target string, isUncertain bool) {
	table, wasRead := t.routeTable(subnet)
	match := routeTo(table.Routes, to)
	if match.route.Blackhole {
		return "", match.isUncertain
	}
	return match.route.Target, match.isUncertain || !wasRead
}

// UsesAmazonDNS reports whether the VPC's nodes use the VPC's own resolver. If that is not known, it reports true.
func UsesAmazonDNS(vpc *evidence.VPC) bool {
	servers := vpc.DHCP.Value.Servers
	isAmazon := func(server string) bool { return isVPCResolver(server, vpc.CIDRs.Value) }
	return len(servers) == 0 || slices.ContainsFunc(servers, isAmazon)
}

// isVPCResolver knows the three ways to write the VPC's resolver: its name, its link-local address, and the
// start of a VPC range plus two.
func isVPCResolver(server string, vpcRanges []netip.Prefix) bool {
	if server == "AmazonProvidedDNS" || server == "169.254.169.253" {
		return true
	}
	address, _ := netip.ParseAddr(server)
	return slices.ContainsFunc(vpcRanges, func(cidr netip.Prefix) bool { return cidr.Addr().Next().Next() == address })
}
