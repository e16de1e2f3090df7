package boot

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
)

// This file reports the faults inside a MIME multipart document: wrong boundaries, and malformed parts.

// checkBoundaries reports text that is meant to be a part, and that cloud-init does not see as one. It cuts such
// text off the part before it, so that it is not replayed as that part's script.
func (m mimeReader) checkBoundaries(message *unwrap.Message) {
	foundLostText := false
	for _, outside := range message.Unread {
		if boundary, found := findWrongBoundary(outside); found {
			m.report(wrongBoundaryProblem(m.Plan, message, boundary))
			foundLostText = true
		} else if !foundLostText && isMeantToRun(outside.String()) {
			m.report(outsidePartsProblem(m.Plan, message, firstLine(outside)))
			foundLostText = true
		}
	}
	if len(message.Parts) == 0 && !foundLostText && !message.Closed {
		m.report(Problem{
			Cause:  MIMEInvalid,
			Weight: scriptLost,
			Summary: "No line matches the boundary in the Content-Type header, " +
				"so the node finds no MIME parts in the user data.",
			Fix:   "Set boundary=\"NAME\" in the Content-Type header, and start each part with the line --NAME.",
			Marks: MarkAt(message.TypeAt, ""),
		})
	}
	for i, part := range message.Parts {
		boundary, found := findWrongBoundary(part.Body)
		if !found {
			continue
		}
		// A script may write a MIME document of its own in a heredoc.
		above := m.Written(trace.Span{End: boundary.Span().Start})
		if !strings.Contains(above, "<<") {
			m.report(wrongBoundaryProblem(m.Plan, message, boundary))
			message.Parts[i].Body, _, _ = part.Body.Cut(boundary.String())
		}
	}
}

func isMeantToRun(text string) bool {
	return unwrap.TypeByOpening(text) != "" || bootstrapShUse.isIn(text) || nodeConfigUse.isIn(text)
}

// boundaryAndHeader matches a line that starts with two dashes, above a Content-Type header.
var boundaryAndHeader = regexp.MustCompile(`(?i)^[ \t]*(--\S+)[ \t]*\r?\n[ \t]*content-type:`)

// findWrongBoundary finds a line that is meant to be a boundary, in text that has no real one.
func findWrongBoundary(text trace.Text) (boundary trace.Text, found bool) {
	for offset, line := range linesWithOffsets(text.String()) {
		if !strings.HasPrefix(strings.TrimLeft(line, " \t"), "--") {
			continue
		}
		if match := boundaryAndHeader.FindStringSubmatchIndex(text.String()[offset:]); match != nil {
			return text.Slice(offset+match[2], offset+match[3]), true
		}
	}
	return boundary, false
}

func wrongBoundaryProblem(plan *Plan, message *unwrap.Message, wrong trace.Text) Problem {
	problem := Problem{
		Cause:  MIMEInvalid,
		Weight: scriptLost,
		Summary: fmt.Sprintf("Line %d does not match the boundary in the Content-Type header, "+
			"so the part after it will not run.", plan.Line(wrong.Span())),
		Fix: fmt.Sprintf("Start each part with the line --%s, with no indentation. "+
			"Put --%[1]s-- only after the last part.", message.Boundary),
		Marks: []Mark{
			{At: wrong.Span(), Note: "not a boundary"},
			{At: message.TypeAt, Note: "the boundary is set here"},
		},
	}
	for offset, line := range linesWithOffsets(plan.userData()) {
		ending, isSameWord := strings.CutPrefix(strings.TrimSpace(line), wrong.String())
		// The patch corrects each use of the wrong boundary, also the closing one that ends in --.
		if isSameWord && (ending == "" || ending == "--") {
			lineAt := trace.Span{Start: offset, End: offset + len(strings.TrimRight(line, "\r\n"))}
			problem.Edits = append(problem.Edits, Replace(lineAt, "--"+message.Boundary+ending)...)
		}
	}
	return problem
}

func outsidePartsProblem(plan *Plan, message *unwrap.Message, at trace.Span) Problem {
	return Problem{
		Cause:  MIMEInvalid,
		Weight: scriptLost,
		Summary: fmt.Sprintf("The text that starts on line %d is outside the MIME boundaries, "+
			"so it will not run.", plan.Line(at)),
		Fix: fmt.Sprintf("Move that text into a part: after a line --%s and a Content-Type header, "+
			"and before the line --%[1]s--.", message.Boundary),
		Marks: MarkAt(at, "outside every part"),
	}
}

// checkStrictReaders reports MIME that cloud-init accepts, but nodeadm or Karpenter does not.
func (m mimeReader) checkStrictReaders(message *unwrap.Message) {
	reader, failure := m.strictFailure(message)
	if failure == nil || m.Broken() {
		return
	}
	line := m.Line(failure.At)
	problem := Problem{
		Cause:  MIMEInvalid,
		Weight: Blocks,
		Summary: fmt.Sprintf("%s cannot read the MIME document at line %d, so it uses none of the user data: %s.",
			reader, line, failure.Message),
		Marks: MarkAt(failure.At, failure.Message),
	}
	switch failure.Kind {
	case unwrap.NoBlankLine:
		problem.Fix = fmt.Sprintf("Add a blank line before line %d.", line)
		problem.Edits = Insert(m.wholeLines(failure.At).Start, "\n")
	case unwrap.NoClosingBoundary:
		closing := "--" + message.Boundary + "--"
		problem.Fix = "End the user data with the line " + closing + "."
		problem.Edits = appendLines(m.userData(), closing+"\n")
		if endsInWrongBoundary := strings.HasPrefix(m.Written(failure.At), "--"); endsInWrongBoundary {
			problem.Edits = Replace(m.wholeLines(failure.At), closing+"\n")
		}
	default:
		problem.Fix = "Write each part in this order: the boundary, the Content-Type header, " +
			"a blank line and the content. In the first Content-Type header, put the boundary in double quotes."
	}
	if m.BootstrapAdded && !m.karpenterAddsBootstrap() && failure.Kind != unwrap.NoBlankLine {
		problem.Weight = Suspect // EKS writes the outer document again, which may repair it
	}
	m.report(problem)
}

// strictFailure returns the first program that cannot read the document, and its error. The error is nil if all can.
func (m mimeReader) strictFailure(message *unwrap.Message) (reader string, failure *unwrap.SyntaxError) {
	failureOf := func(isMultipart bool, err error) *unwrap.SyntaxError {
		if !isMultipart {
			return &unwrap.SyntaxError{
				At:      message.TypeAt,
				Message: "the first headers are not valid, or there is no blank line after them",
			}
		}
		syntaxError, _ := errors.AsType[*unwrap.SyntaxError](err)
		return syntaxError
	}
	document := m.source
	if m.karpenterAddsBootstrap() {
		document = document.TrimSpace()
		if failure := failureOf(unwrap.ReadAsKarpenter(document)); failure != nil {
			return "Karpenter", failure
		}
		// Karpenter closes the document, and passes each part's headers on to nodeadm as they are.
		document = trace.Concat(document, trace.Plain("\n\n\n--"+message.Boundary+"--\n"))
	}
	if m.OS != evidence.AL2023 {
		return "", nil
	}
	_, isMultipart, err := unwrap.ReadAsNodeadm(document)
	return "nodeadm", failureOf(isMultipart, err)
}
