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

func (r *region) describeScalingGroups(ctx context.Context, in autoscaling.DescribeAutoScalingGroupsInput) ([]astypes.AutoScalingGroup, error) {
	in.MaxRecords = aws.Int32(100)
	return all(ctx, autoscaling.NewDescribeAutoScalingGroupsPaginator(r.scaling, &in),
		func(page *autoscaling.DescribeAutoScalingGroupsOutput) []astypes.AutoScalingGroup {
			return page.AutoScalingGroups
		})
}

// clusterScalingGroups returns those tagged for the cluster, managed ones too.
func clusterScalingGroups(ctx context.Context, r *reading) ([]astypes.AutoScalingGroup, error) {
	return r.scalingLists.one("", func() ([]astypes.AutoScalingGroup, error) {
		keys := []string{tagOwnership + r.cluster.Name, "k8s.io/cluster-autoscaler/" + r.cluster.Name}
		return r.describeScalingGroups(ctx, autoscaling.DescribeAutoScalingGroupsInput{
			Filters: []astypes.Filter{{Name: aws.String("tag-key"), Values: keys}},
		})
	})
}

// scalingGroupNamed returns nil where there is none of that name.
func scalingGroupNamed(ctx context.Context, r *reading, name string) (*astypes.AutoScalingGroup, error) {
	if r.target.whole() {
		tagged, _ := clusterScalingGroups(ctx, r) // on failure, its name may still find it
		if i := slices.IndexFunc(tagged, func(g astypes.AutoScalingGroup) bool { return aws.ToString(g.AutoScalingGroupName) == name }); i >= 0 {
			return &tagged[i], nil
		}
	}
	named, err := r.scalingLists.one(name, func() ([]astypes.AutoScalingGroup, error) {
		return r.describeScalingGroups(ctx, autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{name}})
	})
	if len(named) == 0 {
		return nil, err
	}
	return &named[0], nil
}

func scalingTag(g *astypes.AutoScalingGroup, key string) string {
	for _, tag := range g.Tags {
		if aws.ToString(tag.Key) == key {
			return aws.ToString(tag.Value)
		}
	}
	return ""
}

func findScalingGroup(ctx context.Context, r *reading, name string) (*group, error) {
	g := readSelfManaged(ctx, r, name)
	if g.Status == evidence.StatusDeleted {
		remains, _ := launchedBy(ctx, r, g) // readGroup notes any failure
		history, _ := latestActivities(ctx, r, name, true)
		if len(remains) > 0 || len(history) > 0 {
			return g, nil
		}
		tagged, listing := clusterScalingGroups(ctx, r)
		names := lists.Convert(tagged, func(g astypes.AutoScalingGroup) string { return aws.ToString(g.AutoScalingGroupName) })
		full, ok := byPrefix(name, names)
		if !ok {
			return nil, noSuch("Auto Scaling group", name, "the cluster "+r.cluster.Name, names, listing, "check the name and --region")
		}
		r.options.say("Taking %q for the Auto Scaling group %s", name, full)
		g = readSelfManaged(ctx, r, full)
	}
	if g.scaling == nil {
		return g, nil
	}
	if err := checkOwner(r, "Auto Scaling group "+g.Name, scalingTag(g.scaling, tagCluster)); err != nil {
		return nil, err
	}
	if nodegroup := scalingTag(g.scaling, tagNodegroup); nodegroup != "" {
		if owner, exists := readManaged(ctx, r, nodegroup); exists {
			return owner, nil
		}
	}
	return g, nil
}

func readSelfManaged(ctx context.Context, r *reading, name string) *group {
	g := &group{Group: evidence.Group{Name: name, Kind: evidence.SelfManaged, ScalingGroup: name}}
	if gone := readScalingGroup(ctx, r, g); gone {
		g.Status = evidence.StatusDeleted
	}
	return g
}

func readScalingGroup(ctx context.Context, r *reading, g *group) (gone bool) {
	source := "Auto Scaling group " + g.ScalingGroup
	scaling, err := scalingGroupNamed(ctx, r, g.ScalingGroup)
	if !g.gaps.recordEssential(source, err) {
		return false
	}
	if scaling == nil {
		if g.managed {
			g.gaps.add(evidence.Gap{Source: source, Reason: "it no longer exists", Essential: true})
		}
		return true
	}
	g.scaling = scaling
	// An autoscaler sets this one, and EKS follows later. In other units it counts no instances.
	if scaling.DesiredCapacity != nil && countsInstances(scaling) {
		g.Desired = evidence.Known(int(*scaling.DesiredCapacity))
	}
	g.LaunchSuspended = isLaunchSuspended(scaling)
	if subnets := lists.Distinct(strings.Split(strings.ReplaceAll(aws.ToString(scaling.VPCZoneIdentifier), " ", ""), ",")); len(subnets) > 0 {
		g.Subnets = subnets
	}
	if role := aws.ToString(scaling.ServiceLinkedRoleARN); awsname.LastPart(role) != iamdoc.ScalingRoleName {
		g.ScalingRole = role
	}
	if !g.managed {
		g.CreatedAt = decode.UTC(scaling.CreatedTime)
		decode.ScalingGroup(&g.Group, scaling)
	}
	return false
}

