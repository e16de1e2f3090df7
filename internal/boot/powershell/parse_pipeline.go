package powershell

import (
	"regexp"

	"eksjoin-doctor/internal/lex"
)

// This file parses pipelines, and the commands and assignments in them. p.peek(n) is the byte n places ahead, p.nextIs
// only looks, and p.accept also moves on. p.reject and p.giveUp do not return: they end the parse.

// pipeline reads a statement that starts with no keyword. That is a pipeline or an assignment.
func (p *parser) pipeline() node {
	p.nest()
	defer p.unnest()
	pipe := &pipeline{place: place{start: p.pos}}
	for {
		var element node
		// Only the first element can be an expression.
		if len(pipe.elements) == 0 && p.startsExpression() {
			element = p.expression()
			if assigned := p.assignmentTo(element); assigned != nil {
				return assigned
			}
		} else {
			element = p.command(pipe)
		}
		pipe.elements = append(pipe.elements, element)
		pipe.end = element.bounds().end
		p.skipSpaces()
		for p.acceptRedirection(pipe) {
			p.skipSpaces()
		}
		switch {
		case p.nextIs("&&") || p.nextIs("||"):
			p.reject(p.pos, "Windows PowerShell 5.1 does not support "+p.code[p.pos:p.pos+len("&&")])
		case p.accept("|"):
			p.skipBlankLines()
		case p.endsStatement():
			return pipe
		default:
			p.rejectAfterExpression()
		}
	}
}

// numeral matches a number, such as 42, 0x2a, 1.5e3 or 10GB.
var numeral = regexp.MustCompile(`^(?i)(0x[0-9a-f]+|\d+(\.\d+)?(e[+-]?\d+)?|\.\d+)[ld]?([kmgtp]b)?`)

// startsExpression says whether a statement starts with an expression, and not with the name of a command.
func (p *parser) startsExpression() bool {
	first := p.peek(0)
	if lex.IsDigit(first) || (first == '.' && lex.IsDigit(p.peek(1))) {
		// A command such as 7z starts with a digit too.
		length := len(numeral.FindString(p.code[p.pos:]))
		startsRange := p.peek(length) == '.' && p.peek(length+1) == '.'
		return p.isWordEnd(length) || isOneOf(p.peek(length), "+-*/%]") || startsRange
	}
	if first == '-' {
		// -1 and -not $x are expressions. -Name is read as the name of a command.
		return !startsName(p.peek(1)) || unaryOperators[p.peekWord(1)]
	}
	return isOneOf(first, `$(@['"{!+,`)
}

// assignmentTo reads the operator and the value of an assignment. It returns nil if no such operator comes next.
func (p *parser) assignmentTo(target node) node {
	p.skipSpaces()
	for _, op := range []string{"=", "+=", "-=", "*=", "/=", "%="} {
		if p.accept(op) {
			p.skipBlankLines()
			right := p.statement()
			whole := place{target.bounds().start, right.bounds().end}
			return &assignment{place: whole, target: target, op: op, value: right}
		}
	}
	return nil
}

