package collectors

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file finds and reads the NodePools of Karpenter and Auto Mode, with their node classes.

// nodePoolNameOf returns the NodePool in an instance's tags, or "".
func nodePoolNameOf(instance ec2types.Instance) string {
	return cmp.Or(decode.Tag(instance.Tags, tagAutoPool), decode.Tag(instance.Tags, tagNodePool))
}

// listNodePools returns the NodePools by name. It returns none, and no error, if Karpenter is not installed.
func listNodePools(ctx context.Context, reader *clusterReader) (map[string]decode.NodePool, error) {
	pools, err := reader.clusterCache.nodePools.get(wholeList, func() ([]decode.NodePool, error) {
		return kubeList[decode.NodePool](ctx, reader.kube, nodePoolResource, nil)
	})
	byName := map[string]decode.NodePool{}
	for _, pool := range pools {
		byName[pool.Metadata.Name] = pool
	}
	if isKubeNotFound(err) {
		return byName, nil
	}
	return byName, err
}

// poolsKnownToAWS returns the NodePools that instance tags and the cluster's description show, with the kind
// of each. They help if Kubernetes cannot be read.
func poolsKnownToAWS(ctx context.Context, reader *clusterReader) map[string]evidence.Kind {
	kinds := map[string]evidence.Kind{}
	instances, _ := reader.clusterInstances(ctx) // The source that lists a group's instances records any failure.
	for _, instance := range instances {
		// A terminated instance counts only if the user asked about one group, which may have been deleted.
		isRelevant := isLive(instance) || !reader.target.isWholeCluster()
		if name := nodePoolNameOf(instance); name != "" && isRelevant {
			kinds[name] = kindOfPool(instance)
		}
	}
	if hasAutoMode(reader.description) {
		for _, name := range reader.description.ComputeConfig.NodePools {
			kinds[name] = evidence.AutoMode
		}
	}
	return kinds
}

func kindOfPool(instance ec2types.Instance) evidence.Kind {
	if decode.Tag(instance.Tags, tagAutoPool) != "" {
		return evidence.AutoMode
	}
	return evidence.Karpenter
}

func findAllNodePools(ctx context.Context, reader *clusterReader) []*groupState {
	pools, err := listNodePools(ctx, reader)
	reader.notRead.record("NodePools", err)
	groups := mapParallel(lists.SortedKeys(pools), func(name string) (_ *groupState, keep bool) {
		return readNodePool(ctx, reader, pools[name]), true
	})
	for name, kind := range poolsKnownToAWS(ctx, reader) {
		if groups[name] == nil {
			// An audit is about the next launch, which only the NodePool shows.
			pool := unreadPool{name: name, kind: kind, listErr: err, isEssential: reader.isAudit()}
			groups[name] = pool.group(reader.description)
		}
	}
	return slices.Collect(maps.Values(groups))
}

// findNodePool finds the NodePool that the user means, by its name or by a prefix of it.
func findNodePool(ctx context.Context, reader *clusterReader, name string) (*groupState, error) {
	pools, err := listNodePools(ctx, reader)
	if pool, ok := pools[name]; ok {
		return readNodePool(ctx, reader, pool), nil
	}
	kind, isKnownToAWS := poolsKnownToAWS(ctx, reader)[name]
	mayExist := isKnownToAWS || err != nil
	if mayExist {
		pool := unreadPool{name: name, kind: cmp.Or(kind, evidence.Karpenter), listErr: err, isEssential: !isKnownToAWS}
		return pool.group(reader.description), nil
	}
	names := lists.SortedKeys(pools)
	fullName, ok := matchPrefix(name, names)
	if !ok {
		search := failedSearch{
			kind:         "NodePool",
			typed:        name,
			place:        "the cluster " + reader.cluster.Name,
			existing:     names,
			adviceIfNone: "try --nodegroup or --asg",
		}
		return nil, search.err()
	}
	reader.options.progressOfPrefix("NodePool", name, fullName)
	return readNodePool(ctx, reader, pools[fullName]), nil
}

// readNodePoolOf reads the NodePool that launched the instance.
func readNodePoolOf(ctx context.Context, reader *clusterReader, instance ec2types.Instance) *groupState {
	name := nodePoolNameOf(instance)
	pools, err := listNodePools(ctx, reader)
	if pool, ok := pools[name]; ok {
		return readNodePool(ctx, reader, pool)
	}
	return unreadPool{name: name, kind: kindOfPool(instance), listErr: err}.group(reader.description)
}

// unreadPool is a NodePool that Kubernetes did not return.
type unreadPool struct {
	name string
	kind evidence.Kind
	// listErr says why the NodePools could not be listed. It is nil if the list just did not have this one.
	listErr error
	// isEssential is true if no instance can be checked in place of the NodePool, so the verdict is inconclusive.
	isEssential bool
}

