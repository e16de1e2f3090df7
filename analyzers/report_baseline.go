package analyzers

import (
	"cmp"
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// Compare marks each finding new or standing against an earlier report, and lists that report's
// findings that are gone: as resolved, or as unverified where this run could not look.
func (r *Report) Compare(baseline *Report) {
	r.Compared = true
	r.Resolved = nil
	r.Unverified = nil
	earlier := slices.Concat(baseline.Findings, baseline.Unverified)
	was := make(map[string]Severity, len(earlier))
	for _, finding := range earlier {
		was[finding.Fingerprint] = finding.Severity
	}
	present := map[string]bool{}
	for i, finding := range r.Findings {
		r.Findings[i].Baseline = "new"
		present[finding.Fingerprint] = true
		// A warning that has become an error is news.
		if severity, known := was[finding.Fingerprint]; known && severity.rank() <= finding.Severity.rank() {
			r.Findings[i].Baseline = "standing"
		}
	}
	for _, finding := range r.Suppressed {
		present[finding.Fingerprint] = true
	}
	groups := map[Scope]*Group{}
	clusters := map[Scope]bool{}
	for i, group := range r.Groups {
		groups[group.Scope] = &r.Groups[i]
		clusters[Scope{group.Account, group.Region, group.Cluster, ""}] = true
	}
	for _, finding := range earlier {
		switch group := groups[finding.Scope]; {
		case present[finding.Fingerprint]:
		case r.hidden(finding.Scope, group == nil) || (group != nil && !r.lookedFor(finding, group)):
			finding.Baseline = "unverified"
			r.Unverified = append(r.Unverified, finding)
		// A cluster that this run does not cover is neither here nor there.
		case clusters[Scope{finding.Account, finding.Region, finding.Cluster, ""}]:
			finding.Baseline = "resolved"
			r.Resolved = append(r.Resolved, finding)
		}
	}
	r.keepUnexplainedStanding(groups)
}

// keepUnexplainedStanding keeps a failure from being new only because its known cause could not be read this time.
func (r *Report) keepUnexplainedStanding(groups map[Scope]*Group) {
	unread := map[Scope]bool{}
	for _, finding := range r.Unverified {
		group := groups[finding.Scope]
		unread[finding.Scope] = unread[finding.Scope] || (finding.Severity == Error && group != nil && len(group.Unproven) > 0)
	}
	for i, finding := range r.Findings {
		if rule := ruleByID(finding.Rule); unread[finding.Scope] && rule != nil && rule.fallback != specific {
			r.Findings[i].Baseline = "standing"
		}
	}
}

// lookedFor says whether this run would have seen an earlier finding, were it still there.
func (r *Report) lookedFor(finding Finding, group *Group) bool {
	at := slices.IndexFunc(group.Ladder, func(rung Rung) bool { return rung.Stage == finding.Stage })
	passed := at >= 0 && (group.Ladder[at].Status == rungPassed || group.Ladder[at].Status == rungWarning)
	unchecked := slices.Contains(group.Unchecked, finding.Rule)
	if r.Purpose == string(evidence.Files) && finding.Confidence == confirmed.String() && len(group.Instances) > 0 {
		// What a log showed is gone only where a log shows the node past that point.
		return passed
	}
	if finding.Confidence == confirmed.String() && len(finding.Instances) > 0 && len(group.Instances) > 0 && !passed {
		return false
	}
	return !unchecked && (passed || len(group.Unproven) == 0)
}

// hidden says whether a gap keeps the group from view. Any gap may hide a group that is not listed.
func (r *Report) hidden(scope Scope, unlisted bool) bool {
	return slices.ContainsFunc(r.Gaps, func(gap Gap) bool { return (gap.Essential || unlisted) && gap.covers(scope) })
}

// covers says whether each part that the scope states is the other's.
func (s Scope) covers(other Scope) bool {
	return Scope{cmp.Or(s.Account, other.Account), cmp.Or(s.Region, other.Region), cmp.Or(s.Cluster, other.Cluster), cmp.Or(s.Group, other.Group)} == other
}

// Suppress moves aside each finding for which reason gives one, along with its consequences, and
// gives the verdicts anew.
func (r *Report) Suppress(reason func(Finding) string) {
	reasons := map[string]string{}
	kept := map[Scope][]Finding{}
	lost := map[Scope]bool{}
	r.Findings = slices.DeleteFunc(r.Findings, func(finding Finding) bool {
		finding.SuppressedBecause = cmp.Or(reason(finding), reasons[finding.CausedBy])
		if finding.SuppressedBecause == "" {
			kept[finding.Scope] = append(kept[finding.Scope], finding)
			return false
		}
		reasons[finding.Fingerprint] = finding.SuppressedBecause
		lost[finding.Scope] = true
		r.Suppressed = append(r.Suppressed, finding)
		return true
	})
	for i := range r.Groups {
		group := &r.Groups[i]
		if !lost[group.Scope] {
			continue
		}
		// An audit asks about the next node. Any other question is about these, and no suppression makes them join.
		notJoined := slices.ContainsFunc(group.Instances, func(i Instance) bool { return i.State != string(joined) && !i.Terminated })
		if r.Purpose != string(evidence.Audit) && notJoined {
			group.Unproven = appendNew(group.Unproven, notShown)
		}
		if r.hidden(group.Scope, false) {
			group.Unproven = appendNew(group.Unproven, hiddenByGap)
		}
		if group.Verdict = decide(*group, kept[group.Scope]); group.Verdict != Broken {
			group.Outcome = ""
		}
	}
	r.conclude()
}
