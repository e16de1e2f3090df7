package watch

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file opens, updates and closes alerts. An alert stands for one cause in one group. Each member, which is an
// instance of the group, has a signature: a digest of its launch settings and its first cause. A failing member
// with a signature that an alert already has needs no new alert.

const (
	// maxSignatures limits how many signatures one alert remembers.
	maxSignatures = 32
	// maxInstancesShown limits how many instance IDs an event lists.
	maxInstancesShown = 20
	// quietPeriod is how long a group must show no failure before its alert is closed without proof of a fix.
	quietPeriod = 10 * time.Minute
)

// alert is a fault that has not recovered. It is saved in the state file, so its JSON fields must not change.
type alert struct {
	// GroupKey is a digest of the group's kind and name.
	GroupKey string `json:"groupKey"`
	// Group is the group's name, after masking.
	Group       string `json:"group"`
	Rule        string `json:"rule"`
	Fingerprint string `json:"fingerprint"`
	// Instances holds the IDs of the instances that fail now.
	Instances map[string]bool `json:"instances"`
	// Signatures holds those of the instances that have had this fault.
	Signatures []string `json:"outlines,omitempty"`
	// OfLaunch is true if the fault stops the group from launching.
	OfLaunch bool `json:"ofLaunch,omitempty"`
	// Silent is true if the user suppresses the fault. It is still tracked, so that it is not diagnosed again
	// and again.
	Silent bool `json:"silent,omitempty"`
	// LastFailure is the time after which a new instance must have launched, and then joined, to prove a fix.
	LastFailure time.Time `json:"lastFailure"`
	// JoinedInstance is an instance that has proved the fix.
	JoinedInstance string `json:"witness,omitempty"`
	// QuietSince is when the group last stopped having failing or joining instances.
	QuietSince time.Time `json:"quietSince,omitzero"`
}

func (a *alert) cause() Cause { return Cause{Rule: a.Rule, Fingerprint: a.Fingerprint} }

func (w *Watcher) alertsOf(id GroupID) []*alert {
	key := id.key()
	return lists.Keep(w.state().Alerts, func(a *alert) bool { return a.GroupKey == key })
}

// unexplained returns the members that seem to fail, and that no alert accounts for.
func unexplained(group Group, alerts []*alert) []Member {
	return lists.Keep(group.suspects(), func(m Member) bool {
		return !slices.ContainsFunc(alerts, func(a *alert) bool { return a.Instances[m.ID] })
	})
}

// addToMatchingAlerts adds each member to the open alert that has its signature. It returns the members that
// match no alert.
func (w *Watcher) addToMatchingAlerts(id GroupID, members []Member, causes []Cause) []Member {
	w.mu.Lock()
	defer w.mu.Unlock()
	alerts := w.alertsOf(id)
	signatures := signaturesOf(members, causes)
	return lists.Keep(members, func(member Member) bool {
		for _, alert := range alerts {
			if slices.Contains(alert.Signatures, signatures[member.ID]) {
				alert.add(member, signatures[member.ID])
				return false
			}
		}
		return true
	})
}

// add records that an instance has this fault.
func (a *alert) add(member Member, signature string) {
	a.Instances[member.ID] = true
	a.extendLastFailure(member.LaunchedAt)
	if !slices.Contains(a.Signatures, signature) {
		a.Signatures = append(a.Signatures, signature)
		a.Signatures = a.Signatures[max(0, len(a.Signatures)-maxSignatures):]
	}
}

func (a *alert) extendLastFailure(to time.Time) {
	if to.After(a.LastFailure) {
		a.LastFailure = to
	}
}

// openAlerts adds each fault to its alert, which it opens if there is none. It announces the new alerts, with
// one bundle for all of them.
func (w *Watcher) openAlerts(group Group, faults []*fault, signatures map[string]string, snapshot *evidence.Snapshot) {
	w.mu.Lock()
	defer w.mu.Unlock()
	now := w.config.Clock.Time()
	var toAnnounce []*alert
	for _, fault := range faults {
		alert, isNew := w.alertFor(group.GroupID, fault.Cause)
		if isNew && !alert.Silent {
			toAnnounce = append(toAnnounce, alert)
		}
		for _, member := range fault.members {
			alert.add(member, signatures[member.ID])
		}
		if fault.isLaunchFailure {
			alert.OfLaunch = true
			alert.LastFailure = now
		}
		// A node that already works proves no fix, even if it is newer than the failing instances.
		for _, member := range group.In(Usable) {
			alert.extendLastFailure(member.LaunchedAt)
		}
	}
	if len(toAnnounce) > 0 {
		w.announce(toAnnounce, snapshot)
	}
	w.flush()
}

