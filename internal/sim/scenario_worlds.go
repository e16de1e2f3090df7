package sim

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
)

// This file builds the account of each scenario. Everything that is added starts healthy, and each function then
// breaks what its scenario is about. A Boot states what the instances did when they started, because nothing is
// really run. scenarios.go says in a sentence what is wrong in each scenario.

func commandSplit(world *World) {
	prod := world.Cluster("prod")
	prod.Group("app", Spec{
		Kind:    evidence.ManagedCustomAMI,
		OS:      evidence.AL2,
		Version: 4,
		Size:    3,
		UserData: fmt.Sprintf(`#!/bin/bash
set -e

CA=%s
URL=%s

# The label comes from a heredoc in main.tf.
/etc/eks/bootstrap.sh prod --kubelet-extra-args '--node-labels=team=app'
 --b64-cluster-ca $CA --apiserver-endpoint $URL
yum install -y amazon-efs-utils
mkdir -p /mnt/shared
mount -t efs -o tls fs-0a1b2c3d:/ /mnt/shared
sysctl -w vm.max_map_count=262144
systemctl enable --now node-exporter
`, prod.CA, prod.Endpoint),
		Boot: Boot{
			After:      "/var/lib/cloud/instance/scripts/part-001: line 9: --b64-cluster-ca: command not found",
			ExitStatus: 127,
		},
	})
}

func doubledBootstrap(world *World) {
	prod := world.Cluster("prod")
	prod.Group("win", Spec{
		OS:   evidence.Windows,
		Size: 2,
		UserData: powershell(
			prod.windowsCall(`-KubeletExtraArgs "--node-labels=team=reports"`),
			"Install-WindowsFeature RSAT-AD-PowerShell",
		),
		Boot: Boot{
			NoKubelet: true,
			Errors: "New-Service : Service 'kubelet (kubelet)' cannot be created due to the following error: " +
				"The specified service already exists\n" +
				"    + FullyQualifiedErrorId : CouldNotNewService,Microsoft.PowerShell.Commands.NewServiceCommand\n",
		},
	})
}

func wrongEntryType(world *World) {
	prod := world.Cluster("prod")
	win := prod.Group("win", Spec{
		Kind: evidence.ManagedCustomAMI,
		OS:   evidence.Windows,
		Size: 2,
		Boot: Boot{ProxyForbidden: true},
	})
	prod.Entries[win.Role.ARN] = "EC2_LINUX"
}

func missingBootstrap(world *World) *Group {
	return world.Cluster("prod").Group("win", Spec{
		Kind: evidence.ManagedCustomAMI,
		OS:   evidence.Windows,
		Size: 2,
		UserData: powershell(
			`New-Item -ItemType Directory -Force -Path C:\Logs | Out-Null`,
			`Write-Output "ready for EKS"`,
		),
		Boot: Boot{Before: "ready for EKS", NoBootstrap: true},
	})
}

func twoFaults(world *World) {
	win := missingBootstrap(world)
	win.cluster.Entries[win.Role.ARN] = "EC2_LINUX"
}

func unexpandedFlags(world *World) {
	const argument = `-KubeletExtraArgs '--node-labels=image=$(Get-EC2InstanceMetadata -Category AmiId)'`
	prod := world.Cluster("prod")
	prod.Group("win", Spec{
		Kind:                evidence.SelfManaged,
		OS:                  evidence.Windows,
		LaunchConfiguration: true,
		Size:                2,
		UserData:            powershell(prod.windowsCall(argument)),
		Boot: Boot{
			KubeletError: "failed to parse kubelet flag: unknown shorthand flag: 'C' in -Category",
		},
	})
}

func doubledTaint(world *World) {
	const (
		taints  = "dedicated=batch:NoSchedule,dedicated=spot:NoSchedule"
		failure = `failed to parse kubelet flag: invalid argument "` + taints + `" for "--register-with-taints" ` +
			"flag: duplicated taints with the same key and effect: dedicated=spot:NoSchedule"
	)
	world.Cluster("prod").Group("batch", Spec{
		Size:     3,
		UserData: mime(nodeConfigPart(kubeletFlag("--register-with-taints=" + taints))),
		Boot:     Boot{KubeletError: failure},
	})
}

