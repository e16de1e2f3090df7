package inputs

import (
	"strings"

	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
)

// withoutPrompts drops the command that was pasted above an output, and the prompt below it.
func withoutPrompts(text string) string {
	// Some copies end their lines with CR alone.
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	commandGoesOn := false
	for text != "" {
		line, rest, _ := strings.Cut(text, "\n")
		line = strings.TrimSpace(line)
		if line != "" && !commandGoesOn && !isAroundOutput(line) {
			break
		}
		text = rest
		// A backslash continues a command in a shell, and a backtick does so in PowerShell.
		commandGoesOn = lex.HasSuffix(line, `\`, " `")
	}
	for {
		text = strings.Trim(text, "\r\n ")
		lastLine := strings.LastIndexByte(text, '\n') + 1
		if !isAroundOutput(text[lastLine:]) {
			return text
		}
		text = text[:lastLine]
	}
}

// isAroundOutput reports whether a line is one that people copy along with an output: a prompt, a Markdown fence
// or a note.
func isAroundOutput(line string) bool {
	return logs.IsPrompt(line) || strings.HasPrefix(line, "```") || strings.HasPrefix(line, "// ")
}
