package report

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/analyzers"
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
	// live is what GitHub turns into a link or a mention with no markup at all.
	live      = regexp.MustCompile(`(?i)://|www\.|@`)
	listStart = regexp.MustCompile(`^(?:[-+=]|\d+[.)](?: |$))`)
	backticks = regexp.MustCompile("`+")
)

// inline makes untrusted text stay text within a line.
func inline(text string) string {
	words := strings.Split(strings.TrimSpace(printable.Line(text)), " ")
	for i, word := range words {
		if live.MatchString(word) {
			fence := fenceFor(word, 1)
			words[i] = fence + " " + strings.ReplaceAll(word, "|", `\|`) + " " + fence
			continue
		}
		words[i] = markup.ReplaceAllStringFunc(word, func(found string) string { return `\` + strings.Join(strings.Split(found, ""), `\`) })
	}
	return listStart.ReplaceAllStringFunc(strings.Join(words, " "), func(found string) string {
		at := strings.IndexAny(found, "-+=.)")
		return found[:at] + `\` + found[at:]
	})
}

// fenceFor is a run of backticks that the text cannot close.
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
		if s.detailed(r) {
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
	out.Truncate(out.Len() - 1)
	return nil
}

func (m markdown) group(s section) {
	m.block("## " + inline(groupName(s.Scope, s.Address)+": "+string(s.Verdict)))
	if len(s.Findings) > 0 {
		m.block("**" + inline(s.Findings[0].Rule) + "**: " + inline(s.Findings[0].Summary))
	}
	var rungs []string
	for _, rung := range s.Ladder {
		rungs = append(rungs, rung.Stage+" "+rungMarks[rung.Status])
	}
	for _, line := range []string{verdictLine(m.report, s.Group), headline(m.report, s.Group), strings.Join(rungs, " → ")} {
		if line != "" {
			m.block(inline(line))
		}
	}
	m.block("### Environment")
	m.table(append([][]string{{"Fact", "Value"}}, environment(m.report, s.Group, m.version)...))
	if len(s.Timeline) > 0 {
		rows := [][]string{{"Time", "Event"}}
		for _, event := range s.Timeline {
			rows = append(rows, []string{event.At.UTC().Format(secondUTC), event.What})
		}
		m.block("### Timeline")
		m.table(rows)
	}
	for i, fix := range fixesOf(s.Findings) {
		m.finding(s.Findings[i], fix)
	}
	m.list("Network path", ticketPaths(s.Paths))
	var suspects, commands, changes, settings []string
	for _, suspect := range s.Suspects {
		suspects = append(suspects, suspect.Stage+": "+suspect.Why+" "+suspect.Next)
		if suspect.Command != "" && !slices.Contains(commands, suspect.Command) {
			commands = append(commands, suspect.Command)
		}
	}
	m.list("Left to suspect, likeliest first", suspects)
	if len(commands) > 0 {
		m.code("sh", strings.Join(commands, "\n"))
	}
	for _, change := range s.Changes {
		changes = append(changes, change.Summary)
	}
	m.list("What changed", changes)
	for _, change := range s.Changes {
		if change.Diff != "" {
			m.code("diff", shortenBlobs(change.Diff))
		}
	}
	for _, setting := range s.Plan {
		settings = append(settings, setting.Name+": "+shortenBlobs(setting.Value)+" ("+origin(setting)+")")
	}
	m.list("Boot plan", settings)
	m.list("Notes", s.Notes)
}

func (m markdown) finding(f analyzers.Finding, fix fixView) {
	title := fmt.Sprintf("%s: %s", f.Severity, f.Rule)
	if f.CausedBy != "" {
		title = "consequence: " + f.Rule
	}
	m.block("### " + inline(title))
	m.block(inline(f.Summary + " (" + sureness(m.report, f) + ")"))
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

// ticketPaths gives each subnet's way to the API server, which comes first, and any other needed way that is not open.
func ticketPaths(paths []analyzers.Path) []string {
	var lines []string
	for i, path := range paths {
		isFirst := i == 0 || paths[i-1].From != path.From
		inDoubt := slices.ContainsFunc(path.Hops, func(hop analyzers.Hop) bool { return hop.Status != "open" })
		if isFirst || (path.Needed && inDoubt) {
			lines = append(lines, pathLine(path))
		}
	}
	return lines
}
