package collectors

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
	"eksjoin-doctor/internal/lists"
)

// This file finds and reads Auto Scaling groups, both self-managed ones and those behind managed node groups.

func (r *regionReader) describeScalingGroups(
	ctx context.Context, in autoscaling.DescribeAutoScalingGroupsInput,
) ([]astypes.AutoScalingGroup, error) {
	const pageSize = 100
	in.MaxRecords = aws.Int32(pageSize)
	return allPages(ctx, autoscaling.NewDescribeAutoScalingGroupsPaginator(r.autoscaling, &in),
		func(page *autoscaling.DescribeAutoScalingGroupsOutput) []astypes.AutoScalingGroup {
			return page.AutoScalingGroups
		})
}

// clusterScalingGroups returns the Auto Scaling groups that have the cluster's tag, including those of managed
// node groups.
func clusterScalingGroups(ctx context.Context, reader *clusterReader) ([]astypes.AutoScalingGroup, error) {
	return reader.clusterCache.scalingGroups.get(wholeList, func() ([]astypes.AutoScalingGroup, error) {
		keys := []string{tagOwnership + reader.cluster.Name, "k8s.io/cluster-autoscaler/" + reader.cluster.Name}
		return reader.describeScalingGroups(ctx, autoscaling.DescribeAutoScalingGroupsInput{
			Filters: []astypes.Filter{{Name: aws.String("tag-key"), Values: keys}},
		})
	})
}

// scalingGroupNamed returns the Auto Scaling group with this name, or nil if there is none.
func scalingGroupNamed(ctx context.Context, reader *clusterReader, name string) (*astypes.AutoScalingGroup, error) {
	if reader.target.isWholeCluster() {
		tagged, _ := clusterScalingGroups(ctx, reader) // If this fails, the call below may still work.
		for i := range tagged {
			if aws.ToString(tagged[i].AutoScalingGroupName) == name {
				return &tagged[i], nil
			}
		}
	}
	named, err := reader.clusterCache.scalingGroups.get(name, func() ([]astypes.AutoScalingGroup, error) {
		in := autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}}
		return reader.describeScalingGroups(ctx, in)
	})
	if len(named) == 0 {
		return nil, err
	}
	return &named[0], nil
}

func scalingTag(group *astypes.AutoScalingGroup, key string) string {
	for _, tag := range group.Tags {
		if aws.ToString(tag.Key) == key {
			return aws.ToString(tag.Value)
		}
	}
	return ""
}

// findScalingGroup finds the Auto Scaling group that the user means. It may be a deleted one that left
// instances or activities behind. If the group belongs to a managed node group, that node group is returned.
func findScalingGroup(ctx context.Context, reader *clusterReader, name string) (*groupState, error) {
	group := readSelfManaged(ctx, reader, name)
	if group.Status == evidence.StatusDeleted {
		// Later sources record any failure of these two reads.
		leftovers, _ := instancesLaunchedBy(ctx, reader, group)
		history, _ := latestActivities(ctx, reader, activityQuery{group: name, includeDeleted: true})
		if len(leftovers) > 0 || len(history) > 0 {
			return group, nil
		}
		fullName, err := scalingGroupWithPrefix(ctx, reader, name)
		if err != nil {
			return nil, err
		}
		reader.options.progressOfPrefix("Auto Scaling group", name, fullName)
		group = readSelfManaged(ctx, reader, fullName)
	}
	if group.scalingGroup == nil {
		return group, nil
	}
	ownerCluster := scalingTag(group.scalingGroup, tagCluster)
	if err := checkOwner(reader.cluster.Name, "Auto Scaling group "+group.Name, ownerCluster); err != nil {
		return nil, err
	}
	if nodegroup := scalingTag(group.scalingGroup, tagNodegroup); nodegroup != "" {
		if owner, exists := readManaged(ctx, reader, nodegroup); exists {
			return owner, nil
		}
	}
	return group, nil
}

// scalingGroupWithPrefix returns the name of the cluster's only Auto Scaling group that starts with the prefix.
func scalingGroupWithPrefix(ctx context.Context, reader *clusterReader, prefix string) (string, error) {
	groups, listErr := clusterScalingGroups(ctx, reader)
	var names []string
	for _, group := range groups {
		names = append(names, aws.ToString(group.AutoScalingGroupName))
	}
	if name, ok := matchPrefix(prefix, names); ok {
		return name, nil
	}
	search := failedSearch{
		kind:         "Auto Scaling group",
		typed:        prefix,
		place:        "the cluster " + reader.cluster.Name,
		existing:     names,
		listErr:      listErr,
		adviceIfNone: "check the name and --region",
	}
	return "", search.err()
}

