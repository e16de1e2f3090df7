package anonymize

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/keywords"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/redact"
)

// This file replaces names, such as a cluster's, with numbered stand-ins, such as cluster1, wherever they occur in a
// text.

// searchable matches the names that are looked for inside other text.
var searchable = regexp.MustCompile(`^[\w .+=,@/:()#-]{2,255}$`)

// nameReplacer knows the stand-in of each name, and finds those names in a text.
type nameReplacer struct {
	standIns map[string]string
	// names holds the names that are searched for. No two differ only in case.
	names []string
	// set finds the names, without regard to case. Its indexes are those of names.
	set *keywords.Set
}

// newNameReplacer numbers the names of each category in order. It skips a number whose stand-in is also a real name.
func newNameReplacer(found map[category][]string) *nameReplacer {
	replacer := &nameReplacer{standIns: map[string]string{}}
	isRealName := map[string]bool{}
	for _, names := range found {
		for _, name := range names {
			isRealName[strings.ToLower(name)] = true
		}
	}
	hasStandIn := map[string]bool{}
	for _, category := range categories {
		number := 0
		for _, name := range found[category] {
			if hasStandIn[strings.ToLower(name)] || category.isGeneric(name) {
				continue
			}
			number++
			for isRealName[category.standIn(number)] {
				number++
			}
			hasStandIn[strings.ToLower(name)] = true
			replacer.standIns[name] = category.standIn(number)
			if searchable.MatchString(name) {
				replacer.names = append(replacer.names, name)
			}
		}
	}
	replacer.set = keywords.New(replacer.names)
	return replacer
}

// edits returns an edit for each name in the text that is not part of a longer word.
func (r *nameReplacer) edits(text string) []edit {
	var edits []edit
	r.set.Each(text, func(index, start int) {
		name := r.names[index]
		at := span{start: start, end: start + len(name)}
		if !isWholeWord(text, at) {
			return
		}
		standIn := r.standIns[name]
		if at.in(text) != name {
			isInConstant := strings.HasSuffix(text[:at.start], "_") || strings.HasPrefix(text[at.end:], "_")
			if isInConstant && redact.IsCommonWord(name) {
				return // HYBRID_LINUX is not about a group named "hybrid".
			}
			// The case differs here, so the stand-in's must differ too: a cluster's name in the wrong case is
			// a fault.
			standIn = strings.ToUpper(standIn)
		}
		edits = append(edits, edit{span: at, standIn: standIn})
	})
	return edits
}

// isWholeWord reports whether the text at that place is not part of a longer word. A number, such as an
// account's ID, may be next to a letter.
func isWholeWord(text string, at span) bool {
	continuesWord := lex.IsAlnum
	if isNumber(at.in(text)) {
		continuesWord = lex.IsDigit
	}
	before := text[:at.start]
	after := text[at.end:]
	// An escape such as \n or %2F ends in a letter or a digit, but is not part of the word.
	const percentEscape = len("%2F")
	followsEscape := strings.HasSuffix(before, `\n`) ||
		(len(before) >= percentEscape && before[len(before)-percentEscape] == '%')
	continuesBefore := before != "" && continuesWord(before[len(before)-1]) && !followsEscape
	continuesAfter := after != "" && continuesWord(after[0])
	return !continuesBefore && !continuesAfter
}

func isNumber(text string) bool { return strings.Trim(text, "0123456789") == "" }
