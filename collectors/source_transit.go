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

var transitSource = &source{
	name: "transit gateways",
	actions: append([]string{
		"ec2:DescribeTransitGatewayAttachments", "ec2:DescribeTransitGatewayVpcAttachments",
		"ec2:SearchTransitGatewayRoutes",
	}, networkActions...),
	follows: []*source{vpcSource, zoneSource},
	extra:   true,
	read:    readTransits,
}

// readTransits follows the VPC's routes through each gateway: to the attachments that carry the default
// route or a service's private address, and into the VPC that the default route leads to.
func readTransits(ctx context.Context, r *reading) {
	if !ownsVPC(r) {
		return
	}
	vpc := &r.cluster.VPC
	var gateways []string
	for _, table := range vpc.RouteTables.Value {
		for _, route := range lists.Keep(table.Routes, func(route evidence.Route) bool { return carries(vpc, route) }) {
			if strings.HasPrefix(route.Target, "tgw-") {
				gateways = append(gateways, route.Target)
			}
		}
	}
	if len(gateways) == 0 {
		return
	}
	vpc.Transits = gather(lists.Distinct(gateways), func(id string) (evidence.Transit, bool) {
		return readTransit(ctx, r, id)
	})
	var exits []string
	for _, transit := range vpc.Transits {
		exits = append(exits, exitsOf(transit, vpc.ID)...)
	}
	vpc.Exits = gather(lists.Distinct(exits), func(id string) (evidence.VPC, bool) {
		return exitOf(r, id, r.network(ctx, id)), true
	})
}

// carries says whether a live route may carry what a node sends to a service.
func carries(vpc *evidence.VPC, route evidence.Route) bool {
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
	return route.CIDR.Bits() == 0
}

// exitsOf returns this account's VPCs that the default route of a VPC's attachment leads to.
func exitsOf(transit evidence.Transit, from string) (vpcs []string) {
	var routes []evidence.Route
	for _, attachment := range transit.Attachments {
		if attachment.Resource == from {
			routes = transit.Tables[attachment.Table]
		}
	}
	for _, attachment := range transit.Attachments {
		isDefault := slices.Contains(routes, evidence.Route{CIDR: anyIPv4, Target: attachment.ID})
		if isDefault && attachment.Type == "vpc" && attachment.Owner == "" && attachment.Resource != from {
			vpcs = append(vpcs, attachment.Resource)
		}
	}
	return vpcs
}

var anyIPv4 = netip.PrefixFrom(netip.IPv4Unspecified(), 0)

// exitOf keeps only what traffic meets on its way through a VPC.
func exitOf(r *reading, id string, n *network) evidence.VPC {
	return evidence.VPC{
		ID:          id,
		Subnets:     factFrom(&r.gaps, "subnets of "+id, n.subnets, subnetOf),
		RouteTables: factFrom(&r.gaps, "route tables of "+id, n.routeTables, routeTableOf),
		ACLs:        factFrom(&r.gaps, "network ACLs of "+id, n.acls, aclOf),
		NATGateways: factFrom(&r.gaps, "NAT gateways of "+id, n.natGateways, natGatewayOf),
	}
}

func readTransit(ctx context.Context, r *reading, id string) (transit evidence.Transit, known bool) {
	vpc := &r.cluster.VPC
	own, owner, err := readAttachments(ctx, r, id, where("resource-id", vpc.ID), where("vpc-id", vpc.ID))
	if !r.gaps.record("attachments of "+id, err) {
		return transit, false
	}
	transit = evidence.Transit{Owner: owner, Attachments: own}
	if owner != "" || len(own) == 0 {
		return transit, true
	}
	transit.Tables = readTransitTables(ctx, r, own)
	var farIDs []string
	for _, route := range transit.Tables[own[0].Table] {
		if carries(vpc, route) && route.Target != own[0].ID {
			farIDs = append(farIDs, route.Target)
		}
	}
	if farIDs = lists.Distinct(farIDs); len(farIDs) == 0 {
		return transit, true
	}
	byID := where("transit-gateway-attachment-id", farIDs...)
	far, _, err := readAttachments(ctx, r, id, byID, byID)
	r.gaps.record("attachments of "+id, err)
	transit.Attachments = append(transit.Attachments, far...)
	transit.Tables = readTransitTables(ctx, r, transit.Attachments)
	return transit, true
}

