// Package intake decodes, excerpts and redacts all that enters a snapshot.
package intake

import (
	"cmp"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"eksjoin-doctor/internal/anonymize"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/redact"
	"eksjoin-doctor/internal/walk"
)

// Reader turns logs and user data into masked evidence. It is safe for concurrent use.
type Reader struct {
	redactor *redact.Redactor
	extra    []*regexp.Regexp

	mu sync.Mutex
	// counts holds, by source, what was masked and is not yet in a finished snapshot.
	counts map[string]redact.Counts
}

// New returns a Reader that also masks whatever the extra patterns match.
func New(extra []*regexp.Regexp) *Reader {
	return &Reader{redactor: redact.New(), extra: extra, counts: map[string]redact.Counts{}}
}

// Decode turns bytes into UTF-8 as their byte order mark says. Without one, they pass as they are.
func Decode(r io.Reader) io.Reader { return transform.NewReader(r, decoder()) }

// DecodeBytes is [Decode] for what is already in memory.
func DecodeBytes(data []byte) ([]byte, error) {
	decoded, _, err := transform.Bytes(decoder(), data)
	return decoded, err
}

func decoder() transform.Transformer { return unicode.BOMOverride(transform.Nop) }

// Secret records a value that its source marks as secret, so that Finish removes it.
func (in *Reader) Secret(value string) { in.redactor.Remember(value) }

func (in *Reader) redact(source, text string) string {
	counts := redact.Counts{}
	text = in.redactor.Text(text, counts)
	in.record(source, counts)
	return text
}

func (in *Reader) record(source string, counts redact.Counts) {
	if len(counts) == 0 {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for kind, count := range in.counts[source] {
		counts[kind] += count
	}
	in.counts[source] = counts
}

// Finish is the last step of filling a snapshot. It redacts every string, keeps of user data and traces
// only what is known to be safe, removes each secret that was found anywhere from everywhere, and
// lists what was masked. A second call changes nothing, and an old bundle gets today's masking.
func (in *Reader) Finish(snapshot *evidence.Snapshot) {
	in.rewrite(snapshot, in.redactor.Text, in.redactor.Text, in.redactor.Text)

	// This waits for the whole snapshot, because a script shows which values of its trace are safe.
	names := namesIn(snapshot)
	in.rewrite(snapshot,
		func(text string, counts redact.Counts) string { return in.redactor.UserData(text, names, counts) },
		func(text string, counts redact.Counts) string { return in.redactor.Log(text, names, counts) },
		func(text string, _ redact.Counts) string { return text })

	public := map[string]bool{}
	for _, cluster := range snapshot.Clusters {
		for _, name := range []string{cluster.Name, cluster.Account, cluster.Region} {
			public[name] = true
		}
		for _, group := range cluster.Groups {
			public[group.Name] = true
		}
	}
	secrets := in.redactor.Sweeper(public)
	guesses := in.redactor.GuessSweeper(names)
	sweep := func(text string, counts redact.Counts) string {
		return guesses.Text(secrets.Text(text, counts), counts)
	}
	sources := in.rewrite(snapshot, sweep, sweep, func(field string, counts redact.Counts) string {
		if isMessage(field) {
			return sweep(field, counts)
		}
		return secrets.Text(field, counts)
	})

	in.list(snapshot, sources, sweep)
	if len(in.extra) > 0 {
		anonymize.Hide(snapshot, redact.NewPatterns(in.extra))
	}
	snapshot.Redactions = merged(snapshot.Redactions)
}

// isMessage tells an API's sentence from a name or an ID, by which facts refer to each other.
func isMessage(field string) bool { return strings.Contains(field, " ") }

// namesIn finds what the snapshot shows to be no secret.
func namesIn(snapshot *evidence.Snapshot) *redact.Names {
	names := redact.NewNames()
	studied := map[string]bool{}
	walk.Rewrite(snapshot, walk.Visitor{
		UserData: func(_, text string) string {
			if !studied[text] {
				studied[text] = true
				names.Study(text)
			}
			return text
		},
		Field: func(text string) string {
			if !isMessage(text) {
				names.Publish(text)
			}
			return text
		},
		// Anyone may put anything in these.
		Skip: map[string]bool{"Tags": true, "CA": true},
	})
	walk.Rewrite(snapshot, walk.Visitor{Log: func(_, text string) string {
		names.StudyLog(text)
		return text
	}})
	return names
}

// masker masks a text, and counts what it masked.
type masker func(text string, counts redact.Counts) string

// rewrite passes each text of the snapshot through its masker, and returns the sources that it met.
func (in *Reader) rewrite(snapshot *evidence.Snapshot, userData, log, field masker) map[string]bool {
	sources := map[string]bool{redact.OtherFields: true}
	whole := func(mask masker) func(source, text string) string {
		// A group's instances mostly have the same user data.
		type result struct {
			text   string
			counts redact.Counts
		}
		results := map[string]result{}
		return func(source, text string) string {
			r, done := results[text]
			if !done {
				r.counts = redact.Counts{}
				r.text = mask(text, r.counts)
				results[text] = r
			}
			in.record(source, maps.Clone(r.counts))
			sources[source] = true
			return r.text
		}
	}
	others := redact.Counts{}
	walk.Rewrite(snapshot, walk.Visitor{
		UserData: whole(userData), Log: whole(log), Field: func(text string) string { return field(text, others) },
	})
	in.record(redact.OtherFields, others)
	return sources
}

// list moves the counts of these sources into the snapshot.
func (in *Reader) list(snapshot *evidence.Snapshot, sources map[string]bool, sweep masker) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for source := range sources {
		shown := sweep(in.redactor.Text(source, redact.Counts{}), redact.Counts{})
		for kind, count := range in.counts[source] {
			redaction := evidence.Redaction{Source: shown, Kind: string(kind), Count: count}
			snapshot.Redactions = append(snapshot.Redactions, redaction)
		}
		delete(in.counts, source)
	}
}

// merged sorts the redactions, and adds up those of one source and kind.
func merged(all []evidence.Redaction) []evidence.Redaction {
	slices.SortFunc(all, func(a, b evidence.Redaction) int {
		return cmp.Or(strings.Compare(a.Source, b.Source), strings.Compare(a.Kind, b.Kind))
	})
	var sums []evidence.Redaction
	for _, r := range all {
		if last := len(sums) - 1; last >= 0 && sums[last].Source == r.Source && sums[last].Kind == r.Kind {
			sums[last].Count += r.Count
		} else if r.Count > 0 {
			sums = append(sums, r)
		}
	}
	return sums
}
