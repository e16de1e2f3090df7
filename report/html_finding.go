package report

import (
	"strconv"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/printable"
)

// This file shows one finding and its fix in the HTML report. It builds HTML with gomponents: g has the general
// nodes, and h the elements and attributes.

// htmlFinding shows a finding with its evidence. Only a root cause has a fix.
func htmlFinding(r *analyzers.Report, f analyzers.Finding, fix fixView, excerpts excerptIndex) g.Node {
	isRootCause := f.CausedBy == ""
	label := findingLabel(f)
	class := "finding " + string(f.Severity)
	if !isRootCause {
		class += " consequence"
	}
	howKnown := htmlText(" · " + certainty(r, f))
	return h.Article(htmlClass(class), onLines(
		h.P(h.Class("kicker"), h.B(htmlText(label)), g.Text(" "), h.Code(htmlText(f.Rule)), howKnown),
		h.H3(htmlText(f.Summary)),
		htmlQuotes(f.Evidence, excerpts),
		g.If(isRootCause, htmlFix(f, fix)),
	))
}

func htmlFix(f analyzers.Finding, fix fixView) g.Node {
	var changed g.Node
	if f.ChangedBy != nil {
		changed = h.P(h.B(g.Text("Changed:")), htmlText(" "+f.ChangedBy.Summary))
	}
	return onLines(
		changed,
		h.P(h.B(h.Class("fix"), g.Text("Fix:")), htmlText(" "+fix.Text)),
		g.If(f.Snippet != "", h.Pre(h.Class("command"), g.Text(printable.Lines(f.Snippet)))),
		g.Map(fix.Commands, htmlCommand),
		htmlPatch(f.Patch),
		g.If(len(fix.Steps) > 0, h.Ol(onLines(g.Map(fix.Steps, htmlStep)))),
	)
}

func htmlStep(step numberedStep) g.Node {
	disrupts := g.Group{g.Text(" "), h.B(g.Text("Disrupts:")), htmlText(" " + step.Disrupts)}
	return h.Li(h.Value(strconv.Itoa(step.Number)), onLines(
		h.P(htmlText(step.Text), g.If(step.Disrupts != "", disrupts)),
		g.Map(step.Commands, htmlCommand),
	))
}

func htmlCommand(command string) g.Node { return h.Pre(h.Class("command"), htmlText(command)) }

// htmlPatch shows a patch. A certificate in it would hide the change, so it is cut, and the whole patch is
// folded away below.
func htmlPatch(patch string) g.Node {
	short := shortenBlobs(patch)
	if short == patch {
		return htmlDiff(patch)
	}
	return onLines(htmlDiff(short), h.Details(h.Summary(g.Text("The whole patch, to copy")), htmlDiff(patch)))
}

var diffClasses = map[byte]string{'+': "added", '-': "removed"}

func htmlDiff(diff string) g.Node {
	if diff == "" {
		return nil
	}
	var lines g.Group
	for line := range strings.Lines(printable.Lines(diff)) {
		lines = append(lines, h.Span(h.Class(diffClasses[line[0]]), g.Text(strings.TrimSuffix(line, "\n"))))
	}
	return h.Pre(h.Class("diff"), onLines(lines))
}
