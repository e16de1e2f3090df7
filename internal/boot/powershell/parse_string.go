package powershell

import (
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"
)

// This file parses the smallest parts of an expression: variables, strings, unquoted words and the names of types.
// p.peek(n) is the byte n places ahead, p.nextIs only looks, and p.accept also moves on. p.reject and p.giveUp do not
// return: they end the parse.

func (p *parser) startsVariable() bool {
	return p.nextIs("$") && (continuesName(p.peek(1)) || isOneOf(p.peek(1), "{?$^"))
}

// variable reads $name, ${name} or @name.
func (p *parser) variable() *variableExpr {
	start := p.pos
	expr := &variableExpr{splat: p.take(1) == "@"}
	switch {
	case p.accept("{"):
		length := strings.IndexAny(p.code[p.pos:], "}`{")
		if length <= 0 || p.peek(length) != '}' {
			p.giveUp()
		}
		expr.name = p.take(length)
		expr.braced = true
		p.accept("}")
	case isOneOf(p.peek(0), "?$^"):
		expr.name = p.take(1)
	default:
		expr.name = p.variableName()
		// In "$name: text", PowerShell takes name: for a scope, such as env:, and finds no variable after it.
		if endsInOnlyColon := strings.Index(expr.name, ":") == len(expr.name)-1; endsInOnlyColon && !expr.splat {
			name := strings.TrimSuffix(expr.name, ":")
			p.reject(p.pos-1, fmt.Sprintf("a variable that a colon follows must be written as ${%s}", name))
		}
	}
	expr.place = p.placeFrom(start)
	return expr
}

// variableName reads a name such as env:Path. It stops before ::, which starts a static member.
func (p *parser) variableName() string {
	start := p.pos
	for continuesName(p.peek(0)) || p.nextIs("?") || (p.nextIs(":") && !p.nextIs("::")) {
		p.pos++
	}
	if p.peek(0) >= utf8.RuneSelf {
		p.giveUp() // a letter outside ASCII may go on with the name
	}
	return p.code[start:p.pos]
}

// quoted reads a string in single or double quotes.
func (p *parser) quoted() *stringExpr {
	start := p.pos
	quote := p.take(1)
	expr := &stringExpr{singleQuoted: quote == "'"}
	for {
		switch {
		case p.atEnd():
			p.reject(start, "the string is never closed with "+quote)
		case p.accept(quote + quote): // two quotes stand for one
			expr.parts = append(expr.parts, &literal{place: p.placeFrom(p.pos - 1), value: quote})
		case p.accept(quote):
			expr.place = p.placeFrom(start)
			return expr
		case expr.singleQuoted:
			expr.parts = append(expr.parts, p.plainText(len(p.code), quote))
		default:
			expr.parts = append(expr.parts, p.expandingPart(len(p.code), quote))
		}
	}
}

// escapes holds what a backtick makes of the letter after it. Any other character stands for itself.
var escapes = map[string]string{
	"0": "\x00", "a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v",
}

// expandingPart reads one part of a string in which variables expand: a variable, a subexpression, an escape, or
// plain text. limit and stops are as for plainText.
func (p *parser) expandingPart(limit int, stops string) node {
	switch {
	case p.nextIs("$("):
		return p.group()
	case p.startsVariable():
		return p.variable()
	case p.nextIs("`") && p.pos+1 < limit:
		p.pos++
		char := p.take(1)
		return &literal{place: p.placeFrom(p.pos - 1), value: cmp.Or(escapes[char], char)}
	}
	return p.plainText(limit, stops+"$`")
}

// plainText reads at least one byte, and then up to the offset limit or to one of the bytes in stops.
func (p *parser) plainText(limit int, stops string) node {
	start := p.pos
	p.pos++
	for p.pos < limit && !isOneOf(p.code[p.pos], stops) {
		p.pos++
	}
	return &literal{place: p.placeFrom(start), value: p.code[start:p.pos]}
}

