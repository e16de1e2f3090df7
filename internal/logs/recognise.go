package logs

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// How much of a text is looked at.
const (
	quickLines  = 20 // settle it for most logs
	sampleLines = 1000
	sampleWidth = 1000
)

// Is says whether a text is a log, or a fragment of one. A script may pass too, so ask about that first.
func Is(text string) bool {
	lines := Sample(text)
	if Stamped(lines) > 0 {
		return true
	}
	var printed, others int
	for _, line := range lines {
		switch text := strings.TrimSpace(line.Text); {
		case IsPrompt(text), strings.HasPrefix(text, "#"):
		case IsOutput(line.Text):
			printed++
		default:
			others++
		}
	}
	// Most lines of a program's output have no form of their own.
	return (printed > 0 && printed*10 >= others) || mostlyMatter(lines)
}

// ManyStamps is the count of stamped lines that no script has, not even in a heredoc.
const ManyStamps = 3

// Stamped is [Framed] for a sample. It stops early where it has found [ManyStamps].
func Stamped(sample []evidence.Line) int {
	if count := Framed(sample[:min(len(sample), quickLines)]); count >= ManyStamps || len(sample) <= quickLines {
		return count
	}
	return Framed(sample)
}

// mostlyMatter says whether half of the lines hold words that a log is searched for.
func mostlyMatter(lines []evidence.Line) bool {
	words := NotableWords()
	notable := 0
	for _, line := range lines {
		if lex.Contains(strings.ToLower(line.Text), words...) {
			notable++
		}
	}
	return notable > 0 && notable*2 >= len(lines)
}

// Sample returns the first lines of a text that are not blank.
func Sample(text string) []evidence.Line {
	var lines []evidence.Line
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		// A record of JSON or CSV is one only as a whole.
		if !lex.HasSuffix(line, "}", "},", `"`, `",`) {
			line = line[:min(len(line), sampleWidth)]
		}
		if line = strings.ReplaceAll(line, "\x00", ""); strings.Contains(line, "\x1b") {
			line = ansi.Strip(line)
		}
		if strings.TrimSpace(line) == "" {
			continue
		}
		if lines = append(lines, evidence.Line{Number: len(lines) + 1, Text: line}); len(lines) == sampleLines {
			break
		}
	}
	return lines
}
