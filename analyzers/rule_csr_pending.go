package analyzers

import (
	"regexp"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

// csrPatience is far longer than EKS takes to issue a certificate that it means to.
const csrPatience = 5 * time.Minute

var _ = register(rule{
	id:    "csr-pending",
	stage: stageReady,
	title: "The node's certificate request is not issued",
	explain: "EKS issues kubelet's serving certificate only to a node whose user name matches its instance. Until " +
		"then, kubectl logs, kubectl exec and metrics fail with a TLS error. " +
		"The usual cause is a node role that is also mapped as a user.",
	fix: "Map the node role once, as a node: an EC2_LINUX or EC2_WINDOWS entry, or one aws-auth row with " +
		nodeUser + ".",
	links: []string{userGuide("cert-signing")},
	check: checkCSRs,
	signatures: []signature{
		{
			loggedBy:  logs.Kubelet,
			contains:  "certificate",
			match:     regexp.MustCompile(`no serving certificate available|[Cc]ertificate request was not signed`),
			retried:   true,
			clearedBy: logs.Never,
			example:   "http: TLS handshake error from 10.0.0.9:5200: no serving certificate available for the kubelet",
			checkedIn: fromKubelet,
			fault: fault{
				severity: Warning,
				effect:   degrades,
				summary:  "kubelet has no serving certificate, so kubectl logs and exec fail on the node.",
			},
		},
	},
})

// checkCSRs reports a certificate request that has waited too long, or that comes from a user who is no node.
func checkCSRs(p *pass) {
	var requests []evidence.CSR
	switch node := p.node(); {
	case node != nil:
		requests = node.PendingCSRs
	case p.isNextLaunch() && len(p.group.PendingCSRs) > 0:
		requests = p.group.PendingCSRs
	default:
		p.skipWithout("the cluster's certificate requests")
	}
	for _, request := range requests {
		waited, known := timeInState(p.snapshot.TakenAt, request.CreatedAt, request.Waited)
		isMisnamed := request.Requestor != "" && !strings.HasPrefix(request.Requestor, "system:node:") &&
			strings.HasSuffix(request.Signer, "kubelet-serving")
		if known && waited <= csrPatience && !isMisnamed {
			continue
		}
		f := fault{
			severity:   Warning,
			confidence: confirmed,
			effect:     degrades,
			summary:    "The node's certificate request is still pending, so kubectl logs and exec fail on it.",
		}
		state := "pending for " + roughDuration(waited)
		if !known {
			state = "pending"
			f.confidence = possible
		}
		if isMisnamed {
			f.summary = "The node asks for its certificate as " + request.Requestor + ", which is not a node's name. " +
				"No certificate is issued, so kubectl logs and exec fail on it."
		}
		cited := citeField("CertificateSigningRequest "+request.Name, request.Signer, state)
		f.evidence = []Evidence{cited.inFile(request.From)}
		p.report(f)
		return
	}
}
