package shell

import (
	"regexp"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/trace"
)

// This file expands words: it removes their quotes, and replaces variables, commands and arithmetic with values.

// expander expands the words of the statement that a runner is at.
type expander struct{ *runner }

func (r *runner) expand() expander { return expander{r} }

// quoting says whether a part of a word is inside double quotes.
type quoting bool

const (
	outsideQuotes quoting = false
	inQuotes      quoting = true
)

// piece is a part of a word that has been expanded, and not yet split into arguments.
type piece struct {
	trace.Text
	// quoted says that the piece is neither split at spaces nor read as a pattern.
	quoted bool
	// expanded says that the piece is the value of a variable or a command. Only such a piece is split.
	expanded bool
	// startsArgument says that a new argument starts here, as at each item of "$@" after the first.
	startsArgument bool
	// wordCountUnknown says that the piece stands for any number of arguments, even inside quotes.
	wordCountUnknown bool
}

func quotedPiece(text trace.Text) []piece { return []piece{{Text: text, quoted: true}} }

func expandedPiece(text trace.Text, quotes quoting) []piece {
	return []piece{{Text: text, quoted: quotes == inQuotes, expanded: true}}
}

// word expands a word without splitting it, as in an assignment.
func (e expander) word(word *syntax.Word) trace.Text {
	if word == nil {
		return trace.Text{}
	}
	return e.join(e.parts(word.Parts, outsideQuotes))
}

// usualPieces is more pieces than most words have. A slice of a constant size needs no allocation.
const usualPieces = 4

// join returns the pieces as one text.
func (e expander) join(pieces []piece) trace.Text {
	texts := make([]trace.Text, 0, usualPieces)
	for _, p := range pieces {
		if p.startsArgument {
			texts = append(texts, trace.Plain(" "))
		}
		texts = append(texts, p.Text)
	}
	return e.Record.Concat(texts...)
}

func (e expander) parts(parts []syntax.WordPart, quotes quoting) []piece {
	if len(parts) == 1 {
		return e.part(parts[0], quotes)
	}
	pieces := make([]piece, 0, len(parts))
	for _, part := range parts {
		pieces = append(pieces, e.part(part, quotes)...)
	}
	return pieces
}

func (e expander) part(part syntax.WordPart, quotes quoting) []piece {
	switch part := part.(type) {
	case *syntax.Lit:
		if quotes == inQuotes {
			// Inside double quotes, a backslash escapes only these four characters.
			return quotedPiece(unescape(e.source.literal(part), "$`\"\\"))
		}
		return splitAtBackslashes(e.source.literal(part))
	case *syntax.SglQuoted:
		return quotedPiece(e.singleQuoted(part))
	case *syntax.DblQuoted:
		if len(part.Parts) == 0 {
			return quotedPiece(trace.Text{})
		}
		return e.parts(part.Parts, inQuotes)
	case *syntax.ParamExp:
		return e.parameter(part, quotes)
	case *syntax.CmdSubst:
		return expandedPiece(e.commandOutput(part), quotes)
	case *syntax.ArithmExp:
		if number, isKnown := e.calculate().value(part.X); isKnown {
			return expandedPiece(e.source.text(part).Derive(strconv.Itoa(number)), quotes)
		}
	}
	return expandedPiece(e.source.text(part).AsUnknown(), quotes)
}

// singleQuoted returns the value of '...' or $'...'.
func (e expander) singleQuoted(part *syntax.SglQuoted) trace.Text {
	written := e.source.text(part)
	if part.Dollar {
		return expandEscapes(written.Slice(len("$'"), written.Len()-1))
	}
	e.Record.SingleQuoted = append(e.Record.SingleQuoted, e.source.span(part))
	if inner := written.Slice(1, written.Len()-1); inner.String() == part.Value {
		return inner
	}
	return written.Derive(part.Value)
}

