package powershell

import (
	"slices"

	"eksjoin-doctor/internal/boot/trace"
)

// When only the node can decide a condition, package flow follows both branches, or paths. This file holds what may
// differ between them, and copies and merges it.

// state is a PowerShell process, and the machine around it, on one path through the script.
type state struct {
	vars  variables
	files *trace.Disk
	// output is what has been written to the pipeline since the innermost capture started.
	output []value
	// bootstraps counts the calls of Start-EKSBootstrap.ps1.
	bootstraps int
	// ended says that the path has left the current list of statements.
	ended bool
}

// Clone implements [flow.State].
func (s *state) Clone(record *trace.Record) *state {
	clone := *s
	clone.vars = s.vars.clone(record)
	clone.output = slices.Clip(s.output) // so that an append on one path does not show on the other
	return &clone
}

// Ended implements [flow.State].
func (s *state) Ended() bool { return s.ended }

// Merge implements [flow.State]: it returns a state that stands for both paths, in which what differs is unknown. A
// path that has ended adds nothing. The other state may be nil.
func (s *state) Merge(other *state) *state {
	switch {
	case other == nil || other.ended:
		return s
	case s.ended:
		return other
	}
	s.vars.merge(other.vars)
	s.files = s.files.Either(other.files)
	s.output = either(array(s.output), array(other.output)).asItems()
	s.bootstraps = min(s.bootstraps, other.bootstraps)
	return s
}

// ForgetChanges implements [flow.State]: it makes unknown each file and variable that differs from an earlier state,
// and says whether any of them was known there.
func (s *state) ForgetChanges(before *state) (forgotAny bool) {
	s.files, forgotAny = s.files.ForgetChanges(before.files)
	forgotVariable := s.vars.forgetChanges(before.vars)
	return forgotAny || forgotVariable
}
