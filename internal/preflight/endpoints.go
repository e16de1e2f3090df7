package preflight

// This file works out the VPC endpoints that will exist once a Terraform plan is applied. n.before holds the resources
// that the plan changes or deletes. A new resource has its address in place of an ID, and an ID that is unknown is "".

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
	"eksjoin-doctor/internal/lists"
)

// readEndpoints gives each VPC its endpoints.
func (n *network) readEndpoints() {
	for _, res := range n.before["aws_vpc_endpoint"] {
		n.vpcAround(res).losesWayOut = true
	}
	associated := endpointAssociations(n.plan)
	for _, res := range n.ofKinds("aws_vpc_endpoint", "data.aws_vpc_endpoint") {
		owner := n.vpcAround(res)
		region, service := splitService(res.at("service_name").text)
		endpoint := evidence.Endpoint{
			ID:         n.register(res),
			Service:    service,
			State:      "available",
			Decisions:  iamdoc.EndpointDecisions(res.at("policy").text, service, region),
			Gateway:    cmp.Or(res.at("vpc_endpoint_type").text, "Gateway") == "Gateway",
			PrivateDNS: res.at("private_dns_enabled").isTrue,
		}
		idsOf := func(kind, attribute string) ([]string, bool) {
			return endpointIDs(n.idsAt(res, kind, attribute), kind, endpoint.ID, associated[kind])
		}
		var placeIsKnown bool
		groupsAreKnown := true
		if endpoint.Gateway {
			endpoint.RouteTables, placeIsKnown = idsOf("aws_route_table", "route_table_ids")
		} else {
			endpoint.Subnets, placeIsKnown = idsOf("aws_subnet", "subnet_ids")
			endpoint.SecurityGroups, groupsAreKnown = idsOf("aws_security_group", "security_group_ids")
			if len(endpoint.SecurityGroups) == 0 && owner.resource != nil {
				// An endpoint with no security group gets the VPC's default one.
				endpoint.SecurityGroups = []string{n.idOf(n.implicitPart(owner.resource, "default_security_group_id"))}
			}
		}
		if owner.ID == "" || !placeIsKnown || !groupsAreKnown || res.at("service_name").unknown {
			owner.hasUnknownEndpoint = true
		}
		owner.Endpoints.Value = append(owner.Endpoints.Value, endpoint)
	}
}

// endpointAssociations returns the IDs that separate resources add to the lists of endpoints: by the kind of
// those IDs, and then by the endpoint's ID. An ID that is unknown is "".
func endpointAssociations(p *plan) map[string]map[string][]string {
	associated := map[string]map[string][]string{}
	for _, part := range []string{"route_table", "subnet", "security_group"} {
		kind := "aws_" + part
		associated[kind] = map[string][]string{}
		for _, res := range p.byKind["aws_vpc_endpoint_"+part+"_association"] {
			endpoint := p.idAt(res, "aws_vpc_endpoint", "vpc_endpoint_id")
			associated[kind][endpoint] = append(associated[kind][endpoint], p.idAt(res, kind, part+"_id"))
		}
	}
	return associated
}

// endpointIDs joins one of an endpoint's own lists with the IDs of that kind which are associated with it.
// known is false if the plan does not show enough of the result.
func endpointIDs(list idList, kind, endpointID string, associated map[string][]string) (ids []string, known bool) {
	ids = slices.Concat(list.ids, associated[endpointID])
	known = !slices.Contains(ids, "") && len(associated[""]) == 0
	if kind == "aws_security_group" {
		return idList{ids: ids, mayHaveMore: list.mayHaveMore}.securityGroups(), known
	}
	// The subnets and route tables that only some entry of a for_each refers to are included. Too many can hide a
	// fault, but never cause a false one.
	ids = append(ids, list.ofSomeEntry...)
	// One subnet is enough for an interface endpoint to serve the whole VPC.
	isEnough := !list.mayHaveMore || len(list.ofSomeEntry) > 0 || (kind == "aws_subnet" && len(ids) > 0)
	return lists.DistinctNonEmpty(ids), known && isEnough
}

// splitService takes a name such as com.amazonaws.eu-west-1.ecr.dkr apart.
func splitService(name string) (region, service string) {
	labels := strings.Split(name, ".")
	// The region is the first label with two dashes.
	at := slices.IndexFunc(labels, func(label string) bool { return strings.Count(label, "-") >= 2 })
	if at < 0 {
		return "", ""
	}
	return labels[at], strings.Join(labels[at+1:], ".")
}
