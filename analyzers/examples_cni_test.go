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
	a.cluster.Kubernetes.Issuer = ownIssuer
	a.cluster.Kubernetes.LacksProvider = true
}

const (
	ownIssuer = "oidc.eks.us-west-2.amazonaws.com/id/AB12"
	cniRole   = "arn:aws:iam::111122223333:role/prod-cni"
)

// cniRole gives aws-node a role of its own, and makes it crash.
func (a *account) cniRole(role evidence.Role) {
	a.notReady(crashingCNI)
	a.noOIDCProvider()
	a.cluster.Kubernetes.LacksProvider = false
	a.cluster.Kubernetes.CNIRole = cniRole
	a.cluster.Roles[cniRole] = role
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
		name: "its-role-trusts-another-cluster", change: func(a *account) {
			a.cniRole(evidence.Role{TrustedIssuers: evidence.Known([]string{"oidc.eks.us-west-2.amazonaws.com/id/CD34"})})
		},
		want: want("error cni-not-ready"), says: want("Name " + ownIssuer + " in the trust policy of prod-cni"),
	},
	accountExample{
		name: "its-role-trusts-this-cluster", change: func(a *account) {
			a.cniRole(evidence.Role{TrustedIssuers: evidence.Known([]string{ownIssuer})})
		},
		want: want("error cni-not-ready"), says: want("Read the log of the pod"),
	},
	accountExample{
		name: "no-pod-identity-agent", change: func(a *account) {
			a.notReady(crashingCNI)
			a.cluster.Kubernetes.CNIOwnRole = evidence.Known(true)
			a.cluster.Kubernetes.CNIRoleSource = evidence.PodIdentity
		},
		want: want("error cni-not-ready"), says: want("--addon-name eks-pod-identity-agent"),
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

var _ = addExamples("launch-not-permitted",
	accountExample{
		name: "the-log-names-the-call-behind-a-failed-check", change: func(a *account) {
			a.pool(poolCondition("EC2NodeClass/app", "ValidationSucceeded", "False", "RunInstancesAuthCheckFailed"))
			a.controllerError(time.Minute, "EC2NodeClass/app", "Reconciled",
				"User: arn:aws:sts::111122223333:assumed-role/karpenter/1 is not authorized to perform: iam:PassRole")
		},
		want: want("error launch-not-permitted"), says: want("iam:PassRole"),
	},
	accountExample{
		name:   "no-spot-role-is-no-lack-of-capacity",
		change: launchError(time.Minute, "AuthFailure.ServiceLinkedRoleCreationNotPermitted; UnfulfillableCapacity"),
		want:   want("error launch-not-permitted"),
	},
)

var _ = addExamples("node-role-permissions",
	accountExample{
		name: "a-policy-of-aws-nodes-own-role-denies", change: func(a *account) {
			const action = "ec2:DescribeNetworkInterfaces"
			a.cniRole(evidence.Role{
				Decisions: map[string]evidence.Decision{action: evidence.ExplicitDeny},
				DeniedBy:  map[string]string{action: "quarantine"},
			})
			a.logsOf("aws-node", "User: arn:aws:sts::111122223333:assumed-role/prod-cni/1 is not authorized to perform: "+
				action+" with an explicit deny in an identity-based policy")
		},
		want: want("error node-role-permissions", "error cni-not-ready consequence"),
		says: want("the policy quarantine of the role prod-cni"),
	},
)

var _ = addExamples("image-pull-failed",
	accountExample{
		name: "an-endpoint-may-refuse-the-pull", change: func(a *account) {
			a.endpointPolicy("ecr.dkr", "ecr:BatchGetImage", evidence.Undecided)
			a.notReady(evidence.Pod{Name: "aws-node-x", Reason: "ErrImagePull", Message: "unexpected status from HEAD " +
				"request to https://602401143452.dkr.ecr.us-west-2.amazonaws.com/v2/amazon-k8s-cni/manifests/v1: 403 Forbidden"})
		},
		want: want("error image-pull-failed", "error cni-not-ready consequence"),
		says: want("may pull images already", "vpce-ecr.dkr"),
	},
)
