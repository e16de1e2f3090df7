package redact

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// This file splits the text of a script into commands and words. The words are then judged in command.go, and those
// that are not known to be safe are masked.

// script finds the literals that are not known to be safe, in user data or in a trace, which is the commands that a
// shell prints under set -x.
//
// It is one lenient reader for shell, PowerShell, YAML, TOML and JSON. User data nests these in each
// other, and the user data worth diagnosing is often the kind that no real parser accepts.
type script struct {
	finder
	// literals is a copy of the text, in which filler bytes overwrite all that is no literal: quotes, escapes and
	// expansions.
	literals []byte
	// names holds what all the scripts have shown to be no secret.
	names *Names
	// studying says that this reading only adds to names, and that its text is not masked.
	studying bool
	// traced says that the text is what a shell printed, so that every value in it is a real one.
	traced bool
	// encoded says that the text came out of base64, where it is as likely a file as a script.
	encoded bool
	// traces holds the traced commands that have been read, by their text.
	traces map[string]seenCommand
	// usedVariables lists the variables in the word that is being read.
	usedVariables []string
}

// The filler bytes in script.literals.
const (
	// separatorFiller parts two literals of one word.
	separatorFiller = 0
	// expansionFiller stands for an expansion within a literal.
	expansionFiller = 1
)

// maxNesting bounds strings within commands within strings.
const maxNesting = 24

// The values of newScript's argument studying.
const (
	toStudy = true
	toMask  = false
)

func newScript(text string, names *Names, studying bool) *script {
	return &script{
		finder:   finder{text: text, allowance: keptAllowance},
		literals: []byte(text),
		names:    names,
		studying: studying,
	}
}

// place is what the text around some words says about them.
type place struct {
	// trust is how much of their literals may stay unmasked.
	trust trust
	// isData says that they are a value and not a command. The first word is then no program, and a character such as ;
	// or | inside a word is part of it.
	isData bool
	// verbatim says that $word may be a literal, as it is within single quotes.
	verbatim bool
	// quoted says that they are in a string, and prose that they are a sentence which a script prints.
	quoted, prose bool
	// depth counts the strings and commands around them.
	depth int
}

// withAtLeast returns the place with its trust raised to t. It never lowers the trust.
func (p place) withAtLeast(t trust) place {
	p.trust = max(p.trust, t)
	return p
}

// word is a range of the text that has no spaces, except inside quotes or brackets.
type word struct{ start, end int }

func (s *script) textOf(w word) string { return s.text[w.start:w.end] }

const operators = ";|&(){}<>`\n"

// readCommands reads a stretch of one or more commands.
func (s *script) readCommands(start, end int, p place) {
	p.depth++
	if p.depth > maxNesting || s.overWorkLimit() {
		s.add(start, end, Opaque)
		return
	}
	var words []word
	for at := start; at < end; {
		rest := s.text[at:end]
		switch b := rest[0]; {
		case lex.HasPrefix(rest, continuations...):
			at += strings.IndexByte(rest, '\n') + 1
		case b <= ' ' && b != '\n':
			at++
		case b == '#' && s.startsComment(s.text[start:at], p):
			// A comment may hold a secret too, so it is read as data.
			line, _, _ := strings.Cut(rest, "\n")
			hashes := prefixLength(line, func(b byte) bool { return b == '#' })
			s.readCommands(at+hashes, at+len(line), place{trust: keepNames, isData: true, quoted: true, depth: p.depth})
			at += len(line)
		case b == '>', b == '<' && !startsTag(rest, p):
			at++ // the file of a redirection is read as one more word
		case s.isOperator(rest, p):
			s.readCommand(words, p)
			words = words[:0]
			at++
		default:
			w := word{at, s.wordEnd(at, end, p)}
			words = append(words, w)
			at = w.end
		}
	}
	s.readCommand(words, p)
}

// startsTag tells XML and a template's placeholder from a redirection.
func startsTag(rest string, p place) bool {
	return strings.HasPrefix(rest, "<%") || (p.isData && placeholderAt.MatchString(rest))
}

// startsComment says whether a # after this text does. In a file of settings, a value may start with one.
func (s *script) startsComment(before string, p place) bool {
	startsValue := p.isData && strings.HasSuffix(before, "= ")
	startsWord := before == "" || before[len(before)-1] <= ' '
	return startsWord && !startsValue && !p.quoted && !s.traced
}