func wrongDNS(world *World) {
	const script = `#!/bin/bash
set -e
CA=%s
/etc/eks/bootstrap.sh prod --apiserver-endpoint %s --b64-cluster-ca "$CA"
`
	prod := world.Cluster("prod")
	prod.ServiceCIDR = "10.240.0.0/16"
	prod.Group("app", Spec{
		Kind:     evidence.SelfManaged,
		OS:       evidence.AL2,
		Size:     2,
		Boot:     Boot{ClusterDNS: "172.20.0.10"},
		UserData: fmt.Sprintf(script, prod.CA, prod.Endpoint),
	})
}

func linuxFlagOnWindows(world *World) {
	prod := world.Cluster("prod")
	prod.Group("win", Spec{
		Kind:     evidence.SelfManaged,
		OS:       evidence.Windows,
		Size:     2,
		UserData: powershell(prod.windowsCall("-use-max-pods false")),
		Boot: Boot{
			NoBootstrap: true,
			Errors: `C:\Program Files\Amazon\EKS\Start-EKSBootstrap.ps1 : ` +
				"A parameter cannot be found that matches parameter name 'use-max-pods'.\n" +
				"    + FullyQualifiedErrorId : NamedParameterNotFound,Start-EKSBootstrap.ps1\n",
		},
	})
}

func blockedBySecurityGroup(world *World) {
	prod := world.Cluster("prod")
	securityGroup := world.ID("sg")
	rules := groupAdmitting(securityGroup, prod.Network.ClusterGroup)
	prod.Network.SecurityGroups = append(prod.Network.SecurityGroups, rules)
	prod.Group("app", Spec{SecurityGroup: securityGroup, Size: 3, Boot: Boot{Unreachable: true}})
}

func noReturnRoute(world *World) {
	prod := world.Cluster("prod")
	transit := prod.LeaveByTransit()
	transit.Tables[transit.Out.Table] = nil
	prod.Group("app", Spec{Size: 2, Boot: Boot{NoKubelet: true, NoSSM: true}})
}

func unusableKMSKey(world *World) *Group {
	const (
		key    = "arn:aws:kms:" + Region + ":" + AccountID + ":key/4f1d7b52-90ce-4a36-b8e1-2c6a5d03f7e9"
		reason = "Client.InvalidKMSKey.InvalidState: The KMS key provided is in an incorrect state"
	)
	const policy = `{"Statement":{"Effect":"Allow","Principal":{"AWS":"arn:aws:iam::%s:root"},"Action":"kms:*"}}`
	world.Keys[key] = &Key{Policy: fmt.Sprintf(policy, AccountID)}
	app := world.Cluster("prod").Group("app", Spec{KMSKey: key})
	app.Size = 2
	app.Status = "CREATE_FAILED"
	app.Issues = []evidence.Issue{{
		Code:      "AsgInstanceLaunchFailures",
		Message:   reason,
		Resources: []string{app.scalingGroup},
	}}
	for _, age := range []time.Duration{groupAge, groupAge / 2, time.Minute} {
		description := "Launching a new EC2 instance: " + world.ID("i")
		app.Note(world.ago(age), "Cancelled", description, "Termination Reason: "+reason)
	}
	return app
}

func noPullPermission(world *World) {
	const failure = `failed to pull and unpack image ` +
		`"602401143452.dkr.ecr.us-west-2.amazonaws.com/amazon-k8s-cni-init:v1.20.3": ` +
		"pull access denied: authorization failed: no basic auth credentials"
	app := world.Cluster("prod").Group("app", Spec{Kind: evidence.SelfManaged, Size: 2, Boot: Boot{PullError: failure}})
	for _, action := range evidence.PullActions {
		app.Role.Verdicts[action] = Verdict{} // An empty verdict denies the action, because no policy allows it.
	}
}

func karpenterWithoutEntry(world *World) {
	prod := world.Cluster("prod")
	prod.Logging = true
	general := prod.Group("general", Spec{Kind: evidence.Karpenter, Role: prod.Role("KarpenterNodeRole-prod")})
	for range 2 {
		general.Launch(nil, Boot{Refusal: unauthorized}, 13*time.Minute)
	}
}

