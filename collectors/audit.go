package collectors

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"golang.org/x/sync/errgroup"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/lists"
)

// This file is the audit command's read: it goes through accounts, regions and clusters, and gives one snapshot for
// each cluster. What cannot be read is reported as a gap: a note of what is missing, and why.

// How many accounts and clusters are read at the same time. Clusters use most of the memory, and a few of them
// are enough to use up a region's rate limits.
const (
	accountsAtOnce       = 8
	regionClustersAtOnce = 4
	clustersAtOnce       = 16
)

// allRegions, in Fleet.Regions, stands for every region that an account has enabled.
const allRegions = "all"

// Fleet says what to audit.
type Fleet struct {
	// Clusters lists the clusters to audit. If it is empty, every cluster is audited.
	Clusters []string
	// Regions may hold "all". If it is empty, the configured region is used.
	Regions []string
	// Profiles and RoleARNs each lead to one account.
	Profiles []string
	RoleARNs []string
	// OrganizationRole is the name of the role to assume in each account of the Organization.
	OrganizationRole string
	// Shard is this run's part of the work, from 1 to Shards. The work is split by account and region. If both
	// are zero, this run does all of it.
	Shard  int
	Shards int
}

// Audit reads what the next launch of every group in the fleet would use. It runs nothing on nodes.
//
// It calls onSnapshot, one call at a time, for each cluster that is finished. It also calls it with a snapshot
// that holds only a gap, for each account or region that could not be read, and if there is no cluster at all.
//
// It returns an error only if it cannot run, or if some of fleet.Clusters exist and another does not.
func Audit(
	ctx context.Context, config aws.Config, fleet Fleet, options Options, onSnapshot func(*evidence.Snapshot),
) error {
	if err := fleet.check(); err != nil {
		return err
	}
	fleet.Clusters = lists.DistinctNonEmpty(fleet.Clusters)
	fleet.Regions = lists.DistinctNonEmpty(fleet.Regions)
	if config.Region == "" && len(fleet.Regions) > 0 && !slices.Contains(fleet.Regions, allRegions) {
		config.Region = fleet.Regions[0]
	}
	audit := &audit{
		fleet:        fleet,
		options:      options.withDefaults(),
		onSnapshot:   onSnapshot,
		clusterSlots: make(chan struct{}, clustersAtOnce),
	}
	logins, err := audit.logins(ctx, config)
	if err != nil {
		return err
	}
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(accountsAtOnce)
	for _, login := range logins {
		running.Go(func() error { return audit.readAccount(ctx, login) })
	}
	if err := running.Wait(); err != nil {
		return err
	}
	if !audit.hasGaps && !slices.ContainsFunc(audit.existingClusters, fleet.includesCluster) {
		audit.emitGapOnly(audit.noClusterGap())
		return nil
	}
	return audit.checkClusterNames()
}

func (f Fleet) check() error {
	isUnsharded := f.Shards == 0 && f.Shard == 0
	isInRange := 1 <= f.Shard && f.Shard <= f.Shards
	if !isUnsharded && !isInRange {
		return fmt.Errorf("there is no shard %d of %d: pass --shard I/N, with I from 1 to N", f.Shard, f.Shards)
	}
	for _, name := range f.Regions {
		if name == allRegions {
			continue
		}
		if err := checkRegion(name); err != nil {
			return err
		}
	}
	return nil
}

func (f Fleet) includesCluster(cluster string) bool {
	return len(f.Clusters) == 0 || slices.Contains(f.Clusters, cluster)
}

// isInShard reports whether this shard audits the given region of the given account.
func (f Fleet) isInShard(account, region string) bool {
	if f.Shards <= 1 {
		return true
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(account + "/" + region))
	mixed := hash.Sum64() >> 16 // The lowest bits of FNV are not spread evenly.
	return int(mixed%uint64(f.Shards)) == f.Shard-1
}

// audit is the state of one call of Audit.
type audit struct {
	fleet   Fleet
	options Options
	// clusterSlots is a semaphore that limits how many clusters are read at once.
	clusterSlots chan struct{}
	// startedRegions holds each "account/region" that has been started, because two profiles may lead to the
	// same account.
	startedRegions sync.Map

	// mu guards the fields below.
	mu         sync.Mutex
	onSnapshot func(*evidence.Snapshot)
	// existingClusters holds the name of every cluster that was found, whether or not it is audited.
	existingClusters []string
	// hasGaps is true if something could not be read, so that more clusters may exist.
	hasGaps bool
	// searchedRegions holds the regions in which clusters were looked for.
	searchedRegions []string
}

