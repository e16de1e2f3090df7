package analyzers

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"time"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/netpath"
)

// This file says what to search CloudTrail for, to find who made the change behind a fault. A search is an
// evidence.Lookup: some API calls, and the resources that they must name.

// These are the API calls that can break each kind of resource.
var (
	entryChanges = []string{"eks:DeleteAccessEntry", "eks:CreateAccessEntry"}
	routeChanges = []string{
		"ec2:CreateRoute", "ec2:DeleteRoute", "ec2:ReplaceRoute", "ec2:AssociateRouteTable",
		"ec2:DisassociateRouteTable", "ec2:ReplaceRouteTableAssociation", "ec2:DeleteNatGateway",
		"ec2:DetachInternetGateway",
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
	// joinPathActions are the calls that are searched for if no cause is found.
	joinPathActions = slices.Concat(
		entryChanges, routeChanges, aclChanges, transitChanges, zoneChanges,
		profileChanges, templateChanges, roleChanges,
		[]string{
			"autoscaling:UpdateAutoScalingGroup", "ec2:AssociateDhcpOptions", "ec2:CreateVpcEndpoint",
			"ec2:DeleteVpcEndpoints", "ec2:ModifySecurityGroupRules", "ec2:ModifySubnetAttribute",
			"ec2:ModifyVpcAttribute",
			"ec2:ModifyVpcEndpoint", "ec2:RevokeSecurityGroupEgress", "ec2:RevokeSecurityGroupIngress",
			"eks:DeleteAddon",
			"eks:UpdateAccessEntry", "eks:UpdateAddon", "eks:UpdateClusterConfig", "eks:UpdateClusterVersion",
			"eks:UpdateNodegroupVersion", "route53resolver:AssociateResolverRule",
		})
)

// byAction searches CloudTrail by the names of actions, and keeps the events that name the resource. It
// suits a resource that many other events name too. Each action takes one call.
func byAction(resource string, actions ...string) evidence.Lookup {
	return evidence.Lookup{Actions: actions, Resources: []string{resource}}
}

// bySetting is byAction for an action that can change several settings. It keeps the events that have the parameter.
func bySetting(resource, action, parameter string) evidence.Lookup {
	lookup := byAction(resource, action)
	lookup.Parameter = parameter
	return lookup
}

// byResource searches CloudTrail by a resource's ID, so one call finds all of the actions. It suits a
// resource that few events name.
func byResource(resource string, actions ...string) evidence.Lookup {
	return evidence.Lookup{Actions: actions, Resources: []string{resource}, Index: evidence.ByResource}
}

// onNodeRole blames the node role. It uses the role's name, because events give its ARN with or without the path.
func onNodeRole(actions ...string) func(*pass) evidence.Lookup {
	return func(p *pass) evidence.Lookup { return byAction(awsname.LastPart(p.launch.role), actions...) }
}

// blameHop names the calls that could have closed a blocked hop of a network path.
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
	case netpath.PublicAccessCIDRs:
		return bySetting(p.cluster.Name, "eks:UpdateClusterConfig", "resourcesVpcConfig")
	}
	return evidence.Lookup{}
}

// blameGroups searches for a rule that was revoked or changed in the hop's security groups.
func blameGroups(hop netpath.Hop, revocation string) evidence.Lookup {
	return evidence.Lookup{Actions: []string{revocation, "ec2:ModifySecurityGroupRules"}, Resources: hop.Groups}
}

// blameTemplate names the call that created the group's version of the launch template. Its time tells it
// from the calls for other versions.
func blameTemplate(p *pass) evidence.Lookup {
	own := p.group.UserTemplate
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
	cluster := p.cluster
	vpc := &cluster.VPC
	access := cluster.Access.Value
	resources := slices.Concat(
		[]string{
			cluster.Name, vpc.ID, p.group.ScalingGroup, awsname.LastPart(p.launch.role), access.ClusterSecurityGroup,
		},
		access.ExtraSecurityGroups, p.launch.securityGroups, p.launch.subnets)
	if own := p.group.UserTemplate; own != nil {
		resources = append(resources, cmp.Or(own.ID, own.Name))
	}
	for _, from := range tracePaths(p) {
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

// resourceID matches an ID such as sg-0d6f or tgw-attach-12ab, or that of a hosted zone.
var resourceID = regexp.MustCompile(`\b(?:[a-z]+-)+[0-9a-f]+\b|\bZ[0-9A-Z]+\b`)

// blameRole names the changes that fit the way in which the role fails.
func blameRole(p *pass, arn string) evidence.Lookup {
	name := awsname.LastPart(arn)
	role := p.cluster.Roles[arn]
	decisions := slices.Collect(maps.Values(role.Decisions))
	services, known := role.TrustedServices.Get()
	switch {
	case role.Gone:
		return byAction(name, "iam:DeleteRole")
	case arn == "":
		return byAction(p.launch.profile.Value, "iam:RemoveRoleFromInstanceProfile")
	case known && arn == p.launch.role && !trusts(services, ec2Principals...):
		return byAction(name, "iam:UpdateAssumeRolePolicy")
	case slices.Contains(decisions, evidence.BoundaryDeny):
		return byAction(name, "iam:PutRolePermissionsBoundary")
	case slices.Contains(decisions, evidence.ExplicitDeny):
		return byAction(name, "iam:PutRolePolicy", "iam:AttachRolePolicy")
	case slices.Contains(decisions, evidence.ImplicitDeny):
		return byAction(name, "iam:DetachRolePolicy", "iam:DeleteRolePolicy")
	}
	return evidence.Lookup{}
}
