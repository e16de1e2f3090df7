package powershell

import "strings"

// This file parses the statements that start with a keyword. Each function gets the offset at which its statement
// starts, and is called after the keyword has been read. p.reject and p.giveUp do not return: they end the parse.

func (p *parser) statement() node {
	p.nest()
	defer p.unnest()
	if p.nextIs(":") {
		return p.labelledLoop()
	}
	if mayBeKeyword := p.isWordEnd(p.wordEnd(0)); !mayBeKeyword {
		return p.pipeline()
	}
	start := p.pos
	word := p.peekWord(0)
	p.pos += len(word)
	switch word {
	case "if":
		return p.ifStatement(start)
	case "foreach":
		return p.foreachStatement(start)
	case "for", "while", "do":
		return p.loopStatement(start, word)
	case "switch":
		return p.switchStatement(start)
	case "try":
		return p.tryStatement(start)
	case "function", "filter":
		return p.functionStatement(start)
	case "trap":
		return p.trapStatement(start)
	case "begin", "process", "end":
		body := p.block()
		return &namedBlock{place: p.placeFrom(start), keyword: word, body: body}
	case "class", "enum", "using", "data", "dynamicparam", "workflow", "configuration":
		return p.declaration(start, word)
	case "clean", "parallel", "sequence", "inlinescript":
		p.giveUp()
	case "return", "exit", "throw", "break", "continue":
		return p.jumpStatement(start, word)
	}
	p.pos = start
	return p.pipeline()
}

func (p *parser) endsStatement() bool { return p.atEnd() || isOneOf(p.peek(0), "\r\n;)}") }

// parenthesized reads a pipeline in round brackets.
func (p *parser) parenthesized() node {
	opened := p.expectOpening("(")
	p.skipBlankLines()
	inner := p.pipeline()
	p.expectClosing(")", opened)
	return inner
}

func (p *parser) ifStatement(start int) node {
	p.nest()
	defer p.unnest()
	p.skipBlankLines()
	if p.nextIs("[") {
		p.reject(p.pos, "the condition of an if must be in round brackets")
	}
	stmt := &ifStmt{condition: p.parenthesized(), then: p.block()}
	switch {
	case p.acceptKeyword("elseif"):
		stmt.otherwise = []node{p.ifStatement(p.pos)}
	case p.acceptKeyword("else"):
		if p.acceptKeyword("if") {
			p.reject(p.pos-len("if"), "else if must be written elseif")
		}
		stmt.otherwise = p.block()
	}
	stmt.place = p.placeFrom(start)
	return stmt
}

func (p *parser) foreachStatement(start int) node {
	opened := p.expectOpening("(")
	p.skipBlankLines()
	if !p.startsVariable() {
		p.giveUp()
	}
	stmt := &foreachStmt{name: p.variable().name}
	if !p.acceptKeyword("in") {
		p.giveUp()
	}
	p.skipBlankLines()
	stmt.items = p.pipeline()
	p.expectClosing(")", opened)
	stmt.body = p.block()
	stmt.place = p.placeFrom(start)
	return stmt
}

func (p *parser) loopStatement(start int, keyword string) node {
	stmt := &loopStmt{bodyFirst: keyword == "do"}
	switch keyword {
	case "do":
		stmt.body = p.block()
		stmt.until = p.acceptKeyword("until")
		if !stmt.until && !p.acceptKeyword("while") {
			p.giveUp()
		}
		stmt.condition = p.parenthesized()
	case "while":
		stmt.condition = p.parenthesized()
		stmt.body = p.block()
	case "for":
		opened := p.expectOpening("(")
		for _, clause := range []*node{&stmt.init, &stmt.condition, &stmt.step} {
			p.skipBlankLines()
			if !p.endsStatement() {
				*clause = p.pipeline()
			}
			p.accept(";")
		}
		p.expectClosing(")", opened)
		stmt.body = p.block()
	}
	stmt.place = p.placeFrom(start)
	return stmt
}

func (p *parser) switchStatement(start int) node {
	stmt := &switchStmt{}
	for p.skipBlankLines(); p.nextIs("-"); p.skipBlankLines() {
		p.pos += p.wordEnd(1)
		stmt.hasOptions = true
	}
	stmt.subject = p.parenthesized()
	opened := p.expectOpening("{")
	for p.hasMoreBefore("}") {
		if !p.accept(";") {
			stmt.cases = append(stmt.cases, switchCase{condition: p.argument(), body: p.block()})
		}
	}
	p.expectClosing("}", opened)
	stmt.place = p.placeFrom(start)
	return stmt
}

func (p *parser) tryStatement(start int) node {
	stmt := &tryStmt{body: p.block()}
	for p.acceptKeyword("catch") {
		for p.skipBlankLines(); p.nextIs("["); p.skipBlankLines() {
			p.typeName()
			p.skipBlankLines()
			p.accept(",")
		}
		stmt.catches = append(stmt.catches, p.block())
	}
	if p.acceptKeyword("finally") {
		stmt.finally = p.block()
	} else if stmt.catches == nil {
		p.reject(start, "this try has no catch and no finally")
	}
	stmt.place = p.placeFrom(start)
	return stmt
}

func (p *parser) functionStatement(start int) node {
	p.skipBlankLines()
	name := p.bareWord()
	stmt := &functionStmt{name: strings.ToLower(p.code[name.start:name.end])}
	var params []parameter
	p.skipBlankLines()
	if p.nextIs("(") {
		params = p.parameters()
	}
	stmt.block = p.scriptBlock()
	stmt.block.params = append(params, stmt.block.params...)
	stmt.place = p.placeFrom(start)
	return stmt
}

func (p *parser) jumpStatement(start int, keyword string) node {
	jump := &jumpStmt{keyword: keyword}
	p.skipSpaces()
	if keyword == "break" || keyword == "continue" {
		jump.label = p.peekWord(0)
		p.pos += len(jump.label)
		p.skipSpaces()
	}
	if !p.endsStatement() {
		jump.value = p.pipeline()
	}
	jump.place = p.placeFrom(start)
	return jump
}
