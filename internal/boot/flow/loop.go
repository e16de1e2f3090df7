package flow

import "eksjoin-doctor/internal/boot/trace"

// This file follows a loop round by round. It cannot follow every round of a long loop, or of one whose condition is
// unknown. It then makes unknown whatever the later rounds may change.

// Rounds describes a loop, for [Paths.Repeat].
type Rounds[S any] struct {
	// More runs the loop's condition, and says whether there is another round.
	More func() trace.Truth
	// Body runs the loop's statements.
	Body func()
	// Break jumps out of the loop. It runs when the condition is false.
	Break func()
	// Step runs after the body, also after a continue. It may be nil.
	Step func()
	// ForgetItems makes More give an unknown item from now on. It is nil unless the loop goes over a list.
	ForgetItems func()
	// EndIfEndless is called for a loop that no path has left, with the state before its last round. If the loop
	// certainly never ends, it stops the script and returns true.
	EndIfEndless func(before S) bool
}

// maxUncertainRounds is how many rounds are followed after the loop may have ended. What still changes after them
// is unknown.
const maxUncertainRounds = 3

// Repeat runs a loop, and says whether it followed every round.
func (p *Paths[S, L]) Repeat(loop Rounds[S]) (isExact bool) {
	if isOutermost := p.deadline == 0; isOutermost {
		p.deadline = p.record.LoopDeadline()
		defer func() { p.deadline = 0 }()
	}
	p.Within(Loop, func() { isExact = p.runRounds(loop) })
	return isExact
}

// runRounds runs rounds until every path has left the loop, or until a limit is reached.
func (p *Paths[S, L]) runRounds(loop Rounds[S]) (isExact bool) {
	// A path that leaves the loop either waits at the end of a frame, or has failed.
	exitsBefore := p.waiting() + p.Failures
	somePathLeft := func() bool { return p.waiting()+p.Failures > exitsBefore }
	uncertainRounds := 0
	for round := 0; !p.State.Ended() && p.record.AllowWork(1); round++ {
		before := p.Fork()
		p.runRound(loop)
		if p.State.Ended() {
			break
		}
		if somePathLeft() {
			uncertainRounds++
		}
		if uncertainRounds >= maxUncertainRounds {
			// Follow one more round, from a state that stands for all the later ones.
			p.State = before.Merge(p.State)
			p.If(trace.Maybe, func() { p.Within(Round, loop.Body) })
			return false
		}
		isOutOfRounds := round >= trace.MaxRounds
		if isOutOfRounds && uncertainRounds == 0 && loop.EndIfEndless(before) {
			break
		}
		if isOutOfRounds || p.record.Past(p.deadline) {
			before = p.giveUp(loop, before)
			if !somePathLeft() && !p.record.HaltedAtLimit() {
				loop.EndIfEndless(before)
			}
			return false
		}
	}
	return true
}

func (p *Paths[S, L]) runRound(loop Rounds[S]) {
	p.Unless(loop.More(), loop.Break)
	if p.State.Ended() {
		return
	}
	p.Within(Round, loop.Body)
	if loop.Step != nil {
		loop.Step()
	}
}

// giveUp stands in for all the rounds that are left. It makes unknown what the last round changed. The next round may
// then take other branches and change more, so giveUp repeats until a round changes nothing that was known. It
// returns the state before that round.
func (p *Paths[S, L]) giveUp(loop Rounds[S], before S) S {
	if loop.ForgetItems != nil {
		loop.ForgetItems()
	}
	p.State.ForgetChanges(before)
	for forgotAny := true; forgotAny && p.record.AllowWork(1); {
		before = p.Fork()
		p.If(trace.Maybe, func() { p.runRound(loop) })
		forgotAny = p.State.ForgetChanges(before)
	}
	return before
}
