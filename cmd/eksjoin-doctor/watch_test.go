package main

import (
	"archive/zip"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/sim"
	"eksjoin-doctor/internal/watch"
)

func TestSpotChurnGivesNoAlertAndNoDiagnosis(t *testing.T) {
	t.Parallel()
	var churns []*churn
	n := newNight(t, func(prod *sim.Cluster) {
		for _, kind := range []evidence.Kind{evidence.Karpenter, evidence.Managed, evidence.SelfManaged} {
			g := prod.Group(string(kind), sim.Spec{Kind: kind, Size: 1})
			churns = append(churns, &churn{group: g, life: 30, ages: map[*sim.Instance]int{}})
		}
	})
	n.run(time.Hour, func(passed time.Duration) {
		for _, c := range churns {
			n.change(func() { c.step(passed%(2*time.Minute) == 0, booting) })()
		}
	})
	n.wantEvents()
	if n.hasDiagnosed() {
		t.Error("a group was diagnosed")
	}
}

func TestFiveHundredInstancesAreOneAlertAlsoAfterARestart(t *testing.T) {
	t.Parallel()
	var app *sim.Group
	n := newNight(t, func(prod *sim.Cluster) {
		app = prod.Group("app", sim.Spec{Kind: evidence.SelfManaged, Size: 500, Boot: badFlag})
	})
	n.play(time.Minute, nil)
	n.change(func() { app.Launch(app.Next, badFlag, 20*time.Minute) })()
	n.play(time.Minute, nil)
	n.wantEvents("fault app kubelet-flag-invalid")
	if event := n.events()[0]; event.InstanceCount != 500 || len(n.bundles()) != 1 || len(n.scripted()) != 3 {
		t.Errorf("%d instances, bundles %v, scripts on %v", event.InstanceCount, n.bundles(), n.scripted())
	}
}

// Karpenter's next instance is young for ten minutes, in which nothing fails.
func TestAFaultLastsUntilANodeJoins(t *testing.T) {
	t.Parallel()
	var pool *sim.Group
	n := newNight(t, func(prod *sim.Cluster) {
		pool = prod.Group("default", sim.Spec{Kind: evidence.Karpenter, Size: 1})
	})
	replace := func(boot sim.Boot) func() {
		return n.change(func() {
			pool.Instances[len(pool.Instances)-1].Terminate()
			pool.LaunchNow(boot)
		})
	}
	n.play(time.Hour, script{
		0:                n.change(func() { pool.LaunchNow(badFlag) }),
		15 * time.Minute: replace(badFlag),
		30 * time.Minute: replace(badFlag),
		44 * time.Minute: func() { n.wantEvents("fault default kubelet-flag-invalid") },
		45 * time.Minute: replace(sim.Boot{}),
		46 * time.Minute: replace(badFlag),
	})
	n.wantEvents("fault default kubelet-flag-invalid", "recovery default kubelet-flag-invalid",
		"fault default kubelet-flag-invalid")
	if len(n.bundles()) != 2 || len(n.scripted()) != 2 {
		t.Errorf("bundles %v, scripts on %v", n.bundles(), n.scripted())
	}
}

func TestANewTemplateVersionMayHaveANewFault(t *testing.T) {
	t.Parallel()
	var app *sim.Group
	n := newNight(t, func(prod *sim.Cluster) {
		app = prod.Group("app", sim.Spec{Kind: evidence.SelfManaged, Size: 1, Boot: badFlag})
	})
	n.play(12*time.Minute, script{0: n.change(func() {
		app.Own, app.Next = app.Revise(app.UserData + "\n")
		app.LaunchNow(sim.Boot{Unreachable: true})
	})})
	n.wantEvents("fault app kubelet-flag-invalid", "fault app endpoint-unreachable")
}

func TestTheScriptNeverRunsTwiceOnAnInstance(t *testing.T) {
	t.Parallel()
	var instance *sim.Instance
	n := newNight(t, func(prod *sim.Cluster) {
		instance = prod.Group("app", sim.Spec{Kind: evidence.SelfManaged, Size: 1, Boot: badFlag}).Instances[0]
	})
	n.play(time.Minute, script{0: n.change(func() { instance.Boot = sim.Boot{} })})
	n.play(time.Minute, script{0: n.change(func() { instance.Boot = badFlag })})
	n.play(time.Minute, nil)
	n.wantEvents("fault app kubelet-flag-invalid", "recovery app kubelet-flag-invalid",
		"fault app instance-never-joined")
	if got := n.scripted(); len(got) != 1 {
		t.Errorf("scripts on %v", got)
	}
}

