package analyzers

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "node-role-permissions",
	stage: stageAuth,
	title: "The node has no role, EC2 is not allowed to assume it, or it lacks a needed action",
	explain: "A node needs ec2:DescribeInstances to learn its name, eks:DescribeCluster where bootstrap is not given the endpoint, " +
		"ECR's pull actions if a system image is there, and the CNI's EC2 actions if aws-node runs on it with no " +
		"role of its own. An IPv6 cluster needs ec2:AssignIpv6Addresses, which AmazonEKS_CNI_Policy lacks. These " +
		"are checked with IAM's policy simulator, so custom policies count. Unless a log confirms it, a denial by " +
		"a service control policy is a warning, and one that rests on a condition is not reported.",
	fix:      "Attach AmazonEKSWorkerNodePolicy and AmazonEC2ContainerRegistryPullOnly to the role, and let ec2.amazonaws.com assume it.",
	blames:   func(p *pass) evidence.Lookup { return blameRole(p, p.launch.role) },
	links:    []string{userGuide("create-node-role")},
	symptoms: []string{"node-unauthorized", "image-pull-failed", "cni-not-ready", "userdata-aborted", "bootstrap-failed", "kubelet-start-failed", "aws-api-unreachable"},
	check:    checkNodeRole,
	signatures: []signature{
		{
			speaker:   logs.Bootstrap | logs.Kubelet,
			kinds:     errkind.Denied,
			match:     regexp.MustCompile(`Describe(?:Instances|Cluster)|listing AWS instances|describing (?:instance|cluster)`),
			firstBoot: true,
			clearedBy: logs.Bootstrapped,
			example:   "User: arn:aws:sts::111122223333:assumed-role/a/i-1 is not authorized to perform: ec2:DescribeInstances",
			origin:    fromIAMDenial,
			fault: fault{
				summary:    "The node's role is not allowed to call ${action}, so bootstrap cannot finish.",
				fixByCause: true,
				recovery:   needsReplacing,
			},
		},
		{
			speaker: logs.Script | logs.Kubelet | logs.Runtime,
			kinds:   errkind.Denied,
			match:   regexp.MustCompile(`GetAuthorizationToken|ecr:(?:BatchGetImage|GetDownloadUrlForLayer|BatchCheckLayerAvailability)`),
			example: "User: arn:aws:sts::111122223333:assumed-role/a/i-1 is not authorized to perform: ecr:GetAuthorizationToken",
			origin:  fromIAMDenial,
			fault: fault{
				effect:     blocksReady,
				summary:    "The node's role is not allowed to call ${action}, so the node gets no system images.",
				fixByCause: true,
			},
		},
		{
			speaker:   logs.Plugin,
			kinds:     errkind.Denied,
			unless:    regexp.MustCompile(`Tags`),
			clearedBy: logs.PluginStarted,
			example:   "User: arn:aws:sts::111122223333:assumed-role/a/i-1 is not authorized to perform: ec2:DescribeNetworkInterfaces",
			origin:    fromIAMDenial,
			fault: fault{
				effect:     blocksReady,
				summary:    "The CNI is not allowed to call ${action}, so it cannot give pods addresses.",
				fix:        "Attach AmazonEKS_CNI_Policy to the role that aws-node uses.",
				fixByCause: true,
			},
		},
		{
			speaker:   logs.Plugin,
			contains:  "due to missing permissions",
			match:     regexp.MustCompile(`failed to call (\w+:\w+) due to`),
			unless:    regexp.MustCompile(`Tags`),
			clearedBy: logs.PluginStarted,
			example:   "Unauthorized operation: failed to call ec2:DescribeNetworkInterfaces due to missing permissions.",
			origin:    fromCNIEvents,
			fault: fault{
				effect:  blocksReady,
				summary: "The CNI is not allowed to call ${1}, so it cannot give pods addresses.",
				fix:     "Attach AmazonEKS_CNI_Policy to the role that aws-node uses.",
			},
		},
		{
			speaker: logs.Bootstrap | logs.Kubelet,
			kinds:   errkind.NoCredentials,
			match:   regexp.MustCompile(`no EC2 (?:IMDS|instance) role found|NoCredentialProviders`),
			example: "failed to refresh cached credentials, no EC2 IMDS role found",
			origin:  fromSDKRole,
			fault: fault{
				summary:  "The instance has no IAM role, so it cannot authenticate.",
				fix:      profileFix,
				recovery: needsReplacing,
			},
		},
	},
})

