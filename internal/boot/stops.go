package boot

import (
	"cmp"
	"fmt"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
)

// This file reports stops: the places where a script certainly ends early, by an exit, a failure, a restart or a hang.

// reportEarlyStops reports each stop that harms the node, unless another problem already accounts for it.
func (r *replayer) reportEarlyStops() {
	for _, call := range r.Record.Calls {
		wouldFailAnyway := call.Program == trace.BootstrapSh && r.OS == evidence.AL2023
		if call.SkippedBy != nil && len(r.Bootstraps) == 0 && !wouldFailAnyway {
			effect := fmt.Sprintf("so %s will not run", call.Program)
			r.reportStop(call.SkippedBy, stopHarm{weight: scriptLost, effect: effect, skippedCall: call})
		}
	}
	for _, stop := range r.Record.Stops {
		if harm, isHarmful := harmOfStop(r.Plan, stop); isHarmful {
			r.reportStop(stop, harm)
		}
	}
}

// stopHarm is what a stop does to the node.
type stopHarm struct {
	weight Weight
	// effect ends the summary, as in "Line 4 exits, so ...".
	effect string
	// skippedCall is the bootstrap call that the stop keeps from running, or nil.
	skippedCall *trace.Call
}

// harmOfStop says what a stop does, other than to skip the user's own bootstrap call.
func harmOfStop(plan *Plan, stop *trace.Stop) (harm stopHarm, isHarmful bool) {
	switch {
	case !stop.Outermost:
		return harm, false
	case stop.Kind == trace.Reboots && plan.OS == evidence.AL2023:
		return harm, false // nodeadm runs at every boot
	case plan.BootstrapAdded && (stop.EndsBoot() || plan.OS == evidence.Windows):
		effect := fmt.Sprintf("so the bootstrap that %s adds after it will not run", plan.Adder())
		return stopHarm{weight: Blocks, effect: effect}, true
	case stop.Kind == trace.Hangs && plan.OS == evidence.AL2023:
		const effect = "so kubelet will not start, because nodeadm waits for the scripts to end"
		return stopHarm{weight: Blocks, effect: effect}, true
	case stop.Kind == trace.Fails && !stop.Rest.Empty():
		return stopHarm{weight: Degrades, effect: "so the rest of the script will not run"}, true
	}
	return harm, false
}

func (r *replayer) reportStop(stop *trace.Stop, harm stopHarm) {
	if !r.explainedStops[stop] {
		r.explainedStops[stop] = true
		r.report(stopProblem(r.Plan, stop, harm))
	}
}

func stopProblem(plan *Plan, stop *trace.Stop, harm stopHarm) Problem {
	if stop.Unset != nil && isTemplateVariable(plan, *stop.Unset) {
		return placeholderProblem(plan, stop.Unset.At, harm.weight)
	}
	line := plan.Line(stop.At)
	problem := Problem{
		Cause:   Aborted,
		Weight:  harm.weight,
		Summary: fmt.Sprintf("Line %d %s, %s.", line, stop.Why, harm.effect),
		Fix:     stopFix(stop, line, plan.OS),
		Marks:   At(stop.At, stop.Why),
	}
	addStopOutcome(plan, &problem, stop)
	if stop.Kind == trace.Exits && !stop.ByExec && plan.standsAlone(stop.At) {
		problem.Edits = plan.DropLines(stop.At)
	}
	if call := harm.skippedCall; call != nil && !call.At.Holds(stop.At) {
		problem.Marks = append(problem.Marks, Mark{At: call.Name, Note: "will not run"})
	}
	return problem
}

func stopFix(stop *trace.Stop, line int, os evidence.OS) string {
	switch {
	case stop.Kind == trace.Reboots && os == evidence.Windows:
		return "User data runs only once. Add <persist>true</persist> and skip the restart on the second run, " +
			"or make the change that needs the restart in the AMI."
	case stop.Kind == trace.Reboots:
		return "User data runs only once. Run the bootstrap before the restart, " +
			"or make the change that needs the restart in the AMI."
	case stop.Unset != nil:
		return unsetVariableFix(stop.Unset.Name, os)
	case stop.ByExec:
		return fmt.Sprintf("Remove the word exec from line %d, so that the script goes on after that command.", line)
	case stop.Kind == trace.Hangs:
		return fmt.Sprintf("Remove line %d, or run it in the background or as a service.", line)
	case stop.Kind == trace.Exits:
		return fmt.Sprintf("Remove line %d, so that the script runs to its end.", line)
	}
	return cmp.Or(stop.Fix, fmt.Sprintf("Fix the command on line %d, or remove it.", line))
}

// addStopOutcome makes a problem say where the user data ends, and which lines are lost.
func addStopOutcome(plan *Plan, problem *Problem, stop *trace.Stop) {
	problem.Outcome = fmt.Sprintf("user data aborted at line %d", plan.Line(stop.At))
	if !stop.Rest.Empty() {
		problem.Detail = plan.lineRange(stop.Rest) + " will not run"
	}
}

// explainStop makes a problem account for the stop at a place, so that the stop is not reported a second time.
// It says whether the script stops there.
func (r *replayer) explainStop(problem *Problem, at trace.Span) bool {
	for _, stop := range r.Record.Stops {
		if stop.At.Holds(at) {
			r.explainedStops[stop] = true
			addStopOutcome(r.Plan, problem, stop)
			return true
		}
	}
	return false
}
