package powershell

// This file parses the rarer statements: loops with a label, traps, and declarations such as class. The argument start
// is the offset of the statement's keyword, which has already been read.

// labelledLoop reads :name and the loop after it.
func (p *parser) labelledLoop() node {
	label := p.peekWord(1)
	p.pos += 1 + len(label)
	p.skipBlankLines()
	start := p.pos
	stmt := p.statement()
	switch stmt := stmt.(type) {
	case *foreachStmt:
		stmt.label = label
	case *loopStmt:
		stmt.label = label
	case *switchStmt:
		stmt.label = label
	default:
		p.pos = start
		p.giveUp()
	}
	return stmt
}

func (p *parser) trapStatement(start int) node {
	stmt := &trapStmt{}
	p.skipBlankLines()
	if p.nextIs("[") {
		stmt.hasType = p.typeName() != "exception"
	}
	stmt.body = p.block()
	stmt.place = p.placeFrom(start)
	return stmt
}

// declaration skips a statement such as class, whose inside has a grammar of its own.
func (p *parser) declaration(start int, keyword string) node {
	p.skipSpaces()
	stmt := &declaration{keyword: keyword, name: p.peekWord(0)}
	for !p.atEnd() && !isOneOf(p.peek(0), "\r\n;{") {
		p.skipToken()
	}
	if keyword != "using" {
		p.skipBraces()
	}
	stmt.place = p.placeFrom(start)
	return stmt
}

// skipBraces moves past { ... } without parsing its inside.
func (p *parser) skipBraces() {
	p.expectOpening("{")
	for depth := 1; depth > 0; p.skipToken() {
		p.skipBlankLines()
		switch {
		case p.atEnd():
			p.giveUp()
		case p.nextIs("{"):
			depth++
		case p.nextIs("}"):
			depth--
		}
	}
}

// skipToken moves past a string, a word, or else one byte.
func (p *parser) skipToken() {
	switch {
	case p.startsHereString():
		p.hereString()
	case isOneOf(p.peek(0), `'"`):
		p.quoted()
	case p.nextIs("`"):
		p.pos = min(p.pos+2, len(p.code))
	default:
		p.pos += max(1, p.wordEnd(0))
	}
}
