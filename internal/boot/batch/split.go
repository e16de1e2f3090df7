package batch

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// This file splits a script into lines, a line into commands, and a command into arguments. The pieces are cut from a
// [trace.Text], so each keeps its place in the user data.

// nextLine returns the first line of a script, and the rest. A caret at the end, outside quotes, continues a line.
func nextLine(script trace.Text) (line, rest trace.Text) {
	var parts []trace.Text
	rest = script
	for {
		line, rest, _ = rest.Cut("\n")
		line = line.TrimRight("\r")
		carets := line.Len() - line.TrimRight("^").Len()
		endsInsideQuotes := strings.Count(line.String(), `"`)%2 == 1
		// Two carets stand for one plain caret.
		if isContinued := carets%2 == 1 && !endsInsideQuotes; !isContinued {
			return trace.Concat(append(parts, line)...).TrimLeft(" \t"), rest
		}
		parts = append(parts, line.Slice(0, line.Len()-1))
	}
}

// firstWord returns the name of a command, in lower case.
func firstWord(text trace.Text) string {
	word := strings.TrimLeft(text.String(), " \t@")
	if end := strings.IndexAny(word, " \t"); end >= 0 {
		word = word[:end]
	}
	return strings.ToLower(word)
}

// command is one command of a line.
type command struct {
	// text is the command without its carets and redirections.
	text trace.Text
	// redirection is its last redirection, such as "> file".
	redirection string
	// onFailure says that it follows ||.
	onFailure bool
}

// redirection matches a redirection at the start of a text, such as >> log.txt, < "a file" or >&1.
var redirection = regexp.MustCompile(`^(?:>>?|<)(?:&\d|\s*(?:"[^"]*"|[^\s&|<>]+))?`)

// splitCommands splits a line at each &, &&, | and || outside quotes. A command before && is taken to succeed.
func splitCommands(line trace.Text) (commands []command) {
	raw := line.String()
	var current command
	var kept []trace.Text // the parts of the current command's text
	keptUpTo := 0
	// leaveOut keeps the text up to start, and then goes on at end.
	leaveOut := func(start, end int) {
		kept = append(kept, line.Slice(keptUpTo, start))
		keptUpTo = end
	}
	endCommand := func() {
		current.text = trace.Concat(kept...)
		commands = append(commands, current)
		kept = nil
	}
	inQuotes := false
	for i := 0; i < len(raw); i++ {
		char := raw[i]
		if char == '"' {
			inQuotes = !inQuotes
		}
		switch {
		case inQuotes:
			continue
		case char == '&' || char == '|':
			operator := raw[i : i+1]
			if lex.HasPrefix(raw[i:], "&&", "||") {
				operator = raw[i : i+2]
			}
			leaveOut(i, i+len(operator))
			endCommand()
			current = command{onFailure: operator == "||"}
			i = keptUpTo - 1 // the loop's i++ then goes on after the operator
		case char == '^' && i+1 < len(raw):
			leaveOut(i, i+1)
			i++ // the caret makes the next byte plain
		case char == '>' || char == '<':
			start := i
			// In "program 2> file", the 2 belongs to the redirection.
			if hasStreamNumber := i >= 2 && raw[i-2] == ' ' && lex.IsDigit(raw[i-1]); hasStreamNumber {
				start--
			}
			current.redirection = redirection.FindString(raw[i:])
			leaveOut(start, i+len(current.redirection))
			i = keptUpTo - 1
		}
	}
	leaveOut(len(raw), len(raw))
	endCommand()
	return commands
}

// arguments splits a command line as a Windows program does.
func arguments(line trace.Text) (args []trace.Arg) {
	for start := 0; start < line.Len(); start++ {
		if !isSpace(line.String()[start]) {
			arg, end := readArgument(line, start)
			args = append(args, arg)
			start = end
		}
	}
	return args
}

func isSpace(char byte) bool { return char == ' ' || char == '\t' }

// readArgument reads the argument that starts at an offset, and returns the offset of its end. Backslashes are special
// only before a double quote. Single quotes are never special.
func readArgument(line trace.Text, start int) (arg trace.Arg, end int) {
	raw := line.String()
	var parts []trace.Text
	inQuotes := false
	i := start
	for i < len(raw) && (inQuotes || !isSpace(raw[i])) {
		backslashes := len(raw[i:]) - len(strings.TrimLeft(raw[i:], `\`))
		switch {
		case backslashes > 0 && strings.HasPrefix(raw[i+backslashes:], `"`):
			// Each pair stands for one backslash. One that is left over makes the quote a plain character.
			// So \\\" gives \", and \\" gives \ and leaves the quote for the next round.
			quoteAt := i + backslashes
			keptBackslashes := backslashes / 2
			next := quoteAt
			if isQuoteEscaped := backslashes%2 == 1; isQuoteEscaped {
				next++
			}
			parts = append(parts, line.Slice(quoteAt-keptBackslashes, next))
			i = next
		case inQuotes && strings.HasPrefix(raw[i:], `""`):
			// Inside quotes, two quotes stand for one.
			parts = append(parts, line.Slice(i, i+1))
			i += len(`""`)
		case raw[i] == '"':
			inQuotes = !inQuotes
			i++
		default:
			// Take the plain text up to the next space, quote or backslash.
			next := i + max(backslashes, 1)
			for next < len(raw) && !isSpace(raw[next]) && raw[next] != '"' && raw[next] != '\\' {
				next++
			}
			// A value that only the node knows may hold spaces, which would split it into several arguments.
			if !inQuotes && strings.Contains(raw[i:next], trace.UnknownMarker) {
				arg.WordCountUnknown = true
			}
			parts = append(parts, line.Slice(i, next))
			i = next
		}
	}
	arg.Text = trace.Concat(parts...)
	arg.At = line.Between(start, i)
	return arg, i
}
