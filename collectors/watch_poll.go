package collectors

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/watch"
)

// This file makes the few calls of one poll of the watch command: the instances, the Auto Scaling groups, the nodes
// and Karpenter's objects.

// poll holds what one call of Look has read.
type poll struct {
	*clusterReader
	instances []ec2types.Instance
	// scalingGroups holds the Auto Scaling groups by name.
	scalingGroups  map[string]*astypes.AutoScalingGroup
	nodes          nodeIndex
	claims         []claimSummary
	pools          []decode.NodePool
	capacityErrors []evidence.Event

	instanceErr  error
	scalingErr   error
	nodeErr      error
	karpenterErr error
}

// readAWS reads the target's instances and Auto Scaling groups.
func (p *poll) readAWS(ctx context.Context) {
	var groups []astypes.AutoScalingGroup
	// untagged holds the Auto Scaling groups that must be asked for by name, and not by the cluster's tag.
	var untagged []string
	switch {
	case p.target.Instance != "":
		p.instances, p.instanceErr = p.describeInstances(ctx, ec2Filter("instance-id", p.target.Instance))
		return
	case p.target.ASG != "":
		p.instances, p.instanceErr = p.describeInstances(ctx, ec2Filter("tag:"+tagScalingGroup, p.target.ASG))
		untagged = []string{p.target.ASG}
	default:
		inParallel(
			func() { p.instances, p.instanceErr = p.clusterInstances(ctx) },
			func() { groups, p.scalingErr = clusterScalingGroups(ctx, p.clusterReader) },
		)
	}
	p.scalingGroups = map[string]*astypes.AutoScalingGroup{}
	p.addScalingGroups(groups)
	// A launch template may tag the instances of an Auto Scaling group that does not have the tag itself.
	for _, instance := range lists.Keep(p.instances, isLive) {
		if name := decode.Tag(instance.Tags, tagScalingGroup); name != "" && p.scalingGroups[name] == nil {
			untagged = append(untagged, name)
		}
	}
	for names := range slices.Chunk(lists.DistinctNonEmpty(untagged), maxBatch) {
		if p.scalingErr == nil {
			groups, p.scalingErr = p.describeScalingGroups(ctx,
				autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: names})
			p.addScalingGroups(groups)
		}
	}
}

func (p *poll) addScalingGroups(groups []astypes.AutoScalingGroup) {
	for i := range groups {
		p.scalingGroups[aws.ToString(groups[i].AutoScalingGroupName)] = &groups[i]
	}
}

// readUntagged describes the members of groups that do not have the cluster's tag. It skips those with a
// usable node, because nothing more needs to be known about them.
func (p *poll) readUntagged(ctx context.Context) {
	if p.instanceErr != nil || p.target.Instance != "" {
		return
	}
	wanted := map[string]bool{}
	for _, scaling := range p.scalingGroups {
		for _, member := range activeMembers(scaling) {
			wanted[aws.ToString(member.InstanceId)] = true
		}
	}
	for _, c := range p.claims {
		wanted[c.instance] = true
	}
	for _, instance := range p.instances {
		delete(wanted, aws.ToString(instance.InstanceId))
	}
	maps.DeleteFunc(wanted, func(id string, _ bool) bool {
		return id == "" || (p.nodes[id] != nil && isUsable(p.nodes[id].Evidence()))
	})
	for ids := range slices.Chunk(lists.SortedKeys(wanted), maxBatch) {
		found, err := p.describeInstances(ctx, ec2Filter("instance-id", ids...))
		p.instances = append(p.instances, found...)
		p.instanceErr = cmp.Or(p.instanceErr, err)
	}
}

func (o *Observer) readKubernetes(ctx context.Context, poll *poll) {
	var nodes []decode.ListedNode
	inParallel(func() { nodes, poll.nodeErr = o.nodes.items(ctx) }, func() { o.readKarpenter(ctx, poll) })
	// The watch of nodes may stay silent for long after the server is gone. The NodePools are listed at each
	// poll, so their failure shows that sooner.
	failure, serverAnswered := errors.AsType[*kubeError](poll.karpenterErr)
	if poll.karpenterErr != nil && (!serverAnswered || failure.wholeAPI) {
		poll.nodeErr = cmp.Or(poll.nodeErr, poll.karpenterErr)
	}
	poll.nodes = indexNodes(nodes)
}

func (o *Observer) readKarpenter(ctx context.Context, poll *poll) {
	pools, err := kubeList[decode.NodePool](ctx, poll.kube, nodePoolResource, nil)
	if isKubeNotFound(err) {
		return // Karpenter is not installed.
	}
	if err == nil {
		poll.pools = pools
		poll.claims, err = o.claims.items(ctx)
	}
	if err == nil && len(poll.pools) > 0 {
		poll.capacityErrors, err = listEvents(ctx, poll.kube, claimEventResource, capacityErrorSelector)
	}
	poll.karpenterErr = err
}

// troubles returns a message for each part that could not be read.
func (p *poll) troubles() map[watch.Part]string {
	troubles := map[watch.Part]string{}
	note := func(part watch.Part, lead string, err error) {
		if err == nil {
			return
		}
		gap := gapOf("", err) // This words the reason, the missing permission and a hint.
		if gap.Permission != "" {
			gap.Reason += "; it needs the permission " + gap.Permission
		}
		troubles[part] = strings.TrimSpace(lead + " (" + gap.Reason + "). " + gap.Hint)
	}
	note(watch.AWS, "The watcher cannot see the instances, because AWS cannot be read",
		cmp.Or(p.instanceErr, p.scalingErr))
	note(watch.Kubernetes, "The watcher cannot see whether nodes join, because the Kubernetes API cannot be read",
		p.nodeErr)
	note(watch.Karpenter, "The watcher cannot see Karpenter's launches, because its objects cannot be read",
		p.karpenterErr)
	if p.nodeErr != nil {
		delete(troubles, watch.Karpenter) // The message about Kubernetes covers Karpenter's objects too.
	}
	return troubles
}
