package boot

import (
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"eksjoin-doctor/internal/boot/unwrap"
)

// This file holds what the checks of NodeConfigs and of Bottlerocket's settings share: the keys and types that a table
// accepts, and the search for the name that a misspelled one means.

// schema describes a YAML or TOML table. It holds the kinds of value that each key accepts.
type schema map[string][]unwrap.Kind

// keysByKind holds, for each kind of value, the keys that accept it, with spaces between them.
type keysByKind map[unwrap.Kind]string

// newSchema builds a schema. A key that is listed under two kinds accepts both.
func newSchema(lists keysByKind) schema {
	result := schema{}
	for _, kind := range slices.Sorted(maps.Keys(lists)) {
		for key := range strings.FieldsSeq(lists[kind]) {
			result[key] = append(result[key], kind)
		}
	}
	return result
}

func (s schema) has(key string) bool { return s[key] != nil }

// wantedKind returns the kind that an entry should have, if it has a wrong one. Otherwise it returns "".
func (s schema) wantedKind(entry *unwrap.Value) unwrap.Kind {
	kinds := s[entry.Key.String()]
	if kinds == nil || mayBeKind(entry, kinds...) {
		return ""
	}
	return kinds[0]
}

// mayBeKind says whether a value has one of the kinds, or may have it once its unknown parts are filled in.
func mayBeKind(value *unwrap.Value, kinds ...unwrap.Kind) bool {
	isUnknown := !value.Text.Known() || shellReference.MatchString(value.Text.String())
	return value.Kind == unwrap.Null || slices.Contains(kinds, value.Kind) || isUnknown
}

// closestKey returns the key that a misspelled one most likely means, or "".
func (s schema) closestKey(key string) string { return closestName(key, slices.Sorted(maps.Keys(s))) }

// keyPath joins the path of a table and one of its keys with a dot. The path of the top table is "".
func keyPath(table, key string) string { return strings.TrimPrefix(table+"."+key, ".") }

var separators = strings.NewReplacer("-", "", "_", "")

// withoutCaseAndDashes removes capitals, dashes and underscores from a name. No two real names differ only in those.
func withoutCaseAndDashes(name string) string { return separators.Replace(strings.ToLower(name)) }

// closestName returns the name that a misspelled word most likely means, or "".
func closestName(word string, names []string) (closest string) {
	// A word may have one wrong letter for every four that it has, and two at most.
	const lettersPerMistake, maxMistakes = 4, 2
	word = withoutCaseAndDashes(word)
	allowed := min(maxMistakes, len(word)/lettersPerMistake)
	for _, name := range names {
		candidate := withoutCaseAndDashes(name)
		if len(word) > len(candidate)+allowed {
			continue // the distance of a very long word would be slow to compute
		}
		if distance := levenshtein.ComputeDistance(word, candidate); distance <= allowed {
			closest = name
			// From here on, only a closer name can win.
			allowed = distance - 1
		}
	}
	return closest
}

// respellFix is the fix for a misspelled name.
func respellFix(written, meant string) string {
	return "Replace " + shorten(written) + " with " + meant + "."
}
