package redact

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/lex"
)

var (
	assignment    = regexp.MustCompile(`^(?:\[[\w.\[\]]+\])?(\$(?:\w+:)?|[-/]{0,2})([A-Za-z_][\w.-]*)(?:\[\w*\])?\+?=`)
	psVariable    = regexp.MustCompile(`^(?:\[[\w.\[\]]+\])?\$(?:\w+:)?(\w+)`)
	emptinessTest = regexp.MustCompile(`^-[zn]$`)
	comparison    = regexp.MustCompile(`^-(?i:c?(?:eq|ne|like|notlike|match|notmatch|in|notin|contains))$`)
)

// command reads a program and its arguments, or a key and its value.
func (s *script) command(words []word, p place) {
	for len(words) > 0 && s.textOf(words[0]) == "-" {
		words = words[1:] // of a YAML list
	}
	if len(words) == 0 {
		return
	}
	if key, value := s.splitAtKey(words); value != nil {
		s.keyAndValue(key, value, p)
		return
	}
	whole := s.text[words[0].start:words[len(words)-1].end]
	if mentionsJoin(whole) {
		p = p.withTrust(keepNames)
	}
	if p.data {
		s.arguments(words, p)
		return
	}
	for len(words) > 0 && (wrappers[s.textOf(words[0])] || assignment.MatchString(s.textOf(words[0]))) {
		s.word(words[0], p)
		words = words[1:]
		if s.traced && len(words) > 0 && assignment.MatchString(whole) {
			s.arguments(words, p) // a trace has each assignment on its own line, and dash quotes nothing
			return
		}
	}
	if len(words) == 0 {
		return
	}
	first := s.textOf(words[0])
	if lex.HasPrefix(first, "-", `"`, "'", "[\"", "['") && !lex.HasPrefix(first, "'[") {
		s.arguments(words, p) // the rest of a call, or a list of values
		return
	}
	s.program(words, p)
}

// splitAtKey finds "key: value" and "key = value".
func (s *script) splitAtKey(words []word) (key word, value []word) {
	if len(words) < 2 {
		return word{}, nil
	}
	if second := s.textOf(words[1]); second == "=" || second == "+=" || second == ":" {
		return words[0], words[2:]
	}
	if first := s.textOf(words[0]); strings.HasSuffix(first, ":") && !strings.Contains(first, "=") {
		return word{words[0].start, words[0].end - 1}, words[1:]
	}
	return word{}, nil
}

// keyAndValue reads a key and its value, which is judged by the key.
func (s *script) keyAndValue(key word, value []word, p place) {
	name := strings.Trim(s.textOf(key), `"'\{[`)
	s.word(key, p.withTrust(keepNames))
	variable := psVariable.FindStringSubmatch(name)
	if variable != nil {
		name = variable[1]
	}
	if len(value) == 0 {
		return
	}
	// A mask in place of a number would change the type of a setting.
	isNumber := allOf(s.textOf(value[0]), lex.IsDigit) && strings.HasSuffix(s.text[:value[0].start], "= ")
	if isNumber && variable == nil && isBottlerocket(s.text) {
		return
	}
	if p.trust == keepNames && isCredential(name) {
		p.trust = keepPlain
	}
	p = p.withTrust(s.trustOf(name))
	p.prose = p.prose && len(value) > 1
	s.recordAssignment(name, s.text[value[0].start:value[len(value)-1].end], func() {
		if first := s.textOf(value[0]); variable != nil && lex.IsLetter(first[0]) && !isGenerated(first) {
			s.substitution(func() { s.command(value, place{depth: p.depth}) }, first, p)
			return
		}
		p.data = true
		s.arguments(value, p)
	})
}

func isBottlerocket(text string) bool {
	return strings.Contains(text[:min(len(text), 4*reach)], "settings.")
}

// substitution reads a command whose output is a value. Its variables go into that value only where it
// prints them.
func (s *script) substitution(read func(), command string, p place) {
	before := len(s.used)
	read()
	if !printsArguments(command) {
		s.used = s.used[:before]
	}
	s.trustUsed(before, p.trust)
}

// printsArguments says whether a command prints what it is given.
func printsArguments(command string) bool {
	return lex.HasPrefix(strings.TrimSpace(command), "echo", "printf", "cat ", "Join-Path", "$")
}

// recordAssignment records what goes into a variable while its value is read.
func (s *script) recordAssignment(name, value string, read func()) {
	before := len(s.used)
	read()
	if s.studying {
		name = strings.ToLower(name)
		s.names.sources[name] = append(s.names.sources[name], s.used[before:]...)
		s.names.programs[name] = s.names.programs[name] || isJoinProgram(value)
	}
}

