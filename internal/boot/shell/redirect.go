package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/trace"
)

// This file follows the input and output of commands: redirections, heredocs, and captured output.

// input returns what the current command reads.
func (r *runner) input() trace.Text {
	if r.stdin == nil {
		return unknown
	}
	return *r.stdin
}

// print adds to the current command's output. Output that nothing captures is thrown away.
func (r *runner) print(text trace.Text) {
	if r.inside.capture {
		r.State.output = r.Record.Concat(r.State.output, text)
	}
}

// capture runs body, and returns what it prints.
func (r *runner) capture(body func()) trace.Text {
	outerOutput := r.State.output
	outerCapture := r.inside.capture
	r.State.output = trace.Text{}
	r.inside.capture = true
	body()
	output := r.State.output
	r.State.output = outerOutput
	r.inside.capture = outerCapture
	return output
}

// withRedirects runs body with its input and its standard output redirected.
func (r *runner) withRedirects(redirects []*syntax.Redirect, body func()) {
	outerStdin := r.stdin
	defer func() { r.stdin = outerStdin }()
	var outputFile *trace.Text
	mode := overwrite
	for _, redirect := range redirects {
		switch redirect.Op {
		case syntax.Hdoc, syntax.DashHdoc:
			r.stdin = new(r.expand().heredoc(redirect))
		case syntax.WordHdoc:
			r.stdin = new(trace.Concat(r.expand().word(redirect.Word), trace.Plain("\n")))
		case syntax.RdrIn:
			name := r.expand().word(redirect.Word)
			r.stdin = new(r.State.files.read(name))
		case syntax.RdrOut, syntax.AppOut, syntax.RdrAll, syntax.AppAll, syntax.RdrClob, syntax.DplOut:
			if isStdout := redirect.N == nil || redirect.N.Value == "1"; !isStdout {
				continue
			}
			outputFile = new(r.expand().word(redirect.Word))
			mode = overwrite
			switch redirect.Op {
			case syntax.DplOut: // as in >&2
				outputFile = new(trace.Plain("/dev/stderr"))
			case syntax.AppOut, syntax.AppAll:
				mode = appendTo
			}
		}
	}
	if r.State.ended {
		return
	}
	if outputFile == nil {
		body()
		return
	}
	output := r.capture(body)
	r.State.files.write(r.Record, *outputFile, output, mode)
}

// heredoc returns the text of a heredoc, with its variables and commands expanded.
func (e expander) heredoc(redirect *syntax.Redirect) trace.Text {
	if redirect.Hdoc == nil {
		return trace.Text{}
	}
	// In a heredoc that starts with <<'EOF', nothing expands and backslashes are plain text.
	isQuoted := strings.ContainsAny(e.source.text(redirect.Word).String(), `'"\`)
	texts := make([]trace.Text, 0, len(redirect.Hdoc.Parts))
	for i, part := range redirect.Hdoc.Parts {
		literal, isLiteral := part.(*syntax.Lit)
		if !isLiteral {
			texts = append(texts, e.join(e.part(part, inQuotes)))
			continue
		}
		text := e.source.literal(literal)
		if redirect.Op == syntax.DashHdoc {
			// <<- removes the tabs at the start of each line. Only the first part starts on a new line.
			lines := text.Split("\n")
			for n, line := range lines {
				if n > 0 || i == 0 {
					lines[n] = line.TrimLeft("\t")
				}
			}
			text = trace.Join(lines, "\n")
		}
		if !isQuoted {
			text = unescape(text, "$`\\")
		}
		texts = append(texts, text)
	}
	return e.Record.Concat(texts...)
}
