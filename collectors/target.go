package collectors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

var (
	clusterName = regexp.MustCompile(`^[0-9A-Za-z][\w-]*$`)
	// holdsInstanceID matches a provider ID, an instance's ARN, and the name of a Node that goes by its instance.
	holdsInstanceID = regexp.MustCompile(`(?:^|/)(` + awsname.InstanceIDPattern + `)(?:$|\.)`)
	addressInName   = regexp.MustCompile(`^ip((?:-\d{1,3}){4})(?:$|\.)`)
	// kindPrefix is how kubectl and events put a kind before a name.
	kindPrefix = regexp.MustCompile(`(?i)^(?:node|nodeclaim|nodepool)s?(?:\.karpenter\.sh)?/`)
)

// clusterOf returns the name of a cluster that may be given by its ARN.
func clusterOf(typed string) string {
	if parsed, ok := awsname.ParseClusterARN(typed); ok {
		return parsed.Name
	}
	return typed
}

// normal undoes the spellings that other tools print: ARNs, Terraform's cluster:group, kubectl's
// kind/name and a provider ID.
func (t Target) normal() (Target, error) {
	named := []string{t.Nodegroup, t.ASG, t.NodePool, t.Instance, t.Name}
	if len(lists.Keep(named, func(name string) bool { return name != "" })) > 1 {
		return t, errors.New("more than one target is named: " +
			"pass only one of a name, --nodegroup, --asg, --nodepool and --instance")
	}
	t.Cluster = clusterOf(t.Cluster)
	if arn.IsARN(t.Cluster) {
		return t, fmt.Errorf("%q is not the ARN of an EKS cluster: give --cluster a cluster's name or ARN", t.Cluster)
	}
	t.Name = kindPrefix.ReplaceAllString(strings.TrimSpace(t.Name+t.Instance), "")
	t.Instance = ""
	if found := holdsInstanceID.FindStringSubmatch(strings.ToLower(t.Name)); found != nil {
		t.Instance = found[1]
		t.Name = ""
	}
	if strings.Contains(t.Name, ":") {
		t.Nodegroup = t.Name
		t.Name = ""
	}
	if parsed, err := arn.Parse(t.Nodegroup); err == nil {
		if parts := strings.Split(parsed.Resource, "/"); len(parts) > 2 && parts[0] == "nodegroup" {
			t.Nodegroup = parts[1] + ":" + parts[2]
		}
	}
	if cluster, group, ok := strings.Cut(t.Cluster, ":"); ok && t.whole() {
		t.Cluster = cluster
		t.Nodegroup = group
	}
	if cluster, group, ok := strings.Cut(t.Nodegroup, ":"); ok {
		if !strings.HasPrefix(cluster, t.Cluster) {
			return t, fmt.Errorf("the group %q is not in the cluster %q: name only one cluster", t.Nodegroup, t.Cluster)
		}
		t.Cluster = cluster
		t.Nodegroup = group
	}
	return t, nil
}

// part is the name of the group or node, whatever its kind.
func (t Target) part() string { return cmp.Or(t.Nodegroup, t.ASG, t.NodePool, t.Instance, t.Name) }

// whole says that the target is the cluster, and no one part of it.
func (t Target) whole() bool { return t.part() == "" }

// locate completes a target that lacks its cluster, or that names a node by its address.
func (r *region) locate(ctx context.Context, t Target) (Target, error) {
	filter := instanceFilter(t)
	switch {
	case t.Cluster != "" && (filter == nil || t.Instance != ""):
		return t, nil
	case filter != nil:
		return r.locateInstance(ctx, t, filter)
	case t.whole():
		t.Cluster = t.DefaultCluster
		return t, nil
	}
	return r.searchClusters(ctx, t)
}

// instanceFilter is nil unless the target's name shows which instance it is.
func instanceFilter(t Target) []ec2types.Filter {
	if t.Instance != "" {
		return where("instance-id", t.Instance)
	}
	address := t.Name
	if found := addressInName.FindStringSubmatch(strings.ToLower(t.Name)); found != nil {
		address = strings.ReplaceAll(found[1][1:], "-", ".")
	}
	if _, err := netip.ParseAddr(address); err != nil {
		return nil
	}
	return where("private-ip-address", address)
}

func (r *region) locateInstance(ctx context.Context, t Target, filter []ec2types.Filter) (Target, error) {
	in := &ec2.DescribeInstancesInput{Filters: filter, IncludeManagedResources: aws.Bool(true)}
	found, err := r.listInstances(ctx, in)
	if fatal := cannotRun(err, r.name); fatal != nil {
		return t, fatal
	}
	// Several VPCs may use one address.
	for _, cluster := range []string{t.Cluster, t.DefaultCluster} {
		ofCluster := func(i ec2types.Instance) bool { return cluster != "" && clusterOfInstance(i) == cluster }
		if own := lists.Keep(found, ofCluster); len(own) > 0 {
			found = own
		}
	}
	isNode := func(i ec2types.Instance) bool { return clusterOfInstance(i) != "" }
	if nodes := lists.Keep(found, isNode); len(nodes) > 0 {
		found = nodes
	}
	if len(found) > 1 {
		ids := lists.Convert(found, func(i ec2types.Instance) string { return aws.ToString(i.InstanceId) })
		return t, fmt.Errorf("more than one instance has the address of %s%s", t.Name, listed(": choose one of ", ids))
	}
	if len(found) == 1 {
		t.Instance = aws.ToString(found[0].InstanceId)
		t.Name = ""
		t.Cluster = cmp.Or(t.Cluster, clusterOfInstance(found[0]))
	}
	switch t.Cluster = cmp.Or(t.Cluster, t.DefaultCluster); {
	case t.Cluster != "":
		return t, nil
	case err != nil:
		return t, fmt.Errorf("%s could not be looked up (%s): pass --cluster", t.part(), reasonOf(err))
	case len(found) == 0:
		return t, noInstance(t.part(), r.name)
	}
	return t, fmt.Errorf("no tag of %s names a cluster: pass --cluster", t.Instance)
}

