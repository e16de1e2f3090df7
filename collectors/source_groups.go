package collectors

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// The tags that tie an instance or an Auto Scaling group to its owner.
const (
	tagOwnership    = "kubernetes.io/cluster/" // and the cluster's name
	tagCluster      = "eks:cluster-name"
	tagPoolCluster  = "eks:eks-cluster-name"
	tagMember       = "aws:eks:cluster-name" // EKS's own, on an instance that takes part in a cluster
	tagNodegroup    = "eks:nodegroup-name"
	tagScalingGroup = "aws:autoscaling:groupName"
	tagNodePool     = "karpenter.sh/nodepool"
	tagEksctlGroup  = "alpha.eksctl.io/nodegroup-name"
	tagAutoPool     = "eks:kubernetes-node-pool-name"
)

// group is a group as it is being read.
type group struct {
	evidence.Group
	gaps gaps

	// managed is set for a managed node group, even where nodegroup could not be read.
	managed   bool
	nodegroup *ekstypes.Nodegroup
	scaling   *astypes.AutoScalingGroup
	// pool is set for a NodePool, of Karpenter or Auto Mode.
	pool bool
	// only is the one instance to keep, where the user named it.
	only *ec2types.Instance
	// failedUpdate is the latest update of the nodes, if it failed.
	failedUpdate *ekstypes.Update
	// launched is EC2's answer for the group's instances, terminated ones too.
	launched answer[ec2types.Instance]
	// search is set for hybrid nodes whose role is yet to be found.
	search *entrySearch
	// windows holds the IDs of the instances that EC2 says run Windows.
	windows map[string]bool
}

func (g *group) instances() []*evidence.Instance {
	instances := make([]*evidence.Instance, len(g.Instances.Value))
	for i := range instances {
		instances[i] = &g.Instances.Value[i]
	}
	return instances
}

func (g *group) templates() []*evidence.Template {
	templates := lists.Keep([]*evidence.Template{g.Own, g.Next}, func(t *evidence.Template) bool { return t != nil })
	for i := range g.Others {
		templates = append(templates, &g.Others[i])
	}
	return templates
}

// blamed says whether a health issue or the failed update names the instance.
func (g *group) blamed(id string) bool {
	return slices.ContainsFunc(g.Issues.Value, func(issue evidence.Issue) bool { return slices.Contains(issue.Resources, id) }) ||
		g.failedUpdate != nil && slices.ContainsFunc(g.failedUpdate.Errors, func(e ekstypes.ErrorDetail) bool {
			return slices.Contains(e.ResourceIds, id)
		})
}

// failing says that the instance is known to have no Ready Node, or is blamed for having none.
func (g *group) failing(instance *evidence.Instance) bool {
	if node, known := instance.Node.Get(); known {
		return node == nil || !node.IsReady()
	}
	return g.blamed(instance.ID)
}

// troubled says that a node is missing, or that EKS reports a fault.
func (g *group) troubled() bool {
	return len(g.Issues.Value) > 0 || g.failedUpdate != nil || slices.ContainsFunc(g.instances(), g.failing)
}

var groupSource = &source{
	name: "groups",
	actions: []string{
		"autoscaling:DescribeAutoScalingGroups", "autoscaling:DescribeScalingActivities", "ec2:DescribeInstances",
		"eks:DescribeAccessEntry", "eks:DescribeNodegroup", "eks:ListAccessEntries", "eks:ListNodegroups",
		"iam:GetRole",
	},
	kube: []kubeRule{
		{nodePoolResource, "list", nil}, {nodeClaimResource, "list", nil}, {claimEventResource, "list", nil},
		{ec2NodeClassResource, "get", nil}, {autoNodeClassResource, "get", nil}, {nodeResource, "list", nil},
	},
	read: readGroups,
}

func readGroups(ctx context.Context, r *reading) {
	if r.target.whole() {
		r.found = findAllGroups(ctx, r)
	} else if g, err := findTarget(ctx, r); err != nil {
		r.noTarget = err
	} else {
		r.found = []*group{g}
	}
	r.groups = r.found
}

// findTarget takes a name for what has it, even if it was given as one of another kind.
func findTarget(ctx context.Context, r *reading) (*group, error) {
	target, name := r.target, r.target.part()
	if target.Name != "" {
		if exact := identify(ctx, r, name); !exact.whole() {
			return findByKind(ctx, r, exact)
		}
		if untagged, _ := scalingGroupNamed(ctx, r, name); untagged != nil {
			return findScalingGroup(ctx, r, name)
		}
		g, err := findNodegroup(ctx, r, name)
		if err != nil {
			return nil, fmt.Errorf("no node, NodeClaim, NodePool or Auto Scaling group was found by that name, and %w", err)
		}
		return g, nil
	}
	g, err := findByKind(ctx, r, target)
	if err == nil || target.Instance != "" {
		return g, err
	}
	exact := identify(ctx, r, name)
	if exact.whole() {
		return nil, err
	}
	return findByKind(ctx, r, exact)
}

