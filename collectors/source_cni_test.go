package collectors

import (
	"testing"
	"time"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/sim"
)

// brokenCNI has a pool whose nodes wait for a network plugin that lacks two things.
func brokenCNI(w *sim.World) {
	prod := w.Cluster("prod")
	prod.CNIWebIdentity = true
	prod.NoOIDCProvider = true
	prod.ENIConfigs = []string{"us-west-2z"}
	prod.ControllerLog = `{"level":"INFO","message":"started"}` + "\n"
	prod.Group("app", sim.Spec{Kind: evidence.Karpenter, Size: 1, Boot: sim.Boot{PullError: "it is slow"}})
}

func TestEveryReasonOfTheCNIIsRead(t *testing.T) {
	shown := collect(t, build(t, brokenCNI), Target{Cluster: "prod"}).Clusters[0].Kubernetes
	equal(t, "ENIConfigs", shown.ENIConfigs, evidence.Known([]string{"us-west-2z"}))
	equal(t, "lacks a provider", shown.LacksProvider, true)
}

func TestAPoolThatCannotLaunchIsAnErrorWithNoClaim(t *testing.T) {
	snapshot := collect(t, build(t, func(w *sim.World) {
		prod := w.Cluster("prod")
		prod.Group("app", sim.Spec{Kind: evidence.Karpenter, Size: 1})
		prod.Group("batch", sim.Spec{Kind: evidence.Karpenter, Size: 1})
		prod.ControllerLog = `{"level":"ERROR","time":"` + w.Now.Add(-time.Minute).Format(time.RFC3339) +
			`","logger":"controller","message":"Reconciler error","NodeClaim":{"name":"app-x7k2p"},"error":"launching ` +
			`nodeclaim, UnauthorizedOperation: You are not authorized to perform: ec2:CreateFleet"}` + "\n"
	}), Target{Cluster: "prod"})
	equal(t, "causes", errorsOf(snapshot, false), []string{"launch-not-permitted"})
	equal(t, "group", analyzers.Analyze(snapshot).Findings[0].Group, "app")
}

func TestAPoolWhoseControllerIsDownIsNotHealthy(t *testing.T) {
	snapshot := collect(t, build(t, func(w *sim.World) {
		prod := w.Cluster("prod")
		prod.Group("app", sim.Spec{Kind: evidence.Karpenter, Size: 1})
		prod.ControllerFails = true
		prod.ControllerLog = "panic: the interruption queue does not exist\n\ngoroutine 1 [running]:\n"
	}), Target{Cluster: "prod"})
	equal(t, "causes", errorsOf(snapshot, false), []string{"nodeclass-not-ready"})
	contains(t, "the summary", analyzers.Analyze(snapshot).Findings[0].Summary, "interruption queue")
}
