package collectors

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/evidence"
)

// readCNIOwnRole looks further than the add-on only where the answer can change a finding.
func (r *reading) readCNIOwnRole(ctx context.Context) {
	source := r.cluster.Addons["vpc-cni"].RoleSource
	known := source != ""
	// With no interface endpoint, STS and EKS Auth are reached just as EC2 is.
	hasEndpoints := slices.ContainsFunc(r.cluster.VPC.Endpoints.Value, func(e evidence.Endpoint) bool {
		return !e.Gateway
	})
	matters := hasEndpoints || (!known && r.someRoleLacks(evidence.CNIActionsOf(&r.cluster)))
	if matters && source != evidence.PodIdentity {
		source, known = r.findCNIRoleSource(ctx, source)
	}
	if known {
		r.cluster.Kubernetes.CNIOwnRole = evidence.Known(source != "")
		r.cluster.Kubernetes.CNIRoleSource = source
	}
}

func (r *reading) someRoleLacks(actions []string) bool {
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
func (r *reading) findCNIRoleSource(ctx context.Context, ofAddon evidence.RoleSource) (evidence.RoleSource, bool) {
	var (
		associations []ekstypes.PodIdentityAssociationSummary
		listing      error
		irsa         = evidence.Known(true)
	)
	together(func() {
		if ofAddon != evidence.WebIdentity {
			irsa = r.cniHasWebIdentity(ctx)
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
	listed := r.gaps.ok("Pod Identity of aws-node", listing)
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
