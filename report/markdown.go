package report

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/printable"
)

// markdown writes GitHub's Markdown, kept plain enough to read unrendered in a support case.
type markdown struct {
	out     *bytes.Buffer
	report  *analyzers.Report
	version string
}

var (
	// markup is what could start formatting, a link, a table cell or an entity inside a line.
	markup = regexp.MustCompile("[\\\\`*\\[\\]<>|~&$#]|\\b_+|_+\\b")
	// autolink is what GitHub turns into a link or a mention with no markup at all.
	autolink = regexp.MustCompile(`(?i)://|www\.|@`)
	// listStart is what would make a line an item of a list, or the underline of a heading.
	listStart = regexp.MustCompile(`^(?:[-+=]|\d+[.)](?: |$))`)
	backticks = regexp.MustCompile("`+")
)

// inline escapes untrusted text, so that it stays plain text within a line of Markdown.
func inline(text string) string {
	words := strings.Split(strings.TrimSpace(printable.Line(text)), " ")
	for i, word := range words {
		if autolink.MatchString(word) {
			// Only a code span stops GitHub from linking it.
			fence := fenceFor(word, 1)
			words[i] = fence + " " + strings.ReplaceAll(word, "|", `\|`) + " " + fence
		} else {
			words[i] = markup.ReplaceAllStringFunc(word, escapeEach)
		}
	}
	return listStart.ReplaceAllStringFunc(strings.Join(words, " "), func(found string) string {
		at := strings.IndexAny(found, "-+=.)")
		return found[:at] + `\` + found[at:]
	})
}

// escapeEach puts a backslash before every character.
func escapeEach(text string) string { return `\` + strings.Join(strings.Split(text, ""), `\`) }

// fenceFor is a run of at least so many backticks, and longer than any in the text, so that the text cannot close
// it.
func fenceFor(text string, least int) string {
	for _, run := range backticks.FindAllString(text, -1) {
		least = max(least, len(run)+1)
	}
	return strings.Repeat("`", least)
}

func (m markdown) block(text string) { m.out.WriteString(text + "\n\n") }

func (m markdown) code(language, text string) {
	text = strings.TrimSuffix(printable.Lines(text), "\n")
	fence := fenceFor(text, 3)
	m.block(fence + language + "\n" + text + "\n" + fence)
}

func (m markdown) list(title string, items []string) {
	if len(items) == 0 {
		return
	}
	m.block("### " + title)
	for _, item := range items {
		m.out.WriteString("- " + inline(item) + "\n")
	}
	m.out.WriteString("\n")
}

func (m markdown) table(rows [][]string) {
	for i, row := range rows {
		for _, cell := range row {
			m.out.WriteString("| " + inline(cell) + " ")
		}
		m.out.WriteString("|\n")
		if i == 0 {
			m.out.WriteString(strings.Repeat("| --- ", len(row)) + "|\n")
		}
	}
	m.out.WriteString("\n")
}

// writeMarkdown writes the report for a ticket. A fleet is a report on several groups, which opens with a table of
// them.
func writeMarkdown(out *bytes.Buffer, r *analyzers.Report, options Options) error {
	m := markdown{out, r, options.Version}
	groups := sections(r)
	if r.Simulated {
		m.block("> " + simulatedNote)
	}
	if isFleet(r) {
		m.block("## " + inline(tally(r)))
		m.table(fleetTable(r, groups))
	}
	if r.Compared {
		m.block(baselineTally(r))
	}
	for _, s := range groups {
		if s.isDetailed(r) {
			m.group(s)
		}
	}
	for _, list := range sideLists(r) {
		m.list(strings.ToUpper(list.Title[:1])+list.Title[1:], list.Items)
	}
	var gaps []string
	for _, gap := range gapLines(r) {
		gaps = append(gaps, gap.Sources+": "+gap.Reason)
	}
	m.list("Not read", gaps)
	out.Truncate(out.Len() - 1) // the blank line after the last block
	return nil
}

func (m markdown) group(s section) {
	m.block("## " + inline(groupName(s.Scope, s.Address)+": "+string(s.Verdict)))
	if len(s.Findings) > 0 {
		m.block("**" + inline(s.Findings[0].Rule) + "**: " + inline(s.Findings[0].Summary))
	}
	rungs := lists.Convert(s.Ladder, func(rung analyzers.Rung) string {
		return rung.Stage + " " + rungMarks[rung.Status]
	})
	opening := []string{verdictLine(m.report, s.Group), headline(m.report, s.Group), strings.Join(rungs, " → ")}
	for _, line := range opening {
		if line != "" {
			m.block(inline(line))
		}
	}
	m.block("### Environment")
	m.table(append([][]string{{"Fact", "Value"}}, environment(m.report, s.Group, m.version)...))
	m.timeline(s.Timeline)
	for i, fix := range fixesOf(s.Findings) {
		m.finding(s.Findings[i], fix)
	}
	m.list("Network path", ticketPaths(mergeSamePaths(s.Paths)))
	m.suspects(s.Suspects)
	m.changes(s.Changes)
	m.list("Boot plan", lists.Convert(s.Plan, func(setting analyzers.Setting) string {
		return setting.Name + ": " + shortenBlobs(setting.Value) + " (" + origin(setting) + ")"
	}))
	m.list("Notes", s.Notes)
}

func (m markdown) timeline(events []analyzers.Event) {
	if len(events) == 0 {
		return
	}
	rows := [][]string{{"Time", "Event"}}
	for _, event := range events {
		rows = append(rows, []string{event.At.UTC().Format(secondUTC), event.What})
	}
	m.block("### Timeline")
	m.table(rows)
}

func (m markdown) suspects(suspects []analyzers.Suspect) {
	var items, commands []string
	for _, suspect := range suspects {
		items = append(items, suspect.Stage+": "+suspect.Why+" "+suspect.Next)
		if suspect.Command != "" && !slices.Contains(commands, suspect.Command) {
			commands = append(commands, suspect.Command)
		}
	}
	m.list("Where to look next, likeliest first", items)
	if len(commands) > 0 {
		m.code("sh", strings.Join(commands, "\n"))
	}
}

func (m markdown) changes(changes []analyzers.Change) {
	m.list("What changed", lists.Convert(changes, func(change analyzers.Change) string { return change.Summary }))
	for _, change := range changes {
		if change.Diff != "" {
			m.code("diff", shortenBlobs(change.Diff))
		}
	}
}

func (m markdown) finding(f analyzers.Finding, fix fixView) {
	m.block("### " + inline(findingLabel(f)+": "+f.Rule))
	m.block(inline(f.Summary + " (" + certainty(m.report, f) + ")"))
	var quoted []string
	for i, e := range f.Evidence {
		if i == 0 || e.Source != f.Evidence[i-1].Source {
			quoted = append(quoted, "== "+printable.Line(e.Source))
		}
		line := shortenBlobs(printable.Line(e.Text))
		if e.Line > 0 {
			line = fmt.Sprintf("%d | %s", e.Line, line)
		}
		quoted = append(quoted, joinKnown("\n    ^ ", line, printable.Line(e.Note)))
	}
	m.code("text", strings.Join(quoted, "\n"))
	if f.CausedBy != "" {
		return
	}
	if f.ChangedBy != nil {
		m.block("**Changed:** " + inline(f.ChangedBy.Summary))
	}
	m.block("**Fix:** " + inline(fix.Text))
	if f.Snippet != "" {
		m.code("yaml", f.Snippet)
	}
	if len(fix.Commands) > 0 {
		m.code("sh", strings.Join(fix.Commands, "\n"))
	}
	if f.Patch != "" {
		m.code("diff", f.Patch)
	}
	// Steps are paragraphs, because the indent of a list would be copied with their commands.
	for _, step := range fix.Steps {
		m.block(fmt.Sprintf("**Step %d.** %s", step.Number, inline(step.Text)))
		if step.Disrupts != "" {
			m.block("**Disrupts:** " + inline(step.Disrupts))
		}
		if len(step.Commands) > 0 {
			m.code("sh", strings.Join(step.Commands, "\n"))
		}
	}
}
