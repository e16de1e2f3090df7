package collectors

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/sim"
	"eksjoin-doctor/internal/testkit/judge"
	"eksjoin-doctor/internal/watch"
)

func observe(t *testing.T, account *sim.Account, options Options) *Observer {
	t.Helper()
	options.Now = account.Now
	observer := must(Observe(t.Context(), account.Config(), "prod", options))(t)
	t.Cleanup(observer.Close)
	return observer
}

// eventually waits for what another goroutine or process does. The test's own time limit ends it.
func eventually(holds func() bool) {
	for !holds() {
		time.Sleep(5 * time.Millisecond)
	}
}

func withPool(w *sim.World) {
	w.Cluster("prod").Group("default", sim.Spec{Kind: evidence.Karpenter, Size: 1})
}

func statesIn(view watch.View) []watch.State {
	return lists.Convert(view.Groups[0].Members, func(m watch.Member) watch.State { return m.State })
}

// watchCalls returns those of an observer whose watches are refused.
func watchCalls(t *testing.T) []sim.Call {
	t.Helper()
	account := build(t, withPool)
	o := observe(t, account, brisk())
	o.Look(t.Context())
	eventually(func() bool { return o.nodes.watchRefused.Load() && o.claims.watchRefused.Load() })
	for range 3 {
		view := o.Look(t.Context())
		equal(t, "troubles", view.Troubles, nil)
		equal(t, "states", statesIn(view), []watch.State{watch.Usable})
	}
	return account.Calls()
}

func TestARefusedWatchFallsBackToLists(t *testing.T) {
	counts := map[string]int{}
	for _, call := range watchCalls(t) {
		counts[call.Action]++
	}
	for _, plural := range []string{"nodes", "nodeclaims"} {
		equal(t, "watches of "+plural, counts["kubernetes:watch "+plural], 1)
		equal(t, "lists of "+plural, counts["kubernetes:list "+plural], 4)
	}
}

func TestAnObserverNamesEachTroubleAndOutlivesIt(t *testing.T) {
	for action, part := range map[string]watch.Part{
		"ec2:DescribeInstances": watch.AWS, "autoscaling:DescribeAutoScalingGroups": watch.AWS,
		"kubernetes:list nodes": watch.Kubernetes, "kubernetes:list nodeclaims": watch.Karpenter,
	} {
		for _, kind := range []sim.Fault{sim.Throttle, sim.Deny, sim.Expired} {
			account := build(t, withPool)
			o := observe(t, account, brisk())
			account.Set(fault(action, kind))
			want := part
			if kind == sim.Expired && part == watch.Karpenter {
				want = watch.Kubernetes
			}
			contains(t, fmt.Sprint(action, " ", kind), o.Look(t.Context()).Troubles[want], "cannot see")
			account.Set(sim.Conditions{})
			equal(t, "later troubles", o.Look(t.Context()).Troubles, nil)
		}
	}
}

func karpenterCRD(kind, plural string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
		metadata: {name: %s.karpenter.sh},
		spec: {group: karpenter.sh, scope: Cluster, names: {kind: %s, plural: %[1]s},
			versions: [{name: v1, served: true,
		storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		plural, kind)
}

func TestRealWatchesCarryChanges(t *testing.T) {
	t.Parallel()
	kube := judge.Kubernetes(t)
	installRBAC(t, kube)
	for kind, plural := range map[string]string{"NodePool": "nodepools", "NodeClaim": "nodeclaims"} {
		kube.Apply(t, karpenterCRD(kind, plural))
		eventually(func() bool {
			status, _ := kube.Send(t, http.MethodGet, "/apis/karpenter.sh/v1/"+plural, "")
			return status == http.StatusOK
		})
	}
	var id string
	account := build(t, func(w *sim.World) {
		withPool(w)
		prod := w.Cluster("prod")
		prod.Endpoint = kube.URL
		prod.CA = base64.StdEncoding.EncodeToString(kube.CA)
		id = prod.Groups[0].Instances[0].ID
	})
	options := brisk()
	options.Kubeconfig = kube.Kubeconfig(t, kube.Member)
	o := observe(t, account, options)
	// A new resource may refuse its first watches, and only the next look opens another.
	isOpen := func(s *reflectorRun) bool { return s != nil && s.isOpen.Load() }
	eventually(func() bool {
		o.Look(t.Context())
		time.Sleep(500 * time.Millisecond)
		return isOpen(o.nodes.run) && isOpen(o.claims.run)
	})
	nodes := o.nodes.run
	claims := o.claims.run
	becomes := func(state watch.State) {
		eventually(func() bool { return statesIn(o.Look(t.Context()))[0] == state })
	}

	becomes(watch.Failing)
	kube.Create(t, "/api/v1/nodes", nodeManifest("node", id, "True"))
	becomes(watch.Usable)
	kube.Send(t, http.MethodPatch, "/api/v1/nodes/node",
		`{"spec": {"taints": [{"key": "node.cilium.io/agent-not-ready", "effect": "NoSchedule"}]}}`)
	becomes(watch.Joining)
	account.Advance(11 * time.Minute)
	becomes(watch.Failing)

	kube.Apply(t, `{apiVersion: karpenter.sh/v1, kind: NodeClaim,
		metadata: {name: default-x7k2p, labels: {karpenter.sh/nodepool: default}},
		status: {conditions: [{type: Launched, status: Unknown, reason: Unauthorized}]}}`)
	eventually(func() bool { return o.Look(t.Context()).Groups[0].CannotLaunch })
	kube.Send(t, http.MethodDelete, "/apis/karpenter.sh/v1/nodeclaims/default-x7k2p", "")
	eventually(func() bool { return !o.Look(t.Context()).Groups[0].CannotLaunch })

	if o.nodes.run != nodes || o.claims.run != claims {
		t.Error("the changes came by a new list, and not by the watches")
	}
}
