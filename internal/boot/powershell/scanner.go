package powershell

import (
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// parseError ends a parse. It is certain only where Windows PowerShell 5.1 is sure to reject the
// script too. Otherwise the script uses something that this parser does not know.
type parseError struct {
	at, opened, excess place
	message            string
	certain, tooDeep   bool
}

type parser struct {
	src   string
	pos   int
	depth int
}

func (p *parser) reject(at int, message string) {
	panic(&parseError{at: place{at, at + 1}, message: message, certain: true})
}

func (p *parser) giveUp() { panic(&parseError{at: place{p.pos, p.pos}}) }

// nest counts a level of nesting, until the caller defers unnest.
func (p *parser) nest() {
	if p.depth++; p.depth > 4*trace.MaxDepth {
		panic(&parseError{at: place{p.pos, p.pos}, tooDeep: true})
	}
}

func (p *parser) unnest() { p.depth-- }

func (p *parser) at(i int) byte {
	if p.pos+i >= len(p.src) {
		return 0
	}
	return p.src[p.pos+i]
}

func (p *parser) eof() bool { return p.pos >= len(p.src) }

func (p *parser) has(s string) bool { return strings.HasPrefix(p.src[p.pos:], s) }

func (p *parser) accept(s string) bool {
	found := p.has(s)
	if found {
		p.pos += len(s)
	}
	return found
}

func (p *parser) since(start int) place { return place{start, p.pos} }

// among is quicker than strings.IndexByte on so few bytes.
func among(c byte, set string) bool {
	for i := range len(set) {
		if set[i] == c {
			return true
		}
	}
	return false
}

func isLetter(c byte) bool { return lex.IsLetter(c) || c == '_' }

// spaces skips blanks, comments and continuations, but no line end.
func (p *parser) spaces() {
	for {
		switch c := p.at(0); {
		case c == ' ' || c == '\t':
			p.pos++
		case c == '`' && among(p.at(1), " \t\r\n"):
			p.pos++
			if !p.accept("\r\n") {
				p.pos++
			}
		case c == '<' && p.at(1) == '#':
			end := strings.Index(p.src[p.pos+2:], "#>")
			if end < 0 {
				p.reject(p.pos, "the comment is never closed with #>")
			}
			p.pos += end + 4
		case c == '#':
			for !p.eof() && !among(p.at(0), "\r\n") {
				p.pos++
			}
		default:
			return
		}
	}
}

// lines skips spaces and line ends.
func (p *parser) lines() {
	for p.spaces(); among(p.at(0), "\r\n"); p.spaces() {
		p.pos++
	}
}

// word returns the letters and digits that come next, in lower case, without taking them.
func (p *parser) word(skip int) string {
	return strings.ToLower(p.src[min(p.pos+skip, len(p.src)):min(p.pos+p.wordEnd(skip), len(p.src))])
}

func (p *parser) wordEnd(skip int) int {
	for isLetter(p.at(skip)) || lex.IsDigit(p.at(skip)) {
		skip++
	}
	return skip
}

// endsWord says whether the byte at an offset ends a bare word.
func (p *parser) endsWord(i int) bool {
	return p.pos+i >= len(p.src) || !isLetter(p.at(i)) && among(p.at(i), " \t\r\n{}();,|&")
}

// keyword takes a keyword if it comes next, even on a later line.
func (p *parser) keyword(name string) bool {
	start := p.pos
	p.lines()
	if p.wordEnd(0) == len(name) && p.word(0) == name && (p.endsWord(len(name)) || p.at(len(name)) == '[') {
		p.pos += len(name)
		return true
	}
	p.pos = start
	return false
}

// closes takes the bracket that closes the one at opened.
func (p *parser) closes(bracket string, opened int) {
	p.lines()
	switch {
	case p.accept(bracket):
	case p.eof():
		p.reject(opened, "this bracket is never closed with "+bracket)
	case among(p.at(0), ")}"):
		p.reject(p.pos, "a "+bracket+" is missing before this "+p.src[p.pos:p.pos+1])
	default:
		p.giveUp()
	}
}

func (p *parser) startsVariable() bool {
	c := p.at(1)
	return p.at(0) == '$' && (isLetter(c) || lex.IsDigit(c) || among(c, "{?$^"))
}

func (p *parser) variable() *variableExpr {
	start := p.pos
	v := &variableExpr{splat: p.at(0) == '@'}
	p.pos++
	switch {
	case p.accept("{"):
		end := strings.IndexAny(p.src[p.pos:], "}`{")
		if end <= 0 || p.at(end) != '}' {
			p.giveUp()
		}
		v.name = p.src[p.pos : p.pos+end]
		v.braced = true
		p.pos += end + 1
	case among(p.at(0), "?$^"):
		v.name = p.src[p.pos : p.pos+1]
		p.pos++
	default:
		for c := p.at(0); isLetter(c) || lex.IsDigit(c) || c == '?' || c == ':' && p.at(1) != ':'; c = p.at(0) {
			p.pos++
		}
		v.name = p.src[start+1 : p.pos]
		if p.at(0) > 127 {
			p.giveUp()
		}
		if strings.Index(v.name, ":") == len(v.name)-1 && !v.splat {
			p.reject(p.pos-1, "a colon cannot follow a variable; write ${"+strings.TrimSuffix(v.name, ":")+"}:")
		}
	}
	v.place = p.since(start)
	return v
}

// quoted reads a string in either kind of quotes.
func (p *parser) quoted() *stringExpr {
	start := p.pos
	quote := p.src[p.pos : p.pos+1]
	s := &stringExpr{single: quote == "'"}
	p.pos++
	for {
		switch {
		case p.eof():
			p.reject(start, "the string is never closed with "+quote)
		case p.accept(quote + quote):
			s.parts = append(s.parts, &literal{p.since(p.pos - 1), quote})
		case p.accept(quote):
			s.place = p.since(start)
			return s
		default:
			s.parts = append(s.parts, p.stringPart(!s.single, len(p.src), quote))
		}
	}
}

// stringPart reads a variable, a subexpression, an escape, or plain text up to one of the stops.
func (p *parser) stringPart(expands bool, limit int, stops string) node {
	start := p.pos
	if expands {
		switch {
		case p.has("$("):
			return p.group()
		case p.startsVariable():
			return p.variable()
		case p.at(0) == '`' && p.pos+1 < limit:
			p.pos += 2
			escaped := p.src[start+1 : p.pos]
			if i := strings.Index("0abfnrtv", escaped); i >= 0 {
				escaped = "\x00\a\b\f\n\r\t\v"[i : i+1]
			}
			return &literal{p.since(start + 1), escaped}
		}
	}
	for p.pos++; p.pos < limit; p.pos++ {
		if c := p.src[p.pos]; !isLetter(c) && (among(c, stops) || expands && (c == '$' || c == '`')) {
			break
		}
	}
	return &literal{p.since(start), p.src[start:p.pos]}
}

func (p *parser) hereString() *stringExpr {
	start := p.pos
	footer := p.src[p.pos+1:p.pos+2] + "@"
	for p.pos += 2; among(p.at(0), " \t"); {
		p.pos++
	}
	if !p.accept("\r\n") && !p.accept("\n") {
		if p.at(0) == '\r' {
			p.giveUp()
		}
		p.reject(start, "nothing may follow "+p.src[start:start+2]+" on its line")
	}
	s := &stringExpr{single: footer == "'@"}
	found := strings.Index(p.src[p.pos-1:], "\n"+footer)
	if found < 0 {
		p.unclosedHereString(start, footer)
	}
	end := p.pos + found
	limit := len(strings.TrimSuffix(p.src[:end-1], "\r"))
	for p.pos < limit {
		s.parts = append(s.parts, p.stringPart(!s.single, limit, ""))
	}
	if p.pos > end {
		p.giveUp()
	}
	p.pos = end + 2
	s.place = p.since(start)
	return s
}

func (p *parser) unclosedHereString(start int, footer string) {
	offset := p.pos
	for line := range strings.Lines(p.src[p.pos:]) {
		if text := strings.TrimLeft(line, " \t"); strings.HasPrefix(text, footer) {
			at := offset + len(line) - len(text)
			panic(&parseError{
				at: place{at, at + 2}, opened: place{start, start + 2}, excess: place{offset, at}, certain: true,
				message: "the " + footer + " that ends a here-string must start its line",
			})
		}
		offset += len(line)
	}
	p.reject(start, "the here-string is never closed with "+footer)
}

// bareWord reads an unquoted argument, in which quotes, variables and escapes all count.
func (p *parser) bareWord() *stringExpr {
	start := p.pos
	for !p.endsWord(0) && (isLetter(p.at(0)) || !among(p.at(0), "'\"$`")) {
		p.pos++
	}
	if p.pos > start && p.endsWord(0) {
		return &stringExpr{place: p.since(start), bare: true}
	}
	p.pos = start
	s := &stringExpr{bare: true}
	for !p.endsWord(0) {
		if among(p.at(0), `'"`) {
			s.parts = append(s.parts, p.quoted())
		} else {
			s.parts = append(s.parts, p.stringPart(true, len(p.src), " \t\r\n{}();,|&'\""))
		}
	}
	if p.pos == start {
		p.giveUp()
	}
	s.place = p.since(start)
	return s
}

// typeName reads [Name], with any brackets and attribute arguments inside it.
func (p *parser) typeName() string {
	start := p.pos
	for depth := 0; ; {
		switch c := p.at(0); {
		case p.eof():
			p.giveUp()
		case c == '\'' || c == '"':
			p.quoted()
			continue
		case c == '#':
			p.giveUp()
		case c == '[':
			depth++
		case c == ']':
			depth--
		}
		if p.pos++; depth == 0 {
			return strings.TrimPrefix(strings.ToLower(strings.TrimSpace(p.src[start+1:p.pos-1])), "system.")
		}
	}
}
