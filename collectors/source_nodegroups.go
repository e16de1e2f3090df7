package collectors

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/eks"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
)

// This file finds and reads managed node groups.

func (r *regionReader) nodegroupNames(ctx context.Context, cluster string) ([]string, error) {
	return allPages(ctx, eks.NewListNodegroupsPaginator(r.eks, &eks.ListNodegroupsInput{ClusterName: &cluster}),
		func(page *eks.ListNodegroupsOutput) []string { return page.Nodegroups })
}

// readNodegroups reads the managed node groups. It leaves out any that were deleted after they were listed.
func readNodegroups(ctx context.Context, r *clusterReader, names []string) map[string]*groupState {
	return mapParallel(names, func(name string) (_ *groupState, keep bool) { return readManaged(ctx, r, name) })
}

// findNodegroup finds the managed node group that the user means. It tries, in this order: the exact name, the
// instances that a deleted group of that name left behind, a prefix of a name, and a deleted Auto Scaling
// group that has the name in its own.
func findNodegroup(ctx context.Context, reader *clusterReader, name string) (*groupState, error) {
	// deleted stands for a node group of this name that no longer exists. It is nil if the name is not valid.
	var deleted *groupState
	if validEKSName.MatchString(name) {
		group, exists := readManaged(ctx, reader, name)
		if exists {
			return group, nil
		}
		deleted = group
	}
	names, listErr := reader.nodegroupNames(ctx, reader.cluster.Name)
	search := failedSearch{
		kind:         "managed node group",
		typed:        name,
		place:        "the cluster " + reader.cluster.Name,
		existing:     names,
		listErr:      listErr,
		adviceIfNone: "try --asg or --nodepool",
	}
	if deleted == nil {
		return nil, search.err()
	}

	leftovers, leftoversErr := instancesLaunchedBy(ctx, reader, deleted)
	if len(leftovers) > 0 {
		newest := slices.MaxFunc(leftovers, compareEC2LaunchTimes)
		deleted.ScalingGroup = decode.Tag(newest.Tags, tagScalingGroup)
		return deleted, nil
	}

	if fullName, ok := matchPrefix(name, names); ok {
		reader.options.progressOfPrefix("node group", name, fullName)
		g, _ := readManaged(ctx, reader, fullName)
		return g, nil
	}

	// EKS calls a node group's Auto Scaling group "eks-NAME-UUID".
	scalingName := regexp.MustCompile(`^eks-` + name + `-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	deleted.ScalingGroup = deletedScalingGroup(ctx, reader.session, scalingName)
	if deleted.ScalingGroup != "" {
		deleted.notRead.add(evidence.Gap{
			Source: "node group " + name,
			Reason: "the node group was deleted. The Auto Scaling group " + deleted.ScalingGroup +
				" was matched to it only by its name, so it may have belonged to another cluster",
		})
		return deleted, nil
	}
	if leftoversErr != nil {
		return nil, fmt.Errorf("%w (the instances of a deleted node group could not be looked for: %s)",
			search.err(), reasonOf(leftoversErr))
	}
	return nil, search.err()
}

// readManaged reads a managed node group and its Auto Scaling group. exists is false only if EKS says that
// there is no such group.
func readManaged(ctx context.Context, reader *clusterReader, name string) (group *groupState, exists bool) {
	group = &groupState{Group: evidence.Group{Name: name}, isManaged: true}
	in := &eks.DescribeNodegroupInput{ClusterName: &reader.cluster.Name, NodegroupName: &name}
	out, err := reader.eks.DescribeNodegroup(ctx, in)
	if isAWSNotFound(err) {
		group.Status = evidence.StatusDeleted
		return group, false
	}
	group.notRead.recordEssential("node group "+name, err)
	if err != nil || out.Nodegroup == nil {
		return group, true
	}
	group.nodegroup = out.Nodegroup
	decode.Nodegroup(&group.Group, out.Nodegroup)
	if group.ScalingGroup != "" {
		readScalingGroup(ctx, reader, group)
	}
	return group, true
}
