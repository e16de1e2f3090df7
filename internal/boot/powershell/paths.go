package powershell

import (
	"slices"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

// This file follows break, continue, return and exit, and opens and closes scopes. A path is one way through the
// script's branches. A frame is a running block that a path can jump out of, such as a loop or a function. A path that
// has jumped waits in that frame until the block ends.

// frameData is what PowerShell keeps with each [flow.Frame].
type frameData struct {
	// openScopes counts the scopes that were opened inside the frame, and are still open.
	openScopes int
	// thrown stands for every path on which a command in a try block may throw an error. It is nil if none may.
	thrown *state
	// label is the name of a loop, in lower case.
	label string
}

// anyLabel stands for the nearest frame, whatever its label is.
const anyLabel = ""

// enclosing returns the nearest frame that has a kind and a label, or nil. It also counts the scopes that a jump to
// the end of that frame closes.
func (r *runner) enclosing(kind flow.Kind, label string) (found *flow.Frame[*state, frameData], scopes int) {
	for _, frame := range slices.Backward(r.Frames) {
		scopes += frame.Local.openScopes
		if frame.Kind == kind && (label == anyLabel || frame.Local.label == label) {
			return frame, scopes
		}
	}
	return nil, 0
}

// isNestedScript says whether the current script was started by another one.
func (r *runner) isNestedScript() bool {
	frame, _ := r.enclosing(flow.Script, anyLabel)
	return frame != r.Frames[0]
}

// inNewScope runs body as a function, in a scope of its own.
func (r *runner) inNewScope(body func()) {
	outerFrame := &r.Frames[len(r.Frames)-1].Local
	outerCount := len(r.State.vars.scopes)
	r.State.vars.scopes = append(r.State.vars.scopes, scope{})
	outerFrame.openScopes++
	r.Within(flow.Function, body)
	outerFrame.openScopes--
	r.State.vars.scopes = r.State.vars.scopes[:outerCount]
}

// inScopeOf runs body as a function, in the scope that a command asks for.
func (r *runner) inScopeOf(cmd invocation, body func()) {
	if cmd.inCallersScope {
		r.Within(flow.Function, body)
	} else {
		r.inNewScope(body)
	}
}

// forkWithout returns a copy of the current state, without a number of its innermost scopes.
func (r *runner) forkWithout(scopes int) *state {
	fork := r.Fork()
	fork.vars.scopes = fork.vars.scopes[:len(fork.vars.scopes)-scopes]
	return fork
}

// labelLoop gives a label to the loop whose round has just started.
func (r *runner) labelLoop(label string) {
	loopAndRound := r.Frames[len(r.Frames)-2:]
	for _, frame := range loopAndRound {
		frame.Local.label = label
	}
}

// jump ends the current path. It goes on at the end of the nearest frame of a kind. jump says whether there is one.
func (r *runner) jump(kind flow.Kind) bool { return r.jumpToLabel(kind, anyLabel) }

// jumpToLabel is jump for the loop that has a label. An empty label stands for the nearest loop.
func (r *runner) jumpToLabel(kind flow.Kind, label string) bool {
	frame, scopes := r.enclosing(kind, label)
	if frame != nil && !r.State.ended {
		frame.Jumped = append(frame.Jumped, r.forkWithout(scopes))
		r.State.ended = true
	}
	return frame != nil
}

// endEarly ends the script. It records that if every path gets here, unless this is an exit from a nested script.
func (r *runner) endEarly(earlyEnd trace.EarlyEnd) {
	if r.State.ended {
		return
	}
	onlyReturnsToCaller := earlyEnd.Kind == trace.Exits && r.isNestedScript()
	if r.CertainlyReached() && !onlyReturnsToCaller {
		earlyEnd.Outermost = !r.startedByBatch || earlyEnd.EndsBoot()
		r.RecordEarlyEnd(earlyEnd)
	}
	if earlyEnd.Kind == trace.Exits {
		r.jump(flow.Script)
	}
	r.State.ended = true
}

// searchSkipped looks for a bootstrap call in the statements that an early end keeps from running. It replays them on a
// copy of the runner, so they change nothing here.
func (r *runner) searchSkipped(stmts []node) {
	paths, ok := r.ForkForSkipped(r.source.span(stmts[0]), r.source.span(stmts[len(stmts)-1]))
	if !ok {
		return
	}
	search := *r
	search.Paths = paths
	search.State.ended = false
	search.Within(flow.Script, func() { search.runList(stmts) })
}
