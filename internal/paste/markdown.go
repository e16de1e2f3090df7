package paste

// This file finds the fenced blocks of a ticket, in Markdown, HTML or Jira's markup.

import (
	"html"
	"regexp"
	"slices"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// region is a fenced block, or the lines between two of them.
type region struct {
	lines []evidence.Line
	// fenced is true for the inside of a fenced block.
	fenced bool
	// amongFences is true for the lines outside the fences, in a text that has some.
	amongFences bool
	// unclosed is true if the text ends before the closing fence, which shows that it was cut short.
	unclosed bool
}

const fence = "```"

var (
	// otherFence matches the fences of HTML and Jira, such as "<pre>", "{code:bash}" and "{noformat}".
	otherFence = lex.AnyOf(
		`(?i:<pre[^<>]*>(?:<code[^<>]*>)?|(?:</code>)?</pre>)`,
		`\{code(?::\w[^}]*)?\}`,
		`\{noformat\}`,
	)
	// foldingHTML matches HTML such as "<details>", inside which Markdown would not look for fences.
	foldingHTML = regexp.MustCompile(`(?i)<summary>.*?</summary>|</?(?:details|summary|p|br|div)\b[^<>]*>|<!--.*?-->`)
	// languageName matches what may follow an opening fence, such as "bash".
	languageName = regexp.MustCompile(`^\s*[\w+-]{0,16}\s*$`)
	// quoteMark matches the marks before a quoted line, such as "> > ".
	quoteMark = regexp.MustCompile(`^(?: {0,3}> ?){1,8}`)
	// backticks matches a fence of three or more backticks.
	backticks = regexp.MustCompile("`{3,}")
)

// splitAtFences divides a text at its fences.
func splitAtFences(lines []evidence.Line) []region {
	lines = withPlainFences(withLongSpansFenced(lines))
	// The Markdown parser gets a copy in which every line but a fence is a dot, because other markup can be slow.
	const longestFence = 15
	var source []byte
	lineAt := map[int]int{} // from the offset of a line's end in source to the line's index
	for i, line := range lines {
		mark := strings.TrimSpace(line.Text)
		isTildeFence := strings.HasPrefix(mark, "~~~") && len(mark) <= longestFence
		if mark == fence || isTildeFence {
			source = append(source, mark...)
		} else {
			source = append(source, '.')
		}
		source = append(source, '\n')
		lineAt[len(source)] = i
	}
	var found []region
	next := 0
	document := goldmark.DefaultParser().Parse(text.NewReader(source))
	for node := document.FirstChild(); node != nil; node = node.NextSibling() {
		inside := node.Lines()
		if node.Kind() != ast.KindFencedCodeBlock || inside.Len() == 0 {
			continue
		}
		// The opening fence is the line before first, and the closing fence is the line after last.
		first := lineAt[inside.At(0).Stop]
		last := lineAt[inside.At(inside.Len()-1).Stop]
		found = append(found,
			region{lines: lines[next : first-1], amongFences: true},
			region{lines: lines[first : last+1], fenced: true, unclosed: last == len(lines)-1})
		next = min(len(lines), last+2)
	}
	return append(found, region{lines: lines[next:], amongFences: len(found) > 0})
}

// withLongSpansFenced turns a pair of single backticks around several lines into fences, which is what the poster
// meant.
func withLongSpansFenced(lines []evidence.Line) []evidence.Line {
	lines = slices.Clone(lines)
	opened := -1 // the index of the line with the opening backtick
	inFence := false
	for i, line := range lines {
		text := strings.TrimSpace(line.Text)
		isLone := strings.Count(text, "`") == 1
		// In PowerShell, a backtick at the end of a line continues the command, usually with a "-Parameter".
		continues := i+1 < len(lines) && strings.HasPrefix(strings.TrimSpace(lines[i+1].Text), "-")
		switch {
		case strings.Contains(text, fence):
			opened = -1
			if strings.Count(text, fence)%2 == 1 {
				inFence = !inFence
			}
		case inFence || !isLone:
			continue
		case opened >= 0 && strings.HasSuffix(text, "`") && !continues:
			lines[opened].Text = strings.Replace(lines[opened].Text, "`", fence, 1)
			lines[i].Text = strings.Replace(line.Text, "`", fence, 1)
			opened = -1
		case strings.HasPrefix(text, "`"):
			opened = i
		}
	}
	return lines
}

// withPlainFences gives each fence a line of its own with three backticks, and drops quote marks and folding HTML.
func withPlainFences(lines []evidence.Line) []evidence.Line {
	var tidy []evidence.Line
	inFence := false
	inHTML := false // The open fence is one of HTML or Jira.
	quoted := false
	for _, line := range lines {
		if !inFence {
			quoted = quoteMark.MatchString(line.Text) && !typedCommand.MatchString(line.Text)
		}
		if quoted {
			line.Text = quoteMark.ReplaceAllString(line.Text, "")
		}
		if !inFence && strings.Contains(line.Text, "<") {
			line.Text = foldingHTML.ReplaceAllString(line.Text, "")
		}
		hasOther := strings.ContainsAny(line.Text, "<{") && otherFence.MatchString(line.Text)
		if hasOther && (!inFence || inHTML) {
			inHTML = true
			line.Text = otherFence.ReplaceAllString(line.Text, fence)
		}
		// A fence stands before each part but the first. The parts keep the number of their line.
		parts := backticks.Split(line.Text, -1)
		for i, part := range parts {
			if i > 0 {
				inFence = !inFence
				tidy = append(tidy, evidence.Line{Number: line.Number, Text: fence})
				part = strings.TrimLeft(part, " ")
			}
			if inHTML && inFence {
				part = html.UnescapeString(part)
			}
			namesLanguage := i > 0 && inFence && languageName.MatchString(part)
			hasContent := strings.TrimSpace(part) != "" && !namesLanguage
			if len(parts) == 1 || hasContent {
				tidy = append(tidy, evidence.Line{Number: line.Number, Text: part})
			}
		}
		inHTML = inHTML && inFence
	}
	return tidy
}
