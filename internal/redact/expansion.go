package redact

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// This file separates the literal text in a word of a script from its quotes, variables and commands, because only
// literals are masked. It does so in s.literals, a copy of the text in which it overwrites the rest with filler bytes.
// Each literal that is left is then judged by how far its place, p, is trusted.

// readWord reads one word: it follows the strings and commands inside it, and judges what is left.
func (s *script) readWord(w word, p place) {
	match := assignment.FindStringSubmatch(s.textOf(w))
	// match[2] is the name in name=value. A random word or base64 that ends in = only looks like one.
	if match == nil || isGenerated(match[2]) || isPadded(s.textOf(w)) {
		s.readValue(w, p)
		return
	}
	value := word{w.start + len(match[0]), w.end}
	if holdsSettings(match[2], s.textOf(value)) && s.trustOf(match[2]) != keepAll {
		s.readValue(w, p)
		return
	}
	s.recordAssignment(match[2], s.textOf(value), func() { s.readValue(value, p.withAtLeast(s.trustOf(match[2]))) })
}

// holdsSettings says whether a value has settings of its own, as in --query=user=a,password=b. The outer name then says
// nothing about whether they are safe.
func holdsSettings(name, value string) bool {
	return strings.Contains(value, "=") && trustByName(name) == keepNames && !strings.Contains(value, "?")
}

// isPadded tells base64 that ends in = from an assignment with no value, such as NAME=.
func isPadded(text string) bool {
	body := strings.TrimRight(text, "=")
	return allOf(body, isBase64) && len(text)%4 == 0 && !isPlainSetting(body)
}

// readValue judges the literals of a word, or of the part of it after "name=".
func (s *script) readValue(w word, p place) {
	before := len(s.usedVariables)
	s.blankNonLiterals(w.start, w.end, p)
	s.trustUsed(before, p.trust)
	if p.trust == keepAll {
		if s.studying {
			s.names.AddPublic(string(s.literals[w.start:w.end]))
		}
		return
	}
	text := string(s.literals[w.start:w.end])
	// next is the trust that a key gives to the value after it.
	next := keepPlain
	for at, piece := range runs(text, func(b byte) bool { return b != separatorFiller }) {
		after := strings.TrimLeft(text[at+len(piece):], "\x00") // skips the separatorFiller bytes
		switch {
		case piece == ":" || piece == "=":
		case lex.HasPrefix(after, ":", "=") && !strings.HasPrefix(after, "://"): // a key in quotes
			s.judgeLiteral(w.start+at, piece, keepNames)
			next = s.trustOf(piece)
		default:
			s.judgeTrimmedLiteral(w.start+at, piece, max(p.trust, next))
			next = keepPlain
		}
	}
}

func (s *script) fill(start, end int, filler byte) {
	for at := start; at < end; at++ {
		s.literals[at] = filler
	}
}

var (
	// placeholderAt matches <name>, <% code %>, %{ code }, %NAME%, @@NAME@@ or [Type]::Member at the start of a text.
	placeholderAt = regexp.MustCompile(`^(?:</?[A-Za-z_][A-Za-z_:-]*>|<%.*?%>|%\{[^}]*\}|%[A-Za-z_]\w+%|` +
		`@@[A-Z_]+@@|\[[A-Za-z][\w.]*(?:\[\])?\](?:::\w+)?)`)
	// variableAt matches $name, $1 or $env:Name.Property. Its first group is the name.
	variableAt = regexp.MustCompile(`^\$(?:(?i:env|script|global|using):)?([A-Za-z_]\w*|[0-9@*?#$!])((?:\.[A-Z]\w*)*)`)
	// escapeAt matches an escape such as \n or \u003c, or PowerShell's `n.
	escapeAt = regexp.MustCompile("^(?:\\\\+(?:[nrt\"']|u00[0-9a-f]{2})|`[nrt\"])")
	// formatAt matches a verb of printf, such as %s.
	formatAt = regexp.MustCompile(`^%-?\d{0,2}[sdq]`)
	// defaultOf matches the start of ${name:-default}, and captures the name.
	defaultOf = regexp.MustCompile(`^\$\{(\w+):?[-=+]`)
	// drivePath matches the start of a Windows path, such as C:\, HKLM:\ or $env:TEMP\. Its backslashes are no escapes.
	drivePath = regexp.MustCompile(`(?i)^["']?(?:[a-z]:|HK[A-Z]+:?|\.|\\|\$\{?env:[\w()]+\}?|%\w+%)\\`)
)

// blankNonLiterals overwrites all but the literals of a range in s.literals, and reads the strings and commands in it.
func (s *script) blankNonLiterals(start, end int, p place) {
	isPath := drivePath.MatchString(s.text[start:end])
	for at := start; at < end; {
		rest := s.text[at:end]
		if strings.HasPrefix(rest, evidence.Mask) {
			s.fill(at, at+len(evidence.Mask), expansionFiller)
			at += len(evidence.Mask)
			continue
		}
		if opening, length := s.enclosed(at, end); length > 0 && (opening != "`" || !p.verbatim) {
			s.readEnclosed(opening, at, at+length, p)
			at += length
			continue
		}
		length, filler := s.nonLiteral(rest, p, isPath)
		s.fill(at, at+length, filler)
		at += max(1, length)
	}
}

