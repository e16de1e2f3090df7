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

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// describeInstances goes by filter, as one unknown ID would fail a whole list of them.
func (r *reading) describeInstances(ctx context.Context, filters []ec2types.Filter) ([]ec2types.Instance, error) {
	var key []string
	for _, filter := range filters {
		key = append(append(key, *filter.Name), filter.Values...)
	}
	return r.instanceLists.one(strings.Join(key, "\n"), func() ([]ec2types.Instance, error) {
		return r.listInstances(ctx, &ec2.DescribeInstancesInput{Filters: filters, IncludeManagedResources: r.includeManaged()})
	})
}

func (r *region) listInstances(ctx context.Context, in *ec2.DescribeInstancesInput) ([]ec2types.Instance, error) {
	in.MaxResults = aws.Int32(1000)
	pages := ec2.NewDescribeInstancesPaginator(r.ec2, in)
	return all(ctx, pages, func(page *ec2.DescribeInstancesOutput) (found []ec2types.Instance) {
		for _, reservation := range page.Reservations {
			found = append(found, reservation.Instances...)
		}
		return found
	})
}

// includeManaged asks for Auto Mode's instances, which an account may hide from EC2's lists.
func (r *reading) includeManaged() *bool {
	if !r.autoMode() {
		return nil
	}
	return aws.Bool(true)
}

func (r *reading) clusterInstances(ctx context.Context) ([]ec2types.Instance, error) {
	return r.describeInstances(ctx, where("tag-key", tagOwnership+r.cluster.Name))
}

var launchedSource = &source{
	name:    "launched instances",
	actions: []string{"ec2:DescribeInstances"},
	follows: []*source{groupSource},
	read:    eachGroup(readLaunched),
}

func readLaunched(ctx context.Context, r *reading, g *group) {
	g.launched.items, g.launched.err = launchedBy(ctx, r, g)
}

// launchedBy returns the group's instances, terminated ones too.
func launchedBy(ctx context.Context, r *reading, g *group) ([]ec2types.Instance, error) {
	key := tagScalingGroup
	value := g.ScalingGroup
	var inCluster []ec2types.Filter
	switch {
	case g.only != nil:
		return []ec2types.Instance{*g.only}, nil
	case g.Kind == evidence.AutoMode:
		return r.describeInstances(ctx, append(where("tag:"+tagAutoPool, g.Name), where("tag:"+tagPoolCluster, r.cluster.Name)...))
	case g.pool:
		key = tagNodePool
		value = g.Name
		inCluster = where("tag-key", tagOwnership+r.cluster.Name)
	case g.managed && g.scaling == nil:
		key = tagNodegroup
		value = g.Name
		inCluster = where("tag:"+tagCluster, r.cluster.Name)
	}
	if r.target.whole() {
		// One list serves every group, but for those whose instances lack the cluster's tag.
		everyone, err := r.clusterInstances(ctx)
		own := lists.Keep(everyone, func(instance ec2types.Instance) bool { return decode.Tag(instance.Tags, key) == value })
		if err != nil || len(unlisted(g.scaling, own)) == 0 {
			return own, err
		}
	}
	return r.describeInstances(ctx, append(where("tag:"+key, value), inCluster...))
}

// unlisted returns the group's members that EC2 did not show.
func unlisted(scaling *astypes.AutoScalingGroup, shown []ec2types.Instance) []astypes.Instance {
	if scaling == nil {
		return nil
	}
	ids := map[string]bool{}
	for _, instance := range shown {
		ids[aws.ToString(instance.InstanceId)] = true
	}
	return lists.Keep(members(scaling), func(member astypes.Instance) bool { return !ids[aws.ToString(member.InstanceId)] })
}

// remainsKept bounds the terminated instances of a group that replaces them without end.
const remainsKept = 6

var instanceSource = &source{
	name:    "instances",
	follows: []*source{launchedSource, templateSource, updateSource},
	read:    eachGroup(chooseInstances),
}

