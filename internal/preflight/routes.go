package preflight

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

type routeTable struct {
	evidence.RouteTable
	resource *instance
	vpc      *vpc
	// unseen names what may give the table routes that the plan does not show.
	unseen string
}

var everywhere = netip.MustParsePrefix("0.0.0.0/0")

func (t *routeTable) leadsTo(prefix string) bool {
	return slices.ContainsFunc(t.Routes, func(route evidence.Route) bool {
		return route.CIDR == everywhere && strings.HasPrefix(route.Target, prefix)
	})
}

// drop removes the route with the same destination.
func (t *routeTable) drop(like evidence.Route) {
	t.Routes = slices.DeleteFunc(t.Routes, func(route evidence.Route) bool {
		return route.CIDR == like.CIDR && route.PrefixList == like.PrefixList
	})
}

func (n *network) readRoutes() {
	for _, r := range n.all("aws_route_table", "aws_default_route_table", "data.aws_route_table") {
		n.addTable(r, n.vpcAround(r))
	}
	mainTables := n.mainTables()
	// An existing table's own attribute lists all of its routes as they are before the apply.
	for _, r := range n.former["aws_route"] {
		if table := n.tables[r.at("route_table_id").text]; table != nil {
			table.drop(n.routeOf(r, r.value))
			table.vpc.losesWay = true
			n.noteIfDeleted(table.ID, r)
		}
	}
	for _, r := range n.former["aws_route_table"] {
		n.vpcAround(r).losesWay = true
	}
	stray := ""
	for _, r := range n.all("aws_route", "aws_vpn_gateway_route_propagation") {
		id := n.idAt(r, "aws_route_table", "route_table_id")
		route := n.routeOf(r, r.value)
		switch table := n.tables[id]; {
		case id == "" && mayLeadOut(route):
			stray = r.address
		case table == nil:
		case !route.CIDR.IsValid() && route.PrefixList == "":
			if !r.at("destination_ipv6_cidr_block").set() {
				table.unseen = r.address
			}
		default:
			table.drop(route)
			table.Routes = append(table.Routes, route)
		}
	}
	n.associateTables(mainTables)
	for _, id := range lists.SortedKeys(n.tables) {
		n.finishTable(n.tables[id], stray)
	}
}

func mayLeadOut(route evidence.Route) bool {
	return !route.CIDR.IsValid() || !route.CIDR.Addr().IsPrivate()
}

func (n *network) noteIfDeleted(id string, r *instance) {
	if r.deleted {
		n.deletes[id] = append(n.deletes[id], r.address)
	}
}

func (n *network) addTable(r *instance, in *vpc) *routeTable {
	id := n.note(r)
	if n.tables[id] != nil {
		return n.tables[id]
	}
	table := &routeTable{RouteTable: evidence.RouteTable{ID: id}, resource: r, vpc: in}
	routes := r.at("route")
	if !r.isManaged() {
		routes = r.at("routes")
	}
	for _, given := range routes.items {
		route := n.routeOf(r, given, "route")
		if given.at("cidr_block").unknown {
			table.unseen = r.address
		} else if route.CIDR.IsValid() || route.PrefixList != "" {
			table.Routes = append(table.Routes, route)
		}
	}
	if (routes.unknown && !r.omits("route")) || len(r.at("propagating_vgws").items) > 0 {
		table.unseen = r.address
	}
	n.tables[id] = table
	return table
}

// routeTargets is in the order of trust: the provider works the last ones out for any route.
var routeTargets = []struct{ attribute, kind string }{
	{"nat_gateway_id", "aws_nat_gateway"},
	{"transit_gateway_id", "aws_ec2_transit_gateway"},
	{"gateway_id", "aws_internet_gateway"},
	{"vpc_endpoint_id", "aws_vpc_endpoint"},
	{"vpc_peering_connection_id", "aws_vpc_peering_connection"},
	{"egress_only_gateway_id", "aws_egress_only_internet_gateway"},
	{"network_interface_id", "aws_network_interface"},
}

