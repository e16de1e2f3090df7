package analyzers

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "node-unauthorized",
	stage: stageAuth,
	title: "The API server rejects the node, and the evidence does not say why",
	explain: "kubelet reaches the API server, but its token is refused. A few seconds of that are normal at first " +
		"boot. When it lasts, the role is not mapped, the token is signed for another cluster's name, " +
		"or the node's clock is off.",
	fix: "Check that an access entry or aws-auth maps the node role, and that the user data spells the " +
		"cluster's name exactly. The control plane's authenticator log gives the reason.",
	links:    []string{userGuide("troubleshooting"), userGuide("control-plane-logs")},
	symptoms: []string{"cni-not-ready"},
	check:    checkAuthenticatorLog,
	signatures: []signature{
		{
			loggedBy:  logs.Kubelet | logs.KubeProxy,
			contains:  "Unauthorized",
			match:     regexp.MustCompile(`(?:err=|error: |: )"?Unauthorized\b`),
			unless:    regexp.MustCompile(`UnauthorizedOperation|401 Unauthorized|[pP]ull|authenticate the request`),
			retried:   true,
			example:   `"Unable to register node with API server" err="Unauthorized"`,
			checkedIn: fromAuthentication,
			fault:     fault{summary: "kubelet reaches the API server, which refuses it as Unauthorized."},
		},
		{
			loggedBy: logs.Kubelet | logs.KubeProxy,
			contains: "the server has asked for the client to provide credentials",
			retried:  true,
			example: `"Unable to register node with API server" err="the server has asked for the client to provide ` +
				`credentials"`,
			checkedIn: fromStatusErrors,
			fault:     fault{summary: "kubelet reaches the API server, which refuses its credentials."},
		},
		{
			loggedBy: logs.Kubelet,
			contains: "getting credentials: exec",
			match:    regexp.MustCompile(`getting credentials: (exec: [^"]+)`),
			retried:  true,
			example: `"Unable to register node with API server" err="Post ` +
				`"https://a.gr7.us-west-2.eks.amazonaws.com/api/v1/nodes": getting credentials: exec: ` +
				`executable aws failed with exit code 255"`,
			checkedIn: fromCredentialPlugin,
			fault: fault{
				summary:    "kubelet cannot get a token for the API server: ${1}.",
				fixByCause: true,
				fix: "Check that the instance has its role and reaches instance metadata, " +
					"and that the program in kubelet's kubeconfig is installed.",
			},
		},
		{
			loggedBy: logs.Kubelet,
			contains: `User "system:anonymous"`,
			retried:  true,
			example: `"Unable to register node with API server" err="nodes is forbidden: ` +
				`User "system:anonymous" cannot create resource "nodes" in API group "" at the cluster scope"`,
			checkedIn: fromForbidden,
			fault: fault{
				summary: "kubelet sends the API server no credentials, and is refused as anonymous.",
				fix:     "Check the exec section of the node's kubeconfig. It must fetch a token for this cluster.",
			},
		},
	},
})

// checkAuthenticatorLog reports the authenticator's refusals, for a node whose own logs were not read.
func checkAuthenticatorLog(p *pass) {
	if p.logs.Empty() && !p.cluster.Authenticator.Known {
		p.skipWithout("the node's logs")
	}
	// Files may show no instance. The group then stands for one, unless another rule has found the reason.
	standsForNode := p.isFromFiles() && !slices.ContainsFunc(p.faults, (*fault).blocks)
	denial, isDenied := authenticatorDenial(p)
	if isDenied && p.logs.Empty() && (!p.isNextLaunch() || standsForNode) {
		f := fault{summary: "The authenticator refuses the node role: " + denial.Error + "."}
		f, _ = confirmedByDenial(p, f, denial.Error)
		p.report(f)
	}
	checkUnverifiedTokens(p)
}

// checkUnverifiedTokens reports tokens that the authenticator cannot verify. The rule clock-skew
// reports those with a wrong time.
func checkUnverifiedTokens(p *pass) {
	f, reason, refused := unverifiedTokens(p, func(text string) bool { return !isClockError(text) })
	if !refused {
		return
	}
	f.summary = "The authenticator cannot verify the tokens that it gets: " + asClause(reason) + "."
	f.fix = "Check the exec section of the node's kubeconfig. It must sign a token for this cluster's name and region."
	if strings.Contains(reason, "SignatureDoesNotMatch") {
		f.summary = "STS refuses the signature of the tokens. " +
			"That happens if they are signed for another cluster's name."
		f.fix = "Check that the user data spells the cluster's name exactly: " + p.cluster.Name + "."
	}
	p.report(f)
}
