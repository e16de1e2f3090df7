package collectors

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/sim"
)

// brisk never waits for a limit or a retry, and gives a slow machine all the time it needs.
func brisk() Options {
	return Options{Grace: 10 * time.Minute, Rate: 1e6, Lookups: analyzers.Lookups, timing: timing{
		call: time.Minute, connect: time.Minute, backoff: time.Microsecond, script: time.Minute, poll: time.Microsecond,
		watch: time.Millisecond, capture: time.Millisecond,
	}}
}

var appGroup = Target{Cluster: "prod", Nodegroup: "app"}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func start(t testing.TB, scenario string) *sim.Account {
	t.Helper()
	account := must(sim.Start(scenario))(t)
	t.Cleanup(account.Close)
	return account
}

func build(t testing.TB, world func(*sim.World)) *sim.Account {
	t.Helper()
	account := must(sim.New(world))(t)
	t.Cleanup(account.Close)
	return account
}

func targetOf(s sim.Scenario) Target {
	return Target{Cluster: s.Cluster, Nodegroup: s.Nodegroup, ASG: s.ASG, NodePool: s.NodePool, Instance: s.Instance}
}

func collect(t testing.TB, account *sim.Account, target Target) *evidence.Snapshot {
	t.Helper()
	return must(Collect(t.Context(), account.Config(), target, brisk()))(t)
}

func fault(action string, fault sim.Fault) sim.Conditions {
	return sim.Conditions{Faults: map[string]sim.Fault{action: fault}}
}

func gapsOf(snapshot *evidence.Snapshot) []evidence.Gap {
	gaps := slices.Clone(snapshot.Gaps)
	for _, cluster := range snapshot.Clusters {
		gaps = append(gaps, cluster.Gaps...)
		for _, group := range cluster.Groups {
			gaps = append(gaps, group.Gaps...)
		}
	}
	return gaps
}

// gapAbout returns the gap whose source starts with the text.
func gapAbout(t testing.TB, snapshot *evidence.Snapshot, source string) evidence.Gap {
	t.Helper()
	for _, gap := range gapsOf(snapshot) {
		if strings.HasPrefix(gap.Source, source) {
			return gap
		}
	}
	t.Fatalf("no gap about %q in %+v", source, gapsOf(snapshot))
	return evidence.Gap{}
}

// errorsOf returns the rules of the errors, in the report's order: causes, or consequences too.
func errorsOf(snapshot *evidence.Snapshot, consequences bool) (rules []string) {
	for _, finding := range analyzers.Analyze(snapshot).Findings {
		if finding.Severity == "error" && (consequences || finding.CausedBy == "") {
			rules = append(rules, finding.Rule)
		}
	}
	return rules
}

func actionsOf(calls []sim.Call) []string {
	return lists.DistinctNonEmpty(lists.Convert(calls, func(call sim.Call) string { return call.Action }))
}

func idsIn(g *evidence.Group) []string {
	return lists.Convert(g.Instances.Value, func(i evidence.Instance) string { return i.ID })
}

// equal compares as JSON would: an empty list is a missing one.
func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, asJSON...); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

var asJSON = []cmp.Option{cmpopts.EquateEmpty(), cmpopts.EquateComparable(netip.Prefix{}, netip.Addr{})}

func contains(t testing.TB, what, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%s is %q, which lacks %q", what, got, want)
		}
	}
}
