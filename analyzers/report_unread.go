package analyzers

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/logs"
)

// This file says, for a stage that could not be checked, what was missing and how to get it.

// These are the permissions without which a part of the join path cannot be read. If one was denied,
// the next step is to run again with it.
var (
	launchPermissions = []string{
		"autoscaling:DescribeAutoScalingGroups", "autoscaling:DescribeLaunchConfigurations",
		"autoscaling:DescribeScalingActivities", "ec2:DescribeInstances", "ec2:DescribeLaunchTemplateVersions",
		"eks:DescribeNodegroup",
	}
	networkPermissions = []string{
		"ec2:DescribeDhcpOptions", "ec2:DescribeInstances", "ec2:DescribeLaunchTemplateVersions",
		"ec2:DescribeNatGateways", "ec2:DescribeNetworkAcls", "ec2:DescribeNetworkInterfaces",
		"ec2:DescribeRouteTables", "ec2:DescribeSecurityGroupVpcAssociations", "ec2:DescribeSecurityGroups",
		"ec2:DescribeSubnets", "ec2:DescribeTransitGatewayAttachments", "ec2:DescribeTransitGatewayVpcAttachments",
		"ec2:DescribeVpcAttribute", "ec2:DescribeVpcBlockPublicAccessExclusions", "ec2:DescribeVpcEndpoints",
		"ec2:DescribeVpcs", "ec2:GetManagedPrefixListEntries",
	}
	authPermissions = []string{
		"eks:DescribeAccessEntry", "eks:ListAccessEntries", "iam:GetInstanceProfile", "iam:GetRole",
		"logs:FilterLogEvents", "get configmaps in kube-system",
	}
	userDataPermissions = []string{"ec2:DescribeInstanceAttribute", "ec2:DescribeLaunchTemplateVersions"}
	logPermissions      = []string{
		"ec2:GetConsoleOutput", "ssm:DescribeInstanceInformation", "ssm:GetCommandInvocation", "ssm:SendCommand",
	}
)

// askForPermissions tells the user to run again with those of the permissions that were denied. It is
// empty if none was.
func askForPermissions(p *pass, permissions []string) string {
	var denied []string
	for _, gap := range slices.Concat(p.group.Gaps, p.cluster.Gaps) {
		if slices.Contains(permissions, gap.Permission) {
			denied = append(denied, gap.Permission)
		}
	}
	if denied == nil {
		return ""
	}
	return "Run again with permission for " + strings.Join(lists.DistinctNonEmpty(denied), ", ") + "."
}

// unreadStage says why a stage could be neither passed nor failed for this node, and how to find out.
// The suspect is empty if there is nothing useful to say.
func unreadStage(p *pass, s stage) Suspect {
	suspect := Suspect{Stage: s.String()}
	switch s {
	case stageLaunch:
		if lacksInstances(p.group) || hasEssentialGap(p.group) {
			suspect.Why = "The group has too few instances, or could not be read."
			suspect.Next = cmp.Or(askForPermissions(p, launchPermissions), "Read the group's scaling activities.")
		}
	case stageNetwork:
		suspect.Why = "The network path to the API server and to AWS's APIs could not be read."
		suspect.Next = cmp.Or(askForPermissions(p, networkPermissions),
			"Check security groups, network ACLs and routes by hand.")
	case stageAuth:
		suspect.Why = "The node role's access to the cluster could not be read."
		suspect.Next = askForPermissions(p, authPermissions)
		if suspect.Next == "" {
			suspect.Next = "Look for the role in aws-auth, from a host that reaches the API server, " +
				"or pass --kubeconfig."
			suspect.Command = "kubectl get configmap aws-auth --namespace kube-system --output yaml"
		}
	case stageUserData:
		return unreadUserData(p)
	default:
		return unreadKubelet(p, s)
	}
	return suspect
}

func unreadUserData(p *pass) Suspect {
	switch {
	case p.bootPlan == nil:
		return Suspect{
			Stage: stageUserData.String(),
			Why:   "The user data could not be read.",
			Next: cmp.Or(askForPermissions(p, userDataPermissions),
				"Save it to a file, and pass that to eksjoin-doctor analyze."),
		}
	case p.bootPlan.WhyUnfinished != "":
		return nextStep(p)
	}
	return askForLogs(p, stageUserData, "The user data runs something that cannot be seen from here.")
}

// unreadKubelet handles the last two stages, which only a node's own logs can clear. An audit reads no logs.
func unreadKubelet(p *pass, s stage) Suspect {
	switch {
	case p.isNextLaunch() || p.snapshot.Purpose == evidence.Audit:
		return Suspect{}
	case s == stageRegister && !p.logs.HasLinesOf(logs.Kubelet):
		return askForLogs(p, s, "No log shows kubelet starting, or why it did not.")
	case s == stageRegister:
		return nextStep(p)
	case p.state == stateUnknown && p.logs.Reached(logs.Registered):
		return nextStep(p)
	}
	return Suspect{}
}

// askForLogs asks for the permissions that would fetch a node's logs. If none was denied, or the node
// runs Bottlerocket, it says how to fetch the logs by hand.
func askForLogs(p *pass, s stage, why string) Suspect {
	next := askForPermissions(p, logPermissions)
	if next == "" || p.os == evidence.Bottlerocket {
		return collectLogs(p.os, s, why)
	}
	return Suspect{Stage: s.String(), Why: why, Next: next}
}
