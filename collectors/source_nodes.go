package collectors

import (
	"cmp"
	"context"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file finds the Kubernetes node of each instance, with the node's network pods and its pending
// certificate requests.

// nodeListSource only puts the list of nodes in the cache early, so that it is there when the instances are.
var nodeListSource = register(&source{
	name:      "list of Nodes",
	kubeRules: []kubeRule{canList(nodeResource)},
	read:      func(ctx context.Context, r *clusterReader) { _, _ = r.nodes(ctx) },
})

func (r *clusterReader) nodes(ctx context.Context) ([]decode.ListedNode, error) {
	nodes, err := r.clusterCache.nodes.get(wholeList, func() ([]decode.ListedNode, error) {
		return kubeListAs(ctx, r.kube, nodeResource, nil, decode.ToListedNode)
	})
	r.notRead.record("Nodes", err)
	return nodes, err
}

var nodeSource = register(&source{
	name:      "Nodes",
	runsAfter: []*source{nodeListSource, daemonSetSource, instanceSource},
	read:      attachNodes,
})

// nodeIndex finds a node by its instance's ID. A node that has no provider ID yet is indexed by its name and
// its IP addresses instead. Other nodes are not, because names and addresses are reused.
type nodeIndex map[string]*decode.ListedNode

func indexNodes(nodes []decode.ListedNode) nodeIndex {
	index := nodeIndex{}
	for i, node := range nodes {
		if node.ProviderID != "" {
			index[awsname.LastPart(node.ProviderID)] = &nodes[i]
			continue
		}
		index[node.Name] = &nodes[i]
		for _, address := range node.InternalIPs {
			index[address] = &nodes[i]
		}
	}
	delete(index, "") // An instance that has no name or address must not match a node.
	return index
}

func (index nodeIndex) find(instance *evidence.Instance) *decode.ListedNode {
	return cmp.Or(index[instance.ID], index[instance.PrivateDNSName], index[instance.PrivateAddress])
}

// attachNodes gives each instance its node, or records that it has none.
func attachNodes(ctx context.Context, reader *clusterReader) {
	nodes, err := reader.nodes(ctx)
	if err != nil {
		return
	}
	index := indexNodes(nodes)
	for _, instance := range instancesOf(reader.foundGroups) {
		// The node of a terminated instance stays unknown, because it is deleted whether or not it had joined.
		if instance.Node.Known || instance.Gone() {
			continue
		}
		var node *evidence.Node // It stays nil if the instance has no node.
		if listed := index.find(instance); listed != nil {
			node = listed.Evidence()
			node.Labels = placementLabels(reader.cluster.Kubernetes.DaemonSetSpecs, listed.Labels)
		}
		instance.Node = evidence.Known(node)
	}
}

var _ = register(&source{
	name:      "system pods",
	kubeRules: []kubeRule{canList(podResource), canList(eventResource)},
	runsAfter: []*source{nodeSource, nonNodeGroupSource},
	read:      readPods,
})

// readPods reads the network pods on a sample of each group's nodes that are not Ready.
func readPods(ctx context.Context, reader *clusterReader) {
	var unready []*evidence.Node
	for _, group := range reader.groups {
		instances := lists.Keep(group.instances(), isRegisteredButNotReady)
		for _, instance := range variedSample(instances, reader.graceStart()) {
			unready = append(unready, instance.Node.Value)
		}
	}
	forEachParallel(unready, func(node *evidence.Node) {
		onNode := url.Values{"fieldSelector": {fields.OneTermEqualSelector("spec.nodeName", node.Name).String()}}
		pods, err := kubeList[corev1.Pod](ctx, reader.kube, podResource, onNode)
		reader.notRead.record("system pods", err)
		node.Pods.Known = err == nil
		for _, pod := range pods {
			for _, owner := range pod.OwnerReferences {
				if owner.Kind == "DaemonSet" && decode.IsNetworkDaemonSet(owner.Name) {
					node.Pods.Value = append(node.Pods.Value, podOf(ctx, reader, &pod, owner.Name))
				}
			}
		}
	})
}

// podOf converts a pod. If the pod is not ready, it adds the latest warning that says why.
func podOf(ctx context.Context, reader *clusterReader, in *corev1.Pod, daemonSet string) evidence.Pod {
	pod := decode.Pod(in, daemonSet)
	if pod.Ready {
		return pod
	}
	warnings, err := reader.cachedEvents(ctx, eventResource, "type=Warning,involvedObject.kind=Pod")
	reader.notRead.record("events of system pods", err)
	var latest time.Time
	for _, event := range warnings {
		if event.Object == pod.Name && !decode.IsBareErrorEvent(event.Message) && !event.At.Before(latest) {
			latest = event.At
			pod.Warning = event.Message
		}
	}
	return pod
}

const maxCSRsPerNode = 3

var _ = register(&source{
	name:      "certificate signing requests",
	kubeRules: []kubeRule{canList(csrResource)},
	runsAfter: []*source{nodeSource, nonNodeGroupSource},
	condition: isDiagnosis,
	read:      readCSRs,
})

// readCSRs gives each node its pending certificate signing requests.
func readCSRs(ctx context.Context, reader *clusterReader) {
	byUser := map[string]*evidence.Node{}
	for _, instance := range reader.instances() {
		if node := instance.Node.Value; node != nil {
			byUser["system:node:"+node.Name] = node
		}
	}
	if len(byUser) == 0 {
		return
	}
	requests, err := kubeListAs(ctx, reader.kube, csrResource, nil, decode.CSR)
	reader.notRead.record("certificate signing requests", err)
	for _, request := range decode.PendingCSRs(requests) {
		if node := byUser[request.Requestor]; node != nil && len(node.PendingCSRs) < maxCSRsPerNode {
			node.PendingCSRs = append(node.PendingCSRs, request)
		}
	}
}
