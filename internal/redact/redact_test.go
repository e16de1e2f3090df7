package redact_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/redact"
	"eksjoin-doctor/internal/testkit/saved"
)

// cases reads a file whose first part has a case on each line. Each later part is one case.
func cases(t testing.TB, name string) []string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	parts := strings.Split(string(data), "\n====\n")
	return append(strings.Split(parts[0], "\n"), parts[1:]...)
}

func mask(text string) string { return redact.New().Text(text, redact.Counts{}) }

var (
	marked  = regexp.MustCompile(`«[^»]*»`)
	unmark  = strings.NewReplacer("«", "", "»", "")
	withCRs = strings.NewReplacer("\n", "\r\n")
)

func TestMasksExactlyTheMarkedText(t *testing.T) {
	for _, c := range cases(t, "secrets.txt") {
		for _, c := range []string{c, withCRs.Replace("\n" + c + "\n")} {
			want := marked.ReplaceAllString(c, evidence.Mask)
			if got := mask(unmark.Replace(c)); got != want {
				t.Errorf("\n got %q\nwant %q", got, want)
			} else if again := mask(got); again != got {
				t.Errorf("a second pass changed %q to %q", got, again)
			}
		}
	}
}

func TestLeavesWhatRulesRead(t *testing.T) {
	for _, c := range cases(t, "harmless.txt") {
		if got := mask(c); got != c {
			t.Errorf("\n got %q\nwant %q", got, c)
		}
	}
}

func TestExtraPatterns(t *testing.T) {
	patterns := []*regexp.Regexp{
		regexp.MustCompile(`^corp-\d+$`),
		regexp.MustCompile(`badge (?P<secret>\w+)`),
		regexp.MustCompile(`[A-Z]{8}`),
	}
	mask := redact.NewPatterns(patterns).Mask
	got := mask("a\r\ncorp-12\r\nbadge x7 ABCDEFGH")
	if want := "a\r\n__REDACTED__\r\nbadge __REDACTED__ __REDACTED__"; got != want || mask(got) != want {
		t.Errorf("got %q, then %q", got, mask(got))
	}
}

func decode(t *testing.T, encoded string) string {
	t.Helper()
	data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(encoded), ""))
	if err != nil {
		t.Fatalf("%q: %v", encoded, err)
	}
	if reader, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
		if data, err = io.ReadAll(reader); err != nil {
			t.Fatal(err)
		}
	}
	return string(data)
}

func TestNestedTextStaysReadableOnTheSameLines(t *testing.T) {
	wrap := regexp.MustCompile(`.{1,64}`)
	for _, secret := range []string{"x", "tulip-anchor-19", strings.Repeat("Long-Secret-7", 9)} {
		script := func(secret string) string {
			return "#!/bin/bash\nexport DB_PASSWORD=" + secret + "\n/etc/eks/bootstrap.sh prod --use-max-pods false\n"
		}
		for _, layer := range []func(string) string{func(s string) string { return s }, saved.Gzip} {
			for _, ending := range []string{"EOF\n", "DONE\n", "--boundary--\n"} {
				text := "content: |\n" + wrap.ReplaceAllString(saved.Base64(layer(script(secret))), "  $0\n") + ending
				got := mask(text)
				body, ended := strings.CutSuffix(strings.TrimPrefix(got, "content: |\n"), ending)
				if !ended || strings.Count(got, "\n") != strings.Count(text, "\n") {
					t.Fatalf("the lines of\n%s\nchanged:\n%s", text, got)
				}
				if inner := decode(t, body); inner != script(evidence.Mask) {
					t.Errorf("the script became %q", inner)
				}
			}
		}
	}
}

func TestLayersWithinLayers(t *testing.T) {
	got := mask(saved.Base64("echo " + saved.Base64(saved.Gzip("token = \"tulip-anchor-19\""))))
	if inner := decode(t, strings.TrimPrefix(decode(t, got), "echo ")); inner != `token = "__REDACTED__"` {
		t.Errorf("got %q", inner)
	}
	wide := func(text string) string { return strings.Join(strings.Split(text, ""), "\x00") + "\x00" }
	if got := decode(t, mask(saved.Base64(wide(`$password = 'tulip'`)))); got != wide(`$password = '__REDACTED__'`) {
		t.Errorf("an encoded PowerShell command became %q", got)
	}
}

