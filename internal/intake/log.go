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
	// MaxExcerpt bounds the text of a log in the snapshot.
	MaxExcerpt = 2_000_000
	// maxLine bounds a line in the snapshot. A longer one loses its middle.
	maxLine = 16 << 10
	// readSize is the most of one line that is held, and searched for secrets, at a time.
	readSize = 256 << 10
)

// Log admits a log of any length, in one pass and in bounded memory.
func (in *Reader) Log(source string, r io.Reader) (evidence.Log, error) {
	lines := lineReader{in: bufio.NewReaderSize(Decode(r), readSize)}
	excerpt := newExcerpt()
	learn := in.redactor.Learner()
	var key []string
	var m marks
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
		m = scan(text, m)
		// The excerpt may keep a secret's bare echo, and drop the line that shows it to be one.
		if len(m.secretWords) > 0 {
			learn(text, m.secretWords)
		}
		if len(key) > 0 || len(m.secretWords) > 0 && strings.Contains(text, "PRIVATE KEY") {
			key = in.learnKey(append(key, shorten(text)))
		}
		excerpt.add(evidence.Line{Number: total, Text: shorten(text)}, m)
	}
	in.redactor.Learn(strings.Join(key, "\n"))
	return in.redactLog(evidence.Log{Source: source, Lines: excerpt.lines(), Total: total}), nil
}

// learnKey returns the lines of a private key so far, or none once it has ended.
func (in *Reader) learnKey(lines []string) []string {
	if len(lines) < redact.MaxKeyLines && !strings.Contains(lines[len(lines)-1], "-END ") {
		return lines
	}
	in.redactor.Learn(strings.Join(lines, "\n"))
	return nil
}

// Excerpt admits lines that are already numbered, such as those that a node script chose.
func (in *Reader) Excerpt(log evidence.Log) evidence.Log {
	excerpt := newExcerpt()
	learn := in.redactor.Learner()
	for _, line := range log.Lines {
		text := clean(line.Text)
		m := scan(text, marks{})
		learn(text, m.secretWords)
		excerpt.add(evidence.Line{Number: line.Number, Text: shorten(text)}, m)
	}
	log.Lines = excerpt.lines()
	return in.redactLog(log)
}

func (in *Reader) redactLog(log evidence.Log) evidence.Log {
	log.Lines = walk.Lines(log.Lines, func(text string) string { return in.redact(log.Source, text) })

	// A mask may be longer than its secret.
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