// nonLiteral measures the variable, placeholder, escape or stray quote that the text starts with, and returns the
// filler to put in its place. The length is 0 if the text starts with a literal.
func (s *script) nonLiteral(rest string, p place, isPath bool) (length int, filler byte) {
	switch rest[0] {
	case '"', '\'':
		return 1, separatorFiller
	case '\\', '`':
		if !isPath {
			return len(escapeAt.FindString(rest)), separatorFiller
		}
	case '$':
		match := variableAt.FindStringSubmatch(rest)
		if match == nil {
			return 0, expansionFiller
		}
		name := strings.ToLower(match[1])
		// A password may hold a $ too, as in pa$sw0rd. Unless the script assigns the variable, look for signs of that.
		_, assigned := s.names.sources[name]
		isConstant := len(name) > 1 && countOf(match[1], isLower) == 0
		goesOn := len(rest) > len(match[0]) && lex.IsAlnum(rest[len(match[0])])
		isPartOfWord := goesOn && (p.verbatim || len(name) == 1)
		isOddInQuotes := p.verbatim && !isConstant && !isPlainSetting(match[1])
		isLiteral := isPartOfWord || isOddInQuotes || isGenerated(match[1])
		if assigned || !isLiteral {
			s.usedVariables = append(s.usedVariables, name)
			return len(match[0]), expansionFiller
		}
	case '<', '%', '@', '[':
		if found := placeholderAt.FindString(rest); found != "" && !isGenerated(found) {
			if rest[0] == '%' {
				s.usedVariables = append(s.usedVariables, strings.ToLower(strings.Trim(found, "%")))
				return len(found), expansionFiller
			}
			return len(found), separatorFiller
		}
		return len(formatAt.FindString(rest)), expansionFiller
	}
	return 0, expansionFiller
}

// readEnclosed reads a string, a list or an expansion. opening is the quote or bracket that it starts with.
func (s *script) readEnclosed(opening string, start, end int, p place) {
	inner := word{start + len(opening), end - 1}
	switch opening {
	case "$(", "`":
		within := place{depth: p.depth, quoted: p.quoted}
		if printsArguments(s.textOf(inner)) && p.trust == keepAll {
			within.trust = keepAll
		}
		s.readSubstitution(func() { s.readCommands(inner.start, inner.end, within) }, s.textOf(inner), p)
		s.fill(start, end, expansionFiller)
	case "${", "{{":
		name := strings.TrimLeft(s.textOf(inner), "#!")
		s.usedVariables = append(s.usedVariables, strings.ToLower(name[:prefixLength(name, isVariableByte)]))
		if match := defaultOf.FindStringSubmatch(s.text[start:end]); match != nil {
			p.isData = true
			s.readCommands(start+len(match[0]), inner.end, p.withAtLeast(s.trustOf(match[1])))
		}
		s.fill(start, end, expansionFiller)
	case "(":
		p.isData = true
		s.readCommands(inner.start, inner.end, p)
		s.fill(start, end, separatorFiller)
	default:
		inner.end = end - len(opening)
		p.verbatim = p.verbatim || opening == "'"
		if s.isKey(end) {
			p = p.withAtLeast(keepNames)
		}
		s.readQuotedString(inner, p)
		s.fill(start, end, separatorFiller)
		s.revealKey(inner, end)
	}
}

func isVariableByte(b byte) bool { return lex.IsAlnum(b) || b == '_' || b == '@' || b == '*' }

// revealKey puts the key of "key":"value" back into s.literals, where it decides how far the value after it is trusted.
func (s *script) revealKey(inner word, end int) {
	if s.isKey(end) {
		copy(s.literals[inner.start:], s.textOf(inner))
	}
}

// isKey says whether a : or an = follows the offset, other than the :// of a URL.
func (s *script) isKey(end int) bool {
	return lex.HasPrefix(s.text[end:], ":", "=") && !strings.HasPrefix(s.text[end:], "://")
}

// keyBefore returns the key of "key":"value", given the text up to the value.
func keyBefore(text string) string {
	text = strings.TrimRight(text, `\"'[`)
	if !lex.HasSuffix(text, ":", "=") {
		return ""
	}
	text = strings.TrimRight(text[:len(text)-1], `\"'`)
	start := len(text)
	for start > 0 && isNameByte(text[start-1]) {
		start--
	}
	return text[start:]
}

// readQuotedString reads what stands between two quotes.
func (s *script) readQuotedString(inner word, p place) {
	text := s.textOf(inner)
	p.depth++
	if p.depth > maxNesting {
		s.add(inner.start, inner.end, Opaque)
		return
	}
	key := keyBefore(s.text[max(0, inner.start-searchDistance):inner.start])
	if key != "" && !holdsSettings(key, text) {
		p = p.withAtLeast(s.trustOf(key))
	}
	p.quoted = true
	p.isData = true
	switch {
	case !strings.ContainsAny(text, " \t\n"):
		s.readWord(inner, p)
	case drivePath.MatchString(text) && !lex.Contains(text, " -", " /", "="):
		s.readCommands(inner.start, inner.end, p.withAtLeast(keepNames))
	default:
		before := len(s.spans)
		s.readCommands(inner.start, inner.end, p)
		// If at least half of the words were masked, this is a passphrase, and its common words are part of it.
		isPhrase := allOf(text, func(b byte) bool { return lex.IsAlnum(b) || b == ' ' || b == '!' })
		if isPhrase && 2*(len(s.spans)-before) >= len(strings.Fields(text)) {
			s.add(inner.start, inner.end, Unknown)
		}
	}
}
