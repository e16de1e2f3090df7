package report

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/fatih/color"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/printable"
)

// This file writes the text report. A fleet is a report on several groups, and a section is one group with its
// findings. t.para(lead, text, indent) writes a wrapped paragraph whose later lines are indented.

// mostHealthyRows is how many healthy groups a table lists before it only counts them.
const mostHealthyRows = 20

// text writes a report for a terminal.
type text struct {
	*terminal
	report  *analyzers.Report
	verbose bool
}

func writeText(out *bytes.Buffer, r *analyzers.Report, options Options) error {
	t := text{newTerminal(out, options), r, options.Verbose}
	if r.Simulated {
		t.para("", simulatedNote, 0, color.Faint)
	}
	groups := sections(r)
	if isFleet(r) {
		if err := t.fleet(groups); err != nil {
			return err
		}
	}
	for _, s := range groups {
		if !s.isDetailed(r) {
			continue
		}
		if isFleet(r) {
			t.line("")
		}
		if err := t.group(s); err != nil {
			return err
		}
	}
	t.closing()
	return nil
}

// fleet opens a report on several groups with their count and a table. The worst groups come first.
func (t text) fleet(groups []section) error {
	t.para("", tally(t.report), 0, color.Bold)
	if t.report.Compared {
		t.para("", baselineTally(t.report), 0)
	}
	firstHealthy := slices.IndexFunc(groups, func(s section) bool { return s.Verdict == analyzers.Healthy })
	hidesHealthy := firstHealthy >= 0 && len(groups)-firstHealthy > mostHealthyRows && !t.verbose
	if hidesHealthy {
		groups = groups[:firstHealthy]
	}
	if len(groups) > 0 {
		t.line("")
		if err := t.table(fleetTable(t.report, groups)); err != nil {
			return err
		}
	}
	if hidesHealthy {
		t.para("", "--verbose lists the healthy groups.", 0, color.Faint)
	}
	return nil
}

func (t text) group(s section) error {
	name := t.paint(printable.Line(groupName(s.Scope, s.Address)), color.Bold) + "  "
	if whole := headline(t.report, s.Group); ansi.StringWidth(name+whole) <= t.width {
		t.line(name + printable.Line(whole))
	} else {
		t.para(name, kindOf(s.Group), 2)
		t.para("", nodeSummary(t.report, s.Group), 0)
	}
	t.ladder(s.Ladder)
	fixes := fixesOf(s.Findings)
	for i, f := range s.Findings {
		if f.CausedBy != "" && !t.verbose {
			t.consequence(f)
		} else {
			t.finding(f, fixes[i])
		}
	}
	if line := verdictLine(t.report, s.Group); line != "" {
		t.line("")
		t.para(t.paint(string(s.Verdict), wordColors[string(s.Verdict)]...)+": ", line, 2)
	}
	if s.Verdict == analyzers.Broken && len(s.Suspects) > 0 {
		t.heading("where to look next")
	}
	for i, suspect := range s.Suspects {
		stage := t.paint(printable.Line(suspect.Stage), color.Bold)
		t.para(fmt.Sprintf("  %d. %s: ", i+1, stage), suspect.Why+" "+suspect.Next, 5)
		if suspect.Command != "" {
			t.command("     ", suspect.Command)
		}
	}
	t.changes(s)
	if len(s.Notes) > 0 {
		t.line("")
	}
	for _, note := range s.Notes {
		t.para(t.paint("note", color.Bold)+": ", note, 2)
	}
	if t.verbose {
		t.paths(s.Paths)
	}
	return t.plan(s.Plan)
}

// ladder shows each stage with its mark: on one line if that fits, else on two.
func (t text) ladder(rungs []analyzers.Rung) {
	marks := make([]string, len(rungs))
	for i, rung := range rungs {
		marks[i] = t.paint(printable.Line(rung.Stage)+" "+rungMarks[rung.Status], wordColors[rung.Status]...)
	}
	switch half := len(marks) / 2; {
	case ansi.StringWidth(strings.Join(marks, "  ")) <= t.width:
		t.line(strings.Join(marks, "  "))
	case ansi.StringWidth(strings.Join(marks, " ")) <= t.width:
		t.line(strings.Join(marks, " "))
	default:
		t.line(strings.Join(marks[:half], " "))
		t.line(strings.Join(marks[half:], " "))
	}
}

