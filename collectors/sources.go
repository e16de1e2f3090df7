package collectors

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file defines a source, which is one step of reading a cluster, and runs the sources. Each source_*.go file
// adds its own sources by calling register.

// source is one kind of evidence, with everything that is needed to read it. A source only records what it
// finds and does not judge it, so that a better rule also helps with an old bundle.
type source struct {
	name string
	// actions lists the IAM actions that read uses. Policy is made from them.
	actions []string
	// kubeRules lists the Kubernetes rights that read uses. Policy is made from them too.
	kubeRules []kubeRule
	// runsAfter lists the sources whose results read uses. Other sources run at the same time as this one, so
	// read must not touch a field that they write.
	runsAfter []*source
	// runsLast, in place of runsAfter, makes the source wait for every source that does not have it set. No
	// source may run after such a source.
	runsLast bool
	// condition, if set, says whether to read the source. It runs before any source has finished, so it may
	// look only at the command and at the cluster's description.
	condition func(*clusterReader) bool
	// isOptional marks a source that only adds detail. A diagnosis does not wait long for it, because a
	// private network may have no route to its service.
	isOptional bool
	read       func(context.Context, *clusterReader)
}

// sources lists every source. Each comes after the sources that it waits for, because Go initializes the
// variables in a source's runsAfter before it calls register for that source. The list is complete only after
// the package is initialized, so no variable's initializer may read it.
var sources []*source

// register adds a source to sources, in front of any that runs last. Assign the result to a named variable if
// another source runs after this one, and otherwise to _.
func register(s *source) *source {
	at := slices.IndexFunc(sources, func(other *source) bool { return other.runsLast })
	if at < 0 {
		at = len(sources)
	}
	sources = slices.Insert(sources, at, s)
	return s
}

// prerequisites returns the sources that must finish before this one starts.
func (s *source) prerequisites() []*source {
	if s.runsLast {
		return lists.Keep(sources, func(other *source) bool { return !other.runsLast })
	}
	return s.runsAfter
}

// isDiagnosis is the condition of a source that an audit does not need.
func isDiagnosis(r *clusterReader) bool { return !r.isAudit() }

// targetsWholeCluster is the condition of a source that a read of one group does not need.
func targetsWholeCluster(r *clusterReader) bool { return r.target.isWholeCluster() }

func (s *source) applies(r *clusterReader) bool { return s.condition == nil || s.condition(r) }

func (s *source) run(ctx context.Context, reader *clusterReader) {
	if s.isOptional && isDiagnosis(reader) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, reader.options.timing.call/2)
		defer cancel()
	}
	s.read(ctx, reader)
}

// readSources starts each source as soon as those that it follows are done, so that a slow service delays only
// what depends on it. No source waits for one that is not in the table. It returns an error only if the target
// does not exist.
func readSources(ctx context.Context, reader *clusterReader, table []*source) error {
	done := make(map[*source]chan struct{}, len(table))
	for _, s := range table {
		done[s] = make(chan struct{})
	}
	running, ctx := errgroup.WithContext(ctx)
	for _, source := range table {
		running.Go(func() error {
			defer close(done[source])
			if !source.applies(reader) {
				return nil
			}
			for _, earlier := range source.prerequisites() {
				if finished, inTable := done[earlier]; inTable {
					<-finished
				}
			}
			source.run(ctx, reader)
			// groupSource looks for the target. If it finds none, the error cancels the other sources.
			if source == groupSource {
				return reader.targetErr
			}
			return nil
		})
	}
	return running.Wait()
}

// launchSources are the sources that say what each group launches and has launched.
var launchSources = []*source{templateSource, instanceSource, otherTemplateSource, nonNodeGroupSource}

// eachGroup turns a function that reads one group into one that reads all groups at the same time. It skips
// hybrid nodes, because they are not in EC2.
func eachGroup(read func(context.Context, *clusterReader, *groupState)) func(context.Context, *clusterReader) {
	return func(ctx context.Context, reader *clusterReader) {
		forEachParallel(reader.foundGroups, func(group *groupState) {
			if group.Kind != evidence.Hybrid {
				read(ctx, reader, group)
			}
		})
	}
}
