package scripts

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/nodeoutput"
	"eksjoin-doctor/internal/testkit/judge"
)

// ssmCap is the most characters that GetCommandInvocation returns.
const ssmCap = 24000

// files is a node's disk, by path.
type files map[string]string

func (f files) write(t *testing.T) (root string) {
	t.Helper()
	root = t.TempDir()
	for name, content := range f {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(strings.ReplaceAll(content, "@ROOT@", root)), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func listing(t *testing.T, root string) (entries []string) {
	t.Helper()
	if err := filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			entries = append(entries, fmt.Sprint(path, info.Size(), info.ModTime()))
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return entries
}

// result is what a script printed, by the log's name.
type result struct {
	logs    map[string]evidence.Log
	machine *evidence.Machine
}

// run fails the test if the script complains, writes on the node, or prints a page that SSM would cut.
func run(t *testing.T, root string, command *exec.Cmd) result {
	t.Helper()
	before := listing(t, root)
	var complaints strings.Builder
	command.Dir = root
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil || complaints.Len() > 0 {
		t.Fatalf("the script failed: %v\n%s", err, &complaints)
	}
	equal(t, "the node's files", listing(t, root), before)
	for _, page := range regexp.MustCompile(`(?s)=== eksjoin.*?=== end of page \d ===\n`).FindAllString(string(output), -1) {
		if size := len(page) + strings.Count(page, "\n"); size > ssmCap {
			t.Errorf("a page has %d characters", size)
		}
	}
	logs, machine, err := nodeoutput.Parse("node", strings.NewReader(string(output)))
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	r := result{map[string]evidence.Log{}, machine}
	for _, log := range logs {
		r.logs[strings.TrimPrefix(strings.TrimSuffix(log.Source, " on node"), root)] = log
	}
	return r
}

func (r result) names() []string { return slices.Sorted(maps.Keys(r.logs)) }

func (r result) text(name string) (lines []string) {
	for _, line := range r.logs[name].Lines {
		lines = append(lines, line.Text)
	}
	return lines
}

// probes returns each as "kind ok".
func (r result) probes() (probes []string) {
	for _, probe := range r.machine.Probes {
		probes = append(probes, fmt.Sprint(probe.Kind, " ", probe.OK))
	}
	return probes
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// flood is 2 MB that compresses badly and is full of alarming words, around the lines that matter.
func flood(needles ...string) (text string, want []evidence.Line) {
	const half = 11000
	chatter := func(from int) (lines []string) {
		for n := from; n < from+half; n++ {
			hash := sha256.Sum256([]byte(fmt.Sprint(n)))
			word := strings.Map(func(r rune) rune { return 'g' + r%20 }, fmt.Sprintf("%x", hash[:5]))
			format := []string{
				"Installing : lib%s-1.2.x86_64 %x", "error: cannot strip /opt/%s.so (%x)", "ok: [%s] failed=0 %x",
			}[n%3]
			lines = append(lines, fmt.Sprintf(format, word, hash))
		}
		return lines
	}
	for n, needle := range needles {
		want = append(want, evidence.Line{Number: half + 1 + n, Text: needle})
	}
	return strings.Join(slices.Concat(chatter(0), needles, chatter(half)), "\n") + "\n", want
}

func holds(t *testing.T, log evidence.Log, want []evidence.Line) {
	t.Helper()
	for _, line := range want {
		if !slices.Contains(log.Lines, line) {
			t.Errorf("the %d lines of %d lack %+v", len(log.Lines), log.Total, line)
		}
	}
}

// secrets pairs a line on the node with what may leave it.
var secrets = [][2]string{
	{"+ export AGENT_TOKEN=fake-token-4821", "+ export AGENT_TOKEN=__REDACTED__"},
	{"registered as fake-token-4821.", "registered as __REDACTED__."},
	{"DB_PASSWORD='two words' ./migrate", "DB_PASSWORD='__REDACTED__' ./migrate"},
	{`{"apiKey": "hunter"}`, `{"apiKey": "__REDACTED__"}`},
	{"docker login --password hunter -u ci", "docker login --password __REDACTED__ -u ci"},
	{"fetching https://ci:hunter@git.example.com/a.git", "fetching https://__REDACTED__@git.example.com/a.git"},
	{"Authorization: Bearer hunter", "Authorization: Bearer __REDACTED__"},
	{"-----BEGIN EC PRIVATE KEY-----", "__REDACTED__"},
	{strings.Repeat("ZmFr", 16), "__REDACTED__"},
	{"-----END EC PRIVATE KEY-----", "__REDACTED__"},
	{"TOKEN=$(cat /run/token)", "TOKEN=$(cat /run/token)"},
	{"could not get token: AccessDenied", "could not get token: AccessDenied"},
}

func column(n int) (lines []string) {
	for _, pair := range secrets {
		lines = append(lines, pair[n])
	}
	return lines
}

// apiServer listens on loopback, and returns its URL and the CA that verifies it.
func apiServer(t *testing.T) (url, ca string) {
	t.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Error("a probe sent credentials")
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.URL, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

// otherCA verifies no server.
func otherCA(t *testing.T) string {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "other"},
		NotAfter:              time.Now().Add(time.Hour),
		IsCA:                  true,
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func kubeconfig(server, caPath string) string {
	return "clusters:\n- cluster:\n    certificate-authority: " + caPath + "\n    server: " + server +
		"\nusers:\n- user:\n    exec:\n      args:\n        - \"token\"\n        - \"-i\"\n        - \"prod\"\n"
}

func TestDocumentTakesNoFreeText(t *testing.T) {
	var doc document
	if err := json.Unmarshal(Document(), &doc); err != nil {
		t.Fatal(err)
	}
	equal(t, "parameters", slices.Collect(maps.Keys(doc.Parameters)), []string{PageParameter})
	equal(t, "pages", doc.Parameters[PageParameter].AllowedValues, []string{"1", "2", "3"})
	for i, script := range []string{Linux(), Windows()} {
		text := strings.Join(doc.MainSteps[i].Inputs.RunCommand, "\n")
		equal(t, "places for a parameter", strings.Count(text, "{{"), 1)
		equal(t, "the script", strings.Replace(text, "{{ page }}", "2", 1), strings.Join(OnPage(script, 2), "\n"))
		if nodeoutput.Is([]byte(script)) {
			t.Error("the script passes for its own output")
		}
	}
	if size := len(Document()); size > 64<<10 {
		t.Errorf("the document has %d bytes, and SSM takes 64 KB", size)
	}
}

func TestShellcheck(t *testing.T) {
	if said, err := exec.Command(judge.Find(t, "shellcheck"), "--shell=sh", "linux.sh").CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, said)
	}
}
