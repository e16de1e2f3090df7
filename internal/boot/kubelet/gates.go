package kubelet

import (
	"cmp"
	"fmt"
	"strings"

	"eksjoin-doctor/internal/boot/unwrap"
)

// This file checks feature gates, and tells whether one is off. It uses publishedGates, a table that is generated from
// the source of Kubernetes. A minor version is the 31 of 1.31.

// checkGate lists what any version has against a feature gate: it does not have the gate, or has locked it to the
// other value.
func checkGate(gate *unwrap.Value) (complaints []Complaint) {
	name := gate.Key.String()
	if !isKnown(gate.Key) || gate.Is(unwrap.Null) || name == "AllAlpha" || name == "AllBeta" {
		return nil
	}
	history, isPublished := publishedGates[name]
	life := history.lifetime()
	life.removedIn = cmp.Or(life.removedIn, retiredGates[name])
	if !isPublished && life.removedIn == 0 {
		fix := "Fix the spelling of the feature gate " + name + ", or remove it."
		complaint := unknownNameComplaint("it has no feature gate "+name, fix, gate)
		complaint.from = oldestMinor
		return []Complaint{complaint}
	}
	// The problem is in the versions from "from" up to, but not including, "until". 0 means no limit.
	complain := func(problem string, from, until int) {
		complaint := newComplaint(problem, "Remove the feature gate "+name+".", gate)
		complaint.from = from
		complaint.until = until
		complaints = append(complaints, complaint)
	}
	if life.addedIn != 0 {
		complain(fmt.Sprintf("the feature gate %s was not added until 1.%d", name, life.addedIn), 0, life.addedIn)
	}
	if life.removedIn != 0 {
		complain(fmt.Sprintf("the feature gate %s was removed in 1.%d", name, life.removedIn), life.removedIn, 0)
	}
	on, isSwitch := gate.Switch()
	for i, state := range history {
		if isSwitch && ((on && state == lockedOff) || (!on && state == lockedOn)) {
			minor := oldestMinor + i
			complain(fmt.Sprintf("the feature gate %s is locked to %t in 1.%d", name, !on, minor), minor, minor+1)
		}
	}
	return complaints
}

// gateIsOff says whether this version has a feature gate, and the gate is certainly off.
func (m *mergedConfig) gateIsOff(name string) bool {
	if m.minor < oldestMinor || IsNewerThanTables(m.minor) {
		return false
	}
	state := publishedGates[name].in(m.minor)
	if state == absent {
		return false
	}
	gates := m.values["featureGates"]
	if gate := gates.Get(name); gate != nil && !gate.Is(unwrap.Null) {
		on, isSwitch := gate.Switch()
		return isSwitch && !on
	}
	// The default counts only if the whole configuration is known. Names is set on Bottlerocket, where it is not.
	mayBeSetElsewhere := m.Incomplete || m.Base == "" || m.Names != nil || hasUnknownKey(gates)
	isSetForAll := gates.Get("AllAlpha") != nil || gates.Get("AllBeta") != nil
	return !mayBeSetElsewhere && !isSetForAll && (state == offByDefault || state == lockedOff)
}

// hasUnknownKey says whether a table may have more entries than it shows.
func hasUnknownKey(table *unwrap.Value) bool {
	for _, entry := range table.Entries() {
		if !isKnown(entry.Key) {
			return true
		}
	}
	return table != nil && !table.Is(unwrap.Map)
}

// gateHistory holds one letter for each version, from oldestMinor on. t is for a gate that is on by default, and the
// other letters are below.
type gateHistory string

const (
	offByDefault = 'f'
	lockedOn     = 'T'
	lockedOff    = 'F'
	absent       = '-'
)

// in returns the letter of a version, or of the nearest version in the table.
func (h gateHistory) in(minor int) byte { return h[min(max(minor-oldestMinor, 0), len(h)-1)] }

// lifetime returns the versions that have the gate.
func (h gateHistory) lifetime() (life lifetime) {
	letters := string(h)
	if versionsBefore := len(letters) - len(strings.TrimLeft(letters, string(absent))); versionsBefore > 0 {
		life.addedIn = oldestMinor + versionsBefore
	}
	if versionsUpToLast := len(strings.TrimRight(letters, string(absent))); versionsUpToLast < len(letters) {
		life.removedIn = oldestMinor + versionsUpToLast
	}
	return life
}
