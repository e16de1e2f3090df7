package analyzers

import (
	"cmp"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/errkind"
)

var _ = register(rule{
	id:    "launch-not-permitted",
	stage: stageLaunch,
	title: "The identity that launches the nodes is not allowed to launch them",
	explain: "No instance was launched, so the nodes' own role is not at fault. Karpenter launches with its " +
		"controller's role. Auto Scaling launches with its service-linked role, and first checks that the identity " +
		"which creates or updates the group is allowed to use the launch template. A service control policy can deny " +
		"a launch for what it asks for, such as a missing tag or an unencrypted volume.",
	fix: "Allow ec2:RunInstances, ec2:CreateTags and iam:PassRole for the node role to the identity that launches " +
		"the nodes, and check that no service control policy denies them.",
	links: []string{
		"https://docs.aws.amazon.com/autoscaling/ec2/userguide/ts-as-launch-template.html",
		"https://karpenter.sh/docs/troubleshooting/",
	},
	check: checkLaunchPermitted,
})

var (
	// noSpotRole matches the errors of EC2 and Karpenter for an account with no service-linked role for Spot.
	noSpotRole = regexp.MustCompile(`ServiceLinkedRoleCreationNotPermitted|SpotSLRCreationFailed`)
	// blockedAccount matches EC2's errors for an account that is blocked or not yet verified.
	blockedAccount = regexp.MustCompile(`account is currently blocked|PendingVerification|` +
		`account is currently being verified|in this region is being validated`)
	// launchDenial matches an IAM denial in the words of EC2, Auto Scaling or Karpenter.
	launchDenial = regexp.MustCompile(`not authorized to (?:perform|use launch template|launch)|` +
		`UnauthorizedOperation|(?:RunInstances|CreateFleet|CreateLaunchTemplate)AuthCheckFailed|^Unauthorized:|` +
		`explicit deny`)
	// checkedCall finds the call in Karpenter's reason, such as RunInstances in RunInstancesAuthCheckFailed.
	checkedCall = regexp.MustCompile(`(\w+)AuthCheckFailed`)
	// deniedUser finds the name of the role or user in "User: arn:aws:sts::111122223333:assumed-role/NAME/…".
	deniedUser = regexp.MustCompile(`User: arn:[\w-]+:(?:sts|iam)::[^:\s]*:(?:assumed-role|user)/([\w+=,.@-]+)`)
)

// checkLaunchPermitted reports the launch error that says the most about a denial. Karpenter's conditions
// shorten a denial that its events and its log give in full.
func checkLaunchPermitted(p *pass) {
	var best *fault
	bestDetail := -1
	for _, failure := range launchErrorsOrSkip(p) {
		kind, isDenial := refusedLaunch(p, failure.text)
		if !isDenial {
			continue
		}
		detail := detailOf(denialIn(failure.text))
		isLogLineWithCaller := failure.cited.Line > 0 && deniedUser.MatchString(failure.text)
		if detail > bestDetail || (detail == bestDetail && isLogLineWithCaller) {
			f := launchFault(p.group, failure, kind)
			best = &f
			bestDetail = detail
		}
	}
	if best == nil {
		return
	}
	if noSpotRole.MatchString(best.evidence[0].Text) {
		create := awsCommand(p, "iam", "create-service-linked-role", "--aws-service-name", "spot.amazonaws.com")
		best.commands = []string{create}
	}
	p.report(*best)
}

// detailOf scores how much a denial says. The kind of policy counts for more than the action.
func detailOf(cause errkind.Cause) (detail int) {
	if cause.Policy.Kind != "" {
		detail += 2
	}
	if cause.Action != "" {
		detail++
	}
	return detail
}

// refusedLaunch says what a launch error means, if it is about a launch that was not allowed.
func refusedLaunch(p *pass, text string) (launchErrorKind, bool) {
	switch {
	case noSpotRole.MatchString(text):
		return launchErrorKind{
			match:   noSpotRole,
			summary: "The account has no service-linked role for EC2 Spot, so no Spot instance can launch.",
			fix:     "Create the role AWSServiceRoleForEC2Spot, once for the account.",
		}, true
	case blockedAccount.MatchString(text):
		return launchErrorKind{
			match:   blockedAccount,
			summary: "AWS does not let this account launch instances, because it is blocked or not yet verified.",
			fix:     "Open an account case with AWS Support. No setting of the cluster changes this.",
		}, true
	// EKS's own AccessDenied is about managing the group, and a key has a rule of its own.
	case !launchDenial.MatchString(text), isAboutManaging(text), kmsFailure.match.MatchString(text):
		return launchErrorKind{}, false
	}
	cause := denialIn(text)
	launcher := "The identity that launches the nodes"
	if user := deniedUser.FindStringSubmatch(text); user != nil {
		launcher = "The identity " + user[1]
	} else if isKarpenters(p.group) {
		launcher = "Karpenter"
	}
	denied := "launch them"
	if cause.Action != "" {
		denied = "call " + cause.Action
	} else if strings.Contains(text, "use launch template") {
		denied = "use the launch template"
	}
	summary := launcher + " is not allowed to " + denied + ", so no instance is launched."
	if policy := cause.Policy; policy.Kind != "" && policy.Explicit {
		summary += " The " + policy.Kind + " denies it."
	} else if policy.Kind != "" {
		summary += " No " + policy.Kind + " allows it."
	}
	return launchErrorKind{match: launchDenial, summary: summary, fix: launchDenialFix(p, cause, text)}, true
}

// launchAction matches the actions that only a launch needs.
var launchAction = regexp.MustCompile(`ec2:(?:RunInstances|CreateFleet)|iam:PassRole|use launch template`)

// isAboutManaging says whether a denial is EKS's own, about managing the group and not about a launch.
func isAboutManaging(text string) bool {
	return strings.HasPrefix(text, "AccessDenied:") && !launchAction.MatchString(text)
}

// denialIn reads the action and the policy from a denial, in AWS's words or in Karpenter's short forms.
func denialIn(text string) errkind.Cause {
	cause := errkind.Of(text)
	if cause.Kind != errkind.Denied {
		cause = errkind.Cause{Kind: errkind.Denied}
	}
	if call := checkedCall.FindStringSubmatch(text); call != nil {
		cause.Action = cmp.Or(cause.Action, "ec2:"+call[1])
	}
	if strings.Contains(text, "due to a service control policy") {
		cause.Policy = errkind.Policy{Kind: "service control policy", Explicit: true}
	}
	return cause
}

// launchDenialFix says which policy to change, and whose.
func launchDenialFix(p *pass, cause errkind.Cause, text string) string {
	isOwnPolicy := cause.Policy.Kind == "" || cause.Policy.Kind == errkind.IdentityPolicy
	fix := p.rule.fix
	switch {
	case strings.HasSuffix(cause.Policy.Kind, "control policy"):
		fix = fixForDenial(cause) + " If the policy asks for something, such as a tag or encrypted volumes, " +
			"add that to the launch template or the EC2NodeClass."
	case !isOwnPolicy, cause.Policy.Explicit:
		fix = fixForDenial(cause)
	case cause.Action != "" && isKarpenters(p.group):
		fix = "Allow " + cause.Action + " in the policy of Karpenter's controller role, " +
			"and check that policy's conditions on the cluster's name and tags."
	case cause.Action != "":
		fix = "Allow " + cause.Action + " to the identity that creates or updates the group. " +
			"The node role does not need it."
	}
	if strings.Contains(text, "Encoded authorization failure message") {
		fix += " To see which statement denied it, run aws sts decode-authorization-message."
	}
	return fix
}
