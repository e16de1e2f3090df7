// Package report writes an analysis for people and for programs.
package report

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/printable"
)

// Options says how to write a report.
type Options struct {
	// Format is one of [Formats]. Empty is text.
	Format string
	// Width is the terminal's, in columns. Zero is 80.
	Width int
	Color bool
	// Verbose adds to text what it otherwise leaves out: checks, paths and every healthy group.
	Verbose bool
	// Version is the tool's own.
	Version string
}

type writer func(*bytes.Buffer, *analyzers.Report, Options) error

var formats = []struct {
	name  string
	write writer
}{
	{"text", writeText}, {"json", writeJSON}, {"markdown", writeMarkdown}, {"html", writeHTML},
	{"sarif", writeSARIF}, {"prometheus", writePrometheus}, {"patch", writePatch},
}

// Formats lists the names of the formats.
func Formats() []string {
	names := make([]string, len(formats))
	for i, format := range formats {
		names[i] = format.name
	}
	return names
}

// Write writes the report whole, or not at all.
func Write(w io.Writer, r *analyzers.Report, options Options) error {
	at := slices.Index(Formats(), cmp.Or(options.Format, "text"))
	if at < 0 {
		return fmt.Errorf("there is no format %q: use one of %s", options.Format, strings.Join(Formats(), ", "))
	}
	var out bytes.Buffer
	if err := formats[at].write(&out, r, options); err != nil {
		return err
	}
	_, err := out.WriteTo(w)
	return err
}

func writeJSON(out *bytes.Buffer, r *analyzers.Report, _ Options) error { return encodeJSON(out, r) }

func encodeJSON[T any](out *bytes.Buffer, value T) error {
	encoder := json.NewEncoder(withoutControls{out})
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// withoutControls escapes the C1 controls and direction marks that JSON leaves as they are, because a
// terminal may act on them.
type withoutControls struct{ out *bytes.Buffer }

func (w withoutControls) Write(encoded []byte) (int, error) {
	w.out.Grow(len(encoded))
	for rest := encoded; len(rest) > 0; {
		r, size := utf8.DecodeRune(rest)
		if r != '\n' && printable.IsControl(r) {
			fmt.Fprintf(w.out, `\u%04x`, r)
		} else {
			w.out.Write(rest[:size])
		}
		rest = rest[size:]
	}
	return len(encoded), nil
}

// writePatch writes only the first patch, because two patches of the same text may not apply together.
func writePatch(out *bytes.Buffer, r *analyzers.Report, options Options) error {
	for _, finding := range r.Findings {
		if finding.Patch == "" {
			continue
		}
		if options.Width > 0 { // a terminal, and not a file or a pipe to patch
			out.WriteString(printable.Lines(finding.Patch))
		} else {
			out.WriteString(finding.Patch)
		}
		break
	}
	return nil
}
