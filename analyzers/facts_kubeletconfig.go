package analyzers

import (
	"cmp"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
)

// kubeletProblems runs one of kubelet's checks on each configuration in a plan.
func kubeletProblems(plan *boot.Plan, check func(kubelet.Setup, int) []kubelet.Complaint) (problems []boot.Problem) {
	for _, setup := range plan.Kubelets {
		for _, complaint := range check(setup, plan.KubeletMinor()) {
			problems = append(problems, kubeletProblem(plan, complaint))
		}
	}
	return problems
}

func kubeletProblem(plan *boot.Plan, complaint kubelet.Complaint) boot.Problem {
	problem := boot.Problem{
		Marks: boot.At(complaint.At, ""), Fix: complaint.Fix, Edits: dropWord(plan, complaint.Drop),
		Summary: "kubelet exits at every start, because " + complaint.Problem + ".",
		Outcome: "kubelet exits at every start",
	}
	for _, value := range complaint.Others {
		if value.From == "" {
			problem.Marks = append(problem.Marks, boot.Mark{At: value.At})
			continue
		}
		text := cmp.Or(value.Key.String(), "an item") + ": " + cmp.Or(value.Text.String(), "("+string(value.Kind)+")")
		problem.Quotes = append(problem.Quotes, boot.Quote{Source: value.From, Text: boot.Shown(text)})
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
