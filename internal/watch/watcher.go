package watch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"eksjoin-doctor/internal/evidence"
)

// This file holds the Watcher, with what it needs from its caller, and what it does after each poll.

// Source reads one cluster.
type Source interface {
	// Look polls the state of every instance.
	Look(context.Context) View
	// Capture reads one group in full.
	Capture(context.Context, Request) (*evidence.Snapshot, error)
}

// Cause is a finding of severity error that is not the consequence of another finding.
type Cause struct {
	Rule, Fingerprint string
	// Instances is empty if the cause is about the group's next launch.
	Instances []string
}

// Judge applies the rules, and the user's suppressions and masks.
type Judge interface {
	// Causes returns the most urgent first.
	Causes(*evidence.Snapshot) []Cause
	// Suppressed reports whether the user's configuration suppresses the cause.
	Suppressed(group string, cause Cause) bool
	// Pack masks the snapshot, and returns its bundle and the summary of each finding by its fingerprint.
	Pack(*evidence.Snapshot) (bundle []byte, summaries map[string]string, err error)
	// Mask hides the user's secrets and patterns in a text.
	Mask(text string) string
}

// EventKind is Fault or Recovery.
type EventKind string

// The kinds of event.
const (
	Fault    EventKind = "fault"
	Recovery EventKind = "recovery"
)

// Event is one line of the output. Other programs read it, so its JSON fields must not change.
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
	// Emit receives the events, and Say the messages about the watcher itself. Only one call of either is made
	// at a time.
	Emit func(Event)
	Say  func(string)
}

// Watcher follows every group of a cluster.
type Watcher struct {
	config Config
	status atomic.Pointer[Status]

	// mu guards the rest, and the store, while groups are being diagnosed.
	mu        sync.Mutex
	troubles  Troubles
	schedules map[GroupID]*groupSchedule
	// alertCounts counts the alerts of each rule since the start.
	alertCounts  map[string]int
	lastGoodPoll time.Time
}

const (
	// groupsAtOnce limits how many groups are diagnosed at the same time.
	groupsAtOnce = 8
	// scriptRecordLifetime is how long we remember running the script on an instance that is no longer listed.
	// It is far longer than EC2 may leave a live instance out of its lists.
	scriptRecordLifetime = 24 * time.Hour
)

// New returns a watcher that goes on from the store's state.
func New(config Config) *Watcher {
	watcher := &Watcher{config: config, schedules: map[GroupID]*groupSchedule{}, alertCounts: map[string]int{}}
	watcher.troubles.Say = config.Say
	watcher.publishStatus(View{})
	return watcher
}

// Run polls until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	handle := func(view View) Next { return w.handleView(ctx, view) }
	Loop(ctx, w.config.Clock, w.config.Interval, w.config.Source.Look, handle)
}

// handleView acts on one poll: it closes alerts, diagnoses the groups that are due, and saves the state.
func (w *Watcher) handleView(ctx context.Context, view View) Next {
	w.troubles.Note(view)
	if len(view.Troubles) == 0 {
		w.lastGoodPoll = view.At
	}
	if view.ShowsNodes() {
		w.forgetWhatIsGone(view)
		w.closeRecoveredAlerts(view)
	}
	w.publishStatus(view)

	due := w.dueDiagnoses(view)
	var running sync.WaitGroup
	for _, job := range due[:min(len(due), groupsAtOnce)] {
		running.Go(func() { w.runDiagnosis(ctx, job) })
	}
	running.Wait()

	var failure string
	for _, schedule := range w.schedules {
		failure = max(failure, schedule.failure) // Any one will do, and max always picks the same.
	}
	w.troubles.Set(Diagnosis, failure)
	w.flush()
	w.publishStatus(view)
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
			"Alerts continue, and new bundles are kept in memory until they can be written."
	}
	w.troubles.Set(Disk, trouble)
}

func (w *Watcher) state() *state { return &w.config.Store.state }

// forgetWhatIsGone drops what is remembered about groups and instances that no longer exist.
func (w *Watcher) forgetWhatIsGone(view View) {
	groups := map[GroupID]bool{}
	instances := map[string]bool{}
	for _, group := range view.Groups {
		groups[group.GroupID] = true
		for _, m := range group.Members {
			instances[m.ID] = true
		}
	}
	maps.DeleteFunc(w.schedules, func(id GroupID, _ *groupSchedule) bool { return !groups[id] })
	maps.DeleteFunc(w.state().Scripted, func(id string, at time.Time) bool {
		return !instances[id] && view.At.Sub(at) > scriptRecordLifetime
	})
}

// key identifies the group in the state file. It is a digest, because the file must not hold a name that the
// user masks.
func (id GroupID) key() string { return digest(string(id.Kind), id.Name) }

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}
