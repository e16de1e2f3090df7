package toollog

// This file reads an error that says why EC2 did not launch an instance, when it was copied on its own. The error
// becomes a failed scaling activity, which is where Auto Scaling would have reported it.

import (
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// launchError matches the errors of EC2 and Auto Scaling that can only be about a launch. People copy them from the
// AWS console or from CloudTrail, without any tool's words around them.
var launchError = lex.AnyOf(
	`Could not launch (?:On-Demand|Spot) Instances`,
	`Launching EC2 instance failed`,
	`You must use a valid fully-formed launch template`,
	`Your request for accessing resources in this region is being`,
	`not authorized to (?:perform: ec2:(?:RunInstances|CreateFleet)|use launch template)`,
	`We currently do not have sufficient`,
	`You have requested more vCPU capacity`,
	`Your requested instance type \(`,
)

// IsLaunchError reports whether a text holds AWS's reason for a failed launch, and is not user data, Markdown or a
// node's log that only quotes one.
func IsLaunchError(t Text) bool {
	const longest = 16 << 10 // A longer text is more than one copied error.
	return len(t.Body) <= longest && !t.hasOtherContent() && launchError.MatchString(t.Body)
}

// ReadLaunchError adds the first such reason to the node group as a failed scaling activity.
func ReadLaunchError(builder *evidence.Builder, t Text) {
	const maxReasonLines = 5
	lines := t.lines()
	for i, first := range lines {
		if !launchError.MatchString(first.text) {
			continue
		}
		message := first.text
		// The reason may be wrapped. It ends at a blank line, or at the quote that closes a string of JSON.
		for _, next := range lines[i+1 : min(len(lines), i+maxReasonLines)] {
			if strings.TrimSpace(next.text) == "" || lex.HasSuffix(message, `",`, `"`) {
				break
			}
			message += " " + next.text
		}
		failed := evidence.Activity{Status: "Failed", Message: singleSpaced(message), From: first.place}
		// The error does not say which node group it is about. The builder then gives the only group, or else the
		// one without a name.
		group := builder.Group("")
		// A group lists its activities newest first. This one has no time, so it goes after any that the group has.
		addKnown(&group.Activities, []evidence.Activity{failed})
		return
	}
}
