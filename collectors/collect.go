package collectors

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// Collect reads what bears on whether the target's nodes join. With no group or instance named, it
// reads every group's configuration, and the logs of those with a node missing or a health issue.
//
// It fails only where it cannot run, with a sentence that says what to do. Once ctx ends, it
// returns what it has, with gaps for the rest.
func Collect(ctx context.Context, config aws.Config, target Target, options Options) (*evidence.Snapshot, error) {
	target, err := target.normal()
	if err != nil {
		return nil, err
	}
	home, err := connect(ctx, config, options.withDefaults())
	if err != nil {
		return nil, err
	}
	reading, err := home.open(ctx, target)
	if err != nil {
		return nil, err
	}
	return reading.snapshot(ctx)
}

// Names lists the clusters or, given a cluster, its managed node groups.
func Names(ctx context.Context, config aws.Config, cluster string) ([]string, error) {
	home, err := connect(ctx, config, Options{}.withDefaults())
	if err != nil {
		return nil, err
	}
	if cluster == "" {
		return home.clusterNames(ctx)
	}
	return home.nodegroupNames(ctx, cluster)
}

// open finds the target's cluster.
func (r *region) open(ctx context.Context, target Target) (*reading, error) {
	started := r.options.now()
	target, err := r.locate(ctx, target)
	if err != nil {
		return nil, err
	}
	if clusterName.MatchString(target.Cluster) {
		described, err := r.describeCluster(ctx, target.Cluster)
		if fatal := cannotRun(err, r.name); fatal != nil {
			return nil, fatal
		}
		if !isAbsent(err) {
			return r.newReading(evidence.Diagnose, target, started, described, err)
		}
	}
	names, err := r.clusterNames(ctx)
	if fatal := cannotRun(err, r.name); fatal != nil {
		return nil, fatal
	}
	if target.Cluster == "" {
		return nil, fmt.Errorf("no cluster is named: pass --cluster%s", listed(" with one of ", names))
	}
	name, ok := byPrefix(target.Cluster, names)
	if !ok {
		return nil, noSuch("cluster", target.Cluster, r.name, names, err, "check --region and --profile")
	}
	r.options.say("Taking %q for the cluster %s", target.Cluster, name)
	target.Cluster = name
	described, err := r.describeCluster(ctx, name)
	return r.newReading(evidence.Diagnose, target, started, described, err)
}

func (r *region) describeCluster(ctx context.Context, name string) (*ekstypes.Cluster, error) {
	out, err := r.eks.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
	if err != nil {
		return nil, err
	}
	return out.Cluster, nil
}

func (r *region) clusterNames(ctx context.Context) ([]string, error) {
	return all(ctx, eks.NewListClustersPaginator(r.eks, &eks.ListClustersInput{}),
		func(page *eks.ListClustersOutput) []string { return page.Clusters })
}

// byPrefix returns the one name that starts with what was typed.
func byPrefix(typed string, names []string) (string, bool) {
	if slices.Contains(names, typed) {
		return typed, true
	}
	matches := lists.Keep(names, func(name string) bool { return strings.HasPrefix(name, typed) })
	if len(matches) != 1 {
		return "", false
	}
	return matches[0], true
}

// noSuch says that nothing has the name, and what does exist. The advice is for when nothing does.
func noSuch(kind, typed, place string, names []string, listing error, advice string) error {
	if matches := lists.Keep(names, func(name string) bool { return strings.HasPrefix(name, typed) }); len(matches) > 1 {
		return fmt.Errorf("%q starts the name of more than one %s in %s%s", typed, kind, place, listed(": choose one of ", matches))
	}
	switch {
	case listing != nil:
		return fmt.Errorf("there is no %s %q in %s, and the others could not be listed (%s): check the name", kind, typed, place, reasonOf(listing))
	case len(names) == 0:
		return fmt.Errorf("there is no %s %q in %s, nor any other: %s", kind, typed, place, advice)
	}
	return fmt.Errorf("there is no %s %q in %s%s", kind, typed, place, listed(": choose one of ", names))
}

// listed puts the lead before the names, and is empty without any.
func listed(lead string, names []string) string {
	const most = 20
	names = lists.Distinct(names)
	switch {
	case len(names) == 0:
		return ""
	case len(names) > most:
		return fmt.Sprintf("%s%s and %d more", lead, strings.Join(names[:most], ", "), len(names)-most)
	}
	return lead + strings.Join(names, ", ")
}
