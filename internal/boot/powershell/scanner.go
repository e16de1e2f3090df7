package powershell

import (
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// This file holds the parser's position in the code, and the small steps that move it. There is no separate list of
// tokens, because what a character means in PowerShell depends on where it stands.

// parser is a recursive descent parser. It ends at the first error, by a panic with a *parseError that parse recovers.
type parser struct {
	code string
	// pos is the offset of the next byte to read.
	pos int
	// depth counts the statements and expressions that are open.
	depth int
}

// parseError says why a script was not parsed.
type parseError struct {
	// These are as in [trace.SyntaxError].
	at, opened, excess place
	needsCallOperator  bool
	// message is empty for syntax that this parser does not know.
	message string
	// certain says that Windows PowerShell 5.1 rejects the script too.
	certain bool
}

// reject ends the parse with an error that PowerShell certainly has too.
func (p *parser) reject(offset int, message string) {
	panic(&parseError{at: place{offset, offset + 1}, message: message, certain: true})
}

// giveUp ends the parse at syntax that this parser does not know. PowerShell may accept it.
func (p *parser) giveUp() { panic(&parseError{at: place{p.pos, p.pos}}) }

// maxDepth bounds the nesting of statements and expressions. One level of brackets takes several of these.
const maxDepth = 4 * trace.MaxDepth

const nestedTooDeeply = "it is nested too deeply"

// nest counts one more level of nesting. The caller must defer unnest.
func (p *parser) nest() {
	p.depth++
	if p.depth > maxDepth {
		panic(&parseError{at: place{p.pos, p.pos}, message: nestedTooDeeply})
	}
}

func (p *parser) unnest() { p.depth-- }

// peek returns the byte that is a distance ahead, or 0 past the end of the code.
func (p *parser) peek(distance int) byte {
	if p.pos+distance >= len(p.code) {
		return 0
	}
	return p.code[p.pos+distance]
}

func (p *parser) atEnd() bool { return p.pos >= len(p.code) }

func (p *parser) nextIs(text string) bool { return strings.HasPrefix(p.code[p.pos:], text) }

// accept moves past a text if it comes next, and says whether it did.
func (p *parser) accept(text string) bool {
	found := p.nextIs(text)
	if found {
		p.pos += len(text)
	}
	return found
}

// take moves past a number of bytes, and returns them.
func (p *parser) take(length int) string {
	p.pos += length
	return p.code[p.pos-length : p.pos]
}

// placeFrom returns the place from an offset up to the current position.
func (p *parser) placeFrom(start int) place { return place{start, p.pos} }

// isOneOf says whether a byte is in a set. For so few bytes, it is faster than strings.IndexByte.
func isOneOf(char byte, set string) bool {
	for i := range len(set) {
		if set[i] == char {
			return true
		}
	}
	return false
}

func startsName(char byte) bool { return lex.IsLetter(char) || char == '_' }

func continuesName(char byte) bool { return startsName(char) || lex.IsDigit(char) }

// skipSpaces moves past spaces, comments, and backticks that continue a line. It stops at the end of a line.
func (p *parser) skipSpaces() {
	for {
		switch char := p.peek(0); {
		case char == ' ' || char == '\t':
			p.pos++
		case char == '`' && isOneOf(p.peek(1), " \t\r\n"):
			p.pos++
			if !p.accept("\r\n") {
				p.pos++
			}
		case char == '<' && p.peek(1) == '#':
			comment, _, isClosed := strings.Cut(p.code[p.pos+len("<#"):], "#>")
			if !isClosed {
				p.reject(p.pos, "the comment is never closed with #>")
			}
			p.pos += len("<#") + len(comment) + len("#>")
		case char == '#':
			for !p.atEnd() && !isOneOf(p.peek(0), "\r\n") {
				p.pos++
			}
		default:
			return
		}
	}
}

// skipBlankLines is skipSpaces that also moves past the ends of lines.
func (p *parser) skipBlankLines() {
	p.skipSpaces()
	for isOneOf(p.peek(0), "\r\n") {
		p.pos++
		p.skipSpaces()
	}
}

// peekWord returns the letters and digits that start a distance ahead, in lower case. It does not move.
func (p *parser) peekWord(distance int) string {
	start := min(p.pos+distance, len(p.code))
	end := min(p.pos+p.wordEnd(distance), len(p.code))
	return strings.ToLower(p.code[start:end])
}

// wordEnd returns the distance to the end of the letters and digits that start a distance ahead.
func (p *parser) wordEnd(distance int) int {
	for continuesName(p.peek(distance)) {
		distance++
	}
	return distance
}

// wordEnders are the bytes that end an unquoted word.
const wordEnders = " \t\r\n{}();,|&"

// isWordEnd says whether an unquoted word ends a distance ahead.
func (p *parser) isWordEnd(distance int) bool {
	char := p.peek(distance)
	return p.pos+distance >= len(p.code) || (!startsName(char) && isOneOf(char, wordEnders))
}

// acceptKeyword moves past a keyword if it comes next, even on a later line, and says whether it did.
func (p *parser) acceptKeyword(keyword string) bool {
	start := p.pos
	p.skipBlankLines()
	standsAlone := p.isWordEnd(len(keyword)) || p.peek(len(keyword)) == '[' // as in catch[Type]
	if standsAlone && p.peekWord(0) == keyword {
		p.pos += len(keyword)
		return true
	}
	p.pos = start
	return false
}

// expectOpening moves past an opening bracket, even on a later line, and returns its offset.
func (p *parser) expectOpening(bracket string) int {
	p.skipBlankLines()
	if !p.accept(bracket) {
		p.giveUp()
	}
	return p.pos - len(bracket)
}

// expectClosing moves past the bracket that closes the one at the offset opened.
func (p *parser) expectClosing(bracket string, opened int) {
	p.skipBlankLines()
	switch {
	case p.accept(bracket):
		return
	case p.atEnd():
		p.reject(opened, "this bracket is never closed with "+bracket)
	case isOneOf(p.peek(0), ")}"):
		p.reject(p.pos, "a "+bracket+" is missing before this "+string(p.peek(0)))
	default:
		p.giveUp()
	}
}
