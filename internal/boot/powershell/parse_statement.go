package powershell

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// typographic holds the quotes, dashes and spaces that PowerShell takes for plain ones. What a
// node makes of them depends on its code page.
const typographic = "‘’‚‛“”„\u00a0\u0085\f\v\x00"

var typographicDash = regexp.MustCompile(`(?:^|\s)[–—―]\w`)

func parse(src string) (script *blockExpr, err *parseError) {
	if offset, found := findTypographic(src); found {
		return nil, &parseError{at: place{offset, offset}, message: "it has a curly quote, a long dash or an unusual space"}
	}
	defer func() {
		if caught := recover(); caught != nil {
			var ours bool
			if err, ours = caught.(*parseError); !ours {
				panic(caught)
			}
		}
	}()
	p := &parser{src: src}
	script = p.scriptBody()
	if !p.eof() {
		p.reject(p.pos, "this "+src[p.pos:p.pos+1]+" closes nothing")
	}
	return script, nil
}

// findTypographic passes over the lines that are only a comment, where a curly apostrophe is common.
func findTypographic(src string) (offset int, found bool) {
	if !strings.ContainsFunc(src, func(c rune) bool { return c > '~' || c == '\f' || c == '\v' || c == 0 }) {
		return 0, false
	}
	for line := range strings.Lines(src) {
		isComment := strings.HasPrefix(strings.TrimLeft(line, " \t"), "#")
		if !isComment && (strings.ContainsAny(line, typographic) || typographicDash.MatchString(line)) {
			return offset, true
		}
		offset += len(line)
	}
	return 0, false
}

func (p *parser) scriptBody() *blockExpr {
	block := &blockExpr{}
	start := p.pos
	for p.lines(); p.at(0) == '['; p.lines() {
		p.typeName()
	}
	if p.keyword("param") {
		block.params = p.parameters()
	} else {
		p.pos = start
	}
	block.body = p.statements()
	return block
}

func (p *parser) parameters() (params []parameter) {
	opened := p.opens("(")
	for p.lines(); !p.eof() && p.at(0) != ')'; p.lines() {
		var param parameter
		for ; p.at(0) == '['; p.lines() {
			param.typeName = p.typeName()
		}
		if !p.startsVariable() {
			p.giveUp()
		}
		param.name = strings.ToLower(p.variable().name)
		if p.lines(); p.accept("=") {
			p.lines()
			param.fallback = p.expression(false)
		}
		params = append(params, param)
		p.lines()
		p.accept(",")
	}
	p.closes(")", opened)
	return params
}

func (p *parser) opens(bracket string) int {
	if p.lines(); !p.accept(bracket) {
		p.giveUp()
	}
	return p.pos - 1
}

// statements reads up to a closing bracket or the end.
func (p *parser) statements() (list []node) {
	for {
		for p.lines(); p.accept(";"); {
			p.lines()
		}
		if p.eof() || among(p.at(0), ")}") {
			return list
		}
		list = append(list, p.statement())
	}
}

func (p *parser) block() []node {
	opened := p.opens("{")
	body := p.statements()
	p.closes("}", opened)
	return body
}

func (p *parser) scriptBlock() *blockExpr {
	opened := p.opens("{")
	block := p.scriptBody()
	p.closes("}", opened)
	block.place = p.since(opened)
	return block
}

func (p *parser) statement() node {
	p.nest()
	defer p.unnest()
	if p.at(0) == ':' {
		return p.labelledLoop()
	}
	if !p.endsWord(p.wordEnd(0)) {
		return p.pipeline()
	}
	start := p.pos
	word := p.word(0)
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
		return &namedBlock{place: p.since(start), keyword: word, body: body}
	case "class", "enum", "using", "data", "dynamicparam", "workflow", "configuration":
		return p.declaration(start, word)
	case "clean", "parallel", "sequence", "inlinescript":
		p.giveUp()
	case "return", "exit", "throw", "break", "continue":
		jump := &jumpStmt{keyword: word}
		p.spaces()
		if word == "break" || word == "continue" {
			jump.label = p.word(0)
			p.pos += len(jump.label)
			p.spaces()
		}
		if !p.endsStatement() {
			jump.value = p.pipeline()
		}
		jump.place = p.since(start)
		return jump
	}
	p.pos = start
	return p.pipeline()
}

func (p *parser) endsStatement() bool { return p.eof() || among(p.at(0), "\r\n;)}") }

func (p *parser) parenthesized() node {
	opened := p.opens("(")
	p.lines()
	inner := p.pipeline()
	p.closes(")", opened)
	return inner
}

func (p *parser) ifStatement(start int) node {
	p.nest()
	defer p.unnest()
	if p.lines(); p.at(0) == '[' {
		p.reject(p.pos, "the condition of an if must be in round brackets")
	}
	stmt := &ifStmt{condition: p.parenthesized(), then: p.block()}
	switch {
	case p.keyword("elseif"):
		stmt.rest = []node{p.ifStatement(p.pos)}
	case p.keyword("else"):
		if p.keyword("if") {
			p.reject(p.pos-2, "else if must be written elseif")
		}
		stmt.rest = p.block()
	}
	stmt.place = p.since(start)
	return stmt
}

func (p *parser) foreachStatement(start int) node {
	opened := p.opens("(")
	if p.lines(); !p.startsVariable() {
		p.giveUp()
	}
	stmt := &foreachStmt{name: p.variable().name}
	if !p.keyword("in") {
		p.giveUp()
	}
	p.lines()
	stmt.items = p.pipeline()
	p.closes(")", opened)
	stmt.body = p.block()
	stmt.place = p.since(start)
	return stmt
}

