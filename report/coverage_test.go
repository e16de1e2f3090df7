package report

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"eksjoin-doctor/analyzers"
)

func TestAPreflightReportSaysWhatWasNotChecked(t *testing.T) {
	whole := analyzers.Group{Address: "a", Verdict: analyzers.Healthy}
	partly := analyzers.Group{
		Address: "b", Verdict: analyzers.Healthy, Unchecked: []string{"node-role-permissions"},
		Ladder: []analyzers.Rung{{Stage: "network", Status: "unknown"}},
	}
	if got := coverage(partly); !strings.Contains(got, "Not checked: the network, the role's policies, capacity") {
		t.Error(got)
	}
	lists := coverageLists(&analyzers.Report{Purpose: "preflight", Groups: []analyzers.Group{whole, partly}})
	want := []string{"the network, in b", "the role's policies, in b", neverShown}
	if diff := cmp.Diff(want, lists[1].Items); diff != "" {
		t.Error(diff)
	}
}
