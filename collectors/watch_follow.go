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

// This file is "diagnose --watch", which follows the next instance of one group until it joins or fails. A cheap
// poll gives a view: the state of each member, which is an instance of the group. A capture is a full read, with
// logs. A node is usable if it is Ready and has no startup taint, and an instance is Away if it needs no node.

// Watch waits for the group's next instance, and follows it until its node is Ready, the grace period is over,
// or it is terminated. On the way it reads the instance from time to time, so that its logs are saved even if
// it is terminated.
//
// An instance that is already joining counts as the next one, and so does a launch that fails. If the target
// is an instance, Watch follows that one. Watch also ends when all instances that had no usable node have one.
//
// If ctx ends, Watch takes a few seconds to read the target once more, and notes in the snapshot that it did
// not finish.
func Watch(ctx context.Context, config aws.Config, target Target, options Options) (*evidence.Snapshot, error) {
	target, err := target.normalized()
	if err != nil {
		return nil, err
	}
	if target.isWholeCluster() {
		return nil, errors.New("--watch follows one group: pass --nodegroup, --asg, --nodepool or --instance")
	}
	options = options.withDefaults()
	region, err := connect(ctx, config, options)
	if err != nil {
		return nil, err
	}
	reader, err := region.openCluster(ctx, target)
	if err != nil {
		return nil, err
	}
	reader.skipNodeScript = true
	firstSnapshot, err := reader.readSnapshot(ctx)
	if err != nil {
		return nil, err
	}
	follower := &follower{
		observer:  newObserver(reader, exactTarget(reader.cluster.Name, reader.groups[0])),
		options:   options,
		troubles:  watch.Troubles{Say: func(message string) { options.progress("%s", message) }},
		startedAt: reader.started,
		hadNoNode: map[string]bool{},
		ignored:   map[string]bool{},
		latest:    firstSnapshot,
	}
	defer follower.observer.Close()
	follower.begin()
	watch.Loop(ctx, watch.Clock{}, options.timing.watch, follower.observer.Look, func(view watch.View) watch.Next {
		return follower.handleView(ctx, view)
	})
	if !follower.finished {
		follower.finishEarly(ctx)
	}
	return follower.latest, nil
}

// follower is the state of one call of Watch.
type follower struct {
	observer  *Observer
	options   Options
	troubles  watch.Troubles
	startedAt time.Time
	// hadNoNode holds the instances that had no usable node when the watch began.
	hadNoNode map[string]bool
	// ignored holds the instances that had already joined or been terminated when the watch began.
	ignored map[string]bool
	// followedID is empty until the next instance is known.
	followedID string
	capturedAt time.Time
	// latest is the snapshot that Watch would return if it ended now.
	latest   *evidence.Snapshot
	finished bool

	// progress is the last progress message, and progressAt is when it was shown.
	progress   string
	progressAt time.Time
}

func onlyGroup(snapshot *evidence.Snapshot) *evidence.Group { return &snapshot.Clusters[0].Groups[0] }

// exactTarget returns the target for a group that was found. The user may have typed a prefix, which a new
// group could make ambiguous.
func exactTarget(cluster string, group *groupState) Target {
	target := Target{Cluster: cluster}
	switch {
	case group.namedInstance != nil:
		target.Instance = aws.ToString(group.namedInstance.InstanceId)
	case group.isManaged:
		target.Nodegroup = group.Name
	case group.isNodePool:
		target.NodePool = group.Name
	default:
		target.ASG = group.ScalingGroup
	}
	return target
}

// begin notes which instances the group already has.
func (f *follower) begin() {
	if id := f.observer.target.Instance; id != "" {
		f.follow(id)
		return
	}
	for _, instance := range onlyGroup(f.latest).Instances.Value {
		f.ignored[instance.ID] = instance.Gone() || isUsable(instance.Node.Value)
		if !f.ignored[instance.ID] && instance.Node.Known {
			f.hadNoNode[instance.ID] = true
		}
	}
	f.options.progress("Waiting for the next instance of %s", onlyGroup(f.latest).Name)
}

