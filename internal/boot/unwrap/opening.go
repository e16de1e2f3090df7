package unwrap

import (
	"strings"

	"eksjoin-doctor/internal/lex"
)

// firstWords takes the openings of every OS, and the slips that people make in them.
var firstWords = lex.AnyOf(`^#!`, `^(?i)#\s?(?:cloud-(?:config|boothook)|include\b|# template: *jinja)`,
	`^(?i)(?:MIME-Version|Content-Type):`, `^(?i)</?(?:powershell|script|persist)`, `^\[{1,2}settings\b`,
	`^apiVersion: *["']?node\.eks\.aws`)

// StartsUserData says whether a text opens as only user data does.
func StartsUserData(text string) bool {
	// The pattern would scan all of a large text, though it can match only at the start.
	const enough = 256
	text = strings.TrimSpace(text)
	return firstWords.MatchString(text[:min(len(text), enough)])
}
