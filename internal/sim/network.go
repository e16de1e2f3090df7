package sim

import (
	"net/netip"

	"eksjoin-doctor/internal/evidence"
)

// This file builds a cluster's VPC, and an egress VPC behind a transit gateway.

// Network is a VPC: two private subnets, and a public one with a NAT gateway.
type Network struct {
	ID, ClusterGroup string
	Subnets          []evidence.Subnet
	RouteTables      []evidence.RouteTable
	ACLs             []evidence.ACL
	SecurityGroups   []evidence.SecurityGroup
	NATGateways      []evidence.NATGateway
	Endpoints        []evidence.Endpoint
	Exclusions       []Exclusion
	Zones            []Zone
	ResolverRules    []ResolverRule
	Transit          *Transit
	// Owner is another account's ID, where the VPC is shared.
	Owner string
}

// Exclusion is an exclusion from VPC Block Public Access. Resource is the end of an ARN, such as "subnet/ID".
type Exclusion struct{ Resource, Mode, State string }

var (
	vpcRange  = netip.MustParsePrefix("10.20.0.0/16")
	anyIPv4   = netip.MustParsePrefix("0.0.0.0/0")
	everyPort = evidence.Ports{From: 0, To: 65535}
)

// network returns a healthy VPC.
func (w *World) network(region string) Network {
	network := Network{ID: w.ID("vpc"), ClusterGroup: w.ID("sg")}
	subnet := func(zone, cidr string) evidence.Subnet {
		return evidence.Subnet{
			ID:            w.ID("subnet"),
			Zone:          region + zone,
			CIDR:          netip.MustParsePrefix(cidr),
			FreeAddresses: 7900,
		}
	}
	privateA := subnet("a", "10.20.0.0/19")
	privateB := subnet("b", "10.20.32.0/19")
	public := subnet("a", "10.20.64.0/19")
	public.MapsPublicIP = true
	network.Subnets = []evidence.Subnet{privateA, privateB, public}

	nat := evidence.NATGateway{
		ID:              w.ID("nat"),
		State:           "available",
		Subnet:          public.ID,
		PublicAddresses: []netip.Addr{netip.MustParseAddr("203.0.113.25")},
	}
	network.NATGateways = []evidence.NATGateway{nat}

	routesTo := func(gateway string) []evidence.Route {
		return []evidence.Route{{CIDR: vpcRange, Target: "local"}, {CIDR: anyIPv4, Target: gateway}}
	}
	network.RouteTables = []evidence.RouteTable{
		{ID: w.ID("rtb"), Main: true, Routes: routesTo(nat.ID)},
		{ID: w.ID("rtb"), Subnets: []string{public.ID}, Routes: routesTo(w.ID("igw"))},
	}

	allowAll := []evidence.ACLRule{
		{Number: 100, Allow: true, CIDR: anyIPv4, Ports: everyPort},
		{Number: 32767, CIDR: anyIPv4, Ports: everyPort}, // EC2's final rule, which denies everything.
	}
	subnetIDs := []string{privateA.ID, privateB.ID, public.ID}
	network.ACLs = []evidence.ACL{{ID: w.ID("acl"), Subnets: subnetIDs, Inbound: allowAll, Outbound: allowAll}}
	clusterGroup := groupAdmitting(network.ClusterGroup, network.ClusterGroup)
	clusterGroup.Name = "eks-cluster-sg"
	network.SecurityGroups = []evidence.SecurityGroup{clusterGroup}
	return network
}

// groupAdmitting returns a security group that lets all traffic out, and lets in the members of the group "from".
func groupAdmitting(id, from string) evidence.SecurityGroup {
	return evidence.SecurityGroup{
		ID:       id,
		Inbound:  []evidence.GroupRule{{Ports: everyPort, Groups: []string{from}}},
		Outbound: []evidence.GroupRule{{Ports: everyPort, CIDRs: []netip.Prefix{anyIPv4}}},
	}
}

// nodeSubnets returns the IDs of the two private subnets.
func (n *Network) nodeSubnets() []string { return []string{n.Subnets[0].ID, n.Subnets[1].ID} }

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
	world := c.world
	home := &c.Network
	exit := world.network(c.Region)
	attach := func(network *Network) evidence.Attachment {
		return evidence.Attachment{
			ID:       world.ID("tgw-attach"),
			Resource: network.ID,
			Table:    world.ID("tgw-rtb"),
			Subnets:  evidence.Known(network.nodeSubnets()),
		}
	}
	transit := &Transit{ID: world.ID("tgw"), Home: attach(home), Out: attach(&exit), Exit: exit}
	transit.Tables = map[string][]evidence.Route{
		transit.Home.Table: {{CIDR: anyIPv4, Target: transit.Out.ID}},
		transit.Out.Table:  {{CIDR: vpcRange, Target: transit.Home.ID}},
	}
	// The egress VPC gets a range of its own. In both VPCs, route table 0 is the private one and 1 the public one,
	// and in each table route 0 is the local route and 1 the default route.
	exitRange := netip.MustParsePrefix("10.250.0.0/16")
	for i := range exit.Subnets {
		exit.Subnets[i].CIDR = netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 250, byte(i), 0}), 24)
	}
	for i := range exit.RouteTables {
		exit.RouteTables[i].Routes[0].CIDR = exitRange
	}
	public := &exit.RouteTables[1]
	public.Routes = append(public.Routes, evidence.Route{CIDR: vpcRange, Target: transit.ID})
	home.RouteTables[0].Routes[1].Target = transit.ID
	home.Transit = transit
	return transit
}
