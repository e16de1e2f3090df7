package logs

// This file answers questions about all the logs of one node: how far it got, and whether it has recovered from an
// error. A milestone is a step on the way into the cluster, such as Registered. Each is one bit, so a Milestone may be
// a set. A speaker is the program that wrote a line.

import (
	"iter"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// Journal is all of one node's logs. The zero Journal is empty.
type Journal struct {
	// Host is the node's name. It is set only if the logs held several nodes.
	Host  string
	Files []*File
	// Failures lists the failed runs from which the node has not recovered, in the order of each log.
	Failures []*Run
}

// Read makes one journal of logs that are known to be one node's.
func Read(sources []evidence.Log) *Journal {
	var parts [][]Entry
	for _, source := range sources {
		parts = append(parts, Parse(source))
	}
	return newJournal(parts)
}

// newJournal makes a journal from the entries of each log. It keeps only the failures that still stand.
func newJournal(parts [][]Entry) *Journal {
	j := &Journal{}
	for _, entries := range parts {
		if len(entries) > 0 {
			j.Files = append(j.Files, newFile(entries))
		}
	}
	for _, file := range j.Files {
		j.Failures = append(j.Failures, failedRuns(file)...)
	}
	j.Failures = slices.DeleteFunc(j.Failures, j.hasOvercome)
	return j
}

// Empty reports whether there is no log.
func (j *Journal) Empty() bool { return len(j.Files) == 0 }

// Entries yields every entry, one log after another.
func (j *Journal) Entries() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		for _, file := range j.Files {
			for i := range file.Entries {
				if !yield(&file.Entries[i]) {
					return
				}
			}
		}
	}
}

// Find returns the first entry, of any boot, that has the text and that this program may have written. It returns nil
// if there is none.
func (j *Journal) Find(speaker Speaker, text string) *Entry {
	for entry := range j.Entries() {
		if entry.Speaker.MayBe(speaker) && strings.Contains(entry.Message, text) {
			return entry
		}
	}
	return nil
}

// HasLinesOf reports whether any line is known to come from this program.
func (j *Journal) HasLinesOf(speaker Speaker) bool {
	for entry := range j.Entries() {
		if entry.Speaker == speaker {
			return true
		}
	}
	return false
}

// Reached reports whether the node got as far as a milestone. The steps of the first boot count in any boot. The
// others, such as Registered, count only in the last boot.
func (j *Journal) Reached(m Milestone) bool {
	countsInAnyBoot := m&(Booted|Bootstrapped|UserDataFinished) != 0
	return slices.ContainsFunc(j.Files, func(file *File) bool {
		at, shown := file.lastShown[m]
		return shown && (countsInAnyBoot || at >= file.LastBoot)
	})
}

// RecoveredAfter reports whether any log shows one of the milestones after the entry at this index of this file. If the
// times of two logs cannot be compared, the milestone is taken to be the later one.
func (j *Journal) RecoveredAfter(file *File, at int, by Milestone) bool {
	for _, other := range j.Files {
		for m := range by.each() {
			last, shown := other.lastShown[m]
			switch {
			case !shown:
				continue
			case other == file && last > at:
				return true
			case other != file && !isBefore(&other.Entries[last], &file.Entries[at]):
				return true
			}
		}
	}
	return false
}

// isBefore reports whether entry a is known to be older than entry b, which is from another log.
func isBefore(a, b *Entry) bool {
	switch {
	case a.clock < yearless || b.clock < yearless:
		return false // One has no time, or only an uptime.
	case a.clock == dated && b.clock == dated:
		return a.Time.Before(b.Time)
	}
	// One has no year, so a gets the year that puts it nearest to b.
	return withYear(a.Time, b.Time, halfYear).Before(b.Time)
}

// Setback returns the line which shows that the node may no longer be Ready, or nil if there is none.
func (j *Journal) Setback() *Entry {
	for _, run := range j.Failures {
		runtimeExited := run.Role == RoleRuntime && run.Exit != nil
		if run.Role == RoleKubelet || runtimeExited {
			return run.Last()
		}
	}
	for _, file := range j.Files {
		for _, lost := range []Milestone{NodeReady, Registered} {
			at, found := file.setbacks[lost]
			if found && at >= file.LastBoot && !j.RecoveredAfter(file, at, lost) {
				return &file.Entries[at]
			}
		}
		rebooted := file.LastBoot > 0
		if rebooted && !j.RecoveredAfter(file, file.LastBoot, NodeReady) {
			return &file.Entries[file.LastBoot]
		}
		// The missing part of a line may hold any error.
		if at := file.lastCutError(); at != noIndex && !j.RecoveredAfter(file, at, NodeReady) {
			return &file.Entries[at]
		}
	}
	return nil
}

// Ready reports whether the last state that the logs show is Ready.
func (j *Journal) Ready() bool { return j.Reached(NodeReady) && j.Setback() == nil }
