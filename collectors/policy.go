package collectors

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/lists"
)

// This file makes the IAM policy that "eksjoin-doctor iam-policy" prints. Each source, which is one step of reading
// a cluster, lists the actions that it uses, and the policy allows those.

// discoveryActions are used to find the clusters, before any source runs.
var discoveryActions = []string{"ec2:DescribeRegions", "eks:DescribeCluster", "eks:ListClusters"}

// scope is the set of resources to which the policy limits an action.
type scope int

const (
	anyResource scope = iota
	clusterResources
	controlPlaneLogs
	publicParameters
	// nodeScripts holds the SSM actions that run the node script. They are granted only on request.
	nodeScripts
)

func scopeOf(action string) scope {
	switch service, _, _ := strings.Cut(action, ":"); {
	case service == "eks" && action != "eks:ListClusters":
		return clusterResources
	case service == "logs":
		return controlPlaneLogs
	case action == "ssm:GetParameter":
		return publicParameters
	case service == "ssm":
		return nodeScripts
	}
	return anyResource
}

// actionsIn returns the actions of every source that have the scope.
func actionsIn(wanted scope) []string {
	actions := slices.Clone(discoveryActions)
	for _, s := range sources {
		actions = append(actions, s.actions...)
	}
	return lists.Keep(lists.DistinctNonEmpty(actions), func(action string) bool { return scopeOf(action) == wanted })
}

// statement is one statement of an IAM policy.
type statement struct {
	Sid, Effect      string
	Action, Resource []string
	Condition        map[string]map[string]string `json:",omitempty"`
}

// PolicyOptions says what a policy is to allow.
type PolicyOptions struct {
	// SSM allows running the node scripts through AWS's own documents.
	SSM bool
	// SSMDocument, if set, allows running them through that document only.
	SSMDocument string
	// Cluster, if set, limits the policy to one cluster.
	Cluster string
	// Partition is "aws" if it is empty.
	Partition string
	// Organization allows listing an Organization's accounts and assuming a role in each.
	Organization bool
}

// Policy returns the smallest IAM policy and Kubernetes RBAC that allow every source to be read. The RBAC is
// bound to the Kubernetes group eksjoin-doctor, which the caller's access entry must list.
func Policy(options PolicyOptions) (iamJSON, rbacYAML []byte) {
	partition := cmp.Or(options.Partition, "aws")
	cluster := clusterNameOf(options.Cluster)
	statements := readStatements(partition, cluster)
	if options.SSM || options.SSMDocument != "" {
		statements = append(statements, nodeScriptStatements(partition, cluster, options.SSMDocument)...)
	}
	if options.Organization {
		statements = append(statements,
			allow("ListAccounts", []string{"organizations:ListAccounts"}, "*"),
			allow("EnterAccounts", []string{"sts:AssumeRole"}, "arn:"+partition+":iam::*:role/eksjoin-doctor*"),
		)
	}
	policy := struct {
		Version   string
		Statement []statement
	}{Version: "2012-10-17", Statement: statements}
	iamJSON, _ = json.MarshalIndent(policy, "", "  ") // It holds only strings, so this cannot fail.
	return append(iamJSON, '\n'), rbacManifests()
}

func allow(sid string, actions []string, resources ...string) statement {
	return statement{Sid: sid, Effect: "Allow", Action: actions, Resource: resources}
}

// arnInAnyRegion takes "*" for any account, and "" for a resource that AWS itself publishes.
func arnInAnyRegion(partition, service, account, resource string) string {
	return fmt.Sprintf("arn:%s:%s:*:%s:%s", partition, service, account, resource)
}

// readStatements allow reading one cluster, or every cluster if the name is empty.
func readStatements(partition, cluster string) []statement {
	name := cmp.Or(escapePolicyText(cluster), "*")
	return []statement{
		allow("ReadConfiguration", actionsIn(anyResource), "*"),
		allow("ReadCluster", actionsIn(clusterResources),
			arnInAnyRegion(partition, "eks", "*", "cluster/"+name),
			arnInAnyRegion(partition, "eks", "*", "nodegroup/"+name+"/*"),
			arnInAnyRegion(partition, "eks", "*", "addon/"+name+"/*"),
			arnInAnyRegion(partition, "eks", "*", "access-entry/"+name+"/*")),
		allow("ReadControlPlaneLogs", actionsIn(controlPlaneLogs),
			arnInAnyRegion(partition, "logs", "*", "log-group:/aws/eks/"+name+"/cluster:*")),
		allow("ResolvePublicImages", actionsIn(publicParameters),
			arnInAnyRegion(partition, "ssm", "", "parameter/aws/service/*")),
	}
}

// nodeScriptStatements allow running the node script, only on instances that are tagged as nodes.
func nodeScriptStatements(partition, cluster, document string) []statement {
	const sendCommand = "ssm:SendCommand"
	statements := []statement{allow("RunNodeScript", []string{sendCommand}, documentARNs(partition, document)...)}
	tags := nodeTags(cluster)
	for _, sid := range lists.SortedKeys(tags) {
		onNodes := allow(sid, []string{sendCommand}, arnInAnyRegion(partition, "ec2", "*", "instance/*"))
		onNodes.Condition = map[string]map[string]string{"StringLike": {"ssm:resourceTag/" + tags[sid]: "*"}}
		statements = append(statements, onNodes)
	}
	reads := lists.Keep(actionsIn(nodeScripts), func(action string) bool { return action != sendCommand })
	return append(statements, allow("ReadNodeScriptOutput", reads, "*"))
}

// documentARNs returns the ARN of the user's SSM document, or those of AWS's documents if the user has none.
func documentARNs(partition, document string) []string {
	document = escapePolicyText(document)
	switch {
	case strings.HasPrefix(document, "arn:"):
		return []string{document}
	case document != "":
		return []string{arnInAnyRegion(partition, "ssm", "*", "document/"+document)}
	}
	return []string{
		arnInAnyRegion(partition, "ssm", "", "document/"+linuxPlatform.document),
		arnInAnyRegion(partition, "ssm", "", "document/"+windowsPlatform.document),
	}
}

// nodeTags returns the tag keys that mark an instance as a node, each under the Sid of its statement.
//
// A condition key cannot hold a wildcard, so a policy for all clusters needs keys that are the same in every
// cluster. It needs three: EKS promises its own tag only on an instance that has joined, and the other two are
// set at launch.
func nodeTags(cluster string) map[string]string {
	if cluster != "" {
		return map[string]string{"RunOnNodes": tagOwnership + cluster}
	}
	return map[string]string{
		"RunOnNodes":          tagMember,
		"RunOnManagedNodes":   tagCluster,
		"RunOnKarpenterNodes": tagPoolCluster,
	}
}

// escapePolicyText keeps a name from acting as a wildcard or a variable in a policy.
var escapePolicyText = strings.NewReplacer("*", "${*}", "?", "${?}", "$", "${$}").Replace
