package boot

import (
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"eksjoin-doctor/internal/boot/unwrap"
)

// schema holds the kinds that each key of a table takes.
type schema map[string][]unwrap.Kind

// newSchema inverts lists of keys by kind. A key in two lists takes either kind.
func newSchema(lists map[unwrap.Kind]string) schema {
	s := schema{}
	for _, kind := range slices.Sorted(maps.Keys(lists)) {
		for key := range strings.FieldsSeq(lists[kind]) {
			s[key] = append(s[key], kind)
		}
	}
	return s
}

// wants returns the kind that an entry should be and is not, or "".
func (s schema) wants(entry *unwrap.Node) unwrap.Kind {
	kinds := s[entry.Key.String()]
	if kinds == nil || fits(entry, kinds...) {
		return ""
	}
	return kinds[0]
}

// fits says whether a value is of one of the kinds, or may be once it is filled in.
func fits(value *unwrap.Node, kinds ...unwrap.Kind) bool {
	isOpen := !value.Text.Known() || reference.MatchString(value.Text.String())
	return value.Kind == unwrap.Null || slices.Contains(kinds, value.Kind) || isOpen
}

func (s schema) nearest(key string) string { return nearest(key, slices.Sorted(maps.Keys(s))) }

var separators = strings.NewReplacer("-", "", "_", "")

// fold drops what no two real names differ in: case, dashes and underscores.
func fold(name string) string { return separators.Replace(strings.ToLower(name)) }

// nearest returns the name that a word is most likely a slip for, or "".
func nearest(word string, names []string) (found string) {
	word = fold(word)
	least := min(3, 1+len(word)/4)
	for _, name := range names {
		if folded := fold(name); len(word) < len(folded)+least {
			if d := levenshtein.ComputeDistance(word, folded); d < least {
				found = name
				least = d
			}
		}
	}
	return found
}
