package intake

// This file finds the words that matter in a line of a log, and works out which lines are alike.

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/keywords"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/redact"
)

var (
	notableWords = append(logs.NotableWords(), klogLevels...)
	// klogLevels match the start of an error, a fatal error or a warning in klog's format, such as " E0603".
	klogLevels = []string{" e0", " e1", " f0", " f1", " w0", " w1"}
	allWords   = keywords.New(slices.Concat(notableWords, redact.Keywords()))
)

// marks is what [scan] finds in a line.
type marks struct {
	// wordBits is a hash of the set of notable words in the line. It is zero if there are none.
	wordBits uint64
	// startsBoot and showsRecovery are true if the line has one of logs.BootWords or logs.RecoveryWords.
	startsBoot    bool
	showsRecovery bool
	// secretWords holds the places where a secret may be.
	secretWords []redact.Hit
}

// scan finds the notable words and the words near secrets in a line, in one pass.
// To save allocations, it reuses the memory of the marks of the line before.
func scan(text string, before marks) marks {
	found := marks{secretWords: before.secretWords[:0]}
	// allWords starts with the boot words, then the recovery words, and ends with the words of secrets.
	bootEnd := len(logs.BootWords)
	recoveryEnd := bootEnd + len(logs.RecoveryWords)
	allWords.Each(text, func(word, offset int) {
		switch {
		case word >= len(notableWords):
			hit := redact.Hit{Keyword: word - len(notableWords), Offset: offset}
			found.secretWords = append(found.secretWords, hit)
			return
		case word < bootEnd:
			found.startsBoot = true
		case word < recoveryEnd:
			found.showsRecovery = true
		}
		found.wordBits |= bitsOfWord(word)
	})
	// klogLevels have a space in front, so they miss a line that starts with klog's header, such as "E0603 ".
	if len(text) > 5 && strings.IndexByte("EFW", text[0]) >= 0 && text[1] <= '1' && text[5] == ' ' {
		found.wordBits |= 1
	}
	return found
}

// bitsOfWord gives a word two of the 64 bits. There are more than 64 words, and the arbitrary numbers here make
// two words that share their first bit differ in their second.
func bitsOfWord(index int) uint64 {
	first := index % 64
	second := (index/64*23 + index*7 + 11) % 64
	return 1<<first | 1<<second
}

// depths is the number of levels in the tree of kinds. Each level tells lines apart more finely than the one
// above.
const depths = 4

// kindKeys returns a line's kind at each depth, as a hash. Two lines are of the same kind at depth 0 if they have
// the same notable words; at depth 1, also the same first few words; at depth 2, all the same words of letters alone;
// and at depth 3, all the same words without a digit. Times, addresses and IDs therefore never count.
func kindKeys(text string, found marks) [depths]uint64 {
	const prime = 1099511628211 // that of the FNV hash
	const firstWordCount = 7
	var firstWords, letterWords, digitlessWords uint64
	letterWordCount := 0

	// word is the hash of the current word so far, and classes has the classes of its bytes.
	var word uint64
	var classes byteClass
	for i := 0; i <= len(text); i++ {
		if i < len(text) && byteClasses[text[i]] != separator {
			classes |= byteClasses[text[i]]
			word = word*prime + uint64(text[i])
			continue
		}
		if classes != separator && classes&digit == 0 {
			digitlessWords = (digitlessWords ^ word) * prime
		}
		if classes == letter {
			letterWords = (letterWords ^ word) * prime
			letterWordCount++
			if letterWordCount <= firstWordCount {
				firstWords = letterWords
			}
		}
		classes = separator
		word = 0
	}
	// Each key includes the one above it, so that a kind has only one parent.
	keys := [depths]uint64{found.wordBits, firstWords, letterWords, digitlessWords}
	for depth := 1; depth < depths; depth++ {
		keys[depth] += keys[depth-1]*prime + 1
	}
	return keys
}

// byteClass is the part that a byte plays in a word. Each class is one bit, and a separator has none.
type byteClass uint8

const (
	separator byteClass = 0
	letter    byteClass = 1
	digit     byteClass = 2
	joiner    byteClass = 4
)

var byteClasses = func() (classes [256]byteClass) {
	for b := range classes {
		switch {
		case lex.IsLetter(byte(b)):
			classes[b] = letter
		case lex.IsDigit(byte(b)):
			classes[b] = digit
		case strings.ContainsRune("-_./", rune(b)):
			classes[b] = joiner
		}
	}
	return classes
}()