func readSelfManaged(ctx context.Context, reader *clusterReader, name string) *groupState {
	group := &groupState{Group: evidence.Group{Name: name, Kind: evidence.SelfManaged, ScalingGroup: name}}
	if gone := readScalingGroup(ctx, reader, group); gone {
		group.Status = evidence.StatusDeleted
	}
	return group
}

// readScalingGroup adds what the group's Auto Scaling group says. It reports whether that group no longer exists.
func readScalingGroup(ctx context.Context, reader *clusterReader, group *groupState) (gone bool) {
	source := "Auto Scaling group " + group.ScalingGroup
	scaling, err := scalingGroupNamed(ctx, reader, group.ScalingGroup)
	if err != nil {
		group.notRead.recordEssential(source, err)
		return false
	}
	if scaling == nil {
		if group.isManaged {
			group.notRead.add(evidence.Gap{Source: source, Reason: "it no longer exists", Essential: true})
		}
		return true
	}
	group.scalingGroup = scaling
	// This size is newer than the node group's, because an autoscaler sets it and EKS copies it later.
	if scaling.DesiredCapacity != nil && countsInstances(scaling) {
		group.Desired = evidence.Known(int(*scaling.DesiredCapacity))
	}
	group.LaunchSuspended = isLaunchSuspended(scaling)
	subnetList := strings.ReplaceAll(aws.ToString(scaling.VPCZoneIdentifier), " ", "")
	if subnets := lists.DistinctNonEmpty(strings.Split(subnetList, ",")); len(subnets) > 0 {
		group.Subnets = subnets
	}
	// The role is kept only if it is not Auto Scaling's default one.
	if role := aws.ToString(scaling.ServiceLinkedRoleARN); awsname.LastPart(role) != iamdoc.ScalingRoleName {
		group.ScalingRole = role
	}
	if !group.isManaged {
		group.CreatedAt = decode.UTC(scaling.CreatedTime)
		decode.ScalingGroup(&group.Group, scaling)
	}
	return false
}

func isLaunchSuspended(group *astypes.AutoScalingGroup) bool {
	return slices.ContainsFunc(group.SuspendedProcesses, func(p astypes.SuspendedProcess) bool {
		return aws.ToString(p.ProcessName) == "Launch"
	})
}

// countsInstances reports whether a group's desired capacity is a number of instances, and not of weights,
// vCPUs or memory.
func countsInstances(group *astypes.AutoScalingGroup) bool {
	weighted := slices.ContainsFunc(overridesOf(group), func(o astypes.LaunchTemplateOverrides) bool {
		return o.WeightedCapacity != nil && *o.WeightedCapacity != "1"
	})
	return !weighted && (group.DesiredCapacityType == nil || *group.DesiredCapacityType == "units")
}

// outOfService matches the lifecycle states of an instance that is in a warm pool, in Standby or leaving the
// group, such as "Warmed:Stopped", "EnteringStandby" and "Terminating:Wait". Such an instance needs no node, and
// does not count towards the group's size.
var outOfService = regexp.MustCompile(`^(?:Warmed|Terminat|Detach)|Standby$`)

// activeMembers returns the group's instances that are not out of service.
func activeMembers(group *astypes.AutoScalingGroup) []astypes.Instance {
	return lists.Keep(group.Instances, func(instance astypes.Instance) bool {
		return !outOfService.MatchString(string(instance.LifecycleState))
	})
}

// noteOutOfService adds a note if the instance that the user asked about is out of service. The instance is
// still checked, because people put one in Standby to find out what is wrong with it.
func (g *groupState) noteOutOfService(id string) {
	state := "the Auto Scaling group does not list the instance, as happens in a warm pool"
	for _, instance := range g.scalingGroup.Instances {
		if aws.ToString(instance.InstanceId) != id {
			continue
		}
		if !outOfService.MatchString(string(instance.LifecycleState)) {
			return
		}
		state = "the instance's state in Auto Scaling is " + string(instance.LifecycleState)
	}
	g.notRead.addForInstance(id, evidence.Gap{Source: "lifecycle", Reason: state + ", so it may not need a node"})
}
