package redact

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// This file finds where the value of a secret's name ends, in quotes or without them, and records it in the finder. It
// leaves a value such as $TOKEN or $(cat file), which only refers to a secret. The argument s says how surely the name
// holds a secret.

// quotings are the ways to write a string, longest opening first.
var quotings = []struct {
	open, close string
	multiline   bool
}{
	{`'\''`, `'\''`, false}, // in a set -x trace
	{`\\\"`, `\\\"`, false},
	{`"""`, `"""`, true},
	{`'''`, `'''`, true},
	{`@"`, "\n\"@", true},
	{`@'`, "\n'@", true},
	{`\"`, `\"`, false},
	{"`\"", "`\"", false},
	{`$'`, `'`, false},
	{`"`, `"`, false},
	{`'`, `'`, false},
	{"“", "”", false},
	{"‘", "’", false},
}

// noTextBefore is addWord's argument before, for a value whose end does not depend on the start of its line.
const noTextBefore = ""

// addWord records the quoted string or bare word at the offset. before is the line up to the value's name. It shows
// whether the value is inside an outer string, or in the query of a URL.
func (f *finder) addWord(at int, before string, s strength) {
	line := f.lineAfter(at)
	if len(line) > 2 && line[:2] == `""` && lex.IsAlnum(line[2]) { // doubled, inside a CSV field
		value, _, _ := strings.Cut(line[2:], `""`)
		f.addValue(at+2, at+2+len(value), s)
		return
	}
	for _, q := range quotings {
		if !strings.HasPrefix(line, q.open) {
			continue
		}
		start := at + len(q.open)
		rest := line[len(q.open):]
		if q.multiline {
			rest = f.window(start, 16*searchDistance)
		}
		length, closed := quotedLength(rest, q.close)
		// In echo "password=" the quote ends a string, and does not start one.
		endsOuterString := len(q.open) == 1 && insideQuotes(before, q.open[0]) &&
			(rest == "" || isOneOf(rest[0], " $;)|>,"))
		switch {
		case endsOuterString, q.multiline && !closed:
			// No string starts here.
		case q.close == "'" && !isExpression(rest[:length], inSingleQuotes):
			f.addLiteral(start, start+length, s)
		default:
			f.addValue(start, start+length, s)
		}
		return
	}
	if lex.HasPrefix(line, "$(", "${", "`", "(", "{{", "<", "@(", "@{") {
		f.addExpression(at, line, s)
		return
	}
	f.addValue(at, at+bareLength(line, before), s)
}

// quotedLength finds the closing quote, past those that are escaped. The text starts after the opening quote.
func quotedLength(text, quote string) (length int, closed bool) {
	for i := 0; i < len(text); i++ {
		rest := text[i:]
		switch {
		case quote == "'" && strings.HasPrefix(rest, `'\''`):
			i += len(`'\''`) - 1
		case quote == "'" && strings.HasPrefix(rest, `'"'"'`):
			i += len(`'"'"'`) - 1
		case quote == "'" && len(rest) > 2 && rest[:2] == "''" && lex.IsAlnum(rest[2]):
			i++ // PowerShell doubles a quote to escape it
		case strings.HasPrefix(rest, quote):
			return i, true
		case quote == `"` && lex.HasPrefix(rest, `\"`, `\\`, "`\"") && strings.Contains(rest[2:], `"`):
			i++
		}
	}
	return len(text), false
}

func insideQuotes(before string, quote byte) bool {
	return strings.Count(before, string(quote))%2 == 1
}

// bareLength measures an unquoted value. Passwords hold punctuation, so a ; or the like ends the value only
// where what follows reads as more of the command, list or URL.
func bareLength(line, before string) int {
	inQuery := lex.HasSuffix(before, "?", "&", "&amp;")
	end := 0
	for ; end < len(line); end++ {
		b := line[end]
		rest := line[end+1:]
		if b == '\\' && rest != "" && !isOneOf(rest[0], `nr"`) {
			end++ // an escaped character is part of the value
		} else if (inQuery && b == '&') || endsBareValue(b, rest, before) {
			break
		}
	}
	return len(trimStrayBrackets(line[:end]))
}

// endsBareValue says whether the byte, which rest follows, ends an unquoted value. before is the
// line up to the value's name.
func endsBareValue(b byte, rest, before string) bool {
	switch b {
	case '"', '\'', '`':
		return true
	case '\\':
		return rest == "" || rest[0] == '"' || insideQuotes(before, '"') || insideQuotes(before, '\'')
	case ';', '&', '|', ',', '<', '>':
		return continuesCommand(b, rest)
	}
	return b <= ' '
}

// trimStrayBrackets drops the closing brackets at the end that the value did not open.
func trimStrayBrackets(value string) string {
	const opening, closing = "([{", ")]}"
	for value != "" {
		kind := strings.IndexByte(closing, value[len(value)-1])
		if kind < 0 || isOneOf(opening[kind], value) {
			break
		}
		value = value[:len(value)-1]
	}
	return value
}

// continuesCommand says whether the text after a character such as ; or & reads as a command, a path or another
// setting. mark is that character.
func continuesCommand(mark byte, rest string) bool {
	word, _, more := strings.Cut(rest[:min(len(rest), 64)], " ")
	if word == "" || word[0] == mark || word[0] == '/' || word[0] == '"' {
		return true
	}
	nameLength := prefixLength(word, isNameByte)
	isSetting := nameLength < len(word)-1 && word[nameLength] == '='
	isProgram := more && allOf(word, isLower)
	return isSetting || isProgram
}

