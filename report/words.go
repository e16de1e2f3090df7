package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/printable"
)

// The words here are shared by text, Markdown and HTML.

const (
	secondUTC     = "2006-01-02 15:04:05 UTC"
	simulatedNote = "Simulated account: nothing here was read from AWS."
)

// marked splits cited text around the part to blame.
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

func joinKnown(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}

func groupName(scope analyzers.Scope, address string) string {
	return cmp.Or(address, joinKnown("/", scope.Cluster, scope.Group), "node")
}

var groupTypes = map[string]string{
	"managed-custom-ami": "managed · custom AMI", "karpenter": "Karpenter", "karpenter-custom-ami": "Karpenter · custom AMI", "auto-mode": "Auto Mode",
}

// headline is the group's kind, and how its nodes fare.
func headline(r *analyzers.Report, g analyzers.Group) string {
	return joinKnown(" · ", kindOf(g), fate(r, g))
}

func fate(r *analyzers.Report, g analyzers.Group) string {
	return joinKnown(", ", nodeCount(r, g), g.Outcome)
}

func kindOf(g analyzers.Group) string {
	status := g.Status
	if status == "ACTIVE" {
		status = ""
	}
	return joinKnown(" · ", cmp.Or(groupTypes[g.Type], g.Type), g.OS, status)
}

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

// sureness says how a finding is known, and where it holds.
func sureness(r *analyzers.Report, f analyzers.Finding) string {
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
	case f.Confidence == "confirmed" && r.Purpose == "files":
		where = " by the log"
	}
	return joinKnown("; ", f.Baseline, f.Confidence+where, f.Detail)
}

// verdictLine closes a group that has no error to speak for it.
func verdictLine(r *analyzers.Report, g analyzers.Group) string {
	inGroup := func(f analyzers.Finding) bool { return f.Scope == g.Scope }
	switch {
	case g.Verdict == analyzers.Broken:
		return ""
	case slices.ContainsFunc(r.Suppressed, inGroup):
		return "A fault was found, and the configuration file suppresses it."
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
	subjects := map[string]string{"launch": "the launch template's other settings", "network": "the network", "auth": "the role's access to the cluster"}
	var open []string
	for _, rung := range g.Ladder {
		if rung.Status == "unknown" && subjects[rung.Stage] != "" {
			open = append(open, subjects[rung.Stage])
		}
	}
	if open == nil {
		return ""
	}
	return "Not checked: " + strings.Join(open, ", ") + "."
}

// tally counts the groups by verdict.
func tally(r *analyzers.Report) string {
	verdicts := map[analyzers.Verdict]int{}
	for _, g := range r.Groups {
		verdicts[g.Verdict]++
	}
	var parts []string
	for _, verdict := range []analyzers.Verdict{analyzers.Broken, analyzers.Inconclusive, analyzers.AtRisk, analyzers.Healthy} {
		if verdicts[verdict] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", verdicts[verdict], verdict))
		}
	}
	line := joinKnown(": ", counted(len(r.Groups), "group"), strings.Join(parts, ", "))
	if r.Shard != "" {
		line += " (shard " + r.Shard + ")"
	}
	return line + "."
}

func baselineTally(r *analyzers.Report) string {
	if !r.Compared {
		return ""
	}
	fresh := 0
	for _, f := range r.Findings {
		if f.Baseline == "new" {
			fresh++
		}
	}
	return fmt.Sprintf("Since the baseline: %d new, %d standing, %d resolved, %d unverified.", fresh, len(r.Findings)-fresh, len(r.Resolved), len(r.Unverified))
}

// section is a group with its findings.
type section struct {
	analyzers.Group
	Findings []analyzers.Finding
}

func sections(r *analyzers.Report) []section {
	byScope := map[analyzers.Scope][]analyzers.Finding{}
	for _, f := range r.Findings {
		byScope[f.Scope] = append(byScope[f.Scope], f)
	}
	all := make([]section, len(r.Groups))
	for i, g := range r.Groups {
		all[i] = section{g, byScope[g.Scope]}
	}
	return all
}

// isFleet says whether the report opens with a table of groups.
func isFleet(r *analyzers.Report) bool { return len(r.Groups) != 1 || r.Purpose == "audit" }

// detailed says whether a group gets a section of its own.
func (s section) detailed(r *analyzers.Report) bool {
	return !isFleet(r) || s.Verdict != analyzers.Healthy || len(s.Plan) > 0
}

// fleetTable has a heading, and a row for each of these groups.
func fleetTable(r *analyzers.Report, groups []section) [][]string {
	accounts := slices.ContainsFunc(r.Groups, func(g analyzers.Group) bool { return g.Account != r.Groups[0].Account })
	regions := slices.ContainsFunc(r.Groups, func(g analyzers.Group) bool { return g.Region != r.Groups[0].Region })
	rows := [][]string{{"verdict", "account", "region", "group", "joined", "first finding"}}
	for _, s := range groups {
		first := ""
		if len(s.Findings) > 0 {
			first = s.Findings[0].Rule
		}
		rows = append(rows, []string{string(s.Verdict), s.Account, s.Region, groupName(s.Scope, s.Address), joinedCell(s.Group), first})
	}
	for column, tells := range slices.Backward([]bool{true, accounts, regions, true, r.Purpose != "preflight", true}) {
		for i := 0; i < len(rows) && !tells; i++ {
			rows[i] = slices.Delete(rows[i], column, column+1)
		}
	}
	return rows
}

