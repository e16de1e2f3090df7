package logs

// This file decides whether a text is a log at all.

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

const (
	// quickLines is how many lines are looked at first. They are enough to recognise most logs.
	quickLines = 20
	// sampleLines and sampleWidth limit how much of a text is looked at in all.
	sampleLines = 1000
	sampleWidth = 1000
)

// Is reports whether a text is a log, or a part of one. A script may also pass this test, so check for a script
// first.
func Is(text string) bool {
	lines := Sample(text)
	if CountInSample(lines) > 0 {
		return true
	}
	var printed, others int
	for _, line := range lines {
		switch text := strings.TrimSpace(line.Text); {
		case IsPrompt(text), strings.HasPrefix(text, "#"):
			continue
		case IsOutput(line.Text):
			printed++
		default:
			others++
		}
	}
	// Most lines of a program's output cannot be recognised, so one in ten is enough.
	const othersPerRecognised = 10
	return (printed > 0 && printed*othersPerRecognised >= others) || mostlyNotable(lines)
}

// ManyStamps is a number of time-stamped lines that no script has, not even in a here-document.
const ManyStamps = 3

// CountInSample counts the lines of a [Sample] that look like a log. It may stop early once it has found [ManyStamps].
func CountInSample(sample []evidence.Line) int {
	if count := CountLogLines(sample[:min(len(sample), quickLines)]); count >= ManyStamps || len(sample) <= quickLines {
		return count
	}
	return CountLogLines(sample)
}

// mostlyNotable reports whether at least half of the lines hold one of the [NotableWords].
func mostlyNotable(lines []evidence.Line) bool {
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
		// A line of JSON or CSV is kept whole, because a part of one cannot be parsed.
		if !lex.HasSuffix(line, "}", "},", `"`, `",`) {
			line = line[:min(len(line), sampleWidth)]
		}
		line = strings.ReplaceAll(line, "\x00", "")
		if strings.Contains(line, "\x1b") {
			line = ansi.Strip(line)
		}
		if strings.TrimSpace(line) == "" {
			continue
		}
		lines = append(lines, evidence.Line{Number: len(lines) + 1, Text: line})
		if len(lines) == sampleLines {
			break
		}
	}
	return lines
}
