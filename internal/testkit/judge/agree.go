package judge

import (
	"slices"
	"testing"
)

// Agree checks the product's replay, which works out a script's calls without running it, against a real shell.
// made[i] holds the calls that the shell made for scripts[i]. If replay says that its result is not complete, the
// script counts as unknown and is not compared. At most 5% of the scripts may be unknown.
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
	const maxUnknownPercent = 5
	if 100*unknown > maxUnknownPercent*len(scripts) {
		t.Errorf("%d of %d scripts are unknown, which is more than 5%%", unknown, len(scripts))
	}
}