func chooseInstances(_ context.Context, r *reading, g *group) {
	launched, failure := g.launched.items, g.launched.err
	if !g.gaps.record("instances of "+g.Name, failure) && g.scaling == nil {
		return
	}
	chosen := launched
	if g.only == nil {
		chosen = instancesToCheck(r, g, launched)
	}
	g.windows = map[string]bool{}
	for _, instance := range chosen {
		g.windows[aws.ToString(instance.InstanceId)] = strings.EqualFold(string(instance.Platform), "windows")
	}
	instances := lists.Convert(chosen, decode.Instance)
	if g.only == nil {
		instances = append(instances, lists.Convert(unlisted(g.scaling, launched), func(member astypes.Instance) evidence.Instance {
			return memberOf(member, failure == nil)
		})...)
	}
	slices.SortFunc(instances, func(a, b evidence.Instance) int { return strings.Compare(a.ID, b.ID) })
	g.Instances = evidence.Known(instances)
	if g.only != nil {
		g.narrow()
	}
}

// instancesToCheck returns the instances that should have a Node, and the terminated ones worth a post-mortem.
func instancesToCheck(r *reading, g *group, launched []ec2types.Instance) []ec2types.Instance {
	live := lists.Keep(launched, isLive)
	if g.scaling != nil {
		inService := map[string]bool{}
		for _, member := range members(g.scaling) {
			inService[aws.ToString(member.InstanceId)] = true
		}
		live = lists.Keep(live, func(instance ec2types.Instance) bool { return inService[aws.ToString(instance.InstanceId)] })
	} else {
		// Without its Auto Scaling group, a stopped instance cannot be told from one in a warm pool or in Standby.
		live = lists.Keep(live, func(instance ec2types.Instance) bool { return g.pool || !strings.HasPrefix(stateOf(instance), "stop") })
	}
	allThatIsLeft := len(live) == 0 && (!r.target.whole() || g.Desired.Value > 0)
	remains := lists.Keep(launched, func(instance ec2types.Instance) bool {
		// Karpenter deletes the claim of an instance that EC2 ended, so nothing else shows the failure.
		failedInPool := g.pool && failedToLaunch(instance) && !launchedAfter(live, instance)
		isSubject := allThatIsLeft || failedInPool || g.blamed(aws.ToString(instance.InstanceId))
		return !isLive(instance) && !r.auditing() && isSubject
	})
	slices.SortStableFunc(remains, func(a, b ec2types.Instance) int { return decode.UTC(b.LaunchTime).Compare(decode.UTC(a.LaunchTime)) })
	return append(live, first(remains, remainsKept)...)
}

// failedToLaunch says that EC2 ended the instance for a fault of the request, and not because someone asked.
func failedToLaunch(instance ec2types.Instance) bool {
	if instance.StateReason == nil {
		return false
	}
	code := cmp.Or(aws.ToString(instance.StateReason.Code), aws.ToString(instance.StateReason.Message))
	return strings.HasPrefix(code, "Client.") && !strings.Contains(code, "Initiated")
}

func launchedAfter(instances []ec2types.Instance, earlier ec2types.Instance) bool {
	return slices.ContainsFunc(instances, func(i ec2types.Instance) bool { return decode.UTC(i.LaunchTime).After(decode.UTC(earlier.LaunchTime)) })
}

func stateOf(instance ec2types.Instance) string {
	if instance.State == nil {
		return ""
	}
	return string(instance.State.Name)
}

func isLive(instance ec2types.Instance) bool {
	return !(&evidence.Instance{State: stateOf(instance)}).Gone()
}

// memberOf is what Auto Scaling alone knows of an instance. One that EC2 answered without is too new to show.
func memberOf(member astypes.Instance, tooNew bool) evidence.Instance {
	instance := evidence.Instance{
		ID: aws.ToString(member.InstanceId), Type: aws.ToString(member.InstanceType),
		Zone: aws.ToString(member.AvailabilityZone), Image: aws.ToString(member.ImageId),
	}
	if tooNew || strings.HasPrefix(string(member.LifecycleState), "Pending") {
		instance.State = "pending"
	}
	if template := member.LaunchTemplate; template != nil && !strings.HasPrefix(aws.ToString(template.Version), "$") {
		instance.Template = aws.ToString(template.LaunchTemplateId)
		instance.TemplateVersion = aws.ToString(template.Version)
	}
	return instance
}
