package source

import (
	"bytes"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// File is a file of source, or a piece of a ticket.
type File struct {
	Name string
	// LinesAbove counts the lines of the ticket before the piece.
	LinesAbove int
	// Recoded is true if the text is not exactly the bytes on disk, so that no patch would apply.
	Recoded bool

	text  string
	lines []string
	// starts holds the offset of each line in text.
	starts []int
}

// NewFile splits a text into its lines.
func NewFile(name, text string) *File {
	f := &File{Name: name, text: text, lines: strings.Split(text, "\n")}
	start := 0
	for _, line := range f.lines {
		f.starts = append(f.starts, start)
		start += len(line) + 1
	}
	return f
}

// IsRecoded reports whether decoding changed more of a file than to drop a byte order mark.
func IsRecoded(raw, decoded []byte) bool {
	return !bytes.Equal(bytes.TrimPrefix(raw, []byte("\ufeff")), decoded)
}

// Text is all of the file.
func (f *File) Text() string { return f.text }

// Offset turns an offset in the whole text into an offset in its line.
func (f *File) Offset(inText int) int {
	at, isStart := slices.BinarySearch(f.starts, inText)
	if isStart || at == 0 {
		return 0
	}
	return inText - f.starts[at-1]
}

// Place returns the place of a line of the text, counted from 1.
func (f *File) Place(line int) evidence.Place {
	return evidence.Place{Source: f.Name, Line: f.LinesAbove + line}
}

// Line is a line of the text, from 1, without its line feed. It is empty past the end.
func (f *File) Line(number int) string {
	if number < 1 || number > len(f.lines) {
		return ""
	}
	return f.lines[number-1]
}

// Computed returns a text that an expression on this line produces, and that is not written out there. A finding can
// cite that line, but no patch can edit the text.
func (f *File) Computed(text string, line int) Text {
	parts := Added(text) // one part for each line, with no place yet
	for i := range parts {
		parts[i].file = f
		parts[i].Place = f.Place(line)
	}
	return parts
}
