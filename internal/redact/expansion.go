package redact

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// word reads one word: it follows the strings and commands inside it, and judges what is left.
func (s *script) word(w word, p place) {
	match := assignment.FindStringSubmatch(s.textOf(w))
	if match == nil || isGenerated(match[2]) || isPadded(s.textOf(w)) {
		s.value(w, p)
		return
	}
	value := word{w.start + len(match[0]), w.end}
	if holdsSettings(match[2], s.textOf(value)) && s.trustOf(match[2]) != keepAll {
		s.value(w, p)
		return
	}
	s.recordAssignment(match[2], s.textOf(value), func() { s.value(value, p.withTrust(s.trustOf(match[2]))) })
}

// holdsSettings says whether a name's value has settings of its own, for which the name cannot vouch.
func holdsSettings(name, value string) bool {
	return strings.Contains(value, "=") && trustByName(name) == keepNames && !strings.Contains(value, "?")
}

// isPadded tells base64 from a name that is given nothing.
func isPadded(text string) bool {
	body := strings.TrimRight(text, "=")
	return allOf(body, isBase64) && len(text)%4 == 0 && !isPlainSetting(body)
}

// value judges the literals of a word, or of the part of it after "name=".
func (s *script) value(w word, p place) {
	before := len(s.used)
	s.fillShadow(w.start, w.end, p)
	s.trustUsed(before, p.trust)
	if p.trust == keepAll {
		if s.studying {
			s.names.Publish(string(s.shadow[w.start:w.end]))
		}
		return
	}
	text := string(s.shadow[w.start:w.end])
	next := keepPlain
	for at, piece := range runs(text, func(b byte) bool { return b != separator }) {
		after := strings.TrimLeft(text[at+len(piece):], "\x00")
		switch {
		case piece == ":" || piece == "=":
		case lex.HasPrefix(after, ":", "=") && !strings.HasPrefix(after, "://"): // a key in quotes
			s.literal(w.start+at, piece, keepNames)
			next = s.trustOf(piece)
		default:
			s.trimmedLiteral(w.start+at, piece, max(p.trust, next))
			next = keepPlain
		}
	}
}

func (s *script) fill(start, end int, filler byte) {
	for at := start; at < end; at++ {
		s.shadow[at] = filler
	}
}

var (
	placeholderAt = regexp.MustCompile(`^(?:</?[A-Za-z_][A-Za-z_:-]*>|<%.*?%>|%\{[^}]*\}|%[A-Za-z_]\w+%|` +
		`@@[A-Z_]+@@|\[[A-Za-z][\w.]*(?:\[\])?\](?:::\w+)?)`)
	variableAt = regexp.MustCompile(`^\$(?:(?i:env|script|global|using):)?([A-Za-z_]\w*|[0-9@*?#$!])((?:\.[A-Z]\w*)*)`)
	escapeAt   = regexp.MustCompile("^(?:\\\\+(?:[nrt\"']|u00[0-9a-f]{2})|`[nrt\"])")
	formatAt   = regexp.MustCompile(`^%-?\d{0,2}[sdq]`)
	defaultOf  = regexp.MustCompile(`^\$\{(\w+):?[-=+]`)
	drivePath  = regexp.MustCompile(`(?i)^["']?(?:[a-z]:|HK[A-Z]+:?|\.|\\|\$\{?env:[\w()]+\}?|%\w+%)\\`)
)

