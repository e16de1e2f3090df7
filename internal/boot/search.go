package boot

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
)

// This file holds small helpers that search the user data.

// linePattern is a regular expression that is matched against single lines.
type linePattern struct {
	*regexp.Regexp
	// keywords make the search fast: only the lines that contain one of them are tried.
	keywords []string
}

func newLinePattern(expression string, keywords ...string) linePattern {
	return linePattern{Regexp: regexp.MustCompile(expression), keywords: keywords}
}

// find returns the place of a match in a text, or of the match's first group if it has one.
func (p linePattern) find(text trace.Text) (at trace.Span, found bool) {
	for _, keyword := range p.keywords {
		if start, end, found := p.findNear(text.String(), keyword); found {
			return text.Between(start, end), true
		}
	}
	return trace.Span{}, false
}

// isIn says whether a line of the text matches.
func (p linePattern) isIn(text string) bool {
	_, found := p.find(trace.Plain(text))
	return found
}

// findNear returns the offsets of the first match on a line that contains the keyword.
func (p linePattern) findNear(text, keyword string) (start, end int, found bool) {
	for from := 0; ; {
		distance := strings.Index(text[from:], keyword)
		if distance < 0 {
			return 0, 0, false
		}
		lineOffset := lineStart(text, from+distance)
		line, _, _ := strings.Cut(text[lineOffset:], "\n")
		if match := p.FindStringSubmatchIndex(line); match != nil {
			if len(match) > 2 && match[2] >= 0 {
				match = match[2:] // the first group
			}
			return lineOffset + match[0], lineOffset + match[1], true
		}
		from = lineOffset + len(line)
	}
}

func containsAny(text string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

func firstNonEmpty(texts ...trace.Text) trace.Text {
	for _, text := range texts {
		if text.Len() > 0 {
			return text
		}
	}
	return trace.Text{}
}

func isBase64(text string) bool {
	_, err := base64.StdEncoding.DecodeString(text)
	return err == nil
}
