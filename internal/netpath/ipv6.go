package netpath

import (
	"net/netip"
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// APIServerIPv6 names the control plane's interfaces as a destination. In an IPv6 cluster, the
// kubernetes Service leads aws-node and every other pod to their IPv6 addresses.
const APIServerIPv6 = "API server over IPv6"

// ToAPIOverIPv6 traces that way.
func ToAPIOverIPv6(cluster *evidence.Cluster, node Node) Path {
	t, stop := newTracer(&cluster.VPC, node)
	if t == nil {
		return Path{APIServerIPv6, stop}
	}
	return Path{APIServerIPv6, t.overIPv6(func(t *tracer) []Hop { return t.toPrivateAPI(cluster.Access.Value) })}
}

// overIPv6 traces from the node's IPv6 address.
func (t *tracer) overIPv6(trace func(*tracer) []Hop) []Hop {
	if !t.subnet.IPv6.IsValid() {
		return []Hop{{Name: t.subnet.ID, Status: Unknown, Note: "its IPv6 range is not known"}}
	}
	subnet := t.subnet
	subnet.CIDR = subnet.IPv6
	return trace(&tracer{vpc: t.vpc, node: t.node, subnet: subnet, ipv6: true})
}

// rangeOf is a subnet's range in the tracer's family.
func (t *tracer) rangeOf(subnet evidence.Subnet) netip.Prefix {
	if t.ipv6 {
		return subnet.IPv6
	}
	return subnet.CIDR
}

// toIPv6Internet needs no NAT gateway, as every IPv6 address is public.
func (t *tracer) toIPv6Internet() []Hop {
	table, found := t.routeTable(t.subnet.ID)
	if !found {
		return []Hop{unread("route table")}
	}
	isOut := func(route evidence.Route) bool {
		return route.CIDR.Addr().Is6() && !route.Blackhole && route.Target != "local"
	}
	if !slices.ContainsFunc(table.Routes, isOut) {
		return []Hop{{Name: table.ID, Status: Blocked}}
	}
	internet := peer{ipv6: true}
	return []Hop{
		t.groups(t.node.SecurityGroups, outbound, internet),
		t.acl(t.subnet.ID, outbound, internet, https),
		t.acl(t.subnet.ID, inbound, internet, t.node.replyPorts()),
	}
}

// unlessIPv6 doubts a blocked IPv4 path where the node has a way over IPv6, which a dual-stack host takes.
func (t *tracer) unlessIPv6(cluster *evidence.Cluster, path Path, other func(*tracer) []Hop) Path {
	if cluster.IsIPv6() && (Path{Hops: t.overIPv6(other)}).Status() != Blocked {
		return path.doubted("the node may use a dual-stack host over IPv6")
	}
	return path
}
