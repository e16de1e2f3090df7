package powershell

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/lex"
)

var (
	unaryOperators = lex.Set("not bnot join split isplit csplit")
	// comparisons may also be written with c or i before them.
	comparisons = lex.Set("eq ne lt le gt ge like notlike match notmatch replace contains notcontains in notin split")
	precedence  = map[string]int{
		"and": 1, "or": 1, "xor": 1, "band": 2, "bor": 2, "bxor": 2,
		"is": 3, "isnot": 3, "as": 3, "join": 3, "shl": 3, "shr": 3,
		"+": 4, "-": 4, "*": 5, "/": 5, "%": 5, "f": 6, "..": 7,
	}
)

// operator returns the binary operator that comes next, its length and how tightly it binds.
func (p *parser) operator() (op string, size, binds int) {
	switch c := p.at(0); {
	case c == '-' && isLetter(p.at(1)):
		n := 1
		for isLetter(p.at(n)) {
			n++
		}
		op = strings.ToLower(p.src[p.pos+1 : p.pos+n])
		if comparisons[op] || among(op[0], "ci") && comparisons[op[1:]] {
			return op, n, 3
		}
		return op, n, precedence[op]
	case p.has(".."):
		return "..", 2, precedence[".."]
	case among(c, "+-*/%") && !among(p.at(1), "=>") && !p.has("--"):
		return string(c), 1, precedence[string(c)]
	}
	return "", 0, 0
}

// expression reads operators and operands. Commas are off among a method's arguments.
func (p *parser) expression(commas bool) node { return p.binary(1, commas) }

func (p *parser) binary(loosest int, commas bool) node {
	left := p.list(commas)
	for {
		end := p.pos
		p.spaces()
		op, size, binds := p.operator()
		if binds < loosest {
			p.pos = end
			return left
		}
		p.pos += size
		p.lines()
		right := p.binary(binds+1, commas)
		left = &binaryExpr{p.since(left.bounds().start), op, left, right}
	}
}

func (p *parser) list(commas bool) node {
	if commas {
		return p.commaList(p.unary)
	}
	return p.unary()
}

// commaList reads one item, or an array of them with commas between.
func (p *parser) commaList(item func() node) node {
	first := item()
	var rest []node
	for {
		end := p.pos
		if p.spaces(); !p.accept(",") {
			p.pos = end
			break
		}
		p.lines()
		rest = append(rest, item())
	}
	if rest == nil {
		return first
	}
	return &arrayExpr{p.since(first.bounds().start), append([]node{first}, rest...)}
}

func (p *parser) unary() node {
	p.nest()
	defer p.unnest()
	start := p.pos
	op := ""
	switch {
	case p.has("--") && isLetter(p.at(2)):
		p.reject(start, "a statement cannot start with a flag")
	case p.has("++") || p.has("--"):
		op = p.src[start : start+2]
		p.pos += 2
	case p.at(0) == '-' && unaryOperators[p.word(1)]:
		op = p.word(1)
		p.pos += 1 + len(op)
	case among(p.at(0), "!-+,"):
		op = p.src[start : start+1]
		p.pos++
	case p.at(0) == '[':
		return p.typeOrCast()
	default:
		operand := p.postfix(p.primary())
		if p.accept("++") || p.accept("--") {
			return &unaryExpr{p.since(start), p.src[p.pos-2 : p.pos], operand}
		}
		return operand
	}
	p.lines()
	operand := p.unary()
	return &unaryExpr{p.since(start), op, operand}
}

func (p *parser) typeOrCast() node {
	start := p.pos
	name := p.typeName()
	end := p.pos
	if p.spaces(); among(p.at(0), `$(@['"{!`) || lex.IsDigit(p.at(0)) {
		operand := p.unary()
		return &castExpr{p.since(start), name, operand}
	}
	if p.pos = end; p.has(" -") && !slices.Contains([]string{"and", "or"}, p.word(2)) {
		p.giveUp()
	}
	return p.postfix(&typeExpr{p.since(start), name})
}

func (p *parser) primary() node {
	start := p.pos
	switch c := p.at(0); {
	case c == '(' || p.has("$(") || p.has("@("):
		return p.group()
	case p.has("@{"):
		return p.hash()
	case p.has(`@"`) || p.has("@'"):
		return p.hereString()
	case p.startsVariable() || c == '@' && isLetter(p.at(1)):
		return p.variable()
	case c == '\'' || c == '"':
		return p.quoted()
	case c == '{':
		return p.scriptBlock()
	}
	if p.pos += len(numeral.FindString(p.src[start:])); p.pos == start {
		p.giveUp()
	}
	return &numberExpr{p.since(start)}
}

func (p *parser) group() node {
	p.nest()
	defer p.unnest()
	start := p.pos
	group := &groupExpr{kind: p.at(0)}
	if group.kind == '(' {
		group.body = []node{p.parenthesized()}
	} else {
		p.pos += 2
		group.body = p.statements()
		p.closes(")", start+1)
	}
	group.place = p.since(start)
	return group
}

func (p *parser) hash() node {
	start := p.pos
	hash := &hashExpr{}
	p.pos += 2
	for p.lines(); !p.eof() && p.at(0) != '}'; p.lines() {
		if p.accept(";") {
			continue
		}
		if isLetter(p.at(0)) {
			hash.keys = append(hash.keys, p.name())
		} else {
			hash.keys = append(hash.keys, p.unary())
		}
		if p.spaces(); !p.accept("=") {
			p.giveUp()
		}
		p.lines()
		hash.values = append(hash.values, p.statement())
	}
	p.closes("}", start+1)
	hash.place = p.since(start)
	return hash
}

func (p *parser) name() node {
	start := p.pos
	p.pos += len(p.word(0))
	return &literal{p.since(start), p.src[start:p.pos]}
}

// postfix reads the members and indexes that follow a value with no space between.
func (p *parser) postfix(target node) node {
	start := target.bounds().start
	for {
		switch {
		case p.at(0) == '[':
			opened := p.opens("[")
			p.lines()
			index := p.expression(true)
			p.closes("]", opened)
			target = &indexExpr{p.since(start), target, index}
		case p.has("::") || p.at(0) == '.' && (isLetter(p.at(1)) || among(p.at(1), `$'"(`)):
			if !p.accept("::") {
				p.pos++
			}
			target = p.member(target)
		default:
			return target
		}
	}
}

func (p *parser) member(target node) node {
	member := &memberExpr{target: target}
	if isLetter(p.at(0)) {
		member.name = p.name()
	} else {
		member.name = p.primary()
	}
	switch opened := p.pos; {
	case p.at(0) == '{':
		member.called = true
		member.args = []node{p.scriptBlock()}
	case p.accept("("):
		member.called = true
		for p.lines(); !p.eof() && p.at(0) != ')'; p.lines() {
			member.args = append(member.args, p.expression(false))
			if p.lines(); !p.accept(",") {
				break
			}
		}
		p.closes(")", opened)
	}
	member.place = p.since(target.bounds().start)
	return member
}
