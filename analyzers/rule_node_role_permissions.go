package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/logs"
)

// aboutTags matches EC2's calls on tags. The CNI goes on if it is not allowed to make them.
var aboutTags = regexp.MustCompile(`(?:Create|Delete|Describe)Tags`)

var _ = register(rule{
	id:    "node-role-permissions",
	stage: stageAuth,
	title: "The node has no role, EC2 is not allowed to assume it, or the role is missing a permission",
	explain: "A node needs ec2:DescribeInstances to learn its name, eks:DescribeCluster where bootstrap is not given " +
		"the endpoint, ECR's pull actions if a system image is there, and the CNI's EC2 actions if aws-node runs on " +
		"it with no role of its own. An IPv6 cluster needs ec2:AssignIpv6Addresses, which AmazonEKS_CNI_Policy does " +
		"not include. These are checked with IAM's policy simulator, so custom policies count. Unless a log confirms " +
		"it, a denial by a service control policy is a warning, and one that rests on a condition is not reported.",
	fix: "Attach AmazonEKSWorkerNodePolicy and AmazonEC2ContainerRegistryPullOnly to the role, " +
		"and let ec2.amazonaws.com assume it.",
	cloudTrail: func(p *pass) evidence.Lookup { return blameRole(p, p.launch.role) },
	links:      []string{userGuide("create-node-role")},
	symptoms: []string{
		"node-unauthorized", "image-pull-failed", "cni-not-ready", "userdata-aborted", "bootstrap-failed",
		"kubelet-start-failed", "aws-api-unreachable",
	},
	check: checkNodeRole,
	signatures: []signature{
		{
			loggedBy: logs.Bootstrap | logs.Kubelet,
			kinds:    errkind.Denied,
			match: regexp.MustCompile(`Describe(?:Instances|Cluster)|listing AWS instances|` +
				`describing (?:instance|cluster)`),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example: "User: arn:aws:sts::111122223333:assumed-role/a/i-1 is not authorized to perform: " +
				"ec2:DescribeInstances",
			checkedIn: fromIAMDenial,
			fault: fault{
				summary:    "The node role is not allowed to call ${action}, so bootstrap cannot finish.",
				fixByCause: true,
				recovery:   needsReplacing,
			},
		},
		{
			loggedBy: logs.Script | logs.Kubelet | logs.Runtime,
			kinds:    errkind.Denied,
			match: regexp.MustCompile(`GetAuthorizationToken|` +
				`ecr:(?:BatchGetImage|GetDownloadUrlForLayer|BatchCheckLayerAvailability)`),
			example: "User: arn:aws:sts::111122223333:assumed-role/a/i-1 is not authorized to perform: " +
				"ecr:GetAuthorizationToken",
			checkedIn: fromIAMDenial,
			fault: fault{
				effect:     blocksReady,
				summary:    "The node role is not allowed to call ${action}, so the node gets no system images.",
				fixByCause: true,
			},
		},
		{
			loggedBy:  logs.Plugin,
			kinds:     errkind.Denied,
			unless:    aboutTags,
			clearedBy: logs.PluginStarted,
			example: "User: arn:aws:sts::111122223333:assumed-role/a/i-1 is not authorized to perform: " +
				"ec2:DescribeNetworkInterfaces",
			checkedIn: fromIAMDenial,
			fault: fault{
				effect:     blocksReady,
				summary:    "The CNI is not allowed to call ${action}, so it cannot give pods addresses.",
				fix:        "Attach AmazonEKS_CNI_Policy to the role that aws-node uses.",
				fixByCause: true,
			},
		},
		{
			loggedBy:  logs.Plugin,
			contains:  "due to missing permissions",
			match:     regexp.MustCompile(`failed to call (\w+:\w+) due to`),
			unless:    aboutTags,
			clearedBy: logs.PluginStarted,
			example: "Unauthorized operation: failed to call ec2:DescribeNetworkInterfaces due to missing " +
				"permissions.",
			checkedIn: fromCNIEvents,
			fault: fault{
				effect:  blocksReady,
				summary: "The CNI is not allowed to call ${1}, so it cannot give pods addresses.",
				fix:     "Attach AmazonEKS_CNI_Policy to the role that aws-node uses.",
			},
		},
		{
			loggedBy:  logs.Bootstrap | logs.Kubelet,
			kinds:     errkind.NoCredentials,
			match:     regexp.MustCompile(`no EC2 (?:IMDS|instance) role found|NoCredentialProviders`),
			example:   "failed to refresh cached credentials, no EC2 IMDS role found",
			checkedIn: fromSDKRole,
			fault: fault{
				summary:  "The instance has no IAM role, so it cannot authenticate.",
				fix:      profileFix,
				recovery: needsReplacing,
			},
		},
	},
})

