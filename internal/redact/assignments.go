package redact

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// maxName bounds a name's length, and maxGap the text between a name and its value.
const maxName, maxGap = 128, 128

func isNameByte(b byte) bool { return lex.IsAlnum(b) || b == '_' || b == '-' || b == '.' }

// findNamed looks at the name around the offset and, if it is a secret's, at the value that it is
// given. It returns the name's end.
func (f *finder) findNamed(offset int) int {
	start := offset
	end := offset + prefixLength(f.text[offset:], isNameByte)
	for start > 0 && isNameByte(f.text[start-1]) {
		start--
	}
	if start > 0 && start < offset && lex.HasPrefix(f.text[start-1:], `\n`, `\r`, `\t`) {
		start++ // the letter of an escape such as \n
	}
	if end-start > maxName || !f.mayHaveValue(start, end) {
		return end
	}
	// A password may itself read like a secret's name.
	if last := len(f.spans) - 1; last >= 0 && f.spans[last].start <= offset && end == f.spans[last].end {
		return end
	}
	if s := nameStrength(f.text[start:end]); s != harmless {
		f.findValueOf(start, end, s)
	}
	return end
}

// mayHaveValue is a quick test that spares most mentions of a token or secret in a log the rest.
func (f *finder) mayHaveValue(start, end int) bool {
	rest := f.text[end:min(len(f.text), end+maxGap)]
	gap := prefixLength(rest, func(b byte) bool { return b <= ' ' || b == '"' || b == '\'' || b == '\\' || b == ']' })
	if gap < len(rest) && isOneOf(rest[gap], "=:,>") {
		return true
	}
	if gap == 0 {
		return false
	}
	isFlag := f.text[start] == '-'
	return isFlag || valueFieldLength(rest) > 0 || isSetter(f.text[max(0, start-reach):start])
}

var valueField = regexp.MustCompile(`^(?i)[\\"',\s]+(?:(?:parameter)?value[\\"']*\s*[:=]|--?value[ =])[ \t]*`)

// findValueOf takes the value of the secret's name between start and end. The marks around the name
// show the syntax, and so where the value is.
func (f *finder) findValueOf(start, end int, s strength) {
	name := f.text[start:end]
	before := f.before(start)
	after := f.after(end)
	afterQuotes := strings.TrimLeft(after, `"'\]`)
	operator := strings.TrimLeft(afterQuotes, " \t")
	operatorAt := end + len(after) - len(operator)

	isFlag := name[0] == '-'
	quoted := len(afterQuotes) < len(after)
	spaced := len(operator) < len(afterQuotes)
	switch {
	case strings.HasSuffix(before, "${"): // ${TOKEN:-x}
		if lex.HasPrefix(after, ":-", ":=") {
			value, _, _ := strings.Cut(after[2:], "}")
			f.addValue(end+2, end+2+len(value), s)
		}
	case lex.HasPrefix(operator, "==", "::"):
		// A comparison or a scope gives no value.
	case lex.HasPrefix(operator, "=", ":="): // TOKEN=x, token => x
		if !f.isLabel(start, before) {
			operatorLength := len(operator) - len(strings.TrimLeft(operator[1:], "=>"))
			f.findAssigned(operatorAt+operatorLength, before, spaced, s)
		}
	case strings.HasPrefix(operator, ":"):
		if isFlag || strings.HasSuffix(before, " /") { // -Password:x, /password:x
			f.addWord(operatorAt+1, before, s)
		} else if !continuesPathOrVariable(before) { // token: x
			f.findField(start, operatorAt+1, quoted, s)
		}
	case strings.HasPrefix(after, ">") && strings.HasSuffix(before, "<"): // <Password>x</Password>
		if value, _, closed := strings.Cut(f.window(end+1, 4*reach), "</"+name); closed {
			f.addElement(end+1, value, s)
		}
	case strings.HasPrefix(operator, ",") && quoted && (isFlag || lex.HasSuffix(before, `("`, `('`)):
		f.addWord(f.skipBlanks(operatorAt+1), "", s) // ["--token", "x"], SetEnvironmentVariable("TOKEN", "x")
	case isFlag && spaced && !quoted && (before == "" || lex.HasSuffix(before, " ", "\t", `"`, "'")): // --token x
		next := f.skipContinuation(operatorAt)
		if !lex.HasPrefix(f.text[next:], "-", "|", ">", "<", "&", "#") {
			f.addWord(next, before, s)
		}
	default:
		if length := valueFieldLength(f.text[end:min(len(f.text), end+maxGap)]); length > 0 {
			f.addWord(end+length, "", s)
		} else if spaced && isSetter(f.text[max(0, start-reach):start]) {
			f.addWord(operatorAt, before, s)
		}
	}
}

