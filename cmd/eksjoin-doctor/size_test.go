package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The linker keeps every exported method if any reachable code looks one up by a name that is not a constant,
// as running a Go template does. That doubles the binary. Imports cannot show it: cobra imports text/template.
func TestTheLinkerDropsUnusedMethods(t *testing.T) {
	if testing.Short() {
		t.Skip("it links the command")
	}
	t.Parallel()
	// The test's own binary will not do, because the judges run templates.
	binary := filepath.Join(t.TempDir(), "eksjoin-doctor")
	goCommand(t, "build", "-ldflags=-w", "-o", binary, ".")
	symbols := goCommand(t, "tool", "nm", binary)
	isLinked := func(symbol string) bool { return strings.Contains(symbols, " "+symbol+"\n") }

	const ec2Client = "github.com/aws/aws-sdk-go-v2/service/ec2.(*Client)."
	if used := ec2Client + "DescribeInstances"; !isLinked(used) {
		t.Fatalf("the binary lacks %s, so this test does not know how its symbols are spelled", used)
	}
	for _, unused := range []string{ec2Client + "TerminateInstances", "text/template.(*state).walk"} {
		if isLinked(unused) {
			t.Errorf("the binary holds %s. To find the cause, run:\n"+
				"go build -ldflags=-dumpdep ./cmd/eksjoin-doctor 2>&1 | grep '<ReflectMethod>$'", unused)
		}
	}
}

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return string(output)
}