func isLaunchSuspended(g *astypes.AutoScalingGroup) bool {
	return slices.ContainsFunc(g.SuspendedProcesses, func(p astypes.SuspendedProcess) bool {
		return aws.ToString(p.ProcessName) == "Launch"
	})
}

func countsInstances(g *astypes.AutoScalingGroup) bool {
	weighted := slices.ContainsFunc(overridesOf(g), func(o astypes.LaunchTemplateOverrides) bool {
		return o.WeightedCapacity != nil && *o.WeightedCapacity != "1"
	})
	return !weighted && (g.DesiredCapacityType == nil || *g.DesiredCapacityType == "units")
}

// outOfService matches the states of an instance that is in a warm pool, in Standby or on its way
// out. None needs a Node, or counts towards the group's size.
var outOfService = regexp.MustCompile(`^(?:Warmed|Terminat|Detach)|Standby$`)

func members(g *astypes.AutoScalingGroup) []astypes.Instance {
	return lists.Keep(g.Instances, func(instance astypes.Instance) bool {
		return !outOfService.MatchString(string(instance.LifecycleState))
	})
}

// noteOutOfService qualifies the report on a named instance. It is checked all the same, as people
// put an instance in Standby to find out what is wrong with it.
func (g *group) noteOutOfService(id string) {
	gap := evidence.Gap{Source: "lifecycle of " + id, Reason: "its Auto Scaling group does not list it, as for one in a warm pool, so it may rightly have no Node"}
	for _, instance := range g.scaling.Instances {
		if aws.ToString(instance.InstanceId) != id {
			continue
		}
		if !outOfService.MatchString(string(instance.LifecycleState)) {
			return
		}
		gap.Reason = "Auto Scaling has it as " + string(instance.LifecycleState) + ", so it may rightly have no Node"
	}
	g.gaps.add(gap)
}

const activitiesKept = 10

var activitySource = &source{
	name:    "scaling activities",
	actions: []string{"autoscaling:DescribeScalingActivities"},
	follows: []*source{groupSource},
	read:    eachGroup(readActivities),
}

func readActivities(ctx context.Context, r *reading, g *group) {
	if g.ScalingGroup == "" {
		return
	}
	// A group at its size has no failing launch, and an audit has a thousand such.
	if r.auditing() && g.scaling != nil && len(g.Issues.Value) == 0 && len(members(g.scaling)) >= int(aws.ToInt32(g.scaling.DesiredCapacity)) {
		return
	}
	found, err := latestActivities(ctx, r, g.ScalingGroup, g.scaling == nil)
	if g.gaps.record("scaling activities of "+g.ScalingGroup, err) {
		g.Activities = evidence.Known(lists.Convert(found, decode.Activity))
	}
}

// latestActivities returns the latest, newest first. Those of deleted groups are asked for only at need,
// as they may be of an earlier group with the same name.
func latestActivities(ctx context.Context, r *reading, name string, deleted bool) ([]astypes.Activity, error) {
	return r.activityLists.one(name, func() ([]astypes.Activity, error) {
		pages := autoscaling.NewDescribeScalingActivitiesPaginator(r.scaling, &autoscaling.DescribeScalingActivitiesInput{
			AutoScalingGroupName: &name, IncludeDeletedGroups: &deleted, MaxRecords: aws.Int32(activitiesKept),
		})
		var found []astypes.Activity
		for pages.HasMorePages() && len(found) < activitiesKept {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, err
			}
			found = append(found, page.Activities...)
		}
		slices.SortStableFunc(found, func(a, b astypes.Activity) int { return decode.UTC(b.StartTime).Compare(decode.UTC(a.StartTime)) })
		return first(found, activitiesKept), nil
	})
}

// deletedScalingGroup searches the region's latest activities for a deleted group's name.
func deletedScalingGroup(ctx context.Context, r *reading, name *regexp.Regexp) string {
	const maxPages = 5
	// AWS is slow to search a whole account, and most names that get here are only mistyped.
	ctx, cancel := context.WithTimeout(ctx, r.options.pace.call/3)
	defer cancel()
	pages := autoscaling.NewDescribeScalingActivitiesPaginator(r.scaling, &autoscaling.DescribeScalingActivitiesInput{IncludeDeletedGroups: aws.Bool(true)})
	for n := 0; n < maxPages && pages.HasMorePages(); n++ {
		page, err := pages.NextPage(ctx)
		if err != nil {
			break
		}
		for _, activity := range page.Activities {
			if aws.ToString(activity.AutoScalingGroupState) == "Deleted" && name.MatchString(aws.ToString(activity.AutoScalingGroupName)) {
				return *activity.AutoScalingGroupName
			}
		}
	}
	return ""
}
