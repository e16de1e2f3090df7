package analyzers

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
)

var _ = register(rule{
	id:    "nodeclass-not-ready",
	stage: stageLaunch,
	title: "Karpenter's class or pool is not Ready, for a reason that no other rule covers",
	explain: "Karpenter makes no NodeClaim from a NodePool that is not Ready, so its old nodes work and no node " +
		"looks missing. A pool is Ready only while its node class is. After an error that Karpenter does not expect, " +
		"a condition stays at AwaitingReconciliation, and only Karpenter's log has the reason.",
	fix: "Correct what the condition describes. If it has no message, " +
		"search Karpenter's log for the object's name.",
	links:    []string{"https://karpenter.sh/docs/concepts/nodeclasses/", "https://karpenter.sh/docs/troubleshooting/"},
	fallback: yieldsToRelated,
	check:    checkPoolReady,
})

// selectorFixes holds the fix for each reason that Karpenter gives where a class's selector matches nothing.
var selectorFixes = map[string]string{
	"SubnetsNotFound": "Tag the nodes' subnets as the class's subnetSelectorTerms ask, or correct those terms.",
	"SecurityGroupsNotFound": "Tag the nodes' security groups as securityGroupSelectorTerms ask, " +
		"or correct those terms.",
	"AMINotFound": "Correct the class's amiSelectorTerms, or share the AMI with this account and region.",
}

// selectsNothing says whether a condition means that a selector of the node class matches nothing.
func selectsNothing(c evidence.Condition) bool {
	return !strings.HasPrefix(c.Object, "NodeClaim/") && selectorFixes[c.Reason] != ""
}

// stopsPool says whether a condition of a pool or its class keeps the pool from being Ready.
func stopsPool(c evidence.Condition) bool {
	kind, _, _ := strings.Cut(c.Object, "/")
	switch kind {
	case "NodePool":
		// Its other conditions, such as NodeRegistrationHealthy, do not count towards Ready.
		return c.Status != "True" && slices.Contains([]string{"Ready", "NodeClassReady", "ValidationSucceeded"}, c.Type)
	case "EC2NodeClass", "NodeClass":
		return c.Status != "True"
	}
	return false
}

// poolStoppers lists the conditions that stop the pool, with the one nearest to the cause first.
func poolStoppers(conditions []evidence.Condition) []evidence.Condition {
	isReady := map[string]bool{}
	for _, c := range conditions {
		isReady[c.Object] = isReady[c.Object] || (c.Type == "Ready" && c.Status == "True")
	}
	stoppers := slices.DeleteFunc(slices.Clone(conditions), func(c evidence.Condition) bool {
		return !stopsPool(c) || isReady[c.Object]
	})
	repeatsOthers := func(c evidence.Condition) bool {
		return c.Type == "Ready" || c.Type == "NodeClassReady" || c.Reason == "DependenciesNotReady"
	}
	slices.SortStableFunc(stoppers, func(a, b evidence.Condition) int {
		return cmp.Or(
			falseFirst(repeatsOthers(a), repeatsOthers(b)),
			falseFirst(a.Status != "False", b.Status != "False"),
			falseFirst(strings.HasPrefix(a.Object, "NodePool/"), strings.HasPrefix(b.Object, "NodePool/")),
		)
	})
	return stoppers
}

// checkPoolReady reports why a Karpenter pool launches no node, if no other rule has.
func checkPoolReady(p *pass) {
	classIsGone := p.template != nil && p.template.Gone != ""
	if !p.isNextLaunch() || classIsGone {
		return
	}
	if failing := p.cluster.Kubernetes.FailingController; failing != nil && p.group.Kind.IsKarpenter() {
		reportFailingController(p, *failing)
		return
	}
	stoppers := poolStoppers(p.group.Conditions)
	if len(stoppers) == 0 {
		checkPoolRegistration(p)
		checkPoolLaunches(p)
	} else if !isExplained(p.faults, slices.Concat(stoppers, p.group.ControllerErrors)) {
		reportStopper(p, stoppers[0])
	}
}

// reportStopper reports a condition that keeps the pool from being Ready. One that is False says why. One that
// is Unknown does not, so the reason then comes from Karpenter's log.
func reportStopper(p *pass, c evidence.Condition) {
	f := fault{
		confidence: confirmed,
		evidence:   []Evidence{citeCondition(c)},
		fix:        cmp.Or(selectorFixes[c.Reason], fixForError(errkind.Of(c.Message))),
		summary:    c.Object + " is not Ready, so the pool launches no node: " + c.Type + " is " + c.Status,
	}
	if c.Status == "False" {
		if c.Message != "" {
			f.summary += " (" + asClause(c.Message) + ")"
		}
		f.summary += "."
		p.report(f)
		return
	}
	f.summary += "."
	if p.group.Kind.IsKarpenter() {
		_, name, _ := strings.Cut(c.Object, "/")
		f.fix = "Check that Karpenter runs, and search its log for errors about " + name + "."
		f.commands = []string{karpenterLogCommand}
	}
	for _, logged := range p.group.ControllerErrors {
		if logged.Type == "Reconciled" {
			f.summary += " Karpenter's log says: " + asClause(innermost(logged.Message)) + "."
			f.evidence = append(f.evidence, citeControllerError(logged))
			f.fix = cmp.Or(fixForError(errkind.Of(logged.Message)),
				"Correct what that error describes in "+c.Object+".")
			f.commands = nil
		}
	}
	// Every condition of a new object starts as Unknown.
	if isRecent(p.snapshot, c, reconcileTime) {
		f.severity = Warning
	}
	p.report(f)
}

