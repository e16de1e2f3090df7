package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/netpath"
)

const resolverFix = "Check that the endpoint in the user data is this cluster's, " +
	"that the VPC has DNS support and host names on, and that the DHCP options' servers resolve AWS's names."

var _ = register(rule{
	id:    "dns-resolution",
	stage: stageNetwork,
	title: "The node cannot resolve the names that it needs",
	explain: "A cluster's VPC needs enableDnsSupport and enableDnsHostnames. Private endpoints resolve through the " +
		"VPC's own resolver, so DHCP options that name other servers work only if those forward to it. A private " +
		"hosted zone hides AWS's own answer for every name in its domain, " +
		"and a Resolver rule sends those names to other servers.",
	fix:   resolverFix,
	links: []string{userGuide("network-reqs"), userGuide("cluster-endpoint")},
	symptoms: []string{
		"endpoint-unreachable", "aws-api-unreachable", "image-pull-failed", "cni-not-ready", "userdata-aborted",
		"bootstrap-failed", "node-name-mismatch",
	},
	check: checkDNS,
	signatures: []signature{
		{
			speaker:   logs.Bootstrap,
			kinds:     errkind.NoSuchHost,
			peers:     errkind.APIServer | errkind.AWS,
			firstBoot: true,
			clearedBy: logs.Bootstrapped,
			example: `Post "https://ec2.us-west-2.amazonaws.com/": dial tcp: lookup ec2.us-west-2.amazonaws.com: ` +
				`no such host`,
			origin: fromGoNetwork,
			fault: fault{
				summary:  "${program} could not resolve ${host}, so kubelet was never set up.",
				recovery: needsReplacing,
			},
		},
		{
			speaker: logs.Kubelet,
			kinds:   errkind.NoSuchHost,
			peers:   errkind.APIServer | errkind.AWS,
			unless:  regexp.MustCompile(`MASTER_ENDPOINT`),
			retried: true,
			example: `Post "https://a.gr7.us-west-2.eks.amazonaws.com/api/v1/nodes": dial tcp: ` +
				`lookup a.gr7.us-west-2.eks.amazonaws.com on 10.0.0.2:53: no such host`,
			origin: fromGoNetwork,
			fault:  fault{summary: "The node cannot resolve ${host}."},
		},
		{
			speaker: logs.Kubelet | logs.Runtime | logs.Plugin | logs.Script,
			kinds:   errkind.NoSuchHost,
			peers:   errkind.AWS | errkind.Registry,
			match:   regexp.MustCompile(`\.` + awsname.DomainPattern),
			retried: true,
			example: "failed to do request: Head " +
				`"https://602401143452.dkr.ecr.us-west-2.amazonaws.com/v2/amazon-k8s-cni/manifests/v1": dial tcp: ` +
				"lookup 602401143452.dkr.ecr.us-west-2.amazonaws.com: no such host",
			origin: fromGoNetwork,
			fault: fault{
				effect:  blocksReady,
				summary: "The node cannot resolve ${host}, so it stays NotReady.",
			},
		},
	},
})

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
		p.skip("the VPC's DNS attributes")
	case !vpc.DNSSupport.Value:
		reportDNSAttributeOff(p, "enableDnsSupport", "--enable-dns-support", "its resolver answers nothing")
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
		summary:    vpc.ID + " has " + attribute + " off, so " + consequence + ".",
		evidence:   []Evidence{citeField(vpc.ID, attribute, "false")},
		fix:        "Turn " + attribute + " on.",
		recovery:   needsReplacing,
		blames:     bySetting(vpc.ID, "ec2:ModifyVpcAttribute", attribute),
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
		orRemove := ". To use AWS's own answer instead, delete the zone or, if other VPCs use it, remove " +
			p.cluster.VPC.ID + " from it."
		if b.Obstacle == netpath.NoRecord {
			reportBlock(p, b, "Add a record for "+joinWords(b.cutOff)+" to the hosted zone "+b.Resource+orRemove)
		}
		if b.Obstacle == netpath.StaleRecord {
			reportBlock(p, b, "Point the record in the hosted zone "+b.Resource+
				" at a VPC endpoint that the nodes reach"+orRemove)
		}
	}
}
