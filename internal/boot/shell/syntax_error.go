package shell

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// This file decides whether bash shares one of the parser's errors. The parser is stricter than bash about
// arithmetic, ${...} and the inside of heredocs, which bash reads only when it runs them.

// unclosedHeredoc is in the parser's message for a heredoc that has no end.
const unclosedHeredoc = "unclosed here-document"

var (
	// sharedError matches the parser's messages for the errors that bash has too.
	sharedError = lex.AnyOf(
		`reached EOF without (closing quote|matching .[({]. with)`,
		unclosedHeredoc,
		`can only be used|must end with|can only immediately follow`,
		`a command can only contain words|statements must be separated`,
		`must be followed by (a statement|a word|.then.|.do.|.in.)`,
		`foo\(. must be followed`,
	)
	// templateSyntax matches what a template engine should have replaced, and what bash cannot expand, such as
	// ${var.name}, ${join(...)}, ${ name } and %{ if ...}.
	templateSyntax = regexp.MustCompile(`\$\{[A-Za-z_]\w*[.(][^}]*\}|\$\{ [^}]*\}|%\{[~ ]*(if|for)\b`)
	// heredocStart matches <<WORD, and captures the word.
	heredocStart = regexp.MustCompile(`(?:^|[^<])<<-?\s*['"\\]?([\w.-]+)`)
)

// bashRejectsToo says whether bash certainly fails where the parser gave this message.
func bashRejectsToo(code string, offset int, message string) bool {
	line, _, _ := strings.Cut(code[lineStart(code, offset):], "\n")
	return templateSyntax.MatchString(line) || (sharedError.MatchString(message) && !parsesWithEmptyHeredocs(code))
}

func lineStart(code string, offset int) int { return strings.LastIndexByte(code[:offset], '\n') + 1 }

// parsesWithEmptyHeredocs says whether all the errors of some code are inside its heredocs.
func parsesWithEmptyHeredocs(code string) bool {
	var outsideHeredocs strings.Builder
	closingWord := "" // of the heredoc that is open
	for line := range strings.Lines(code) {
		switch {
		case closingWord == "":
			if match := heredocStart.FindStringSubmatch(line); match != nil {
				closingWord = match[1]
			}
		case strings.TrimSpace(line) == closingWord:
			closingWord = ""
		default:
			continue
		}
		outsideHeredocs.WriteString(line)
	}
	_, err := syntax.NewParser().Parse(strings.NewReader(outsideHeredocs.String()), "")
	return err == nil
}

func newSyntaxError(code trace.Text, offset int, message string) trace.SyntaxError {
	found := trace.SyntaxError{
		At:      code.Between(offset, offset+1),
		Message: message,
		Rest:    code.From(lineStart(code.String(), offset)),
	}
	if strings.Contains(message, unclosedHeredoc) {
		found.Heredoc = true
		found.Excess = spacesAroundClosingWord(code.From(offset))
	}
	return found
}

// spacesAroundClosingWord finds the spaces that keep a heredoc's last line from closing it. The text starts at the <<.
func spacesAroundClosingWord(heredoc trace.Text) trace.Span {
	start := heredocStart.FindStringSubmatch(heredoc.String())
	if start == nil {
		return trace.Span{}
	}
	closingLine := regexp.MustCompile(`(?m)^([ \t]*)` + regexp.QuoteMeta(start[1]) + `([ \t]*)$`)
	match := closingLine.FindStringSubmatchIndex(heredoc.String())
	if match == nil {
		return trace.Span{}
	}
	// The first group is the spaces before the word, and the second is those after it.
	if isIndented := match[3] > match[2]; isIndented {
		return heredoc.Between(match[2], match[3])
	}
	return heredoc.Between(match[4], match[5])
}
