package collectors

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// answer is a list as EC2 gave it, or why it did not.
type answer[T any] struct {
	items []T
	err   error
}

func ask[Page, T any](ctx context.Context, pages pager[Page, ec2.Options], items func(Page) []T) answer[T] {
	found, err := all(ctx, pages, items)
	return answer[T]{found, err}
}

// factFrom converts the items that belong in a snapshot, or notes the gap.
func factFrom[T, E any](gaps *gaps, source string, a answer[T], to func(T) E) evidence.Fact[[]E] {
	return evidence.Fact[[]E]{Value: lists.Convert(a.items, to), Known: gaps.record(source, a.err)}
}

// network is a VPC as EC2 describes it. Clusters in one VPC share it.
type network struct {
	vpcs                     answer[ec2types.Vpc]
	dnsSupport, dnsHostnames answer[bool]
	subnets                  answer[ec2types.Subnet]
	routeTables              answer[ec2types.RouteTable]
	acls                     answer[ec2types.NetworkAcl]
	securityGroups           answer[ec2types.SecurityGroup]
	natGateways              answer[ec2types.NatGateway]
	endpoints                answer[ec2types.VpcEndpoint]
}

func (r *region) network(ctx context.Context, id string) *network {
	n, _ := r.networks.one(id, func() (*network, error) { return r.describeNetwork(ctx, id), nil })
	return n
}

func (r *region) describeNetwork(ctx context.Context, id string) *network {
	n := &network{}
	inVPC := where("vpc-id", id)
	together(
		func() {
			n.vpcs = ask(ctx, ec2.NewDescribeVpcsPaginator(r.ec2, &ec2.DescribeVpcsInput{VpcIds: []string{id}}),
				func(page *ec2.DescribeVpcsOutput) []ec2types.Vpc { return page.Vpcs })
		},
		func() { n.dnsSupport = r.describeAttribute(ctx, id, ec2types.VpcAttributeNameEnableDnsSupport) },
		func() { n.dnsHostnames = r.describeAttribute(ctx, id, ec2types.VpcAttributeNameEnableDnsHostnames) },
		func() {
			n.subnets = ask(ctx, ec2.NewDescribeSubnetsPaginator(r.ec2, &ec2.DescribeSubnetsInput{Filters: inVPC}),
				func(page *ec2.DescribeSubnetsOutput) []ec2types.Subnet { return page.Subnets })
		},
		func() {
			n.routeTables = ask(ctx, ec2.NewDescribeRouteTablesPaginator(r.ec2, &ec2.DescribeRouteTablesInput{Filters: inVPC}),
				func(page *ec2.DescribeRouteTablesOutput) []ec2types.RouteTable { return page.RouteTables })
		},
		func() {
			n.acls = ask(ctx, ec2.NewDescribeNetworkAclsPaginator(r.ec2, &ec2.DescribeNetworkAclsInput{Filters: inVPC}),
				func(page *ec2.DescribeNetworkAclsOutput) []ec2types.NetworkAcl { return page.NetworkAcls })
		},
		func() { n.securityGroups = r.describeSecurityGroups(ctx, inVPC) },
		func() {
			n.natGateways = ask(ctx, ec2.NewDescribeNatGatewaysPaginator(r.ec2, &ec2.DescribeNatGatewaysInput{Filter: inVPC}),
				func(page *ec2.DescribeNatGatewaysOutput) []ec2types.NatGateway { return page.NatGateways })
		},
		func() {
			n.endpoints = ask(ctx, ec2.NewDescribeVpcEndpointsPaginator(r.ec2, &ec2.DescribeVpcEndpointsInput{Filters: inVPC}),
				func(page *ec2.DescribeVpcEndpointsOutput) []ec2types.VpcEndpoint { return page.VpcEndpoints })
		},
	)
	return n
}

func (r *region) describeSecurityGroups(ctx context.Context, filters []ec2types.Filter) answer[ec2types.SecurityGroup] {
	return ask(ctx, ec2.NewDescribeSecurityGroupsPaginator(r.ec2, &ec2.DescribeSecurityGroupsInput{Filters: filters, MaxResults: aws.Int32(1000)}),
		func(page *ec2.DescribeSecurityGroupsOutput) []ec2types.SecurityGroup { return page.SecurityGroups })
}

func (r *region) describeAttribute(ctx context.Context, id string, name ec2types.VpcAttributeName) answer[bool] {
	out, err := r.ec2.DescribeVpcAttribute(ctx, &ec2.DescribeVpcAttributeInput{VpcId: &id, Attribute: name})
	if err != nil {
		return answer[bool]{err: err}
	}
	value := out.EnableDnsSupport
	if name == ec2types.VpcAttributeNameEnableDnsHostnames {
		value = out.EnableDnsHostnames
	}
	if value == nil || value.Value == nil {
		return answer[bool]{err: errors.New("EC2 answered without it")}
	}
	return answer[bool]{items: []bool{*value.Value}}
}