// routeOf reads an aws_route or, with the name of its block, a route within a table.
func (n *network) routeOf(r *instance, given value, block ...string) evidence.Route {
	route := evidence.Route{
		CIDR: cmp.Or(given.at("destination_cidr_block").prefix(), given.at("cidr_block").prefix(),
			given.at("destination_ipv6_cidr_block").prefix(), given.at("ipv6_cidr_block").prefix()),
		PrefixList: given.at("destination_prefix_list_id").text,
		Target:     "the target of " + r.address,
	}
	for _, target := range routeTargets {
		if attribute := given.at(target.attribute); attribute.set() {
			path := append(slices.Clone(block), target.attribute)
			route.Target = cmp.Or(n.idIn(r, attribute, target.kind, path...), route.Target)
			break
		}
	}
	return route
}

// mainTables finds the main table of each VPC whose own the plan shows.
func (n *network) mainTables() map[*vpc]*routeTable {
	tables := map[*vpc]*routeTable{}
	for _, v := range n.vpcs {
		switch {
		case v.resource.isNew():
			tables[v] = n.addTable(n.partOf(v.resource, "default_route_table_id"), v)
		case v.resource != nil:
			tables[v] = n.tables[v.resource.at("main_route_table_id").text]
		}
	}
	for _, r := range n.byKind["aws_main_route_table_association"] {
		tables[n.vpcAround(r)] = n.tables[n.idAt(r, "aws_route_table", "route_table_id")]
	}
	return tables
}

// associateTables leaves a subnet's table unknown if another configuration may have associated it.
func (n *network) associateTables(mainTables map[*vpc]*routeTable) {
	associated := map[string]string{}
	hasStray := false
	for _, r := range n.byKind["data.aws_route_table"] {
		for _, association := range r.at("associations").items {
			associated[association.at("subnet_id").text] = n.idOf(r)
		}
	}
	freed := map[string]*instance{}
	for _, r := range n.former["aws_route_table_association"] {
		freed[r.at("subnet_id").text] = r
		delete(associated, r.at("subnet_id").text)
	}
	for _, r := range n.byKind["aws_route_table_association"] {
		id := n.idAt(r, "aws_subnet", "subnet_id")
		associated[id] = n.idAt(r, "aws_route_table", "route_table_id")
		hasStray = hasStray || (id == "" && r.at("subnet_id").set())
	}
	for _, id := range lists.SortedKeys(n.subnets) {
		s := n.subnets[id]
		table, isAssociated := associated[id]
		if isAssociated {
			s.table = n.tables[table]
		} else if freed[id] != nil || (s.resource.created && !hasStray) {
			s.table = mainTables[s.vpc]
		}
		if s.table == nil {
			s.freedBy = freed[id]
			continue
		}
		s.table.Subnets = append(s.table.Subnets, id)
		s.table.vpc = s.vpc
		if freed[id] != nil {
			s.vpc.losesWay = true
			n.noteIfDeleted(s.table.ID, freed[id])
		}
	}
}

// finishTable marks the routes whose target the plan deletes, and hands the table to its VPC.
func (n *network) finishTable(table *routeTable, strayRoute string) {
	for i, route := range table.Routes {
		for _, target := range routeTargets {
			if gone := n.deletion(target.kind, route.Target); gone != nil {
				table.Routes[i].Blackhole = true
				table.vpc.losesWay = true
				n.noteIfDeleted(table.ID, gone)
			}
		}
	}
	if table.resource.created {
		table.unseen = cmp.Or(table.unseen, strayRoute)
	}
	if table.unseen != "" && !table.leadsTo("") {
		table.Routes = append(table.Routes, evidence.Route{CIDR: everywhere, Target: "any route of " + table.unseen})
	}
	table.vpc.RouteTables = evidence.Known(append(table.vpc.RouteTables.Value, table.RouteTable))
}
