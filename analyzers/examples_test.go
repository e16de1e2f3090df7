package analyzers

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/spf13/pflag"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/inputs"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/testkit/judge"
	"eksjoin-doctor/internal/testkit/saved"
)

// An example is testdata/RULE/NAME.txtar: files that a user could give to analyze, under a header.
//
//	What the user did, in prose.
//	flags: --os al2 --group-type self-managed
//	want: error bootstrap-command-split user-data:8 patch
//	says: Join lines 7 and 8
//
// Each want line is one finding, in order, and any other finding fails. After the severity and the
// rule may come FILE:LINE, which it must cite; "patch", which it must offer; and "consequence".
// Each says line is text in the first finding's summary, detail or fix, or else in the first suspect.
// "verdict:" is optional.
//
// A name that ends in -ok is a healthy look-alike. After a file's name may come crlf, cr, bom, utf16
// and base64, which are applied in order. @CA@ stands for a cluster's certificate authority.
type fileExample struct {
	facts   inputs.Facts
	wants   []string
	says    []string
	verdict string
	files   []txtar.File
}

func fileExamples(t *testing.T, rule string) []string {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join("testdata", rule, "*.txtar"))
	if err != nil {
		t.Fatal(err)
	}
	return paths
}

func TestFileExamples(t *testing.T) {
	for _, path := range fileExamples(t, "*") {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(filepath.ToSlash(path), "testdata/"), ".txtar"), func(t *testing.T) {
			example := readExample(t, path)
			t.Chdir(t.TempDir())
			names := example.write(t)
			report := analyzeFiles(t, names, example.facts)
			example.check(t, report)
			for _, finding := range report.Findings {
				if finding.Patch != "" {
					t.Run("patched", func(t *testing.T) { checkPatch(t, example, report, finding) })
				}
			}
		})
	}
}

func readExample(t *testing.T, path string) fileExample {
	t.Helper()
	archive, err := txtar.ParseFile(path)
	if err != nil {
		t.Fatal(err)
	}
	example := fileExample{files: archive.Files}
	flags := pflag.NewFlagSet(path, pflag.ContinueOnError)
	flags.StringVar((*string)(&example.facts.OS), "os", "", "")
	flags.StringVar((*string)(&example.facts.Kind), "group-type", "", "")
	flags.StringVar(&example.facts.Cluster, "cluster", "", "")
	flags.StringVar(&example.facts.KubernetesVersion, "kubernetes-version", "", "")
	flags.StringVar(&example.facts.AMIRelease, "ami-release", "", "")
	flags.StringVar(&example.facts.ServiceCIDR, "service-cidr", "", "")
	for _, line := range splitLines(string(archive.Comment)) {
		switch key, value, _ := strings.Cut(line, ": "); key {
		case "flags":
			if err := flags.Parse(strings.Fields(value)); err != nil {
				t.Fatal(err)
			}
		case "want":
			example.wants = append(example.wants, value)
		case "says":
			example.says = append(example.says, value)
		case "verdict":
			example.verdict = value
		}
	}
	return example
}

func (e fileExample) write(t *testing.T) (names []string) {
	t.Helper()
	for _, file := range e.files {
		words := strings.Fields(file.Name)
		data := bytes.ReplaceAll(file.Data, []byte("@CA@"), []byte(exampleCA(t)))
		for _, form := range words[1:] {
			data = encodeAs(t, form, data)
		}
		if err := os.WriteFile(words[0], data, 0o600); err != nil {
			t.Fatal(err)
		}
		names = append(names, words[0])
	}
	return names
}

func encodeAs(t *testing.T, form string, data []byte) []byte {
	t.Helper()
	switch form {
	case "crlf":
		return bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))
	case "cr":
		return bytes.ReplaceAll(data, []byte("\n"), []byte("\r"))
	case "bom":
		return append([]byte("\ufeff"), data...)
	case "base64":
		return base64.StdEncoding.AppendEncode(nil, data)
	case "utf16":
		return []byte(saved.UTF16(string(data)))
	}
	t.Fatalf("no such form of a file: %s", form)
	return nil
}

