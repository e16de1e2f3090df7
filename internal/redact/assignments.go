package redact

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// This file finds a secret by the name that it is given to, as in TOKEN=x, password: x or --api-key x. It works on any
// text, so it tells the syntax from the punctuation around the name. A name's strength says how surely it holds a
// secret. The add methods record a secret's place in the finder, which masks it later. An argument called before is the
// part of the line before the name.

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
	// A password may itself read like a secret's name. Skip a name that is the end of the secret that was just found.
	if last := len(f.spans) - 1; last >= 0 && f.spans[last].start <= offset && end == f.spans[last].end {
		return end
	}
	if s := nameStrength(f.text[start:end]); s != notSecret {
		f.findValueOf(start, end, s)
	}
	return end
}

// mayHaveValue says whether a value may follow the name between start and end. A log mentions tokens and secrets on
// many lines, and this quick test spares most of them the slower ones.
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
	return isFlag || valueFieldLength(rest) > 0 || isSetter(f.text[max(0, start-searchDistance):start])
}

// valueField matches the text between a name and its secret in {"name": "TOKEN", "value": "x"}, in
// ParameterKey=TOKEN,ParameterValue=x and in --name TOKEN --value x.
var valueField = regexp.MustCompile(`^(?i)[\\"',\s]+(?:(?:parameter)?value[\\"']*\s*[:=]|--?value[ =])[ \t]*`)

