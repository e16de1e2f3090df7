package watch

import (
	"maps"
	"time"
)

// Status is a summary of the watcher and its cluster, for metrics and health checks. It holds no evidence.
type Status struct {
	// LastGoodPoll is zero until a poll has read everything.
	LastGoodPoll time.Time
	// Troubled says which parts fail now.
	Troubled map[Part]bool
	// Instances counts the instances in each state.
	Instances map[State]int
	Faults    []OpenFault
	// Raised counts the alerts of each rule since the start.
	Raised      map[string]int
	BundleBytes int64
}

// OpenFault is a fault that has not recovered.
type OpenFault struct {
	Group, Rule string
	Instances   int
}

// Status may be called at any time. The caller must not change the result.
func (w *Watcher) Status() *Status { return w.status.Load() }

func (w *Watcher) publishStatus(view View) {
	status := &Status{
		LastGoodPoll: w.lastGoodPoll,
		Troubled:     map[Part]bool{},
		Instances:    map[State]int{},
		Raised:       maps.Clone(w.alertCounts),
		BundleBytes:  w.config.Store.usedBytes,
	}
	for part, trouble := range w.troubles.current {
		status.Troubled[part] = trouble != ""
	}
	for _, group := range view.Groups {
		if schedule := w.schedules[group.GroupID]; schedule != nil && schedule.holdsNoNodes {
			continue
		}
		for _, m := range group.Members {
			status.Instances[m.State]++
		}
	}
	for _, alert := range w.state().Alerts {
		if !alert.Silent {
			fault := OpenFault{Group: alert.Group, Rule: alert.Rule, Instances: len(alert.Instances)}
			status.Faults = append(status.Faults, fault)
		}
	}
	w.status.Store(status)
}
