package sim

import (
	"net/netip"
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// Transit is a transit gateway that leads a cluster's VPC to an egress VPC.
type Transit struct {
	ID string
	// Home attaches the cluster's VPC, and Out the egress VPC.
	Home, Out evidence.Attachment
	// Tables holds the routes by their table's ID.
	Tables map[string][]evidence.Route
	Exit   Network
}

// LeaveByTransit sends the nodes' default route through a transit gateway, with every route in place.
func (c *Cluster) LeaveByTransit() *Transit {
	w := c.world
	home := &c.Network
	exit := w.network(c.Region)
	attach := func(n *Network) evidence.Attachment {
		return evidence.Attachment{
			ID: w.ID("tgw-attach"), Resource: n.ID, Table: w.ID("tgw-rtb"), Subnets: evidence.Known(n.nodeSubnets()),
		}
	}
	t := &Transit{ID: w.ID("tgw"), Home: attach(home), Out: attach(&exit), Exit: exit}
	t.Tables = map[string][]evidence.Route{
		t.Home.Table: {{CIDR: anywhere, Target: t.Out.ID}},
		t.Out.Table:  {{CIDR: vpcRange, Target: t.Home.ID}},
	}
	exitRange := netip.MustParsePrefix("10.250.0.0/16")
	for i := range exit.Subnets {
		exit.Subnets[i].CIDR = netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 250, byte(i), 0}), 24)
	}
	for i := range exit.RouteTables {
		exit.RouteTables[i].Routes[0].CIDR = exitRange
	}
	public := &exit.RouteTables[1]
	public.Routes = append(public.Routes, evidence.Route{CIDR: vpcRange, Target: t.ID})
	home.RouteTables[0].Routes[1].Target = t.ID
	home.Transit = t
	return t
}

func (r *request) transits() (transits []*Transit) {
	for _, c := range r.here() {
		if c.Network.Transit != nil {
			transits = append(transits, c.Network.Transit)
		}
	}
	return transits
}

// wireAttachment holds the fields of both of EC2's lists of attachments.
type wireAttachment struct {
	ID           string   `xml:"transitGatewayAttachmentId"`
	GatewayOwner string   `xml:"transitGatewayOwnerId"`
	Owner        string   `xml:"resourceOwnerId"`
	Type         string   `xml:"resourceType"`
	Resource     string   `xml:"resourceId"`
	State        string   `xml:"state"`
	Table        string   `xml:"association>transitGatewayRouteTableId"`
	Subnets      []string `xml:"subnetIds>item"`
}

func describeAttachments(key string) handler {
	return func(r *request) ([]byte, *failure) {
		filters := r.filters()
		wanted := slices.Concat(filters["resource-id"], filters["vpc-id"], filters["transit-gateway-attachment-id"])
		var found []wireAttachment
		for _, t := range r.transits() {
			for _, a := range []evidence.Attachment{t.Home, t.Out} {
				if slices.Contains(wanted, a.ID) || slices.Contains(wanted, a.Resource) {
					found = append(found,
						wireAttachment{a.ID, r.account, r.account, "vpc", a.Resource, "available",
							a.Table, a.Subnets.Value})
				}
			}
		}
		return ec2Page(r, key, found)
	}
}

func searchTransitRoutes(r *request) ([]byte, *failure) {
	type route struct {
		CIDR       netip.Prefix `xml:"destinationCidrBlock"`
		State      string       `xml:"state"`
		Attachment string       `xml:"transitGatewayAttachments>item>transitGatewayAttachmentId"`
	}
	var answer struct {
		Routes []route `xml:"routeSet>item"`
		More   bool    `xml:"additionalRoutesAvailable"`
	}
	for _, t := range r.transits() {
		for _, each := range t.Tables[r.form.Get("TransitGatewayRouteTableId")] {
			answer.Routes = append(answer.Routes, route{each.CIDR, "active", each.Target})
		}
	}
	return reply(r, answer)
}
