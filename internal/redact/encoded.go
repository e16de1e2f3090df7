package redact

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/unpack"
)

// This file looks inside base64, and inside the gzip or UTF-16 that it may hold. It decodes each stretch of base64 in a
// text, lets the caller rewrite the content, and encodes the result again on the same lines.

const (
	minEncoded = 16 // characters of base64 worth decoding
	minWrapped = 40 // characters in a line that the next may continue
	maxDepth   = 6  // encodings inside one another
	// maxInflated bounds all that the gzip streams of one text unpack to.
	maxInflated = 4 << 20
)

// gzipMagic starts every gzip stream.
const gzipMagic = "\x1f\x8b\x08"

func isBase64(b byte) bool { return lex.IsAlnum(b) || b == '+' || b == '/' }

// rewriteEncoded applies rewrite to what each stretch of base64 in the text holds, and encodes the
// result again on the same lines. What cannot be read, and may hold a secret, is masked whole.
func rewriteEncoded(text string, rewrite func(string) string, counts Counts) string {
	w := rewriter{rewrite: rewrite, counts: counts, inflatable: maxInflated}
	return w.text(text, 0)
}

// RewriteEncoded applies rewrite to the text inside each stretch of base64, and keeps the lines.
func RewriteEncoded(text string, rewrite func(string) string) string {
	return rewriteEncoded(text, func(content string) string {
		if !readsAsText(content) {
			return content
		}
		return rewrite(content)
	}, Counts{})
}

// rewriter rewrites the base64 of one text.
type rewriter struct {
	rewrite func(string) string
	counts  Counts
	// inflatable is how many more bytes gzip streams may unpack to.
	inflatable int
}

// piece is the part of a stretch of base64 that lies on one line.
type piece struct{ start, end int }

// text rewrites each stretch of base64 in the text.
func (w *rewriter) text(text string, depth int) string {
	var out strings.Builder
	done := 0
	for at := 0; at < len(text); at++ {
		if text[at] == '\\' {
			at++ // the n of \n starts no base64
			continue
		}
		length := prefixLength(text[at:], isBase64)
		if length < minEncoded {
			at += max(0, length-1)
			continue
		}
		pieces := piecesAt(text, at)
		if replacement, changed := w.encoded(joinPieces(text, pieces), depth); changed {
			for i, part := range wrapLines(replacement, len(pieces)) {
				out.WriteString(text[done:pieces[i].start])
				out.WriteString(part)
				done = pieces[i].end
			}
		}
		at = pieces[len(pieces)-1].end - 1
	}
	if done == 0 {
		return text
	}
	return out.String() + text[done:]
}

// piecesAt follows the base64 at an offset from line to line, for as long as the lines are as wide as the first. The
// last line may be shorter. It returns at least one piece.
func piecesAt(text string, start int) []piece {
	var pieces []piece
	for total := 0; ; {
		width := prefixLength(text[start:], isBase64)
		padding := min(2, prefixLength(text[start+width:], func(b byte) bool { return b == '=' }))
		end := start + width + padding
		if len(pieces) > 0 {
			fullWidth := pieces[0].end - pieces[0].start
			endsLine := end == len(text) || isOneOf(text[end], "\r\n\"'\\")
			fits := width == fullWidth || (width < fullWidth && isLastLine(text[start:end], total))
			if end == start || !endsLine || !fits {
				return pieces
			}
		}
		pieces = append(pieces, piece{start, end})
		total += width
		gap := lineBreak(text[end:])
		if padding > 0 || gap == 0 || width < minWrapped || width < pieces[0].end-pieces[0].start {
			return pieces
		}
		start = end + gap
	}
}

// isLastLine tells the short last line of base64 from a heredoc's EOF. before counts the characters of the lines above.
func isLastLine(line string, before int) bool {
	completesGroup := (before+len(line))%4 == 0
	isHeredocEnd := strings.HasPrefix(line, "E") && strings.ToUpper(line) == line && !strings.HasSuffix(line, "=")
	return completesGroup && !isHeredocEnd
}

// joinPieces returns the base64 without its line ends.
func joinPieces(text string, pieces []piece) string {
	var encoded strings.Builder
	for _, p := range pieces {
		encoded.WriteString(text[p.start:p.end])
	}
	return encoded.String()
}

// lineBreak measures a line end, real or escaped, and the indentation after it.
func lineBreak(text string) int {
	for _, end := range []string{"\n", "\r\n", `\n`, `\r\n`, "\\\n"} {
		if strings.HasPrefix(text, end) {
			return len(end) + prefixLength(text[len(end):], func(b byte) bool { return b == ' ' || b == '\t' })
		}
	}
	return 0
}

