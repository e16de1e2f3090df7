// Package flow follows the paths through a script, in any language.
//
// When only the node can decide a condition, replay follows both branches, each with its own copy of the state.
// Where the branches meet again, it merges the two states, and whatever they disagree on becomes unknown.
package flow

import "eksjoin-doctor/internal/boot/trace"

// State is all that a script has done on one path. S is the language's own type of state.
type State[S any] interface {
	// Clone copies the state, and counts the steps for that in the record.
	Clone(*trace.Record) S
	// Merge returns a state that stands for both paths. It may change and reuse either of them.
	Merge(S) S
	// ForgetChanges makes unknown all that differs from an earlier state. It says whether any of that was known there.
	ForgetChanges(before S) bool
	// Ended says whether the path has left the current list of statements, for example by a break or an exit.
	Ended() bool
}

// Kind is a kind of frame.
type Kind int

// The kinds of frame, each with the statement that jumps to its end.
const (
	Loop     Kind = iota // break
	Round                // continue
	Function             // return
	Try                  // throw
	Script               // exit
)

// Frame is a block that a statement can jump out of, while that block is running.
type Frame[S, L any] struct {
	Kind Kind
	// Jumped holds the paths that have jumped to the end of the frame, and wait there to be merged.
	Jumped []S
	// Local is what the language keeps with each frame.
	Local L
}

// Paths is the path that is being followed, and the ones that wait for it. L is the type of [Frame.Local].
type Paths[S State[S], L any] struct {
	// State belongs to the path that is being followed.
	State S
	// Frames holds the frames around the current statement, with the outermost first.
	Frames []*Frame[S, L]
	// Undecided counts the conditions around the current statement that only the node can decide.
	Undecided int
	// Failures counts the paths that have ended the script with an error. They wait in no frame.
	Failures int
	// Stop is the certain stop that is now ending the script, or nil.
	Stop *trace.Stop
	// SkippedBy is set while replay searches statements that will not run. It is the stop that skips them.
	SkippedBy *trace.Stop

	record *trace.Record
	// deadline is the count of steps at which the running loops are given up. It is 0 outside a loop.
	deadline int
}

// Start returns the one path into a script. skippedBy is the stop that keeps the whole script from running, or nil.
func Start[S State[S], L any](record *trace.Record, state S, skippedBy *trace.Stop) Paths[S, L] {
	return Paths[S, L]{record: record, State: state, SkippedBy: skippedBy}
}

// Fork returns a copy of the current state.
func (p *Paths[S, L]) Fork() S { return p.State.Clone(p.record) }

// Enter runs body in a new frame. The caller deals with the paths that jumped to its end.
func (p *Paths[S, L]) Enter(kind Kind, body func()) *Frame[S, L] {
	frame := &Frame[S, L]{Kind: kind}
	p.Frames = append(p.Frames, frame)
	body()
	p.Frames = p.Frames[:len(p.Frames)-1]
	return frame
}

// Within runs body in a new frame, and then merges the paths that jumped to its end into the current one.
func (p *Paths[S, L]) Within(kind Kind, body func()) *Frame[S, L] {
	frame := p.Enter(kind, body)
	for _, jumped := range frame.Jumped {
		p.State = p.State.Merge(jumped)
	}
	return frame
}

// waiting counts the paths that wait at the end of a frame.
func (p *Paths[S, L]) waiting() (count int) {
	for _, frame := range p.Frames {
		count += len(frame.Jumped)
	}
	return count
}

// Certain says whether every path that does not fail reaches the current statement.
func (p *Paths[S, L]) Certain() bool {
	return p.Undecided == 0 && p.SkippedBy == nil && p.waiting() == 0
}

// Branch runs yes or no. If the condition is undecided, it runs both and merges their states.
func (p *Paths[S, L]) Branch(condition trace.Truth, yes, no func()) {
	if p.State.Ended() {
		return
	}
	switch condition {
	case trace.Yes:
		yes()
	case trace.No:
		no()
	default:
		before := p.Fork()
		p.Undecided++
		yes()
		afterYes := p.State
		p.State = before
		no()
		p.Undecided--
		p.State = afterYes.Merge(p.State)
	}
}

// If is Branch with nothing to do when the condition is false.
func (p *Paths[S, L]) If(condition trace.Truth, body func()) { p.Branch(condition, body, func() {}) }

// Unless is Branch with nothing to do when the condition is true.
func (p *Paths[S, L]) Unless(condition trace.Truth, body func()) {
	p.Branch(condition, func() {}, body)
}

// RecordStop records a certain stop.
func (p *Paths[S, L]) RecordStop(stop trace.Stop) {
	p.Stop = &stop
	p.record.Stops = append(p.record.Stops, p.Stop)
}

// Skip notes that the current stop keeps the statements from first to last from running. It returns a new path on
// which to search them for a bootstrap call. That path has ended too, so the caller must make it go on. Skip returns
// false if there is no certain stop, or if such a search is already running.
func (p *Paths[S, L]) Skip(first, last trace.Span) (search Paths[S, L], ok bool) {
	if p.Stop == nil || p.SkippedBy != nil {
		return search, false
	}
	if p.Stop.Rest.Empty() {
		p.Stop.Rest = first
	}
	p.Stop.Rest.End = max(p.Stop.Rest.End, last.End)
	return Paths[S, L]{record: p.record, State: p.Fork(), Stop: p.Stop, SkippedBy: p.Stop}, true
}

// NoteUnseen notes that something runs that replay cannot read, unless the statement is skipped.
func (p *Paths[S, L]) NoteUnseen(at trace.Span) {
	if p.SkippedBy == nil {
		p.record.Unseen = append(p.record.Unseen, at)
	}
}

// Abandon notes that replay cannot follow the rest of a script, unless the script is skipped.
func (p *Paths[S, L]) Abandon(at trace.Span, why string) {
	if p.SkippedBy == nil {
		p.record.Abandon(at, why)
	}
}
