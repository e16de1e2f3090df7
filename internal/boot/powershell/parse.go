package powershell

import (
	"regexp"
	"strings"
)

// This file starts the parse of a script, and reads its blocks and parameters. A parse ends at the first error, by a
// panic: p.reject is for an error that PowerShell has too, and p.giveUp for syntax that only this parser does not know.

// parse parses a whole script.
func parse(code string) (script *blockExpr, err *parseError) {
	if offset, found := findTypographic(code); found {
		const message = "it has a curly quote, a long dash or an unusual space"
		return nil, &parseError{at: place{offset, offset}, message: message}
	}
	defer func() {
		caught := recover()
		if parseErr, isParseError := caught.(*parseError); isParseError {
			err = parseErr
		} else if caught != nil {
			panic(caught)
		}
	}()
	p := &parser{code: code}
	script = p.scriptBody()
	if !p.atEnd() {
		p.reject(p.pos, "this "+string(p.peek(0))+" has no opening bracket")
	}
	return script, nil
}

// typographic holds the curly quotes and unusual spaces that PowerShell reads as plain ones. What a node makes of
// them depends on its code page, so replay does not guess.
const typographic = "‘’‚‛“”„\u00a0\u0085\f\v\x00"

// typographicDash matches a parameter that starts with a long dash.
var typographicDash = regexp.MustCompile(`(?:^|\s)[–—―]\w`)

// findTypographic returns the offset of the first line that has such a character. It skips the lines that are only a
// comment, where a curly apostrophe is common and harmless.
func findTypographic(code string) (offset int, found bool) {
	isUnusual := func(char rune) bool { return char > '~' || char == '\f' || char == '\v' || char == 0 }
	if !strings.ContainsFunc(code, isUnusual) {
		return 0, false
	}
	for line := range strings.Lines(code) {
		isComment := strings.HasPrefix(strings.TrimLeft(line, " \t"), "#")
		if !isComment && (strings.ContainsAny(line, typographic) || typographicDash.MatchString(line)) {
			return offset, true
		}
		offset += len(line)
	}
	return 0, false
}

// scriptBlock reads { ... } as a value.
func (p *parser) scriptBlock() *blockExpr {
	opened := p.expectOpening("{")
	block := p.scriptBody()
	p.expectClosing("}", opened)
	block.place = p.placeFrom(opened)
	return block
}

// scriptBody reads statements, and the param(...) that may stand before them.
func (p *parser) scriptBody() *blockExpr {
	block := &blockExpr{}
	start := p.pos
	p.typeNames() // such as [CmdletBinding()]
	if p.acceptKeyword("param") {
		block.params = p.parameters()
	} else {
		p.pos = start
	}
	block.body = p.statements()
	return block
}

// typeNames reads any number of types and attributes, and returns the name of the last one, or "".
func (p *parser) typeNames() (last string) {
	for p.skipBlankLines(); p.nextIs("["); p.skipBlankLines() {
		last = p.typeName()
	}
	return last
}

// parameters reads a list such as ([string]$Name = "default", $Other).
func (p *parser) parameters() (params []parameter) {
	opened := p.expectOpening("(")
	for p.hasMoreBefore(")") {
		param := parameter{typeName: p.typeNames()}
		if !p.startsVariable() {
			p.giveUp()
		}
		param.name = strings.ToLower(p.variable().name)
		p.skipBlankLines()
		if p.accept("=") {
			p.skipBlankLines()
			param.defaultValue = p.expressionWithoutCommas()
		}
		params = append(params, param)
		p.skipBlankLines()
		p.accept(",")
	}
	p.expectClosing(")", opened)
	return params
}

// hasMoreBefore moves to the next item of a list in brackets, and says whether there is one.
func (p *parser) hasMoreBefore(closingBracket string) bool {
	p.skipBlankLines()
	return !p.atEnd() && !p.nextIs(closingBracket)
}

// block reads the { ... } of a statement such as if.
func (p *parser) block() []node {
	opened := p.expectOpening("{")
	body := p.statements()
	p.expectClosing("}", opened)
	return body
}

// statements reads up to a closing bracket or the end of the code.
func (p *parser) statements() (list []node) {
	for {
		p.skipBlankLines()
		if p.atEnd() || isOneOf(p.peek(0), ")}") {
			return list
		}
		if !p.accept(";") {
			list = append(list, p.statement())
		}
	}
}
