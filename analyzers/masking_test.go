package analyzers

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"eksjoin-doctor/internal/anonymize"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/inputs"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/redact"
	"eksjoin-doctor/internal/testkit/judge"
	"eksjoin-doctor/internal/testkit/saved"
	"eksjoin-doctor/internal/walk"
)

func seededBy(name string) *rand.Rand {
	sum := fnv.New64()
	sum.Write([]byte(name))
	return rand.New(rand.NewPCG(sum.Sum64(), 0))
}

// outline is what no masking may change. Stand-ins for a group's names do change its fingerprints.
func outline(report *Report, withFingerprints bool) []string {
	all := []string{string(report.Verdict)}
	for _, f := range report.Findings {
		line := fmt.Sprint(f.Rule, " ", f.Severity, " ", f.Confidence, " ", f.CausedBy != "")
		for _, cited := range f.Evidence {
			line += fmt.Sprint(" line ", cited.Line)
		}
		if withFingerprints {
			line += " " + f.Fingerprint
		}
		all = append(all, line)
	}
	return all
}

// withSecret adds a line with a secret at the start of a script.
func withSecret(random *rand.Rand, text string) (with, secret string) {
	secret = fmt.Sprintf([]string{"%x", "walnut%.4x", "Zq%XkT"}[random.IntN(3)], random.Uint64()|1<<63)
	for opening, forms := range map[string][]string{
		"#!/bin/bash\n":  {"SITE=§", "curl -d site=§ https://example.com", "echo § > /etc/agent/site"},
		"<powershell>\n": {"$site = '§'", `Set-Content C:\agent\site.txt "§"`},
	} {
		if strings.HasPrefix(text, opening) {
			line := strings.Replace(forms[random.IntN(len(forms))], "§", secret, 1)
			return opening + line + "\n" + text[len(opening):], secret
		}
	}
	return text, secret
}

// unmasked gives a snapshot of files back what masking took from it.
func unmasked(snapshot evidence.Snapshot) *evidence.Snapshot {
	original := func(source string) string {
		data, _ := os.ReadFile(source) // a member of an archive stays masked
		text, _, _ := intake.Unwrap(data)
		return text
	}
	walk.Rewrite(&snapshot, walk.Visitor{UserData: func(source, text string) string {
		if whole := original(source); strings.Count(whole, "\n") == strings.Count(text, "\n") && whole != "" {
			return whole
		}
		return text
	}, Log: func(source, text string) string {
		masked := strings.Split(text, "\n")
		whole := strings.Split(strings.TrimSuffix(original(source), "\n"), "\n")
		for i, line := range masked {
			if len(whole) == len(masked) && strings.Contains(line, evidence.Mask) {
				masked[i] = strings.TrimRight(whole[i], "\r")
			}
		}
		return strings.Join(masked, "\n")
	}})
	return &snapshot
}

// checkStandIns holds --anonymize, and --redact of what people most often hide, to the findings.
func checkStandIns(t *testing.T, snapshot *evidence.Snapshot) {
	t.Helper()
	want := outline(Analyze(snapshot), false)
	anonymous := *snapshot
	anonymize.Apply(&anonymous)
	if diff := cmp.Diff(want, outline(Analyze(&anonymous), false)); diff != "" {
		t.Errorf("--anonymize changed the findings:\n%s", diff)
	}
	for _, expression := range []string{
		`\b(sg|subnet|vpc|i|lt|ami|nat|rtb|acl)-[0-9a-z]+`, `\b10\.\d+\.\d+\.\d+`, `\b\d+\.\d+\.\d+\.\d+`, `\b\d{12}\b`,
		`\b[0-9A-F]{32}\b`, `\bprod\b`,
	} {
		hidden := *snapshot
		anonymize.Hide(&hidden, redact.NewPatterns([]*regexp.Regexp{regexp.MustCompile(expression)}))
		if diff := cmp.Diff(want, outline(Analyze(&hidden), false)); diff != "" {
			t.Errorf("--redact %s changed the bundle's findings:\n%s", expression, diff)
		}
	}
}

func TestMaskingChangesNoFindingOfAFile(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes minutes under the race detector")
	}
	for _, path := range fileExamples(t, "*") {
		t.Run(path, func(t *testing.T) {
			example := readExample(t, path)
			random := seededBy(path)
			var secrets []string
			for i, file := range example.files {
				text, secret := withSecret(random, string(file.Data))
				example.files[i].Data = []byte(text)
				secrets = append(secrets, secret)
			}
			t.Chdir(t.TempDir())
			snapshot, err := inputs.Read(example.write(t), nil, example.facts, intake.New(nil))
			if err != nil {
				t.Fatal(err)
			}
			finished := saved.JSON(t, snapshot)
			if slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(finished, secret) }) {
				t.Errorf("one of %v is left", secrets)
			}
			original := unmasked(*snapshot)
			report := Analyze(snapshot)
			if diff := cmp.Diff(outline(Analyze(original), true), outline(report, true)); diff != "" {
				t.Errorf("masking changed the findings:\n%s", diff)
			}
			for _, finding := range report.Findings {
				if finding.Patch != "" {
					checkApplies(t, finding.Patch, original.Clusters[0].Groups[0].UserTemplate.UserData.Value.Text)
				}
			}
			checkStandIns(t, snapshot)
		})
	}
}

func checkApplies(t *testing.T, patch, text string) {
	t.Helper()
	if err := os.WriteFile("real", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	command := exec.Command(judge.Find(t, "patch"), "--binary", "--fuzz=0", "real")
	command.Stdin = strings.NewReader(patch)
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("the patch does not apply to the real file: %v\n%s\n%s", err, output, patch)
	}
}

func TestMaskingChangesNoFindingOfAnAccount(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes minutes under the race detector")
	}
	for _, example := range accountExamples {
		t.Run(example.rule+"/"+example.name, func(t *testing.T) {
			a := healthyAccount(t)
			example.change(a)
			want := outline(Analyze(a.snapshot), true)
			intake.New(nil).Finish(a.snapshot)
			if diff := cmp.Diff(want, outline(Analyze(a.snapshot), true)); diff != "" {
				t.Errorf("masking changed the findings:\n%s", diff)
			}
			checkStandIns(t, a.snapshot)
		})
	}
}
