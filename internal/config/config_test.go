package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const versionOne = `version: 1
suppressions:
  - rule: AMI-Mismatch
    account: 012345670123
    cluster: legacy-*
    reason: retired soon
    expires: 2027-03-31
  - {fingerprint: 12345e7890123456, reason: known, expires: "2027-03-31"}
`

func load(t *testing.T, text string) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path, []string{"ami-mismatch", "disk-full"})
}

func TestReason(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(versionOne,
		"\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	lastMinute := time.Date(2027, 3, 31, 23, 59, 0, 0, time.UTC)
	legacy := Subject{Rule: "ami-mismatch", Account: "012345670123", Cluster: "legacy-a", Group: "a/b"}
	for _, text := range []string{versionOne, "\ufeff" + versionOne, utf16, "# caf\xe9\n" + versionOne} {
		config, err := load(t, text)
		if err != nil {
			t.Fatal(err)
		}
		for subject, want := range map[Subject]string{
			legacy: "retired soon (until 2027-03-31)",
			{Rule: "disk-full", Fingerprint: "12345e7890123456"}:              "known (until 2027-03-31)",
			{Rule: "ami-mismatch", Account: "012345670123", Cluster: "prod"}:  "",
			{Rule: "disk-full", Account: "012345670123", Cluster: "legacy-a"}: "",
		} {
			if got := config.Reason(subject, lastMinute); got != want {
				t.Errorf("%+v: %q, want %q", subject, got, want)
			}
		}
		if got := config.Reason(legacy, lastMinute.Add(time.Minute)); got != "" {
			t.Errorf("after its last day: %q", got)
		}
	}
}

func TestBadFiles(t *testing.T) {
	for text, want := range map[string]string{
		"version: 2\nother: 1": "newer",
		"supressions: []":      "supressions",
		"suppressions: [{reason: a, expires: 2027-01-01}]":                  "a rule or a fingerprint",
		"suppressions: [{rule: disk, reason: a, expires: 2027-01-01}]":      `no rule "disk"`,
		"suppressions: [{rule: disk-full, expires: 2027-01-01}]":            "a reason",
		"suppressions: [{rule: disk-full, reason: a}]":                      "YYYY-MM-DD",
		"suppressions: [{rule: disk-full, reason: a, expires: 01/02/2027}]": "YYYY-MM-DD",
		"suppressions: [{rule: '[', reason: a, expires: 2027-01-01}]":       "pattern",
		versionOne + "---\n" + versionOne:                                   "second YAML document",
		strings.Repeat("#", maxFileBytes+1):                                 "limit",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.70q: the error is %v, want %q", text, err, want)
		}
	}
}
