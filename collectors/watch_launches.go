package collectors

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/watch"
)

// This file decides, from one poll of the watch command, whether a group cannot launch instances. v.started is the
// time of that poll.

// capacityErrorLifetime is how long a capacity error counts. Karpenter tries again after three minutes, so an
// error that lasts is repeated well within this time.
const capacityErrorLifetime = 10 * time.Minute

// outlastsRetry reports whether a launch has been failing for longer than it takes to try another zone or
// instance type.
func (v *viewBuilder) outlastsRetry(since time.Time) bool {
	retryTime := v.options.Grace / 10
	return v.started.Sub(since) >= retryTime
}

// shortage is the state of an Auto Scaling group that has too few instances.
type shortage struct {
	// since is when a poll first saw the shortage.
	since time.Time
	// failedAt is the time of the latest failed launch, if there is one.
	failedAt time.Time
	// isFailure is true if the shortage is not just a launch that is under way.
	isFailure bool
}

// checkScalingGroups marks the Auto Scaling groups that are full, and those that cannot launch. It takes the
// shortages of the previous poll, and returns those of this one. To save calls, it reads activities only for a
// group with a shortage, and only until they show a failure.
func (v *viewBuilder) checkScalingGroups(ctx context.Context, before map[string]shortage) map[string]shortage {
	var short []string
	for name, scaling := range v.scalingGroups {
		group := v.groupOfScalingGroup(name)
		isShort := isShortOfInstances(scaling)
		// An instance that is Away needs no node.
		noNodeIsMissing := len(group.In(watch.Usable))+len(group.In(watch.Away)) == len(group.Members)
		group.Full = !isShort && noNodeIsMissing
		if isShort && v.isWatched(group.GroupID) {
			short = append(short, name)
		}
	}
	var mu sync.Mutex
	shortages := mapParallel(short, func(name string) (_ shortage, keep bool) {
		state, wasShort := before[name]
		if !wasShort {
			state.since = v.started
		}
		if state.isFailure && v.target.isWholeCluster() {
			return state, true
		}
		activities, err := latestActivities(ctx, v.clusterReader, activityQuery{group: name})
		mu.Lock()
		defer mu.Unlock()
		v.scalingErr = cmp.Or(v.scalingErr, err)
		first, last := failedLaunches(activities)
		state.failedAt = last
		// If the shortage is new, a failure in the activities may be from an earlier one, so wait for one more poll.
		isFirstPoll := before == nil
		keepsFailing := !first.IsZero() && v.outlastsRetry(first)
		isBlocked := keepsFailing || isLaunchSuspended(v.scalingGroups[name])
		outlastsGrace := v.started.Sub(state.since) > v.options.Grace
		state.isFailure = outlastsGrace || (isBlocked && (wasShort || isFirstPoll))
		return state, true
	})
	for name, state := range shortages {
		group := v.groupOfScalingGroup(name)
		group.CannotLaunch = state.isFailure
		group.LaunchFailedAt = state.failedAt
	}
	return shortages
}

// isShortOfInstances reports whether a group is below its desired capacity. A Pending instance does not count,
// because its launch can still fail.
func isShortOfInstances(group *astypes.AutoScalingGroup) bool {
	// A capacity in vCPUs or memory cannot be compared with instances, so only an empty group counts as short.
	if group.DesiredCapacityType != nil && *group.DesiredCapacityType != "units" {
		return len(activeMembers(group)) == 0 && aws.ToInt32(group.DesiredCapacity) > 0
	}
	capacity := 0
	for _, member := range activeMembers(group) {
		if member.LifecycleState != astypes.LifecycleStatePending {
			weight, _ := strconv.Atoi(aws.ToString(member.WeightedCapacity))
			capacity += max(weight, 1)
		}
	}
	return capacity < int(aws.ToInt32(group.DesiredCapacity))
}

// failedLaunches returns the times of the first and the last failed launch since the latest successful one.
func failedLaunches(newestFirst []astypes.Activity) (first, last time.Time) {
	for _, activity := range lists.Convert(newestFirst, decode.Activity) {
		switch {
		case strings.HasPrefix(activity.Description, "Terminating"):
		case activity.Status == "Successful":
			return first, last
		case activity.Status == "Failed" || activity.Status == "Cancelled":
			first = activity.At
			last = latestTime(last, activity.At)
		}
	}
	return first, last
}

// checkPools marks the NodePools that cannot launch.
func (v *viewBuilder) checkPools() {
	if v.target.Instance != "" || v.target.ASG != "" {
		return
	}
	for _, pool := range v.pools {
		v.checkPool(pool)
	}
	for _, claim := range v.claims {
		v.checkClaim(claim)
	}
}

// checkPool looks at a NodePool's conditions, and at its capacity errors since its last launch.
func (v *viewBuilder) checkPool(pool decode.NodePool) {
	group := v.group(watch.NodePool, pool.Metadata.Name)
	for _, condition := range pool.Status.Conditions {
		isNotReady := condition.Type == "Ready" && condition.Status != "True"
		failsToRegister := condition.Type == "NodeRegistrationHealthy" && condition.Status == "False"
		if (isNotReady || failsToRegister) && v.outlastsRetry(condition.LastTransitionTime.Time) {
			group.CannotLaunch = true
		}
	}
	var lastLaunch time.Time
	for _, member := range group.Members {
		lastLaunch = latestTime(lastLaunch, member.LaunchedAt)
	}
	for _, event := range v.capacityErrors {
		isCurrent := event.At.After(lastLaunch) && v.started.Sub(event.At) < capacityErrorLifetime
		if isCurrent && isClaimOf(group.Name, event.Object) {
			v.noteFailedLaunch(group, event.At)
		}
	}
}

// checkClaim looks at a NodeClaim that has not launched yet.
func (v *viewBuilder) checkClaim(claim claimSummary) {
	if claim.pool == "" || claim.deleting || claim.launched.Status == "True" {
		return
	}
	group := v.group(watch.NodePool, claim.pool)
	// "AwaitingReconciliation" means that Karpenter has not tried yet.
	if claim.launched.Status != "" && claim.launched.Reason != "AwaitingReconciliation" {
		v.noteFailedLaunch(group, latestTime(claim.createdAt, claim.launched.Since))
	}
	if v.started.Sub(claim.createdAt) > v.options.Grace {
		group.CannotLaunch = true
	}
}

func (v *viewBuilder) noteFailedLaunch(group *watch.Group, at time.Time) {
	group.LaunchFailedAt = latestTime(group.LaunchFailedAt, at)
	if v.outlastsRetry(at) {
		group.CannotLaunch = true
	}
}
