package collectors

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

var addonSource = &source{
	name:    "add-ons",
	actions: []string{"eks:DescribeAddon"},
	read:    readAddons,
}

// readAddons reads those that a node needs to become Ready.
func readAddons(ctx context.Context, r *reading) {
	r.cluster.Addons = gather([]string{"vpc-cni", "kube-proxy"}, func(name string) (evidence.Addon, bool) {
		out, err := r.eks.DescribeAddon(ctx, &eks.DescribeAddonInput{ClusterName: &r.cluster.Name, AddonName: &name})
		if isAbsent(err) {
			return evidence.Addon{Gone: true}, true
		}
		if !r.gaps.record("add-ons", err) || out.Addon == nil {
			return evidence.Addon{}, false
		}
		addon := evidence.Addon{
			Status: string(out.Addon.Status), Version: aws.ToString(out.Addon.AddonVersion),
			RoleSource: roleSourceOf(out.Addon),
		}
		if name == "vpc-cni" {
			r.cniRole = aws.ToString(out.Addon.ServiceAccountRoleArn)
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