func TestAFailedLaunch(t *testing.T) {
	t.Parallel()
	var app *sim.Group
	n := newNight(t, func(prod *sim.Cluster) { app = prod.Group("app", sim.Spec{Size: 1}) })
	fail := n.change(func() {
		app.Size++
		app.Note(n.account.Now(), "Failed", "Launching a new EC2 instance",
			"We currently do not have sufficient m6i.large capacity")
	})
	launch := n.change(func() { app.LaunchNow(sim.Boot{}) })
	n.play(41*time.Minute, script{
		// Auto Scaling finds room in another zone.
		0: fail, 30 * time.Second: launch, 4 * time.Minute: func() { n.wantEvents() },
		5 * time.Minute: fail, 7 * time.Minute: func() { n.wantEvents("fault app launch-capacity") },
		40 * time.Minute: launch,
	})
	n.wantEvents("fault app launch-capacity", "recovery app launch-capacity")
}

func TestInstancesThatNeedNoNodeGiveNoAlert(t *testing.T) {
	t.Parallel()
	n := newNight(t, func(prod *sim.Cluster) {
		app := prod.Group("app", sim.Spec{Kind: evidence.SelfManaged, Size: 1})
		for _, lifecycle := range []string{"Warmed:Running", "Standby", "Terminating:Wait"} {
			app.Launch(app.Next, booting, time.Hour).Lifecycle = lifecycle
		}
		prod.Group("bastion", sim.Spec{
			Kind: evidence.SelfManaged, Size: 1, Role: prod.Role("bastion"), ImageName: "al2023-ami-2023.9-x86_64",
			UserData: "#!/bin/sh\necho hello\n", Boot: sim.Boot{NoBootstrap: true},
		})
	})
	n.play(5*time.Minute, nil)
	n.wantEvents()
	if got := n.scripted(); len(got) > 0 {
		t.Errorf("scripts on %v", got)
	}
}

func TestEveryGroupOfAClusterWideFaultIsSavedAtOnce(t *testing.T) {
	t.Parallel()
	n := newNight(t, func(prod *sim.Cluster) {
		for i := range 12 {
			prod.Group(fmt.Sprint("app", i), sim.Spec{Size: 1, Boot: badFlag})
		}
	})
	n.play(0, nil)
	if len(n.events()) != 12 || len(n.bundles()) != 12 {
		t.Errorf("events:\n%s\nbundles: %v", n.out.String(), n.bundles())
	}
}

func TestABlindWatcherSaysSoAndReportsNoRecovery(t *testing.T) {
	t.Parallel()
	for part, action := range map[watch.Part]string{
		watch.AWS: "ec2:DescribeInstances", watch.Kubernetes: "kubernetes:list nodes",
	} {
		n := newNight(t, func(prod *sim.Cluster) {
			prod.Group("app", sim.Spec{Size: 1, Boot: badFlag})
		}, "--listen=127.0.0.1:0")
		var lastGood time.Time
		n.play(21*time.Minute, script{
			0: func() {
				n.wantServed("/healthz", http.StatusOK, "ok")
				n.account.Set(sim.Conditions{Faults: map[string]sim.Fault{action: sim.Expired}})
				lastGood = n.account.Now()
			},
			30 * time.Second: func() { n.wantSaid("The watcher cannot see", 1) },
			20 * time.Minute: func() {
				n.wantServed("/healthz", http.StatusServiceUnavailable, string(part))
				n.wantServed("/metrics", http.StatusOK,
					fmt.Sprintf(`eksjoin_watch_trouble{cluster="prod",part=%q} 1`, part),
					`eksjoin_watch_faults{cluster="prod",group="app",rule="kubelet-flag-invalid"} 1`)
				_, body := n.get("/metrics")
				_, value, _ := strings.Cut(body, `eksjoin_watch_last_good_poll_timestamp_seconds{cluster="prod"} `)
				var seconds float64
				if _, err := fmt.Sscan(value, &seconds); err != nil || seconds == 0 ||
					int64(seconds) > lastGood.Unix() {
					t.Errorf("the last good poll is at %f, and the last one that worked at %d", seconds,
						lastGood.Unix())
				}
				n.account.Set(sim.Conditions{})
			},
			21 * time.Minute: func() { n.wantServed("/healthz", http.StatusOK, "ok") },
		})
		n.wantSaid("The watcher cannot see", 1)
		n.wantSaid("can be read again", 1)
		n.wantEvents("fault app kubelet-flag-invalid")
	}
}

