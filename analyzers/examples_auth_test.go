package analyzers

import (
	"time"

	"eksjoin-doctor/internal/evidence"
)

const (
	unauthorized = `"Unable to register node with API server" err="Unauthorized"`
	proxyRefused = `failed to list *v1.EndpointSlice: User "system:node:a" cannot list resource "endpointslices" in API group "discovery.k8s.io"`
)

// rows has aws-auth decide, with these rows.
func (a *account) rows(rows ...evidence.AuthRow) {
	a.cluster.Entries[nodeRole] = nil
	a.cluster.Kubernetes.AWSAuth.Value.Rows = rows
}

func nodeRow(arn string) evidence.AuthRow {
	return evidence.AuthRow{RoleARN: arn, Username: nodeUser, Groups: []string{"system:bootstrappers", "system:nodes"}}
}

// overrideName has an AL2 node go by its instance ID.
func (a *account) overrideName() {
	a.group.OS = evidence.AL2
	a.userData("#!/bin/bash\n/etc/eks/bootstrap.sh prod --kubelet-extra-args \"--hostname-override=$(ec2-metadata --quiet -i)\"\n")
}

func (a *account) denied(reason string) {
	a.cluster.Authenticator = evidence.Known([]evidence.AuthVerdict{{
		At:    now,
		Role:  plainRole,
		Error: reason,
		Text:  `msg="access denied" error="` + reason + `"`,
	}})
}

func (a *account) deny(decision evidence.Decision, actions ...string) {
	for _, action := range actions {
		a.cluster.Roles[nodeRole].Decisions[action] = decision
	}
}

var _ = addExamples("access-entry-missing",
	accountExample{
		name:   "nothing-maps-it",
		change: func(a *account) { a.missing(); a.rows(); a.logs(unauthorized) },
		want:   want("error access-entry-missing predicted", "error node-unauthorized consequence"),
		says:   want("--principal-arn " + nodeRole + " --type EC2_LINUX"),
	},
	accountExample{
		name:   "mode-ignores-the-row",
		change: func(a *account) { a.missing(); a.rows(nodeRow(plainRole)); a.cluster.AuthMode = evidence.AuthAPI },
		want:   want("error access-entry-missing"),
		says:   want("mode API ignores"),
	},
	accountExample{
		name:   "config-map-mode",
		change: func(a *account) { a.scaledToZero(); a.rows(); a.cluster.AuthMode = evidence.AuthConfigMap },
		want:   want("error access-entry-missing"),
		says:   want("rolearn: " + plainRole + ","),
	},
	accountExample{name: "in-a-plan", change: func(a *account) {
		a.scaledToZero()
		a.rows()
		a.snapshot.Purpose = evidence.Preflight
	}, want: want("error access-entry-missing"), says: want("Add an aws_eks_access_entry")},
	accountExample{name: "authenticator-alone", change: func(a *account) {
		a.missing()
		a.rows()
		a.cluster.Kubernetes.AWSAuth.Known = false
		a.denied("identity is not mapped")
	}, want: want("error access-entry-missing confirmed", "error node-unauthorized consequence")},
	accountExample{
		name: "auto-mode-in-china",
		change: func(a *account) {
			a.scaledToZero()
			a.rows()
			a.group.Kind = evidence.AutoMode
			a.cluster.Partition = "aws-cn"
		},
		want: want("error access-entry-missing"),
		says: want("--type EC2 ",
			"arn:aws-cn:eks::aws:cluster-access-policy/AmazonEKSAutoNodePolicy --access-scope type=cluster"),
	},
	accountExample{
		name:   "whole-account-mapped",
		change: func(a *account) { a.missing(); a.rows(); a.cluster.Kubernetes.AWSAuth.Value.MapsAccount = true },
		want:   want("error access-entry-missing"),
		says:   want("Only mapAccounts"),
	},
	accountExample{
		name:    "aws-auth-unread-ok",
		change:  func(a *account) { a.missing(); a.rows(); a.cluster.Kubernetes.AWSAuth.Known = false },
		verdict: Inconclusive,
	},
	accountExample{
		name:   "row-in-other-case-ok",
		change: func(a *account) { a.scaledToZero(); a.rows(nodeRow("arn:aws:iam::111122223333:role/App-Node")) },
	},
	accountExample{
		name:   "deleted-group-ok",
		change: func(a *account) { a.scaledToZero(); a.rows(); a.group.Status = evidence.StatusDeleted },
	},
)

