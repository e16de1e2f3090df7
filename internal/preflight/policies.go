package preflight

// This file works out what a node role will be allowed to do once a Terraform plan is applied.

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
)

// awsPolicies lists, of the actions that a node needs, those that AWS's managed policies allow. A
// policy that is not here may allow anything.
var awsPolicies = map[string][]string{
	"AmazonEKSWorkerNodePolicy":            evidence.NodeActions,
	"AmazonEKS_CNI_Policy":                 append([]string{"ec2:DescribeInstances"}, evidence.CNIActions...),
	"AmazonEC2ContainerRegistryPullOnly":   evidence.PullActions,
	"AmazonEC2ContainerRegistryReadOnly":   evidence.PullActions,
	"AmazonEC2ContainerRegistryPowerUser":  evidence.PullActions,
	"AmazonEC2ContainerRegistryFullAccess": evidence.PullActions,
	"AmazonEBSCSIDriverPolicy":             {"ec2:DescribeInstances"},
	"AmazonEKSWorkerNodeMinimalPolicy":     nil,
	"AmazonSSMManagedInstanceCore":         nil,
	"CloudWatchAgentServerPolicy":          nil,
	"AWSXrayWriteOnlyAccess":               nil,
	"AWSXRayDaemonWriteAccess":             nil,
	"AmazonS3ReadOnlyAccess":               nil,
}

var nodeActions = slices.Concat(
	evidence.NodeActions, evidence.PullActions, evidence.CNIActions, evidence.CNIIPv6Actions)

// policies holds the resources that attach policies to roles. Its maps are keyed by the role, and the nil key has
// those whose role is unknown.
type policies struct {
	*plan
	// attached holds those that will exist after the apply.
	attached map[*resource][]*resource
	// detached holds those that the plan changes or deletes, with their current values.
	detached map[*resource][]*resource
}

// grantKinds are the kinds of resource that give a policy to a role.
var grantKinds = []string{
	"aws_iam_role_policy_attachment", "aws_iam_policy_attachment", "aws_iam_role_policy",
	"aws_iam_role_policy_attachments_exclusive",
}

// readPolicies finds, for each role, the resources that attach a policy to it.
func readPolicies(p *plan) *policies {
	read := &policies{plan: p, attached: map[*resource][]*resource{}, detached: map[*resource][]*resource{}}
	for _, kind := range grantKinds {
		for _, res := range p.byKind[kind] {
			for _, role := range read.rolesOf(res) {
				read.attached[role] = append(read.attached[role], res)
			}
		}
		for _, res := range p.before[kind] {
			for _, role := range read.rolesOf(res) {
				read.detached[role] = append(read.detached[role], res)
			}
		}
	}
	return read
}

// rolesOf returns the plan's roles that a resource gives a policy to, with nil for one that is not known.
func (p *policies) rolesOf(res *resource) (roles []*resource) {
	const kind = "aws_iam_role"
	for _, attribute := range []string{"role", "role_name"} {
		if role := p.linkedResource(res, kind, attribute); role != nil || !res.at(attribute).isKnown() {
			roles = append(roles, role)
		}
	}
	for _, name := range res.at("roles").texts() {
		if role := p.byIdentifier(kind, name); role != nil {
			roles = append(roles, role)
		}
	}
	if !res.at("roles").isKnown() {
		traced := p.traceList(kind).from(res, "roles")
		roles = append(roles, traced.found...)
		if traced.incomplete || len(traced.found) == 0 {
			roles = append(roles, nil)
		}
	}
	return roles
}

// rights is the statements of a set of IAM policies.
type rights struct {
	statements []iamdoc.Statement
	// hasUnknownPolicy says that there is a policy whose statements are not known.
	hasUnknownPolicy bool
}

func (r *rights) addDocument(document value) {
	statements, err := iamdoc.Statements(document.text)
	r.statements = append(r.statements, statements...)
	r.hasUnknownPolicy = r.hasUnknownPolicy || err != nil
}

