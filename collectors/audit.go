package collectors

import (
	"context"
	"errors"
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

// How much is in flight at once. Clusters hold the memory, and a few of them fill a region's limits.
const (
	accountsAtOnce       = 8
	regionClustersAtOnce = 4
	clustersAtOnce       = 16
)

const allRegions = "all"

// Audit reads what the next launch of every group in the fleet would use, and runs nothing on nodes.
//
// It calls each, serially, with a snapshot of every cluster as it is finished, and with one that
// holds only a gap for every account or region that could not be read, and for finding no cluster.
// It fails only where it cannot run, or where some of the named clusters are found and another is nowhere.
func Audit(ctx context.Context, config aws.Config, fleet Fleet, options Options, each func(*evidence.Snapshot)) error {
	if err := fleet.check(); err != nil {
		return err
	}
	fleet.Clusters = lists.Distinct(fleet.Clusters)
	fleet.Regions = lists.Distinct(fleet.Regions)
	if config.Region == "" && len(fleet.Regions) > 0 && !slices.Contains(fleet.Regions, allRegions) {
		config.Region = fleet.Regions[0]
	}
	a := &audit{fleet: fleet, options: options.withDefaults(), each: each, slots: make(chan struct{}, clustersAtOnce)}
	members, err := a.members(ctx, config)
	if err != nil {
		return err
	}
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(accountsAtOnce)
	for _, member := range members {
		running.Go(func() error { return a.readAccount(ctx, member) })
	}
	if err := running.Wait(); err != nil {
		return err
	}
	if !a.incomplete && !slices.ContainsFunc(a.seen, fleet.wants) {
		a.emitAlone(a.noCluster())
		return nil
	}
	return a.checkNames()
}

func (f Fleet) check() error {
	if f.Shards < 0 || f.Shard > f.Shards || f.Shard < min(f.Shards, 1) {
		return fmt.Errorf("there is no shard %d of %d: pass --shard I/N, with I from 1 to N", f.Shard, f.Shards)
	}
	for _, name := range f.Regions {
		if err := checkRegion(name); name != allRegions && err != nil {
			return err
		}
	}
	return nil
}

func (f Fleet) wants(cluster string) bool {
	return len(f.Clusters) == 0 || slices.Contains(f.Clusters, cluster)
}

// owns says whether an account's region is this shard's.
func (f Fleet) owns(account, region string) bool {
	if f.Shards <= 1 {
		return true
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(account + "/" + region))
	return int((hash.Sum64()>>16)%uint64(f.Shards)) == f.Shard-1 // FNV's lowest bits mix poorly
}

type audit struct {
	fleet   Fleet
	options Options
	slots   chan struct{}
	// claimed holds each account and region that is taken, as two profiles may lead to one.
	claimed sync.Map

	mu   sync.Mutex
	each func(*evidence.Snapshot)
	// seen names the clusters that exist, and incomplete says that others may.
	seen       []string
	incomplete bool
	// searched names the regions whose clusters were looked for.
	searched []string
}

func (a *audit) emit(snapshot *evidence.Snapshot) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.incomplete = a.incomplete || len(snapshot.Gaps) > 0
	a.each(snapshot)
}

func (a *audit) emitGap(account, region, source string, err error) {
	gap := essential(source, err)
	gap.Account = account
	gap.Region = region
	a.emitAlone(gap)
}

func (a *audit) emitAlone(gap evidence.Gap) {
	snapshot := &evidence.Snapshot{Purpose: evidence.Audit, TakenAt: time.Now().UTC(), Grace: a.options.Grace, Gaps: []evidence.Gap{gap}}
	intake.New(a.options.Redact).Finish(snapshot)
	a.emit(snapshot)
}

func (a *audit) readAccount(ctx context.Context, m member) error {
	account, regions := a.enter(ctx, m)
	running, ctx := errgroup.WithContext(ctx)
	for _, name := range regions {
		if _, taken := a.claimed.LoadOrStore(account.id+"/"+name, true); !taken {
			running.Go(func() error { return a.readRegion(ctx, account.in(name)) })
		}
	}
	return running.Wait()
}

func (a *audit) readRegion(ctx context.Context, r *region) error {
	names, err := r.clusterNames(ctx)
	// A caller who may describe only some clusters may not list any.
	if isDenied(err) && len(a.fleet.Clusters) > 0 {
		names = a.fleet.Clusters
		err = nil
	}
	if err != nil {
		a.emitGap(r.id, r.name, "clusters", err)
		return nil
	}
	a.mu.Lock()
	a.searched = append(a.searched, r.name)
	a.mu.Unlock()
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(regionClustersAtOnce)
	for _, name := range names {
		running.Go(func() error { return a.readCluster(ctx, r, name) })
	}
	return running.Wait()
}

func (a *audit) readCluster(ctx context.Context, r *region, name string) error {
	if !a.fleet.wants(name) {
		a.see(name)
		return nil
	}
	a.slots <- struct{}{}
	defer func() { <-a.slots }()
	started := time.Now()
	described, err := r.describeCluster(ctx, name)
	if isAbsent(err) {
		return nil
	}
	a.see(name)
	if err != nil && ctx.Err() != nil {
		a.emitGap(r.id, r.name, "cluster "+name, err) // one gap, and not one for every source
		return nil
	}
	reading, err := r.newReading(evidence.Audit, Target{Cluster: name}, started, described, err)
	if err != nil {
		return err
	}
	snapshot, err := reading.snapshot(ctx)
	if err == nil {
		a.emit(snapshot)
	}
	return err
}

func (a *audit) see(cluster string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.seen = append(a.seen, cluster)
}

// noCluster is essential unless another shard may have clusters, which only the merge of them all can tell.
func (a *audit) noCluster() evidence.Gap {
	regions := strings.Join(lists.Distinct(a.searched), ", ")
	gap := evidence.Gap{
		Source: evidence.NoCluster, Essential: a.fleet.Shards <= 1,
		Reason: "there is no cluster" + listed(" named ", a.fleet.Clusters) + " in " + regions,
		Hint:   "Check --region, --regions and --profile.",
	}
	if len(a.searched) == 0 {
		gap.Reason = "no account's region fell to this shard"
	}
	if len(a.seen) > 0 {
		gap.Hint = listed("Pass --cluster with one of ", a.seen) + "."
	}
	return gap
}

// checkNames refuses to pass over a mistyped cluster. A shard cannot tell, as another may hold it.
func (a *audit) checkNames() error {
	missing := lists.Keep(a.fleet.Clusters, func(name string) bool { return !slices.Contains(a.seen, name) })
	if len(missing) == 0 || a.incomplete || a.fleet.Shards > 1 {
		return nil
	}
	return errors.New("there is no cluster " + strings.Join(missing, " or ") + " in the audited regions" + listed(": choose from ", a.seen))
}