func findByKind(ctx context.Context, r *reading, t Target) (*group, error) {
	switch {
	case t.Nodegroup != "":
		return findNodegroup(ctx, r, t.Nodegroup)
	case t.ASG != "":
		return findScalingGroup(ctx, r, t.ASG)
	case t.NodePool != "":
		return findNodePool(ctx, r, t.NodePool)
	default:
		return findInstance(ctx, r, t.Instance)
	}
}

// findAllGroups joins what EKS, Auto Scaling, Kubernetes and the instances' tags each know, so that
// one denied list hides as little as it can.
func findAllGroups(ctx context.Context, r *reading) []*group {
	var (
		managed       map[string]*group
		scaling       []astypes.AutoScalingGroup
		instances     []ec2types.Instance
		pools, hybrid []*group
		listing       error
	)
	together(
		func() {
			var names []string
			names, listing = r.nodegroupNames(ctx, r.cluster.Name)
			r.gaps.recordEssential("managed node groups", listing)
			managed = readNodegroups(ctx, r, names)
		},
		func() {
			var err error
			scaling, err = clusterScalingGroups(ctx, r)
			r.gaps.recordEssential("self-managed groups", err)
		},
		func() {
			var err error
			instances, err = r.clusterInstances(ctx)
			r.gaps.record("instances of the cluster", err)
		},
		func() { pools = findAllNodePools(ctx, r) },
		func() { hybrid = findHybridGroups(ctx, r) },
	)
	var unlisted, selfManaged []string
	note := func(scalingGroup, nodegroup string) {
		if nodegroup == "" {
			selfManaged = append(selfManaged, scalingGroup)
		} else if listing != nil {
			unlisted = append(unlisted, nodegroup)
		}
	}
	for _, each := range scaling {
		note(aws.ToString(each.AutoScalingGroupName), scalingTag(&each, tagNodegroup))
	}
	for _, each := range lists.Keep(instances, isLive) {
		note(decode.Tag(each.Tags, tagScalingGroup), decode.Tag(each.Tags, tagNodegroup))
	}
	maps.Copy(managed, readNodegroups(ctx, r, lists.Distinct(unlisted)))
	own := gather(lists.Distinct(selfManaged), func(name string) (*group, bool) {
		g := readSelfManaged(ctx, r, name)
		return g, g.Status != evidence.StatusDeleted
	})
	return slices.Concat(slices.Collect(maps.Values(managed)), slices.Collect(maps.Values(own)), pools, hybrid)
}

// findInstance returns the instance's group, or a group of its own.
func findInstance(ctx context.Context, r *reading, id string) (*group, error) {
	found, err := r.describeInstances(ctx, where("instance-id", id))
	if err != nil {
		g := &group{Group: evidence.Group{Name: id}, only: &ec2types.Instance{InstanceId: &id}}
		g.gaps.recordEssential("instance "+id, err)
		return g, nil
	}
	if len(found) == 0 {
		return nil, noInstance(id, r.name)
	}
	tags := found[0].Tags
	if err := checkOwner(r, "instance "+id, decode.Tag(tags, tagCluster), decode.Tag(tags, tagPoolCluster)); err != nil {
		return nil, err
	}
	g := &group{Group: evidence.Group{Name: id, Kind: evidence.SelfManaged}}
	switch {
	case decode.Tag(tags, tagNodegroup) != "":
		g, _ = readManaged(ctx, r, decode.Tag(tags, tagNodegroup))
	case decode.Tag(tags, tagScalingGroup) != "":
		g = readSelfManaged(ctx, r, decode.Tag(tags, tagScalingGroup))
	case poolOf(found[0]) != "":
		g = poolOfInstance(ctx, r, found[0])
	}
	if g.ScalingGroup == "" {
		g.ScalingGroup = decode.Tag(tags, tagScalingGroup)
	}
	g.only = &found[0]
	return g, nil
}

// checkOwner refuses what EKS says is another cluster's, as every comparison would then mislead.
func checkOwner(r *reading, what string, owners ...string) error {
	for _, owner := range owners {
		if owner != "" && owner != r.cluster.Name {
			return fmt.Errorf("the %s belongs to the cluster %s, not %s: pass --cluster %[2]s", what, owner, r.cluster.Name)
		}
	}
	return nil
}

// narrow drops what the group says of instances other than the named one.
func (g *group) narrow() {
	id := aws.ToString(g.only.InstanceId)
	if g.scaling != nil && isLive(*g.only) {
		g.noteOutOfService(id)
	}
	g.Desired = evidence.Fact[int]{}
	g.Issues.Value = lists.Keep(g.Issues.Value, func(issue evidence.Issue) bool {
		return slices.Contains(issue.Resources, id) || !slices.ContainsFunc(issue.Resources, awsname.IsInstanceID)
	})
	g.Conditions = lists.Keep(g.Conditions, func(c evidence.Condition) bool { return c.Instance == id || !isClaim(c) })
	if instance := g.Instances.Value[0]; g.Name == id {
		g.Subnets = lists.Distinct([]string{instance.Subnet})
		g.InstanceTypes = lists.Distinct([]string{instance.Type})
		g.Tags = instance.Tags
	}
}
