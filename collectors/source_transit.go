package collectors

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file follows the VPC's routes through transit gateways, as far as this account can see. An egress VPC is the
// VPC behind a gateway through which the traffic reaches the internet.

var _ = register(&source{
	name: "transit gateways",
	actions: append([]string{
		"ec2:DescribeTransitGatewayAttachments", "ec2:DescribeTransitGatewayVpcAttachments",
		"ec2:SearchTransitGatewayRoutes",
	}, vpcActions...),
	runsAfter:  []*source{vpcSource, zoneSource},
	isOptional: true,
	read:       readTransits,
})

// readTransits reads each transit gateway that carries the VPC's default route, or the route to a service's
// private address. It also reads the egress VPC that a default route leads to.
func readTransits(ctx context.Context, reader *clusterReader) {
	if !isOwnVPC(&reader.cluster.VPC) {
		return
	}
	vpc := &reader.cluster.VPC
	var gateways []string
	for _, table := range vpc.RouteTables.Value {
		for _, route := range table.Routes {
			if mayCarryNodeTraffic(vpc, route) && strings.HasPrefix(route.Target, "tgw-") {
				gateways = append(gateways, route.Target)
			}
		}
	}
	if len(gateways) == 0 {
		return
	}
	vpc.Transits = mapParallel(lists.DistinctNonEmpty(gateways), func(id string) (_ evidence.Transit, keep bool) {
		return readTransit(ctx, reader, id)
	})
	var egressVPCs []string
	for _, transit := range vpc.Transits {
		egressVPCs = append(egressVPCs, egressVPCsOf(transit, vpc.ID)...)
	}
	vpc.Exits = mapParallel(lists.DistinctNonEmpty(egressVPCs), func(id string) (_ evidence.VPC, keep bool) {
		return egressVPCOf(&reader.notRead, id, reader.cachedVPC(ctx, id)), true
	})
}

// mayCarryNodeTraffic reports whether a working IPv4 route is a default route, or covers a service's private address.
func mayCarryNodeTraffic(vpc *evidence.VPC, route evidence.Route) bool {
	if route.Blackhole || !route.CIDR.Addr().Is4() {
		return false
	}
	for _, zone := range vpc.Zones.Value {
		for _, answer := range zone.Answers {
			if slices.ContainsFunc(answer.Addresses, route.CIDR.Contains) {
				return true
			}
		}
	}
	return route.CIDR.Bits() == 0 // 0.0.0.0/0
}

// egressVPCsOf returns this account's VPCs to which the transit gateway sends the default route of the VPC "from".
func egressVPCsOf(transit evidence.Transit, from string) (vpcs []string) {
	var routes []evidence.Route
	for _, attachment := range transit.Attachments {
		if attachment.Resource == from {
			routes = transit.Tables[attachment.Table]
		}
	}
	for _, attachment := range transit.Attachments {
		isDefault := slices.Contains(routes, evidence.Route{CIDR: anyIPv4, Target: attachment.ID})
		isOwnAccountsVPC := attachment.Type == "vpc" && attachment.Owner == ""
		if isDefault && isOwnAccountsVPC && attachment.Resource != from {
			vpcs = append(vpcs, attachment.Resource)
		}
	}
	return vpcs
}

var anyIPv4 = netip.PrefixFrom(netip.IPv4Unspecified(), 0)

// egressVPCOf converts only those parts of a VPC that traffic passes on its way to the internet.
func egressVPCOf(notRead *gapList, id string, raw *rawVPC) evidence.VPC {
	return evidence.VPC{
		ID:          id,
		Subnets:     factFrom(notRead, "subnets of the egress VPC "+id, raw.subnets, subnetOf),
		RouteTables: factFrom(notRead, "route tables of the egress VPC "+id, raw.routeTables, routeTableOf),
		ACLs:        factFrom(notRead, "network ACLs of the egress VPC "+id, raw.acls, aclOf),
		NATGateways: factFrom(notRead, "NAT gateways of the egress VPC "+id, raw.natGateways, natGatewayOf),
	}
}

// readTransit reads the VPC's attachment to a transit gateway, and then the attachments that its traffic
// leaves through.
func readTransit(ctx context.Context, reader *clusterReader, gateway string) (transit evidence.Transit, known bool) {
	vpc := &reader.cluster.VPC
	// near holds the attachment of the cluster's VPC, and far those on the other side of the gateway.
	near, owner, err := readAttachments(ctx, reader, gateway,
		ec2Filter("resource-id", vpc.ID), ec2Filter("vpc-id", vpc.ID))
	if err != nil {
		reader.notRead.record("attachments of the transit gateway "+gateway, err)
		return transit, false
	}
	transit = evidence.Transit{Owner: owner, Attachments: near}
	if owner != "" || len(near) == 0 {
		return transit, true // Only the gateway's owner can read its route tables.
	}
	transit.Tables = readTransitTables(ctx, reader, near)
	var farIDs []string
	for _, route := range transit.Tables[near[0].Table] {
		if mayCarryNodeTraffic(vpc, route) && route.Target != near[0].ID {
			farIDs = append(farIDs, route.Target)
		}
	}
	farIDs = lists.DistinctNonEmpty(farIDs)
	if len(farIDs) == 0 {
		return transit, true
	}
	byID := ec2Filter("transit-gateway-attachment-id", farIDs...)
	far, _, err := readAttachments(ctx, reader, gateway, byID, byID)
	reader.notRead.record("attachments of the transit gateway "+gateway, err)
	transit.Attachments = append(transit.Attachments, far...)
	transit.Tables = readTransitTables(ctx, reader, transit.Attachments)
	return transit, true
}

