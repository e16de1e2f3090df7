package collectors

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/watch"
)

// Watch waits for the group's next instance, and follows it until it is Ready, has outlasted the
// grace period, or is terminated. It reads the instance from time to time on the way, so that its
// logs outlive it. An instance that is still joining counts as the next one, and so does a launch
// that fails. Given an instance, Watch follows that one. It also ends when the instances that had
// no usable Node have recovered.
//
// Once ctx ends, it takes a few seconds to read the target once more, and adds a gap that says that
// it did not finish.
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
	opened, err := home.open(ctx, target)
	if err != nil {
		return nil, err
	}
	opened.sparesNodes = true
	f := &follower{options: options, since: opened.started, lacking: map[string]bool{}, troubles: watch.Troubles{
		Say: func(message string) { options.say("%s", message) },
	}}
	if f.latest, err = opened.snapshot(ctx); err != nil {
		return nil, err
	}
	f.observer = newObserver(opened, pinned(opened))
	defer f.observer.Close()
	f.begin()
	watch.Loop(ctx, watch.Clock{}, options.pace.watch, f.observer.Look, func(view watch.View) watch.Next {
		return f.act(ctx, view)
	})
	if !f.finished {
		f.lookLast(ctx)
	}
	return f.latest, nil
}

// follower is the state of one Watch.
type follower struct {
	observer *Observer
	options  Options
	troubles watch.Troubles
	since    time.Time
	// lacking holds the instances that had no Ready Node when the watch began, and old those that are not the next.
	lacking, old map[string]bool
	// followed is empty until the next instance is known.
	followed   string
	capturedAt time.Time
	// latest is the group as the watch began, and later the last capture.
	latest   *evidence.Snapshot
	finished bool

	progress   string
	progressAt time.Time
}

func onlyGroup(snapshot *evidence.Snapshot) *evidence.Group { return &snapshot.Clusters[0].Groups[0] }

// pinned replaces a prefix, or a name of unknown kind, by what it stood for, lest a new group make it ambiguous.
func pinned(opened *reading) Target {
	g := opened.groups[0]
	target := Target{Cluster: opened.cluster.Name}
	switch {
	case g.only != nil:
		target.Instance = aws.ToString(g.only.InstanceId)
	case g.managed:
		target.Nodegroup = g.Name
	case g.pool:
		target.NodePool = g.Name
	default:
		target.ASG = g.ScalingGroup
	}
	return target
}

func (f *follower) begin() {
	if id := f.observer.target.Instance; id != "" {
		f.follow(id)
		return
	}
	f.old = map[string]bool{}
	for _, instance := range onlyGroup(f.latest).Instances.Value {
		isReady := instance.Node.Value != nil && instance.Node.Value.IsReady()
		f.old[instance.ID] = instance.Gone() || (isReady && isUsable(instance.Node.Value, claim{}))
		if !f.old[instance.ID] && instance.Node.Known {
			f.lacking[instance.ID] = true
		}
	}
	f.options.say("Waiting for the next instance of %s", onlyGroup(f.latest).Name)
}

func (f *follower) follow(id string) {
	f.followed = id
	f.capturedAt = f.options.now()
	f.options.say("Following %s", id)
}

func (f *follower) act(ctx context.Context, view watch.View) watch.Next {
	f.troubles.Note(view)
	if len(view.Groups) == 0 {
		return watch.Wait // as for a group that is being replaced
	}
	g := view.Groups[0]
	f.showProgress(g, view.At)
	if f.followed == "" {
		if i := slices.IndexFunc(g.Members, f.isNext); i >= 0 {
			f.follow(g.Members[i].ID)
		}
	}
	launchFailed := f.followed == "" && g.LaunchFailedAt.After(f.since)
	switch {
	case f.hasRecovered(g), launchFailed:
		f.finished = f.capture(ctx, f.observer.target, false)
	case f.followed != "":
		f.checkFollowed(ctx, g, view.At)
	}
	if f.finished {
		return watch.Stop
	}
	return watch.Wait
}

func (f *follower) isNext(m watch.Member) bool {
	isYoung := m.LaunchedAt.After(f.since.Add(-f.options.Grace))
	return !f.old[m.ID] && isYoung && (m.State != watch.Away || m.LaunchedAt.After(f.since))
}

// hasRecovered says whether an instance that lacked a Node has one, and no other still lacks one.
func (f *follower) hasRecovered(g watch.Group) bool {
	usable := g.In(watch.Usable)
	recovered := slices.ContainsFunc(usable, func(m watch.Member) bool { return f.lacking[m.ID] })
	return recovered && len(usable)+len(g.In(watch.Away)) == len(g.Members)
}