// group returns a group that says why the NodePool was not read, with what little the cluster's description says
// about it.
func (p unreadPool) group(cluster *ekstypes.Cluster) *groupState {
	group := &groupState{Group: evidence.Group{Name: p.name, Kind: p.kind}, isNodePool: true}
	gap := evidence.Gap{
		Reason: "the cluster has no NodePool with that name. It was deleted, or Karpenter is older than 1.0",
	}
	if p.listErr != nil {
		gap = gapOf("", p.listErr)
	}
	gap.Source = "NodePool " + p.name
	gap.Essential = p.isEssential && p.kind != evidence.AutoMode
	group.notRead.add(gap)
	if p.kind == evidence.AutoMode {
		group.notRead.add(autoModeGap)
		if hasAutoMode(cluster) && slices.Contains(cluster.ComputeConfig.NodePools, p.name) {
			group.Role = aws.ToString(cluster.ComputeConfig.NodeRoleArn)
		}
	}
	return group
}

// autoModeGap tells the user what can never be read in Auto Mode.
var autoModeGap = evidence.Gap{
	Source: "user data and node logs",
	Reason: "EKS Auto Mode gives access only to an instance's console output",
	Hint:   "For a node that joined, create a NodeDiagnostic to get its logs.",
}

// readNodePool reads a NodePool's NodeClaims, events and node class.
func readNodePool(ctx context.Context, reader *clusterReader, pool decode.NodePool) *groupState {
	group := &groupState{isNodePool: true, Group: pool.Group()}
	classRef := pool.Spec.Template.Spec.NodeClassRef
	classResource := ec2NodeClassResource
	className := "EC2NodeClass/" + classRef.Name
	if classRef.Group == autoNodeClassResource.group {
		group.Kind = evidence.AutoMode
		classResource = autoNodeClassResource
		className = "NodeClass/" + classRef.Name
		group.notRead.add(autoModeGap)
	}
	getClass := func() (*decode.NodeClass, error) {
		return kubeGet[decode.NodeClass](ctx, reader.kube, classResource, classRef.Name)
	}
	var (
		class               *decode.NodeClass
		capacityErrors      []evidence.Event
		classErr, eventsErr error
	)
	inParallel(
		func() { readClaims(ctx, reader, group) },
		func() { capacityErrors, eventsErr = readCapacityErrors(ctx, reader, pool.Metadata.Name) },
		func() { class, classErr = reader.clusterCache.nodeClasses.get(className, getClass) },
	)
	group.notRead.record("events of NodeClaims", eventsErr)
	if eventsErr == nil {
		group.CapacityErrors = capacityErrors
	}
	switch {
	case isKubeNotFound(classErr):
		group.NextTemplate = &evidence.Template{Name: className, Gone: className + " does not exist"}
		group.UserTemplate = &evidence.Template{Name: className, Gone: group.NextTemplate.Gone}
	case classErr != nil:
		group.notRead.recordEssential(className, classErr)
	default:
		setNodeClass(ctx, reader, group, className, class)
	}
	return group
}

// setNodeClass gives the group the node role and the next launch that its node class describes.
func setNodeClass(ctx context.Context, reader *clusterReader, group *groupState, name string, class *decode.NodeClass) {
	class.Apply(&group.Group, name)
	if class.Spec.Role != "" {
		roleName := awsname.LastPart(class.Spec.Role)
		role, err := reader.role(ctx, roleName)
		switch {
		case role != nil:
			group.Role = aws.ToString(role.Arn)
		case err != nil:
			group.notRead.record("role "+roleName, err)
		default:
			// The role does not exist. Its ARN is still needed, so that a rule can report that.
			cluster := &reader.cluster
			group.Role = fmt.Sprintf("arn:%s:iam::%s:role/%s", cluster.Partition, cluster.Account, class.Spec.Role)
		}
	}
	next := class.Template(name)
	group.NextTemplate = &next
	if group.Kind == evidence.AutoMode {
		return
	}
	source := "user data of " + name
	document, err := reader.clusterCache.userData.get(source, func() (evidence.Document, error) {
		const isFromAPI = true
		return reader.evidenceReader.UserData(source, []byte(class.Spec.UserData), isFromAPI)
	})
	group.notRead.recordEssential(source, err)
	next.UserData = evidence.Fact[evidence.Document]{Value: document, Known: err == nil}
	group.UserTemplate = new(next) // The user's own template is a copy, because the user wrote the node class.
}

func hasAutoMode(cluster *ekstypes.Cluster) bool {
	return cluster.ComputeConfig != nil && aws.ToBool(cluster.ComputeConfig.Enabled)
}
