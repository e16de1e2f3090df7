package analyzers

import (
	"time"

	"eksjoin-doctor/internal/evidence"
)

func (a *account) untagged() {
	a.group.Tags.Value = nil
	a.instances(func(i *evidence.Instance) { i.Tags.Value = nil })
}

func (a *account) kubelet(version string) { a.image(func(i *evidence.Image) { i.Version = version }) }

func (a *account) young() {
	a.instances(func(i *evidence.Instance) { i.LaunchedAt = now.Add(-2 * time.Minute) })
}

var _ = addExamples("node-name-mismatch",
	accountExample{name: "dhcp-domain", change: func(a *account) {
		a.missing()
		a.logs(`"Unable to register node" err="node \"a.compute.internal\" is not allowed to modify node \"a.corp\""`)
	}, want: want("error node-name-mismatch"), says: want("calls the node a.corp")},
	accountExample{name: "session-name-row", change: func(a *account) {
		a.missing()
		a.rows(evidence.AuthRow{RoleARN: plainRole, Username: sessionUser, Groups: []string{"system:nodes"}})
	}, want: want("error node-name-mismatch")},
	accountExample{name: "name-overridden-ok", change: func(a *account) {
		a.scaledToZero()
		a.overrideName()
		a.rows(evidence.AuthRow{RoleARN: plainRole, Username: sessionUser, Groups: []string{"system:nodes"}})
	}},
	accountExample{
		name:   "nodeadm-asks-ec2-ok",
		change: func(a *account) { a.scaledToZero(); a.vpc.DHCP.Value.Domains = []string{"corp.example.com"} },
	},
)

var _ = addExamples("cluster-tag-missing",
	accountExample{name: "in-tree-provider", change: func(a *account) {
		a.missing()
		a.untagged()
		a.kubelet("1.25")
		a.cluster.Version = "1.25"
	}, want: want("error cluster-tag-missing"), says: want(`"Key":"kubernetes.io/cluster/prod"`)},
	accountExample{name: "joined-without-it-ok", change: (*account).untagged, verdict: Healthy},
)

var _ = addExamples("version-skew",
	accountExample{
		name:   "newer",
		change: func(a *account) { a.missing(); a.kubelet("1.33") },
		want:   want("error version-skew"),
	},
	accountExample{
		name:   "too-old-and-ready",
		change: func(a *account) { a.kubelet("1.28") },
		want:   want("warning version-skew"),
	},
	accountExample{
		name:   "at-the-next-upgrade",
		change: func(a *account) { a.audit(); a.kubelet("1.29") },
		want:   want("warning version-skew"),
		says:   want("1.33"),
	},
	accountExample{name: "three-behind-ok", change: func(a *account) { a.kubelet("1.29") }},
)

var _ = addExamples("webhook-denied",
	accountExample{name: "audit-log", change: func(a *account) {
		a.missing()
		a.cluster.Refusals = evidence.Known([]evidence.Refusal{{
			Instance: "i-1",
			Message:  `admission webhook "policy.example.com" denied the request`,
		}})
	}, want: want("error webhook-denied")},
	accountExample{name: "fails-closed", change: func(a *account) {
		a.missing()
		a.logs(`"Unable to register node with API server" err="failed calling webhook \"gate.example.com\": Post \"https://gate.svc:443/api/x\": context deadline exceeded"`)
	}, want: want("error webhook-denied"), says: want("gate.example.com")},
	accountExample{name: "about-a-pod-ok", change: func(a *account) {
		a.missing()
		a.logs(`"Failed creating a mirror pod" err="admission webhook \"policy.example.com\" denied the request"`)
	}},
)

var _ = addExamples("instance-never-joined",
	accountExample{
		name:    "an-hour-old",
		change:  func(a *account) { a.audit(); a.missing() },
		want:    want("warning instance-never-joined"),
		verdict: Inconclusive,
	},
	accountExample{
		name:   "with-its-cause",
		change: func(a *account) { a.audit(); a.missing(); a.rows() },
		want:   want("error access-entry-missing", "warning instance-never-joined consequence"),
	},
	accountExample{
		name:    "still-joining-ok",
		change:  func(a *account) { a.audit(); a.missing(); a.young() },
		verdict: Healthy,
	},
)

var _ = addExamples("cni-not-ready",
	accountExample{
		name:   "no-add-on",
		change: func(a *account) { a.notReady(); a.cluster.Kubernetes.DaemonSets.Value = nil },
		want:   want("error cni-not-ready"),
		says:   want("--addon-name vpc-cni"),
	},
	accountExample{
		name:   "pod-crashes",
		change: func(a *account) { a.notReady(evidence.Pod{Name: "aws-node-x", Reason: "CrashLoopBackOff"}) },
		want:   want("error cni-not-ready"),
		says:   want("kubectl logs --namespace kube-system aws-node-x"),
	},
	accountExample{name: "plugin-in-another-namespace", change: func(a *account) {
		a.notReady()
		a.first().Node.Value.Ready = evidence.Condition{Type: "Ready", Status: "True"}
		a.cluster.Kubernetes.DaemonSets.Value = []string{"kube-proxy"}
	}, want: want("error cni-not-ready"), says: want("other namespaces")},
	accountExample{
		name:   "windows-has-no-pod",
		change: func(a *account) { a.windows(); a.notReady() },
		want:   want("error cni-not-ready"),
		says:   want("part of the AMI"),
	},
	accountExample{
		name:    "first-minutes-ok",
		change:  func(a *account) { a.notReady(); a.young() },
		verdict: Inconclusive,
	},
)

var _ = addExamples("image-pull-failed",
	accountExample{name: "system-image", change: func(a *account) {
		a.notReady(evidence.Pod{Name: "kube-proxy-x", Reason: "ErrImagePull", Message: "not found"})
	}, want: want("error image-pull-failed", "error cni-not-ready consequence")},
	accountExample{
		name:   "workload-image-ok",
		change: func(a *account) { a.logs(`failed to pull image "registry.example.com/shop:1": not found`) },
	},
)

var _ = addExamples("windows-support-disabled",
	accountExample{
		name:   "ipam-off",
		change: func(a *account) { a.windows(); a.cluster.Kubernetes.WindowsIPAM.Value = "false" },
		want:   want("error windows-support-disabled"),
	},
	accountExample{name: "cluster-role", change: func(a *account) {
		a.windows()
		a.cluster.Roles[clusterRole].Decisions["ec2:AssignPrivateIpAddresses"] = evidence.ImplicitDeny
	}, want: want("error windows-support-disabled"), says: want("--role-name prod-cluster")},
	accountExample{name: "linux-ok", change: func(a *account) { a.cluster.Kubernetes.WindowsIPAM.Value = "false" }},
)

var _ = addExamples("csr-pending",
	accountExample{name: "an-hour", change: func(a *account) {
		a.first().Node.Value.PendingCSRs = []evidence.CSR{{Name: "csr-1", CreatedAt: now.Add(-time.Hour)}}
	}, want: want("warning csr-pending")},
	accountExample{
		name:   "just-made-ok",
		change: func(a *account) { a.first().Node.Value.PendingCSRs = []evidence.CSR{{Name: "csr-1", CreatedAt: now}} },
	},
)
