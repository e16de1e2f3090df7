package report

import (
	"fmt"
	"strconv"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"eksjoin-doctor/analyzers"
)

// This file shows quoted lines in the HTML report. A quote is a finding's evidence. An excerpt is the user data,
// or the part of a log, around such lines. It builds HTML with gomponents: g has the general nodes, and h the
// elements and attributes.

type sourceLine struct {
	source string
	number int
}

// excerptIndex links the lines that a group's findings quote to the same lines in the excerpts at the end of the page.
type excerptIndex struct {
	// anchors has each line that an excerpt shows.
	anchors map[sourceLine]string
	// cited has, by its anchor, the last quote of each such line.
	cited map[string]analyzers.Evidence
}

// indexExcerpts indexes the excerpts of one group. group is the anchor of its section, with which each line's
// anchor starts.
func indexExcerpts(s section, group string) excerptIndex {
	index := excerptIndex{anchors: map[sourceLine]string{}, cited: map[string]analyzers.Evidence{}}
	for i, excerpt := range s.Excerpts {
		for _, line := range excerpt.Lines {
			index.anchors[sourceLine{excerpt.Source, line.Line}] = lineAnchor(group, i, line.Line)
		}
	}
	for _, f := range s.Findings {
		for _, quote := range f.Evidence {
			if anchor, shown := index.anchors[sourceLine{quote.Source, quote.Line}]; shown {
				index.cited[anchor] = quote
			}
		}
	}
	return index
}

func lineAnchor(group string, excerpt, line int) string {
	return fmt.Sprintf("%s-s%d-l%d", group, excerpt, line)
}

// htmlQuotes shows a finding's evidence, in a table for each run of quotes from one source.
func htmlQuotes(quotes []analyzers.Evidence, index excerptIndex) g.Node {
	var tables, rows g.Group
	for i, quote := range quotes {
		rows = append(rows, h.Tr(h.Td(h.Class("number"), htmlLineNumber(quote, index)), htmlLineText(quote)))
		if i == len(quotes)-1 || quotes[i+1].Source != quote.Source {
			tables = append(tables, htmlSourceTable(quote.Source, rows))
			rows = nil
		}
	}
	return tables
}

// htmlLineNumber links to the line in its excerpt, where there is one.
func htmlLineNumber(quote analyzers.Evidence, index excerptIndex) g.Node {
	number := strconv.Itoa(quote.Line)
	if anchor, shown := index.anchors[sourceLine{quote.Source, quote.Line}]; shown {
		return htmlLink(anchor, h.Aria("label", "line "+number+" in context"), g.Text(number))
	}
	return g.If(quote.Line != 0, g.Text(number))
}

// htmlExcerpts shows a group's user data and logs, and marks the lines that its findings quote.
func htmlExcerpts(excerpts []analyzers.Excerpt, group string, index excerptIndex) g.Node {
	var all g.Group
	for i, excerpt := range excerpts {
		var rows g.Group
		for j, line := range excerpt.Lines {
			afterGap := j > 0 && line.Line > excerpt.Lines[j-1].Line+1
			rows = append(rows, htmlExcerptRow(line, lineAnchor(group, i, line.Line), afterGap, index))
		}
		title := "Log excerpt"
		if excerpt.UserData {
			title = "User data"
		}
		all = append(all, htmlTitled(title, htmlSourceTable(excerpt.Source, rows)))
	}
	return all
}

func htmlExcerptRow(line analyzers.Evidence, anchor string, afterGap bool, index excerptIndex) g.Node {
	class := ""
	quote, isCited := index.cited[anchor]
	if isCited {
		class = "cited"
		line = quote
	}
	if afterGap {
		class += " skip"
	}
	number := h.Td(h.Class("number"), g.Text(strconv.Itoa(line.Line)))
	return h.Tr(h.ID(anchor), h.Class(class), g.If(isCited, h.TabIndex("-1")), number, htmlLineText(line))
}

func htmlSourceTable(source string, rows g.Group) g.Node {
	return h.Table(h.Class("source"), onLines(h.Caption(htmlText(source)), rows))
}

// htmlLineText is the cell with a line's text, in which the part to blame is marked.
func htmlLineText(line analyzers.Evidence) g.Node {
	before, blamed, after := marked(line)
	mark := g.If(blamed != "", h.Mark(htmlText(shortenBlobs(blamed))))
	return h.Td(
		h.Class("text"),
		h.Code(htmlText(shortenBlobs(before)), mark, htmlText(shortenBlobs(after))),
		g.If(line.Note != "", h.Span(h.Class("note"), htmlText("↑ "+line.Note))),
	)
}
