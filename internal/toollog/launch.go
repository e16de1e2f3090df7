package toollog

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

// IsLaunchError reports whether a text holds AWS's reason for a failed launch.
func IsLaunchError(t Text) bool {
	const longest = 16 << 10
	return len(t.Body) <= longest && !t.hasOtherContent() && launchError.MatchString(t.Body)
}

// ReadLaunchError adds the first such reason as a failed scaling activity.
func ReadLaunchError(builder *evidence.Builder, t Text) {
	const mostLines = 5
	lines := t.lines()
	for i, first := range lines {
		if !launchError.MatchString(first.text) {
			continue
		}
		message := first.text
		for _, next := range lines[i+1 : min(len(lines), i+mostLines)] {
			if strings.TrimSpace(next.text) == "" || lex.HasSuffix(message, `",`, `"`) {
				break
			}
			message += " " + next.text
		}
		failed := evidence.Activity{Status: "Failed", Message: oneSpace(message), From: first.place}
		addKnown(&builder.Group("").Activities, []evidence.Activity{failed})
		return
	}
}
