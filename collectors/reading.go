package collectors

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"golang.org/x/sync/errgroup"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
)

// reading is one pass over one cluster. Its reads run side by side, and each fills its own fields.
type reading struct {
	*region
	purpose evidence.Purpose
	target  Target
	started time.Time
	// described is empty where the cluster could not be described.
	described *ekstypes.Cluster
	kube      *kubeAPI
	door      *intake.Door

	cluster evidence.Cluster
	groups  []*group
	gaps    gaps
	// admissionUnread says that Kubernetes did not show whom it admits. It is set between the waves.
	admissionUnread bool

	scalingLists  shared[[]astypes.AutoScalingGroup]
	instanceLists shared[[]ec2types.Instance]
	activityLists shared[[]astypes.Activity]
	documents     shared[evidence.Document]
	entries       shared[*ekstypes.AccessEntry]
	nodeList      shared[[]decode.ListedNode]
	claimList     shared[[]decode.NodeClaim]
	classes       shared[*decode.NodeClass]
	warningList   shared[[]evidence.Event]
}

func (r *region) newReading(
	purpose evidence.Purpose, target Target, started time.Time, described *ekstypes.Cluster, failure error,
) (*reading, error) {
	reading := &reading{
		region: r, purpose: purpose, target: target, started: started,
		described: cmp.Or(described, &ekstypes.Cluster{}), door: intake.New(r.options.Redact),
	}
	reading.gaps.needed("cluster "+target.Cluster, failure)
	reading.cluster = reading.describedCluster()
	var err error
	reading.kube, err = reading.newKubeAPI()
	return reading, err
}

func (r *reading) auditing() bool { return r.purpose == evidence.Audit }

// snapshot reads in two waves: the groups and what stands alone, then whatever the groups name.
func (r *reading) snapshot(ctx context.Context) (*evidence.Snapshot, error) {
	defer r.kube.close()
	r.options.say("Reading the cluster %s in %s", r.cluster.Name, r.name)
	var awsAuth *configMap
	wave, waveCtx := errgroup.WithContext(ctx)
	wave.Go(func() error { return r.readGroups(waveCtx) })
	wave.Go(func() error {
		together(
			func() { r.readVPC(waveCtx) },
			func() { r.readInterfaces(waveCtx) },
			func() { r.readAddons(waveCtx) },
			func() { r.readDaemonSets(waveCtx) },
			func() { awsAuth = r.fetchAWSAuth(waveCtx) },
			func() { r.fetchClusterRole(waveCtx) },
			func() { _, _ = r.nodes(waveCtx) }, // now, so that they are there when the groups are
		)
		return nil
	})
	if err := wave.Wait(); err != nil {
		return nil, err
	}
	_, nodesFailure := r.nodes(ctx)
	r.admissionUnread = nodesFailure != nil || (awsAuth == nil && r.cluster.AuthMode != evidence.AuthAPI)
	r.attachNodes(ctx)
	r.dropBystanders(ctx, awsAuth)
	r.settleHybridRole(ctx, awsAuth)

	reads := []func(){
		func() { r.readImages(ctx) },
		func() { r.readInstanceTypes(ctx) },
		func() { r.readKeyPairs(ctx) },
		func() { r.readKeys(ctx) },
		func() { r.readAssociatedSecurityGroups(ctx) },
		func() { r.readIdentity(ctx) },
		func() { r.readStatusChecks(ctx) },
		func() { r.readPods(ctx) },
	}
	if !r.auditing() {
		reads = append(reads, func() { r.readCSRs(ctx) }, func() { r.readRefusals(ctx) }, func() { r.readNodeLogs(ctx) })
	}
	together(reads...)
	r.parseAWSAuth(awsAuth)
	r.settleOS()
	if slices.ContainsFunc(r.groups, func(g *group) bool { return g.OS == evidence.Windows }) {
		together(func() { r.readWindowsIPAM(ctx) }, func() { r.readClusterRole(ctx, evidence.ControllerActions) })
	} else if !r.auditing() {
		r.readClusterRole(ctx, nil)
	}
	return r.sealed(), nil
}

func (r *reading) sealed() *evidence.Snapshot {
	slices.SortStableFunc(r.groups, func(a, b *group) int { return strings.Compare(a.Name, b.Name) })
	r.cluster.Groups = make([]evidence.Group, len(r.groups))
	for i, g := range r.groups {
		g.Gaps = g.gaps.sorted()
		r.cluster.Groups[i] = g.Group
	}
	r.cluster.Gaps = r.gaps.sorted()
	snapshot := &evidence.Snapshot{
		Purpose: r.purpose, TakenAt: r.started.UTC(), Grace: r.options.Grace, Clusters: []evidence.Cluster{r.cluster},
	}
	r.door.Seal(snapshot)
	return snapshot
}

// instances returns every group's.
func (r *reading) instances() []*evidence.Instance {
	var instances []*evidence.Instance
	for _, g := range r.groups {
		instances = append(instances, g.instances()...)
	}
	return instances
}

// allTemplates returns every group's.
func (r *reading) allTemplates() []*evidence.Template {
	var templates []*evidence.Template
	for _, g := range r.groups {
		templates = append(templates, g.templates()...)
	}
	return templates
}

// utc makes snapshots the same in every time zone.
func utc(t *time.Time) time.Time { return aws.ToTime(t).UTC() }
