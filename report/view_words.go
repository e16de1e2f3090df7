package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/printable"
)

// The files named view_ hold the words and layouts that the text, Markdown and HTML reports share. This
// one has the short phrases about a group and a finding.

const (
	secondUTC     = "2006-01-02 15:04:05 UTC"
	simulatedNote = "Simulated account: nothing here was read from AWS."
)

// marked splits the text of some evidence into the part before the one to blame, that part, and the rest.
func marked(e analyzers.Evidence) (before, blamed, after string) {
	if e.Length <= 0 || e.Offset < 0 || e.Offset >= len(e.Text) {
		return printable.Line(e.Text), "", ""
	}
	end := e.Offset + min(e.Length, len(e.Text)-e.Offset)
	return printable.Line(e.Text[:e.Offset]), printable.Line(e.Text[e.Offset:end]), printable.Line(e.Text[end:])
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// joinKnown joins the parts that are not empty.
func joinKnown(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

// groupName is a group's address in its source code, or else "cluster/group". Logs alone have neither.
func groupName(scope analyzers.Scope, address string) string {
	return cmp.Or(address, joinKnown("/", scope.Cluster, scope.Group), "node")
}

var groupTypes = map[string]string{
	"managed-custom-ami":   "managed · custom AMI",
	"karpenter":            "Karpenter",
	"karpenter-custom-ami": "Karpenter · custom AMI",
	"auto-mode":            "Auto Mode",
}

// headline is the group's kind, and how its nodes fare.
func headline(r *analyzers.Report, g analyzers.Group) string {
	return joinKnown(" · ", kindOf(g), nodeSummary(r, g))
}

// nodeSummary says how many of the group's nodes have joined, and what the root cause did to them.
func nodeSummary(r *analyzers.Report, g analyzers.Group) string {
	return joinKnown(", ", nodeCount(r, g), g.Outcome)
}

// kindOf says what type of group it is and what it runs, with its status if that is unusual.
func kindOf(g analyzers.Group) string {
	status := g.Status
	if status == "ACTIVE" {
		status = ""
	}
	return joinKnown(" · ", cmp.Or(groupTypes[g.Type], g.Type), g.OS, status)
}

// nodeCount counts a group's instances by their state, as in "1 of 3 joined, 2 not ready".
func nodeCount(r *analyzers.Report, g analyzers.Group) string {
	if (r.Purpose == "files" && len(g.Instances) < 2) || r.Purpose == "preflight" {
		if len(g.Instances) == 1 && g.Instances[0].State != "unknown" {
			return strings.ReplaceAll(g.Instances[0].State, "-", " ")
		}
		return ""
	}
	if g.InstancesUnknown {
		return "instances not read"
	}
	states := map[string]int{}
	running := 0
	for _, instance := range g.Instances {
		if instance.Terminated {
			states["terminated"]++
		} else {
			states[instance.State]++
			running++
		}
	}
	var parts []string
	switch {
	case running == 0:
		parts = []string{"no instances"}
	case states["unknown"] == running:
		parts = []string{counted(running, "instance") + ", state unknown"}
		states["unknown"] = 0
	default:
		parts = []string{fmt.Sprintf("%d of %d joined", states["joined"], running)}
	}
	for _, state := range []string{"not-ready", "joining", "unknown", "terminated"} {
		if states[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", states[state], strings.ReplaceAll(state, "-", " ")))
		}
	}
	if g.Desired != nil && *g.Desired > running {
		parts = append(parts, fmt.Sprintf("%d wanted", *g.Desired))
	}
	return strings.Join(parts, ", ")
}

// certainty says how a finding is known, and where it holds.
func certainty(r *analyzers.Report, f analyzers.Finding) string {
	where := ""
	switch n := len(f.Instances); {
	case f.ConfirmedOn > 0 && f.ConfirmedOn < n:
		where = fmt.Sprintf(" on %s, and predicted for %d more", counted(f.ConfirmedOn, "instance"), n-f.ConfirmedOn)
	case f.ConfirmedOn > 0 && n == 1:
		where = " on " + f.Instances[0]
	case f.ConfirmedOn > 0:
		where = " on " + counted(n, "instance")
	case n > 0:
		where = " for " + counted(n, "instance")
	case f.Confidence != "confirmed" && (r.Purpose == "diagnose" || r.Purpose == "audit"):
		where = " for the next launch"
	case f.Confidence == "predicted":
		where = " from the configuration"
	case f.Confidence == "confirmed":
		where = " by the evidence below"
	case f.Confidence == "possible" && f.Detail == "":
		where = ", but not proved"
	}
	return joinKnown("; ", f.Baseline, f.Confidence+where, f.Detail)
}

// verdictLine is the sentence that explains a group's verdict. It is empty if the findings do that.
func verdictLine(r *analyzers.Report, g analyzers.Group) string {
	inGroup := func(f analyzers.Finding) bool { return f.Scope == g.Scope }
	switch {
	case g.Verdict == analyzers.Broken:
		return ""
	case slices.ContainsFunc(r.Suppressed, inGroup):
		return "A fault was found, but the configuration file suppresses it."
	case g.Verdict == analyzers.Inconclusive && slices.ContainsFunc(r.Findings, inGroup):
		return joinKnown(" ", "No cause is certain.", strings.Join(g.Unproven, " "))
	case g.Verdict == analyzers.Inconclusive:
		return joinKnown(" ", "No cause was found.", strings.Join(g.Unproven, " "))
	case g.Verdict != analyzers.Healthy:
		return ""
	case r.Purpose == "files" && len(g.Instances) == 0 && g.Status == "ACTIVE" && len(g.Plan) == 0:
		return "EKS reports the group as ACTIVE, with no health issue."
	case r.Purpose == "preflight":
		return joinKnown(" ", "Nothing in this configuration keeps a node from joining.", coverage(g))
	case r.Purpose == "files" && len(g.Instances) == 0:
		return joinKnown(" ", "Nothing in this configuration keeps a node from joining.", notChecked(g))
	case r.Purpose == "files":
		return "The last state that the files show is Ready."
	}
	return "No fault was found."
}

// notChecked names what a configuration alone leaves open.
func notChecked(g analyzers.Group) string {
	topicOf := map[string]string{
		"launch":  "the launch template's other settings",
		"network": "the network",
		"auth":    "the role's access to the cluster",
	}
	var open []string
	for _, rung := range g.Ladder {
		if rung.Status == "unknown" && topicOf[rung.Stage] != "" {
			open = append(open, topicOf[rung.Stage])
		}
	}
	if open == nil {
		return ""
	}
	return "Not checked: " + strings.Join(open, ", ") + "."
}

// rungMarks holds the sign for each result of a stage.
var rungMarks = map[string]string{"passed": "✓", "failed": "✗", "warning": "!", "not-reached": "–", "unknown": "?"}

// origin says which line set a setting.
func origin(s analyzers.Setting) string {
	if s.Line > 0 {
		return fmt.Sprintf("%s:%d", s.Source, s.Line)
	}
	return s.Source
}

// findingLabel is a root cause's severity, or "consequence".
func findingLabel(f analyzers.Finding) string {
	if f.CausedBy != "" {
		return "consequence"
	}
	return string(f.Severity)
}

// skipReason ends the line of a rule that found nothing, if it was skipped.
func skipReason(check analyzers.Check) string {
	if check.Lacked == "" {
		return ""
	}
	return ": it needs " + check.Lacked
}
