package collectors

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/watch"
)

// This file holds the Observer, through which the watch command and "diagnose --watch" read a cluster. Look is the
// cheap poll, and Capture the full read of one group.

// watchRules are the Kubernetes rights that an Observer needs in addition to those of the sources.
var watchRules = []kubeRule{canWatch(nodeResource), canWatch(nodeClaimResource)}

// maxConnectionAge limits how long a connection is used, and with it how long a refusal to watch is remembered.
const maxConnectionAge = time.Hour

// Observer polls one cluster cheaply, and reads one of its groups in full on request.
type Observer struct {
	session *session
	// target is the cluster, or the one group or instance that Watch follows.
	target  Target
	account string

	// connection holds the cluster's description and the client for its Kubernetes API.
	connection *clusterReader
	nodes      *mirror[corev1.Node, decode.ListedNode]
	claims     *mirror[decode.NodeClaim, claimSummary]

	// lastOKAt holds, by instance ID, the last time that the instance had a usable node or needed none.
	lastOKAt map[string]time.Time
	// shortages holds the Auto Scaling groups that have too few instances, by name. It is nil before the first
	// poll that could list the groups.
	shortages map[string]shortage
}

// claimSummary is what an Observer keeps of a NodeClaim.
type claimSummary struct {
	pool string
	// instance is the ID of its instance, or "" if it has none yet.
	instance string
	// classHash changes whenever the EC2NodeClass does.
	classHash     string
	createdAt     time.Time
	deleting      bool
	uninitialized bool
	// launched is its Launched condition.
	launched evidence.Condition
}

func trimClaim(in decode.NodeClaim) *trimmedObject[claimSummary] {
	meta := in.Metadata
	kept := claimSummary{
		pool:      meta.Labels[tagNodePool],
		instance:  awsname.LastPart(in.Status.ProviderID),
		createdAt: meta.CreationTimestamp.Time,
		classHash: meta.Annotations["karpenter.k8s.aws/ec2nodeclass-hash"],
		deleting:  meta.DeletionTimestamp != nil,
	}
	for _, step := range in.Steps() {
		switch step.Type {
		case "Launched":
			kept.launched = step
		case "Initialized":
			kept.uninitialized = step.Status != "True"
		}
	}
	return newTrimmedObject(meta, kept)
}

func trimNode(in corev1.Node) *trimmedObject[decode.ListedNode] {
	in.Labels = nil
	return newTrimmedObject(in.ObjectMeta, decode.ToListedNode(in))
}

// Observe returns an Observer for the cluster with this name or prefix. It returns an error only if it cannot run.
func Observe(ctx context.Context, config aws.Config, cluster string, options Options) (*Observer, error) {
	region, err := connect(ctx, config, options.withDefaults())
	if err != nil {
		return nil, err
	}
	reader, err := region.openCluster(ctx, Target{Cluster: clusterNameOf(cluster)})
	if err != nil {
		return nil, err
	}
	if gaps := reader.notRead.sorted(); len(gaps) > 0 {
		return nil, errors.New("the " + gaps[0].Source + " could not be read: " + gaps[0].Reason)
	}
	return newObserver(reader, reader.target), nil
}

func newObserver(reader *clusterReader, target Target) *Observer {
	o := &Observer{session: reader.session, target: target, account: reader.cluster.Account}
	o.useConnection(reader)
	return o
}

// Cluster says which cluster was found.
func (o *Observer) Cluster() (account, region, name string) {
	return o.account, o.session.region, o.target.Cluster
}

func (o *Observer) useConnection(reader *clusterReader) {
	o.connection = reader
	o.nodes = &mirror[corev1.Node, decode.ListedNode]{api: reader.kube, kind: nodeResource, trim: trimNode}
	o.claims = &mirror[decode.NodeClaim, claimSummary]{api: reader.kube, kind: nodeClaimResource, trim: trimClaim}
}

// Close ends the watches.
func (o *Observer) Close() {
	o.nodes.close()
	o.claims.close()
	o.connection.kube.close()
}

// reconnectIfNeeded makes a new connection if the old one has failed or is too old. The endpoint, its CA or
// the kubeconfig may have changed.
func (o *Observer) reconnectIfNeeded(ctx context.Context, now time.Time) {
	hasFailed := o.connection.kube.failure.Load() != nil
	if !hasFailed && now.Sub(o.connection.started) < maxConnectionAge {
		return
	}
	fresh := o.session.newRegionReader()
	described, _ := fresh.describeCluster(ctx, o.target.Cluster) // If this fails, the earlier description is used.
	described = cmp.Or(described, o.connection.description)
	if reader, err := fresh.newClusterReader(evidence.Diagnose, o.target, now, described, nil); err == nil {
		o.Close()
		o.useConnection(reader)
	}
}

// Look polls the state of every instance. Only one goroutine may call it at a time.
func (o *Observer) Look(ctx context.Context) watch.View {
	now := o.session.options.now()
	o.reconnectIfNeeded(ctx, now)
	poll := &poll{
		clusterReader: &clusterReader{
			regionReader: o.session.newRegionReader(),
			target:       o.target,
			started:      now,
			description:  o.connection.description,
			cluster:      o.connection.cluster,
			kube:         o.connection.kube,
		},
	}
	inParallel(func() { poll.readAWS(ctx) }, func() { o.readKubernetes(ctx, poll) })
	poll.readUntagged(ctx)
	view := watch.View{At: now}
	if poll.instanceErr == nil {
		view.Groups = o.groupsOf(ctx, poll)
	}
	view.Troubles = poll.troubles()
	return view
}

// Capture reads one group as Collect does. The snapshot has no group where nothing shows that the
// group is meant to hold nodes. It may be called by several goroutines at once.
func (o *Observer) Capture(ctx context.Context, request watch.Request) (*evidence.Snapshot, error) {
	target := Target{Cluster: o.target.Cluster}
	switch request.Group.Kind {
	case watch.Nodegroup:
		target.Nodegroup = request.Group.Name
	case watch.ScalingGroup:
		target.ASG = request.Group.Name
	case watch.NodePool:
		target.NodePool = request.Group.Name
	}
	reader, err := o.session.newRegionReader().openCluster(ctx, target)
	if err != nil {
		return nil, err
	}
	reader.watchRequest = &request
	defer reader.kube.close()
	if err := readSources(ctx, reader, sources); err != nil {
		return nil, err
	}
	return reader.maskedSnapshot(), nil
}
