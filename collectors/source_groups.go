package collectors

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file finds the groups to read: all those of the cluster, or the one that the user asked about. A group is a
// managed node group, an Auto Scaling group, a NodePool, the hybrid nodes or one lone instance.

var groupSource = register(&source{
	name: "groups",
	actions: []string{
		"autoscaling:DescribeAutoScalingGroups", "autoscaling:DescribeScalingActivities", "ec2:DescribeInstances",
		"eks:DescribeAccessEntry", "eks:DescribeNodegroup", "eks:ListAccessEntries", "eks:ListNodegroups",
		"iam:GetRole",
	},
	kubeRules: []kubeRule{
		canList(nodePoolResource), canList(nodeClaimResource), canList(claimEventResource),
		canGet(ec2NodeClassResource), canGet(autoNodeClassResource), canList(nodeResource),
	},
	read: readGroups,
})

func readGroups(ctx context.Context, reader *clusterReader) {
	if reader.target.isWholeCluster() {
		reader.foundGroups = findAllGroups(ctx, reader)
	} else {
		group, err := findTarget(ctx, reader)
		if err != nil {
			reader.targetErr = err
			return
		}
		reader.foundGroups = []*groupState{group}
	}
	reader.groups = reader.foundGroups
}

// findTarget finds the group that the user asked about. If the name was given with the wrong flag, such as a
// NodePool's name with --nodegroup, it still finds what has that name.
func findTarget(ctx context.Context, reader *clusterReader) (*groupState, error) {
	if reader.target.Name != "" {
		return findByNameAlone(ctx, reader, reader.target.Name)
	}
	group, err := findByKind(ctx, reader, reader.target)
	if err == nil || reader.target.Instance != "" {
		return group, err
	}
	if otherKind, found := identify(ctx, reader, reader.target.name()); found {
		return findByKind(ctx, reader, otherKind)
	}
	return nil, err
}

// findByNameAlone finds the group for a name whose kind the user did not give.
func findByNameAlone(ctx context.Context, reader *clusterReader, name string) (*groupState, error) {
	if target, found := identify(ctx, reader, name); found {
		return findByKind(ctx, reader, target)
	}
	// identify finds only the Auto Scaling groups that have the cluster's tag.
	if untagged, _ := scalingGroupNamed(ctx, reader, name); untagged != nil {
		return findScalingGroup(ctx, reader, name)
	}
	// The name may still be a prefix, or that of a deleted node group.
	group, err := findNodegroup(ctx, reader, name)
	if err != nil {
		return nil, fmt.Errorf("no node, NodeClaim, NodePool or Auto Scaling group has that name, and %w", err)
	}
	return group, nil
}

func findByKind(ctx context.Context, reader *clusterReader, target Target) (*groupState, error) {
	switch {
	case target.Nodegroup != "":
		return findNodegroup(ctx, reader, target.Nodegroup)
	case target.ASG != "":
		return findScalingGroup(ctx, reader, target.ASG)
	case target.NodePool != "":
		return findNodePool(ctx, reader, target.NodePool)
	default:
		return findInstance(ctx, reader, target.Instance)
	}
}

