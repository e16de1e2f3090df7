package boot

import (
	"errors"
	"fmt"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
)

// This file describes text that does not parse: scripts, YAML and TOML.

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
	problem.Summary = fmt.Sprintf("The script does not parse at line %d, "+
		"so the rest of it never runs: %s.", line, failure.Message)
	problem.Fix = fmt.Sprintf("Correct line %d. Check the script with bash -n.", line)
	return problem
}

// newSyntaxProblem returns a script's syntax error as a problem that has no summary or fix yet.
func newSyntaxProblem(failure trace.SyntaxError, line int) Problem {
	return Problem{
		Cause:   Syntax,
		Weight:  scriptLost,
		Outcome: syntaxOutcome(line),
		Marks:   At(failure.At, failure.Message),
		Edits:   Replace(failure.Excess, ""),
	}
}

func syntaxOutcome(line int) string { return fmt.Sprintf("user data does not parse at line %d", line) }

func unclosedHeredocProblem(plan *Plan, failure trace.SyntaxError) Problem {
	line := plan.Line(failure.At)
	problem := newSyntaxProblem(failure, line)
	problem.Fix = "Put the word that ends the here-document alone on its line, with no space before or after it."

	// swallowed is the text that bash takes for a part of the heredoc, though it may be meant to run.
	swallowed := failure.Rest.String()
	hasClosingWord := !failure.Excess.Empty()
	if hasClosingWord {
		spaces := Mark{At: failure.Excess, Note: "these spaces keep the line from ending it"}
		problem.Marks = append(problem.Marks, spaces)
		afterClosingLine := plan.wholeLines(failure.Excess).End
		swallowed = plan.Written(trace.Span{Start: afterClosingLine, End: failure.Rest.Span().End})
	}
	losesCommands := strings.TrimSpace(swallowed) != "" && (hasClosingWord || bootstrapShUse.isIn(swallowed))
	if losesCommands {
		problem.Summary = fmt.Sprintf("The here-document opened on line %d is never closed, "+
			"so the rest of the script becomes its text and never runs.", line)
	} else {
		problem.Weight = Warns
		problem.Summary = fmt.Sprintf("The here-document opened on line %d is never closed, "+
			"so it runs to the end of the script.", line)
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
	problem.Fix = fmt.Sprintf("Correct line %d. Nodes run Windows PowerShell 5.1.", line)
	if !failure.Opened.Empty() {
		problem.Marks = append(problem.Marks, Mark{At: failure.Opened, Note: "the here-string starts here"})
		problem.Fix = fmt.Sprintf("Remove the indentation of line %d. In Terraform, write the heredoc as <<-EOT.", line)
	}
	if failure.Inner {
		problem.Summary = fmt.Sprintf("PowerShell cannot parse the code that line %d gives it, "+
			"so none of that runs: %s.", line, failure.Message)
		return problem
	}
	problem.Summary = fmt.Sprintf("PowerShell cannot parse line %d, "+
		"so none of the script runs: %s.", line, failure.Message)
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
	if !isSyntaxError {
		r.Record.Halt("%v", err)
		return false
	}
	lineAt := r.wholeLines(failure.At)
	line := r.Written(lineAt)
	mayBeFromUnseenCode := failure.At.Empty() && len(r.Record.Unseen) > 0
	if trace.Known(line) && !mayBeFromUnseenCode {
		r.report(documentSyntaxProblem(r.Plan, failure, kind))
		return false
	}
	// The node gets other text than replay has, and that text may parse.
	r.Opaque = true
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
		Summary: fmt.Sprintf("%s does not parse at line %d, so the node drops all of it: %s.",
			kind.name, line, failure.Message),
		Outcome: syntaxOutcome(line),
		Fix:     fmt.Sprintf("Correct line %d.", line),
		Marks:   At(failure.At, failure.Message),
	}
	if indent := indentation(plan.Written(lineAt)); kind.isYAML && strings.Contains(indent, "\t") {
		above := plan.lineAbove(failure.At).Text
		spacesAbove := strings.TrimSuffix(above, strings.TrimLeft(above, " "))
		problem.Fix = fmt.Sprintf("Indent line %d with spaces. YAML allows no tabs there.", line)
		problem.Edits = Replace(trace.Span{Start: lineAt.Start, End: lineAt.Start + len(indent)}, spacesAbove)
	}
	if isDuplicateKey := !failure.Earlier.Empty(); isDuplicateKey {
		problem.Marks = append(problem.Marks, Mark{At: failure.Earlier, Note: "the first time"})
		problem.Fix = fmt.Sprintf("Keep one of lines %d and %d, and move what belongs to the other under it.",
			plan.Line(failure.Earlier), line)
	}
	return problem
}