func exampleCA(t testing.TB) string {
	t.Helper()
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{
		SerialNumber:          big.NewInt(1),
		Subject:               pkix.Name{CommonName: "kubernetes"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		NotBefore:             time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC),
		NotAfter:              time.Date(2090, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	return base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func analyzeFiles(t *testing.T, names []string, facts inputs.Facts) *Report {
	t.Helper()
	snapshot, err := inputs.Read(names, nil, facts, intake.New(nil))
	if err != nil {
		t.Fatal(err)
	}
	return Analyze(snapshot)
}

func (e fileExample) check(t *testing.T, report *Report) {
	t.Helper()
	checkFindings(t, report, e.wants, e.says)
	if e.verdict != "" && string(report.Verdict) != e.verdict {
		t.Errorf("the verdict is %s, want %s", report.Verdict, e.verdict)
	}
}

// checkFindings holds a report to want and says lines.
func checkFindings(t *testing.T, report *Report, wants, says []string) {
	t.Helper()
	var got []string
	matches := len(report.Findings) == len(wants)
	for i, finding := range report.Findings {
		traits := traitsOf(finding)
		got = append(got, strings.Join(traits, " ")+"\n\t"+finding.Summary+"\n\t"+finding.Fix)
		if finding.Summary == "" || finding.Fix == "" || len(finding.Evidence) == 0 {
			t.Errorf("%s lacks a summary, a fix or evidence", finding.Rule)
		}
		if matches {
			wanted := strings.Fields(wants[i])
			matches = slices.Contains(wanted, "consequence") == (finding.CausedBy != "") &&
				!slices.ContainsFunc(wanted, func(trait string) bool { return !slices.Contains(traits, trait) })
		}
	}
	if !matches {
		t.Fatalf("found:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(wants, "\n"))
	}
	for _, text := range says {
		if said := saidFirst(report); !strings.Contains(said, text) {
			t.Errorf("the report does not say %q:\n%s", text, said)
		}
	}
}

func saidFirst(report *Report) string {
	if len(report.Findings) == 0 {
		first := report.Groups[0].Suspects[0]
		return first.Why + " " + first.Next
	}
	first := report.Findings[0]
	return strings.Join(append([]string{
		first.Summary, first.Detail, first.Fix, first.Snippet,
	}, first.Commands...), "\n")
}

func traitsOf(finding Finding) []string {
	traits := []string{string(finding.Severity), finding.Rule, finding.Confidence}
	for _, cited := range finding.Evidence {
		traits = append(traits, fmt.Sprintf("%s:%d", cited.Source, cited.Line))
	}
	if finding.Patch != "" {
		traits = append(traits, "patch")
	}
	if finding.CausedBy != "" {
		traits = append(traits, "consequence")
	}
	return traits
}

// checkPatch applies a patch with the real patch program: its finding goes, and no new one comes.
func checkPatch(t *testing.T, example fileExample, before *Report, finding Finding) {
	source := finding.Evidence[0].Source
	snapshot, err := inputs.Read([]string{source}, nil, example.facts, intake.New(nil))
	if err != nil {
		t.Fatal(err)
	}
	own := &snapshot.Clusters[0].Groups[0].UserTemplate.UserData.Value
	if err := os.WriteFile("decoded", []byte(own.Text), 0o600); err != nil {
		t.Fatal(err)
	}
	patch := exec.Command(judge.Find(t, "patch"), "--binary", "--fuzz=0", "decoded")
	patch.Stdin = strings.NewReader(finding.Patch)
	if output, err := patch.CombinedOutput(); err != nil {
		t.Fatalf("patch: %v\n%s\n%s", err, output, finding.Patch)
	}
	patched, err := os.ReadFile("decoded")
	if err != nil {
		t.Fatal(err)
	}
	own.Text = string(patched)
	own.Bytes = evidence.Bytes{Size: len(patched)}
	for _, after := range Analyze(snapshot).Findings {
		if after.Rule == finding.Rule || !slices.ContainsFunc(before.Findings, func(f Finding) bool {
			return f.Rule == after.Rule
		}) {
			t.Errorf("after the patch: %s: %s\n%s", after.Rule, after.Summary, patched)
		}
	}
}
