// Package trace holds what the replays of every language share: text that remembers where in the
// user data each of its bytes came from, and the record of what a script does.
package trace

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// Unknown stands for text that only the node can know, and which may be empty. Like
// [evidence.Mask] it is a plain word, so a file that holds it can be parsed in its turn.
const Unknown = "__UNKNOWN__"

// Span is a range of bytes in the user data. An empty one names a line and marks nothing on it.
type Span struct{ Start, End int }

// Nowhere is the span of text that is not in the user data.
var Nowhere = Span{-1, -1}

// Empty says that the span holds no bytes, so there is nothing to mark or to edit.
func (s Span) Empty() bool { return s.End <= s.Start }

// Holds says whether other lies within s.
func (s Span) Holds(other Span) bool { return s.Start <= other.Start && other.End <= s.End }

// Hole is a variable that was read without having been set.
type Hole struct {
	Name string
	At   Span
	// Braced says that it was written ${name}, as a template's placeholder is.
	Braced bool
}

// maxHoles keeps a loop that doubles a value from doubling its holes too.
const maxHoles = 16

// Text is an immutable string with the origin of each byte.
type Text struct {
	s string
	// at is nil, or holds for each byte its offset, unplaced, or near(offset) where the byte was
	// computed from what stands there.
	at []int32
	// holes is a pointer because texts are copied all the time, and few have any.
	holes *[]Hole
}

const unplaced = -1

// near encodes an offset below unplaced, and is its own inverse.
func near(offset int32) int32 { return -offset - 2 }

// Source is the user data itself.
func Source(s string) Text {
	at := make([]int32, len(s))
	for i := range at {
		at[i] = int32(i)
	}
	return Text{s: s, at: at}
}

// Plain is text from no place.
func Plain(s string) Text { return Text{s: s} }

// Unset is the empty value of a variable that was never set.
func Unset(hole Hole) Text { return Text{holes: &[]Hole{hole}} }

// Derive is s, as computed from t.
func (t Text) Derive(s string) Text {
	start := t.Span().Start
	if start < 0 {
		return Plain(s)
	}
	return Text{s: s, at: slices.Repeat([]int32{near(int32(start))}, len(s))}
}

// Unknown is a value computed from t that replay cannot know.
func (t Text) Unknown() Text { return t.Derive(Unknown) }

// Respell is s with the origins of t, whose length it has.
func (t Text) Respell(s string) Text {
	if len(s) != len(t.s) {
		return t.Derive(s)
	}
	return Text{s: s, at: t.at, holes: t.holes}
}

// Pick is s, whose byte i came from byte from[i] of t.
func (t Text) Pick(s string, from []int) Text {
	if len(t.at) == 0 {
		return Plain(s)
	}
	at := make([]int32, len(s))
	for i := range at {
		at[i] = t.at[min(from[i], len(t.at)-1)]
	}
	return Text{s: s, at: at}
}

func (t Text) String() string { return t.s }

// Len counts bytes.
func (t Text) Len() int { return len(t.s) }

// Holes lists the unset variables that went into t.
func (t Text) Holes() []Hole {
	if t.holes == nil {
		return nil
	}
	return *t.holes
}

// Known says that no part of t is unknown or masked.
func (t Text) Known() bool { return Known(t.s) }

// Known says that no part of s is unknown or masked.
func Known(s string) bool {
	return !strings.Contains(s, Unknown) && !strings.Contains(s, evidence.Mask)
}

// Get returns the text, and whether it is both known and not empty.
func (t Text) Get() (string, bool) { return t.s, t.s != "" && t.Known() }

// Filled says that t is certainly not empty.
func (t Text) Filled() bool { return strings.ReplaceAll(t.s, Unknown, "") != "" }

// Slice is the bytes from i up to j.
func (t Text) Slice(i, j int) Text {
	j = min(max(j, 0), len(t.s))
	i = min(max(i, 0), j)
	if t.at == nil {
		return Text{s: t.s[i:j], holes: t.holes}
	}
	return Text{s: t.s[i:j], at: t.at[i:j:j], holes: t.holes}
}

// From is the bytes from i on.
func (t Text) From(i int) Text { return t.Slice(i, len(t.s)) }

// Span runs from the first placed byte for as long as the origins go forward.
func (t Text) Span() Span {
	first := slices.IndexFunc(t.at, func(at int32) bool { return at != unplaced })
	if first < 0 {
		return Nowhere
	}
	start := t.at[first]
	if start < unplaced {
		return Span{int(near(start)), int(near(start))}
	}
	last := start
	for _, at := range t.at[first:] {
		if at >= 0 && at < last {
			break
		}
		last = max(last, at)
	}
	return Span{int(start), int(last) + 1}
}

