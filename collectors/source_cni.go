package collectors

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// hasUnreadyNode says whether some node has registered, and may be waiting for its network plugin.
func hasUnreadyNode(r *reading) bool {
	return slices.ContainsFunc(r.instances(), func(i *evidence.Instance) bool {
		return i.Node.Value != nil && !i.Node.Value.IsReady()
	})
}

var eniConfigSource = &source{
	name:    "ENIConfigs",
	kube:    []kubeRule{{eniConfigResource, "list", nil}},
	follows: []*source{daemonSetSource},
	extra:   true,
	read:    readENIConfigs,
}

func readENIConfigs(ctx context.Context, r *reading) {
	shown := &r.cluster.Kubernetes
	if !shown.DaemonSetSpecs["aws-node"].ENIConfigByZone {
		return
	}
	type eniConfig struct {
		Metadata metav1.ObjectMeta
		Spec     struct{ Subnet string }
	}
	configs, err := kubeList[eniConfig](ctx, r.kube, eniConfigResource, nil)
	shown.ENIConfigs.Known = isNotFound(err) || r.gaps.record("ENIConfigs", err)
	shown.PodSubnets = map[string]string{}
	for _, config := range configs {
		shown.ENIConfigs.Value = append(shown.ENIConfigs.Value, config.Metadata.Name)
		shown.PodSubnets[config.Metadata.Name] = config.Spec.Subnet
	}
}

var podRefusalSource = &source{
	name:    "events of DaemonSets",
	kube:    []kubeRule{{eventResource, "list", nil}},
	follows: []*source{nodeSource, bystanderSource},
	extra:   true,
	read:    readPodRefusals,
}

// readPodRefusals keeps the last failure of each network DaemonSet to create a pod.
// Nothing else shows why one is missing.
func readPodRefusals(ctx context.Context, r *reading) {
	if !hasUnreadyNode(r) {
		return
	}
	query := url.Values{"fieldSelector": {"involvedObject.kind=DaemonSet,reason=FailedCreate"}}
	events, err := kubeListAs(ctx, r.kube, eventResource, query, decode.Event)
	r.gaps.record("events of DaemonSets", err)
	slices.SortStableFunc(events, func(a, b evidence.Event) int { return b.At.Compare(a.At) })
	refusals := &r.cluster.Kubernetes.PodRefusals
	isOfNetwork := func(e evidence.Event) bool { return decode.IsNetworkDaemonSet(e.Object) }
	for _, event := range lists.Keep(events, isOfNetwork) {
		event.Object = "DaemonSet/" + event.Object
		if !slices.ContainsFunc(*refusals, func(later evidence.Event) bool { return later.Object == event.Object }) {
			*refusals = append(*refusals, event)
		}
	}
}

var webIdentitySource = &source{
	name:    "aws-node's web identity",
	actions: append([]string{"iam:GetOpenIDConnectProvider"}, roleReadActions...),
	follows: []*source{cniRoleSource},
	extra:   true,
	read:    readWebIdentity,
}

// readWebIdentity asks only about a role of this account, as another's needs the provider there.
func readWebIdentity(ctx context.Context, r *reading) {
	identity := r.described.Identity
	shown := &r.cluster.Kubernetes
	usesIt := shown.CNIRoleSource == evidence.WebIdentity && accountOf(r.cniRole) == r.cluster.Account
	if !usesIt || identity == nil || identity.Oidc == nil {
		return
	}
	shown.CNIRole = r.cniRole
	shown.Issuer = strings.TrimPrefix(aws.ToString(identity.Oidc.Issuer), "https://")
	together(func() {
		provider := "arn:" + r.cluster.Partition + ":iam::" + r.cluster.Account + ":oidc-provider/" + shown.Issuer
		in := &iam.GetOpenIDConnectProviderInput{OpenIDConnectProviderArn: &provider}
		out, err := r.iam.GetOpenIDConnectProvider(ctx, in)
		if hasCode(err, "NoSuchEntity") {
			shown.LacksProvider = true
		} else if r.gaps.record("OIDC provider of the cluster", err) {
			isSTS := func(client string) bool { return strings.HasPrefix(client, "sts.amazonaws.com") }
			shown.LacksAudience = !slices.ContainsFunc(out.ClientIDList, isSTS)
		}
	}, func() {
		if _, isRead := r.cluster.Roles[r.cniRole]; isRead || !hasUnreadyNode(r) {
			return
		}
		if role, known := readRole(ctx, r, r.cniRole, evidence.CNIActionsOf(&r.cluster)); known {
			r.cluster.Roles[r.cniRole] = role
		}
	})
}