var _ = addExamples("access-entry-wrong-type",
	accountExample{
		name: "linux-entry-on-windows",
		change: func(a *account) {
			a.windows()
			a.cluster.Entries[nodeRole].Type = "EC2_LINUX"
			a.logsOf("kube-proxy", proxyRefused)
			a.cluster.Groups = append(a.cluster.Groups, evidence.Group{Name: "web", Role: nodeRole})
		},
		want: want("error access-entry-wrong-type confirmed"),
		says: want("the nodes of app and of web", "--type EC2_WINDOWS"),
	},
	accountExample{
		name:   "standard",
		change: func(a *account) { a.missing(); a.cluster.Entries[nodeRole].Type = "STANDARD" },
		want:   want("error access-entry-wrong-type"),
	},
	accountExample{
		name:   "auto-mode",
		change: func(a *account) { a.missing(); a.group.Kind = evidence.AutoMode },
		want:   want("error access-entry-wrong-type"),
		says:   want("with the type EC2.", "AmazonEKSAutoNodePolicy"),
	},
	accountExample{
		name:   "hybrid",
		change: func(a *account) { a.scaledToZero(); a.group.Kind = evidence.Hybrid },
		want:   want("error access-entry-wrong-type"),
		says:   want("HYBRID_LINUX"),
	},
	accountExample{
		name:   "standard-and-ready",
		change: func(a *account) { a.cluster.Entries[nodeRole].Type = "STANDARD" },
		want:   want("warning access-entry-wrong-type possible"),
	},
	accountExample{
		name:   "named-by-session",
		change: func(a *account) { a.scaledToZero(); a.cluster.Entries[nodeRole].Type = "EC2" },
		want:   want("error access-entry-wrong-type"),
	},
	accountExample{
		name:   "name-overridden-ok",
		change: func(a *account) { a.scaledToZero(); a.overrideName(); a.cluster.Entries[nodeRole].Type = "EC2" },
	},
	accountExample{name: "windows-ok", change: (*account).windows, verdict: Healthy},
	accountExample{
		name:   "windows-entry-on-linux-ok",
		change: func(a *account) { a.scaledToZero(); a.cluster.Entries[nodeRole].Type = "EC2_WINDOWS" },
	},
)

var _ = addExamples("access-entry-stale",
	accountExample{name: "role-is-newer", change: func(a *account) {
		a.missing()
		a.role(func(r *evidence.Role) { r.CreatedAt = now.Add(-2 * time.Hour) })
	}, want: want("error access-entry-stale"), says: want("delete-access-entry")},
	accountExample{name: "type-is-kept", change: func(a *account) {
		a.missing()
		a.cluster.Entries[nodeRole].Type = "EC2_WINDOWS"
		a.role(func(r *evidence.Role) { r.CreatedAt = now.Add(-2 * time.Hour) })
	}, want: want("error access-entry-stale"), says: want("--type EC2_WINDOWS")},
	accountExample{
		name:   "made-together-ok",
		change: func(a *account) { a.role(func(r *evidence.Role) { r.CreatedAt = r.CreatedAt.Add(time.Second) }) },
	},
)

var _ = addExamples("aws-auth-invalid",
	accountExample{
		name:   "role-path",
		change: func(a *account) { a.missing(); a.rows(nodeRow(nodeRole)) },
		want:   want("error aws-auth-invalid"),
		says:   want("Remove /teams/ from the role ARN"),
	},
	accountExample{
		name:   "instance-profile",
		change: func(a *account) { a.missing(); a.rows(nodeRow("arn:aws:iam::111122223333:instance-profile/app")) },
		want:   want("error aws-auth-invalid"),
		says:   want("instance profile"),
	},
	accountExample{name: "broken-yaml", change: func(a *account) {
		a.missing()
		a.rows()
		a.cluster.Kubernetes.AWSAuth.Value.Error = "line 3: mapping values are not allowed"
	}, want: want("error aws-auth-invalid")},
	accountExample{name: "last-row-wins", change: func(a *account) {
		a.missing()
		a.rows(nodeRow(plainRole), evidence.AuthRow{RoleARN: plainRole, Username: "deployer"})
	}, want: want("error aws-auth-invalid"), says: want("not a node's")},
	accountExample{
		name:   "windows-group",
		change: func(a *account) { a.windows(); a.rows(nodeRow(plainRole)) },
		want:   want("error aws-auth-invalid"),
		says:   want(windowsProxyGroup),
	},
	accountExample{name: "cluster-admin-ok", change: func(a *account) {
		a.rows(evidence.AuthRow{RoleARN: plainRole, Username: "ci", Groups: []string{"system:masters"}})
	}},
	accountExample{name: "raw-session-name-ok", change: func(a *account) {
		a.scaledToZero()
		a.userData(a.template.UserData.Value.Text + "  featureGates:\n    InstanceIdNodeName: true\n")
		a.rows(evidence.AuthRow{
			RoleARN:  plainRole,
			Username: "system:node:{{SessionNameRaw}}",
			Groups:   []string{"system:nodes"},
		})
	}},
	accountExample{
		name:   "hidden-by-entry-ok",
		change: func(a *account) { a.cluster.Kubernetes.AWSAuth.Value.Rows = []evidence.AuthRow{nodeRow(nodeRole)} },
	},
	accountExample{
		name:   "both-spellings-ok",
		change: func(a *account) { a.scaledToZero(); a.rows(nodeRow(plainRole), nodeRow(nodeRole)) },
	},
)

