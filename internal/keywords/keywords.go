// Package keywords finds many words in one pass over a text, ignoring ASCII case.
//
// Every line of a log is searched for hundreds of words. Regular expressions and Aho-Corasick are both too slow for
// that, so this is a shift-or filter, which works as follows.
//
// The words are divided into eight groups. For each byte of the text, the filter shifts a 64-bit state left by one
// byte, and ORs in a table entry for that byte and the one before it. A 1 bit means "no word of this group fits".
// After five shifts, a byte of the state has gathered the results for the last five bytes of the text. If it still
// has a 0 bit, a word may end here, and only then are the words with that ending compared with the text.
package keywords

import (
	"encoding/binary"
	"slices"

	"eksjoin-doctor/internal/lex"
)

const (
	// window is how many of a word's last bytes the filter looks at.
	window = 5
	// step is how many bytes of the text the fast loop takes at a time.
	step = 4
	// groups is the number of groups of words: one for each bit of a byte.
	groups = 8
	// pairMask drops three high bits of a pair of bytes, so that the table fits in the CPU's cache.
	pairMask = 0x3f7f
	// noWord has all bits set in the bytes of the state that hold the results of one step. A state below it has a
	// zero bit there, so a word may have ended.
	noWord = 0xffffffff << (8 * (window - 1))
	// buckets is the number of values of a byte's low five bits, which are the same in upper and lower case.
	buckets = 32
)

// Set is a list of words that is prepared for searching. It is safe for concurrent use.
type Set struct {
	// rejects is the filter's table, indexed by a pair of bytes. An entry has a byte for each place in the window, and
	// in that byte a bit for each group of words. The bit is 1 if no word of the group has this pair at that place.
	rejects [pairMask + 1]uint64
	// byEnding holds the words by their last two bytes, longest first.
	byEnding [buckets][buckets][]word
}

// word is one of the words, with its index in the list that was given to New.
type word struct {
	index int
	text  string
}

// New builds the set. No word may be empty.
func New(words []string) *Set {
	s := &Set{}
	var anyPair uint64
	for index, text := range words {
		anyPair |= s.accept(text, index)
	}
	for pair, accepted := range &s.rejects {
		const windowBits = 1<<(8*window) - 1 // One byte for each place in the window.
		s.rejects[pair] = ^(accepted | anyPair) & windowBits
	}

	sorted := make([]word, len(words))
	for index, text := range words {
		sorted[index] = word{index, text}
	}
	slices.SortStableFunc(sorted, func(a, b word) int { return len(b.text) - len(a.text) })
	for _, w := range sorted {
		last := len(w.text) - 1
		for before := range s.byEnding {
			if last == 0 || before == int(w.text[last-1]%buckets) {
				alike := &s.byEnding[before][w.text[last]%buckets]
				*alike = append(*alike, w)
			}
		}
	}
	return s
}

// accept marks each pair of bytes in the word's window as possible, with a 1 that New later inverts. A short word
// does not fill the window, so any pair is possible at the places before it. accept returns the bits of those places.
func (s *Set) accept(text string, index int) (anyPair uint64) {
	// Short words have a group for each length, so that they do not weaken the filter for longer words.
	group := len(text) - 1
	if group >= window {
		group = window + index%(groups-window)
	}
	for place := range window {
		bit := uint64(1) << (8*place + group)
		at := len(text) - window + place
		if at < 0 {
			anyPair |= bit
			continue
		}
		acceptAfter := func(before byte) {
			s.rejects[pair(before, text[at])] |= bit
			s.rejects[pair(before, otherCase(text[at]))] |= bit
		}
		if at > 0 {
			acceptAfter(text[at-1])
			acceptAfter(otherCase(text[at-1]))
			continue
		}
		// Any byte may come before the word's first.
		for before := range 256 {
			acceptAfter(byte(before))
		}
	}
	return anyPair
}

// pair returns the index in Set.rejects of two bytes in a row.
func pair(a, b byte) uint16 { return (uint16(a) | uint16(b)<<8) & pairMask }

func otherCase(b byte) byte {
	if lex.IsLetter(b) {
		return b ^ 0x20 // This one bit is all that differs between the two cases of an ASCII letter.
	}
	return b
}

// lowerCase maps each byte to its lower case.
var lowerCase = func() (of [256]byte) {
	for b := range of {
		of[b] = max(byte(b), otherCase(byte(b)))
	}
	return of
}()

// Each calls found with the index and the offset of every word in the text, in the order in which
// they end, and then the longest first.
func (s *Set) Each(text string, found func(word, start int)) {
	var state uint64
	for end := 0; end < len(text); {
		taken := 1 // the number of bytes just taken whose results are still to be looked at
		if end > 0 && end+step <= len(text) {
			end, state = s.skipAhead(text, end, state)
			taken = step
		} else {
			state = state<<8 | s.rejects[pair(text[max(0, end-1)], text[end])]
			end++
		}
		for back := taken - 1; back >= 0; back-- {
			rejectedGroups := byte(state >> (8 * (window - 1 + back)))
			if rejectedGroups != 0xff {
				s.reportWords(text[:end-back], found)
			}
		}
	}
}

// skipAhead is the fast loop. It takes four bytes at a time until a word may have ended, or fewer than four are
// left. It returns the new offset and state.
func (s *Set) skipAhead(text string, from int, state uint64) (int, uint64) {
	data := []byte(text)
	rejects := func(pair []byte) uint64 { return s.rejects[binary.LittleEndian.Uint16(pair)&pairMask] }
	for from <= len(data)-step {
		// With an array, the compiler checks the bounds only once.
		chunk := (*[step + 1]byte)(data[from-1 : from+step])
		state = state<<8 | rejects(chunk[0:])
		state = state<<8 | rejects(chunk[1:])
		state = state<<8 | rejects(chunk[2:])
		state = state<<8 | rejects(chunk[3:])
		from += step
		if state < noWord {
			break
		}
	}
	return from, state
}

// reportWords calls found for each word that the text ends in.
func (s *Set) reportWords(text string, found func(word, start int)) {
	last := len(text) - 1
	for _, w := range s.byEnding[text[max(0, last-1)]%buckets][text[last]%buckets] {
		if start := len(text) - len(w.text); start >= 0 && equalFold(text[start:], w.text) {
			found(w.index, start)
		}
	}
}

// equalFold differs from strings.EqualFold in that only ASCII letters have a case.
func equalFold(a, b string) bool {
	for i := range len(b) {
		if lowerCase[a[i]] != lowerCase[b[i]] {
			return false
		}
	}
	return true
}
