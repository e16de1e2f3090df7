package analyzers

import (
	"cmp"
	"slices"
	"time"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
)

// This file finds who broke a group. It chooses what to search CloudTrail for, and picks the likeliest
// change from the answers.

const (
	// blameWindow is how far back CloudTrail is searched for a change to a resource at fault, if no node
	// shows when all was last well.
	blameWindow = 30 * 24 * time.Hour
	// joinPathWindow is the same for a search of everything that the nodes depend on.
	joinPathWindow = 24 * time.Hour
	// mostChanges keeps the list of changes to a few lines.
	mostChanges = 10
)

// Lookups returns the searches of CloudTrail that could show who broke a group. The caller runs them, adds
// the changes that they find to the snapshot, and then calls Analyze.
func Lookups(snapshot *evidence.Snapshot) []evidence.Lookup {
	var lookups []evidence.Lookup
	for i := range snapshot.Clusters {
		cluster := &snapshot.Clusters[i]
		for j := range cluster.Groups {
			lookup := analyzeGroup(snapshot, cluster, &cluster.Groups[j]).trailLookup()
			includesIt := func(other evidence.Lookup) bool {
				isSameSearch := slices.Equal(other.Resources, lookup.Resources) &&
					slices.Equal(other.Actions, lookup.Actions)
				return isSameSearch && !other.Since.After(lookup.Since) && !other.Until.Before(lookup.Until)
			}
			if len(lookup.Resources) > 0 && !slices.ContainsFunc(lookups, includesIt) {
				lookups = append(lookups, lookup)
			}
		}
	}
	return lookups
}

// trailLookup is the group's search of CloudTrail: for changes to the resource that the root cause blames.
// If nodes fail and no cause is known, it is for changes to anything that they depend on.
func (a *groupAnalysis) trailLookup() evidence.Lookup {
	now := a.snapshot.TakenAt
	if a.hasRootError() {
		root := a.causes[0].lead
		if blamed := blameOf(root); len(blamed.Resources) > 0 && blamed.Resources[0] != "" {
			blamed.Since = cmp.Or(blamed.Since, a.lastJoin(), now.Add(-blameWindow))
			blamed.Until = cmp.Or(blamed.Until, now)
			return blamed
		}
		// A timeout in a log says that the network is at fault, but not which part of it.
		isLoggedTimeout := root.fromLog && root.rule.stage == stageNetwork
		if root.fallback == notFallback && !isLoggedTimeout {
			return evidence.Lookup{}
		}
	}
	failedAt := a.firstFailure()
	if failedAt.IsZero() {
		return evidence.Lookup{}
	}
	since := a.lastJoin()
	if since.IsZero() || since.After(failedAt) {
		since = failedAt.Add(-joinPathWindow)
	}
	until := failedAt.Add(a.snapshot.Grace)
	if until.After(now) {
		until = now
	}
	return evidence.Lookup{
		Actions:   joinPathActions,
		Resources: joinPath(a.lastPass()),
		Since:     since,
		Until:     until,
		Index:     evidence.ByTime,
	}
}

// blameOf is what a fault blames, or else what its rule does. A fault in user data blames the launch template.
func blameOf(f *fault) evidence.Lookup {
	switch {
	case len(f.cloudTrail.Resources) > 0:
		return f.cloudTrail
	case f.rule.cloudTrail != nil:
		return f.rule.cloudTrail(f.pass)
	case f.rule.readsUserData() && !f.fromLog:
		return blameTemplate(f.pass)
	}
	return evidence.Lookup{}
}

// lastJoin is the launch time of the newest node that joined before the first failure. All was well then.
func (a *groupAnalysis) lastJoin() (last time.Time) {
	failed := a.firstFailure()
	for _, p := range a.instances {
		launched := p.instance.LaunchedAt
		if p.state == joined && launched.After(last) && (failed.IsZero() || launched.Before(failed)) {
			last = launched
		}
	}
	return last
}

