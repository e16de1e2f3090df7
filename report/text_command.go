package report

import (
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/fatih/color"

	"eksjoin-doctor/internal/printable"
)

// command prints a shell command. A long one is broken before a flag with a backslash, so that it can still
// be pasted whole.
func (t text) command(indent, command string) {
	line := indent
	for i, piece := range splitBeforeFlags(printable.Line(command)) {
		if i > 0 && ansi.StringWidth(line+piece+` \`) > t.width {
			t.line(t.paint(line+` \`, color.FgCyan))
			line = indent + " "
		}
		line += piece
	}
	t.line(t.paint(line, color.FgCyan))
}

// splitBeforeFlags cuts a command before each " --" that is not inside single quotes.
func splitBeforeFlags(command string) []string {
	var pieces []string
	isQuoted := false
	start := 0
	for i := 0; i < len(command); i++ {
		switch {
		case command[i] == '\\' && !isQuoted:
			i++ // skip the escaped character
		case command[i] == '\'':
			isQuoted = !isQuoted
		case !isQuoted && strings.HasPrefix(command[i:], " --"):
			pieces = append(pieces, command[start:i])
			start = i
		}
	}
	return append(pieces, command[start:])
}