func (f *follower) follow(id string) {
	f.followedID = id
	f.capturedAt = f.options.now()
	f.options.progress("Following %s", id)
}

// handleView acts on the result of one poll, and says whether to poll again.
func (f *follower) handleView(ctx context.Context, view watch.View) watch.Next {
	f.troubles.Note(view)
	if len(view.Groups) == 0 {
		return watch.Wait // The group may be in the middle of being replaced.
	}
	group := view.Groups[0]
	f.showProgress(group, view.At)
	if f.followedID == "" {
		if i := slices.IndexFunc(group.Members, f.isNext); i >= 0 {
			f.follow(group.Members[i].ID)
		}
	}
	launchFailed := f.followedID == "" && group.LaunchFailedAt.After(f.startedAt)
	switch {
	case f.hasRecovered(group), launchFailed:
		f.finished = f.capture(ctx, f.observer.target, routineCapture)
	case f.followedID != "":
		f.checkFollowed(ctx, group, view.At)
	}
	if f.finished {
		return watch.Stop
	}
	return watch.Wait
}

// isNext reports whether an instance can be the next one: it is new, or young enough to be still joining.
func (f *follower) isNext(member watch.Member) bool {
	isYoung := member.LaunchedAt.After(f.startedAt.Add(-f.options.Grace))
	leftBeforeWatch := member.State == watch.Away && !member.LaunchedAt.After(f.startedAt)
	return isYoung && !leftBeforeWatch && !f.ignored[member.ID]
}

// hasRecovered reports whether an instance that had no node now has one, and no other instance is still without.
func (f *follower) hasRecovered(group watch.Group) bool {
	usable := group.In(watch.Usable)
	recovered := slices.ContainsFunc(usable, func(m watch.Member) bool { return f.hadNoNode[m.ID] })
	return recovered && len(usable)+len(group.In(watch.Away)) == len(group.Members)
}

// checkFollowed reads the followed instance in full from time to time, and a last time when it has joined or failed.
func (f *follower) checkFollowed(ctx context.Context, group watch.Group, now time.Time) {
	member := watch.Member{State: watch.Away}
	if i := slices.IndexFunc(group.Members, f.isFollowed); i >= 0 {
		member = group.Members[i]
	}
	// The group has recovered only once the others that were on their way have joined too.
	waiting := lists.Keep(group.In(watch.Joining), func(m watch.Member) bool { return f.hadNoNode[m.ID] })
	if member.State == watch.Usable && len(waiting) > 0 {
		f.follow(waiting[0].ID)
		return
	}
	isInGrace := now.Sub(member.LaunchedAt) <= f.options.Grace
	mayStillJoin := member.State == watch.Joining || (member.State == watch.Unknown && isInGrace)
	if !mayStillJoin || now.Sub(f.capturedAt) >= f.options.timing.capture {
		f.capturedAt = now
		f.finished = f.capture(ctx, f.currentTarget(), routineCapture) && !mayStillJoin
	}
}

// currentTarget returns the followed instance, or the group if no instance is followed yet.
func (f *follower) currentTarget() Target {
	if f.followedID == "" {
		return f.observer.target
	}
	return Target{Cluster: f.observer.target.Cluster, Instance: f.followedID}
}

func (f *follower) isFollowed(member watch.Member) bool { return member.ID == f.followedID }

// showProgress shows the counts when they change, and otherwise once a minute.
func (f *follower) showProgress(group watch.Group, now time.Time) {
	inService := len(group.Members) - len(group.In(watch.Away))
	progress := fmt.Sprintf("%d of %d instances have a usable node", len(group.In(watch.Usable)), inService)
	if len(group.In(watch.Unknown)) > 0 {
		progress = fmt.Sprintf("the nodes of %d instances cannot be read", inService)
	}
	if progress != f.progress || now.Sub(f.progressAt) >= time.Minute {
		f.progress = progress
		f.progressAt = now
		f.options.progress("After %s, %s.", now.Sub(f.startedAt).Round(time.Second), progress)
	}
}

type captureKind int

