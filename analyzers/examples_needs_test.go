package analyzers

import (
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
)

// cniOnlyWhere confines aws-node to the nodes that meet the rule, and takes the CNI's actions from their role.
func (a *account) cniOnlyWhere(key string, operator evidence.LabelOperator, values ...string) {
	a.audit()
	a.deny(evidence.ImplicitDeny, evidence.CNIActions...)
	rules := []evidence.LabelRule{{Key: key, Operator: operator, Values: values}}
	a.cluster.Kubernetes.DaemonSetSpecs = map[string]evidence.DaemonSet{
		vpcCNI: {PullsFromECR: true, Placements: []evidence.Placement{{Rules: rules}}},
	}
}

func (a *account) labelInUserData(label string) {
	a.scaledToZero()
	a.userData(a.template.UserData.Value.Text + "  kubelet:\n    flags: ['--node-labels=" + label + "']\n")
}

// ownRegistry has the system images come from ECR only for the DaemonSets that are named.
func (a *account) ownRegistry(stillInECR ...string) {
	a.audit()
	specs := map[string]evidence.DaemonSet{vpcCNI: {}, "kube-proxy": {}}
	for _, name := range stillInECR {
		specs[name] = evidence.DaemonSet{PullsFromECR: true}
	}
	a.cluster.Kubernetes.DaemonSetSpecs = specs
	a.cluster.Kubernetes.DaemonSets.Value = append(a.cluster.Kubernetes.DaemonSets.Value, stillInECR...)
}

// cniRoleFrom closes the way out, and leaves the usual endpoints and those that are named.
func (a *account) cniRoleFrom(source evidence.RoleSource, endpoints ...string) {
	a.audit()
	a.endpoints(append(endpoints, "ec2", "ecr.api", "ecr.dkr", "s3")...)
	a.cluster.Kubernetes.CNIOwnRole = evidence.Known(true)
	a.cluster.Kubernetes.CNIRoleSource = source
}

func (a *account) ipv6(assigning evidence.Decision) {
	a.scaledToZero()
	a.group.Kind = evidence.Managed
	a.template.UserData = evidence.Fact[evidence.Document]{}
	a.cluster.ServiceCIDR = "fd00:1::/108"
	a.vpc.Subnets.Value[0].HasIPv6 = true
	a.vpc.Subnets.Value[0].AssignsIPv6 = true
	a.deny(assigning, "ec2:AssignIpv6Addresses")
}

// tokensRefused adds the authenticator's refusals that name no role, the last one at the time.
func (a *account) tokensRefused(times int, last time.Time, reason string) {
	a.cluster.Authenticator.Known = true
	for before := times - 1; before >= 0; before-- {
		a.cluster.Authenticator.Value = append(a.cluster.Authenticator.Value, evidence.AuthVerdict{
			At:    last.Add(-time.Duration(before) * time.Minute),
			Error: reason,
			Text:  `msg="access denied" error="` + reason + `"`,
		})
	}
}

const (
	tokenExpired   = "input token was not properly formatted: X-Amz-Date parameter is expired (15 minute expiration)"
	wrongSignature = "sts getCallerIdentity failed: error from AWS (expected 200, got 403). Body: SignatureDoesNotMatch"
)

