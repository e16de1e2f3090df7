package collectors

import (
	"cmp"
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

func (r *reading) describedCluster() evidence.Cluster {
	cluster := decode.Cluster(r.described)
	cluster.Name, cluster.Region = r.target.Cluster, r.name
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

// readAddons reads those that a node needs to become Ready.
func (r *reading) readAddons(ctx context.Context) {
	r.cluster.Addons = gather([]string{"vpc-cni", "kube-proxy"}, func(name string) (evidence.Addon, bool) {
		out, err := r.eks.DescribeAddon(ctx, &eks.DescribeAddonInput{ClusterName: &r.cluster.Name, AddonName: &name})
		if isAbsent(err) {
			return evidence.Addon{Gone: true}, true
		}
		if !r.gaps.ok("add-ons", err) || out.Addon == nil {
			return evidence.Addon{}, false
		}
		addon := evidence.Addon{
			Status: string(out.Addon.Status), Version: aws.ToString(out.Addon.AddonVersion),
			RoleSource: roleSourceOf(out.Addon),
		}
		addon.OwnRole = addon.RoleSource != ""
		if out.Addon.Health != nil {
			addon.Issues = lists.Convert(out.Addon.Health.Issues, func(issue ekstypes.AddonIssue) evidence.Issue {
				return evidence.Issue{Code: string(issue.Code), Message: aws.ToString(issue.Message), Resources: issue.ResourceIds}
			})
		}
		return addon, true
	})
}
