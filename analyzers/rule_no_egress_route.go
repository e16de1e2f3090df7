package analyzers

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/netpath"
)

var _ = register(rule{
	id:    "no-egress-route",
	stage: stageNetwork,
	title: "The nodes' subnet has no working route out",
	explain: "Without VPC endpoints, a node reaches EC2, ECR and a public API server over the internet. It needs a " +
		"NAT gateway in a public subnet, or an internet gateway and a public IP address. If a gateway is deleted, " +
		"its route stays in the route table as a blackhole. VPC Block Public Access blocks the internet gateway, " +
		"except for excluded VPCs and subnets: NAT gateways still work in ingress-only mode, but not in " +
		"bidirectional mode. With a transit gateway, the VPC's attachment needs a subnet in the node's " +
		"Availability Zone. The route tables of the transit gateway and of the NAT gateway both need a route back " +
		"to the nodes.",
	fix: "Route 0.0.0.0/0 to a NAT gateway in a public subnet, or give the nodes public IP addresses.",
	links: []string{
		userGuide("network-reqs"),
		"https://docs.aws.amazon.com/vpc/latest/userguide/security-vpc-bpa.html",
	},
	symptoms: networkSymptoms,
	check:    checkRoutesOut,
})

// checkRoutesOut reports each route or gateway that blocks a path which the nodes need. A hop is one step of such
// a path.
func checkRoutesOut(p *pass) {
	checkPublicAddressIssue(p)
	for _, b := range blockedHops(p) {
		switch {
		case b.Obstacle == netpath.NoPublicAddress:
			reportBlock(p, b, "Turn on public IP addresses in the subnet "+b.subnet+" or in the launch template, "+
				"or move the nodes to a subnet with a NAT gateway.",
				awsCommand(p, "ec2", "modify-subnet-attribute", "--subnet-id", b.subnet, "--map-public-ip-on-launch"))
		case b.Obstacle == netpath.PublicAccessBlock:
			reportPublicAccessBlock(p, b)
		case b.Obstacle == netpath.DeadRoute || (b.Obstacle == netpath.NoRoute && !meantToBePrivate(p, b)):
			reportDeadEnd(p, b)
		default:
			reportTransitBlock(p, b)
		}
	}
}

// checkPublicAddressIssue reports EKS's health issue about public addresses, if the subnets themselves were not read.
func checkPublicAddressIssue(p *pass) {
	for _, issue := range healthIssues(p.group) {
		if !p.isNextLaunch() || p.cluster.VPC.Subnets.Known || !strings.Contains(issue.Message, "assign public IP") {
			continue
		}
		f := fault{
			severity:   healthSeverity(p),
			confidence: confirmed,
			evidence:   []Evidence{citeIssue(p.group, issue)},
			summary:    "The group's subnet routes to an internet gateway, but gives the nodes no public IP address.",
			fix:        "Let the subnet assign public IP addresses, or move the nodes to a subnet with a NAT gateway.",
		}
		for _, subnet := range appendNew(nil, subnetID.FindAllString(issue.Message, mostEvidence)...) {
			f.commands = append(f.commands,
				awsCommand(p, "ec2", "modify-subnet-attribute", "--subnet-id", subnet, "--map-public-ip-on-launch"))
		}
		p.report(f)
	}
}

var subnetID = regexp.MustCompile(`\bsubnet-[0-9a-f]{8,17}\b`)

// meantToBePrivate says whether the VPC relies on endpoints, so that one of those is what is missing.
func meantToBePrivate(p *pass, b blockedHop) bool {
	return !b.stopsAPI() && slices.ContainsFunc(p.cluster.VPC.Endpoints.Value, isInterfaceEndpoint)
}

