package paste

import (
	"html"
	"regexp"
	"slices"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"

	"eksjoin-doctor/internal/evidence"
)

// region is a fenced block, or the lines between two.
type region struct {
	lines               []evidence.Line
	fenced, amongFences bool
	// unclosed says that the text ends within the fence, as one does that is cut short.
	unclosed bool
}

const fence = "```"

var (
	// otherFence matches the fences of HTML and Jira.
	otherFence = regexp.MustCompile(`(?i:<pre[^<>]*>(?:<code[^<>]*>)?|(?:</code>)?</pre>)|\{code(?::\w[^}]*)?\}|\{noformat\}`)
	// folding matches the HTML around a folded block, in which Markdown would not look for fences.
	folding   = regexp.MustCompile(`(?i)<summary>.*?</summary>|</?(?:details|summary|p|br|div)\b[^<>]*>|<!--.*?-->`)
	language  = regexp.MustCompile(`^\s*[\w+-]{0,16}\s*$`)
	quoteMark = regexp.MustCompile(`^(?: {0,3}> ?){1,8}`)
	backticks = regexp.MustCompile("`{3,}")
)

// regions divides a text at its fences.
func regions(lines []evidence.Line) []region {
	lines = tidied(withLongSpansFenced(lines))
	var source []byte
	lineAt := map[int]int{} // by the offset of its end
	for i, line := range lines {
		// Only the fences matter, and other markup can be slow to parse.
		if mark := strings.TrimSpace(line.Text); mark == fence || strings.HasPrefix(mark, "~~~") && len(mark) < 16 {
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
		first := lineAt[inside.At(0).Stop]
		last := lineAt[inside.At(inside.Len()-1).Stop]
		found = append(found,
			region{lines: lines[next : first-1], amongFences: true},
			region{lines: lines[first : last+1], fenced: true, unclosed: last == len(lines)-1})
		next = min(len(lines), last+2)
	}
	return append(found, region{lines: lines[next:], amongFences: len(found) > 0})
}

// withLongSpansFenced makes fences of single backticks around several lines, which people use for one.
func withLongSpansFenced(lines []evidence.Line) []evidence.Line {
	lines = slices.Clone(lines)
	opened := -1
	inFence := false
	for i, line := range lines {
		text := strings.TrimSpace(line.Text)
		isLone := strings.Count(text, "`") == 1
		// In PowerShell, it goes on with the next line.
		continues := i+1 < len(lines) && strings.HasPrefix(strings.TrimSpace(lines[i+1].Text), "-")
		switch {
		case strings.Contains(text, fence):
			opened = -1
			inFence = inFence != (strings.Count(text, fence)%2 == 1)
		case inFence || !isLone:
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

// tidied drops quote marks, and gives each fence a line of its own, as people often do not.
func tidied(lines []evidence.Line) []evidence.Line {
	var tidy []evidence.Line
	inFence := false
	inHTML := false
	quoted := false
	for _, line := range lines {
		if !inFence {
			quoted = quoteMark.MatchString(line.Text) && !typedCommand.MatchString(line.Text)
		}
		if quoted {
			line.Text = quoteMark.ReplaceAllString(line.Text, "")
		}
		if !inFence && strings.Contains(line.Text, "<") {
			line.Text = folding.ReplaceAllString(line.Text, "")
		}
		hasOther := strings.ContainsAny(line.Text, "<{") && otherFence.MatchString(line.Text)
		if hasOther && (!inFence || inHTML) {
			inHTML = true
			line.Text = otherFence.ReplaceAllString(line.Text, fence)
		}
		parts := backticks.Split(line.Text, -1)
		for i, part := range parts {
			if i > 0 {
				inFence = !inFence
				tidy = append(tidy, evidence.Line{Number: line.Number, Text: fence})
			}
			if i > 0 {
				part = strings.TrimLeft(part, " ")
			}
			if inHTML && inFence {
				part = html.UnescapeString(part)
			}
			namesLanguage := i > 0 && inFence && language.MatchString(part)
			if len(parts) == 1 || strings.TrimSpace(part) != "" && !namesLanguage {
				tidy = append(tidy, evidence.Line{Number: line.Number, Text: part})
			}
		}
		inHTML = inHTML && inFence
	}
	return tidy
}
