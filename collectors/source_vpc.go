package collectors

import (
	"context"
	"errors"
	"net/netip"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file reads the cluster's VPC, with its DHCP options, its prefix lists and the control plane's network
// interfaces.

// rawVPC is a VPC as EC2 describes it. Clusters in the same VPC share it.
type rawVPC struct {
	vpcs           listResult[ec2types.Vpc]
	dnsSupport     vpcAttribute
	dnsHostnames   vpcAttribute
	subnets        listResult[ec2types.Subnet]
	routeTables    listResult[ec2types.RouteTable]
	acls           listResult[ec2types.NetworkAcl]
	securityGroups listResult[ec2types.SecurityGroup]
	natGateways    listResult[ec2types.NatGateway]
	endpoints      listResult[ec2types.VpcEndpoint]
}

// vpcAttribute is a VPC's setting, or the error that EC2 gave in its place.
type vpcAttribute struct {
	isEnabled bool
	err       error
}

// isOwnedByOther reports whether another account owns the VPC. The subnets show that too, in case the VPC
// itself could not be read.
func (v *rawVPC) isOwnedByOther(account string) bool {
	for _, vpc := range v.vpcs.items {
		if ownerIfOther(vpc.OwnerId, account) != "" {
			return true
		}
	}
	return slices.ContainsFunc(v.subnets.items, func(subnet ec2types.Subnet) bool {
		return ownerIfOther(subnet.OwnerId, account) != ""
	})
}

// ownerIfOther returns the ID of a resource's owner, or "" if the owner is the given account.
func ownerIfOther(owner *string, account string) string {
	if aws.ToString(owner) == account {
		return ""
	}
	return aws.ToString(owner)
}

// isOwnVPC reports whether the cluster's account owns the VPC. Only the owner can see what is attached to a VPC.
func isOwnVPC(vpc *evidence.VPC) bool { return vpc.ID != "" && !vpc.Shared }

// onlyOwnerCanRead says why a part of a shared VPC was not read.
func onlyOwnerCanRead(vpcID string) string {
	return "another account owns the VPC " + vpcID + ", and only that account can read them"
}

func (r *regionReader) cachedVPC(ctx context.Context, id string) *rawVPC {
	raw, _ := r.regionCache.vpcs.get(id, func() (*rawVPC, error) { return r.describeVPC(ctx, id), nil })
	return raw
}

// describeVPC reads all parts of a VPC at the same time.
func (r *regionReader) describeVPC(ctx context.Context, id string) *rawVPC {
	raw := &rawVPC{}
	inVPC := ec2Filter("vpc-id", id)
	inParallel(
		func() { raw.dnsSupport = r.describeVPCAttribute(ctx, id, ec2types.VpcAttributeNameEnableDnsSupport) },
		func() {
			raw.dnsHostnames = r.describeVPCAttribute(ctx, id, ec2types.VpcAttributeNameEnableDnsHostnames)
		},
		func() { raw.securityGroups = r.describeSecurityGroups(ctx, inVPC) },
		func() {
			pages := ec2.NewDescribeVpcsPaginator(r.ec2, &ec2.DescribeVpcsInput{VpcIds: []string{id}})
			raw.vpcs = listAll(ctx, pages, func(page *ec2.DescribeVpcsOutput) []ec2types.Vpc { return page.Vpcs })
		},
		func() {
			pages := ec2.NewDescribeSubnetsPaginator(r.ec2, &ec2.DescribeSubnetsInput{Filters: inVPC})
			raw.subnets = listAll(ctx, pages,
				func(page *ec2.DescribeSubnetsOutput) []ec2types.Subnet { return page.Subnets })
		},
		func() {
			pages := ec2.NewDescribeRouteTablesPaginator(r.ec2, &ec2.DescribeRouteTablesInput{Filters: inVPC})
			raw.routeTables = listAll(ctx, pages,
				func(page *ec2.DescribeRouteTablesOutput) []ec2types.RouteTable { return page.RouteTables })
		},
		func() {
			pages := ec2.NewDescribeNetworkAclsPaginator(r.ec2, &ec2.DescribeNetworkAclsInput{Filters: inVPC})
			raw.acls = listAll(ctx, pages,
				func(page *ec2.DescribeNetworkAclsOutput) []ec2types.NetworkAcl { return page.NetworkAcls })
		},
		func() {
			pages := ec2.NewDescribeNatGatewaysPaginator(r.ec2, &ec2.DescribeNatGatewaysInput{Filter: inVPC})
			raw.natGateways = listAll(ctx, pages,
				func(page *ec2.DescribeNatGatewaysOutput) []ec2types.NatGateway { return page.NatGateways })
		},
		func() {
			pages := ec2.NewDescribeVpcEndpointsPaginator(r.ec2, &ec2.DescribeVpcEndpointsInput{Filters: inVPC})
			raw.endpoints = listAll(ctx, pages,
				func(page *ec2.DescribeVpcEndpointsOutput) []ec2types.VpcEndpoint { return page.VpcEndpoints })
		},
	)
	return raw
}

func (r *regionReader) describeSecurityGroups(
	ctx context.Context, filters []ec2types.Filter,
) listResult[ec2types.SecurityGroup] {
	in := &ec2.DescribeSecurityGroupsInput{Filters: filters, MaxResults: aws.Int32(ec2PageSize)}
	return listAll(ctx, ec2.NewDescribeSecurityGroupsPaginator(r.ec2, in),
		func(page *ec2.DescribeSecurityGroupsOutput) []ec2types.SecurityGroup { return page.SecurityGroups })
}

func (r *regionReader) describeVPCAttribute(
	ctx context.Context, id string, name ec2types.VpcAttributeName,
) vpcAttribute {
	out, err := r.ec2.DescribeVpcAttribute(ctx, &ec2.DescribeVpcAttributeInput{VpcId: &id, Attribute: name})
	if err != nil {
		return vpcAttribute{err: err}
	}
	attribute := out.EnableDnsSupport
	if name == ec2types.VpcAttributeNameEnableDnsHostnames {
		attribute = out.EnableDnsHostnames
	}
	if attribute == nil || attribute.Value == nil {
		return vpcAttribute{err: errors.New("EC2 did not return the attribute")}
	}
	return vpcAttribute{isEnabled: *attribute.Value}
}

// vpcActions are the IAM actions that describeVPC uses.
var vpcActions = []string{
	"ec2:DescribeNatGateways", "ec2:DescribeNetworkAcls", "ec2:DescribeRouteTables",
	"ec2:DescribeSecurityGroups", "ec2:DescribeSubnets", "ec2:DescribeVpcAttribute", "ec2:DescribeVpcEndpoints",
	"ec2:DescribeVpcs",
}

var vpcSource = register(&source{
	name:    "VPC",
	actions: vpcActions,
	read:    readVPC,
})

func readVPC(ctx context.Context, reader *clusterReader) {
	vpc := &reader.cluster.VPC
	if vpc.ID == "" {
		return
	}
	raw := reader.cachedVPC(ctx, vpc.ID)
	reader.notRead.record("VPC "+vpc.ID, raw.vpcs.err)
	if raw.vpcs.err == nil && len(raw.vpcs.items) > 0 {
		vpc.CIDRs = evidence.Known(rangesOf(raw.vpcs.items[0]))
		reader.dhcpID = aws.ToString(raw.vpcs.items[0].DhcpOptionsId)
	}
	vpc.Shared = raw.isOwnedByOther(reader.cluster.Account)
	reader.notRead.record("VPC DNS attributes", raw.dnsSupport.err)
	if raw.dnsSupport.err == nil {
		vpc.DNSSupport = evidence.Known(raw.dnsSupport.isEnabled)
	}
	reader.notRead.record("VPC DNS attributes", raw.dnsHostnames.err)
	if raw.dnsHostnames.err == nil {
		vpc.DNSHostnames = evidence.Known(raw.dnsHostnames.isEnabled)
	}
	vpc.Subnets = factFrom(&reader.notRead, "subnets", raw.subnets, subnetOf)
	vpc.RouteTables = factFrom(&reader.notRead, "route tables", raw.routeTables, routeTableOf)
	vpc.ACLs = factFrom(&reader.notRead, "network ACLs", raw.acls, aclOf)
	vpc.SecurityGroups = factFrom(&reader.notRead, "security groups", raw.securityGroups, securityGroupOf)
	vpc.NATGateways = factFrom(&reader.notRead, "NAT gateways", raw.natGateways, natGatewayOf)
	convertEndpoint := func(in ec2types.VpcEndpoint) evidence.Endpoint { return endpointOf(in, reader.region) }
	isForAWSService := func(endpoint evidence.Endpoint) bool { return endpoint.Service != "" }
	vpc.Endpoints = factFrom(&reader.notRead, "VPC endpoints", raw.endpoints, convertEndpoint)
	vpc.Endpoints.Value = lists.Keep(vpc.Endpoints.Value, isForAWSService)
	// In a shared VPC, EC2 leaves the owner's gateways and endpoints out, so these two lists count as not read.
	if vpc.Shared {
		vpc.NATGateways = evidence.Fact[[]evidence.NATGateway]{}
		vpc.Endpoints = evidence.Fact[[]evidence.Endpoint]{}
		reader.notRead.add(evidence.Gap{
			Source: "NAT gateways and VPC endpoints",
			Reason: onlyOwnerCanRead(vpc.ID),
		})
	}
}

var _ = register(&source{
	name:      "DHCP options",
	actions:   []string{"ec2:DescribeDhcpOptions"},
	runsAfter: []*source{vpcSource},
	read:      readDHCP,
})

func readDHCP(ctx context.Context, reader *clusterReader) {
	// EC2 says "default" for a VPC that has no DHCP option set.
	if reader.dhcpID == "" || reader.dhcpID == "default" {
		return
	}
	found, err := reader.regionCache.dhcpOptions.get(reader.dhcpID, func() ([]ec2types.DhcpOptions, error) {
		in := &ec2.DescribeDhcpOptionsInput{Filters: ec2Filter("dhcp-options-id", reader.dhcpID)}
		return allPages(ctx, ec2.NewDescribeDhcpOptionsPaginator(reader.ec2, in),
			func(page *ec2.DescribeDhcpOptionsOutput) []ec2types.DhcpOptions { return page.DhcpOptions })
	})
	reader.notRead.record("DHCP options", err)
	if err == nil && len(found) > 0 {
		reader.cluster.VPC.DHCP = evidence.Known(dhcpOf(found[0]))
	}
}

var prefixListSource = register(&source{
	name:      "prefix lists",
	actions:   []string{"ec2:GetManagedPrefixListEntries"},
	runsAfter: []*source{vpcSource},
	read:      readPrefixLists,
})

// readPrefixLists reads the prefix lists that the VPC's routes and security groups refer to.
func readPrefixLists(ctx context.Context, reader *clusterReader) {
	vpc := &reader.cluster.VPC
	if vpc.ID == "" {
		return
	}
	var ids []string
	for _, table := range vpc.RouteTables.Value {
		for _, route := range table.Routes {
			ids = append(ids, route.PrefixList)
		}
	}
	for _, group := range vpc.SecurityGroups.Value {
		for _, rule := range slices.Concat(group.Inbound, group.Outbound) {
			ids = append(ids, rule.PrefixLists...)
		}
	}
	vpc.PrefixLists = mapParallel(lists.DistinctNonEmpty(ids), func(id string) (_ []netip.Prefix, keep bool) {
		entries, err := reader.regionCache.prefixLists.get(id, func() ([]ec2types.PrefixListEntry, error) {
			in := &ec2.GetManagedPrefixListEntriesInput{PrefixListId: &id}
			return allPages(ctx, ec2.NewGetManagedPrefixListEntriesPaginator(reader.ec2, in),
				func(page *ec2.GetManagedPrefixListEntriesOutput) []ec2types.PrefixListEntry { return page.Entries })
		})
		ranges := lists.Convert(entries, func(in ec2types.PrefixListEntry) netip.Prefix { return prefixOf(in.Cidr) })
		reader.notRead.record("prefix list "+id, err)
		return ranges, err == nil
	})
}

var _ = register(&source{
	name:    "control plane's interfaces",
	actions: []string{"ec2:DescribeNetworkInterfaces"},
	read:    readInterfaces,
})

// readInterfaces reads the control plane's network interfaces, which EKS marks by their description.
func readInterfaces(ctx context.Context, reader *clusterReader) {
	if reader.cluster.VPC.ID == "" {
		return
	}
	in := &ec2.DescribeNetworkInterfacesInput{
		Filters: slices.Concat(
			ec2Filter("vpc-id", reader.cluster.VPC.ID),
			ec2Filter("description", "Amazon EKS "+reader.cluster.Name),
		),
	}
	found := listAll(ctx, ec2.NewDescribeNetworkInterfacesPaginator(reader.ec2, in),
		func(page *ec2.DescribeNetworkInterfacesOutput) []ec2types.NetworkInterface {
			return page.NetworkInterfaces
		})
	const source = "the control plane's network interfaces"
	reader.cluster.Access.Value.Interfaces = factFrom(&reader.notRead, source, found, interfaceOf)
}
