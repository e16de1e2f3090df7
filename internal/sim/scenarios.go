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
		About:     "A Terraform heredoc's newline cuts the bootstrap.sh call in two",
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
		About:     "A custom Windows AMI's role got an EC2_LINUX access entry",
		Cluster:   "prod",
		Nodegroup: "win",
		Want:      []string{"access-entry-wrong-type"},
		build:     wrongEntryType,
	},
	{
		Name:      "bootstrap-missing",
		About:     "A custom AMI gets no bootstrap from EKS, and its user data has none",
		Cluster:   "prod",
		Nodegroup: "win",
		Want:      []string{"bootstrap-missing"},
		build:     func(w *World) { missingBootstrap(w) },
	},
	{
		Name:      "two-faults",
		About:     "No bootstrap now, and the wrong access entry waiting behind it",
		Cluster:   "prod",
		Nodegroup: "win",
		Want:      []string{"bootstrap-missing", "access-entry-wrong-type"},
		build:     twoFaults,
	},
	{
		Name:    "bootstrap-unexpanded",
		About:   "Single quotes keep PowerShell from expanding $(...) in kubelet's flags",
		Cluster: "prod",
		ASG:     "win",
		Want:    []string{"bootstrap-unexpanded"},
		build:   unexpandedFlags,
	},
	{
		Name:      "kubelet-taint-invalid",
		About:     "Two taints have one key and one effect",
		Cluster:   "prod",
		Nodegroup: "batch",
		Want:      []string{"kubelet-taint-invalid"},
		build:     doubledTaint,
	},
	{
		Name:    "cluster-dns-mismatch",
		About:   "The cluster has its own service range, and the node guesses the default DNS address",
		Cluster: "prod",
		ASG:     "app",
		Want:    []string{"cluster-dns-mismatch"},
		build:   wrongDNS,
	},
	{
		Name:    "bootstrap-argument-invalid",
		About:   "A flag of bootstrap.sh is given to the Windows script",
		Cluster: "prod",
		ASG:     "win",
		Want:    []string{"bootstrap-argument-invalid"},
		build:   linuxFlagOnWindows,
	},
	{
		Name:      "security-group-blocks",
		About:     "The template's security group replaces the cluster's, and the API server does not admit it",
		Cluster:   "prod",
		Nodegroup: "app",
		Want:      []string{"security-group-blocks"},
		build:     blockedBySecurityGroup,
	},
	{
		Name:      "transit-no-return-route",
		About:     "A transit gateway leads the nodes' calls out, and has no route for the replies",
		Cluster:   "prod",
		Nodegroup: "app",
		Want:      []string{"no-egress-route"},
		build:     noReturnRoute,
	},
	{
		Name:      "launch-kms-key",
		About:     "Auto Scaling is not allowed to use the volume's key, so no instance ever runs",
		Cluster:   "prod",
		Nodegroup: "app",
		Want:      []string{"launch-kms-key"},
		build:     func(w *World) { unusableKMSKey(w) },
	},
	{
		Name:    "node-role-permissions",
		About:   "Nodes register, but their role is not allowed to pull the CNI's image",
		Cluster: "prod",
		ASG:     "app",
		Want:    []string{"node-role-permissions"},
		build:   noPullPermission,
	},
	{
		Name:     "karpenter",
		About:    "A NodePool's role has no access entry, so its NodeClaims never register",
		Cluster:  "prod",
		NodePool: "general",
		Want:     []string{"access-entry-missing"},
		build:    karpenterWithoutEntry,
	},
	{
		Name:      "failed-update",
		About:     "A new template version broke the join, and EKS rolled the update back",
		Cluster:   "prod",
		Nodegroup: "app",
		Want:      []string{"userdata-aborted"},
		build:     rolledBackUpdate,
	},
	{
		Name:      "deleted-group",
		About:     "The group is already deleted, and only its instances' consoles remain",
		Cluster:   "prod",
		Nodegroup: "app",
		Want:      []string{"userdata-wrong-os"},
		build:     deletedGroup,
	},
	{
		Name:     "auto-mode",
		About:    "An Auto Mode NodePool's role has an entry of the wrong type",
		Cluster:  "prod",
		NodePool: "general-purpose",
		Want:     []string{"access-entry-wrong-type"},
		build:    autoModeWrongEntry,
	},
	{
		Name:    "launch-suspended",
		About:   "Someone suspended the group's Launch process, and never resumed it",
		Cluster: "prod",
		ASG:     "app",
		Want:    []string{"launch-capacity"},
		build:   suspendedLaunch,
	},
	{
		Name:    "imds-unreachable",
		About:   "The template turns instance metadata off",
		Cluster: "prod",
		ASG:     "app",
		Want:    []string{"imds-unreachable"},
		build:   func(w *World) { metadataOff(w, nil) },
	},
	{
		Name:    "stack-owns-template",
		About:   "The same, in a group that a CloudFormation stack owns",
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
		About:     "Automation gave one new instance a profile of its own",
		Cluster:   "prod",
		Nodegroup: "app",
		Want:      []string{"instance-profile-changed"},
		build:     swappedProfile,
	},
	{
		Name:    "template-already-fixed",
		About:   "The template is right now, and the instances still run the version before",
		Cluster: "prod",
		ASG:     "app",
		Want:    []string{"cluster-identity-mismatch"},
		build:   oldInstances,
	},
	{
		Name:      "policy-conditions",
		About:     "IAM's simulator denies what conditions really allow, and the nodes are well",
		Cluster:   "prod",
		Nodegroup: "app",
		build:     conditionalPolicies,
	},
	{
		Name:    "mixed-cluster",
		About:   "Managed, self-managed, Karpenter, Auto Mode and hybrid nodes, all well",
		Cluster: "prod",
		build:   mixedCluster,
	},
	{
		Name:      "healthy",
		About:     "Every node of a managed group joined",
		Cluster:   "prod",
		Nodegroup: "app",
		build:     healthy,
	},
}
