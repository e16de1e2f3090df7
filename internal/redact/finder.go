package redact

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// span is the place of a secret.
type span struct {
	start, end int
	kind       Kind
}

// finder collects the secrets of one text.
type finder struct {
	text  string
	spans []span
	// variables holds the names of those that are used as a password.
	variables map[string]bool
	tables    tableCursor
	// done holds, for each trigger, the offset up to which it has looked.
	done [48]int32
	// work counts the bytes that rules have looked at, and allowance is added to its bound.
	work, allowance int
	givenUp         bool
	// traces is set where the text may be thrown away.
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

// reach bounds how far a rule looks along a line, so that time stays linear on a huge one.
const reach = 1024

// A text may be looked at workPerByte times over, and one that is kept some more. Only a text made of
// little but secrets' names gets there.
const (
	workPerByte   = 24
	keptAllowance = 4 << 20
)

func (f *finder) exhausted() bool { return f.work > f.allowance+workPerByte*len(f.text) }

// window returns up to so many bytes from the offset.
func (f *finder) window(offset, length int) string {
	text := f.text[offset:min(len(f.text), offset+length)]
	f.work += len(text)
	return text
}

// before returns the part of the line that precedes the offset.
func (f *finder) before(offset int) string {
	text := f.text[max(0, offset-reach):offset]
	text = text[strings.LastIndexByte(text, '\n')+1:]
	f.work += len(text)
	return text
}

// after returns the rest of the line, without its end.
func (f *finder) after(offset int) string {
	line, _, _ := strings.Cut(f.text[offset:min(len(f.text), offset+16*reach)], "\n")
	f.work += len(line) + 1
	return strings.TrimRight(line, "\r")
}
