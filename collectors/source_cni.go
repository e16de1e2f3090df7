package collectors

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
)

// This file reads what may stop the network plugin from starting on a node: its ENIConfigs, and failures to
// create its pods.

// hasUnreadyNode reports whether any node has registered but is not Ready. It may be waiting for its network plugin.
func hasUnreadyNode(r *clusterReader) bool {
	return slices.ContainsFunc(r.instances(), isRegisteredButNotReady)
}

func isRegisteredButNotReady(instance *evidence.Instance) bool {
	return instance.Node.Value != nil && !instance.Node.Value.IsReady()
}

var _ = register(&source{
	name:       "ENIConfigs",
	kubeRules:  []kubeRule{canList(eniConfigResource)},
	runsAfter:  []*source{daemonSetSource},
	isOptional: true,
	read:       readENIConfigs,
})

// readENIConfigs reads the ENIConfigs only if aws-node chooses one by Availability Zone.
func readENIConfigs(ctx context.Context, reader *clusterReader) {
	kubernetes := &reader.cluster.Kubernetes
	if !kubernetes.DaemonSetSpecs["aws-node"].ENIConfigByZone {
		return
	}
	type eniConfig struct {
		Metadata metav1.ObjectMeta
		Spec     struct{ Subnet string }
	}
	configs, err := kubeList[eniConfig](ctx, reader.kube, eniConfigResource, nil)
	// "Not found" means that the CRD is not installed, so there are no ENIConfigs.
	if err == nil || isKubeNotFound(err) {
		kubernetes.ENIConfigs.Known = true
	} else {
		reader.notRead.record("ENIConfigs", err)
	}
	kubernetes.PodSubnets = map[string]string{}
	for _, config := range configs {
		kubernetes.ENIConfigs.Value = append(kubernetes.ENIConfigs.Value, config.Metadata.Name)
		kubernetes.PodSubnets[config.Metadata.Name] = config.Spec.Subnet
	}
}

var _ = register(&source{
	name:       "events of DaemonSets",
	kubeRules:  []kubeRule{canList(eventResource)},
	runsAfter:  []*source{nodeSource, nonNodeGroupSource},
	isOptional: true,
	read:       readDaemonSetFailures,
})

// readDaemonSetFailures keeps the latest FailedCreate event of each network DaemonSet. Nothing else shows why
// one of their pods is missing.
func readDaemonSetFailures(ctx context.Context, reader *clusterReader) {
	if !hasUnreadyNode(reader) {
		return
	}
	events, err := listEvents(ctx, reader.kube, eventResource, "involvedObject.kind=DaemonSet,reason=FailedCreate")
	reader.notRead.record("events of DaemonSets", err)
	slices.SortStableFunc(events, func(a, b evidence.Event) int { return b.At.Compare(a.At) })
	seen := map[string]bool{}
	for _, event := range events {
		if !decode.IsNetworkDaemonSet(event.Object) || seen[event.Object] {
			continue
		}
		seen[event.Object] = true
		event.Object = "DaemonSet/" + event.Object
		reader.cluster.Kubernetes.PodRefusals = append(reader.cluster.Kubernetes.PodRefusals, event)
	}
}