// rejectAfterExpression ends the parse at text that follows a whole expression.
func (p *parser) rejectAfterExpression() {
	// "C:\script.ps1" -Name value is a string and then an unknown operator. It needs an & to be a command.
	rejectMissingAmpersand := func(message string) {
		panic(&parseError{at: place{p.pos, p.pos + 1}, message: message, certain: true, needsCallOperator: true})
	}
	const longestOperator = len("isnotcontains")
	isLongParameter := p.nextIs("-") && len(p.peekWord(1)) > longestOperator
	isFlag := p.nextIs("--") && startsName(p.peek(2))
	switch {
	case p.nextIs("??"):
		p.reject(p.pos, "Windows PowerShell 5.1 does not support ??")
	case p.nextIs("? "):
		p.reject(p.pos, "Windows PowerShell 5.1 does not support the ? : operator")
	case isLongParameter || isFlag || p.nextIs(`\`):
		rejectMissingAmpersand("a path in quotes or in a variable needs an & before it to run")
	case p.nextIs("-") && startsName(p.peek(1)):
		parameter := p.code[p.pos : p.pos+p.wordEnd(1)]
		rejectMissingAmpersand(parameter + " is not an operator, and a path needs an & before it to run")
	}
	p.giveUp()
}

// command reads a command and its arguments. It stores any redirection in the pipeline.
func (p *parser) command(pipe *pipeline) node {
	cmd := &command{place: place{start: p.pos}}
	hasCallOperator := p.nextIs("&") && !p.nextIs("&&")
	hasDotOperator := p.nextIs(".") && isOneOf(p.peek(1), " \t$('\"{")
	if hasCallOperator || hasDotOperator {
		cmd.operator = p.peek(0)
		p.pos++
		p.skipSpaces()
		cmd.name = p.argument()
	} else {
		cmd.name = p.bareWord()
	}
	for {
		cmd.end = p.pos
		p.skipSpaces()
		switch {
		case p.endsStatement() || isOneOf(p.peek(0), "|&"):
			return cmd
		case p.acceptRedirection(pipe):
			continue
		case p.nextIs("--%"):
			cmd.args = append(cmd.args, p.verbatim())
		case p.nextIs("-") && (startsName(p.peek(1)) || p.peek(1) == '?'):
			cmd.args = append(cmd.args, p.parameter())
		case p.nextIs("<"):
			p.reject(p.pos, "PowerShell does not support the < operator")
		default:
			cmd.args = append(cmd.args, p.commaList(p.argument))
		}
	}
}

// acceptRedirection reads a redirection such as > file or 2>&1, and says whether one came next. If it sends the
// output to a file, the file is stored in the pipeline.
func (p *parser) acceptRedirection(pipe *pipeline) bool {
	start := p.pos
	// Stream 1 is the normal output, 2 to 6 are errors, warnings and so on, and * is all of them.
	stream := "1"
	if isOneOf(p.peek(0), "123456*") {
		stream = p.take(1)
	}
	if !p.accept(">") {
		p.pos = start
		return false
	}
	if p.accept("&1") || p.accept("&2") {
		return true
	}
	mode := overwrite
	if p.accept(">") {
		mode = appendTo
	}
	p.skipSpaces()
	file := p.argument()
	if stream == "1" || stream == "*" {
		pipe.file = file
		pipe.mode = mode
	}
	return true
}

// parameter reads -Name or -Name:value. A word with a quote in it is a plain argument, even after a dash.
func (p *parser) parameter() node {
	start := p.pos
	for !p.isWordEnd(0) && !isOneOf(p.peek(0), ":.[") {
		if isOneOf(p.peek(0), `'"`) {
			p.pos = start
			return p.bareWord()
		}
		p.pos++
	}
	expr := &parameterExpr{place: p.placeFrom(start)}
	if p.accept(":") {
		p.skipSpaces()
		expr.value = p.commaList(p.argument)
	}
	return expr
}

// argument reads one value among a command's arguments.
func (p *parser) argument() node {
	start := p.pos
	switch {
	case p.startsVariable():
		variable := p.variable()
		if p.isWordEnd(0) || isOneOf(p.peek(0), ".[") || p.nextIs("::") {
			return p.postfix(variable)
		}
		p.pos = start // the variable is only the start of a word, as in $dir\file
	case isOneOf(p.peek(0), `({'"@`) || p.nextIs("$("):
		return p.postfix(p.primary())
	}
	return p.bareWord()
}

// verbatim reads --% and the rest of the command, which PowerShell passes on as it is written.
func (p *parser) verbatim() node {
	start := p.pos
	inQuotes := false
	for !p.atEnd() && !isOneOf(p.peek(0), "\r\n") && (inQuotes || !p.nextIs("|")) {
		if p.take(1) == `"` {
			inQuotes = !inQuotes
		}
	}
	return &literal{place: p.placeFrom(start), value: p.code[start:p.pos]}
}