// trustUsed records that the join reads the variables used since the index, if their place is its own.
func (s *script) trustUsed(from int, t trust) {
	if s.studying && t == keepAll {
		s.trustVariables(from, t)
	}
}

func (s *script) trustVariables(from int, t trust) {
	for _, name := range s.used[from:] {
		s.names.variables[name] = max(s.names.variables[name], t)
	}
}

// trustOf judges a value by the name of its variable, flag or key, and by what the script uses it for.
func (s *script) trustOf(name string) trust {
	byUse := s.names.variables[strings.ToLower(strings.TrimLeft(name, "-"))]
	if s.traced || strings.HasPrefix(name, "-") {
		byUse = min(byUse, keepNames) // another script or a program may use the name for something else
	}
	return max(byUse, trustByName(name))
}

// program reads a command from its program's name on.
func (s *script) program(words []word, p place) {
	first := s.textOf(words[0])
	name := programName(first)
	// Many programs have a name that reads as random letters, so a short one with arguments stays.
	const longestProgram = 13
	isPlainProgram := len(words) > 1 && len(first) <= longestProgram && allOf(first, isLower)
	if !isPlainProgram {
		s.name(words[0], p)
	} else if s.studying && !p.quoted {
		s.names.Publish(first)
	}
	isDeclaration := strings.HasPrefix(strings.TrimLeft(s.text[words[0].end:], " "), "()")
	if s.studying && (isDeclaration || (name == "function" && len(words) > 1)) {
		s.names.functions[programName(s.textOf(words[len(words)-1]))] = true
	}
	compares := first[0] == '$' && s.anyMatches(words, comparison)
	arguments := words[1:]
	before := len(s.used)
	switch {
	case s.startsJoin(first):
		p.trust = keepAll
	case (conditionCommands[name] || compares) && !s.traced:
		if variable := psVariable.FindStringSubmatch(first); variable != nil {
			s.used = append(s.used, strings.ToLower(variable[1]))
		}
		s.arguments(arguments, p.withTrust(keepNames))
		if s.studying && !s.anyMatches(arguments, emptinessTest) {
			s.trustVariables(before, keepNames)
		}
		return
	case namingCommands[name]:
		arguments = s.leadingNames(arguments, p, len(arguments))
	case name == "aws":
		arguments = s.leadingNames(arguments, p, 2)
	case printers[name]:
		p.prose = isProse(s.text[words[0].end:words[len(words)-1].end])
		s.hideAnswers(arguments)
	case s.names.passesArguments && (s.names.functions[name] || name == "set"):
		p = p.withTrust(keepNames)
	}
	s.arguments(arguments, p)
}

var pipedTo = regexp.MustCompile(`^[ \t]*\|\s*(?:sudo +(?:-\w+ +)*)?([\w./-]+)`)

// hideAnswers masks plain words that are piped to a program which may be asking for a password.
func (s *script) hideAnswers(printed []word) {
	if len(printed) == 0 {
		return
	}
	end := printed[len(printed)-1].end
	reader := pipedTo.FindStringSubmatch(s.text[end:min(len(s.text), end+reach)])
	if reader == nil || filters[programName(reader[1])] {
		return
	}
	const longestReply = len("quit")
	for _, w := range printed {
		if isQuoted(s.textOf(w)) {
			w = word{w.start + 1, w.end - 1}
		}
		answer := s.textOf(w)
		isPlain := !strings.ContainsAny(answer, "$`\"'\\%:={") && !strings.HasPrefix(answer, "-")
		if isPlain && len(answer) > longestReply {
			s.add(w.start, w.end, Unknown)
		}
	}
}

func (s *script) anyMatches(words []word, pattern *regexp.Regexp) bool {
	return slices.ContainsFunc(words, func(w word) bool { return pattern.MatchString(s.textOf(w)) })
}

// startsJoin says whether the word is a bootstrap program, or a variable that holds one.
func (s *script) startsJoin(text string) bool {
	name, isVariable := strings.CutPrefix(strings.Trim(text, `"`), "$")
	return isJoinProgram(text) || (isVariable && s.names.programs[strings.ToLower(strings.Trim(name, "{}"))])
}

