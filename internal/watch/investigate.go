package watch

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// inquiry is a group to diagnose. With no members, it is about the group's launches alone.
type inquiry struct {
	group   Group
	members []Member
	turn    *turn
}

const (
	sampleSize = 3
	// captureLimit is diagnose's own.
	captureLimit = 2 * time.Minute
	// drainLimit lets a diagnosis finish once the watcher is stopped, as the script never runs there again.
	// It is within the 30 seconds that Kubernetes gives a pod.
	drainLimit     = 20 * time.Second
	outlinesKept   = 32
	instancesShown = 20

	neverJoined        = "instance-never-joined"
	neverJoinedSummary = "An instance is past its grace time with no Ready Node, and the evidence does not show why."
)

var errNoNodes = errors.New("the group is not meant to hold nodes")

func (w *Watcher) investigate(caller context.Context, in inquiry) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(caller))
	defer cancel()
	defer context.AfterFunc(caller, func() { time.AfterFunc(drainLimit, cancel) })()
	err := w.diagnose(ctx, in)

	w.mu.Lock()
	defer w.mu.Unlock()
	now := w.config.Clock.Time()
	turn := in.turn
	turn.failure = ""
	turn.holdsNoNodes = errors.Is(err, errNoNodes)
	switch {
	case turn.holdsNoNodes:
		turn.forInstances = now.Add(longestTurn)
		turn.forLaunch = turn.forInstances
	case err != nil:
		turn.failure = "The group " + in.group.Name + " could not be diagnosed, and will be tried again: " +
			err.Error() + "."
		turn.forInstances = now.Add(w.config.Interval)
		turn.forLaunch = turn.forInstances
	default:
		for _, m := range in.members {
			turn.forInstances = now.Add(shortestTurn)
			if m.Overdue && m.LaunchedAt.After(turn.examinedUpTo) {
				turn.examinedUpTo = m.LaunchedAt
			}
		}
		if in.group.CannotLaunch {
			turn.launchWait = min(max(2*turn.launchWait, shortestTurn), longestTurn)
			turn.forLaunch = now.Add(turn.launchWait)
		}
	}
}

// diagnose first reads the group without running anything on it. The script runs only if what that
// shows has not been seen in an open alert.
func (w *Watcher) diagnose(ctx context.Context, in inquiry) error {
	request := Request{Group: in.group.GroupID, Sample: w.sampleOf(in.members)}
	needsNodes := slices.ContainsFunc(in.members, func(m Member) bool { return m.State == Failing })
	snapshot, err := w.capture(ctx, request, needsNodes)
	if err != nil {
		return err
	}
	causes := w.config.Judge.Causes(snapshot)
	members := w.unfamiliar(in.group.GroupID, stillFailing(in.members, snapshot, causes), causes)
	outlines := outlinesOf(members, causes)
	if len(members) > 0 {
		request.Sample = w.sampleOf(members)
		request.Scripted = w.claimForScript(request.Sample)
		// If the instances are deleted in between, the first snapshot is all that is left of them.
		if deeper, err := w.capture(ctx, request, needsNodes); err == nil && holdsAny(deeper, request.Sample) {
			snapshot = deeper
			causes = w.config.Judge.Causes(snapshot)
			members = stillFailing(members, snapshot, causes)
		}
	}
	faults := faultsOf(members, request.Sample, causes, Cause{
		Rule: neverJoined, Fingerprint: digest(w.config.Store.state.Cluster, in.group.key(), neverJoined),
	})
	if i := slices.IndexFunc(causes, isOfLaunch(in.group)); i >= 0 && in.group.CannotLaunch {
		faults = append(faults, &fault{Cause: causes[i], ofLaunch: true})
	}
	w.raise(in.group, faults, outlines, snapshot)
	return nil
}

// isOfLaunch matches the causes that no instance in service has.
func isOfLaunch(g Group) func(Cause) bool {
	inService := setOf(idsOf(lists.Keep(g.Members, func(m Member) bool { return m.State != Away })))
	return func(c Cause) bool {
		return !slices.ContainsFunc(c.Instances, func(id string) bool { return inService[id] })
	}
}