const (
	// placeholder matches what a template or a shell fills in, such as ${name}, {{ name }}, <name>, %NAME% or $NAME.
	placeholder = `\\?\$+\{[^}]*\}|\$\(.*\)|\{\{.*\}\}|%\{.*\}|<%.*%>|<[A-Za-z_ -]+>|` +
		`%[A-Za-z_]\w*%|@@?[A-Z_]+@@?|__[A-Z_]+__|%s|\\?\$[A-Z_][A-Z0-9_]*|\$\d`
	// variable matches $name, $env:Name, $name.Property or a command in backticks.
	variable = `\\?\$(?:(?i:env|script|global):\w+|[A-Za-z_]+(?:64|\d)?(?:\.[A-Za-z]+(?:\(\))?)*)|` + "`.*`"
)

var (
	// These two match a whole value that has only such parts, with at most one separator after each.
	placeholders = regexp.MustCompile(`^(?:(?:` + placeholder + `)[:/ ._-]?)+$`)
	expressions  = regexp.MustCompile(`^(?:(?:` + placeholder + `|` + variable + `)[:/ ._-]?)+$`)
	// passwordHash matches the start of a hash such as $6$salt$..., which looks like a row of variables.
	passwordHash = regexp.MustCompile(`^\$(?:\d[a-z]?|y|apr1)\$[^$]+\$`)
	// variableName matches $name or ${name}, and captures the name.
	variableName = regexp.MustCompile(`^\$\{?(\w+)\}?(?:\s|$)`)
	// echoed matches the start of $(echo WORD) or $(printf %s WORD), up to the word.
	echoed = regexp.MustCompile("^(?:\\$\\(|`)\\s*(?:echo(?: -n)?|printf(?: '?%s'?)?) +")
)

// The values of isExpression's argument singleQuoted.
const (
	inSingleQuotes      = true
	outsideSingleQuotes = false
)

// isExpression says whether a value holds no literal. Inside single quotes $word is one.
func isExpression(value string, singleQuoted bool) bool {
	if value == "" || strings.IndexByte("$\\{%<@_`", value[0]) < 0 || passwordHash.MatchString(value) {
		return false
	}
	if singleQuoted {
		return placeholders.MatchString(value)
	}
	return expressions.MatchString(value)
}

// addValue records a value that may be an expression.
func (f *finder) addValue(start, end int, s strength) {
	value := f.text[start:end]
	if isExpression(value, outsideSingleQuotes) || lex.HasPrefix(value, "$(", "${", "{{") {
		f.addExpression(start, value, s)
		return
	}
	// If the value goes on with an expression, only the literal before that can be a secret.
	for _, opening := range []string{"$(", "${"} {
		if literal, _, found := strings.Cut(value, opening); found {
			if len(literal) < 8 {
				return // a prefix such as "Bearer " or "user:"
			}
			value = literal
		}
	}
	f.addLiteral(start, start+len(value), s)
}

// addExpression leaves an expression, but for a literal that it only prints or decodes.
func (f *finder) addExpression(start int, text string, s strength) {
	f.noteVariable(text, s)
	match := echoed.FindStringIndex(text)
	if match != nil && s >= likelySecret && !lex.HasPrefix(text[match[1]:], "$", `"$`, "`") {
		f.addWord(start+match[1], noTextBefore, s)
	}
}

// addLiteral records a literal, if it may be a secret. In "Bearer abc", only the word after the scheme is one.
func (f *finder) addLiteral(start, end int, s strength) {
	value := f.text[start:end]
	if scheme, credentials, found := strings.Cut(value, " "); found && authSchemes[strings.ToLower(scheme)] {
		if isExpression(credentials, outsideSingleQuotes) {
			return
		}
		start += len(scheme) + 1
		value = credentials
		s = likelySecret
	}
	if isSecretValue(value, s) && !strings.HasPrefix(strings.TrimSpace(value), "-----BEGIN") {
		f.add(start, end, s.kind())
	}
}

var authSchemes = lex.Set("basic bearer token")

// noteVariable records that a variable is used as a secret, whatever its own name says.
func (f *finder) noteVariable(expression string, s strength) {
	match := variableName.FindStringSubmatch(expression)
	if match == nil || s < likelySecret {
		return
	}
	if words := splitWords(match[1]); len(words) == 0 || descriptors[words[len(words)-1]] || words[0] == "cluster" {
		return
	}
	if f.variables == nil {
		f.variables = map[string]bool{}
	}
	f.variables[match[1]] = true
}

// findVariables records the literals that are assigned to the variables that noteVariable has noted.
func (f *finder) findVariables() {
	for at := 0; len(f.variables) > 0 && at < len(f.text); at++ {
		end := at + prefixLength(f.text[at:], func(b byte) bool { return lex.IsAlnum(b) || b == '_' })
		equals := f.skipBlanks(end)
		if end > at && f.variables[f.text[at:end]] && strings.HasPrefix(f.text[equals:], "=") {
			if f.overWorkLimit() {
				f.maskRest(at)
				return
			}
			f.findAssigned(equals+1, f.lineBefore(at), equals > end, certainlySecret)
		}
		at = end
	}
}