const (
	// routineCapture runs the node script. Its result is dropped if the watch ends during the read.
	routineCapture captureKind = iota
	// lastCapture must be quick, so it runs nothing on nodes. Even a partial result is kept.
	lastCapture
)

// capture reads the target in full, and reports whether that gave a new latest snapshot.
func (f *follower) capture(ctx context.Context, target Target, kind captureKind) bool {
	reader, err := f.observer.session.newRegionReader().openCluster(ctx, target)
	if err != nil {
		return false
	}
	reader.skipNodeScript = kind == lastCapture
	snapshot, err := reader.readSnapshot(ctx)
	if err != nil || !onlyGroup(snapshot).Instances.Known {
		return false
	}
	if ctx.Err() != nil && kind == routineCapture {
		return false
	}
	keepEarlierLogs(snapshot, f.latest)
	f.latest = snapshot
	return true
}

// keepEarlierLogs copies into a new snapshot what the earlier one had read from instances that can no longer be read.
func keepEarlierLogs(snapshot, earlier *evidence.Snapshot) {
	group := onlyGroup(snapshot)
	for i := range group.Instances.Value {
		instance := &group.Instances.Value[i]
		for _, before := range onlyGroup(earlier).Instances.Value {
			// Machine is set only if the node script ran.
			hadMore := before.Machine != nil || instance.Gone()
			if before.ID == instance.ID && instance.Machine == nil && hadMore {
				copyEarlierEvidence(instance, before)
				copyEarlierRedactions(snapshot, earlier)
			}
		}
		if instance.Machine != nil {
			group.Gaps = lists.Keep(group.Gaps, func(gap evidence.Gap) bool { return !isSkippedScriptGap(gap) })
		}
	}
}

// isSkippedScriptGap reports whether a note about unread logs only says that the node script was not run this time.
func isSkippedScriptGap(gap evidence.Gap) bool {
	return gap.Reason == errNotRunning.Error() || gap.Reason == errScriptSkipped.Error()
}

func copyEarlierRedactions(snapshot, earlier *evidence.Snapshot) {
	isLost := func(old evidence.Redaction) bool {
		hasSameSource := func(redaction evidence.Redaction) bool { return redaction.Source == old.Source }
		return !slices.ContainsFunc(snapshot.Redactions, hasSameSource)
	}
	snapshot.Redactions = append(snapshot.Redactions, lists.Keep(earlier.Redactions, isLost)...)
}

func copyEarlierEvidence(instance *evidence.Instance, earlier evidence.Instance) {
	if earlier.Machine != nil {
		machine := *earlier.Machine
		machine.Clock = time.Time{} // Beside the later snapshot's time, the node's clock would look slow.
		instance.Machine = &machine
	}
	if earlier.UserData.Known {
		instance.UserData = earlier.UserData
	}
	notReadAgain := lists.Keep(earlier.Logs, func(old evidence.Log) bool {
		return !slices.ContainsFunc(instance.Logs, func(log evidence.Log) bool { return log.Source == old.Source })
	})
	instance.Logs = append(notReadAgain, instance.Logs...)
}

// finishEarly ends a watch that was cut short. It reads the target once more, and makes the verdict
// inconclusive unless the instance has joined by now.
func (f *follower) finishEarly(ended context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ended), f.options.timing.call/2)
	defer cancel()
	reason := "the watch ended before the group launched an instance"
	if f.followedID != "" {
		reason = "the watch ended while " + f.followedID + " was still joining"
	}
	target := f.currentTarget()
	hasJoined := false
	if view := f.observer.Look(ctx); len(view.Groups) > 0 {
		group := view.Groups[0]
		hasJoined = slices.ContainsFunc(group.In(watch.Usable), f.isFollowed)
		if f.hasRecovered(group) {
			target = f.observer.target
			hasJoined = true
		}
	}
	if !f.capture(ctx, target, lastCapture) {
		reason += ". A last read failed, so the report shows the state at " + f.latest.TakenAt.Format(time.RFC3339)
	} else if hasJoined {
		return
	}
	g := onlyGroup(f.latest)
	g.Gaps = append(g.Gaps, evidence.Gap{Source: "result of --watch", Reason: reason, Essential: true})
}
