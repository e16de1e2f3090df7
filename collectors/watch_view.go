package collectors

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/watch"
)

// capacityErrorStands is well above the three minutes after which Karpenter tries an offering again.
const capacityErrorStands = 10 * time.Minute

// viewer sorts one poll's instances into groups.
type viewer struct {
	*poll
	groups map[watch.GroupID]*watch.Group
	// claimOf is by instance.
	claimOf map[string]claim
	// excusedBefore is the last poll's, and excusedAt this one's, so that instances that are gone drop out.
	excusedBefore, excusedAt map[string]time.Time
}

func (o *Observer) groupsOf(ctx context.Context, p *poll) []watch.Group {
	v := &viewer{
		poll: p, groups: map[watch.GroupID]*watch.Group{}, claimOf: map[string]claim{},
		excusedBefore: o.excusedAt, excusedAt: map[string]time.Time{},
	}
	for _, c := range p.claims {
		v.claimOf[c.instance] = c
	}
	v.addInstances()
	o.excusedAt = v.excusedAt
	if p.scalingErr == nil {
		o.shortages = v.checkScalingGroups(ctx, o.shortages)
	}
	v.checkPools()

	var groups []watch.Group
	for _, g := range v.groups {
		if v.wants(g.GroupID) {
			groups = append(groups, *g)
		}
	}
	slices.SortFunc(groups, func(a, b watch.Group) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
	return groups
}

func (v *viewer) wants(id watch.GroupID) bool {
	switch t := v.target; {
	case t.Nodegroup != "":
		return id == watch.GroupID{Kind: watch.Nodegroup, Name: t.Nodegroup}
	case t.NodePool != "":
		return id == watch.GroupID{Kind: watch.NodePool, Name: t.NodePool}
	}
	return true
}

func (v *viewer) group(kind watch.Kind, name string) *watch.Group {
	id := watch.GroupID{Kind: kind, Name: name}
	if v.groups[id] == nil {
		v.groups[id] = &watch.Group{GroupID: id}
	}
	return v.groups[id]
}

func (v *viewer) scalingGroup(name, nodegroup string) *watch.Group {
	if scaling := v.scaling[name]; scaling != nil {
		nodegroup = scalingTag(scaling, tagNodegroup)
	}
	if nodegroup != "" {
		return v.group(watch.Nodegroup, nodegroup)
	}
	return v.group(watch.ScalingGroup, name)
}

func (v *viewer) addInstances() {
	// unseen holds the members of Auto Scaling groups that EC2 has yet to show.
	unseen := map[string]*watch.Group{}
	for name, scaling := range v.scaling {
		g := v.scalingGroup(name, "")
		for _, member := range members(scaling) {
			unseen[aws.ToString(member.InstanceId)] = g
		}
	}
	for _, in := range v.instances {
		id := aws.ToString(in.InstanceId)
		scalingName := decode.Tag(in.Tags, tagScalingGroup)
		g := unseen[id]
		inService := true
		delete(unseen, id)
		switch pool := cmp.Or(poolOf(in), v.claimOf[id].pool); {
		case v.target.Instance != "":
			g = v.group("", id)
		case g != nil:
		case scalingName != "":
			g = v.scalingGroup(scalingName, decode.Tag(in.Tags, tagNodegroup))
			inService = v.scalingErr != nil
		case pool != "":
			g = v.group(watch.NodePool, pool)
			inService = !v.claimOf[id].deleting
		default:
			continue
		}
		g.Members = append(g.Members, v.member(in, inService))
	}
	for _, id := range lists.SortedKeys(unseen) {
		launchedAt := v.started
		if node := v.nodes[id]; node != nil {
			launchedAt = node.Evidence().CreatedAt
		}
		unseen[id].Members = append(unseen[id].Members,
			v.member(ec2types.Instance{InstanceId: &id, LaunchTime: &launchedAt}, true))
	}
}

func (v *viewer) member(in ec2types.Instance, inService bool) watch.Member {
	instance := decode.Instance(in)
	c := v.claimOf[instance.ID]
	m := watch.Member{ID: instance.ID, LaunchedAt: instance.LaunchedAt, Recipe: instance.Image + " " + c.classHash}
	// Karpenter makes and deletes launch templates all the time.
	if poolOf(in) == "" {
		m.Recipe += instance.Template + " " + instance.TemplateVersion
	}
	var node *evidence.Node
	if listed := v.nodes.find(&instance); listed != nil {
		node = listed.Evidence()
	}
	excusedAt := v.excusedBefore[m.ID]
	switch {
	case !inService || instance.Gone() || strings.HasPrefix(instance.State, "stop"):
		m.State = watch.Away
		excusedAt = v.started
	case v.nodeErr != nil:
		m.State = watch.Unknown
		m.Overdue = excusedAt.IsZero() && v.started.Sub(m.LaunchedAt) >= v.options.Grace
	case isUsable(node, c):
		m.State = watch.Usable
		excusedAt = v.started
	case v.started.Sub(latest(excusedAt, v.unusableSince(m.LaunchedAt, node))) < v.options.Grace:
		m.State = watch.Joining
	default:
		m.State = watch.Failing
	}
	v.excusedAt[m.ID] = excusedAt
	return m
}

func isUsable(node *evidence.Node, c claim) bool {
	return node != nil && node.IsReady() && !c.uninitialized &&
		!slices.ContainsFunc(node.Taints, evidence.IsStartupTaint)
}

// unusableSince gives the grace time anew to a Ready Node's agents, and to a Node that worked and then
// stopped, as one does whose Spot instance is being taken back.
func (v *viewer) unusableSince(launchedAt time.Time, node *evidence.Node) time.Time {
	switch {
	case node == nil:
		return launchedAt
	case node.IsReady():
		return latest(launchedAt, node.CreatedAt, node.Ready.Since)
	case node.Ready.Since.Sub(launchedAt) > v.options.Grace:
		return node.Ready.Since
	}
	return launchedAt
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// outlastsRetry says whether a launch has failed for longer than it takes to try another zone or type.
func (v *viewer) outlastsRetry(since time.Time) bool {
	return v.started.Sub(since) >= v.options.Grace/10
}

// shortage is an Auto Scaling group's lack of instances.
type shortage struct {
	since, failedAt time.Time
	isFailure       bool
}

// checkScalingGroups reads activities only for a group that is short, and only until they show a failure.
func (v *viewer) checkScalingGroups(ctx context.Context, before map[string]shortage) map[string]shortage {
	var short []string
	for name, scaling := range v.scaling {
		g := v.scalingGroup(name, "")
		isShort := isShortOfInstances(scaling)
		g.Full = !isShort && len(g.In(watch.Usable))+len(g.In(watch.Away)) == len(g.Members)
		if isShort && v.wants(g.GroupID) {
			short = append(short, name)
		}
	}
	var mu sync.Mutex
	shortages := gather(short, func(name string) (shortage, bool) {
		s, stood := before[name]
		if !stood {
			s.since = v.started
		}
		if s.isFailure && v.target.whole() {
			return s, true
		}
		activities, err := latestActivities(ctx, v.reading, name, false)
		mu.Lock()
		defer mu.Unlock()
		v.scalingErr = cmp.Or(v.scalingErr, err)
		first, last := failedLaunches(activities)
		s.failedAt = last
		// A group that has only now become short may still show the failure of an earlier time.
		mayStand := stood || before == nil
		fails := !first.IsZero() && v.outlastsRetry(first)
		hasLasted := v.started.Sub(s.since) > v.options.Grace
		s.isFailure = hasLasted || (mayStand && (fails || isLaunchSuspended(v.scaling[name])))
		return s, true
	})
	for name, s := range shortages {
		g := v.scalingGroup(name, "")
		g.CannotLaunch = s.isFailure
		g.LaunchFailedAt = s.failedAt
	}
	return shortages
}

// isShortOfInstances does not count one that is Pending, as a launch can still fail then.
func isShortOfInstances(g *astypes.AutoScalingGroup) bool {
	if g.DesiredCapacityType != nil && *g.DesiredCapacityType != "units" {
		return len(members(g)) == 0 && aws.ToInt32(g.DesiredCapacity) > 0
	}
	capacity := 0
	for _, member := range members(g) {
		if member.LifecycleState != astypes.LifecycleStatePending {
			weight, _ := strconv.Atoi(aws.ToString(member.WeightedCapacity))
			capacity += max(weight, 1)
		}
	}
	return capacity < int(aws.ToInt32(g.DesiredCapacity))
}

// failedLaunches returns the first and the last of those that no successful launch has followed.
func failedLaunches(newestFirst []astypes.Activity) (first, last time.Time) {
	for _, activity := range lists.Convert(newestFirst, decode.Activity) {
		switch {
		case strings.HasPrefix(activity.Description, "Terminating"):
		case activity.Status == "Successful":
			return first, last
		case activity.Status == "Failed" || activity.Status == "Cancelled":
			first = activity.At
			last = latest(last, activity.At)
		}
	}
	return first, last
}

func (v *viewer) checkPools() {
	if v.target.Instance != "" || v.target.ASG != "" {
		return
	}
	fail := func(g *watch.Group, at time.Time) {
		g.LaunchFailedAt = latest(g.LaunchFailedAt, at)
		g.CannotLaunch = g.CannotLaunch || v.outlastsRetry(at)
	}
	for _, pool := range v.pools {
		g := v.group(watch.NodePool, pool.Metadata.Name)
		for _, c := range pool.Status.Conditions {
			isStopped := (c.Type == "Ready" && c.Status != "True") ||
				(c.Type == "NodeRegistrationHealthy" && c.Status == "False")
			g.CannotLaunch = g.CannotLaunch || (isStopped && v.outlastsRetry(c.LastTransitionTime.Time))
		}
		var lastLaunch time.Time
		for _, m := range g.Members {
			lastLaunch = latest(lastLaunch, m.LaunchedAt)
		}
		for _, event := range v.capacityErrors {
			if isClaimOf(g.Name, event.Object) && event.At.After(lastLaunch) &&
				v.started.Sub(event.At) < capacityErrorStands {
				fail(g, event.At)
			}
		}
	}
	for _, c := range v.claims {
		if c.pool == "" || c.deleting || c.launched.Status == "True" {
			continue
		}
		g := v.group(watch.NodePool, c.pool)
		if c.launched.Status != "" && c.launched.Reason != "AwaitingReconciliation" {
			fail(g, latest(c.createdAt, c.launched.Since))
		}
		g.CannotLaunch = g.CannotLaunch || v.started.Sub(c.createdAt) > v.options.Grace
	}
}
