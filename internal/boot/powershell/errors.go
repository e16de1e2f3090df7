package powershell

import (
	"cmp"
	"strings"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

func (r *runner) try(stmt *tryStmt) {
	if stmt.catches == nil {
		r.list(stmt.body)
	} else {
		r.guard(func() { r.list(stmt.body) }, func() { r.oneOf(stmt.catches, r.list) })
	}
	r.finally(stmt.finally)
}

// guard runs body, and then handle on the paths on which body throws.
func (r *runner) guard(body, handle func()) {
	f := r.Enter(flow.Try, body)
	thrown := f.Local.thrown
	for _, parked := range f.Parked {
		thrown = merge(parked, thrown)
	}
	if thrown == nil || r.Stop != nil {
		return
	}
	finished := r.State
	// A call in the block counts as made, though something before it may throw.
	thrown.bootstraps = max(thrown.bootstraps, finished.bootstraps)
	doubt := r.Doubt
	if !finished.dead || len(f.Parked) == 0 {
		r.Doubt++
	}
	r.State = thrown
	handle()
	r.Doubt = doubt
	r.State = merge(finished, r.State)
}

// oneOf runs any one of the handlers, as the error's type is not known.
func (r *runner) oneOf(handlers [][]node, run func([]node)) {
	r.set("_", unknown)
	if len(handlers) == 1 {
		run(handlers[0])
		return
	}
	r.Branch(trace.Maybe, func() { run(handlers[0]) }, func() { r.oneOf(handlers[1:], run) })
}

// finally runs its block even on a path that is leaving, unless the machine is going down.
func (r *runner) finally(block []node) {
	stop := r.Stop
	if !r.State.dead || (stop != nil && stop.Down()) {
		r.list(block)
		return
	}
	r.Stop = nil
	r.State.dead = false
	r.list(block)
	r.State.dead = true
	r.Stop = cmp.Or(stop, r.Stop)
}

// trapsAmong returns the bodies of a block's traps, and an empty one for an error that none of them handles.
func trapsAmong(stmts []node) (bodies [][]node) {
	handlesAll := false
	for _, stmt := range stmts {
		if trap, ok := stmt.(*trapStmt); ok {
			bodies = append(bodies, trap.body)
			handlesAll = handlesAll || !trap.typed
		}
	}
	if bodies != nil && !handlesAll {
		return append(bodies, nil)
	}
	return bodies
}

// runTrapped runs a statement of a block that has traps.
func (r *runner) runTrapped(stmt node, traps [][]node) {
	r.guard(func() { r.run(stmt) }, func() {
		call := r.lastCall
		r.lastCall = nil
		r.oneOf(traps, func(body []node) { r.trap(body, r.span(stmt)) })
		r.lastCall = call
	})
}

// trap handles the error of the statement at a place. The script goes on unless the trap breaks or exits.
func (r *runner) trap(body []node, at trace.Span) {
	const why = "fails, and a trap then ends the script"
	broken := r.Enter(flow.Loop, func() {
		r.Within(flow.Round, func() { r.scoped(false, func() { r.list(body) }) })
	}).Parked
	if r.Stop != nil && !r.Stop.Down() {
		*r.Stop = trace.Stop{Kind: trace.Fails, At: at, Why: why, Outermost: r.Stop.Outermost}
	}
	if len(broken) == 0 {
		return
	}
	resumed := r.State
	doubt := r.Doubt
	if !resumed.dead {
		r.Doubt++
	}
	r.State = broken[0]
	for _, other := range broken[1:] {
		r.State = merge(r.State, other)
	}
	r.throw(at, why)
	r.Doubt = doubt
	r.State = resumed
}

func (r *runner) throw(at trace.Span, why string) {
	if !r.jump(flow.Try) {
		r.halt(trace.Stop{Kind: trace.Fails, At: at, Why: why})
	}
}

// fail is an error that ends its statement, and the script too where errors are made to stop it.
func (r *runner) fail(at trace.Span, why string) {
	try, _ := r.enclosing(flow.Try)
	if try != nil || strings.EqualFold(r.get("erroractionpreference").text.String(), "stop") {
		r.throw(at, why)
	}
}
