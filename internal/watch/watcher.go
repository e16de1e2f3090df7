package watch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// Source reads one cluster.
type Source interface {
	Look(context.Context) View
	Capture(context.Context, Request) (*evidence.Snapshot, error)
}

// Cause is an error that is no consequence of another.
type Cause struct {
	Rule, Fingerprint string
	// Instances is empty where the cause is the next launch's.
	Instances []string
}

// Judge applies the rules, and the user's suppressions and masks.
type Judge interface {
	// Causes returns the most urgent first.
	Causes(*evidence.Snapshot) []Cause
	Suppressed(group string, cause Cause) bool
	// Pack masks the snapshot, and returns its bundle and the summary of each finding by its fingerprint.
	Pack(*evidence.Snapshot) (bundle []byte, summaries map[string]string, err error)
	Mask(text string) string
}

// EventKind is Fault or Recovery.
type EventKind string

// The kinds of event.
const (
	Fault    EventKind = "fault"
	Recovery EventKind = "recovery"
)

// Event is one line of the output. Its JSON fields are a promise.
type Event struct {
	Time        time.Time `json:"time"`
	Event       EventKind `json:"event"`
	Cluster     string    `json:"cluster"`
	Group       string    `json:"group"`
	Rule        string    `json:"rule"`
	Fingerprint string    `json:"fingerprint"`
	Summary     string    `json:"summary"`
	// Instances holds the first few of the InstanceCount that have the fault.
	Instances     []string `json:"instances,omitempty"`
	InstanceCount int      `json:"instanceCount,omitempty"`
	// Bundle is empty where it could not be saved.
	Bundle string `json:"bundle,omitempty"`
}

// Config is all that a watcher needs.
type Config struct {
	Cluster  string
	Source   Source
	Judge    Judge
	Store    *Store
	Clock    Clock
	Interval time.Duration
	// Emit and Say are never called at the same time as themselves or each other.
	Emit func(Event)
	Say  func(string)
}

// Watcher follows every group of a cluster.
type Watcher struct {
	config Config
	status atomic.Pointer[Status]

	// mu guards the rest, and the store, while groups are being diagnosed.
	mu       sync.Mutex
	troubles Troubles
	turns    map[GroupID]*turn
	raised   map[string]int
	lastGood time.Time
}

// turn is when a group may next be diagnosed.
type turn struct {
	forInstances, forLaunch time.Time
	// launchWait doubles while the signs of a failing launch stand.
	launchWait time.Duration
	// examinedUpTo is the latest launch that was diagnosed while the Nodes could not be read.
	examinedUpTo time.Time
	// holdsNoNodes marks an Auto Scaling group that only has the cluster's tag.
	holdsNoNodes bool
	// failure says why the last diagnosis could not be made.
	failure string
}

const (
	groupsAtOnce = 8
	// A group is diagnosed at most once in shortestTurn, which leaves two tries between the default
	// grace time and Karpenter's deletion.
	shortestTurn = 2 * time.Minute
	longestTurn  = 32 * time.Minute
	// quietFor is how long a group must show nothing before its fault is taken to be over without proof.
	quietFor = 10 * time.Minute
	// scriptedKept outlasts any time for which EC2 may leave an instance out of its lists.
	scriptedKept = 24 * time.Hour
)

// New returns a watcher that goes on from the store's state.
func New(config Config) *Watcher {
	w := &Watcher{config: config, turns: map[GroupID]*turn{}, raised: map[string]int{}}
	w.troubles.Say = config.Say
	w.publish(View{})
	return w
}

// Run polls until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	Loop(ctx, w.config.Clock, w.config.Interval, w.config.Source.Look, func(view View) Next { return w.act(ctx, view) })
}

func (w *Watcher) act(ctx context.Context, view View) Next {
	w.troubles.Note(view)
	if len(view.Troubles) == 0 {
		w.lastGood = view.At
	}
	if view.ShowsNodes() {
		w.forgetWhatIsGone(view)
		w.review(view)
	}
	w.publish(view)

	due := w.due(view)
	var running sync.WaitGroup
	for _, inquiry := range due[:min(len(due), groupsAtOnce)] {
		running.Go(func() { w.investigate(ctx, inquiry) })
	}
	running.Wait()

	var failure string
	for _, turn := range w.turns {
		failure = max(failure, turn.failure)
	}
	w.troubles.Set(Diagnosis, failure)
	w.flush()
	w.publish(view)
	if len(due) > groupsAtOnce {
		return Again
	}
	return Wait
}

// flush writes whatever is not yet on the disk.
func (w *Watcher) flush() {
	var trouble string
	if err := w.config.Store.flush(w.config.Say); err != nil {
		trouble = "The bundle folder cannot be written (" + err.Error() + "). " +
			"Alerts go on, and new bundles are kept in memory until there is room."
	}
	w.troubles.Set(Disk, trouble)
}

func (w *Watcher) state() *state { return &w.config.Store.state }

