package netpath

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// This file traces the way through a transit gateway, and through the egress VPC behind it, from which the traffic
// reaches the internet. The near attachment is that of the node's VPC, and the far one is where the traffic leaves
// the gateway.

// otherAccountHop is a hop that only another account can read.
func otherAccountHop(name, account string) Hop {
	note := "only its owner, the account " + account + ", can read its routes"
	return Hop{Name: name, Status: Unknown, Owner: account, Note: note}
}

// regularZone matches an Availability Zone, such as "us-west-2a", and not a Local Zone, such as
// "us-west-2-lax-1a". A Local Zone reaches a transit gateway through its parent zone.
var regularZone = regexp.MustCompile(`^[a-z]+(?:-[a-z]+)+-\d+[a-z]$`)

// throughTransit traces the way to a range through a transit gateway, and the way back. If neither is blocked,
// it also returns the attachment through which the traffic leaves the gateway.
func (t *tracer) throughTransit(id string, to netip.Prefix) ([]Hop, *evidence.Attachment) {
	transit := t.vpc.Transits[id]
	near, found := find(transit.Attachments, func(a evidence.Attachment) bool { return a.Resource == t.vpc.ID })
	if !found {
		// The attachment exists but was not read. If it did not exist, EC2 would mark the route as a blackhole.
		return []Hop{opaqueHop(id)}, nil
	}
	hops := []Hop{t.attachmentHop(near)}
	switch {
	case hops[0].Status == Blocked:
		return hops, nil
	case transit.Owner != "":
		return append(hops, otherAccountHop(id, transit.Owner)), nil
	}
	forward, farID := transitRoute(transit, near, to, forRequests)
	hops = append(hops, forward)
	if forward.Status != Open {
		return hops, nil
	}
	far, found := find(transit.Attachments, func(a evidence.Attachment) bool { return a.ID == farID })
	if !found {
		return append(hops, opaqueHop(farID)), nil
	}
	back, _ := transitRoute(transit, far, t.subnet.CIDR, near.ID)
	t.widenReturnRoute(&back, transit.Tables[far.Table])
	hops = append(hops, back)
	if back.Status == Blocked {
		return hops, nil
	}
	return hops, &far
}

// widenReturnRoute changes the range of a missing return route from the node's subnet to its whole VPC, so
// that one fix serves every subnet. It does not if a more specific route would still win.
func (t *tracer) widenReturnRoute(hop *Hop, routes []evidence.Route) {
	holdsSubnet := func(cidr netip.Prefix) bool { return cidr.Contains(t.subnet.CIDR.Addr()) }
	vpcRange, found := find(t.nodeVPCRanges, holdsSubnet)
	existing := routeTo(routes, t.subnet.CIDR).route
	isMissingRoute := hop.Peer != "" // Peer is the range that a fix must add a route for.
	if isMissingRoute && found && existing.CIDR.Bits() <= vpcRange.Bits() {
		hop.Peer = vpcRange.String()
		hop.HasRoute = existing.CIDR == vpcRange
	}
}

// attachmentHop checks the attachment of the node's VPC. It serves only the zones in which it has a subnet.
func (t *tracer) attachmentHop(near evidence.Attachment) Hop {
	hop := Hop{Name: near.ID, Status: Blocked, Resource: near.ID}
	subnets, known := near.Subnets.Get()
	needsZone := regularZone.MatchString(t.subnet.Zone) && !t.subnet.Outpost
	servesZone := slices.ContainsFunc(subnets, func(id string) bool {
		subnet, found := FindSubnet(t.vpc, id)
		return !found || subnet.Zone == t.subnet.Zone
	})
	switch {
	case near.State != "available" && near.State != "modifying":
		hop.Obstacle = TransitDetached
		hop.Note = "its state is " + near.State
		hop.Problem = fmt.Sprintf("The transit gateway attachment of the nodes' VPC, %s, is not available: "+
			"its state is %s.", near.ID, near.State)
		hop.Setting = "State: " + near.State
	case known && needsZone && !servesZone:
		hop.Obstacle = TransitZone
		hop.Note = "it has no subnet in " + t.subnet.Zone
		hop.Problem = fmt.Sprintf("The transit gateway attachment of the nodes' VPC, %s, has no subnet in %s.",
			near.ID, t.subnet.Zone)
		hop.Setting = "SubnetIds: none in " + t.subnet.Zone
	default:
		return openHop(near.ID)
	}
	return hop
}

// forRequests is the nodeAttachment argument of transitRoute for traffic that comes from the node.
const forRequests = ""

