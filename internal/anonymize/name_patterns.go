package anonymize

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/awsname"
)

// This file finds names inside texts. Files that are given offline have no API fields that would list them.

// nameInText captures a name, with or without quotes, up to the character that ends it.
const nameInText = `["']?([A-Za-z0-9][\w-]*)(?:["'\s,;\\]|$)`

// namePattern captures a name of one category.
type namePattern struct {
	category category
	// contains is a text in lower case. To save time, the pattern is tried only on a text that has it.
	contains string
	pattern  *regexp.Regexp
}

func nameAt(category category, contains, pattern string) namePattern {
	return namePattern{category: category, contains: contains, pattern: regexp.MustCompile(pattern)}
}

var namePatterns = []namePattern{
	nameAt(accountIDs, "arn:", `arn:aws[\w-]*:[\w-]*:[\w-]*:(\d{12}):`),

	// A cluster's ID, in its OIDC issuer and in its endpoint.
	nameAt(endpointIDs, "oidc", `/id/([0-9A-F]{32})\b`),
	nameAt(endpointIDs, ".eks", `\b([0-9A-Fa-f]{32})\.(?:\w+\.[\w-]+\.`+awsname.EndpointDomainPattern+
		`|\w+\.eks-cluster\.|eks-cluster\.)`),

	// S3 buckets.
	nameAt(otherNames, "s3", `(?:s3://|:s3:::|(?://|\s)s3[.-][\w.-]*amazonaws\.com/|`+
		`-[bB]ucket(?:Name)?[ =])([a-z0-9][a-z0-9.-]+[a-z0-9])`),
	nameAt(otherNames, "bucket", `(?i:bucket(?:_?name)?["']? *[=:] *|-bucket(?:name)? )`+nameInText),

	// Host names without dots: in a URL, in a journal's line, in a setting and in kubelet's log.
	nameAt(hostNames, "://", `https?://(?:[^/\s@]*@)?([A-Za-z][\w-]*)(?:[:/"'\s]|$)`),
	nameAt(hostNames, "]: ", `(?m)^(?:\w{3} [ \d]\d [\d:.]{8,}|\d{4}-\d\d-\d\dT\S+) ([\w-]+) [\w.-]+\[\d+\]: `),
	nameAt(hostNames, "hostname",
		`(?i:hostname(?:-override)?["']? *[=:] *|set-hostname +|hostname-override +)`+nameInText),
	nameAt(hostNames, "node=", `\bnode="([\w-]+)"`),

	// Clusters: in a bootstrap call, in a setting, and in a NodeConfig, a tag or an ARN.
	nameAt(clusterNames, "bootstrap.sh", `(?m)^[^#\n]*/bootstrap\.sh["',]* +`+nameInText),
	nameAt(clusterNames, "cluster", `(?i:cluster[-_]?name["']? *[=:] *|-(?:eks)?cluster-?name +)`+nameInText),
	nameAt(clusterNames, "cluster", `(?:\bcluster:\s+(?:\w+: \S+\s+)*?name: *|"cluster": ?\{"name": ?|`+
		`kubernetes\.io/cluster/|:cluster/)`+nameInText),

	// Groups, in a node's labels.
	nameAt(groupNames, "node", `(?:/nodegroup|/nodegroup-name|/nodepool)["']? *[=:] *`+nameInText),

	// IAM's ARNs: a role, a policy, and a user or the path of a role.
	nameAt(roleNames, "arn:", `:(?:(?:role|instance-profile)/(?:[\w+=.@-]+/)*|assumed-role/)([\w+=.@-]*\w)`),
	nameAt(otherNames, ":policy/", `:\d{12}:policy/(?:[\w+=.@-]+/)*([\w+=.@-]*\w)`),
	nameAt(otherNames, "arn:", `:(?:user/(?:[\w+=.@-]+/)*|(?:role|instance-profile)/)([\w+=.@-]*\w)`),
}

// findNamesInText adds the names in the text to found.
func findNamesInText(text string, found map[category]map[string]bool) {
	lower := strings.ToLower(text)
	for _, candidate := range namePatterns {
		if !strings.Contains(lower, candidate.contains) {
			continue
		}
		for _, match := range candidate.pattern.FindAllStringSubmatch(text, -1) {
			found[candidate.category][match[1]] = true
		}
	}
	for _, account := range accountsIn(text) {
		found[accountIDs][withoutDashes(account.in(text))] = true
	}
}
