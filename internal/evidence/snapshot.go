// Package evidence is the snapshot: plain, redacted data about clusters, groups and instances.
//
// "Not read" and "empty" are different things. If a value can never really be empty, such as a cluster's
// name, its zero value means that it was not read. Every other value whose read can fail is a [Fact].
//
// Bundles store these types as JSON, so a field is never renamed or given a new meaning.
package evidence

import "time"

// Mask stands where a secret was. It is a plain word in shell, PowerShell, YAML, TOML and URLs,
// so masked text parses as the original did.
const Mask = "__REDACTED__"

// Fact is a value that may not have been read. The zero Fact is unknown.
type Fact[T any] struct {
	Value T    `json:"value,omitzero"`
	Known bool `json:"known"`
}

// Known is the fact that the value is v.
func Known[T any](v T) Fact[T] { return Fact[T]{Value: v, Known: true} }

// Get returns the value and whether it was read.
func (f Fact[T]) Get() (T, bool) { return f.Value, f.Known }

// IsZero lets JSON leave unknown facts out.
func (f Fact[T]) IsZero() bool { return !f.Known }

// Purpose is the question that a snapshot was taken to answer.
type Purpose string

// The purposes.
const (
	Diagnose  Purpose = "diagnose"  // why did these instances not join?
	Audit     Purpose = "audit"     // will the next instance join?
	Files     Purpose = "files"     // user data and logs of one node, given offline
	Preflight Purpose = "preflight" // groups that a Terraform plan or a manifest describes
)

// Snapshot is all that the analyzers may know.
type Snapshot struct {
	Purpose   Purpose   `json:"purpose"`
	TakenAt   time.Time `json:"takenAt,omitzero"`
	Simulated bool      `json:"simulated,omitempty"`
	// FromTicket says that the evidence was pasted into a support ticket or an issue, among a person's own words.
	FromTicket bool `json:"fromTicket,omitempty"`
	// Grace is how long an instance with no fault counts as still joining.
	Grace    time.Duration `json:"grace,omitempty"`
	Clusters []Cluster     `json:"clusters"`
	// Gaps holds the gaps that belong to no cluster, such as a denied account or region.
	Gaps       []Gap       `json:"gaps,omitempty"`
	Redactions []Redaction `json:"redactions,omitempty"`
}

// Gap is something that could not be read. Its Source says what that is, such as "route tables".
type Gap struct {
	Account string `json:"account,omitempty"`
	Region  string `json:"region,omitempty"`
	Source  string `json:"source"`
	Reason  string `json:"reason"`
	// Permission is the IAM action or Kubernetes verb whose denial caused the gap.
	Permission string `json:"permission,omitempty"`
	// Hint says how else to get the source.
	Hint string `json:"hint,omitempty"`
	// Essential marks a gap that hides a group, or what the group launches. It makes the verdict
	// inconclusive.
	Essential bool `json:"essential,omitempty"`
}

// Redaction counts the secrets of one kind that were masked in one source.
type Redaction struct {
	Source string `json:"source"`
	Kind   string `json:"kind"`
	Count  int    `json:"count"`
}

// Issue is a fault as an AWS API states it.
type Issue struct {
	Code      string   `json:"code"`
	Message   string   `json:"message,omitempty"`
	Resources []string `json:"resources,omitempty"`
	From      Place    `json:"from,omitzero"`
}

// Place is the line of a file that a fact was read from. It is zero for a fact from an API.
type Place struct {
	Source string `json:"source"`
	Line   int    `json:"line,omitempty"`
}
