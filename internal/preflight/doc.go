// Package preflight reads node groups that have not launched a node yet: from Terraform plans and state, and from
// Karpenter's manifests. It describes them with the same evidence that a live cluster gives.
//
// Start at [Terraform]. It reads the JSON into a [plan], and then builds a cluster from each node group in it.
//
// The hard part is that a new resource has no ID yet. A plan shows such a value as unknown, and lists only the
// references in its expression. references.go follows those to the resources that they come from, and a resource's
// address then stands in for its ID. Whatever cannot be followed stays unknown, and causes no finding.
package preflight
