package collectors

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

type kubeDaemonSet struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Template struct{ Spec kubePodSpec }
	}
}

type kubePodSpec struct {
	Containers, InitContainers []struct{ Image string }
	NodeSelector               map[string]string
	Affinity                   struct {
		NodeAffinity struct {
			RequiredDuringSchedulingIgnoredDuringExecution struct {
				NodeSelectorTerms []struct{ MatchExpressions []evidence.LabelRule }
			}
		}
	}
}

var daemonSetSource = &source{
	name: "DaemonSets",
	kube: []kubeRule{{daemonSetResource, "list", nil}},
	read: readDaemonSets,
}

func readDaemonSets(ctx context.Context, r *reading) {
	found, err := kubeList[kubeDaemonSet](ctx, r.kube, daemonSetResource, nil)
	if !r.gaps.record("DaemonSets", err) {
		return
	}
	shown := &r.cluster.Kubernetes
	shown.DaemonSets = evidence.Known(lists.Convert(found, func(d kubeDaemonSet) string { return d.Metadata.Name }))
	shown.DaemonSetSpecs = map[string]evidence.DaemonSet{}
	for _, set := range found {
		shown.DaemonSetSpecs[set.Metadata.Name] = daemonSetOf(set.Spec.Template.Spec)
	}
}

func daemonSetOf(pod kubePodSpec) evidence.DaemonSet {
	var set evidence.DaemonSet
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		registry, _, _ := strings.Cut(container.Image, "/")
		set.PullsFromECR = set.PullsFromECR || awsname.IsECR(registry)
	}
	selector := lists.Convert(sortedKeys(pod.NodeSelector), func(key string) evidence.LabelRule {
		return evidence.LabelRule{Key: key, Operator: evidence.LabelIn, Values: []string{pod.NodeSelector[key]}}
	})
	terms := pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	for _, term := range terms {
		rules := slices.Concat(selector, term.MatchExpressions)
		set.Placements = append(set.Placements, evidence.Placement{Rules: rules})
	}
	if len(terms) == 0 && len(selector) > 0 {
		set.Placements = []evidence.Placement{{Rules: selector}}
	}
	return set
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
