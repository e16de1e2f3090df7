package redact

import (
	_ "embed"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// This file tells text that a person would write in a setting, such as max-pods or us_east, from text that looks like a
// password or a token. It goes by a vocabulary and by rules of thumb.

// vocabularyText lists the words of which settings, subcommands and messages are made. It leaves
// out the animals, colours and names of which people make passwords.
//
//go:embed vocabulary.txt
var vocabularyText string

var commonWords = lex.Set(vocabularyText)

// usualPairs says which two letters follow each other in several common words.
var usualPairs = func() (usual [26][26]bool) {
	const several = 3
	var counts [26][26]int
	for word := range commonWords {
		for i := 1; i < len(word); i++ {
			if lex.IsLetter(word[i-1]) && lex.IsLetter(word[i]) {
				first := word[i-1] - 'a'
				second := word[i] - 'a'
				counts[first][second]++
				usual[first][second] = counts[first][second] >= several
			}
		}
	}
	return usual
}()

// IsCommonWord says whether a word, in any case and with any regular ending, is in the vocabulary.
func IsCommonWord(word string) bool {
	word = strings.ToLower(word)
	if commonWords[word] {
		return true
	}
	for _, prefix := range []string{"re", "un", "pre", "de"} {
		if stem, found := strings.CutPrefix(word, prefix); found && len(stem) > 3 && commonWords[stem] {
			return true
		}
	}
	for _, ending := range []string{"s", "es", "d", "ed", "ing", "er", "ly", "ctl"} {
		stem, found := strings.CutSuffix(word, ending)
		if !found || len(stem) < 3 {
			continue
		}
		// "running" has a doubled letter, and "writing" has lost an e.
		doubled := stem[len(stem)-1] == stem[len(stem)-2] && commonWords[stem[:len(stem)-1]]
		if commonWords[stem] || doubled || (ending == "ing" && commonWords[stem+"e"]) {
			return true
		}
	}
	return false
}

// splitCamelCase splits letters and digits into numbers and the words of camel case.
func splitCamelCase(run string) []string {
	var parts []string
	for run != "" {
		length := prefixLength(run, lex.IsDigit)
		if length == 0 {
			length = prefixLength(run, isUpper)
			switch lower := prefixLength(run[length:], isLower); {
			case length <= 1:
				length += lower
			case lower > 1 || (lower == 1 && run[length] != 's'): // not the plural of IDs
				length-- // the last capital starts the next word, as in APIKey
			default:
				length += lower
			}
		}
		parts = append(parts, run[:length])
		run = run[length:]
	}
	return parts
}

// pronounceable tells a word, even an unknown one, from letters that were drawn at random.
func pronounceable(letters string) bool {
	unusual := 0
	for i := 1; i < len(letters); i++ {
		// The bit 0x20 makes a letter small.
		if !usualPairs[(letters[i-1]|0x20)-'a'][(letters[i]|0x20)-'a'] {
			unusual++
		}
	}
	// Allow one unusual pair from three letters on, and two from nine.
	return unusual <= min(2, (len(letters)+3)/6)
}

// randomness scores a run of letters and digits. The score rises with each part that no one would choose for a name: a
// long number, digits in the middle, stray letters, and letters that cannot be pronounced.
func randomness(run string) (score int) {
	if commonWords[strings.ToLower(run)] {
		return 0
	}
	parts := splitCamelCase(run)
	for i, part := range parts {
		switch {
		case lex.IsDigit(part[0]):
			if len(part) > 4 && !isPlainNumber(part) {
				score += len(part) / 2
			} else if i < len(parts)-1 {
				score++
			}
		case len(part) <= 2:
			if len(parts) > 2 && (len(part) == 1 || !IsCommonWord(part)) {
				score++
			}
		case IsCommonWord(part):
			// It adds nothing.
		case !pronounceable(part):
			score += 1 + len(part)/3
		case len(parts) > 2:
			score++
		}
	}
	return score
}

// isGenerated says whether a text has what a machine drew at random, or a person made hard to guess.
func isGenerated(text string) bool {
	const minScore, minLength = 4, 8
	score := 0
	length := 0
	for _, run := range runs(text, lex.IsAlnum) {
		if isHash(run) || isWordAndYear(run) {
			return true
		}
		score += randomness(run)
		length += len(run)
		if len(run) >= 4 && !commonWords[strings.ToLower(run)] && isMixed(run) {
			score++
		}
	}
	return (score >= minScore && length >= minLength) || hasPasswordSymbol(text)
}

func isMixed(run string) bool {
	digits := countOf(run, lex.IsDigit)
	return 0 < digits && digits < len(run)
}

func isHash(run string) bool { return len(run) >= 12 && allOf(run, lex.IsHex) && isMixed(run) }

// isWordAndYear matches Summer2024.
func isWordAndYear(run string) bool {
	letters := prefixLength(run, lex.IsLetter)
	endsInNumber := len(run)-letters >= 2 && allOf(run[letters:], lex.IsDigit)
	return letters >= 4 && endsInNumber && isUpper(run[0]) && isLower(run[1]) && !commonWords[strings.ToLower(run)]
}

// hasPasswordSymbol finds the symbols that rules for passwords ask for, and that no name holds, as in hunter2!.
func hasPasswordSymbol(text string) bool {
	if countOf(text, lex.IsAlnum) < 5 {
		return false
	}
	at := strings.IndexAny(text, "!#$^")
	inside := at > 0 && at < len(text)-1 && lex.IsAlnum(text[at-1]) && lex.IsAlnum(text[at+1])
	mixesMarkAndCapital := strings.ContainsAny(text, "@&") && countOf(text, isUpper) > 0
	hasDigit := countOf(text, lex.IsDigit) > 0
	return inside || (hasDigit && (at >= 0 || mixesMarkAndCapital))
}

// isPlainNumber tells ports, modes, sizes, times and account IDs from a PIN or a numeric key.
func isPlainNumber(digits string) bool {
	const accountID, date = 12, len("20240625")
	if len(digits) <= 5 || len(digits) == accountID || (len(digits) == date && strings.HasPrefix(digits, "20")) {
		return true
	}
	if isEpoch := len(digits) == len("1717412401") && "15" <= digits && digits < "20"; isEpoch {
		return true
	}
	if len(digits) > accountID {
		return false
	}
	var n uint64
	for i := range len(digits) {
		n = n*10 + uint64(digits[i]-'0')
	}
	isRound := func(n uint64) bool { return n%1000 == 0 || n%1024 == 0 }
	// A limit is often one less than a round number, as 1048575 is.
	return isRound(n) || isRound(n+1)
}

var (
	// passwordHints make a value of common words a password all the same, as in "my-secret-value".
	passwordHints = lex.Set("secret password passwd pass passphrase token key")
	// apiVersion matches v1 or v1alpha1.
	apiVersion = regexp.MustCompile(`^v\d(?:(?:alpha|beta)\d)?$`)
	// titleAndNumber matches a password such as Welcome-123.
	titleAndNumber = regexp.MustCompile(`^[A-Z][a-z]+(?:[-_.][A-Za-z]+)*[-_.]\d+$`)
	// verbs start the name of an action, such as get-secret-value, which is no password.
	verbs = lex.Set(`get set put add create delete describe list generate import export read show update
		rotate`)
)

// isPlainSetting says whether a text is made of common words and small numbers alone.
func isPlainSetting(text string) bool {
	const mostWords = 3
	body := strings.TrimRight(text, ".!?")
	if countOf(body, lex.IsAlnum) > 2 && strings.ContainsAny(body, "!#$^@&?") {
		return false
	}
	// Rules for passwords ask for a capital, a number and a symbol.
	hasNumber := countOf(text, lex.IsDigit) > 0
	if hasNumber && (strings.HasSuffix(text, "!") || titleAndNumber.MatchString(text)) {
		return false
	}
	var words []string
	longNumber := false
	for _, run := range runs(text, lex.IsAlnum) {
		switch parts := splitCamelCase(run); {
		case IsCommonWord(run), len(run) == 1, apiVersion.MatchString(run):
			words = append(words, strings.ToLower(run))
		case allOf(run, lex.IsDigit):
			if !isPlainNumber(run) {
				return false
			}
			longNumber = longNumber || len(run) > 2
		default:
			for i, part := range parts {
				// A small number may end a name, as in disk1.
				isIndex := i == len(parts)-1 && len(part) <= 2 && lex.IsDigit(part[0]) && allOf(parts[0], isLower)
				if !isIndex && (len(part) == 1 || !IsCommonWord(part)) {
					return false
				}
				words = append(words, strings.ToLower(part))
			}
		}
	}
	// Constants and placeholders, and the dotted names of settings, may be long.
	isConstant := strings.Contains(text, "_") && countOf(text, isLower) == 0
	if len(words) == 0 || isConstant || strings.Count(body, ".") > 1 || verbs[words[0]] {
		return true
	}
	for _, word := range words {
		if passwordHints[word] && (len(words) > 1 || len(word) < len(strings.Trim(text, ".:,"))) {
			return false
		}
	}
	return len(words) <= mostWords && !longNumber
}
