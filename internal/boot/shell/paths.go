package shell

import (
	"slices"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

// local is what a frame holds beside its paths.
type local struct {
	// failed is the last path to exit in failure. It counts only if no other path is left.
	failed *state
	// shadowed holds what a function's local variables hide.
	shadowed map[string]*variable
}

// enclosing finds the nth frame of a kind, within the current process.
func (r *runner) enclosing(kind flow.Kind, nth int) (found *flow.Frame[*state, local]) {
	for _, f := range slices.Backward(r.Frames) {
		if f.Kind == kind {
			found = f
			if nth--; nth <= 0 {
				break
			}
		}
		if f.Kind == flow.Script {
			break
		}
	}
	return found
}

// jump ends the current path at the end of a frame.
func (r *runner) jump(kind flow.Kind, nth int) {
	f := r.enclosing(kind, nth)
	if f == nil || r.State.dead {
		return
	}
	if kind == flow.Script && r.State.status > 0 && r.processes == 1 {
		f.Local.failed = r.Fork()
		r.Failures++
	} else {
		f.Parked = append(f.Parked, r.Fork())
	}
	r.State.dead = true
}

// process runs body in a subshell, of which only files, output and status remain.
func (r *runner) process(body func()) {
	parent := r.State
	r.State = r.Fork()
	r.State.onExit = handler{}
	r.State.onError = handler{}
	r.processes++
	r.untilExit(body)
	r.trapExit()
	r.processes--
	child := r.State
	parent.files = child.files
	parent.out = child.out
	parent.status = child.status
	parent.bootstraps = child.bootstraps
	r.State = parent
	if child.down && !r.background {
		parent.dead = true
		parent.down = true
	} else {
		r.Stop = nil
	}
}

// untilExit runs body, and leaves the state in which the process ends.
func (r *runner) untilExit(body func()) {
	failed := r.Within(flow.Script, body).Local.failed
	if r.State.dead && !r.State.down && failed != nil {
		r.State = failed
	}
}

// halt ends the current process, or the whole boot, and records the stop if it is certain.
func (r *runner) halt(stop trace.Stop) {
	if r.State.dead || stop.Down() && r.background {
		return
	}
	if r.Certain() {
		stop.Outermost = r.processes == 1 || stop.Down()
		r.failure = stop.Why
		r.Stopped(stop)
	}
	if stop.Down() {
		r.State.dead = true
		r.State.down = true
		return
	}
	r.jump(flow.Script, 1)
}

// skip looks through statements that a stop keeps from running, for the bootstrap call.
func (r *runner) skip(stmts []*syntax.Stmt) {
	if paths, ok := r.Skipped(r.span(stmts[0]), r.span(stmts[len(stmts)-1])); ok {
		ghost := *r
		ghost.Paths = paths
		ghost.State.dead = false
		ghost.State.down = false
		ghost.State.errexit = false
		ghost.State.nounset = false
		ghost.list(stmts)
	}
}
