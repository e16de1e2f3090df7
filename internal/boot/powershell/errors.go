package powershell

import (
	"cmp"
	"strings"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

// This file follows errors: throw, try, catch, finally and trap.

// throw jumps to the nearest catch or trap. If there is none, it ends the script. why completes "Line 4 ...".
func (r *runner) throw(at trace.Span, why string) {
	if isCaught := r.jump(flow.Try); !isCaught {
		r.stop(trace.Stop{Kind: trace.Fails, At: at, Why: why})
	}
}

// fail follows an error that normally ends only its statement. Inside a try, or if $ErrorActionPreference is Stop,
// it is thrown.
func (r *runner) fail(at trace.Span, why string) {
	try, _ := r.enclosing(flow.Try, "")
	preference, _ := r.State.vars.lookup("erroractionpreference")
	if try != nil || strings.EqualFold(preference.text.String(), "stop") {
		r.throw(at, why)
	}
}

// mayThrow notes that the nearest catch or trap may be reached with the current state. The current path goes on.
func (r *runner) mayThrow() {
	if try, scopes := r.enclosing(flow.Try, ""); try != nil && !r.State.ended {
		try.Local.thrown = r.forkWithout(scopes).Merge(try.Local.thrown)
	}
}

func (r *runner) runTry(stmt *tryStmt) {
	if stmt.catches == nil {
		r.runList(stmt.body)
	} else {
		r.catchErrors(func() { r.runList(stmt.body) }, func() { r.runAnyHandler(stmt.catches, r.runList) })
	}
	r.runFinally(stmt.finally)
}

// catchErrors runs body, and then runs handle on the paths on which body throws an error.
func (r *runner) catchErrors(body, handle func()) {
	try := r.Enter(flow.Try, body)
	thrown := try.Local.thrown
	for _, jumped := range try.Jumped {
		thrown = jumped.Merge(thrown)
	}
	if thrown == nil || r.Stop != nil {
		return
	}
	finished := r.State
	// A bootstrap call in the block counts as made, even if a command before it may throw.
	thrown.bootstraps = max(thrown.bootstraps, finished.bootstraps)
	outerUndecided := r.Undecided
	if alwaysThrows := finished.ended && len(try.Jumped) > 0; !alwaysThrows {
		r.Undecided++
	}
	r.State = thrown
	handle()
	r.Undecided = outerUndecided
	r.State = finished.Merge(r.State)
}

// runAnyHandler follows each of the handlers on a path of its own, because the type of the error is not known.
func (r *runner) runAnyHandler(handlers [][]node, run func(body []node)) {
	r.setVariable("_", unknown)
	if len(handlers) == 1 {
		run(handlers[0])
		return
	}
	r.Branch(trace.Maybe, func() { run(handlers[0]) }, func() { r.runAnyHandler(handlers[1:], run) })
}

// runFinally runs a finally block. It does so even on a path that has ended, unless that was by a restart or a hang.
func (r *runner) runFinally(block []node) {
	stop := r.Stop
	if !r.State.ended || (stop != nil && stop.EndsBoot()) {
		r.runList(block)
		return
	}
	r.Stop = nil
	r.State.ended = false
	r.runList(block)
	r.State.ended = true
	r.Stop = cmp.Or(stop, r.Stop)
}

// trapsAmong returns the bodies of the traps in a list of statements. If they handle only some types of error, it
// adds an empty body for the other types.
func trapsAmong(stmts []node) (bodies [][]node) {
	handlesAll := false
	for _, stmt := range stmts {
		if trap, isTrap := stmt.(*trapStmt); isTrap {
			bodies = append(bodies, trap.body)
			handlesAll = handlesAll || !trap.hasType
		}
	}
	if bodies != nil && !handlesAll {
		return append(bodies, nil)
	}
	return bodies
}

// runWithTraps runs one statement of a list that has traps.
func (r *runner) runWithTraps(stmt node, traps [][]node) {
	r.catchErrors(func() { r.runStatement(stmt) }, func() {
		call := r.bootstrapCall
		r.bootstrapCall = nil
		r.runAnyHandler(traps, func(body []node) { r.runTrap(body, r.source.span(stmt)) })
		r.bootstrapCall = call
	})
}

// runTrap runs a trap for the error of the statement at a place. The script then goes on, unless the trap exits, or
// throws the error again with break.
func (r *runner) runTrap(body []node, failedAt trace.Span) {
	const why = "fails, and a trap then ends the script"
	// break and continue work in a trap as they do in a loop.
	loop := r.Enter(flow.Loop, func() {
		r.Within(flow.Round, func() {
			r.inNewScope(func() { r.runList(body) })
		})
	})
	if r.Stop != nil && !r.Stop.EndsBoot() {
		// Blame the statement that failed, and not the exit in the trap.
		*r.Stop = trace.Stop{Kind: trace.Fails, At: failedAt, Why: why, Outermost: r.Stop.Outermost}
	}
	if len(loop.Jumped) == 0 {
		return
	}
	withoutBreak := r.State
	outerUndecided := r.Undecided
	if !withoutBreak.ended {
		r.Undecided++
	}
	r.State = loop.Jumped[0]
	for _, other := range loop.Jumped[1:] {
		r.State = r.State.Merge(other)
	}
	r.throw(failedAt, why)
	r.Undecided = outerUndecided
	r.State = withoutBreak
}