// findAllGroups combines what EKS, Auto Scaling, Kubernetes and the instances' tags show, so that one denied
// call hides as few groups as possible.
func findAllGroups(ctx context.Context, reader *clusterReader) []*groupState {
	var (
		managed       map[string]*groupState
		scalingGroups []astypes.AutoScalingGroup
		instances     []ec2types.Instance
		pools, hybrid []*groupState

		nodegroupsErr, scalingErr, instancesErr error
	)
	inParallel(
		func() {
			var names []string
			names, nodegroupsErr = reader.nodegroupNames(ctx, reader.cluster.Name)
			managed = readNodegroups(ctx, reader, names)
		},
		func() { scalingGroups, scalingErr = clusterScalingGroups(ctx, reader) },
		func() { instances, instancesErr = reader.clusterInstances(ctx) },
		func() { pools = findAllNodePools(ctx, reader) },
		func() { hybrid = findHybridGroups(ctx, reader) },
	)
	// Without either list a group may be missed, so an essential failure makes the verdict inconclusive.
	reader.notRead.recordEssential("managed node groups", nodegroupsErr)
	reader.notRead.recordEssential("self-managed groups", scalingErr)
	reader.notRead.record("instances of the cluster", instancesErr)

	managedNames, selfManagedNames := groupNamesInTags(scalingGroups, instances)
	if nodegroupsErr != nil {
		managed = readNodegroups(ctx, reader, managedNames)
	}
	selfManaged := mapParallel(selfManagedNames, func(name string) (_ *groupState, keep bool) {
		g := readSelfManaged(ctx, reader, name)
		exists := g.Status != evidence.StatusDeleted
		return g, exists
	})
	groups := slices.Collect(maps.Values(managed))
	groups = slices.AppendSeq(groups, maps.Values(selfManaged))
	return slices.Concat(groups, pools, hybrid)
}

// groupNamesInTags returns the managed node groups, and the self-managed Auto Scaling groups, that the tags show.
func groupNamesInTags(
	scalingGroups []astypes.AutoScalingGroup, instances []ec2types.Instance,
) (managed, selfManaged []string) {
	add := func(scalingGroup, nodegroup string) {
		if nodegroup != "" {
			managed = append(managed, nodegroup)
		} else {
			selfManaged = append(selfManaged, scalingGroup)
		}
	}
	for _, group := range scalingGroups {
		add(aws.ToString(group.AutoScalingGroupName), scalingTag(&group, tagNodegroup))
	}
	for _, instance := range lists.Keep(instances, isLive) {
		add(decode.Tag(instance.Tags, tagScalingGroup), decode.Tag(instance.Tags, tagNodegroup))
	}
	return lists.DistinctNonEmpty(managed), lists.DistinctNonEmpty(selfManaged)
}

// findInstance returns the instance's group. An instance that belongs to no group becomes a group of its own.
func findInstance(ctx context.Context, reader *clusterReader, id string) (*groupState, error) {
	found, err := reader.describeInstances(ctx, ec2Filter("instance-id", id))
	if err != nil {
		group := &groupState{Group: evidence.Group{Name: id}, namedInstance: &ec2types.Instance{InstanceId: &id}}
		group.notRead.recordEssential("instance "+id, err)
		return group, nil
	}
	if len(found) == 0 {
		return nil, noInstance(id, reader.region)
	}
	tags := found[0].Tags
	owners := []string{decode.Tag(tags, tagCluster), decode.Tag(tags, tagPoolCluster)}
	if err := checkOwner(reader.cluster.Name, "instance "+id, owners...); err != nil {
		return nil, err
	}
	group := &groupState{Group: evidence.Group{Name: id, Kind: evidence.SelfManaged}}
	switch {
	case decode.Tag(tags, tagNodegroup) != "":
		group, _ = readManaged(ctx, reader, decode.Tag(tags, tagNodegroup))
	case decode.Tag(tags, tagScalingGroup) != "":
		group = readSelfManaged(ctx, reader, decode.Tag(tags, tagScalingGroup))
	case nodePoolNameOf(found[0]) != "":
		group = readNodePoolOf(ctx, reader, found[0])
	}
	if group.ScalingGroup == "" {
		group.ScalingGroup = decode.Tag(tags, tagScalingGroup)
	}
	group.namedInstance = &found[0]
	return group, nil
}

// checkOwner returns an error if a resource's tags say that it belongs to another cluster. Comparing it with
// this cluster would only give wrong findings.
func checkOwner(cluster, resource string, owners ...string) error {
	for _, owner := range owners {
		if owner != "" && owner != cluster {
			return fmt.Errorf("the %s belongs to the cluster %s, not %s: pass --cluster %[2]s",
				resource, owner, cluster)
		}
	}
	return nil
}
