package analyzers

import (
	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

const endpointFix = "Check that the security groups, network ACLs, routes and the cluster's public access CIDRs let " +
	"the nodes reach the endpoint on TCP 443. With read access to the VPC, " +
	"eksjoin-doctor diagnose finds which one blocks it. Past a firewall, use Reachability Analyzer."

var _ = register(rule{
	id:    "endpoint-unreachable",
	stage: stageNetwork,
	title: "The API server cannot be reached, and the evidence does not say which hop fails",
	explain: "kubelet's connections to the cluster's endpoint time out or are refused. Where the VPC's " +
		"configuration shows the hop that blocks, that finding comes first and this one is its consequence.",
	fix:      endpointFix,
	links:    []string{userGuide("cluster-endpoint"), userGuide("troubleshooting")},
	symptoms: []string{"cni-not-ready"},
	check:    checkEndpointProbe,
	signatures: []signature{
		{
			loggedBy: logs.Kubelet | logs.KubeProxy,
			kinds:    errkind.NoConnection,
			peers:    errkind.APIServer,
			retried:  true,
			example: `Post "https://a.gr7.us-west-2.eks.amazonaws.com/api/v1/nodes": dial tcp 10.0.0.9:443: ` +
				`i/o timeout`,
			checkedIn: fromGoNetwork,
			fault:     fault{summary: "${program} cannot connect to the API server: ${error}."},
		},
	},
})

// checkEndpointProbe reports the node script's failed connection to the API server, if there are no logs.
func checkEndpointProbe(p *pass) {
	if p.machine() == nil && p.logs.Empty() {
		p.skipWithout("the node's logs")
	}
	// A proxy set outside the user data would make the probe meaningless, so kubelet's word counts for more.
	if cited, failed := failedProbe(p, evidence.ProbeTCP); failed && p.logs.Empty() {
		p.report(fault{
			confidence: confirmed,
			summary:    "The node cannot connect to the API server.",
			evidence:   []Evidence{cited},
		})
	}
}
