package trace

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// This file does for a [Text] what package strings does for a string, and keeps the origin of each byte.

// Slice returns the bytes from i up to j. An offset outside the text stands for its nearest end.
func (t Text) Slice(i, j int) Text {
	j = min(max(j, 0), len(t.value))
	i = min(max(i, 0), j)
	if t.origins == nil {
		return Text{value: t.value[i:j], unset: t.unset}
	}
	return Text{value: t.value[i:j], origins: t.origins[i:j:j], unset: t.unset}
}

// From returns the bytes from i on.
func (t Text) From(i int) Text { return t.Slice(i, len(t.value)) }

// maxUnsetVariables keeps a loop that doubles a value from doubling its list of unset variables too.
const maxUnsetVariables = 16

// Concat joins texts.
func Concat(parts ...Text) Text {
	if len(parts) == 1 {
		return parts[0]
	}
	size := 0
	usefulParts := 0
	lastUseful := 0
	for i, part := range parts {
		size += part.Len()
		if part.Len() > 0 || part.unset != nil {
			usefulParts++
			lastUseful = i
		}
	}
	if usefulParts == 1 {
		return parts[lastUseful] // there is nothing to copy
	}
	var value strings.Builder
	value.Grow(size)
	result := Text{origins: make([]origin, 0, size)}
	for _, part := range parts {
		value.WriteString(part.value)
		result.origins = append(result.origins, part.origins...)
		for len(result.origins) < value.Len() {
			result.origins = append(result.origins, noOrigin)
		}
		for _, variable := range part.UnsetVariables() {
			listed := result.UnsetVariables()
			if len(listed) < maxUnsetVariables && !slices.Contains(listed, variable) {
				result.unset = new(append(listed, variable))
			}
		}
	}
	result.value = value.String()
	return result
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
	i := strings.Index(t.value, separator)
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
	if old == "" || !strings.Contains(t.value, old) {
		return t
	}
	return Join(t.Split(old), with)
}

// ReplaceEach replaces each match of a pattern. It returns the pieces of the result, for [Record.Concat] to join.
func (t Text) ReplaceEach(pattern *regexp.Regexp, replace func(found Text) Text) (parts []Text) {
	start := 0
	for _, match := range pattern.FindAllStringIndex(t.value, -1) {
		parts = append(parts, t.Slice(start, match[0]), replace(t.Slice(match[0], match[1])))
		start = match[1]
	}
	return append(parts, t.From(start))
}

// TrimSpace removes the spaces, tabs and line endings at both ends.
func (t Text) TrimSpace() Text { return t.TrimLeft(" \t\r\n").TrimRight(" \t\r\n") }

// TrimLeft is [strings.TrimLeft].
func (t Text) TrimLeft(cutset string) Text {
	return t.From(len(t.value) - len(strings.TrimLeft(t.value, cutset)))
}

// TrimRight is [strings.TrimRight].
func (t Text) TrimRight(cutset string) Text {
	return t.Slice(0, len(strings.TrimRight(t.value, cutset)))
}

// Either returns a value that stands for both a and b: the words that both start with, and then [UnknownMarker].
// For "--a=1 --b" and "--a=1 --c", that is "--a=1 " and the marker.
func Either(a, b Text) Text {
	if a.value == b.value {
		return a
	}
	shorter := min(a.Len(), b.Len())
	shared := 0
	for shared < shorter && a.value[shared] == b.value[shared] {
		shared++
	}
	if shared < shorter {
		// Cut only at the end of a word, so that an UnknownMarker or a mask is never cut in half.
		shared = strings.LastIndexAny(a.value[:shared], " ,=\n") + 1
	}
	return Concat(a.Slice(0, shared), Plain(UnknownMarker))
}

// Strings returns texts or arguments as plain strings.
func Strings[T fmt.Stringer](texts []T) []string {
	plain := make([]string, len(texts))
	for i, text := range texts {
		plain[i] = text.String()
	}
	return plain
}
