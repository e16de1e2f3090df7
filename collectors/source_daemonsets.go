package collectors

import (
	"context"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file reads the DaemonSets of kube-system, such as aws-node and kube-proxy. A placement is a set of rules
// that a node's labels must all meet for a DaemonSet's pod to run there.

var daemonSetSource = register(&source{
	name:      "DaemonSets",
	kubeRules: []kubeRule{canList(daemonSetResource)},
	read:      readDaemonSets,
})

// readDaemonSets records the DaemonSets of kube-system, and the nodes on which each may run.
func readDaemonSets(ctx context.Context, reader *clusterReader) {
	type namedDaemonSet struct {
		name string
		spec evidence.DaemonSet
	}
	convert := func(in appsv1.DaemonSet) namedDaemonSet {
		return namedDaemonSet{name: in.Name, spec: daemonSetOf(in.Spec.Template.Spec)}
	}
	found, err := kubeListAs(ctx, reader.kube, daemonSetResource, nil, convert)
	if err != nil {
		reader.notRead.record("DaemonSets", err)
		return
	}
	kubernetes := &reader.cluster.Kubernetes
	kubernetes.DaemonSets = evidence.Known(lists.Convert(found, func(set namedDaemonSet) string { return set.name }))
	kubernetes.DaemonSetSpecs = map[string]evidence.DaemonSet{}
	for _, set := range found {
		kubernetes.DaemonSetSpecs[set.name] = set.spec
	}
}

func daemonSetOf(pod corev1.PodSpec) evidence.DaemonSet {
	set := evidence.DaemonSet{Placements: placementsOf(pod)}
	settings := map[string]string{}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		registry, _, _ := strings.Cut(container.Image, "/")
		set.PullsFromECR = set.PullsFromECR || awsname.IsECR(registry)
		for _, variable := range container.Env {
			settings[variable.Name] = variable.Value
		}
	}
	// These are aws-node's settings. Custom networking gives pods the subnet of an ENIConfig.
	usesCustomNetworking, _ := strconv.ParseBool(settings["AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG"])
	choosesByZone := strings.HasSuffix(settings["ENI_CONFIG_LABEL_DEF"], ".kubernetes.io/zone")
	set.ENIConfigByZone = usesCustomNetworking && choosesByZone
	return set
}

// placementsOf combines a pod's node selector with each term of its required node affinity. The pod can run on
// a node that satisfies any one of the placements.
func placementsOf(pod corev1.PodSpec) (placements []evidence.Placement) {
	selector := lists.Convert(lists.SortedKeys(pod.NodeSelector), func(key string) evidence.LabelRule {
		return evidence.LabelRule{Key: key, Operator: evidence.LabelIn, Values: []string{pod.NodeSelector[key]}}
	})
	for _, term := range requiredAffinityTerms(pod) {
		rules := lists.Convert(term.MatchExpressions, func(in corev1.NodeSelectorRequirement) evidence.LabelRule {
			return evidence.LabelRule{Key: in.Key, Operator: evidence.LabelOperator(in.Operator), Values: in.Values}
		})
		placements = append(placements, evidence.Placement{Rules: slices.Concat(selector, rules)})
	}
	if len(placements) == 0 && len(selector) > 0 {
		return []evidence.Placement{{Rules: selector}}
	}
	return placements
}

// placementLabels returns only those of a node's labels that decide whether a DaemonSet runs on it.
func placementLabels(daemonSets map[string]evidence.DaemonSet, labels map[string]string) map[string]string {
	kept := map[string]string{}
	for _, set := range daemonSets {
		for _, placement := range set.Placements {
			for _, rule := range placement.Rules {
				if value, has := labels[rule.Key]; has {
					kept[rule.Key] = value
				}
			}
		}
	}
	if len(kept) == 0 {
		return nil
	}
	return kept
}

func requiredAffinityTerms(pod corev1.PodSpec) []corev1.NodeSelectorTerm {
	if pod.Affinity == nil || pod.Affinity.NodeAffinity == nil {
		return nil
	}
	required := pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil {
		return nil
	}
	return required.NodeSelectorTerms
}
