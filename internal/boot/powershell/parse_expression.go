package powershell

import (
	"strings"

	"eksjoin-doctor/internal/lex"
)

// This file parses expressions, by recursive descent. p.peek(n) is the byte n places ahead, p.nextIs only looks, and
// p.accept also moves on. p.reject and p.giveUp do not return: they end the parse.

var (
	// unaryOperators are the words that can stand, after a dash, before a single operand.
	unaryOperators = lex.Set("not bnot join split isplit csplit")
	// comparisons are the operators that may also be written with a c or an i before them, as in -ceq.
	comparisons = lex.Set("eq ne lt le gt ge like notlike match notmatch replace contains notcontains in notin split")
)

// The levels of precedence of the binary operators. A later level binds more tightly.
const (
	notAnOperator = iota
	logicalLevel
	bitwiseLevel
	comparisonLevel
	sumLevel
	productLevel
	formatLevel
	rangeLevel
)

// precedence returns the level of a binary operator, which is written as in a binaryExpr.
func precedence(op string) int {
	switch op {
	case "and", "or", "xor":
		return logicalLevel
	case "band", "bor", "bxor":
		return bitwiseLevel
	case "is", "isnot", "as", "join", "shl", "shr":
		return comparisonLevel
	case "+", "-":
		return sumLevel
	case "*", "/", "%":
		return productLevel
	case "f":
		return formatLevel
	case "..":
		return rangeLevel
	}
	if comparisons[op] || (lex.HasPrefix(op, "c", "i") && comparisons[op[1:]]) {
		return comparisonLevel
	}
	return notAnOperator
}

// peekOperator returns what comes next if it looks like a binary operator, and its length as it is written.
func (p *parser) peekOperator() (op string, length int) {
	switch char := p.peek(0); {
	case char == '-' && startsName(p.peek(1)):
		length = 1
		for startsName(p.peek(length)) {
			length++
		}
		return strings.ToLower(p.code[p.pos+1 : p.pos+length]), length
	case p.nextIs(".."):
		return "..", len("..")
	case isOneOf(char, "+-*/%") && !isOneOf(p.peek(1), "=>") && !p.nextIs("--"): // but not +=, *> or --
		return string(char), 1
	}
	return "", 0
}

// expression reads operands and the operators between them. Commas make an array.
func (p *parser) expression() node {
	return p.binary(logicalLevel, func() node { return p.commaList(p.unary) })
}

// expressionWithoutCommas is expression for the places where a comma separates arguments or parameters.
func (p *parser) expressionWithoutCommas() node { return p.binary(logicalLevel, p.unary) }

// binary reads an expression whose operators all have at least the given level.
func (p *parser) binary(lowestLevel int, operand func() node) node {
	left := operand()
	for {
		end := p.pos
		p.skipSpaces()
		op, length := p.peekOperator()
		level := precedence(op)
		if level < lowestLevel {
			p.pos = end
			return left
		}
		p.pos += length
		p.skipBlankLines()
		right := p.binary(level+1, operand)
		left = &binaryExpr{place: p.placeFrom(left.bounds().start), op: op, left: left, right: right}
	}
}

// commaList reads one item, or an array of them with commas between.
func (p *parser) commaList(item func() node) node {
	first := item()
	var rest []node
	for {
		end := p.pos
		p.skipSpaces()
		if !p.accept(",") {
			p.pos = end
			break
		}
		p.skipBlankLines()
		rest = append(rest, item())
	}
	if rest == nil {
		return first
	}
	return &arrayExpr{place: p.placeFrom(first.bounds().start), items: append([]node{first}, rest...)}
}

// unary reads one operand, with any operators and casts before it.
func (p *parser) unary() node {
	p.nest()
	defer p.unnest()
	start := p.pos
	op := ""
	switch {
	case p.nextIs("--") && startsName(p.peek(2)):
		p.reject(start, "a statement cannot start with a flag")
	case p.nextIs("++") || p.nextIs("--"):
		op = p.take(len("++"))
	case p.nextIs("-") && unaryOperators[p.peekWord(1)]:
		op = p.peekWord(1)
		p.pos += 1 + len(op)
	case isOneOf(p.peek(0), "!-+,"):
		op = p.take(1)
	case p.nextIs("["):
		return p.typeOrCast()
	default:
		operand := p.postfix(p.primary())
		if p.nextIs("++") || p.nextIs("--") {
			op = p.take(len("++"))
			return &unaryExpr{place: p.placeFrom(start), op: op, operand: operand}
		}
		return operand
	}
	p.skipBlankLines()
	operand := p.unary()
	return &unaryExpr{place: p.placeFrom(start), op: op, operand: operand}
}

