package netpath

import (
	"fmt"
	"net/netip"
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// This file traces the way to the internet, through an internet gateway, a NAT gateway or a transit gateway.

// internet is the peer for any public address of AWS.
var internet = peer{label: "the internet"}

// natPorts holds the ports from which a NAT gateway connects, and so to which its replies come.
var natPorts = evidence.Ports{From: 1024, To: 65535}

// toInternet traces the way to a public address. It also returns the public addresses that the traffic comes
// from, if they are known.
func (t *tracer) toInternet() (hops []Hop, sources []netip.Addr) {
	route, gateway := t.defaultRoute(t.subnet.ID, "the nodes' subnet")
	if route.Status == Blocked {
		return []Hop{route}, nil // Without a route, a fault in a security group or an ACL would only mislead.
	}
	var throughGateway []Hop
	switch kindOf(gateway) {
	case "": // The route's target is not known.
	case "igw": // An internet gateway, with no NAT gateway before it.
		throughGateway = append(t.publicAccessHops(nil), t.internetGatewayHop(gateway))
		if t.node.PublicAddress.IsValid() {
			sources = []netip.Addr{t.node.PublicAddress}
		}
	case "nat":
		throughGateway, sources = t.throughNAT(gateway, route.Name)
	case "tgw": // A transit gateway.
		throughGateway, sources = t.transitToInternet(gateway)
	default: // Such as a firewall, whose rules we do not read.
		throughGateway = []Hop{opaqueHop(gateway)}
	}
	hops = []Hop{
		t.securityGroupHop(t.nodePeer(), outbound, internet),
		t.aclHop(t.subnet.ID, outbound, internet, httpsPort),
		route,
	}
	hops = append(hops, throughGateway...)
	return append(hops, t.aclHop(t.subnet.ID, inbound, internet, t.node.replyPorts())), sources
}

// defaultRoute checks the subnet's route for 0.0.0.0/0. If the route works, it also returns its target. The
// label is the subnet in words.
func (t *tracer) defaultRoute(subnet, label string) (hop Hop, target string) {
	table, found := t.routeTable(subnet)
	if !found {
		return unreadHop("route table"), ""
	}
	hop = Hop{Name: table.ID, Status: Blocked, Resource: table.ID}
	isDefault := func(route evidence.Route) bool { return route.CIDR.Addr().Is4() && route.CIDR.Bits() == 0 }
	route, found := find(table.Routes, isDefault)
	switch {
	case found && !route.Blackhole:
		return openHop(table.ID), route.Target
	case slices.ContainsFunc(table.Routes, reachesSomeOfInternet):
		return Hop{Name: table.ID, Status: Unknown, Note: "it has routes to only some public addresses"}, ""
	case found:
		hop.Obstacle = DeadRoute
		hop.HasRoute = true
		hop.Note = "its default route is a blackhole"
		hop.Problem = fmt.Sprintf("The default route in %s, the route table of %s, is a blackhole, "+
			"because %s no longer exists.", table.ID, label, route.Target)
		hop.Setting = "0.0.0.0/0 → " + route.Target + " (blackhole)"
		hop.Target = route.Target
	default:
		hop.Obstacle = NoRoute
		hop.Note = "it has no default route"
		hop.Problem = fmt.Sprintf("The route table of %s, %s, has no default route.", label, table.ID)
		hop.Setting = "0.0.0.0/0: no route"
	}
	return hop, ""
}

// internetGatewayHop checks that the node has the public IP address that an internet gateway needs.
func (t *tracer) internetGatewayHop(id string) Hop {
	hasAddress, known := t.node.HasPublicAddress.Get()
	if hasAddress || (!known && t.subnet.MapsPublicIP) {
		return openHop(id)
	}
	hop := Hop{
		Name:     id,
		Status:   Blocked,
		Obstacle: NoPublicAddress,
		Resource: t.subnet.ID,
		Note:     "the nodes have no public IP address",
		Problem: "The nodes' subnet routes to the internet gateway " + id +
			", but the nodes have no public IP address.",
		Setting: "MapPublicIpOnLaunch: false",
	}
	if t.subnet.MapsPublicIP {
		hop.Setting = "MapPublicIpOnLaunch: true, but the instance has no public IP address"
	}
	return hop
}

func (t *tracer) natGateway(id string) (evidence.NATGateway, bool) {
	return find(t.vpc.NATGateways.Value, func(nat evidence.NATGateway) bool { return nat.ID == id })
}

// throughNAT traces the way through a NAT gateway, to which the given route table leads. It also returns the
// gateway's public addresses.
func (t *tracer) throughNAT(id, tableID string) ([]Hop, []netip.Addr) {
	nat, found := t.natGateway(id)
	deadEnd := Hop{Name: id, Status: Blocked, Obstacle: DeadRoute, Resource: tableID, Target: id, HasRoute: true}
	switch {
	case !found:
		return []Hop{unreadHop(id)}, nil
	case nat.State != "available" && nat.State != "pending":
		deadEnd.Note = "its state is " + nat.State
		deadEnd.Problem = fmt.Sprintf("The route table %s sends its default route to the NAT gateway %s, "+
			"whose state is %s.", tableID, id, nat.State)
		deadEnd.Setting = "0.0.0.0/0 → " + id + " (" + nat.State + ")"
		return []Hop{deadEnd}, nil
	case nat.Subnet == "": // A regional NAT gateway has no subnet, and so no ACL or route table to check.
		return append([]Hop{openHop(id)}, t.publicAccessHops(&nat)...), nat.PublicAddresses
	}

	node := t.nodePeer()
	isInOtherSubnet := nat.Subnet != t.subnet.ID
	var hops []Hop
	if isInOtherSubnet {
		hops = append(hops, t.aclHop(nat.Subnet, inbound, node, httpsPort))
	}
	hops = append(hops, openHop(id), t.aclHop(nat.Subnet, outbound, internet, httpsPort))

	route, gateway := t.defaultRoute(nat.Subnet, "the subnet of the NAT gateway "+id)
	deadEnd.Setting = "0.0.0.0/0 → " + id + ", whose subnet " + nat.Subnet + " routes to " + gateway
	switch {
	case route.Status == Blocked:
		route.Obstacle = DeadRoute
		return append(hops, route), nil
	case gateway == "": // It is not known where its subnet routes to.
		return append(hops, route), nat.PublicAddresses
	case gateway == id:
		deadEnd.Note = "its own subnet routes back to it"
		deadEnd.Problem = "The NAT gateway " + id + " is in a subnet that routes back to it, " +
			"and not to an internet gateway."
		return append(hops, deadEnd), nil
	case kindOf(gateway) != "igw":
		return append(hops, route, opaqueHop(gateway)), nil
	case nat.Private:
		deadEnd.Note = "it is a private NAT gateway"
		deadEnd.Problem = "The NAT gateway " + id + " is private, so it cannot use an internet gateway."
		return append(hops, deadEnd), nil
	}

	hops = append(hops, route)
	hops = append(hops, t.publicAccessHops(&nat)...)
	hops = append(hops, openHop(gateway), t.aclHop(nat.Subnet, inbound, internet, natPorts))
	if isInOtherSubnet {
		hops = append(hops, t.aclHop(nat.Subnet, outbound, node, t.node.replyPorts()))
	}
	return hops, nat.PublicAddresses
}

// WorkingNAT returns the ID of a NAT gateway through which the subnet would reach the internet.
func WorkingNAT(vpc *evidence.VPC, subnet string) (string, bool) {
	t, _ := newTracer(vpc, Origin{Subnet: subnet})
	if t == nil {
		return "", false
	}
	for _, nat := range vpc.NATGateways.Value {
		const anyRouteTable = "" // The ID is used only to describe a blocked hop.
		hops, publicAddresses := t.throughNAT(nat.ID, anyRouteTable)
		if len(publicAddresses) > 0 && statusOf(hops) != Blocked {
			return nat.ID, true
		}
	}
	return "", false
}
