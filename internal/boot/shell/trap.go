package shell

import (
	"strings"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

// This file follows the trap builtin, and runs the traps on EXIT and ERR. A path is one way through the script's
// branches. There are several if only the node can decide a condition.

// trapHandler is the code of a trap. The zero value is no trap.
type trapHandler struct {
	code trace.Text
	// uncertain says that only some paths have set the trap.
	uncertain bool
}

func (h trapHandler) isSet() bool { return h.code.Len() > 0 }

// either returns a handler that stands for the handlers of two paths.
func (h trapHandler) either(other trapHandler) trapHandler {
	switch {
	case h.code.String() == other.code.String():
		return trapHandler{code: h.code, uncertain: h.uncertain || other.uncertain}
	case !other.isSet():
		return trapHandler{code: h.code, uncertain: true}
	case !h.isSet():
		return trapHandler{code: other.code, uncertain: true}
	}
	return trapHandler{code: h.code.AsUnknown()}
}

// trap sets or clears the traps on EXIT and ERR. A trap on any other signal matters only if it calls the bootstrap.
func (b builtins) trap(command invocation) {
	args := withoutDoubleDash(command.args())
	if len(args) == 0 || isOption(args[0]) {
		return
	}
	// "trap CODE SIGNAL..." sets a trap. "trap - SIGNAL..." and "trap SIGNAL" clear it.
	var handler trapHandler
	signals := args
	if len(args) > 1 {
		signals = args[1:]
		if clears := args[0].String() == "-"; !clears {
			handler.code = args[0].Text
		}
	}
	for _, signal := range signals {
		switch strings.ToUpper(signal.String()) {
		case "EXIT", "0":
			b.State.onExit = handler
		case "ERR":
			b.State.onError = handler
		default:
			if b.mentionsBootstrap(handler.code.String()) {
				b.NoteUnreadableCode(command.at)
			}
		}
	}
}

// mentionsBootstrap says whether some code, or the function with that name, has the path of bootstrap.sh in it.
func (b builtins) mentionsBootstrap(code string) bool {
	if called := b.State.functions[code]; called.body != nil {
		code = called.source.text(called.body).String()
		b.Record.CountWork(len(code) / trace.BytesPerStep)
	}
	return strings.Contains(code, BootstrapPath)
}

// runTrap runs a trap's code. The exit status stays as it was, unless the code exits.
func (r *runner) runTrap(handler trapHandler) {
	status := r.State.status
	last := r.last
	wasInTrap := r.inside.trap
	r.last.bootstrap = nil
	r.inside.trap = true
	runs := trace.Yes
	if handler.uncertain {
		runs = trace.Maybe
	}
	r.If(runs, func() { r.runCode(handler.code) })
	r.inside.trap = wasInTrap
	r.last.failure = last.failure
	r.last.bootstrap = last.bootstrap
	if !r.State.ended {
		r.State.status = status
	}
}

// runErrorTrap runs the trap on ERR after a failure. Functions do not inherit that trap.
func (r *runner) runErrorTrap(failed trace.EarlyEnd) {
	isInFunction := r.enclosing(flow.Function, innermost) != nil
	if !r.State.onError.isSet() || r.inside.trap || r.SkippedBy != nil || isInFunction {
		return
	}
	r.runTrap(r.State.onError)
	if trapExits := r.State.ended && r.EarlyEnd != nil && !r.EarlyEnd.EndsBoot(); trapExits {
		// Blame the statement that failed, and not the exit in the trap.
		failed.Outermost = r.EarlyEnd.Outermost
		*r.EarlyEnd = failed
	}
}

// runExitTrap runs the trap on EXIT of a process that has just ended.
func (r *runner) runExitTrap() {
	if !r.State.onExit.isSet() || r.State.bootEnded {
		return
	}
	// Let the process go on for just the trap's code.
	r.State.ended = false
	r.EarlyEnd = nil
	r.runUntilExit(func() { r.runTrap(r.State.onExit) })
}
