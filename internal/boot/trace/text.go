// Package trace holds what the replays of all languages share: [Text], which remembers where in the user data each
// of its bytes came from, and the [Record] of what the scripts do. To replay a script is to work out what it would do
// on the node, without running it.
package trace

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// UnknownMarker stands, inside a text, for a part that only the node can know, such as a command's output. That
// part may be empty. Like [evidence.Mask], which stands for a secret, it is a plain word, so a file that holds it
// can still be parsed.
const UnknownMarker = "__UNKNOWN__"

// Known says whether no part of s is unknown or masked.
func Known(s string) bool {
	return !strings.Contains(s, UnknownMarker) && !strings.Contains(s, evidence.Mask)
}

// Span is a range of bytes in the user data. An empty one points at a line, and marks nothing on it.
type Span struct{ Start, End int }

// Nowhere is the span of text that is not in the user data.
var Nowhere = Span{Start: -1, End: -1}

// Empty says whether the span holds no bytes, so that there is nothing to mark or to edit.
func (s Span) Empty() bool { return s.End <= s.Start }

// Holds says whether other lies within s.
func (s Span) Holds(other Span) bool { return s.Start <= other.Start && other.End <= s.End }

// UnsetVariable is a variable that a script reads and has not set.
type UnsetVariable struct {
	Name string
	At   Span
	// Braced says that it is written as ${name}, like a template's placeholder.
	Braced bool
}

// origin says where one byte of a [Text] came from. A byte that was copied from the user data has its offset there.
// Any other has a negative origin: noOrigin, or the result of computedFrom.
type origin int32

const noOrigin origin = -1

// computedFrom returns the origin of a byte that was computed from the text at an offset. Offset 0 gives -2, offset 1
// gives -3, and so on.
func computedFrom(offset int) origin { return noOrigin - 1 - origin(offset) }

func (o origin) isComputed() bool { return o < noOrigin }

// point returns the empty span at the place that a byte was copied or computed from.
func (o origin) point() Span {
	offset := int(o)
	if o.isComputed() {
		offset = int(noOrigin - 1 - o)
	}
	return Span{Start: offset, End: offset}
}

// Text is a string with the origin of each byte. It never changes.
type Text struct {
	value string
	// origins has one entry for each byte. It is nil if no byte has an origin.
	origins []origin
	// unset is a pointer to keep a Text small. Texts are copied all the time, and few have unset variables.
	unset *[]UnsetVariable
}

// Source returns the user data itself as a text.
func Source(userData string) Text {
	origins := make([]origin, len(userData))
	for i := range origins {
		origins[i] = origin(i)
	}
	return Text{value: userData, origins: origins}
}

// Plain returns a text that is not from the user data.
func Plain(s string) Text { return Text{value: s} }

// Unset returns the empty value of a variable that is not set.
func Unset(variable UnsetVariable) Text { return Text{unset: &[]UnsetVariable{variable}} }

// Derive returns s as a text that was computed from t. It points at the start of t, and cannot be edited.
func (t Text) Derive(s string) Text {
	start := t.Span().Start
	if start < 0 {
		return Plain(s)
	}
	return Text{value: s, origins: slices.Repeat([]origin{computedFrom(start)}, len(s))}
}

// AsUnknown returns [UnknownMarker] as a text that points at the start of t. It is for a value that is computed
// from t, and that replay cannot know.
func (t Text) AsUnknown() Text { return t.Derive(UnknownMarker) }

// WithBytes returns s with the origins of t, as after a change of case. If the lengths differ, it is [Text.Derive].
func (t Text) WithBytes(s string) Text {
	if len(s) != len(t.value) {
		return t.Derive(s)
	}
	return Text{value: s, origins: t.origins, unset: t.unset}
}

// Pick returns s as a text whose byte i came from byte from[i] of t.
func (t Text) Pick(s string, from []int) Text {
	if len(t.origins) == 0 {
		return Plain(s)
	}
	origins := make([]origin, len(s))
	for i := range origins {
		origins[i] = t.origins[min(from[i], len(t.origins)-1)]
	}
	return Text{value: s, origins: origins}
}

func (t Text) String() string { return t.value }

// Len counts the bytes.
func (t Text) Len() int { return len(t.value) }

// UnsetVariables lists the variables that went into t and were not set.
func (t Text) UnsetVariables() []UnsetVariable {
	if t.unset == nil {
		return nil
	}
	return *t.unset
}

// Known says whether no part of t is unknown or masked.
func (t Text) Known() bool { return Known(t.value) }

// Get returns the text, and says whether it is both known and not empty.
func (t Text) Get() (string, bool) { return t.value, t.value != "" && t.Known() }

// CertainlyNotEmpty says whether t is certainly not empty. Its unknown parts may be.
func (t Text) CertainlyNotEmpty() bool { return strings.ReplaceAll(t.value, UnknownMarker, "") != "" }

// HasContent is No for an empty text, Maybe for one that is wholly unknown, and Yes for any other.
func (t Text) HasContent() Truth {
	if t.Len() > 0 && !t.CertainlyNotEmpty() {
		return Maybe
	}
	return Is(t.Len() > 0)
}

// Span returns the place of t in the user data. It starts at the first byte that has an origin, and goes on for as
// long as the origins go forward.
func (t Text) Span() Span {
	first := slices.IndexFunc(t.origins, func(o origin) bool { return o != noOrigin })
	if first < 0 {
		return Nowhere
	}
	start := t.origins[first]
	if start.isComputed() {
		return start.point()
	}
	last := start
	for _, next := range t.origins[first:] {
		if goesBack := next >= 0 && next < last; goesBack {
			break
		}
		last = max(last, next)
	}
	return Span{Start: int(start), End: int(last) + 1}
}

// Between returns the place of the bytes from i up to j. It looks only at the first and the last, so it is fast.
func (t Text) Between(i, j int) Span {
	if len(t.origins) == 0 {
		return Nowhere
	}
	i = min(max(i, 0), len(t.origins)-1)
	start := t.origins[i]
	last := t.origins[max(min(j, len(t.origins))-1, i)]
	switch {
	case start == noOrigin:
		return t.Slice(i, j).Span()
	case start.isComputed() || last < start:
		return start.point()
	}
	return Span{Start: int(start), End: int(last) + 1}
}
