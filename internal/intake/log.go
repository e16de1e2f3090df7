package intake

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/redact"
	"eksjoin-doctor/internal/walk"
)

const (
	// MaxExcerpt is the most bytes of one log that a snapshot keeps.
	MaxExcerpt = 2_000_000
	// maxLine is the most bytes of one line that a snapshot keeps. A longer line loses its middle.
	maxLine = 16 << 10
	// readSize is the most of one line that is held, and searched for secrets, at a time.
	readSize = 256 << 10
)

// Log reads a log of any length in one pass and in bounded memory, and returns a masked excerpt of it.
func (in *Reader) Log(source string, r io.Reader) (evidence.Log, error) {
	lines := lineReader{in: bufio.NewReaderSize(Decode(r), readSize)}
	excerpt := newExcerpt()
	learn := in.redactor.Learner()
	var keyLines []string // the lines so far of a private key
	var found marks
	total := 0
	for {
		text, err := lines.next()
		if err != nil {
			if errors.Is(err, io.EOF) {
				break
			}
			return evidence.Log{}, fmt.Errorf("reading %s: %w", source, err)
		}
		total++
		text = clean(text)
		found = scan(text, found)
		// The redactor learns, that is remembers, the secrets of every line. The excerpt may drop the line which shows
		// that a value is secret, and keep another that repeats the value.
		if len(found.secretWords) > 0 {
			learn(text, found.secretWords)
		}
		startsKey := len(found.secretWords) > 0 && strings.Contains(text, "PRIVATE KEY")
		if len(keyLines) > 0 || startsKey {
			keyLines = in.learnKey(append(keyLines, shorten(text)))
		}
		excerpt.add(evidence.Line{Number: total, Text: shorten(text)}, found)
	}
	in.redactor.Learn(strings.Join(keyLines, "\n")) // The log may end in the middle of a key.
	return in.redactLog(evidence.Log{Source: source, Lines: excerpt.lines(), Total: total}), nil
}

// learnKey takes the lines of a private key so far, and returns them if the key goes on. At the key's end it
// records the key as a secret, and returns nil.
func (in *Reader) learnKey(lines []string) []string {
	if len(lines) < redact.MaxKeyLines && !strings.Contains(lines[len(lines)-1], "-END ") {
		return lines
	}
	in.redactor.Learn(strings.Join(lines, "\n"))
	return nil
}

// Excerpt is [Reader.Log] for lines that already have numbers, such as those that a node script chose.
func (in *Reader) Excerpt(log evidence.Log) evidence.Log {
	excerpt := newExcerpt()
	learn := in.redactor.Learner()
	for _, line := range log.Lines {
		text := clean(line.Text)
		found := scan(text, marks{})
		learn(text, found.secretWords)
		excerpt.add(evidence.Line{Number: line.Number, Text: shorten(text)}, found)
	}
	log.Lines = excerpt.lines()
	return in.redactLog(log)
}

// redactLog masks the secrets in an excerpt.
func (in *Reader) redactLog(log evidence.Log) evidence.Log {
	log.Lines = walk.Lines(log.Lines, func(text string) string { return in.redact(log.Source, text) })

	// A mask may be longer than its secret, so the log may now be too long. Lines are then dropped from a quarter of
	// the way in, which keeps its start and its end.
	excess := -MaxExcerpt
	for _, line := range log.Lines {
		excess += len(line.Text) + 1
	}
	from := len(log.Lines) / 4
	to := from
	for ; excess > 0 && to < len(log.Lines); to++ {
		excess -= len(log.Lines[to].Text) + 1
	}
	log.Lines = slices.Delete(log.Lines, from, to)
	return log
}