func rolledBackUpdate(world *World) {
	prod := world.Cluster("prod")
	script := func(setup string) string {
		return "#!/bin/bash\nset -e\n" + setup + "\n" +
			"/etc/eks/bootstrap.sh prod --kubelet-extra-args '--node-labels=eks.amazonaws.com/nodegroup=app'\n"
	}
	app := prod.Group("app", Spec{
		Kind:     evidence.ManagedCustomAMI,
		OS:       evidence.AL2,
		Version:  6,
		Size:     2,
		UserData: script("yum install -y jq"),
	})
	own, next := app.Revise(script("apt-get install -y jq nfs-common"))
	own.CreatedAt = world.ago(31 * time.Minute)
	failed := app.Launch(next, Boot{
		Before:      "/var/lib/cloud/instance/scripts/part-001: line 3: apt-get: command not found",
		ExitStatus:  127,
		NoBootstrap: true,
	}, 29*time.Minute)
	failed.Terminate()
	failure := joinFailure(failed.ID)
	failure.Message = "Couldn't proceed with upgrade process as new nodes are not joining node group app"
	app.Updates = []evidence.Update{
		{
			ID:              world.uuid(),
			At:              world.ago(30 * time.Minute),
			Type:            "VersionUpdate",
			Status:          "Failed",
			TemplateVersion: strconv.Itoa(own.Number),
			Errors:          []evidence.Issue{failure},
		},
	}
}

func deletedGroup(world *World) {
	world.Cluster("prod").Group("app", Spec{
		Kind:     evidence.ManagedCustomAMI,
		Size:     2,
		UserData: "#!/bin/bash\n/etc/eks/bootstrap.sh prod\n",
		Boot: Boot{
			Before:      "!!!!!!!!!! ERROR: bootstrap.sh has been removed from AL2023-based EKS AMIs.",
			ExitStatus:  1,
			NoBootstrap: true,
		},
	}).Delete()
}

func autoModeWrongEntry(world *World) {
	prod := world.Cluster("prod")
	pool := prod.Group("general-purpose", Spec{Kind: evidence.AutoMode, OS: evidence.Bottlerocket})
	pool.Launch(nil, Boot{Refusal: "nodes is forbidden"}, 13*time.Minute)
	prod.Entries[pool.Role.ARN] = "EC2_LINUX"
}

func suspendedLaunch(world *World) {
	app := world.Cluster("prod").Group("app", Spec{Kind: evidence.SelfManaged})
	app.Size = 2
	app.LaunchSuspended = true
}

func metadataOff(world *World, tags map[string]string) {
	world.Cluster("prod").Group("app", Spec{
		Kind:        evidence.SelfManaged,
		Pinned:      true,
		MetadataOff: true,
		Tags:        tags,
		Size:        2,
		Boot:        Boot{NoBootstrap: true, NoSSM: true},
	})
}

func metadataOffInStack(world *World) {
	metadataOff(world, map[string]string{
		"aws:cloudformation:stack-name": "checkout-fleet",
		"aws:cloudformation:logical-id": "CheckoutNodes",
	})
}

// bootWithoutAWS is the boot of a node whose nodeadm could not reach EC2, and gave up.
var bootWithoutAWS = Boot{NoKubelet: true, NoSSM: true}

func deletedNAT(world *World) {
	prod := world.Cluster("prod")
	// This replaces the default route of the nodes' route table.
	prod.Network.RouteTables[0].Routes[1] = evidence.Route{CIDR: anyIPv4, Target: world.ID("nat"), Blackhole: true}
	prod.Group("app", Spec{Kind: evidence.SelfManaged, Size: 2, Boot: bootWithoutAWS})
}

func deniedByACL(world *World) {
	prod := world.Cluster("prod")
	acl := &prod.Network.ACLs[0]
	deny := evidence.ACLRule{Number: 50, CIDR: anyIPv4, Ports: evidence.Ports{From: 443, To: 443}}
	acl.Outbound = append([]evidence.ACLRule{deny}, acl.Outbound...)
	prod.Group("app", Spec{Kind: evidence.SelfManaged, Size: 2, Boot: bootWithoutAWS})
}

