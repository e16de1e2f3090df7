// Package intake prepares all that enters a snapshot: it decodes text, cuts long logs down, and masks secrets.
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
	// extra holds the user's own patterns for what to mask.
	extra []*regexp.Regexp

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

// redact masks whatever looks like a secret in a text, and counts it under the source's name.
func (in *Reader) redact(source, text string) string {
	counts := redact.Counts{}
	text = in.redactor.Text(text, counts)
	in.addCounts(source, counts)
	return text
}

// addCounts adds to the number of secrets that were masked in a source. It changes and keeps the map, so the caller
// must not use that again.
func (in *Reader) addCounts(source string, counts redact.Counts) {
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

// Finish is the last step of filling a snapshot. It masks the secrets in every string, and lists what was masked.
// A second call changes nothing, and an old bundle gets today's masking.
func (in *Reader) Finish(snapshot *evidence.Snapshot) {
	// First, mask whatever looks like a secret.
	in.rewrite(snapshot, maskers{userData: in.redactor.Text, log: in.redactor.Text, field: in.redactor.Text})

	// Second, keep of user data and of set -x traces only what is known to be safe. This needs the whole snapshot,
	// because a script shows which values of its trace are safe.
	names := namesIn(snapshot)
	in.rewrite(snapshot, maskers{
		userData: func(text string, counts redact.Counts) string { return in.redactor.UserData(text, names, counts) },
		log:      func(text string, counts redact.Counts) string { return in.redactor.Log(text, names, counts) },
		field:    func(text string, _ redact.Counts) string { return text },
	})

	// Third, remove each value that was masked anywhere from everywhere else, which is called a sweep. A value that is
	// only guessed to be secret stays in names and IDs, because the parts of a snapshot refer to each other by those.
	secrets := in.redactor.Sweeper(publicNames(snapshot))
	guesses := in.redactor.GuessSweeper(names)
	sweep := func(text string, counts redact.Counts) string {
		return guesses.Text(secrets.Text(text, counts), counts)
	}
	sweepField := func(text string, counts redact.Counts) string {
		if isMessage(text) {
			return sweep(text, counts)
		}
		return secrets.Text(text, counts)
	}
	sources := in.rewrite(snapshot, maskers{userData: sweep, log: sweep, field: sweepField})
	in.moveCounts(snapshot, sources, sweep)

	// Last, mask what the user's own patterns match.
	if len(in.extra) > 0 {
		anonymize.Hide(snapshot, redact.NewPatterns(in.extra))
	}
	snapshot.Redactions = sumRedactions(snapshot.Redactions)
}

// publicNames returns the names of the clusters, accounts, regions and node groups, which every report shows.
func publicNames(snapshot *evidence.Snapshot) map[string]bool {
	public := map[string]bool{}
	for _, cluster := range snapshot.Clusters {
		for _, name := range []string{cluster.Name, cluster.Account, cluster.Region} {
			public[name] = true
		}
		for _, group := range cluster.Groups {
			public[group.Name] = true
		}
	}
	return public
}

// isMessage reports whether a field is a sentence, and not a name or an ID.
func isMessage(field string) bool { return strings.Contains(field, " ") }

// namesIn collects the names and values that the snapshot shows to be no secret. It uses walk.Rewrite only to visit
// each text, and changes none.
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
				names.AddPublic(text)
			}
			return text
		},
		// These fields may hold anything, so a value in them is not known to be safe.
		Skip: map[string]bool{"Tags": true, "CA": true},
	})
	walk.Rewrite(snapshot, walk.Visitor{Log: func(_, text string) string {
		names.StudyLog(text)
		return text
	}})
	return names
}

// masker masks the secrets in a text, and adds their number to counts.
type masker func(text string, counts redact.Counts) string

// maskers has a masker for user data, one for logs, and one for every other string.
type maskers struct{ userData, log, field masker }

// rewrite masks each text of the snapshot, and returns the names of the sources that the texts come from.
func (in *Reader) rewrite(snapshot *evidence.Snapshot, mask maskers) map[string]bool {
	sources := map[string]bool{redact.OtherFields: true}
	// cached masks each distinct text only once, because the instances of a group mostly have the same user data.
	cached := func(maskText masker) func(source, text string) string {
		type result struct {
			text   string
			counts redact.Counts
		}
		results := map[string]result{}
		return func(source, text string) string {
			masked, done := results[text]
			if !done {
				masked.counts = redact.Counts{}
				masked.text = maskText(text, masked.counts)
				results[text] = masked
			}
			in.addCounts(source, maps.Clone(masked.counts))
			sources[source] = true
			return masked.text
		}
	}
	fieldCounts := redact.Counts{}
	walk.Rewrite(snapshot, walk.Visitor{
		UserData: cached(mask.userData),
		Log:      cached(mask.log),
		Field:    func(text string) string { return mask.field(text, fieldCounts) },
	})
	in.addCounts(redact.OtherFields, fieldCounts)
	return sources
}

// moveCounts moves the counts of these sources into the snapshot's list of redactions. sweep masks the names of
// the sources.
func (in *Reader) moveCounts(snapshot *evidence.Snapshot, sources map[string]bool, sweep masker) {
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

// sumRedactions sorts the redactions, and adds up those of one source and kind.
func sumRedactions(all []evidence.Redaction) []evidence.Redaction {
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