// Between is the span of the bytes from i up to j, in constant time.
func (t Text) Between(i, j int) Span {
	if len(t.at) == 0 {
		return Nowhere
	}
	i = min(max(i, 0), len(t.at)-1)
	start := t.at[i]
	last := t.at[max(min(j, len(t.at))-1, i)]
	switch {
	case start == unplaced:
		return t.Slice(i, j).Span()
	case start < unplaced:
		return Span{int(near(start)), int(near(start))}
	case last < start:
		return Span{int(start), int(start)}
	}
	return Span{int(start), int(last) + 1}
}

// Concat joins texts.
func Concat(parts ...Text) Text {
	if len(parts) == 1 {
		return parts[0]
	}
	size := 0
	filled := 0
	last := 0
	for i, part := range parts {
		if size += len(part.s); len(part.s) > 0 || part.holes != nil {
			filled = filled + 1
			last = i
		}
	}
	if filled == 1 {
		return parts[last]
	}
	var s strings.Builder
	s.Grow(size)
	out := Text{at: make([]int32, 0, size)}
	for _, part := range parts {
		s.WriteString(part.s)
		out.at = append(out.at, part.at...)
		for len(out.at) < s.Len() {
			out.at = append(out.at, unplaced)
		}
		for _, hole := range part.Holes() {
			if have := out.Holes(); len(have) < maxHoles && !slices.Contains(have, hole) {
				out.holes = new(append(have, hole))
			}
		}
	}
	out.s = s.String()
	return out
}

// Join joins texts with a separator.
func Join(parts []Text, separator string) Text {
	all := make([]Text, 0, 2*len(parts))
	for i, part := range parts {
		if i > 0 {
			all = append(all, Plain(separator))
		}
		all = append(all, part)
	}
	return Concat(all...)
}

// Cut is [strings.Cut].
func (t Text) Cut(separator string) (before, after Text, found bool) {
	i := strings.Index(t.s, separator)
	if i < 0 {
		return t, Text{}, false
	}
	return t.Slice(0, i), t.From(i + len(separator)), true
}

// Split is [strings.Split], for a separator that is not empty.
func (t Text) Split(separator string) []Text {
	var parts []Text
	for {
		before, after, found := t.Cut(separator)
		parts = append(parts, before)
		if !found || separator == "" {
			return parts
		}
		t = after
	}
}

// Replace is [strings.ReplaceAll].
func (t Text) Replace(old, with string) Text {
	if old == "" || !strings.Contains(t.s, old) {
		return t
	}
	return Join(t.Split(old), with)
}

// ReplaceEach returns the parts of t with each match of a pattern replaced, for [Concat].
func (t Text) ReplaceEach(pattern *regexp.Regexp, replace func(found Text) Text) (parts []Text) {
	start := 0
	for _, match := range pattern.FindAllStringIndex(t.s, -1) {
		parts = append(parts, t.Slice(start, match[0]), replace(t.Slice(match[0], match[1])))
		start = match[1]
	}
	return append(parts, t.From(start))
}

// TrimSpace is [strings.TrimSpace].
func (t Text) TrimSpace() Text { return t.TrimLeft(" \t\r\n").TrimRight(" \t\r\n") }

// TrimLeft is [strings.TrimLeft].
func (t Text) TrimLeft(cutset string) Text {
	return t.From(len(t.s) - len(strings.TrimLeft(t.s, cutset)))
}

// TrimRight is [strings.TrimRight].
func (t Text) TrimRight(cutset string) Text { return t.Slice(0, len(strings.TrimRight(t.s, cutset))) }

// Either is a value that is a or b: the words that both start with, then the unknown.
func Either(a, b Text) Text {
	if a.s == b.s {
		return a
	}
	shared := 0
	for shared < min(len(a.s), len(b.s)) && a.s[shared] == b.s[shared] {
		shared++
	}
	// Cutting only where an item ends keeps a marker whole.
	if shared < min(len(a.s), len(b.s)) {
		shared = strings.LastIndexAny(a.s[:shared], " ,=\n") + 1
	}
	return Concat(a.Slice(0, shared), Plain(Unknown))
}

// Strings drops the origins.
func Strings[T interface{ String() string }](texts []T) []string {
	out := make([]string, len(texts))
	for i, text := range texts {
		out[i] = text.String()
	}
	return out
}
