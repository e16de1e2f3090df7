package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file diagnoses one group, and runs the node script only for a failure that has not been seen before.

const (
	// sampleSize is how many instances have their logs read in one diagnosis.
	sampleSize = 3
	// captureLimit is the same as the default timeout of the diagnose command.
	captureLimit = 2 * time.Minute
	// drainLimit is how long a diagnosis may go on after the watcher is stopped. It should finish, because the
	// script never runs twice on an instance. Kubernetes gives a pod 30 seconds to stop.
	drainLimit = 20 * time.Second

	// neverJoined is the rule of an alert for which the diagnosis found no cause.
	neverJoined        = "instance-never-joined"
	neverJoinedSummary = "An instance has no Ready node after the grace period, and no cause was found."
)

var errNoNodes = errors.New("the group is not meant to hold nodes")

// runDiagnosis does a job, and schedules the group's next one.
func (w *Watcher) runDiagnosis(caller context.Context, job diagnosisJob) {
	// ctx ends drainLimit later than the caller's context.
	ctx, cancel := context.WithCancel(context.WithoutCancel(caller))
	defer cancel()
	stopWaiting := context.AfterFunc(caller, func() { time.AfterFunc(drainLimit, cancel) })
	defer stopWaiting()
	err := w.diagnose(ctx, job)

	w.mu.Lock()
	defer w.mu.Unlock()
	now := w.config.Clock.Time()
	schedule := job.schedule
	schedule.failure = ""
	schedule.holdsNoNodes = errors.Is(err, errNoNodes)
	switch {
	case schedule.holdsNoNodes:
		schedule.postpone(now.Add(maxDiagnosisWait))
	case err != nil:
		schedule.failure = fmt.Sprintf("The group %s could not be diagnosed, and will be tried again: %s.",
			job.group.Name, err)
		schedule.postpone(now.Add(w.config.Interval))
	default:
		schedule.recordDiagnosis(job, now)
	}
}

// diagnose first reads the group without running anything on it. It reads it again, with the node script, only
// if an instance's failure matches no open alert.
func (w *Watcher) diagnose(ctx context.Context, job diagnosisJob) error {
	group := job.group
	request := Request{Group: group.GroupID, Sample: w.sampleOf(job.members)}
	snapshot, err := w.capture(ctx, request, job)
	if err != nil {
		return err
	}
	causes := w.config.Judge.Causes(snapshot)
	members := w.addToMatchingAlerts(group.GroupID, stillFailing(job.members, snapshot, causes), causes)
	signatures := signaturesOf(members, causes)
	if len(members) > 0 {
		request.Sample = w.sampleOf(members)
		request.Scripted = w.reserveForScript(request.Sample)
		// If the instances were terminated in the meantime, the first snapshot is all that is left of them.
		withScript, err := w.capture(ctx, request, job)
		if err == nil && holdsAny(withScript, request.Sample) {
			snapshot = withScript
			causes = w.config.Judge.Causes(snapshot)
			members = stillFailing(members, snapshot, causes)
		}
	}
	noCause := Cause{Rule: neverJoined, Fingerprint: digest(w.state().Cluster, group.key(), neverJoined)}
	faults := groupByCause(members, request.Sample, causes, noCause)
	if cause, found := launchCause(group, causes); found && group.CannotLaunch {
		faults = append(faults, &fault{Cause: cause, isLaunchFailure: true})
	}
	w.openAlerts(group, faults, signatures, snapshot)
	return nil
}

// capture reads the group in full. It returns an error if the snapshot does not show enough to do the job.
func (w *Watcher) capture(ctx context.Context, request Request, job diagnosisJob) (*evidence.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, captureLimit)
	defer cancel()
	snapshot, err := w.config.Source.Capture(ctx, request)
	if err != nil {
		return nil, err
	}
	cluster := snapshot.Clusters[0]
	// With no group in the snapshot, either an essential read failed, or the group does not run nodes.
	if len(cluster.Groups) == 0 {
		for _, gap := range cluster.Gaps {
			if gap.Essential {
				return nil, errors.New(gap.Source + ": " + gap.Reason)
			}
		}
		return nil, errNoNodes
	}
	if len(request.Sample) == 0 {
		return snapshot, nil
	}
	// If the poll could read the nodes, the snapshot must have them too.
	needsNodes := slices.ContainsFunc(job.members, func(member Member) bool { return member.State == Failing })
	hasUnreadNode := func(instance evidence.Instance) bool { return !instance.Gone() && !instance.Node.Known }
	instances, known := cluster.Groups[0].Instances.Get()
	if !known || (needsNodes && slices.ContainsFunc(instances, hasUnreadNode)) {
		return nil, errors.New("its instances or their nodes could not be read")
	}
	return snapshot, nil
}

func instancesIn(snapshot *evidence.Snapshot) []evidence.Instance {
	return snapshot.Clusters[0].Groups[0].Instances.Value
}

// holdsAny reports whether one of the instances is in the snapshot, and is not terminated.
func holdsAny(snapshot *evidence.Snapshot, ids []string) bool {
	return slices.ContainsFunc(instancesIn(snapshot), func(i evidence.Instance) bool {
		return !i.Gone() && slices.Contains(ids, i.ID)
	})
}

// sampleOf chooses the instances whose logs are read. It first takes one for each kind of launch settings. It
// prefers instances on which the script has not run yet, and then the newest, which will exist the longest.
func (w *Watcher) sampleOf(members []Member) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	scripted := w.state().Scripted
	members = slices.Clone(members)
	slices.SortStableFunc(members, func(a, b Member) int {
		// The time is zero, and so sorts first, for an instance on which the script has never run.
		return cmp.Or(scripted[a.ID].Compare(scripted[b.ID]), b.LaunchedAt.Compare(a.LaunchedAt))
	})
	var firstWithSettings, rest []Member
	seen := map[string]bool{}
	for _, member := range members {
		if seen[member.LaunchSettings] {
			rest = append(rest, member)
		} else {
			firstWithSettings = append(firstWithSettings, member)
		}
		seen[member.LaunchSettings] = true
	}
	ordered := slices.Concat(firstWithSettings, rest)
	return idsOf(ordered[:min(len(ordered), sampleSize)])
}

// reserveForScript returns those of the instances on which the script has never run. It saves them in the
// state file first, so that the script does not run twice even after a crash.
func (w *Watcher) reserveForScript(ids []string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	scripted := w.state().Scripted
	ids = lists.Keep(ids, func(id string) bool { return scripted[id].IsZero() })
	for _, id := range ids {
		scripted[id] = w.config.Clock.Time()
	}
	w.flush()
	return ids
}
