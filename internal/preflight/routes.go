package preflight

// This file works out the route table that each subnet will have once a Terraform plan is applied. n.before holds the
// resources that the plan changes or deletes, with their current values. A new resource has its address in place of an
// ID. A route or an association is untraced if the plan does not show which table or subnet it is for.

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// routeTable is a route table as it will be after the apply.
type routeTable struct {
	evidence.RouteTable
	resource *resource
	vpc      *vpc
	// unknownRoutesFrom is the address of a resource that may add routes which the plan does not show, or "".
	unknownRoutesFrom string
}

var everywhere = netip.MustParsePrefix("0.0.0.0/0")

// leadsTo reports whether the table has a default route to a target whose ID starts with the prefix.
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

// readRoutes gives each VPC its route tables, and each subnet its table.
func (n *network) readRoutes() {
	for _, res := range n.ofKinds("aws_route_table", "aws_default_route_table", "data.aws_route_table") {
		n.addTable(res, n.vpcAround(res))
	}
	mainTables := n.mainTables()
	// An existing table lists its current routes, so those that the plan changes or deletes must be removed.
	for _, res := range n.before["aws_route"] {
		if table := n.tables[res.at("route_table_id").text]; table != nil {
			table.drop(n.routeOf(res, res.value))
			table.vpc.losesWayOut = true
			n.noteIfDeleted(table.ID, res)
		}
	}
	for _, res := range n.before["aws_route_table"] {
		n.vpcAround(res).losesWayOut = true
	}
	untracedRoute := ""
	for _, res := range n.ofKinds("aws_route", "aws_vpn_gateway_route_propagation") {
		id := n.idAt(res, "aws_route_table", "route_table_id")
		route := n.routeOf(res, res.value)
		switch table := n.tables[id]; {
		case id == "" && mayLeadOut(route):
			untracedRoute = res.address
		case table == nil:
			continue
		case !route.CIDR.IsValid() && route.PrefixList == "": // The destination is unknown.
			if !res.at("destination_ipv6_cidr_block").isSet() {
				table.unknownRoutesFrom = res.address
			}
		default:
			table.drop(route)
			table.Routes = append(table.Routes, route)
		}
	}
	n.associateTables(mainTables)
	for _, id := range lists.SortedKeys(n.tables) {
		n.finishTable(n.tables[id], untracedRoute)
	}
}

// mayLeadOut reports whether a route's destination is unknown or public.
func mayLeadOut(route evidence.Route) bool {
	return !route.CIDR.IsValid() || !route.CIDR.Addr().IsPrivate()
}

// noteIfDeleted records the resource as a deleted part of this ID, if the plan deletes it.
func (n *network) noteIfDeleted(id string, res *resource) {
	if res.deleted {
		n.deletes[id] = append(n.deletes[id], res.address)
	}
}

// addTable adds a route table with the routes that are written inside it, and returns it.
func (n *network) addTable(res *resource, owner *vpc) *routeTable {
	id := n.register(res)
	if n.tables[id] != nil {
		return n.tables[id]
	}
	table := &routeTable{RouteTable: evidence.RouteTable{ID: id}, resource: res, vpc: owner}
	routes := res.at("route")
	if !res.isManaged() {
		routes = res.at("routes")
	}
	for _, given := range routes.items {
		route := n.routeOf(res, given, "route")
		if given.at("cidr_block").unknown {
			table.unknownRoutesFrom = res.address
		} else if route.CIDR.IsValid() || route.PrefixList != "" {
			table.Routes = append(table.Routes, route)
		}
	}
	hasUnknownRoutes := routes.unknown && !res.omits("route")
	if hasUnknownRoutes || len(res.at("propagating_vgws").items) > 0 {
		table.unknownRoutesFrom = res.address
	}
	n.tables[id] = table
	return table
}

// routeTargets lists the attributes that hold a route's target. The first that is set wins, because the provider
// may also fill in the later ones.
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
func (n *network) routeOf(res *resource, given value, block ...string) evidence.Route {
	route := evidence.Route{
		CIDR: cmp.Or(given.at("destination_cidr_block").prefix(), given.at("cidr_block").prefix(),
			given.at("destination_ipv6_cidr_block").prefix(), given.at("ipv6_cidr_block").prefix()),
		PrefixList: given.at("destination_prefix_list_id").text,
		Target:     "the target of " + res.address,
	}
	for _, target := range routeTargets {
		if attribute := given.at(target.attribute); attribute.isSet() {
			path := append(slices.Clone(block), target.attribute)
			route.Target = cmp.Or(n.idIn(res, attribute, target.kind, path...), route.Target)
			break
		}
	}
	return route
}

// mainTables returns the main route table of each VPC, where the plan shows it.
func (n *network) mainTables() map[*vpc]*routeTable {
	tables := map[*vpc]*routeTable{}
	for _, owner := range n.vpcs {
		switch {
		case owner.resource.isNew():
			tables[owner] = n.addTable(n.implicitPart(owner.resource, "default_route_table_id"), owner)
		case owner.resource != nil:
			tables[owner] = n.tables[owner.resource.at("main_route_table_id").text]
		}
	}
	for _, res := range n.byKind["aws_main_route_table_association"] {
		tables[n.vpcAround(res)] = n.tables[n.idAt(res, "aws_route_table", "route_table_id")]
	}
	return tables
}

// associateTables gives each subnet its route table. The table stays unknown if another configuration may set it.
func (n *network) associateTables(mainTables map[*vpc]*routeTable) {
	found := newAssociations()
	for _, res := range n.byKind["data.aws_route_table"] {
		for _, association := range res.at("associations").items {
			found.target[association.at("subnet_id").text] = n.idOf(res)
		}
	}
	found.apply(n.plan, "aws_route_table", "route_table_id")
	for _, id := range lists.SortedKeys(n.subnets) {
		sub := n.subnets[id]
		removed := found.removedBy[id]
		if tableID, isAssociated := found.target[id]; isAssociated {
			sub.table = n.tables[tableID]
		} else if removed != nil || (sub.resource.created && !found.hasUntraced) {
			sub.table = mainTables[sub.vpc]
		}
		if sub.table == nil {
			sub.lostAssociation = removed
			continue
		}
		sub.table.Subnets = append(sub.table.Subnets, id)
		sub.table.vpc = sub.vpc
		if removed != nil {
			sub.vpc.losesWayOut = true
			n.noteIfDeleted(sub.table.ID, removed)
		}
	}
}

// finishTable marks the routes whose target the plan deletes, and hands the table to its VPC. untracedRoute is the
// address of a route whose table is unknown, or "".
func (n *network) finishTable(table *routeTable, untracedRoute string) {
	for i, route := range table.Routes {
		for _, target := range routeTargets {
			if gone := n.deletedResource(target.kind, route.Target); gone != nil {
				table.Routes[i].Blackhole = true
				table.vpc.losesWayOut = true
				n.noteIfDeleted(table.ID, gone)
			}
		}
	}
	if table.resource.created {
		table.unknownRoutesFrom = cmp.Or(table.unknownRoutesFrom, untracedRoute)
	}
	const anyTarget = ""
	if table.unknownRoutesFrom != "" && !table.leadsTo(anyTarget) {
		// One of the unknown routes may be the default route.
		possible := evidence.Route{CIDR: everywhere, Target: "any route of " + table.unknownRoutesFrom}
		table.Routes = append(table.Routes, possible)
	}
	table.vpc.RouteTables = evidence.Known(append(table.vpc.RouteTables.Value, table.RouteTable))
}
