package analyzers

import (
	"cmp"
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// This file applies the suppressions of the user's configuration file to a report.

// Suppress moves each finding for which reason returns a text to the list of suppressed ones, along with
// its consequences. It then gives the verdicts again.
func (r *Report) Suppress(reason func(Finding) string) {
	reasonByFingerprint := map[string]string{}
	remaining := map[Scope][]Finding{}
	hasSuppressed := map[Scope]bool{}
	// A cause comes before its consequences, so its reason is known by the time that they need it.
	r.Findings = slices.DeleteFunc(r.Findings, func(finding Finding) bool {
		finding.SuppressedBecause = cmp.Or(reason(finding), reasonByFingerprint[finding.CausedBy])
		if finding.SuppressedBecause == "" {
			remaining[finding.Scope] = append(remaining[finding.Scope], finding)
			return false
		}
		reasonByFingerprint[finding.Fingerprint] = finding.SuppressedBecause
		hasSuppressed[finding.Scope] = true
		r.Suppressed = append(r.Suppressed, finding)
		return true
	})
	for i, group := range r.Groups {
		if hasSuppressed[group.Scope] {
			r.decideAgain(&r.Groups[i], remaining[group.Scope])
		}
	}
	r.conclude()
}

// decideAgain gives a group its verdict from the findings that are left. Hiding a finding does not make
// nodes join, so the group is not healthy while they are missing. An audit asks only about the next node.
func (r *Report) decideAgain(group *Group, findings []Finding) {
	isMissing := func(instance Instance) bool { return instance.State != string(joined) && !instance.Terminated }
	if r.Purpose != string(evidence.Audit) && slices.ContainsFunc(group.Instances, isMissing) {
		group.Unproven = appendNew(group.Unproven, notShown)
	}
	if r.isHiddenByGap(group.Scope) {
		group.Unproven = appendNew(group.Unproven, hiddenByGap)
	}
	group.Verdict = decide(*group, findings)
	if group.Verdict != Broken {
		group.Outcome = ""
	}
}
