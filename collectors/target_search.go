package collectors

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file finds the cluster, group or instance behind a name, if the user did not say which it is.

// locate fills in the cluster of a target that has none. If the target is a node's IP address, it finds the instance.
func (r *regionReader) locate(ctx context.Context, target Target) (Target, error) {
	filter := instanceFilter(target)
	isAddress := filter != nil && target.Instance == ""
	switch {
	case target.Cluster != "" && !isAddress:
		return target, nil
	case filter != nil:
		return r.locateInstance(ctx, target, filter)
	case target.isWholeCluster():
		target.Cluster = target.DefaultCluster
		return target, nil
	}
	return r.searchClusters(ctx, target)
}

// instanceFilter returns an EC2 filter for a target that is an instance ID, an IP address or a name like
// "ip-10-0-1-23". For any other target it returns nil.
func instanceFilter(target Target) []ec2types.Filter {
	if target.Instance != "" {
		return ec2Filter("instance-id", target.Instance)
	}
	address := target.Name
	if found := addressInName.FindStringSubmatch(strings.ToLower(target.Name)); found != nil {
		numbers := strings.TrimPrefix(found[1], "-") // The match is like "-10-0-1-23".
		address = strings.ReplaceAll(numbers, "-", ".")
	}
	if _, err := netip.ParseAddr(address); err != nil {
		return nil
	}
	return ec2Filter("private-ip-address", address)
}

// locateInstance finds the instance that matches the filter, and the cluster in its tags.
func (r *regionReader) locateInstance(ctx context.Context, target Target, filter []ec2types.Filter) (Target, error) {
	in := &ec2.DescribeInstancesInput{Filters: filter, IncludeManagedResources: aws.Bool(true)}
	found, err := r.listInstances(ctx, in)
	if fatal := fatalError(err, r.region); fatal != nil {
		return target, fatal
	}
	found = preferNodes(found, target)
	if len(found) > 1 {
		ids := lists.Convert(found, func(i ec2types.Instance) string { return aws.ToString(i.InstanceId) })
		return target, fmt.Errorf("more than one instance has the address of %s%s",
			target.Name, listWithPrefix(": choose one of ", ids))
	}
	if len(found) == 1 {
		target.Instance = aws.ToString(found[0].InstanceId)
		target.Name = ""
		target.Cluster = cmp.Or(target.Cluster, clusterOfInstance(found[0]))
	}
	target.Cluster = cmp.Or(target.Cluster, target.DefaultCluster)
	switch {
	case target.Cluster != "":
		return target, nil
	case err != nil:
		return target, fmt.Errorf("%s could not be looked up (%s): pass --cluster", target.name(), reasonOf(err))
	case len(found) == 0:
		return target, noInstance(target.name(), r.region)
	}
	return target, fmt.Errorf("the tags of the instance %s do not show its cluster: pass --cluster", target.Instance)
}

// preferNodes narrows down instances that have the same IP address in different VPCs. It prefers those of the
// target's cluster, then those of the default cluster, then those of any cluster.
func preferNodes(instances []ec2types.Instance, target Target) []ec2types.Instance {
	nodes := lists.Keep(instances, func(in ec2types.Instance) bool { return clusterOfInstance(in) != "" })
	if len(nodes) == 0 {
		return instances
	}
	for _, cluster := range []string{target.Cluster, target.DefaultCluster} {
		inCluster := lists.Keep(nodes, func(in ec2types.Instance) bool { return clusterOfInstance(in) == cluster })
		if len(inCluster) > 0 {
			return inCluster
		}
	}
	return nodes
}

func noInstance(name, region string) error {
	return fmt.Errorf("there is no instance %s in %s. EC2 lists a terminated instance for only about an hour: "+
		"give the name of its group instead", name, region)
}

// clusterOfInstance returns the cluster in an instance's tags. It returns "" if they show none, or several.
func clusterOfInstance(instance ec2types.Instance) string {
	for _, key := range []string{tagMember, tagCluster, tagPoolCluster} {
		if cluster := decode.Tag(instance.Tags, key); cluster != "" {
			return cluster
		}
	}
	var owners []string
	for _, tag := range instance.Tags {
		if name, found := strings.CutPrefix(aws.ToString(tag.Key), tagOwnership); found {
			owners = append(owners, name)
		}
	}
	if len(owners) != 1 {
		return ""
	}
	return owners[0]
}

