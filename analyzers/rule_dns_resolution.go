package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/netpath"
)

const resolverFix = "Check that the endpoint in the user data is this cluster's, that the VPC has DNS support and host names on, " +
	"and that the DHCP options' servers resolve AWS's names."

var _ = register(rule{
	id:    "dns-resolution",
	stage: stageNetwork,
	title: "The node cannot resolve the names that it needs",
	explain: "A cluster's VPC needs enableDnsSupport and enableDnsHostnames. Private endpoints resolve through the VPC's own " +
		"resolver, so DHCP options that name other servers work only if those forward to it. A private hosted zone hides " +
		"AWS's own answer for every name in its domain, and a Resolver rule sends those names to other servers.",
	fix:      resolverFix,
	links:    []string{userGuide("network-reqs"), userGuide("cluster-endpoint")},
	symptoms: []string{"endpoint-unreachable", "aws-api-unreachable", "image-pull-failed", "cni-not-ready", "userdata-aborted", "bootstrap-failed", "node-name-mismatch"},
	check:    checkDNS,
	signatures: []signature{
		{
			speaker:   logs.Bootstrap,
			kinds:     errkind.NoSuchHost,
			peers:     errkind.APIServer | errkind.AWS,
			firstBoot: true,
			clearedBy: logs.Bootstrapped,
			example:   `Post "https://ec2.us-west-2.amazonaws.com/": dial tcp: lookup ec2.us-west-2.amazonaws.com: no such host`,
			origin:    fromGoNetwork,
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
			example: `Post "https://a.gr7.us-west-2.eks.amazonaws.com/api/v1/nodes": dial tcp: lookup a.gr7.us-west-2.eks.amazonaws.com on 10.0.0.2:53: no such host`,
			origin:  fromGoNetwork,
			fault:   fault{summary: "The node cannot resolve ${host}."},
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
	vpc := &p.cluster.VPC
	if cited, failed := p.failedProbe(evidence.ProbeDNS); failed && p.logs.Empty() {
		p.report(fault{confidence: confirmed, summary: "The node cannot resolve the API server's name.", evidence: []Evidence{cited}})
	}
	checkZones(p)
	if !vpc.DNSSupport.Known || !vpc.DNSHostnames.Known || p.group.Kind == evidence.Hybrid {
		p.skip("the VPC's DNS attributes")
		return
	}
	off := func(attribute, flag, broken string, sure confidence) {
		p.report(fault{
			confidence: sure, summary: vpc.ID + " has " + attribute + " off, so " + broken + ".",
			evidence: []Evidence{field(vpc.ID, attribute, "false")}, fix: "Turn " + attribute + " on.", recovery: needsReplacing,
			blames:   bySetting(vpc.ID, "ec2:ModifyVpcAttribute", attribute),
			commands: []string{p.aws("ec2", "modify-vpc-attribute", "--vpc-id", vpc.ID, flag, `{"Value":true}`)},
		})
	}
	sure := p.trustInNetwork(netpath.NoRoute) // behind a proxy, a node needs no resolver either
	if !netpath.UsesAmazonDNS(vpc) {
		sure = possible
	}
	switch {
	case !vpc.DNSSupport.Value:
		off("enableDnsSupport", "--enable-dns-support", "its resolver answers nothing", sure)
	case !vpc.DNSHostnames.Value:
		off("enableDnsHostnames", "--enable-dns-hostnames", "private endpoints and node names do not resolve", sure)
	}
}

func checkZones(p *pass) {
	// Without the zones, the rule can still check the rest.
	if !p.cluster.VPC.Zones.Known {
		return
	}
	for _, b := range p.blocks() {
		orRemove := ". To use AWS's own answer instead, delete the zone or, if other VPCs use it, remove " +
			p.cluster.VPC.ID + " from it."
		if b.Obstacle == netpath.NoRecord {
			p.reportBlock(b, "Add a record for "+list(b.cutOff)+" to the hosted zone "+b.Resource+orRemove)
		}
		if b.Obstacle == netpath.StaleRecord {
			p.reportBlock(b, "Point the record in the hosted zone "+b.Resource+" at a VPC endpoint that the nodes reach"+orRemove)
		}
	}
}