// continuesPathOrVariable says whether a name after this text is the last part of a path, or a $variable.
func continuesPathOrVariable(before string) bool {
	inSedScript := lex.HasSuffix(before, "*/", ":/") // s/token:.*/token: x/
	return lex.HasSuffix(before, "/", "$") && !inSedScript
}

// valueFieldLength measures what leads from a name that is itself a value to the secret:
// name: X, value: Y, or -Name X -Value Y.
func valueFieldLength(text string) int {
	// Logs say "token" and "secret" on many lines, so the pattern is kept from most.
	next := text[prefixLength(text, func(b byte) bool { return !lex.IsAlnum(b) }):]
	if !lex.HasPrefix(next, "value", "Value", "ParameterValue") {
		return 0
	}
	return len(valueField.FindString(text))
}

// isSetter says whether the line so far is a command that takes a name, a space and a value.
func isSetter(before string) bool {
	if !strings.HasSuffix(before, " ") {
		return false
	}
	before = strings.TrimRight(before, " ")
	if lex.HasSuffix(before, "configure set", "config set", "setx", "SETX", "setx /M", "setx /m", "setenv", "ENV") {
		return true
	}
	// In .netrc: machine HOST login USER password SECRET
	beforeUser := before[:max(0, strings.LastIndexByte(before, ' '))]
	return strings.HasSuffix(beforeUser, "login") && strings.Contains(beforeUser, "machine ")
}

// addElement takes the text of an XML element, or that of the Value element inside it.
func (f *finder) addElement(at int, content string, s strength) {
	if outer, inner, nested := strings.Cut(content, "<Value>"); nested {
		at += len(outer) + len("<Value>")
		content, _, _ = strings.Cut(inner, "</")
	}
	f.addValue(at, at+len(content), s)
}

// findAssigned takes the value after an equals sign.
func (f *finder) findAssigned(at int, before string, spaced bool, s strength) {
	start := f.skipBlanks(at)
	value := f.after(start)
	isVariable := lex.HasSuffix(strings.ToLower(before), "$", "$env:", "$global:", "$script:")
	switch {
	case spaced && !isVariable && f.isDollarPassword(value):
		f.addLiteral(start+1, start+len(dollarWord.FindString(value))-1, s)
	case lex.HasPrefix(value, `"`, "'", `\"`, `@"`, "@'") && (start == at || spaced || isVariable):
		f.addWord(start, before, s)
	case isVariable && (value == "" || !lex.IsDigit(value[0])):
		// To PowerShell, a bare word here is a command.
		f.noteVariable(value, s)
	case start == at:
		f.addWord(start, before, s)
	case spaced && strings.HasPrefix(value, `["`):
		f.addWord(start+1, "", s)
	case spaced && opensCollection.MatchString(value):
		// Its strings are judged one by one, as a mask in place of the whole would not parse.
	case spaced:
		f.addPlain(start, s, strings.TrimSpace(before) == "")
	}
}

var (
	dollarWord      = regexp.MustCompile(`^"\$[a-z]+[A-Z]\w*"`)
	opensCollection = regexp.MustCompile(`^(?:\[\s*(?:[{'"\]#]|$)|\{\s*(?:["'}]|[\w.-]+\s*=|$))`)
)

// isDollarPassword tells "$uperSecret" in TOML from a variable, which would be set somewhere.
func (f *finder) isDollarPassword(value string) bool {
	word := dollarWord.FindString(value[:min(len(value), 64)])
	return word != "" && strings.Count(f.window(0, len(f.text)), strings.Trim(word, `"$`)) == 1
}

// findField takes the value after a colon: in YAML, JSON, a header, or the prose of a log.
func (f *finder) findField(nameStart, at int, quotedName bool, s strength) {
	before := f.before(nameStart)
	start := f.skipBlanks(at)
	value := f.after(start)
	startsLine := strings.Trim(before, " \t-#\"'") == ""
	switch {
	case startsLine && f.underLabels(nameStart):
		// Rules must read labels.
	case startsLine && blockHeader.MatchString(value):
		f.addBlock(start+len(value), len(before), s.kind())
	case lex.HasPrefix(value, `"`, "'", `\"`) && (quotedName || startsLine || !insideQuotes(before, value[0])):
		f.addWord(start, "", s)
	case quotedName && lex.HasPrefix(value, `["`):
		f.addWord(start+1, "", s)
	case value == "" && startsLine && s >= likely:
		f.addNextLine(start, len(before), s)
	case value == "" || lex.HasPrefix(value, "{", "[", "#", "("):
		// There is no value, or it is a collection or a comment.
	case startsLine && start > at:
		f.addPlain(start, s, mayHoldPhrase(f.text[nameStart:at], s))
	default:
		f.addInProse(start, before, s)
	}
}