func checkNodeRole(p *pass) {
	if p.group.Kind == evidence.AutoMode || p.group.Kind == evidence.Hybrid || p.group.Status == evidence.StatusDeleted || lacksRole(p) {
		return
	}
	role, read := p.cluster.Roles[p.launch.role]
	if !read || role.Decisions == nil {
		p.skip("a simulation of the node role's policies")
	}
	if services, known := role.TrustedServices.Get(); known && !trusts(services, ec2Principals...) {
		p.report(fault{
			summary:  "EC2 is not allowed to assume the role " + nameOf(p.launch.role) + ", so the nodes have no credentials.",
			evidence: []Evidence{field("trust policy of "+nameOf(p.launch.role), "Principal.Service", "["+strings.Join(services, ", ")+"]").noted("it does not include ec2.amazonaws.com")},
			fix:      "Add a statement to the role's trust policy that lets the service ec2.amazonaws.com call sts:AssumeRole.", recovery: needsReplacing,
		})
	}
	bootstrap := slices.DeleteFunc(slices.Clone(evidence.NodeActions), func(action string) bool {
		_, needed := p.needs("eks")
		return (action == "eks:DescribeCluster" && !needed) || (action == "ec2:DescribeInstances" && p.namedByID())
	})
	requireActions(p, bootstrap, attaching(p, "AmazonEKSWorkerNodePolicy"),
		fault{summary: "bootstrap cannot finish", recovery: needsReplacing})
	if needsECR(p) {
		requireActions(p, evidence.PullActions, attaching(p, "AmazonEC2ContainerRegistryPullOnly"),
			fault{effect: blocksReady, summary: "the nodes get no system images and stay NotReady"})
	}
	own, known := p.cluster.Kubernetes.CNIOwnRole.Get()
	usesNodeRole := known && !own && !p.cluster.Addons["vpc-cni"].OwnRole
	if usesNodeRole && runsDaemonSet(p, vpcCNI) {
		requireActions(p, evidence.CNIActionsOf(p.cluster), grantToCNI(p),
			fault{effect: blocksReady, summary: "the CNI cannot start and the nodes stay NotReady"})
	}
}

// grant is how a role gets actions that no policy gives it.
type grant struct{ fix, command string }

func attaching(p *pass, policy string) grant {
	return grant{"Attach " + policy + " to the role.", attachPolicy(p, nameOf(p.launch.role), policy)}
}

func grantToCNI(p *pass) grant {
	if !p.cluster.IsIPv6() {
		return attaching(p, "AmazonEKS_CNI_Policy")
	}
	policy := `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Resource":"*","Action":[` +
		`"ec2:AssignIpv6Addresses","ec2:DescribeInstances","ec2:DescribeInstanceTypes",` +
		`"ec2:DescribeNetworkInterfaces","ec2:DescribeSecurityGroups","ec2:DescribeSubnets","ec2:DescribeTags"]},` +
		`{"Effect":"Allow","Action":"ec2:CreateTags","Resource":"` + p.arn("ec2:*:*:network-interface/*") + `"}]}`
	return grant{
		fix: "Give the role the CNI's IPv6 policy. AWS's managed policy for the CNI covers only IPv4.",
		command: p.aws("iam", "put-role-policy", "--role-name", nameOf(p.launch.role),
			"--policy-name", "AmazonEKS_CNI_IPv6_Policy", "--policy-document", policy),
	}
}

// ec2Principals are EC2's names in a trust policy. Some partitions have one of their own.
var ec2Principals = awsname.Principals("ec2")

// trusts says whether a role's trusted services take in any of the principals.
func trusts(services []string, principals ...string) bool {
	return slices.ContainsFunc(services, func(service string) bool { return service == "*" || slices.Contains(principals, service) })
}

// lacksRole reports a node that has no role at all.
func lacksRole(p *pass) bool {
	f := fault{fix: profileFix, recovery: needsReplacing}
	name, stated := p.launch.profile.Get()
	profile, read := p.cluster.Profiles[name]
	switch {
	case stated && name == "" && !p.group.Kind.IsManaged() && !p.group.Kind.IsKarpenter():
		f.summary = "The nodes have no instance profile, so they cannot authenticate."
		f.evidence = []Evidence{field(p.launch.source, "IamInstanceProfile", "none")}
	case read && !profile.Gone && profile.Role == "":
		f.summary = "The instance profile " + name + " holds no role, so the nodes cannot authenticate."
		f.evidence = []Evidence{field("instance profile "+name, "Roles", "[]")}
		f.fix = "Add the node role to the instance profile."
	case p.cluster.Roles[p.launch.role].Gone:
		f.summary = "The node role " + nameOf(p.launch.role) + " no longer exists."
		f.evidence = []Evidence{field("iam:GetRole", p.launch.role, "NoSuchEntity")}
		f.fix = "Create the role again with its policies, put it in the instance profile, and recreate its access entry."
	default:
		return false
	}
	p.report(f)
	return true
}

