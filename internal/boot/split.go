package boot

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
)

var (
	continuation = regexp.MustCompile("^[ \t]*[\\\\`]?[ \t]*$")
	commentLine  = regexp.MustCompile(`^\s*(#.*)?$`)
)

// checkSplit reports a call whose last arguments stand on a line of their own.
func (r *replayer) checkSplit(call *trace.Call, incomplete bool) bool {
	if call.Next == nil || !kubelet.Dashed(call.Next.String()) && !incomplete {
		return false
	}
	end := call.At.End
	if last := len(call.Args) - 1; last >= 0 && r.Written(call.Args[last].At) == `\ ` {
		end = call.Args[last].At.Start
	}
	end = call.At.Start + len(strings.TrimRight(r.Written(trace.Span{Start: call.At.Start, End: end}), " \t\\\r\n"))
	last := r.LastLine(trace.Span{Start: call.At.Start, End: end})
	next := r.Line(call.Next.At)
	problem := Problem{
		Cause: CommandSplit, Weight: Degrades,
		Marks:   []Mark{{trace.Span{Start: max(end-1, call.At.Start)}, ""}, {call.Next.At, "runs as a command of its own"}},
		Summary: fmt.Sprintf("Line %d runs as its own command, so %s never gets %s.", next, call.Program, abridged(strings.Fields(call.Next.String() + " it")[0])),
		Fix:     fmt.Sprintf("Join lines %d and %d. In Terraform, wrap the heredoc in chomp().", last, next),
	}
	if r.Input.UserData.Origin != nil && last < next {
		problem.Fix = fmt.Sprintf("Type a space and %s at the end of line %d.", call.Continuation, last)
	}
	if incomplete {
		problem.Weight = Blocks
	}
	gap := trace.Span{Start: end, End: r.wholeLines(call.Next.At).Start}
	between := strings.Split(strings.ReplaceAll(r.Written(gap), "\r", ""), "\n")
	rest, comment, _ := strings.Cut(between[0], "#")
	switch {
	case strings.TrimSpace(rest) != "" && (strings.HasSuffix(rest, " ") || strings.HasSuffix(rest, "\t")):
		problem.Fix = fmt.Sprintf("Remove what follows the %s at the end of line %d.", call.Continuation, last)
	case len(between) > 2:
		problem.Fix = fmt.Sprintf("Remove the lines between %d and %d. A comment or a blank line ends a continued command.", last, next)
	}
	plain := comment == "" && continuation.MatchString(rest)
	if plain && !call.At.Empty() && !slices.ContainsFunc(between[1:], func(line string) bool { return !commentLine.MatchString(line) }) {
		problem.Edits = Replace(gap, " "+call.Continuation+"\n")
	}
	r.explainStop(&problem, call.Next.At)
	r.report(problem)
	return true
}
