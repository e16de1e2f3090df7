package shell

import (
	"cmp"
	"errors"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/trace"
)

// This file parses shell code, and runs as much of it as bash would. The parser is not bash's own, so the file also
// makes up for the ways in which the two differ.

// source is shell code that has been parsed. The positions in its syntax tree are offsets in it.
type source struct{ code trace.Text }

// span returns the place of a node in the user data.
func (s source) span(node syntax.Node) trace.Span {
	return s.code.Between(int(node.Pos().Offset()), int(node.End().Offset()))
}

// text returns a node as it is written.
func (s source) text(node syntax.Node) trace.Text {
	return s.code.Slice(int(node.Pos().Offset()), int(node.End().Offset()))
}

// literal returns a literal's value, with the origin of each byte.
func (s source) literal(literal *syntax.Lit) trace.Text {
	start := int(literal.Pos().Offset())
	if text := s.code.Slice(start, start+len(literal.Value)); text.String() == literal.Value {
		return text
	}
	// The parser has removed a backslash and a newline from the value. Find each byte of the value in the code.
	code := s.code.String()
	from := make([]int, len(literal.Value))
	offset := start
	for i := range from {
		for offset < len(code) && code[offset] != literal.Value[i] {
			offset++
		}
		from[i] = offset
		offset++
	}
	return s.code.Pick(literal.Value, from)
}

// runCode runs text in the current shell. Like bash, it runs all the lines that come before a syntax error.
func (r *runner) runCode(code trace.Text) {
	const bytesParsedPerStep = 64
	if !r.Record.AllowWork(1 + code.Len()/bytesParsedPerStep) {
		r.Record.LocateHaltIfAny(code.Between(0, 0))
		return
	}
	code = endCommentsAtNewline(code)
	if offset, isTooDeep := findTooDeep(code.String()); isTooDeep {
		linesAbove := code.Slice(0, lineStart(code.String(), offset))
		_ = r.runParsable(linesAbove) // an error there may come only from the cut
		r.abandon(code, offset, "it is nested too deeply")
		return
	}
	if err := r.runParsable(code); err != nil && !r.State.ended {
		r.handleParseError(code, err)
	}
}

// runParsable runs the statements of some code up to the line of its first syntax error, and returns that error.
func (r *runner) runParsable(code trace.Text) error {
	stmts, err := parseUntilError(code.String())
	outer := r.source
	r.source = source{code: code}
	r.runList(stmts)
	r.source = outer
	return err
}

func parseUntilError(code string) (stmts []*syntax.Stmt, firstErr error) {
	for stmt, err := range syntax.NewParser().StmtsSeq(strings.NewReader(code)) {
		// The iterator may yield again after an error, so a break here would panic.
		firstErr = cmp.Or(firstErr, err)
		if firstErr == nil {
			stmts = append(stmts, stmt)
		}
	}
	// bash parses a whole line before it runs any of it.
	if parseErr, ok := errors.AsType[syntax.ParseError](firstErr); ok {
		for len(stmts) > 0 && stmts[len(stmts)-1].End().Line() >= parseErr.Pos.Line() {
			stmts = stmts[:len(stmts)-1]
		}
	}
	return stmts, firstErr
}

// handleParseError records a syntax error that bash certainly meets too. After any other, it abandons the code.
func (r *runner) handleParseError(code trace.Text, err error) {
	offset := 0
	if parseErr, ok := errors.AsType[syntax.ParseError](err); ok {
		offset = min(int(parseErr.Pos.Offset()), code.Len())
		isCertain := r.CertainlyReached() && !strings.Contains(code.String(), trace.UnknownMarker)
		if isCertain && bashRejectsToo(code.String(), offset, parseErr.Text) {
			r.Record.Errors = append(r.Record.Errors, newSyntaxError(code, offset, parseErr.Text))
			r.State.status = usageStatus
			return
		}
	} else if dialectErr, ok := errors.AsType[syntax.LangError](err); ok {
		offset = int(dialectErr.Pos.Offset())
	}
	r.abandon(code, offset, "it has shell syntax that this tool cannot read")
}

// abandon gives up the rest of some code. Code that a script builds from unknown values is only noted as unreadable,
// because the unknown text may be what does not parse.
func (r *runner) abandon(code trace.Text, offset int, why string) {
	if r.State.ended {
		return
	}
	at := code.Between(offset, offset)
	r.noteUnreadableAndForgetVariables(at)
	// Code that no statement has started is the user data's own script.
	if isUserData := r.inside.statements == 0; isUserData || !strings.Contains(code.String(), trace.UnknownMarker) {
		r.Abandon(at, why)
	}
}

// endCommentsAtNewline replaces a backslash at the end of a comment with a space. The parser would continue the
// command on the next line, and bash does not.
func endCommentsAtNewline(code trace.Text) trace.Text {
	if !strings.Contains(code.String(), "\\\n") {
		return code
	}
	var fixed strings.Builder
	fixed.Grow(code.Len())
	for line := range strings.Lines(code.String()) {
		if rest, isContinued := strings.CutSuffix(line, "\\\n"); isContinued && endsInComment(line) {
			line = rest + " \n"
		}
		fixed.WriteString(line)
	}
	return code.WithBytes(fixed.String())
}

// endsInComment says whether a line has a # that starts a word and is outside quotes.
func endsInComment(line string) bool {
	before, _, hasHash := strings.Cut(" "+strings.ReplaceAll(line, "\t", " "), " #")
	isOpen := func(quote string) bool { return strings.Count(before, quote)%2 == 1 }
	return hasHash && !isOpen(`"`) && !isOpen("'") && !isOpen("`")
}

// findTooDeep finds the bracket at which the parser might recurse too far.
func findTooDeep(code string) (offset int, found bool) {
	const maxBrackets = 10 * trace.MaxDepth
	depth := 0
	for i := range len(code) {
		switch code[i] {
		case '(', '{', '[':
			depth++
			if depth > maxBrackets {
				return i, true
			}
		case ')', '}', ']':
			depth = max(depth-1, 0)
		}
	}
	return 0, false
}
