package redact

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/keywords"
	"eksjoin-doctor/internal/lex"
)

// This file finds and masks what the user's own --redact patterns match.

// Match is the place of something that the user asked to mask.
type Match struct{ Start, End int }

// Patterns finds what the user's own patterns match: the group named "secret" where there is one, and
// otherwise the whole match. A value that was found once is then found without its context too.
type Patterns struct {
	patterns []*regexp.Regexp
	learned  map[string]bool
	// values and set are the learned values, ready to be searched for. They are made on first use.
	values []string
	set    *keywords.Set
}

// NewPatterns returns patterns that have learned nothing yet.
func NewPatterns(patterns []*regexp.Regexp) *Patterns {
	return &Patterns{patterns: patterns, learned: map[string]bool{}}
}

// minLearned is the length from which a match is looked for elsewhere, as a whole word.
const minLearned = 4

// Learn remembers what the patterns match in the text.
func (p *Patterns) Learn(text string) {
	for _, m := range p.matches(text) {
		for line := range strings.Lines(text[m.start:m.end]) {
			value := strings.TrimSpace(line)
			if len(value) < minLearned || p.learned[value] {
				continue
			}
			p.set = nil
			for _, spelling := range append(spellings(value), value) {
				p.learned[strings.Clone(spelling)] = true
			}
		}
	}
}

func (p *Patterns) matches(text string) []span {
	f := finder{text: text}
	for _, pattern := range p.patterns {
		// Group 0 is the whole match.
		group := max(0, pattern.SubexpIndex("secret"))
		search := func(offset int, text string) {
			for _, match := range pattern.FindAllStringSubmatchIndex(text, -1) {
				f.add(offset+match[2*group], offset+match[2*group+1], Custom)
			}
		}
		// Search the whole text, so that a match may span lines, and then each line, so that ^ and $ work there.
		search(0, text)
		offset := 0
		for line := range strings.Lines(text) {
			if len(line) < len(text) || strings.HasSuffix(line, "\n") {
				search(offset, strings.TrimRight(line, "\r\n"))
			}
			offset += len(line)
		}
	}
	return f.spans
}

// Find returns the matches and the learned values in the text, in order and without overlaps.
func (p *Patterns) Find(text string) []Match {
	if p.set == nil {
		p.values = p.values[:0]
		for value := range p.learned {
			p.values = append(p.values, value)
		}
		p.set = keywords.New(p.values)
	}
	f := finder{text: text, spans: p.matches(text)}
	p.set.Each(text, func(index, start int) {
		value := p.values[index]
		end := start + len(value)
		isWhole := (start == 0 || !lex.IsAlnum(text[start-1])) && (end == len(text) || !lex.IsAlnum(text[end]))
		// The search ignores case, so compare again. A long value counts even inside another word.
		if text[start:end] == value && (isWhole || len(value) >= minSwept) {
			f.add(start, end, Custom)
		}
	})
	slices.SortFunc(f.spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var found []Match
	for _, s := range f.spans {
		if last := len(found) - 1; last >= 0 && s.start < found[last].End {
			found[last].End = max(found[last].End, s.end)
		} else {
			found = append(found, Match{s.start, s.end})
		}
	}
	return found
}

// Mask masks all that Find finds, also inside base64 and gzip.
func (p *Patterns) Mask(text string) string {
	mask := func(text string) string {
		f := finder{text: text}
		for _, m := range p.Find(text) {
			f.add(m.Start, m.End, Custom)
		}
		return f.masked(Counts{})
	}
	return RewriteEncoded(mask(text), mask)
}

// MoveMark returns the place that a marked part of the text has after Mask.
func (p *Patterns) MoveMark(text string, marked Match) Match {
	moved := marked
	for _, m := range p.Find(text) {
		growth := len(MaskLines(text[m.Start:m.End])) - (m.End - m.Start)
		switch {
		case m.End <= marked.Start:
			moved.Start += growth
			moved.End += growth
		case m.Start < marked.End:
			// The match overlaps the marked part, which grows to cover the whole mask.
			moved.Start -= max(0, marked.Start-m.Start)
			moved.End += growth + max(0, m.End-marked.End)
		}
	}
	masked := p.Mask(text)
	return Match{min(moved.Start, len(masked)), min(moved.End, len(masked))}
}
