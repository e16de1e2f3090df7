package awsname

import (
	"regexp"
	"strings"
)

const (
	// InstanceIDPattern matches the ID of an EC2 instance, in its long or its old short form.
	InstanceIDPattern = `i-(?:[0-9a-f]{17}|[0-9a-f]{8})`
	// PostedInstanceIDPattern also matches the lengths between, because people edit an ID before they
	// share a text. Such an ID tells nodes apart, but must not go into a call or a command.
	PostedInstanceIDPattern = `i-[0-9a-f]{8,17}`
)

var (
	instanceID = regexp.MustCompile(`^` + InstanceIDPattern + `$`)

	// PostedInstanceID finds a [PostedInstanceIDPattern] as a whole word in a text.
	PostedInstanceID = regexp.MustCompile(`\b` + PostedInstanceIDPattern + `\b`)
)

// IsInstanceID reports whether EC2 would take the text as an instance's ID.
func IsInstanceID(text string) bool { return instanceID.MatchString(text) }

// IsPostedInstanceID reports whether the whole text is a [PostedInstanceIDPattern].
func IsPostedInstanceID(text string) bool {
	return text != "" && PostedInstanceID.FindString(text) == text
}

// ClusterARN is the parts of an EKS cluster's ARN.
type ClusterARN struct{ Partition, Region, Account, Name string }

// clusterARN takes any text for a part, because a policy has wildcards there, and people hide parts of an ARN
// before they share it.
var clusterARN = regexp.MustCompile(`^arn:([^:]*):eks:([^:]*):([^:]*):cluster/(.+)$`)

// ParseClusterARN reports false for any other text, such as the ARN of a node group or an ECS cluster.
func ParseClusterARN(text string) (ClusterARN, bool) {
	parts := clusterARN.FindStringSubmatch(text)
	if parts == nil {
		return ClusterARN{}, false
	}
	return ClusterARN{Partition: parts[1], Region: parts[2], Account: parts[3], Name: parts[4]}, true
}

// LastPart returns what follows an ARN's last slash: the resource's name or ID.
func LastPart(arn string) string { return arn[strings.LastIndex(arn, "/")+1:] }
