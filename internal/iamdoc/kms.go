package iamdoc

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file decides whether Auto Scaling is allowed to use a KMS key.

// ScalingRoleName is the name of Auto Scaling's default service-linked role. The others add a suffix to it.
const ScalingRoleName = "AWSServiceRoleForAutoScaling"

// DefaultScalingRole returns the ARN of the role that launches a group's instances, unless the group sets another.
func DefaultScalingRole(partition, account string) string {
	const directory = "aws-service-role/autoscaling.amazonaws.com/"
	return "arn:" + cmp.Or(partition, "aws") + ":iam::" + account + ":role/" + directory + ScalingRoleName
}

// KeyAllowsRole says whether the Allow statements of a key's policy let Auto Scaling's role create encrypted
// volumes. includesRole reports whether a list of principals has that role. The answer is false only if no
// statement could be meant for the role, and unknown if one might be.
func KeyAllowsRole(allowances []Statement, includesRole func(principals []string) bool) evidence.Fact[bool] {
	forRole := lists.Keep(allowances, func(s Statement) bool { return includesRole(s.Principal["AWS"]) })
	allows := func(action string) bool {
		return slices.ContainsFunc(forRole, func(s Statement) bool { return s.Covers(action) })
	}
	if allows("kms:CreateGrant") && allows("kms:GenerateDataKeyWithoutPlaintext") {
		return evidence.Known(true)
	}
	mayBeForRole := func(s Statement) bool {
		return s.isForAnyone() || strings.Contains(string(s.Condition), ScalingRoleName)
	}
	if len(forRole) > 0 || slices.ContainsFunc(allowances, mayBeForRole) {
		return evidence.Fact[bool]{}
	}
	return evidence.Known(false)
}
