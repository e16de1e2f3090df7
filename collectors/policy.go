package collectors

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/lists"
)

// entryActions find the clusters, before any source is read.
var entryActions = []string{"ec2:DescribeRegions", "eks:DescribeCluster", "eks:ListClusters"}

// scope is the kind of resource that an action can be held to.
type scope int

const (
	anyResource scope = iota
	ownCluster
	controlPlaneLogs
	publicParameters
	// nodeScripts is granted only on request.
	nodeScripts
)

func scopeOf(action string) scope {
	switch service, _, _ := strings.Cut(action, ":"); {
	case service == "eks" && action != "eks:ListClusters":
		return ownCluster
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
	actions := slices.Clone(entryActions)
	for _, s := range sources {
		actions = append(actions, s.actions...)
	}
	return lists.Keep(lists.Distinct(actions), func(action string) bool { return scopeOf(action) == wanted })
}

type statement struct {
	Sid, Effect      string
	Action, Resource []string
	Condition        map[string]map[string]string `json:",omitempty"`
}

// Policy returns the least IAM policy and Kubernetes RBAC with which every source can be read.
// The RBAC is bound to the group eksjoin-doctor, to name in the caller's access entry.
func Policy(options PolicyOptions) (iamJSON, rbacYAML []byte) {
	arn := func(service, account, resource string) string {
		return fmt.Sprintf("arn:%s:%s:*:%s:%s", cmp.Or(options.Partition, "aws"), service, account, resource)
	}
	allow := func(sid string, actions []string, resources ...string) statement {
		return statement{Sid: sid, Effect: "Allow", Action: actions, Resource: resources}
	}
	name := clusterOf(options.Cluster)
	cluster := cmp.Or(literal(name), "*")
	statements := []statement{
		allow("ReadConfiguration", actionsIn(anyResource), "*"),
		allow("ReadCluster", actionsIn(ownCluster), arn("eks", "*", "cluster/"+cluster), arn("eks", "*", "nodegroup/"+cluster+"/*"),
			arn("eks", "*", "addon/"+cluster+"/*"), arn("eks", "*", "access-entry/"+cluster+"/*")),
		allow("ReadControlPlaneLogs", actionsIn(controlPlaneLogs), arn("logs", "*", "log-group:/aws/eks/"+cluster+"/cluster:*")),
		allow("ResolvePublicImages", actionsIn(publicParameters), arn("ssm", "", "parameter/aws/service/*")),
	}
	if options.SSM || options.SSMDocument != "" {
		documents := []string{arn("ssm", "", "document/"+linux.document), arn("ssm", "", "document/"+windows.document)}
		if document := literal(options.SSMDocument); strings.HasPrefix(document, "arn:") {
			documents = []string{document}
		} else if document != "" {
			documents = []string{arn("ssm", "*", "document/"+document)}
		}
		statements = append(statements, allow("RunNodeScript", []string{"ssm:SendCommand"}, documents...))
		tags := nodeTags(name)
		for _, sid := range lists.SortedKeys(tags) {
			onNodes := allow(sid, []string{"ssm:SendCommand"}, arn("ec2", "*", "instance/*"))
			onNodes.Condition = map[string]map[string]string{"StringLike": {"ssm:resourceTag/" + tags[sid]: "*"}}
			statements = append(statements, onNodes)
		}
		reads := lists.Keep(actionsIn(nodeScripts), func(action string) bool { return action != "ssm:SendCommand" })
		statements = append(statements, allow("ReadNodeScriptOutput", reads, "*"))
	}
	if options.Organization {
		statements = append(statements, allow("ListAccounts", []string{"organizations:ListAccounts"}, "*"),
			allow("EnterAccounts", []string{"sts:AssumeRole"}, "arn:"+cmp.Or(options.Partition, "aws")+":iam::*:role/eksjoin-doctor*"))
	}
	iamJSON, _ = json.MarshalIndent(struct { // strings always encode
		Version   string
		Statement []statement
	}{"2012-10-17", statements}, "", "  ")
	return append(iamJSON, '\n'), rbac()
}

// nodeTags returns, by statement, a tag that marks an instance as a node. A condition's key takes
// no wildcard, so with no cluster named they are those whose key is the same in every cluster. EKS
// promises its own only for an instance that takes part in a cluster, and the others are set at launch.
func nodeTags(cluster string) map[string]string {
	if cluster != "" {
		return map[string]string{"RunOnNodes": tagOwnership + cluster}
	}
	return map[string]string{"RunOnNodes": tagMember, "RunOnManagedNodes": tagCluster, "RunOnKarpenterNodes": tagPoolCluster}
}

// literal keeps a name from acting as a wildcard or a variable in a policy.
var literal = strings.NewReplacer("*", "${*}", "?", "${?}", "$", "${$}").Replace

type kubeRule struct {
	resource
	verb  string
	names []string
}

// kubeRules returns the rights of every source and of an observer, with one rule for each verb on a resource.
func kubeRules() []kubeRule {
	// A kubeconfig's cluster is known by its CA.
	rules := append([]kubeRule{{configMapResource, "get", []string{rootCAConfigMap}}}, watchRules...)
	for _, s := range sources {
		for _, rule := range s.kube {
			i := slices.IndexFunc(rules, func(r kubeRule) bool { return r.resource == rule.resource && r.verb == rule.verb })
			if i < 0 {
				rules = append(rules, rule)
			} else if rule.names != nil {
				rules[i].names = lists.Distinct(slices.Concat(rules[i].names, rule.names))
			}
		}
	}
	slices.SortStableFunc(rules, func(a, b kubeRule) int { return strings.Compare(a.plural, b.plural) })
	return rules
}

func rbac() []byte {
	const header = "apiVersion: rbac.authorization.k8s.io/v1\nkind: %s\nmetadata:\n  name: eksjoin-doctor\n%s"
	var documents []string
	for _, scope := range []struct{ kind, namespace, line string }{
		{"ClusterRole", "", ""},
		{"Role", systemNamespace, "  namespace: " + systemNamespace + "\n"},
		{"Role", claimEventResource.namespace, "  namespace: " + claimEventResource.namespace + "\n"},
	} {
		var role strings.Builder
		fmt.Fprintf(&role, header+"rules:\n", scope.kind, scope.line)
		for _, rule := range lists.Keep(kubeRules(), func(rule kubeRule) bool { return rule.namespace == scope.namespace }) {
			fmt.Fprintf(&role, "  - apiGroups: [%q]\n    resources: [%s]\n    verbs: [%s]\n", rule.group, rule.plural, rule.verb)
			if rule.names != nil {
				fmt.Fprintf(&role, "    resourceNames: [%s]\n", strings.Join(slices.Sorted(slices.Values(rule.names)), ", "))
			}
		}
		binding := fmt.Sprintf(header, scope.kind+"Binding", scope.line) +
			"roleRef:\n  apiGroup: rbac.authorization.k8s.io\n  kind: " + scope.kind + "\n  name: eksjoin-doctor\n" +
			"subjects:\n  - apiGroup: rbac.authorization.k8s.io\n    kind: Group\n    name: eksjoin-doctor\n"
		documents = append(documents, role.String(), binding)
	}
	return []byte(strings.Join(documents, "---\n"))
}
