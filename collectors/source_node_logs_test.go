package collectors

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/sim"
	"eksjoin-doctor/scripts"
)

func failingGroup(size int) func(*sim.World) {
	return func(w *sim.World) {
		prod := w.Cluster("prod")
		prod.Logging = true
		prod.Group("app", sim.Spec{Size: size, Role: prod.Role("unmapped"), Boot: sim.Boot{Refusal: "Unauthorized"}})
	}
}

func withLogs(g *evidence.Group) []evidence.Instance {
	return lists.Keep(g.Instances.Value, func(i evidence.Instance) bool { return len(i.Logs) > 0 })
}

func TestWideGroupCostsLittleMore(t *testing.T) {
	for _, noSSM := range []bool{false, true} {
		calls := func(size int) int {
			account := build(t, failingGroup(size))
			options := brisk()
			options.NoSSM = noSSM
			snapshot := must(Collect(t.Context(), account.Config(), appGroup, options))(t)
			equal(t, "instances", len(onlyGroup(snapshot).Instances.Value), size)
			equal(t, "causes", errorsOf(snapshot, false), []string{"access-entry-missing"})
			return len(account.Calls())
		}
		few := calls(5)
		many := calls(500)
		t.Logf("without SSM %t: %d calls for 5 instances, %d for 500", noSSM, few, many)
		if many > 2*few {
			t.Errorf("500 instances take %d calls, and 5 take %d", many, few)
		}
	}
}

func TestNewestInstanceIsSampledWhereNodesCannotBeRead(t *testing.T) {
	var newest string
	account := build(t, func(w *sim.World) {
		app := w.Cluster("prod").Group("app", sim.Spec{Size: 12})
		newest = app.Launch(app.Next, sim.Boot{}, 4*time.Minute).ID
	})
	account.Set(fault("kubernetes:list nodes", sim.Deny))
	sampled := withLogs(onlyGroup(collect(t, account, appGroup)))
	isNewest := func(i evidence.Instance) bool { return i.ID == newest }
	equal(t, "the newest is sampled", slices.ContainsFunc(sampled, isNewest), true)
}

func TestSampleSpansVersionsAndZones(t *testing.T) {
	account := build(t, func(w *sim.World) {
		app := w.Cluster("prod").Group("app", sim.Spec{Kind: evidence.SelfManaged, Size: 10})
		broken := sim.Boot{Unreachable: true}
		for range 30 {
			app.Launch(app.Next, broken, 20*time.Minute)
		}
		_, rare := app.Revise(app.UserData)
		app.Launch(rare, broken, time.Hour)
	})
	snapshot := collect(t, account, Target{Cluster: "prod", ASG: "app"})
	sampled := withLogs(onlyGroup(snapshot))
	equal(t, "sample", lists.Convert(sampled, func(i evidence.Instance) bool {
		return i.Node.Value == nil
	}), slices.Repeat([]bool{true}, 5))
	equal(t, "kinds", lists.DistinctNonEmpty(lists.Convert(sampled, func(i evidence.Instance) string {
		return i.TemplateVersion + " " + i.Zone
	})),
		[]string{"1 us-west-2a", "1 us-west-2b", "2 us-west-2a"})
	contains(t, "the gap", gapAbout(t, snapshot, "node logs of 26 more").Reason, "5 of the 31")
}

func TestInstancesAreNamedBeforeAnythingRuns(t *testing.T) {
	account := start(t, "healthy")
	options := brisk()
	var (
		mu   sync.Mutex
		said string
	)
	options.Progress = func(message string) {
		mu.Lock()
		defer mu.Unlock()
		if !slices.Contains(actionsOf(account.Calls()), "ssm:SendCommand") {
			said += message
		}
	}
	sampled := withLogs(onlyGroup(must(Collect(t.Context(), account.Config(), appGroup, options))(t)))
	equal(t, "joined instances read", len(sampled), sampleJoined)
	for _, instance := range sampled {
		contains(t, "progress", said, instance.ID)
		equal(t, "the machine's cluster", instance.Machine.ClusterName, "prod")
	}
}

func TestNoSSMCallsNoSSM(t *testing.T) {
	account := start(t, "bootstrap-missing")
	options := brisk()
	options.NoSSM = true
	snapshot := must(Collect(t.Context(), account.Config(), Target{Cluster: "prod", Nodegroup: "win"}, options))(t)
	equal(t, "calls", lists.Keep(actionsOf(account.Calls()), func(action string) bool {
		return strings.HasPrefix(action, "ssm:")
	}), nil)
	contains(t, "the hint", gapAbout(t, snapshot, "node logs").Hint, "eksjoin-doctor script --os windows",
		"eksjoin-doctor analyze")
}

