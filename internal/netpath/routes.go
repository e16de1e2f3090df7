package netpath

import (
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// internet stands for an address of AWS's that is not known.
var internet = peer{}

// natPorts is the range from which a NAT gateway connects.
var natPorts = evidence.Ports{From: 1024, To: 65535}

func (t *tracer) routeTable(subnet string) (evidence.RouteTable, bool) {
	tables := t.vpc.RouteTables.Value
	if table, found := find(tables, func(table evidence.RouteTable) bool { return slices.Contains(table.Subnets, subnet) }); found {
		return table, true
	}
	return find(tables, func(table evidence.RouteTable) bool { return table.Main })
}

// toInternet traces the way to a public address, and returns the addresses that it is seen to come from.
func (t *tracer) toInternet() (hops []Hop, sources []netip.Addr) {
	route, gateway := t.defaultRoute(t.subnet.ID)
	if route.Status == Blocked {
		return []Hop{route}, nil // rules about a way that does not exist would mislead
	}
	hops = []Hop{t.groups(t.node.SecurityGroups, outbound, internet), t.acl(t.subnet.ID, outbound, internet, https), route}
	switch kindOf(gateway) {
	case "":
	case "igw":
		hops = append(append(hops, t.publicAccess(nil)...), t.internetGateway(gateway))
		if t.node.PublicAddress.IsValid() {
			sources = []netip.Addr{t.node.PublicAddress}
		}
	case "nat":
		var more []Hop
		more, sources = t.natGateway(gateway, route.Name)
		hops = append(hops, more...)
	case "tgw":
		var more []Hop
		more, sources = t.transitToInternet(gateway)
		hops = append(hops, more...)
	default:
		hops = append(hops, opaque(gateway))
	}
	return append(hops, t.acl(t.subnet.ID, inbound, internet, t.node.replyPorts())), sources
}

// kindOf is the start of a target's ID, such as nat.
func kindOf(target string) string {
	kind, _, _ := strings.Cut(target, "-")
	return kind
}

// isGatewayEndpoint says whether a route is that of S3's or DynamoDB's gateway.
func isGatewayEndpoint(route evidence.Route) bool {
	return route.PrefixList != "" && kindOf(route.Target) == "vpce"
}

func opaque(target string) Hop {
	return Hop{Name: target, Status: Unknown, Note: "cannot see past here"}
}

// defaultRoute follows the subnet's route to the internet, and names its target if it is live.
func (t *tracer) defaultRoute(subnet string) (hop Hop, target string) {
	table, found := t.routeTable(subnet)
	if !found {
		return unread("route table"), ""
	}
	hop = Hop{Name: table.ID, Status: Blocked, Resource: table.ID}
	route, found := find(table.Routes, func(route evidence.Route) bool { return route.CIDR.Addr().Is4() && route.CIDR.Bits() == 0 })
	switch {
	case found && !route.Blackhole:
		return Hop{Name: table.ID, Status: Open}, route.Target
	case slices.ContainsFunc(table.Routes, reachesSomeOfInternet):
		return Hop{Name: table.ID, Status: Unknown, Note: "it routes only some public addresses"}, ""
	case found:
		hop.Obstacle = DeadRoute
		hop.HasRoute = true
		hop.Note = "its default route is a blackhole, because " + route.Target + " is gone"
		hop.Setting = "0.0.0.0/0 → " + route.Target + " (blackhole)"
		hop.Target = route.Target
	default:
		hop.Obstacle = NoRoute
		hop.Note = "it has no default route"
		hop.Setting = "0.0.0.0/0: no route"
	}
	return hop, ""
}

func reachesSomeOfInternet(route evidence.Route) bool {
	if route.Blackhole || route.Target == "local" {
		return false
	}
	if route.PrefixList != "" {
		return !isGatewayEndpoint(route)
	}
	return internet.within(route.CIDR) != none
}

func (t *tracer) internetGateway(id string) Hop {
	public, stated := t.node.HasPublicAddress.Get()
	if public || (!stated && t.subnet.MapsPublicIP) {
		return Hop{Name: id, Status: Open}
	}
	hop := Hop{
		Name: id, Status: Blocked, Obstacle: NoPublicAddress, Resource: t.subnet.ID,
		Note: "the subnet routes to it, but the nodes have no public IP address", Setting: "MapPublicIpOnLaunch: false",
	}
	if t.subnet.MapsPublicIP {
		hop.Setting = "MapPublicIpOnLaunch: true, and the node has no public address"
	}
	return hop
}

func (t *tracer) natGateway(id, table string) ([]Hop, []netip.Addr) {
	nat, found := find(t.vpc.NATGateways.Value, func(nat evidence.NATGateway) bool { return nat.ID == id })
	dead := Hop{Name: id, Status: Blocked, Obstacle: DeadRoute, Resource: table, Target: id, HasRoute: true}
	switch {
	case !found:
		return []Hop{unread(id)}, nil
	case nat.State != "available" && nat.State != "pending":
		dead.Note = "the NAT gateway is " + nat.State
		dead.Setting = "0.0.0.0/0 → " + id + " (" + nat.State + ")"
		return []Hop{dead}, nil
	case nat.Subnet == "":
		return append([]Hop{{Name: id, Status: Open}}, t.publicAccess(&nat)...), nat.PublicAddresses
	}
	node := peer{cidr: t.subnet.CIDR}
	crosses := nat.Subnet != t.subnet.ID
	var hops []Hop
	if crosses {
		hops = append(hops, t.acl(nat.Subnet, inbound, node, https))
	}
	hops = append(hops, Hop{Name: id, Status: Open}, t.acl(nat.Subnet, outbound, internet, https))
	route, gateway := t.defaultRoute(nat.Subnet)
	switch kind := kindOf(gateway); {
	case kind == "" && route.Status == Blocked:
		route.Obstacle = DeadRoute
		route.Note = route.Note + ", and it serves the subnet of " + id
		return append(hops, route), nil
	case kind == "":
		return append(hops, route), nat.PublicAddresses
	case gateway == id || (kind == "igw" && nat.Private):
		dead.Note = "the NAT gateway's own subnet routes back to it"
		if gateway != id {
			dead.Note = "a private NAT gateway cannot use an internet gateway"
		}
		dead.Setting = "0.0.0.0/0 → " + id + ", whose subnet " + nat.Subnet + " routes to " + gateway
		return append(hops, dead), nil
	case kind != "igw":
		return append(hops, route, opaque(gateway)), nil
	}
	hops = slices.Concat(hops, []Hop{route}, t.publicAccess(&nat), []Hop{{Name: gateway, Status: Open}, t.acl(nat.Subnet, inbound, internet, natPorts)})
	if crosses {
		hops = append(hops, t.acl(nat.Subnet, outbound, node, t.node.replyPorts()))
	}
	return hops, nat.PublicAddresses
}

// RouteTableOf names the route table that serves a subnet.
func RouteTableOf(vpc *evidence.VPC, subnet string) string {
	table, _ := (&tracer{vpc: vpc}).routeTable(subnet)
	return table.ID
}

// WorkingNAT names a NAT gateway through which the subnet would reach the internet.
func WorkingNAT(vpc *evidence.VPC, subnet string) (string, bool) {
	t, _ := newTracer(vpc, Node{Subnet: subnet})
	nat, found := find(vpc.NATGateways.Value, func(nat evidence.NATGateway) bool {
		if t == nil {
			return false
		}
		hops, sources := t.natGateway(nat.ID, "")
		return len(sources) > 0 && Path{Hops: hops}.Status() != Blocked
	})
	return nat.ID, found
}
