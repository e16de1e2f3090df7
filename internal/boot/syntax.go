package boot

import (
	"errors"
	"fmt"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
)

// This file describes text that does not parse: scripts, YAML and TOML. The weight scriptLost says that a script does
// not run. Whether that keeps the node from joining is decided at the end of the replay.

// scriptSyntaxProblem describes a shell or PowerShell script that does not parse.
func scriptSyntaxProblem(plan *Plan, failure trace.SyntaxError) Problem {
	if at, found := findPlaceholder(plan, plan.wholeLines(failure.At)); found {
		return placeholderProblem(plan, at, scriptLost)
	}
	switch {
	case failure.Heredoc:
		return unclosedHeredocProblem(plan, failure)
	case plan.OS == evidence.Windows:
		return powerShellSyntaxProblem(plan, failure)
	}
	line := plan.Line(failure.At)
	problem := newSyntaxProblem(failure, line)
	problem.Summary = fmt.Sprintf("The script has a syntax error on line %d, "+
		"so the rest of it will not run: %s.", line, failure.Message)
	problem.Fix = fmt.Sprintf("Fix the syntax on line %d. To check the script without running it, use bash -n.", line)
	return problem
}

// newSyntaxProblem returns a script's syntax error as a problem that has no summary or fix yet.
func newSyntaxProblem(failure trace.SyntaxError, line int) Problem {
	return Problem{
		Cause:   Syntax,
		Weight:  scriptLost,
		Outcome: syntaxOutcome(line),
		Marks:   MarkAt(failure.At, failure.Message),
		Edits:   Replace(failure.Excess, ""),
	}
}

func syntaxOutcome(line int) string { return fmt.Sprintf("user data does not parse at line %d", line) }

func unclosedHeredocProblem(plan *Plan, failure trace.SyntaxError) Problem {
	line := plan.Line(failure.At)
	problem := newSyntaxProblem(failure, line)
	problem.Fix = "End the heredoc with its closing word, such as EOF, " +
		"alone on a line and with no space before or after it."

	// swallowed is the text that bash takes for a part of the heredoc, though it may be meant to run.
	swallowed := failure.Rest.String()
	// Excess is set if the closing word is there, but has spaces around it.
	hasClosingWord := !failure.Excess.Empty()
	if hasClosingWord {
		spaces := Mark{At: failure.Excess, Note: "remove these spaces"}
		problem.Marks = append(problem.Marks, spaces)
		afterClosingLine := plan.wholeLines(failure.Excess).End
		swallowed = plan.Written(trace.Span{Start: afterClosingLine, End: failure.Rest.Span().End})
	}
	losesCommands := strings.TrimSpace(swallowed) != "" && (hasClosingWord || bootstrapShUse.isIn(swallowed))
	if losesCommands {
		problem.Summary = fmt.Sprintf("The heredoc that starts on line %d is never closed, "+
			"so the rest of the script becomes its text and will not run.", line)
	} else {
		problem.Weight = Warns
		problem.Summary = fmt.Sprintf("The heredoc that starts on line %d is never closed, "+
			"so it takes all the lines to the end of the script.", line)
	}
	return problem
}

// bashOpening matches the first line of a Linux script.
var bashOpening = newLinePattern(`^[ \t]*(#!/\S+)`, "#!/")

func powerShellSyntaxProblem(plan *Plan, failure trace.SyntaxError) Problem {
	// A Linux script, or a call that is cut in two, explains the error better than the parser does.
	if at, found := bootstrapShUse.find(failure.Rest); found {
		return linuxOnWindowsProblem(at)
	}
	if at, found := bashOpening.find(failure.Rest); found && at.Start <= firstLine(failure.Rest).Start {
		return linuxOnWindowsProblem(at)
	}
	if problem := splitPSCallProblem(plan, failure.At); problem != nil {
		return *problem
	}

	line := plan.Line(failure.At)
	problem := newSyntaxProblem(failure, line)
	problem.Fix = fmt.Sprintf("Fix the syntax on line %d. It must be valid in Windows PowerShell 5.1, "+
		"which the nodes run.", line)
	if !failure.Opened.Empty() {
		problem.Marks = append(problem.Marks, Mark{At: failure.Opened, Note: "the here-string starts here"})
		problem.Fix = fmt.Sprintf("Remove the indentation of line %d. In Terraform, write the heredoc as <<-EOT.", line)
	}
	if failure.Inner {
		problem.Summary = fmt.Sprintf("The PowerShell code that line %d starts has a syntax error, "+
			"so none of that code will run: %s.", line, failure.Message)
		return problem
	}
	problem.Summary = fmt.Sprintf("PowerShell cannot parse line %d, "+
		"so none of the script will run: %s.", line, failure.Message)
	if failure.NeedsCallOperator {
		indent := indentation(plan.Origin(failure.At).Text)
		problem.Edits = Insert(plan.wholeLines(failure.At).Start+len(indent), "& ")
	}
	if plan.Input.Kind.AddsBootstrap() {
		problem.Weight = Blocks // EKS and Karpenter add their call to this same script
	}
	return problem
}

