package redact

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// script finds the literals of user data, or of a trace, that are not known to be safe.
//
// It is one lenient reader for shell, PowerShell, YAML, TOML and JSON. User data nests these in each
// other, and the user data worth diagnosing is often the kind that no real parser accepts.
type script struct {
	finder
	// shadow is the text with filler for all that is no literal: quotes, escapes and expansions.
	shadow []byte
	names  *Names
	// studying says that the reading adds to names.
	studying bool
	// traced says that the text is what a shell printed, so that every value in it is a real one.
	traced bool
	// encoded says that the text came out of base64, where it is as likely a file as a script.
	encoded bool
	traces  map[string]readCommand
	// used lists the variables in the word that is being read.
	used []string
}

// The fillers.
const (
	// separator parts two literals of one word.
	separator = 0
	// hole stands for an expansion within a literal.
	hole = 1
)

// maxNesting bounds strings within commands within strings.
const maxNesting = 24

func newScript(text string, names *Names, studying bool) *script {
	return &script{
		finder:   finder{text: text, allowance: keptAllowance},
		shadow:   []byte(text),
		names:    names,
		studying: studying,
	}
}

// place is where a stretch of text stands.
type place struct {
	trust trust
	// data says that its first word is no program, and that marks within a word are part of it.
	data bool
	// verbatim says that $word may be a literal, as it is within single quotes.
	verbatim bool
	// quoted says that it is a string, and prose that it is a sentence which a script prints.
	quoted, prose bool
	depth         int
}

func (p place) withTrust(t trust) place {
	p.trust = max(p.trust, t)
	return p
}

// word is a stretch without blanks, but for those in quotes.
type word struct{ start, end int }

func (s *script) textOf(w word) string { return s.text[w.start:w.end] }

const operators = ";|&(){}<>`\n"

// commands reads a stretch of one or more commands.
func (s *script) commands(start, end int, p place) {
	p.depth++
	if p.depth > maxNesting || s.exhausted() {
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
			line, _, _ := strings.Cut(rest, "\n")
			hashes := prefixLength(line, func(b byte) bool { return b == '#' })
			s.commands(at+hashes, at+len(line), place{trust: keepNames, data: true, quoted: true, depth: p.depth})
			at += len(line)
		case b == '>', b == '<' && !startsTag(rest, p):
			at++
		case s.isOperator(rest, p):
			s.command(words, p)
			words = words[:0]
			at++
		default:
			w := word{at, s.wordEnd(at, end, p)}
			words = append(words, w)
			at = w.end
		}
	}
	s.command(words, p)
}

// startsTag tells XML and a template's placeholder from a redirection.
func startsTag(rest string, p place) bool {
	return strings.HasPrefix(rest, "<%") || (p.data && placeholderAt.MatchString(rest))
}

// startsComment says whether a # after this text does. In a file of settings, a value may start with one.
func (s *script) startsComment(before string, p place) bool {
	startsValue := p.data && strings.HasSuffix(before, "= ")
	startsWord := before == "" || before[len(before)-1] <= ' '
	return startsWord && !startsValue && !p.quoted && !s.traced
}

func (s *script) isOperator(rest string, p place) bool {
	if strings.IndexByte(operators, rest[0]) < 0 || lex.HasPrefix(rest, "{{", "<", "`\"") {
		return false
	}
	if rest[0] == '`' && !p.data && strings.Contains(rest[1:], "`") {
		return false // the start of a substitution
	}
	standsAlone := len(rest) == 1 || rest[1] <= ' ' || rest[1] == rest[0]
	return !p.data || standsAlone || rest[0] == '\n'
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
		isOperator := strings.IndexByte(operators, rest[0]) >= 0 && (!p.data || (endsHere && rest[0] == ';'))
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

// enclosed measures the string, list or expansion at the offset, and the mark that opens it.
func (s *script) enclosed(at, end int) (opening string, length int) {
	rest := s.text[at:end]
	if strings.IndexByte("\"'\\`$({<", rest[0]) < 0 || s.exhausted() {
		return "", 0
	}
	defer func() { s.work += max(1, length) }()
	if rest[0] == '(' && at > 0 && lex.HasSuffix(s.text[:at], "=", "@") {
		return "(", s.balanced(rest, '(', ')')
	}
	switch {
	case strings.HasPrefix(rest, "$("):
		return "$(", s.balanced(rest, '(', ')')
	case strings.HasPrefix(rest, "${"):
		return "${", s.balanced(rest, '{', '}')
	case strings.HasPrefix(rest, "{{"):
		return "{{", s.balanced(rest, '{', '}')
	}
	isApostrophe := rest[0] == '\'' && at > 0 && lex.IsLetter(s.text[at-1]) && contraction.MatchString(rest)
	for _, quote := range []string{`\"`, "`\"", `"`, "'", "`"} {
		if strings.HasPrefix(rest, quote) && !isApostrophe && !lex.HasPrefix(rest, "`n", "`r", "`\n", "`\r", "`$") {
			return quote, s.quotedLength(rest, quote)
		}
	}
	return "", 0
}

var contraction = regexp.MustCompile(`^'(?:s|t|re|ll|ve)(?:\s|$)`)

// balanced measures up to the bracket that closes the first, or gives 0.
func (s *script) balanced(text string, opening, closing byte) int {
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
	for i := len(quote); i < len(text) && !s.exhausted(); i++ {
		rest := text[i:]
		switch {
		case strings.HasPrefix(rest, quote):
			return i + len(quote)
		case quote != `"`:
			// Only double quotes hold substitutions and escapes.
		case strings.HasPrefix(rest, "$("):
			i += max(0, s.balanced(rest, '(', ')')-1)
		case lex.HasPrefix(rest, `\\`, `\"`, "`\"") && strings.Contains(rest[2:], `"`):
			i++
		}
	}
	s.work += len(text)
	return 0
}
