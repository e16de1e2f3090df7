package boot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
)

// checkSyntax reports the scripts that do not parse.
func (r *replayer) checkSyntax() {
	for _, failure := range r.Record.Errors {
		if r.reportPlaceholderOn(r.wholeLines(failure.At), loses) {
			continue
		}
		line := r.Line(failure.At)
		rest := failure.Rest.String()
		problem := Problem{
			Cause: Syntax, Weight: loses, Marks: At(failure.At, failure.Message), Edits: Replace(failure.Excess, ""),
			Summary: fmt.Sprintf("The script does not parse at line %d, so the rest of it never runs: %s.", line, failure.Message),
			Fix:     fmt.Sprintf("Correct line %d. Check the script with bash -n.", line), Outcome: fmt.Sprintf("user data does not parse at line %d", line),
		}
		switch {
		case failure.Heredoc:
			problem.Summary = fmt.Sprintf("The here-document opened on line %d is never closed, so the rest of the script becomes its text and never runs.", line)
			problem.Fix = "Put the word that ends the here-document alone on its line, with no space before or after it."
			if !failure.Excess.Empty() {
				problem.Marks = append(problem.Marks, Mark{failure.Excess, "these spaces keep the line from ending it"})
				rest = r.Written(trace.Span{Start: r.wholeLines(failure.Excess).End, End: failure.Rest.Span().End})
			}
			if strings.TrimSpace(rest) == "" || failure.Excess.Empty() && !holds(rest, "bootstrap.sh", bootstrapUse) {
				problem.Weight = Warns
				problem.Summary = fmt.Sprintf("The here-document opened on line %d is never closed, so it runs to the end of the script.", line)
			}
		case r.OS == evidence.Windows:
			if r.windowsMisread(failure) {
				continue
			}
			problem.Summary = fmt.Sprintf("PowerShell cannot parse line %d, so none of the script runs: %s.", line, failure.Message)
			problem.Fix = fmt.Sprintf("Correct line %d. Nodes run Windows PowerShell 5.1.", line)
			if !failure.Opened.Empty() {
				problem.Marks = append(problem.Marks, Mark{failure.Opened, "the here-string starts here"})
				problem.Fix = fmt.Sprintf("Remove the indentation of line %d. In Terraform, write the heredoc as <<-EOT.", line)
			}
			if strings.Contains(failure.Message, "put & before") && !failure.Inner {
				origin := r.Origin(failure.At)
				problem.Edits = Insert(r.wholeLines(failure.At).Start+len(origin.Text)-len(strings.TrimLeft(origin.Text, " \t")), "& ")
			}
			if failure.Inner {
				problem.Summary = fmt.Sprintf("PowerShell cannot parse the code that line %d gives it, so none of that runs: %s.", line, failure.Message)
			} else if r.Input.Kind.AddsBootstrap() {
				problem.Weight = Blocks // the added call is in the same script
			}
		}
		r.report(problem)
	}
}

// checkStops reports the places where the user data certainly ends too early.
func (r *replayer) checkStops() {
	for _, call := range r.Record.Calls {
		if stop := call.SkippedBy; stop != nil && len(r.Nodes) == 0 && (call.Program != trace.BootstrapSh || r.OS != evidence.AL2023) {
			r.reportStop(stop, loses, "so "+string(call.Program)+" never runs", call)
		}
	}
	for _, stop := range r.Record.Stops {
		switch {
		case !stop.Outermost:
		case stop.Kind == trace.Reboots && r.OS == evidence.AL2023: // nodeadm runs at every boot
		case r.Added && (stop.Down() || r.OS == evidence.Windows):
			r.reportStop(stop, Blocks, "so the bootstrap that "+r.Adder()+" adds after it never runs", nil)
		case stop.Kind == trace.Hangs && r.OS == evidence.AL2023:
			r.reportStop(stop, Blocks, "and nodeadm starts kubelet only after the scripts end", nil)
		case stop.Kind == trace.Fails && !stop.Rest.Empty():
			r.reportStop(stop, Degrades, "so the rest of the script never runs", nil)
		}
	}
}

func (r *replayer) reportStop(stop *trace.Stop, weight Weight, effect string, skipped *trace.Call) {
	if r.explained[stop] {
		return
	}
	r.explained[stop] = true
	if stop.Hole != nil && r.isPlaceholder(*stop.Hole) {
		r.reportPlaceholder(stop.Hole.At, weight)
		return
	}
	line := r.Line(stop.At)
	problem := Problem{
		Cause: Aborted, Weight: weight, Marks: At(stop.At, stop.Why), Summary: fmt.Sprintf("Line %d %s, %s.", line, stop.Why, effect),
		Fix: cmp.Or(stop.Fix, fmt.Sprintf("Correct or remove line %d.", line)),
	}
	r.describeStop(&problem, stop)
	switch stop.Kind {
	case trace.Reboots:
		problem.Fix = "Bootstrap before the restart, or make the change in the AMI. User data runs only once."
		if r.OS == evidence.Windows {
			problem.Fix = "Add <persist>true</persist> and skip the restart on the second run, or make the change in the AMI. User data runs only once."
		}
	case trace.Hangs:
		problem.Fix = fmt.Sprintf("Remove line %d, or run it in the background or as a service.", line)
	case trace.Exits:
		problem.Fix = fmt.Sprintf("Remove line %d, so that the script runs to its end.", line)
		if strings.TrimSpace(r.Written(r.wholeLines(stop.At))) == r.Written(stop.At) && stop.Why == "exits" {
			problem.Edits = r.DropLines(stop.At)
		}
	}
	if skipped != nil && !skipped.At.Holds(stop.At) {
		problem.Marks = append(problem.Marks, Mark{skipped.Name, "never reached"})
	}
	r.report(problem)
}

func (r *replayer) describeStop(problem *Problem, stop *trace.Stop) {
	problem.Outcome = fmt.Sprintf("user data aborted at line %d", r.Line(stop.At))
	if !stop.Rest.Empty() {
		problem.Detail = r.lineRange(stop.Rest) + " never ran"
	}
}

// explainStop lets a problem account for the stop at a place, and says whether there is one.
func (r *replayer) explainStop(problem *Problem, at trace.Span) bool {
	i := slices.IndexFunc(r.Record.Stops, func(stop *trace.Stop) bool { return stop.At.Holds(at) })
	if i < 0 {
		return false
	}
	r.explained[r.Record.Stops[i]] = true
	r.describeStop(problem, r.Record.Stops[i])
	return true
}
