package redact

import (
	"strings"

	"eksjoin-doctor/internal/lex"
)

// maxTracesRead bounds the traced commands that are read in the part of a log that may be dropped.
const maxTracesRead = 10_000

// traceLearner learns the values of traced commands, whose lines an excerpt may drop.
type traceLearner struct {
	// seen holds the words so far, and recent the last commands. A script that loops repeats both.
	seen, recent map[string]bool
	read         int
	guesses      []string
}

// findTraced hands the traced command at the offset to the learner. No trigger looks at a repeat.
func (f *finder) findTraced(offset int) int {
	after := f.after(offset)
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
		line := f.before(offset) + after
		if start, end := traceIn(line, 0); end > 0 {
			s := newScript(line, noNames, false)
			s.traced = true
			s.readTrace(start, end)
			for _, found := range s.spans {
				l.guesses = append(l.guesses, line[found.start:found.end])
			}
		}
	}
	return offset + len(after)
}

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

func (l *traceLearner) hasNewWord(command string) (found bool) {
	for _, word := range runs(command, isWordByte) {
		if len(word) >= minGuess && !l.seen[word] && !allOf(word, lex.IsDigit) {
			l.seen[strings.Clone(word)] = true
			found = true
		}
	}
	if len(l.seen) > 20*maxTracesRead {
		l.read = maxTracesRead
	}
	return found
}

// noNames is only ever read.
var noNames = NewNames()
