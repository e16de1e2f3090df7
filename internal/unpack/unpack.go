// Package unpack undoes base64 and gzip in memory, within a limit.
package unpack

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"io"
	"strings"
)

// The errors of [Gzip] for data that is not damaged.
var (
	ErrTooLarge      = errors.New("it unpacks to too much")
	ErrTrailingBytes = errors.New("other data follows the gzip stream")
)

// Base64 decodes standard base64, which may be wrapped and indented.
func Base64(text string) ([]byte, error) {
	return base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
}

// IsGzip reports whether the data starts as gzip does.
func IsGzip(data []byte) bool { return bytes.HasPrefix(data, []byte("\x1f\x8b")) }

// Gzip unpacks each of the streams in the data, and stops once it is past limit bytes in all.
// With an error it returns what it has unpacked so far, which with [ErrTrailingBytes] is every stream.
func Gzip(data []byte, limit int) ([]byte, error) {
	var plain bytes.Buffer
	var stream gzip.Reader
	packed := bytes.NewReader(data)
	for {
		if err := stream.Reset(packed); err != nil {
			return plain.Bytes(), err
		}
		stream.Multistream(false)
		// One byte more than the limit is read, to learn whether there is too much.
		_, err := plain.ReadFrom(io.LimitReader(&stream, int64(limit-plain.Len())+1))
		rest := data[len(data)-packed.Len():]
		switch {
		case err != nil:
			return plain.Bytes(), err
		case plain.Len() > limit:
			return plain.Bytes(), ErrTooLarge
		case len(rest) == 0:
			return plain.Bytes(), nil
		case !IsGzip(rest):
			return plain.Bytes(), ErrTrailingBytes
		}
	}
}
