package nodeoutput

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"eksjoin-doctor/internal/evidence"
)

func page(number int, text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write([]byte(text))
	_ = writer.Close()
	return framed(number, packed.Bytes())
}

func framed(number int, data []byte) string {
	wrapped := regexp.MustCompile(`.{1,76}`).ReplaceAllString(base64.StdEncoding.EncodeToString(data), "$0\n")
	return fmt.Sprintf("=== eksjoin-doctor node output v1, page %d of 3 ===\n%s=== end of page %[1]d ===\n", number,
		wrapped)
}

const (
	facts   = "fact os al2\nfact dns 10.0.0.10,10.0.0.11\nfact bootstrapped true\nfact disk full\nfact service.kubelet failed\nfact probe tcp api:443 failed timed out\n"
	journal = "log 900 kubelet journal\n1 first\n450 fact os windows\n449 out of order\n900 \x1b[31mlast\x1b[0m\n901 past the end\n"
)

func TestParse(t *testing.T) {
	output := page(1, facts) + page(2, journal) + page(3, "\n")
	invocation, _ := json.Marshal(map[string]string{"StandardOutputContent": strings.ReplaceAll(output, "\n", "\r\n")})
	wantLogs := []evidence.Log{{Source: "kubelet journal on i-1", Total: 900, Lines: []evidence.Line{
		{Number: 1, Text: "first"}, {Number: 450, Text: "fact os windows"}, {Number: 900, Text: "last"},
	}}}
	wantMachine := &evidence.Machine{
		Source:       "node script on i-1",
		OS:           evidence.AL2,
		ClusterDNS:   []string{"10.0.0.10", "10.0.0.11"},
		Bootstrapped: evidence.Known(true),
		Services:     map[string]evidence.ServiceState{"kubelet": evidence.ServiceFailed},
		Probes:       []evidence.Probe{{Kind: evidence.ProbeTCP, Target: "api:443", Detail: "timed out"}},
	}
	for name, text := range map[string]string{
		"as printed":         output,
		"CRLF":               strings.ReplaceAll(output, "\n", "\r\n"),
		"between prompts":    "[root@ip-10-0-0-1 ~]# sh doctor.sh\n\x1b[?2004l" + output + "[root@ip-10-0-0-1 ~]# ",
		"indented":           strings.ReplaceAll("\n"+output, "\n", "  \n    "),
		"the AWS CLI's JSON": string(invocation),
		"run twice":          page(1, "fact os ubuntu\n") + output,
		"without gzip":       framed(1, []byte(facts)) + framed(2, []byte(journal)),
	} {
		t.Run(name, func(t *testing.T) {
			logs, machine, err := Parse("i-1", strings.NewReader(text))
			if err != nil || !Is([]byte(text)) {
				t.Fatalf("not read: %v", err)
			}
			if diff := cmp.Diff(wantLogs, logs) + cmp.Diff(wantMachine, machine); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestDamageIsRefused(t *testing.T) {
	whole := page(2, journal)
	lines := strings.SplitAfter(whole, "\n")
	for text, want := range map[string]string{
		"Cloud-init v. 22.2.2":                          "no output of the node script",
		whole[:len(whole)/2]:                            "page 2 of the node script's output is incomplete",
		lines[0] + lines[1] + lines[len(lines)-2]:       "incomplete or damaged",
		strings.Replace(whole, "v1", "v2", 1):           "version 2",
		strings.Repeat(whole, maxPages+1):               "many runs",
		strings.Replace(whole, "\nH4s", "\nH4s <b>", 1): "incomplete or damaged",
	} {
		if _, _, err := Parse("i-1", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(facts + journal)
	f.Add("1 before any log\nlog x\nfact probe\n")
	f.Fuzz(func(t *testing.T, text string) {
		logs, _, err := Parse("i-1", strings.NewReader(page(1, text)))
		if err != nil {
			t.Fatal(err)
		}
		for _, log := range logs {
			if len(log.Lines) > max(log.Total, 0) {
				t.Errorf("%d lines of %d", len(log.Lines), log.Total)
			}
		}
	})
}