// networkActions are those that describe a VPC.
var networkActions = []string{
	"ec2:DescribeNatGateways", "ec2:DescribeNetworkAcls", "ec2:DescribeRouteTables",
	"ec2:DescribeSecurityGroups", "ec2:DescribeSubnets", "ec2:DescribeVpcAttribute", "ec2:DescribeVpcEndpoints",
	"ec2:DescribeVpcs",
}

var vpcSource = &source{
	name:    "VPC",
	actions: networkActions,
	read:    readVPC,
}

func readVPC(ctx context.Context, r *reading) {
	vpc := &r.cluster.VPC
	if vpc.ID == "" {
		return
	}
	n := r.network(ctx, vpc.ID)
	if r.gaps.record("VPC "+vpc.ID, n.vpcs.err) && len(n.vpcs.items) > 0 {
		vpc.CIDRs = evidence.Known(rangesOf(n.vpcs.items[0]))
		r.dhcpID = aws.ToString(n.vpcs.items[0].DhcpOptionsId)
	}
	// Subnets tell too, should the VPC itself be denied.
	owners := append(lists.Convert(n.vpcs.items, func(v ec2types.Vpc) string { return aws.ToString(v.OwnerId) }),
		lists.Convert(n.subnets.items, func(s ec2types.Subnet) string { return aws.ToString(s.OwnerId) })...)
	vpc.Shared = slices.ContainsFunc(lists.Distinct(owners), func(owner string) bool { return owner != r.cluster.Account })
	if r.gaps.record("VPC DNS attributes", n.dnsSupport.err) {
		vpc.DNSSupport = evidence.Known(n.dnsSupport.items[0])
	}
	if r.gaps.record("VPC DNS attributes", n.dnsHostnames.err) {
		vpc.DNSHostnames = evidence.Known(n.dnsHostnames.items[0])
	}
	vpc.Subnets = factFrom(&r.gaps, "subnets", n.subnets, subnetOf)
	vpc.RouteTables = factFrom(&r.gaps, "route tables", n.routeTables, routeTableOf)
	vpc.ACLs = factFrom(&r.gaps, "network ACLs", n.acls, aclOf)
	vpc.SecurityGroups = factFrom(&r.gaps, "security groups", n.securityGroups, securityGroupOf)
	vpc.NATGateways = factFrom(&r.gaps, "NAT gateways", n.natGateways, natGatewayOf)
	vpc.Endpoints = factFrom(&r.gaps, "VPC endpoints", n.endpoints, func(e ec2types.VpcEndpoint) evidence.Endpoint { return endpointOf(e, r.name) })
	vpc.Endpoints.Value = lists.Keep(vpc.Endpoints.Value, func(e evidence.Endpoint) bool { return e.Service != "" })
	if vpc.Shared {
		vpc.NATGateways = evidence.Fact[[]evidence.NATGateway]{}
		vpc.Endpoints = evidence.Fact[[]evidence.Endpoint]{}
		r.gaps.add(evidence.Gap{Source: "NAT gateways and VPC endpoints", Reason: "another account owns " + vpc.ID + ", and only it can see them"})
	}
}

var dhcpSource = &source{
	name:    "DHCP options",
	actions: []string{"ec2:DescribeDhcpOptions"},
	follows: []*source{vpcSource},
	read:    readDHCP,
}

func readDHCP(ctx context.Context, r *reading) {
	if r.dhcpID == "" || r.dhcpID == "default" {
		return
	}
	found, err := r.dhcpSets.one(r.dhcpID, func() ([]ec2types.DhcpOptions, error) {
		in := &ec2.DescribeDhcpOptionsInput{Filters: where("dhcp-options-id", r.dhcpID)}
		return all(ctx, ec2.NewDescribeDhcpOptionsPaginator(r.ec2, in),
			func(page *ec2.DescribeDhcpOptionsOutput) []ec2types.DhcpOptions { return page.DhcpOptions })
	})
	if r.gaps.record("DHCP options", err) && len(found) > 0 {
		r.cluster.VPC.DHCP = evidence.Known(dhcpOf(found[0]))
	}
}

var prefixListSource = &source{
	name:    "prefix lists",
	actions: []string{"ec2:GetManagedPrefixListEntries"},
	follows: []*source{vpcSource},
	read:    readPrefixLists,
}