func TestWithoutNodesOnlyAnErrorThatIsShownIsAnAlert(t *testing.T) {
	t.Parallel()
	n := newNight(t, func(prod *sim.Cluster) {
		prod.Group("app", sim.Spec{Size: 2})
		prod.AuthMode = evidence.AuthAPI
		prod.Group("batch", sim.Spec{
			Kind: evidence.SelfManaged, Size: 1, Role: prod.Role("unmapped"), Boot: sim.Boot{Refusal: "Unauthorized"},
		})
	})
	n.account.Set(sim.Conditions{Faults: map[string]sim.Fault{"kubernetes:list nodes": sim.Deny}})
	n.play(10*time.Minute, script{0: func() {
		if got := n.scripted(); len(got) != 1 {
			t.Errorf("scripts on %v", got)
		}
		n.account.TakeCalls()
	}})
	n.wantEvents("fault batch access-entry-missing")
	n.wantSaid("The watcher cannot see", 1)
	if n.hasDiagnosed() {
		t.Error("a group was diagnosed again")
	}
}

func TestAFolderThatFailsCostsNoAlertAndNoBundle(t *testing.T) {
	t.Parallel()
	var app *sim.Group
	n := newNight(t, func(prod *sim.Cluster) { app = prod.Group("app", sim.Spec{Size: 1}) }, "--listen=127.0.0.1:0")
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	n.play(2*time.Minute, script{
		0: n.change(func() {
			check(os.RemoveAll(n.dir))
			check(os.WriteFile(n.dir, nil, 0o600))
			app.Launch(app.Next, badFlag, time.Hour)
		}),
		time.Minute: func() {
			n.wantSaid("The bundle folder cannot be written", 1)
			n.wantServed("/healthz", http.StatusServiceUnavailable, "disk")
			check(os.Remove(n.dir))
		},
		2 * time.Minute: func() { n.wantServed("/healthz", http.StatusOK) },
	})
	n.wantEvents("fault app kubelet-flag-invalid")
	if len(n.bundles()) != 1 || n.events()[0].Bundle != "" {
		t.Errorf("bundles %v, events %s", n.bundles(), n.out.String())
	}
}

func TestASuppressedFaultIsReportedOnceItsSuppressionEnds(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "eksjoin.yaml")
	text := "version: 1\nsuppressions: [{rule: kubelet-flag-invalid, group: app, reason: known, expires: %q}]\n"
	tomorrow := time.Now().UTC().AddDate(0, 0, 1).Format(time.DateOnly)
	if err := os.WriteFile(file, fmt.Appendf(nil, text, tomorrow), 0o600); err != nil {
		t.Fatal(err)
	}
	n := newNight(t, func(prod *sim.Cluster) { prod.Group("app", sim.Spec{Size: 5, Boot: badFlag}) }, "--config", file)
	n.play(6*time.Minute, script{5 * time.Minute: func() {
		n.wantEvents()
		if len(n.bundles()) > 0 || len(n.scripted()) != 3 {
			t.Errorf("bundles %v, scripts on %v", n.bundles(), n.scripted())
		}
		n.account.Advance(72 * time.Hour)
	}})
	n.wantEvents("fault app kubelet-flag-invalid")
}