// firstFailure is the time of the first launch that failed, or whose node did. A Node that has gone
// silent had joined, so its launch does not count.
func (a *groupAnalysis) firstFailure() time.Time {
	var times []time.Time
	for _, p := range a.instances {
		wentSilent := p.node() != nil && p.node().Ready.Status == "Unknown"
		if p.state.missing() && !wentSilent && !p.instance.LaunchedAt.IsZero() {
			times = append(times, p.instance.LaunchedAt)
		}
	}
	for _, activity := range a.group.Activities.Value { // newest first
		if !activityFailed(activity) {
			break
		}
		times = append(times, activity.At)
	}
	if len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

// changesMatching returns the changes in the snapshot that a search of CloudTrail asks about, oldest first.
func (a *groupAnalysis) changesMatching(lookup evidence.Lookup) []evidence.Change {
	isAsked := func(resource string) bool { return slices.Contains(lookup.Resources, resource) }
	return slices.DeleteFunc(slices.Clone(a.cluster.Changes), func(c evidence.Change) bool {
		inTime := !c.At.Before(lookup.Since) && !c.At.After(lookup.Until)
		return !inTime || !slices.Contains(lookup.Actions, c.Action) || !slices.ContainsFunc(c.Resources, isAsked)
	})
}

// addChangedBy adds to the root cause the change that most likely made it. That is the last change before the
// first failure or, if there is none, the first change after it.
func (a *groupAnalysis) addChangedBy() {
	if len(a.cluster.Changes) == 0 {
		return
	}
	lookup := a.trailLookup()
	changes := a.changesMatching(lookup)
	// Only the search for a group with no known cause goes by time.
	if lookup.Index == evidence.ByTime || len(changes) == 0 {
		return
	}
	failed := cmp.Or(a.firstFailure(), a.snapshot.TakenAt)
	likeliest := changes[0]
	for _, change := range changes {
		if !change.At.After(failed) {
			likeliest = change
		}
	}
	root := a.causes[0]
	root.ChangedBy = &ChangedBy{
		At:       likeliest.At,
		Action:   likeliest.Action,
		Resource: likeliest.Resources[0],
		Actor:    actorName(likeliest.By),
		Summary:  a.describeChange(likeliest),
	}
}

// joinPathChanges lists what changed before a failure whose cause was not found.
func (a *groupAnalysis) joinPathChanges() []Change {
	if len(a.cluster.Changes) == 0 && !a.cluster.ChangesSearched {
		return nil
	}
	lookup := a.trailLookup()
	if lookup.Index != evidence.ByTime {
		return nil
	}
	found := a.changesMatching(lookup)
	if len(found) == 0 && a.cluster.ChangesSearched {
		return []Change{{
			Summary: "CloudTrail shows no change to the nodes' network, role or template between " +
				toTheMinute(lookup.Since) + " and " + toTheMinute(lookup.Until) + ".",
		}}
	}
	var listed []Change
	for _, change := range found[max(0, len(found)-mostChanges):] {
		listed = append(listed, Change{Summary: a.describeChange(change)})
	}
	return listed
}

// describeChange says in a sentence who made a change, and how long before or after the first failure.
func (a *groupAnalysis) describeChange(change evidence.Change) string {
	actor := actorName(change.By)
	isOnlyService := change.By == evidence.Actor{Service: change.By.Service}
	if change.By.Service != "" && !isOnlyService {
		actor += ", through " + change.By.Service + ","
	}
	sentence := capitalized(actor) + " " + whatWasDone(change) + " at " + toTheMinute(change.At)
	switch failedAt := a.firstFailure(); {
	case failedAt.IsZero():
		return sentence + "."
	case change.At.After(failedAt):
		return sentence + ", " + roughDuration(change.At.Sub(failedAt)) + " after the first failed launch."
	default:
		return sentence + ", " + roughDuration(failedAt.Sub(change.At)) + " before the first failed launch."
	}
}

func actorName(actor evidence.Actor) string {
	switch {
	case actor.Role != "":
		return "the role " + awsname.LastPart(actor.Role) + " (session " + actor.Session + ")"
	case actor.User != "":
		return "the user " + actor.User
	case actor.Root:
		return "the account's root user"
	case actor.Service != "":
		return "the service " + actor.Service
	}
	return "someone"
}
