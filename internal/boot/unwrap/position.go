package unwrap

import (
	"strings"

	"eksjoin-doctor/internal/boot/trace"
)

// This file finds the places in a text for the lines and values that a parser reports.

// lineStarts returns the offset of each line.
func lineStarts(text string) []int {
	starts := []int{0}
	for i := range len(text) {
		if text[i] == '\n' {
			starts = append(starts, i+1)
		}
	}
	return starts
}

// startOfLine returns the offset of a line, by its number from 1. A number out of range stands for the nearest line.
func startOfLine(starts []int, number int) int { return starts[min(max(number, 1), len(starts))-1] }

// lineAt returns the span of the line that starts at an offset, without the spaces around it.
func lineAt(text trace.Text, start int) trace.Span {
	line, _, _ := text.From(start).Cut("\n")
	if line.TrimSpace().Len() == 0 {
		return text.Between(start, start+1)
	}
	return line.TrimSpace().Span()
}

// locateValue returns a parsed value with the origin of each of its bytes. The value is written in text from the
// offset start on, where there may be quotes, escapes and indentation between its bytes.
func locateValue(text trace.Text, start int, value string) trace.Text {
	written := text.String()
	start = min(start, len(written))
	if strings.HasPrefix(written[start:], value) {
		return text.Slice(start, start+len(value))
	}
	// Only a string in double quotes has escapes such as \n.
	hasEscapes := start < len(written) && written[max(start-1, 0)] == '"'
	isLayout := func(char byte) bool { return strings.IndexByte(" \t\r\n'\"", char) >= 0 }
	// from[i] is the offset in the text at which byte i of the value is written.
	from := make([]int, len(value))
	offset := start
	for i := range from {
		// A space in the value may stand for a folded line break, so do not search for it.
		for value[i] != ' ' && offset < len(written) && written[offset] != value[i] && isLayout(written[offset]) {
			offset++
		}
		from[i] = offset
		if hasEscapes && offset+1 < len(written) && written[offset] == '\\' {
			offset += len(`\n`)
		} else if offset < len(written) && written[offset] == value[i] {
			offset++
		}
	}
	return text.Pick(value, from)
}
