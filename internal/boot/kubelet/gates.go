package kubelet

import (
	"fmt"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/boot/unwrap"
)

// checkGate complains of a feature gate, for each version that lacks it or has locked it to the other value.
func checkGate(gate *unwrap.Node) (complaints []Complaint) {
	name := gate.Key.String()
	if !known(gate.Key) || gate.Is(unwrap.Null) || name == "AllAlpha" || name == "AllBeta" {
		return nil
	}
	complain := func(problem string, from, until int) {
		complaint := about(problem, "Remove the feature gate "+name+".", gate)
		complaint.from = from
		complaint.until = until
		complaints = append(complaints, complaint)
	}
	history, published := publishedGates[name]
	gone := retiredGates[name]
	if !published && gone == 0 {
		complain("it has no feature gate "+name, oldestMinor, 0)
		complaints[0].Fix = "Correct or remove the feature gate " + name + "."
		complaints[0].unlisted = true
		return complaints
	}
	if since := len(history) - len(strings.TrimLeft(string(history), "-")); since > 0 {
		complain(fmt.Sprintf("the feature gate %s exists only from 1.%d", name, oldestMinor+since), 0, oldestMinor+since)
	}
	if end := len(strings.TrimRight(string(history), "-")); end < len(history) {
		gone = oldestMinor + end
	}
	if gone != 0 {
		complain(fmt.Sprintf("the feature gate %s is gone from 1.%d on", name, gone), gone, 0)
	}
	on, ok := isOn(gate)
	for i, state := range history {
		if lockedOn := state == 'T'; ok && (lockedOn || state == 'F') && lockedOn != on {
			minor := oldestMinor + i
			complain(fmt.Sprintf("the feature gate %s is locked to %t in 1.%d", name, lockedOn, minor), minor, minor+1)
		}
	}
	return complaints
}

// isOn reads a switch, from a flag or from YAML.
func isOn(value *unwrap.Node) (on, ok bool) {
	text := value.Value().String()
	if on, err := strconv.ParseBool(text); err == nil {
		return on, true
	}
	return strings.EqualFold(text, "yes") || strings.EqualFold(text, "on"), value.Is(unwrap.Bool)
}

// gateIsOff says whether the version has a feature gate, and it is certainly off.
func (m *merged) gateIsOff(name string) bool {
	gates := m.values["featureGates"]
	history := publishedGates[name]
	if m.minor < oldestMinor || Newer(m.minor) || history.in(m.minor) == '-' {
		return false
	}
	if gate := gates.Get(name); gate != nil && !gate.Is(unwrap.Null) {
		on, ok := isOn(gate)
		return ok && !on
	}
	mayBeSet := m.Open || m.Base == "" || m.Names != nil || hasUnknownKey(gates)
	if mayBeSet || gates.Get("AllAlpha") != nil || gates.Get("AllBeta") != nil {
		return false
	}
	return history.in(m.minor) == 'f' || history.in(m.minor) == 'F'
}

// hasUnknownKey says whether a table may have more entries than it shows.
func hasUnknownKey(table *unwrap.Node) bool {
	for _, entry := range table.Entries() {
		if !known(entry.Key) {
			return true
		}
	}
	return table != nil && !table.Is(unwrap.Map)
}
