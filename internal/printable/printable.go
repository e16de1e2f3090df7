// Package printable makes text from nodes, tags and files safe to show.
package printable

import (
	"fmt"
	"strings"
	"unicode"
)

// IsControl reports whether a character acts on a terminal, or reorders the text around it.
func IsControl(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) || r == '\ufeff'
}

// Line puts the text on one line, and spells out its control characters.
func Line(text string) string {
	var shown strings.Builder
	for _, r := range text {
		switch {
		case r == '\t' || r == '\n':
			shown.WriteByte(' ')
		case IsControl(r):
			shown.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
		default:
			shown.WriteRune(r)
		}
	}
	return shown.String()
}

// Lines is [Line] for each line of a text. It keeps tabs.
func Lines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		parts := strings.Split(strings.TrimSuffix(line, "\r"), "\t")
		for j, part := range parts {
			parts[j] = Line(part)
		}
		lines[i] = strings.Join(parts, "\t")
	}
	return strings.Join(lines, "\n")
}