var _ = addExamples("node-unauthorized",
	accountExample{
		name:   "mapped-and-refused",
		change: func(a *account) { a.missing(); a.logs(unauthorized) },
		want:   want("error node-unauthorized"),
	},
	accountExample{
		name:    "registry-says-so-ok",
		change:  func(a *account) { a.missing(); a.logs(`failed to authorize: 401 Unauthorized`) },
		verdict: Inconclusive,
	},
)

var _ = addExamples("node-role-permissions",
	accountExample{
		name: "no-ecr",
		change: func(a *account) {
			a.notReady(evidence.Pod{Name: "aws-node-x", Reason: "ImagePullBackOff", Message: "Back-off pulling image"})
			a.deny(evidence.ImplicitDeny, evidence.PullActions...)
		},
		want: want("error node-role-permissions", "error image-pull-failed consequence",
			"error cni-not-ready consequence"),
		says: want("policy/AmazonEC2ContainerRegistryPullOnly"),
	},
	accountExample{
		name:   "boundary",
		change: func(a *account) { a.missing(); a.deny(evidence.BoundaryDeny, "ec2:DescribeInstances") },
		want:   want("error node-role-permissions"),
		says:   want("permissions boundary"),
	},
	accountExample{name: "trust", change: func(a *account) {
		a.missing()
		a.role(func(r *evidence.Role) { r.TrustedServices.Value = []string{"eks.amazonaws.com"} })
	}, want: want("error node-role-permissions")},
	accountExample{name: "no-profile", change: func(a *account) {
		a.scaledToZero()
		a.template.Profile = evidence.Known("")
		a.group.Role = ""
	}, want: want("error node-role-permissions"), says: want("no instance profile")},
	accountExample{name: "isolated-partition-ok", change: func(a *account) {
		a.role(func(r *evidence.Role) { r.TrustedServices.Value = []string{"ec2.c2s.ic.gov"} })
	}},
	accountExample{
		name:   "denial-rests-on-a-condition-ok",
		change: func(a *account) { a.scaledToZero(); a.deny(evidence.Undecided, evidence.PullActions...) },
	},
	accountExample{
		name:   "policy-names-its-repositories-ok",
		change: func(a *account) { a.deny(evidence.ImplicitDeny, "ecr:BatchGetImage") },
	},
	accountExample{
		name:   "nodeadm-needs-no-eks-ok",
		change: func(a *account) { a.scaledToZero(); a.deny(evidence.ImplicitDeny, "eks:DescribeCluster") },
	},
	accountExample{name: "cni-has-its-own-role-ok", change: func(a *account) {
		a.scaledToZero()
		a.deny(evidence.ImplicitDeny, evidence.CNIActions...)
		a.cluster.Kubernetes.CNIOwnRole.Value = true
	}},
)

var _ = addExamples("clock-skew",
	accountExample{name: "an-hour-behind", change: func(a *account) {
		a.missing()
		a.logs(unauthorized)
		a.first().Machine = &evidence.Machine{Source: "i-1", Clock: now.Add(-time.Hour)}
	}, want: want("error clock-skew", "error node-unauthorized consequence")},
	accountExample{
		name:    "request-expired",
		change:  func(a *account) { a.missing(); a.logs("api error RequestExpired: Request has expired.") },
		want:    want("warning clock-skew possible"),
		verdict: Inconclusive,
	},
	accountExample{
		name:   "read-a-minute-later-ok",
		change: func(a *account) { a.missing(); a.first().Machine = &evidence.Machine{Clock: now.Add(time.Minute)} },
	},
)