func (w *Watcher) capture(ctx context.Context, request Request, needsNodes bool) (*evidence.Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, captureLimit)
	defer cancel()
	snapshot, err := w.config.Source.Capture(ctx, request)
	if err != nil {
		return nil, err
	}
	cluster := snapshot.Clusters[0]
	gaps := cluster.Gaps
	if len(cluster.Groups) > 0 {
		group := cluster.Groups[0]
		isUnread := func(i evidence.Instance) bool { return needsNodes && !i.Gone() && !i.Node.Known }
		if len(request.Sample) == 0 || (group.Instances.Known &&
			!slices.ContainsFunc(group.Instances.Value, isUnread)) {
			return snapshot, nil
		}
		return nil, errors.New("its instances or their Nodes could not be read")
	}
	if i := slices.IndexFunc(gaps, func(gap evidence.Gap) bool { return gap.Essential }); i >= 0 {
		return nil, errors.New(gaps[i].Source + ": " + gaps[i].Reason)
	}
	return nil, errNoNodes
}

func instancesIn(snapshot *evidence.Snapshot) []evidence.Instance {
	return snapshot.Clusters[0].Groups[0].Instances.Value
}

func holdsAny(snapshot *evidence.Snapshot, ids []string) bool {
	return slices.ContainsFunc(instancesIn(snapshot), func(i evidence.Instance) bool {
		return !i.Gone() && slices.Contains(ids, i.ID)
	})
}

// stillFailing leaves out the members that have joined or left since the poll. One whose Node cannot be
// read counts only if an error names it.
func stillFailing(members []Member, snapshot *evidence.Snapshot, causes []Cause) []Member {
	blamed := map[string]bool{}
	for _, cause := range causes {
		maps.Copy(blamed, setOf(cause.Instances))
	}
	failing := map[string]bool{}
	for _, i := range instancesIn(snapshot) {
		node, known := i.Node.Get()
		isMissing := known && (node == nil || !node.IsReady())
		failing[i.ID] = !i.Gone() && (isMissing || blamed[i.ID])
	}
	return lists.Keep(members, func(m Member) bool { return failing[m.ID] })
}

// outlinesOf gives, by instance, all that is known of its failure before the script runs: what it was
// launched from, and the first cause that names it. Instances with one outline are taken to have one fault.
func outlinesOf(members []Member, causes []Cause) map[string]string {
	firstCause := map[string]string{}
	for _, cause := range slices.Backward(causes) {
		for _, id := range cause.Instances {
			firstCause[id] = cause.Fingerprint
		}
	}
	outlines := map[string]string{}
	for _, m := range members {
		outlines[m.ID] = digest(m.Recipe, firstCause[m.ID])
	}
	return outlines
}

// unfamiliar adds each member to the open alert that has its outline, and returns the others.
func (w *Watcher) unfamiliar(id GroupID, members []Member, causes []Cause) []Member {
	w.mu.Lock()
	defer w.mu.Unlock()
	alerts := w.alertsOf(id)
	outlines := outlinesOf(members, causes)
	return lists.Keep(members, func(m Member) bool {
		i := slices.IndexFunc(alerts, func(a *alert) bool { return slices.Contains(a.Outlines, outlines[m.ID]) })
		if i >= 0 {
			alerts[i].add(m, outlines[m.ID])
		}
		return i < 0
	})
}

func (a *alert) add(m Member, outline string) {
	a.Instances[m.ID] = true
	if m.LaunchedAt.After(a.LastFailure) {
		a.LastFailure = m.LaunchedAt
	}
	if !slices.Contains(a.Outlines, outline) {
		a.Outlines = append(a.Outlines[max(0, len(a.Outlines)+1-outlinesKept):], outline)
	}
}

// sampleOf takes one of each recipe first. It prefers those that can still be sent the script, and then
// the newest, which last the longest.
func (w *Watcher) sampleOf(members []Member) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	scripted := w.state().Scripted
	members = slices.Clone(members)
	slices.SortStableFunc(members, func(a, b Member) int {
		return cmp.Or(scripted[a.ID].Compare(scripted[b.ID]), b.LaunchedAt.Compare(a.LaunchedAt))
	})
	var firsts, rest []Member
	seen := map[string]bool{}
	for _, m := range members {
		if seen[m.Recipe] {
			rest = append(rest, m)
		} else {
			firsts = append(firsts, m)
		}
		seen[m.Recipe] = true
	}
	return idsOf(append(firsts, rest...)[:min(len(members), sampleSize)])
}

// claimForScript returns the instances on which the script has never run. It notes them on the disk
// first, so that a crash does not run it twice.
func (w *Watcher) claimForScript(ids []string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	scripted := w.state().Scripted
	ids = lists.Keep(ids, func(id string) bool { return scripted[id].IsZero() })
	for _, id := range ids {
		scripted[id] = w.config.Clock.Time()
	}
	w.flush()
	return ids
}

