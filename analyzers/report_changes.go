package analyzers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
)

// How far back CloudTrail is searched where no node shows when all was last well.
const (
	blameWindow    = 30 * 24 * time.Hour
	joinPathWindow = 24 * time.Hour
	// mostChanges keeps the list of them to a few lines.
	mostChanges = 10
)

// Lookups returns what CloudTrail could tell of each group that has a fault, or a node missing for no known reason.
func Lookups(snapshot *evidence.Snapshot) []evidence.Lookup {
	var lookups []evidence.Lookup
	for i := range snapshot.Clusters {
		cluster := &snapshot.Clusters[i]
		for j := range cluster.Groups {
			lookup := analyzeGroup(snapshot, cluster, &cluster.Groups[j], Scope{}).lookup()
			isAsked := func(other evidence.Lookup) bool {
				return slices.Equal(other.Resources, lookup.Resources) && slices.Equal(other.Actions, lookup.Actions) &&
					!other.Since.After(lookup.Since) && !other.Until.Before(lookup.Until)
			}
			if len(lookup.Resources) > 0 && !slices.ContainsFunc(lookups, isAsked) {
				lookups = append(lookups, lookup)
			}
		}
	}
	return lookups
}

// lookup asks about what the root cause blames. Where nothing is blamed, it asks about the whole join path.
func (a *analysis) lookup() evidence.Lookup {
	now := a.snapshot.TakenAt
	var root *fault
	if len(a.causes) > 0 && a.causes[0].Severity == Error {
		root = a.causes[0].lead
	}
	if blamed := blameOf(root); len(blamed.Resources) > 0 && blamed.Resources[0] != "" {
		blamed.Since = cmp.Or(blamed.Since, a.lastJoin(), now.Add(-blameWindow))
		blamed.Until = cmp.Or(blamed.Until, now)
		return blamed
	}
	failed := a.firstFailure()
	// A logged timeout says that the network is at fault, and not what in it.
	hasCause := root != nil && root.fallback == specific && (!root.fromLog || root.rule.stage != stageNetwork)
	if hasCause || failed.IsZero() {
		return evidence.Lookup{}
	}
	since := a.lastJoin()
	if since.IsZero() || since.After(failed) {
		since = failed.Add(-joinPathWindow)
	}
	until := failed.Add(a.snapshot.Grace)
	if until.After(now) {
		until = now
	}
	return evidence.Lookup{
		Actions: joinPathActions, Resources: joinPath(a.passes[len(a.passes)-1]),
		Since: since, Until: until, Index: evidence.ByTime,
	}
}

func blameOf(f *fault) evidence.Lookup {
	switch {
	case f == nil:
		return evidence.Lookup{}
	case len(f.blames.Resources) > 0:
		return f.blames
	case f.rule.blames != nil:
		return f.rule.blames(f.pass)
	case f.rule.readsPlan() && !f.fromLog:
		return blameTemplate(f.pass)
	}
	return evidence.Lookup{}
}

// lastJoin is the launch of the newest node that joined, before any launch that failed.
func (a *analysis) lastJoin() (last time.Time) {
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
func (a *analysis) firstFailure() time.Time {
	var times []time.Time
	for _, p := range a.instances {
		wentSilent := p.node() != nil && p.node().Ready.Status == "Unknown"
		if p.state.missing() && !wentSilent && !p.instance.LaunchedAt.IsZero() {
			times = append(times, p.instance.LaunchedAt)
		}
	}
	for _, activity := range a.group.Activities.Value {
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

// answers returns the recorded changes that a lookup asks about, oldest first.
func (a *analysis) answers(lookup evidence.Lookup) []evidence.Change {
	isAsked := func(resource string) bool { return slices.Contains(lookup.Resources, resource) }
	return slices.DeleteFunc(slices.Clone(a.cluster.Changes), func(c evidence.Change) bool {
		inTime := !c.At.Before(lookup.Since) && !c.At.After(lookup.Until)
		return !inTime || !slices.Contains(lookup.Actions, c.Action) || !slices.ContainsFunc(c.Resources, isAsked)
	})
}

// nameChanger adds to the root cause the change that most likely made it: the last one before the first
// failure or, failing that, the first one after.
func (a *analysis) nameChanger() {
	if len(a.cluster.Changes) == 0 {
		return
	}
	lookup := a.lookup()
	changes := a.answers(lookup)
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
		At: likeliest.At, Action: likeliest.Action, Resource: likeliest.Resources[0],
		Actor: actorName(likeliest.By), Summary: a.tell(likeliest),
	}
}

// joinPathChanges lists what changed before a failure whose cause was not found.
func (a *analysis) joinPathChanges() []Change {
	if len(a.cluster.Changes) == 0 && !a.cluster.ChangesSearched {
		return nil
	}
	lookup := a.lookup()
	if lookup.Index != evidence.ByTime {
		return nil
	}
	found := a.answers(lookup)
	if len(found) == 0 && a.cluster.ChangesSearched {
		return []Change{{Summary: "CloudTrail shows no change to the nodes' network, role or template between " +
			lookup.Since.UTC().Format(minuteUTC) + " and " + lookup.Until.UTC().Format(minuteUTC) + "."}}
	}
	var listed []Change
	for _, change := range found[max(0, len(found)-mostChanges):] {
		listed = append(listed, Change{Summary: a.tell(change)})
	}
	return listed
}

// tell says who made a change, and when.
func (a *analysis) tell(change evidence.Change) string {
	actor := actorName(change.By)
	if change.By.Service != "" && change.By != (evidence.Actor{Service: change.By.Service}) {
		actor += ", through " + change.By.Service + ","
	}
	told := fmt.Sprintf("%s called %s on %s at %s", strings.ToUpper(actor[:1])+actor[1:], change.Action,
		list(change.Resources), change.At.UTC().Format(minuteUTC))
	switch failed := a.firstFailure(); {
	case failed.IsZero():
		return told + "."
	case change.At.After(failed):
		return told + ", " + roughly(change.At.Sub(failed)) + " after the first failed launch."
	default:
		return told + ", " + roughly(failed.Sub(change.At)) + " before the first failed launch."
	}
}

func actorName(actor evidence.Actor) string {
	switch {
	case actor.Role != "":
		return "the role " + nameOf(actor.Role) + " (session " + actor.Session + ")"
	case actor.User != "":
		return "the user " + actor.User
	case actor.Root:
		return "the account's root user"
	case actor.Service != "":
		return "the service " + actor.Service
	}
	return "someone"
}

// roughly spells a time in its largest unit that gives at least two.
func roughly(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%d days", d/day)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%d hours", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%d minutes", d/time.Minute)
	}
	return "under 2 minutes"
}