// wrapLines cuts base64 into so many lines, all but the last equally wide where it is long enough.
func wrapLines(encoded string, lines int) []string {
	parts := make([]string, lines)
	// Share out the groups of four characters among the lines, rounding up.
	width := (len(encoded) + 4*lines - 1) / (4 * lines) * 4
	for i := range parts {
		if encoded == evidence.Mask {
			parts[i] = evidence.Mask
			continue
		}
		parts[i] = encoded[min(len(encoded), i*width):min(len(encoded), (i+1)*width)]
	}
	return parts
}

// encoded returns what is to stand for one stretch of base64.
func (w *rewriter) encoded(encoded string, depth int) (replacement string, changed bool) {
	unpadded := strings.TrimRight(encoded, "=")
	// One character alone in its group of four cannot be decoded.
	if len(unpadded)%4 == 1 {
		unpadded = unpadded[:len(unpadded)-1] // cut short by a log
	}
	data, err := base64.RawStdEncoding.DecodeString(unpadded)
	if err != nil {
		return "", false
	}
	rewritten, err := w.data(data, depth)
	if err != nil {
		w.counts[Opaque]++
		return evidence.Mask, true
	}
	if bytes.Equal(rewritten, data) {
		return "", false
	}
	return base64.StdEncoding.EncodeToString(rewritten), true
}

var errOpaque = errors.New("the data cannot be searched or rewritten")

// archives start formats that may hold anything: zip, bzip2, xz, zstd and 7z.
var archives = []string{"PK\x03\x04", "BZh9", "\xfd7zXZ", "\x28\xb5\x2f\xfd", "7z\xbc\xaf"}

// data rewrites decoded bytes, by their format.
func (w *rewriter) data(data []byte, depth int) ([]byte, error) {
	content := string(data)
	switch {
	case depth > maxDepth, lex.HasPrefix(content, archives...), isDERKey(data):
		return nil, errOpaque
	case strings.HasPrefix(content, gzipMagic):
		return w.gzipped(data, depth)
	case isUTF16(data):
		return w.utf16(data, depth)
	}
	isText := readsAsText(content)
	if !isText && len(data) < 256 {
		return data, nil // an ID, a hash or a path that only looks like base64
	}
	rewritten := w.text(w.rewrite(content), depth+1)
	if !isText && rewritten != content {
		return nil, errOpaque // binary data holds a secret, and cannot be masked in place
	}
	return []byte(rewritten), nil
}

// isUTF16 knows little-endian UTF-16 by its byte order mark, or by the zeros of three ASCII letters.
func isUTF16(data []byte) bool {
	if len(data) < 8 {
		return false
	}
	startsWithASCII := data[1] == 0 && data[3] == 0 && data[5] == 0
	return startsWithASCII || bytes.HasPrefix(data, []byte("\xff\xfe"))
}

// readsAsText allows one invalid byte in twenty.
func readsAsText(content string) bool {
	return !strings.Contains(content, "\x00") && 20*len(strings.ToValidUTF8(content, "")) >= 19*len(content)
}

// isDERKey knows a private key or a PKCS #12 store by its leading version number, which a
// certificate lacks.
func isDERKey(data []byte) bool {
	const sequenceTag, integerTag = 0x30, 0x02
	if len(data) < 40 || data[0] != sequenceTag {
		return false
	}
	// The header is the tag and one byte of length. The values 0x81 and 0x82 say that one or two more bytes follow.
	header := 2
	if data[1] == 0x81 || data[1] == 0x82 {
		header += int(data[1] & 3)
	}
	tag := data[header]
	length := data[header+1]
	version := data[header+2]
	return tag == integerTag && length == 1 && version <= 3
}

func (w *rewriter) gzipped(data []byte, depth int) ([]byte, error) {
	plain, err := unpack.Gzip(data, max(0, w.inflatable))
	w.inflatable -= len(plain)
	if err != nil || w.inflatable < 0 {
		return nil, errOpaque
	}
	rewritten, err := w.data(plain, depth+1)
	if err != nil || bytes.Equal(rewritten, plain) {
		return data, err
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err = writer.Write(rewritten)
	err = errors.Join(err, writer.Close())
	return packed.Bytes(), err
}

// utf16 rewrites what PowerShell's -EncodedCommand takes.
func (w *rewriter) utf16(data []byte, depth int) ([]byte, error) {
	encoding := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	plain, err := encoding.NewDecoder().Bytes(data)
	if err != nil || !utf8.Valid(plain) {
		return nil, errOpaque
	}
	rewritten := w.text(w.rewrite(string(plain)), depth+1)
	if rewritten == string(plain) {
		return data, nil
	}
	return encoding.NewEncoder().Bytes([]byte(rewritten))
}
