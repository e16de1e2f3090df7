package intake

// This file splits a log into lines, and cleans each of what a terminal or a crash has left in it.

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode"

	"eksjoin-doctor/internal/logs"

	"github.com/charmbracelet/x/ansi"
)

// lineReader reads lines of any length in bounded memory.
type lineReader struct {
	in *bufio.Reader
	// lineEnd is the byte that ends a line. It is 0 until the first line is read.
	lineEnd byte
}

// next returns the next line with its line end, or io.EOF. A line that is longer than the buffer loses its middle.
func (l *lineReader) next() (string, error) {
	if l.lineEnd == 0 {
		head, err := l.in.Peek(readSize)
		if err != nil && !errors.Is(err, io.EOF) {
			return "", err
		}
		l.lineEnd = lineEndOf(head)
	}
	chunk, err := l.in.ReadSlice(l.lineEnd)
	line := string(chunk)
	if err == nil {
		return line, nil
	}
	if errors.Is(err, bufio.ErrBufferFull) {
		// Read on to the end of the line, and keep only its last chunk with the maxLine bytes before that.
		var tail []byte
		for errors.Is(err, bufio.ErrBufferFull) {
			chunk, err = l.in.ReadSlice(l.lineEnd)
			tail = append(tail[:0], tail[max(0, len(tail)-maxLine):]...)
			tail = append(tail, chunk...)
		}
		line += " " + string(tail)
	}
	if errors.Is(err, io.EOF) && line != "" {
		err = nil
	}
	return line, err
}

// lineEndOf returns the byte that ends the lines of a log, from its start: CR if there is no LF, and otherwise LF.
func lineEndOf(head []byte) byte {
	if !bytes.Contains(head, []byte("\n")) && bytes.Contains(head, []byte("\r")) {
		return '\r'
	}
	return '\n'
}

// shorten cuts the middle out of a line that is longer than maxLine. It keeps three quarters of that limit from the
// start, and a fifth from the end. It cuts between words, so that it never leaves half of a secret.
func shorten(text string) string {
	if len(text) <= maxLine {
		return text
	}
	head := text[:maxLine*3/4]
	tail := text[len(text)-maxLine/5:]
	_, tail, _ = strings.Cut(tail, " ")
	return head[:strings.LastIndexAny(head, " ,")+1] + "… " + tail
}

// clean removes a line's end, its terminal escape codes and other control characters.
func clean(line string) string {
	for line != "" && (line[len(line)-1] == '\n' || line[len(line)-1] == '\r') {
		line = line[:len(line)-1]
	}
	if isPrintableASCII(line) {
		return line
	}
	// A mark takes the place of each run of NUL bytes, so that package logs can split the line there.
	if strings.Contains(line, nulRun) {
		line = nulRuns.ReplaceAllString(line, logs.LostBytes)
	}
	// A stray byte of a legacy code page would otherwise open an escape sequence.
	line = strings.TrimLeft(ansi.Strip(strings.ToValidUTF8(line, "\ufffd")), "\r\n")
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r' || r == '\n' || r == '\u00a0': // U+00A0 is a no-break space.
			return ' '
		case r != '\t' && unicode.IsControl(r), r == '\ufeff': // U+FEFF is a byte order mark.
			return -1
		}
		return r
	}, line)
}

// isPrintableASCII reports whether every byte is between a space and a tilde.
// It runs on every line of a log, so it tests eight bytes at a time.
func isPrintableASCII(text string) bool {
	if len(text) < 8 {
		return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	}
	const eachByte, highBits = 0x0101010101010101, 0x8080808080808080
	var bits uint64
	test := func(at int) {
		word := binary.LittleEndian.Uint64([]byte(text[at : at+8]))
		// A byte's high bit is set in the first term if it is not ASCII, in the second if it is below a space,
		// and in the third if it is DEL.
		bits |= word | (word - ' '*eachByte) | (word + eachByte)
	}
	for at := len(text) - 8; at > 0; at -= 8 {
		test(at)
	}
	test(0)
	return bits&highBits == 0
}

// nulRun is more NUL bytes in a row than any encoding of text has.
const nulRun = "\x00\x00\x00\x00"

// nulRuns matches four or more NUL bytes.
var nulRuns = regexp.MustCompile(`\x00{4,}`)

// HasNULRun reports whether the data has a long run of NUL bytes, as a log does after a crash or after logrotate
// has truncated it.
func HasNULRun(data []byte) bool { return bytes.Contains(data, []byte(nulRun+nulRun)) }

// ShortenNULRuns returns a reader that cuts each run of NUL bytes down to four, which is enough to mark its place.
func ShortenNULRuns(r io.Reader) io.Reader {
	return &nulRunReader{in: r}
}

// nulRunReader drops the NUL bytes of each run after its first four.
type nulRunReader struct {
	in        io.Reader
	runLength int
}

func (h *nulRunReader) Read(p []byte) (int, error) {
	for {
		n, err := h.in.Read(p)
		kept := 0
		for _, b := range p[:n] {
			h.runLength++
			if b != 0 {
				h.runLength = 0
			}
			if h.runLength <= len(nulRun) {
				p[kept] = b
				kept++
			}
		}
		if kept > 0 || n == 0 || err != nil {
			return kept, err
		}
	}
}
