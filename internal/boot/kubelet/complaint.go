package kubelet

import (
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
)

// The checks in this package describe what any version of kubelet has against a setting. This file declares that
// description, and keeps the ones that apply to the node's version. A minor version is the 31 of 1.31.

// Complaint is a flag or a setting that kubelet refuses or ignores.
type Complaint struct {
	// At is its place in the user data, or [trace.Nowhere].
	At trace.Span
	// Others holds the other values that are part of the problem.
	Others []*unwrap.Value
	// Problem completes "kubelet exits, because ...".
	Problem string
	Fix     string
	// Ignored says that kubelet starts anyway, without the setting.
	Ignored bool
	// Doubtful says that the problem depends on kubelet's version, which is not known.
	Doubtful bool
	// Drop is text whose removal fixes the problem. It may be empty.
	Drop trace.Span

	// from is the first minor version that has the problem, and until is the first that no longer has it. Each is 0
	// if there is no such limit.
	from, until int
	// nameUnknown says that the only problem is a name that is not in the tables. A newer kubelet may have it.
	nameUnknown bool
}

// longAgo is a minor version so old that a kubelet of unknown version is probably newer.
const longAgo = 27

// forVersion returns the complaints that apply to a minor version, which is 0 if it is not known.
func forVersion(complaints []Complaint, minor int) (kept []Complaint) {
	for _, complaint := range complaints {
		applies := lifetime{addedIn: complaint.from, removedIn: complaint.until}.includes(minor)
		if minor == 0 {
			// With no version to go by, keep only a problem that every version from longAgo on has.
			applies = complaint.until == 0 && complaint.from <= longAgo
			complaint.Doubtful = complaint.from != 0
		}
		if mayBeNewName := complaint.nameUnknown && IsNewerThanTables(minor); applies && !mayBeNewName {
			kept = append(kept, complaint)
		}
	}
	return kept
}

// newComplaint returns a complaint about some values. It points at the first of them that is in the user data, and
// skips those that are nil.
func newComplaint(problem, fix string, values ...*unwrap.Value) Complaint {
	complaint := Complaint{At: trace.Nowhere, Problem: problem, Fix: fix}
	for _, value := range values {
		if value == nil {
			continue
		}
		if isInUserData := value.From == ""; isInUserData && complaint.At == trace.Nowhere {
			complaint.At = value.At
		} else {
			complaint.Others = append(complaint.Others, value)
		}
	}
	return complaint
}

// unknownNameComplaint is newComplaint for a name that is not in the tables, and that a newer kubelet may have.
func unknownNameComplaint(problem, fix string, value *unwrap.Value) Complaint {
	complaint := newComplaint(problem, fix, value)
	complaint.nameUnknown = true
	return complaint
}
