package analyzers

import (
	"cmp"
	"slices"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
)

var _ = register(rule{
	id:    "group-unhealthy",
	stage: stageLaunch,
	title: "EKS reports a health issue that no other rule explains",
	explain: "EKS lists what is wrong with a managed group under its health. While there is an issue, EKS may refuse " +
		"to update the group or to replace its nodes. A group that failed to create keeps that status, " +
		"even after its nodes have joined.",
	fix: "Retry the operation. If the issue stays, create a new node group, and give this report to AWS Support.",
	links: []string{
		userGuide("troubleshooting"),
		"https://docs.aws.amazon.com/eks/latest/APIReference/API_Issue.html",
	},
	fallback: yieldsToRelated,
	check:    checkGroupHealth,
})

const (
	recreateGroupFix = "Create the node group again, and delete this one once its pods have moved."
	joinFailure      = "NodeCreationFailure"
)

// issueFixes holds a fix for the health codes whose message does not give one.
var issueFixes = map[string]string{
	"AccessDenied": "Restore the role that is in the message, " +
		"or the binding eks:node-manager, which EKS uses to reach the cluster.",
	"AsgInstanceLaunchFailures": "Read the reason in the Auto Scaling group's activities, " +
		"and change what EC2 refuses in the launch template.",
	"AutoScalingGroupInstanceRefreshActive": "Wait for the Auto Scaling group's instance refresh to end, " +
		"or cancel it.",
	"AutoScalingGroupOptInRequired": "Accept the subscription or terms that is in the message, " +
		"such as those of a Marketplace AMI, then retry.",
	"AutoScalingGroupRateLimitExceeded": "Retry in a few minutes, and change fewer groups at a time, " +
		"because Auto Scaling is throttling the account.",
	"Ec2LaunchTemplateDeletionFailure": "Remove what keeps EKS from deleting its launch template, " +
		"which is in the message, then delete the group again.",
	"Ec2LaunchTemplateMaxLimitExceeded": "Delete launch templates that nothing uses, " +
		"because the region's quota is reached.",
	"Ec2LaunchTemplateVersionMaxLimitExceeded": "Delete old versions of the launch template, " +
		"because its quota is reached.",
	"Ec2SecurityGroupDeletionFailure": "Remove the rules and network interfaces that still use the group's remote " +
		"access security group.",
	"Ec2SubnetInvalidConfiguration": "Turn on MapPublicIpOnLaunch for the public subnet, " +
		"or give the group private subnets.",
	"Ec2SubnetListTooLong": "Create the group with fewer subnets.",
	"IamLimitExceeded":     "Delete instance profiles that nothing uses, or raise IAM's quota.",
	"IamThrottling": "Retry in a few minutes, and change fewer groups at a time, " +
		"because IAM is throttling the account.",
	"KubernetesLabelInvalid": "Correct or remove the label that is in the message, in the node group's configuration.",
	"LimitExceeded":          "Raise the quota that is in the message, in Service Quotas.",
	joinFailure: "Run eksjoin-doctor diagnose on one of the instances in the issue. " +
		"If all nodes have joined since, retry the operation that failed.",
	"NodeTerminationFailure": "Remove the termination protection or lifecycle hook that holds the instances.",
	"PodEvictionFailure": "Loosen the PodDisruptionBudget that keeps pods on the old nodes, " +
		"or update with --force.",
}

const correctRequestFix = "Correct what the message describes in the node group's settings, and apply them again."

// requestFixes holds a fix for the errors with which EKS refuses to create or update a group, as tools quote them.
var requestFixes = map[string]string{
	"InvalidParameterException":      correctRequestFix,
	"InvalidRequestException":        correctRequestFix,
	"ResourceLimitExceededException": "Raise the quota that is in the message, in Service Quotas.",
}

// checkGroupHealth reports each health issue that no other rule has explained, and a failed status with no issue.
func checkGroupHealth(p *pass) {
	group := p.group
	if !p.isNextLaunch() || !isManaged(group) {
		return
	}
	if !group.Issues.Known {
		p.skipWithout("the node group's health")
	}
	issues := group.Issues.Value
	// An audit asks about the next node, which a rolled-back update does not touch.
	if p.snapshot.Purpose == evidence.Diagnose {
		issues = healthIssues(p.group)
	}
	for _, issue := range issues {
		if !isCited(p, issue) {
			p.report(issueFault(p, issue))
		}
	}
	if len(issues) == 0 && slices.Contains([]string{"CREATE_FAILED", "DEGRADED", "DELETE_FAILED"}, group.Status) {
		f := fault{
			severity:   healthSeverity(p),
			confidence: confirmed,
			fallback:   yieldsToAnyBlocker,
			fix:        recreateGroupFix,
			summary:    "The node group is " + group.Status + ", and EKS gives no reason.",
			evidence:   []Evidence{citeField("node group "+group.Name, "status", group.Status)},
		}
		if p.isFromFiles() {
			f.summary = "The node group is " + group.Status + ", and this text does not say why."
			f = leadingToAccount(p, f)
		}
		p.report(f)
	}
}

// leadingToAccount gives a fault that names no cause the diagnose command that finds the cause.
func leadingToAccount(p *pass, f fault) fault {
	f.fix = "Find the cause with this command, before the group and its instances are deleted."
	f.commands = []string{diagnoseCommand(p)}
	return f
}

// isCited says whether another rule has reported the issue already, or the failed launch that it repeats.
// A fault that Ready nodes will refute does not count, because EKS's issue stands all the same.
func isCited(p *pass, issue evidence.Issue) bool {
	citesIssue := func(cited Evidence) bool {
		isSameLaunch := issue.Code == "AsgInstanceLaunchFailures" && cited.field == "StatusMessage"
		return isSameLaunch || cited.field == issue.Code
	}
	return slices.ContainsFunc(p.faults, func(f *fault) bool {
		return f.rule != p.rule && !peersRefute(p, f) && slices.ContainsFunc(f.evidence, citesIssue)
	})
}

// issueFault is the fault for one health issue of a managed group.
func issueFault(p *pass, issue evidence.Issue) fault {
	f := fault{
		severity:   healthSeverity(p),
		confidence: confirmed,
		evidence:   []Evidence{citeIssue(p.group, issue)},
		summary:    "EKS reports " + issue.Code + " for the node group: " + asClause(issue.Message) + ".",
		fix:        cmp.Or(fixForError(errkind.Of(issue.Message)), issueFixes[issue.Code], requestFixes[issue.Code]),
	}
	switch {
	case issue.Code != joinFailure:
		f.key = issue.Code
	case f.severity == Error:
		f.fallback = yieldsToAnyBlocker
		f.summary = "EKS reports " + joinFailure + ": the group's instances did not join, " +
			"and what could be read does not say why."
		f.fix = "Go through the list of where to look next, from the top."
		if p.isFromFiles() {
			f = leadingToAccount(p, f)
		}
		if p.isFromFiles() && len(issue.Resources) > 0 {
			f.detail = "EKS lists " + joinWords(issue.Resources)
		}
	case p.group.Status == "CREATE_FAILED":
		f.summary = "The nodes are Ready now, but the group stays CREATE_FAILED, so it cannot be updated."
		f.fix = recreateGroupFix
	}
	return f
}