func joinedCell(g analyzers.Group) string {
	joined := 0
	running := 0
	for _, instance := range g.Instances {
		switch {
		case instance.Terminated:
			continue
		case instance.State == "unknown":
			return "?"
		case instance.State == "joined":
			joined++
		}
		running++
	}
	if g.InstancesUnknown {
		return "?"
	}
	return fmt.Sprintf("%d/%d", joined, running)
}

// environment lists what the other side of a ticket asks first.
func environment(r *analyzers.Report, g analyzers.Group, version string) [][]string {
	taken := ""
	if !r.TakenAt.IsZero() {
		taken = r.TakenAt.UTC().Format(secondUTC)
	}
	return slices.DeleteFunc([][]string{
		{"Account", g.Account}, {"Region", g.Region}, {"Cluster", g.Cluster}, {"Cluster ARN", g.ClusterARN},
		{"Kubernetes", g.KubernetesVersion}, {"VPC", g.VPC}, {"Subnets", strings.Join(g.Subnets, ", ")},
		{"Authentication mode", g.AuthMode}, {"Group", g.Group}, {"Type", g.Type}, {"Status", g.Status}, {"OS", g.OS}, {"AMI", g.Image},
		{"Launch template", g.Template}, {"Node role", g.Role}, {"Instances", instanceList(g)}, {"Collected", taken}, {"eksjoin-doctor", version},
	}, func(row []string) bool { return row[1] == "" })
}

// instanceList names a few instances, those that have not joined first.
func instanceList(g analyzers.Group) string {
	const most = 10
	var failing, sound []string
	for _, instance := range g.Instances {
		if instance.State == "joined" && instance.ID != "" {
			sound = append(sound, instance.ID+" (joined)")
		} else if instance.ID != "" {
			failing = append(failing, instance.ID+" ("+instance.State+")")
		}
	}
	all := slices.Concat(failing, sound)
	if len(all) > most {
		all = append(all[:most], fmt.Sprintf("and %d more", len(all)-most))
	}
	return strings.Join(all, ", ")
}

// gapLine is the gaps that share a reason, told once.
type gapLine struct{ Sources, Reason, Hint string }

func gapLines(r *analyzers.Report) []gapLine {
	const most = 3
	var lines []gapLine
	sources := map[gapLine][]string{}
	permissions := map[gapLine][]string{}
	for _, gap := range r.Gaps {
		key := gapLine{Reason: gap.Reason, Hint: gap.Hint}
		source := gap.Source
		if where := cmp.Or(joinKnown("/", gap.Cluster, gap.Group), joinKnown(" ", gap.Account, gap.Region)); isFleet(r) && where != "" {
			source += " (" + where + ")"
		}
		if sources[key] == nil {
			lines = append(lines, key)
		}
		sources[key] = append(sources[key], source)
		if gap.Permission != "" && !slices.Contains(permissions[key], gap.Permission) {
			permissions[key] = append(permissions[key], gap.Permission)
		}
	}
	for i, key := range lines {
		named := sources[key]
		if len(named) > most+1 {
			named = append(named[:most], fmt.Sprintf("and %d more", len(named)-most))
		}
		lines[i].Sources = strings.Join(named, ", ")
		if permissions[key] != nil {
			lines[i].Reason += " (needs " + strings.Join(permissions[key], ", ") + ")"
		}
	}
	return lines
}

// sideList is findings that are not current: resolved, unverified or suppressed.
type sideList struct {
	Title string
	Items []string
}

func sideLists(r *analyzers.Report) []sideList {
	var lists []sideList
	for _, kind := range []struct {
		title    string
		findings []analyzers.Finding
	}{{"resolved since the baseline", r.Resolved}, {"in the baseline, and could not be checked", r.Unverified}, {"suppressed", r.Suppressed}} {
		list := sideList{Title: kind.title}
		for _, f := range kind.findings {
			list.Items = append(list.Items, joinKnown(": ", f.Rule+" in "+groupName(f.Scope, f.Address), f.SuppressedBecause))
		}
		if list.Items != nil {
			lists = append(lists, list)
		}
	}
	return append(lists, coverageLists(r)...)
}

var rungMarks = map[string]string{"passed": "✓", "failed": "✗", "warning": "!", "not-reached": "–", "unknown": "?"}

var hopMarks = map[string]string{"open": "✓", "blocked": "✗", "unknown": "?"}

// pathLine is a path, hop by hop.
func pathLine(path analyzers.Path) string {
	hops := make([]string, len(path.Hops))
	for i, hop := range path.Hops {
		hops[i] = joinKnown(": ", hop.Name+" "+hopMarks[hop.Status], hop.Note)
	}
	if !path.Needed {
		path.To += " (not needed to join)"
	}
	return path.From + " to " + path.To + ": " + strings.Join(hops, " → ")
}

func origin(s analyzers.Setting) string {
	if s.Line > 0 {
		return fmt.Sprintf("%s:%d", s.Source, s.Line)
	}
	return s.Source
}