func (a *audit) emit(snapshot *evidence.Snapshot) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.hasGaps = a.hasGaps || len(snapshot.Gaps) > 0
	a.onSnapshot(snapshot)
}

// emitGap reports a failed read that makes the verdict inconclusive. The region is empty for a whole account.
func (a *audit) emitGap(account, region, source string, err error) {
	gap := essentialGap(source, err)
	gap.Account = account
	gap.Region = region
	a.emitGapOnly(gap)
}

// emitGapOnly emits a snapshot that holds the gap and no cluster.
func (a *audit) emitGapOnly(gap evidence.Gap) {
	snapshot := &evidence.Snapshot{
		Purpose: evidence.Audit,
		TakenAt: time.Now().UTC(),
		Grace:   a.options.Grace,
		Gaps:    []evidence.Gap{gap},
	}
	intake.New(a.options.Redact).Finish(snapshot) // This masks any secret in the gap's text.
	a.emit(snapshot)
}

func (a *audit) readAccount(ctx context.Context, login accountLogin) error {
	account, regions := a.openAccount(ctx, login)
	running, ctx := errgroup.WithContext(ctx)
	for _, name := range regions {
		if _, taken := a.startedRegions.LoadOrStore(account.id+"/"+name, true); !taken {
			running.Go(func() error { return a.readRegion(ctx, account.openRegion(name)) })
		}
	}
	return running.Wait()
}

func (a *audit) readRegion(ctx context.Context, reader *regionReader) error {
	names, err := reader.clusterNames(ctx)
	// A caller who is allowed to describe only some clusters is often not allowed to list them.
	if isDenied(err) && len(a.fleet.Clusters) > 0 {
		names = a.fleet.Clusters
		err = nil
	}
	if err != nil {
		a.emitGap(reader.accountID, reader.region, "clusters", err)
		return nil
	}
	a.mu.Lock()
	a.searchedRegions = append(a.searchedRegions, reader.region)
	a.mu.Unlock()
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(regionClustersAtOnce)
	for _, name := range names {
		running.Go(func() error { return a.readCluster(ctx, reader, name) })
	}
	return running.Wait()
}

func (a *audit) readCluster(ctx context.Context, reader *regionReader, name string) error {
	if !a.fleet.includesCluster(name) {
		a.noteCluster(name)
		return nil
	}
	a.clusterSlots <- struct{}{}
	defer func() { <-a.clusterSlots }()
	started := time.Now()
	described, err := reader.describeCluster(ctx, name)
	if isAWSNotFound(err) {
		return nil
	}
	a.noteCluster(name)
	if err != nil && ctx.Err() != nil {
		a.emitGap(reader.accountID, reader.region, "cluster "+name, err) // Time is up, so every source would fail.
		return nil
	}
	// The reader takes err too. It records a failed description, and reads what it can without one.
	cluster, err := reader.newClusterReader(evidence.Audit, Target{Cluster: name}, started, described, err)
	if err != nil {
		return err
	}
	snapshot, err := cluster.readSnapshot(ctx)
	if err == nil {
		a.emit(snapshot)
	}
	return err
}

func (a *audit) noteCluster(cluster string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.existingClusters = append(a.existingClusters, cluster)
}

// noClusterGap says that no cluster was found. That makes the verdict inconclusive (Essential) unless the
// audit is sharded, because another shard may have found some.
func (a *audit) noClusterGap() evidence.Gap {
	regions := strings.Join(lists.DistinctNonEmpty(a.searchedRegions), ", ")
	gap := evidence.Gap{
		Source:    evidence.NoCluster,
		Essential: a.fleet.Shards <= 1,
		Reason:    "there is no cluster" + listWithPrefix(" named ", a.fleet.Clusters) + " in " + regions,
		Hint:      "Check --region, --regions and --profile.",
	}
	if len(a.searchedRegions) == 0 {
		gap.Reason = "this shard has no account or region to audit"
	}
	if len(a.existingClusters) > 0 {
		gap.Hint = listWithPrefix("Pass --cluster with one of ", a.existingClusters) + "."
	}
	return gap
}

// checkClusterNames returns an error if a cluster that the user asked for does not exist, which is usually a
// typing mistake. A sharded audit skips the check, because another shard may have the cluster.
func (a *audit) checkClusterNames() error {
	isMissing := func(name string) bool { return !slices.Contains(a.existingClusters, name) }
	missing := lists.Keep(a.fleet.Clusters, isMissing)
	if len(missing) == 0 || a.hasGaps || a.fleet.Shards > 1 {
		return nil
	}
	return fmt.Errorf("there is no cluster %s in the audited regions%s",
		strings.Join(missing, " or "), listWithPrefix(": choose from ", a.existingClusters))
}
