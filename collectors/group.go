package collectors

import (
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file holds what is known about one group of nodes while the cluster is being read.

// The tags that tie an instance or an Auto Scaling group to its owner.
const (
	tagOwnership    = "kubernetes.io/cluster/" // The cluster's name follows.
	tagCluster      = "eks:cluster-name"
	tagPoolCluster  = "eks:eks-cluster-name"
	tagMember       = "aws:eks:cluster-name" // EKS sets it on an instance that has joined.
	tagNodegroup    = "eks:nodegroup-name"
	tagScalingGroup = "aws:autoscaling:groupName"
	tagNodePool     = "karpenter.sh/nodepool"
	tagEksctlGroup  = "alpha.eksctl.io/nodegroup-name"
	tagAutoPool     = "eks:kubernetes-node-pool-name"
)

// groupState is a group while it is being read: the evidence so far, and the answers from AWS that later
// sources need. A group is a managed node group, an Auto Scaling group, a NodePool, the hybrid nodes or one
// lone instance.
type groupState struct {
	evidence.Group
	// notRead lists what could not be read about the group, and why.
	notRead gapList

	// isManaged is true for a managed node group, even if nodegroup could not be read.
	isManaged bool
	// isNodePool is true for a NodePool of Karpenter or Auto Mode.
	isNodePool bool
	// nodegroup and scalingGroup are nil if the group has none, or if they could not be read.
	nodegroup    *ekstypes.Nodegroup
	scalingGroup *astypes.AutoScalingGroup
	// namedInstance is set if the user asked about one instance. The group's other instances are left out.
	namedInstance *ec2types.Instance
	// failedUpdate is the latest version update of a managed node group, if it failed.
	failedUpdate *ekstypes.Update
	// launched is EC2's list of the group's instances, including terminated ones.
	launched listResult[ec2types.Instance]
	// roleSearch is set for hybrid nodes if no access entry showed their role.
	roleSearch *entrySearch
	// windowsInstances says, by instance ID, whether EC2 reports that the instance runs Windows.
	windowsInstances map[string]bool
}

// instances returns pointers to the group's instances, so that a source can add to them.
func (g *groupState) instances() []*evidence.Instance {
	instances := make([]*evidence.Instance, len(g.Instances.Value))
	for i := range instances {
		instances[i] = &g.Instances.Value[i]
	}
	return instances
}

// templates returns every launch template of the group that was read: the user's own, the one for the next launch,
// and other versions in use.
func (g *groupState) templates() []*evidence.Template {
	exists := func(t *evidence.Template) bool { return t != nil }
	templates := lists.Keep([]*evidence.Template{g.UserTemplate, g.NextTemplate}, exists)
	for i := range g.OtherTemplates {
		templates = append(templates, &g.OtherTemplates[i])
	}
	return templates
}

// isBlamed reports whether a health issue, or the failed update, lists the instance.
func (g *groupState) isBlamed(id string) bool {
	for _, issue := range g.Issues.Value {
		if slices.Contains(issue.Resources, id) {
			return true
		}
	}
	if g.failedUpdate == nil {
		return false
	}
	return slices.ContainsFunc(g.failedUpdate.Errors, func(detail ekstypes.ErrorDetail) bool {
		return slices.Contains(detail.ResourceIds, id)
	})
}

// isFailing reports whether the instance has no Ready node. If Kubernetes could not be read, it goes by what
// EKS says.
func (g *groupState) isFailing(instance *evidence.Instance) bool {
	if node, known := instance.Node.Get(); known {
		return node == nil || !node.IsReady()
	}
	return g.isBlamed(instance.ID)
}

// hasProblem reports whether a node is missing, or EKS reports a fault.
func (g *groupState) hasProblem() bool {
	return len(g.Issues.Value) > 0 || g.failedUpdate != nil || slices.ContainsFunc(g.instances(), g.isFailing)
}

// keepOnlyNamedInstance drops what the group says about instances other than the one that the user asked about.
func (g *groupState) keepOnlyNamedInstance() {
	id := aws.ToString(g.namedInstance.InstanceId)
	if g.scalingGroup != nil && isLive(*g.namedInstance) {
		g.noteOutOfService(id)
	}
	g.Desired = evidence.Fact[int]{} // The group's size becomes unknown, because only one instance is kept.
	g.Issues.Value = lists.Keep(g.Issues.Value, func(issue evidence.Issue) bool {
		return slices.Contains(issue.Resources, id) || !slices.ContainsFunc(issue.Resources, awsname.IsInstanceID)
	})
	g.Conditions = lists.Keep(g.Conditions, func(condition evidence.Condition) bool {
		return condition.Instance == id || !isClaim(condition)
	})
	// An instance that belongs to no group is a group of its own, named after its ID.
	if g.Name == id {
		instance := g.Instances.Value[0]
		g.Subnets = lists.DistinctNonEmpty([]string{instance.Subnet})
		g.InstanceTypes = lists.DistinctNonEmpty([]string{instance.Type})
		g.Tags = instance.Tags
	}
}
