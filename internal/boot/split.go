package boot

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// This file describes a bootstrap call that a newline cuts in two, so that its last arguments run as a command.

var (
	// blankOrContinuation matches the end of a line that holds at most a backslash or a backtick.
	blankOrContinuation = regexp.MustCompile("^[ \t]*[\\\\`]?[ \t]*$")
	blankOrComment      = regexp.MustCompile(`^\s*(#.*)?$`)
)

// reportIfSplit reports a call that is cut in two, and says whether it is. isIncomplete says that the first half cannot
// work alone. Then any unknown command on the next line is taken for the second half, and not only a flag.
func (r *replayer) reportIfSplit(call *trace.Call, isIncomplete bool) bool {
	if call.NextCommand == nil || (!isIncomplete && !kubelet.StartsWithDash(call.NextCommand.String())) {
		return false
	}
	problem := splitCallProblem(r.Plan, call)
	if isIncomplete {
		problem.Weight = Blocks
	}
	// If the second half makes the script fail, this problem says so, and no other has to.
	r.explainEarlyEnd(&problem, call.NextCommand.At)
	r.report(problem)
	return true
}

func splitCallProblem(plan *Plan, call *trace.Call) Problem {
	end := endOfLastWord(plan, call)
	lastLine := plan.LastLine(trace.Span{Start: call.At.Start, End: end})
	nextLine := plan.Line(call.NextCommand.At)
	lostArgument := "it"
	if words := strings.Fields(call.NextCommand.String()); len(words) > 0 {
		lostArgument = shorten(words[0])
	}
	problem := Problem{
		Cause:  CommandSplit,
		Weight: Degrades,
		Summary: fmt.Sprintf("Line %d runs as its own command, so %s does not get %s.",
			nextLine, call.Program, lostArgument),
		Marks: []Mark{
			{At: trace.Span{Start: max(end-1, call.At.Start)}},
			{At: call.NextCommand.At, Note: "runs as a command of its own"},
		},
	}

	// The gap holds the rest of the call's last line, the lines between the halves, and nothing of the second half.
	gap := trace.Span{Start: end, End: plan.wholeLines(call.NextCommand.At).Start}
	gapLines := strings.Split(strings.ReplaceAll(plan.Written(gap), "\r", ""), "\n")
	restOfLine, comment, _ := strings.Cut(gapLines[0], "#")
	hasSpaceAfterContinuation := strings.TrimSpace(restOfLine) != "" && lex.HasSuffix(restOfLine, " ", "\t")
	// With nothing between the halves, there are two entries: the rest of the line, and "" after its newline.
	hasLinesBetween := len(gapLines) > 2
	// The user data was worked out from source, such as Terraform, and the line numbers are those of that source.
	isFromSource := plan.Input.UserData.Origin != nil
	switch {
	case hasSpaceAfterContinuation:
		problem.Fix = fmt.Sprintf("Remove everything after the %s at the end of line %d, "+
			"including spaces.", call.Continuation, lastLine)
	case hasLinesBetween:
		problem.Fix = fmt.Sprintf("Remove the lines between %d and %d. "+
			"A comment or a blank line ends a continued command.", lastLine, nextLine)
	case lastLine == nextLine:
		problem.Fix = fmt.Sprintf("The call ends in the middle of line %d. "+
			"Remove the line break, semicolon or & that ends it there.", lastLine)
	case isFromSource && lastLine < nextLine:
		problem.Fix = fmt.Sprintf("Add a space and %s at the end of line %d.", call.Continuation, lastLine)
	default:
		problem.Fix = fmt.Sprintf("Join lines %d and %d. "+
			"In Terraform, wrap the heredoc in chomp().", lastLine, nextLine)
	}

	isCode := func(line string) bool { return !blankOrComment.MatchString(line) }
	endsCleanly := comment == "" && blankOrContinuation.MatchString(restOfLine)
	if endsCleanly && !call.At.Empty() && !slices.ContainsFunc(gapLines[1:], isCode) {
		problem.Edits = Replace(gap, " "+call.Continuation+"\n")
	}
	return problem
}

// endOfLastWord returns the offset at which a call ends, without any backslash that was meant to continue it.
func endOfLastWord(plan *Plan, call *trace.Call) int {
	at := call.At
	if len(call.Args) > 0 {
		// To the shell, a backslash and a space are one more argument.
		if last := call.Args[len(call.Args)-1]; plan.Written(last.At) == `\ ` {
			at.End = last.At.Start
		}
	}
	return at.Start + len(strings.TrimRight(plan.Written(at), " \t\\\r\n"))
}

// splitPSCallProblem describes a PowerShell syntax error on a line that starts with -- and follows the bootstrap
// call. It returns nil for any other.
func splitPSCallProblem(plan *Plan, errorAt trace.Span) *Problem {
	line := strings.TrimSpace(plan.Written(plan.wholeLines(errorAt)))
	above := plan.lineAbove(errorAt)
	if !strings.HasPrefix(line, "--") || !strings.Contains(strings.ToLower(above.Text), "-eksclustername") {
		return nil
	}
	return &Problem{
		Cause:  CommandSplit,
		Weight: Blocks,
		Summary: fmt.Sprintf("A line break ends the bootstrap call before line %d. "+
			"PowerShell cannot parse that line alone, so none of the script will run.", above.Line+1),
		Fix: fmt.Sprintf("Join lines %d and %d, and use the parameters of Start-EKSBootstrap.ps1, "+
			"such as -KubeletExtraArgs.", above.Line, above.Line+1),
		Marks: MarkAt(errorAt, "starts a new statement"),
	}
}