// reportDeadEnd reports a route table whose default route is missing, or leads nowhere.
func reportDeadEnd(p *pass, b blockedHop) {
	nat, found := netpath.WorkingNAT(&p.cluster.VPC, b.subnet)
	if !found || b.Resource != netpath.RouteTableOf(&p.cluster.VPC, b.subnet) {
		reportBlock(p, b, "Give the route table "+b.Resource+" a working default route. "+
			"A NAT gateway works only in a subnet that routes to an internet gateway.")
		return
	}
	verb := "create-route"
	if b.HasRoute {
		verb = "replace-route"
	}
	reportBlock(p, b, "In the route table "+b.Resource+", route 0.0.0.0/0 to a working NAT gateway, such as "+nat+".",
		awsCommand(p, "ec2", verb, "--route-table-id", b.Resource, "--destination-cidr-block", "0.0.0.0/0",
			"--nat-gateway-id", nat))
}

// reportTransitBlock reports a block on the way through a transit gateway. It ignores any other block.
func reportTransitBlock(p *pass, b blockedHop) {
	verb := "create"
	if b.HasRoute {
		verb = "replace"
	}
	switch {
	case b.Obstacle == netpath.TransitDetached:
		reportBlock(p, b, "Ask the transit gateway's owner to accept the attachment "+b.Resource+
			", or attach the VPC again.")
	case b.Obstacle == netpath.TransitZone:
		reportBlock(p, b, "Add a subnet in the nodes' Availability Zone to the attachment "+b.Resource+".",
			awsCommand(p, "ec2", "modify-transit-gateway-vpc-attachment", "--transit-gateway-attachment-id", b.Resource,
				"--add-subnet-ids", b.subnet))
	case b.Obstacle == netpath.TransitUnassociated:
		reportBlock(p, b, "Associate the attachment "+b.Resource+" with a transit gateway route table, "+
			"such as the one that similar VPCs use.")
	case b.Obstacle == netpath.TransitNoRoute && b.Target == "":
		reportBlock(p, b, "In the transit gateway route table "+b.Resource+", route "+b.Peer+
			" to the attachment that leads there.")
	case b.Obstacle == netpath.TransitNoRoute:
		reportBlock(p, b, "In the transit gateway route table "+b.Resource+", route "+b.Peer+" to "+b.Target+
			", the attachment of the nodes' VPC.",
			awsCommand(p, "ec2", verb+"-transit-gateway-route", "--transit-gateway-route-table-id", b.Resource,
				"--destination-cidr-block", b.Peer, "--transit-gateway-attachment-id", b.Target))
	case b.Obstacle == netpath.NoReturnRoute:
		reportBlock(p, b, "In the route table "+b.Resource+", route "+b.Peer+" to the transit gateway "+b.Target+".",
			awsCommand(p, "ec2", verb+"-route", "--route-table-id", b.Resource,
				"--destination-cidr-block", b.Peer, "--transit-gateway-id", b.Target))
	}
}

// reportPublicAccessBlock reports VPC Block Public Access. It offers no command that would open a
// subnet to inbound traffic.
func reportPublicAccessBlock(p *pass, b blockedHop) {
	const privately = "use VPC endpoints and the cluster's private endpoint"
	if !b.ThroughNAT {
		reportBlock(p, b, "Move the nodes behind a NAT gateway that Block Public Access allows, or "+privately+
			". A bidirectional exclusion for "+b.Resource+" also works, but it allows inbound traffic too.")
		return
	}
	flag := "--subnet-id"
	if b.Resource == p.cluster.VPC.ID {
		flag = "--vpc-id"
	}
	reportBlock(p, b, "Give "+b.Resource+" an egress-only exclusion from Block Public Access, "+
		"if your policy allows one, or "+privately+".",
		awsCommand(p, "ec2", "create-vpc-block-public-access-exclusion", flag, b.Resource,
			"--internet-gateway-exclusion-mode", "allow-egress"))
}

// isInterfaceEndpoint says whether the user set up this interface endpoint. GuardDuty adds one by itself.
func isInterfaceEndpoint(e evidence.Endpoint) bool {
	return !e.Gateway && !strings.HasPrefix(e.Service, "guardduty-data")
}