// mayHoldPhrase says whether several words after this "name:" are a secret, and not a program's message.
func mayHoldPhrase(key string, s strength) bool {
	if s == certain {
		return key != "passwd:" // passwd(1) starts its messages so
	}
	return s == likely && len(splitWords(key)) > 1
}

// addNextLine takes a lone word that YAML or JSON has on the line below its key.
func (f *finder) addNextLine(at, indent int, s strength) {
	_, below, _ := strings.Cut(f.window(at, 256), "\n")
	line, _, _ := strings.Cut(below, "\n")
	word := strings.TrimSpace(line)
	depth := len(line) - len(strings.TrimLeft(line, " \t"))
	isLoneWord := word != "" && !strings.ContainsAny(word, " :{[")
	if depth > indent && isLoneWord {
		f.addWord(at+strings.IndexByte(f.text[at:], '\n')+1+depth, "", s)
	}
}

// addInProse takes a word after "token:" in the middle of a line, unless it goes on with a message.
func (f *finder) addInProse(start int, before string, s strength) {
	line := f.after(start)
	word := line[:bareLength(line, before)]
	rest := strings.TrimSpace(line[len(word):])
	if strings.HasSuffix(word, ":") {
		return // a wrapped error
	}
	opensField := lex.HasSuffix(strings.TrimRight(before, " "), ":", "]", "{", ",", `"`, "'", `\n`)
	closesField := rest == "" || isOneOf(rest[0], `"',}\`)
	isField := opensField && closesField
	hasSymbol := strings.ContainsAny(word, "0123456789!@#%^&*_+") && len(word) >= 6
	isHeader := lex.HasSuffix(strings.TrimRight(before, `"'`), "-H ", "--header ", "--header=")
	isPrinted := isField && len(before) < 256 && lex.Contains(before, "echo ", "printf ")
	inSedScript := strings.HasSuffix(before, "/")
	if inSedScript {
		word = strings.TrimSuffix(strings.TrimSuffix(word, "/g"), "/")
	}
	hasTwoSigns := (isField && hasSymbol) || (s == certain && (isField || hasSymbol))
	if isHeader || isPrinted || inSedScript || hasTwoSigns || looksRandom(word) {
		f.addValue(start, start+len(word), s)
	}
}

// addPlain takes an unquoted value that runs to the end of the line or to a comment.
func (f *finder) addPlain(start int, s strength, mayHaveSpaces bool) {
	value, _, _ := strings.Cut(f.after(start), " #")
	value = strings.TrimRight(value, " \t")
	if word, _, spaced := strings.Cut(value, " "); spaced && !mayHaveSpaces {
		if !looksRandom(word) {
			return
		}
		value = word
	}
	if insideQuotes(f.before(start), '"') || insideQuotes(f.before(start), '\'') {
		value = value[:bareLength(value, f.before(start))]
	} else if lex.HasSuffix(value, `"`, "'") && strings.Count(value, value[len(value)-1:]) == 1 {
		value = value[:len(value)-1] // it closes a string that began on an earlier line
	}
	if !functionCall.MatchString(value) {
		f.addValue(start, start+len(value), s)
	}
}

var (
	blockHeader  = regexp.MustCompile(`^(?:!!binary +)?[|>][-+0-9]{0,2}[ \t]*$`)
	functionCall = regexp.MustCompile(`^[a-z_][a-zA-Z_.0-9]*[(\[].*[)\]]$|^!(?:Ref|Sub|GetAtt)\b`)
)

// addBlock takes the lines after the offset that are indented further than their key.
func (f *finder) addBlock(offset, indent int, kind Kind) {
	end := offset
	for line := range strings.Lines(f.text[offset:]) {
		f.work += len(line)
		body := strings.TrimLeft(line, " \t")
		value := strings.TrimSpace(body)
		if value != "" && len(line)-len(body) <= indent {
			break
		}
		start := end + len(line) - len(body)
		if !isExpression(value, false) && !strings.HasPrefix(value, "-----") {
			f.add(start, start+len(value), kind)
		}
		end += len(line)
	}
}

func (f *finder) skipBlanks(at int) int {
	return at + prefixLength(f.text[at:], func(b byte) bool { return b == ' ' || b == '\t' })
}

// continuations are the escaped line ends of shell and of PowerShell.
var continuations = []string{"\\\n", "`\n", "\\\r\n", "`\r\n"}

// skipContinuation steps over a backslash or backtick that ends the line.
func (f *finder) skipContinuation(at int) int {
	for _, continuation := range continuations {
		if strings.HasPrefix(f.text[at:], continuation) {
			return f.skipBlanks(at + len(continuation))
		}
	}
	return at
}