// readAttachments reads two of EC2's lists: that of all attachments has their route tables, and that of VPC
// attachments has their subnets. Each list takes its own filters. It also returns the gateway's owner, if that
// is another account.
func readAttachments(
	ctx context.Context, reader *clusterReader, gateway string, filters, vpcFilters []ec2types.Filter,
) (attachments []evidence.Attachment, owner string, err error) {
	var (
		attachmentList listResult[ec2types.TransitGatewayAttachment]
		vpcAttachments listResult[ec2types.TransitGatewayVpcAttachment]
	)
	gatewayFilter := ec2Filter("transit-gateway-id", gateway)
	inParallel(func() {
		in := &ec2.DescribeTransitGatewayAttachmentsInput{Filters: slices.Concat(gatewayFilter, filters)}
		attachmentList = listAll(ctx, ec2.NewDescribeTransitGatewayAttachmentsPaginator(reader.ec2, in),
			func(page *ec2.DescribeTransitGatewayAttachmentsOutput) []ec2types.TransitGatewayAttachment {
				return page.TransitGatewayAttachments
			})
	}, func() {
		in := &ec2.DescribeTransitGatewayVpcAttachmentsInput{Filters: slices.Concat(gatewayFilter, vpcFilters)}
		vpcAttachments = listAll(ctx, ec2.NewDescribeTransitGatewayVpcAttachmentsPaginator(reader.ec2, in),
			func(page *ec2.DescribeTransitGatewayVpcAttachmentsOutput) []ec2types.TransitGatewayVpcAttachment {
				return page.TransitGatewayVpcAttachments
			})
	})
	reader.notRead.record("subnets of the attachments of the transit gateway "+gateway, vpcAttachments.err)
	for _, in := range attachmentList.items {
		owner = ownerIfOther(in.TransitGatewayOwnerId, reader.cluster.Account)
		// For a while, EC2 still lists a deleted attachment beside the one that replaced it.
		if !slices.Contains(endedAttachments, in.State) {
			attachments = append(attachments, attachmentOf(in, vpcAttachments.items, reader.cluster.Account))
		}
	}
	return attachments, owner, attachmentList.err
}

// endedAttachments holds the states of an attachment that will never carry traffic again.
var endedAttachments = []ec2types.TransitGatewayAttachmentState{
	ec2types.TransitGatewayAttachmentStateDeleted,
	ec2types.TransitGatewayAttachmentStateFailed,
	ec2types.TransitGatewayAttachmentStateRejected,
}

func attachmentOf(
	in ec2types.TransitGatewayAttachment, vpcAttachments []ec2types.TransitGatewayVpcAttachment, account string,
) evidence.Attachment {
	attachment := evidence.Attachment{
		ID:       aws.ToString(in.TransitGatewayAttachmentId),
		Type:     string(in.ResourceType),
		Resource: aws.ToString(in.ResourceId),
		Owner:    ownerIfOther(in.ResourceOwnerId, account),
		State:    string(in.State),
	}
	if in.Association != nil && in.Association.State != ec2types.TransitGatewayAssociationStateDisassociated {
		attachment.Table = aws.ToString(in.Association.TransitGatewayRouteTableId)
	}
	for _, vpcAttachment := range vpcAttachments {
		if aws.ToString(vpcAttachment.TransitGatewayAttachmentId) == attachment.ID {
			attachment.Subnets = evidence.Known(lists.DistinctNonEmpty(vpcAttachment.SubnetIds))
		}
	}
	return attachment
}

func readTransitTables(
	ctx context.Context, reader *clusterReader, attachments []evidence.Attachment,
) map[string][]evidence.Route {
	ids := lists.Convert(attachments, func(a evidence.Attachment) string { return a.Table })
	return mapParallel(lists.DistinctNonEmpty(ids), func(id string) (_ []evidence.Route, keep bool) {
		routes, err := reader.regionCache.transitRoutes.get(id, func() ([]evidence.Route, error) {
			return searchTransitRoutes(ctx, reader.ec2, id)
		})
		reader.notRead.record("routes of the transit gateway route table "+id, err)
		return slices.Clone(routes), err == nil
	})
}

func searchTransitRoutes(ctx context.Context, client *ec2.Client, table string) ([]evidence.Route, error) {
	out, err := client.SearchTransitGatewayRoutes(ctx, &ec2.SearchTransitGatewayRoutesInput{
		TransitGatewayRouteTableId: &table,
		Filters:                    ec2Filter("state", "active", "blackhole"),
	})
	if err != nil {
		return nil, err
	}
	if aws.ToBool(out.AdditionalRoutesAvailable) {
		return nil, errors.New("the route table has more than 1,000 routes, which is too many to read")
	}
	return lists.Convert(out.Routes, func(in ec2types.TransitGatewayRoute) evidence.Route {
		route := evidence.Route{
			CIDR:       prefixOf(in.DestinationCidrBlock),
			PrefixList: aws.ToString(in.PrefixListId),
			Blackhole:  in.State == ec2types.TransitGatewayRouteStateBlackhole,
		}
		if len(in.TransitGatewayAttachments) > 0 {
			route.Target = aws.ToString(in.TransitGatewayAttachments[0].TransitGatewayAttachmentId)
		}
		return route
	}), nil
}
