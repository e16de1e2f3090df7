package analyzers

import (
	"cmp"
	"slices"
	"time"

	"eksjoin-doctor/internal/evidence"
)

// hasGroupFacts says whether the evidence holds what only the pass of the next launch judges.
func hasGroupFacts(cluster *evidence.Cluster, group *evidence.Group) bool {
	return group.Status != "" || group.Issues.Known || group.Activities.Known || cluster.Authenticator.Known ||
		cluster.Kubernetes.AWSAuth.Known || len(group.Conditions)+len(group.CapacityErrors)+len(group.PendingCSRs) > 0
}

// age is how long something has stood: by the snapshot's time, or else as far as a file shows it.
func age(snapshot *evidence.Snapshot, since time.Time, shown evidence.Fact[time.Duration]) (time.Duration, bool) {
	if snapshot.TakenAt.IsZero() || since.IsZero() {
		return shown.Get()
	}
	return snapshot.TakenAt.Sub(since), true
}

// isRecent says whether a condition is known to have stood for less than the limit.
func isRecent(snapshot *evidence.Snapshot, c evidence.Condition, limit time.Duration) bool {
	lasted, known := age(snapshot, c.Since, c.Lasted)
	return known && lasted < limit
}

// subjectsIn lists a group's nodes. Where one file holds the logs of several, each is paired with its Node.
func subjectsIn(snapshot *evidence.Snapshot, group *evidence.Group) []subject {
	var all []subject
	byHost := map[string]int{}
	for i := range group.Instances.Value {
		for _, s := range subjectsOf(snapshot, &group.Instances.Value[i]) {
			if at, found := byHost[s.journal.Host]; found {
				paired := *all[at].instance
				paired.Logs = s.instance.Logs
				paired.Machine = s.instance.Machine
				all[at] = subject{&paired, s.journal}
				continue
			}
			if s.instance.Node.Known {
				for _, name := range s.instance.Names() {
					byHost[name] = len(all)
				}
			}
			all = append(all, s)
		}
	}
	return all
}

// showsFailedLaunch says whether a group's status holds a failure that nothing later has overcome.
func showsFailedLaunch(p *pass) bool {
	return p.isNext() && slices.ContainsFunc(p.launchFailures(), func(said statement) bool { return !said.isOver })
}

// statusSteps says what to collect for a node of which there is only a status.
func statusSteps(p *pass) []Suspect {
	if p.isNext() || !p.instance.Node.Known || !p.logs.Empty() {
		return offlineSteps(p)
	}
	next, run := askAccount(p)
	node := p.node()
	if node == nil {
		why := p.instance.ID + " has no Node, and its status does not say why."
		return []Suspect{{Stage: stageRegister.String(), Why: why, Next: next, Command: run}}
	}
	if node.Ready.Message != "" {
		return []Suspect{{Stage: stageReady.String(), Why: "kubelet's log says more than its Node.", Next: giveToAnalyze,
			Command: unitLogCommand(p.os, "kubelet")}}
	}
	return []Suspect{{
		Stage: stageReady.String(), Why: "Nothing shows that " + nodeLabel(node) + " is Ready, or why it is not.",
		Next:    "Give analyze the Node's conditions and events.",
		Command: command("kubectl", "describe", "node", cmp.Or(node.Name, "NAME")),
	}}
}

func nodeLabel(node *evidence.Node) string { return cmp.Or(node.Name, "the node") }