// searchClusters finds the one cluster of the region that has the target's name. It tries the default cluster first.
func (r *regionReader) searchClusters(ctx context.Context, target Target) (Target, error) {
	isUnknownKind := target.Name != ""
	if target.DefaultCluster != "" && (!isUnknownKind || r.clusterHas(ctx, target.DefaultCluster, target.Name)) {
		target.Cluster = target.DefaultCluster
		return target, nil
	}
	names, err := r.clusterNames(ctx)
	if fatal := fatalError(err, r.region); fatal != nil {
		return target, fatal
	}
	matches := lists.SortedKeys(mapParallel(names, func(cluster string) (_ struct{}, keep bool) {
		return struct{}{}, r.clusterHas(ctx, cluster, target.name())
	}))
	switch {
	case len(matches) > 1:
		return target, fmt.Errorf("more than one cluster has %q: pass --cluster%s", target.name(),
			listWithPrefix(" with one of ", matches))
	case len(matches) == 1:
		target.Cluster = matches[0]
	case target.DefaultCluster != "":
		target.Cluster = target.DefaultCluster
	case len(names) == 1:
		target.Cluster = names[0] // The name may be a prefix, or that of a deleted group.
	case err == nil:
		return target, fmt.Errorf("no cluster in %s has a group or node named %q: "+
			"check --region, or pass --cluster%s",
			r.region, target.name(), listWithPrefix(" with one of ", names))
	}
	return target, nil
}

// clusterHas reports whether a group or a node of the cluster has exactly this name.
func (r *regionReader) clusterHas(ctx context.Context, cluster, name string) bool {
	described, err := r.describeCluster(ctx, cluster)
	if err != nil {
		return false
	}
	target := Target{Cluster: cluster, Name: name}
	reader, err := r.newClusterReader(evidence.Diagnose, target, time.Now(), described, nil)
	if err != nil {
		return false
	}
	defer reader.kube.close()
	_, found := identify(ctx, reader, name)
	return found
}

// identify returns the target that has exactly this name in the cluster: a managed node group, an Auto Scaling
// group, a NodePool, a NodeClaim or a node, in that order.
func identify(ctx context.Context, reader *clusterReader, name string) (target Target, found bool) {
	var nodegroup, scalingGroup, karpenter, node Target
	inParallel(
		func() { nodegroup = identifyNodegroup(ctx, reader, name) },
		func() { scalingGroup = identifyScalingGroup(ctx, reader, name) },
		func() { karpenter = identifyInKarpenter(ctx, reader, name) },
		func() { node = identifyNode(ctx, reader, name) },
	)
	target = cmp.Or(nodegroup, scalingGroup, karpenter, node)
	return target, target != Target{}
}

func identifyNodegroup(ctx context.Context, reader *clusterReader, name string) Target {
	if !validEKSName.MatchString(name) {
		return Target{}
	}
	in := &eks.DescribeNodegroupInput{ClusterName: &reader.cluster.Name, NodegroupName: &name}
	if _, err := reader.eks.DescribeNodegroup(ctx, in); err != nil {
		return Target{}
	}
	return Target{Nodegroup: name}
}

// identifyScalingGroup also accepts the name that eksctl gave to a self-managed group.
func identifyScalingGroup(ctx context.Context, reader *clusterReader, name string) Target {
	groups, _ := clusterScalingGroups(ctx, reader)
	for _, group := range groups {
		groupName := aws.ToString(group.AutoScalingGroupName)
		if groupName == name || scalingTag(&group, tagEksctlGroup) == name {
			return Target{ASG: groupName}
		}
	}
	return Target{}
}

func identifyNode(ctx context.Context, reader *clusterReader, name string) Target {
	nodes, _ := reader.nodes(ctx)
	for _, node := range nodes {
		if id := awsname.LastPart(node.ProviderID); node.Name == name && awsname.IsInstanceID(id) {
			return Target{Instance: id}
		}
	}
	return Target{}
}

// identifyInKarpenter finds a NodePool or a NodeClaim. A NodeClaim leads to its instance, or to its NodePool
// if it has no instance or was deleted.
func identifyInKarpenter(ctx context.Context, reader *clusterReader, name string) Target {
	var (
		pools  map[string]decode.NodePool
		claims []decode.NodeClaim
	)
	inParallel(func() { pools, _ = listNodePools(ctx, reader) }, func() { claims, _ = reader.claims(ctx) })
	if _, isPool := pools[name]; isPool {
		return Target{NodePool: name}
	}
	for _, claim := range claims {
		if id := awsname.LastPart(claim.Status.ProviderID); claim.Metadata.Name == name && awsname.IsInstanceID(id) {
			return Target{Instance: id}
		}
	}
	for _, pool := range lists.SortedKeys(pools) {
		// Kubernetes generates suffixes without vowels, so "web-green" is not a NodeClaim of the NodePool "web".
		if isClaimOf(pool, name) && !strings.ContainsAny(name[len(name)-claimSuffixLength:], "aeiou") {
			return Target{NodePool: pool}
		}
	}
	return Target{}
}
