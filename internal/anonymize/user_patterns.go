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

// This file hides what the user's own --redact patterns match. A match is either masked, or replaced with a numbered
// stand-in, such as redacted1.

// Learn passes every text of a snapshot to the patterns. A value that they match in one place is then also
// recognized where it appears without its context.
func Learn(snapshot *evidence.Snapshot, patterns *redact.Patterns) {
	learnText := func(text string) { patterns.Learn(text) }
	visitTexts(snapshot, learnText, func(prefix netip.Prefix) { patterns.Learn(formatRange(prefix)) })
}

func formatRange(prefix netip.Prefix) string {
	if prefix.IsSingleIP() {
		return prefix.Addr().String()
	}
	return prefix.String()
}

// patternHider holds the stand-ins for what the user's patterns match in one snapshot.
type patternHider struct {
	patterns  *redact.Patterns
	addresses *addressBook
	// ids and names hold the stand-ins of resource IDs and of names.
	ids, names map[string]string
}

// Hide removes everything that the patterns match from the snapshot, and counts it among the redactions.
//
// If every match got the same mask, all subnets would look like one subnet. So each ID, address or name by
// which one part of the snapshot refers to another gets a stand-in of its own. Only other text gets the mask.
func Hide(snapshot *evidence.Snapshot, patterns *redact.Patterns) {
	Learn(snapshot, patterns)
	hider := &patternHider{patterns: patterns, addresses: newAddressBook(), names: map[string]string{}}
	hider.chooseStandIns(snapshot)

	counts := map[string]int{}
	rewrite := func(source, text string) string {
		replace := func(text string) string {
			edits := hider.edits(text)
			for _, change := range edits {
				if change.standIn != change.in(text) {
					counts[source]++
				}
			}
			return applyEdits(text, edits)
		}
		return redact.RewriteEncoded(replace(text), replace)
	}
	walk.Rewrite(snapshot, walk.Visitor{
		UserData: rewrite,
		Log:      rewrite,
		Range:    hider.addresses.standIn,
		Field:    func(text string) string { return rewrite(redact.OtherFields, text) },
	})
	for _, source := range slices.Sorted(maps.Keys(counts)) {
		if counts[source] > 0 {
			snapshot.Redactions = append(snapshot.Redactions, evidence.Redaction{
				Source: applyEdits(source, hider.edits(source)),
				Kind:   string(redact.Custom),
				Count:  counts[source],
			})
		}
	}
}

// numberedName matches the ID of an account or of a cluster's endpoint. Rules recognize these by their shape.
var numberedName = regexp.MustCompile(`^(?:\d{12}|[0-9A-Fa-f]{32})$`)

// chooseStandIns finds the IDs, addresses and names that need a stand-in.
func (h *patternHider) chooseStandIns(snapshot *evidence.Snapshot) {
	ids := map[string]bool{}
	names := map[string]bool{}
	visitTexts(snapshot, func(text string) {
		matches := h.patterns.Find(text)
		for _, a := range addressesIn(text) {
			h.addresses.add(a.prefix, holdsMatch(matches, a.span))
		}
		for _, match := range matches {
			if numberedName.MatchString(text[match.Start:match.End]) {
				names[text[match.Start:match.End]] = true
			}
		}
		for _, found := range idsIn(text) {
			if holdsMatch(matches, found.withPrefix()) {
				ids[found.in(text)] = true
			}
		}
	}, func(prefix netip.Prefix) {
		isMatched := len(h.patterns.Find(prefix.String())) > 0 || len(h.patterns.Find(prefix.Addr().String())) > 0
		h.addresses.add(prefix, isMatched)
	})
	h.addresses.chooseStandIns()
	h.ids = numberInOrder(ids)

	// A field with no space in it is a name, by which other fields may refer to something.
	walk.Rewrite(snapshot, walk.Visitor{
		Field: func(text string) string {
			if !strings.Contains(text, " ") {
				for _, m := range h.patterns.Find(text) {
					names[text[m.Start:m.End]] = true
				}
			}
			return text
		},
	})
	for i, name := range slices.Sorted(maps.Keys(names)) {
		h.names[name] = fmt.Sprintf("%sredacted%d", idPrefix.FindString(name), i+1)
		if isNumber(name) || numberedName.MatchString(name) {
			h.names[name] = fmt.Sprintf("%0*d", len(name), i+1)
		}
	}
}

// holdsMatch reports whether one of the sorted matches is inside the span.
func holdsMatch(matches []redact.Match, at span) bool {
	compare := func(match redact.Match, start int) int { return match.Start - start }
	i, _ := slices.BinarySearchFunc(matches, at.start, compare)
	return i < len(matches) && matches[i].End <= at.end
}

func (h *patternHider) edits(text string) []edit {
	var edits []edit
	for _, address := range addressesIn(text) {
		// A standard range, such as 172.20.0.0/16, gets an edit that changes nothing. That keeps a match from masking
		// it.
		if moved := h.addresses.standIn(address.prefix); moved != address.prefix || isStandard(address.prefix) {
			edits = append(edits, edit{span: address.span, standIn: address.spell(moved.Addr())})
		}
	}
	for _, found := range idsIn(text) {
		if standIn, hidden := h.ids[found.in(text)]; hidden {
			edits = append(edits, edit{
				span:    found.withPrefix(),
				standIn: text[found.prefixStart:found.start] + standIn,
			})
		}
	}
	for _, match := range h.patterns.Find(text) {
		value := text[match.Start:match.End]
		standIn, isName := h.names[value]
		if !isName {
			standIn = redact.MaskLines(value)
		}
		edits = append(edits, edit{span: span{start: match.Start, end: match.End}, standIn: standIn})
	}
	return edits
}