// commandOutput returns the value of $(...).
func (e expander) commandOutput(part *syntax.CmdSubst) trace.Text {
	// The commands inside must not change which bootstrap call was the last one outside.
	bootstrap := e.last.bootstrap
	output := e.capture(func() {
		e.inSubshell(func() {
			e.State.options.errexit = false // bash turns set -e off inside $(...)
			e.runList(part.Stmts)
		})
	})
	e.last.bootstrap = bootstrap
	e.last.hadSubstitution = true
	readsFile := len(part.Stmts) == 1 && part.Stmts[0].Cmd == nil // $(< file)
	if readsFile || output.String() == trace.UnknownMarker {
		return e.source.text(part).AsUnknown()
	}
	return output.TrimRight("\n")
}

// splitAtBackslashes returns the pieces of text outside quotes, where each backslash quotes the byte after it.
func splitAtBackslashes(text trace.Text) (pieces []piece) {
	for {
		before, after, found := text.Cut(`\`)
		if !found || after.Len() == 0 {
			return append(pieces, piece{Text: text})
		}
		pieces = append(pieces, piece{Text: before}, piece{Text: after.Slice(0, 1), quoted: true})
		text = after.From(1)
	}
}

// unescape removes each backslash that is followed by one of the special bytes.
func unescape(text trace.Text, special string) trace.Text {
	raw := text.String()
	if !strings.Contains(raw, `\`) {
		return text
	}
	var kept []trace.Text
	start := 0
	for i := 0; i+1 < len(raw); i++ {
		if raw[i] == '\\' && strings.IndexByte(special, raw[i+1]) >= 0 {
			kept = append(kept, text.Slice(start, i))
			i++
			start = i
		}
	}
	return trace.Concat(append(kept, text.From(start))...)
}

var escapes = map[string]string{"n": "\n", "t": "\t", "r": "\r", `\`: `\`}

// expandEscapes replaces the escapes of $'...', echo -e and printf. The rare ones become unknown.
func expandEscapes(text trace.Text) trace.Text {
	var texts []trace.Text
	for {
		before, after, found := text.Cut(`\`)
		if !found || after.Len() == 0 {
			return trace.Concat(append(texts, text)...)
		}
		letter := after.Slice(0, 1)
		value := unknown
		if char, isKnown := escapes[letter.String()]; isKnown {
			value = letter.WithBytes(char)
		}
		texts = append(texts, before, value)
		text = after.From(1)
	}
}

// globRegexp expands a word as a pattern such as *.sh, and returns it as a regular expression.
func (e expander) globRegexp(word *syntax.Word) (expression string, isKnown bool) {
	if word == nil {
		return "", true
	}
	var glob strings.Builder
	for _, p := range e.parts(word.Parts, outsideQuotes) {
		if p.quoted {
			glob.WriteString(pattern.QuoteMeta(p.String(), 0))
		} else {
			glob.WriteString(p.String())
		}
	}
	// Compiling the pattern counts against the replay's limit on work.
	const stepsToCompile, bytesPerStep = 2, 8
	e.Record.CountWork(stepsToCompile + glob.Len()/bytesPerStep)
	expression, err := pattern.Regexp(glob.String(), 0)
	return expression, err == nil && trace.Known(glob.String())
}

// wholeGlob is globRegexp for a pattern that must match a whole text. It returns nil if the pattern is unknown.
func (e expander) wholeGlob(word *syntax.Word) *regexp.Regexp {
	expression, isKnown := e.globRegexp(word)
	compiled, err := regexp.Compile("^(?s:" + expression + ")$")
	if !isKnown || err != nil {
		return nil
	}
	return compiled
}

// matches says whether a text matches a pattern, as in a case statement.
func (e expander) matches(subject trace.Text, word *syntax.Word) trace.Truth {
	if word.Lit() == "*" {
		return trace.Yes
	}
	glob := e.wholeGlob(word)
	if glob == nil || !subject.Known() {
		return trace.Maybe
	}
	return trace.Is(glob.MatchString(subject.String()))
}
