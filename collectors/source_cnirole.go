package collectors

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/evidence"
)

var cniRoleSource = &source{
	name:    "aws-node's own role",
	actions: []string{"eks:ListPodIdentityAssociations"},
	kube:    []kubeRule{{serviceAccountResource, "get", []string{"aws-node"}}, {podResource, "list", nil}},
	follows: []*source{addonSource, vpcSource, roleSource, nodeSource},
	read:    readCNIOwnRole,
}

// readCNIOwnRole looks further than the add-on only where the answer can change a finding.
func readCNIOwnRole(ctx context.Context, r *reading) {
	source := r.cluster.Addons["vpc-cni"].RoleSource
	known := source != ""
	// With no interface endpoint, STS and EKS Auth are reached just as EC2 is.
	hasEndpoints := slices.ContainsFunc(r.cluster.VPC.Endpoints.Value, func(e evidence.Endpoint) bool {
		return !e.Gateway
	})
	inDoubt := hasUnreadyNode(r) || someRoleLacks(r, evidence.CNIActionsOf(&r.cluster))
	matters := hasEndpoints || (!known && inDoubt)
	if matters && source != evidence.PodIdentity {
		source, known = findCNIRoleSource(ctx, r, source)
	}
	if known {
		r.cluster.Kubernetes.CNIOwnRole = evidence.Known(source != "")
		r.cluster.Kubernetes.CNIRoleSource = source
	}
}

func someRoleLacks(r *reading, actions []string) bool {
	for _, role := range r.cluster.Roles {
		for _, action := range actions {
			if decision, known := role.Decisions[action]; known && decision != evidence.Allowed {
				return true
			}
		}
	}
	return false
}

// findCNIRoleSource prefers Pod Identity where there are both, as EKS's webhook does.
func findCNIRoleSource(ctx context.Context, r *reading, ofAddon evidence.RoleSource) (evidence.RoleSource, bool) {
	var (
		associations []ekstypes.PodIdentityAssociationSummary
		listing      error
		irsa         = evidence.Known(true)
	)
	together(func() {
		if ofAddon != evidence.WebIdentity {
			irsa = cniHasWebIdentity(ctx, r)
		}
	}, func() {
		pages := eks.NewListPodIdentityAssociationsPaginator(r.eks, &eks.ListPodIdentityAssociationsInput{
			ClusterName: &r.cluster.Name, Namespace: aws.String(systemNamespace), ServiceAccount: aws.String("aws-node"),
		})
		associations, listing = all(ctx, pages,
			func(page *eks.ListPodIdentityAssociationsOutput) []ekstypes.PodIdentityAssociationSummary {
				return page.Associations
			})
	})
	listed := r.gaps.record("Pod Identity of aws-node", listing)
	switch {
	case len(associations) > 0:
		return evidence.PodIdentity, true
	case irsa.Value:
		return evidence.WebIdentity, true
	}
	return "", listed && irsa.Known
}

func roleSourceOf(addon *ekstypes.Addon) evidence.RoleSource {
	switch {
	case len(addon.PodIdentityAssociations) > 0:
		return evidence.PodIdentity
	case aws.ToString(addon.ServiceAccountRoleArn) != "":
		return evidence.WebIdentity
	}
	return ""
}
