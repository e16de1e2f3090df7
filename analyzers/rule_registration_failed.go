package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "registration-failed",
	stage: stageRegister,
	title: "kubelet cannot register, for a reason that no other rule covers",
	explain: "kubelet runs, but the cluster has no Node for it. It logs the reason once for each try, in the line " +
		"\"Unable to register node\", and far more often that the node is not found. " +
		"Both are normal for a few seconds after it starts.",
	fix: "Run eksjoin-doctor diagnose on the instance. It checks the network path to the API server and the " +
		"role's access, and reads the control plane's reason.",
	links:    []string{userGuide("troubleshooting"), userGuide("control-plane-logs")},
	symptoms: []string{"cni-not-ready"},
	fallback: yieldsToAnyBlocker,
	check:    checkClaimRegistered,
	signatures: []signature{
		{
			loggedBy:  logs.Kubelet,
			contains:  "Unable to register node",
			retried:   true,
			example:   `"Unable to register node with API server" err="etcdserver: request is too large"`,
			checkedIn: fromRegistration,
			fault: fault{
				summary:    "kubelet cannot register the node: ${reason}.",
				fixByCause: true,
			},
		},
		{
			loggedBy: logs.Kubelet,
			match: regexp.MustCompile(`[Ff]ailed to (?:ensure (?:node )?lease exists|contact API server|` +
				`initialize CSINode)|Unable to update node status|Error updating node status`),
			retried:   true,
			clearedBy: logs.Registered,
			example:   `"Failed to ensure lease exists, will retry" err="EOF"`,
			checkedIn: fromKubeletBinary,
			fault: fault{
				summary:    "kubelet's requests for its own Node fail: ${reason}.",
				fixByCause: true,
			},
		},
		{
			loggedBy:  logs.Kubelet,
			contains:  `" not found`,
			match:     regexp.MustCompile(`\bnodes? "([^"]*)" not found`),
			when:      func(p *pass) bool { return !p.logs.Reached(logs.Registered) },
			retried:   true,
			example:   `"Error getting node" err="node "a" not found"`,
			checkedIn: fromKubelet.withVersions("1.23 to 1.25"),
			fault: fault{
				summary: "kubelet runs, but the cluster has no Node named ${1}. These lines do not say why.",
			},
		},
	},
})

// checkClaimRegistered reports a Node that Karpenter refuses to register. While it only waits, the status is Unknown.
func checkClaimRegistered(p *pass) {
	if p.logs.Empty() {
		p.skipWithout("the node's logs")
	}
	for _, c := range p.group.Conditions {
		isOwn := !p.isNextLaunch() && c.Instance != "" && c.Instance == p.instance.ID
		if isOwn && c.Type == "Registered" && c.Status == "False" && c.Reason != "NodeNotFound" && c.Message != "" {
			p.report(fault{
				confidence: confirmed,
				effect:     degrades,
				evidence:   []Evidence{citeCondition(c)},
				summary:    "Karpenter does not register the node: " + asClause(c.Message) + ".",
				fix: "Correct what the message describes. A custom AMI's kubelet must register with the taint " +
					unregisteredTaint + ":NoExecute.",
			})
		}
	}
}
