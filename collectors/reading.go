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

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/watch"
)

// reading is one pass over one cluster. Its sources run side by side, and each fills its own fields.
type reading struct {
	*region
	purpose evidence.Purpose
	target  Target
	started time.Time
	// described is empty where the cluster could not be described.
	described      *ekstypes.Cluster
	kube           *kubeAPI
	evidenceReader *intake.Reader

	cluster evidence.Cluster
	gaps    gaps
	// found holds every group that was found, and groups those of them that are meant to hold nodes.
	found, groups []*group
	// sparesNodes runs nothing on nodes.
	sparesNodes bool
	// request is set where a watcher chose the group, and the instances whose logs are read.
	request *watch.Request
	// noTarget says why the target could not be found.
	noTarget error
	// awsAuth is nil where it could not be read.
	awsAuth *configMap
	// dhcpID names the VPC's option set.
	dhcpID string
	// cniRole is the ARN of the role that aws-node gets through IRSA, if that is known.
	cniRole string
	// roleActions holds, by the ARN of each node role, the actions that it needs.
	roleActions map[string][]string

	scalingLists  cache[[]astypes.AutoScalingGroup]
	instanceLists cache[[]ec2types.Instance]
	activityLists cache[[]astypes.Activity]
	documents     cache[evidence.Document]
	entries       cache[*ekstypes.AccessEntry]
	nodeList      cache[[]decode.ListedNode]
	poolList      cache[[]decode.NodePool]
	claimList     cache[[]decode.NodeClaim]
	classes       cache[*decode.NodeClass]
	warningList   cache[[]evidence.Event]
}

func (r *region) newReading(
	purpose evidence.Purpose, target Target, started time.Time, described *ekstypes.Cluster, failure error,
) (*reading, error) {
	reading := &reading{
		region: r, purpose: purpose, target: target, started: started,
		described: cmp.Or(described, &ekstypes.Cluster{}), evidenceReader: intake.New(r.options.Redact),
	}
	reading.gaps.recordEssential("cluster "+target.Cluster, failure)
	reading.cluster = reading.describedCluster()
	var err error
	reading.kube, err = reading.newKubeAPI()
	return reading, err
}

func (r *reading) describedCluster() evidence.Cluster {
	cluster := decode.Cluster(r.described)
	cluster.Name = r.target.Cluster
	cluster.Region = r.name
	cluster.Partition = cmp.Or(cluster.Partition, awsname.PartitionOf(r.name).ID)
	cluster.Account = cmp.Or(cluster.Account, r.id)
	return cluster
}

// logging says whether the control plane sends a log to CloudWatch.
func (r *reading) logging(kind ekstypes.LogType) bool {
	return r.described.Logging != nil && slices.ContainsFunc(r.described.Logging.ClusterLogging, func(setup ekstypes.LogSetup) bool {
		return aws.ToBool(setup.Enabled) && slices.Contains(setup.Types, kind)
	})
}

func (r *reading) auditing() bool { return r.purpose == evidence.Audit }

func (r *reading) snapshot(ctx context.Context) (*evidence.Snapshot, error) {
	defer r.kube.close()
	r.options.say("Reading the cluster %s in %s", r.cluster.Name, r.name)
	if err := readSources(ctx, r, sources); err != nil {
		return nil, err
	}
	return r.finished(), nil
}

// assembled is the snapshot before its secrets are masked, which must not leave the process.
func (r *reading) assembled() *evidence.Snapshot {
	cluster := r.cluster
	cluster.Groups = make([]evidence.Group, len(r.groups))
	for i, g := range r.groups {
		cluster.Groups[i] = g.Group
		cluster.Groups[i].Gaps = g.gaps.sorted()
	}
	slices.SortStableFunc(cluster.Groups, func(a, b evidence.Group) int { return strings.Compare(a.Name, b.Name) })
	cluster.Gaps = r.gaps.sorted()
	return &evidence.Snapshot{
		Purpose: r.purpose, TakenAt: r.started.UTC(), Grace: r.options.Grace, Clusters: []evidence.Cluster{cluster},
	}
}

func (r *reading) finished() *evidence.Snapshot {
	snapshot := r.assembled()
	r.evidenceReader.Finish(snapshot)
	return snapshot
}

// instances returns every group's.
func (r *reading) instances() []*evidence.Instance { return instancesOf(r.groups) }

func instancesOf(groups []*group) []*evidence.Instance {
	var instances []*evidence.Instance
	for _, g := range groups {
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
