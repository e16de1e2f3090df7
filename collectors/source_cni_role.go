package collectors

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"eksjoin-doctor/internal/evidence"
)

// This file finds out whether aws-node has an IAM role of its own, or uses the node role. A RoleSource says how it
// gets its own: through Pod Identity, or through IRSA, which is also called web identity. It is empty for neither.

var cniRoleSource = register(&source{
	name:      "aws-node's own role",
	actions:   []string{"eks:ListPodIdentityAssociations"},
	kubeRules: []kubeRule{canGet(serviceAccountResource, "aws-node"), canList(podResource)},
	runsAfter: []*source{addonSource, vpcSource, roleSource, nodeSource},
	read:      readCNIOwnRole,
})

// readCNIOwnRole starts from what the add-on says. It makes more calls only if their answer could change a finding.
func readCNIOwnRole(ctx context.Context, reader *clusterReader) {
	source := reader.cluster.Addons[cniAddon].RoleSource
	known := source != ""
	// With interface endpoints, the kind of role decides whether aws-node needs an endpoint for STS or EKS Auth.
	isInterface := func(endpoint evidence.Endpoint) bool { return !endpoint.Gateway }
	hasInterfaceEndpoints := slices.ContainsFunc(reader.cluster.VPC.Endpoints.Value, isInterface)
	cniActions := evidence.CNIActionsOf(&reader.cluster)
	cniMayFail := hasUnreadyNode(reader) || someRoleIsDenied(reader.cluster.Roles, cniActions)
	answerMatters := hasInterfaceEndpoints || (!known && cniMayFail)
	if answerMatters && source != evidence.PodIdentity {
		source, known = findCNIRoleSource(ctx, reader, source)
	}
	if known {
		reader.cluster.Kubernetes.CNIOwnRole = evidence.Known(source != "")
		reader.cluster.Kubernetes.CNIRoleSource = source
	}
}

func someRoleIsDenied(roles map[string]evidence.Role, actions []string) bool {
	for _, role := range roles {
		for _, action := range actions {
			if decision, known := role.Decisions[action]; known && decision != evidence.Allowed {
				return true
			}
		}
	}
	return false
}

// findCNIRoleSource says how aws-node gets its role, and whether that is known. If both ways are set up it
// returns Pod Identity, because EKS's webhook prefers that.
func findCNIRoleSource(
	ctx context.Context, reader *clusterReader, fromAddon evidence.RoleSource,
) (source evidence.RoleSource, known bool) {
	var (
		hasPodIdentity bool
		podIdentityErr error
		hasIRSA        = evidence.Known(true) // This stays if the add-on has already shown IRSA.
	)
	inParallel(func() {
		if fromAddon != evidence.WebIdentity {
			hasIRSA = cniHasWebIdentity(ctx, reader)
		}
	}, func() {
		hasPodIdentity, podIdentityErr = cniHasPodIdentity(ctx, reader.eks, reader.cluster.Name)
	})
	reader.notRead.record("Pod Identity of aws-node", podIdentityErr)
	switch {
	case hasPodIdentity:
		return evidence.PodIdentity, true
	case hasIRSA.Value:
		return evidence.WebIdentity, true
	}
	return "", podIdentityErr == nil && hasIRSA.Known
}

func cniHasPodIdentity(ctx context.Context, client *eks.Client, cluster string) (bool, error) {
	in := &eks.ListPodIdentityAssociationsInput{
		ClusterName:    &cluster,
		Namespace:      aws.String(systemNamespace),
		ServiceAccount: aws.String("aws-node"),
	}
	associations, err := allPages(ctx, eks.NewListPodIdentityAssociationsPaginator(client, in),
		func(page *eks.ListPodIdentityAssociationsOutput) []ekstypes.PodIdentityAssociationSummary {
			return page.Associations
		})
	return len(associations) > 0, err
}

// cniHasWebIdentity says whether aws-node uses IRSA, and sets cniRole if the service account shows the role.
// If the service account cannot be read, it looks for IRSA's token volume in aws-node's pods.
func cniHasWebIdentity(ctx context.Context, reader *clusterReader) evidence.Fact[bool] {
	type serviceAccount struct {
		Metadata struct{ Annotations map[string]string }
	}
	account, err := kubeGet[serviceAccount](ctx, reader.kube, serviceAccountResource, "aws-node")
	if err == nil || isKubeNotFound(err) {
		if account != nil {
			reader.cniRole = account.Metadata.Annotations["eks.amazonaws.com/role-arn"]
		}
		return evidence.Known(reader.cniRole != "")
	}

	type volume struct{ Name string }
	type pod struct {
		Spec struct{ Volumes []volume }
	}
	pods, _ := kubeList[pod](ctx, reader.kube, podResource, url.Values{"labelSelector": {"k8s-app=aws-node"}})
	if len(pods) == 0 {
		reader.notRead.record("service account aws-node", err)
		return evidence.Fact[bool]{}
	}
	hasToken := func(p pod) bool { return slices.Contains(p.Spec.Volumes, volume{Name: "aws-iam-token"}) }
	return evidence.Known(slices.ContainsFunc(pods, hasToken))
}

var webIdentitySource = register(&source{
	name:       "aws-node's web identity",
	actions:    append([]string{"iam:GetOpenIDConnectProvider"}, roleReadActions...),
	runsAfter:  []*source{cniRoleSource},
	isOptional: true,
	read:       readWebIdentity,
})

// readWebIdentity reads aws-node's IRSA role, and the OIDC provider that it needs. It skips a role in another
// account, because the provider must then be in that account too.
func readWebIdentity(ctx context.Context, reader *clusterReader) {
	identity := reader.description.Identity
	kubernetes := &reader.cluster.Kubernetes
	usesIRSA := kubernetes.CNIRoleSource == evidence.WebIdentity
	isInThisAccount := accountOf(reader.cniRole) == reader.cluster.Account
	if !usesIRSA || !isInThisAccount || identity == nil || identity.Oidc == nil {
		return
	}
	kubernetes.CNIRole = reader.cniRole
	kubernetes.Issuer = strings.TrimPrefix(aws.ToString(identity.Oidc.Issuer), "https://")
	inParallel(
		func() { readOIDCProvider(ctx, reader) },
		func() { readCNIRole(ctx, reader) },
	)
}

func readOIDCProvider(ctx context.Context, reader *clusterReader) {
	cluster := &reader.cluster
	arn := fmt.Sprintf("arn:%s:iam::%s:oidc-provider/%s", cluster.Partition, cluster.Account, cluster.Kubernetes.Issuer)
	in := &iam.GetOpenIDConnectProviderInput{OpenIDConnectProviderArn: &arn}
	out, err := reader.iam.GetOpenIDConnectProvider(ctx, in)
	if hasCode(err, "NoSuchEntity") {
		cluster.Kubernetes.LacksProvider = true
		return
	}
	reader.notRead.record("OIDC provider of the cluster", err)
	if err == nil {
		isSTS := func(audience string) bool { return strings.HasPrefix(audience, "sts.amazonaws.com") }
		cluster.Kubernetes.LacksAudience = !slices.ContainsFunc(out.ClientIDList, isSTS)
	}
}

// readCNIRole reads aws-node's role only while a node is not Ready.
func readCNIRole(ctx context.Context, reader *clusterReader) {
	if _, isRead := reader.cluster.Roles[reader.cniRole]; isRead || !hasUnreadyNode(reader) {
		return
	}
	if role, known := readRole(ctx, reader, reader.cniRole, evidence.CNIActionsOf(&reader.cluster)); known {
		reader.cluster.Roles[reader.cniRole] = role
	}
}
