package boot

import (
	"fmt"
	"iter"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
)

// This file turns spans, which are byte ranges of the user data, into lines and text.

// Origin is a place in the user data, as a report shows it.
type Origin struct {
	// Source is the file that holds the line.
	Source string
	Line   int
	// Text is the whole line.
	Text string
	// Column and Width are the offset in Text and the length of the part to mark, in bytes.
	Column, Width int
}

// userData returns the whole user data.
func (p *Plan) userData() string { return p.Input.UserData.Text }

// Origin returns the line on which a span starts. It returns zero for a span that is not in the user data.
func (p *Plan) Origin(at trace.Span) Origin {
	text := p.userData()
	if at.Start < 0 || at.Start > len(text) {
		return Origin{}
	}
	start := lineStart(text, at.Start)
	line, _, _ := strings.Cut(text[start:], "\n")
	line = strings.TrimSuffix(line, "\r")
	column := min(at.Start-start, len(line))
	endColumn := min(at.End-start, len(line))
	index := strings.Count(text[:start], "\n")
	return Origin{
		Source: p.Input.UserData.FileOf(index),
		Line:   p.Input.UserData.LineOf(index),
		Text:   line,
		Column: column,
		Width:  max(0, endColumn-column),
	}
}

// Line returns the number of the line on which a span starts.
func (p *Plan) Line(at trace.Span) int { return p.Origin(at).Line }

// LastLine returns the number of the line on which a span ends.
func (p *Plan) LastLine(at trace.Span) int { return p.Line(trace.Span{Start: max(at.Start, at.End-1)}) }

// Written returns the text of the user data in a span.
func (p *Plan) Written(at trace.Span) string {
	if at.Start < 0 || at.Empty() || at.End > len(p.userData()) {
		return ""
	}
	return p.userData()[at.Start:at.End]
}

// wholeLines widens a span to whole lines, including the newline of the last one.
func (p *Plan) wholeLines(at trace.Span) trace.Span {
	text := p.userData()
	start := lineStart(text, min(max(at.Start, 0), len(text)))
	lastByte := min(max(start, at.End-1), len(text))
	end := len(text)
	if newline := strings.IndexByte(text[lastByte:], '\n'); newline >= 0 {
		end = lastByte + newline + 1
	}
	return trace.Span{Start: start, End: end}
}

// lineAbove returns the line before the one on which a span starts. For the first line, it returns that line.
func (p *Plan) lineAbove(at trace.Span) Origin {
	return p.Origin(trace.Span{Start: max(p.wholeLines(at).Start-1, 0)})
}

// standsAlone says whether the lines of a span hold nothing else but spaces.
func (p *Plan) standsAlone(at trace.Span) bool {
	return strings.TrimSpace(p.Written(p.wholeLines(at))) == p.Written(at)
}

// lineRange describes the lines of a span, as "line 4" or "lines 4 to 9".
func (p *Plan) lineRange(at trace.Span) string {
	first := p.Line(at)
	last := p.LastLine(at)
	if last <= first {
		return fmt.Sprintf("line %d", first)
	}
	return fmt.Sprintf("lines %d to %d", first, last)
}

// lineStart returns the offset of the line that holds the byte at an offset.
func lineStart(text string, offset int) int { return strings.LastIndexByte(text[:offset], '\n') + 1 }

// firstLine returns the span of the first line of a text that is not blank.
func firstLine(text trace.Text) trace.Span {
	line, _, _ := text.TrimSpace().Cut("\n")
	return spanOrZero(line.TrimSpace().Span())
}

// indentation returns the spaces and tabs that a line starts with.
func indentation(line string) string { return strings.TrimSuffix(line, strings.TrimLeft(line, " \t")) }

// spanOrZero returns the span, or the zero span for text that is not in the user data.
func spanOrZero(at trace.Span) trace.Span {
	if at.Start < 0 {
		return trace.Span{}
	}
	return at
}

// linesWithOffsets yields the offset and the text of each line, with its newline.
func linesWithOffsets(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		offset := 0
		for line := range strings.Lines(text) {
			if !yield(offset, line) {
				return
			}
			offset += len(line)
		}
	}
}
