package toollog

// This file works out which resource an error of Terraform, eksctl or CloudFormation is about, and where AWS's own
// reason starts in it.

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// resource is the kind of thing that a message is about.
type resource int

const (
	otherResource resource = iota
	nodeGroup
	scalingGroup
	launchTemplate
	// awaitedNodes are the nodes that eksctl waits for, of a managed or a self-managed node group.
	awaitedNodes
)

// subject is what a message is about.
type subject struct {
	resource resource
	// cluster and group are their names, if the message gives them.
	cluster, group string
	// reasonStart is the offset in the message at which the tool's own words end, and AWS's reason starts.
	reasonStart int
}

// subjectPatterns match the words with which a tool says what has failed.
var subjectPatterns = []struct {
	resource resource
	pattern  *regexp.Regexp
}{
	// Terraform: waiting for EKS Node Group (prod:workers) create:
	{nodeGroup, regexp.MustCompile(`EKS Node Group \((?:(?P<cluster>[^:()]*):)?(?P<group>[^()]*)\)[^:]*:?`)},
	// CloudFormation: Nodegroup workers failed to stabilize:
	{nodeGroup, regexp.MustCompile(`Nodegroup (?P<group>\S+) failed to stabilize:?`)},
	{nodeGroup, regexp.MustCompile(`AWS::EKS::Nodegroup`)},
	// Terraform: waiting for Auto Scaling Group (workers) capacity satisfied:
	{scalingGroup, regexp.MustCompile(`(?:Auto ?Scaling|Autoscaling) [Gg]roup(?: \((?P<group>[^()]*)\)[^:]*)?:`)},
	// Older Terraform: "workers": Waiting up to 10m0s: Need at least 2 healthy instances
	{scalingGroup, regexp.MustCompile(`"(?P<group>[^"]+)": Waiting up to \w+: Need at least`)},
	{scalingGroup, regexp.MustCompile(`AWS::AutoScaling::AutoScalingGroup`)},
	// Terraform: creating EC2 Launch Template (workers):
	{launchTemplate, lex.AnyOf(`(?:creating|updating) (?:EC2 )?Launch Template[^:]*:`, `AWS::EC2::LaunchTemplate`)},
	// eksctl: timed out waiting for at least 2 nodes to join the cluster and become ready in "workers"
	{awaitedNodes, regexp.MustCompile(`timed out .{0,20}waiting for at least \d+ nodes to join the cluster and ` +
		`become ready in \\?["“](?P<group>[^"”\\]*)`)},
}

// subjectOf returns what a message is about. The result is zero if that is no node group, Auto Scaling group or
// launch template.
func subjectOf(msg message) subject {
	head := firstBytes(msg.text, 2*longestPrefix)
	// This quick test spares most messages the patterns.
	if !lex.Contains(head, "group", "Group", "Template", "at least") {
		return subject{}
	}
	for _, candidate := range subjectPatterns {
		match := candidate.pattern.FindStringSubmatch(head)
		if match == nil {
			continue
		}
		captured := func(name string) string {
			if at := candidate.pattern.SubexpIndex(name); at > 0 {
				return unlessHidden(match[at])
			}
			return ""
		}
		return subject{
			resource:    candidate.resource,
			cluster:     captured("cluster"),
			group:       captured("group"),
			reasonStart: strings.Index(head, match[0]) + len(match[0]),
		}
	}
	return subject{}
}
