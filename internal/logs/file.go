package logs

// This file notes which entries of one log show that the node has made progress, or has lost it. A milestone is a step
// on the way into the cluster, such as Registered. Each is one bit, so a Milestone may be a set. A setback is a line
// which shows that a milestone no longer holds. An entry's Speaker is the program that wrote it.

import (
	"slices"
	"strings"
	"time"

	"eksjoin-doctor/internal/lex"
)

// File holds the entries of one node from one log, oldest first. It is never empty.
type File struct {
	Entries []Entry
	// LastBoot is the index of the first entry of the last boot.
	LastBoot int
	// Marks lists the entries that show a milestone, in order.
	Marks []Mark
	// setbacks maps a milestone to the index of the last entry which shows that the node has lost it again.
	setbacks map[Milestone]int
	// lastShown maps a milestone to the index of the last entry that shows it.
	lastShown map[Milestone]int
}

// Mark says which milestones the entry at the index At shows.
type Mark struct {
	Milestones Milestone
	At         int
}

// quietBeforePods is how long kubelet must have logged no error about its network before a pod's start proves that
// the node is Ready. Until the network works, kubelet logs that error every five seconds.
const quietBeforePods = 15 * time.Second

// newFile classifies the entries of one log, and finds their milestones and setbacks.
func newFile(entries []Entry) *File {
	file := &File{Entries: entries, setbacks: map[Milestone]int{}, lastShown: map[Milestone]int{}}
	for i := range entries {
		entry := &entries[i]
		entry.index = i
		entry.classify()
		if entry.Boot != entries[file.LastBoot].Boot {
			file.LastBoot = i
		}
		if shown := file.milestonesAt(i); shown != 0 {
			file.addMark(shown, i)
		}
		for k := range setbackLines {
			if line := &setbackLines[k]; line.matches(entry) {
				file.setbacks[line.shows] = i
			}
		}
	}
	return file
}

// milestonesAt returns the milestones that the entry at this index shows. The entries before it must be marked
// already.
func (f *File) milestonesAt(at int) Milestone {
	entry := &f.Entries[at]
	var shown Milestone
	if _, booted := f.lastShown[Booted]; !booted && (entry.Speaker == Kubelet || entry.Speaker == Nodeadm) {
		shown = Booted
	}
	for k := range milestoneLines {
		if line := &milestoneLines[k]; line.matches(entry) {
			shown |= line.shows
		}
	}
	// This is kubelet's event as kubectl shows it. A container starts only after its pod has a network.
	if entry.Speaker == Kubelet && lex.HasPrefix(entry.Message, "Started container", "Container started") {
		shown |= PodStarted
	}
	// The log of a node that has run for days no longer holds its boot. A pod that starts shows that the node works.
	if shown&PodStarted != 0 && entry.Workload && !strings.Contains(entry.Message, `pod="kube-system/`) {
		last, complained := f.setbacks[NodeReady]
		if !complained || entry.Time.Sub(f.Entries[last].Time) > quietBeforePods {
			shown |= readySteps
		}
	}
	return shown
}

func (f *File) addMark(shown Milestone, at int) {
	f.Marks = append(f.Marks, Mark{shown, at})
	for m := range shown.each() {
		f.lastShown[m] = at
	}
}

// shows reports whether an entry in Entries[from:to] shows the milestone.
func (f *File) shows(m Milestone, from, to int) bool {
	first, _ := slices.BinarySearchFunc(f.Marks, from, func(mark Mark, at int) int { return mark.At - at })
	for _, mark := range f.Marks[first:] {
		if mark.At >= to {
			break
		}
		if mark.Milestones&m != 0 {
			return true
		}
	}
	return false
}

// lastCutError returns the index of the last error of kubelet that has lost a part of its line, or noIndex.
func (f *File) lastCutError() int {
	for at, entry := range slices.Backward(f.Entries) {
		if entry.Cut && entry.Speaker == Kubelet && entry.Level != Info && !entry.Workload {
			return at
		}
	}
	return noIndex
}
