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
	// MaxUserData bounds user data at every layer of its encoding. EC2 takes 16 KB.
	MaxUserData = 1 << 20
	maxLayers   = 8
)

var errTooLarge = errors.New("it is or unpacks to more than 1 MB, far more than the 16 KB that EC2 takes")

// UserData admits user data. raw is what the node gets, so without the API's own base64. exact says
// that the bytes come from an API's answer, and not from a file that an editor may have encoded.
func (in *Reader) UserData(source string, raw []byte, exact bool) (evidence.Document, error) {
	text, facts, err := Unwrap(raw)
	if err != nil {
		return evidence.Document{}, fmt.Errorf("%s cannot be read as user data: %w", source, err)
	}
	facts.Exact = exact
	return evidence.Document{Source: source, Text: in.redact(source, text), Bytes: facts}, nil
}

// Unwrap undoes gzip, base64 and byte order marks, and says which it met. The text is not redacted.
func Unwrap(data []byte) (string, evidence.Bytes, error) {
	facts := evidence.Bytes{Size: len(data)}
	for range maxLayers + 1 {
		var err error
		if len(data) > MaxUserData {
			return "", facts, errTooLarge
		}
		if unpack.IsGzip(data) {
			facts.Gzip = true
			data, err = unpack.Gzip(data, MaxUserData)
			if errors.Is(err, unpack.ErrTooLarge) {
				return "", facts, errTooLarge
			}
			// A shell may have added a line end.
			if err != nil && !errors.Is(err, unpack.ErrTrailingBytes) {
				return "", facts, fmt.Errorf("its gzip is damaged (%w)", err)
			}
			continue
		}
		facts.BOM = facts.BOM || bytes.HasPrefix(data, []byte("\xef\xbb\xbf"))
		if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
			facts.BOM = true
			facts.UTF16 = true
		}
		if data, err = DecodeBytes(data); err != nil {
			return "", facts, err
		}
		if inner, ok := FromBase64(data); ok {
			facts.ExtraBase64++
			facts.WrappedBase64 = facts.WrappedBase64 || bytes.ContainsRune(bytes.TrimSpace(data), '\n')
			data = inner
			continue
		}
		if bytes.IndexByte(data, 0) >= 0 {
			return "", facts, errors.New("it holds NUL bytes, so it is binary, or UTF-16 without a byte order mark")
		}
		return strings.ToValidUTF8(string(data), "\ufffd"), facts, nil
	}
	return "", facts, ErrTooManyLayers
}

// ErrTooManyLayers is the error of [Unwrap] past its limit.
var ErrTooManyLayers = fmt.Errorf("it has more than %d layers of base64 and gzip", maxLayers)

// FromBase64 decodes a text that is nothing but base64, of gzip or of another text.
func FromBase64(text []byte) ([]byte, bool) {
	var encoded []byte
	for line := range bytes.Lines(text) {
		line = bytes.TrimSpace(line)
		if bytes.ContainsAny(line, " #<:") {
			return nil, false
		}
		encoded = append(encoded, line...)
	}
	data, err := base64.RawStdEncoding.AppendDecode(nil, bytes.TrimRight(encoded, "="))
	if err != nil || len(data) < 6 {
		return nil, false
	}
	if unpack.IsGzip(data) {
		return data, true
	}
	decoded, err := DecodeBytes(data)
	return data, err == nil && IsText(decoded)
}

// IsText says whether decoded bytes read as text. Consoles print some noise, and a file in a
// legacy code page has some invalid bytes, so a tenth may be either.
func IsText(data []byte) bool {
	data = data[:min(len(data), 64<<10)]
	odd := 0
	for _, r := range string(data) {
		if r == utf8.RuneError || r < ' ' && !strings.ContainsRune("\t\n\r\x1b\b", r) {
			odd++
		}
	}
	return odd*10 <= len(data)
}
