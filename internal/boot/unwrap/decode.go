package unwrap

import (
	"errors"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/unpack"
)

// Decode removes the base64 and gzip encodings of a text. It returns a text that has neither as it is. Damaged gzip
// gives unknown text and no error. The only error is [ErrLimit].
func Decode(text trace.Text) (trace.Text, error) {
	data := []byte(text.String())
	if decoded, err := unpack.Base64(text.String()); err == nil {
		data = decoded
	}
	if unpack.IsGzip(data) {
		unzipped, err := unpack.Gzip(data, trace.MaxSize)
		if isDamaged := err != nil && !errors.Is(err, unpack.ErrTooLarge); isDamaged {
			return text.AsUnknown(), nil
		}
		data = unzipped
	}
	if len(data) > trace.MaxSize {
		return text.AsUnknown(), ErrLimit
	}
	if string(data) == text.String() {
		return text, nil
	}
	return text.Derive(string(data)), nil
}
