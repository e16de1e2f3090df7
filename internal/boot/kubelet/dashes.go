package kubelet

import "strings"

// typographicDashes are what a word processor, a wiki or a chat program makes of "-" and "--".
const typographicDashes = "\u2010\u2011\u2012\u2013\u2014\u2015\u2212"

func isDash(char rune) bool { return char == '-' || strings.ContainsRune(typographicDashes, char) }

// StartsWithDash says whether a word starts with a dash of any kind, and so is meant as a flag.
func StartsWithDash(word string) bool { return strings.IndexFunc(word, isDash) == 0 }

// WithHyphens returns a flag's name as it should be written, with hyphens. It returns "" unless the name has a
// typographic dash.
func WithHyphens(word string) string {
	name, _, _ := strings.Cut(word, "=")
	if !StartsWithDash(name) || !strings.ContainsAny(name, typographicDashes) {
		return ""
	}
	return "--" + strings.Join(strings.FieldsFunc(name, isDash), "-")
}
