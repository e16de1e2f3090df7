package redact

import (
	"strings"

	"eksjoin-doctor/internal/lex"
)

// A trace is a command that a shell prints under set -x, such as "+ curl -H ...". Only an excerpt of a long log is
// kept, so the trace that shows a value to be a secret may be dropped while a repeat of that value stays. This file
// collects such values from the whole log, so that their repeats can be masked.

// maxTracesRead bounds the traced commands that are read in the part of a log that may be dropped.
const maxTracesRead = 10_000

// traceLearner learns the values of traced commands, whose lines an excerpt may drop.
type traceLearner struct {
	// seen holds the words so far, and recent the last commands. A script that loops repeats both.
	seen, recent map[string]bool
	// read counts the commands that have been read.
	read int
	// guesses holds the values in them that are not known to be safe.
	guesses []string
}

// findTraced hands the traced command at the offset to the learner, and returns the offset of the line's end. If the
// command is a repeat, it makes all the other searches skip the line too.
func (f *finder) findTraced(offset int) int {
	after := f.lineAfter(offset)
	l := f.traces
	if l == nil {
		return offset + len(after)
	}
	if l.isRepeat(after) {
		for trigger := range f.done {
			f.done[trigger] = int32(offset + len(after))
		}
	} else if l.read < maxTracesRead && l.hasNewWord(after) {
		l.read++
		line := f.lineBefore(offset) + after
		if start, end := traceIn(line, 0); end > 0 {
			s := newScript(line, noNames, toMask)
			s.traced = true
			s.readTrace(start, end)
			for _, found := range s.spans {
				l.guesses = append(l.guesses, line[found.start:found.end])
			}
		}
	}
	return offset + len(after)
}

// isRepeat says whether a command was seen lately, and remembers it.
func (l *traceLearner) isRepeat(command string) bool {
	const most, longest = 4096, 512
	if len(command) > longest {
		return false
	}
	if l.recent[command] {
		return true
	}
	if len(l.recent) == most {
		clear(l.recent)
	}
	l.recent[strings.Clone(command)] = true
	return false
}

// hasNewWord says whether a command has a word that is new and long enough to be a secret, and remembers its words.
func (l *traceLearner) hasNewWord(command string) (found bool) {
	for _, word := range runs(command, isWordByte) {
		if len(word) >= minGuess && !l.seen[word] && !allOf(word, lex.IsDigit) {
			l.seen[strings.Clone(word)] = true
			found = true
		}
	}
	if len(l.seen) > 20*maxTracesRead {
		l.read = maxTracesRead // to bound the memory, read no more
	}
	return found
}

// noNames is an empty set of names. It is never written to, so all learners can share it.
var noNames = NewNames()
