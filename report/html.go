package report

import (
	"bytes"
	_ "embed" // the page and its style
	"fmt"
	"html/template"
	"slices"
	"strings"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/printable"
)

var (
	//go:embed page.html
	pageSource string
	//go:embed page.css
	pageStyle string

	page = template.Must(template.New("page").Funcs(template.FuncMap{
		"plain":      printable.Line,
		"plainLines": printable.Lines,
		"style":      func() template.CSS { return template.CSS(pageStyle) },
		"rungMark":   func(status string) string { return rungMarks[status] },
		"hopMark":    func(status string) string { return hopMarks[status] },
		"origin":     origin,
		"shorten":    shortenBlobs,
		"diff":       diffLines,
		"utc":        func(e analyzers.Event) string { return e.At.UTC().Format(secondUTC) },
		"rungX":      func(index int) int { return 50 + 100*index },
	}).Parse(pageSource))
)

type htmlPage struct {
	Title, Verdict, Simulated, Tally string
	Heading                          []string
	Rows                             []htmlRow
	Groups                           []htmlGroup
	Lists                            []sideList
	Gaps                             []gapLine
	Checks                           []analyzers.Check
}

type htmlRow struct {
	Anchor string
	Cells  []string
}

type htmlGroup struct {
	analyzers.Group
	Anchor, Name, Headline, Closing string
	Environment                     [][]string
	Findings                        []htmlFinding
	Sources                         []htmlSource
	// Blocked holds a blocked path for each subnet that has one, and OtherPaths the rest.
	Blocked, OtherPaths []analyzers.Path
}

type htmlFinding struct {
	analyzers.Finding
	Sureness string
	Remedy   fixView
	Quotes   []htmlSource
}

type htmlSource struct {
	Name     string
	UserData bool
	Lines    []htmlLine
}

type htmlLine struct {
	Number                      int
	Before, Blamed, After, Note string
	// Anchor names the line in its source's excerpt, and is empty where there is none.
	Anchor string
	// Cited marks a line of an excerpt that a finding blames, and Skip one after lines left out.
	Cited, Skip bool
}

type diffLine struct{ Class, Text string }

func diffLines(diff string) []diffLine {
	var lines []diffLine
	for line := range strings.Lines(printable.Lines(diff)) {
		lines = append(lines, diffLine{map[byte]string{'+': "added", '-': "removed"}[line[0]], strings.TrimSuffix(line, "\n")})
	}
	return lines
}

func writeHTML(out *bytes.Buffer, r *analyzers.Report, options Options) error {
	view := htmlPage{Title: "Node groups", Verdict: string(r.Verdict), Tally: baselineTally(r), Lists: sideLists(r), Gaps: gapLines(r), Checks: r.Checks}
	if r.Simulated {
		view.Simulated = simulatedNote
	}
	groups := sections(r)
	if isFleet(r) {
		table := fleetTable(r, groups)
		view.Tally, view.Heading = joinKnown(" ", tally(r), view.Tally), table[0]
		for _, cells := range table[1:] {
			view.Rows = append(view.Rows, htmlRow{Cells: cells})
		}
	} else {
		view.Title = groupName(groups[0].Scope, groups[0].Address)
	}
	for i, s := range groups {
		if s.detailed(r) {
			anchor := fmt.Sprintf("g%d", i)
			view.Groups = append(view.Groups, htmlGroupOf(r, s, anchor, options.Version))
			if view.Rows != nil {
				view.Rows[i].Anchor = anchor
			}
		}
	}
	return page.Execute(out, view)
}

func htmlGroupOf(r *analyzers.Report, s section, anchor, version string) htmlGroup {
	g := htmlGroup{
		Group: s.Group, Anchor: anchor, Name: groupName(s.Scope, s.Address), Headline: headline(r, s.Group),
		Closing: verdictLine(r, s.Group), Environment: environment(r, s.Group, version),
	}
	type place struct {
		source string
		line   int
	}
	shown := map[place]*htmlLine{}
	for i, excerpt := range s.Excerpts {
		source := htmlSource{Name: excerpt.Source, UserData: excerpt.UserData, Lines: make([]htmlLine, len(excerpt.Lines))}
		for j, line := range excerpt.Lines {
			source.Lines[j] = htmlLineOf(line, fmt.Sprintf("%s-s%d-l%d", anchor, i, line.Line))
			source.Lines[j].Skip = j > 0 && line.Line > excerpt.Lines[j-1].Line+1
			shown[place{excerpt.Source, line.Line}] = &source.Lines[j]
		}
		g.Sources = append(g.Sources, source)
	}
	fixes := fixesOf(s.Findings)
	for n, f := range s.Findings {
		finding := htmlFinding{Finding: f, Sureness: sureness(r, f), Remedy: fixes[n]}
		for i, e := range f.Evidence {
			quoted := htmlLineOf(e, "")
			if line := shown[place{e.Source, e.Line}]; line != nil {
				quoted.Anchor = line.Anchor
				line.Before, line.Blamed, line.After, line.Note, line.Cited = quoted.Before, quoted.Blamed, quoted.After, quoted.Note, true
			}
			if i == 0 || e.Source != f.Evidence[i-1].Source {
				finding.Quotes = append(finding.Quotes, htmlSource{Name: e.Source})
			}
			last := &finding.Quotes[len(finding.Quotes)-1]
			last.Lines = append(last.Lines, quoted)
		}
		g.Findings = append(g.Findings, finding)
	}
	for _, path := range s.Paths {
		// One blocked path a subnet shows the hop; the others repeat it.
		if path.Needed && slices.ContainsFunc(path.Hops, func(hop analyzers.Hop) bool { return hop.Status == "blocked" }) &&
			!slices.ContainsFunc(g.Blocked, func(other analyzers.Path) bool { return other.From == path.From }) {
			g.Blocked = append(g.Blocked, path)
		} else {
			g.OtherPaths = append(g.OtherPaths, path)
		}
	}
	return g
}

func htmlLineOf(e analyzers.Evidence, anchor string) htmlLine {
	before, blamed, after := marked(e)
	return htmlLine{Number: e.Line, Before: shortenBlobs(before), Blamed: shortenBlobs(blamed), After: shortenBlobs(after), Note: e.Note, Anchor: anchor}
}
