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
		for j := range cluster.Groups {
			group := &cluster.Groups[j]
			analysis := analyzeGroup(snapshot, cluster, group)
			report.Groups = append(report.Groups, analysis.describe())
			report.Findings = append(report.Findings, analysis.findings()...)
			report.addGaps(analysis.scope, group.Gaps)
			checks.add(analysis.checks())
		}
		scope := Scope{Account: cluster.Account, Region: cluster.Region, Cluster: cluster.Name}
		report.addGaps(scope, cluster.Gaps)
	}
	report.Checks = checks.list()
	report.conclude()
	return report
}

// newReport makes empty lists and not nil ones, so that the JSON has [] and never null.
func newReport() *Report {
	return &Report{
		SchemaVersion: SchemaVersion,
		Groups:        []Group{},
		Findings:      []Finding{},
		Checks:        []Check{},
		Gaps:          []Gap{},
	}
}

// addGaps adds sources that could not be read to the report, under the scope that they were read for.
func (r *Report) addGaps(scope Scope, gaps []evidence.Gap) {
	for _, gap := range gaps {
		where := scope
		where.Account = cmp.Or(gap.Account, scope.Account)
		where.Region = cmp.Or(gap.Region, scope.Region)
		r.Gaps = append(r.Gaps, Gap{
			Scope:      where,
			Source:     gap.Source,
			Reason:     gap.Reason,
			Permission: gap.Permission,
			Hint:       gap.Hint,
			Essential:  gap.Essential,
		})
	}
}

// rank is 0 for the worst verdict.
func (v Verdict) rank() int { return slices.Index([]Verdict{Broken, Inconclusive, AtRisk, Healthy}, v) }

// compare sorts scopes by account, region, cluster and group.
func (s Scope) compare(other Scope) int {
	return cmp.Or(
		cmp.Compare(s.Account, other.Account),
		cmp.Compare(s.Region, other.Region),
		cmp.Compare(s.Cluster, other.Cluster),
		cmp.Compare(s.Group, other.Group),
	)
}

// conclude puts the worst groups and their findings first, and gives the verdict.
func (r *Report) conclude() {
	slices.SortStableFunc(r.Groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(a.Verdict.rank(), b.Verdict.rank()), a.compare(b.Scope))
	})
	position := make(map[Scope]int, len(r.Groups))
	// Going backward gives a scope that is listed twice its first position.
	for i, group := range slices.Backward(r.Groups) {
		position[group.Scope] = i
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int {
		return cmp.Compare(position[a.Scope], position[b.Scope])
	})
	slices.SortStableFunc(r.Gaps, func(a, b Gap) int { return a.compare(b.Scope) })
	r.Verdict = r.overallVerdict()
}
