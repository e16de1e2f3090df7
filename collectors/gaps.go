package collectors

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"

	"eksjoin-doctor/internal/evidence"
)

// This file keeps track of what could not be read. Each such thing is a gap: what it was (its source, such as
// "route tables"), and why it is missing. The report lists the gaps, so that no one takes "not read" for "fine".

// gapList gathers the gaps of a cluster or of a group. It is safe for concurrent use.
type gapList struct {
	mu      sync.Mutex
	entries []gapEntry
}

type gapEntry struct {
	gap evidence.Gap
	// instanceID is set if the gap is about one instance.
	instanceID string
}

func (g *gapList) add(gap evidence.Gap) { g.addForInstance("", gap) }

// addForInstance adds a gap about one instance. Give the source without the instance's ID, such as "user
// data": sorted adds the IDs.
func (g *gapList) addForInstance(id string, gap evidence.Gap) {
	g.mu.Lock()
	defer g.mu.Unlock()
	entry := gapEntry{gap: gap, instanceID: id}
	if !slices.Contains(g.entries, entry) {
		g.entries = append(g.entries, entry)
	}
}

// record adds a gap for a failed read. It does nothing if err is nil.
func (g *gapList) record(source string, err error) {
	if err != nil {
		g.add(gapOf(source, err))
	}
}

// recordEssential is record for a read without which the verdict is inconclusive.
func (g *gapList) recordEssential(source string, err error) {
	if err != nil {
		g.add(essentialGap(source, err))
	}
}

// sorted returns the gaps in a fixed order, whatever order the reads ended in. Instances that failed in the
// same way share one gap, whose source lists their IDs.
func (g *gapList) sorted() []evidence.Gap {
	g.mu.Lock()
	defer g.mu.Unlock()
	var list []evidence.Gap
	instanceIDs := map[evidence.Gap][]string{}
	for _, entry := range g.entries {
		if entry.instanceID == "" {
			list = append(list, entry.gap)
		} else {
			instanceIDs[entry.gap] = append(instanceIDs[entry.gap], entry.instanceID)
		}
	}
	for gap, ids := range instanceIDs {
		gap.Source += " of " + joinNames(ids)
		list = append(list, gap)
	}
	slices.SortFunc(list, func(a, b evidence.Gap) int {
		return cmp.Or(strings.Compare(a.Source, b.Source), strings.Compare(a.Reason, b.Reason))
	})
	return list
}

func essentialGap(source string, err error) evidence.Gap {
	gap := gapOf(source, err)
	gap.Essential = true
	return gap
}

// gapOf turns the error of a read into a gap, with the missing permission if the read was denied.
func gapOf(source string, err error) evidence.Gap {
	if refusal, ok := errors.AsType[*kubeError](err); ok {
		return refusal.gap(source)
	}
	gap := evidence.Gap{Source: source, Reason: reasonOf(err)}
	if isDenied(err) {
		gap.Permission = deniedAction(err)
	}
	if isThrottled(err) {
		gap.Hint = "Run again with a lower --rate."
	}
	return gap
}
