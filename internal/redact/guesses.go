package redact

import (
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// This file holds the stricter masking of user data and logs, in which a value is masked unless it is known to be safe.
// Such a value is only a guess at a secret. It is remembered all the same, so that a [Sweeper] can remove its repeats
// from other texts.

// UserData masks each literal of user data that is not known to be safe, also inside base64 and gzip.
func (r *Redactor) UserData(text string, names *Names, counts Counts) string {
	return r.maskEncoded(r.maskDocument(newScript(text, names, toMask), counts), names, counts)
}

func (r *Redactor) maskDocument(s *script, counts Counts) string {
	text := s.text
	s.readDocument()
	s.text = text // readDocument has blanked out the base64 in it
	return r.maskGuesses(s, counts)
}

// maskEncoded masks the user data that is inside the base64 of a text.
func (r *Redactor) maskEncoded(text string, names *Names, counts Counts) string {
	return rewriteEncoded(text, func(inner string) string {
		if !readsAsText(inner) {
			return maskArchive(inner)
		}
		s := newScript(inner, names, toMask)
		s.encoded = true
		return r.maskDocument(s, counts)
	}, counts)
}

// maskArchive replaces a whole tar file with the mask, because its members cannot be masked in place. It leaves other
// binary data, such as a certificate.
func maskArchive(data string) string {
	const magicAt = 257
	if len(data) > magicAt && strings.HasPrefix(data[magicAt:], "ustar") {
		return evidence.Mask
	}
	return data
}

// Log masks the commands that a log quotes, as UserData does, and the credentials that programs print.
func (r *Redactor) Log(text string, names *Names, counts Counts) string {
	s := newScript(text, names, toMask)
	s.readLog()
	return r.maskEncoded(r.maskGuesses(s, counts), names, counts)
}

// StudyLog adds the programs that a log's traces name, and the values that they give the bootstrap.
func (n *Names) StudyLog(text string) { newScript(text, n, toStudy).readLog() }

// maskGuesses remembers what was found in a script that has been read, and returns its text with that masked.
func (r *Redactor) maskGuesses(s *script, counts Counts) string {
	var found []string
	for _, span := range s.spans {
		if span.kind != Opaque {
			found = append(found, s.text[span.start:span.end])
		}
	}
	r.rememberGuesses(found, withoutLimit)
	return s.masked(counts)
}

// minGuess is the length from which a masked word is also masked where it stands alone elsewhere.
const minGuess = 6

// rememberGuesses remembers values that may be secrets. With bounded, it stops at maxLearned.
func (r *Redactor) rememberGuesses(values []string, bounded bool) {
	if len(values) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, value := range values {
		full := bounded && len(r.guesses) >= maxLearned
		if len(value) >= minGuess && !r.guesses[value] && !full && !strings.Contains(value, evidence.Mask) {
			r.guesses[strings.Clone(value)] = true
		}
	}
}

// GuessSweeper returns a sweeper for what [Redactor.UserData] and [Redactor.Log] masked. Much of that
// is no secret, so a value that reads as a name is removed only where it is a whole word.
func (r *Redactor) GuessSweeper(names *Names) *Sweeper {
	var generated []string
	words := map[string]bool{}
	r.mu.Lock()
	for value := range r.guesses {
		switch {
		case names.public[value]:
			// It is known to be no secret.
		case isGenerated(value) && len(value) >= minSwept:
			generated = append(generated, value)
		case !allOf(value, isWordByte):
			// Common words with punctuation between them may be a message that a rule reads.
			if len(value) >= minSwept && !allCommon(value) {
				generated = append(generated, value)
			}
		case !allCommon(value) || countOf(value, isLower) < len(value)-len(splitWords(value))*2:
			// It has an uncommon word, or more capitals, digits and dashes than two for each word.
			words[value] = true
		}
	}
	r.mu.Unlock()
	s := newSweeper(generated, func(spelling string) bool {
		return names.public[spelling] || (allCommon(spelling) && !isGenerated(spelling))
	})
	s.words = words
	return s
}

func isWordByte(b byte) bool { return isNameByte(b) && b != '.' }

func allCommon(text string) bool {
	for _, word := range splitWords(text) {
		if len(word) > 1 && !IsCommonWord(word) {
			return false
		}
	}
	return true
}

// maskWholeWords masks the sweeper's words where they stand alone, and are not part of a path or a host name.
func (s *Sweeper) maskWholeWords(text string) string {
	if len(s.words) == 0 {
		return text
	}
	f := finder{text: text}
	for at, word := range runs(text, isWordByte) {
		end := at + len(word)
		inPath := at > 0 && strings.IndexByte(`/\.`, text[at-1]) >= 0
		inHost := end+1 < len(text) && (text[end] == '/' || (text[end] == '.' && isWordByte(text[end+1])))
		if !s.words[word] || inPath || inHost {
			continue
		}
		// A word of only letters stays in a line of kubelet's or containerd's log. It may be an ordinary word that
		// the vocabulary lacks.
		if !allOf(word, lex.IsLetter) || !lex.Contains(f.lineBefore(at), ".go:", "level=") {
			f.add(at, end, Repeat)
		}
	}
	return f.masked(Counts{})
}
