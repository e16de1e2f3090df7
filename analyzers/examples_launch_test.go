package analyzers

import "eksjoin-doctor/internal/evidence"

func (a *account) encryptedWith(key evidence.Key) {
	a.template.Volumes = []evidence.Volume{{Device: "/dev/xvda", KMSKey: "alias/nodes"}}
	a.cluster.Keys = map[string]evidence.Key{"alias/nodes": key}
}

var _ = addExamples("cluster-unhealthy",
	accountExample{
		name:   "role-trusts-ec2",
		change: func(a *account) { a.scaledToZero(); a.clusterTrustsEC2() },
		want:   want("error cluster-unhealthy"),
	},
	accountExample{
		name:   "local-cluster-ok",
		change: func(a *account) { a.clusterTrustsEC2(); a.vpc.Subnets.Value[1].Outpost = true },
	},
	accountExample{name: "sts-off", change: func(a *account) {
		a.missing()
		a.logs(unauthorized)
		a.cluster.Issues = []evidence.Issue{{
			Code:    "StsRegionalEndpointDisabled",
			Message: "STS is disabled in this region.",
		}}
	}, want: want("error cluster-unhealthy", "error node-unauthorized consequence")},
	accountExample{
		name:    "nodes-are-ready",
		change:  func(a *account) { a.cluster.Issues = []evidence.Issue{{Code: "Ec2SubnetNotFound"}} },
		want:    want("warning cluster-unhealthy"),
		verdict: AtRisk,
	},
	accountExample{name: "a-lost-subnet-is-not-the-cause", change: func(a *account) {
		a.missing()
		a.rows()
		a.cluster.Issues = []evidence.Issue{{Code: "Ec2SubnetNotFound"}}
	}, want: want("error access-entry-missing", "warning cluster-unhealthy")},
	accountExample{name: "a-lost-group-and-timeouts", change: func(a *account) {
		a.missing()
		a.logs(apiTimeout)
		a.cluster.Issues = []evidence.Issue{{Code: "Ec2SecurityGroupNotFound"}}
	}, want: want("error cluster-unhealthy", "error endpoint-unreachable consequence")},
	accountExample{
		name: "no-interfaces",
		change: func(a *account) {
			a.missing()
			a.logs(apiTimeout)
			a.cluster.Access.Value.Interfaces.Known = true
		},
		want: want("error cluster-unhealthy", "error endpoint-unreachable consequence"),
		says: want("no network interface"),
	},
	accountExample{name: "role-not-trusted", change: func(a *account) {
		a.missing()
		a.cluster.Roles[clusterRole] = evidence.Role{TrustedServices: evidence.Known([]string{"ec2.amazonaws.com"})}
	}, want: want("error cluster-unhealthy"), says: want("is not allowed to assume")},
	accountExample{
		name:   "interfaces-out-of-sight-ok",
		change: func(a *account) { a.cluster.Access.Value.Interfaces.Known = true },
	},
	accountExample{name: "updating-ok", change: func(a *account) { a.cluster.Status = "UPDATING" }},
)

var _ = addExamples("launch-capacity",
	accountExample{
		name:   "quota",
		change: func(a *account) { a.empty(); a.launchFailed("Could not launch On-Demand Instances. VcpuLimitExceeded") },
		want:   want("error launch-capacity confirmed"),
		says:   want("quota"),
	},
	accountExample{name: "node-claim", change: func(a *account) {
		a.scaledToZero()
		a.group.Conditions = []evidence.Condition{{
			Object: "NodeClaim/a",
			Type:   "Launched",
			Status: "False",
			Reason: "InsufficientCapacityError",
		}}
	}, want: want("error launch-capacity")},
	accountExample{name: "zone-lacks-the-type", change: func(a *account) {
		a.scaledToZero()
		a.vpc.Subnets.Value[0].Zone = "us-west-2d"
	}, want: want("error launch-capacity predicted"), says: want("us-west-2d")},
	accountExample{
		name:   "suspended",
		change: func(a *account) { a.empty(); a.group.LaunchSuspended = true },
		want:   want("error launch-capacity"),
		says:   want("resume-processes"),
	},
	accountExample{
		name:    "made-up-for-since-ok",
		change:  func(a *account) { a.launchFailed("There is no Spot capacity available") },
		verdict: Healthy,
	},
	accountExample{
		name:    "unknown-message-ok",
		change:  func(a *account) { a.empty(); a.launchFailed("Something new") },
		verdict: Inconclusive,
	},
)

