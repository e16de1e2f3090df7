package collectors

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/watch"
)

// This file sorts the instances of one poll of the watch command into groups, and decides the state of each
// instance. v.started is the time of that poll.

// viewBuilder sorts one poll's instances into groups.
type viewBuilder struct {
	*poll
	groups          map[watch.GroupID]*watch.Group
	claimByInstance map[string]claimSummary
	// These two hold, by instance ID, the last time that the instance had a usable node or needed none.
	// previousOKAt is from the previous poll. lastOKAt is built anew, so that instances that are gone drop out.
	previousOKAt map[string]time.Time
	lastOKAt     map[string]time.Time
}

// groupsOf returns the watched groups as the poll shows them, sorted by name.
func (o *Observer) groupsOf(ctx context.Context, poll *poll) []watch.Group {
	builder := &viewBuilder{
		poll:            poll,
		groups:          map[watch.GroupID]*watch.Group{},
		claimByInstance: map[string]claimSummary{},
		previousOKAt:    o.lastOKAt,
		lastOKAt:        map[string]time.Time{},
	}
	for _, c := range poll.claims {
		builder.claimByInstance[c.instance] = c
	}
	builder.addInstances()
	o.lastOKAt = builder.lastOKAt
	if poll.scalingErr == nil {
		o.shortages = builder.checkScalingGroups(ctx, o.shortages)
	}
	builder.checkPools()

	var groups []watch.Group
	for _, group := range builder.groups {
		if builder.isWatched(group.GroupID) {
			groups = append(groups, *group)
		}
	}
	slices.SortFunc(groups, func(a, b watch.Group) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Kind, b.Kind))
	})
	return groups
}

func (v *viewBuilder) isWatched(id watch.GroupID) bool {
	switch target := v.target; {
	case target.Nodegroup != "":
		return id == watch.GroupID{Kind: watch.Nodegroup, Name: target.Nodegroup}
	case target.NodePool != "":
		return id == watch.GroupID{Kind: watch.NodePool, Name: target.NodePool}
	}
	return true
}

// group returns the group with this kind and name, and makes it if it is new.
func (v *viewBuilder) group(kind watch.Kind, name string) *watch.Group {
	id := watch.GroupID{Kind: kind, Name: name}
	if v.groups[id] == nil {
		v.groups[id] = &watch.Group{GroupID: id}
	}
	return v.groups[id]
}

// groupOfScalingGroup returns the managed node group that owns an Auto Scaling group, or else that group itself.
func (v *viewBuilder) groupOfScalingGroup(name string) *watch.Group { return v.groupByTags(name, nil) }

// groupByTags is groupOfScalingGroup that goes by an instance's tags if the Auto Scaling group was not read.
func (v *viewBuilder) groupByTags(name string, instanceTags []ec2types.Tag) *watch.Group {
	nodegroup := decode.Tag(instanceTags, tagNodegroup)
	if scaling := v.scalingGroups[name]; scaling != nil {
		nodegroup = scalingTag(scaling, tagNodegroup)
	}
	if nodegroup != "" {
		return v.group(watch.Nodegroup, nodegroup)
	}
	return v.group(watch.ScalingGroup, name)
}

// addInstances puts each instance into its group.
func (v *viewBuilder) addInstances() {
	// unlisted holds the members of Auto Scaling groups that are not in EC2's list.
	unlisted := map[string]*watch.Group{}
	for name, scaling := range v.scalingGroups {
		group := v.groupOfScalingGroup(name)
		for _, member := range activeMembers(scaling) {
			unlisted[aws.ToString(member.InstanceId)] = group
		}
	}
	for _, in := range v.instances {
		id := aws.ToString(in.InstanceId)
		scalingName := decode.Tag(in.Tags, tagScalingGroup)
		group := unlisted[id]
		inService := true
		delete(unlisted, id)
		switch pool := cmp.Or(nodePoolNameOf(in), v.claimByInstance[id].pool); {
		case v.target.Instance != "":
			group = v.group("", id) // The one watched instance is a group of its own, with no kind.
		case group != nil: // It is an active member of an Auto Scaling group.
		case scalingName != "":
			group = v.groupByTags(scalingName, in.Tags)
			// If the groups were read, none lists this instance as active. If not, it may well be in service.
			inService = v.scalingErr != nil
		case pool != "":
			group = v.group(watch.NodePool, pool)
			inService = !v.claimByInstance[id].deleting
		default:
			continue
		}
		group.Members = append(group.Members, v.member(in, inService))
	}
	for _, id := range lists.SortedKeys(unlisted) {
		launchedAt := v.started
		if node := v.nodes[id]; node != nil {
			launchedAt = node.Evidence().CreatedAt
		}
		const inService = true
		instance := ec2types.Instance{InstanceId: &id, LaunchTime: &launchedAt}
		unlisted[id].Members = append(unlisted[id].Members, v.member(instance, inService))
	}
}

// member decides the state of one instance.
func (v *viewBuilder) member(in ec2types.Instance, inService bool) watch.Member {
	instance := decode.Instance(in)
	claim := v.claimByInstance[instance.ID]
	member := watch.Member{
		ID:             instance.ID,
		LaunchedAt:     instance.LaunchedAt,
		LaunchSettings: instance.Image + " " + claim.classHash,
	}
	// Karpenter's launch templates are left out of the launch settings, because it replaces them all the time.
	if nodePoolNameOf(in) == "" {
		member.LaunchSettings += instance.Template + " " + instance.TemplateVersion
	}
	var node *evidence.Node
	if listed := v.nodes.find(&instance); listed != nil {
		node = listed.Evidence()
	}
	okAt := v.previousOKAt[member.ID]
	graceStart := latestTime(okAt, v.unusableSince(member.LaunchedAt, node))
	switch {
	case !inService || instance.Gone() || isStoppedOrStopping(instance.State):
		member.State = watch.Away
		okAt = v.started
	case v.nodeErr != nil:
		member.State = watch.Unknown
		member.Overdue = okAt.IsZero() && v.started.Sub(member.LaunchedAt) >= v.options.Grace
	case isUsable(node) && !claim.uninitialized:
		member.State = watch.Usable
		okAt = v.started
	case v.started.Sub(graceStart) < v.options.Grace:
		member.State = watch.Joining
	default:
		member.State = watch.Failing
	}
	v.lastOKAt[member.ID] = okAt
	return member
}

// isUsable reports whether the node exists, is Ready, and has no startup taint left.
func isUsable(node *evidence.Node) bool {
	return node != nil && node.IsReady() && !slices.ContainsFunc(node.Taints, evidence.IsStartupTaint)
}

// unusableSince returns when the grace period of an instance without a usable node starts. That is usually its
// launch. It starts again when the node becomes Ready, so that its agents have time. It also starts again if a
// node worked and then stopped, as when a Spot instance is taken back.
func (v *viewBuilder) unusableSince(launchedAt time.Time, node *evidence.Node) time.Time {
	switch {
	case node == nil:
		return launchedAt
	case node.IsReady():
		return latestTime(launchedAt, node.CreatedAt, node.Ready.Since)
	case node.Ready.Since.Sub(launchedAt) > v.options.Grace: // It became NotReady long after its launch.
		return node.Ready.Since
	}
	return launchedAt
}

func latestTime(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