// finding shows a finding with its evidence. A consequence gets no fix, because that of its cause is the one to make.
func (t text) finding(f analyzers.Finding, fix fixView) {
	t.line("")
	label := printable.Line(findingLabel(f) + "[" + f.Rule + "]")
	t.para(t.paint(label, wordColors[string(f.Severity)]...)+": ", f.Summary, 2, color.Bold)
	t.para("  ", certainty(t.report, f), 2)
	t.evidence(f.Evidence, wordColors[string(f.Severity)])
	if f.CausedBy == "" {
		t.fix(f, fix)
	}
}

// fix shows who made the change that caused a finding, if that is known, and then how to undo it.
func (t text) fix(f analyzers.Finding, fix fixView) {
	if f.ChangedBy != nil {
		t.para(t.paint("changed", color.FgYellow, color.Bold)+": ", f.ChangedBy.Summary, 2)
	}
	t.para(t.paint("fix", color.FgGreen, color.Bold)+": ", fix.Text, 2)
	for line := range strings.Lines(printable.Lines(f.Snippet)) {
		t.line("    " + t.paint(strings.TrimSuffix(line, "\n"), color.FgCyan)) // not wrapped, so that it can be copied
	}
	for _, command := range fix.Commands {
		t.command("  ", command)
	}
	if f.Patch != "" {
		t.patch(f.Patch)
	}
	for _, step := range fix.Steps {
		t.para(fmt.Sprintf("  %d. ", step.Number), step.Text, 5)
		if step.Disrupts != "" {
			t.para("     "+t.paint("disrupts", color.FgYellow, color.Bold)+": ", step.Disrupts, 5)
		}
		for _, command := range step.Commands {
			t.command("     ", command)
		}
	}
}

// consequence shows a finding in brief, because its fix is that of its cause.
func (t text) consequence(f analyzers.Finding) {
	t.para(t.paint("consequence["+printable.Line(f.Rule)+"]", color.Bold)+": ", f.Summary, 2)
}

func (t text) changes(s section) {
	// Once the cause is known, a lone line on when the failures began adds little.
	addsLittle := len(s.Changes) == 1 && s.Changes[0].Diff == "" && s.Verdict == analyzers.Broken
	if len(s.Changes) == 0 || (addsLittle && !t.verbose) {
		return
	}
	t.heading("what changed")
	for _, change := range s.Changes {
		t.para("  ", change.Summary, 4)
		t.diff(change.Diff)
	}
}

func (t text) heading(title string) {
	t.line("")
	t.line(t.paint(title+":", color.Bold))
}

func (t text) paths(paths []analyzers.Path) {
	if len(paths) > 0 {
		t.heading("network paths")
	}
	for _, path := range mergeSamePaths(paths) {
		t.para("  ", pathLine(path), 4)
	}
}

func (t text) plan(settings []analyzers.Setting) error {
	if len(settings) == 0 {
		return nil
	}
	t.line("")
	rows := [][]string{{"setting", "value", "set at"}}
	for _, setting := range settings {
		rows = append(rows, []string{setting.Name, shortenBlobs(setting.Value), origin(setting)})
	}
	return t.table(rows)
}

// closing ends the report with what is not about one group: the baseline, the sources that were not read, and the
// checks.
func (t text) closing() {
	if !isFleet(t.report) && t.report.Compared {
		t.line("")
		t.para("", baselineTally(t.report), 0)
	}
	for _, list := range sideLists(t.report) {
		t.heading(list.Title)
		for _, item := range list.Items {
			t.para("  ", item, 4)
		}
	}
	if gaps := gapLines(t.report); len(gaps) > 0 {
		t.heading("not read")
		for _, gap := range gaps {
			t.para("  ", joinKnown(". ", strings.TrimSuffix(gap.Sources+": "+gap.Reason, "."), gap.Hint), 4)
		}
	}
	if t.verbose {
		t.heading("checks")
		for _, check := range t.report.Checks {
			status := t.paint(printable.Line(check.Status), wordColors[check.Status]...)
			t.para("  "+status+" ", check.Rule+skipReason(check), 4)
		}
	}
}
