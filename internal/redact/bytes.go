package redact

import (
	"iter"
	"strings"
)

// This file holds small helpers that scan a text byte by byte.

// prefixLength counts the leading bytes that pass the test.
func prefixLength(text string, test func(byte) bool) int {
	n := 0
	for n < len(text) && test(text[n]) {
		n++
	}
	return n
}

// runs yields each stretch of the text whose bytes pass the test, with its offset.
func runs(text string, test func(byte) bool) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for at := 0; at < len(text); at++ {
			length := prefixLength(text[at:], test)
			if length > 0 && !yield(at, text[at:at+length]) {
				return
			}
			at += length
		}
	}
}

func isUpper(b byte) bool { return 'A' <= b && b <= 'Z' }
func isLower(b byte) bool { return 'a' <= b && b <= 'z' }

func isOneOf(b byte, set string) bool { return strings.IndexByte(set, b) >= 0 }

func allOf(text string, test func(byte) bool) bool { return prefixLength(text, test) == len(text) }

func countOf(text string, test func(byte) bool) (count int) {
	for i := range len(text) {
		if test(text[i]) {
			count++
		}
	}
	return count
}
