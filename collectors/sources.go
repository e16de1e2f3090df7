package collectors

import (
	"context"
	"slices"

	"eksjoin-doctor/internal/evidence"

	"golang.org/x/sync/errgroup"
)

// source is one kind of evidence, and all that is needed to read it. A source records, and does
// not judge, so that a better rule helps an old bundle.
type source struct {
	name string
	// actions and kube hold the IAM actions and Kubernetes rights that it uses. Policy is made from them.
	actions []string
	kube    []kubeRule
	// follows holds the sources whose fields it uses. Sources that do not follow one another
	// run at the same time, so neither touches a field that the other writes.
	follows []*source
	// wanted, if set, goes only by the command and the cluster's description. A source that is not
	// wanted waits for nothing.
	wanted func(*reading) bool
	// extra marks a source that only adds detail. A diagnosis does not wait long for it, as a private
	// network may have no way to its service.
	extra bool
	read  func(context.Context, *reading)
}

// sources holds every source, each after those that it follows.
var sources = append(slices.Clip(evidenceSources), changeSource)

var evidenceSources = []*source{
	vpcSource, dhcpSource, prefixListSource, exclusionSource, interfaceSource,
	zoneSource, resolverRuleSource, transitSource,
	addonSource, daemonSetSource, awsAuthSource, nodeListSource, clusterRoleSource,
	groupSource, templateSource, activitySource, updateSource, launchedSource, instanceSource, otherTemplateSource,
	nodeSource, bystanderSource, hybridRoleSource,
	imageSource, instanceTypeSource, keyPairSource, keySource, associatedGroupSource,
	profileSource, roleSource, entrySource, awsAuthRowSource, cniRoleSource,
	statusCheckSource, podSource, csrSource, authenticatorSource, refusalSource, nodeLogSource,
	poolEventSource, controllerLogSource, eniConfigSource, podRefusalSource, webIdentitySource,
	osSource, windowsIPAMSource, clusterRightsSource,
}

// The conditions on which sources are wanted.
func diagnosing(r *reading) bool   { return !r.auditing() }
func wholeCluster(r *reading) bool { return r.target.whole() }

func (s *source) isWanted(r *reading) bool { return s.wanted == nil || s.wanted(r) }

func (s *source) run(ctx context.Context, r *reading) {
	if s.extra && diagnosing(r) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.options.pace.call/2)
		defer cancel()
	}
	s.read(ctx, r)
}

// readSources starts each source as soon as those that it follows are done, so that a slow service
// holds up only what depends on it. A source that the table leaves out has read nothing.
// It fails only where the target does not exist.
func readSources(ctx context.Context, r *reading, table []*source) error {
	done := make(map[*source]chan struct{}, len(table))
	for _, s := range table {
		done[s] = make(chan struct{})
	}
	running, ctx := errgroup.WithContext(ctx)
	for _, s := range table {
		running.Go(func() error {
			defer close(done[s])
			if !s.isWanted(r) {
				return nil
			}
			for _, earlier := range s.follows {
				if finished, inTable := done[earlier]; inTable {
					<-finished
				}
			}
			s.run(ctx, r)
			if s == groupSource {
				return r.noTarget
			}
			return nil
		})
	}
	return running.Wait()
}

// launchSources are those that tell what each group launches, and has launched.
var launchSources = []*source{templateSource, instanceSource, otherTemplateSource, bystanderSource}

// eachGroup makes a reader that reads every group in EC2 at once.
func eachGroup(read func(context.Context, *reading, *group)) func(context.Context, *reading) {
	return func(ctx context.Context, r *reading) {
		forEach(r.found, func(g *group) {
			if g.Kind != evidence.Hybrid {
				read(ctx, r, g)
			}
		})
	}
}
