package collectors

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file lists each group's EC2 instances, and chooses those that go into the snapshot.

// describeInstances lists the instances that match the filters. Callers filter by instance ID too, because one
// unknown ID would fail a request that lists IDs.
func (r *clusterReader) describeInstances(ctx context.Context, filters []ec2types.Filter) ([]ec2types.Instance, error) {
	var key []string
	for _, filter := range filters {
		key = append(key, *filter.Name)
		key = append(key, filter.Values...)
	}
	return r.clusterCache.instances.get(strings.Join(key, "\n"), func() ([]ec2types.Instance, error) {
		in := &ec2.DescribeInstancesInput{Filters: filters, IncludeManagedResources: includeManaged(r.description)}
		return r.listInstances(ctx, in)
	})
}

// includeManaged is the value for IncludeManagedResources. It asks for Auto Mode's instances, which an account
// may hide from EC2's lists.
func includeManaged(cluster *ekstypes.Cluster) *bool {
	if !hasAutoMode(cluster) {
		return nil
	}
	return aws.Bool(true)
}

func (r *regionReader) listInstances(ctx context.Context, in *ec2.DescribeInstancesInput) ([]ec2types.Instance, error) {
	in.MaxResults = aws.Int32(ec2PageSize)
	pages := ec2.NewDescribeInstancesPaginator(r.ec2, in)
	return allPages(ctx, pages, func(page *ec2.DescribeInstancesOutput) (found []ec2types.Instance) {
		for _, reservation := range page.Reservations {
			found = append(found, reservation.Instances...)
		}
		return found
	})
}

// clusterInstances lists the instances that have the cluster's tag.
func (r *clusterReader) clusterInstances(ctx context.Context) ([]ec2types.Instance, error) {
	return r.describeInstances(ctx, ec2Filter("tag-key", tagOwnership+r.cluster.Name))
}

var launchedSource = register(&source{
	name:      "launched instances",
	actions:   []string{"ec2:DescribeInstances"},
	runsAfter: []*source{groupSource},
	read:      eachGroup(readLaunched),
})

func readLaunched(ctx context.Context, r *clusterReader, g *groupState) {
	g.launched.items, g.launched.err = instancesLaunchedBy(ctx, r, g)
}

// instancesLaunchedBy returns the group's instances, including terminated ones.
func instancesLaunchedBy(ctx context.Context, reader *clusterReader, group *groupState) ([]ec2types.Instance, error) {
	if group.namedInstance != nil {
		return []ec2types.Instance{*group.namedInstance}, nil
	}
	tag, value, inCluster := group.instanceTag(reader.cluster.Name)
	// One list serves every group of the cluster, unless a group's instances do not have the cluster's tag.
	if reader.target.isWholeCluster() && group.Kind != evidence.AutoMode {
		all, err := reader.clusterInstances(ctx)
		inGroup := lists.Keep(all, func(in ec2types.Instance) bool { return decode.Tag(in.Tags, tag) == value })
		if err != nil || len(membersMissingFrom(group.scalingGroup, inGroup)) == 0 {
			return inGroup, err
		}
	}
	return reader.describeInstances(ctx, append(ec2Filter("tag:"+tag, value), inCluster...))
}

// instanceTag returns the tag, and its value, that mark the group's instances. If another cluster could have a
// group of the same name, it also returns a filter for this cluster.
func (g *groupState) instanceTag(cluster string) (tag, value string, inCluster []ec2types.Filter) {
	switch {
	case g.Kind == evidence.AutoMode:
		return tagAutoPool, g.Name, ec2Filter("tag:"+tagPoolCluster, cluster)
	case g.isNodePool:
		return tagNodePool, g.Name, ec2Filter("tag-key", tagOwnership+cluster)
	case g.isManaged && g.scalingGroup == nil:
		return tagNodegroup, g.Name, ec2Filter("tag:"+tagCluster, cluster)
	}
	return tagScalingGroup, g.ScalingGroup, nil
}

// membersMissingFrom returns the active members of an Auto Scaling group that are not in EC2's list.
func membersMissingFrom(group *astypes.AutoScalingGroup, listed []ec2types.Instance) []astypes.Instance {
	if group == nil {
		return nil
	}
	isListed := map[string]bool{}
	for _, instance := range listed {
		isListed[aws.ToString(instance.InstanceId)] = true
	}
	return lists.Keep(activeMembers(group), func(member astypes.Instance) bool {
		return !isListed[aws.ToString(member.InstanceId)]
	})
}

// maxTerminatedInstances limits how many are kept, because a failing group may replace its instances without end.
const maxTerminatedInstances = 6

var instanceSource = register(&source{
	name:      "instances",
	runsAfter: []*source{launchedSource, templateSource, updateSource},
	read:      eachGroup(chooseInstances),
})

