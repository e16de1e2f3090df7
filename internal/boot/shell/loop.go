package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

// This file describes the shell's loops to package flow, which runs their rounds. A condition is Yes, No, or Maybe if
// only the node can decide it.

func (r *runner) runFor(clause *syntax.ForClause) {
	switch loop := clause.Loop.(type) {
	case *syntax.CStyleLoop:
		r.runCountingFor(clause, loop)
	case *syntax.WordIter:
		r.runForEach(loop, clause.Do)
	}
}

// runCountingFor runs for ((init; condition; step)).
func (r *runner) runCountingFor(clause *syntax.ForClause, loop *syntax.CStyleLoop) {
	r.calculate().value(loop.Init)
	r.runLoop(clause.Do, flow.Rounds[*state]{
		More: func() trace.Truth {
			if loop.Cond == nil {
				return trace.Yes
			}
			return r.calculate().isNonZero(loop.Cond)
		},
		Step:         func() { r.calculate().value(loop.Post) },
		EndIfEndless: r.endIfNothingChanges(clause),
	})
}

// runForEach runs for name in words. Without "in", the loop goes over the positional parameters.
func (r *runner) runForEach(loop *syntax.WordIter, body []*syntax.Stmt) {
	items := r.State.args.items
	itemsUnknown := r.State.args.shapeUnknown
	if loop.InPos.IsValid() {
		words, _ := r.expand().arguments(loop.Items)
		isGlob := func(word trace.Arg) bool { return strings.ContainsAny(word.String(), "*?") }
		items = textsOf(words)
		itemsUnknown = isWordCountUnknown(words) || slices.ContainsFunc(words, isGlob)
	}
	takeItem := func() trace.Truth {
		if itemsUnknown {
			r.State.vars.set(loop.Name.Value, scalar(unknown))
			return trace.Maybe
		}
		if len(items) == 0 {
			return trace.No
		}
		r.State.vars.set(loop.Name.Value, scalar(items[0]))
		items = items[1:]
		return trace.Yes
	}
	r.runLoop(body, flow.Rounds[*state]{
		More:         takeItem,
		ForgetItems:  func() { itemsUnknown = true },
		EndIfEndless: func(*state) bool { return false }, // every list has an end
	})
}

// runWhile runs a while or an until.
func (r *runner) runWhile(clause *syntax.WhileClause) {
	more := func() trace.Truth {
		holds := r.succeeds(func() { r.runList(clause.Cond) })
		if clause.Until {
			return holds.Not()
		}
		return holds
	}
	r.runLoop(clause.Do, flow.Rounds[*state]{More: more, EndIfEndless: r.endIfNothingChanges(clause)})
}

// runLoop adds to rounds what all the loops share, and runs them.
func (r *runner) runLoop(body []*syntax.Stmt, rounds flow.Rounds[*state]) {
	rounds.Body = func() { r.runList(body) }
	rounds.Break = func() {
		r.State.status = 0
		r.jump(flow.Loop, innermost)
	}
	if isExact := r.Repeat(rounds); !isExact {
		r.State.status = unknownStatus
	}
}

// endIfNothingChanges returns a [flow.Rounds.EndIfEndless] for a loop that is endless if a round changes no variable.
func (r *runner) endIfNothingChanges(loop syntax.Node) func(before *state) bool {
	return func(before *state) bool {
		if r.State.vars.changedSince(before.vars) {
			return false
		}
		r.endEarly(trace.EarlyEnd{Kind: trace.Hangs, At: r.source.span(loop), Why: "starts a loop that never ends"})
		return true
	}
}
