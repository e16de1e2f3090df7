package anonymize

import (
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/redact"
	"eksjoin-doctor/internal/walk"
)

// Learn shows the patterns all of a snapshot, so that they know their values without the context.
func Learn(snapshot *evidence.Snapshot, patterns *redact.Patterns) {
	visit(snapshot, func(text string) { patterns.Learn(text) }, func(p netip.Prefix) { patterns.Learn(written(p)) })
}

func written(p netip.Prefix) string {
	if p.IsSingleIP() {
		return p.Addr().String()
	}
	return p.String()
}

// hider takes what the user's patterns match out of a snapshot.
type hider struct {
	patterns  *redact.Patterns
	addresses *addressBook
	// ids and names hold the stand-ins of the matches by which one fact refers to another.
	ids, names map[string]string
}

// Hide takes all that the patterns match out of the snapshot, and lists it among the redactions.
//
// One mask for all would make every subnet the same subnet. So an ID, an address or a name by which
// facts refer to each other gets a stand-in of its own, and only other text gets the mask.
func Hide(snapshot *evidence.Snapshot, patterns *redact.Patterns) {
	Learn(snapshot, patterns)
	h := &hider{patterns: patterns, addresses: newAddressBook(), names: map[string]string{}}
	h.survey(snapshot)

	counts := map[string]int{}
	rewrite := func(source, text string) string {
		replace := func(text string) string {
			edits := h.edits(text)
			for _, e := range edits {
				if e.standIn != text[e.start:e.end] {
					counts[source]++
				}
			}
			return edited(text, edits)
		}
		return redact.RewriteEncoded(replace(text), replace)
	}
	walk.Rewrite(snapshot, walk.Visitor{
		UserData: rewrite, Log: rewrite, Range: h.addresses.standIn,
		Field: func(text string) string { return rewrite(redact.OtherFields, text) },
	})
	for _, source := range slices.Sorted(maps.Keys(counts)) {
		if counts[source] > 0 {
			snapshot.Redactions = append(snapshot.Redactions, evidence.Redaction{
				Source: edited(source, h.edits(source)), Kind: string(redact.Custom), Count: counts[source],
			})
		}
	}
}

// numberedName matches the ID of an account or an endpoint, which rules know by its shape.
var numberedName = regexp.MustCompile(`^(?:\d{12}|[0-9A-Fa-f]{32})$`)

// survey finds the IDs, addresses and names that need a stand-in.
func (h *hider) survey(snapshot *evidence.Snapshot) {
	ids := map[string]bool{}
	names := map[string]bool{}
	visit(snapshot, func(text string) {
		matches := h.patterns.Find(text)
		for _, a := range addressesIn(text) {
			h.addresses.note(a.at, holdsMatch(matches, a.start, a.end))
		}
		for _, m := range matches {
			if numberedName.MatchString(text[m.Start:m.End]) {
				names[text[m.Start:m.End]] = true
			}
		}
		for _, found := range idsIn(text) {
			if holdsMatch(matches, found.kindStart, found.end) {
				ids[text[found.start:found.end]] = true
			}
		}
	}, func(p netip.Prefix) {
		h.addresses.note(p, len(h.patterns.Find(p.String())) > 0 || len(h.patterns.Find(p.Addr().String())) > 0)
	})
	h.addresses.plan()
	h.ids = numbered(ids)

	walk.Rewrite(snapshot, walk.Visitor{Field: func(text string) string {
		if !strings.Contains(text, " ") {
			for _, m := range h.patterns.Find(text) {
				names[text[m.Start:m.End]] = true
			}
		}
		return text
	}})
	for i, name := range slices.Sorted(maps.Keys(names)) {
		h.names[name] = fmt.Sprintf("%sredacted%d", idPrefix.FindString(name), i+1)
		if strings.Trim(name, "0123456789") == "" || numberedName.MatchString(name) {
			h.names[name] = fmt.Sprintf("%0*d", len(name), i+1)
		}
	}
}

// holdsMatch says whether a match lies within the bounds.
func holdsMatch(matches []redact.Match, start, end int) bool {
	at, _ := slices.BinarySearchFunc(matches, start, func(m redact.Match, start int) int { return m.Start - start })
	return at < len(matches) && matches[at].End <= end
}

func (h *hider) edits(text string) []edit {
	var edits []edit
	for _, a := range addressesIn(text) {
		if moved := h.addresses.standIn(a.at); moved != a.at || isStandard(a.at) {
			edits = append(edits, edit{a.start, a.end, a.spelled(moved.Addr())})
		}
	}
	for _, found := range idsIn(text) {
		if standIn, hidden := h.ids[text[found.start:found.end]]; hidden {
			edits = append(edits, edit{found.kindStart, found.end, text[found.kindStart:found.start] + standIn})
		}
	}
	for _, m := range h.patterns.Find(text) {
		value := text[m.Start:m.End]
		standIn, isName := h.names[value]
		if !isName {
			standIn = redact.MaskLines(value)
		}
		edits = append(edits, edit{m.Start, m.End, standIn})
	}
	return edits
}
