package sim

import (
	"net/netip"
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// This file answers EC2's calls about transit gateways. Each simulated gateway has two attachments: Home for the
// cluster's VPC, and Out for the VPC that leads to the internet.

func (r *request) transits() (transits []*Transit) {
	for _, cluster := range r.clustersHere() {
		if cluster.Network.Transit != nil {
			transits = append(transits, cluster.Network.Transit)
		}
	}
	return transits
}

// wireAttachment holds the fields of both of EC2's lists of attachments.
type wireAttachment struct {
	ID           string   `xml:"transitGatewayAttachmentId"`
	GatewayOwner string   `xml:"transitGatewayOwnerId"`
	Owner        string   `xml:"resourceOwnerId"`
	Type         string   `xml:"resourceType"`
	Resource     string   `xml:"resourceId"`
	State        string   `xml:"state"`
	Table        string   `xml:"association>transitGatewayRouteTableId"`
	Subnets      []string `xml:"subnetIds>item"`
}

// describeAttachments makes the handler for either list. The key is the list's XML element.
func describeAttachments(key string) handler {
	return func(req *request) ([]byte, *awsError) {
		filters := req.filters()
		wanted := slices.Concat(filters["resource-id"], filters["vpc-id"], filters["transit-gateway-attachment-id"])
		var found []wireAttachment
		for _, transit := range req.transits() {
			for _, attachment := range []evidence.Attachment{transit.Home, transit.Out} {
				if slices.Contains(wanted, attachment.ID) || slices.Contains(wanted, attachment.Resource) {
					found = append(found, wireAttachment{
						ID:           attachment.ID,
						GatewayOwner: req.account,
						Owner:        req.account,
						Type:         "vpc",
						Resource:     attachment.Resource,
						State:        "available",
						Table:        attachment.Table,
						Subnets:      attachment.Subnets.Value,
					})
				}
			}
		}
		return ec2Page(req, key, found)
	}
}

func searchTransitRoutes(req *request) ([]byte, *awsError) {
	type route struct {
		CIDR       netip.Prefix `xml:"destinationCidrBlock"`
		State      string       `xml:"state"`
		Attachment string       `xml:"transitGatewayAttachments>item>transitGatewayAttachmentId"`
	}
	var answer struct {
		Routes []route `xml:"routeSet>item"`
		More   bool    `xml:"additionalRoutesAvailable"`
	}
	for _, transit := range req.transits() {
		for _, known := range transit.Tables[req.form.Get("TransitGatewayRouteTableId")] {
			answer.Routes = append(answer.Routes, route{CIDR: known.CIDR, State: "active", Attachment: known.Target})
		}
	}
	return reply(req, answer)
}
