package preflight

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

// policies holds the resources that give policies to roles.
type policies struct {
	*plan
	// given and taken are by role: those that will exist, and those that the plan changes or deletes.
	// Under nil are those whose role is not known.
	given, taken map[*instance][]*instance
}

var grantKinds = []string{
	"aws_iam_role_policy_attachment", "aws_iam_policy_attachment", "aws_iam_role_policy",
	"aws_iam_role_policy_attachments_exclusive",
}

func readPolicies(p *plan) *policies {
	read := &policies{p, map[*instance][]*instance{}, map[*instance][]*instance{}}
	for _, kind := range grantKinds {
		for _, r := range p.byKind[kind] {
			for _, role := range read.rolesOf(r) {
				read.given[role] = append(read.given[role], r)
			}
		}
		for _, r := range p.former[kind] {
			for _, role := range read.rolesOf(r) {
				read.taken[role] = append(read.taken[role], r)
			}
		}
	}
	return read
}

// rolesOf returns the plan's roles that a resource gives a policy to, with nil for one that is not known.
func (p *policies) rolesOf(r *instance) (roles []*instance) {
	const kind = "aws_iam_role"
	for _, attribute := range []string{"role", "role_name"} {
		if role := p.link(r, kind, attribute); role != nil || !r.at(attribute).known() {
			roles = append(roles, role)
		}
	}
	for _, name := range r.at("roles").texts() {
		if role := p.named(kind, name); role != nil {
			roles = append(roles, role)
		}
	}
	if !r.at("roles").known() {
		t := search{p.plan, kind, false}.from(r, "roles")
		if roles = append(roles, t.found...); t.lost || len(t.found) == 0 {
			roles = append(roles, nil)
		}
	}
	return roles
}

// rights is what a set of policies says.
type rights struct {
	statements []iamdoc.Statement
	// unread says that there is a policy whose statements are not known.
	unread bool
}

func (r *rights) addDocument(document value) {
	statements, err := iamdoc.Statements(document.text)
	r.statements = append(r.statements, statements...)
	r.unread = r.unread || err != nil
}

// addManaged adds the policy that an attribute of a resource names.
func (p *policies) addManaged(to *rights, from *instance, arn value, attribute string) {
	if actions, known := awsPolicies[awsname.LastPart(arn.text)]; known && strings.Contains(arn.text, ":iam::aws:policy/") {
		to.statements = append(to.statements, iamdoc.Statement{Effect: "Allow", Action: actions})
		return
	}
	policy := p.linkValue(from, arn, "aws_iam_policy", attribute)
	if policy == nil && arn.known() {
		// terraform-aws-eks spells out the ARN of a policy that it has yet to create.
		if named := p.named("aws_iam_policy", awsname.LastPart(arn.text)); named.isNew() {
			policy = named
		}
	}
	if policy == nil {
		to.unread = true
		return
	}
	to.addDocument(policy.at("policy"))
}

// rightsOf gathers the role's policies after the apply. An existing role's own attributes list all that
// it has now, whoever attached them.
func (p *policies) rightsOf(role *instance) rights {
	// State is not refreshed, so it lacks what was attached since.
	all := rights{unread: !role.isManaged() || p.isState || (role.created && len(p.given[nil]) > 0)}
	taken := map[string]bool{}
	for _, r := range p.taken[role] {
		taken[r.at("policy_arn").text+r.at("name").text] = true
		taken[r.at("policy_arn").text] = true
	}
	for _, arn := range role.at("managed_policy_arns").items {
		if arn.text == "" || !taken[arn.text] {
			p.addManaged(&all, role, arn, "managed_policy_arns")
		}
	}
	for _, inline := range role.at("inline_policy").items {
		if name := inline.at("name").text; inline.at("policy").set() && (name == "" || !taken[name]) {
			all.addDocument(inline.at("policy"))
		}
	}
	for _, attribute := range []string{"managed_policy_arns", "inline_policy"} {
		all.unread = all.unread || (role.at(attribute).unknown && !role.omits(attribute))
	}
	for _, r := range p.given[role] {
		switch r.kind {
		case "aws_iam_role_policy":
			all.addDocument(r.at("policy"))
		case "aws_iam_role_policy_attachments_exclusive":
			all.unread = all.unread || r.at("policy_arns").unknown
			for _, arn := range r.at("policy_arns").items {
				p.addManaged(&all, r, arn, "policy_arns")
			}
		default:
			p.addManaged(&all, r, r.at("policy_arn"), "policy_arn")
		}
	}
	return all
}

func (r rights) decide(action string) evidence.Decision {
	decision := evidence.ImplicitDeny
	if r.unread {
		decision = evidence.Undecided
	}
	mayDeny := false
	for _, statement := range r.statements {
		switch {
		case !statement.Covers(action):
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

// addPermissions decides each action that the node roles need, as IAM's simulator would.
func (b *builder) addPermissions(c *cluster) {
	for key, role := range c.roles {
		own := b.policies.rightsOf(role)
		var boundary rights
		if given := role.at("permissions_boundary"); given.set() {
			b.policies.addManaged(&boundary, role, given, "permissions_boundary")
		}
		decisions := map[string]evidence.Decision{}
		for _, action := range nodeActions {
			decisions[action] = own.decide(action)
			bounded := boundary.decide(action)
			isBarred := len(boundary.statements) > 0 && bounded != evidence.Allowed && bounded != evidence.Undecided
			if isBarred && decisions[action] == evidence.Allowed {
				decisions[action] = evidence.BoundaryDeny
			}
		}
		described := c.Cluster.Roles[key]
		described.Decisions = decisions
		c.Cluster.Roles[key] = described
		for _, r := range b.policies.taken[role] {
			if r.deleted {
				c.noteDeletion(key, r.address)
			}
		}
	}
}
