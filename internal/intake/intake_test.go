package intake_test

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/testkit/saved"
)

const script = "#!/bin/bash\r\n/etc/eks/bootstrap.sh prod\r\n"

func TestUserDataRecordsItsLayers(t *testing.T) {
	for raw, want := range map[string]evidence.Bytes{
		script:                                          {},
		"\ufeff" + script:                               {BOM: true},
		saved.UTF16(script):                             {BOM: true, UTF16: true},
		saved.Gzip(script):                              {Gzip: true},
		saved.Base64(script) + "\n":                     {ExtraBase64: 1},
		saved.Base64(saved.Base64(script)):              {ExtraBase64: 2},
		saved.Base64(saved.Gzip(script)):                {ExtraBase64: 1, Gzip: true},
		saved.Gzip(script) + "\n":                       {Gzip: true},
		saved.Gzip(script[:5]) + saved.Gzip(script[5:]): {Gzip: true},
		saved.Base64(script)[:20] + "\n" + saved.Base64(script)[20:]: {ExtraBase64: 1, WrappedBase64: true},
	} {
		want.Size = len(raw)
		want.Exact = true
		got, err := intake.New(nil).UserData("ud", []byte(raw), true)
		if err != nil || got.Text != script || got.Bytes != want {
			t.Errorf("%q gave %+v, %v; want %+v", raw, got, err, want)
		}
	}
}

