package analyzers

import (
	"time"

	"eksjoin-doctor/internal/evidence"
)

var crashingCNI = evidence.Pod{Name: "aws-node-x", DaemonSet: "aws-node", Reason: "CrashLoopBackOff"}

func (a *account) eniConfigs(names ...string) {
	a.cluster.Kubernetes.ENIConfigs = evidence.Known(names)
}

func (a *account) noOIDCProvider() {
	a.cluster.Kubernetes.CNIOwnRole = evidence.Known(true)
	a.cluster.Kubernetes.CNIRoleSource = evidence.WebIdentity
	a.cluster.Kubernetes.IssuerWithoutProvider = "https://oidc.eks.us-west-2.amazonaws.com/id/AB12"
}

func (a *account) refusePod(message string) {
	a.cluster.Kubernetes.PodRefusals = []evidence.Event{{Object: "DaemonSet/aws-node", At: now, Message: message}}
}

var _ = addExamples("cni-not-ready",
	accountExample{
		name: "no-add-on-at-all", change: func(a *account) {
			a.notReady()
			a.cluster.Kubernetes.DaemonSets.Value = nil
		},
		want: want("error cni-not-ready"), says: want("--addon-name vpc-cni", "--addon-name kube-proxy"),
	},
	accountExample{
		name: "three-reasons-at-once", change: func(a *account) {
			a.notReady(crashingCNI)
			a.cluster.Kubernetes.DaemonSets.Value = []string{"aws-node"}
			a.eniConfigs("us-west-2b")
			a.noOIDCProvider()
		},
		want: want("error cni-not-ready"),
		says: want("no kube-proxy", "no ENIConfig named us-west-2a", "create-open-id-connect-provider"),
	},
	accountExample{
		name: "the-next-node-has-no-eniconfig", change: func(a *account) {
			a.scaledToZero()
			a.eniConfigs()
		},
		want: want("error cni-not-ready predicted"),
	},
	accountExample{
		name: "ready-nodes-may-be-older-than-the-loss", change: (*account).noOIDCProvider,
		want: want("warning cni-not-ready possible"),
	},
	accountExample{name: "every-zone-has-its-eniconfig-ok", change: func(a *account) {
		a.scaledToZero()
		a.eniConfigs("us-west-2a")
	}, verdict: Healthy},
	accountExample{
		name: "ipamd-gives-the-reason", change: func(a *account) {
			a.notReady(crashingCNI)
			a.logs(`"Container runtime network not ready" networkReady="NetworkReady=false"`)
			a.logsOf("aws-node", "Initialization failure: ipamd: instance type z9.large is not in the limits table")
		},
		want: want("error cni-not-ready"), says: want("z9.large"),
	},
	accountExample{
		name: "a-quota-refuses-the-pod", change: func(a *account) {
			a.notReady()
			a.refusePod(`Error creating: pods "aws-node-x" is forbidden: exceeded quota: pods`)
		},
		want: want("error cni-not-ready"), says: want("refuses to create the pod of aws-node"),
	},
)

const injectorDown = `Error creating: Internal error occurred: failed calling webhook "inject.example": no endpoints available`

var _ = addExamples("webhook-denied",
	accountExample{
		name: "the-network-pod-is-refused", change: func(a *account) {
			a.notReady()
			a.refusePod(injectorDown)
		},
		want: want("error webhook-denied", "error cni-not-ready consequence"), says: want("inject.example", "kube-system"),
	},
	accountExample{name: "the-pod-was-created-since-ok", change: func(a *account) { a.refusePod(injectorDown) }, verdict: Healthy},
)

// controllerError gives a pool with two old nodes an error in Karpenter's log.
func (a *account) controllerError(age time.Duration, object, kind, message string) {
	a.group.ControllerErrors = []evidence.Condition{{
		Object: object, Type: kind, Status: "False", Message: message, Since: now.Add(-age),
		From: evidence.Place{Source: "the log of pod kube-system/karpenter-x", Line: 7},
	}}
}

func launchError(age time.Duration, message string) func(*account) {
	return func(a *account) {
		a.pool()
		a.controllerError(age, "NodeClaim/app-x7k2p", "Launched", "launching nodeclaim, "+message)
	}
}

var _ = addExamples("nodeclass-not-ready",
	accountExample{
		name: "only-the-log-has-the-reason", change: func(a *account) {
			a.pool(poolCondition("EC2NodeClass/app", "ValidationSucceeded", "Unknown", "AwaitingReconciliation"))
			a.controllerError(time.Minute, "EC2NodeClass/app", "Reconciled", "Volume of size 10GB is smaller than snapshot")
		},
		want: want("error nodeclass-not-ready"), says: want("10GB"),
	},
	accountExample{name: "a-ready-class-got-over-it-ok", change: func(a *account) {
		a.pool(poolCondition("EC2NodeClass/app", "Ready", "True", "Ready"))
		a.controllerError(time.Minute, "EC2NodeClass/app", "Reconciled", "RequestLimitExceeded")
	}, verdict: Healthy},
	accountExample{
		name: "a-deleted-claim-could-not-launch", change: launchError(time.Minute, "something that no rule knows"),
		want: want("error nodeclass-not-ready"), says: want("something that no rule knows"),
	},
	accountExample{name: "karpenter-has-stopped-trying-ok", change: launchError(25*time.Minute, "something"), verdict: Healthy},
	accountExample{
		name: "no-instance-type-fits", change: func(a *account) {
			a.pool()
			a.group.NoInstanceTypes = evidence.Event{Object: "NodePool/app", At: now, Message: "requirements filtered out all"}
		},
		want: want("error nodeclass-not-ready"), says: want("no instance type"),
	},
)

var _ = addExamples("launch-not-permitted",
	accountExample{
		name:   "only-the-log-has-the-denial",
		change: launchError(time.Minute, "UnauthorizedOperation: You are not authorized to perform: ec2:RunInstances"),
		want:   want("error launch-not-permitted"),
	},
)
