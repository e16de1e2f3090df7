package main

import (
	"github.com/spf13/cobra"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/bundle"
	"eksjoin-doctor/internal/config"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/redact"
	"eksjoin-doctor/internal/watch"
)

// watchJudge gives a watcher the rules, masks and reports that diagnose uses.
type watchJudge struct {
	cmd     *cobra.Command
	sharing sharing
	// config may be nil.
	config *config.Config
	clock  watch.Clock
	// scope has no group.
	scope analyzers.Scope
}

// Causes returns the root causes that are errors. Suppressed ones come last, so that they hide no other.
func (j *watchJudge) Causes(snapshot *evidence.Snapshot) []watch.Cause {
	var causes, suppressed []watch.Cause
	for _, f := range analyzers.Analyze(snapshot).Findings {
		if f.Severity != analyzers.Error || f.CausedBy != "" {
			continue
		}
		cause := watch.Cause{Rule: f.Rule, Fingerprint: f.Fingerprint, Instances: f.Instances}
		if j.Suppressed(f.Group, cause) {
			suppressed = append(suppressed, cause)
		} else {
			causes = append(causes, cause)
		}
	}
	return append(causes, suppressed...)
}

// Suppressed says whether the configuration file suppresses a cause in this group.
func (j *watchJudge) Suppressed(group string, cause watch.Cause) bool {
	return j.reason(group, cause.Rule, cause.Fingerprint) != ""
}

// reason is the reason that a suppression gives for hiding a finding. It is empty if none does.
func (j *watchJudge) reason(group, rule, fingerprint string) string {
	if j.config == nil {
		return ""
	}
	finding := analyzers.Finding{Rule: rule, Fingerprint: fingerprint, Scope: j.scope}
	finding.Group = group
	return j.config.Reason(subjectOf(finding), j.clock.Time())
}

// Pack makes the bundle of a snapshot. It also returns the masked summary of each finding, by its fingerprint.
func (j *watchJudge) Pack(snapshot *evidence.Snapshot) ([]byte, map[string]string, error) {
	// A watcher's snapshot has one group. Its name is read here, before --redact may mask it.
	group := snapshot.Clusters[0].Groups[0].Name
	sharing := j.sharing
	sharing.bundle = "bundle.zip" // any name makes analyze mask the evidence too, and not only the report
	r := sharing.analyze(j.cmd, snapshot)
	summaries := map[string]string{}
	for _, f := range r.Findings {
		summaries[f.Fingerprint] = f.Summary
	}
	r.Suppress(func(f analyzers.Finding) string { return j.reason(group, f.Rule, f.Fingerprint) })
	reports, err := reportFiles(r)
	if err != nil {
		return nil, summaries, err
	}
	packed, err := bundle.Bytes(snapshot, toolVersion(), reports)
	return packed, summaries, err
}

// Mask masks what --redact matches.
func (j *watchJudge) Mask(text string) string {
	if len(j.sharing.patterns) == 0 {
		return text
	}
	return redact.NewPatterns(j.sharing.patterns).Mask(text)
}
