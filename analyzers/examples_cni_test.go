package analyzers

import (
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
			a.cniRole(evidence.Role{
				TrustedIssuers: evidence.Known([]string{"oidc.eks.us-west-2.amazonaws.com/id/CD34"}),
			})
		},
		want: want("error cni-not-ready"), says: want("Add " + ownIssuer + " to the trust policy of the role prod-cni"),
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
		name: "the-network-pod-is-refused",
		change: func(a *account) {
			a.notReady()
			a.refusePod(injectorDown)
		},
		want: want("error webhook-denied", "error cni-not-ready consequence"),
		says: want("inject.example", "kube-system"),
	},
	accountExample{
		name:    "the-pod-was-created-since-ok",
		change:  func(a *account) { a.refusePod(injectorDown) },
		verdict: Healthy,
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
			a.notReady(evidence.Pod{
				Name:   "aws-node-x",
				Reason: "ErrImagePull",
				Message: "unexpected status from HEAD " +
					"request to https://602401143452.dkr.ecr.us-west-2.amazonaws.com/v2/amazon-k8s-cni/manifests/v1: 403 Forbidden",
			})
		},
		want: want("error image-pull-failed", "error cni-not-ready consequence"),
		says: want("is allowed to pull images already", "vpce-ecr.dkr"),
	},
)

var _ = addExamples("cni-not-ready",
	accountExample{
		name: "the-pods-subnet-is-gone", change: func(a *account) {
			a.notReady(crashingCNI)
			a.eniConfigs("us-west-2a")
			a.cluster.Kubernetes.PodSubnets = map[string]string{"us-west-2a": "subnet-gone"}
		},
		want: want("error cni-not-ready"), says: want("refers to the subnet subnet-gone"),
	},
	accountExample{
		name: "the-provider-lacks-the-audience", change: func(a *account) {
			a.cniRole(evidence.Role{})
			a.cluster.Kubernetes.LacksAudience = true
		},
		want: want("error cni-not-ready"), says: want("add-client-id-to-open-id-connect-provider"),
	},
)
