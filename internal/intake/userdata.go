package intake

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/unpack"
)

const (
	// MaxUserData is the largest size of user data at any layer of its encoding. EC2 accepts 16 KB.
	MaxUserData = 1 << 20
	maxLayers   = 8
)

var errTooLarge = errors.New("it is larger than 1 MB, and EC2 accepts at most 16 KB")

// UserData decodes and masks user data. raw is what the instance gets, so it is without the API's own base64.
// exact is true if the bytes come from an API, and not from a file that an editor may have changed.
func (in *Reader) UserData(source string, raw []byte, exact bool) (evidence.Document, error) {
	text, encoding, err := Unwrap(raw)
	if err != nil {
		return evidence.Document{}, CannotUse(source, "it cannot be read as user data, because "+err.Error(), "")
	}
	encoding.Exact = exact
	return evidence.Document{Source: source, Text: in.redact(source, text), Bytes: encoding}, nil
}

// Unwrap removes every layer of gzip, base64 and byte order mark, and says which it found. It does not mask the
// text.
func Unwrap(data []byte) (string, evidence.Bytes, error) {
	encoding := evidence.Bytes{Size: len(data)}
	for range maxLayers + 1 {
		var err error
		if len(data) > MaxUserData {
			return "", encoding, errTooLarge
		}
		if unpack.IsGzip(data) {
			encoding.Gzip = true
			data, err = unpack.Gzip(data, MaxUserData)
			if errors.Is(err, unpack.ErrTooLarge) {
				return "", encoding, errTooLarge
			}
			// Bytes after the gzip data are ignored, because a shell may have added a line break.
			if err != nil && !errors.Is(err, unpack.ErrTrailingBytes) {
				return "", encoding, fmt.Errorf("its gzip data is damaged (%w)", err)
			}
			continue
		}
		const utf8BOM, littleEndianBOM, bigEndianBOM = "\xef\xbb\xbf", "\xff\xfe", "\xfe\xff"
		encoding.BOM = encoding.BOM || bytes.HasPrefix(data, []byte(utf8BOM))
		if bytes.HasPrefix(data, []byte(littleEndianBOM)) || bytes.HasPrefix(data, []byte(bigEndianBOM)) {
			encoding.BOM = true
			encoding.UTF16 = true
		}
		data, err = DecodeBytes(data)
		if err != nil {
			return "", encoding, err
		}
		if inner, ok := FromBase64(data); ok {
			encoding.ExtraBase64++
			encoding.WrappedBase64 = encoding.WrappedBase64 || bytes.ContainsRune(bytes.TrimSpace(data), '\n')
			data = inner
			continue
		}
		if bytes.IndexByte(data, 0) >= 0 {
			return "", encoding, errors.New("it is binary, or UTF-16 without a byte order mark")
		}
		return strings.ToValidUTF8(string(data), "\ufffd"), encoding, nil
	}
	return "", encoding, ErrTooManyLayers
}

// ErrTooManyLayers is the error of [Unwrap] past its limit.
var ErrTooManyLayers = fmt.Errorf("it has more than %d layers of base64 and gzip", maxLayers)

// FromBase64 decodes a text that is nothing but base64, of gzip or of another text.
func FromBase64(text []byte) ([]byte, bool) {
	var encoded []byte
	for line := range bytes.Lines(text) {
		line = bytes.TrimSpace(line)
		// These characters are in nearly every script, and never in base64.
		if bytes.ContainsAny(line, " #<:") {
			return nil, false
		}
		encoded = append(encoded, line...)
	}
	data, err := base64.RawStdEncoding.AppendDecode(nil, bytes.TrimRight(encoded, "="))
	const minBytes = 6 // A short word may be valid base64 by chance.
	if err != nil || len(data) < minBytes {
		return nil, false
	}
	if unpack.IsGzip(data) {
		return data, true
	}
	decoded, err := DecodeBytes(data)
	return data, err == nil && IsText(decoded)
}

// IsText reports whether decoded bytes are text. One byte in ten may be invalid or a control character, because
// consoles print some noise, and a file may be in an old code page.
func IsText(data []byte) bool {
	const sampleSize = 64 << 10
	data = data[:min(len(data), sampleSize)]
	badCount := 0
	for _, r := range string(data) {
		isControl := r < ' ' && !strings.ContainsRune("\t\n\r\x1b\b", r)
		if r == utf8.RuneError || isControl {
			badCount++
		}
	}
	return badCount*10 <= len(data)
}
