package analyzers

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/source"
)

// citeMark quotes the user's own line of source where there is one, and otherwise the line that the node gets.
func (p *pass) citeMark(plan *boot.Plan, mark boot.Mark) Evidence {
	cited := p.cite(plan.Origin(mark.At)).noted(mark.Note)
	view := source.ViewOf(plan.Input.UserData)
	if view == nil {
		return cited
	}
	if own, isWritten := view.Cite(mark.At.Start, mark.At.End-mark.At.Start); isWritten {
		return p.cite(own).noted(mark.Note)
	}
	if !view.IsOwn(mark.At.Start) {
		return cited.noted(strings.TrimSuffix("added to what you wrote; "+mark.Note, "; "))
	}
	return cited
}

// cuttingHeredoc is the heredoc whose last line end splits a call, if that is the problem.
func cuttingHeredoc(view *source.View, problem boot.Problem) (file string, heredoc *evidence.Heredoc) {
	if view == nil || problem.Cause != boot.CommandSplit || len(problem.Marks) == 0 {
		return "", nil
	}
	return view.HeredocEnding(problem.Marks[0].At.Start)
}

// inSourceTerms words a split call by what is written in source, which has other lines than the node gets.
func inSourceTerms(plan *boot.Plan, problem boot.Problem) boot.Problem {
	view := source.ViewOf(plan.Input.UserData)
	if view == nil || problem.Cause != boot.CommandSplit || len(problem.Marks) == 0 {
		return problem
	}
	if _, heredoc := cuttingHeredoc(view, problem); heredoc != nil {
		problem.Summary = fmt.Sprintf("The heredoc of line %d ends in a line break, which cuts the bootstrap call in two, "+
			"so the arguments after it run as a command of their own.", heredoc.Line)
		problem.Fix = fmt.Sprintf("Wrap the heredoc in chomp(): type chomp( before the << on line %d, "+
			"and ) on a new line after line %d.",
			heredoc.Line, heredoc.LastLine)
	}
	return problem
}

// sourcePatch makes the edits, which have been replayed, in the user's own files.
func sourcePatch(document evidence.Document, problems []boot.Problem, edits []boot.Edit) string {
	view := source.ViewOf(document)
	if view == nil {
		return ""
	}
	if file, heredoc := cuttingHeredoc(view, problems[0]); heredoc != nil && len(problems) == 1 {
		return view.Chomp(file, heredoc)
	}
	return view.Patch(edits)
}

// isWrittenIn says whether a file or an API's name is one that user data is cited by.
func isWrittenIn(document *evidence.Document, name string) bool {
	if document == nil {
		return false
	}
	if origin := document.Origin; origin != nil {
		isNamed := func(file evidence.Log) bool { return file.Source == name }
		if slices.Contains(origin.Files, name) || slices.ContainsFunc(origin.Sources, isNamed) {
			return true
		}
	}
	return document.Source == name
}

// placeInSource gives a finding its place in source: the line that it cites, or else the declaration of the
// resource that it cites, or else that of its group.
func (a *analysis) placeInSource(f *Finding) {
	var own *evidence.Document
	if a.group.Own != nil && a.group.Own.UserData.Value.Origin != nil {
		own = &a.group.Own.UserData.Value
	}
	labels := slices.Collect(maps.Values(a.group.LabelPlaces))
	for _, e := range f.Evidence {
		isLabel := slices.Contains(labels, evidence.Place{Source: e.Source, Line: e.Line})
		if e.Line > 0 && (isLabel || isWrittenIn(own, e.Source)) {
			f.File = e.Source
			f.Line = e.Line
			return
		}
	}
	place := a.group.Place
	address := a.group.Address
	if place.Source == "" {
		place, _ = evidence.Enclosing(a.cluster.Places, address)
	}
	for _, e := range slices.Backward(f.Evidence) {
		if declared, found := evidence.Enclosing(a.cluster.Places, e.Source); found {
			place = declared
			address = e.Source
		}
	}
	if place.Source == "" {
		return
	}
	f.File = place.Source
	f.Line = place.Line
	f.Evidence = append(f.Evidence,
		Evidence{Source: place.Source, Line: place.Line, Text: address, Note: "is declared here"})
}
