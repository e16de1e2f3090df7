package main

import (
	"errors"
	"flag"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/testscript"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/sim"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"eksjoin-doctor": main})
}

func checkGolden(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if diff := cmp.Diff(readFile(t, path), got); diff != "" {
		t.Errorf("%s is out of date (go test ./cmd/... -update rewrites it):\n%s", path, diff)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// estate holds each name that the manual's commands use. Only the group batch is broken.
func estate(w *sim.World) {
	w.Organization = []string{sim.AccountID}
	w.Documents = []string{"EKSJoinDoctor"}
	prod := w.Cluster("prod")
	prod.Group("app", sim.Spec{Size: 2})
	prod.Group("batch", sim.Spec{
		Kind: evidence.SelfManaged,
		Size: 1,
		Role: prod.Role("unmapped"),
		Boot: sim.Boot{Refusal: "Unauthorized"},
	})
	prod.Group("default", sim.Spec{Kind: evidence.Karpenter, Size: 1})
	w.ClusterIn(sim.AccountID, "eu-west-1", "staging").Group("web", sim.Spec{Size: 1})
}

// serveEstate returns the account, and an environment that leads to it and nowhere else.
func serveEstate(cleanup func(func())) (*sim.Account, []string, error) {
	account, err := sim.New(estate)
	if err != nil {
		return nil, nil, err
	}
	server := httptest.NewServer(account)
	cleanup(func() { server.CloseClientConnections(); server.Close(); account.Close() })
	return account, environmentOf(server), nil
}

func environmentOf(server *httptest.Server) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + server.URL, "AWS_EC2_METADATA_DISABLED=true", "AWS_REGION=" + sim.Region,
		"AWS_ACCESS_KEY_ID=FAKEACCESSKEYID", "AWS_SECRET_ACCESS_KEY=fake-secret-access-key",
		"GORACE=atexit_sleep_ms=0",
	}
}

type accountKey struct{}

// Each script has the estate, the files of testdata/files, and these commands:
//
//	exits STATUS ARG...   run eksjoin-doctor, and want this exit status
//	fault ACTION KIND     make every call of an action go wrong; "none" for no action
//	called ACTION         wait until the account has received such a call
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join("testdata", "script"), RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			account, variables, err := serveEstate(env.Defer)
			if err != nil {
				return err
			}
			env.Vars = append(env.Vars, append(variables, "HOME="+env.WorkDir)...)
			env.Values[accountKey{}] = account
			return os.CopyFS(env.WorkDir, os.DirFS(filepath.Join("testdata", "files")))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				if got := strconv.Itoa(statusOf(ts.Exec("eksjoin-doctor", args[1:]...))); got != args[0] {
					ts.Fatalf("exit status %s, want %s", got, args[0])
				}
			},
			"fault": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Value(accountKey{}).(*sim.Account).Set(sim.Conditions{
					Faults: map[string]sim.Fault{args[0]: sim.Fault(strings.Join(args[1:], " "))},
				})
			},
			"called": func(ts *testscript.TestScript, _ bool, args []string) {
				account := ts.Value(accountKey{}).(*sim.Account)
				for tries := 0; !slices.ContainsFunc(account.Calls(), func(call sim.Call) bool {
					return call.Action == args[0]
				}); tries++ {
					if tries > 6000 {
						ts.Fatalf("%s was never called", args[0])
					}
					time.Sleep(20 * time.Millisecond)
				}
			},
		},
	})
}

func statusOf(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	if err != nil {
		return -1
	}
	return 0
}
