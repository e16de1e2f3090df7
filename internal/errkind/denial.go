package errkind

import (
	"regexp"
	"strings"
)

// This file reads which action IAM denied, and which kind of policy denied it.

// Policy is the kind of policy that denies an action, in AWS's words.
type Policy struct {
	// Kind is, for example, "service control policy". It is empty if AWS does not say.
	Kind string
	// Explicit is true if a Deny statement matched, and false if just no statement allows the action.
	Explicit bool
}

// The kinds of policy that have a fix of their own.
const (
	IdentityPolicy = "identity-based policy"
	Boundary       = "permissions boundary"
	EndpointPolicy = "VPC endpoint policy"
)

var (
	// deniedAction matches "is not authorized to perform: ec2:DescribeInstances".
	deniedAction = regexp.MustCompile(`to perform:? ([a-z0-9-]+:[A-Z]\w+)`)
	// namedAction matches an action anywhere, such as "ecr:GetAuthorizationToken".
	namedAction = regexp.MustCompile(`\b((?:ec2|ecr|eks|eks-auth|sts|iam|kms|s3|ssm):[A-Z]\w+)`)
	// calledAction matches the Go SDK's "operation error EC2: DescribeInstances" (groups 1 and 2), and the CLI's
	// "when calling the DescribeInstances operation" (group 3).
	calledAction = regexp.MustCompile(`operation error (\w+): (\w+)|when calling the (\w+) operation`)
	// policyKind matches "explicit deny in a service control policy" and "because no identity-based policy".
	policyKind = regexp.MustCompile(`(explicit deny in an?|because no) ([\w -]+? (?:policy|boundary))`)
)

// knownCalls holds the words with which old SDKs and the CLI refer to a call, without saying its service.
var knownCalls = []struct{ words, action string }{
	{"DescribeInstances", "ec2:DescribeInstances"},
	{"listing AWS instances", "ec2:DescribeInstances"},
	{"describing instance", "ec2:DescribeInstances"},
	{"DescribeNetworkInterfaces", "ec2:DescribeNetworkInterfaces"},
	{"DescribeCluster", "eks:DescribeCluster"},
	{"GetAuthorizationToken", "ecr:GetAuthorizationToken"},
}

func (c *Cause) readDenial(message string) {
	c.Action = actionOf(message)
	if match := policyKind.FindStringSubmatch(message); match != nil {
		c.Policy = Policy{Kind: match[2], Explicit: strings.HasPrefix(match[1], "explicit")}
	} else {
		c.Policy.Explicit = strings.Contains(message, "explicit deny")
	}
}

// actionOf returns the IAM action that a message is about. If the service is not known, it returns only the
// operation.
func actionOf(message string) string {
	for _, pattern := range []*regexp.Regexp{deniedAction, namedAction} {
		if match := pattern.FindStringSubmatch(message); match != nil {
			return match[1]
		}
	}
	call := calledAction.FindStringSubmatch(message)
	if call != nil && call[1] != "" {
		return strings.ToLower(call[1]) + ":" + call[2]
	}
	for _, known := range knownCalls {
		if strings.Contains(message, known.words) {
			return known.action
		}
	}
	if call != nil {
		return call[3]
	}
	return ""
}
