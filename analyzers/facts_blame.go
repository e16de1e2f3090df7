package analyzers

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/netpath"
)

// The changes that can break a resource, by its kind.
var (
	entryChanges = []string{"eks:DeleteAccessEntry", "eks:CreateAccessEntry"}
	routeChanges = []string{
		"ec2:CreateRoute", "ec2:DeleteRoute", "ec2:ReplaceRoute", "ec2:AssociateRouteTable",
		"ec2:DisassociateRouteTable", "ec2:ReplaceRouteTableAssociation", "ec2:DeleteNatGateway", "ec2:DetachInternetGateway",
	}
	aclChanges = []string{
		"ec2:CreateNetworkAclEntry", "ec2:DeleteNetworkAclEntry", "ec2:ReplaceNetworkAclEntry",
		"ec2:ReplaceNetworkAclAssociation",
	}
	transitChanges = []string{
		"ec2:CreateTransitGatewayRoute", "ec2:DeleteTransitGatewayRoute", "ec2:ReplaceTransitGatewayRoute",
		"ec2:DisableTransitGatewayRouteTablePropagation", "ec2:DisassociateTransitGatewayRouteTable",
		"ec2:ModifyTransitGatewayVpcAttachment",
	}
	zoneChanges     = []string{"route53:ChangeResourceRecordSets", "route53:AssociateVPCWithHostedZone"}
	profileChanges  = []string{"ec2:ReplaceIamInstanceProfileAssociation", "ec2:AssociateIamInstanceProfile"}
	templateChanges = []string{"ec2:CreateLaunchTemplateVersion", "ec2:ModifyLaunchTemplate"}
	roleChanges     = []string{
		"iam:DetachRolePolicy", "iam:DeleteRolePolicy", "iam:PutRolePolicy", "iam:PutRolePermissionsBoundary",
		"iam:UpdateAssumeRolePolicy", "iam:DeleteRole", "iam:RemoveRoleFromInstanceProfile",
	}
	// joinPathActions are all that are listed where no cause is found.
	joinPathActions = slices.Concat(
		entryChanges, routeChanges, aclChanges, transitChanges, zoneChanges, profileChanges, templateChanges, roleChanges,
		[]string{
			"autoscaling:UpdateAutoScalingGroup", "ec2:AssociateDhcpOptions", "ec2:CreateVpcEndpoint",
			"ec2:DeleteVpcEndpoints", "ec2:ModifySecurityGroupRules", "ec2:ModifySubnetAttribute", "ec2:ModifyVpcAttribute",
			"ec2:ModifyVpcEndpoint", "ec2:RevokeSecurityGroupEgress", "ec2:RevokeSecurityGroupIngress", "eks:DeleteAddon",
			"eks:UpdateAccessEntry", "eks:UpdateAddon", "eks:UpdateClusterConfig", "eks:UpdateClusterVersion",
			"eks:UpdateNodegroupVersion", "route53resolver:AssociateResolverRule",
		})
)

// byAction blames a resource that many events name. Each action takes one of CloudTrail's few calls.
func byAction(resource string, actions ...string) evidence.Lookup {
	return evidence.Lookup{Actions: actions, Resources: []string{resource}}
}

// bySetting blames one setting of a resource, where the action can change others too.
func bySetting(resource, action, parameter string) evidence.Lookup {
	lookup := byAction(resource, action)
	lookup.Parameter = parameter
	return lookup
}

// byResource blames a resource that few events name, so that one call finds any of the actions.
func byResource(resource string, actions ...string) evidence.Lookup {
	return evidence.Lookup{Actions: actions, Resources: []string{resource}, Index: evidence.ByResource}
}

// onNodeRole blames the role of a rule's nodes, which events name with or without its path.
func onNodeRole(actions ...string) func(*pass) evidence.Lookup {
	return func(p *pass) evidence.Lookup { return byAction(nameOf(p.launch.role), actions...) }
}

