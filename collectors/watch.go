package collectors

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// Watch waits for the group's next instance, and follows it until it is Ready, has outlasted the
// grace period, or is terminated. It reads the instance from time to time on the way, so that its
// logs outlive it. An instance that is still joining counts as the next one, and so does a launch
// that fails. Given an instance, Watch follows that one.
//
// Once ctx ends, it returns the latest that it has read, with a gap that says so.
func Watch(ctx context.Context, config aws.Config, target Target, options Options) (*evidence.Snapshot, error) {
	target, err := target.normal()
	if err != nil {
		return nil, err
	}
	if target.whole() {
		return nil, errors.New("--watch follows one group: pass --nodegroup, --asg, --nodepool or --instance")
	}
	options = options.withDefaults()
	home, err := connect(ctx, config, options)
	if err != nil {
		return nil, err
	}
	w := &watcher{session: home.session, options: options, since: time.Now()}
	opened, err := home.open(ctx, target)
	if err != nil {
		return nil, err
	}
	opened.sparesNodes = true
	if w.latest, err = opened.snapshot(ctx); err != nil {
		return nil, err
	}
	w.pin(opened)
	return w.watch(ctx), nil
}

type watcher struct {
	session *session
	options Options
	target  Target
	since   time.Time
	// latest is the group as the watch began, and later the last capture of its instance.
	latest *evidence.Snapshot
}

func onlyGroup(snapshot *evidence.Snapshot) *evidence.Group { return &snapshot.Clusters[0].Groups[0] }

// pin replaces a prefix, or a name of unknown kind, by what it stood for, lest a new group make it ambiguous.
func (w *watcher) pin(opened *reading) {
	g := opened.groups[0]
	w.target = Target{Cluster: opened.cluster.Name}
	switch {
	case g.only != nil:
		w.target.Instance = aws.ToString(g.only.InstanceId)
	case g.managed:
		w.target.Nodegroup = g.Name
	case g.pool:
		w.target.NodePool = g.Name
	default:
		w.target.ASG = g.ScalingGroup
	}
}

func (w *watcher) watch(ctx context.Context) *evidence.Snapshot {
	if w.target.Instance == "" {
		id, launchFailed := w.awaitLaunch(ctx)
		if launchFailed && w.capture(ctx) {
			return w.latest
		}
		if id == "" {
			return w.unfinished("it ended before the group launched an instance")
		}
		w.target = Target{Cluster: w.target.Cluster, Instance: id}
	}
	w.options.say("Following %s", w.target.Instance)
	for captured := time.Now(); ctx.Err() == nil; _ = sleep(ctx, w.options.pace.watch) {
		g := w.glance(ctx)
		if g == nil || len(g.Instances.Value) == 0 {
			continue
		}
		instance := &g.Instances.Value[0]
		ready := instance.Node.Value != nil && instance.Node.Value.IsReady()
		settled := ready || instance.Gone() || !instance.LaunchedAt.IsZero() && time.Since(instance.LaunchedAt) > w.options.Grace
		if settled || time.Since(captured) >= w.options.pace.capture {
			captured = time.Now()
			if w.capture(ctx) && settled {
				return w.latest
			}
		}
	}
	return w.unfinished("it ended while " + w.target.Instance + " was still joining")
}

// awaitLaunch returns the next instance, or that a launch has failed, or neither once ctx ends.
func (w *watcher) awaitLaunch(ctx context.Context) (id string, launchFailed bool) {
	old := map[string]bool{}
	for _, instance := range onlyGroup(w.latest).Instances.Value {
		old[instance.ID] = instance.Gone() || instance.Node.Value != nil && instance.Node.Value.IsReady()
	}
	w.options.say("Waiting for the next instance of %s", onlyGroup(w.latest).Name)
	for ; ctx.Err() == nil; _ = sleep(ctx, w.options.pace.watch) {
		g := w.glance(ctx)
		if g == nil {
			continue
		}
		for _, instance := range g.Instances.Value {
			if !old[instance.ID] && instance.LaunchedAt.After(w.since.Add(-w.options.Grace)) && (!instance.Gone() || instance.LaunchedAt.After(w.since)) {
				return instance.ID, false
			}
		}
		if slices.ContainsFunc(g.Activities.Value, func(a evidence.Activity) bool {
			return a.At.After(w.since) && (a.Status == "Failed" || a.Status == "Cancelled")
		}) || slices.ContainsFunc(g.Conditions, func(c evidence.Condition) bool {
			return c.Type == "Launched" && c.Status != "True" && c.Reason != "AwaitingReconciliation" && c.Since.After(w.since)
		}) {
			return "", true
		}
	}
	return "", false
}

// glance reads only the target's instances, Nodes and activities. It returns nil where it cannot,
// as for a group that is being replaced, and the watch goes on.
func (w *watcher) glance(ctx context.Context) *group {
	r, err := w.session.afresh().open(ctx, w.target)
	if err != nil {
		return nil
	}
	defer r.kube.close()
	if readSources(ctx, r, glanceSources) != nil {
		return nil
	}
	return r.groups[0]
}

var glanceSources = []*source{groupSource, activitySource, launchedSource, instanceSource, nodeListSource, nodeSource}

// capture replaces the latest snapshot. What was read of a live instance stays once it is gone.
func (w *watcher) capture(ctx context.Context) bool {
	r, err := w.session.afresh().open(ctx, w.target)
	if err != nil {
		return false
	}
	snapshot, err := r.snapshot(ctx)
	if err != nil || ctx.Err() != nil {
		return false
	}
	now := onlyGroup(snapshot)
	for i := range now.Instances.Value {
		instance := &now.Instances.Value[i]
		for _, earlier := range onlyGroup(w.latest).Instances.Value {
			if earlier.ID == instance.ID && instance.Machine == nil && (earlier.Machine != nil || instance.Gone()) {
				inherit(instance, earlier)
				snapshot.Redactions = append(snapshot.Redactions, lists.Keep(w.latest.Redactions, func(r evidence.Redaction) bool {
					return !slices.ContainsFunc(snapshot.Redactions, func(fresh evidence.Redaction) bool { return fresh.Source == r.Source })
				})...)
			}
		}
		if instance.Machine != nil {
			now.Gaps = lists.Keep(now.Gaps, func(gap evidence.Gap) bool { return gap.Reason != errNotRunning.Error() })
		}
	}
	w.latest = snapshot
	return true
}

func inherit(instance *evidence.Instance, earlier evidence.Instance) {
	if earlier.Machine != nil {
		machine := *earlier.Machine
		machine.Clock = time.Time{} // beside a later snapshot's time, it would look slow
		instance.Machine = &machine
	}
	if earlier.UserData.Known {
		instance.UserData = earlier.UserData
	}
	instance.Logs = append(lists.Keep(earlier.Logs, func(old evidence.Log) bool {
		return !slices.ContainsFunc(instance.Logs, func(fresh evidence.Log) bool { return fresh.Source == old.Source })
	}), instance.Logs...)
}

func (w *watcher) unfinished(reason string) *evidence.Snapshot {
	g := onlyGroup(w.latest)
	g.Gaps = append(g.Gaps, evidence.Gap{Source: "the watch", Reason: reason, Essential: true})
	return w.latest
}
