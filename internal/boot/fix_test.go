package boot

import (
	"strings"
	"testing"

	"eksjoin-doctor/internal/evidence"
)

func TestFixSaysWhatToChange(t *testing.T) {
	const call = "/etc/eks/bootstrap.sh shop"
	for _, c := range []struct {
		os          evidence.OS
		script, fix string
	}{
		{evidence.AL2, "set -u\necho $ZONE\n" + call, "Set $ZONE earlier"},
		{evidence.AL2, ": ${ZONE:?}\n" + call, "Set $ZONE earlier"},
		{evidence.AL2, "/etc/eks/bootstrap.sh $1", "Replace $1 with the value"},
		{evidence.AL2, "set -e\nZONE = a\n" + call, "Remove the spaces before and after the ="},
		{evidence.AL2, "set -e\necho true > /opt/run\n/opt/run\n" + call, "chmod +x /opt/run"},
		{evidence.AL2, "exec ls\n" + call, "Remove the word exec from line 2"},
		{evidence.AL2, call + " --use-maxpods false", "Replace --use-maxpods with --use-max-pods."},
		{evidence.AL2, call + "; --use-max-pods false", "ends in the middle of line 2"},
		{evidence.Ubuntu, "set -e\nyum install jq\n" + call, "Replace yum with the package manager"},
	} {
		text := "#!/bin/bash\n" + c.script + "\n"
		plan := Replay(Input{OS: c.os, Kind: evidence.SelfManaged, UserData: evidence.Document{Text: text}})
		if len(plan.Problems) != 1 || !strings.Contains(plan.Problems[0].Fix, c.fix) {
			t.Errorf("want one problem whose fix has %q, got %+v, for:\n%s", c.fix, plan.Problems, text)
		}
	}
}
