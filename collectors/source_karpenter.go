package collectors

import (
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
	texts, err := controllerLogs(ctx, r)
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

// controllerLogs looks where Karpenter's guides install it.
func controllerLogs(ctx context.Context, r *reading) (texts []toollog.Text, err error) {
	for _, namespace := range []string{systemNamespace, "karpenter"} {
		kind, logs := podResource, podLogResource
		kind.namespace, logs.namespace = namespace, namespace
		pods, err := kubeList[corev1.Pod](ctx, r.kube, kind, url.Values{"labelSelector": {"app.kubernetes.io/name=karpenter"}})
		if err != nil {
			return nil, err
		}
		pods = lists.Keep(pods, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
		for _, pod := range first(pods, controllersRead) {
			var body []byte
			target := kind.path() + "/" + url.PathEscape(pod.Name) + "/log?container=controller&sinceSeconds=1800&tailLines=2000"
			err := r.kube.get(ctx, target, logs.permission("get"), func(answer io.Reader) (err error) {
				body, err = io.ReadAll(io.LimitReader(answer, maxControllerBytes))
				return err
			})
			if err != nil {
				return texts, err
			}
			texts = append(texts, toollog.Text{Source: "the log of pod " + namespace + "/" + pod.Name, Body: string(body)})
		}
		if len(pods) > 0 {
			break
		}
	}
	return texts, nil
}