// readAttachments asks both of EC2's lists, as one has the route tables and the other the subnets.
// It also returns the gateway's owner, if that is another account.
func readAttachments(
	ctx context.Context, r *reading, gateway string, filters, vpcFilters []ec2types.Filter,
) (attachments []evidence.Attachment, owner string, err error) {
	var (
		every  answer[ec2types.TransitGatewayAttachment]
		ofVPCs answer[ec2types.TransitGatewayVpcAttachment]
	)
	ofGateway := where("transit-gateway-id", gateway)
	together(func() {
		in := &ec2.DescribeTransitGatewayAttachmentsInput{Filters: slices.Concat(ofGateway, filters)}
		every = ask(ctx, ec2.NewDescribeTransitGatewayAttachmentsPaginator(r.ec2, in),
			func(page *ec2.DescribeTransitGatewayAttachmentsOutput) []ec2types.TransitGatewayAttachment {
				return page.TransitGatewayAttachments
			})
	}, func() {
		in := &ec2.DescribeTransitGatewayVpcAttachmentsInput{Filters: slices.Concat(ofGateway, vpcFilters)}
		ofVPCs = ask(ctx, ec2.NewDescribeTransitGatewayVpcAttachmentsPaginator(r.ec2, in),
			func(page *ec2.DescribeTransitGatewayVpcAttachmentsOutput) []ec2types.TransitGatewayVpcAttachment {
				return page.TransitGatewayVpcAttachments
			})
	})
	r.gaps.record("subnets of the attachments of "+gateway, ofVPCs.err)
	for _, in := range every.items {
		owner = otherAccount(r, in.TransitGatewayOwnerId)
		// EC2 lists a deleted one for a while, beside the one that replaced it.
		if !slices.Contains(endedAttachments, in.State) {
			attachments = append(attachments, attachmentOf(r, in, ofVPCs.items))
		}
	}
	return attachments, owner, every.err
}

var endedAttachments = []ec2types.TransitGatewayAttachmentState{
	ec2types.TransitGatewayAttachmentStateDeleted,
	ec2types.TransitGatewayAttachmentStateFailed,
	ec2types.TransitGatewayAttachmentStateRejected,
}

func attachmentOf(
	r *reading, in ec2types.TransitGatewayAttachment, ofVPCs []ec2types.TransitGatewayVpcAttachment,
) evidence.Attachment {
	attachment := evidence.Attachment{
		ID:       aws.ToString(in.TransitGatewayAttachmentId),
		Type:     string(in.ResourceType),
		Resource: aws.ToString(in.ResourceId),
		Owner:    otherAccount(r, in.ResourceOwnerId),
		State:    string(in.State),
	}
	if in.Association != nil && in.Association.State != ec2types.TransitGatewayAssociationStateDisassociated {
		attachment.Table = aws.ToString(in.Association.TransitGatewayRouteTableId)
	}
	for _, ofVPC := range ofVPCs {
		if aws.ToString(ofVPC.TransitGatewayAttachmentId) == attachment.ID {
			attachment.Subnets = evidence.Known(lists.Distinct(ofVPC.SubnetIds))
		}
	}
	return attachment
}

func readTransitTables(ctx context.Context, r *reading, attachments []evidence.Attachment) map[string][]evidence.Route {
	ids := lists.Convert(attachments, func(a evidence.Attachment) string { return a.Table })
	return gather(lists.Distinct(ids), func(id string) ([]evidence.Route, bool) {
		routes, err := r.transitTables.one(id, func() ([]evidence.Route, error) {
			return searchTransitRoutes(ctx, r.region, id)
		})
		return slices.Clone(routes), r.gaps.record("routes of "+id, err)
	})
}

func searchTransitRoutes(ctx context.Context, r *region, table string) ([]evidence.Route, error) {
	out, err := r.ec2.SearchTransitGatewayRoutes(ctx, &ec2.SearchTransitGatewayRoutesInput{
		TransitGatewayRouteTableId: &table, Filters: where("state", "active", "blackhole"),
	})
	if err != nil {
		return nil, err
	}
	if aws.ToBool(out.AdditionalRoutesAvailable) {
		return nil, errors.New("there are more than the 1,000 that one search returns")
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
