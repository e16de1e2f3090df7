package intake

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

// lineReader reads lines of any length.
type lineReader struct {
	in *bufio.Reader
	// end is the byte that ends a line: CR only where the log's start has no LF.
	end byte
}

func (l *lineReader) next() (string, error) {
	if l.end == 0 {
		head, err := l.in.Peek(readSize)
		if err != nil && !errors.Is(err, io.EOF) {
			return "", err
		}
		if l.end = '\n'; !bytes.Contains(head, []byte("\n")) && bytes.Contains(head, []byte("\r")) {
			l.end = '\r'
		}
	}
	chunk, err := l.in.ReadSlice(l.end)
	line := string(chunk)
	if err == nil {
		return line, nil
	}
	if errors.Is(err, bufio.ErrBufferFull) {
		var tail []byte
		for errors.Is(err, bufio.ErrBufferFull) {
			chunk, err = l.in.ReadSlice(l.end)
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

// shorten cuts the middle out of a long line. It cuts at spaces, so as to leave no half of a secret.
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
	if strings.Contains(line, nulRun) {
		line = nulRuns.ReplaceAllString(line, logs.LostBytes)
	}
	// A stray byte of a legacy code page would otherwise open an escape sequence.
	line = strings.TrimLeft(ansi.Strip(strings.ToValidUTF8(line, "\ufffd")), "\r\n")
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r' || r == '\n' || r == '\u00a0':
			return ' '
		case r != '\t' && unicode.IsControl(r), r == '\ufeff':
			return -1
		}
		return r
	}, line)
}

// isPrintableASCII tests eight bytes at a time, as nearly every line passes.
func isPrintableASCII(text string) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	if len(text) < 8 {
		return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
	}
	var odd uint64
	see := func(at int) {
		word := binary.LittleEndian.Uint64([]byte(text[at : at+8]))
		odd |= word | (word - ' '*ones) | (word + ones)
	}
	for at := len(text) - 8; at > 0; at -= 8 {
		see(at)
	}
	see(0)
	return odd&highs == 0
}

// nulRun is more NUL bytes in a row than any encoding of text has.
const nulRun = "\x00\x00\x00\x00"

var nulRuns = regexp.MustCompile(`\x00{4,}`)

// HasNULRun says whether the data has a hole, as a log has after a crash or once logrotate has truncated it.
func HasNULRun(data []byte) bool { return bytes.Contains(data, []byte(nulRun+nulRun)) }

// ShortenNULRuns passes on no more of a hole than marks its place.
func ShortenNULRuns(r io.Reader) io.Reader {
	return &holeReader{in: r}
}

type holeReader struct {
	in  io.Reader
	run int
}

func (h *holeReader) Read(p []byte) (int, error) {
	for {
		n, err := h.in.Read(p)
		kept := 0
		for _, b := range p[:n] {
			if h.run++; b != 0 {
				h.run = 0
			}
			if h.run <= len(nulRun) {
				p[kept] = b
				kept++
			}
		}
		if kept > 0 || n == 0 || err != nil {
			return kept, err
		}
	}
}
