package netpath

import (
	"net/netip"
	"regexp"
	"slices"

	"eksjoin-doctor/internal/evidence"
)

var anywhere = netip.PrefixFrom(netip.IPv4Unspecified(), 0)

// routeTo returns the most specific route that covers all of a range. It is unsure where a prefix
// list, or a route to a part of the range, may take the traffic elsewhere.
func routeTo(routes []evidence.Route, to netip.Prefix) (route evidence.Route, found, unsure bool) {
	for _, candidate := range routes {
		covers := candidate.CIDR.Contains(to.Addr()) && candidate.CIDR.Bits() <= to.Bits()
		switch {
		case covers && (!found || candidate.CIDR.Bits() > route.CIDR.Bits()):
			route = candidate
			found = true
		case covers, candidate.Blackhole, isGatewayEndpoint(candidate):
		case candidate.PrefixList != "":
			unsure = true
		case to == anywhere:
			unsure = unsure || reachesSomeOfInternet(candidate)
		default:
			unsure = unsure || candidate.CIDR.Overlaps(to)
		}
	}
	return route, found, unsure
}

// hiddenBy is a hop that only another account can read.
func hiddenBy(name, account string) Hop {
	return Hop{Name: name, Status: Unknown, Owner: account, Note: "only its owner, the account " + account + ", can see its routes"}
}

// regularZone matches an Availability Zone. A Local Zone reaches a transit gateway through its parent zone.
var regularZone = regexp.MustCompile(`^[a-z]+(?:-[a-z]+)+-\d+[a-z]$`)

// throughTransit traces both ways through a transit gateway. It returns the attachment at the far end,
// if the way is open that far.
func (t *tracer) throughTransit(id string, to netip.Prefix) (hops []Hop, far *evidence.Attachment) {
	transit, read := t.vpc.Transits[id]
	if !read {
		return []Hop{opaque(id)}, nil
	}
	near, attached := find(transit.Attachments, func(a evidence.Attachment) bool { return a.Resource == t.vpc.ID })
	if !attached {
		// EC2 marks a route to a gateway that the VPC has left as a blackhole, so this one only cannot be seen.
		return []Hop{opaque(id)}, nil
	}
	hops = []Hop{t.attachment(near)}
	switch {
	case hops[0].Status == Blocked:
		return hops, nil
	case transit.Owner != "":
		return append(hops, hiddenBy(id, transit.Owner)), nil
	}
	forward, target := transitRoute(transit, near, to, "")
	hops = append(hops, forward)
	if forward.Status != Open {
		return hops, nil
	}
	next, found := find(transit.Attachments, func(a evidence.Attachment) bool { return a.ID == target })
	if !found {
		return append(hops, opaque(target)), nil
	}
	back, _ := transitRoute(transit, next, t.subnet.CIDR, near.ID)
	t.widen(&back, transit.Tables[next.Table])
	hops = append(hops, back)
	if back.Status == Blocked {
		return hops, nil
	}
	return hops, &next
}

// widen makes a missing return route one for the VPC's whole range, so that it serves every subnet.
// It stays the subnet's where a narrower route would still win.
func (t *tracer) widen(hop *Hop, routes []evidence.Route) {
	whole, inVPC := find(t.home, func(cidr netip.Prefix) bool { return cidr.Contains(t.subnet.CIDR.Addr()) })
	route, _, _ := routeTo(routes, t.subnet.CIDR)
	if hop.Peer != "" && inVPC && route.CIDR.Bits() <= whole.Bits() {
		hop.Peer = whole.String()
		hop.HasRoute = route.CIDR == whole
	}
}

// attachment checks the VPC's own, which serves only the zones in which it has a subnet.
func (t *tracer) attachment(near evidence.Attachment) Hop {
	hop := Hop{Name: near.ID, Status: Blocked, Resource: near.ID}
	subnets, known := near.Subnets.Get()
	inZone := slices.ContainsFunc(subnets, func(id string) bool {
		subnet, found := FindSubnet(t.vpc, id)
		return !found || subnet.Zone == t.subnet.Zone
	})
	switch {
	case near.State != "available" && near.State != "modifying":
		hop.Obstacle = TransitDetached
		hop.Note = "the VPC's attachment to the transit gateway is in the state " + near.State
		hop.Setting = "State: " + near.State
	case known && !inZone && regularZone.MatchString(t.subnet.Zone) && !t.subnet.Outpost:
		hop.Obstacle = TransitZone
		hop.Note = "the VPC's attachment to the transit gateway has no subnet in " + t.subnet.Zone
		hop.Setting = "SubnetIds: none in " + t.subnet.Zone
	default:
		return Hop{Name: near.ID, Status: Open}
	}
	return hop
}

