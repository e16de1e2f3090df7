package analyzers

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/logs"
)

// This file decides, once the rules have run on an instance, whether it has joined. It then drops the faults that
// its state refutes. A pass holds the instance and its faults. A tentative fault is an error in a log that healthy
// nodes may log too.

// nodeState is how far an instance has joined.
type nodeState string

const (
	joined       nodeState = "joined"     // it has a Node that is Ready
	notReady     nodeState = "not-ready"  // it has a Node that is not Ready
	notJoined    nodeState = "not-joined" // it has no Node
	joining      nodeState = "joining"    // it is too young to judge
	stateUnknown nodeState = "unknown"
)

// missing says whether the cluster is known to have no Ready node for the instance.
func (s nodeState) missing() bool { return s == notJoined || s == notReady }

// isWorking says whether a pass is about an instance that has joined and still runs.
func isWorking(p *pass) bool { return p.state == joined && isAlive(p) }

// isFailing says whether a pass is about an instance that still runs and has no Ready node.
func isFailing(p *pass) bool { return p.state.missing() && isAlive(p) }

// decideState works out how far the instance has joined. It drops the faults that this refutes, and
// turns tentative faults into real ones if the node has failed for no other known reason.
func decideState(p *pass) {
	p.state = observedState(p)
	isRefuted := func(f *fault) bool { return stateRefutes(p, f) }
	p.faults = slices.DeleteFunc(p.faults, isRefuted)
	p.tentative = slices.DeleteFunc(p.tentative, isRefuted)
	switch {
	case slices.ContainsFunc(p.faults, (*fault).blocks):
		return
	case p.state != joined && isWithinGrace(p):
		p.state = joining
	case !isReady(p.node()):
		promoteTentative(p)
		warnOfShortLog(p)
	}
}

// stateRefutes says whether the node is seen to have got past the point at which the fault would stop it.
func stateRefutes(p *pass, f *fault) bool {
	node := p.node()
	switch {
	case f.effect == degrades:
		return false
	case isReady(node):
		return true
	case f.effect == blocksReady:
		return p.state == joined
	case f.fromLog:
		return false
	case node != nil:
		// A Node that says it is not Ready still reports in, so it has got past all that blocks a join.
		return node.Ready.Status == "False"
	}
	return p.logs.Reached(logs.Registered) && p.state != notJoined
}

// promoteTentative reports the tentative faults that fit the way in which the node is known to have
// failed. On such a node, an error does not have to repeat for a minute.
func promoteTentative(p *pass) {
	for _, f := range p.tentative {
		explainsNoNode := p.state == notJoined && f.effect == blocksJoin
		explainsNotReady := p.state == notReady && f.effect != blocksJoin
		if explainsNoNode || explainsNotReady {
			p.faults = append(p.faults, f)
		}
	}
}

// warnOfShortLog reports one warning if the log has errors, and is too short to show whether they last.
func warnOfShortLog(p *pass) {
	undecided := lists.Keep(p.tentative, func(tentative *fault) bool {
		saysMore := func(f *fault) bool { return f.blocks() || f.rule == tentative.rule }
		return tentative.logTooShort && !slices.ContainsFunc(p.faults, saysMore)
	})
	if len(undecided) == 0 {
		return
	}
	// The other errors follow from the one that stops the node earliest.
	first := *slices.MinFunc(undecided, func(a, b *fault) int {
		return cmp.Or(
			cmp.Compare(a.effect, b.effect),
			falseFirst(a.fallback == yieldsToAnyBlocker, b.fallback == yieldsToAnyBlocker),
			falseFirst(a.stoppedRepeating, b.stoppedRepeating),
			cmp.Compare(a.fallback, b.fallback),
			cmp.Compare(a.rule.stage, b.rule.stage),
		)
	})
	first.severity = Warning
	first.confidence = possible
	first.detail = "the log is too short to show that this lasts"
	p.faults = append(p.faults, &first)
}

// isWithinGrace says whether the instance was launched so recently that it may still be joining.
func isWithinGrace(p *pass) bool {
	launched := p.instance.LaunchedAt
	now := p.snapshot.TakenAt
	if launched.IsZero() || now.IsZero() || p.instance.Gone() {
		return false
	}
	return now.Sub(launched) < p.snapshot.Grace
}

// observedState reads the instance's state from its Node, else from its logs, else from the group's health issues.
func observedState(p *pass) nodeState {
	// A Node may have no status, if a file shows only one of its pods or taints. A terminated instance
	// has no Node, even if it once joined.
	node, nodesWereListed := p.instance.Node.Get()
	switch {
	case isReady(node):
		return joined
	case node != nil && node.Ready.Status != "":
		return notReady
	case node == nil && nodesWereListed && !p.instance.Gone():
		return notJoined
	case hasConfirmedError(p, blocksJoin):
		return notJoined
	case p.logs.Reached(logs.Registered) && hasConfirmedError(p, blocksReady):
		return notReady
	case isReadyByLogs(p):
		return joined
	}
	for _, issue := range joinIssues(p.group) {
		if !slices.Contains(issue.Resources, p.instance.ID) {
			continue
		}
		// EKS says "Unhealthy nodes in the kubernetes cluster" of nodes that registered and are not Ready.
		if strings.Contains(issue.Message, "Unhealthy nodes") {
			return notReady
		}
		return notJoined
	}
	return stateUnknown
}

// isReadyByLogs says whether the last state that the node itself shows is Ready.
func isReadyByLogs(p *pass) bool {
	if machine := p.machine(); machine != nil {
		if state, known := machine.Services["kubelet"]; known && state != evidence.ServiceRunning {
			return false
		}
	}
	inDoubt := slices.ContainsFunc(p.tentative, func(f *fault) bool { return f.logTooShort && f.effect != degrades })
	return p.logs.Ready() && !inDoubt
}

// hasConfirmedError says whether the node's own logs or status show an error with this effect.
func hasConfirmedError(p *pass, e effect) bool {
	return slices.ContainsFunc(p.faults, func(f *fault) bool {
		return f.severity == Error && f.confidence == confirmed && f.effect == e
	})
}
