package analyzers

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/logs"
)

// This file reads the control plane's logs. The authenticator's log says whether a node's token and
// role were accepted, and the audit log why the API server refused its Node.

// authenticatorDenial returns the authenticator's last log line about the node role, if that is a refusal.
func authenticatorDenial(p *pass) (evidence.AuthVerdict, bool) {
	last := lastAuthVerdict(p)
	return last, last.Role != "" && !last.Granted
}

// lastAuthVerdict returns the last line of the authenticator's log about the node role. It is empty if there is none.
func lastAuthVerdict(p *pass) evidence.AuthVerdict {
	var last evidence.AuthVerdict
	if p.launch.role == "" {
		return last
	}
	for _, verdict := range p.cluster.Authenticator.Value {
		if isSameRole(verdict.Role, p.launch.role) && !verdict.At.Before(last.At) {
			last = verdict
		}
	}
	return last
}

func citeAuthVerdict(cluster *evidence.Cluster, verdict evidence.AuthVerdict) Evidence {
	cited := Evidence{Source: "authenticator log of " + cluster.Name, Text: verdict.Text}
	return cited.fromControlPlane().inFile(verdict.From)
}

// confirmedByDenial confirms a fault with the authenticator's refusal of the node role, if its error
// holds the text. It says whether it did.
func confirmedByDenial(p *pass, f fault, errorText string) (fault, bool) {
	denial, isDenied := authenticatorDenial(p)
	if !isDenied || !strings.Contains(denial.Error, errorText) {
		return f, false
	}
	f.confidence = confirmed
	f.evidence = append(f.evidence, citeAuthVerdict(p.cluster, denial).highlighting(errorText))
	return f, true
}

// registrationRefusal cites the audit log's last refusal to create this instance's Node, and says
// whether that holds the text.
func registrationRefusal(p *pass, text string) (Evidence, bool) {
	if p.isNextLaunch() {
		return Evidence{}, false
	}
	var last evidence.Refusal
	for _, refusal := range p.cluster.Refusals.Value {
		hasSameID := refusal.Instance != "" && refusal.Instance == p.instance.ID
		hasSameName := refusal.Node != "" && refusal.Node == p.instance.PrivateDNSName
		if (hasSameID || hasSameName) && !refusal.At.Before(last.At) {
			last = refusal
		}
	}
	cited := Evidence{Source: "audit log of " + p.cluster.Name, Text: last.Message}
	return cited.fromControlPlane().highlighting(text), strings.Contains(last.Message, text)
}

// reportRefusal reports the fault if the audit log shows the API server refusing the Node with this text.
// From Kubernetes 1.32, kubelet does not log such refusals itself.
func reportRefusal(p *pass, text string, f fault) {
	if cited, refused := registrationRefusal(p, text); refused {
		f.confidence = confirmed
		f.evidence = []Evidence{cited}
		p.report(f)
	}
}

// repeatedRefusals is how many refusals it takes to tell a kubelet, which retries, from a person with one old token.
const repeatedRefusals = 3

// isClockError says whether the authenticator, or STS behind it, refused a token for the time in its signature.
func isClockError(text string) bool {
	return lex.Contains(text, "X-Amz-Date parameter is expired", "Signature expired", "Signature not yet current")
}

// unverifiedTokens starts a fault if the authenticator keeps refusing tokens that it cannot verify, with
// an error for which isOfKind holds. It returns that error too. Such log lines do not say whose token it
// was, so they count only for an instance that is missing with nothing else to explain it.
func unverifiedTokens(p *pass, isOfKind func(text string) bool) (f fault, reason string, found bool) {
	if p.isNextLaunch() || p.node() != nil || isWithinGrace(p) || p.logs.Reached(logs.Registered) {
		return fault{}, "", false
	}
	launched := p.instance.LaunchedAt
	refusals := lists.Keep(p.cluster.Authenticator.Value, func(verdict evidence.AuthVerdict) bool {
		isUnverified := verdict.Role == ""
		return isUnverified && !verdict.At.Before(launched) && isOfKind(verdict.Error)
	})
	onRole := lastAuthVerdict(p)
	roleWasSeen := onRole.Role != "" && !onRole.At.Before(launched)
	// A grant may be for another node with the same role. Only a list of Nodes shows that this one is missing.
	roleExplainsIt := roleWasSeen && (!onRole.Granted || !p.instance.Node.Known)
	isStuckEarlier := slices.ContainsFunc(p.faults, func(f *fault) bool {
		return f.blocks() && f.rule.stage < stageAuth
	})
	if len(refusals) < repeatedRefusals || roleExplainsIt || isStuckEarlier || admittedByName(p.cluster, p.instance) {
		return fault{}, "", false
	}
	last := refusals[len(refusals)-1]
	f = fault{
		confidence: possible,
		detail:     "the authenticator's log does not say who sent the tokens",
		evidence:   []Evidence{citeAuthVerdict(p.cluster, last).highlighting(last.Error)},
	}
	// If kubelet is refused and its role is not in the log, its token cannot have passed verification.
	if !roleWasSeen && p.launch.role != "" && p.logs.Find(logs.Kubelet, "Unauthorized") != nil {
		f.confidence = predicted
	}
	return f, last.Error, true
}