// isOperator says whether the text starts with a character that ends a command. In data, it must stand alone or be
// doubled, as in "a | b" or "a && b".
func (s *script) isOperator(rest string, p place) bool {
	if strings.IndexByte(operators, rest[0]) < 0 || lex.HasPrefix(rest, "{{", "<", "`\"") {
		return false
	}
	if rest[0] == '`' && !p.isData && strings.Contains(rest[1:], "`") {
		return false // the start of a substitution
	}
	standsAlone := len(rest) == 1 || rest[1] <= ' ' || rest[1] == rest[0]
	return !p.isData || standsAlone || rest[0] == '\n'
}

// wordEnd finds the end of the word that starts at the offset. It is always past the offset.
func (s *script) wordEnd(start, end int, p place) int {
	for at := start; at < end; {
		rest := s.text[at:end]
		if _, length := s.enclosed(at, end); length > 0 {
			at += length
			continue
		}
		endsHere := len(rest) == 1 || rest[1] <= ' '
		isOperator := strings.IndexByte(operators, rest[0]) >= 0 && (!p.isData || (endsHere && rest[0] == ';'))
		continued := lex.HasPrefix(rest, continuations...)
		if at > start && (rest[0] <= ' ' || isOperator || continued) {
			return at
		}
		if rest[0] == '\\' && !endsHere {
			at++
		}
		at++
	}
	return end
}

// enclosed measures the string, list or expansion at the offset, and returns the quote or bracket that opens it. The
// length is 0 if none starts there, or if it is not closed.
func (s *script) enclosed(at, end int) (opening string, length int) {
	rest := s.text[at:end]
	if strings.IndexByte("\"'\\`$({<", rest[0]) < 0 || s.overWorkLimit() {
		return "", 0
	}
	defer func() { s.work += max(1, length) }()
	if rest[0] == '(' && at > 0 && lex.HasSuffix(s.text[:at], "=", "@") {
		return "(", s.bracketedLength(rest, '(', ')') // a list, as in name=(a b) or @(a, b)
	}
	switch {
	case strings.HasPrefix(rest, "$("):
		return "$(", s.bracketedLength(rest, '(', ')')
	case strings.HasPrefix(rest, "${"):
		return "${", s.bracketedLength(rest, '{', '}')
	case strings.HasPrefix(rest, "{{"):
		return "{{", s.bracketedLength(rest, '{', '}')
	}
	isApostrophe := rest[0] == '\'' && at > 0 && lex.IsLetter(s.text[at-1]) && contraction.MatchString(rest)
	for _, quote := range []string{`\"`, "`\"", `"`, "'", "`"} {
		if strings.HasPrefix(rest, quote) && !isApostrophe && !lex.HasPrefix(rest, "`n", "`r", "`\n", "`\r", "`$") {
			return quote, s.quotedLength(rest, quote)
		}
	}
	return "", 0
}

// contraction matches the end of a word such as "it's" or "don't", whose apostrophe starts no string.
var contraction = regexp.MustCompile(`^'(?:s|t|re|ll|ve)(?:\s|$)`)

// bracketedLength measures up to the bracket that closes the first, or gives 0.
func (s *script) bracketedLength(text string, opening, closing byte) int {
	depth := 0
	for i := range len(text) {
		switch text[i] {
		case opening:
			depth++
		case closing:
			depth--
			if depth == 0 {
				return i + 1
			}
		}
	}
	s.work += len(text)
	return 0
}

// quotedLength measures a string with both its quotes, or gives 0 if it is not closed.
func (s *script) quotedLength(text, quote string) int {
	for i := len(quote); i < len(text) && !s.overWorkLimit(); i++ {
		rest := text[i:]
		switch {
		case strings.HasPrefix(rest, quote):
			return i + len(quote)
		case quote != `"`:
			// Only double quotes hold substitutions and escapes.
		case strings.HasPrefix(rest, "$("):
			i += max(0, s.bracketedLength(rest, '(', ')')-1)
		case lex.HasPrefix(rest, `\\`, `\"`, "`\"") && strings.Contains(rest[2:], `"`):
			i++
		}
	}
	s.work += len(text)
	return 0
}