func TestTheWatcherMasksAllThatItWrites(t *testing.T) {
	t.Parallel()
	const secret, private = "hunter2-Zx81kQp3Lm", "falcon"
	n := newNight(t, func(prod *sim.Cluster) {
		boot := badFlag
		boot.Before = "project " + private + "\n"
		userData := "#!/bin/bash\nexport DB_PASSWORD=" + secret + "\n"
		prod.Group(private+"-app", sim.Spec{Size: 1, Boot: boot, UserData: userData})
	}, "--redact", private, "--listen=127.0.0.1:0")
	written := map[string]string{}
	n.play(0, script{0: func() { _, written["metrics"] = n.get("/metrics") }})
	n.wantEvents("fault " + evidence.Mask + "-app kubelet-flag-invalid")
	written["output"] = n.out.String() + n.said.String()
	written["state"] = readFile(t, filepath.Join(n.dir, "watch-state.json"))
	archive, err := zip.OpenReader(n.bundles()[0])
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close() //nolint:errcheck // it was only read
	for _, file := range archive.File {
		member, err := file.Open()
		if err != nil {
			t.Fatal(err)
		}
		text, _ := io.ReadAll(member)
		written[file.Name] = file.Name + string(text)
	}
	for place, text := range written {
		if strings.Contains(text, secret) || strings.Contains(text, private) {
			t.Errorf("%s holds what should be masked", place)
		}
	}
}

func TestAnEventIsOneLineOfText(t *testing.T) {
	for _, format := range []string{"text", "json"} {
		var out strings.Builder
		printEvent(&out, format, watch.Event{Group: "a\x1b[2J\u202e", Summary: "one\ntwo\u009b"})
		if line := strings.TrimSuffix(out.String(), "\n"); strings.ContainsAny(line, "\n\x1b\u202e\u009b") {
			t.Errorf("%s: %q", format, line)
		}
	}
}

func idleCallsAMinute(t testing.TB, length time.Duration) float64 {
	n := newNight(t, func(prod *sim.Cluster) {
		for i := range 100 {
			kind := []evidence.Kind{evidence.Managed, evidence.SelfManaged}[i%2]
			prod.Group(fmt.Sprint("app", i), sim.Spec{Kind: kind, Size: 3})
		}
		prod.Group("default", sim.Spec{Kind: evidence.Karpenter, Size: 3})
	})
	n.play(length, nil)
	n.wantEvents()
	calls := lists.Keep(n.account.Calls(), func(call sim.Call) bool {
		return !strings.HasPrefix(call.Action, "kubernetes:")
	})
	return float64(len(calls)) / length.Minutes()
}

func TestAnIdleClusterOfAHundredGroupsIsCheap(t *testing.T) {
	t.Parallel()
	if calls := idleCallsAMinute(t, 5*time.Minute); calls == 0 || calls > 10 {
		t.Errorf("%.1f calls to AWS a minute", calls)
	}
}

func BenchmarkWatchIdle(b *testing.B) {
	for b.Loop() {
		b.ReportMetric(idleCallsAMinute(b, 2*time.Hour), "AWS-calls/min")
	}
}

// A pool launches an instance a minute, and for an hour of each day they all fail. The heap holds the account too.
func BenchmarkWatchWeek(b *testing.B) {
	const day = 24 * time.Hour
	for b.Loop() {
		c := &churn{life: 30, ages: map[*sim.Instance]int{}}
		n := newNight(b, func(prod *sim.Cluster) {
			c.group = prod.Group("default", sim.Spec{Kind: evidence.Karpenter})
		})
		n.run(7*day, func(passed time.Duration) {
			boot := booting
			if passed%day/time.Hour == 2 {
				boot = badFlag
			}
			n.change(func() {
				c.step(passed%time.Minute == 0, boot)
				c.group.Activities = nil // or the account itself would grow
			})()
			n.account.TakeCalls()
			if passed > 0 && passed%day == 0 {
				var memory runtime.MemStats
				runtime.GC()
				runtime.GC() // the second one empties the pools
				runtime.ReadMemStats(&memory)
				b.ReportMetric(float64(memory.HeapAlloc)/1e6, fmt.Sprintf("MB-day%d", passed/day))
				b.ReportMetric(float64(runtime.NumGoroutine()), fmt.Sprintf("goroutines-day%d", passed/day))
			}
		})
		b.ReportMetric(float64(c.count), "launches")
		b.ReportMetric(float64(len(n.events())), "lines")
		b.ReportMetric(float64(len(n.bundles())), "bundles")
	}
}