func readPrefixLists(ctx context.Context, r *reading) {
	vpc := &r.cluster.VPC
	if vpc.ID == "" {
		return
	}
	var ids []string
	for _, table := range vpc.RouteTables.Value {
		ids = append(ids, lists.Convert(table.Routes, func(route evidence.Route) string { return route.PrefixList })...)
	}
	for _, group := range vpc.SecurityGroups.Value {
		for _, rule := range slices.Concat(group.Inbound, group.Outbound) {
			ids = append(ids, rule.PrefixLists...)
		}
	}
	vpc.PrefixLists = gather(lists.Distinct(ids), func(id string) ([]netip.Prefix, bool) {
		entries, err := r.prefixLists.one(id, func() ([]ec2types.PrefixListEntry, error) {
			return all(ctx, ec2.NewGetManagedPrefixListEntriesPaginator(r.ec2, &ec2.GetManagedPrefixListEntriesInput{PrefixListId: &id}),
				func(page *ec2.GetManagedPrefixListEntriesOutput) []ec2types.PrefixListEntry { return page.Entries })
		})
		return lists.Convert(entries, func(entry ec2types.PrefixListEntry) netip.Prefix { return prefixOf(entry.Cidr) }), r.gaps.record("prefix list "+id, err)
	})
}

var interfaceSource = &source{
	name:    "control plane's interfaces",
	actions: []string{"ec2:DescribeNetworkInterfaces"},
	read:    readInterfaces,
}

// readInterfaces reads the control plane's, which EKS marks by their description.
func readInterfaces(ctx context.Context, r *reading) {
	if r.cluster.VPC.ID == "" {
		return
	}
	in := &ec2.DescribeNetworkInterfacesInput{Filters: append(where("vpc-id", r.cluster.VPC.ID), where("description", "Amazon EKS "+r.cluster.Name)...)}
	found := ask(ctx, ec2.NewDescribeNetworkInterfacesPaginator(r.ec2, in),
		func(page *ec2.DescribeNetworkInterfacesOutput) []ec2types.NetworkInterface {
			return page.NetworkInterfaces
		})
	r.cluster.Access.Value.Interfaces = factFrom(&r.gaps, "the control plane's network interfaces", found, func(i ec2types.NetworkInterface) evidence.Interface {
		return evidence.Interface{
			ID: aws.ToString(i.NetworkInterfaceId), Subnet: aws.ToString(i.SubnetId), Address: addressOf(i.PrivateIpAddress), SecurityGroups: lists.Convert(i.Groups, decode.GroupID),
		}
	})
}

var associatedGroupSource = &source{
	name:    "security groups of other VPCs",
	actions: []string{"ec2:DescribeSecurityGroupVpcAssociations", "ec2:DescribeSecurityGroups"},
	follows: append([]*source{vpcSource, prefixListSource}, launchSources...),
	read:    readAssociatedSecurityGroups,
}

// readAssociatedSecurityGroups adds those that were made in another VPC and associated with this
// one. They work here, and would otherwise look deleted.
func readAssociatedSecurityGroups(ctx context.Context, r *reading) {
	groups := &r.cluster.VPC.SecurityGroups
	var ids []string
	for _, template := range r.allTemplates() {
		ids = append(ids, template.SecurityGroups...)
	}
	for _, instance := range r.instances() {
		ids = append(ids, instance.SecurityGroups...)
	}
	ids = lists.Keep(lists.Distinct(ids), func(id string) bool {
		return groups.Known && !slices.ContainsFunc(groups.Value, func(group evidence.SecurityGroup) bool { return group.ID == id })
	})
	associated, err := associatedGroups(ctx, r, ids)
	if !r.gaps.record("security groups of other VPCs", err) {
		*groups = evidence.Fact[[]evidence.SecurityGroup]{}
		return
	}
	groups.Value = append(groups.Value, associated...)
}

func associatedGroups(ctx context.Context, r *reading, ids []string) ([]evidence.SecurityGroup, error) {
	strays, err := r.strayGroups.many(ids, func(ids []string) (map[string]*ec2types.SecurityGroup, error) {
		found := r.describeSecurityGroups(ctx, where("group-id", ids...))
		byID := map[string]*ec2types.SecurityGroup{}
		for _, group := range found.items {
			byID[aws.ToString(group.GroupId)] = &group
		}
		return byID, found.err
	})
	if ids = lists.Keep(ids, func(id string) bool { return strays[id] != nil }); err != nil || len(ids) == 0 {
		return nil, err
	}
	in := &ec2.DescribeSecurityGroupVpcAssociationsInput{Filters: append(where("vpc-id", r.cluster.VPC.ID), where("group-id", ids...)...)}
	associations := ask(ctx, ec2.NewDescribeSecurityGroupVpcAssociationsPaginator(r.ec2, in),
		func(page *ec2.DescribeSecurityGroupVpcAssociationsOutput) []ec2types.SecurityGroupVpcAssociation {
			return page.SecurityGroupVpcAssociations
		})
	var associated []evidence.SecurityGroup
	for _, association := range associations.items {
		if group := strays[aws.ToString(association.GroupId)]; group != nil && association.State == ec2types.SecurityGroupVpcAssociationStateAssociated {
			associated = append(associated, securityGroupOf(*group))
		}
	}
	return associated, associations.err
}
