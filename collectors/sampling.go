package collectors

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file chooses a few instances of a group, because reading the logs of every one would take too long.

// The most instances of one group whose logs are read.
const (
	samplePerGroup          = 6
	samplePerVersionAndZone = 2
	// sampleJoined applies if every instance has joined.
	sampleJoined = 2
)

// sampleOf chooses the instances whose logs are read. It prefers those that are known to fail, and then those
// whose node is unknown. If all have joined it still takes a few, because some faults, such as user data that
// stopped early, show only in the logs.
//
// An instance that launched after graceStart may still be joining.
func sampleOf(group *groupState, graceStart time.Time) []*evidence.Instance {
	all := group.instances()
	candidates := lists.Keep(all, group.isFailing)
	if len(candidates) == 0 {
		candidates = lists.Keep(all, func(instance *evidence.Instance) bool { return !instance.Node.Known })
	}
	if len(candidates) == 0 {
		return atMost(variedSample(all, graceStart), sampleJoined)
	}
	chosen := variedSample(candidates, graceStart)
	if newest := newestWithUnknownNode(all); newest != nil && !slices.Contains(chosen, newest) {
		chosen = append(atMost(chosen, samplePerGroup-1), newest)
		if !slices.Contains(candidates, newest) {
			candidates = append(candidates, newest)
		}
	}
	if len(chosen) < len(candidates) {
		group.notRead.add(evidence.Gap{
			Source: fmt.Sprintf("node logs of %d more instances", len(candidates)-len(chosen)),
			Reason: fmt.Sprintf("only a sample of %d of the %d instances was read, "+
				"from different launch template versions and Availability Zones", len(chosen), len(candidates)),
			Hint: "To read another instance, pass its ID with --instance.",
		})
	}
	return chosen
}

// newestWithUnknownNode returns the newest running instance whose node could not be looked up, or nil. Only
// its logs can show whether the group's latest launch joined.
func newestWithUnknownNode(instances []*evidence.Instance) *evidence.Instance {
	unknown := lists.Keep(instances, func(instance *evidence.Instance) bool {
		return !instance.Node.Known && instance.State == "running"
	})
	if len(unknown) == 0 {
		return nil
	}
	return slices.MaxFunc(unknown, compareLaunchTimes)
}

// variedSample picks instances in rounds, so that the sample covers as many kinds of launch as it can. The
// first round takes one instance of each template version. Each later round takes one more of each version in
// each zone.
func variedSample(instances []*evidence.Instance, graceStart time.Time) []*evidence.Instance {
	var rounds [1 + samplePerVersionAndZone][]*evidence.Instance
	seenVersions := map[string]bool{}
	countByVersionAndZone := map[string]int{}
	for _, instance := range mostUsefulFirst(instances, graceStart) {
		version := instance.Template + " " + instance.TemplateVersion
		versionAndZone := version + " " + instance.Zone
		countByVersionAndZone[versionAndZone]++
		round := countByVersionAndZone[versionAndZone]
		if !seenVersions[version] {
			round = 0
			seenVersions[version] = true
		}
		if round < len(rounds) {
			rounds[round] = append(rounds[round], instance)
		}
	}
	return atMost(slices.Concat(rounds[:]...), samplePerGroup)
}

// mostUsefulFirst sorts a copy of the instances: those that have had time to join, then those that are still
// joining, then those that are not running. Within each kind, the newest comes first.
func mostUsefulFirst(instances []*evidence.Instance, graceStart time.Time) []*evidence.Instance {
	rank := func(instance *evidence.Instance) int {
		switch {
		case instance.State != "running":
			return 2
		case instance.LaunchedAt.After(graceStart):
			return 1
		}
		return 0
	}
	sorted := slices.Clone(instances)
	slices.SortStableFunc(sorted, func(a, b *evidence.Instance) int {
		return cmp.Or(rank(a)-rank(b), compareLaunchTimes(b, a))
	})
	return sorted
}
