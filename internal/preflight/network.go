package preflight

// This file works out the VPCs, subnets and NAT gateways that will exist once a Terraform plan is applied. A new
// resource has its Terraform address in place of an ID. A resource is managed if this configuration owns it, and does
// not only read it as a data source.

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// network is the plan's VPCs as they will be after the apply. Its maps are keyed by the result of [plan.idOf].
type network struct {
	*plan
	// vpcs also has an entry with the empty key, for everything whose VPC is unknown.
	vpcs           map[string]*vpc
	subnets        map[string]*subnet
	tables         map[string]*routeTable
	securityGroups map[string]*securityGroup
	// addresses holds the Terraform address of each ID, for the report.
	addresses map[string]string
	// deletes holds, for each ID, the addresses of its parts that the plan deletes, such as a table's routes.
	deletes map[string][]string
	// changesGroups is true if the plan creates a security group, or changes or deletes a rule of one.
	changesGroups bool
}

// vpc is a VPC as it will be after the apply.
type vpc struct {
	evidence.VPC
	// resource is nil if the plan has only the VPC's ID.
	resource *resource
	// losesWayOut is true if the plan changes or deletes a route, a gateway or an endpoint.
	losesWayOut bool
	// hasUnknownEndpoint is true if the plan does not show the service or the subnets of one of its endpoints.
	hasUnknownEndpoint bool
}

// subnet is a subnet as it will be after the apply.
type subnet struct {
	resource *resource
	vpc      *vpc
	// table is nil if its route table is unknown.
	table *routeTable
	// lostAssociation is the association that the plan changes or deletes, if that leaves the route table unknown.
	lostAssociation *resource
}

// readNetwork reads every VPC in the plan. Later steps depend on the subnets and gateways that earlier ones find.
func readNetwork(p *plan) *network {
	n := &network{
		plan:           p,
		vpcs:           map[string]*vpc{},
		subnets:        map[string]*subnet{},
		tables:         map[string]*routeTable{},
		securityGroups: map[string]*securityGroup{},
		addresses:      map[string]string{},
		deletes:        map[string][]string{},
	}
	n.readSubnets()
	n.readResolvers()
	n.readGateways()
	n.readEndpoints()
	n.readRoutes()
	n.readACLs()
	n.readSecurityGroups()
	return n
}

// register returns the resource's ID, and remembers its address for the report.
func (n *network) register(res *resource) string {
	id := n.idOf(res)
	// An ID that stands in for a missing one has the address in it already.
	isRealID := !strings.Contains(id, res.address)
	if res.isManaged() && res.owner == nil && isRealID {
		n.addresses[id] = res.address
	}
	return id
}

// vpcAround returns the VPC that a resource is in.
func (n *network) vpcAround(res *resource) *vpc {
	vpcResource := n.vpcOf(res)
	id := cmp.Or(res.at("vpc_id").text, n.idOf(vpcResource))
	if n.vpcs[id] == nil {
		n.vpcs[id] = &vpc{VPC: evidence.VPC{ID: id, Partial: true}, resource: vpcResource}
		if vpcResource != nil {
			n.describeVPC(n.vpcs[id])
		}
	}
	return n.vpcs[id]
}

// describeVPC copies the CIDR and the DNS settings from a VPC's resource.
func (n *network) describeVPC(owner *vpc) {
	res := owner.resource
	n.register(res)
	if cidr := res.at("cidr_block").prefix(); cidr.IsValid() {
		owner.CIDRs = evidence.Known([]netip.Prefix{cidr})
	}
	support := res.at("enable_dns_support")
	hostnames := res.at("enable_dns_hostnames")
	if support.isTrue || support.isFalse {
		owner.DNSSupport = evidence.Known(support.isTrue)
	}
	// A new VPC has host names off unless it asks for them.
	if hostnames.isTrue || hostnames.isFalse || (res.created && res.omits("enable_dns_hostnames")) {
		owner.DNSHostnames = evidence.Known(hostnames.isTrue)
	}
}

// readSubnets gives each VPC its subnets.
func (n *network) readSubnets() {
	// AWS keeps five addresses of each subnet.
	const reserved = 5
	for _, res := range n.ofKinds("aws_subnet", "data.aws_subnet") {
		id := n.register(res)
		if n.subnets[id] != nil {
			continue
		}
		owner := n.vpcAround(res)
		described := evidence.Subnet{
			ID:           id,
			Zone:         res.at("availability_zone").text,
			CIDR:         res.at("cidr_block").prefix(),
			MapsPublicIP: res.at("map_public_ip_on_launch").isTrue,
			AssignsIPv6:  res.at("assign_ipv6_address_on_creation").isTrue,
			Outpost:      res.at("outpost_arn").text != "",
		}
		described.HasIPv6 = described.AssignsIPv6 || res.at("ipv6_cidr_block").text != ""
		if described.CIDR.Addr().Is4() {
			described.FreeAddresses = 1<<(32-described.CIDR.Bits()) - reserved
		}
		if !res.isManaged() {
			described.FreeAddresses = res.at("available_ip_address_count").number
		}
		n.subnets[id] = &subnet{resource: res, vpc: owner}
		owner.Subnets = evidence.Known(append(owner.Subnets.Value, described))
	}
}

// readResolvers gives each VPC its DHCP options.
func (n *network) readResolvers() {
	for _, res := range n.byKind["aws_vpc_dhcp_options_association"] {
		if options := n.linkedResource(res, "aws_vpc_dhcp_options", "dhcp_options_id"); options != nil {
			n.vpcAround(res).DHCP = evidence.Known(evidence.DHCP{
				ID:      n.register(options),
				Domains: strings.Fields(options.at("domain_name").text),
				Servers: options.at("domain_name_servers").texts(),
			})
		}
	}
}

