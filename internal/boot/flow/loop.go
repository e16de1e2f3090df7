package flow

import "eksjoin-doctor/internal/boot/trace"

// Rounds is the parts of a loop.
type Rounds[S any] struct {
	// More runs the condition, and says whether there is another round.
	More func() trace.Truth
	// Leave jumps out of the loop. Step runs after the body, also after a continue.
	Leave, Body, Step func()
	// Open, in a loop over a list, makes More give an unknown item from now on. It may be nil.
	Open func()
	// Hangs is asked of a loop that no path has left in all the rounds followed, with the state before the
	// last of them. It stops the script if the loop certainly never ends, and says so.
	Hangs func(before S) bool
}

// undecidedRounds is how often a loop is followed once it may have ended. What still changes
// after that is unknown.
const undecidedRounds = 3

// Repeat runs a loop, and says whether it followed every round.
func (p *Paths[S, L]) Repeat(loop Rounds[S]) (exact bool) {
	if p.deadline == 0 {
		p.deadline = p.record.LoopDeadline()
		defer func() { p.deadline = 0 }()
	}
	exact = true
	exits := p.parked() + p.Failures
	undecided := 0
	p.Within(Loop, func() {
		for round := 0; !p.State.Dead() && p.record.Spend(1); round++ {
			before := p.Fork()
			p.round(loop)
			if p.parked()+p.Failures > exits {
				undecided++
			}
			switch {
			case p.State.Dead():
			case undecided >= undecidedRounds:
				// Follow one more round from a state that stands for all later ones.
				exact = false
				p.State = before.Merge(p.State)
				p.Branch(trace.Maybe, func() { p.Within(Round, loop.Body) }, func() {})
			case round < trace.MaxRounds && !p.record.Past(p.deadline):
				continue
			case round >= trace.MaxRounds && undecided == 0 && loop.Hangs(before):
			default:
				exact = false
				before = p.giveUp(loop, before)
				if p.parked()+p.Failures == exits && !p.record.Halted() {
					loop.Hangs(before)
				}
			}
			return
		}
	})
	return exact
}

func (p *Paths[S, L]) round(loop Rounds[S]) {
	p.Branch(loop.More(), func() {}, loop.Leave)
	if p.State.Dead() {
		return
	}
	p.Within(Round, loop.Body)
	loop.Step()
}

// giveUp stands in for all the rounds that are left. What one round changes is unknown in the next,
// which may then take other branches, so it goes on until a round changes nothing that was known.
// It returns the state before that round.
func (p *Paths[S, L]) giveUp(loop Rounds[S], before S) S {
	if loop.Open != nil {
		loop.Open()
	}
	p.State.Blur(before)
	for changed := true; changed && p.record.Spend(1); {
		before = p.Fork()
		p.Branch(trace.Maybe, func() { p.round(loop) }, func() {})
		changed = p.State.Blur(before)
	}
	return before
}