// fillShadow puts filler in the shadow for all but literals, and reads the strings and commands that it meets.
func (s *script) fillShadow(start, end int, p place) {
	isPath := drivePath.MatchString(s.text[start:end])
	for at := start; at < end; {
		rest := s.text[at:end]
		if strings.HasPrefix(rest, evidence.Mask) {
			s.fill(at, at+len(evidence.Mask), hole)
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

// nonLiteral measures the variable, placeholder, escape or stray quote with which the text starts.
func (s *script) nonLiteral(rest string, p place, isPath bool) (length int, filler byte) {
	switch rest[0] {
	case '"', '\'':
		return 1, separator
	case '\\', '`':
		if !isPath {
			return len(escapeAt.FindString(rest)), separator
		}
	case '$':
		match := variableAt.FindStringSubmatch(rest)
		if match == nil {
			return 0, hole
		}
		name := strings.ToLower(match[1])
		_, assigned := s.names.sources[name]
		isConstant := len(name) > 1 && countOf(match[1], isLower) == 0
		goesOn := len(rest) > len(match[0]) && lex.IsAlnum(rest[len(match[0])])
		isPartOfWord := goesOn && (p.verbatim || len(name) == 1)
		isOddInQuotes := p.verbatim && !isConstant && !isPlainSetting(match[1])
		isLiteral := isPartOfWord || isOddInQuotes || isGenerated(match[1])
		if assigned || !isLiteral {
			s.used = append(s.used, name)
			return len(match[0]), hole
		}
	case '<', '%', '@', '[':
		if found := placeholderAt.FindString(rest); found != "" && !isGenerated(found) {
			if rest[0] == '%' {
				s.used = append(s.used, strings.ToLower(strings.Trim(found, "%")))
				return len(found), hole
			}
			return len(found), separator
		}
		return len(formatAt.FindString(rest)), hole
	}
	return 0, hole
}

// readEnclosed reads a string, a list or an expansion.
func (s *script) readEnclosed(opening string, start, end int, p place) {
	inner := word{start + len(opening), end - 1}
	switch opening {
	case "$(", "`":
		within := place{depth: p.depth, quoted: p.quoted}
		if printsArguments(s.textOf(inner)) && p.trust == keepAll {
			within.trust = keepAll
		}
		s.substitution(func() { s.commands(inner.start, inner.end, within) }, s.textOf(inner), p)
		s.fill(start, end, hole)
	case "${", "{{":
		name := strings.TrimLeft(s.textOf(inner), "#!")
		s.used = append(s.used, strings.ToLower(name[:prefixLength(name, isVariableByte)]))
		if match := defaultOf.FindStringSubmatch(s.text[start:end]); match != nil {
			p.data = true
			s.commands(start+len(match[0]), inner.end, p.withTrust(s.trustOf(match[1])))
		}
		s.fill(start, end, hole)
	case "(":
		p.data = true
		s.commands(inner.start, inner.end, p)
		s.fill(start, end, separator)
	default:
		inner.end = end - len(opening)
		p.verbatim = p.verbatim || opening == "'"
		if s.isKey(end) {
			p = p.withTrust(keepNames)
		}
		s.quotedString(inner, p)
		s.fill(start, end, separator)
		s.revealKey(inner, end)
	}
}

func isVariableByte(b byte) bool { return lex.IsAlnum(b) || b == '_' || b == '@' || b == '*' }

// revealKey leaves the key of "key":"value" in the shadow, where it decides on the value after it.
func (s *script) revealKey(inner word, end int) {
	if s.isKey(end) {
		copy(s.shadow[inner.start:], s.textOf(inner))
	}
}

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

// quotedString reads what stands between two quotes.
func (s *script) quotedString(inner word, p place) {
	text := s.textOf(inner)
	p.depth++
	if p.depth > maxNesting {
		s.add(inner.start, inner.end, Opaque)
		return
	}
	if key := keyBefore(s.text[max(0, inner.start-reach):inner.start]); key != "" && !holdsSettings(key, text) {
		p = p.withTrust(s.trustOf(key))
	}
	p.quoted = true
	p.data = true
	switch {
	case !strings.ContainsAny(text, " \t\n"):
		s.word(inner, p)
	case drivePath.MatchString(text) && !lex.Contains(text, " -", " /", "="):
		s.commands(inner.start, inner.end, p.withTrust(keepNames))
	default:
		before := len(s.spans)
		s.commands(inner.start, inner.end, p)
		// The common words of a passphrase are part of it.
		isPhrase := allOf(text, func(b byte) bool { return lex.IsAlnum(b) || b == ' ' || b == '!' })
		if isPhrase && 2*(len(s.spans)-before) >= len(strings.Fields(text)) {
			s.add(inner.start, inner.end, Unknown)
		}
	}
}
