package analyzers

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

// nodeState is how far an instance has joined.
type nodeState string

const (
	joined       nodeState = "joined"
	notReady     nodeState = "not-ready"
	notJoined    nodeState = "not-joined"
	joining      nodeState = "joining"
	stateUnknown nodeState = "unknown"
)

func (s nodeState) missing() bool { return s == notJoined || s == notReady }

// decideState sets the instance's state, and drops the faults that the state refutes.
func (p *pass) decideState() {
	p.state = p.observedState()
	p.faults = slices.DeleteFunc(p.faults, p.refutes)
	p.hints = slices.DeleteFunc(p.hints, p.refutes)
	if slices.ContainsFunc(p.faults, (*fault).blocks) {
		return
	}
	if p.state != joined && p.young() {
		p.state = joining
		return
	}
	// A Ready Node outweighs an error that has not lasted.
	if node := p.node(); node == nil || !node.IsReady() {
		p.weighHints()
	}
}

// refutes says whether the node is seen to have got past what the fault would stop.
func (p *pass) refutes(f *fault) bool {
	switch node := p.node(); {
	case f.effect == degrades:
		return false
	case node != nil && node.IsReady():
		return true
	case f.effect == blocksReady:
		return p.state == joined
	case node != nil:
		// A Node that still reports in has got past everything that blocks a join.
		return node.Ready.Status == "False" && !f.fromLog
	}
	return !f.fromLog && p.logs.Reached(logs.Registered) && p.state != notJoined
}

// weighHints reports the errors that have not lasted, on a node with no other error to keep it out.
func (p *pass) weighHints() {
	// An error needs no minute of repeats to count on a node that is known to have failed.
	for _, hint := range p.hints {
		if p.state.missing() && (hint.effect == blocksJoin) == (p.state == notJoined) {
			p.faults = append(p.faults, hint)
		}
	}
	unsettled := slices.DeleteFunc(slices.Clone(p.hints), func(hint *fault) bool {
		return !hint.tooSoon || slices.ContainsFunc(p.faults, func(f *fault) bool { return f.blocks() || f.rule == hint.rule })
	})
	if len(unsettled) == 0 {
		return
	}
	// The others follow from the first.
	first := *slices.MinFunc(unsettled, func(a, b *fault) int {
		return cmp.Or(cmp.Compare(a.effect, b.effect), falseFirst(a.fallback == toAnyBlocker, b.fallback == toAnyBlocker),
			falseFirst(a.stale, b.stale), cmp.Compare(a.fallback, b.fallback), cmp.Compare(a.rule.stage, b.rule.stage))
	})
	first.severity = Warning
	first.confidence = possible
	first.detail = "the log is too short to show that this lasts"
	p.faults = append(p.faults, &first)
}

// young says whether the instance is within the grace period.
func (p *pass) young() bool {
	launched := p.instance.LaunchedAt
	return !launched.IsZero() && !p.snapshot.TakenAt.IsZero() && !p.instance.Gone() &&
		p.snapshot.TakenAt.Sub(launched) < p.snapshot.Grace
}

// observedState reads the state from the Node, else the logs, else the group's health issues.
func (p *pass) observedState() nodeState {
	switch node, listed := p.instance.Node.Get(); {
	case node != nil && node.IsReady():
		return joined
	case node != nil && node.Ready.Status != "":
		return notReady
	case node != nil: // a file shows only a pod or a taint of it
	case listed && !p.instance.Gone(): // a terminated instance's Node is deleted, had it one
		return notJoined
	}
	switch {
	case p.seen(blocksJoin):
		return notJoined
	case p.logs.Reached(logs.Registered) && p.seen(blocksReady):
		return notReady
	case p.readyByLogs():
		return joined
	}
	for _, issue := range p.joinIssues() {
		if slices.Contains(issue.Resources, p.instance.ID) {
			if strings.Contains(issue.Message, "Unhealthy nodes") {
				return notReady
			}
			return notJoined
		}
	}
	return stateUnknown
}

// readyByLogs says whether the last state that the node itself shows is Ready.
func (p *pass) readyByLogs() bool {
	if machine := p.machine(); machine != nil {
		if state, known := machine.Services["kubelet"]; known && state != evidence.ServiceRunning {
			return false
		}
	}
	inDoubt := slices.ContainsFunc(p.hints, func(hint *fault) bool { return hint.tooSoon && hint.effect != degrades })
	return p.logs.Ready() && !inDoubt
}

// seen says whether the node's own logs or status show an error with this effect.
func (p *pass) seen(e effect) bool {
	return slices.ContainsFunc(p.faults, func(f *fault) bool {
		return f.severity == Error && f.confidence == confirmed && f.effect == e
	})
}

// issues holds the group's health issues, and the errors of its last update if that failed.
func (p *pass) issues() []evidence.Issue {
	issues := p.group.Issues.Value
	if update, ok := failedUpdate(p.group); ok {
		return slices.Concat(issues, update.Errors)
	}
	return issues
}

func (p *pass) joinIssues() []evidence.Issue {
	return slices.DeleteFunc(slices.Clone(p.issues()), func(issue evidence.Issue) bool { return issue.Code != joinFailure })
}

// failedUpdate returns the group's last update, if it failed. A later change of size or labels
// replaces no node, so it does not undo a failed change of version.
func failedUpdate(group *evidence.Group) (evidence.Update, bool) {
	for i, update := range group.Updates.Value {
		if i == 0 && update.Status == "Failed" || update.Type == "VersionUpdate" {
			return update, update.Status == "Failed"
		}
	}
	return evidence.Update{}, false
}

func (p *pass) findHealthyPeers(instances []*pass) {
	p.siblings = instances
	p.healthyPeers = slices.DeleteFunc(slices.Clone(instances), func(other *pass) bool {
		return other.state != joined || other.instance.Gone() || other.template != p.template || other.launch.imageID != p.launch.imageID
	})
}

// dropRefutedByPeers drops the next launch's faults that its healthy peers refute. The account changes under
// running nodes, but a template version does not, so that is only what follows from the template.
func (p *pass) dropRefutedByPeers() {
	p.faults = slices.DeleteFunc(p.faults, p.peersRefute)
}

func (p *pass) peersRefute(f *fault) bool {
	stage := f.rule.stage
	ofTemplate := stage != stageLaunch && stage != stageNetwork && stage != stageAuth && !f.ofAccount
	return len(p.healthyPeers) > 0 && f.effect != degrades && ofTemplate
}

// hasReadyLinuxNode looks among the instances that count. Windows nodes turn Ready with no system pod or image.
func hasReadyLinuxNode(cluster *evidence.Cluster, counts func(*evidence.Group, *evidence.Instance) bool) bool {
	return slices.ContainsFunc(cluster.Groups, func(group evidence.Group) bool {
		return group.OS != evidence.Windows && slices.ContainsFunc(group.Instances.Value, func(i evidence.Instance) bool {
			return i.Node.Value != nil && i.Node.Value.IsReady() && counts(&group, &i)
		})
	})
}
