package analyzers

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file reports the IAM actions that a role needs and is denied, with the fix that fits the kind of
// denial.

// neededActions are IAM actions that a role must be allowed, with what happens if it is not.
type neededActions struct {
	actions []string
	// grant makes the fix, if no policy allows them.
	grant func(*pass) grant
	// consequence ends the sentence "The role is not allowed to call …, so …".
	consequence string
	effect      effect
	recovery    recovery
}

// requireActions reports those of the actions that the node role is denied. It goes by the decisions of
// IAM's policy simulator or, in a Terraform plan, by the role's policies.
func requireActions(p *pass, needed neededActions) {
	arn := p.launch.role
	reportOrganizationDenial(p, arn, needed)
	if isUndecided(p, needed.actions) {
		p.skipWithout("some of the node role's policies")
	}
	decisions := p.cluster.Roles[arn].Decisions
	denied := lists.Keep(needed.actions, func(action string) bool { return isDenial(decisions[action]) })
	if denied == nil {
		return
	}
	name := awsname.LastPart(arn)
	f := fault{
		effect:   needed.effect,
		recovery: needed.recovery,
		summary: "The role " + name + " is not allowed to call " + joinWords(denied) + ", so " + needed.consequence +
			".",
	}
	// The simulator asks about all resources at once. A policy that names its resources fails that, and still works.
	isDecisive := func(action string) bool { return slices.Contains(decisiveActions, action) }
	if !slices.ContainsFunc(denied, isDecisive) {
		if p.isNextLaunch() && len(p.healthyPeers) > 0 {
			return
		}
		if p.isNextLaunch() || !p.instance.Node.Known {
			f.confidence = possible
		}
	}
	source := "policy simulation of " + name
	if p.cluster.TerraformPlan != nil {
		source = "policies of " + name
	}
	for _, action := range denied {
		f.evidence = append(f.evidence, citeField(source, action, string(decisions[action])))
	}
	// A further policy helps only the actions that nothing forbids.
	forbidden := lists.Keep(denied, func(action string) bool { return decisions[action] != evidence.ImplicitDeny })
	var fixes []string
	if len(forbidden) > 0 {
		fixes = append(fixes, liftDenial(p.cluster, arn, forbidden))
	}
	if len(forbidden) < len(denied) {
		granted := needed.grant(p)
		fixes = append(fixes, granted.fix)
		f.commands = []string{granted.command}
	}
	f.fix = strings.Join(fixes, " ")
	p.report(f)
}

// reportOrganizationDenial warns of those of the actions that a service control policy denies to a role.
func reportOrganizationDenial(p *pass, arn string, needed neededActions) {
	denied := lists.Keep(needed.actions, func(action string) bool {
		return p.cluster.Roles[arn].Decisions[action] == evidence.OrganizationDeny
	})
	if len(denied) == 0 {
		return
	}
	name := awsname.LastPart(arn)
	actions := joinWords(denied)
	f := fault{
		confidence: possible,
		effect:     needed.effect,
		recovery:   needed.recovery,
		summary: "IAM's simulator says that a service control policy denies " + actions + " to the role " + name +
			". If it does, " + needed.consequence + ".",
		detail: "the simulator can be wrong about a policy that has conditions",
		fix: "Look in CloudTrail for denied calls of the role. If there are any, " +
			"ask the owner of your AWS Organization to allow " + actions + " in the service control policy. " +
			"The role's own policies cannot override it.",
	}
	for _, action := range denied {
		f.evidence = append(f.evidence, citeField("policy simulation of "+name, action, "AllowedByOrganizations=false"))
	}
	p.report(f)
}

// grant is the fix that gives a role some actions, with its command.
type grant struct{ fix, command string }

// decisiveActions are those for which the policy simulator's answer holds for every real call. They take no
// resource, or only a network interface, whose ID no policy can know beforehand.
var decisiveActions = []string{
	"ec2:DescribeInstances", "ecr:GetAuthorizationToken", "ec2:DescribeNetworkInterfaces", "ec2:AssignIpv6Addresses",
}

func isDenial(decision evidence.Decision) bool {
	return decision == evidence.ImplicitDeny || decision == evidence.ExplicitDeny || decision == evidence.BoundaryDeny
}

// attachPolicy is the command that attaches one of AWS's managed policies to a role.
func attachPolicy(p *pass, role, policy string) string {
	return awsCommand(p, "iam", "attach-role-policy", "--role-name", role, "--policy-arn",
		arnIn(p.cluster, "iam::aws:policy/"+policy))
}

// ec2Principals are EC2's names in a trust policy. Some partitions have one of their own.
var ec2Principals = awsname.Principals("ec2")

// trusts says whether a role's trusted services include any of the principals.
func trusts(services []string, principals ...string) bool {
	return slices.ContainsFunc(services, func(service string) bool {
		return service == "*" || slices.Contains(principals, service)
	})
}

// liftDenial is the fix for actions that a Deny statement or a permissions boundary keeps from a role.
func liftDenial(cluster *evidence.Cluster, arn string, actions []string) string {
	role := cluster.Roles[arn]
	name := awsname.LastPart(arn)
	if role.Decisions[actions[0]] == evidence.BoundaryDeny {
		boundary := cmp.Or(awsname.LastPart(role.Boundary), "the policy")
		return "Allow " + joinWords(actions) + " in " + boundary + ", the permissions boundary of " + name +
			". The role's own policies cannot override it."
	}
	policy := strings.TrimSpace("the policy " + role.DeniedBy[actions[0]])
	return "Remove the Deny statement for " + joinWords(actions) + " from " + policy + " of the role " + name + "."
}
