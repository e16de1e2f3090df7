package report

import (
	"bytes"
	_ "embed" // the page's style
	"fmt"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/printable"
)

// This file writes the HTML report's frame. It builds HTML with gomponents: g has the general nodes, and h the
// elements and attributes. A fleet is a report on several groups, which opens with a table of them.

//go:embed page.css
var pageStyle string

const pagePolicy = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"

// writeHTML writes one page that loads nothing. It uses no Go template, because running one
// makes the linker keep every method of the AWS clients, which doubles the binary.
func writeHTML(out *bytes.Buffer, r *analyzers.Report, options Options) error {
	groups := sections(r)
	title := "Node groups"
	counts := baselineTally(r)
	var overview g.Node
	if isFleet(r) {
		counts = joinKnown(" ", tally(r), counts)
		overview = htmlFleetTable(r, groups)
	} else {
		title = groupName(groups[0].Scope, groups[0].Address)
	}
	var details []g.Node
	for i, s := range groups {
		if s.isDetailed(r) {
			details = append(details, htmlGroup(r, s, groupAnchor(i), options.Version))
		}
	}
	content := onLines(
		g.If(r.Simulated, h.P(h.Class("simulated"), htmlText(simulatedNote))),
		h.H1(htmlText(title+" "), htmlVerdict(r.Verdict)),
		g.If(counts != "", h.P(htmlText(counts))),
		overview,
		onLines(details...),
		g.Map(sideLists(r), htmlSideList),
		htmlGaps(gapLines(r)),
		htmlChecks(r.Checks),
	)
	page := h.HTML(h.Lang("en"), onLines(htmlHead(title+": "+string(r.Verdict)), h.Body(h.Main(content))))
	return onLines(h.Doctype(page)).Render(out)
}

func htmlHead(title string) g.Node {
	return h.Head(onLines(
		h.Meta(h.Charset("utf-8")),
		h.Meta(h.Name("viewport"), h.Content("width=device-width, initial-scale=1")),
		h.Meta(g.Attr("http-equiv", "Content-Security-Policy"), h.Content(pagePolicy)),
		h.TitleEl(htmlText(title+" · eksjoin-doctor")),
		h.StyleEl(g.Raw(pageStyle)),
	))
}

func groupAnchor(index int) string { return fmt.Sprintf("g%d", index) }

// htmlFleetTable has a row for each group, which links to the group's section if it has one.
func htmlFleetTable(r *analyzers.Report, groups []section) g.Node {
	table := fleetTable(r, groups)
	heading := g.Map(table[0], func(name string) g.Node { return h.Th(h.Scope("col"), htmlText(name)) })
	rows := []g.Node{h.Tr(heading)}
	for i, cells := range table[1:] {
		first := htmlText(cells[0])
		if groups[i].isDetailed(r) {
			first = htmlLink(groupAnchor(i), first)
		}
		rest := g.Map(cells[1:], func(cell string) g.Node { return h.Td(htmlText(cell)) })
		rows = append(rows, h.Tr(h.Td(first), rest))
	}
	return h.Table(h.Class("facts"), onLines(rows...))
}

func htmlVerdict(verdict analyzers.Verdict) g.Node {
	return h.Span(htmlClass("verdict "+string(verdict)), htmlText(string(verdict)))
}

func htmlSideList(list sideList) g.Node {
	items := g.Map(list.Items, func(item string) g.Node { return h.Li(htmlText(item)) })
	return onLines(h.H2(h.Class("list"), htmlText(list.Title)), h.Ul(items))
}

// htmlGaps lists the sources that could not be read.
func htmlGaps(gaps []gapLine) g.Node {
	if len(gaps) == 0 {
		return nil
	}
	items := g.Map(gaps, func(gap gapLine) g.Node {
		hint := g.If(gap.Hint != "", g.Group{h.Br(), htmlText(gap.Hint)})
		return h.Li(h.B(htmlText(gap.Sources)), htmlText(": "+gap.Reason), hint)
	})
	return htmlTitled("Not read", h.Ul(items))
}

func htmlChecks(checks []analyzers.Check) g.Node {
	if len(checks) == 0 {
		return nil
	}
	rows := g.Map(checks, func(check analyzers.Check) g.Node {
		return htmlFactRow(check.Rule, h.Td(htmlText(check.Status+skipReason(check))))
	})
	return h.Details(h.Summary(g.Textf("Rules that found nothing (%d)", len(checks))), h.Table(h.Class("facts"), rows))
}

func htmlFactRow(name string, cells ...g.Node) g.Node {
	return h.Tr(h.Th(h.Scope("row"), htmlText(name)), g.Group(cells))
}

func htmlTitled(title string, content ...g.Node) g.Node {
	return onLines(h.H2(htmlText(title)), onLines(content...))
}

// htmlText escapes markup, and spells out control characters, because the page may be printed to a terminal.
func htmlText(text string) g.Node { return g.Text(printable.Line(text)) }

// htmlClass is for class names that come from a report, which anyone may have edited.
func htmlClass(names string) g.Node { return h.Class(printable.Line(names)) }

// htmlLink leads to a place on the page. Make no other kind of link: gomponents does not check URLs.
func htmlLink(anchor string, children ...g.Node) g.Node {
	return h.A(h.Href("#"+anchor), g.Group(children))
}

// onLines ends each node, and each member of a group, with one line end,
// so that the page can be searched and compared as text.
func onLines(nodes ...g.Node) g.Group {
	var lines g.Group
	for _, node := range nodes {
		if group, isGroup := node.(g.Group); isGroup {
			lines = append(lines, onLines(group...)...)
		} else if node != nil && node != lineEnd {
			lines = append(lines, node, lineEnd)
		}
	}
	return lines
}

var lineEnd = g.Text("\n")
