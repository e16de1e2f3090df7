package collectors

import (
	"cmp"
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

var daemonSetSource = &source{
	name: "DaemonSets",
	kube: []kubeRule{{daemonSetResource, "list", nil}},
	read: readDaemonSets,
}

func readDaemonSets(ctx context.Context, r *reading) {
	type named struct {
		name string
		set  evidence.DaemonSet
	}
	found, err := kubeListAs(ctx, r.kube, daemonSetResource, nil, func(in appsv1.DaemonSet) named {
		return named{in.Name, daemonSetOf(in.Spec.Template.Spec)}
	})
	if !r.gaps.record("DaemonSets", err) {
		return
	}
	shown := &r.cluster.Kubernetes
	shown.DaemonSets = evidence.Known(lists.Convert(found, func(d named) string { return d.name }))
	shown.DaemonSetSpecs = map[string]evidence.DaemonSet{}
	for _, each := range found {
		shown.DaemonSetSpecs[each.name] = each.set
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
	isCustom, _ := strconv.ParseBool(settings["AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG"])
	set.ENIConfigByZone = isCustom && strings.HasSuffix(settings["ENI_CONFIG_LABEL_DEF"], ".kubernetes.io/zone")
	return set
}

func placementsOf(pod corev1.PodSpec) (placements []evidence.Placement) {
	selector := lists.Convert(lists.SortedKeys(pod.NodeSelector), func(key string) evidence.LabelRule {
		return evidence.LabelRule{Key: key, Operator: evidence.LabelIn, Values: []string{pod.NodeSelector[key]}}
	})
	affinity := cmp.Or(cmp.Or(pod.Affinity, &corev1.Affinity{}).NodeAffinity, &corev1.NodeAffinity{})
	required := cmp.Or(affinity.RequiredDuringSchedulingIgnoredDuringExecution, &corev1.NodeSelector{})
	for _, term := range required.NodeSelectorTerms {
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

// placementLabels keeps those of a Node's labels that decide whether a DaemonSet runs on it.
func placementLabels(r *reading, labels map[string]string) map[string]string {
	kept := map[string]string{}
	for _, set := range r.cluster.Kubernetes.DaemonSetSpecs {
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