// typeOrCast reads [Type] and the operand after it, or [Type] as a value of its own.
func (p *parser) typeOrCast() node {
	start := p.pos
	name := p.typeName()
	end := p.pos
	p.skipSpaces()
	// If an operand starts here, the type is a cast, as in [int]$count.
	if isOneOf(p.peek(0), `$(@['"{!`) || lex.IsDigit(p.peek(0)) {
		operand := p.unary()
		return &castExpr{place: p.placeFrom(start), name: name, operand: operand}
	}
	p.pos = end
	if next := p.peekWord(len(" -")); p.nextIs(" -") && next != "and" && next != "or" {
		p.giveUp() // the dash may start an operand, as in [int] -1, or an operator
	}
	return p.postfix(&typeExpr{place: p.placeFrom(start), name: name})
}

// primary reads a value that has no operator: a variable, a string, a number, or something in brackets.
func (p *parser) primary() node {
	start := p.pos
	switch char := p.peek(0); {
	case char == '(' || p.nextIs("$(") || p.nextIs("@("):
		return p.group()
	case p.nextIs("@{"):
		return p.hash()
	case p.startsHereString():
		return p.hereString()
	case p.startsVariable() || (char == '@' && startsName(p.peek(1))):
		return p.variable()
	case char == '\'' || char == '"':
		return p.quoted()
	case char == '{':
		return p.scriptBlock()
	}
	p.pos += len(numeral.FindString(p.code[start:]))
	if p.pos == start {
		p.giveUp()
	}
	return &numberExpr{place: p.placeFrom(start)}
}

// group reads (...), $(...) or @(...).
func (p *parser) group() node {
	p.nest()
	defer p.unnest()
	start := p.pos
	group := &groupExpr{opener: p.peek(0)}
	if group.opener == '(' {
		group.body = []node{p.parenthesized()}
	} else {
		p.pos += len("$(")
		group.body = p.statements()
		p.expectClosing(")", start+len("$"))
	}
	group.place = p.placeFrom(start)
	return group
}

// hash reads @{key = value; ...}.
func (p *parser) hash() node {
	start := p.pos
	hash := &hashExpr{}
	p.pos += len("@{")
	for p.hasMoreBefore("}") {
		if p.accept(";") {
			continue
		}
		if startsName(p.peek(0)) {
			hash.keys = append(hash.keys, p.name())
		} else {
			hash.keys = append(hash.keys, p.unary())
		}
		p.skipSpaces()
		if !p.accept("=") {
			p.giveUp()
		}
		p.skipBlankLines()
		hash.values = append(hash.values, p.statement())
	}
	p.expectClosing("}", start+len("@"))
	hash.place = p.placeFrom(start)
	return hash
}

// name reads a key or the name of a member, which has no quotes.
func (p *parser) name() node {
	start := p.pos
	p.pos += len(p.peekWord(0))
	return &literal{place: p.placeFrom(start), value: p.code[start:p.pos]}
}

// postfix reads the members and indexes that follow a value with no space between.
func (p *parser) postfix(target node) node {
	start := target.bounds().start
	for {
		switch {
		case p.nextIs("["):
			opened := p.expectOpening("[")
			p.skipBlankLines()
			index := p.expression()
			p.expectClosing("]", opened)
			target = &indexExpr{place: p.placeFrom(start), target: target, index: index}
		case p.accept("::"):
			target = p.member(target)
		case p.nextIs(".") && (startsName(p.peek(1)) || isOneOf(p.peek(1), `$'"(`)):
			p.pos++
			target = p.member(target)
		default:
			return target
		}
	}
}

// member reads what follows the dot or the :: after a value: a name, and any arguments.
func (p *parser) member(target node) node {
	member := &memberExpr{target: target}
	if startsName(p.peek(0)) {
		member.name = p.name()
	} else {
		member.name = p.primary()
	}
	switch opened := p.pos; {
	case p.nextIs("{"):
		member.isCall = true
		member.args = []node{p.scriptBlock()}
	case p.accept("("):
		member.isCall = true
		for p.hasMoreBefore(")") {
			member.args = append(member.args, p.expressionWithoutCommas())
			p.skipBlankLines()
			if !p.accept(",") {
				break
			}
		}
		p.expectClosing(")", opened)
	}
	member.place = p.placeFrom(target.bounds().start)
	return member
}