// alertFor returns the group's open alert for the cause. If there is none, it opens one.
func (w *Watcher) alertFor(group GroupID, cause Cause) (_ *alert, isNew bool) {
	for _, open := range w.alertsOf(group) {
		if open.Fingerprint == cause.Fingerprint {
			return open, false
		}
	}
	opened := &alert{
		GroupKey:    group.key(),
		Group:       w.config.Judge.Mask(group.Name),
		Rule:        cause.Rule,
		Fingerprint: cause.Fingerprint,
		Instances:   map[string]bool{},
		Silent:      w.config.Judge.Suppressed(group.Name, cause),
	}
	w.state().Alerts = append(w.state().Alerts, opened)
	return opened, true
}

// announce saves one bundle, and emits an event for each alert.
func (w *Watcher) announce(alerts []*alert, snapshot *evidence.Snapshot) {
	var path string
	bundle, summaries, err := w.config.Judge.Pack(snapshot)
	if err == nil {
		path, err = w.config.Store.add(w.config.Clock.Time(), alerts[0].cause(), bundle)
	}
	if err != nil {
		w.config.Say("The bundle for the group " + alerts[0].Group + " was not saved: " + err.Error() + ".")
	}
	for _, alert := range alerts {
		event := w.event(Fault, alert, cmp.Or(summaries[alert.Fingerprint], neverJoinedSummary))
		ids := slices.Sorted(maps.Keys(alert.Instances))
		event.Instances = lists.Convert(ids[:min(len(ids), maxInstancesShown)], w.config.Judge.Mask)
		event.InstanceCount = len(ids)
		event.Bundle = path
		w.alertCounts[alert.Rule]++
		w.config.Emit(event)
	}
}

// closeRecoveredAlerts updates every alert from the view, and closes those whose fault is over.
func (w *Watcher) closeRecoveredAlerts(view View) {
	if len(w.state().Alerts) == 0 {
		return
	}
	groups := map[string]Group{}
	for _, g := range view.Groups {
		groups[g.key()] = g
	}
	var open []*alert
	for _, alert := range w.state().Alerts {
		group, exists := groups[alert.GroupKey]
		if alert.Silent && exists && !w.config.Judge.Suppressed(group.Name, alert.cause()) {
			continue // The suppression has ended, so the group is diagnosed again.
		}
		// If Karpenter's objects cannot be read, a launch failure may only seem to be over.
		mayBeHidden := alert.OfLaunch && view.Troubles[Karpenter] != ""
		waitsForDiagnosis := len(unexplained(group, w.alertsOf(group.GroupID))) > 0
		recovery := alert.update(group, view.At)
		if recovery == "" || mayBeHidden || waitsForDiagnosis {
			open = append(open, alert)
		} else if !alert.Silent {
			w.config.Emit(w.event(Recovery, alert, recovery))
		}
	}
	w.state().Alerts = open
}

// update brings the alert up to date with its group. If the fault is over, it returns a sentence that says how
// we know. The termination of a failing instance ends nothing, because the next one may fail too.
func (a *alert) update(group Group, now time.Time) (recovery string) {
	failing := map[string]bool{}
	for _, member := range group.Members {
		hadFault := a.Instances[member.ID]
		if member.State == Failing && hadFault {
			failing[member.ID] = true
		}
		if member.State == Usable && (hadFault || member.LaunchedAt.After(a.LastFailure)) {
			a.JoinedInstance = member.ID
		}
	}
	a.Instances = failing
	stillFails := len(failing) > 0 || (a.OfLaunch && group.CannotLaunch)
	if stillFails || len(group.In(Joining)) > 0 {
		a.QuietSince = time.Time{}
	} else if a.QuietSince.IsZero() {
		a.QuietSince = now
	}
	if stillFails {
		a.JoinedInstance = ""
		return ""
	}
	switch {
	case a.JoinedInstance != "":
		return "The instance " + a.JoinedInstance + " has joined, and no instance has this fault any more."
	case group.Full:
		return "The group has all the nodes that it asks for."
	case !a.QuietSince.IsZero() && now.Sub(a.QuietSince) >= quietPeriod:
		return "Nothing has failed for 10 minutes, but no new node has joined to show that the cause is fixed."
	}
	return ""
}

func (w *Watcher) event(kind EventKind, alert *alert, summary string) Event {
	mask := w.config.Judge.Mask
	return Event{
		Time:        w.config.Clock.Time().UTC().Truncate(time.Second),
		Event:       kind,
		Cluster:     mask(w.config.Cluster),
		Group:       alert.Group,
		Rule:        alert.Rule,
		Fingerprint: alert.Fingerprint,
		Summary:     mask(summary),
	}
}
