// Package collectors fills a snapshot from AWS, Kubernetes and the nodes themselves.
//
// It judges nothing and changes nothing. A source that cannot be read becomes a gap, never an
// empty list, and the other sources go on.
package collectors

import (
	"fmt"
	"regexp"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/watch"
	"eksjoin-doctor/scripts"
)

// Target says what to diagnose: a cluster, and at most one group or instance of it.
type Target struct {
	Cluster, Nodegroup, ASG, NodePool, Instance string
	// Name is that of a node, a NodeClaim or a group of any kind.
	Name string
	// DefaultCluster is used where Cluster is empty, and the group or instance shows no other.
	DefaultCluster string
}

// Options says how to collect.
type Options struct {
	// NoSSM runs nothing on nodes.
	NoSSM bool
	// SSMDocument names an installed copy of the node scripts, to run in place of AWS's documents.
	SSMDocument string
	// Kubeconfig and Context choose another way to the Kubernetes API than the cluster's endpoint.
	Kubeconfig, Context string
	// Grace is how long an instance with no fault counts as still joining.
	Grace time.Duration
	// Rate multiplies the default request rates. Zero is one.
	Rate float64
	// Redact holds more patterns to mask.
	Redact []*regexp.Regexp
	// Lookups says what to ask CloudTrail, once the rest is read: pass analyzers.Lookups. With nil, nothing is asked.
	Lookups func(*evidence.Snapshot) []evidence.Lookup
	// Progress may be nil, and must be safe to call concurrently. It is told of each instance
	// before anything runs on it.
	Progress func(string)
	// Now tells the time by which instances age. With nil, it is the real one.
	Now func() time.Time

	// pace is the zero value outside tests, which cannot wait as long as a person would.
	pace pace
}

func (o Options) now() time.Time { return watch.Clock{Now: o.Now}.Time() }

func (o Options) say(format string, args ...any) {
	if o.Progress != nil {
		o.Progress(fmt.Sprintf(format, args...))
	}
}

// pace holds every time limit and interval.
type pace struct {
	// call bounds one attempt at a request, and connect the first contact with a Kubernetes API.
	call, connect time.Duration
	// backoff is the longest wait before a request is tried again.
	backoff time.Duration
	// script bounds the wait for a node script, and poll is the first wait between looks at it.
	script, poll time.Duration
	// watch is the wait between looks at a watched group, and capture between reads of its instance.
	watch, capture time.Duration
}

func (o Options) withDefaults() Options {
	if o.pace == (pace{}) {
		o.pace = pace{
			call: 30 * time.Second, connect: 3 * time.Second, backoff: 4 * time.Second,
			script: (deliverySeconds + scripts.TimeoutSeconds + 5) * time.Second, poll: 200 * time.Millisecond,
			watch: 10 * time.Second, capture: 90 * time.Second,
		}
	}
	if !(o.Rate > 0) {
		o.Rate = 1
	}
	return o
}

// Fleet says what to audit.
type Fleet struct {
	// Clusters is every cluster where it is empty.
	Clusters []string
	// Regions may hold "all", and is the configured region where it is empty.
	Regions            []string
	Profiles, RoleARNs []string
	// OrganizationRole names the role to assume in each account of the Organization.
	OrganizationRole string
	// Shard counts from 1 to Shards. The work is split by account and region. Zero is unsharded.
	Shard, Shards int
}

// PolicyOptions says what a policy is to allow.
type PolicyOptions struct {
	// SSM allows running the node scripts, through SSMDocument or else AWS's own documents.
	SSM                             bool
	SSMDocument, Cluster, Partition string
	// Organization allows listing an Organization's accounts and assuming a role in each.
	Organization bool
}
