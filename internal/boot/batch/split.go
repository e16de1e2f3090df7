package batch

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
)

// nextLine takes a line, with those that a caret outside quotes joins to it.
func nextLine(script trace.Text) (line, rest trace.Text) {
	var parts []trace.Text
	for {
		line, script, _ = script.Cut("\n")
		line = line.TrimRight("\r")
		s := line.String()
		carets := len(s) - len(strings.TrimRight(s, "^"))
		if carets%2 == 0 || strings.Count(s, `"`)%2 == 1 {
			return trace.Concat(append(parts, line)...).TrimLeft(" \t"), script
		}
		parts = append(parts, line.Slice(0, len(s)-1))
	}
}

// firstWord is a command's name in lower case.
func firstWord(text trace.Text) string {
	word := strings.TrimLeft(text.String(), " \t@")
	if end := strings.IndexAny(word, " \t"); end >= 0 {
		word = word[:end]
	}
	return strings.ToLower(word)
}

// command is one command of a line, without its carets and redirections.
type command struct {
	text trace.Text
	// target holds the redirections.
	target string
	// onFailure says that it follows ||.
	onFailure bool
}

var redirection = regexp.MustCompile(`^(?:>>?|<)(?:&\d|\s*(?:"[^"]*"|[^\s&|<>]+))?`)

// split cuts a line at &, &&, | and || outside quotes. A command before && is taken to succeed.
func split(line trace.Text) (commands []command) {
	s := line.String()
	var current command
	var parts []trace.Text
	start := 0
	quoted := false
	for i := 0; i <= len(s); i++ {
		switch {
		case i == len(s), !quoted && (s[i] == '&' || s[i] == '|'):
			current.text = trace.Concat(append(parts, line.Slice(start, i))...)
			commands = append(commands, current)
			parts = nil
			current = command{onFailure: strings.HasPrefix(s[i:], "||")}
			if i+1 < len(s) && s[i+1] == s[i] {
				i++
			}
			start = i + 1
		case s[i] == '"':
			quoted = !quoted
		case quoted:
		case s[i] == '^' && i+1 < len(s):
			parts = append(parts, line.Slice(start, i))
			start = i + 1
			i++
		case s[i] == '>' || s[i] == '<':
			end := i
			if i >= 2 && s[i-2] == ' ' && '0' <= s[i-1] && s[i-1] <= '9' {
				end-- // the stream's number
			}
			target := redirection.FindString(s[i:])
			parts = append(parts, line.Slice(start, end))
			start = i + len(target)
			current.target = target
			i = start - 1
		}
	}
	return commands
}

// arguments splits a command line as a Windows program does. Backslashes are special only before
// a double quote, and single quotes never are.
func arguments(line trace.Text) (args []trace.Arg) {
	s := line.String()
	var parts []trace.Text
	var arg trace.Arg
	first := -1
	quoted := false
	for i := 0; i <= len(s); {
		if i == len(s) || !quoted && (s[i] == ' ' || s[i] == '\t') {
			if first >= 0 {
				arg.Text = trace.Concat(parts...)
				arg.At = line.Between(first, i)
				args = append(args, arg)
			}
			parts = nil
			arg = trace.Arg{}
			first = -1
			i++
			continue
		}
		if first < 0 {
			first = i
		}
		slashes := len(s[i:]) - len(strings.TrimLeft(s[i:], `\`))
		switch beforeQuote := strings.HasPrefix(s[i+slashes:], `"`); {
		case slashes > 0 && beforeQuote:
			// Each pair stands for one, and an odd one makes the quote plain.
			end := i + slashes + slashes%2
			parts = append(parts, line.Slice(end-slashes/2-slashes%2, end))
			i = end
		case quoted && strings.HasPrefix(s[i:], `""`):
			parts = append(parts, line.Slice(i, i+1))
			i = i + 2
		case beforeQuote:
			quoted = !quoted
			i = i + 1
		default:
			end := i + max(slashes, 1)
			for end < len(s) && !strings.ContainsRune(" \t\"\\", rune(s[end])) {
				end++
			}
			arg.Loose = arg.Loose || !quoted && strings.Contains(s[i:end], trace.Unknown)
			parts = append(parts, line.Slice(i, end))
			i = end
		}
	}
	return args
}
