package collectors

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/sim"
)

// step is what happens to the group when the watch first says something.
type step struct {
	upon string
	then func(app *sim.Group)
}

func watchThrough(ctx context.Context, t *testing.T, steps ...step) *evidence.Snapshot {
	t.Helper()
	return watchIn(ctx, t, start(t, "healthy"), steps...)
}

func watchIn(ctx context.Context, t *testing.T, account *sim.Account, steps ...step) *evidence.Snapshot {
	t.Helper()
	options := brisk()
	var mu sync.Mutex
	options.Progress = func(message string) {
		mu.Lock()
		defer mu.Unlock()
		if len(steps) > 0 && strings.HasPrefix(message, steps[0].upon) {
			account.Change(func(w *sim.World) { steps[0].then(w.Cluster("prod").Groups[0]) })
			steps = steps[1:]
		}
	}
	return must(Watch(ctx, account.Config(), Target{Cluster: "prod", Nodegroup: "ap"}, options))(t)
}

func launch(boot sim.Boot) step {
	return step{"Waiting", func(app *sim.Group) { app.Launch(app.Next, boot, 5*time.Minute) }}
}

func TestWatchSeesTheNextInstanceJoin(t *testing.T) {
	snapshot := watchThrough(t.Context(), t, launch(sim.Boot{NoKubelet: true}),
		step{"Running", func(app *sim.Group) { app.Instances[3].Boot = sim.Boot{} }})
	g := onlyGroup(snapshot)
	equal(t, "instances", idsIn(g), []string{"i-0a1b2c3d4e5f60004"})
	equal(t, "ready", g.Instances.Value[0].Node.Value.IsReady(), true)
	equal(t, "gaps", gapsOf(snapshot), nil)
}

func TestWatchKeepsTheLogsOfAReplacedInstance(t *testing.T) {
	snapshot := watchThrough(t.Context(), t, launch(sim.Boot{
		KubeletError: "failed to parse kubelet flag: unknown flag: --network-plugin",
	}),
		step{"Running", func(*sim.Group) {}}, step{"Reading", func(app *sim.Group) { app.Instances[3].Terminate() }})
	instance := onlyGroup(snapshot).Instances.Value[0]
	if !instance.Gone() || !slices.ContainsFunc(instance.Logs, func(log evidence.Log) bool {
		return strings.HasPrefix(log.Source, "kubelet journal")
	}) {
		t.Fatalf("the instance is %+v", instance)
	}
	equal(t, "causes", errorsOf(snapshot, false), []string{"kubelet-flag-invalid"})
}

func TestWatchEndsAtTheGracePeriod(t *testing.T) {
	snapshot := watchThrough(t.Context(), t, launch(sim.Boot{Unreachable: true}),
		step{"Following", func(app *sim.Group) { app.Instances[3].LaunchedAt = time.Now().Add(-11 * time.Minute) }})
	equal(t, "causes", errorsOf(snapshot, false), []string{"endpoint-unreachable"})
}

func TestWatchSeesALaunchFail(t *testing.T) {
	snapshot := watchThrough(t.Context(), t, step{"Waiting", func(app *sim.Group) {
		app.Size++
		app.Note(time.Now().Add(time.Second), "Failed", "Launching a new EC2 instance",
			"We currently do not have sufficient m6i.large capacity")
	}})
	equal(t, "causes", errorsOf(snapshot, false), []string{"launch-capacity"})
}

func TestUnfinishedWatchConfirmsNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	snapshot := watchThrough(ctx, t, step{"Waiting", func(*sim.Group) { cancel() }})
	equal(t, "essential", gapAbout(t, snapshot, "result of --watch").Essential, true)
	equal(t, "instances", len(idsIn(onlyGroup(snapshot))), 3)
}

func unjoined(t *testing.T, age time.Duration) *sim.Account {
	return build(t, func(w *sim.World) {
		app := w.Cluster("prod").Group("app", sim.Spec{})
		app.Size = 2
		for range app.Size {
			app.Launch(app.Next, sim.Boot{Unreachable: true}, age)
		}
	})
}

func joins(n int) func(*sim.Group) {
	return func(app *sim.Group) { app.Instances[n].Boot = sim.Boot{} }
}

func TestWatchEndsHealthyOnARecovery(t *testing.T) {
	for _, age := range []time.Duration{time.Minute, time.Hour} {
		snapshot := watchIn(t.Context(), t, unjoined(t, age), step{"After", joins(0)}, step{"After", joins(1)})
		equal(t, "instances", len(idsIn(onlyGroup(snapshot))), 2)
		equal(t, "verdict", analyzers.Analyze(snapshot).Verdict, analyzers.Healthy)
	}
}

func TestAStoppedWatchReportsTheStateAtItsEnd(t *testing.T) {
	for joined, want := range map[int]bool{1: false, 2: true} {
		ctx, cancel := context.WithCancel(t.Context())
		snapshot := watchIn(ctx, t, unjoined(t, time.Hour), step{"After", func(app *sim.Group) {
			cancel()
			for n := range joined {
				joins(n)(app)
			}
		}})
		cancel()
		equal(t, "the first has a Node", onlyGroup(snapshot).Instances.Value[0].Node.Value != nil, true)
		equal(t, "healthy", analyzers.Analyze(snapshot).Verdict == analyzers.Healthy, want)
	}
}

func TestAWatchThatCannotReadAtItsEndSaysHowOldItsStateIs(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	account := unjoined(t, time.Hour)
	snapshot := watchIn(ctx, t, account, step{"After", func(*sim.Group) {
		cancel()
		account.Set(fault("eks:DescribeCluster", sim.Expired))
	}})
	contains(t, "the gap", gapAbout(t, snapshot, "result of --watch").Reason,
		"shows the state at "+snapshot.TakenAt.Format(time.RFC3339))
}
