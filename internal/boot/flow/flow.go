// Package flow follows the paths through a script, in any language.
//
// A path is one way through the script's branches. Nothing is executed, so some conditions are unknown: only the node
// can decide them. Both branches are then followed, each with its own copy of the state. Where the branches meet
// again, the two states are merged, and whatever they disagree on becomes unknown.
package flow

import "eksjoin-doctor/internal/boot/trace"

// State is all that a script has done on one path. S is the language's own type of state.
type State[S any] interface {
	// Clone copies the state, and counts the work of that in the record.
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
	// UnknownConditions counts the conditions around the current statement that only the node can decide.
	UnknownConditions int
	// Failures counts the paths that have ended the script with an error. They wait in no frame.
	Failures int
	// EarlyEnd is the exit, failure, restart or hang that is now certainly ending the script, or nil.
	EarlyEnd *trace.EarlyEnd
	// SkippedBy is set while replay searches statements that will not run. It is the early end that skips them.
	SkippedBy *trace.EarlyEnd

	record *trace.Record
	// deadline is the count of steps at which the running loops are given up. It is 0 outside a loop.
	deadline int
}

// Start returns the one path into a script. skippedBy is what keeps the whole script from running, or nil.
func Start[S State[S], L any](record *trace.Record, state S, skippedBy *trace.EarlyEnd) Paths[S, L] {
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

// CertainlyReached says whether every path that does not fail reaches the current statement.
func (p *Paths[S, L]) CertainlyReached() bool {
	return p.UnknownConditions == 0 && p.SkippedBy == nil && p.waiting() == 0
}

// Branch runs yes or no. If the condition is unknown, it runs both and merges their states.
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
		p.UnknownConditions++
		yes()
		afterYes := p.State
		p.State = before
		no()
		p.UnknownConditions--
		p.State = afterYes.Merge(p.State)
	}
}

// If is Branch with nothing to do when the condition is false.
func (p *Paths[S, L]) If(condition trace.Truth, body func()) { p.Branch(condition, body, func() {}) }

// Unless is Branch with nothing to do when the condition is true.
func (p *Paths[S, L]) Unless(condition trace.Truth, body func()) {
	p.Branch(condition, func() {}, body)
}

// RecordEarlyEnd records that the script certainly ends here.
func (p *Paths[S, L]) RecordEarlyEnd(earlyEnd trace.EarlyEnd) {
	p.EarlyEnd = &earlyEnd
	p.record.EarlyEnds = append(p.record.EarlyEnds, p.EarlyEnd)
}

// ForkForSkipped notes that the current early end keeps the statements from first to last from running. It returns a
// new path on which to search them for a bootstrap call. That path has ended too, so the caller must make it go on. ok
// is false if there is no certain early end, or if such a search is already running.
func (p *Paths[S, L]) ForkForSkipped(first, last trace.Span) (search Paths[S, L], ok bool) {
	if p.EarlyEnd == nil || p.SkippedBy != nil {
		return search, false
	}
	if p.EarlyEnd.Rest.Empty() {
		p.EarlyEnd.Rest = first
	}
	p.EarlyEnd.Rest.End = max(p.EarlyEnd.Rest.End, last.End)
	return Paths[S, L]{record: p.record, State: p.Fork(), EarlyEnd: p.EarlyEnd, SkippedBy: p.EarlyEnd}, true
}

// NoteUnreadableCode notes that something runs that replay cannot read, unless the statement is skipped.
func (p *Paths[S, L]) NoteUnreadableCode(at trace.Span) {
	if p.SkippedBy == nil {
		p.record.UnreadableCode = append(p.record.UnreadableCode, at)
	}
}

// Abandon notes that replay cannot follow the rest of a script, unless the script is skipped.
func (p *Paths[S, L]) Abandon(at trace.Span, why string) {
	if p.SkippedBy == nil {
		p.record.Abandon(at, why)
	}
}
