package redact

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// This file reads one command of a script, or one key and its value, and decides how far each of its words is trusted:
//
//	keepPlain  only common words and safe shapes stay, and the rest is masked
//	keepNames  all stays that does not look random
//	keepAll    all stays, because the node's bootstrap reads it
//
// The argument p carries that trust, and what else is known of the text around the words. A script is read first with
// s.studying set, only to collect its names and the uses of its variables in s.names, and later to mask it.

var (
	// assignment matches the start of NAME=x, --flag=x or [string]$env:NAME+=x. Its second group is the name.
	assignment = regexp.MustCompile(`^(?:\[[\w.\[\]]+\])?(\$(?:\w+:)?|[-/]{0,2})([A-Za-z_][\w.-]*)(?:\[\w*\])?\+?=`)
	// psVariable matches a PowerShell variable such as $Name or [string]$env:Name, and captures the name.
	psVariable = regexp.MustCompile(`^(?:\[[\w.\[\]]+\])?\$(?:\w+:)?(\w+)`)
	// emptinessTest matches the shell's tests -z and -n.
	emptinessTest = regexp.MustCompile(`^-[zn]$`)
	// comparison matches PowerShell's operators, such as -eq and -notlike.
	comparison = regexp.MustCompile(`^-(?i:c?(?:eq|ne|like|notlike|match|notmatch|in|notin|contains))$`)
)

// readCommand reads a program and its arguments, or a key and its value.
func (s *script) readCommand(words []word, p place) {
	for len(words) > 0 && s.textOf(words[0]) == "-" {
		words = words[1:] // the dash of an item in a YAML list
	}
	if len(words) == 0 {
		return
	}
	if key, value := s.splitAtKey(words); value != nil {
		s.readKeyAndValue(key, value, p)
		return
	}
	whole := s.text[words[0].start:words[len(words)-1].end]
	if mentionsBootstrap(whole) {
		p = p.withAtLeast(keepNames)
	}
	if p.isData {
		s.readArguments(words, p)
		return
	}
	// Read past what stands before the program's name, as in sudo NAME=x program.
	for len(words) > 0 && (wrappers[s.textOf(words[0])] || assignment.MatchString(s.textOf(words[0]))) {
		s.readWord(words[0], p)
		words = words[1:]
		if s.traced && len(words) > 0 && assignment.MatchString(whole) {
			s.readArguments(words, p) // set -x prints each assignment alone, so these words are its value
			return
		}
	}
	if len(words) == 0 {
		return
	}
	first := s.textOf(words[0])
	if lex.HasPrefix(first, "-", `"`, "'", "[\"", "['") && !lex.HasPrefix(first, "'[") {
		s.readArguments(words, p) // the rest of a call, or a list of values
		return
	}
	s.readProgram(words, p)
}

// splitAtKey finds "key: value" and "key = value". The value is nil if the words are neither.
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

// readKeyAndValue reads a key and its value, which is judged by the key.
func (s *script) readKeyAndValue(key word, value []word, p place) {
	name := strings.Trim(s.textOf(key), `"'\{[`)
	s.readWord(key, p.withAtLeast(keepNames))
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
	p = p.withAtLeast(s.trustOf(name))
	p.prose = p.prose && len(value) > 1
	s.recordAssignment(name, s.text[value[0].start:value[len(value)-1].end], func() {
		// In PowerShell, the bare word in $name = Get-Thing starts a command.
		if first := s.textOf(value[0]); variable != nil && lex.IsLetter(first[0]) && !isGenerated(first) {
			s.readSubstitution(func() { s.readCommand(value, place{depth: p.depth}) }, first, p)
			return
		}
		p.isData = true
		s.readArguments(value, p)
	})
}

// isBottlerocket guesses from its first few kilobytes whether a text is Bottlerocket's TOML.
func isBottlerocket(text string) bool {
	return strings.Contains(text[:min(len(text), 4*searchDistance)], "settings.")
}

