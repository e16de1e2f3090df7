// Package collectors fills a snapshot from AWS, Kubernetes and the nodes themselves.
//
// It judges nothing and changes nothing. What cannot be read is recorded as a gap (what is missing, and
// why), never as an empty list, and the rest of the read goes on.
//
// Collect, Audit, Watch and Observe are the ways in. Each opens a session (session.go), makes a clusterReader
// (reader.go) and runs the sources (sources.go). A source reads one kind of evidence, and each source_*.go file
// registers those of one topic.
package collectors

import (
	"fmt"
	"math"
	"regexp"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/watch"
	"eksjoin-doctor/scripts"
)

// Target says what to diagnose: a cluster, and at most one group or instance of it.
type Target struct {
	Cluster   string
	Nodegroup string
	ASG       string
	NodePool  string
	Instance  string
	// Name is a name whose kind is not known: that of a node, a NodeClaim or any kind of group.
	Name string
	// DefaultCluster is used if Cluster is empty and the group or instance does not lead to a cluster.
	DefaultCluster string
}

// Options says how to collect.
type Options struct {
	// NoSSM is true if nothing may be run on nodes.
	NoSSM bool
	// SSMDocument is the name of an installed copy of the node scripts, to run in place of AWS's documents.
	SSMDocument string
	// Kubeconfig and Context, if set, are used to reach the Kubernetes API in place of the cluster's endpoint.
	Kubeconfig string
	Context    string
	// Grace is how long an instance with no fault counts as still joining.
	Grace time.Duration
	// Rate multiplies the default request rates. Zero means 1.
	Rate float64
	// Redact holds more patterns to mask.
	Redact []*regexp.Regexp
	// Lookups says what to ask CloudTrail after everything else is read: pass analyzers.Lookups. If it is nil,
	// CloudTrail is not asked.
	Lookups func(*evidence.Snapshot) []evidence.Lookup
	// Progress receives progress messages, and is told of each instance before anything runs on it. It may be
	// nil, and must be safe for concurrent use.
	Progress func(string)
	// Now is the clock that gives instances their age. If it is nil, the real clock is used.
	Now func() time.Time

	// timing is set only by tests, which need shorter waits.
	timing timing
}

func (o Options) now() time.Time { return watch.Clock{Now: o.Now}.Time() }

func (o Options) progress(format string, args ...any) {
	if o.Progress != nil {
		o.Progress(fmt.Sprintf(format, args...))
	}
}

// timing holds every time limit and interval.
type timing struct {
	// call limits one attempt at a request.
	call time.Duration
	// connect limits the first contact with a Kubernetes API.
	connect time.Duration
	// backoff is the longest wait before a request is tried again.
	backoff time.Duration
	// script limits the wait for a node script.
	script time.Duration
	// poll is the first wait before asking whether a node script has finished. Later waits are longer.
	poll time.Duration
	// watch is the wait between two polls of a watched group.
	watch time.Duration
	// capture is the wait between two full reads of a watched instance.
	capture time.Duration
}

func (o Options) withDefaults() Options {
	if o.timing == (timing{}) {
		o.timing = timing{
			call:    30 * time.Second,
			connect: 3 * time.Second,
			backoff: 4 * time.Second,
			script:  (deliverySeconds + scripts.TimeoutSeconds + 5) * time.Second,
			poll:    200 * time.Millisecond,
			watch:   10 * time.Second,
			capture: 90 * time.Second,
		}
	}
	if o.Rate <= 0 || math.IsNaN(o.Rate) {
		o.Rate = 1
	}
	return o
}
