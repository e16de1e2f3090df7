package analyzers

import (
	"fmt"
	"strings"
	"testing"

	"eksjoin-doctor/internal/evidence"
)

func TestCompare(t *testing.T) {
	unmapped := func(a *account) { a.rows() }
	someFull := func(a *account) { a.vpc.Subnets.Value[0].FreeAddresses = 2 }
	unread := func(a *account) {
		a.cluster.Entries = nil
		a.cluster.Gaps = []evidence.Gap{{Source: "access entries"}}
	}
	for name, c := range map[string]struct {
		before, after func(*account)
		want          string
	}{
		"new":      {func(*account) {}, unmapped, "[new] 0 resolved, 0 unverified"},
		"standing": {unmapped, unmapped, "[standing] 0 resolved, 0 unverified"},
		"resolved": {unmapped, func(*account) {}, "[] 1 resolved, 0 unverified"},
		"now an error": {
			someFull,
			func(a *account) { a.vpc.Subnets.Value[0].FreeAddresses = 0 },
			"[new] 0 resolved, 0 unverified",
		},
		"its fact unread": {unmapped, unread, "[] 0 resolved, 1 unverified"},
		"its cause unread": {
			func(a *account) { a.audit(); a.missing(); a.managed("CREATE_FAILED", notJoinedIssue); a.rows() },
			func(a *account) { a.audit(); a.missing(); a.managed("CREATE_FAILED", notJoinedIssue); unread(a) },
			"[standing standing] 0 resolved, 1 unverified",
		},
		"another gap": {
			unmapped,
			func(a *account) { a.cluster.Gaps = []evidence.Gap{{Source: "Nodes"}} },
			"[] 1 resolved, 0 unverified",
		},
		"group deleted": {unmapped, func(a *account) { a.group.Name = "other" }, "[] 1 resolved, 0 unverified"},
		"another cluster": {
			unmapped, func(a *account) { a.cluster.Region = "eu-west-1" }, "[] 0 resolved, 0 unverified",
		},
		"account denied": {unmapped, func(a *account) {
			a.snapshot.Clusters = nil
			a.snapshot.Gaps = []evidence.Gap{{Account: "111122223333", Essential: true}}
		}, "[] 0 resolved, 1 unverified"},
	} {
		report := analyzeChanged(t, c.after)
		report.Compare(analyzeChanged(t, c.before))
		states := []string{}
		for _, finding := range report.Findings {
			states = append(states, finding.Baseline)
		}
		if got := fmt.Sprintf("%v %d resolved, %d unverified", states, len(report.Resolved), len(report.Unverified)); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}

	blind := analyzeChanged(t, unread)
	again := analyzeChanged(t, unmapped)
	blind.Compare(analyzeChanged(t, unmapped))
	if again.Compare(blind); again.Findings[0].Baseline != "standing" {
		t.Error("a finding that one run could not check is new in the next")
	}
}

func TestSuppressTakesConsequencesAlong(t *testing.T) {
	report := analyzeChanged(t, func(a *account) {
		a.audit()
		a.missing()
		a.rows()
		a.logs(unauthorized)
		a.vpc.Subnets.Value[0].FreeAddresses = 2
	})
	report.Suppress(func(f Finding) string {
		return map[string]string{"access-entry-missing": "being migrated"}[f.Rule]
	})
	if len(report.Suppressed) != 3 || report.Suppressed[1].SuppressedBecause != "being migrated" || len(report.Findings) != 1 || report.Verdict != AtRisk {
		t.Errorf("%s, with %d findings and these suppressed: %+v", report.Verdict, len(report.Findings),
			report.Suppressed)
	}
}

func TestASuppressionMakesNoNodeJoin(t *testing.T) {
	report := analyzeChanged(t, func(a *account) { a.missing(); a.rows() })
	report.Suppress(func(Finding) string { return "known" })
	if report.Verdict != Inconclusive {
		t.Errorf("the verdict is %s", report.Verdict)
	}
}

func TestAFaultInALogIsResolvedOnlyWhereALogGetsPastIt(t *testing.T) {
	analyzeLog := func(message string) *Report {
		return analyzeChanged(t, func(a *account) {
			a.logs(message)
			group := evidence.Group{Instances: evidence.Known([]evidence.Instance{{Logs: a.first().Logs}})}
			*a.snapshot = evidence.Snapshot{
				Purpose:  evidence.Files,
				Clusters: []evidence.Cluster{{Groups: []evidence.Group{group}}},
			}
		})
	}
	for message, resolved := range map[string]bool{
		`Post "https://a.eks.amazonaws.com/api/v1/nodes": dial tcp 10.0.0.9:443: i/o timeout`: false,
		`"Started kubelet"`: false,
		becameReady:         true,
	} {
		report := analyzeLog(message)
		report.Compare(analyzeLog(unauthorized))
		if len(report.Resolved)+len(report.Unverified) != 1 || (len(report.Resolved) == 1) != resolved {
			t.Errorf("after %s: %d resolved, %d unverified", message, len(report.Resolved), len(report.Unverified))
		}
	}
}

func TestMerge(t *testing.T) {
	shard := func(name, region string, change func(*account)) *Report {
		report := analyzeChanged(t, func(a *account) { a.cluster.Region = region; change(a) })
		report.Shard = name
		return report
	}
	first := shard("1/2", "eu-west-1", func(*account) {})
	second := shard("2/2", "us-west-2", func(a *account) { a.rows() })
	whole, err := Merge(first, second)
	if err != nil || whole.Verdict != Broken || whole.Shard != "" || whole.Groups[0].Region != "us-west-2" || len(whole.Groups) != 2 {
		t.Fatalf("%+v, %v", whole, err)
	}
	for _, check := range whole.Checks {
		if check.Rule == "access-entry-missing" {
			t.Error("a rule that one shard found is listed as having found nothing")
		}
	}
	for want, parts := range map[string][]*Report{
		"shard 1/2 is missing": {second},
		"given twice":          {first, first, second},
		"not shards of one":    {first, shard("2/3", "ap-south-1", func(*account) {})},
		"hold the group":       {first, shard("2/2", "eu-west-1", func(*account) {})},
	} {
		if _, err := Merge(parts...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want %q", err, want)
		}
	}
}