// checkNodeRole checks that the node has a role, that EC2 can assume it, and that it allows what the bootstrap,
// the image pulls and the CNI call.
func checkNodeRole(p *pass) {
	hasUsualRole := p.group.Kind != evidence.AutoMode && p.group.Kind != evidence.Hybrid
	if !hasUsualRole || p.group.Status == evidence.StatusDeleted {
		return
	}
	if f, isMissing := missingRole(p); isMissing {
		p.report(f)
		return
	}
	name := awsname.LastPart(p.launch.role)
	role := p.cluster.Roles[p.launch.role]
	if role.Decisions == nil {
		p.skipWithout("a simulation of the node role's policies") // the trust policy can still be checked
	}
	if services, isKnown := role.TrustedServices.Get(); isKnown && !trusts(services, ec2Principals...) {
		cited := citeList("trust policy of "+name, "Principal.Service", services)
		p.report(fault{
			summary:  "EC2 is not allowed to assume the role " + name + ", so the nodes have no credentials.",
			evidence: []Evidence{cited.withNote("it does not include ec2.amazonaws.com")},
			fix: "Add a statement to the role's trust policy that lets the service ec2.amazonaws.com call " +
				"sts:AssumeRole.",
			recovery: needsReplacing,
		})
	}
	requireActions(p, neededActions{
		actions:     bootstrapActions(p),
		grant:       attaching("AmazonEKSWorkerNodePolicy"),
		consequence: "bootstrap cannot finish",
		recovery:    needsReplacing,
	})
	if needsECR(p) {
		requireActions(p, neededActions{
			actions:     evidence.PullActions,
			grant:       attaching("AmazonEC2ContainerRegistryPullOnly"),
			consequence: "the nodes get no system images and stay NotReady",
			effect:      blocksReady,
		})
	}
	cniHasOwnRole, isKnown := p.cluster.Kubernetes.CNIOwnRole.Get()
	cniUsesNodeRole := isKnown && !cniHasOwnRole && !p.cluster.Addons["vpc-cni"].OwnRole
	if cniUsesNodeRole && runsDaemonSet(p, vpcCNI) {
		requireActions(p, neededActions{
			actions:     evidence.CNIActionsOf(p.cluster),
			grant:       grantToCNI,
			consequence: "the CNI cannot start and the nodes stay NotReady",
			effect:      blocksReady,
		})
	}
}

// bootstrapActions lists the IAM actions that this node's bootstrap calls.
func bootstrapActions(p *pass) []string {
	return lists.Keep(evidence.NodeActions, func(action string) bool {
		switch action {
		case "eks:DescribeCluster":
			_, isNeeded := needsDestination(p, "eks")
			return isNeeded
		case "ec2:DescribeInstances":
			return !isNamedByInstanceID(p)
		}
		return true
	})
}

// attaching makes the fix that attaches one of AWS's managed policies to the node role.
func attaching(policy string) func(*pass) grant {
	return func(p *pass) grant {
		return grant{"Attach " + policy + " to the role.", attachPolicy(p, awsname.LastPart(p.launch.role), policy)}
	}
}

// grantToCNI is the fix that gives the node role the CNI's permissions.
func grantToCNI(p *pass) grant {
	if !p.cluster.IsIPv6() {
		return attaching("AmazonEKS_CNI_Policy")(p)
	}
	policy := `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Resource":"*","Action":[` +
		`"ec2:AssignIpv6Addresses","ec2:DescribeInstances","ec2:DescribeInstanceTypes",` +
		`"ec2:DescribeNetworkInterfaces","ec2:DescribeSecurityGroups","ec2:DescribeSubnets","ec2:DescribeTags"]},` +
		`{"Effect":"Allow","Action":"ec2:CreateTags","Resource":"` + arnIn(p.cluster, "ec2:*:*:network-interface/*") +
		`"}]}`
	return grant{
		fix: "Give the role the CNI's IPv6 policy. AWS's managed policy for the CNI covers only IPv4.",
		command: awsCommand(p, "iam", "put-role-policy", "--role-name", awsname.LastPart(p.launch.role),
			"--policy-name", "AmazonEKS_CNI_IPv6_Policy", "--policy-document", policy),
	}
}

// missingRole returns the fault of a node that has no role at all, if that is so.
func missingRole(p *pass) (fault, bool) {
	f := fault{fix: profileFix, recovery: needsReplacing}
	name, isStated := p.launch.profile.Get()
	profile, wasRead := p.cluster.Profiles[name]
	getsProfileElsewhere := p.group.Kind.IsManaged() || p.group.Kind.IsKarpenter()
	switch {
	case isStated && name == "" && !getsProfileElsewhere:
		f.summary = "The nodes have no instance profile, so they cannot authenticate."
		f.evidence = []Evidence{citeField(p.launch.source, "IamInstanceProfile", "none")}
	case wasRead && !profile.Gone && profile.Role == "":
		f.summary = "The instance profile " + name + " holds no role, so the nodes cannot authenticate."
		f.evidence = []Evidence{citeField("instance profile "+name, "Roles", "[]")}
		f.fix = "Add the node role to the instance profile."
	case p.cluster.Roles[p.launch.role].Gone:
		f.summary = "The node role " + awsname.LastPart(p.launch.role) + " no longer exists."
		f.evidence = []Evidence{citeField("iam:GetRole", p.launch.role, "NoSuchEntity")}
		f.fix = "Create the role again with its policies, put it in the instance profile, " +
			"and recreate its access entry."
	default:
		return fault{}, false
	}
	return f, true
}
