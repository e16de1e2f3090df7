package collectors

import (
	"cmp"
	"context"
	"io"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/toollog"
)

var poolEventSource = &source{
	name:    "events of NodePools",
	kube:    []kubeRule{{claimEventResource, "list", nil}},
	follows: []*source{groupSource},
	extra:   true,
	read:    eachGroup(readPoolEvents),
}

// readPoolEvents keeps the last time that Karpenter found no instance type for the pool.
func readPoolEvents(ctx context.Context, r *reading, g *group) {
	if !g.pool || g.Next == nil {
		return
	}
	events, err := r.warningList.one("pools", func() ([]evidence.Event, error) {
		query := url.Values{"fieldSelector": {"involvedObject.kind=NodePool,reason=NoCompatibleInstanceTypes"}}
		return kubeListAs(ctx, r.kube, claimEventResource, query, decode.Event)
	})
	g.gaps.record("events of NodePools", err)
	for _, event := range events {
		if event.Object == g.Name && event.At.After(g.NoInstanceTypes.At) {
			g.NoInstanceTypes = evidence.Event{Object: "NodePool/" + g.Name, At: event.At, Message: event.Message}
		}
	}
}

var controllerLogSource = &source{
	name:    "Karpenter's log",
	kube:    []kubeRule{{podResource, "list", nil}, {podLogResource, "get", nil}},
	follows: []*source{instanceSource},
	extra:   true,
	read:    readControllerLog,
}

// readControllerLog keeps each pool's errors that no later launch has cleared. A claim that Karpenter
// has given up leaves nothing else behind.
func readControllerLog(ctx context.Context, r *reading) {
	pools := lists.Keep(r.found, func(g *group) bool { return g.Kind.IsKarpenter() && g.Next != nil })
	if len(pools) == 0 {
		return
	}
	pods, err := controllerPods(ctx, r)
	texts := make([]toollog.Text, len(pods))
	for i, pod := range pods {
		if pod.Status.Phase == corev1.PodRunning && err == nil {
			texts[i], err = controllerLog(ctx, r, pod)
		}
	}
	r.cluster.Kubernetes.FailingController = failingController(r, pods, texts)
	var said evidence.Builder
	for _, text := range texts {
		toollog.ReadKarpenter(&said, text)
	}
	for _, g := range pools {
		if slices.ContainsFunc(g.Conditions, func(c evidence.Condition) bool { return c.Status != "True" }) {
			g.gaps.record("Karpenter's log", err)
		}
		for _, logged := range said.Cluster.Groups {
			for _, c := range logged.Conditions {
				isLaunch := c.Type == "Launched" && isClaimOf(g.Name, strings.TrimPrefix(c.Object, claimPrefix))
				isOfClass := c.Type == "Reconciled" && (c.Object == g.Next.Name || c.Object == "EC2NodeClass")
				if isLaunch || isOfClass {
					g.ControllerErrors = append(g.ControllerErrors, c)
				}
			}
		}
	}
}

const (
	// controllersRead is the chart's number of replicas. Only the leader logs launches.
	controllersRead    = 2
	maxControllerBytes = 4 << 20
)

// controllerPods looks where Karpenter's guides install it. Those that are ready come first.
func controllerPods(ctx context.Context, r *reading) ([]corev1.Pod, error) {
	for _, namespace := range []string{systemNamespace, "karpenter"} {
		kind := podResource
		kind.namespace = namespace
		query := url.Values{"labelSelector": {"app.kubernetes.io/name=karpenter"}}
		pods, err := kubeList[corev1.Pod](ctx, r.kube, kind, query)
		if err != nil {
			return nil, err
		}
		var ready, others []corev1.Pod
		for _, pod := range pods {
			pod.Namespace = namespace
			if decode.Pod(&pod, "").Ready {
				ready = append(ready, pod)
			} else {
				others = append(others, pod)
			}
		}
		if len(pods) > 0 {
			return first(append(ready, others...), controllersRead), nil
		}
	}
	return nil, nil
}

func controllerLog(ctx context.Context, r *reading, pod corev1.Pod) (toollog.Text, error) {
	pods := podResource
	logs := podLogResource
	pods.namespace = pod.Namespace
	logs.namespace = pod.Namespace
	text := toollog.Text{Source: "the log of pod " + pod.Namespace + "/" + pod.Name}
	target := pods.path() + "/" + url.PathEscape(pod.Name) +
		"/log?container=controller&sinceSeconds=1800&tailLines=2000"
	err := r.kube.get(ctx, target, logs.permission("get"), func(answer io.Reader) error {
		body, err := io.ReadAll(io.LimitReader(answer, maxControllerBytes))
		text.Body = string(body)
		return err
	})
	return text, err
}

// failingController is nil while a pod is ready, or is new enough to be starting.
func failingController(r *reading, pods []corev1.Pod, texts []toollog.Text) *evidence.Pod {
	mayWork := func(pod corev1.Pod) bool {
		seen := decode.Pod(&pod, "")
		return seen.Ready || (r.started.Sub(pod.CreationTimestamp.Time) < r.options.Grace && seen.Restarts == 0)
	}
	if len(pods) == 0 || slices.ContainsFunc(pods, mayWork) {
		return nil
	}
	failing := decode.Pod(&pods[0], "")
	failing.Name = pods[0].Namespace + "/" + pods[0].Name
	failing.Reason = cmp.Or(failing.Reason, string(pods[0].Status.Phase))
	failing.Warning = toollog.LastError(texts[0])
	return &failing
}