// transitRoute looks up what an attachment sends. For replies, home is the attachment that they must reach.
func transitRoute(transit evidence.Transit, from evidence.Attachment, to netip.Prefix, home string) (Hop, string) {
	if from.Table == "" {
		return Hop{
			Name: from.ID, Status: Blocked, Obstacle: TransitUnassociated, Resource: from.ID,
			Note:    "the attachment of " + from.Resource + " is associated with no route table of the transit gateway",
			Setting: "Association: none",
		}, ""
	}
	hop := Hop{Name: from.Table, Status: Unknown}
	traffic := "to " + to.String()
	if home != "" {
		hop.Name += " (replies)"
		traffic = "back to the nodes' " + to.String()
	}
	routes, read := transit.Tables[from.Table]
	route, found, unsure := routeTo(routes, to)
	live := found && !route.Blackhole && route.Target != from.ID
	switch {
	case !read:
		hop.Note = "its routes could not be read"
		return hop, ""
	case live && (home == "" || route.Target == home):
		hop.Status = Open
		return hop, route.Target
	case live:
		hop.Note = "its route for " + route.CIDR.String() + " sends the replies to " + route.Target + ", and not straight back"
		return hop, ""
	case unsure:
		hop.Note = "it routes only some of these addresses"
		return hop, ""
	}
	hop.Status = Blocked
	hop.Obstacle = TransitNoRoute
	hop.Resource = from.Table
	hop.Peer = to.String()
	hop.Target = home
	hop.Note = "the transit gateway's route table has no route " + traffic
	hop.Setting = to.String() + ": no route"
	if route.Blackhole {
		hop.Note = "the transit gateway's route " + traffic + " is a blackhole"
		hop.Setting = route.CIDR.String() + " (blackhole)"
		hop.HasRoute = route.CIDR == to
	}
	return hop, ""
}

// transitToInternet follows the default route through a transit gateway and the VPC that it leads to.
func (t *tracer) transitToInternet(id string) ([]Hop, []netip.Addr) {
	hops, far := t.throughTransit(id, anywhere)
	if far == nil {
		return hops, nil
	}
	exit, read := t.vpc.Exits[far.Resource]
	if !read || len(far.Subnets.Value) == 0 {
		return append(hops, beyond(*far)), nil
	}
	// The gateway keeps traffic in its zone where it can, and may otherwise use any.
	entries := far.Subnets.Value
	if inZone, found := find(entries, func(id string) bool {
		subnet, _ := FindSubnet(&exit, id)
		return subnet.Zone == t.subnet.Zone
	}); found {
		entries = []string{inZone}
	}
	through := &tracer{vpc: &exit, node: t.node, subnet: t.subnet, home: t.home}
	var ways [][]Hop
	var sources []netip.Addr
	for _, entry := range entries {
		way, addresses := through.outFrom(entry, id)
		ways = append(ways, way)
		sources = append(sources, addresses...)
	}
	return append(hops, best(ways)...), sources
}

// beyond is the network at an attachment, where it was not read.
func beyond(far evidence.Attachment) Hop {
	if far.Owner != "" {
		return hiddenBy(far.Resource, far.Owner)
	}
	return opaque(far.Resource)
}

// outFrom traces from a transit gateway's subnet in the tracer's VPC, which is not the node's, to the internet.
func (t *tracer) outFrom(entry, transit string) ([]Hop, []netip.Addr) {
	route, gateway := t.defaultRoute(entry)
	switch kindOf(gateway) {
	case "":
		if route.Status == Blocked {
			route.Obstacle = DeadRoute
			route.Note += ", and it serves the transit gateway's subnet in " + t.vpc.ID
		}
		return []Hop{route}, nil
	case "igw":
		return []Hop{{
			Name: route.Name, Status: Blocked, Obstacle: DeadRoute, Resource: route.Name, HasRoute: true,
			Note:    "it leads from the transit gateway straight to an internet gateway, with no NAT gateway between",
			Setting: "0.0.0.0/0 → " + gateway,
		}}, nil
	case "nat":
		hops, sources := t.natGateway(gateway, route.Name)
		return slices.Concat([]Hop{route}, hops, t.returnRoute(gateway, transit)), sources
	}
	return []Hop{route, opaque(gateway)}, nil
}

// returnRoute checks that a NAT gateway in another VPC can send replies back to the node.
func (t *tracer) returnRoute(natID, transit string) []Hop {
	nat, _ := find(t.vpc.NATGateways.Value, func(nat evidence.NATGateway) bool { return nat.ID == natID })
	table, found := t.routeTable(nat.Subnet)
	if nat.Subnet == "" || !found {
		return []Hop{{Name: natID + " (replies)", Status: Unknown, Note: "its route back to the nodes was not read"}}
	}
	hop := Hop{Name: table.ID + " (replies)", Status: Unknown}
	route, found, unsure := routeTo(table.Routes, t.subnet.CIDR)
	lost := !found || route.Blackhole || kindOf(route.Target) == "igw"
	switch {
	case !lost && kindOf(route.Target) == "tgw":
		hop.Status = Open
	case !lost:
		hop.Note = "it sends the replies through " + route.Target
	case unsure:
		hop.Note = "it routes only some of the nodes' addresses"
	default:
		hop.Status = Blocked
		hop.Obstacle = NoReturnRoute
		hop.Resource = table.ID
		hop.Peer = t.subnet.CIDR.String()
		hop.HasRoute = route.CIDR == t.subnet.CIDR
		hop.Note = "the route table of the NAT gateway in " + t.vpc.ID + " has no route back to the nodes' " + hop.Peer
		hop.Setting = hop.Peer + ": no route to the transit gateway"
		hop.Target = transit
		t.widen(&hop, table.Routes)
	}
	return []Hop{hop}
}
