package report

import (
	"fmt"
	"slices"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/printable"
)

// This file shows one node group in the HTML report. It builds HTML with gomponents: g has the general nodes, and
// h the elements and attributes.

// htmlGroup is the section of the page for one node group.
func htmlGroup(r *analyzers.Report, s section, anchor, version string) g.Node {
	excerpts := indexExcerpts(s, anchor)
	var findings g.Group
	for i, fix := range fixesOf(s.Findings) {
		findings = append(findings, htmlFinding(r, s.Findings[i], fix, excerpts))
	}
	name := groupName(s.Scope, s.Address)
	closing := verdictLine(r, s.Group)
	return h.Section(h.ID(anchor), onLines(
		g.If(isFleet(r), h.H2(h.Class("group"), htmlText(name+" "), htmlVerdict(s.Verdict))),
		h.P(h.Class("headline"), htmlText(headline(r, s.Group))),
		htmlLadder(s.Ladder),
		findings,
		g.If(closing != "", h.P(htmlText(closing))),
		g.If(len(s.Suspects) > 0, htmlTitled("Where to look next", h.Ol(g.Map(s.Suspects, htmlSuspect)))),
		g.Map(s.Notes, func(note string) g.Node { return h.P(h.B(g.Text("Note:")), htmlText(" "+note)) }),
		g.If(len(s.Paths) > 0, htmlTitled("Network path", htmlPaths(mergeSamePaths(s.Paths)))),
		g.If(len(s.Timeline) > 0, htmlTitled("Timeline", h.Ol(h.Class("timeline"), g.Map(s.Timeline, htmlEvent)))),
		g.If(len(s.Changes) > 0, htmlTitled("What changed", g.Map(s.Changes, htmlChange))),
		htmlTitled("Environment", htmlEnvironment(environment(r, s.Group, version))),
		g.If(len(s.Plan) > 0, htmlTitled("Boot plan", h.Table(h.Class("facts"), g.Map(s.Plan, htmlSetting)))),
		htmlExcerpts(s.Excerpts, anchor, excerpts),
	))
}

// htmlLadder draws the stages as circles on a line.
func htmlLadder(ladder []analyzers.Rung) g.Node {
	label := "Stages:"
	// The eight circles are 100 units apart, from x=50 to x=750.
	shapes := []g.Node{g.El("line", g.Attr("x1", "50"), g.Attr("y1", "24"), g.Attr("x2", "750"), g.Attr("y2", "24"))}
	for i, rung := range ladder {
		label += " " + rung.Stage + " " + rung.Status + ","
		shapes = append(shapes, g.El("g",
			htmlClass(rung.Status),
			g.Attr("transform", fmt.Sprintf("translate(%d 24)", 50+100*i)),
			g.El("circle", g.Attr("r", "17")),
			g.El("text", h.Class("mark"), g.Attr("y", "6"), htmlText(rungMarks[rung.Status])),
			g.El("text", g.Attr("y", "40"), htmlText(rung.Stage)),
		))
	}
	return h.SVG(h.Class("ladder"), g.Attr("viewBox", "0 0 800 72"), htmlImageOf(label), onLines(shapes...))
}

// htmlImageOf has a screen reader say the label in place of the element's content.
func htmlImageOf(label string) g.Node {
	return g.Group{h.Role("img"), h.Aria("label", printable.Line(label))}
}

func htmlSuspect(suspect analyzers.Suspect) g.Node {
	return h.Li(
		h.B(htmlText(suspect.Stage)),
		htmlText(": "+suspect.Why+" "+suspect.Next),
		g.If(suspect.Command != "", htmlCommand(suspect.Command)),
	)
}

// htmlPaths shows one blocked path for each subnet, and folds the others away, because they repeat its hop.
func htmlPaths(paths []analyzers.Path) g.Node {
	var shown, folded g.Group
	subnetIsShown := map[string]bool{}
	for _, path := range paths {
		blocked := slices.ContainsFunc(path.Hops, func(hop analyzers.Hop) bool { return hop.Status == "blocked" })
		if blocked && path.Needed && !subnetIsShown[path.From] {
			subnetIsShown[path.From] = true
			shown = append(shown, htmlPath(path))
		} else {
			folded = append(folded, htmlPath(path))
		}
	}
	return onLines(
		shown,
		g.If(len(shown) == 0, h.P(g.Text("Nothing on these paths is known to block the nodes."))),
		g.If(len(folded) > 0, h.Details(h.Summary(g.Textf("More paths (%d)", len(folded))), onLines(folded))),
	)
}

func htmlPath(path analyzers.Path) g.Node {
	hops := g.Map(path.Hops, func(hop analyzers.Hop) g.Node {
		return h.Li(
			htmlClass(hop.Status),
			h.Span(htmlImageOf(hop.Status), htmlText(hopMarks[hop.Status])),
			htmlText(" "+hop.Name),
			g.If(hop.Note != "", h.Small(htmlText(hop.Note))),
		)
	})
	return h.Div(h.Class("path"), onLines(
		h.P(htmlText(path.From+" to "), h.B(htmlText(path.To)), g.If(!path.Needed, g.Text(" (not needed to join)"))),
		h.Ol(hops),
	))
}

func htmlEvent(event analyzers.Event) g.Node {
	at := h.Time(htmlText(event.At.UTC().Format(secondUTC)))
	return h.Li(g.If(event.Bad, h.Class("bad")), at, htmlText(" "+event.What))
}

func htmlChange(change analyzers.Change) g.Node {
	return onLines(h.P(htmlText(change.Summary)), htmlDiff(shortenBlobs(change.Diff)))
}

func htmlEnvironment(facts [][]string) g.Node {
	rows := g.Map(facts, func(fact []string) g.Node { return htmlFactRow(fact[0], h.Td(htmlText(fact[1]))) })
	return h.Table(h.Class("facts"), rows)
}

func htmlSetting(setting analyzers.Setting) g.Node {
	value := h.Code(htmlText(shortenBlobs(setting.Value)))
	return htmlFactRow(setting.Name, h.Td(value), h.Td(htmlText(origin(setting))))
}
