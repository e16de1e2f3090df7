package collectors

import (
	"path"
	"strings"
)

// This file lists the kinds of Kubernetes objects that are read.

// kubeResource is a kind of Kubernetes object. Its group is empty for the core API, and its namespace is empty if
// the objects belong to the whole cluster.
type kubeResource struct{ group, version, namespace, plural string }

const systemNamespace = "kube-system"

var (
	nodeResource      = kubeResource{"", "v1", "", "nodes"}
	podResource       = kubeResource{"", "v1", systemNamespace, "pods"}
	podLogResource    = kubeResource{"", "v1", systemNamespace, "pods/log"}
	eniConfigResource = kubeResource{"crd.k8s.amazonaws.com", "v1alpha1", "", "eniconfigs"}
	eventResource     = kubeResource{"", "v1", systemNamespace, "events"}
	// NodeClaims and NodePools have no namespace, so their events are in "default".
	claimEventResource     = kubeResource{"", "v1", "default", "events"}
	configMapResource      = kubeResource{"", "v1", systemNamespace, "configmaps"}
	serviceAccountResource = kubeResource{"", "v1", systemNamespace, "serviceaccounts"}
	daemonSetResource      = kubeResource{"apps", "v1", systemNamespace, "daemonsets"}
	csrResource            = kubeResource{"certificates.k8s.io", "v1", "", "certificatesigningrequests"}
	nodePoolResource       = kubeResource{"karpenter.sh", "v1", "", "nodepools"}
	nodeClaimResource      = kubeResource{"karpenter.sh", "v1", "", "nodeclaims"}
	ec2NodeClassResource   = kubeResource{"karpenter.k8s.aws", "v1", "", "ec2nodeclasses"}
	autoNodeClassResource  = kubeResource{"eks.amazonaws.com", "v1", "", "nodeclasses"}
)

// path returns the URL path at which the API server lists the objects.
func (r kubeResource) path() string {
	prefix := path.Join("/apis", r.group, r.version)
	if r.group == "" {
		prefix = path.Join("/api", r.version)
	}
	if r.namespace != "" {
		prefix = path.Join(prefix, "namespaces", r.namespace)
	}
	return path.Join(prefix, r.plural)
}

// permission describes the right to use a verb on the resource, such as "list pods in kube-system".
func (r kubeResource) permission(verb string) string {
	permission := verb + " " + strings.TrimSuffix(r.plural+"."+r.group, ".")
	if r.namespace != "" {
		permission += " in " + r.namespace
	}
	return permission
}

func (r kubeResource) inNamespace(namespace string) kubeResource {
	r.namespace = namespace
	return r
}
