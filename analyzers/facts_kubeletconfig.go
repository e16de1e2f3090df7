package analyzers

import (
	"cmp"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
)

// This file turns kubelet's complaints about its flags and configuration into problems of the user data. A
// boot.Plan says what a node will do with its user data, and how it sets kubelet up.

// kubeletProblems runs one of kubelet's own checks on each kubelet configuration that the user data sets up. The
// check also gets kubelet's minor version, such as 31.
func kubeletProblems(plan *boot.Plan, check func(kubelet.Setup, int) []kubelet.Complaint) (problems []boot.Problem) {
	for _, setup := range plan.Kubelets {
		for _, complaint := range check(setup, plan.KubeletMinor()) {
			problems = append(problems, kubeletProblem(plan, complaint))
		}
	}
	return problems
}

// kubeletProblem turns what kubelet would complain of into a problem with the user data.
func kubeletProblem(plan *boot.Plan, complaint kubelet.Complaint) boot.Problem {
	problem := boot.Problem{
		Marks:   boot.MarkAt(complaint.At, ""),
		Fix:     complaint.Fix,
		Edits:   dropWord(plan, complaint.Drop),
		Summary: "kubelet exits at every start, because " + complaint.Problem + ".",
		Outcome: "kubelet exits at every start",
	}
	// Others holds the further values that the complaint is about. One with a From is not in the user data, but in
	// Karpenter's EC2NodeClass, so it is quoted and not marked.
	for _, value := range complaint.Others {
		if value.From == "" {
			problem.Marks = append(problem.Marks, boot.Mark{At: value.At})
			continue
		}
		text := cmp.Or(value.Key.String(), "an item") + ": " + cmp.Or(value.Text.String(), "("+string(value.Kind)+")")
		problem.Quotes = append(problem.Quotes, boot.Quote{Source: value.From, Text: boot.ForDisplay(text)})
	}
	onlyInClass := complaint.At == trace.Nowhere && len(problem.Quotes) > 0
	if onlyInClass {
		problem.Fix += " Make the change in " + boot.ClassKubelet + "."
	}
	switch {
	case complaint.Ignored:
		problem.Weight = boot.Warns
		problem.Summary = "kubelet may ignore a setting, because " + complaint.Problem + "."
	case complaint.Doubtful:
		problem.Weight = boot.Suspect
		problem.Summary = "kubelet may exit, because " + complaint.Problem + "."
	}
	if complaint.Ignored && complaint.Doubtful {
		problem.Weight = boot.Suspect
	}
	return problem
}

// dropWord is the edit that removes a flag from the user data. It also removes the space before the flag, or
// the whole line if that is a YAML list item with nothing else in it.
func dropWord(plan *boot.Plan, at trace.Span) []boot.Edit {
	origin := plan.Origin(at)
	if at.Empty() || plan.LastLine(at) != origin.Line {
		return nil
	}
	before := origin.Text[:origin.Column]
	after := origin.Text[origin.Column+origin.Width:]
	if strings.Trim(before+after, ` "'`) == "-" {
		return plan.DropLines(at)
	}
	if strings.HasSuffix(before, " ") {
		at.Start--
	}
	return boot.Replace(at, "")
}