func (f *follower) checkFollowed(ctx context.Context, g watch.Group, now time.Time) {
	m := watch.Member{State: watch.Away}
	if i := slices.IndexFunc(g.Members, func(m watch.Member) bool { return m.ID == f.followed }); i >= 0 {
		m = g.Members[i]
	}
	// The group has recovered only once the others that were on their way have joined too.
	waiting := lists.Keep(g.In(watch.Joining), func(m watch.Member) bool { return f.lacking[m.ID] })
	if m.State == watch.Usable && len(waiting) > 0 {
		f.follow(waiting[0].ID)
		return
	}
	mayStillJoin := m.State == watch.Joining || (m.State == watch.Unknown && now.Sub(m.LaunchedAt) <= f.options.Grace)
	if !mayStillJoin || now.Sub(f.capturedAt) >= f.options.pace.capture {
		f.capturedAt = now
		f.finished = f.capture(ctx, f.subject(), false) && !mayStillJoin
	}
}

// subject is the followed instance, or else the group.
func (f *follower) subject() Target {
	if f.followed == "" {
		return f.observer.target
	}
	return Target{Cluster: f.observer.target.Cluster, Instance: f.followed}
}

// showProgress speaks when the counts change, and otherwise once a minute.
func (f *follower) showProgress(g watch.Group, now time.Time) {
	inService := len(g.Members) - len(g.In(watch.Away))
	progress := fmt.Sprintf("%d of %d instances have a usable Node", len(g.In(watch.Usable)), inService)
	if len(g.In(watch.Unknown)) > 0 {
		progress = fmt.Sprintf("the Nodes of %d instances cannot be read", inService)
	}
	if progress != f.progress || now.Sub(f.progressAt) >= time.Minute {
		f.progress = progress
		f.progressAt = now
		f.options.say("After %s, %s.", now.Sub(f.since).Round(time.Second), progress)
	}
}

// capture replaces the latest snapshot. What was read of a live instance stays once it is gone.
func (f *follower) capture(ctx context.Context, target Target, sparesNodes bool) bool {
	r, err := f.observer.session.afresh().open(ctx, target)
	if err != nil {
		return false
	}
	r.sparesNodes = sparesNodes
	snapshot, err := r.snapshot(ctx)
	if err != nil {
		return false
	}
	now := onlyGroup(snapshot)
	// Only the last look has no later one to leave the work to.
	if !now.Instances.Known || (ctx.Err() != nil && !sparesNodes) {
		return false
	}
	for i := range now.Instances.Value {
		instance := &now.Instances.Value[i]
		for _, earlier := range onlyGroup(f.latest).Instances.Value {
			if earlier.ID == instance.ID && instance.Machine == nil && (earlier.Machine != nil || instance.Gone()) {
				inherit(instance, earlier)
				inheritRedactions(snapshot, f.latest)
			}
		}
		if instance.Machine != nil {
			now.Gaps = lists.Keep(now.Gaps, func(gap evidence.Gap) bool {
				return gap.Reason != errNotRunning.Error() && gap.Reason != errSpared.Error()
			})
		}
	}
	f.latest = snapshot
	return true
}

func inheritRedactions(snapshot, earlier *evidence.Snapshot) {
	isLost := func(old evidence.Redaction) bool {
		return !slices.ContainsFunc(snapshot.Redactions, func(r evidence.Redaction) bool { return r.Source == old.Source })
	}
	snapshot.Redactions = append(snapshot.Redactions, lists.Keep(earlier.Redactions, isLost)...)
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

// lookLast ends a watch that was cut short on the state as it is now, or says how old its state is.
func (f *follower) lookLast(ended context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ended), f.options.pace.call/2)
	defer cancel()
	reason := "it ended before the group launched an instance"
	if f.followed != "" {
		reason = "it ended while " + f.followed + " was still joining"
	}
	target := f.subject()
	settled := false
	if view := f.observer.Look(ctx); len(view.Groups) > 0 {
		g := view.Groups[0]
		settled = slices.ContainsFunc(g.In(watch.Usable), func(m watch.Member) bool { return m.ID == f.followed })
		if f.hasRecovered(g) {
			target = f.observer.target
			settled = true
		}
	}
	if !f.capture(ctx, target, true) {
		reason += ", and the report shows the state at " + f.latest.TakenAt.Format(time.RFC3339) +
			", because a last read failed"
	} else if settled {
		return
	}
	g := onlyGroup(f.latest)
	g.Gaps = append(g.Gaps, evidence.Gap{Source: "the watch", Reason: reason, Essential: true})
}
