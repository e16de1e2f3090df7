package collectors

import (
	"cmp"
	"context"
	"fmt"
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
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/watch"
)

// This file holds the state of one read of one cluster, and turns it into a snapshot. The reading itself is done by
// the sources, each of which fetches one kind of evidence.

// clusterReader holds the state of one read of one cluster. The sources (see sources.go) run at the same time,
// and each fills its own fields of cluster or of a group.
type clusterReader struct {
	*regionReader
	purpose evidence.Purpose
	target  Target
	started time.Time
	// description is EKS's answer to DescribeCluster. It is empty, but not nil, if that call failed.
	description *ekstypes.Cluster
	kube        *kubeAPI
	// evidenceReader cuts logs down to what matters, and masks secrets.
	evidenceReader *intake.Reader
	clusterCache   clusterCache
	// skipNodeScript is true if this read must run nothing on nodes.
	skipNodeScript bool
	// watchRequest is set if the watcher chose the group, and the instances whose logs are read.
	watchRequest *watch.Request

	// The fields below are filled by the sources.

	cluster evidence.Cluster
	// notRead lists what could not be read about the cluster, and why.
	notRead gapList
	// foundGroups holds every group that was found.
	foundGroups []*groupState
	// groups holds those of foundGroups that are meant to run nodes. Only they go into the snapshot.
	groups []*groupState
	// targetErr says why the target could not be found.
	targetErr error
	// awsAuth is the aws-auth ConfigMap, or nil if it could not be read.
	awsAuth *configMap
	// dhcpID is the ID of the VPC's DHCP option set.
	dhcpID string
	// cniRole is the ARN of the role that aws-node gets through IRSA, if that is known.
	cniRole string
	// roleActions maps the ARN of each node role to the actions that the role needs.
	roleActions map[string][]string
}

// clusterCache holds the answers that several sources, or several groups, of one cluster need.
type clusterCache struct {
	scalingGroups cache[[]astypes.AutoScalingGroup]
	instances     cache[[]ec2types.Instance]
	activities    cache[[]astypes.Activity]
	userData      cache[evidence.Document]
	accessEntries cache[*ekstypes.AccessEntry]
	nodes         cache[[]decode.ListedNode]
	nodePools     cache[[]decode.NodePool]
	nodeClaims    cache[[]decode.NodeClaim]
	nodeClasses   cache[*decode.NodeClass]
	events        cache[[]evidence.Event]
}

// wholeList is the cache key of a list that is read without a name or an ID.
const wholeList = ""

// newClusterReader takes the result of DescribeCluster. If that call failed, the failure is recorded and the
// read goes on. The only error that it returns is for a kubeconfig that cannot be used.
func (r *regionReader) newClusterReader(
	purpose evidence.Purpose, target Target, started time.Time, description *ekstypes.Cluster, describeErr error,
) (*clusterReader, error) {
	description = cmp.Or(description, &ekstypes.Cluster{})
	cluster := decode.Cluster(description)
	cluster.Name = target.Cluster
	cluster.Region = r.region
	cluster.Partition = cmp.Or(cluster.Partition, awsname.PartitionOf(r.region).ID)
	cluster.Account = cmp.Or(cluster.Account, r.accountID)

	reader := &clusterReader{
		regionReader:   r,
		purpose:        purpose,
		target:         target,
		started:        started,
		description:    description,
		evidenceReader: intake.New(r.options.Redact),
		cluster:        cluster,
	}
	reader.notRead.recordEssential("cluster "+target.Cluster, describeErr)
	if r.options.Kubeconfig == "" && r.options.Context == "" {
		reader.kube = kubeAPIFromEndpoint(r.session, &cluster)
		return reader, nil
	}
	kube, err := kubeAPIFromKubeconfig(r.options, &cluster, aws.ToString(description.Arn), purpose)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig cannot be used (%w): check --kubeconfig and --context", err)
	}
	reader.kube = kube
	return reader, nil
}