// transitRoute looks up a range in the route table of the attachment "from", and returns the attachment that
// the route leads to. For replies, nodeAttachment is the attachment that they must reach.
func transitRoute(
	transit evidence.Transit, from evidence.Attachment, to netip.Prefix, nodeAttachment string,
) (Hop, string) {
	if from.Table == "" {
		return Hop{
			Name:     from.ID,
			Status:   Blocked,
			Obstacle: TransitUnassociated,
			Resource: from.ID,
			Note:     "it is not associated with a route table",
			Problem: fmt.Sprintf("The transit gateway attachment of %s, %s, is not associated with a route table.",
				from.Resource, from.ID),
			Setting: "Association: none",
		}, ""
	}
	hop := Hop{Name: from.Table, Status: Unknown}
	destination := "to " + to.String()
	if nodeAttachment != "" {
		hop.Name += " (replies)"
		destination = "back to the nodes"
	}
	routes, wasRead := transit.Tables[from.Table]
	match := routeTo(routes, to)
	route := match.route
	leadsOn := match.found && !route.Blackhole && route.Target != from.ID
	switch {
	case !wasRead:
		hop.Note = "its routes could not be read"
		return hop, ""
	case leadsOn && (nodeAttachment == "" || route.Target == nodeAttachment):
		hop.Status = Open
		return hop, route.Target
	case leadsOn:
		hop.Note = "its route for " + route.CIDR.String() + " sends the replies to " + route.Target +
			", and not to the nodes' VPC"
		return hop, ""
	case match.isUncertain:
		hop.Note = "it has routes to only some of these addresses"
		return hop, ""
	}
	hop.Status = Blocked
	hop.Obstacle = TransitNoRoute
	hop.Resource = from.Table
	hop.Peer = to.String()
	hop.Target = nodeAttachment
	hop.Note = "it has no route " + destination
	hop.Problem = "The transit gateway route table " + from.Table + " has no route " + destination + "."
	hop.Setting = to.String() + ": no route"
	if route.Blackhole {
		hop.Note = "its route " + destination + " is a blackhole"
		hop.Problem = "In the transit gateway route table " + from.Table + ", the route " + destination +
			" is a blackhole."
		hop.Setting = route.CIDR.String() + " (blackhole)"
		hop.HasRoute = route.CIDR == to
	}
	return hop, ""
}

// transitToInternet follows the default route through a transit gateway and the VPC that it leads to.
func (t *tracer) transitToInternet(id string) ([]Hop, []netip.Addr) {
	hops, far := t.throughTransit(id, defaultRange)
	if far == nil {
		return hops, nil
	}
	egressVPC, wasRead := t.vpc.Exits[far.Resource]
	entries := far.Subnets.Value
	if !wasRead || len(entries) == 0 {
		return append(hops, hopBeyond(*far)), nil
	}
	// The gateway keeps traffic in its Availability Zone if it can. Otherwise it may use any subnet.
	isInNodeZone := func(id string) bool {
		subnet, _ := FindSubnet(&egressVPC, id)
		return subnet.Zone == t.subnet.Zone
	}
	if entry, found := find(entries, isInNodeZone); found {
		entries = []string{entry}
	}
	inEgressVPC := &tracer{vpc: &egressVPC, node: t.node, subnet: t.subnet, nodeVPCRanges: t.nodeVPCRanges}
	var ways [][]Hop
	var sources []netip.Addr
	for _, entry := range entries {
		way, addresses := inEgressVPC.throughEgressVPC(entry, id)
		ways = append(ways, way)
		sources = append(sources, addresses...)
	}
	return append(hops, bestWay(ways)...), sources
}

// hopBeyond is the network behind an attachment, if that network was not read.
func hopBeyond(far evidence.Attachment) Hop {
	if far.Owner != "" {
		return otherAccountHop(far.Resource, far.Owner)
	}
	return opaqueHop(far.Resource)
}

// throughEgressVPC traces the way to the internet from the subnet in which the transit gateway enters an
// egress VPC. The tracer's VPC must be that egress VPC.
func (t *tracer) throughEgressVPC(entry, transit string) ([]Hop, []netip.Addr) {
	route, gateway := t.defaultRoute(entry, "the transit gateway's subnet in the egress VPC "+t.vpc.ID)
	switch kindOf(gateway) {
	case "": // There is no working default route, or it is not known.
		if route.Status == Blocked {
			route.Obstacle = DeadRoute
		}
		return []Hop{route}, nil
	case "igw":
		return []Hop{{
			Name:     route.Name,
			Status:   Blocked,
			Obstacle: DeadRoute,
			Resource: route.Name,
			HasRoute: true,
			Note:     "its default route has no NAT gateway",
			Problem: fmt.Sprintf("In the egress VPC %s, the route table %s sends the nodes' traffic "+
				"straight to an internet gateway, and not to a NAT gateway.", t.vpc.ID, route.Name),
			Setting: "0.0.0.0/0 → " + gateway,
		}}, nil
	case "nat":
		hops, sources := t.throughNAT(gateway, route.Name)
		return slices.Concat([]Hop{route}, hops, t.returnRoute(gateway, transit)), sources
	}
	return []Hop{route, opaqueHop(gateway)}, nil
}

// returnRoute checks that a NAT gateway in another VPC can send replies back to the node.
func (t *tracer) returnRoute(natID, transit string) []Hop {
	nat, _ := t.natGateway(natID)
	table, found := t.routeTable(nat.Subnet)
	if nat.Subnet == "" || !found {
		return []Hop{{Name: natID + " (replies)", Status: Unknown, Note: "its route back to the nodes was not read"}}
	}
	hop := Hop{Name: table.ID + " (replies)", Status: Unknown}
	match := routeTo(table.Routes, t.subnet.CIDR)
	route := match.route
	leadsBack := match.found && !route.Blackhole && kindOf(route.Target) != "igw"
	switch {
	case leadsBack && kindOf(route.Target) == "tgw":
		hop.Status = Open
	case leadsBack:
		hop.Note = "it sends the replies through " + route.Target
	case match.isUncertain:
		hop.Note = "it has routes to only some of the nodes' addresses"
	default:
		hop.Status = Blocked
		hop.Obstacle = NoReturnRoute
		hop.Resource = table.ID
		hop.Peer = t.subnet.CIDR.String()
		hop.HasRoute = route.CIDR == t.subnet.CIDR
		hop.Note = "it has no route back to the nodes"
		hop.Problem = fmt.Sprintf("The route table of the NAT gateway in the egress VPC %s, %s, "+
			"has no route back to the nodes.", t.vpc.ID, table.ID)
		hop.Setting = hop.Peer + ": no route to the transit gateway"
		hop.Target = transit
		t.widenReturnRoute(&hop, table.Routes)
	}
	return []Hop{hop}
}
