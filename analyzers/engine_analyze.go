// Package analyzers turns a snapshot into findings, their causal order and a verdict. It does no
// I/O and reads no clock, so a saved snapshot always gives the same report.
package analyzers

import (
	"cmp"
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// Analyze runs every rule on every group of the snapshot.
func Analyze(snapshot *evidence.Snapshot) *Report {
	report := newReport()
	report.Purpose = string(snapshot.Purpose)
	report.TakenAt = snapshot.TakenAt
	report.Simulated = snapshot.Simulated
	report.addGaps(Scope{}, snapshot.Gaps)
	checks := checklist{}
	for i := range snapshot.Clusters {
		cluster := &snapshot.Clusters[i]
		scope := Scope{Account: cluster.Account, Region: cluster.Region, Cluster: cluster.Name}
		for j := range cluster.Groups {
			group := &cluster.Groups[j]
			scope.Group = group.Name
			analysis := analyzeGroup(snapshot, cluster, group, scope)
			report.Groups = append(report.Groups, analysis.describe())
			report.Findings = append(report.Findings, analysis.findings()...)
			report.addGaps(scope, group.Gaps)
			checks.add(analysis.checks())
		}
		scope.Group = ""
		report.addGaps(scope, cluster.Gaps)
	}
	report.Checks = checks.list()
	report.conclude()
	return report
}

// analysis is one group's passes, and what they found.
type analysis struct {
	snapshot *evidence.Snapshot
	cluster  *evidence.Cluster
	group    *evidence.Group
	scope    Scope
	// instances holds a pass for each instance, and passes those and the next launch's.
	instances, passes []*pass
	causes            []*cause
}

func analyzeGroup(snapshot *evidence.Snapshot, cluster *evidence.Cluster, group *evidence.Group, scope Scope) *analysis {
	a := &analysis{snapshot: snapshot, cluster: cluster, group: group, scope: scope}
	cache := newShared()
	for _, node := range subjectsIn(snapshot, group) {
		p := newPass(snapshot, cluster, group, node, cache)
		p.runRules()
		p.decideState()
		flagNeverJoined(p)
		a.instances = append(a.instances, p)
	}
	a.passes = slices.Clone(a.instances)
	// Files describe one node, which is no group's next.
	if snapshot.Purpose != evidence.Files || len(a.instances) == 0 {
		next := newPass(snapshot, cluster, group, subject{}, cache)
		next.findHealthyPeers(a.instances)
		next.runRules()
		next.dropRefutedByPeers()
		a.passes = append(a.passes, next)
	}
	a.passes = slices.Insert(a.passes, len(a.instances), a.rolledBack(cache)...)
	a.passes = append(a.statusBesideLogs(cache), a.passes...)
	dropExplained(a.passes)
	a.causes = mergeFaults(scope, group.Address, a.passes)
	a.addSteps()
	a.nameChanger()
	for _, c := range a.causes {
		a.placeInSource(&c.Finding)
	}
	return a
}

// statusBesideLogs judges what files say of the whole group, where they also hold one of its nodes.
func (a *analysis) statusBesideLogs(cache *shared) []*pass {
	group := *a.group
	if a.snapshot.Purpose != evidence.Files || len(a.instances) == 0 || !hasGroupFacts(a.cluster, a.group) {
		return nil
	}
	group.Own = nil // the node's pass has judged the user data
	p := newPass(a.snapshot, a.cluster, &group, subject{}, cache)
	p.findHealthyPeers(a.instances)
	p.runRules()
	return []*pass{p}
}

// rolledBack judges the template version that a failed update tried, whose instances may be gone.
func (a *analysis) rolledBack(cache *shared) []*pass {
	template := triedTemplate(a.group)
	if template == nil || a.snapshot.Purpose != evidence.Diagnose {
		return nil
	}
	tried := *a.group
	tried.Own = template
	tried.Next = nil
	p := newPass(a.snapshot, a.cluster, &tried, subject{}, cache)
	p.runRules()
	return []*pass{p}
}

func (p *pass) runRules() {
	for _, fallbacks := range []bool{false, true} {
		for _, p.rule = range rules {
			if (p.rule.fallback != specific) == fallbacks {
				p.runRule()
			}
		}
	}
	p.dropEchoes()
}

func (p *pass) runRule() {
	r := p.rule
	if r.readsPlan() {
		p.reviewPlan()
	}
	if r.check != nil {
		r.check(p)
	} else if !r.readsPlan() && p.logs.Empty() && len(r.signatures) > 0 {
		p.skip("the node's logs")
	}
	if !p.logs.Empty() {
		p.matchSignatures()
	}
}

func newReport() *Report {
	return &Report{SchemaVersion: SchemaVersion, Groups: []Group{}, Findings: []Finding{}, Checks: []Check{}, Gaps: []Gap{}}
}

func (r *Report) addGaps(scope Scope, gaps []evidence.Gap) {
	for _, gap := range gaps {
		where := scope
		where.Account = cmp.Or(gap.Account, scope.Account)
		where.Region = cmp.Or(gap.Region, scope.Region)
		r.Gaps = append(r.Gaps, Gap{where, gap.Source, gap.Reason, gap.Permission, gap.Hint, gap.Essential})
	}
}

func (v Verdict) rank() int { return slices.Index([]Verdict{Broken, Inconclusive, AtRisk, Healthy}, v) }

func (s Scope) compare(other Scope) int {
	return cmp.Or(cmp.Compare(s.Account, other.Account), cmp.Compare(s.Region, other.Region), cmp.Compare(s.Cluster, other.Cluster), cmp.Compare(s.Group, other.Group))
}

// conclude puts the worst groups and their findings first, and gives the verdict.
func (r *Report) conclude() {
	slices.SortStableFunc(r.Groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(a.Verdict.rank(), b.Verdict.rank()), a.compare(b.Scope))
	})
	position := make(map[Scope]int, len(r.Groups))
	for i, group := range slices.Backward(r.Groups) {
		position[group.Scope] = i
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return cmp.Compare(position[a.Scope], position[b.Scope]) })
	slices.SortStableFunc(r.Gaps, func(a, b Gap) int { return a.compare(b.Scope) })
	r.Verdict = r.overall()
}