// readGateways gives each VPC its NAT gateways.
func (n *network) readGateways() {
	for _, res := range n.ofKinds("aws_nat_gateway", "data.aws_nat_gateway") {
		gateway := evidence.NATGateway{
			ID:      n.register(res),
			State:   "available",
			Subnet:  n.idAt(res, "aws_subnet", "subnet_id"),
			Private: res.at("connectivity_type").text == "private",
		}
		sub := n.subnets[gateway.Subnet]
		// A regional NAT gateway has no subnet. Any other is left out if its subnet is unknown.
		if sub == nil && res.at("availability_mode").text != "regional" {
			continue
		}
		public := res.at("public_ip").text
		if elastic := n.linkedResource(res, "aws_eip", "allocation_id"); elastic != nil {
			public = cmp.Or(elastic.at("public_ip").text, public)
			fromOwnPool := !elastic.omits("public_ipv4_pool") || !elastic.omits("ipam_pool_id")
			chosenByAWS := elastic.at("address").text == "" && !fromOwnPool
			gateway.NewAddress = elastic.created && chosenByAWS
		}
		if address, err := netip.ParseAddr(public); err == nil {
			gateway.PublicAddresses = []netip.Addr{address}
		}
		var owner *vpc
		if sub != nil {
			owner = sub.vpc
		} else {
			owner = n.vpcAround(res)
		}
		owner.NATGateways = evidence.Known(append(owner.NATGateways.Value, gateway))
	}
}

// subnetsOf returns the subnets that a node group launches into. It returns none if the plan does not show exactly
// which.
func (n *network) subnetsOf(res *resource, attribute string) []string {
	list := n.idsAt(res, "aws_subnet", attribute)
	if list.mayHaveFewer {
		return nil
	}
	// If one block has both public and private subnets, the expression most likely picks only some of them.
	isPublic := map[*blockConfig]bool{}
	for _, source := range list.sources {
		sub := n.subnets[n.idOf(source)]
		public := sub != nil && sub.table != nil && sub.table.leadsTo("igw-")
		if earlier, seen := isPublic[source.config]; seen && earlier != public {
			return nil
		}
		isPublic[source.config] = public
	}
	return list.ids
}

// addTo gives a cluster the VPC that it and its groups are in.
func (n *network) addTo(cluster *plannedCluster) {
	described := &cluster.Cluster
	ids := slices.Clone(described.Access.Value.Subnets)
	for _, group := range described.Groups {
		ids = append(ids, group.Subnets...)
	}
	owner := n.vpcs[described.VPC.ID]
	if at := slices.IndexFunc(ids, func(id string) bool { return n.subnets[id] != nil }); at >= 0 {
		owner = n.subnets[ids[at]].vpc
	} else if described.VPC.ID == "" || owner == nil {
		return
	}
	described.VPC = owner.VPC
	unplaced := n.vpcs[""] // what is in an unknown VPC, which may be this one
	described.VPC.Endpoints.Known = !owner.hasUnknownEndpoint && (unplaced == nil || !unplaced.hasUnknownEndpoint)
	// Another configuration may add endpoints to an existing VPC. That is not assumed if this one manages the VPC and
	// either has endpoints itself, or removes a way out.
	holdsEndpoints := owner.losesWayOut || len(owner.Endpoints.Value) > 0
	described.VPC.MayHaveEndpoints = !owner.resource.isNew() && (!owner.resource.isManaged() || !holdsEndpoints)
	described.VPC.SecurityGroups = evidence.Known(n.securityGroupsOf(cluster))
	for i := range described.Groups {
		n.noteUnknownTables(&described.Groups[i], owner)
	}
	for _, id := range partsOfVPC(&described.VPC) {
		if address := n.addresses[id]; address != "" {
			described.TerraformPlan.Addresses[id] = address
		}
		cluster.noteDeletion(id, n.deletes[id]...)
	}
}

// noteUnknownTables adds a gap, which tells the user what could not be checked, if the plan moves a subnet of the node
// group or of its NAT gateway to a route table that it does not show.
func (n *network) noteUnknownTables(group *evidence.Group, owner *vpc) {
	ids := slices.Clone(group.Subnets)
	for _, id := range group.Subnets {
		for _, gateway := range owner.NATGateways.Value {
			if sub := n.subnets[id]; sub != nil && sub.table != nil && sub.table.leadsTo(gateway.ID) {
				ids = append(ids, gateway.Subnet)
			}
		}
	}
	for _, id := range lists.DistinctNonEmpty(ids) {
		if sub := n.subnets[id]; sub != nil && sub.lostAssociation != nil {
			group.Gaps = append(group.Gaps, evidence.Gap{
				Essential: true,
				Source:    "route table of " + sub.resource.address,
				Reason: "the plan changes " + sub.lostAssociation.address +
					", and does not show which route table the subnet will use",
				Hint: "Check that the new table has a route out of the VPC. " +
					"A subnet with no association uses the VPC's main route table.",
			})
		}
	}
}

// partsOfVPC lists the IDs of the VPC and of its parts that a finding may ask to change.
func partsOfVPC(described *evidence.VPC) []string {
	return slices.Concat([]string{described.ID},
		lists.Convert(described.Subnets.Value, func(subnet evidence.Subnet) string { return subnet.ID }),
		lists.Convert(described.RouteTables.Value, func(table evidence.RouteTable) string { return table.ID }),
		lists.Convert(described.ACLs.Value, func(list evidence.ACL) string { return list.ID }),
		lists.Convert(described.SecurityGroups.Value, func(group evidence.SecurityGroup) string { return group.ID }))
}
