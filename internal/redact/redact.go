// Package redact finds secrets in text and masks them.
//
// It has two layers. [Redactor.Text] masks what a name, a position or a spelling shows to be a secret,
// in any text. [Redactor.UserData] and [Redactor.Log] then turn the default around for scripts and
// their traces: a literal stays only if it is known to be safe.
//
// Only literals are masked. Lines, quotes and expressions stay, so the text parses as it did.
package redact

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"eksjoin-doctor/internal/evidence"
)

// Kind is a kind of secret, as a report names it.
type Kind string

// The kinds.
const (
	AWSKey      Kind = "AWS key"
	PrivateKey  Kind = "private key"
	Password    Kind = "password"
	Token       Kind = "token or key"
	URLPassword Kind = "credentials in a URL"
	Opaque      Kind = "data that cannot be searched"
	Unknown     Kind = "value not known to be safe"
	Custom      Kind = "match of --redact"
	Repeat      Kind = "repeat of a secret"
)

// Counts says how many secrets of each kind were masked.
type Counts map[Kind]int

// OtherFields is the source under which secrets outside user data and logs are counted.
const OtherFields = "other fields"

// maxLearned bounds the secrets remembered from text that is not kept.
const maxLearned = 5000

// Redactor masks secrets and remembers them. It is safe for concurrent use.
type Redactor struct {
	mu      sync.Mutex
	secrets map[string]bool
	learned int
	// guesses holds the values that were masked for not being known to be safe.
	guesses map[string]bool
}

// New returns a redactor that knows no secret yet.
func New() *Redactor { return &Redactor{secrets: map[string]bool{}, guesses: map[string]bool{}} }

// Text masks the secrets that the text itself shows to be secrets, also inside base64 and gzip,
// and adds them to counts. A [Sweeper] then removes them from other places.
func (r *Redactor) Text(text string, counts Counts) string {
	mask := func(text string) string {
		f := finder{text: text, allowance: keptAllowance}
		f.findByKeyword()
		f.findBootstrapTokens()
		f.findVariables()
		r.remember(&f, false)
		return f.masked(counts)
	}
	return rewriteEncoded(mask(text), mask, counts)
}

// Learn remembers the secrets of a text that is itself thrown away.
func (r *Redactor) Learn(text string) {
	f := finder{text: text}
	f.findByKeyword()
	r.remember(&f, true)
}

// Learner is Learn for a caller that has already searched many texts for the [Keywords]. It keeps its
// room from one text to the next, so it is not safe for concurrent use.
func (r *Redactor) Learner() func(text string, hits []Hit) {
	var f finder
	traces := &traceLearner{seen: map[string]bool{}, recent: map[string]bool{}}
	return func(text string, hits []Hit) {
		f = finder{text: text, spans: f.spans[:0], traces: traces}
		for _, hit := range hits {
			f.findAt(hit)
		}
		r.remember(&f, true)
		r.guess(traces.guesses, true)
		traces.guesses = traces.guesses[:0]
	}
}

// Remember takes a value that is known to be secret.
func (r *Redactor) Remember(secret string) {
	r.remember(&finder{text: secret, spans: []span{{end: len(secret)}}}, false)
}

// remember keeps what the finder found, for a sweeper. With bounded, it stops at maxLearned.
func (r *Redactor) remember(f *finder, bounded bool) {
	if len(f.spans) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range f.spans {
		if s.kind == Opaque {
			continue
		}
		for line := range strings.Lines(f.text[s.start:s.end]) {
			secret := strings.TrimSpace(line)
			full := bounded && r.learned >= maxLearned
			if full || !sweepable(secret) || r.secrets[secret] {
				continue
			}
			r.secrets[strings.Clone(secret)] = true
			if bounded {
				r.learned++
			}
		}
	}
}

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

// prefixLength counts the leading bytes that pass the test.
func prefixLength(text string, test func(byte) bool) int {
	n := 0
	for n < len(text) && test(text[n]) {
		n++
	}
	return n
}
