package boot

import (
	"cmp"
	"fmt"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
)

// This file reports early ends: the places where a script certainly ends before its last line, by an exit, a failure, a
// restart or a hang. The replay of the scripts has recorded them. Here they become problems, if they harm the node.

// reportEarlyEnds reports each early end that harms the node, unless another problem already accounts for it.
func (r *replayer) reportEarlyEnds() {
	for _, call := range r.Record.Calls {
		wouldFailAnyway := call.Program == trace.BootstrapSh && r.OS == evidence.AL2023
		if call.SkippedBy != nil && len(r.Bootstraps) == 0 && !wouldFailAnyway {
			effect := fmt.Sprintf("so %s will not run", call.Program)
			r.reportEarlyEnd(call.SkippedBy, endHarm{weight: scriptLost, effect: effect, skippedCall: call})
		}
	}
	for _, earlyEnd := range r.Record.EarlyEnds {
		if harm, isHarmful := harmOfEarlyEnd(r.Plan, earlyEnd); isHarmful {
			r.reportEarlyEnd(earlyEnd, harm)
		}
	}
}

// endHarm is what an early end does to the node.
type endHarm struct {
	weight Weight
	// effect ends the summary, as in "Line 4 exits, so ...".
	effect string
	// skippedCall is the bootstrap call that the early end keeps from running, or nil.
	skippedCall *trace.Call
}

// harmOfEarlyEnd says what an early end does, other than to skip the user's own bootstrap call.
func harmOfEarlyEnd(plan *Plan, earlyEnd *trace.EarlyEnd) (harm endHarm, isHarmful bool) {
	switch {
	case !earlyEnd.Outermost:
		return harm, false // only an inner script ends, and the user data goes on
	case earlyEnd.Kind == trace.Reboots && plan.OS == evidence.AL2023:
		return harm, false // nodeadm runs at every boot
	case plan.BootstrapAdded && (earlyEnd.EndsBoot() || plan.OS == evidence.Windows):
		effect := fmt.Sprintf("so the bootstrap that %s adds after it will not run", plan.Adder())
		return endHarm{weight: Blocks, effect: effect}, true
	case earlyEnd.Kind == trace.Hangs && plan.OS == evidence.AL2023:
		const effect = "so kubelet will not start, because nodeadm waits for the scripts to end"
		return endHarm{weight: Blocks, effect: effect}, true
	case earlyEnd.Kind == trace.Fails && !earlyEnd.Rest.Empty():
		return endHarm{weight: Degrades, effect: "so the rest of the script will not run"}, true
	}
	return harm, false
}

func (r *replayer) reportEarlyEnd(earlyEnd *trace.EarlyEnd, harm endHarm) {
	if !r.explainedEnds[earlyEnd] {
		r.explainedEnds[earlyEnd] = true
		r.report(earlyEndProblem(r.Plan, earlyEnd, harm))
	}
}

// earlyEndProblem describes an early end. If its cause is an unset ${name} that was meant for a template, it describes
// that instead.
func earlyEndProblem(plan *Plan, earlyEnd *trace.EarlyEnd, harm endHarm) Problem {
	if earlyEnd.Unset != nil && isTemplateVariable(plan, *earlyEnd.Unset) {
		return placeholderProblem(plan, earlyEnd.Unset.At, harm.weight)
	}
	line := plan.Line(earlyEnd.At)
	problem := Problem{
		Cause:   Aborted,
		Weight:  harm.weight,
		Summary: fmt.Sprintf("Line %d %s, %s.", line, earlyEnd.Why, harm.effect),
		Fix:     earlyEndFix(earlyEnd, line, plan.OS),
		Marks:   MarkAt(earlyEnd.At, earlyEnd.Why),
	}
	addEndOutcome(plan, &problem, earlyEnd)
	if earlyEnd.Kind == trace.Exits && !earlyEnd.ByExec && plan.standsAlone(earlyEnd.At) {
		problem.Edits = plan.DropLines(earlyEnd.At)
	}
	if call := harm.skippedCall; call != nil && !call.At.Holds(earlyEnd.At) {
		problem.Marks = append(problem.Marks, Mark{At: call.Name, Note: "will not run"})
	}
	return problem
}

func earlyEndFix(earlyEnd *trace.EarlyEnd, line int, os evidence.OS) string {
	switch {
	case earlyEnd.Kind == trace.Reboots && os == evidence.Windows:
		return "User data runs only once. Add <persist>true</persist> and skip the restart on the second run, " +
			"or make the change that needs the restart in the AMI."
	case earlyEnd.Kind == trace.Reboots:
		return "User data runs only once. Run the bootstrap before the restart, " +
			"or make the change that needs the restart in the AMI."
	case earlyEnd.Unset != nil:
		return unsetVariableFix(earlyEnd.Unset.Name, os)
	case earlyEnd.ByExec:
		return fmt.Sprintf("Remove the word exec from line %d, so that the script goes on after that command.", line)
	case earlyEnd.Kind == trace.Hangs:
		return fmt.Sprintf("Remove line %d, or run it in the background or as a service.", line)
	case earlyEnd.Kind == trace.Exits:
		return fmt.Sprintf("Remove line %d, so that the script runs to its end.", line)
	}
	return cmp.Or(earlyEnd.Fix, fmt.Sprintf("Fix the command on line %d, or remove it.", line))
}

// addEndOutcome makes a problem say where the user data ends, and which lines are lost.
func addEndOutcome(plan *Plan, problem *Problem, earlyEnd *trace.EarlyEnd) {
	problem.Outcome = fmt.Sprintf("user data aborted at line %d", plan.Line(earlyEnd.At))
	if !earlyEnd.Rest.Empty() {
		problem.Detail = plan.lineRange(earlyEnd.Rest) + " will not run"
	}
}

// explainEarlyEnd makes a problem account for the early end at a place, so that it is not reported a second time. It
// says whether the script ends there.
func (r *replayer) explainEarlyEnd(problem *Problem, at trace.Span) bool {
	for _, earlyEnd := range r.Record.EarlyEnds {
		if earlyEnd.At.Holds(at) {
			r.explainedEnds[earlyEnd] = true
			addEndOutcome(r.Plan, problem, earlyEnd)
			return true
		}
	}
	return false
}
