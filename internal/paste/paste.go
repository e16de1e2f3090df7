// Package paste splits a ticket, a chat message or a terminal's transcript into the things that it
// quotes. It also finds what the poster hid or left out, so that a rule does not take that for a fault.
package paste

import (
	"slices"
	"strings"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
)

// MaxSize is the size of the longest text that is split. A longer one was written by a program, and holds one
// thing.
const MaxSize = 256 << 10

// Piece is a fenced or bare block, or what one command printed.
type Piece struct {
	// Text has no prompt, fence or quote marks, and ends its lines in line feeds.
	Text string
	// LinesAbove counts the lines of the whole text before Text.
	LinesAbove int
	// Prompt is the line with the command that printed Text, if there is one.
	Prompt string
	// Cut says that the whole text ends within this piece, perhaps within a line.
	Cut bool
}

// Text is a paste after it has been split.
type Text struct {
	Pieces []Piece
	// IsTicket is true if a person set the pieces apart, with fences or with sentences.
	IsTicket bool
	// HasProse is true if there are sentences around the pieces.
	HasProse bool
}

// Split finds the pieces of a text. Its prose is left out.
func Split(whole string) Text {
	var split Text
	for _, region := range splitAtFences(numberedLines(whole)) {
		if region.unclosed {
			region.lines = withoutCutLine(region.lines)
		}
		// A region is a fenced block, or the lines between two. One with no fence may hold several blocks among prose.
		blocks := [][]evidence.Line{region.lines}
		firstOfRegion := len(split.Pieces)
		if region.fenced {
			split.IsTicket = true
		} else if found, hasProse := bareBlocks(region.lines); hasProse || region.amongFences {
			blocks = found
			split.HasProse = split.HasProse || hasProse
			split.IsTicket = true
		}
		for _, block := range blocks {
			split.Pieces = append(split.Pieces, splitAtPrompts(block)...)
		}
		if last := len(split.Pieces) - 1; last >= firstOfRegion {
			split.Pieces[last].Cut = region.unclosed
		}
	}
	return split
}

// withoutCutLine drops the last line if it was cut short. That is so if a line above starts in the same way, apart
// from numbers, and is longer.
func withoutCutLine(lines []evidence.Line) []evidence.Line {
	shape := func(line evidence.Line) string {
		return strings.Join(strings.FieldsFunc(line.Text, unicode.IsDigit), "")
	}
	above := lines[:len(lines)-1]
	last := shape(lines[len(lines)-1])
	isLonger := func(line evidence.Line) bool {
		whole := shape(line)
		return len(whole) > len(last) && strings.HasPrefix(whole, last)
	}
	if slices.ContainsFunc(above, isLonger) {
		return above
	}
	return lines
}

// Plain drops a terminal's colours, and the no-break spaces with which browsers keep indentation.
func Plain(text string) string {
	if strings.Contains(text, "\x1b") {
		text = ansi.Strip(text)
	}
	return strings.NewReplacer("\u00a0", " ", "\r\n", "\n").Replace(text)
}

func numberedLines(whole string) []evidence.Line {
	if !strings.Contains(whole, "\n") {
		whole = strings.ReplaceAll(whole, "\r", "\n")
	}
	var lines []evidence.Line
	for text := range strings.Lines(Plain(whole)) {
		text = strings.TrimRight(text, "\r\n")
		lines = append(lines, evidence.Line{Number: len(lines) + 1, Text: text})
	}
	return lines
}

// splitAtPrompts makes a piece of the output of each command.
func splitAtPrompts(lines []evidence.Line) []Piece {
	var pieces []Piece
	var output []evidence.Line
	var prompt string
	flush := func() {
		if piece, ok := pieceOf(output, prompt); ok {
			pieces = append(pieces, piece)
		}
		output = nil
	}
	continued := false // The command goes on in this line.
	inScript := false  // A line that starts with # is a comment, and no prompt.
	for _, line := range lines {
		text := strings.TrimSpace(line.Text)
		switch {
		case continued:
			prompt = strings.TrimRight(prompt, "\\`") + strings.TrimPrefix(text, "> ")
		case logs.IsPrompt(text) && (!inScript || text[0] != '#'):
			flush()
			prompt = text
			inScript = false
		// This is a well-known command that was copied without its prompt.
		case !inScript && typedCommand.MatchString(text) && line.Text[0] != ' ':
			flush()
			prompt = "$ " + strings.TrimPrefix(text, "> ")
		default:
			inScript = inScript || unwrap.StartsUserData(text)
			line.Text = WithoutGluedPrompt(line.Text)
			output = append(output, line)
			continue
		}
		continued = strings.HasSuffix(text, `\`) || strings.HasSuffix(text, " `")
	}
	flush()
	return pieces
}

// pieceOf makes a piece of lines, without the blank lines around them and the indentation that they share. It
// reports false if all are blank.
func pieceOf(lines []evidence.Line, prompt string) (Piece, bool) {
	for len(lines) > 0 && isBlank(lines[0]) {
		lines = lines[1:]
	}
	for len(lines) > 0 && isBlank(lines[len(lines)-1]) {
		lines = lines[:len(lines)-1]
	}
	if len(lines) == 0 {
		return Piece{}, false
	}
	indent := lex.Indent(lines[0].Text)
	for _, line := range lines {
		if !isBlank(line) {
			indent = min(indent, lex.Indent(line.Text))
		}
	}
	var text strings.Builder
	for i, line := range lines {
		if i > 0 {
			// Lines that were dropped come back as empty ones, so that the line numbers stay right.
			text.WriteString(strings.Repeat("\n", max(0, line.Number-lines[i-1].Number-1)))
		}
		text.WriteString(line.Text[min(indent, len(line.Text)):] + "\n")
	}
	return Piece{Text: text.String(), LinesAbove: lines[0].Number - 1, Prompt: prompt}, true
}

func isBlank(line evidence.Line) bool { return strings.TrimSpace(line.Text) == "" }
