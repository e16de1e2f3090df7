package preflight

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
	"eksjoin-doctor/internal/lists"
)

// network is the plan's VPCs after the apply.
type network struct {
	*plan
	// vpcs is by ID. What belongs to a VPC that is not known is under the empty one.
	vpcs map[string]*vpc
	// subnets, tables and groups are by ID, as are addresses and deletes.
	subnets   map[string]*subnet
	tables    map[string]*routeTable
	groups    map[string]*securityGroup
	addresses map[string]string
	deletes   map[string][]string
	// changesGroups says that the plan makes a security group, or takes a rule from one.
	changesGroups bool
}

type vpc struct {
	evidence.VPC
	// resource is nil where the plan only names the VPC.
	resource *instance
	// losesWay says that the plan takes a route, a gateway or an endpoint away.
	losesWay bool
	// hasStrayEndpoint says that the plan does not show what one of its endpoints serves.
	hasStrayEndpoint bool
}

type subnet struct {
	resource *instance
	vpc      *vpc
	// table is nil where that is not known.
	table *routeTable
	// freedBy is the association that the plan takes from it, if that leaves its table unknown.
	freedBy *instance
}

func readNetwork(p *plan) *network {
	n := &network{
		plan: p, vpcs: map[string]*vpc{}, subnets: map[string]*subnet{}, tables: map[string]*routeTable{},
		groups: map[string]*securityGroup{}, addresses: map[string]string{}, deletes: map[string][]string{},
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

// note returns the resource's ID, and remembers its address for the report.
func (n *network) note(r *instance) string {
	id := n.idOf(r)
	if r.isManaged() && r.owner == nil && id != r.address && !strings.Contains(id, " ") {
		n.addresses[id] = r.address
	}
	return id
}

// vpcAround returns the VPC that a resource is in.
func (n *network) vpcAround(r *instance) *vpc {
	resource := n.vpcOf(r)
	id := cmp.Or(r.at("vpc_id").text, n.idOf(resource))
	if n.vpcs[id] == nil {
		n.vpcs[id] = &vpc{VPC: evidence.VPC{ID: id, Partial: true}, resource: resource}
		if resource != nil {
			n.describeVPC(n.vpcs[id])
		}
	}
	return n.vpcs[id]
}

func (n *network) describeVPC(v *vpc) {
	r := v.resource
	n.note(r)
	if cidr := r.at("cidr_block").prefix(); cidr.IsValid() {
		v.CIDRs = evidence.Known([]netip.Prefix{cidr})
	}
	support := r.at("enable_dns_support")
	hostnames := r.at("enable_dns_hostnames")
	if support.isTrue || support.isFalse {
		v.DNSSupport = evidence.Known(support.isTrue)
	}
	// A new VPC has host names off unless it asks for them.
	if hostnames.isTrue || hostnames.isFalse || (r.created && r.omits("enable_dns_hostnames")) {
		v.DNSHostnames = evidence.Known(hostnames.isTrue)
	}
}

func (n *network) readSubnets() {
	// AWS keeps five addresses of each subnet.
	const reserved = 5
	for _, r := range n.all("aws_subnet", "data.aws_subnet") {
		id := n.note(r)
		if n.subnets[id] != nil {
			continue
		}
		v := n.vpcAround(r)
		described := evidence.Subnet{
			ID: id, Zone: r.at("availability_zone").text, CIDR: r.at("cidr_block").prefix(),
			MapsPublicIP: r.at("map_public_ip_on_launch").isTrue,
			AssignsIPv6:  r.at("assign_ipv6_address_on_creation").isTrue, Outpost: r.at("outpost_arn").text != "",
		}
		described.HasIPv6 = described.AssignsIPv6 || r.at("ipv6_cidr_block").text != ""
		if described.CIDR.Addr().Is4() {
			described.FreeAddresses = 1<<(32-described.CIDR.Bits()) - reserved
		}
		if !r.isManaged() {
			described.FreeAddresses = r.at("available_ip_address_count").number
		}
		n.subnets[id] = &subnet{resource: r, vpc: v}
		v.Subnets = evidence.Known(append(v.Subnets.Value, described))
	}
}

func (n *network) readResolvers() {
	for _, r := range n.byKind["aws_vpc_dhcp_options_association"] {
		if options := n.link(r, "aws_vpc_dhcp_options", "dhcp_options_id"); options != nil {
			n.vpcAround(r).DHCP = evidence.Known(evidence.DHCP{
				ID: n.note(options), Domains: strings.Fields(options.at("domain_name").text),
				Servers: options.at("domain_name_servers").texts(),
			})
		}
	}
}

func (n *network) readGateways() {
	for _, r := range n.all("aws_nat_gateway", "data.aws_nat_gateway") {
		gateway := evidence.NATGateway{
			ID: n.note(r), State: "available", Subnet: n.idAt(r, "aws_subnet", "subnet_id"),
			Private: r.at("connectivity_type").text == "private",
		}
		in := n.subnets[gateway.Subnet]
		if in == nil && r.at("availability_mode").text != "regional" {
			continue
		}
		public := r.at("public_ip").text
		if elastic := n.link(r, "aws_eip", "allocation_id"); elastic != nil {
			public = cmp.Or(elastic.at("public_ip").text, public)
			isAmazons := elastic.at("address").text == "" && elastic.omits("public_ipv4_pool") && elastic.omits("ipam_pool_id")
			gateway.NewAddress = elastic.created && isAmazons
		}
		if address, err := netip.ParseAddr(public); err == nil {
			gateway.PublicAddresses = []netip.Addr{address}
		}
		var v *vpc
		if in != nil {
			v = in.vpc
		} else {
			v = n.vpcAround(r)
		}
		v.NATGateways = evidence.Known(append(v.NATGateways.Value, gateway))
	}
}

func (n *network) readEndpoints() {
	for _, r := range n.former["aws_vpc_endpoint"] {
		n.vpcAround(r).losesWay = true
	}
	// These add to an endpoint's own lists.
	more := map[[2]string][]string{}
	for attribute, kind := range map[string]string{
		"route_table_id": "aws_route_table", "subnet_id": "aws_subnet", "security_group_id": "aws_security_group",
	} {
		for _, r := range n.byKind["aws_vpc_endpoint_"+strings.TrimSuffix(attribute, "_id")+"_association"] {
			key := [2]string{n.idAt(r, "aws_vpc_endpoint", "vpc_endpoint_id"), kind}
			more[key] = append(more[key], n.idAt(r, kind, attribute))
		}
	}
	for _, r := range n.all("aws_vpc_endpoint", "data.aws_vpc_endpoint") {
		v := n.vpcAround(r)
		id := n.note(r)
		isTraced := v.ID != ""
		listOf := func(kind, attribute string) []string {
			list := n.idsAt(r, kind, attribute)
			ids := slices.Concat(list.ids, more[[2]string{id, kind}])
			isTraced = isTraced && !slices.Contains(ids, "") && len(more[[2]string{"", kind}]) == 0
			if kind == "aws_security_group" {
				return idList{ids: ids, lacksSome: list.lacksSome}.securityGroups()
			}
			// Too many subnets or tables can only hide a fault, and never make one up.
			ids = append(ids, list.offered...)
			isTraced = isTraced && (!list.lacksSome || len(list.offered) > 0 || (kind == "aws_subnet" && len(ids) > 0))
			return lists.Distinct(ids)
		}
		region, service := splitService(r.at("service_name").text)
		endpoint := evidence.Endpoint{
			ID: id, Service: service, State: "available",
			Decisions:  iamdoc.EndpointDecisions(r.at("policy").text, service, region),
			Gateway:    cmp.Or(r.at("vpc_endpoint_type").text, "Gateway") == "Gateway",
			PrivateDNS: r.at("private_dns_enabled").isTrue,
		}
		if endpoint.Gateway {
			endpoint.RouteTables = listOf("aws_route_table", "route_table_ids")
		} else {
			endpoint.Subnets = listOf("aws_subnet", "subnet_ids")
			endpoint.SecurityGroups = listOf("aws_security_group", "security_group_ids")
			if len(endpoint.SecurityGroups) == 0 && v.resource != nil {
				endpoint.SecurityGroups = []string{n.idOf(n.partOf(v.resource, "default_security_group_id"))}
			}
		}
		if !isTraced || r.at("service_name").unknown {
			v.hasStrayEndpoint = true
		}
		v.Endpoints.Value = append(v.Endpoints.Value, endpoint)
	}
}

// splitService takes a name such as com.amazonaws.eu-west-1.ecr.dkr apart.
func splitService(name string) (region, service string) {
	labels := strings.Split(name, ".")
	at := slices.IndexFunc(labels, func(label string) bool { return strings.Count(label, "-") >= 2 })
	if at < 0 {
		return "", ""
	}
	return labels[at], strings.Join(labels[at+1:], ".")
}

// subnetsOf returns the subnets that a group launches into, or none if the plan does not show just which.
func (n *network) subnetsOf(r *instance, attribute string) []string {
	list := n.idsAt(r, "aws_subnet", attribute)
	if list.hasSpare {
		return nil
	}
	// An expression over one block of both public and private subnets most likely filters them.
	isPublic := map[*blockConfig]bool{}
	for _, source := range list.sources {
		in := n.subnets[n.idOf(source)]
		public := in != nil && in.table != nil && in.table.leadsTo("igw-")
		if earlier, seen := isPublic[source.config]; seen && earlier != public {
			return nil
		}
		isPublic[source.config] = public
	}
	return list.ids
}

// addTo gives a cluster the VPC that it and its groups are in.
func (n *network) addTo(c *cluster) {
	made := &c.Cluster
	ids := slices.Clone(made.Access.Value.Subnets)
	for _, group := range made.Groups {
		ids = append(ids, group.Subnets...)
	}
	v := n.vpcs[made.VPC.ID]
	if at := slices.IndexFunc(ids, func(id string) bool { return n.subnets[id] != nil }); at >= 0 {
		v = n.subnets[ids[at]].vpc
	} else if made.VPC.ID == "" || v == nil {
		return
	}
	made.VPC = v.VPC
	unplaced := n.vpcs[""]
	made.VPC.Endpoints.Known = !v.hasStrayEndpoint && (unplaced == nil || !unplaced.hasStrayEndpoint)
	// One who takes a way out away is told so. Otherwise another configuration may well hold the endpoints.
	holdsEndpoints := v.losesWay || len(v.Endpoints.Value) > 0
	made.VPC.MayHaveEndpoints = !v.resource.isNew() && (!v.resource.isManaged() || !holdsEndpoints)
	made.VPC.SecurityGroups = evidence.Known(n.securityGroupsOf(c))
	for i := range made.Groups {
		n.noteFreedSubnets(&made.Groups[i], v)
	}
	for _, id := range partsOfVPC(&made.VPC) {
		if address := n.addresses[id]; address != "" {
			made.Planned.Addresses[id] = address
		}
		c.noteDeletion(id, n.deletes[id]...)
	}
}

// noteFreedSubnets gives the group a gap if the plan moves its way out to a table that the plan does not show.
func (n *network) noteFreedSubnets(group *evidence.Group, v *vpc) {
	ids := slices.Clone(group.Subnets)
	for _, id := range group.Subnets {
		for _, gateway := range v.NATGateways.Value {
			if s := n.subnets[id]; s != nil && s.table != nil && s.table.leadsTo(gateway.ID) {
				ids = append(ids, gateway.Subnet)
			}
		}
	}
	for _, id := range lists.Distinct(ids) {
		if s := n.subnets[id]; s != nil && s.freedBy != nil {
			group.Gaps = append(group.Gaps, evidence.Gap{
				Source: "route table of " + s.resource.address, Essential: true,
				Reason: "the plan changes " + s.freedBy.address + ", and does not show the table that the subnet will use",
				Hint:   "Check that its table, or else the VPC's main route table, leads out.",
			})
		}
	}
}

// partsOfVPC lists the IDs of what a finding may ask to change.
func partsOfVPC(v *evidence.VPC) []string {
	return slices.Concat([]string{v.ID},
		lists.Convert(v.Subnets.Value, func(s evidence.Subnet) string { return s.ID }),
		lists.Convert(v.RouteTables.Value, func(t evidence.RouteTable) string { return t.ID }),
		lists.Convert(v.ACLs.Value, func(a evidence.ACL) string { return a.ID }),
		lists.Convert(v.SecurityGroups.Value, func(g evidence.SecurityGroup) string { return g.ID }))
}
