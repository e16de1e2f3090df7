package shell

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

// This file follows break, continue, return and exit, and runs subshells. A path is one way through the script's
// branches. A frame is a running block that a path can jump out of, such as a loop or a function. A path that has
// jumped waits in that frame until the block ends.

// frameData is what the shell keeps with each [flow.Frame].
type frameData struct {
	// failed is the last path that ended the script with an error. It is used only if no other path is left.
	failed *state
	// hiddenByLocals holds the values that a function's local variables hide.
	hiddenByLocals savedVariables
}

// innermost is the number of levels that stands for the nearest frame.
const innermost = 1

// enclosing returns the frame of a kind that is the given number of levels out, as break 2 counts them. If the current
// process has fewer such frames, it returns the outermost one, or nil.
func (r *runner) enclosing(kind flow.Kind, levels int) (found *flow.Frame[*state, frameData]) {
	for _, frame := range slices.Backward(r.Frames) {
		if frame.Kind == kind {
			found = frame
			levels--
			if levels <= 0 {
				break
			}
		}
		if frame.Kind == flow.Script {
			break
		}
	}
	return found
}

// jump ends the current path. It goes on at the end of the frame that enclosing finds.
func (r *runner) jump(kind flow.Kind, levels int) {
	frame := r.enclosing(kind, levels)
	if frame == nil || r.State.ended {
		return
	}
	// A path that fails the whole script is kept apart, so that it does not make the other paths' values unknown.
	if failsUserData := kind == flow.Script && r.State.status > 0 && r.inside.processes == 1; failsUserData {
		frame.Local.failed = r.Fork()
		r.Failures++
	} else {
		frame.Jumped = append(frame.Jumped, r.Fork())
	}
	r.State.ended = true
}

// endEarly ends the current process, or the whole boot. It records that if every path gets here.
func (r *runner) endEarly(earlyEnd trace.EarlyEnd) {
	if r.State.ended || (earlyEnd.EndsBoot() && r.inside.background) {
		return
	}
	if r.CertainlyReached() {
		earlyEnd.Outermost = r.inside.processes == 1 || earlyEnd.EndsBoot()
		r.last.failure = failure{why: earlyEnd.Why, fix: earlyEnd.Fix}
		r.RecordEarlyEnd(earlyEnd)
	}
	if earlyEnd.EndsBoot() {
		r.State.ended = true
		r.State.bootEnded = true
		return
	}
	r.jump(flow.Script, innermost)
}

// searchSkipped looks for a bootstrap call in the statements that an early end keeps from running. It replays them on a
// copy of the runner, so they change nothing here.
func (r *runner) searchSkipped(stmts []*syntax.Stmt) {
	paths, ok := r.ForkForSkipped(r.source.span(stmts[0]), r.source.span(stmts[len(stmts)-1]))
	if !ok {
		return
	}
	search := *r
	search.Paths = paths
	search.State.ended = false
	search.State.bootEnded = false
	search.State.options.errexit = false
	search.State.options.nounset = false
	search.runList(stmts)
}

// inSubshell runs body in a copy of the shell. Only its files, its output and its status come back.
func (r *runner) inSubshell(body func()) {
	parent := r.State
	r.State = r.Fork()
	r.State.onExit = trapHandler{}
	r.State.onError = trapHandler{}
	r.inside.processes++
	r.runUntilExit(body)
	r.runExitTrap()
	r.inside.processes--

	child := r.State
	parent.files.disk = child.files.disk
	parent.output = child.output
	parent.status = child.status
	parent.bootstraps = child.bootstraps
	r.State = parent
	if child.bootEnded && !r.inside.background {
		parent.ended = true
		parent.bootEnded = true
	} else {
		r.EarlyEnd = nil // an exit or a failure ends only the subshell
	}
}

// inBackground runs body in a subshell that cannot make the script hang.
func (r *runner) inBackground(body func()) {
	outer := r.inside.background
	r.inside.background = true
	r.inSubshell(body)
	r.inside.background = outer
}

// inNewShell runs body in a new shell with these arguments. It inherits only the exported variables, and, because
// replay does not follow export -f, all the functions.
func (r *runner) inNewShell(args []trace.Arg, body func()) {
	outerConditions := r.inside.conditions
	r.inside.conditions = 0
	r.inSubshell(func() {
		r.State.vars.keepOnlyExported()
		r.State.args = arrayOf(args)
		r.State.options = options{}
		r.State.status = 0
		body()
	})
	r.inside.conditions = outerConditions
}

// runUntilExit runs body, and leaves the state in which the process ends.
func (r *runner) runUntilExit(body func()) {
	failed := r.Within(flow.Script, body).Local.failed
	if everyPathFailed := r.State.ended && !r.State.bootEnded && failed != nil; everyPathFailed {
		r.State = failed
	}
}
