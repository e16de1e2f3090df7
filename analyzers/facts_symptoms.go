package analyzers

import "slices"

// This file holds the lists of symptoms that many rules share. A symptom is the ID of another rule. If both
// rules find something, the report shows the symptom as a consequence, under its cause.

var (
	// kubeletSymptoms follow from a kubelet that does not run.
	kubeletSymptoms = []string{"kubelet-start-failed", "cni-not-ready"}
	// userDataSymptoms follow from user data that does not run.
	userDataSymptoms = append([]string{"userdata-aborted", "bootstrap-failed", "bootstrap-missing"}, kubeletSymptoms...)
	// argumentSymptoms follow from a wrong bootstrap call.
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
