package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/netpath"
)

const resolverFix = "Check that the user data has this cluster's endpoint, that the VPC has DNS resolution and DNS " +
	"hostnames turned on, and that the DNS servers in its DHCP option set resolve AWS's names."

var _ = register(rule{
	id:    "dns-resolution",
	stage: stageNetwork,
	title: "The node cannot resolve the names that it needs",
	explain: "A cluster's VPC needs enableDnsSupport and enableDnsHostnames. Only the VPC's own resolver knows the " +
		"private endpoints, so other DNS servers in the DHCP option set must forward to it. A private hosted zone " +
		"overrides AWS's DNS for every name in its domain, and a Resolver rule sends such names to other servers.",
	fix:   resolverFix,
	links: []string{userGuide("network-reqs"), userGuide("cluster-endpoint")},
	symptoms: []string{
		"endpoint-unreachable", "aws-api-unreachable", "image-pull-failed", "cni-not-ready", "userdata-aborted",
		"bootstrap-failed", "node-name-mismatch",
	},
	check: checkDNS,
	signatures: []signature{
		{
			loggedBy:  logs.Bootstrap,
			kinds:     errkind.NoSuchHost,
			peers:     errkind.APIServer | errkind.AWS,
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example: `Post "https://ec2.us-west-2.amazonaws.com/": dial tcp: lookup ec2.us-west-2.amazonaws.com: ` +
				`no such host`,
			checkedIn: fromGoNetwork,
			fault: fault{
				summary:  "${program} could not resolve ${host}, so kubelet was never set up.",
				recovery: needsReplacing,
			},
		},
		{
			loggedBy: logs.Kubelet,
			kinds:    errkind.NoSuchHost,
			peers:    errkind.APIServer | errkind.AWS,
			unless:   regexp.MustCompile(`MASTER_ENDPOINT`),
			retried:  true,
			example: `Post "https://a.gr7.us-west-2.eks.amazonaws.com/api/v1/nodes": dial tcp: ` +
				`lookup a.gr7.us-west-2.eks.amazonaws.com on 10.0.0.2:53: no such host`,
			checkedIn: fromGoNetwork,
			fault:     fault{summary: "The node cannot resolve ${host}."},
		},
		{
			loggedBy: logs.Kubelet | logs.Runtime | logs.Plugin | logs.Script,
			kinds:    errkind.NoSuchHost,
			peers:    errkind.AWS | errkind.Registry,
			match:    regexp.MustCompile(`\.` + awsname.DomainPattern),
			retried:  true,
			example: "failed to do request: Head " +
				`"https://602401143452.dkr.ecr.us-west-2.amazonaws.com/v2/amazon-k8s-cni/manifests/v1": dial tcp: ` +
				"lookup 602401143452.dkr.ecr.us-west-2.amazonaws.com: no such host",
			checkedIn: fromGoNetwork,
			fault: fault{
				effect:  blocksReady,
				summary: "The node cannot resolve ${host}, so it stays NotReady.",
			},
		},
	},
})

// checkDNS reports a failed lookup by the node script, a hosted zone that is in the way, and a VPC with DNS off.
func checkDNS(p *pass) {
	if cited, failed := failedProbe(p, evidence.ProbeDNS); failed && p.logs.Empty() {
		p.report(fault{
			confidence: confirmed,
			summary:    "The node cannot resolve the API server's name.",
			evidence:   []Evidence{cited},
		})
	}
	checkZones(p)
	switch vpc := &p.cluster.VPC; {
	case !vpc.DNSSupport.Known || !vpc.DNSHostnames.Known || p.group.Kind == evidence.Hybrid:
		p.skipWithout("the VPC's DNS attributes")
	case !vpc.DNSSupport.Value:
		reportDNSAttributeOff(p, "enableDnsSupport", "--enable-dns-support", "its DNS resolver does not answer")
	case !vpc.DNSHostnames.Value:
		reportDNSAttributeOff(p, "enableDnsHostnames", "--enable-dns-hostnames",
			"private endpoints and node names do not resolve")
	}
}

// reportDNSAttributeOff reports an attribute of the VPC. The flag is the AWS CLI's for turning it on.
func reportDNSAttributeOff(p *pass, attribute, flag, consequence string) {
	vpc := &p.cluster.VPC
	// A node behind a proxy needs no resolver, just as it needs no route.
	certainty := networkConfidence(p, netpath.NoRoute)
	if !netpath.UsesAmazonDNS(vpc) {
		certainty = possible
	}
	p.report(fault{
		confidence: certainty,
		summary:    "The VPC " + vpc.ID + " has " + attribute + " off, so " + consequence + ".",
		evidence:   []Evidence{citeField(vpc.ID, attribute, "false")},
		fix:        "Turn " + attribute + " on.",
		recovery:   needsReplacing,
		cloudTrail: bySetting(vpc.ID, "ec2:ModifyVpcAttribute", attribute),
		commands:   []string{awsCommand(p, "ec2", "modify-vpc-attribute", "--vpc-id", vpc.ID, flag, `{"Value":true}`)},
	})
}

// checkZones reports a private hosted zone that hides or misdirects the name of a service.
func checkZones(p *pass) {
	// Without the zones, the rule can still check the rest.
	if !p.cluster.VPC.Zones.Known {
		return
	}
	for _, b := range blockedHops(p) {
		orRemove := ". To use AWS's DNS instead, delete the hosted zone. If other VPCs use it, only remove " +
			p.cluster.VPC.ID + " from it."
		if b.Obstacle == netpath.NoRecord {
			reportBlock(p, b, "Add a record for "+destinationNames(b.cutOff)+" to the hosted zone "+b.Resource+
				orRemove)
		}
		if b.Obstacle == netpath.StaleRecord {
			reportBlock(p, b, "Point the record in the hosted zone "+b.Resource+
				" at a VPC endpoint that the nodes can reach"+orRemove)
		}
	}
}
