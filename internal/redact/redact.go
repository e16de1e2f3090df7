// Package redact finds secrets in text and masks them.
//
// It has two layers. [Redactor.Text] masks what a name, a position or a spelling shows to be a secret,
// in any text. [Redactor.UserData] and [Redactor.Log] then turn the default around for scripts and
// their traces: a literal stays only if it is known to be safe.
//
// Only literals are masked. Lines, quotes and expressions stay, so the text parses as it did.
package redact

import (
	"strings"
	"sync"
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
	mu sync.Mutex
	// secrets holds the values that are known to be secrets.
	secrets map[string]bool
	// learned counts those of them that came from text that is not kept.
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
		r.remember(&f, withoutLimit)
		return f.masked(counts)
	}
	return rewriteEncoded(mask(text), mask, counts)
}

// Learn remembers the secrets of a text that is itself thrown away.
func (r *Redactor) Learn(text string) {
	f := finder{text: text}
	f.findByKeyword()
	r.remember(&f, upToMaxLearned)
}

// Learner is Learn for a caller that has already searched many texts for the [Keywords]. It also learns the values in
// the output of set -x, as guesses. The function that it returns reuses its memory from one text to the next, so it is
// not safe for concurrent use.
func (r *Redactor) Learner() func(text string, hits []Hit) {
	var f finder
	traces := &traceLearner{seen: map[string]bool{}, recent: map[string]bool{}}
	return func(text string, hits []Hit) {
		f = finder{text: text, spans: f.spans[:0], traces: traces}
		for _, hit := range hits {
			f.findAt(hit)
		}
		r.remember(&f, upToMaxLearned)
		r.rememberGuesses(traces.guesses, upToMaxLearned)
		traces.guesses = traces.guesses[:0]
	}
}

// Remember takes a value that is known to be secret.
func (r *Redactor) Remember(secret string) {
	r.remember(&finder{text: secret, spans: []span{{end: len(secret)}}}, withoutLimit)
}

// The values of the argument bounded.
const (
	upToMaxLearned = true
	withoutLimit   = false
)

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
