package intake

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
	// klogLevels are klog's severities from a warning up, with the month's first digit.
	klogLevels = []string{" e0", " e1", " f0", " f1", " w0", " w1"}
	allWords   = keywords.New(slices.Concat(notableWords, redact.Keywords()))
)

// marks is what one pass over a line shows.
type marks struct {
	// words tells lines apart by the notable words that they hold. It is zero for none.
	words    uint64
	boot     bool
	recovery bool
	// secretWords holds the places where a secret may be.
	secretWords []redact.Hit
}

// scan reuses the room of the marks before.
func scan(text string, before marks) marks {
	m := marks{secretWords: before.secretWords[:0]}
	allWords.Each(text, func(word, offset int) {
		if word >= len(notableWords) {
			m.secretWords = append(m.secretWords, redact.Hit{Keyword: word - len(notableWords), Offset: offset})
			return
		}
		m.words |= 1<<(word%64) | 1<<((word/64*23+word*7+11)%64)
		m.boot = m.boot || word < len(logs.BootWords)
		m.recovery = m.recovery || word >= len(logs.BootWords) && word < len(logs.BootWords)+len(logs.RecoveryWords)
	})
	if len(text) > 5 && strings.IndexByte("EFW", text[0]) >= 0 && text[1] <= '1' && text[5] == ' ' {
		m.words |= 1 // klog with no prefix
	}
	return m
}

// depths is the number of ever finer ways in which two lines can be alike.
const depths = 4

// likeness hashes a line at each depth: its notable words, its first few words, all its plain
// words, and all that holds no digit. Times, addresses and IDs thus count for nothing.
func likeness(text string, m marks) [depths]uint64 {
	const prime, firstWords = 1099511628211, 7
	var opening, plain, all, word uint64
	var class byteClass
	words := 0
	for i := 0; i <= len(text); i++ {
		if i < len(text) && byteClasses[text[i]] != separator {
			class |= byteClasses[text[i]]
			word = word*prime + uint64(text[i])
			continue
		}
		if class != separator && class&digit == 0 {
			all = (all ^ word) * prime
		}
		if class == letter {
			plain = (plain ^ word) * prime
			if words++; words <= firstWords {
				opening = plain
			}
		}
		class = separator
		word = 0
	}
	keys := [depths]uint64{m.words, opening, plain, all}
	for depth := 1; depth < depths; depth++ {
		keys[depth] += keys[depth-1]*prime + 1
	}
	return keys
}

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