// findValueOf records the value of the secret's name between start and end. The punctuation around the
// name shows the syntax, and so where the value is.
func (f *finder) findValueOf(start, end int, s strength) {
	name := f.text[start:end]
	before := f.lineBefore(start)
	after := f.lineAfter(end)
	afterQuotes := strings.TrimLeft(after, `"'\]`)
	operator := strings.TrimLeft(afterQuotes, " \t")
	operatorAt := end + len(after) - len(operator)

	isFlag := name[0] == '-'
	quoted := len(afterQuotes) < len(after)
	spaced := len(operator) < len(afterQuotes)
	switch {
	case strings.HasSuffix(before, "${"): // ${TOKEN:-x}
		if lex.HasPrefix(after, ":-", ":=") {
			value, _, _ := strings.Cut(after[len(":-"):], "}")
			valueStart := end + len(":-")
			f.addValue(valueStart, valueStart+len(value), s)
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
		if value, _, closed := strings.Cut(f.window(end+1, 4*searchDistance), "</"+name); closed {
			f.addElement(end+1, value, s)
		}
	case strings.HasPrefix(operator, ",") && quoted && (isFlag || lex.HasSuffix(before, `("`, `('`)):
		f.addWord(f.skipBlanks(operatorAt+1), noTextBefore, s) // ["--token", "x"], SetEnvironmentVariable("TOKEN", "x")
	case isFlag && spaced && !quoted && (before == "" || lex.HasSuffix(before, " ", "\t", `"`, "'")): // --token x
		next := f.skipContinuation(operatorAt)
		if !lex.HasPrefix(f.text[next:], "-", "|", ">", "<", "&", "#") {
			f.addWord(next, before, s)
		}
	default:
		if length := valueFieldLength(f.text[end:min(len(f.text), end+maxGap)]); length > 0 {
			f.addWord(end+length, noTextBefore, s)
		} else if spaced && isSetter(f.text[max(0, start-searchDistance):start]) {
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

// isSetter says whether the line so far is a command that takes a name, a space and a value, as "aws configure set" and
// "setx" do.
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

// addElement records the text of an XML element, or that of the Value element inside it.
func (f *finder) addElement(at int, content string, s strength) {
	if outer, inner, nested := strings.Cut(content, "<Value>"); nested {
		at += len(outer) + len("<Value>")
		content, _, _ = strings.Cut(inner, "</")
	}
	f.addValue(at, at+len(content), s)
}

// findAssigned records the value after an equals sign, which ends at the offset at. spaced says that there is a space
// before the sign, as in TOML or PowerShell and never in a shell.
func (f *finder) findAssigned(at int, before string, spaced bool, s strength) {
	start := f.skipBlanks(at)
	value := f.lineAfter(start)
	isVariable := lex.HasSuffix(strings.ToLower(before), "$", "$env:", "$global:", "$script:")
	switch {
	case spaced && !isVariable && f.isDollarPassword(value):
		// The secret is what stands between the quotes.
		f.addLiteral(start+1, start+len(dollarWord.FindString(value))-1, s)
	case lex.HasPrefix(value, `"`, "'", `\"`, `@"`, "@'") && (start == at || spaced || isVariable):
		f.addWord(start, before, s)
	case isVariable && (value == "" || !lex.IsDigit(value[0])):
		// To PowerShell, a bare word here is a command.
		f.noteVariable(value, s)
	case start == at:
		f.addWord(start, before, s)
	case spaced && strings.HasPrefix(value, `["`):
		f.addWord(start+1, noTextBefore, s)
	case spaced && opensCollection.MatchString(value):
		// Its strings are judged one by one, as a mask in place of the whole would not parse.
	case spaced:
		startsLine := strings.TrimSpace(before) == ""
		f.addPlain(start, s, startsLine) // only then may the value have spaces
	}
}

var (
	// dollarWord matches a quoted word that looks like a variable, such as "$uperSecret".
	dollarWord = regexp.MustCompile(`^"\$[a-z]+[A-Z]\w*"`)
	// opensCollection matches the start of a list or a table, such as [{ or { key = 1.
	opensCollection = regexp.MustCompile(`^(?:\[\s*(?:[{'"\]#]|$)|\{\s*(?:["'}]|[\w.-]+\s*=|$))`)
)

// isDollarPassword tells "$uperSecret" in TOML from a variable, which would be set somewhere.
func (f *finder) isDollarPassword(value string) bool {
	word := dollarWord.FindString(value[:min(len(value), 64)])
	return word != "" && strings.Count(f.window(0, len(f.text)), strings.Trim(word, `"$`)) == 1
}

// findField records the value after a colon: in YAML, JSON, a header, or the prose of a log. The colon ends at the
// offset at.
func (f *finder) findField(nameStart, at int, quotedName bool, s strength) {
	before := f.lineBefore(nameStart)
	start := f.skipBlanks(at)
	value := f.lineAfter(start)
	startsLine := strings.Trim(before, " \t-#\"'") == ""
	switch {
	case startsLine && f.underLabels(nameStart):
		// A node's labels are no secrets, and the rules must be able to read them.
	case startsLine && blockHeader.MatchString(value):
		f.addBlock(start+len(value), len(before), s.kind())
	case lex.HasPrefix(value, `"`, "'", `\"`) && (quotedName || startsLine || !insideQuotes(before, value[0])):
		f.addWord(start, noTextBefore, s)
	case quotedName && lex.HasPrefix(value, `["`):
		f.addWord(start+1, noTextBefore, s)
	case value == "" && startsLine && s >= likelySecret:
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
	if s == certainlySecret {
		return key != "passwd:" // passwd(1) starts its messages so
	}
	return s == likelySecret && len(splitWords(key)) > 1
}

// addNextLine records a lone word that YAML or JSON has on the line below its key. indent is the key's column.
func (f *finder) addNextLine(at, indent int, s strength) {
	_, below, _ := strings.Cut(f.window(at, 256), "\n")
	line, _, _ := strings.Cut(below, "\n")
	word := strings.TrimSpace(line)
	depth := len(line) - len(strings.TrimLeft(line, " \t"))
	isLoneWord := word != "" && !strings.ContainsAny(word, " :{[")
	if depth > indent && isLoneWord {
		f.addWord(at+strings.IndexByte(f.text[at:], '\n')+1+depth, noTextBefore, s)
	}
}

// addInProse records the word after "token:" in the middle of a line. That may as well be the next word of a message,
// so there must be some other sign that it is a secret.
func (f *finder) addInProse(start int, before string, s strength) {
	line := f.lineAfter(start)
	word := line[:bareLength(line, before)]
	rest := strings.TrimSpace(line[len(word):])
	if strings.HasSuffix(word, ":") {
		return // a chain of errors, as in "reading token: open: no such file"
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
	hasTwoSigns := (isField && hasSymbol) || (s == certainlySecret && (isField || hasSymbol))
	if isHeader || isPrinted || inSedScript || hasTwoSigns || looksRandom(word) {
		f.addValue(start, start+len(word), s)
	}
}

// addPlain records an unquoted value that runs to the end of the line or to a comment.
func (f *finder) addPlain(start int, s strength, mayHaveSpaces bool) {
	value, _, _ := strings.Cut(f.lineAfter(start), " #")
	value = strings.TrimRight(value, " \t")
	if word, _, spaced := strings.Cut(value, " "); spaced && !mayHaveSpaces {
		if !looksRandom(word) {
			return
		}
		value = word
	}
	if insideQuotes(f.lineBefore(start), '"') || insideQuotes(f.lineBefore(start), '\'') {
		value = value[:bareLength(value, f.lineBefore(start))]
	} else if lex.HasSuffix(value, `"`, "'") && strings.Count(value, value[len(value)-1:]) == 1 {
		value = value[:len(value)-1] // it closes a string that began on an earlier line
	}
	if !functionCall.MatchString(value) {
		f.addValue(start, start+len(value), s)
	}
}

var (
	// blockHeader matches the | or > that starts a YAML value of several lines.
	blockHeader = regexp.MustCompile(`^(?:!!binary +)?[|>][-+0-9]{0,2}[ \t]*$`)
	// functionCall matches code that computes a value, such as get_token(), env["TOKEN"] or !Ref Token.
	functionCall = regexp.MustCompile(`^[a-z_][a-zA-Z_.0-9]*[(\[].*[)\]]$|^!(?:Ref|Sub|GetAtt)\b`)
)

// addBlock records the lines after the offset that are indented further than their key.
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
		if !isExpression(value, outsideSingleQuotes) && !strings.HasPrefix(value, "-----") {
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
