package anonymize

import (
	"cmp"
	"slices"
	"strings"
)

// span is a place in a text.
type span struct{ start, end int }

func (s span) in(text string) string { return text[s.start:s.end] }

// edit replaces a place in a text with a stand-in.
type edit struct {
	span
	standIn string
}

// applyEdits returns the text with the edits made. Of two edits that start at the same place the longer one
// wins, and then the one that is listed first.
func applyEdits(text string, edits []edit) string {
	if len(edits) == 0 {
		return text
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	var out strings.Builder
	copiedUpTo := 0
	for _, change := range edits {
		if change.end <= copiedUpTo {
			continue
		}
		out.WriteString(text[copiedUpTo:max(copiedUpTo, change.start)])
		out.WriteString(change.standIn)
		copiedUpTo = change.end
	}
	return out.String() + text[copiedUpTo:]
}
