package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// This file gives the verdicts: broken, inconclusive, at-risk or healthy.

// decide gives a group its verdict. It is healthy only if the evidence proves that, and never just
// because no rule found a fault.
func decide(group Group, findings []Finding) Verdict {
	has := func(severity Severity) bool {
		return slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == severity })
	}
	switch {
	case has(Error):
		return Broken
	case len(group.Unproven) > 0, slices.ContainsFunc(findings, reportsMissingNode):
		return Inconclusive
	case has(Warning):
		return AtRisk
	}
	return Healthy
}

// reportsMissingNode says whether a finding tells only that a node is not in the cluster.
func reportsMissingNode(f Finding) bool {
	r := ruleByID(f.Rule)
	return r != nil && r.fallback == yieldsToAnyBlocker
}

// overallVerdict is the worst verdict of any group. An essential gap is an unread source that may hide a group, so
// it counts as one more group, of which nothing is proved.
func (r *Report) overallVerdict() Verdict {
	var rest Group
	if slices.ContainsFunc(r.Gaps, func(gap Gap) bool { return gap.Essential }) {
		rest.Unproven = []string{hiddenByGap}
	}
	// An audit has an answer for a cluster with no groups. Every other question is about one.
	if len(r.Groups) == 0 && r.Purpose != string(evidence.Audit) {
		rest.Unproven = []string{"No group was found."}
	}
	worst := decide(rest, nil)
	for _, group := range r.Groups {
		if group.Verdict.rank() < worst.rank() {
			worst = group.Verdict
		}
	}
	return worst
}
