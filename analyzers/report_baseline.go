package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// This file compares a report with an earlier one, the baseline. A finding's fingerprint is the same in both. A
// gap is a source that could not be read.

// Compare marks each finding as new or standing, against an earlier report. It also lists the earlier
// findings that are gone: as resolved, or as unverified if this run could not look for them.
func (r *Report) Compare(baseline *Report) {
	r.Compared = true
	earlier := slices.Concat(baseline.Findings, baseline.Unverified)
	groups := map[Scope]*Group{}
	for i, group := range r.Groups {
		groups[group.Scope] = &r.Groups[i]
	}
	r.markNewAndStanding(earlier)
	r.listGone(earlier, groups)
	r.keepUnexplainedStanding(groups)
}

func (r *Report) markNewAndStanding(earlier []Finding) {
	earlierSeverity := make(map[string]Severity, len(earlier))
	for _, finding := range earlier {
		earlierSeverity[finding.Fingerprint] = finding.Severity
	}
	for i, finding := range r.Findings {
		severity, wasFound := earlierSeverity[finding.Fingerprint]
		// A warning that has become an error is new.
		isWorse := finding.Severity.rank() < severity.rank()
		if wasFound && !isWorse {
			r.Findings[i].Baseline = baselineStanding
		} else {
			r.Findings[i].Baseline = baselineNew
		}
	}
}

// listGone fills in Resolved and Unverified. An earlier finding in a cluster that this run does not
// cover is in neither.
func (r *Report) listGone(earlier []Finding, groups map[Scope]*Group) {
	r.Resolved = nil
	r.Unverified = nil
	isPresent := map[string]bool{}
	for _, finding := range slices.Concat(r.Findings, r.Suppressed) {
		isPresent[finding.Fingerprint] = true
	}
	isCovered := map[Scope]bool{}
	for scope := range groups {
		isCovered[scope.wholeCluster()] = true
	}
	for _, finding := range earlier {
		switch {
		case isPresent[finding.Fingerprint]:
			continue
		case r.couldNotLookFor(finding, groups[finding.Scope]):
			finding.Baseline = baselineUnverified
			r.Unverified = append(r.Unverified, finding)
		case isCovered[finding.wholeCluster()]:
			finding.Baseline = baselineResolved
			r.Resolved = append(r.Resolved, finding)
		}
	}
}

// keepUnexplainedStanding handles a group whose known cause could not be read this time. The failure then
// shows as a finding that names no cause, which is not new.
func (r *Report) keepUnexplainedStanding(groups map[Scope]*Group) {
	hasUnreadCause := map[Scope]bool{}
	for _, finding := range r.Unverified {
		group := groups[finding.Scope]
		if finding.Severity == Error && group != nil && len(group.Unproven) > 0 {
			hasUnreadCause[finding.Scope] = true
		}
	}
	for i, finding := range r.Findings {
		rule := ruleByID(finding.Rule)
		if hasUnreadCause[finding.Scope] && rule != nil && rule.fallback != notFallback {
			r.Findings[i].Baseline = baselineStanding
		}
	}
}

// couldNotLookFor says whether this run would have missed an earlier finding, were it still there. The
// group is nil if this run does not list it.
func (r *Report) couldNotLookFor(finding Finding, group *Group) bool {
	if group == nil {
		// Any gap may be why a group is not listed.
		return slices.ContainsFunc(r.Gaps, func(gap Gap) bool { return gap.covers(finding.Scope) })
	}
	if r.isHiddenByGap(finding.Scope) {
		return true
	}
	stagePassed := slices.ContainsFunc(group.Ladder, func(rung Rung) bool {
		return rung.Stage == finding.Stage && (rung.Status == rungPassed || rung.Status == rungWarning)
	})
	// What a node's log showed is gone only if a node is now seen to get past that stage.
	wasSeenOnNode := finding.Confidence == confirmed.String() && len(group.Instances) > 0
	if wasSeenOnNode && r.Purpose == string(evidence.Files) {
		return !stagePassed
	}
	if wasSeenOnNode && len(finding.Instances) > 0 && !stagePassed {
		return true
	}
	return slices.Contains(group.Unchecked, finding.Rule) || (!stagePassed && len(group.Unproven) > 0)
}

// isHiddenByGap says whether something could not be read without which the group cannot be judged.
func (r *Report) isHiddenByGap(group Scope) bool {
	return slices.ContainsFunc(r.Gaps, func(gap Gap) bool { return gap.Essential && gap.covers(group) })
}

// covers says whether the other scope lies within this one. An empty part stands for all.
func (s Scope) covers(other Scope) bool {
	within := func(part, otherPart string) bool { return part == "" || part == otherPart }
	return within(s.Account, other.Account) && within(s.Region, other.Region) &&
		within(s.Cluster, other.Cluster) && within(s.Group, other.Group)
}

func (s Scope) wholeCluster() Scope {
	s.Group = ""
	return s
}

// The values of Finding.Baseline.
const (
	baselineNew        = "new"
	baselineStanding   = "standing"
	baselineResolved   = "resolved"
	baselineUnverified = "unverified"
)
