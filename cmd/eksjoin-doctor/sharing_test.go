//go:build unix

package main

import (
	"archive/zip"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/bundle"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/sim"
	"eksjoin-doctor/internal/testkit/judge"
)

// invoke runs a command that needs no account.
func invoke(t *testing.T, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, said strings.Builder
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	root.SetErr(&said)
	if err := root.ExecuteContext(t.Context()); err != nil && !strings.HasPrefix(err.Error(), "exit status") {
		t.Fatal(err)
	}
	return out.String(), said.String()
}

func membersOf(t *testing.T, path string) (all string) {
	t.Helper()
	archive, err := zip.OpenReader(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = archive.Close() }()
	for _, member := range archive.File {
		data, err := fs.ReadFile(archive, member.Name)
		if err != nil {
			t.Fatal(err)
		}
		all += member.Name + "\n" + string(data)
	}
	return all
}

func findingsIn(t *testing.T, report string, withFingerprints bool) (all []string) {
	t.Helper()
	var r analyzers.Report
	if err := json.Unmarshal([]byte(report), &r); err != nil {
		t.Fatal(err)
	}
	for _, f := range r.Findings {
		all = append(all, f.Rule, string(f.Severity))
		if withFingerprints {
			all = append(all, f.Fingerprint)
		}
	}
	return all
}

func TestSharingFlagsHideAllAndChangeNoFinding(t *testing.T) {
	const ids = `\b(?:sg|subnet|vpc|i|lt)-0?[1-9a-f][0-9a-f]{7,}|` + sim.AccountID
	for _, scenario := range scenarioNames() {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			plain, _ := invoke(t, "demo", scenario, "-o", "json")
			path := filepath.Join(t.TempDir(), "ticket.zip")
			for _, c := range []struct {
				flags []string
				gone  string
			}{
				{
					[]string{"--redact", ids, "--redact", `\b10\.0\.\d+\.\d+`, "--redact", `\bprod\b`},
					ids + `|\b10\.0\.\d|\bprod\b`,
				},
				{[]string{"--anonymize"}, ids + `|203\.0\.113\.`},
			} {
				report, said := invoke(t, append([]string{
					"demo", scenario, "-o", "json", "--bundle", path,
				}, c.flags...)...)
				again, _ := invoke(t, "analyze", path, "-o", "json")
				exact := c.flags[0] == "--redact"
				if diff := cmp.Diff(findingsIn(t, plain, exact), findingsIn(t, report, exact)); diff != "" {
					t.Errorf("%s changed the report:\n%s", c.flags[0], diff)
				}
				if diff := cmp.Diff(findingsIn(t, plain, false), findingsIn(t, again, false)); diff != "" {
					t.Errorf("%s changed the bundle's findings:\n%s", c.flags[0], diff)
				}
				all := report + said + membersOf(t, path)
				if at := regexp.MustCompile(c.gone).FindStringIndex(all); at != nil {
					t.Errorf("%s leaves %q", c.flags[0], all[max(0, at[0]-60):at[1]])
				}
			}
		})
	}
}

func TestNoPatternChangesTheReport(t *testing.T) {
	plain, _ := invoke(t, "demo", "-o", "json")
	path := filepath.Join(t.TempDir(), "ticket.zip")
	report, said := invoke(t, "demo", "-o", "json", "--redact", `[a-z]{4,}`, "--bundle", path)
	if diff := cmp.Diff(findingsIn(t, plain, true), findingsIn(t, report, true)); diff != "" {
		t.Error(diff)
	}
	if !strings.Contains(said, "Use a narrower pattern") {
		t.Errorf("the bundle has lost the fault, and the user is told only:\n%s", said)
	}
}

func TestAPatchBetweenMaskedLinesApplies(t *testing.T) {
	t.Chdir(t.TempDir())
	const before = "#!/bin/bash\nmkdir /opt/heron\n/etc/eks/bootstrap.sh prod\n --use-max-pods false\nls /opt/heron\n"
	if err := os.WriteFile("user-data", []byte(before), 0o600); err != nil {
		t.Fatal(err)
	}
	patch, _ := invoke(t, "analyze", "user-data", "-o", "patch", "--redact", "heron")
	command := exec.Command(judge.Find(t, "patch"), "--fuzz=0", "user-data")
	command.Stdin = strings.NewReader(patch)
	output, err := command.CombinedOutput()
	want := strings.Replace(before, "prod\n", "prod \\\n", 1)
	if err != nil || strings.Contains(patch, "heron") || readFile(t, "user-data") != want {
		t.Errorf("%v\n%s\n%s\n%s", err, output, patch, readFile(t, "user-data"))
	}
	if patch, _ := invoke(t, "demo", "-o", "patch", "--redact", "team=app"); patch != "" {
		t.Errorf("a patch of a masked line cannot apply:\n%s", patch)
	}
}

