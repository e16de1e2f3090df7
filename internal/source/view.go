package source

// This file maps an offset in user data back to the line and column at which the user wrote it, in Terraform, eksctl or
// CloudFormation. It works from the Origin that was saved with the user data. That has, for each line, its stretches:
// the ranges of the line that come from one place in the source. A stretch with no Syntax is computed there, by a
// variable or a function, and is not written out.

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
)

// View finds the source of a place in masked user data.
type View struct {
	origin *evidence.Origin
	lines  []string
	// shown holds the lines of source that may be shown: those that were saved, and have no secret in them.
	shown map[evidence.Place]string
}

// ViewOf returns the view of user data. It returns nil if the user data has no source, or its source was not
// saved.
func ViewOf(document evidence.Document) *View {
	v := &View{origin: document.Origin, lines: slices.Collect(strings.Lines(document.Text))}
	v.shown = map[evidence.Place]string{}
	if v.origin == nil || len(v.lines) == 0 || len(v.origin.Lines) != len(v.lines) {
		return nil
	}
	for _, file := range v.origin.Sources {
		for _, line := range file.Lines {
			if !strings.Contains(line.Text, evidence.Mask) {
				v.shown[evidence.Place{Source: file.Source, Line: line.Number}] = line.Text
			}
		}
	}
	// A line of user data that has changed was masked, so its source has a secret in it.
	for i, line := range v.origin.Lines {
		if line.Sum != checksum(v.lines[i]) {
			for _, stretch := range line.Stretches {
				delete(v.shown, stretch.Place)
			}
		}
	}
	return v
}

// point is a place in the source.
type point struct {
	evidence.Written
	// stretch is the part of the user data's line that is written there.
	stretch *evidence.Stretch
}

// locate turns an offset in the user data into a line, counted from 0, and an offset in that line.
func (v *View) locate(offset int) (line, column int) {
	for line < len(v.lines)-1 && offset >= len(v.lines[line]) {
		offset -= len(v.lines[line])
		line++
	}
	return line, offset
}

// pointAt returns the place in the source of the byte at an offset of the user data.
// It reports false unless the byte is written out there, on a line that may be shown.
func (v *View) pointAt(offset int) (point, bool) { return v.pointNear(offset, 0) }

// pointAfter is pointAt for the place just after that byte.
func (v *View) pointAfter(offset int) (point, bool) { return v.pointNear(offset, 1) }

// pointNear finds the byte at an offset, and returns the place so many bytes after it.
func (v *View) pointNear(offset, bytesAfter int) (point, bool) {
	if offset < 0 {
		return point{}, false
	}
	line, column := v.locate(offset)
	stretches := v.origin.Lines[line].Stretches
	at := slices.IndexFunc(stretches, func(stretch evidence.Stretch) bool { return covers(stretch, column) })
	if at < 0 || stretches[at].Syntax == "" {
		return point{}, false
	}
	found := point{Written: stretches[at].Written, stretch: &stretches[at]}
	if _, isShown := v.shown[found.Place]; !isShown {
		return point{}, false
	}
	before := v.lines[line][found.stretch.Start : column+bytesAfter]
	// In a heredoc or a YAML block, the place after a line break is the start of the next line of source.
	if isBlock(found.Syntax) && strings.HasSuffix(before, "\n") {
		found.Line++
		found.Column = 0
		return found, true
	}
	found.Column += len(escape(before, found.Syntax))
	return found, true
}

func covers(stretch evidence.Stretch, column int) bool {
	return stretch.Start <= column && column < stretch.End
}

// Cite returns the line of source for a range of the user data, if the user wrote it.
func (v *View) Cite(offset, width int) (origin boot.Origin, found bool) {
	start, found := v.pointAt(offset)
	if !found {
		return v.citeExpression(offset)
	}
	text := strings.TrimSuffix(v.shown[start.Place], "\r")
	origin = boot.Origin{Source: start.Source, Line: start.Line, Text: text, Column: min(start.Column, len(text))}
	if end, found := v.pointAfter(offset + width - 1); found && width > 0 && end.Place == start.Place {
		origin.Width = max(0, min(end.Column, len(text))-origin.Column)
	}
	return origin, true
}

// citeExpression returns the line of source for a computed value, if that line also has text that is written out.
func (v *View) citeExpression(offset int) (origin boot.Origin, found bool) {
	line, column := v.locate(offset)
	stretches := v.origin.Lines[line].Stretches
	for _, stretch := range stretches {
		text, isShown := v.shown[stretch.Place]
		isBeside := func(other evidence.Stretch) bool { return other.Place == stretch.Place && other.Syntax != "" }
		if covers(stretch, column) && isShown && slices.ContainsFunc(stretches, isBeside) {
			return boot.Origin{Source: stretch.Source, Line: stretch.Line, Text: strings.TrimSuffix(text, "\r")}, true
		}
	}
	return origin, false
}

// IsUsersText reports whether the byte at an offset comes from the user's source, and not from a tool or a module.
func (v *View) IsUsersText(offset int) bool {
	line, column := v.locate(offset)
	return slices.ContainsFunc(v.origin.Lines[line].Stretches, func(stretch evidence.Stretch) bool {
		return covers(stretch, column)
	})
}

// HeredocEnding returns the heredoc that ends with the line at this offset, and its file. It returns nil if none does.
func (v *View) HeredocEnding(offset int) (file string, heredoc *evidence.Heredoc) {
	line, _ := v.locate(offset)
	for _, stretch := range v.origin.Lines[line].Stretches {
		if stretch.Heredoc != nil && stretch.End == len(v.lines[line]) {
			return stretch.Source, stretch.Heredoc
		}
	}
	return "", nil
}