func (w *Watcher) alertsOf(id GroupID) []*alert {
	key := id.key()
	return lists.Keep(w.state().Alerts, func(a *alert) bool { return a.GroupKey == key })
}

// unexplained returns the suspects that no alert accounts for.
func unexplained(g Group, alerts []*alert) []Member {
	return lists.Keep(g.suspects(), func(m Member) bool {
		return !slices.ContainsFunc(alerts, func(a *alert) bool { return a.Instances[m.ID] })
	})
}

// due returns the groups to diagnose now. Those with instances go first, because instances do not last.
func (w *Watcher) due(view View) []inquiry {
	var withInstances, others []inquiry
	for _, g := range view.Groups {
		if len(g.suspects()) == 0 && !g.CannotLaunch {
			if view.ShowsNodes() {
				delete(w.turns, g.GroupID)
			}
			continue
		}
		if w.turns[g.GroupID] == nil {
			w.turns[g.GroupID] = &turn{}
		}
		next := inquiry{group: g, turn: w.turns[g.GroupID]}
		if !view.At.Before(next.turn.forInstances) {
			next.members = lists.Keep(unexplained(g, w.alertsOf(g.GroupID)), func(m Member) bool {
				return !m.Overdue || m.LaunchedAt.After(next.turn.examinedUpTo)
			})
		}
		switch {
		case len(next.members) > 0:
			withInstances = append(withInstances, next)
		case g.CannotLaunch && !view.At.Before(next.turn.forLaunch):
			others = append(others, next)
		}
	}
	return append(withInstances, others...)
}

func (w *Watcher) forgetWhatIsGone(view View) {
	groups := map[GroupID]bool{}
	instances := map[string]bool{}
	for _, g := range view.Groups {
		groups[g.GroupID] = true
		for _, m := range g.Members {
			instances[m.ID] = true
		}
	}
	maps.DeleteFunc(w.turns, func(id GroupID, _ *turn) bool { return !groups[id] })
	maps.DeleteFunc(w.state().Scripted, func(id string, at time.Time) bool {
		return !instances[id] && view.At.Sub(at) > scriptedKept
	})
}

// review closes the alerts whose fault is over.
func (w *Watcher) review(view View) {
	if len(w.state().Alerts) == 0 {
		return
	}
	groups := map[string]Group{}
	for _, g := range view.Groups {
		groups[g.key()] = g
	}
	var open []*alert
	for _, a := range w.state().Alerts {
		g, exists := groups[a.GroupKey]
		if a.Silent && exists && !w.config.Judge.Suppressed(g.Name, a.cause()) {
			continue // its instances are diagnosed anew
		}
		mayBeHidden := a.OfLaunch && view.Troubles[Karpenter] != ""
		waitsForDiagnosis := len(unexplained(g, w.alertsOf(g.GroupID))) > 0
		how := a.follow(g, view.At)
		if how == "" || mayBeHidden || waitsForDiagnosis {
			open = append(open, a)
		} else if !a.Silent {
			w.config.Emit(w.event(Recovery, a, how))
		}
	}
	w.state().Alerts = open
}

// follow brings the alert up to date, and says how its fault ended, if it has. That a failing instance is
// deleted ends nothing, because the next one may fail too.
func (a *alert) follow(g Group, now time.Time) (how string) {
	failing := map[string]bool{}
	for _, m := range g.Members {
		switch {
		case m.State == Failing && a.Instances[m.ID]:
			failing[m.ID] = true
			a.Witness = ""
		case m.State == Usable && (a.Instances[m.ID] || m.LaunchedAt.After(a.LastFailure)):
			a.Witness = m.ID
		}
	}
	a.Instances = failing
	stands := len(failing) > 0 || (a.OfLaunch && g.CannotLaunch)
	if stands {
		a.Witness = ""
	}
	if stands || len(g.In(Joining)) > 0 {
		a.QuietSince = time.Time{}
	} else if a.QuietSince.IsZero() {
		a.QuietSince = now
	}
	switch {
	case stands:
		return ""
	case a.Witness != "":
		return "The instance " + a.Witness + " has joined, and none fails in this way any more."
	case g.Full:
		return "The group has all the nodes that it asks for."
	case !a.QuietSince.IsZero() && now.Sub(a.QuietSince) >= quietFor:
		return "Nothing has failed for 10 minutes. No new node has joined to show that the cause is fixed."
	}
	return ""
}

func (w *Watcher) event(kind EventKind, a *alert, summary string) Event {
	mask := w.config.Judge.Mask
	return Event{
		Time: w.config.Clock.Time().UTC().Truncate(time.Second), Event: kind, Cluster: mask(w.config.Cluster),
		Group: a.Group, Rule: a.Rule, Fingerprint: a.Fingerprint, Summary: mask(summary),
	}
}

// key stands for the group in the state file, which must not hold what the user masks.
func (id GroupID) key() string { return digest(string(id.Kind), id.Name) }

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}