var _ = addExamples("launch-kms-key",
	accountExample{name: "policy-leaves-auto-scaling-out", change: func(a *account) {
		a.empty()
		a.launchFailed("Client.InvalidKMSKey.InvalidState: The KMS key provided is in an incorrect state")
		a.encryptedWith(evidence.Key{State: "Enabled", AdmitsAutoScaling: evidence.Known(false)})
	}, want: want("error launch-kms-key confirmed"), says: want("create-grant")},
	accountExample{
		name:   "being-deleted",
		change: func(a *account) { a.encryptedWith(evidence.Key{State: "PendingDeletion"}) },
		want:   want("error launch-kms-key"),
		says:   want("cancel-key-deletion"),
	},
	accountExample{
		name:   "policy-unread-ok",
		change: func(a *account) { a.scaledToZero(); a.encryptedWith(evidence.Key{State: "Enabled"}) },
	},
)

func (a *account) classInvalid(reason string) {
	a.scaledToZero()
	a.group.Conditions = []evidence.Condition{{
		Object: "EC2NodeClass/default",
		Type:   "ValidationSucceeded",
		Status: "False",
		Reason: reason,
	}}
}

var _ = addExamples("launch-template-invalid",
	accountExample{
		name:   "class-refused",
		change: func(a *account) { a.classInvalid("UserDataSizeLimitExceeded") },
		want:   want("error launch-template-invalid"),
		says:   want("refuses the EC2NodeClass"),
	},
	accountExample{
		name:   "image-gone",
		change: func(a *account) { a.cluster.Images["ami-1"] = evidence.Image{Gone: true} },
		want:   want("error launch-template-invalid"),
		says:   want("ami-1", "Allowed AMIs"),
	},
	accountExample{
		name:   "group-gone",
		change: func(a *account) { a.template.SecurityGroups = []string{"sg-cluster", "sg-old"} },
		want:   want("error launch-template-invalid"),
		says:   want("sg-old"),
	},
	accountExample{
		name: "key-pair", change: func(a *account) {
			a.empty()
			a.launchFailed("The key pair 'ops' does not exist. Launching EC2 instance failed.")
		},
		want: want("error launch-template-invalid confirmed"),
	},
	accountExample{name: "image-unread-ok", change: func(a *account) { a.cluster.Images = nil }},
)

var _ = addExamples("launch-template-drift",
	accountExample{
		name:    "failing-on-the-old-version",
		change:  func(a *account) { a.missing(); a.template.Version = "5" },
		want:    want("warning launch-template-drift"),
		verdict: Inconclusive,
	},
	accountExample{
		name:    "ready-on-the-old-version-ok",
		change:  func(a *account) { a.template.Version = "5" },
		verdict: Healthy,
	},
)

var _ = addExamples("subnet-ips-exhausted",
	accountExample{
		name:   "all-full",
		change: func(a *account) { a.vpc.Subnets.Value[0].FreeAddresses = 0 },
		want:   want("error subnet-ips-exhausted"),
	},
	accountExample{name: "one-of-two-full", change: func(a *account) {
		a.vpc.Subnets.Value[0].FreeAddresses = 0
		a.group.Subnets = []string{"subnet-app", "subnet-core"}
	}, want: want("warning subnet-ips-exhausted")},
	accountExample{
		name:   "another-subnet-full-ok",
		change: func(a *account) { a.vpc.Subnets.Value[1].FreeAddresses = 0 },
	},
)

