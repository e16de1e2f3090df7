package unpack

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"
)

func gzipped(t *testing.T, text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := io.WriteString(writer, text)
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.String()
}

func TestGzip(t *testing.T) {
	const limit = 6
	one := gzipped(t, "one")
	two := gzipped(t, "two")
	for name, c := range map[string]struct {
		data, want string
		err        error
	}{
		"one stream":            {one, "one", nil},
		"two, at the limit":     {one + two, "onetwo", nil},
		"three, over the limit": {one + two + one, "onetwoo", ErrTooLarge},
		"a bomb":                {gzipped(t, strings.Repeat("a", 1<<20)), "aaaaaaa", ErrTooLarge},
		"a line end after it":   {one + "\n", "one", ErrTrailingBytes},
		"cut short":             {one[:len(one)-2], "one", io.ErrUnexpectedEOF},
		"no gzip":               {"#!/bin/bash\n", "", gzip.ErrHeader},
	} {
		if got, err := Gzip([]byte(c.data), limit); string(got) != c.want || !errors.Is(err, c.err) {
			t.Errorf("%s: %q and %v, want %q and %v", name, got, err, c.want, c.err)
		}
	}
}

func TestBase64(t *testing.T) {
	if got, err := Base64("  b25l\r\n  dHdv\n"); string(got) != "onetwo" || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
	if _, err := Base64("#!/bin/bash"); err == nil {
		t.Error("a script is taken for base64")
	}
}
