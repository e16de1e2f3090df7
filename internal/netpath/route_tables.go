package netpath

import (
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// This file looks up routes.

// defaultRange is 0.0.0.0/0.
var defaultRange = netip.PrefixFrom(netip.IPv4Unspecified(), 0)

// routeTable returns the subnet's own route table, or else the VPC's main one.
func (t *tracer) routeTable(subnet string) (evidence.RouteTable, bool) {
	servesSubnet := func(table evidence.RouteTable) bool { return slices.Contains(table.Subnets, subnet) }
	if table, found := find(t.vpc.RouteTables.Value, servesSubnet); found {
		return table, true
	}
	return find(t.vpc.RouteTables.Value, func(table evidence.RouteTable) bool { return table.Main })
}

// routeMatch is the result of looking up a range in a route table.
type routeMatch struct {
	// route is the most specific route that covers the whole range, if found is true.
	route evidence.Route
	found bool
	// isUncertain is true if a prefix list, or a route for a part of the range, may send the traffic elsewhere.
	isUncertain bool
}

// routeTo looks up a range in the routes of one table.
func routeTo(routes []evidence.Route, to netip.Prefix) routeMatch {
	var match routeMatch
	for _, route := range routes {
		coversRange := route.CIDR.Contains(to.Addr()) && route.CIDR.Bits() <= to.Bits()
		if !coversRange {
			match.isUncertain = match.isUncertain || mayCarryPartOf(route, to)
		} else if !match.found || route.CIDR.Bits() > match.route.CIDR.Bits() {
			match.route = route
			match.found = true
		}
	}
	return match
}

// mayCarryPartOf reports whether a route may carry traffic to some addresses of the range.
func mayCarryPartOf(route evidence.Route, to netip.Prefix) bool {
	switch {
	case route.Blackhole, isGatewayEndpoint(route):
		return false
	case route.PrefixList != "":
		return true
	case to == defaultRange:
		return reachesSomeOfInternet(route)
	}
	return route.CIDR.Overlaps(to)
}

func reachesSomeOfInternet(route evidence.Route) bool {
	if route.Blackhole || route.Target == "local" {
		return false
	}
	if route.PrefixList != "" {
		return !isGatewayEndpoint(route)
	}
	return internet.coveredBy(route.CIDR) != coversNone
}

// kindOf returns the part of a route target's ID before the dash, such as "nat", "igw" or "tgw".
func kindOf(target string) string {
	kind, _, _ := strings.Cut(target, "-")
	return kind
}

// isGatewayEndpoint reports whether a route leads to the gateway endpoint of S3 or DynamoDB.
func isGatewayEndpoint(route evidence.Route) bool {
	return route.PrefixList != "" && kindOf(route.Target) == "vpce"
}

// RouteTableOf returns the ID of the route table that serves a subnet.
func RouteTableOf(vpc *evidence.VPC, subnet string) string {
	table, _ := (&tracer{vpc: vpc}).routeTable(subnet)
	return table.ID
}