// blameHop names what would have closed a blocked hop.
func blameHop(p *pass, hop netpath.Hop) evidence.Lookup {
	switch hop.Obstacle {
	case netpath.GroupInbound:
		return blameGroups(hop, "ec2:RevokeSecurityGroupIngress")
	case netpath.GroupOutbound:
		return blameGroups(hop, "ec2:RevokeSecurityGroupEgress")
	case netpath.ACLInbound, netpath.ACLOutbound:
		return byResource(hop.Resource, aclChanges...)
	case netpath.NoRoute, netpath.DeadRoute, netpath.NoReturnRoute:
		lookup := byResource(hop.Resource, routeChanges...)
		if hop.Obstacle == netpath.DeadRoute && hop.Target != "" {
			lookup.Resources = append(lookup.Resources, hop.Target)
		}
		return lookup
	case netpath.TransitNoRoute:
		return byAction(hop.Resource, "ec2:DeleteTransitGatewayRoute", "ec2:DisableTransitGatewayRouteTablePropagation")
	case netpath.TransitUnassociated:
		return byAction(hop.Resource, "ec2:DisassociateTransitGatewayRouteTable")
	case netpath.TransitZone:
		return byAction(hop.Resource, "ec2:ModifyTransitGatewayVpcAttachment")
	case netpath.NoPublicAddress:
		return bySetting(hop.Resource, "ec2:ModifySubnetAttribute", "mapPublicIpOnLaunch")
	case netpath.EndpointPolicy:
		return bySetting(hop.Resource, "ec2:ModifyVpcEndpoint", "PolicyDocument")
	case netpath.NoRecord, netpath.StaleRecord:
		return byAction(hop.Resource, zoneChanges...)
	case netpath.AllowList:
		return bySetting(p.cluster.Name, "eks:UpdateClusterConfig", "resourcesVpcConfig")
	}
	return evidence.Lookup{}
}

func blameGroups(hop netpath.Hop, revocation string) evidence.Lookup {
	return evidence.Lookup{Actions: []string{revocation, "ec2:ModifySecurityGroupRules"}, Resources: hop.Groups}
}

// blameTemplate names the call that made the user's version of the template. Its time tells it from the others.
func blameTemplate(p *pass) evidence.Lookup {
	own := p.group.Own
	if own == nil || own.ID == "" || own.CreatedAt.IsZero() {
		return evidence.Lookup{}
	}
	action := "ec2:CreateLaunchTemplateVersion"
	if own.Version == "1" {
		action = "ec2:CreateLaunchTemplate"
	}
	return evidence.Lookup{
		Actions:   []string{action},
		Resources: slices.DeleteFunc([]string{own.ID, own.Name}, func(name string) bool { return name == "" }),
		Since:     own.CreatedAt.Add(-time.Minute),
		Until:     own.CreatedAt.Add(time.Minute),
	}
}

// joinPath lists the resources that a group's nodes depend on.
func joinPath(p *pass) []string {
	cluster, vpc := p.cluster, &p.cluster.VPC
	access := cluster.Access.Value
	resources := slices.Concat(
		[]string{cluster.Name, vpc.ID, p.group.ScalingGroup, nameOf(p.launch.role), access.ClusterSecurityGroup},
		access.ExtraSecurityGroups, p.launch.securityGroups, p.launch.subnets)
	if own := p.group.Own; own != nil {
		resources = append(resources, cmp.Or(own.ID, own.Name))
	}
	for _, from := range p.trace() {
		for _, path := range from.paths {
			for _, hop := range path.Hops {
				resources = append(resources, resourceID.FindAllString(hop.Name, -1)...)
			}
		}
		resources = append(resources, netpath.RouteTableOf(vpc, from.subnet))
	}
	for _, endpoint := range vpc.Endpoints.Value {
		resources = append(append(resources, endpoint.ID), endpoint.SecurityGroups...)
	}
	slices.Sort(resources)
	return slices.DeleteFunc(slices.Compact(resources), func(resource string) bool { return resource == "" })
}

var resourceID = regexp.MustCompile(`\b(?:[a-z]+-)+[0-9a-f]+\b|\bZ[0-9A-Z]+\b`)