var _ = addExamples("ami-mismatch",
	accountExample{name: "architecture", change: func(a *account) {
		a.scaledToZero()
		a.image(func(i *evidence.Image) { i.Architecture = "arm64" })
	}, want: want("error ami-mismatch")},
	accountExample{name: "plain-image", change: func(a *account) {
		a.missing()
		a.image(func(i *evidence.Image) { i.EKSOptimized.Value = false })
	}, want: want("error ami-mismatch")},
	accountExample{name: "al2-before-the-upgrade", change: func(a *account) {
		a.audit()
		a.group.OS = evidence.AL2
		a.userData("#!/bin/bash\n/etc/eks/bootstrap.sh prod\n")
	}, want: want("warning ami-mismatch"), says: want("next upgrade")},
	accountExample{name: "own-image-ok", change: func(a *account) { a.scaledToZero(); a.ownImage() }},
)

var _ = addExamples("root-device-mismatch",
	accountExample{
		name:   "windows-name-on-linux",
		change: func(a *account) { a.template.Volumes = []evidence.Volume{{Device: "/dev/sda1"}} },
		want:   want("warning root-device-mismatch"),
	},
	accountExample{
		name:   "data-disk-ok",
		change: func(a *account) { a.template.Volumes = []evidence.Volume{{Device: "/dev/xvdb"}} },
	},
)

var _ = addExamples("instance-impaired",
	accountExample{
		name:   "status-check",
		change: func(a *account) { a.missing(); a.first().FailedChecks.Value = []string{"instance"} },
		want:   want("error instance-impaired"),
	},
	accountExample{name: "panic", change: func(a *account) {
		a.missing()
		a.logsOf("kernel", "Kernel panic - not syncing: VFS: Unable to mount root fs")
	}, want: want("error instance-impaired"), says: want("mount root fs")},
	accountExample{
		name:   "command-line-ok",
		change: func(a *account) { a.missing(); a.logsOf("kernel", "Command line: ro panic=-1 rd.emergency=poweroff") },
	},
)

var _ = addExamples("disk-full",
	accountExample{
		name:   "write-fails",
		change: func(a *account) { a.missing(); a.logs("write /var/lib/containerd/meta.db: no space left on device") },
		want:   want("error disk-full"),
	},
	accountExample{
		name:   "watches-ok",
		change: func(a *account) { a.missing(); a.logs("inotify_add_watch /sys/fs/cgroup: no space left on device") },
	},
)

var _ = addExamples("imds-unreachable",
	accountExample{
		name:   "turned-off",
		change: func(a *account) { a.scaledToZero(); a.template.MetadataOff = true },
		want:   want("error imds-unreachable"),
	},
	accountExample{name: "one-slow-answer-ok", change: func(a *account) {
		a.missing()
		a.logs("Calling 'http://169.254.169.254/latest/api/token' failed [1/120s]")
	}},
)

func (a *account) clusterTrustsEC2() {
	a.cluster.Roles[clusterRole] = evidence.Role{TrustedServices: evidence.Known([]string{"ec2.amazonaws.com"})}
}

// tagsInCapitals launches Windows Server of that year, with tags that only 2019's EC2Launch v1 reads.
func tagsInCapitals(year string) func(*account) {
	return func(a *account) {
		a.windows()
		a.scaledToZero()
		a.image(func(image *evidence.Image) {
			image.Name = "Windows_Server-" + year + "-English-Core-EKS_Optimized"
			image.OS = evidence.Windows
		})
		a.userData("<PowerShell>\n& \"$env:ProgramFiles\\Amazon\\EKS\\Start-EKSBootstrap.ps1\" -EKSClusterName prod\n</PowerShell>\n")
	}
}

var _ = addExamples("userdata-not-executed",
	accountExample{name: "tags-in-capitals", change: tagsInCapitals("2022"), want: want("error userdata-not-executed")},
	accountExample{name: "tags-in-capitals-on-2019-ok", change: tagsInCapitals("2019")},
)
