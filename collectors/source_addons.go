package collectors

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

var addonSource = register(&source{
	name:    "add-ons",
	actions: []string{"eks:DescribeAddon"},
	read:    readAddons,
})

// readAddons reads the two EKS add-ons that a node needs to become Ready.
func readAddons(ctx context.Context, reader *clusterReader) {
	names := []string{cniAddon, "kube-proxy"}
	reader.cluster.Addons = mapParallel(names, func(name string) (_ evidence.Addon, keep bool) {
		in := &eks.DescribeAddonInput{ClusterName: &reader.cluster.Name, AddonName: &name}
		out, err := reader.eks.DescribeAddon(ctx, in)
		if isAWSNotFound(err) {
			return evidence.Addon{Gone: true}, true // It is known not to be installed.
		}
		reader.notRead.record("add-ons", err)
		if err != nil || out.Addon == nil {
			return evidence.Addon{}, false
		}
		if name == cniAddon {
			reader.cniRole = aws.ToString(out.Addon.ServiceAccountRoleArn)
		}
		return addonOf(out.Addon), true
	})
}

func addonOf(in *ekstypes.Addon) evidence.Addon {
	addon := evidence.Addon{
		Status:     string(in.Status),
		Version:    aws.ToString(in.AddonVersion),
		RoleSource: roleSourceOf(in),
	}
	addon.OwnRole = addon.RoleSource != ""
	if in.Health != nil {
		addon.Issues = lists.Convert(in.Health.Issues, func(issue ekstypes.AddonIssue) evidence.Issue {
			return evidence.Issue{
				Code:      string(issue.Code),
				Message:   aws.ToString(issue.Message),
				Resources: issue.ResourceIds,
			}
		})
	}
	return addon
}

const cniAddon = "vpc-cni"

// roleSourceOf says how the add-on gets an IAM role of its own. It returns "" if the add-on has none.
func roleSourceOf(addon *ekstypes.Addon) evidence.RoleSource {
	switch {
	case len(addon.PodIdentityAssociations) > 0:
		return evidence.PodIdentity
	case aws.ToString(addon.ServiceAccountRoleArn) != "":
		return evidence.WebIdentity
	}
	return ""
}
