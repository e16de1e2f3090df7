package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"eksjoin-doctor/internal/sim"
	"eksjoin-doctor/internal/watch"
)

// badFlag shows only in a node's own logs.
var badFlag = sim.Boot{KubeletError: "failed to parse kubelet flag: unknown flag: --network-plugin"}

// night runs the watch command on a simulated account, whose time passes only between polls.
type night struct {
	testing.TB
	account *sim.Account
	dir     string
	flags   []string
	// out and said hold the standard output and the standard error of every run.
	out, said strings.Builder
}

func newNight(t testing.TB, world func(prod *sim.Cluster), flags ...string) *night {
	t.Helper()
	account, err := sim.New(func(w *sim.World) { world(w.Cluster("prod")) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(account.Close)
	return &night{TB: t, account: account, dir: filepath.Join(t.TempDir(), "bundles"), flags: flags}
}

// script holds what happens right after the poll at each time since the start.
type script map[time.Duration]func()

func (n *night) change(change func()) func() {
	return func() { n.account.Change(func(*sim.World) { change() }) }
}

func (n *night) play(length time.Duration, steps script) {
	n.Helper()
	n.run(length, func(passed time.Duration) {
		if step := steps[passed]; step != nil {
			step()
		}
	})
}

func (n *night) run(length time.Duration, afterPoll func(passed time.Duration)) {
	n.Helper()
	ctx, stop := context.WithCancel(n.Context())
	defer stop()
	var passed time.Duration
	w := &watchCommand{clock: watch.Clock{Now: n.account.Now, After: func(d time.Duration) <-chan time.Time {
		afterPoll(passed)
		if passed += d; passed > length {
			stop()
			return nil
		}
		n.account.Advance(d)
		return time.After(0)
	}}}
	cmd := w.command()
	cmd.SetContext(ctx)
	cmd.SetOut(&n.out)
	cmd.SetErr(&n.said)
	err := cmd.ParseFlags(append([]string{"--cluster=prod", "--bundle-dir", n.dir, "-o=json", "--rate=1e6"},
		n.flags...))
	if err == nil {
		err = w.check(cmd)
	}
	if err == nil {
		err = w.run(cmd, n.account.Config())
	}
	if err != nil {
		n.Fatal(err)
	}
}

func (n *night) events() []watch.Event {
	n.Helper()
	var events []watch.Event
	for line := range strings.Lines(n.out.String()) {
		var event watch.Event
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			n.Fatalf("%v in %q", err, line)
		}
		events = append(events, event)
	}
	return events
}

// wantEvents takes each as "fault app disk-full".
func (n *night) wantEvents(want ...string) {
	n.Helper()
	var got []string
	for _, event := range n.events() {
		got = append(got, string(event.Event)+" "+event.Group+" "+event.Rule)
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		n.Fatalf("events (-want +got):\n%s\n%s\n%s", diff, n.out.String(), n.said.String())
	}
}

func (n *night) bundles() []string {
	paths, _ := filepath.Glob(filepath.Join(n.dir, "*.zip"))
	return paths
}

func (n *night) wantSaid(text string, times int) {
	n.Helper()
	if got := strings.Count(n.said.String(), text); got != times {
		n.Errorf("%q was said %d times, want %d:\n%s", text, got, times, n.said.String())
	}
}

// scripted returns an instance's ID for each time that it was sent the node script.
func (n *night) scripted() []string {
	var ids []string
	for _, call := range n.account.Calls() {
		if call.Action == "ssm:SendCommand" && strings.Contains(call.Input, "node script, page 1") {
			var sent struct{ InstanceIDs []string }
			if err := json.Unmarshal([]byte(call.Input), &sent); err != nil {
				n.Fatal(err)
			}
			ids = append(ids, sent.InstanceIDs...)
		}
	}
	slices.Sort(ids)
	return ids
}

// hasDiagnosed goes by a call that every diagnosis makes, and no poll.
func (n *night) hasDiagnosed() bool {
	readsSubnets := func(call sim.Call) bool { return call.Action == "ec2:DescribeSubnets" }
	return slices.ContainsFunc(n.account.Calls(), readsSubnets)
}

// get asks the server that --listen has started.
func (n *night) get(path string) (status int, body string) {
	n.Helper()
	response, err := http.Get(regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(n.said.String()) + path)
	if err != nil {
		n.Fatal(err)
	}
	defer response.Body.Close() //nolint:errcheck // it was only read
	text, err := io.ReadAll(response.Body)
	if err != nil {
		n.Fatal(err)
	}
	return response.StatusCode, string(text)
}

func (n *night) wantServed(path string, status int, texts ...string) {
	n.Helper()
	got, body := n.get(path)
	if got != status || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(body, text) }) {
		n.Errorf("%s answers %d, want %d and %q:\n%s", path, got, status, texts, body)
	}
}

// churn replaces a group's instances as Spot does. Each takes two polls to join, and is NotReady
// and then without a Node before EC2 shows its end.
type churn struct {
	group *sim.Group
	// life is in polls.
	life  int
	ages  map[*sim.Instance]int
	count int
}

func (c *churn) step(launch bool, boot sim.Boot) {
	for instance := range c.ages {
		c.ages[instance]++
		isHealthy := instance.Boot.KubeletError == ""
		switch age := c.ages[instance]; {
		case age == 2 && isHealthy:
			instance.Boot = sim.Boot{}
		case age == c.life-2 && isHealthy:
			instance.Boot = sim.Boot{PullError: "the node is shutting down"}
		case age == c.life-1 && isHealthy:
			instance.Boot = sim.Boot{NoKubelet: true}
		case age == c.life:
			instance.Terminate()
		case age == c.life+10:
			instance.Forget()
			delete(c.ages, instance)
		}
	}
	if launch {
		c.ages[c.group.LaunchNow(boot)] = 0
		c.count++
	}
}

var booting = sim.Boot{NoKubelet: true}
