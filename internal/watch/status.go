package watch

import (
	"maps"
	"time"
)

// Status is how the watcher and its cluster stand. It holds no evidence.
type Status struct {
	// LastGoodPoll is zero until a poll has read everything.
	LastGoodPoll time.Time
	Troubled     map[Part]bool
	Instances    map[State]int
	Faults       []OpenFault
	// Raised counts the alerts of each rule since the start.
	Raised      map[string]int
	BundleBytes int64
}

// OpenFault is a fault that has not recovered.
type OpenFault struct {
	Group, Rule string
	Instances   int
}

// Status may be called at any time. The result is not to be changed.
func (w *Watcher) Status() *Status { return w.status.Load() }

func (w *Watcher) publish(view View) {
	status := &Status{
		LastGoodPoll: w.lastGood, Troubled: map[Part]bool{}, Instances: map[State]int{},
		Raised: maps.Clone(w.raised), BundleBytes: w.config.Store.used,
	}
	for part, trouble := range w.troubles.standing {
		status.Troubled[part] = trouble != ""
	}
	for _, g := range view.Groups {
		if turn := w.turns[g.GroupID]; turn != nil && turn.holdsNoNodes {
			continue
		}
		for _, m := range g.Members {
			status.Instances[m.State]++
		}
	}
	for _, a := range w.state().Alerts {
		if !a.Silent {
			status.Faults = append(status.Faults, OpenFault{Group: a.Group, Rule: a.Rule, Instances: len(a.Instances)})
		}
	}
	w.status.Store(status)
}