// isAudit reports whether this read is part of an audit, and not a diagnosis.
func (r *clusterReader) isAudit() bool { return r.purpose == evidence.Audit }

// graceStart is the start of the grace period. What started after it may still be on its way to joining.
func (r *clusterReader) graceStart() time.Time { return r.started.Add(-r.options.Grace) }

// readSnapshot runs every source. It returns an error only if the target does not exist.
func (r *clusterReader) readSnapshot(ctx context.Context) (*evidence.Snapshot, error) {
	defer r.kube.close()
	r.options.progress("Reading the cluster %s in %s", r.cluster.Name, r.region)
	if err := readSources(ctx, r, sources); err != nil {
		return nil, err
	}
	return r.maskedSnapshot(), nil
}

// unmaskedSnapshot returns what has been read so far. It may still hold secrets, so it must not leave the process.
func (r *clusterReader) unmaskedSnapshot() *evidence.Snapshot {
	cluster := r.cluster
	cluster.Groups = make([]evidence.Group, len(r.groups))
	for i, group := range r.groups {
		cluster.Groups[i] = group.Group
		cluster.Groups[i].Gaps = group.notRead.sorted()
	}
	slices.SortStableFunc(cluster.Groups, func(a, b evidence.Group) int { return strings.Compare(a.Name, b.Name) })
	cluster.Gaps = r.notRead.sorted()
	cluster.VPC.SecurityGroups.Value = withoutUnusedNames(cluster.VPC.SecurityGroups.Value, r.securityGroupsInUse())
	return &evidence.Snapshot{
		Purpose:  r.purpose,
		TakenAt:  r.started.UTC(),
		Grace:    r.options.Grace,
		Clusters: []evidence.Cluster{cluster},
	}
}

// securityGroupsInUse returns the IDs of the security groups of the nodes, the control plane and the VPC endpoints.
func (r *clusterReader) securityGroupsInUse() []string {
	access := r.cluster.Access.Value
	ids := append(securityGroupsOf(r.allTemplates(), r.instances()), access.ClusterSecurityGroup)
	ids = append(ids, access.ExtraSecurityGroups...)
	for _, endpoint := range r.cluster.VPC.Endpoints.Value {
		ids = append(ids, endpoint.SecurityGroups...)
	}
	return lists.DistinctNonEmpty(ids)
}

// withoutUnusedNames returns a copy of the groups in which only those in use keep their names. No finding
// needs the other names, and they may be about people or other projects.
func withoutUnusedNames(groups []evidence.SecurityGroup, inUse []string) []evidence.SecurityGroup {
	groups = slices.Clone(groups)
	for i := range groups {
		if !slices.Contains(inUse, groups[i].ID) {
			groups[i].Name = ""
		}
	}
	return groups
}

func (r *clusterReader) maskedSnapshot() *evidence.Snapshot {
	snapshot := r.unmaskedSnapshot()
	r.evidenceReader.Finish(snapshot)
	return snapshot
}

// instances returns the instances of every group.
func (r *clusterReader) instances() []*evidence.Instance { return instancesOf(r.groups) }

func instancesOf(groups []*groupState) []*evidence.Instance {
	var instances []*evidence.Instance
	for _, g := range groups {
		instances = append(instances, g.instances()...)
	}
	return instances
}

// allTemplates returns the launch templates of every group.
func (r *clusterReader) allTemplates() []*evidence.Template {
	var templates []*evidence.Template
	for _, g := range r.groups {
		templates = append(templates, g.templates()...)
	}
	return templates
}

// cachedEvents is listEvents for a list that several groups or pods need.
func (r *clusterReader) cachedEvents(
	ctx context.Context, kind kubeResource, selector string,
) ([]evidence.Event, error) {
	return r.clusterCache.events.get(selector, func() ([]evidence.Event, error) {
		return listEvents(ctx, r.kube, kind, selector)
	})
}
