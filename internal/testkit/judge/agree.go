package judge

import (
	"slices"
	"testing"
)

// Agree holds replay to the calls that a real shell made for each script. Replay may call at most
// 5% of the scripts unknown.
func Agree(
	t *testing.T, shell string, scripts []string, made [][]string,
	replay func(script string) (calls []string, complete bool),
) {
	t.Helper()
	unknown := 0
	agreed := 0
	for i, want := range made {
		got, complete := replay(scripts[i])
		switch {
		case !complete:
			unknown++
		case !slices.Equal(got, want):
			t.Errorf("replay gives %q\nand %s     %q\nfor:\n%s", got, shell, want, scripts[i])
		default:
			agreed += len(got)
		}
	}
	t.Logf("%d scripts: %d unknown; the rest agree on %d calls", len(scripts), unknown, agreed)
	if unknown*20 > len(scripts) {
		t.Errorf("%d of %d scripts are unknown, which is more than 5%%", unknown, len(scripts))
	}
}