func TestMasksWhatItCannotSearch(t *testing.T) {
	packed := saved.Gzip(strings.Repeat("some text ", 50))
	for name, data := range map[string]string{
		"zip":       "PK\x03\x04" + strings.Repeat("x", 40),
		"bomb":      saved.Gzip(strings.Repeat("0", 5<<20)),
		"cut gzip":  packed[:len(packed)-6],
		"DER key":   "\x30\x82\x04\xa4\x02\x01\x00" + strings.Repeat("\x91", 80),
		"tar files": saved.Gzip("a.env" + strings.Repeat("\x00", 500) + "PASSWORD=tulip\n"),
	} {
		if got := mask("echo " + saved.Base64(data) + " | unpack"); got != "echo __REDACTED__ | unpack" {
			t.Errorf("%s: got %.60q", name, got)
		}
	}
}

func TestSweep(t *testing.T) {
	r := redact.New()
	r.Text("PASSWORD='Tulip/Anchor!19-x'\nPIN_SECRET=1234\nA_PASSWORD=kubernetes\nB_PASSWORD=payments\nauth = \""+saved.Base64("me:hidden-in-auth")+`"`, redact.Counts{})
	sweeper := r.Sweeper(map[string]bool{"payments": true})
	for _, c := range []string{
		"+ echo «Tulip/Anchor!19-x»",
		"GET /?q=«Tulip%2FAnchor%2119-x»",
		"wrong login «hidden-in-auth»",
		"+ ... «nchor!19-x»' -Force",
		"+ Connect '«Tulip/An» ...",
		"a long line '«Tulip/Anc»\n   «hor!19-x»' goes on",
		"port 1234 of kubernetes in payments",
	} {
		if got, want := sweeper.Text(unmark.Replace(c), redact.Counts{}), marked.ReplaceAllString(c, evidence.Mask); got != want {
			t.Errorf("\n got %q\nwant %q", got, want)
		}
	}
	if got := decode(t, sweeper.Text(saved.Base64(saved.Gzip("run Tulip/Anchor!19-x")), redact.Counts{})); got != "run __REDACTED__" {
		t.Errorf("inside gzip: %q", got)
	}
}

func TestAWrappedSecretIsMaskedWholeThoughAnotherStartsIt(t *testing.T) {
	r := redact.New()
	for _, end := range []string{"", "-a", "-a-b", "-a-b-c", "-a-b-c-d"} {
		r.Remember("Tulip/Anchor!19" + end)
	}
	want := evidence.Mask + "\n" + evidence.Mask
	// Each sweeper takes the secrets from a map, in another order.
	for range 20 {
		if got := r.Sweeper(nil).Text("Tulip/Anc\nhor!19-a-b-c-d", redact.Counts{}); got != want {
			t.Fatalf("got %q", got)
		}
	}
}

func FuzzText(f *testing.F) {
	for _, c := range append(cases(f, "secrets.txt"), cases(f, "harmless.txt")...) {
		f.Add(unmark.Replace(c))
	}
	f.Add("x " + saved.Base64(saved.Gzip("token=abcdefgh1")))
	f.Fuzz(func(t *testing.T, text string) {
		r := redact.New()
		masked := r.Text(text, redact.Counts{})
		swept := r.Sweeper(nil).Text(masked, redact.Counts{})
		if strings.Count(swept, "\n") != strings.Count(text, "\n") {
			t.Errorf("%q lost or gained a line: %q", text, swept)
		}
	})
}

func TestATextTooDenseToSearchIsMaskedFromThereOn(t *testing.T) {
	counts := redact.Counts{}
	got := redact.New().Text("first\n"+strings.Repeat("key=", 50_000)+"\nPASSWORD=tulip\n", counts)
	if !strings.HasPrefix(got, "first\n") || strings.Contains(got, "tulip") || counts[redact.Opaque] != 1 {
		t.Errorf("got %.80q and %v", got, counts)
	}
}