// leadingNames reads up to so many words as names, and returns the rest. A value ends them.
func (s *script) leadingNames(words []word, p place, most int) []word {
	for i, w := range words {
		text := s.textOf(w)
		isFlag := strings.HasPrefix(text, "-")
		takesSecret := isFlag && (strings.EqualFold(text, "-p") || nameStrength(text) != harmless)
		isInput := strings.HasSuffix(strings.TrimRight(s.text[:w.start], " "), "<<<")
		if i == most || s.followsCredential(words[:i]) || takesSecret || isInput || (isFlag && most < len(words)) {
			return words[i:]
		}
		isFlagValue := i > 0 && strings.HasPrefix(s.textOf(words[i-1]), "--") && text[0] == '"'
		if isFlagValue || lex.Contains(text, "=", "://") {
			s.word(w, p)
		} else {
			s.name(w, p)
		}
	}
	return nil
}

// name reads the name of a program, a package or a file, which then stays wherever it occurs.
func (s *script) name(w word, p place) {
	before := len(s.spans)
	s.word(w, p.withTrust(keepNames))
	if text := s.textOf(w); s.studying && !p.quoted && len(s.spans) == before && !strings.ContainsAny(text, " =:") {
		s.names.Publish(text)
	}
}

// arguments reads words of which a flag or a key may say what the next one is.
func (s *script) arguments(words []word, p place) {
	next := keepPlain
	for i, w := range words {
		text := s.textOf(w)
		isFlag := strings.HasPrefix(text, "-")
		isKey := strings.HasSuffix(strings.TrimRight(text, `"'\`), ":") || strings.HasSuffix(text, "=")
		switch {
		case i > 0 && isCodeFlag(s.textOf(words[i-1])) && isQuoted(text):
			s.commands(w.start+1, w.end-1, place{trust: p.trust, quoted: true, depth: p.depth})
		case isFlag:
			s.word(w, p)
		case p.trust == keepNames && next == keepPlain && s.followsCredential(words[:i]):
			s.word(w, place{data: true, quoted: p.quoted, verbatim: p.verbatim, depth: p.depth})
		case i+1 < len(words) && s.textOf(words[i+1]) == "=", isKey && isNameOnly(strings.TrimSuffix(text, ":")):
			s.word(w, p.withTrust(keepNames))
		case p.prose && isSpoken(text) && (i == 0 || !introducesValue(s.textOf(words[i-1]))):
			s.word(w, p.withTrust(keepNames))
		default:
			s.word(w, p.withTrust(next))
		}
		switch {
		case s.startsJoin(text) && (i == 0 || !p.data || lex.HasSuffix(text, ",")):
			p.trust = keepAll
		case text == "=" && i > 0:
			next = s.trustOf(strings.Trim(s.textOf(words[i-1]), `"'`))
		case (isFlag && !strings.Contains(text, "=")) || isKey:
			next = s.trustOf(strings.Trim(text, `"'\:=,{[`))
		default:
			next = keepPlain
		}
	}
}

// followsCredential says whether the words end in such as "password" or "the key is".
func (s *script) followsCredential(words []word) bool {
	if n := len(words); n > 1 && s.textOf(words[n-1]) == "is" {
		words = words[:n-1]
	}
	return len(words) > 0 && isCredential(s.textOf(words[len(words)-1]))
}

func isCredential(name string) bool {
	words := splitWords(name)
	return len(words) > 0 && !strings.ContainsAny(name, "/=") && credentialWords[words[len(words)-1]]
}

func isQuoted(text string) bool {
	return len(text) > 2 && lex.HasPrefix(text, `"`, "'") && text[0] == text[len(text)-1]
}

func isCodeFlag(flag string) bool { return flag == "-c" || strings.EqualFold(flag, "-Command") }

func isNameOnly(text string) bool { return allOf(text, isNameByte) }

// isProse says whether a text has several words, and mostly common ones.
func isProse(text string) bool {
	words := strings.Fields(text)
	common := 0
	for _, w := range words {
		if IsCommonWord(strings.Trim(w, punctuation)) {
			common++
		}
	}
	return common >= 2 && 3*common >= len(words) && !strings.Contains(text, "=")
}

const punctuation = `"'.,:;!?()[]`

// isSpoken says whether a word may be one of a sentence.
func isSpoken(text string) bool {
	const longest = 12
	text = strings.Trim(text, punctuation)
	return len(text) <= longest && allOf(text, lex.IsLetter)
}

func introducesValue(text string) bool {
	word := strings.ToLower(strings.Trim(text, punctuation))
	return strings.HasSuffix(text, ":") || credentialWords[word] || word == "is" || word == "with" || text[0] == '-'
}