func noInstance(name, region string) error {
	return fmt.Errorf("there is no instance %s in %s, and EC2 forgets a terminated one within an hour: "+
		"name its group instead",
		name, region)
}

// clusterOfInstance is empty where no tag names a cluster, or only the tags of several do.
func clusterOfInstance(instance ec2types.Instance) string {
	var owners []string
	for _, tag := range instance.Tags {
		if name, found := strings.CutPrefix(aws.ToString(tag.Key), tagOwnership); found {
			owners = append(owners, name)
		}
	}
	if len(owners) != 1 {
		owners = []string{""}
	}
	tags := instance.Tags
	return cmp.Or(decode.Tag(tags, tagMember), decode.Tag(tags, tagCluster),
		decode.Tag(tags, tagPoolCluster), owners[0])
}

// searchClusters finds the one cluster of the region that knows the name. The default cluster goes first.
func (r *region) searchClusters(ctx context.Context, t Target) (Target, error) {
	isUnknownKind := t.Name != ""
	if t.DefaultCluster != "" && (!isUnknownKind || r.knows(ctx, t.DefaultCluster, t.Name)) {
		t.Cluster = t.DefaultCluster
		return t, nil
	}
	names, err := r.clusterNames(ctx)
	if fatal := cannotRun(err, r.name); fatal != nil {
		return t, fatal
	}
	knowing := lists.SortedKeys(gather(names, func(cluster string) (bool, bool) {
		return true, r.knows(ctx, cluster, t.part())
	}))
	switch {
	case len(knowing) > 1:
		return t, fmt.Errorf("more than one cluster has %q: pass --cluster%s", t.part(),
			listed(" with one of ", knowing))
	case len(knowing) == 1:
		t.Cluster = knowing[0]
	case t.DefaultCluster != "":
		t.Cluster = t.DefaultCluster
	case len(names) == 1:
		t.Cluster = names[0] // it may be a prefix, or a deleted group
	case err == nil:
		return t, fmt.Errorf("no cluster in %s shows a group or node named %q: check --region, or pass --cluster%s",
			r.name, t.part(), listed(" with one of ", names))
	}
	return t, nil
}

func (r *region) knows(ctx context.Context, cluster, name string) bool {
	described, err := r.describeCluster(ctx, cluster)
	if err != nil {
		return false
	}
	reading, err := r.newReading(evidence.Diagnose, Target{Cluster: cluster, Name: name}, time.Now(), described, nil)
	if err != nil {
		return false
	}
	defer reading.kube.close()
	return !identify(ctx, reading, name).whole()
}

// identify finds what has exactly this name in the cluster. It returns an empty target where nothing that
// can be read does.
func identify(ctx context.Context, r *reading, name string) Target {
	var managed, scaling, claimed, node Target
	together(func() {
		if clusterName.MatchString(name) {
			in := &eks.DescribeNodegroupInput{ClusterName: &r.cluster.Name, NodegroupName: &name}
			if _, err := r.eks.DescribeNodegroup(ctx, in); err == nil {
				managed.Nodegroup = name
			}
		}
	}, func() {
		groups, _ := clusterScalingGroups(ctx, r)
		at := slices.IndexFunc(groups, func(g astypes.AutoScalingGroup) bool {
			return aws.ToString(g.AutoScalingGroupName) == name || scalingTag(&g, tagEksctlGroup) == name
		})
		if at >= 0 {
			scaling.ASG = aws.ToString(groups[at].AutoScalingGroupName)
		}
	}, func() {
		claimed = identifyInKarpenter(ctx, r, name)
	}, func() {
		nodes, _ := r.nodes(ctx)
		for _, each := range nodes {
			if id := awsname.LastPart(each.ProviderID); each.Name == name && awsname.IsInstanceID(id) {
				node.Instance = id
			}
		}
	})
	return cmp.Or(managed, scaling, claimed, node)
}

// identifyInKarpenter takes a claim for its instance. With none, or once it is deleted, it stands for its pool.
func identifyInKarpenter(ctx context.Context, r *reading, name string) Target {
	var (
		pools  map[string]decode.NodePool
		claims []decode.NodeClaim
	)
	together(func() { pools, _ = listNodePools(ctx, r) }, func() { claims, _ = r.claims(ctx) })
	if _, isPool := pools[name]; isPool {
		return Target{NodePool: name}
	}
	for _, claim := range claims {
		if id := awsname.LastPart(claim.Status.ProviderID); claim.Metadata.Name == name && awsname.IsInstanceID(id) {
			return Target{Instance: id}
		}
	}
	for _, pool := range lists.SortedKeys(pools) {
		// Kubernetes makes up suffixes with no vowel, so a word such as "green" is none.
		if isClaimOf(pool, name) && !strings.ContainsAny(name[len(name)-claimSuffixLength:], "aeiou") {
			return Target{NodePool: pool}
		}
	}
	return Target{}
}