func TestUserDataRefusals(t *testing.T) {
	layered := script
	for range 9 {
		layered = saved.Base64(layered)
	}
	for raw, want := range map[string]string{
		saved.Gzip(strings.Repeat("0", 20<<20)): "larger than 1 MB",
		saved.Gzip(script)[:20]:                 "gzip data is damaged",
		saved.UTF16(script)[2:]:                 "UTF-16 without a byte order mark",
		layered:                                 "layers",
	} {
		if _, err := intake.New(nil).UserData("ud", []byte(raw), true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func readLog(t testing.TB, reader *intake.Reader, text string) evidence.Log {
	t.Helper()
	log, err := reader.Log("node.log", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func TestALegacyCodePageLosesNoText(t *testing.T) {
	if got := readLog(t, intake.New(nil), "flag \x9dmax-pods\x90 is \xe9 unknown\n").Lines[0].Text; got != "flag \ufffdmax-pods\ufffd is \ufffd unknown" {
		t.Errorf("got %q", got)
	}
}

func TestLogLines(t *testing.T) {
	want := evidence.Log{
		Source: "node.log",
		Total:  3,
		Lines:  []evidence.Line{{Number: 1, Text: "[ OK ] é"}, {Number: 2}, {Number: 3, Text: "end"}},
	}
	for _, text := range []string{
		"[ OK ] é\n\nend",
		"[ OK ] é\r\r\n\r\nend\r\n",
		"[ OK ] é\r\rend\r",
		saved.UTF16("[ OK ] é\r\n\r\nend\r\n"),
		"\x1b]0;title\a[\x1b[0;32m OK \x1b[0m] é\x1b(B\n\x00\x00\n\x1b[?25hend\n",
	} {
		if diff := cmp.Diff(want, readLog(t, intake.New(nil), text)); diff != "" {
			t.Errorf("%q:\n%s", text, diff)
		}
	}
}

func TestLongLineKeepsBothEnds(t *testing.T) {
	log := readLog(t, intake.New(nil),
		"first\nstart "+strings.Repeat("0% done\r", 200_000)+"curl: (28) timed out\nnext\n")
	if text := log.Lines[1].Text; log.Total != 3 || len(text) > 17_000 || !strings.HasPrefix(text, "start ") || !strings.HasSuffix(text, "curl: (28) timed out") {
		t.Errorf("%d lines, the second of %d bytes", log.Total, len(text))
	}
}

// letters spells a number without digits, so that every line of a flood is new.
func letters(n int) string {
	return strings.Map(func(r rune) rune { return r - '0' + 'g' }, fmt.Sprint(n))
}

func TestExcerptKeepsWhatMatters(t *testing.T) {
	const total = 90_000
	planted := map[int]string{
		20_000: `E0603 11:00:00.000001 7 pod_workers.go:1] "Error syncing pod" err="x509: certificate signed by unknown authority"`,
		25_000: `E0603 11:00:00.000001 7 other.go:1] "Error in a place seen once"`,
		30_000: "-- Reboot --",
		40_000: `I0603 11:00:00.000001 7 kubelet_node_status.go:75] "Successfully registered node"`,
		50_000: `E0603 11:00:00.000001 7 run.go:74] "command failed" err=<`,
	}
	for n := 50_001; n <= 50_008; n++ {
		planted[n] = "\tmore of the value"
	}
	for n := 35_000; n <= 60_000; n += 100 {
		if planted[n] == "" {
			planted[n] = fmt.Sprintf(`E0603 11:00:00.%06d 7 kubelet_node_status.go:95] "Unable to register node" err="Unauthorized"`,
				n)
		}
	}
	var text strings.Builder
	for n := 1; n <= total; n++ {
		if planted[n] == "" {
			fmt.Fprintf(&text,
				"E0603 11:00:00.000001 7 pod_workers.go:1] \"Error syncing pod\" err=\"it is stuck\" pod=\"%s\"\n",
				letters(n))
		} else {
			fmt.Fprintln(&text, planted[n])
		}
	}
	log := readLog(t, intake.New(nil), text.String())
	kept := map[int]string{}
	size := 0
	for _, line := range log.Lines {
		kept[line.Number] = line.Text
		size = size + len(line.Text) + 1
	}
	if log.Total != total || size > intake.MaxExcerpt {
		t.Errorf("%d lines in all, %d bytes kept", log.Total, size)
	}
	for _, n := range []int{
		1, 19_999, 20_000, 20_001, 25_000, 30_000, 35_000, 40_000, 40_100, 50_000, 50_008, 60_000, total,
	} {
		if got, ok := kept[n]; !ok || planted[n] != "" && got != planted[n] {
			t.Errorf("line %d is %q", n, got)
		}
	}
}

func snapshotOf(document evidence.Document, logs ...evidence.Log) *evidence.Snapshot {
	return &evidence.Snapshot{Clusters: []evidence.Cluster{{Name: "prod", Groups: []evidence.Group{{
		UserTemplate: &evidence.Template{UserData: evidence.Known(document)},
		Instances:    evidence.Known([]evidence.Instance{{Logs: logs}}),
	}}}}}
}

func TestSecretsOfDroppedLinesAreRemovedFromKeptOnes(t *testing.T) {
	const keyLine = "FAKEFAKEFAKEFAKEFAKEFAKEFAKEFAKE0001"
	filler := strings.Repeat("an ordinary line of output that says nothing at all\n", 30_000)
	reader := intake.New(nil)
	log := readLog(t, reader, filler+"+ DB_PASSWORD=tulip-anchor-19\n-----BEGIN PRIVATE KEY-----\n"+keyLine+"\n-----END PRIVATE KEY-----\n"+
		filler+"login with tulip-anchor-19\n"+keyLine+"\n")
	snapshot := snapshotOf(evidence.Document{}, log)
	reader.Finish(snapshot)
	if text := saved.JSON(t, snapshot); strings.Contains(text, "DB_PASSWORD") {
		t.Error("the excerpt kept the line, so this test shows nothing")
	} else if strings.Contains(text, "tulip") || strings.Contains(text, keyLine) {
		t.Error("a secret is left")
	}
}

func TestFinish(t *testing.T) {
	reader := intake.New([]*regexp.Regexp{regexp.MustCompile(`badge-\d+`)})
	document, err := reader.UserData("ud", []byte("PASSWORD=tulip-anchor-19\n"), true)
	if err != nil {
		t.Fatal(err)
	}
	snapshot := snapshotOf(document, reader.Excerpt(evidence.Log{
		Source: "log",
		Total:  9,
		Lines:  []evidence.Line{{Number: 7, Text: "said tulip-anchor-19"}},
	}))
	snapshot.Clusters[0].Groups[0].Labels = map[string]string{"badge-12": "tulip-anchor-19"}
	snapshot.Clusters[0].Addons = map[string]evidence.Addon{
		"a": {Issues: []evidence.Issue{{Message: "via http://me:other-pw@proxy"}}},
	}
	reader.Finish(snapshot)

	finished := saved.JSON(t, snapshot)
	if leak := regexp.MustCompile(`tulip|badge|other-pw`).FindString(finished); leak != "" {
		t.Errorf("%s is left in %s", leak, finished)
	}
	want := []evidence.Redaction{
		{Source: "log", Kind: "repeat of a secret", Count: 1},
		{Source: "other fields", Kind: "credentials in a URL", Count: 1},
		{Source: "other fields", Kind: "match of --redact", Count: 1},
		{Source: "other fields", Kind: "repeat of a secret", Count: 1},
		{Source: "ud", Kind: "password", Count: 1},
	}
	if diff := cmp.Diff(want, snapshot.Redactions); diff != "" {
		t.Error(diff)
	}
	if reader.Finish(snapshot); saved.JSON(t, snapshot) != finished {
		t.Error("finishing again changed the snapshot")
	}
}

func TestReaderIsSharedBetweenGoroutines(t *testing.T) {
	reader := intake.New(nil)
	var all sync.WaitGroup
	for n := range 8 {
		all.Go(func() {
			document, _ := reader.UserData(fmt.Sprint(n), fmt.Appendf(nil, "TOKEN=value-number-%d", n), true)
			snapshot := snapshotOf(document)
			if reader.Finish(snapshot); len(snapshot.Redactions) != 1 || snapshot.Redactions[0].Source != fmt.Sprint(n) {
				t.Errorf("snapshot %d lists %v", n, snapshot.Redactions)
			}
		})
	}
	all.Wait()
}

func TestOmit(t *testing.T) {
	for _, userData := range []bool{true, false} {
		snapshot := snapshotOf(evidence.Document{Text: "the script"}, evidence.Log{
			Lines: []evidence.Line{{Text: "the line"}},
		})
		intake.Omit(snapshot, userData, !userData)
		text := saved.JSON(t, snapshot)
		if strings.Contains(text, "the script") == userData || strings.Contains(text, "the line") != userData || strings.Count(text, "--omit") != 1 {
			t.Errorf("got %s", text)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, seed := range []string{
		script, saved.UTF16(script), saved.Gzip(script), saved.Base64(script), "\x1b[0m\x1b]a\r\n",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		reader := intake.New(nil)
		if document, err := reader.UserData("ud", raw, true); err == nil && document.Bytes.Size != len(raw) {
			t.Errorf("%d bytes are recorded as %d", len(raw), document.Bytes.Size)
		}
		for _, line := range readLog(t, reader, string(raw)).Lines {
			if strings.ContainsAny(line.Text, "\x1b\x00\r\n") {
				t.Errorf("a control character is left in %q", line.Text)
			}
		}
	})
}
