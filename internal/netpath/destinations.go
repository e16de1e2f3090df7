package netpath

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// APIServer names the cluster's endpoint as a destination.
const APIServer = evidence.APIServer

// ToAPI traces the way to the cluster's API server.
func ToAPI(cluster *evidence.Cluster, node Node) Path {
	access, known := cluster.Access.Get()
	t, stop := newTracer(&cluster.VPC, node)
	switch {
	case !known:
		return Path{APIServer, []Hop{unread("endpoint access")}}
	case t == nil:
		return Path{APIServer, stop}
	}
	var path Path
	switch {
	case !access.Private:
		path, _ = t.byName(Path{APIServer, t.toPublicAPI(access)})
		return t.unlessIPv6(cluster, path, (*tracer).toIPv6Internet)
	case access.Public && !UsesAmazonDNS(t.vpc):
		// Another resolver may answer with either address.
		path = Path{APIServer, best([][]Hop{t.toPrivateAPI(access), t.toPublicAPI(access)})}
	default:
		path = Path{APIServer, t.toPrivateAPI(access)}
	}
	return t.unlessIPv6(cluster, path, func(t *tracer) []Hop { return t.toPrivateAPI(access) })
}

// UsesAmazonDNS says whether the VPC's nodes ask its own resolver, as far as is known.
func UsesAmazonDNS(vpc *evidence.VPC) bool {
	servers := vpc.DHCP.Value.Servers
	return len(servers) == 0 || slices.ContainsFunc(servers, func(server string) bool {
		address, _ := netip.ParseAddr(server)
		return server == "AmazonProvidedDNS" || server == "169.254.169.253" ||
			slices.ContainsFunc(vpc.CIDRs.Value, func(cidr netip.Prefix) bool { return cidr.Addr().Next().Next() == address })
	})
}

func (t *tracer) toPrivateAPI(access evidence.APIAccess) []Hop {
	var ways [][]Hop
	for _, eni := range access.Interfaces.Value {
		groups := eni.SecurityGroups
		// The cluster's own group comes first, as the one that a fix names.
		if slices.Contains(groups, access.ClusterSecurityGroup) {
			groups = slices.Concat([]string{access.ClusterSecurityGroup}, slices.DeleteFunc(slices.Clone(groups), func(id string) bool { return id == access.ClusterSecurityGroup }))
		}
		ways = append(ways, t.withinVPC(eni.Subnet, eni.Address, groups))
	}
	if ways == nil {
		groups := slices.DeleteFunc(slices.Concat([]string{access.ClusterSecurityGroup}, access.ExtraSecurityGroups), func(id string) bool { return id == "" })
		for _, subnet := range access.Subnets {
			ways = append(ways, t.withinVPC(subnet, netip.Addr{}, groups))
		}
	}
	if ways == nil {
		return []Hop{unread("control plane's interfaces")}
	}
	return best(ways)
}

func (t *tracer) toPublicAPI(access evidence.APIAccess) []Hop {
	hops, sources := t.toInternet()
	if _, blocked := (Path{Hops: hops}).Block(); blocked {
		return hops
	}
	return append(hops, allowList(access.PublicCIDRs, sources))
}

func allowList(cidrs []string, sources []netip.Addr) Hop {
	hop := Hop{Name: "public access CIDRs", Status: Open}
	if len(cidrs) == 0 || slices.Contains(cidrs, "0.0.0.0/0") {
		return hop
	}
	outside := slices.DeleteFunc(slices.Clone(sources), func(source netip.Addr) bool {
		return slices.ContainsFunc(cidrs, func(cidr string) bool {
			prefix, err := netip.ParsePrefix(cidr)
			return err == nil && prefix.Contains(source)
		})
	})
	switch {
	case len(sources) == 0:
		hop.Status = Unknown
		hop.Note = "the node's public address is not known"
	case len(outside) == len(sources):
		hop.Status = Blocked
		hop.Obstacle = AllowList
		hop.Note = "they do not include " + outside[0].String()
		hop.Setting = "publicAccessCidrs: " + strings.Join(cidrs, ", ")
		hop.Peer = netip.PrefixFrom(outside[0], 32).String()
	case len(outside) > 0:
		hop.Status = Unknown
		hop.Note = "they do not include " + outside[0].String() + ", one of the NAT gateway's addresses"
	}
	return hop
}

// ToService traces the way to an AWS service, named as its VPC endpoint is: ec2, ecr.dkr, s3.
func ToService(cluster *evidence.Cluster, node Node, service string) Path {
	t, stop := newTracer(&cluster.VPC, node)
	if t == nil {
		return Path{service, stop}
	}
	var ways [][]Hop
	// unnamed holds the endpoints that serve the nodes only if the account's own DNS leads to them.
	var unnamed []evidence.Endpoint
	routed := false
	table, _ := t.routeTable(t.subnet.ID)
	for _, endpoint := range t.vpc.Endpoints.Value {
		switch {
		case endpoint.Service != service || endpoint.State != "available":
		case endpoint.Gateway && (table.ID == "" || slices.Contains(endpoint.RouteTables, table.ID)):
			ways = append(ways, t.throughGateway(endpoint, table))
			routed = true
		case !endpoint.Gateway && endpoint.PrivateDNS:
			ways = append(ways, t.throughInterfaces(endpoint)...)
		case !endpoint.Gateway:
			unnamed = append(unnamed, endpoint)
		}
	}
	served := ways != nil
	// Private DNS settles the name, unless another resolver answers. A gateway takes the public address.
	named := served && !routed && UsesAmazonDNS(t.vpc)
	if !routed && !named {
		hops, _ := t.toInternet()
		ways = append(ways, hops)
	}
	path, answer := t.byName(Path{service, best(ways)})
	if !named {
		path = t.unlessIPv6(cluster, path, (*tracer).toIPv6Internet)
	}
	switch {
	case named, answer == ownAnswer:
		return path
	case !served && (!t.vpc.Endpoints.Known || t.vpc.Shared):
		return path.doubted("a VPC endpoint that was not read may serve it")
	case answer == usualAnswer:
		return noteUnnamed(path, unnamed, " has private DNS off, and no private hosted zone leads to it")
	}
	return t.byOwnDNS(path, unnamed, table)
}

