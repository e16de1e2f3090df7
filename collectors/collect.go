package collectors

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/evidence"
)

// This file holds Collect, the read behind the diagnose command, and finds the cluster that the user means.

// Collect reads everything that affects whether the target's nodes join. If the target is a whole cluster, it
// reads every group's configuration, but only the logs of groups with a missing node or a health issue.
//
// It returns an error only if it cannot run at all, and the error says what to do. If ctx ends, it returns
// what it has read so far, and the snapshot lists the rest as not read.
func Collect(ctx context.Context, config aws.Config, target Target, options Options) (*evidence.Snapshot, error) {
	target, err := target.normalized()
	if err != nil {
		return nil, err
	}
	region, err := connect(ctx, config, options.withDefaults())
	if err != nil {
		return nil, err
	}
	reader, err := region.openCluster(ctx, target)
	if err != nil {
		return nil, err
	}
	return reader.readSnapshot(ctx)
}

// Names lists the clusters or, given a cluster, its managed node groups.
func Names(ctx context.Context, config aws.Config, cluster string) ([]string, error) {
	region, err := connect(ctx, config, Options{}.withDefaults())
	if err != nil {
		return nil, err
	}
	if cluster == "" {
		return region.clusterNames(ctx)
	}
	return region.nodegroupNames(ctx, cluster)
}

// openCluster finds the target's cluster, by its name or by a prefix of it, and returns a reader for it.
func (r *regionReader) openCluster(ctx context.Context, target Target) (*clusterReader, error) {
	started := r.options.now()
	target, err := r.locate(ctx, target)
	if err != nil {
		return nil, err
	}
	// First try the name as it was typed. If no cluster has it, take it as a prefix.
	if validEKSName.MatchString(target.Cluster) {
		described, err := r.describeCluster(ctx, target.Cluster)
		if fatal := fatalError(err, r.region); fatal != nil {
			return nil, fatal
		}
		if !isAWSNotFound(err) {
			return r.newClusterReader(evidence.Diagnose, target, started, described, err)
		}
	}
	names, err := r.clusterNames(ctx)
	if fatal := fatalError(err, r.region); fatal != nil {
		return nil, fatal
	}
	if target.Cluster == "" {
		return nil, fmt.Errorf("no cluster was given: pass --cluster%s", listWithPrefix(" with one of ", names))
	}
	name, ok := matchPrefix(target.Cluster, names)
	if !ok {
		search := failedSearch{
			kind:         "cluster",
			typed:        target.Cluster,
			place:        r.region,
			existing:     names,
			listErr:      err,
			adviceIfNone: "check --region and --profile",
		}
		return nil, search.err()
	}
	r.options.progressOfPrefix("cluster", target.Cluster, name)
	target.Cluster = name
	described, err := r.describeCluster(ctx, name)
	return r.newClusterReader(evidence.Diagnose, target, started, described, err)
}

func (r *regionReader) describeCluster(ctx context.Context, name string) (*ekstypes.Cluster, error) {
	out, err := r.eks.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &name})
	if err != nil {
		return nil, err
	}
	return out.Cluster, nil
}

func (r *regionReader) clusterNames(ctx context.Context) ([]string, error) {
	return allPages(ctx, eks.NewListClustersPaginator(r.eks, &eks.ListClustersInput{}),
		func(page *eks.ListClustersOutput) []string { return page.Clusters })
}
