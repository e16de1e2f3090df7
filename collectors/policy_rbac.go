package collectors

import (
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/lists"
)

// This file makes the Kubernetes RBAC that "eksjoin-doctor iam-policy" prints. Each source, which is one step of
// reading a cluster, lists the rights that it uses, and the RBAC grants those.

// kubeRule is the right to use one verb on one kind of object.
type kubeRule struct {
	kubeResource
	verb string
	// names limits the right to the objects with these names. If it is nil, the right is for all objects.
	names []string
}

func canList(kind kubeResource) kubeRule { return kubeRule{kubeResource: kind, verb: "list"} }

func canWatch(kind kubeResource) kubeRule { return kubeRule{kubeResource: kind, verb: "watch"} }

func canGet(kind kubeResource, names ...string) kubeRule {
	return kubeRule{kubeResource: kind, verb: "get", names: names}
}

// kubeRules returns the rights of every source and of the watch command, merged into one rule for each verb and
// resource.
func kubeRules() []kubeRule {
	// The root CA is read to check that a kubeconfig leads to the right cluster.
	rules := append([]kubeRule{canGet(configMapResource, rootCAConfigMap)}, watchRules...)
	for _, source := range sources {
		for _, rule := range source.kubeRules {
			i := slices.IndexFunc(rules, func(other kubeRule) bool {
				return other.kubeResource == rule.kubeResource && other.verb == rule.verb
			})
			switch {
			case i < 0:
				rules = append(rules, rule)
			case rule.names == nil || rules[i].names == nil:
				rules[i].names = nil // a right for all objects covers the named ones
			default:
				rules[i].names = lists.DistinctNonEmpty(slices.Concat(rules[i].names, rule.names))
			}
		}
	}
	slices.SortStableFunc(rules, func(a, b kubeRule) int { return strings.Compare(a.plural, b.plural) })
	return rules
}

// rbacManifests returns a ClusterRole, a Role for each namespace that is read, and their bindings, in YAML.
func rbacManifests() []byte {
	documents := roleAndBinding("ClusterRole", "")
	namespaces := lists.Convert(kubeRules(), func(rule kubeRule) string { return rule.namespace })
	for _, namespace := range lists.DistinctNonEmpty(namespaces) {
		documents = append(documents, roleAndBinding("Role", namespace)...)
	}
	return []byte(strings.Join(documents, "---\n"))
}

const rbacHeaderFormat = `apiVersion: rbac.authorization.k8s.io/v1
kind: %s
metadata:
  name: eksjoin-doctor
`

const rbacBindingFormat = `roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: %s
  name: eksjoin-doctor
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: eksjoin-doctor
`

// roleAndBinding returns two YAML documents with the rules of one namespace. The namespace is empty for a
// ClusterRole.
func roleAndBinding(kind, namespace string) []string {
	role := rbacHeader(kind, namespace) + "rules:\n"
	for _, rule := range kubeRules() {
		if rule.namespace != namespace {
			continue
		}
		role += fmt.Sprintf("  - apiGroups: [%q]\n", rule.group)
		role += fmt.Sprintf("    resources: [%s]\n", rule.plural)
		role += fmt.Sprintf("    verbs: [%s]\n", rule.verb)
		if rule.names != nil {
			role += fmt.Sprintf("    resourceNames: [%s]\n", strings.Join(lists.DistinctNonEmpty(rule.names), ", "))
		}
	}
	binding := rbacHeader(kind+"Binding", namespace) + fmt.Sprintf(rbacBindingFormat, kind)
	return []string{role, binding}
}

func rbacHeader(kind, namespace string) string {
	header := fmt.Sprintf(rbacHeaderFormat, kind)
	if namespace != "" {
		header += "  namespace: " + namespace + "\n"
	}
	return header
}