// addManaged adds the statements of a managed policy. arn is the value of an attribute of the resource from.
func (p *policies) addManaged(to *rights, from *resource, arn value, attribute string) {
	isManagedByAWS := strings.Contains(arn.text, ":iam::aws:policy/")
	if actions, known := awsPolicies[awsname.LastPart(arn.text)]; known && isManagedByAWS {
		to.statements = append(to.statements, iamdoc.Statement{Effect: "Allow", Action: actions})
		return
	}
	policy := p.linkedResourceIn(from, arn, "aws_iam_policy", attribute)
	if policy == nil && arn.isKnown() {
		// terraform-aws-eks spells out the ARN of a policy that it has yet to create.
		if planned := p.byIdentifier("aws_iam_policy", awsname.LastPart(arn.text)); planned.isNew() {
			policy = planned
		}
	}
	if policy == nil {
		to.hasUnknownPolicy = true
		return
	}
	to.addDocument(policy.at("policy"))
}

// rightsOf collects the role's policies as they will be after the apply. The attributes of an existing role list
// all its current policies, whoever attached them.
func (p *policies) rightsOf(role *resource) rights {
	// State is not refreshed, so it may miss a policy that was attached later.
	mayGetUntracedPolicy := role.created && len(p.attached[nil]) > 0 // nil stands for an unknown role
	all := rights{hasUnknownPolicy: !role.isManaged() || p.isState || mayGetUntracedPolicy}
	// taken has the ARNs of the managed policies, and the names of the inline ones, that the plan changes or removes.
	taken := map[string]bool{}
	for _, res := range p.detached[role] {
		taken[res.at("policy_arn").text+res.at("name").text] = true
		taken[res.at("policy_arn").text] = true
	}
	for _, arn := range role.at("managed_policy_arns").items {
		if arn.text == "" || !taken[arn.text] {
			p.addManaged(&all, role, arn, "managed_policy_arns")
		}
	}
	for _, inline := range role.at("inline_policy").items {
		if name := inline.at("name").text; inline.at("policy").isSet() && (name == "" || !taken[name]) {
			all.addDocument(inline.at("policy"))
		}
	}
	for _, attribute := range []string{"managed_policy_arns", "inline_policy"} {
		all.hasUnknownPolicy = all.hasUnknownPolicy || role.isSetToUnknown(attribute)
	}
	for _, res := range p.attached[role] {
		switch res.kind {
		case "aws_iam_role_policy":
			all.addDocument(res.at("policy"))
		case "aws_iam_role_policy_attachments_exclusive":
			all.hasUnknownPolicy = all.hasUnknownPolicy || res.at("policy_arns").unknown
			for _, arn := range res.at("policy_arns").items {
				p.addManaged(&all, res, arn, "policy_arns")
			}
		default:
			p.addManaged(&all, res, res.at("policy_arn"), "policy_arn")
		}
	}
	return all
}

// decide returns what IAM would decide for an action. The result is Undecided if an unknown policy may allow the
// action, or if a deny with conditions may block what is allowed.
func (r rights) decide(action string) evidence.Decision {
	decision := evidence.ImplicitDeny
	if r.hasUnknownPolicy {
		decision = evidence.Undecided
	}
	mayDeny := false
	for _, statement := range r.statements {
		switch {
		case !statement.Covers(action):
			continue
		case statement.Allows():
			decision = evidence.Allowed
		case statement.IsOutright():
			return evidence.ExplicitDeny
		default:
			mayDeny = true
		}
	}
	if mayDeny && decision == evidence.Allowed {
		return evidence.Undecided
	}
	return decision
}

// addDecisions decides each action that the cluster's node roles need, as IAM's policy simulator would.
func (p *policies) addDecisions(cluster *plannedCluster) {
	for key, role := range cluster.nodeRoles {
		granted := p.rightsOf(role)
		var boundary rights
		if arn := role.at("permissions_boundary"); arn.isSet() {
			p.addManaged(&boundary, role, arn, "permissions_boundary")
		}
		decisions := map[string]evidence.Decision{}
		for _, action := range nodeActions {
			decisions[action] = granted.decide(action)
			byBoundary := boundary.decide(action)
			boundaryMayAllow := byBoundary == evidence.Allowed || byBoundary == evidence.Undecided
			if decisions[action] == evidence.Allowed && len(boundary.statements) > 0 && !boundaryMayAllow {
				decisions[action] = evidence.BoundaryDeny
			}
		}
		described := cluster.Cluster.Roles[key]
		described.Decisions = decisions
		cluster.Cluster.Roles[key] = described
		for _, res := range p.detached[role] {
			if res.deleted {
				cluster.noteDeletion(key, res.address)
			}
		}
	}
}