func TestOneInstanceOutsideSSMSpoilsNoOther(t *testing.T) {
	account := build(t, failingGroup(2))
	account.Change(func(w *sim.World) { w.Cluster("prod").Groups[0].Instances[0].Boot.NoSSM = true })
	snapshot := collect(t, account, appGroup)
	instances := onlyGroup(snapshot).Instances.Value
	equal(t, "scripted", []bool{instances[0].Machine != nil, instances[1].Machine != nil}, []bool{false, true})
	equal(t, "reason", gapAbout(t, snapshot, "node logs of "+instances[0].ID).Reason, errNotOnline.Error())
}

func TestInstalledDocumentGetsOnlyAPageNumber(t *testing.T) {
	account := start(t, "bootstrap-missing")
	options := brisk()
	options.SSMDocument = "eksjoin-doctor"
	win := Target{Cluster: "prod", Nodegroup: "win"}
	contains(t, "the reason", gapAbout(t, must(Collect(t.Context(), account.Config(), win, options))(t), "node logs").Reason, "eksjoin-doctor does not exist")

	account.Change(func(w *sim.World) { w.Documents = []string{"eksjoin-doctor"} })
	snapshot := must(Collect(t.Context(), account.Config(), win, options))(t)
	equal(t, "gaps", gapsOf(snapshot), nil)
	equal(t, "bootstrapped", onlyGroup(snapshot).Instances.Value[0].Machine.Bootstrapped, evidence.Known(false))
	for _, call := range account.Calls() {
		if call.Action == "ssm:SendCommand" && strings.Contains(call.Input, "commands") {
			t.Errorf("a script was sent: %.200s", call.Input)
		}
	}
}

func TestGroupThatIAMClosesSpoilsNoOther(t *testing.T) {
	snapshot := collect(t, build(t, func(w *sim.World) {
		failingGroup(1)(w)
		w.Cluster("prod").Group("closed", sim.Spec{Size: 1, Boot: sim.Boot{Unreachable: true}}).Instances[0].OffLimits = true
	}), Target{Cluster: "prod"})
	equal(t, "scripted", lists.Convert(snapshot.Clusters[0].Groups, func(g evidence.Group) bool {
		return g.Instances.Value[0].Machine != nil
	}), []bool{true, false})
	equal(t, "permission", gapAbout(t, snapshot, "node logs").Permission, "ssm:SendCommand")
}

func TestEmptyPagesAreAGap(t *testing.T) {
	hollow := &scriptRun{sampledInstance: &sampledInstance{instance: &evidence.Instance{}}}
	for i := range hollow.pages {
		hollow.pages[i].output = fmt.Sprintf("=== eksjoin-doctor node output v1, page %d of 3 ===\n\n=== end of page %[1]d ===\n",
			i+1)
	}
	if err := hollow.parseOutput(intake.New(nil)); !errors.Is(err, errEmptyPages) {
		t.Errorf("the failure is %v", err)
	}
}

func TestScriptIsAwaitedAsLongAsSSMRunsIt(t *testing.T) {
	const limit = (deliverySeconds + scripts.TimeoutSeconds) * time.Second
	var slow, stuck *sim.Instance
	account := build(t, func(w *sim.World) {
		app := w.Cluster("prod").Group("app", sim.Spec{Size: 2})
		slow = app.Instances[0]
		stuck = app.Instances[1]
		slow.ScriptTime = limit
		stuck.ScriptTime = time.Hour
	})
	synctest.Test(t, func(t *testing.T) {
		r := &clusterReader{
			regionReader:   newAccount(account.Config(), Options{}.withDefaults()).openRegion(sim.Region),
			evidenceReader: intake.New(nil),
		}
		g := &groupState{}
		started := time.Now()
		subjects := []*sampledInstance{
			{group: g, instance: &evidence.Instance{ID: slow.ID}},
			{group: g, instance: &evidence.Instance{ID: stuck.ID}},
		}
		runScripts(t.Context(), r, subjects)
		equal(t, "scripted", lists.Convert(subjects, func(s *sampledInstance) bool {
			return s.instance.Machine != nil
		}), []bool{true, false})
		equal(t, "gaps", lists.Convert(g.notRead.sorted(), func(gap evidence.Gap) string {
			return gap.Source + ": " + gap.Reason
		}), []string{"node logs of " + stuck.ID + ": timed out"})
		if waited := time.Since(started); waited > limit+10*time.Second {
			t.Errorf("it waited %s for a command that SSM gives up after %s", waited, limit)
		}
	})
}
