// Package lex holds the small tests on bytes and words that the scanners share.
package lex

import (
	"regexp"
	"slices"
	"strings"
)

// lowerCaseBit turns an upper-case ASCII letter into lower case.
const lowerCaseBit = 0x20

// IsLetter reports whether b is an ASCII letter.
func IsLetter(b byte) bool { return 'a' <= b|lowerCaseBit && b|lowerCaseBit <= 'z' }

// IsDigit reports whether b is a decimal digit.
func IsDigit(b byte) bool { return '0' <= b && b <= '9' }

// IsHex reports whether b is a hexadecimal digit, in either case.
func IsHex(b byte) bool { return IsDigit(b) || ('a' <= b|lowerCaseBit && b|lowerCaseBit <= 'f') }

// IsAlnum reports whether b is an ASCII letter or a digit.
func IsAlnum(b byte) bool { return IsLetter(b) || IsDigit(b) }

// HasPrefix reports whether the text starts with any of the prefixes.
func HasPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// HasSuffix reports whether the text ends with any of the suffixes.
func HasSuffix(text string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(text, suffix) })
}

// Contains reports whether the text holds any of the parts.
func Contains(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// Set returns the set of the words in a text, which are separated by white space.
func Set(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// AnyOf compiles a pattern that matches whatever one of the patterns matches. A flag such as (?i) also applies to
// the patterns after it.
func AnyOf(patterns ...string) *regexp.Regexp { return regexp.MustCompile(strings.Join(patterns, "|")) }

// Indent counts the spaces and tabs that start a line.
func Indent(line string) int { return len(line) - len(strings.TrimLeft(line, " \t")) }
