package netpath

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file traces the path to an AWS service, through a VPC endpoint or over the internet. A way is the list of
// hops to one of the service's addresses.

// ToService traces the path to an AWS service. The service has the name of its VPC endpoint, such as "ecr.dkr".
func ToService(cluster *evidence.Cluster, node Origin, service string) Path {
	t, whyNot := newTracer(&cluster.VPC, node)
	if t == nil {
		return Path{To: service, Hops: whyNot}
	}
	table, _ := t.routeTable(t.subnet.ID)
	endpoints := t.endpointsFor(service, table)
	hasEndpoint := len(endpoints.ways) > 0
	// With private DNS and the VPC's own resolver, the name certainly resolves to the endpoint.
	resolvesToEndpoint := hasEndpoint && !endpoints.hasGateway && UsesAmazonDNS(t.vpc)

	ways := endpoints.ways
	if !endpoints.hasGateway && !resolvesToEndpoint {
		overInternet, _ := t.toInternet()
		ways = append(ways, overInternet)
	}
	path, answer := t.followDNS(Path{To: service, Hops: bestWay(ways)})
	if resolvesToEndpoint {
		return path
	}
	path = t.allowForIPv6(cluster, path, (*tracer).toIPv6Internet)
	endpointsAreHidden := !t.vpc.Endpoints.Known || t.vpc.Shared
	switch {
	case answer == zoneAnswer: // A private hosted zone gives the address, and the path already leads there.
		return path
	case !hasEndpoint && endpointsAreHidden:
		return path.withUncertainBlocks("the nodes may use a VPC endpoint that was not read")
	case answer == awsAnswer: // The name certainly has AWS's own address.
		return noteUnusedEndpoint(path, endpoints.withoutDNS, "no private hosted zone points to it")
	}
	return t.allowForCustomDNS(path, endpoints.withoutDNS, table)
}

// serviceEndpoints describes the VPC's available endpoints for one service.
type serviceEndpoints struct {
	// ways holds the hops through each endpoint that the node would use.
	ways [][]Hop
	// hasGateway is true if one of those is a gateway endpoint, which takes the traffic for the public addresses.
	hasGateway bool
	// withoutDNS holds the interface endpoints that have private DNS off. The node uses one only if the
	// account's own DNS leads to it.
	withoutDNS []evidence.Endpoint
}

// endpointsFor takes the route table of the node's subnet, which is empty if it could not be read.
func (t *tracer) endpointsFor(service string, table evidence.RouteTable) serviceEndpoints {
	var found serviceEndpoints
	for _, endpoint := range t.vpc.Endpoints.Value {
		if endpoint.Service != service || endpoint.State != "available" {
			continue
		}
		switch {
		case endpoint.Gateway:
			if table.ID == "" || slices.Contains(endpoint.RouteTables, table.ID) {
				found.ways = append(found.ways, t.throughGatewayEndpoint(endpoint, table))
				found.hasGateway = true
			}
		case endpoint.PrivateDNS:
			found.ways = append(found.ways, t.throughInterfaceEndpoint(endpoint)...)
		default:
			found.withoutDNS = append(found.withoutDNS, endpoint)
		}
	}
	return found
}

// allowForCustomDNS is for a name whose answer is not known. It makes the path's blocks uncertain if the name
// could resolve to an endpoint that the node can reach.
func (t *tracer) allowForCustomDNS(path Path, withoutDNS []evidence.Endpoint, table evidence.RouteTable) Path {
	mayBeOpen := func(hops []Hop) bool { return statusOf(hops) != Blocked }
	for _, endpoint := range withoutDNS {
		if slices.ContainsFunc(t.throughInterfaceEndpoint(endpoint), mayBeOpen) {
			const why = "your own DNS may point to a VPC endpoint that has private DNS off"
			return path.withBlocksThatDependOnDNS(endpoint.ID, why)
		}
	}
	if slices.ContainsFunc(table.Routes, leavesVPC) {
		return path.withBlocksThatDependOnDNS("", "the nodes may use a VPC endpoint in another VPC")
	}
	return noteUnusedEndpoint(path, withoutDNS, "the nodes cannot connect to it")
}

// noteUnusedEndpoint adds to the path's first block that the service has an endpoint with private DNS off, and
// why else that endpoint does not help.
func noteUnusedEndpoint(path Path, withoutDNS []evidence.Endpoint, why string) Path {
	i := slices.IndexFunc(path.Hops, func(hop Hop) bool { return hop.Status == Blocked })
	if i >= 0 && len(withoutDNS) > 0 {
		id := withoutDNS[0].ID
		path.Hops[i].Note += ", and " + id + " has private DNS off"
		path.Hops[i].Problem += " The VPC endpoint " + id + " has private DNS off, and " + why + "."
	}
	return path
}

// leavesVPC reports whether a route leads to another private network, or to a firewall on the way to one.
func leavesVPC(route evidence.Route) bool {
	// "igw" is an internet gateway, and "eigw" an egress-only one.
	staysOrIsPublic := slices.Contains([]string{"local", "igw", "eigw", "nat"}, kindOf(route.Target))
	return !route.Blackhole && !isGatewayEndpoint(route) && !staysOrIsPublic
}

// throughInterfaceEndpoint returns a way through each of the endpoint's subnets.
func (t *tracer) throughInterfaceEndpoint(endpoint evidence.Endpoint) (ways [][]Hop) {
	for _, subnet := range endpoint.Subnets {
		nic := networkInterface{label: endpointLabel(endpoint.Service), subnet: subnet, groups: endpoint.SecurityGroups}
		hops := t.withinVPC(nic)
		ways = append(ways, append(hops, endpointPolicyHop(endpoint)))
	}
	return ways
}

// endpointPolicyHop checks a VPC endpoint's policy. A policy with conditions counts as open, because most of
// those allow the account's own roles.
func endpointPolicyHop(endpoint evidence.Endpoint) Hop {
	hop := Hop{
		Name:     endpoint.ID,
		Status:   Open,
		Resource: endpoint.ID,
		Actions:  slices.Sorted(maps.Keys(endpoint.Decisions)),
	}
	// Decisions holds only the calls that are not certainly allowed. Undecided ones may still be.
	isDenied := func(action string) bool { return endpoint.Decisions[action] != evidence.Undecided }
	denied := lists.Keep(hop.Actions, isDenied)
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
	hop.Note = "its policy does not allow " + calls
	hop.Problem = fmt.Sprintf("The policy of %s, %s, does not allow %s.",
		endpointLabel(endpoint.Service), endpoint.ID, calls)
	hop.Setting = "PolicyDocument: " + string(endpoint.Decisions[denied[0]]) + " of " + denied[0]
	return hop
}

func (t *tracer) throughGatewayEndpoint(endpoint evidence.Endpoint, table evidence.RouteTable) []Hop {
	route, _ := find(table.Routes, func(route evidence.Route) bool { return route.Target == endpoint.ID })
	service := peer{label: DestinationName(endpoint.Service), prefixList: route.PrefixList}
	gateway := endpointPolicyHop(endpoint)
	if table.ID == "" {
		gateway = unreadHop("route table")
	}
	return []Hop{
		t.securityGroupHop(t.nodePeer(), outbound, service),
		t.aclHop(t.subnet.ID, outbound, service, httpsPort),
		gateway,
		t.aclHop(t.subnet.ID, inbound, service, t.node.replyPorts()),
	}
}