func classWithoutClusterGroup(world *World) {
	prod := world.Cluster("prod")
	securityGroup := world.ID("sg")
	prod.Network.SecurityGroups = append(prod.Network.SecurityGroups, groupAdmitting(securityGroup, securityGroup))
	prod.Group("general", Spec{Kind: evidence.Karpenter, SecurityGroup: securityGroup}).
		Launch(nil, Boot{Unreachable: true}, 13*time.Minute)
}

func swappedProfile(world *World) {
	prod := world.Cluster("prod")
	world.profiles["patching"] = prod.Role("patching")
	app := prod.Group("app", Spec{Size: 2})
	app.Size++
	app.Launch(app.Next, Boot{Refusal: unauthorized}, 20*time.Minute).profile = "patching"
}

func oldInstances(world *World) {
	prod := world.Cluster("prod")
	app := prod.Group("app", Spec{Kind: evidence.SelfManaged})
	correct := app.UserData
	_, wrong := app.Revise(strings.Replace(correct, "name: prod", "name: staging", 1))
	app.Own, app.Next = app.Revise(correct)
	app.Size = 2
	for range app.Size {
		app.Launch(wrong, Boot{Refusal: unauthorized}, groupAge)
	}
}

func conditionalPolicies(world *World) {
	prod := world.Cluster("prod")
	prod.CNIPodIdentity = true
	verdicts := prod.Group("app", Spec{Size: 2}).Role.Verdicts
	verdicts["ec2:DescribeInstances"] = Verdict{MissingContext: "ec2:Region"}
	verdicts["ecr:GetAuthorizationToken"] = Verdict{MissingContext: "aws:SourceVpc"}
	verdicts["eks:DescribeCluster"] = Verdict{AllowedOn: ":cluster/prod"}
	for _, action := range evidence.CNIActions {
		verdicts[action] = Verdict{} // The node role is denied these, but aws-node has a role of its own.
	}
}

func mixedCluster(world *World) {
	prod := world.Cluster("prod")
	prod.Group("system", Spec{OS: evidence.Bottlerocket, Size: 2})
	prod.Group("win", Spec{OS: evidence.Windows, Size: 1})
	prod.Group("batch", Spec{Kind: evidence.SelfManaged, Size: 1})
	prod.Group("spot", Spec{Kind: evidence.Karpenter, Size: 2})
	prod.Group("general-purpose", Spec{Kind: evidence.AutoMode, OS: evidence.Bottlerocket, Size: 1})
	hybrid := prod.Role("prod-hybrid-node")
	hybrid.Service = "ssm.amazonaws.com"
	prod.HybridNodes = []string{"mi-0a1b2c3d4e5f60001"}
	prod.Entries[hybrid.ARN] = "HYBRID_LINUX"
}

func healthy(world *World) {
	world.Cluster("prod").Group("app", Spec{
		Size:     3,
		UserData: mime(shellPart("#!/bin/bash\nset -euo pipefail\ndnf install -y amazon-efs-utils\n")),
		Boot:     Boot{Before: "Complete!"},
	})
}

// Fleet returns the builder of an account to audit. Each group has two nodes and a role of its own.
// One group in four is self-managed, and in each cluster the first of those has lost its access entry.
func Fleet(clusters, groupsEach int) func(*World) {
	return func(world *World) {
		systems := []evidence.OS{evidence.AL2023, evidence.AL2023, evidence.Bottlerocket, evidence.Windows}
		for c := range clusters {
			cluster := world.Cluster(fmt.Sprintf("cluster-%d", c))
			for n := range groupsEach {
				spec := Spec{OS: systems[n%len(systems)], Size: 2}
				if n%4 == 1 {
					spec.Kind = evidence.SelfManaged
				}
				group := cluster.Group(fmt.Sprintf("%s-group-%d", cluster.Name, n), spec)
				if n == 1 {
					delete(cluster.Entries, group.Role.ARN)
				}
			}
		}
	}
}
