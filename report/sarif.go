package report

import (
	"bytes"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/lists"
)

// sarifEscapes keeps text from being read as a link in a message.
var sarifEscapes = strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`)

// writeSARIF writes the report as SARIF, the format that code scanning reads. Each finding is a result.
func writeSARIF(out *bytes.Buffer, r *analyzers.Report, options Options) error {
	run := sarifRun{
		Results:     []sarifResult{},
		Invocations: []sarifInvocation{{Successful: true, Notifications: sarifNotifications(r)}},
	}
	run.Tool.Driver = sarifDriver{
		Name:    "eksjoin-doctor",
		Version: options.Version,
		Rules:   lists.Convert(analyzers.Rules(), sarifRuleOf),
	}
	for _, f := range slices.Concat(r.Findings, r.Suppressed) {
		run.Results = append(run.Results, sarifResultOf(r, f))
	}
	return encodeJSON(out, sarifLog{Schema: sarifSchemaURL, Version: "2.1.0", Runs: []sarifRun{run}})
}

func sarifRuleOf(rule analyzers.Rule) sarifRule {
	described := sarifRule{
		ID:    rule.ID,
		Short: sarifText{rule.Title},
		Full:  sarifText{rule.Explanation},
		Help:  sarifText{rule.Fix},
	}
	if len(rule.Links) > 0 {
		described.HelpURI = rule.Links[0]
	}
	return described
}

// sarifNotifications says what could not be read, and whether the account was simulated.
func sarifNotifications(r *analyzers.Report) []sarifNotification {
	var notifications []sarifNotification
	if r.Simulated {
		notifications = append(notifications, sarifNotification{Level: "note", Message: sarifText{simulatedNote}})
	}
	for _, gap := range gapLines(r) {
		message := sarifEscapes.Replace("Not read: " + gap.Sources + ": " + gap.Reason)
		notifications = append(notifications, sarifNotification{Level: "warning", Message: sarifText{message}})
	}
	return notifications
}

var (
	sarifLevels = map[analyzers.Severity]string{
		analyzers.Error:   "error",
		analyzers.Warning: "warning",
		analyzers.Info:    "note",
	}
	sarifBaselineStates = map[string]string{"new": "new", "standing": "unchanged"}
)

func sarifResultOf(r *analyzers.Report, f analyzers.Finding) sarifResult {
	message := groupName(f.Scope, f.Address) + ": " + f.Summary
	if f.ChangedBy != nil {
		message += " " + f.ChangedBy.Summary
	}
	message += " " + joinKnown("\n", f.Fix, f.Snippet, stepsAsText(f))
	result := sarifResult{
		RuleID:        f.Rule,
		Level:         sarifLevels[f.Severity],
		Message:       sarifText{sarifEscapes.Replace(message)},
		Locations:     []sarifLocation{sarifLocationOf(r, f)},
		Fingerprints:  map[string]string{"eksjoinDoctor/v1": f.Fingerprint},
		BaselineState: sarifBaselineStates[f.Baseline],
	}
	if f.SuppressedBecause != "" {
		result.Suppressions = []sarifSuppression{{Kind: "external", Justification: f.SuppressedBecause}}
	}
	return result
}

// sarifLocationOf places a finding in a file. Code scanning needs one for each result, so a finding in an
// account gets its group's name as the path.
func sarifLocationOf(r *analyzers.Report, f analyzers.Finding) sarifLocation {
	name := groupName(f.Scope, f.Address)
	path := joinKnown("/", f.Account, f.Region, name)
	line := 1
	if f.File != "" {
		path = filepath.ToSlash(f.File)
		line = f.Line
	} else if r.Purpose == "files" && len(f.Evidence) > 0 {
		path = filepath.ToSlash(f.Evidence[0].Source)
		line = max(1, f.Evidence[0].Line)
	}
	location := sarifLocation{Logical: []sarifName{{Name: name, Kind: "resource"}}}
	location.Physical.Artifact.URI = (&url.URL{Path: path}).String()
	location.Physical.Region.StartLine = line
	return location
}
