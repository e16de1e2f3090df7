package boot

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
)

// This file builds the edits that fix a problem in the user data, and applies them. Each builder returns a list, so
// that it can return none.

// Edit replaces a span of the user data. A problem's edits become the patch that a report offers.
type Edit struct {
	At   trace.Span
	With string
}

// Replace returns the edit that replaces a span. It returns none for text that was computed and not written.
func Replace(at trace.Span, with string) []Edit {
	if at.Empty() || at.Start < 0 {
		return nil
	}
	return []Edit{{At: at, With: with}}
}

// Insert returns the edit that adds text at an offset.
func Insert(offset int, text string) []Edit {
	return []Edit{{At: trace.Span{Start: offset, End: offset}, With: text}}
}

// appendLines returns the edit that adds lines to the end of the user data. It first ends the last line, if needed.
func appendLines(userData, lines string) []Edit {
	if !strings.HasSuffix(userData, "\n") {
		lines = "\n" + lines
	}
	return Insert(len(userData), lines)
}

// DropLines returns the edit that removes the lines of a span.
func (p *Plan) DropLines(at trace.Span) []Edit {
	if at.Empty() {
		return nil
	}
	return Replace(p.wholeLines(at), "")
}

// retypeEdits returns the edit that changes the type of a YAML or TOML value, by adding or removing its quotes.
func retypeEdits(entry *unwrap.Value, wanted unwrap.Kind) []Edit {
	at := entry.Text.Span()
	switch {
	case at.Empty():
		return nil
	case wanted == unwrap.String:
		return Replace(at, `"`+entry.Text.String()+`"`)
	case entry.Kind == unwrap.String && (wanted == unwrap.Int || wanted == unwrap.Bool):
		withQuotes := trace.Span{Start: at.Start - 1, End: at.End + 1}
		return Replace(withQuotes, entry.Text.String())
	}
	return nil
}

// Edited returns the user data with the edits made, and with the line endings that the user chose. It fails if the
// edits overlap, touch masked text, or change nothing.
func (p *Plan) Edited(edits []Edit) (document evidence.Document, ok bool) {
	document = p.Input.UserData
	text := document.Text
	edits = slices.Clone(edits)
	slices.SortStableFunc(edits, func(a, b Edit) int { return cmp.Compare(a.At.Start, b.At.Start) })
	opening, _, _ := strings.Cut(text, "\n")
	usesCRLF := strings.HasSuffix(opening, "\r")

	var edited strings.Builder
	copiedUpTo := 0
	for _, edit := range slices.Compact(edits) {
		overlaps := edit.At.Start < copiedUpTo
		outOfRange := edit.At.End > len(text) || edit.At.End < edit.At.Start
		if overlaps || outOfRange || p.touchesMask(edit.At) {
			return document, false
		}
		if usesCRLF {
			edit.With = strings.ReplaceAll(strings.ReplaceAll(edit.With, "\r\n", "\n"), "\n", "\r\n")
		}
		edited.WriteString(text[copiedUpTo:edit.At.Start] + edit.With)
		copiedUpTo = edit.At.End
	}
	document.Text = edited.String() + text[copiedUpTo:]
	document.Bytes.Size += len(document.Text) - len(text)
	return document, document.Text != text
}

// touchesMask says whether a patch that replaces a span would hold the mask that hides a secret. Such a patch would not
// apply to the user's file.
func (p *Plan) touchesMask(at trace.Span) bool {
	if at.Empty() {
		return false
	}
	// A patch holds whole lines. But a patch of source, such as Terraform, holds the user's expression in the place
	// of the mask, so there the rest of the line can change.
	if isFromSource := p.Input.UserData.Origin != nil; !isFromSource {
		at = p.wholeLines(at)
	}
	return strings.Contains(p.Written(at), evidence.Mask)
}
