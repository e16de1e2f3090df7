package collectors

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/sim"
)

func openReading(t *testing.T, account *sim.Account, target Target) *clusterReader {
	t.Helper()
	home := must(connect(t.Context(), account.Config(), brisk()))(t)
	r := must(home.openCluster(t.Context(), target))(t)
	t.Cleanup(r.kube.close)
	return r
}

// waitsFor says whether one source, or any that it follows, is the other.
func (s *source) waitsFor(r *clusterReader, other *source) bool {
	follows := func(earlier *source) bool { return earlier.waitsFor(r, other) }
	return s.applies(r) && (s == other || slices.ContainsFunc(s.prerequisites(), follows))
}

func TestTheTableListsEachSourceAfterThoseThatItFollows(t *testing.T) {
	for i, s := range sources {
		for _, earlier := range s.prerequisites() {
			if !slices.Contains(sources[:i], earlier) {
				t.Errorf("%s follows %s, which is not listed before it", s.name, earlier.name)
			}
		}
	}
}

func TestCloudTrailWaitsForEveryOtherSource(t *testing.T) {
	last := sources[len(sources)-1]
	equal(t, "the last source", last.name, "CloudTrail")
	equal(t, "sources that it waits for", len(last.prerequisites()), len(sources)-1)
}

// A source that uses another's fields without following it shows here as a changed snapshot.
func TestNoSourceDependsOnOneThatItDoesNotFollow(t *testing.T) {
	t.Parallel()
	// Between them, these give most sources something to read.
	varied := []string{
		"karpenter", "bootstrap-doubled", "deleted-group", "failed-update", "launch-kms-key", "mixed-cluster",
		"node-role-permissions", "transit-no-return-route",
	}
	if testing.Short() {
		varied = varied[:1]
	}
	for _, scenario := range lists.Keep(sim.Scenarios(), func(s sim.Scenario) bool {
		return slices.Contains(varied, s.Name)
	}) {
		account := start(t, scenario.Name)
		for _, target := range []Target{targetOf(scenario), {Cluster: scenario.Cluster}} {
			want := timeless(collect(t, account, target))
			for _, late := range sources {
				r := openReading(t, account, target)
				held := lists.Keep(sources, func(s *source) bool { return s.waitsFor(r, late) })
				free := lists.Keep(sources, func(s *source) bool { return !slices.Contains(held, s) })
				for _, table := range [][]*source{free, held} {
					if err := readSources(t.Context(), r, table); err != nil {
						t.Fatal(err)
					}
				}
				equal(t, scenario.Name+", with "+late.name+" last", timeless(r.maskedSnapshot()), want)
			}
		}
	}
}

func TestEachSourceListsTheCallsThatItMakes(t *testing.T) {
	t.Parallel()
	for _, scenario := range sim.Scenarios() {
		account := start(t, scenario.Name)
		r := openReading(t, account, targetOf(scenario))
		for _, s := range sources {
			listed := slices.Clone(s.actions)
			for _, rule := range s.kubeRules {
				listed = append(listed, "kubernetes:"+rule.verb+" "+rule.plural)
			}
			before := len(account.Calls())
			if err := readSources(t.Context(), r, []*source{s}); err != nil {
				t.Fatal(err)
			}
			for _, action := range actionsOf(account.Calls()[before:]) {
				if !slices.Contains(listed, action) {
					t.Errorf("%s: the source %q calls %s, which it does not declare", scenario.Name, s.name, action)
				}
			}
		}
	}
}

// The hung calls end only once the node's logs have been asked for, so a wait for them would never end.
func TestAHungServiceDoesNotHoldUpTheNodesLogs(t *testing.T) {
	for _, action := range []string{
		"autoscaling:DescribeScalingActivities", "ec2:DescribeRouteTables", "eks:DescribeAddon",
		"iam:GetRole", "logs:FilterLogEvents", "kubernetes:get configmaps",
	} {
		account := build(t, failingGroup(1))
		account.Set(fault(action, sim.Hang))
		ctx, stop := context.WithCancel(t.Context())
		options := brisk()
		options.Progress = func(message string) {
			if strings.HasPrefix(message, "Running the read-only node script") {
				stop()
			}
		}
		snapshot := must(Collect(ctx, account.Config(), appGroup, options))(t)
		stop()
		timedOut := func(gap evidence.Gap) bool { return gap.Reason == "timed out" }
		equal(t, "waits for "+action, lists.Keep(gapsOf(snapshot), timedOut), nil)
	}
}

func TestOneCallLeavesTimeForTheRest(t *testing.T) {
	end := time.Now().Add(time.Hour)
	whole, cancel := context.WithDeadline(t.Context(), end)
	defer cancel()
	call, stop := withCallTimeout(whole, 2*time.Hour)
	defer stop()
	if deadline, _ := call.Deadline(); end.Sub(deadline) < 30*time.Minute {
		t.Errorf("the call leaves %s of an hour", end.Sub(deadline))
	}
}