// byOwnDNS doubts a blocked path where a private hosted zone or a resolver rule whose answer
// is not known could lead the name to an endpoint that the node reaches.
func (t *tracer) byOwnDNS(path Path, unnamed []evidence.Endpoint, table evidence.RouteTable) Path {
	for _, endpoint := range unnamed {
		if slices.ContainsFunc(t.throughInterfaces(endpoint), func(hops []Hop) bool { return Path{Hops: hops}.Status() != Blocked }) {
			return path.doubtedByName(endpoint.ID, "DNS of your own may lead to an endpoint whose private DNS is off")
		}
	}
	if slices.ContainsFunc(table.Routes, leavesVPC) {
		return path.doubtedByName("", "an endpoint in another VPC may serve it")
	}
	return noteUnnamed(path, unnamed, " has private DNS off and is closed to the nodes")
}

// noteUnnamed adds to a block why an endpoint of the service does not help.
func noteUnnamed(path Path, unnamed []evidence.Endpoint, why string) Path {
	at := slices.IndexFunc(path.Hops, func(hop Hop) bool { return hop.Status == Blocked })
	if at >= 0 && unnamed != nil {
		path.Hops[at].Note += ", and " + unnamed[0].ID + why
	}
	return path
}

// leavesVPC says whether a route leads to another private network, or to a firewall on the way to one.
func leavesVPC(route evidence.Route) bool {
	stays := slices.Contains([]string{"local", "igw", "eigw", "nat"}, kindOf(route.Target))
	return !route.Blackhole && !isGatewayEndpoint(route) && !stays
}

func (t *tracer) throughInterfaces(endpoint evidence.Endpoint) (ways [][]Hop) {
	for _, subnet := range endpoint.Subnets {
		ways = append(ways, append(t.withinVPC(subnet, netip.Addr{}, endpoint.SecurityGroups), policyOf(endpoint)))
	}
	return ways
}

// policyOf is open where a condition decides, as most such policies admit the account's own roles.
func policyOf(endpoint evidence.Endpoint) Hop {
	hop := Hop{Name: endpoint.ID, Status: Open, Resource: endpoint.ID, Actions: slices.Sorted(maps.Keys(endpoint.Decisions))}
	denied := lists.Keep(hop.Actions, func(action string) bool { return endpoint.Decisions[action] != evidence.Undecided })
	if len(denied) == 0 {
		return hop
	}
	calls := strings.Join(denied, " and ")
	if endpoint.Service == "s3" {
		calls += " on the bucket that holds ECR's image layers"
	}
	hop.Status = Blocked
	hop.Obstacle = EndpointPolicy
	hop.Actions = denied
	hop.Note = "the VPC endpoint's policy does not allow " + calls
	hop.Setting = "PolicyDocument: " + string(endpoint.Decisions[denied[0]]) + " of " + denied[0]
	return hop
}

func (t *tracer) throughGateway(endpoint evidence.Endpoint, table evidence.RouteTable) []Hop {
	route, _ := find(table.Routes, func(route evidence.Route) bool { return route.Target == endpoint.ID })
	service := peer{prefixList: route.PrefixList}
	hops := []Hop{
		t.groups(t.node.SecurityGroups, outbound, service),
		t.acl(t.subnet.ID, outbound, service, https),
		policyOf(endpoint),
		t.acl(t.subnet.ID, inbound, service, t.node.replyPorts()),
	}
	if table.ID == "" {
		hops[2] = unread("route table")
	}
	return hops
}

// withinVPC traces the way to an interface in a subnet. Its address may be unknown.
func (t *tracer) withinVPC(subnetID string, address netip.Addr, groups []string) []Hop {
	subnet, found := FindSubnet(t.vpc, subnetID)
	if !found || !t.rangeOf(subnet).IsValid() {
		return []Hop{{Name: subnetID, Status: Unknown, Note: "not a subnet of the cluster's VPC with a range of this kind"}}
	}
	node := peer{cidr: t.subnet.CIDR, groups: t.node.SecurityGroups}
	target := peer{cidr: t.rangeOf(subnet), groups: groups}
	if address.Is4() && !t.ipv6 {
		target.cidr = netip.PrefixFrom(address, 32)
	}
	out := t.groups(t.node.SecurityGroups, outbound, target)
	in := t.groups(groups, inbound, node)
	if subnet.ID == t.subnet.ID {
		return []Hop{out, in} // ACLs filter only at a subnet's edge
	}
	return []Hop{
		out,
		t.acl(t.subnet.ID, outbound, target, https),
		t.acl(subnet.ID, inbound, node, https),
		in,
		t.acl(subnet.ID, outbound, node, t.node.replyPorts()),
		t.acl(t.subnet.ID, inbound, target, t.node.replyPorts()),
	}
}
