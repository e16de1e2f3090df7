package inputs

import (
	"strings"

	"eksjoin-doctor/internal/paste"
)

// piece is one thing to read: a whole file, a fenced block of a ticket, or the output of one command in a transcript.
type piece struct {
	// source is the name of the file.
	source string
	// linesAbove counts the lines of the file before text.
	linesAbove int
	// text is the content without prompts, fences, colours or quote marks. Most kinds read this. Its secrets are not
	// masked yet, and either end may be missing. It is empty for a file that is too long to hold in memory.
	text string
	// verbatim is the content as it was saved, for the kinds in which each character counts.
	// For a long file it is only the start.
	verbatim string
	// command is what was typed above the text, if the file shows that.
	command string
	// cut is true if the text is known to end early.
	cut bool

	// Exactly one of file and ticket is set: file for a whole file, and ticket for a part of a ticket or transcript.
	file   *openFile
	ticket *ticketState
	// split divides a whole file into the pieces of a ticket. It does the work only once.
	split func() paste.Text
	// depth counts the archives, folders and encodings around the piece.
	depth int
}

// body returns the verbatim text without the prompts around it.
func (p piece) body() string { return withoutPrompts(p.verbatim) }

// wholePiece makes the piece for a whole file that is in memory.
func wholePiece(source, text string) piece {
	text = paste.Plain(text)
	p := piece{source: source, text: withoutPrompts(text)}
	// What withoutPrompts dropped above the text is the command.
	above, _, _ := strings.Cut(text, p.text)
	p.linesAbove = strings.Count(above, "\n")
	p.command = strings.TrimSpace(above)
	return p
}