func (p *parser) startsHereString() bool { return p.nextIs(`@"`) || p.nextIs("@'") }

// hereString reads a string of several lines, from @" or @' to a line that starts with "@ or '@.
func (p *parser) hereString() *stringExpr {
	start := p.pos
	header := p.take(len(`@"`))
	quote := header[len("@"):]
	footer := quote + "@"
	for isOneOf(p.peek(0), " \t") {
		p.pos++
	}
	if !p.accept("\r\n") && !p.accept("\n") {
		if p.nextIs("\r") {
			p.giveUp()
		}
		p.reject(start, fmt.Sprintf("%s must be at the end of its line", header))
	}
	// The search starts at the newline that was just read, because the string may be empty.
	length := strings.Index(p.code[p.pos-1:], "\n"+footer)
	if length < 0 {
		p.rejectUnclosedHereString(start, footer)
	}
	footerStart := p.pos + length
	textEnd := len(strings.TrimSuffix(p.code[:footerStart-1], "\r"))
	expr := &stringExpr{singleQuoted: header == "@'"}
	for p.pos < textEnd {
		if expr.singleQuoted {
			expr.parts = append(expr.parts, p.plainText(textEnd, ""))
		} else {
			expr.parts = append(expr.parts, p.expandingPart(textEnd, ""))
		}
	}
	if p.pos > footerStart {
		p.giveUp() // a subexpression ran past the footer
	}
	p.pos = footerStart + len(footer)
	expr.place = p.placeFrom(start)
	return expr
}

// rejectUnclosedHereString ends the parse. The usual cause is that the footer, "@ or '@, is indented, so it looks for
// that.
func (p *parser) rejectUnclosedHereString(start int, footer string) {
	lineStart := p.pos
	for line := range strings.Lines(p.code[p.pos:]) {
		if unindented := strings.TrimLeft(line, " \t"); strings.HasPrefix(unindented, footer) {
			footerStart := lineStart + len(line) - len(unindented)
			panic(&parseError{
				at:      place{footerStart, footerStart + len(footer)},
				opened:  place{start, start + len(footer)},
				excess:  place{lineStart, footerStart},
				message: "the " + footer + " that ends a here-string must be at the start of its line",
				certain: true,
			})
		}
		lineStart += len(line)
	}
	p.reject(start, "the here-string is never closed with "+footer)
}

// bareWord reads an unquoted argument. It may still hold quotes, variables and escapes.
func (p *parser) bareWord() *stringExpr {
	start := p.pos
	for !p.isWordEnd(0) && !isOneOf(p.peek(0), "'\"$`") {
		p.pos++
	}
	if isPlain := p.pos > start && p.isWordEnd(0); isPlain {
		return &stringExpr{place: p.placeFrom(start), unquoted: true}
	}
	p.pos = start
	expr := &stringExpr{unquoted: true}
	for !p.isWordEnd(0) {
		if isOneOf(p.peek(0), `'"`) {
			expr.parts = append(expr.parts, p.quoted())
		} else {
			expr.parts = append(expr.parts, p.expandingPart(len(p.code), wordEnders+`'"`))
		}
	}
	if p.pos == start {
		p.giveUp()
	}
	expr.place = p.placeFrom(start)
	return expr
}

// typeName reads [Name], which may hold more brackets, or the arguments of an attribute. It returns the name in lower
// case, without "system.".
func (p *parser) typeName() string {
	start := p.pos
	depth := 0
	for {
		switch char := p.peek(0); {
		case p.atEnd() || char == '#':
			p.giveUp()
		case char == '\'' || char == '"':
			p.quoted()
			continue
		case char == '[':
			depth++
		case char == ']':
			depth--
		}
		p.pos++
		if depth == 0 {
			name := strings.TrimSpace(p.code[start+1 : p.pos-1])
			return strings.TrimPrefix(strings.ToLower(name), "system.")
		}
	}
}
