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

// This file leads from user data back to the Terraform, eksctl or CloudFormation source that it was
// built from, so that a finding points at a line that the user can edit.

// citeMark cites a marked place in the user data. If the user data comes from source code, such as
// Terraform, it cites the line of that source.
func citeMark(p *pass, plan *boot.Plan, mark boot.Mark) Evidence {
	cited := citeUserData(p, plan.Origin(mark.At)).withNote(mark.Note)
	view := source.ViewOf(plan.Input.UserData)
	if view == nil { // the user data does not come from source code
		return cited
	}
	if own, isWritten := view.Cite(mark.At.Start, mark.At.End-mark.At.Start); isWritten {
		return citeUserData(p, own).withNote(mark.Note)
	}
	if !view.IsUsersText(mark.At.Start) {
		return cited.withNote(strings.TrimSuffix("added to what you wrote; "+mark.Note, "; "))
	}
	return cited
}

// cuttingHeredoc returns the Terraform heredoc whose closing line break splits the bootstrap call. It is
// nil if the problem is another one.
func cuttingHeredoc(view *source.View, problem boot.Problem) (file string, heredoc *evidence.Heredoc) {
	if view == nil || problem.Cause != boot.CommandSplit || len(problem.Marks) == 0 {
		return "", nil
	}
	return view.HeredocEnding(problem.Marks[0].At.Start)
}

// inSourceTerms rewords the problem of a split bootstrap call for a user who has Terraform source in
// front of them, whose lines are not the ones that the node gets.
func inSourceTerms(plan *boot.Plan, problem boot.Problem) boot.Problem {
	view := source.ViewOf(plan.Input.UserData)
	if view == nil || problem.Cause != boot.CommandSplit || len(problem.Marks) == 0 {
		return problem
	}
	if _, heredoc := cuttingHeredoc(view, problem); heredoc != nil {
		problem.Summary = fmt.Sprintf("The heredoc of line %d ends in a line break, "+
			"which cuts the bootstrap call in two, so the arguments after it run as a command of their own.",
			heredoc.Line)
		problem.Fix = fmt.Sprintf("Wrap the heredoc in chomp(): type chomp( before the << on line %d, "+
			"and ) on a new line after line %d.",
			heredoc.Line, heredoc.LastLine)
	}
	return problem
}

// sourcePatch turns edits of the user data into a diff of the source files that it comes from.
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

// isWrittenIn says whether a name, as a finding's evidence gives it, is that of the user data or of one
// of its source files.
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

// placeInSource says where in the user's source files a finding's fix goes. That is the first of these
// that exists: a line that it cites, the declaration of a resource that it cites, the declaration of its group.
func placeInSource(f *Finding, cluster *evidence.Cluster, group *evidence.Group) {
	var userData *evidence.Document
	if group.UserTemplate != nil && group.UserTemplate.UserData.Value.Origin != nil {
		userData = &group.UserTemplate.UserData.Value
	}
	labels := slices.Collect(maps.Values(group.LabelPlaces))
	for _, e := range f.Evidence {
		isLabel := slices.Contains(labels, evidence.Place{Source: e.Source, Line: e.Line})
		if e.Line > 0 && (isLabel || isWrittenIn(userData, e.Source)) {
			f.File = e.Source
			f.Line = e.Line
			return
		}
	}
	place := group.Place
	address := group.Address
	if place.Source == "" {
		place, _ = evidence.Enclosing(cluster.Places, address)
	}
	for _, e := range f.Evidence {
		if declared, found := evidence.Enclosing(cluster.Places, e.Source); found {
			place = declared
			address = e.Source
			break
		}
	}
	if place.Source == "" {
		return
	}
	f.File = place.Source
	f.Line = place.Line
	declaration := Evidence{Source: place.Source, Line: place.Line, Text: address, Note: "is declared here"}
	f.Evidence = append(f.Evidence, declaration)
}
