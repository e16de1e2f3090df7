package report

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/printable"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// sample is testdata/NAME.json, with the excerpts that JSON does not hold.
func sample(t testing.TB, name string) *analyzers.Report {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name+".json"))
	if err != nil {
		t.Fatal(err)
	}
	r, err := Read(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range r.Findings {
		for _, e := range f.Evidence {
			if e.Line > 0 {
				r.Groups[0].Excerpts = append(r.Groups[0].Excerpts, analyzers.Excerpt{
					Source: e.Source,
					Lines:  []analyzers.Evidence{e},
				})
			}
		}
	}
	return r
}

func written(t testing.TB, r *analyzers.Report, options Options) string {
	t.Helper()
	var out strings.Builder
	if err := Write(&out, r, options); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

const attack = "\x1b]0;title\a\x1b[2J\u009b\u202e\r\n</code></pre><script>document.title='run'</script><img src=x onerror=\"document.title='run'\">" +
	"\n```\n# heading\n| a | b |\n[link](https://example.com) ![i](x) <b>@someone *em* _em_ `code` ~~gone~~ &lt; www.example.com \"}\n"

// hostile is a report whose every text that can come from a node, a tag or a file is an attack.
func hostile(t testing.TB, name string) *analyzers.Report {
	r := sample(t, name)
	var spoil func(reflect.Value)
	spoil = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.String:
			if v.CanSet() && v.Type() == reflect.TypeFor[string]() && v.String() != "" {
				v.SetString(v.String() + attack)
			}
		case reflect.Struct:
			for _, field := range v.Fields() {
				spoil(field)
			}
		case reflect.Slice:
			for i := range v.Len() {
				spoil(v.Index(i))
			}
		default:
		}
	}
	spoil(reflect.ValueOf(r).Elem())
	return r
}

var samples = []string{"group", "fleet"}

func TestGolden(t *testing.T) {
	for _, name := range samples {
		for format, extension := range map[string]string{
			"text":       ".txt",
			"markdown":   ".md",
			"prometheus": ".prom",
			"json":       ".json",
		} {
			got := written(t, sample(t, name), Options{Format: format, Version: "1.0.0"})
			path := filepath.Join("testdata", name+extension)
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(path)
			if diff := cmp.Diff(string(want), got); err != nil || diff != "" {
				t.Errorf("%s (go test ./report -update rewrites it): %v\n%s", path, err, diff)
			}
		}
	}
}

func TestTextFitsTheTerminal(t *testing.T) {
	for _, name := range samples {
		for _, width := range []int{72, 80, 100, 160} {
			text := written(t, sample(t, name), Options{Width: width, Verbose: true, Color: true})
			for line := range strings.Lines(text) {
				// A command's word cannot be broken and still paste.
				if ansi.StringWidth(line) > width && !strings.Contains(line, "    --") {
					t.Errorf("%s at %d columns: %s", name, width, line)
				}
			}
			if uncoloured := written(t, sample(t, name), Options{Width: width, Verbose: true}); uncoloured == text || strings.Contains(uncoloured, "\x1b") {
				t.Error("colour does not follow the option")
			}
		}
	}
}

func TestNoFormatLetsTextActOnATerminal(t *testing.T) {
	for _, name := range samples {
		for _, format := range Formats() {
			text := written(t, hostile(t, name), Options{Format: format, Verbose: true, Width: 80})
			if at := strings.IndexFunc(text, func(r rune) bool {
				return r != '\n' && r != '\t' && printable.IsControl(r)
			}); at >= 0 {
				t.Errorf("%s holds a control character: %q", format, text[max(0, at-60):at+1])
			}
		}
	}
}

func TestCaretsStandUnderTheBlamedText(t *testing.T) {
	long := strings.Repeat("界\t", 70)
	for _, text := range []string{"BLAMED", "a\tb BLAMED c", long + "BLAMED", "BLAMED" + long, long + "BLAMED" + long} {
		r := sample(t, "group")
		r.Findings[0].Evidence = []analyzers.Evidence{{
			Source: "f",
			Line:   1,
			Text:   text,
			Offset: strings.Index(text, "BLAMED"),
			Length: 6,
			Note:   "here",
		}}
		_, quoted, _ := strings.Cut(written(t, r, Options{}), "┌─ f\n")
		rows := strings.Split(quoted, "\n")
		before, _, found := strings.Cut(rows[0], "BLAMED")
		under, _, marked := strings.Cut(rows[1], "^^^^^^")
		if !found || !marked || ansi.StringWidth(before) != ansi.StringWidth(under) || ansi.StringWidth(rows[0]) > defaultWidth {
			t.Errorf("\n%s\n%s", rows[0], rows[1])
		}
	}
}

func TestRead(t *testing.T) {
	whole := written(t, sample(t, "fleet"), Options{Format: "json"})
	saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(whole,
		"\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	if r, err := Read(strings.NewReader(saved)); err != nil || written(t, r, Options{Format: "json"}) != whole {
		t.Errorf("a report that PowerShell saved is not read whole: %v", err)
	}
	for text, want := range map[string]string{
		"":                     "empty",
		whole[:200]:            "cut short",
		whole + whole:          "one report",
		"3 groups":             "not a report",
		"{}":                   "not a report",
		`{"schemaVersion": 2}`: "newer",
	} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: the error is %v, want %q", text, err, want)
		}
	}
}

// merge writes reports that it has read, and anyone may have edited those.
func TestAFindingWhoseInstancesWereTakenOutIsWritten(t *testing.T) {
	r := sample(t, "group")
	r.Findings[0].ConfirmedOn = 1
	r.Findings[0].Instances = nil
	for _, format := range []string{"text", "markdown", "html"} {
		if !strings.Contains(written(t, r, Options{Format: format}), r.Findings[0].Rule) {
			t.Errorf("%s lacks the finding", format)
		}
	}
}
