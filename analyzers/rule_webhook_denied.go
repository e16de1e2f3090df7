package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "webhook-denied",
	stage: stageRegister,
	title: "An admission webhook or policy rejects the Node, or its network pod",
	explain: "A webhook that matches Nodes sees each registration. One that fails closed rejects them all while its " +
		"own pods are down, and those pods may be waiting for a node. One that matches the pods of kube-system keeps " +
		"aws-node off every new node in the same way.",
	fix:      "Take Nodes out of the webhook's rules, or set its failurePolicy to Ignore until its pods run.",
	links:    []string{"https://kubernetes.io/docs/reference/access-authn-authz/extensible-admission-controllers/"},
	symptoms: []string{"cni-not-ready"},
	check:    checkWebhooks,
	signatures: []signature{
		{
			loggedBy: logs.Kubelet,
			contains: "to register node",
			match:    regexp.MustCompile(`(?:admission webhook|ValidatingAdmissionPolicy) ["']([^"']+)["'].* denied`),
			example: `"Unable to register node with API server" err="admission webhook "nodes.example.com" denied ` +
				`the request"`,
			checkedIn: fromWebhookDenial,
			fault: fault{
				summary:  "The admission rule ${1} denies the Node.",
				fix:      "Give the node what ${1} asks for, or exempt Nodes from it.",
				recovery: recoversByItself,
			},
		},
		{
			loggedBy: logs.Kubelet,
			contains: "to register node",
			match:    regexp.MustCompile(`failed calling webhook "([^"]+)"`),
			retried:  true,
			example: `"Unable to register node with API server" err="Internal error occurred: failed calling ` +
				`webhook "nodes.example.com": failed to call webhook: no endpoints available for service "nodes""`,
			checkedIn: fromWebhookCall,
			fault: fault{
				summary:  "The webhook ${1} does not answer and fails closed, so no Node can register.",
				recovery: recoversByItself,
			},
		},
	},
})

// checkWebhooks reports a webhook that the API server's audit log, or a DaemonSet's events, show to be refusing.
func checkWebhooks(p *pass) {
	if p.logs.Empty() && !p.cluster.Refusals.Known {
		p.skipWithout("the node's logs")
	}
	if cited, refused := registrationRefusal(p, "webhook"); refused {
		p.report(fault{
			confidence: confirmed,
			summary:    "An admission webhook rejects the Node.",
			evidence:   []Evidence{cited},
			recovery:   recoversByItself,
		})
	}
	checkRefusedPods(p)
}

// refusingWebhook matches the name of the webhook or admission policy in a refusal.
var refusingWebhook = regexp.MustCompile(`(?:webhook|ValidatingAdmissionPolicy) ["']([^"']+)["']`)

// checkRefusedPods reports a webhook that keeps a network pod off the node.
func checkRefusedPods(p *pass) {
	for _, refusal := range refusedPods(p) {
		found := refusingWebhook.FindStringSubmatch(refusal.Message)
		if found == nil {
			continue
		}
		p.report(fault{
			confidence: confirmed,
			effect:     blocksReady,
			recovery:   recoversByItself,
			evidence:   []Evidence{citeRefusedPod(refusal).highlighting(found[1])},
			summary: "The admission rule " + found[1] + " keeps " + awsname.LastPart(refusal.Object) +
				" from creating its pod, so the nodes stay NotReady.",
			fix: "Exempt the namespace kube-system from " + found[1] + ", with a namespaceSelector.",
		})
	}
}
