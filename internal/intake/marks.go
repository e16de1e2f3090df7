package intake

// This file looks at single lines of a log, to help excerpt.go choose which lines of a long log to keep.
//
// [scan] finds two sorts of word in a line, in upper or lower case. A notable word, such as "error" or "bootstrap",
// makes the line worth keeping. A keyword of package redact shows that a secret may be near. [kindKeys] then hashes a
// notable line so that its repeats, which differ only in times and IDs, get the same hashes.

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/keywords"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/redact"
)

var (
	// notableWords starts with logs.BootWords, and then logs.RecoveryWords.
	notableWords = append(logs.NotableWords(), klogLevels...)
	// klogLevels match the start of an error, a fatal error or a warning in the format of Kubernetes' logger, klog.
	// That is a letter for the level, and then the month and the day, as in " E0603".
	klogLevels = []string{" e0", " e1", " f0", " f1", " w0", " w1"}
	// allWords finds the words of both lists in one pass. It reports each by its index in the joined list.
	allWords = keywords.New(slices.Concat(notableWords, redact.Keywords()))
)

// marks is what [scan] finds in a line.
type marks struct {
	// wordBits is a hash of the set of notable words in the line. It is zero if there are none.
	wordBits uint64
	// startsBoot and showsRecovery are true if the line has one of logs.BootWords or logs.RecoveryWords.
	startsBoot    bool
	showsRecovery bool
	// secretWords says which of redact's keywords are in the line, and where.
	secretWords []redact.Hit
}

// scan finds the notable words and the words near secrets in a line, in one pass.
// To save allocations, it reuses the memory of the marks of the line before.
func scan(text string, before marks) marks {
	found := marks{secretWords: before.secretWords[:0]}
	// A word's index in allWords shows its list: boot words come first, then recovery words, then the other notable
	// words, and last redact's keywords.
	bootEnd := len(logs.BootWords)
	recoveryEnd := bootEnd + len(logs.RecoveryWords)
	allWords.Each(text, func(index, offset int) {
		switch {
		case index >= len(notableWords):
			hit := redact.Hit{Keyword: index - len(notableWords), Offset: offset}
			found.secretWords = append(found.secretWords, hit)
			return
		case index < bootEnd:
			found.startsBoot = true
		case index < recoveryEnd:
			found.showsRecovery = true
		}
		found.wordBits |= bitsOfWord(index)
	})
	// klogLevels have a space in front, so they miss a line that starts with klog's header, such as "E0603 ".
	if startsWithKlogLevel(text) {
		found.wordBits |= 1 // Any bit makes the line notable.
	}
	return found
}

// startsWithKlogLevel is a quick, loose test for a line that starts as "E0603 " does: with E, F or W, the first digit
// of a month, and a space after the date.
func startsWithKlogLevel(text string) bool {
	const dateEnd = len("E0603")
	return len(text) > dateEnd && strings.IndexByte("EFW", text[0]) >= 0 && text[1] <= '1' && text[dateEnd] == ' '
}

// bitsOfWord gives the word with this index its bits in marks.wordBits. There are more than 64 words, so one bit cannot
// tell them apart, and each gets a second. The numbers are arbitrary, but they make two words that share their first
// bit differ in their second.
func bitsOfWord(index int) uint64 {
	first := index % 64
	second := (index/64*23 + index*7 + 11) % 64
	return 1<<first | 1<<second
}

// depths is the number of ways in which [kindKeys] sorts lines into kinds. Each tells lines apart more finely than the
// one before, so the kinds form a tree with this many levels.
const depths = 4

// kindKeys returns a line's kind at each depth, as a hash. Two lines are of the same kind
//   - at depth 0 if they have the same notable words,
//   - at depth 1 if their first few words of letters alone are also the same,
//   - at depth 2 if all their words of letters alone are, and
//   - at depth 3 if all their words without a digit are, which adds words such as "/etc/eks" and "aws-node".
//
// Times, addresses and IDs have digits, so they never count.
func kindKeys(text string, found marks) [depths]uint64 {
	const prime = 1099511628211 // that of the FNV hash
	const firstWordCount = 7
	// These are the running hashes for depths 1, 2 and 3.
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
		// A separator, or the end of the line, ends the word.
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
	joiner    byteClass = 4 // one of - _ . /
)

// byteClasses holds the class of every byte.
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