// readSubstitution reads a command whose output is a value. Its variables go into that value only where it
// prints them.
func (s *script) readSubstitution(read func(), command string, p place) {
	before := len(s.usedVariables)
	read()
	if !printsArguments(command) {
		s.usedVariables = s.usedVariables[:before]
	}
	s.trustUsed(before, p.trust)
}

// printsArguments says whether a command prints what it is given.
func printsArguments(command string) bool {
	return lex.HasPrefix(strings.TrimSpace(command), "echo", "printf", "cat ", "Join-Path", "$")
}

// recordAssignment records what goes into a variable while its value is read.
func (s *script) recordAssignment(name, value string, read func()) {
	before := len(s.usedVariables)
	read()
	if s.studying {
		name = strings.ToLower(name)
		s.names.sources[name] = append(s.names.sources[name], s.usedVariables[before:]...)
		s.names.programs[name] = s.names.programs[name] || isBootstrapProgram(value)
	}
}

// trustUsed records that the bootstrap reads the variables in s.usedVariables[from:], if t is keepAll.
func (s *script) trustUsed(from int, t trust) {
	if s.studying && t == keepAll {
		s.trustVariables(from, t)
	}
}

// trustVariables raises the trust of the variables in s.usedVariables[from:] to at least t.
func (s *script) trustVariables(from int, t trust) {
	for _, name := range s.usedVariables[from:] {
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

// readProgram reads a command from its program's name on.
func (s *script) readProgram(words []word, p place) {
	first := s.textOf(words[0])
	name := programName(first)
	// Many programs have a name that reads as random letters, so a short one with arguments stays.
	const longestProgram = 13
	isPlainProgram := len(words) > 1 && len(first) <= longestProgram && allOf(first, isLower)
	if !isPlainProgram {
		s.readName(words[0], p)
	} else if s.studying && !p.quoted {
		s.names.AddPublic(first)
	}
	isDeclaration := strings.HasPrefix(strings.TrimLeft(s.text[words[0].end:], " "), "()")
	if s.studying && (isDeclaration || (name == "function" && len(words) > 1)) {
		s.names.functions[programName(s.textOf(words[len(words)-1]))] = true
	}
	compares := first[0] == '$' && s.anyMatches(words, comparison)
	arguments := words[1:]
	before := len(s.usedVariables)
	switch {
	case s.startsBootstrap(first):
		p.trust = keepAll
	case (conditionCommands[name] || compares) && !s.traced:
		// A value that a condition compares is a name, such as "prod". A test for emptiness says nothing of the kind.
		if variable := psVariable.FindStringSubmatch(first); variable != nil {
			s.usedVariables = append(s.usedVariables, strings.ToLower(variable[1]))
		}
		s.readArguments(arguments, p.withAtLeast(keepNames))
		if s.studying && !s.anyMatches(arguments, emptinessTest) {
			s.trustVariables(before, keepNames)
		}
		return
	case namingCommands[name]:
		arguments = s.readLeadingNames(arguments, p, len(arguments))
	case name == "aws":
		const serviceAndAction = 2 // as in aws ssm get-parameter
		arguments = s.readLeadingNames(arguments, p, serviceAndAction)
	case printers[name]:
		p.prose = isProse(s.text[words[0].end:words[len(words)-1].end])
		s.hideAnswers(arguments)
	case s.names.passesArguments && (s.names.functions[name] || name == "set"):
		p = p.withAtLeast(keepNames)
	}
	s.readArguments(arguments, p)
}

// pipedTo matches "| program" or "| sudo program", and captures the program.
var pipedTo = regexp.MustCompile(`^[ \t]*\|\s*(?:sudo +(?:-\w+ +)*)?([\w./-]+)`)

// hideAnswers masks plain words that are piped to a program which may be asking for a password.
func (s *script) hideAnswers(printed []word) {
	if len(printed) == 0 {
		return
	}
	end := printed[len(printed)-1].end
	reader := pipedTo.FindStringSubmatch(s.text[end:min(len(s.text), end+searchDistance)])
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

// startsBootstrap says whether the word is a bootstrap program, or a variable that holds one.
func (s *script) startsBootstrap(text string) bool {
	name, isVariable := strings.CutPrefix(strings.Trim(text, `"`), "$")
	return isBootstrapProgram(text) || (isVariable && s.names.programs[strings.ToLower(strings.Trim(name, "{}"))])
}

// readLeadingNames reads the first words as names, but no more than most, and returns the rest. It ends early at a word
// that may be a secret, or may introduce one.
func (s *script) readLeadingNames(words []word, p place, most int) []word {
	for i, w := range words {
		text := s.textOf(w)
		isFlag := strings.HasPrefix(text, "-")
		takesSecret := isFlag && (strings.EqualFold(text, "-p") || nameStrength(text) != notSecret)
		isInput := strings.HasSuffix(strings.TrimRight(s.text[:w.start], " "), "<<<")
		if i == most || s.followsCredential(words[:i]) || takesSecret || isInput || (isFlag && most < len(words)) {
			return words[i:]
		}
		isFlagValue := i > 0 && strings.HasPrefix(s.textOf(words[i-1]), "--") && text[0] == '"'
		if isFlagValue || lex.Contains(text, "=", "://") {
			s.readWord(w, p)
		} else {
			s.readName(w, p)
		}
	}
	return nil
}

// readName reads the name of a program, a package or a file, which then stays wherever it occurs.
func (s *script) readName(w word, p place) {
	before := len(s.spans)
	s.readWord(w, p.withAtLeast(keepNames))
	if text := s.textOf(w); s.studying && !p.quoted && len(s.spans) == before && !strings.ContainsAny(text, " =:") {
		s.names.AddPublic(text)
	}
}

// readArguments reads words of which a flag or a key may say what the next one is.
func (s *script) readArguments(words []word, p place) {
	// next is the trust that the previous word, a flag or a key, gives to this one.
	next := keepPlain
	for i, w := range words {
		text := s.textOf(w)
		isFlag := strings.HasPrefix(text, "-")
		isKey := strings.HasSuffix(strings.TrimRight(text, `"'\`), ":") || strings.HasSuffix(text, "=")
		switch {
		case i > 0 && isCodeFlag(s.textOf(words[i-1])) && isQuoted(text):
			s.readCommands(w.start+1, w.end-1, place{trust: p.trust, quoted: true, depth: p.depth})
		case isFlag:
			s.readWord(w, p)
		case p.trust == keepNames && next == keepPlain && s.followsCredential(words[:i]):
			// A word after "password" loses the trust of its place.
			s.readWord(w, place{isData: true, quoted: p.quoted, verbatim: p.verbatim, depth: p.depth})
		case i+1 < len(words) && s.textOf(words[i+1]) == "=", isKey && isNameOnly(strings.TrimSuffix(text, ":")):
			s.readWord(w, p.withAtLeast(keepNames))
		case p.prose && isSpoken(text) && (i == 0 || !introducesValue(s.textOf(words[i-1]))):
			s.readWord(w, p.withAtLeast(keepNames))
		default:
			s.readWord(w, p.withAtLeast(next))
		}
		// Work out what this word says about the ones after it.
		switch {
		case s.startsBootstrap(text) && (i == 0 || !p.isData || lex.HasSuffix(text, ",")):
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

// followsCredential says whether the words end like "password" or "the key is", so that a secret may come next.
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

// isProse says whether a text reads as a sentence: at least two of its words, and a third of them, are common ones.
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

// introducesValue says whether a value may follow this word of a sentence, as after "token", "is" or "name:".
func introducesValue(text string) bool {
	word := strings.ToLower(strings.Trim(text, punctuation))
	return strings.HasSuffix(text, ":") || credentialWords[word] || word == "is" || word == "with" || text[0] == '-'
}
