package collectors

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/watch"
)

// watchRules are the rights that an observer uses beyond those of the sources.
var watchRules = []kubeRule{{nodeResource, "watch", nil}, {nodeClaimResource, "watch", nil}}

// linkKept bounds how long one connection's tokens and a refusal to watch are remembered.
const linkKept = time.Hour

// Observer polls one cluster cheaply, and reads one of its groups in full on request.
type Observer struct {
	session *session
	// target is the cluster, or the one group or instance that Watch follows.
	target  Target
	account string

	// link is the reading that holds the cluster's description, and the way to its Kubernetes API.
	link   *reading
	nodes  *mirror[corev1.Node, decode.ListedNode]
	claims *mirror[decode.NodeClaim, claim]

	// excusedAt holds when each instance was last seen with a usable Node, or out of service.
	excusedAt map[string]time.Time
	// shortages is by Auto Scaling group, and is nil until they have been listed.
	shortages map[string]shortage
}

// claim is what is kept of a NodeClaim.
type claim struct {
	pool, instance, classHash string
	createdAt                 time.Time
	deleting, uninitialized   bool
	launched                  evidence.Condition
}

func slimClaim(in decode.NodeClaim) *slim[claim] {
	meta := in.Metadata
	kept := claim{
		pool: meta.Labels[tagNodePool], instance: awsname.LastPart(in.Status.ProviderID),
		createdAt: meta.CreationTimestamp.Time,
		classHash: meta.Annotations["karpenter.k8s.aws/ec2nodeclass-hash"], deleting: meta.DeletionTimestamp != nil,
	}
	for _, step := range in.Steps() {
		switch step.Type {
		case "Launched":
			kept.launched = step
		case "Initialized":
			kept.uninitialized = step.Status != "True"
		}
	}
	return slimmed(meta, kept)
}

func slimNode(in corev1.Node) *slim[decode.ListedNode] {
	in.Labels = nil
	return slimmed(in.ObjectMeta, decode.ListNode(in))
}

// Observe finds the cluster, by its name or a prefix of it. It fails only where it cannot run.
func Observe(ctx context.Context, config aws.Config, cluster string, options Options) (*Observer, error) {
	home, err := connect(ctx, config, options.withDefaults())
	if err != nil {
		return nil, err
	}
	opened, err := home.open(ctx, Target{Cluster: clusterOf(cluster)})
	if err != nil {
		return nil, err
	}
	if gaps := opened.gaps.sorted(); len(gaps) > 0 {
		return nil, errors.New("the " + gaps[0].Source + " cannot be described: " + gaps[0].Reason)
	}
	return newObserver(opened, opened.target), nil
}

func newObserver(opened *reading, target Target) *Observer {
	o := &Observer{session: opened.session, target: target, account: opened.cluster.Account}
	o.linkTo(opened)
	return o
}

// Cluster says which cluster was found.
func (o *Observer) Cluster() (account, region, name string) {
	return o.account, o.session.name, o.target.Cluster
}

func (o *Observer) linkTo(r *reading) {
	o.link = r
	o.nodes = &mirror[corev1.Node, decode.ListedNode]{api: r.kube, kind: nodeResource, keep: slimNode}
	o.claims = &mirror[decode.NodeClaim, claim]{api: r.kube, kind: nodeClaimResource, keep: slimClaim}
}

// Close ends the watches.
func (o *Observer) Close() {
	o.nodes.close()
	o.claims.close()
	o.link.kube.close()
}

// relink starts afresh after a failure of the whole API, as the endpoint, its CA or the kubeconfig may have changed.
func (o *Observer) relink(ctx context.Context, now time.Time) {
	if o.link.kube.closed.Load() == nil && now.Sub(o.link.started) < linkKept {
		return
	}
	fresh := o.session.afresh()
	described, _ := fresh.describeCluster(ctx, o.target.Cluster) // the earlier description serves
	described = cmp.Or(described, o.link.described)
	if r, err := fresh.newReading(evidence.Diagnose, o.target, now, described, nil); err == nil {
		o.Close()
		o.linkTo(r)
	}
}

// poll is what one look has read.
type poll struct {
	*reading
	instances      []ec2types.Instance
	scaling        map[string]*astypes.AutoScalingGroup
	nodes          nodeIndex
	claims         []claim
	pools          []decode.NodePool
	capacityErrors []evidence.Event

	instanceErr, scalingErr, nodeErr, karpenterErr error
}

// Look reads how every instance stands. It is not to be called by two goroutines at once.
func (o *Observer) Look(ctx context.Context) watch.View {
	now := o.session.options.now()
	o.relink(ctx, now)
	p := &poll{reading: &reading{
		region: o.session.afresh(), target: o.target, started: now,
		described: o.link.described, cluster: o.link.cluster, kube: o.link.kube,
	}}
	together(func() { p.readAWS(ctx) }, func() { o.readKubernetes(ctx, p) })
	p.readUntagged(ctx)
	view := watch.View{At: now}
	if p.instanceErr == nil {
		view.Groups = o.groupsOf(ctx, p)
	}
	view.Troubles = p.troubles()
	return view
}