// chooseInstances puts the instances that are worth checking into the group's evidence.
func chooseInstances(_ context.Context, reader *clusterReader, group *groupState) {
	group.notRead.record("instances of "+group.Name, group.launched.err)
	ec2Answered := group.launched.err == nil
	if !ec2Answered && group.scalingGroup == nil {
		return
	}
	chosen := group.launched.items
	// unlisted holds the instances that Auto Scaling has and that EC2 did not list.
	var unlisted []astypes.Instance
	if group.namedInstance == nil {
		chosen = instancesThatNeedNodes(group)
		if !reader.isAudit() {
			chosen = append(chosen, terminatedInstancesToCheck(group, chosen, reader.target)...)
		}
		unlisted = membersMissingFrom(group.scalingGroup, group.launched.items)
	}

	group.windowsInstances = map[string]bool{}
	for _, instance := range chosen {
		isWindows := strings.EqualFold(string(instance.Platform), "windows")
		group.windowsInstances[aws.ToString(instance.InstanceId)] = isWindows
	}
	instances := lists.Convert(chosen, decode.Instance)
	for _, member := range unlisted {
		instance := instanceFromMember(member)
		if ec2Answered {
			instance.State = "pending" // It is too new for EC2 to list.
		}
		instances = append(instances, instance)
	}
	slices.SortFunc(instances, func(a, b evidence.Instance) int { return strings.Compare(a.ID, b.ID) })
	group.Instances = evidence.Known(instances)
	if group.namedInstance != nil {
		group.keepOnlyNamedInstance()
	}
}

// instancesThatNeedNodes returns those of the group's instances that should have a node.
func instancesThatNeedNodes(group *groupState) []ec2types.Instance {
	live := lists.Keep(group.launched.items, isLive)
	switch {
	case group.scalingGroup != nil:
		isActive := map[string]bool{}
		for _, member := range activeMembers(group.scalingGroup) {
			isActive[aws.ToString(member.InstanceId)] = true
		}
		return lists.Keep(live, func(in ec2types.Instance) bool { return isActive[aws.ToString(in.InstanceId)] })
	case group.isNodePool:
		return live
	}
	// Without the Auto Scaling group, we cannot tell whether a stopped instance is in a warm pool or in Standby.
	return lists.Keep(live, func(in ec2types.Instance) bool { return !isStoppedOrStopping(stateOf(in)) })
}

func isStoppedOrStopping(state string) bool { return state == "stopped" || state == "stopping" }

// terminatedInstancesToCheck returns the newest terminated instances that may show why the group fails.
func terminatedInstancesToCheck(group *groupState, live []ec2types.Instance, target Target) []ec2types.Instance {
	expectsInstances := !target.isWholeCluster() || group.Desired.Value > 0
	nothingElseIsLeft := len(live) == 0 && expectsInstances
	terminated := lists.Keep(group.launched.items, func(instance ec2types.Instance) bool {
		if isLive(instance) {
			return false
		}
		// Karpenter deletes the NodeClaim of an instance that EC2 ended, so nothing else shows that failure.
		failedInPool := group.isNodePool && failedToLaunch(instance) && !anyLaunchedAfter(live, instance)
		return nothingElseIsLeft || failedInPool || group.isBlamed(aws.ToString(instance.InstanceId))
	})
	slices.SortStableFunc(terminated, func(a, b ec2types.Instance) int { return compareEC2LaunchTimes(b, a) })
	return atMost(terminated, maxTerminatedInstances)
}

// failedToLaunch reports whether EC2 ended the instance because of a fault in the launch request, and not
// because someone asked it to.
func failedToLaunch(instance ec2types.Instance) bool {
	if instance.StateReason == nil {
		return false
	}
	code := cmp.Or(aws.ToString(instance.StateReason.Code), aws.ToString(instance.StateReason.Message))
	// "Client.InvalidKMSKey.InvalidState" is such a fault, and "Client.UserInitiatedShutdown" is not.
	return strings.HasPrefix(code, "Client.") && !strings.Contains(code, "Initiated")
}

func anyLaunchedAfter(instances []ec2types.Instance, earlier ec2types.Instance) bool {
	return slices.ContainsFunc(instances, func(instance ec2types.Instance) bool {
		return compareEC2LaunchTimes(instance, earlier) > 0
	})
}

// compareEC2LaunchTimes orders EC2's instances from the oldest to the newest.
func compareEC2LaunchTimes(a, b ec2types.Instance) int {
	return decode.UTC(a.LaunchTime).Compare(decode.UTC(b.LaunchTime))
}

// compareLaunchTimes orders instances from the oldest to the newest.
func compareLaunchTimes(a, b *evidence.Instance) int { return a.LaunchedAt.Compare(b.LaunchedAt) }

func stateOf(instance ec2types.Instance) string {
	if instance.State == nil {
		return ""
	}
	return string(instance.State.Name)
}

// isLive reports whether the instance is neither terminated nor shutting down.
func isLive(instance ec2types.Instance) bool {
	return !(&evidence.Instance{State: stateOf(instance)}).Gone()
}

// instanceFromMember returns what Auto Scaling alone knows about an instance.
func instanceFromMember(member astypes.Instance) evidence.Instance {
	instance := evidence.Instance{
		ID:    aws.ToString(member.InstanceId),
		Type:  aws.ToString(member.InstanceType),
		Zone:  aws.ToString(member.AvailabilityZone),
		Image: aws.ToString(member.ImageId),
	}
	if strings.HasPrefix(string(member.LifecycleState), "Pending") {
		instance.State = "pending"
	}
	if template := member.LaunchTemplate; template != nil && !isVersionAlias(aws.ToString(template.Version)) {
		instance.Template = aws.ToString(template.LaunchTemplateId)
		instance.TemplateVersion = aws.ToString(template.Version)
	}
	return instance
}
