// Package paste splits a ticket, a chat message or a terminal's transcript into the things that it
// quotes, and tells what its poster did to them.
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

// MaxSize bounds a text that is split. A longer one was written by a program, and is one thing.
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

// Text is what a paste holds.
type Text struct {
	Pieces []Piece
	// IsTicket says that a person set the pieces apart, and HasProse that they wrote around them.
	IsTicket, HasProse bool
}

// Split finds the pieces of a text. Its prose is left out.
func Split(whole string) Text {
	var split Text
	for _, region := range regions(numbered(whole)) {
		if region.unclosed {
			region.lines = withoutStump(region.lines)
		}
		blocks := [][]evidence.Line{region.lines}
		before := len(split.Pieces)
		if region.fenced {
			split.IsTicket = true
		} else if found, hasProse := bareBlocks(region.lines); hasProse || region.amongFences {
			blocks = found
			split.HasProse = split.HasProse || hasProse
			split.IsTicket = true
		}
		for _, block := range blocks {
			split.Pieces = append(split.Pieces, atPrompts(block)...)
		}
		if last := len(split.Pieces) - 1; last >= before {
			split.Pieces[last].Cut = region.unclosed
		}
	}
	return split
}

// withoutStump drops a last line that is only the start of one above it, but for its numbers.
func withoutStump(lines []evidence.Line) []evidence.Line {
	shape := func(line evidence.Line) string {
		return strings.Join(strings.FieldsFunc(line.Text, unicode.IsDigit), "")
	}
	above := lines[:len(lines)-1]
	stump := shape(lines[len(lines)-1])
	isLonger := func(line evidence.Line) bool {
		whole := shape(line)
		return len(whole) > len(stump) && strings.HasPrefix(whole, stump)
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

func numbered(whole string) []evidence.Line {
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

// atPrompts makes a piece of each command's output.
func atPrompts(lines []evidence.Line) []Piece {
	var pieces []Piece
	var output []evidence.Line
	var prompt string
	flush := func() {
		if piece, ok := pieceOf(output, prompt); ok {
			pieces = append(pieces, piece)
		}
		output = nil
	}
	continued := false
	inScript := false
	for _, line := range lines {
		text := strings.TrimSpace(line.Text)
		switch {
		case continued:
			prompt = strings.TrimRight(prompt, "\\`") + strings.TrimPrefix(text, "> ")
		case logs.IsPrompt(text) && (!inScript || text[0] != '#'):
			flush()
			prompt = text
			inScript = false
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

// pieceOf drops the blank lines around a block, and the indentation that all of its lines share.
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
	shared := lex.Indent(lines[0].Text)
	for _, line := range lines {
		if !isBlank(line) {
			shared = min(shared, lex.Indent(line.Text))
		}
	}
	var text strings.Builder
	for i, line := range lines {
		if i > 0 {
			text.WriteString(strings.Repeat("\n", max(0, line.Number-lines[i-1].Number-1)))
		}
		text.WriteString(line.Text[min(shared, len(line.Text)):] + "\n")
	}
	return Piece{Text: text.String(), LinesAbove: lines[0].Number - 1, Prompt: prompt}, true
}

func isBlank(line evidence.Line) bool { return strings.TrimSpace(line.Text) == "" }
