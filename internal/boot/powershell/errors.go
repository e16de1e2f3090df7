package powershell

import (
	"cmp"
	"strings"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

// This file follows errors: throw, try, catch, finally and trap. Replay often cannot know whether a command throws, so
// it follows both ways through the script, which it calls paths, and then merges their states.

// throw jumps to the nearest catch or trap. If there is none, it ends the script. why completes "Line 4 ...".
func (r *runner) throw(at trace.Span, why string) {
	if isCaught := r.jump(flow.Try); !isCaught {
		r.endEarly(trace.EarlyEnd{Kind: trace.Fails, At: at, Why: why})
	}
}

// fail follows an error that normally ends only its statement. Inside a try, or if $ErrorActionPreference is Stop,
// it is thrown.
func (r *runner) fail(at trace.Span, why string) {
	try, _ := r.enclosing(flow.Try, anyLabel)
	preference, _ := r.State.vars.lookup("erroractionpreference")
	if try != nil || strings.EqualFold(preference.text.String(), "stop") {
		r.throw(at, why)
	}
}

// mayThrow notes that the nearest catch or trap may be reached with the current state. The current path goes on.
func (r *runner) mayThrow() {
	if try, scopes := r.enclosing(flow.Try, anyLabel); try != nil && !r.State.ended {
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
	// Merge the paths on which a command may throw with those that ran a throw. The result is nil if there are none.
	thrown := try.Local.thrown
	for _, jumped := range try.Jumped {
		thrown = jumped.Merge(thrown)
	}
	if thrown == nil || r.EarlyEnd != nil {
		return
	}
	finished := r.State
	// A bootstrap call in the block counts as made, even if a command before it may throw.
	thrown.bootstraps = max(thrown.bootstraps, finished.bootstraps)
	outerConditions := r.UnknownConditions
	// The handler runs only on some nodes, unless every path throws.
	if alwaysThrows := finished.ended && len(try.Jumped) > 0; !alwaysThrows {
		r.UnknownConditions++
	}
	r.State = thrown
	handle()
	r.UnknownConditions = outerConditions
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
	earlyEnd := r.EarlyEnd
	if !r.State.ended || (earlyEnd != nil && earlyEnd.EndsBoot()) {
		r.runList(block)
		return
	}
	// Let the path go on for just this block.
	r.EarlyEnd = nil
	r.State.ended = false
	r.runList(block)
	r.State.ended = true
	r.EarlyEnd = cmp.Or(earlyEnd, r.EarlyEnd)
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
		// The trap's statements must not change which bootstrap call the failed statement made.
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
	if r.EarlyEnd != nil && !r.EarlyEnd.EndsBoot() {
		// Blame the statement that failed, and not the exit in the trap.
		*r.EarlyEnd = trace.EarlyEnd{Kind: trace.Fails, At: failedAt, Why: why, Outermost: r.EarlyEnd.Outermost}
	}
	// The paths that ran break throw the error again. Any other path goes on after the statement.
	if len(loop.Jumped) == 0 {
		return
	}
	withoutBreak := r.State
	outerConditions := r.UnknownConditions
	if !withoutBreak.ended {
		r.UnknownConditions++
	}
	r.State = loop.Jumped[0]
	for _, other := range loop.Jumped[1:] {
		r.State = r.State.Merge(other)
	}
	r.throw(failedAt, why)
	r.UnknownConditions = outerConditions
	r.State = withoutBreak
}