// decisiveActions take no resource, or only an interface whose ID no policy can know beforehand.
// So the simulator's word on them holds for every call.
var decisiveActions = []string{
	"ec2:DescribeInstances", "ecr:GetAuthorizationToken", "ec2:DescribeNetworkInterfaces", "ec2:AssignIpv6Addresses",
}

// reportOrganizationDenial warns of the actions that a service control policy denies to a role. The
// fault's summary is the consequence.
func reportOrganizationDenial(p *pass, role string, actions []string, f fault) {
	denied := slices.DeleteFunc(slices.Clone(actions), func(action string) bool {
		return p.cluster.Roles[role].Decisions[action] != evidence.OrganizationDeny
	})
	if len(denied) == 0 {
		return
	}
	for _, action := range denied {
		cited := field("policy simulation of "+nameOf(role), action, "AllowedByOrganizations=false")
		f.evidence = append(f.evidence, cited)
	}
	f.confidence = possible
	f.summary = "IAM's simulator says that a service control policy denies " + list(denied) + " to the role " +
		nameOf(role) + ". If it does, " + f.summary + "."
	f.detail = "the simulator can be wrong about a policy that has conditions"
	f.fix = "Look in CloudTrail for denied calls of the role. If there are any, ask the owner of your AWS " +
		"Organization to allow " + list(denied) + " in the service control policy. " +
		"The role's own policies cannot override it."
	p.report(f)
}

// requireActions reports the denied actions. The fault's summary is the consequence.
func requireActions(p *pass, actions []string, missing grant, f fault) {
	reportOrganizationDenial(p, p.launch.role, actions, f)
	name := nameOf(p.launch.role)
	source := "policy simulation of " + name
	if p.cluster.Planned != nil {
		source = "policies of " + name
	}
	if isUndecided(p, actions) {
		p.skip("some of the node role's policies")
	}
	var denied, overridden []string
	for _, action := range actions {
		decision := p.cluster.Roles[p.launch.role].Decisions[action]
		if !isDenial(decision) {
			continue
		}
		denied = append(denied, action)
		f.evidence = append(f.evidence, field(source, action, string(decision)))
		if decision != evidence.ImplicitDeny {
			overridden = append(overridden, action)
		}
	}
	if denied == nil {
		return
	}
	// A policy that names its resources fails a simulation on "*", and works.
	if !slices.ContainsFunc(denied, func(action string) bool { return slices.Contains(decisiveActions, action) }) {
		if p.isNext() && len(p.healthyPeers) > 0 {
			return
		}
		if p.isNext() || !p.instance.Node.Known {
			f.confidence = possible
		}
	}
	f.summary = "The role " + name + " is not allowed to call " + list(denied) + ", so " + f.summary + "."
	var steps []string
	if len(overridden) > 0 {
		steps = append(steps, liftDenial(p, p.launch.role, overridden[0], overridden[1:]...))
	}
	if len(overridden) < len(denied) {
		steps = append(steps, missing.fix)
		f.commands = []string{missing.command}
	}
	f.fix = strings.Join(steps, " ")
	p.report(f)
}

func isDenial(decision evidence.Decision) bool {
	return decision == evidence.ImplicitDeny || decision == evidence.ExplicitDeny || decision == evidence.BoundaryDeny
}

func attachPolicy(p *pass, role, policy string) string {
	return p.aws("iam", "attach-role-policy", "--role-name", role, "--policy-arn", p.arn("iam::aws:policy/"+policy))
}

// blameRole names the changes that fit the way in which the role fails.
func blameRole(p *pass, arn string) evidence.Lookup {
	name := nameOf(arn)
	role := p.cluster.Roles[arn]
	decisions := slices.Collect(maps.Values(role.Decisions))
	services, known := role.TrustedServices.Get()
	switch {
	case role.Gone:
		return byAction(name, "iam:DeleteRole")
	case arn == "":
		return byAction(p.launch.profile.Value, "iam:RemoveRoleFromInstanceProfile")
	case known && arn == p.launch.role && !trusts(services, ec2Principals...):
		return byAction(name, "iam:UpdateAssumeRolePolicy")
	case slices.Contains(decisions, evidence.BoundaryDeny):
		return byAction(name, "iam:PutRolePermissionsBoundary")
	case slices.Contains(decisions, evidence.ExplicitDeny):
		return byAction(name, "iam:PutRolePolicy", "iam:AttachRolePolicy")
	case slices.Contains(decisions, evidence.ImplicitDeny):
		return byAction(name, "iam:DetachRolePolicy", "iam:DeleteRolePolicy")
	}
	return evidence.Lookup{}
}
