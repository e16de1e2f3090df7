package netpath

import (
	"net/netip"
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// This file traces paths over IPv6, for the nodes of an IPv6 cluster.

// APIServerIPv6 is the destination for the control plane's IPv6 addresses. In an IPv6 cluster, aws-node and
// all other pods reach the API server at those addresses.
const APIServerIPv6 = "API server over IPv6"

// ToAPIOverIPv6 traces the path to the IPv6 addresses of the control plane's network interfaces.
func ToAPIOverIPv6(cluster *evidence.Cluster, node Origin) Path {
	t, whyNot := newTracer(&cluster.VPC, node)
	if t == nil {
		return Path{To: APIServerIPv6, Hops: whyNot}
	}
	toAPI := func(t *tracer) []Hop { return t.toPrivateAPI(cluster.Access.Value) }
	return Path{To: APIServerIPv6, Hops: t.overIPv6(toAPI)}
}

// overIPv6 calls trace with a tracer that starts from the node's IPv6 address.
func (t *tracer) overIPv6(trace func(*tracer) []Hop) []Hop {
	if !t.subnet.IPv6.IsValid() {
		return []Hop{{Name: t.subnet.ID, Status: Unknown, Note: "its IPv6 range is not known"}}
	}
	subnet := t.subnet
	subnet.CIDR = subnet.IPv6
	return trace(&tracer{vpc: t.vpc, node: t.node, subnet: subnet, ipv6: true})
}

// rangeOf returns a subnet's IPv4 range, or its IPv6 range while tracing over IPv6.
func (t *tracer) rangeOf(subnet evidence.Subnet) netip.Prefix {
	if t.ipv6 {
		return subnet.IPv6
	}
	return subnet.CIDR
}

// toIPv6Internet traces the way to a public IPv6 address. It needs no NAT gateway, because every IPv6 address
// is public.
func (t *tracer) toIPv6Internet() []Hop {
	table, found := t.routeTable(t.subnet.ID)
	if !found {
		return []Hop{unreadHop("route table")}
	}
	leadsOut := func(route evidence.Route) bool {
		return route.CIDR.Addr().Is6() && !route.Blackhole && route.Target != "local"
	}
	if !slices.ContainsFunc(table.Routes, leadsOut) {
		return []Hop{{Name: table.ID, Status: Blocked}}
	}
	internet := peer{label: "the internet", ipv6: true}
	return []Hop{
		t.securityGroupHop(t.nodePeer(), outbound, internet),
		t.aclHop(t.subnet.ID, outbound, internet, httpsPort),
		t.aclHop(t.subnet.ID, inbound, internet, t.node.replyPorts()),
	}
}

// allowForIPv6 makes the blocks of an IPv4 path uncertain if the node of an IPv6 cluster has a way over IPv6.
// The node would take that way to a dual-stack host.
func (t *tracer) allowForIPv6(cluster *evidence.Cluster, path Path, trace func(*tracer) []Hop) Path {
	if cluster.IsIPv6() && statusOf(t.overIPv6(trace)) != Blocked {
		return path.withUncertainBlocks("the nodes may reach it over IPv6")
	}
	return path
}
