package sim

import "slices"

// Scenario is an account with a known fault, and the target to diagnose in it.
type Scenario struct {
	Name string
	// About says in one sentence what is wrong.
	About string
	// Cluster, and at most one of the four fields after it, are the target to diagnose.
	Cluster   string
	Nodegroup string
	ASG       string
	NodePool  string
	Instance  string
	// Want holds the rules expected as errors, root cause first. It is empty for a healthy account.
	Want []string

	build func(*World)
}

// Scenarios lists the scenarios. The first is the one to show when none is named.
func Scenarios() []Scenario { return slices.Clone(scenarios) }

var scenarios = []Scenario{
	{
		Name:      "bootstrap-command-split",
		About:     "A newline from a Terraform heredoc splits the bootstrap.sh command in two",
		Cluster:   "prod",
		Nodegroup: "app",
		Want:      []string{"bootstrap-command-split"},
		build:     commandSplit,
	},
	{
		Name:      "bootstrap-doubled",
		About:     "Windows user data calls the bootstrap script, and then EKS calls it again",
		Cluster:   "prod",
		Nodegroup: "win",
		Want:      []string{"bootstrap-doubled"},
		build:     doubledBootstrap,
	},
	{
		Name:      "access-entry-wrong-type",
		About:     "The node role of a Windows node group has an EC2_LINUX access entry",
		Cluster:   "prod",
		Nodegroup: "win",
		Want:      []string{"access-entry-wrong-type"},
		build:     wrongEntryType,
	},
	{
		Name:      "bootstrap-missing",
		About:     "EKS does not bootstrap a custom AMI, and the user data does not either",
		Cluster:   "prod",
		Nodegroup: "win",
		Want:      []string{"bootstrap-missing"},
		build:     func(w *World) { missingBootstrap(w) },
	},
	{
		Name:      "two-faults",
		About:     "The user data has no bootstrap, and the access entry has the wrong type too",
		Cluster:   "prod",
		Nodegroup: "win",
		Want:      []string{"bootstrap-missing", "access-entry-wrong-type"},
		build:     twoFaults,
	},
	{
		Name:    "bootstrap-unexpanded",
		About:   "Single quotes stop PowerShell from expanding $(...) in kubelet's flags",
		Cluster: "prod",
		ASG:     "win",
		Want:    []string{"bootstrap-unexpanded"},
		build:   unexpandedFlags,
	},
	{
		Name:      "kubelet-taint-invalid",
		About:     "Two taints have the same key and the same effect",
		Cluster:   "prod",
		Nodegroup: "batch",
		Want:      []string{"kubelet-taint-invalid"},
		build:     doubledTaint,
	},
	{
		Name:    "cluster-dns-mismatch",
		About:   "The cluster has a custom service CIDR, but the nodes use the default DNS address",
		Cluster: "prod",
		ASG:     "app",
		Want:    []string{"cluster-dns-mismatch"},
		build:   wrongDNS,
	},
	{
		Name:    "bootstrap-argument-invalid",
		About:   "The Windows bootstrap script is given a flag that only bootstrap.sh has",
		Cluster: "prod",
		ASG:     "win",
		Want:    []string{"bootstrap-argument-invalid"},
		build:   linuxFlagOnWindows,
	},
	{
		Name:      "security-group-blocks",
		About:     "The launch template's security group is not allowed to reach the API server",
		Cluster:   "prod",
		Nodegroup: "app",
		Want:      []string{"security-group-blocks"},
		build:     blockedBySecurityGroup,
	},
	{
		Name:      "transit-no-return-route",
		About:     "The nodes' traffic leaves through a transit gateway that has no route back",
		Cluster:   "prod",
		Nodegroup: "app",
		Want:      []string{"no-egress-route"},
		build:     noReturnRoute,
	},
	{
		Name:      "launch-kms-key",
		About:     "Auto Scaling is not allowed to use the volume's KMS key, so no instance starts",
		Cluster:   "prod",
		Nodegroup: "app",
		Want:      []string{"launch-kms-key"},
		build:     func(w *World) { unusableKMSKey(w) },
	},
	{
		Name:    "node-role-permissions",
		About:   "The nodes register, but the node role is not allowed to pull the CNI's image",
		Cluster: "prod",
		ASG:     "app",
		Want:    []string{"node-role-permissions"},
		build:   noPullPermission,
	},
	{
		Name:     "karpenter",
		About:    "A NodePool's node role has no access entry, so its NodeClaims never register",
		Cluster:  "prod",
		NodePool: "general",
		Want:     []string{"access-entry-missing"},
		build:    karpenterWithoutEntry,
	},
	{
		Name:      "failed-update",
		About:     "Nodes of a new launch template version did not join, so EKS undid the update",
		Cluster:   "prod",
		Nodegroup: "app",
		Want:      []string{"userdata-aborted"},
		build:     rolledBackUpdate,
	},
	{
		Name:      "deleted-group",
		About:     "The node group was deleted, and only its instances' console output is left",
		Cluster:   "prod",
		Nodegroup: "app",
		Want:      []string{"userdata-wrong-os"},
		build:     deletedGroup,
	},
	{
		Name:     "auto-mode",
		About:    "The node role of an Auto Mode NodePool has an access entry of the wrong type",
		Cluster:  "prod",
		NodePool: "general-purpose",
		Want:     []string{"access-entry-wrong-type"},
		build:    autoModeWrongEntry,
	},
	{
		Name:    "launch-suspended",
		About:   "The Launch process of the Auto Scaling group is suspended",
		Cluster: "prod",
		ASG:     "app",
		Want:    []string{"launch-capacity"},
		build:   suspendedLaunch,
	},
	{
		Name:    "imds-unreachable",
		About:   "The launch template turns instance metadata off",
		Cluster: "prod",
		ASG:     "app",
		Want:    []string{"imds-unreachable"},
		build:   func(w *World) { metadataOff(w, nil) },
	},
	{
		Name:    "stack-owns-template",
		About:   "A launch template that CloudFormation manages turns instance metadata off",
		Cluster: "prod",
		ASG:     "app",
		Want:    []string{"imds-unreachable"},
		build:   metadataOffInStack,
	},
	{
		Name:    "no-egress-route",
		About:   "The default route leads to a NAT gateway that was deleted",
		Cluster: "prod",
		ASG:     "app",
		Want:    []string{"no-egress-route"},
		build:   deletedNAT,
	},
	{
		Name:    "nacl-blocks",
		About:   "A network ACL denies HTTPS out of the nodes' subnets",
		Cluster: "prod",
		ASG:     "app",
		Want:    []string{"nacl-blocks"},
		build:   deniedByACL,
	},
	{
		Name:     "karpenter-security-group",
		About:    "An EC2NodeClass does not select the cluster security group",
		Cluster:  "prod",
		NodePool: "general",
		Want:     []string{"security-group-blocks"},
		build:    classWithoutClusterGroup,
	},
	{
		Name:      "instance-profile-changed",
		About:     "Automation gave one new instance a different instance profile",
		Cluster:   "prod",
		Nodegroup: "app",
		Want:      []string{"instance-profile-changed"},
		build:     swappedProfile,
	},
	{
		Name:    "template-already-fixed",
		About:   "The launch template has been fixed, but the instances still use the old version",
		Cluster: "prod",
		ASG:     "app",
		Want:    []string{"cluster-identity-mismatch"},
		build:   oldInstances,
	},
	{
		Name:      "policy-conditions",
		About:     "The nodes are healthy, though IAM's simulator denies actions that have conditions",
		Cluster:   "prod",
		Nodegroup: "app",
		build:     conditionalPolicies,
	},
	{
		Name:    "mixed-cluster",
		About:   "Managed, self-managed, Karpenter, Auto Mode and hybrid nodes are all healthy",
		Cluster: "prod",
		build:   mixedCluster,
	},
	{
		Name:      "healthy",
		About:     "Every node of a managed node group joined",
		Cluster:   "prod",
		Nodegroup: "app",
		build:     healthy,
	},
}
