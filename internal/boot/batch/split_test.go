package batch

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/testkit/judge"
)

// .NET splits ProcessStartInfo.Arguments by the rules of Windows on every OS.
func TestArgumentsAreDotNets(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	lines := make([]string, 300)
	for i := range lines {
		for range 1 + random.IntN(14) {
			lines[i] += []string{"a", "bc", " ", "\t", `"`, `"`, `\`, `\`, "'"}[random.IntN(9)]
		}
	}
	const program = `foreach ($script in $scripts) {
  $start = [Diagnostics.ProcessStartInfo]::new('printf', '%s| first ' + $script)
  $start.RedirectStandardOutput = $true
  $null = $answers.Add([Diagnostics.Process]::Start($start).StandardOutput.ReadToEnd())
}`
	for i, printed := range judge.AskPwsh[string](t, program, "", lines) {
		want := strings.Split(printed, "|")
		if got := trace.Strings(arguments(trace.Source(lines[i]))); !slices.Equal(got, want[1:len(want)-1]) {
			t.Errorf("%s gives %q, and .NET %q", lines[i], got, want[1:len(want)-1])
		}
	}
}
