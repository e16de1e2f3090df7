package report

import (
	"bytes"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"eksjoin-doctor/analyzers"
)

// The few parts of SARIF 2.1.0 that a report fills.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver sarifDriver `json:"driver"`
		} `json:"tool"`
		Invocations []sarifInvocation `json:"invocations"`
		Results     []sarifResult     `json:"results"`
	}
	sarifDriver struct {
		Name    string      `json:"name"`
		Version string      `json:"version,omitempty"`
		Rules   []sarifRule `json:"rules"`
	}
	sarifRule struct {
		ID      string    `json:"id"`
		Short   sarifText `json:"shortDescription"`
		Full    sarifText `json:"fullDescription"`
		Help    sarifText `json:"help"`
		HelpURI string    `json:"helpUri,omitempty"`
	}
	sarifText struct {
		Text string `json:"text"`
	}
	sarifInvocation struct {
		Successful    bool                `json:"executionSuccessful"`
		Notifications []sarifNotification `json:"toolExecutionNotifications,omitempty"`
	}
	sarifNotification struct {
		Level   string    `json:"level"`
		Message sarifText `json:"message"`
	}
	sarifResult struct {
		RuleID        string             `json:"ruleId"`
		Level         string             `json:"level"`
		Message       sarifText          `json:"message"`
		Locations     []sarifLocation    `json:"locations"`
		Fingerprints  map[string]string  `json:"partialFingerprints"`
		BaselineState string             `json:"baselineState,omitempty"`
		Suppressions  []sarifSuppression `json:"suppressions,omitempty"`
	}
	sarifSuppression struct {
		Kind          string `json:"kind"`
		Justification string `json:"justification"`
	}
	sarifLocation struct {
		Physical struct {
			Artifact struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region struct {
				StartLine int `json:"startLine"`
			} `json:"region"`
		} `json:"physicalLocation"`
		Logical []sarifName `json:"logicalLocations"`
	}
	sarifName struct {
		Name string `json:"fullyQualifiedName"`
		Kind string `json:"kind"`
	}
)

// sarifEscapes keeps text from being read as a link in a message.
var sarifEscapes = strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`)

func writeSARIF(out *bytes.Buffer, r *analyzers.Report, options Options) error {
	run := sarifRun{Results: []sarifResult{}, Invocations: []sarifInvocation{{Successful: true}}}
	run.Tool.Driver = sarifDriver{Name: "eksjoin-doctor", Version: options.Version}
	for _, rule := range analyzers.Rules() {
		described := sarifRule{ID: rule.ID, Short: sarifText{rule.Title}, Full: sarifText{rule.Explanation}, Help: sarifText{rule.Fix}}
		if len(rule.Links) > 0 {
			described.HelpURI = rule.Links[0]
		}
		run.Tool.Driver.Rules = append(run.Tool.Driver.Rules, described)
	}
	for _, f := range slices.Concat(r.Findings, r.Suppressed) {
		run.Results = append(run.Results, sarifResultOf(r, f))
	}
	invocation := &run.Invocations[0]
	if r.Simulated {
		invocation.Notifications = append(invocation.Notifications, sarifNotification{"note", sarifText{simulatedNote}})
	}
	for _, gap := range gapLines(r) {
		invocation.Notifications = append(invocation.Notifications, sarifNotification{"warning", sarifText{sarifEscapes.Replace("Not read: " + gap.Sources + ": " + gap.Reason)}})
	}
	return encodeJSON(out, sarifLog{"https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json", "2.1.0", []sarifRun{run}})
}

func sarifResultOf(r *analyzers.Report, f analyzers.Finding) sarifResult {
	name := groupName(f.Scope, f.Address)
	if f.ChangedBy != nil {
		f.Summary += " " + f.ChangedBy.Summary
	}
	result := sarifResult{
		RuleID: f.Rule, Level: map[analyzers.Severity]string{analyzers.Error: "error", analyzers.Warning: "warning", analyzers.Info: "note"}[f.Severity],
		Message:       sarifText{sarifEscapes.Replace(name + ": " + f.Summary + " " + joinKnown("\n", f.Fix, f.Snippet, stepsAsText(f)))},
		Fingerprints:  map[string]string{"eksjoinDoctor/v1": f.Fingerprint},
		BaselineState: map[string]string{"new": "new", "standing": "unchanged"}[f.Baseline],
	}
	if f.SuppressedBecause != "" {
		result.Suppressions = []sarifSuppression{{"external", f.SuppressedBecause}}
	}
	// Code scanning wants a file for each result, so a group that has none lends its name.
	location := sarifLocation{Logical: []sarifName{{name, "resource"}}}
	path := joinKnown("/", f.Account, f.Region, name)
	line := 1
	if f.File != "" {
		path = filepath.ToSlash(f.File)
		line = f.Line
	} else if r.Purpose == "files" && len(f.Evidence) > 0 {
		path = filepath.ToSlash(f.Evidence[0].Source)
		line = max(1, f.Evidence[0].Line)
	}
	location.Physical.Artifact.URI = (&url.URL{Path: path}).String()
	location.Physical.Region.StartLine = line
	result.Locations = []sarifLocation{location}
	return result
}