const karpenterLogCommand = "kubectl logs --namespace kube-system --selector app.kubernetes.io/name=karpenter " +
	"--tail 200"

// reportFailingController reports a Karpenter that does not run. Its conditions are then out of date,
// so they are not read.
func reportFailingController(p *pass, pod evidence.Pod) {
	namespace, name, _ := strings.Cut(pod.Name, "/")
	f := fault{
		confidence: confirmed,
		key:        "controller",
		summary:    "Karpenter's controller is not running, so no pool launches a node.",
		evidence:   []Evidence{citeField("pod "+pod.Name, "Ready=False", pod.Reason)},
		fix: "Find out why the pod does not run: " +
			shellCommand("kubectl", "describe", "pod", "--namespace", namespace, name),
	}
	if pod.Warning != "" {
		f.summary += " Its log says: " + asClause(innermost(pod.Warning)) + "."
		f.evidence = append(f.evidence, Evidence{
			Source: "the log of pod " + pod.Name,
			Text:   pod.Warning,
		}.fromControlPlane())
		f.fix = cmp.Or(fixForError(errkind.Of(pod.Warning)),
			"Correct what that error describes in Karpenter's settings or role.")
	}
	p.report(f)
}

// innermost drops what Karpenter and the SDK wrap around AWS's own error.
func innermost(message string) string {
	if _, own, wrapped := strings.Cut(message, "api error "); wrapped {
		return own
	}
	return message
}

// checkPoolLaunches reports a Ready pool that launches nothing, where no other rule has said why.
func checkPoolLaunches(p *pass) {
	if slices.ContainsFunc(p.faults, func(f *fault) bool {
		return f.rule.stage == stageLaunch && f.severity == Error
	}) {
		return
	}
	if event := p.group.NoInstanceTypes; isStillRetried(p, event.At) {
		p.report(fault{
			confidence: confirmed,
			evidence:   []Evidence{citeField("event of "+event.Object, "NoCompatibleInstanceTypes", event.Message)},
			summary: "Karpenter finds no instance type that meets the requirements of " + event.Object +
				", so the pool launches no node.",
			fix: "Widen spec.template.spec.requirements in " + event.Object + ": its instance types, architectures, " +
				"zones or capacity types.",
		})
	}
	for _, logged := range loggedLaunchFailures(p) {
		p.report(fault{
			confidence: confirmed,
			evidence:   []Evidence{citeControllerError(logged)},
			summary:    "Karpenter cannot launch the pool's nodes: " + asClause(innermost(logged.Message)) + ".",
			fix: cmp.Or(fixForError(errkind.Of(logged.Message)),
				"Correct what that error describes in the pool or its class."),
		})
	}
}

// checkPoolRegistration reports a pool whose last nodes failed, and have been deleted with their claims.
// A node that was launched since has the newer answer.
func checkPoolRegistration(p *pass) {
	for _, c := range p.group.Conditions {
		hasFailed := c.Type == "NodeRegistrationHealthy" && c.Status == "False"
		if !hasFailed || launchedSince(p.group, c.Since) || isExplained(p.faults, []evidence.Condition{c}) {
			continue
		}
		p.report(fault{
			confidence: confirmed,
			fallback:   yieldsToAnyBlocker,
			evidence:   []Evidence{citeCondition(c)},
			summary: "The last nodes of " + c.Object + " failed to launch or register: " +
				"NodeRegistrationHealthy is False.",
			fix: "Run diagnose again while the pool's next instance runs. Karpenter deletes it after 15 minutes.",
		})
	}
}

// reconcileTime is ample for Karpenter to look at a new pool or class.
const reconcileTime = 2 * time.Minute

// isExplained says whether another rule has reported an error that cites one of the conditions.
func isExplained(faults []*fault, conditions []evidence.Condition) bool {
	for _, c := range conditions {
		quoted := citeCondition(c)
		quotesIt := func(cited Evidence) bool {
			return cited.Source == quoted.Source && (cited.Text == quoted.Text || cited.Text == c.Message)
		}
		for _, f := range faults {
			if f.severity == Error && slices.ContainsFunc(f.evidence, quotesIt) {
				return true
			}
		}
	}
	return false
}