func (p *poll) readAWS(ctx context.Context) {
	var groups []astypes.AutoScalingGroup
	var named []string
	switch {
	case p.target.Instance != "":
		p.instances, p.instanceErr = p.describeInstances(ctx, where("instance-id", p.target.Instance))
		return
	case p.target.ASG != "":
		p.instances, p.instanceErr = p.describeInstances(ctx, where("tag:"+tagScalingGroup, p.target.ASG))
		named = []string{p.target.ASG}
	default:
		together(func() { p.instances, p.instanceErr = p.clusterInstances(ctx) },
			func() { groups, p.scalingErr = clusterScalingGroups(ctx, p.reading) })
	}
	p.scaling = map[string]*astypes.AutoScalingGroup{}
	p.addScalingGroups(groups)
	// A launch template may tag the instances of a group that has no tag itself.
	for _, instance := range lists.Keep(p.instances, isLive) {
		if name := decode.Tag(instance.Tags, tagScalingGroup); name != "" && p.scaling[name] == nil {
			named = append(named, name)
		}
	}
	for names := range slices.Chunk(lists.Distinct(named), maxBatch) {
		if p.scalingErr == nil {
			groups, p.scalingErr = p.describeScalingGroups(ctx,
				autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: names})
			p.addScalingGroups(groups)
		}
	}
}

func (p *poll) addScalingGroups(groups []astypes.AutoScalingGroup) {
	for i := range groups {
		p.scaling[aws.ToString(groups[i].AutoScalingGroupName)] = &groups[i]
	}
}

// readUntagged describes the instances that lack the cluster's tag, unless their Nodes show that they are well.
func (p *poll) readUntagged(ctx context.Context) {
	if p.instanceErr != nil || p.target.Instance != "" {
		return
	}
	wanted := map[string]bool{}
	for _, scaling := range p.scaling {
		for _, member := range members(scaling) {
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
		return id == "" || (p.nodes[id] != nil && isUsable(p.nodes[id].Evidence(), claim{}))
	})
	for ids := range slices.Chunk(lists.SortedKeys(wanted), maxBatch) {
		found, err := p.describeInstances(ctx, where("instance-id", ids...))
		p.instances = append(p.instances, found...)
		p.instanceErr = cmp.Or(p.instanceErr, err)
	}
}

func (o *Observer) readKubernetes(ctx context.Context, p *poll) {
	var nodes []decode.ListedNode
	together(func() { nodes, p.nodeErr = o.nodes.items(ctx) }, func() { o.readKarpenter(ctx, p) })
	// NodePools are asked for at each poll, which shows a dead server long before a silent watch would.
	refusal, answered := errors.AsType[*kubeError](p.karpenterErr)
	if p.karpenterErr != nil && (!answered || refusal.whole) {
		p.nodeErr = cmp.Or(p.nodeErr, p.karpenterErr)
	}
	p.nodes = indexNodes(nodes)
}

func (o *Observer) readKarpenter(ctx context.Context, p *poll) {
	var err error
	if p.pools, err = kubeList[decode.NodePool](ctx, p.kube, nodePoolResource, nil); isNotFound(err) {
		return
	}
	if err == nil {
		p.claims, err = o.claims.items(ctx)
	}
	if err == nil && len(p.pools) > 0 {
		query := url.Values{"fieldSelector": {capacityErrorSelector}}
		p.capacityErrors, err = kubeListAs(ctx, p.kube, claimEventResource, query, decode.Event)
	}
	p.karpenterErr = err
}

func (p *poll) troubles() map[watch.Part]string {
	troubles := map[watch.Part]string{}
	note := func(part watch.Part, lead string, err error) {
		if err == nil {
			return
		}
		gap := gapOf("", err)
		if gap.Permission != "" {
			gap.Reason += ", for lack of the right to " + gap.Permission
		}
		troubles[part] = strings.TrimSpace(lead + " (" + gap.Reason + "). " + gap.Hint)
	}
	note(watch.AWS, "The watcher is blind, because AWS cannot be read", cmp.Or(p.instanceErr, p.scalingErr))
	note(watch.Kubernetes, "The watcher is blind to whether nodes join, because the Kubernetes API cannot be read",
		p.nodeErr)
	note(watch.Karpenter, "The watcher is blind to Karpenter's launches, because its objects cannot be read",
		p.karpenterErr)
	if p.nodeErr != nil {
		delete(troubles, watch.Karpenter)
	}
	return troubles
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
	r, err := o.session.afresh().open(ctx, target)
	if err != nil {
		return nil, err
	}
	r.request = &request
	defer r.kube.close()
	if err := readSources(ctx, r, sources); err != nil {
		return nil, err
	}
	return r.finished(), nil
}
