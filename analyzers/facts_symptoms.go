package analyzers

import "slices"

// These lists of rule IDs are the symptoms that many rules share. kubeletSymptoms follow from a kubelet that
// does not run, userDataSymptoms from user data that does not, and argumentSymptoms from a wrong bootstrap call.
var (
	kubeletSymptoms  = []string{"kubelet-start-failed", "cni-not-ready"}
	userDataSymptoms = append([]string{"userdata-aborted", "bootstrap-failed", "bootstrap-missing"}, kubeletSymptoms...)
	argumentSymptoms = slices.Concat(userDataSymptoms, []string{
		"kubelet-flag-invalid", "kubelet-label-invalid", "kubelet-taint-invalid", "cluster-identity-mismatch",
		"node-unauthorized", "cluster-dns-mismatch", "nodeconfig-invalid", "bottlerocket-settings-invalid",
	})
)

// authSymptoms follow from a role that the cluster does not admit.
var authSymptoms = []string{"node-unauthorized", "cni-not-ready"}

// networkSymptoms follow from any blocked hop.
var networkSymptoms = []string{
	"endpoint-unreachable", "aws-api-unreachable", "image-pull-failed", "cni-not-ready", "bootstrap-failed",
}
