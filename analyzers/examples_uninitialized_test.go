package analyzers

import (
	"time"

	"eksjoin-doctor/internal/evidence"
)

const driverTaint = "ebs.csi.aws.com/agent-not-ready=true:NoExecute"

func tainted(taint string, more ...func(*account)) func(*account) {
	return func(a *account) {
		a.first().Node.Value.Taints = []string{taint}
		for _, change := range more {
			change(a)
		}
	}
}

func claimWaits(instance string) func(*account) {
	return func(a *account) {
		a.group.Conditions = []evidence.Condition{{
			Object: "NodeClaim/app-1", Instance: instance, Type: "Initialized", Status: "Unknown",
			Reason: "ResourceNotRegistered", Message: `Resource "nvidia.com/gpu" was requested but not registered`,
		}}
	}
}

var uninitialized = want("error node-uninitialized confirmed")

var _ = addExamples("node-uninitialized",
	accountExample{name: "driver", change: tainted(driverTaint), want: uninitialized, says: want("aws-ebs-csi-driver")},
	accountExample{
		name: "cloud-controller", change: tainted("node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule"),
		want: uninitialized, says: want("cloud controller"), verdict: Broken,
	},
	accountExample{
		name: "declared-by-the-pool",
		change: tainted("example.com/warming=yes:NoSchedule", func(a *account) {
			a.group.StartupTaints = []string{"example.com/warming:NoSchedule"}
		}),
		want: uninitialized,
		says: want("example.com/warming"),
	},
	accountExample{
		name:   "no-device-plugin",
		change: claimWaits("i-1"),
		want:   uninitialized,
		says:   want("nvidia.com/gpu"),
	},
	accountExample{name: "not-ready-for-another-reason", change: tainted(driverTaint, func(a *account) {
		a.notReady()
	}), want: want("error cni-not-ready")},
	accountExample{name: "another-instances-claim-ok", change: claimWaits("i-9")},
	accountExample{name: "standing-taint-ok", change: tainted("example.com/warming=yes:NoSchedule")},
	accountExample{name: "cordoned-ok", change: tainted("node.kubernetes.io/unschedulable:NoSchedule")},
	accountExample{name: "only-preferred-ok", change: tainted("node.cilium.io/agent-not-ready:PreferNoSchedule")},
	accountExample{name: "young-ok", change: tainted(driverTaint, (*account).young, claimWaits("i-1"))},
	accountExample{name: "just-turned-ready-ok", change: tainted(driverTaint, func(a *account) {
		a.first().Node.Value.Ready.Since = now.Add(-time.Minute)
	})},
)
