package collectors

import (
	"cmp"
	"context"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/fields"

	corev1 "k8s.io/api/core/v1"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// nodeListSource asks early, so that the Nodes are there when the instances are.
var nodeListSource = &source{
	name: "list of Nodes",
	kube: []kubeRule{{nodeResource, "list", nil}},
	read: func(ctx context.Context, r *reading) { _, _ = r.nodes(ctx) },
}

func (r *reading) nodes(ctx context.Context) ([]decode.ListedNode, error) {
	nodes, err := r.nodeList.one("", func() ([]decode.ListedNode, error) {
		return kubeListAs(ctx, r.kube, nodeResource, nil, decode.ListNode)
	})
	r.gaps.record("Nodes", err)
	return nodes, err
}

var nodeSource = &source{
	name:    "Nodes",
	follows: []*source{nodeListSource, daemonSetSource, instanceSource},
	read:    attachNodes,
}

// nodeIndex matches by provider ID. A Node has none until the cloud controller has seen it, and
// only such a one is matched by name or address, as both are reused.
type nodeIndex map[string]*decode.ListedNode

func indexNodes(nodes []decode.ListedNode) nodeIndex {
	byKey := nodeIndex{}
	for i, node := range nodes {
		if node.ProviderID != "" {
			byKey[awsname.LastPart(node.ProviderID)] = &nodes[i]
			continue
		}
		byKey[node.Name] = &nodes[i]
		for _, address := range node.InternalIPs {
			byKey[address] = &nodes[i]
		}
	}
	delete(byKey, "")
	return byKey
}

func (byKey nodeIndex) find(instance *evidence.Instance) *decode.ListedNode {
	return cmp.Or(byKey[instance.ID], byKey[instance.PrivateDNSName], byKey[instance.PrivateAddress])
}

func attachNodes(ctx context.Context, r *reading) {
	nodes, err := r.nodes(ctx)
	if err != nil {
		return
	}
	index := indexNodes(nodes)
	for _, instance := range instancesOf(r.found) {
		switch node := index.find(instance); {
		case instance.Node.Known:
		case instance.Gone():
			// Its Node is deleted, or about to be, whether or not it joined.
		case node != nil:
			instance.Node = evidence.Known(node.Evidence())
			instance.Node.Value.Labels = placementLabels(r, node.Labels)
		default:
			instance.Node = evidence.Known[*evidence.Node](nil)
		}
	}
}

var podSource = &source{
	name:    "system pods",
	kube:    []kubeRule{{podResource, "list", nil}, {eventResource, "list", nil}},
	follows: []*source{nodeSource, bystanderSource},
	read:    readPods,
}

// readPods reads those of a few Nodes of each group that are not Ready.
func readPods(ctx context.Context, r *reading) {
	var unready []*evidence.Node
	for _, g := range r.groups {
		instances := lists.Keep(g.instances(), func(i *evidence.Instance) bool { return i.Node.Value != nil && !i.Node.Value.IsReady() })
		unready = append(unready, lists.Convert(spread(r, instances), func(i *evidence.Instance) *evidence.Node { return i.Node.Value })...)
	}
	forEach(unready, func(node *evidence.Node) {
		onNode := url.Values{"fieldSelector": {fields.OneTermEqualSelector("spec.nodeName", node.Name).String()}}
		pods, err := kubeList[corev1.Pod](ctx, r.kube, podResource, onNode)
		node.Pods.Known = r.gaps.record("system pods", err)
		for _, pod := range pods {
			for _, owner := range pod.OwnerReferences {
				if owner.Kind == "DaemonSet" && decode.IsNetworkDaemonSet(owner.Name) {
					node.Pods.Value = append(node.Pods.Value, podOf(ctx, r, &pod, owner.Name))
				}
			}
		}
	})
}

func podOf(ctx context.Context, r *reading, in *corev1.Pod, daemonSet string) evidence.Pod {
	pod := decode.Pod(in, daemonSet)
	if pod.Ready {
		return pod
	}
	warnings, err := r.warningList.one("", func() ([]evidence.Event, error) {
		query := url.Values{"fieldSelector": {"type=Warning,involvedObject.kind=Pod"}}
		return kubeListAs(ctx, r.kube, eventResource, query, decode.Event)
	})
	r.gaps.record("events of system pods", err)
	var latest time.Time
	for _, event := range warnings {
		at := event.At
		if event.Object == pod.Name && !decode.IsTerse(event.Message) && !at.Before(latest) {
			latest = at
			pod.Warning = event.Message
		}
	}
	return pod
}

const csrsKept = 3

var csrSource = &source{
	name:    "certificate signing requests",
	kube:    []kubeRule{{csrResource, "list", nil}},
	follows: []*source{nodeSource, bystanderSource},
	wanted:  diagnosing,
	read:    readCSRs,
}

func readCSRs(ctx context.Context, r *reading) {
	byUser := map[string]*evidence.Node{}
	for _, instance := range r.instances() {
		if node := instance.Node.Value; node != nil {
			byUser["system:node:"+node.Name] = node
		}
	}
	if len(byUser) == 0 {
		return
	}
	requests, err := kubeListAs(ctx, r.kube, csrResource, nil, decode.CSR)
	r.gaps.record("certificate signing requests", err)
	for _, request := range decode.PendingCSRs(requests) {
		if node := byUser[request.Requestor]; node != nil && len(node.PendingCSRs) < csrsKept {
			node.PendingCSRs = append(node.PendingCSRs, request)
		}
	}
}
