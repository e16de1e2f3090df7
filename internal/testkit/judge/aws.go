package judge

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
)

// AWS is the real AWS CLI, which reaches nothing but a server on loopback.
type AWS struct {
	path string
	// seen holds the operation and the flags of each call so far. A test skips repeats, because each run of the
	// CLI takes about a second.
	seen map[string]bool
}

// FindAWS is [Find] for the AWS CLI.
func FindAWS(t testing.TB) *AWS {
	t.Helper()
	return &AWS{path: Find(t, "aws"), seen: map[string]bool{}}
}

// IsNew says whether no earlier call had this operation and these flags.
func (a *AWS) IsNew(args []string) bool {
	shape := strings.Join(args[:2], " ") // Such as "ec2 describe-subnets".
	for i, arg := range args {
		if strings.HasPrefix(arg, "--") || (i > 0 && args[i-1] == "--query") {
			shape += " " + arg
		}
	}
	isNew := !a.seen[shape]
	a.seen[shape] = true
	return isNew
}

// Run runs the CLI in a folder against the handler, and returns its output. If the CLI fails, it returns the
// error output.
func (a *AWS) Run(t testing.TB, handler http.Handler, dir string, args []string) (output string, ok bool) {
	t.Helper()
	server := httptest.NewServer(handler)
	defer server.Close()
	var stdout, stderr bytes.Buffer
	cli := exec.Command(a.path, args...)
	cli.Dir = dir
	cli.Env = append(Env(t), "AWS_ENDPOINT_URL="+server.URL, "AWS_MAX_ATTEMPTS=1", "AWS_DEFAULT_REGION=us-west-2")
	cli.Stdout = &stdout
	cli.Stderr = &stderr
	if err := cli.Run(); err != nil {
		return stderr.String(), false
	}
	return stdout.String(), true
}

// Complaint returns "" if the CLI accepts the arguments, which it shows by sending a request. Otherwise it returns
// what the CLI said.
func (a *AWS) Complaint(t testing.TB, dir string, args []string) string {
	t.Helper()
	var sent atomic.Bool
	said, _ := a.Run(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		sent.Store(true)
		w.WriteHeader(http.StatusBadRequest)
	}), dir, args)
	if sent.Load() {
		return ""
	}
	return "it sent no request: " + said
}