var _ = addExamples("node-role-permissions",
	accountExample{name: "aws-node-is-parked-ok", verdict: Healthy, change: func(a *account) {
		a.cniOnlyWhere("io.cilium/aws-node-enabled", evidence.LabelIn, "true")
	}},
	accountExample{name: "aws-node-is-parked-at-zero-ok", verdict: Healthy, change: func(a *account) {
		a.scaledToZero()
		a.cniOnlyWhere("io.cilium/aws-node-enabled", evidence.LabelIn, "true")
	}},
	accountExample{
		name: "aws-node-chooses-these-nodes",
		want: want("error node-role-permissions"),
		change: func(a *account) {
			a.cniOnlyWhere("cni", evidence.LabelIn, "vpc")
			a.instances(func(i *evidence.Instance) { i.Node.Value.Labels = map[string]string{"cni": "vpc"} })
		},
	},
	accountExample{
		name: "aws-node-chooses-the-next-node",
		want: want("error node-role-permissions"),
		change: func(a *account) {
			a.cniOnlyWhere("cni", evidence.LabelIn, "vpc")
			a.labelInUserData("cni=vpc")
		},
	},
	accountExample{name: "aws-node-avoids-the-next-node-ok", change: func(a *account) {
		a.cniOnlyWhere("cni", evidence.LabelNotIn, "cilium")
		a.labelInUserData("cni=cilium")
	}},
	accountExample{
		name: "aws-node-has-its-usual-affinity",
		want: want("error node-role-permissions"),
		change: func(a *account) {
			a.scaledToZero()
			a.cniOnlyWhere("kubernetes.io/arch", evidence.LabelIn, "amd64", "arm64")
		},
	},
	accountExample{name: "own-registry-ok", verdict: Healthy, change: func(a *account) {
		a.ownRegistry()
		a.deny(evidence.ImplicitDeny, evidence.PullActions...)
	}},
	accountExample{
		name: "ipv6", change: func(a *account) { a.ipv6(evidence.ImplicitDeny) },
		want: want("error node-role-permissions"), says: want("ec2:AssignIpv6Addresses", "put-role-policy"),
	},
	accountExample{name: "ipv6-needs-no-ipv4-action-ok", change: func(a *account) {
		a.ipv6(evidence.Allowed)
		a.deny(evidence.ImplicitDeny, "ec2:AssignPrivateIpAddresses")
	}},
	accountExample{
		name:    "service-control-policy",
		change:  func(a *account) { a.deny(evidence.OrganizationDeny, evidence.PullActions...) },
		want:    want("warning node-role-permissions possible"),
		says:    want("service control policy"),
		verdict: AtRisk,
	},
	accountExample{name: "organization-denies-an-unused-action-ok", verdict: Healthy, change: func(a *account) {
		a.deny(evidence.OrganizationDeny, "eks:DescribeCluster")
	}},
)

var _ = addExamples("windows-support-disabled",
	accountExample{
		name: "service-control-policy",
		want: want("warning windows-support-disabled possible"),
		change: func(a *account) {
			a.windows()
			a.cluster.Roles[clusterRole].Decisions["ec2:AssignPrivateIpAddresses"] = evidence.OrganizationDeny
		},
	},
)

var _ = addExamples("aws-api-unreachable",
	accountExample{name: "own-registry-ok", verdict: Healthy, change: func(a *account) {
		a.endpoints("ec2")
		a.ownRegistry("ebs-csi-node")
	}},
	accountExample{
		name: "kube-proxy-is-still-in-ecr",
		want: want("error aws-api-unreachable"),
		change: func(a *account) {
			a.endpoints("ec2")
			a.ownRegistry("kube-proxy")
		},
	},
	accountExample{
		name: "sandbox-image-is-still-in-ecr",
		want: want("error aws-api-unreachable"),
		change: func(a *account) {
			a.endpoints("ec2")
			a.ownRegistry()
			a.group.AMIRelease = "v20240625"
		},
	},
	accountExample{
		name: "auto-mode-calls-no-ec2-ok",
		want: want("error access-entry-missing"),
		change: func(a *account) {
			a.missing()
			a.rows()
			a.endpoints("ecr.api", "ecr.dkr", "s3")
			a.group.Kind = evidence.AutoMode
		},
	},
	accountExample{
		name: "cni-needs-sts", change: func(a *account) { a.cniRoleFrom(evidence.WebIdentity, "eks-auth") },
		want: want("error aws-api-unreachable"), says: want("us-west-2.sts ", "aws-node has its own IAM role"),
	},
	accountExample{
		name: "cni-needs-eks-auth", change: func(a *account) { a.cniRoleFrom(evidence.PodIdentity, "sts") },
		want: want("error aws-api-unreachable"), says: want("us-west-2.eks-auth "),
	},
	accountExample{name: "cni-reaches-sts-ok", change: func(a *account) { a.cniRoleFrom(evidence.WebIdentity, "sts") }},
	accountExample{
		name:   "cni-reaches-eks-auth-ok",
		change: func(a *account) { a.cniRoleFrom(evidence.PodIdentity, "eks-auth") },
	},
	accountExample{name: "parked-cni-needs-no-sts-ok", change: func(a *account) {
		a.cniRoleFrom(evidence.WebIdentity)
		a.cniOnlyWhere("cni", evidence.LabelIn, "vpc")
	}},
	accountExample{
		name: "registry-in-an-isolated-partition",
		want: want("error aws-api-unreachable", "error image-pull-failed consequence"),
		change: func(a *account) {
			a.instances(func(i *evidence.Instance) { i.Node = evidence.Fact[*evidence.Node]{} })
			a.logs(`failed to pull image: Head "https://111122223333.dkr.ecr.us-iso-east-1.c2s.ic.gov/v2/amazon-k8s-cni/manifests/v1": ` +
				`dial tcp 10.0.0.9:443: i/o timeout`)
		},
	},
)