func TestAnOldBundleGetsTodaysMasking(t *testing.T) {
	t.Chdir(t.TempDir())
	document := evidence.Document{Source: "user-data", Text: "#!/bin/bash\nvault login walnutglacier\n"}
	log := evidence.Log{Source: "log", Total: 1, Lines: []evidence.Line{{Number: 1, Text: "+ ENROL=herontulip"}}}
	old := &evidence.Snapshot{Purpose: evidence.Files, Clusters: []evidence.Cluster{{Groups: []evidence.Group{{
		UserTemplate: &evidence.Template{UserData: evidence.Known(document)},
		Instances:    evidence.Known([]evidence.Instance{{Logs: []evidence.Log{log}}}),
	}}}}}
	if err := bundle.Write(t.Context(), "old.zip", old, "1.0.0", nil); err != nil {
		t.Fatal(err)
	}
	report, _ := invoke(t, "analyze", "old.zip", "-o", "html", "--bundle", "new.zip")
	all := report + membersOf(t, "new.zip")
	if strings.Contains(all, "walnut") || strings.Contains(all, "heron") || !strings.Contains(all, "vault login") {
		t.Error("a secret is left, or the script is gone")
	}
}

func TestAFileThatIsNoBundleIsNeverReplaced(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"ticket.zip", "ticket-2.zip"} {
		if err := os.WriteFile(name, []byte("mine"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	_, said := invoke(t, "demo", "--bundle", "ticket.zip")
	if readFile(t, "ticket.zip")+readFile(t, "ticket-2.zip") != "minemine" || !strings.Contains(said, "ticket-3.zip, because") {
		t.Errorf("a file was replaced, or the user is not told:\n%s", said)
	}
	if _, said := invoke(t, "demo", "healthy", "--bundle", "ticket-3.zip"); !strings.Contains(said, "to ticket-3.zip.") {
		t.Errorf("a whole run did not replace the earlier bundle:\n%s", said)
	}
}

func TestASignalSavesBesideTheEarlierBundle(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		t.Run(signal.String(), func(t *testing.T) {
			if signal == syscall.SIGHUP && underNohup {
				t.Skip("the tests run under nohup")
			}
			t.Chdir(t.TempDir())
			invoke(t, "demo", "--bundle", "ticket.zip")
			earlier := readFile(t, "ticket.zip")
			account, variables, err := serveEstate(t.Cleanup)
			if err != nil {
				t.Fatal(err)
			}
			const hanging = "ec2:GetConsoleOutput"
			account.Set(sim.Conditions{Faults: map[string]sim.Fault{hanging: "hang"}})
			command := exec.Command("eksjoin-doctor", "diagnose", "--cluster", "prod", "--asg", "batch", "--bundle",
				"ticket.zip")
			command.Env = slices.Concat(variables, []string{"HOME=" + t.TempDir()})
			terminal, err := command.StderrPipe()
			if err != nil {
				t.Fatal(err)
			}
			if err := command.Start(); err != nil {
				t.Fatal(err)
			}
			for tries := 0; !slices.ContainsFunc(account.Calls(), func(c sim.Call) bool {
				return c.Action == hanging
			}); tries++ {
				if tries > 6000 {
					t.Fatalf("%s was never called", hanging)
				}
				time.Sleep(20 * time.Millisecond)
			}
			if signal == syscall.SIGHUP {
				// A dropped connection takes the terminal with it, and sends the signal twice.
				_ = terminal.Close()
				_ = command.Process.Signal(signal)
			}
			_ = command.Process.Signal(signal)
			_ = command.Wait() // its status is that of the findings
			if readFile(t, "ticket.zip") != earlier || !strings.Contains(membersOf(t, "ticket-2.zip"), "interrupted") {
				t.Error("the earlier bundle is gone, or the new one does not say that it was interrupted")
			}
		})
	}
}
