package paste

import (
	"regexp"

	"eksjoin-doctor/internal/lex"
)

// Names are the names of the cluster, region and node group that a text mentions. They are hints, and prove
// nothing.
type Names struct{ Cluster, Region, Group string }

const (
	namePattern   = `["']?([A-Za-z0-9][\w-]*)(?:["'\s,]|$)`
	regionPattern = `([a-z]{2,4}(?:-[a-z]+)+-\d)\b`
)

var (
	clusterName = lex.AnyOf(
		`:eks:[\w-]+:\w*:(?:cluster|nodegroup)/([\w-]+)`,        // arn:aws:eks:us-east-1:111122223333:cluster/prod
		`--cluster(?:-name)?[ =]`+namePattern,                   // --cluster-name prod
		`\bcluster_name *= *"([\w-]+)"`,                         // cluster_name = "prod"
		`kind: ClusterConfig\s+metadata:\s+name: *`+namePattern, // the start of eksctl's file
	)
	regionName = lex.AnyOf(
		`:eks:`+regionPattern,                              // arn:aws:eks:us-east-1
		`--region[ =]`+regionPattern,                       // --region us-east-1
		`\bregion *[=:] *"?`+regionPattern,                 // region: us-east-1
		`\.`+regionPattern+`\.(?:eks\.|compute\.internal)`, // ip-10-0-1-5.us-west-2.compute.internal
	)
	groupName = lex.AnyOf(
		`:nodegroup/[\w-]+/([\w-]+)`,            // :nodegroup/prod/workers
		`--nodegroup(?:-name)?[ =]`+namePattern, // --nodegroup-name workers
		`\bnode_group_name *= *"([\w-]+)"`,      // node_group_name = "workers"
	)
)

// NamesIn finds the names in a text. A name is empty if the text gives none, or several different ones.
func NamesIn(text string) Names {
	return Names{
		Cluster: onlyValue(clusterName, text),
		Region:  onlyValue(regionName, text),
		Group:   onlyValue(groupName, text),
	}
}

// onlyValue returns the value that the pattern captures. It returns "" if there is none, or if two differ.
func onlyValue(pattern *regexp.Regexp, text string) string {
	found := ""
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		for _, value := range match[1:] {
			if value == "" || hiddenValue.MatchString(value) {
				continue
			}
			if found != "" && found != value {
				return ""
			}
			found = value
		}
	}
	return found
}