func (p *parser) loopStatement(start int, keyword string) node {
	stmt := &loopStmt{bodyFirst: keyword == "do"}
	switch keyword {
	case "do":
		stmt.body = p.block()
		if stmt.until = p.keyword("until"); !stmt.until && !p.keyword("while") {
			p.giveUp()
		}
		stmt.condition = p.parenthesized()
	case "while":
		stmt.condition = p.parenthesized()
		stmt.body = p.block()
	default:
		opened := p.opens("(")
		for _, clause := range []*node{&stmt.init, &stmt.condition, &stmt.step} {
			if p.lines(); !p.endsStatement() {
				*clause = p.pipeline()
			}
			p.accept(";")
		}
		p.closes(")", opened)
		stmt.body = p.block()
	}
	stmt.place = p.since(start)
	return stmt
}

func (p *parser) switchStatement(start int) node {
	stmt := &switchStmt{plain: true}
	for p.lines(); p.at(0) == '-'; p.lines() {
		p.pos += 1 + len(p.word(1))
		stmt.plain = false
	}
	stmt.subject = p.parenthesized()
	opened := p.opens("{")
	for p.lines(); !p.eof() && p.at(0) != '}'; p.lines() {
		if !p.accept(";") {
			stmt.labels = append(stmt.labels, p.argument())
			stmt.bodies = append(stmt.bodies, p.block())
		}
	}
	p.closes("}", opened)
	stmt.place = p.since(start)
	return stmt
}

func (p *parser) tryStatement(start int) node {
	stmt := &tryStmt{body: p.block()}
	for p.keyword("catch") {
		for p.lines(); p.at(0) == '['; p.lines() {
			p.typeName()
			p.lines()
			p.accept(",")
		}
		stmt.catches = append(stmt.catches, p.block())
	}
	if p.keyword("finally") {
		stmt.finally = p.block()
	} else if stmt.catches == nil {
		p.reject(start, "this try has neither catch nor finally")
	}
	stmt.place = p.since(start)
	return stmt
}

func (p *parser) functionStatement(start int) node {
	p.lines()
	name := p.bareWord()
	stmt := &functionStmt{name: strings.ToLower(p.src[name.start:name.end])}
	var params []parameter
	if p.lines(); p.at(0) == '(' {
		params = p.parameters()
	}
	stmt.block = p.scriptBlock()
	stmt.block.params = append(params, stmt.block.params...)
	stmt.place = p.since(start)
	return stmt
}

func (p *parser) pipeline() node {
	p.nest()
	defer p.unnest()
	start := p.pos
	pipe := &pipeline{}
	for {
		if len(pipe.elements) > 0 || !p.startsExpression() {
			pipe.elements = append(pipe.elements, p.command(pipe))
		} else {
			first := p.expression(true)
			if assigned := p.assignment(first); assigned != nil {
				return assigned
			}
			pipe.elements = append(pipe.elements, first)
		}
		pipe.place = place{start, pipe.elements[len(pipe.elements)-1].bounds().end}
		for p.spaces(); p.redirection(pipe); {
			p.spaces()
		}
		switch {
		case p.has("&&") || p.has("||"):
			p.reject(p.pos, "Windows PowerShell 5.1 has no "+p.src[p.pos:p.pos+2])
		case p.accept("|"):
			p.lines()
		case p.endsStatement():
			return pipe
		default:
			p.unexpected()
		}
	}
}

// unexpected ends the parse at what follows a whole expression.
func (p *parser) unexpected() {
	switch {
	case p.has("??"):
		p.reject(p.pos, "Windows PowerShell 5.1 has no ??")
	case p.has("? "):
		p.reject(p.pos, "Windows PowerShell 5.1 has no ? : operator")
	case p.at(0) == '-' && len(p.word(1)) > len("isnotcontains"), p.at(0) == '\\', p.has("--") && isLetter(p.at(2)):
		p.reject(p.pos, "a path in quotes or in a variable is only a value; put & before it to run it")
	case p.at(0) == '-' && isLetter(p.at(1)):
		p.reject(p.pos, "-"+p.src[p.pos+1:p.pos+1+len(p.word(1))]+" follows a value and is no operator; put & before a path to run it")
	}
	p.giveUp()
}

func (p *parser) assignment(target node) node {
	p.spaces()
	for _, op := range []string{"=", "+=", "-=", "*=", "/=", "%="} {
		if p.accept(op) {
			p.lines()
			value := p.statement()
			return &assignment{place{target.bounds().start, value.bounds().end}, target, value, op}
		}
	}
	return nil
}

var numeral = regexp.MustCompile(`^(?i)(0x[0-9a-f]+|\d+(\.\d+)?(e[+-]?\d+)?|\.\d+)[ld]?([kmgtp]b)?`)

func (p *parser) startsExpression() bool {
	if c := p.at(0); lex.IsDigit(c) || c == '.' && lex.IsDigit(p.at(1)) {
		n := len(numeral.FindString(p.src[p.pos:]))
		return p.endsWord(n) || among(p.at(n), "+-*/%]") || p.at(n) == '.' && p.at(n+1) == '.'
	}
	if p.at(0) == '-' {
		return !isLetter(p.at(1)) || unaryOperators[p.word(1)]
	}
	return among(p.at(0), `$(@['"{!+,`)
}
