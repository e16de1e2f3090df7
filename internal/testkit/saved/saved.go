// Package saved gives tests a text in the forms in which it is stored and sent.
package saved

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"eksjoin-doctor/internal/evidence"
)

// Gzip compresses the text.
func Gzip(text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(writer, text) // a buffer takes all
	_ = writer.Close()
	return packed.String()
}

// Base64 encodes the text on one line.
func Base64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// UTF16 is the text as Windows PowerShell's > saves it.
func UTF16(text string) string {
	encoder := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()
	wide, _ := encoder.String(text) // it replaces what is invalid
	return wide
}

// JSON returns the snapshot as JSON, so that a test can search all of its fields.
func JSON(t testing.TB, snapshot *evidence.Snapshot) string {
	t.Helper()
	data, err := json.Marshal(snapshot)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