// documentKind describes a YAML or TOML document for [replayer.checkParsed].
type documentKind struct {
	// name starts a sentence about the document.
	name string
	// weight is the harm to the node if the document does not parse.
	weight Weight
	isYAML bool
}

var (
	cloudConfigDocument = documentKind{name: "The cloud-config", weight: scriptLost, isYAML: true}
	nodeConfigDocument  = documentKind{name: "The NodeConfig", weight: Blocks, isYAML: true}
	tasksDocument       = documentKind{name: "The YAML", weight: scriptLost, isYAML: true}
	settingsDocument    = documentKind{name: "The TOML", weight: Blocks}
)

// checkParsed takes the error from parsing a document, and says whether it is nil. If it is not, checkParsed reports
// the problem, or notes that replay cannot read the document.
func (r *replayer) checkParsed(err error, kind documentKind) bool {
	if err == nil {
		return true
	}
	failure, isSyntaxError := errors.AsType[*unwrap.SyntaxError](err)
	if !isSyntaxError { // the document is too large
		r.Record.HaltAtLimit("%v", err)
		return false
	}
	lineAt := r.wholeLines(failure.At)
	line := r.Written(lineAt)
	mayBeFromUnreadableCode := failure.At.Empty() && len(r.Record.UnreadableCode) > 0
	if trace.Known(line) && !mayBeFromUnreadableCode {
		r.report(documentSyntaxProblem(r.Plan, failure, kind))
		return false
	}
	// The node gets other text than replay has, and that text may parse.
	r.RunsUnreadableCode = true
	if strings.Contains(line, evidence.Mask) && !r.Input.UserData.Partial {
		r.Record.Abandon(lineAt, "that line has a masked value and does not parse")
	}
	return false
}

func documentSyntaxProblem(plan *Plan, failure *unwrap.SyntaxError, kind documentKind) Problem {
	lineAt := plan.wholeLines(failure.At)
	if at, found := findPlaceholder(plan, lineAt); found {
		return placeholderProblem(plan, at, kind.weight)
	}
	line := plan.Line(failure.At)
	problem := Problem{
		Cause:  Syntax,
		Weight: kind.weight,
		Summary: fmt.Sprintf("%s has a syntax error on line %d, so the node ignores all of it: %s.",
			kind.name, line, failure.Message),
		Outcome: syntaxOutcome(line),
		Fix:     fmt.Sprintf("Fix the syntax on line %d.", line),
		Marks:   MarkAt(failure.At, failure.Message),
	}
	if indent := indentation(plan.Written(lineAt)); kind.isYAML && strings.Contains(indent, "\t") {
		above := plan.lineAbove(failure.At).Text
		spacesAbove := strings.TrimSuffix(above, strings.TrimLeft(above, " "))
		problem.Fix = fmt.Sprintf("Indent line %d with spaces. YAML does not allow tabs there.", line)
		problem.Edits = Replace(trace.Span{Start: lineAt.Start, End: lineAt.Start + len(indent)}, spacesAbove)
	}
	if isDuplicateKey := !failure.Earlier.Empty(); isDuplicateKey {
		problem.Marks = append(problem.Marks, Mark{At: failure.Earlier, Note: "first set here"})
		problem.Fix = fmt.Sprintf("Lines %d and %d set the same key. "+
			"Keep one of them, and move the other's settings under it.",
			plan.Line(failure.Earlier), line)
	}
	return problem
}
