package collectors

import (
	"cmp"
	"context"
	"io"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/toollog"
)

// This file reads what Karpenter itself says about failed launches, in its events and in its controller's log.

var _ = register(&source{
	name:       "events of NodePools",
	kubeRules:  []kubeRule{canList(claimEventResource)},
	runsAfter:  []*source{groupSource},
	isOptional: true,
	read:       eachGroup(readPoolEvents),
})

// readPoolEvents keeps the latest event in which Karpenter found no instance type for the NodePool.
func readPoolEvents(ctx context.Context, reader *clusterReader, group *groupState) {
	if !group.isNodePool || group.NextTemplate == nil { // It is nil if the node class was not read.
		return
	}
	const selector = "involvedObject.kind=NodePool,reason=NoCompatibleInstanceTypes"
	events, err := reader.cachedEvents(ctx, claimEventResource, selector)
	group.notRead.record("events of NodePools", err)
	for _, event := range events {
		if event.Object == group.Name && event.At.After(group.NoInstanceTypes.At) {
			group.NoInstanceTypes = evidence.Event{
				Object:  "NodePool/" + group.Name,
				At:      event.At,
				Message: event.Message,
			}
		}
	}
}

var _ = register(&source{
	name:       "Karpenter's log",
	kubeRules:  []kubeRule{canList(podResource), canGet(podLogResource)},
	runsAfter:  []*source{instanceSource},
	isOptional: true,
	read:       readControllerLog,
})

// readControllerLog keeps each NodePool's errors that no later launch has cleared. If Karpenter gives up on a
// NodeClaim, it leaves no other trace.
func readControllerLog(ctx context.Context, reader *clusterReader) {
	pools := lists.Keep(reader.foundGroups, func(g *groupState) bool {
		return g.Kind.IsKarpenter() && g.NextTemplate != nil
	})
	if len(pools) == 0 {
		return
	}
	pods, err := controllerPods(ctx, reader.kube)
	logs := make([]toollog.Text, len(pods))
	for i, pod := range pods {
		if pod.Status.Phase == corev1.PodRunning && err == nil {
			logs[i], err = controllerLog(ctx, reader.kube, pod)
		}
	}
	reader.cluster.Kubernetes.FailingController = failingController(pods, logs, reader.graceStart())

	var parsed evidence.Builder
	for _, log := range logs {
		toollog.ReadKarpenter(&parsed, log)
	}
	for _, pool := range pools {
		// An unread log is worth reporting only if the NodePool has a problem that the log might explain.
		if slices.ContainsFunc(pool.Conditions, isNotTrue) {
			pool.notRead.record("Karpenter's log", err)
		}
		pool.ControllerErrors = controllerErrorsOf(pool, parsed.Cluster.Groups)
	}
}

func isNotTrue(condition evidence.Condition) bool { return condition.Status != "True" }

// controllerErrorsOf picks the logged errors that are about the NodePool's NodeClaims or about its EC2NodeClass.
func controllerErrorsOf(pool *groupState, logged []evidence.Group) []evidence.Condition {
	var found []evidence.Condition
	for _, group := range logged {
		for _, condition := range group.Conditions {
			isAboutClaim := isClaimOf(pool.Name, strings.TrimPrefix(condition.Object, claimPrefix))
			// If a log line does not say which EC2NodeClass it is about, the object is only the kind.
			isAboutClass := condition.Object == pool.NextTemplate.Name || condition.Object == "EC2NodeClass"
			if (condition.Type == "Launched" && isAboutClaim) || (condition.Type == "Reconciled" && isAboutClass) {
				found = append(found, condition)
			}
		}
	}
	return found
}

const (
	// maxControllerPods is the number of replicas in Karpenter's Helm chart. Only the leader logs launches.
	maxControllerPods  = 2
	maxControllerBytes = 4 << 20
	// noDaemonSet is the DaemonSet of a pod that has none. Karpenter's pods belong to a Deployment.
	noDaemonSet = ""
)

// controllerPods returns Karpenter's pods, the ready ones first. It looks in the two namespaces that
// Karpenter's guides use.
func controllerPods(ctx context.Context, kube *kubeAPI) ([]corev1.Pod, error) {
	for _, namespace := range []string{systemNamespace, "karpenter"} {
		query := url.Values{"labelSelector": {"app.kubernetes.io/name=karpenter"}}
		pods, err := kubeList[corev1.Pod](ctx, kube, podResource.inNamespace(namespace), query)
		if err != nil {
			return nil, err
		}
		var ready, others []corev1.Pod
		for _, pod := range pods {
			pod.Namespace = namespace
			if decode.Pod(&pod, noDaemonSet).Ready {
				ready = append(ready, pod)
			} else {
				others = append(others, pod)
			}
		}
		if len(pods) > 0 {
			return atMost(append(ready, others...), maxControllerPods), nil
		}
	}
	return nil, nil
}

// controllerLog returns the last half hour of a Karpenter pod's log.
func controllerLog(ctx context.Context, kube *kubeAPI, pod corev1.Pod) (toollog.Text, error) {
	const query = "container=controller&sinceSeconds=1800&tailLines=2000"
	target := podResource.inNamespace(pod.Namespace).path() + "/" + url.PathEscape(pod.Name) + "/log?" + query
	permission := podLogResource.inNamespace(pod.Namespace).permission("get")
	log := toollog.Text{Source: "the log of pod " + pod.Namespace + "/" + pod.Name}
	err := kube.get(ctx, target, permission, func(answer io.Reader) error {
		body, err := io.ReadAll(io.LimitReader(answer, maxControllerBytes))
		log.Body = string(body)
		return err
	})
	return log, err
}

// failingController returns Karpenter's first pod if none of its pods works, and otherwise nil. A pod that was
// created after graceStart, and has not restarted, may still be starting.
func failingController(pods []corev1.Pod, logs []toollog.Text, graceStart time.Time) *evidence.Pod {
	mayWork := func(pod corev1.Pod) bool {
		status := decode.Pod(&pod, noDaemonSet)
		isStarting := pod.CreationTimestamp.After(graceStart) && status.Restarts == 0
		return status.Ready || isStarting
	}
	if len(pods) == 0 || slices.ContainsFunc(pods, mayWork) {
		return nil
	}
	failing := decode.Pod(&pods[0], noDaemonSet)
	failing.Name = pods[0].Namespace + "/" + pods[0].Name
	failing.Reason = cmp.Or(failing.Reason, string(pods[0].Status.Phase))
	failing.Warning = toollog.LastError(logs[0])
	return &failing
}
