package logs_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

func logOf(text string) evidence.Log {
	log := evidence.Log{Source: "node.log"}
	for line := range strings.Lines(text) {
		log.Total++
		log.Lines = append(log.Lines, evidence.Line{Number: log.Total, Text: strings.TrimSuffix(line, "\n")})
	}
	return log
}

// samples returns pairs of files: a log, and the entries that it must give.
func samples(t testing.TB) []txtar.File {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "formats.txt"))
	if err != nil {
		t.Fatal(err)
	}
	// A journal's dividers would pass for txtar's own.
	files := txtar.Parse(data).Files
	for i := range files {
		files[i].Data = []byte(strings.ReplaceAll(string(files[i].Data), "~~", "--"))
	}
	return files
}

func TestFormats(t *testing.T) {
	files := samples(t)
	for i := 0; i < len(files); i += 2 {
		t.Run(files[i].Name, func(t *testing.T) {
			var got strings.Builder
			for _, e := range logs.Parse(logOf(string(files[i].Data))) {
				when := e.Time.Format("2006-01-02T15:04:05")
				if e.Dated {
					when += "Z"
				} else if e.Time.IsZero() {
					when = "-"
				}
				fmt.Fprintf(&got, "%d b%d %s [%s] %s\n", e.Line, e.Boot, when, e.Unit, e.Message)
			}
			if diff := cmp.Diff(strings.Split(string(files[i+1].Data), "\n"), strings.Split(got.String(), "\n")); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestOS(t *testing.T) {
	for text, want := range map[string]evidence.OS{
		"Cloud-init v. 19.3-46.amzn2.0.4 running 'init'":                       evidence.AL2,
		"[    0.000000] Linux version 6.1.1-2.3.amzn2023.x86_64 (mockbuild@x)": evidence.AL2023,
		"Cloud-init v. 24.1-0ubuntu1~22.04.1 running 'init'":                   evidence.Ubuntu,
		"Welcome to Bottlerocket OS 1.30.0 (aws-k8s-1.31)!":                    evidence.Bottlerocket,
		"2025/01/02 03:04:05Z: Userdata execution begins":                      evidence.Windows,
		"+ curl -O https://example.com/agent.amzn2.x86_64.rpm":                 "",
		"+ echo Ubuntu 22.04 or Bottlerocket":                                  "",
		"Cloud-init v. 19.3-46.amzn2 running\nWelcome to Bottlerocket OS 1.3":  "",
	} {
		if got := logs.OS(logs.Read([]evidence.Log{logOf(text)}).Entries()); got != want {
			t.Errorf("%q shows %q, want %q", text, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, file := range samples(f) {
		f.Add(string(file.Data))
	}
	f.Fuzz(func(t *testing.T, text string) {
		log := logOf(text)
		boot := 0
		for _, entry := range logs.Parse(log) {
			if entry.Text != log.Lines[entry.Line-1].Text || entry.Boot < boot {
				t.Fatalf("%+v does not quote its line, or goes back a boot", entry)
			}
			boot = entry.Boot
		}
		for _, journal := range logs.ReadNodes([]evidence.Log{log}) {
			for _, run := range journal.Failures {
				if run.Last() == nil {
					t.Fatalf("%+v has no line", run)
				}
			}
		}
	})
}

func TestACellOfLogsInsightsStaysWithItsRow(t *testing.T) {
	var answer strings.Builder
	hosts := []string{"ip-10-0-1-5", "ip-10-0-1-6"}
	// The console's default query puts the stream and the log group after the message.
	for _, host := range hosts {
		fmt.Fprintf(&answer, `[
{"field": "@timestamp", "value": "2026-03-04 05:00:00.000"},
{"field": "@message", "value": "I0304 05:00:00.000000 7 server.go:1] Started kubelet on %[1]s"},
{"field": "@logStream", "value": "%[1]s.ec2.internal"},
{"field": "@log", "value": "111122223333:/aws/containerinsights/prod/dataplane"}
],
`, host)
	}
	var got []string
	for _, journal := range logs.ReadNodes([]evidence.Log{logOf(answer.String())}) {
		for entry := range journal.Entries() {
			if strings.Contains(entry.Message, "containerinsights") {
				t.Errorf("the log group's name is taken for a message: %s", entry.Message)
			}
			if strings.HasSuffix(entry.Message, "Started kubelet on "+journal.Host) {
				got = append(got, journal.Host)
			}
		}
	}
	if diff := cmp.Diff(hosts, got); diff != "" {
		t.Error(diff)
	}
}
