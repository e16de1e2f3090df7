package analyzers

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/inputs"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
)

// programs has a program for each speaker. A bystander is last, for the signatures that name no other.
var programs = []struct {
	speaker logs.Speaker
	tag     string
}{
	{logs.Kubelet, "kubelet"}, {logs.Nodeadm, "nodeadm"}, {logs.Script, "cloud-init"},
	{logs.Settings, "early-boot-config"}, {logs.Runtime, "containerd"}, {logs.Plugin, "aws-node"},
	{logs.KubeProxy, "kube-proxy"}, {logs.Systemd, "systemd"}, {logs.Kernel, "kernel"}, {logs.OtherProgram, "agent"},
}

func allSignatures() []signature {
	all := append(slices.Clone(scriptFailures), crashedStage)
	for _, r := range rules {
		all = append(all, r.signatures...)
	}
	return all
}

func entryOf(program, message string) *logs.Entry {
	line := evidence.Line{Number: 1, Text: "Mar 04 05:00:00 host " + program + "[7]: " + message}
	return &logs.Read([]evidence.Log{{Lines: []evidence.Line{line}, Total: 1}}).Files[0].Entries[0]
}

func TestASignatureMatchesItsExampleFromItsSpeakersAlone(t *testing.T) {
	for _, s := range allSignatures() {
		if s.loggedBy == 0 || s.example == "" {
			t.Errorf("%q lacks a speaker or an example", s.fault.summary)
			continue
		}
		for _, program := range programs {
			entry := entryOf(program.tag, s.example)
			// nodeadm's own format shows it to be nodeadm, whoever ran it.
			if got := s.matches(entry); got != s.loggedBy.MayBe(entry.Speaker) {
				t.Errorf("from %s, %q matches: %t", program.tag, s.example, got)
			}
			if !s.matches(entry) {
				continue
			}
			if f := s.faultAt(entry); strings.Contains(f.summary+f.fix, "${") && !strings.Contains(s.example, "${") {
				t.Errorf("%q leaves a gap in its words: %s %s", s.example, f.summary, f.fix)
			}
		}
	}
}

func TestEverySignatureSaysWhereItWasChecked(t *testing.T) {
	closed := []project{closedAWS, closedEC2Launch1, closedEC2Launch2, closedHNS, closedWindowsCNI}
	for _, s := range allSignatures() {
		switch o := s.checkedIn; {
		case o.project == "":
			t.Errorf("%q has no origin", s.example)
		case slices.Contains(closed, o.project):
			if o.seenIn == "" {
				t.Errorf("%q is from a closed source, and does not say where it was seen", s.example)
			}
		case o.file == "" || o.versions == "":
			t.Errorf("%q lacks the file or the versions of %s", s.example, o.project)
		}
	}
}

// linesThatMatter holds each signature's example, and each line that the model of a log goes by.
func linesThatMatter() []string {
	lines := logs.KeyLines()
	for _, s := range allSignatures() {
		lines = appendNew(lines, s.example)
	}
	return lines
}

func TestEveryLineThatMattersHoldsANotableWord(t *testing.T) {
	for _, line := range linesThatMatter() {
		if !lex.Contains(strings.ToLower(line), logs.NotableWords()...) {
			t.Errorf("no word of internal/logs/words.go is in %q", line)
		}
	}
}

func TestEveryExampleIsTakenForALogWithNoPrefix(t *testing.T) {
	// A sentence alone may as well be a person's.
	sentence := regexp.MustCompile(`^[A-Z][a-z]+(?: [a-z]+){3}`)
	for _, s := range allSignatures() {
		if sentence.MatchString(s.example) {
			continue
		}
		snapshot, err := inputs.Read([]string{"-"}, strings.NewReader(s.example+"\n"), inputs.Facts{}, intake.New(nil))
		if err != nil || !snapshot.Clusters[0].Groups[0].Instances.Known {
			t.Errorf("%q is no log: %v", s.example, err)
		}
	}
}

// buried is a long log of chatter, in which each line that matters stands once, far from both ends.
func buried(lines []string, between int) string {
	var text strings.Builder
	chatter := func(count int) {
		for range count {
			// Each differs in letters, so that it is no repeat of another.
			name := strings.Map(func(digit rune) rune { return 'g' + digit - '0' }, fmt.Sprint(text.Len()))
			fmt.Fprintf(&text,
				"Mar 04 05:00:00 host kubelet[7]: \"SyncLoop (PLEG): event for pod\" pod=\"shop/web-%s\"\n", name)
		}
	}
	chatter(3000)
	for _, line := range lines {
		fmt.Fprintf(&text, "Mar 04 05:00:00 host kubelet[7]: %s\n", line)
		chatter(between)
	}
	chatter(3000)
	return text.String()
}

// checkKept goes by line numbers, as masking may change the words.
func checkKept(t *testing.T, log evidence.Log, text string, wanted []string) {
	t.Helper()
	if len(log.Lines) == log.Total {
		t.Fatal("the log was not cut down")
	}
	kept := map[int]bool{}
	for _, line := range log.Lines {
		kept[line.Number] = true
	}
	for i, line := range splitLines(text) {
		if _, message, _ := strings.Cut(line, "]: "); !kept[i+1] && slices.Contains(wanted, message) {
			t.Errorf("line %d is lost: %s", i+1, message)
		}
	}
}

func TestTheExcerptKeepsEveryLineThatMatters(t *testing.T) {
	text := buried(linesThatMatter(), 200)
	log, err := intake.New(nil).Log("node.log", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	checkKept(t, log, text, linesThatMatter())
}