// fault is a cause, and what it accounts for.
type fault struct {
	Cause
	members  []Member
	ofLaunch bool
}

// faultsOf gives each member to one cause. A second error of the same instances is in the bundle, and is
// no fault of its own. A member that no cause names goes with the sampled one of its recipe.
func faultsOf(members []Member, sample []string, causes []Cause, noCause Cause) []*fault {
	var faults []*fault
	taken := map[string]bool{}
	byRecipe := map[string]*fault{}
	for _, cause := range causes {
		named := setOf(cause.Instances)
		own := lists.Keep(members, func(m Member) bool { return named[m.ID] && !taken[m.ID] })
		isSecondError := slices.ContainsFunc(cause.Instances, func(id string) bool { return taken[id] })
		hasSampled := slices.ContainsFunc(own, func(m Member) bool { return slices.Contains(sample, m.ID) })
		if len(own) == 0 || (isSecondError && !hasSampled) {
			continue
		}
		found := &fault{Cause: cause, members: own}
		faults = append(faults, found)
		for _, m := range own {
			taken[m.ID] = true
			byRecipe[m.Recipe] = cmp.Or(byRecipe[m.Recipe], found)
		}
	}
	rest := &fault{Cause: noCause}
	if i := slices.IndexFunc(causes, func(c Cause) bool { return len(c.Instances) == 0 }); i >= 0 {
		rest.Cause = causes[i] // an error of the whole group
	}
	sampledRecipes := map[string]bool{}
	for _, m := range members {
		sampledRecipes[m.Recipe] = sampledRecipes[m.Recipe] || slices.Contains(sample, m.ID)
	}
	for _, m := range members {
		// One of a recipe that the sample had no room for waits for the group's next turn.
		if !taken[m.ID] && sampledRecipes[m.Recipe] {
			owner := cmp.Or(byRecipe[m.Recipe], rest)
			owner.members = append(owner.members, m)
		}
	}
	if len(rest.members) > 0 {
		faults = append(faults, rest)
	}
	return faults
}

// raise opens an alert for each fault that has none, and saves one bundle for them all.
func (w *Watcher) raise(g Group, faults []*fault, outlines map[string]string, snapshot *evidence.Snapshot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := w.config.Clock.Time()
	judge := w.config.Judge
	var news []*alert
	for _, f := range faults {
		open := w.alertsOf(g.GroupID)
		i := slices.IndexFunc(open, func(a *alert) bool { return a.Fingerprint == f.Fingerprint })
		if i < 0 {
			i = len(open)
			open = append(open, &alert{
				GroupKey: g.key(), Group: judge.Mask(g.Name), Rule: f.Rule, Fingerprint: f.Fingerprint,
				Instances: map[string]bool{}, Silent: judge.Suppressed(g.Name, f.Cause),
			})
			w.state().Alerts = append(w.state().Alerts, open[i])
			news = append(news, open[i])
		}
		for _, m := range f.members {
			open[i].add(m, outlines[m.ID])
		}
		if f.ofLaunch {
			open[i].OfLaunch = true
			open[i].LastFailure = now
		}
		// Only a node that starts from now on shows that a fault of the past is fixed.
		for _, m := range g.In(Usable) {
			if m.LaunchedAt.After(open[i].LastFailure) {
				open[i].LastFailure = m.LaunchedAt
			}
		}
	}
	if news = lists.Keep(news, func(a *alert) bool { return !a.Silent }); len(news) > 0 {
		w.announce(news, snapshot)
	}
	w.flush()
}

func (w *Watcher) announce(alerts []*alert, snapshot *evidence.Snapshot) {
	var path string
	bundle, summaries, err := w.config.Judge.Pack(snapshot)
	if err == nil {
		path, err = w.config.Store.add(w.config.Clock.Time(), alerts[0].cause(), bundle)
	}
	if err != nil {
		w.config.Say("The bundle of " + alerts[0].Group + " was not saved: " + err.Error() + ".")
	}
	for _, a := range alerts {
		event := w.event(Fault, a, cmp.Or(summaries[a.Fingerprint], neverJoinedSummary))
		ids := slices.Sorted(maps.Keys(a.Instances))
		event.Instances = lists.Convert(ids[:min(len(ids), instancesShown)], w.config.Judge.Mask)
		event.InstanceCount = len(ids)
		event.Bundle = path
		w.raised[a.Rule]++
		w.config.Emit(event)
	}
}

func idsOf(members []Member) []string {
	return lists.Convert(members, func(m Member) string { return m.ID })
}

func setOf(ids []string) map[string]bool {
	set := make(map[string]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}
