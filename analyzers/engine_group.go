package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// groupAnalysis is the analysis of one node group. The rules run once for each instance, and once
// for the instance that the group would launch next. Each such run is a pass.
type groupAnalysis struct {
	snapshot *evidence.Snapshot
	cluster  *evidence.Cluster
	group    *evidence.Group
	scope    Scope
	// instances holds one pass for each instance.
	instances []*pass
	// passes holds all passes. The one for the next launch, if there is one, comes last.
	passes []*pass
	// causes holds the faults of all passes, merged, with the root cause first.
	causes []*cause
}

// analyzeGroup runs the rules on a group, and merges what they find into findings with fixes.
func analyzeGroup(snapshot *evidence.Snapshot, cluster *evidence.Cluster, group *evidence.Group) *groupAnalysis {
	scope := Scope{Account: cluster.Account, Region: cluster.Region, Cluster: cluster.Name, Group: group.Name}
	a := &groupAnalysis{snapshot: snapshot, cluster: cluster, group: group, scope: scope}
	cache := newGroupCache()
	for _, node := range nodesOf(snapshot, group) {
		p := newPass(snapshot, cluster, group, node, cache)
		runRules(p)
		decideState(p)
		flagNeverJoined(p)
		a.instances = append(a.instances, p)
	}
	// Each of these three helpers returns one pass or none.
	a.passes = slices.Concat(a.groupStatusPass(cache), a.instances, a.rolledBackPass(cache), a.nextLaunchPass(cache))
	dropExplained(a.passes)
	a.causes = mergeFaults(scope, group.Address, a.passes)
	a.addSteps()
	a.addChangedBy()
	for _, c := range a.causes {
		placeInSource(&c.Finding, cluster, group)
	}
	return a
}

// nextLaunchPass judges the instance that the group would launch next. It returns nothing for the
// files of a node, because they describe that node and no group.
func (a *groupAnalysis) nextLaunchPass(cache *groupCache) []*pass {
	if a.snapshot.Purpose == evidence.Files && len(a.instances) > 0 {
		return nil
	}
	next := newPass(a.snapshot, a.cluster, a.group, nodeLogs{}, cache)
	findHealthyPeers(next, a.instances)
	runRules(next)
	dropRefutedByPeers(next)
	return []*pass{next}
}

// lastPass is the pass for the next launch. For the files of a node, it is that node's pass.
func (a *groupAnalysis) lastPass() *pass { return a.passes[len(a.passes)-1] }

// groupStatusPass judges the group's status, where files hold both that and the logs of one of its
// nodes. It returns nothing otherwise.
func (a *groupAnalysis) groupStatusPass(cache *groupCache) []*pass {
	if a.snapshot.Purpose != evidence.Files || len(a.instances) == 0 || !hasGroupFacts(a.cluster, a.group) {
		return nil
	}
	group := *a.group
	group.UserTemplate = nil // the node's pass has judged the user data
	p := newPass(a.snapshot, a.cluster, &group, nodeLogs{}, cache)
	findHealthyPeers(p, a.instances)
	runRules(p)
	return []*pass{p}
}

// rolledBackPass judges the template version that a failed update tried, because its instances may
// be gone. It returns nothing if no update failed.
func (a *groupAnalysis) rolledBackPass(cache *groupCache) []*pass {
	template := triedTemplate(a.group)
	if template == nil || a.snapshot.Purpose != evidence.Diagnose {
		return nil
	}
	tried := *a.group
	tried.UserTemplate = template
	tried.NextTemplate = nil
	p := newPass(a.snapshot, a.cluster, &tried, nodeLogs{}, cache)
	runRules(p)
	return []*pass{p}
}

// isLive says whether the snapshot was taken from an account.
func (a *groupAnalysis) isLive() bool {
	return a.snapshot.Purpose == evidence.Diagnose || a.snapshot.Purpose == evidence.Audit
}

// count is the number of instances for which the test holds.
func (a *groupAnalysis) count(test func(*pass) bool) int {
	return len(lists.Keep(a.instances, test))
}

// isAlive says whether a pass is about an instance that has not been terminated.
func isAlive(p *pass) bool { return !p.instance.Gone() }

// hasRootError says whether the first finding is an error.
func (a *groupAnalysis) hasRootError() bool {
	return len(a.causes) > 0 && a.causes[0].Severity == Error
}

func (a *groupAnalysis) findings() []Finding {
	findings := make([]Finding, len(a.causes))
	for i, c := range a.causes {
		findings[i] = c.Finding
	}
	return findings
}

// runRules runs the fallback rules last, so that they can see what the other rules have found.
func runRules(p *pass) {
	for _, r := range rules {
		if r.fallback == notFallback {
			runRule(p, r)
		}
	}
	for _, r := range rules {
		if r.fallback != notFallback {
			runRule(p, r)
		}
	}
	dropEchoes(p)
}

// runRule tries each of the rule's three ways to find a fault: user data, configuration and logs.
func runRule(p *pass, r *rule) {
	p.rule = r
	if r.readsUserData() {
		reviewPlan(p)
	}
	if r.check != nil {
		r.check(p)
	}
	readsOnlyLogs := r.check == nil && !r.readsUserData() && len(r.signatures) > 0
	if !p.logs.Empty() {
		matchSignatures(p)
	} else if readsOnlyLogs {
		p.skipWithout("the node's logs")
	}
}
