package redact

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// This file holds the finder, in which the searches of this package record the places of secrets, and which then masks
// them. It also bounds the work of those searches.

// span is the place of a secret.
type span struct {
	start, end int
	kind       Kind
}

// finder collects the secrets of one text.
type finder struct {
	text  string
	spans []span
	// variables holds the names of the script's variables that are used as a password.
	variables map[string]bool
	tables    tableCursor
	// done holds the offset up to which each search in triggers has looked. It needs an entry for each of them.
	done [48]int32
	// work counts the bytes that the searches have looked at. allowance is added to the limit on that count.
	work, allowance int
	// givenUp says that the limit was passed, and the rest of the text is masked.
	givenUp bool
	// traces is set only for a part of a log that may be thrown away. It learns the values in the output of set -x.
	traces *traceLearner
}

// add records a secret, unless it is blank or is masked already.
func (f *finder) add(start, end int, kind Kind) {
	if start >= end || strings.Trim(strings.ReplaceAll(f.text[start:end], evidence.Mask, ""), " \t\r\n") == "" {
		return
	}
	// A pattern that matches part of a mask must not grow it at each pass.
	margin := len(evidence.Mask) - (end - start)
	if margin > 0 && strings.Contains(f.text[max(0, start-margin):min(len(f.text), end+margin)], evidence.Mask) {
		return
	}
	f.spans = append(f.spans, span{start, end, kind})
}

// masked returns the text with each span replaced. Spans that overlap count as one.
func (f *finder) masked(counts Counts) string {
	if len(f.spans) == 0 {
		return f.text
	}
	slices.SortStableFunc(f.spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var out strings.Builder
	done := 0
	for i := 0; i < len(f.spans); {
		s := f.spans[i]
		for i++; i < len(f.spans) && f.spans[i].start < s.end; i++ {
			s.end = max(s.end, f.spans[i].end)
		}
		out.WriteString(f.text[done:s.start])
		out.WriteString(MaskLines(f.text[s.start:s.end]))
		done = s.end
		counts[s.kind]++
	}
	out.WriteString(f.text[done:])
	return out.String()
}

// MaskLines masks each line on its own, and keeps indentation and line ends.
func MaskLines(secret string) string {
	var out strings.Builder
	for line := range strings.Lines(secret) {
		if body := strings.Trim(line, " \t\r\n"); body != "" {
			line = strings.Replace(line, body, evidence.Mask, 1)
		}
		out.WriteString(line)
	}
	return out.String()
}

// searchDistance bounds how far a search looks along a line, so that time stays linear on a huge one.
const searchDistance = 1024

// The searches may look at each byte of a text workPerByte times. A text that is kept in the snapshot gets
// keptAllowance bytes more. Only a text that is almost all names of secrets reaches that limit.
const (
	workPerByte   = 24
	keptAllowance = 4 << 20
)

func (f *finder) overWorkLimit() bool { return f.work > f.allowance+workPerByte*len(f.text) }

// window returns the text from the offset on, but at most length bytes.
func (f *finder) window(offset, length int) string {
	text := f.text[offset:min(len(f.text), offset+length)]
	f.work += len(text)
	return text
}

// lineBefore returns the part of the line that precedes the offset.
func (f *finder) lineBefore(offset int) string {
	text := f.text[max(0, offset-searchDistance):offset]
	text = text[strings.LastIndexByte(text, '\n')+1:]
	f.work += len(text)
	return text
}

// lineAfter returns the rest of the line, without its end.
func (f *finder) lineAfter(offset int) string {
	line, _, _ := strings.Cut(f.text[offset:min(len(f.text), offset+16*searchDistance)], "\n")
	f.work += len(line) + 1
	return strings.TrimRight(line, "\r")
}