var _ = addExamples("clock-skew",
	accountExample{
		name:    "tokens-expire",
		want:    want("warning clock-skew possible"),
		verdict: Inconclusive,
		change: func(a *account) {
			a.missing()
			a.tokensRefused(5, now, tokenExpired)
		},
	},
	accountExample{
		name: "tokens-expire-and-kubelet-is-refused",
		want: want("error clock-skew", "error node-unauthorized consequence"),
		change: func(a *account) {
			a.missing()
			a.logs(unauthorized)
			a.tokensRefused(5, now, tokenExpired)
		},
	},
	accountExample{
		name:    "someone-elses-tokens-ok",
		verdict: Healthy,
		change:  func(a *account) { a.tokensRefused(5, now, tokenExpired) },
	},
	accountExample{name: "one-stale-token-ok", change: func(a *account) {
		a.missing()
		a.tokensRefused(1, now, tokenExpired)
	}},
	accountExample{name: "tokens-from-before-the-launch-ok", change: func(a *account) {
		a.missing()
		a.tokensRefused(5, now.Add(-2*time.Hour), tokenExpired)
	}},
	accountExample{
		name: "cut-off-before-any-token-ok",
		want: want("error security-group-blocks"),
		change: func(a *account) {
			a.missing()
			a.ownSecurityGroup()
			a.tokensRefused(5, now, tokenExpired)
		},
	},
)

var _ = addExamples("node-unauthorized",
	accountExample{
		name: "signed-for-another-cluster",
		want: want("warning node-unauthorized possible"),
		says: want("another cluster's name"),
		change: func(a *account) {
			a.missing()
			a.tokensRefused(5, now, wrongSignature)
		},
	},
)

// launchesAsSuffixedRole gives the group a service-linked role of its own, and a key that admits only one of the two.
func (a *account) launchesAsSuffixedRole(admitted bool) {
	a.scaledToZero()
	a.group.ScalingRole = iamdoc.DefaultScalingRole("aws", a.cluster.Account) + "_batch"
	a.encryptedWith(evidence.Key{
		State:              "Enabled",
		AdmitsAutoScaling:  evidence.Known(!admitted),
		AdmitsScalingRoles: map[string]bool{a.group.ScalingRole: admitted},
	})
}

var _ = addExamples("launch-kms-key",
	accountExample{
		name: "admits-only-the-default-role", change: func(a *account) { a.launchesAsSuffixedRole(false) },
		want: want("error launch-kms-key"), says: want("AWSServiceRoleForAutoScaling_batch --operations"),
	},
	accountExample{name: "admits-the-groups-own-role-ok", change: func(a *account) { a.launchesAsSuffixedRole(true) }},
)

func (a *account) overrideWith(image evidence.Image) {
	a.scaledToZero()
	a.cluster.Images["ami-2"] = image
	a.group.ImageOverrides = []evidence.ImageOverride{{Image: "ami-2", InstanceType: "m6i.large"}}
}

var _ = addExamples("launch-template-invalid",
	accountExample{
		name: "one-overrides-image-is-gone", change: func(a *account) { a.overrideWith(evidence.Image{Gone: true}) },
		want: want("warning launch-template-invalid"), says: want("ami-2", "for the override"),
	},
	accountExample{
		name: "every-overrides-image-is-gone",
		want: want("error launch-template-invalid"),
		says: want("for the override"),
		change: func(a *account) {
			a.overrideWith(evidence.Image{Gone: true})
			a.template.Image = "ami-2"
		},
	},
)

var _ = addExamples("ami-mismatch",
	accountExample{
		name:   "override-of-another-architecture",
		change: func(a *account) { a.overrideWith(evidence.Image{Architecture: "arm64"}) },
		want:   want("warning ami-mismatch"),
	},
	accountExample{
		name:   "override-fits-ok",
		change: func(a *account) { a.overrideWith(evidence.Image{Architecture: "x86_64"}) },
	},
)
