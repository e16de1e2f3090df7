package shell

import (
	"strings"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

// handler is the code of a trap. The zero value is no trap.
type handler struct {
	code trace.Text
	// doubtful says that only some paths have set it.
	doubtful bool
}

func (h handler) isSet() bool { return h.code.Len() > 0 }

func (h handler) either(other handler) handler {
	switch {
	case h.code.String() == other.code.String():
		return handler{code: h.code, doubtful: h.doubtful || other.doubtful}
	case !other.isSet():
		return handler{code: h.code, doubtful: true}
	case !h.isSet():
		return handler{code: other.code, doubtful: true}
	}
	return handler{code: h.code.Unknown()}
}

// trap follows the handlers of EXIT and ERR. Any other is unseen if it holds the bootstrap, and else only tidies up.
func (r *runner) trap(cmd invocation) {
	args := cmd.words[1:]
	if len(args) > 0 && args[0].String() == "--" {
		args = args[1:]
	}
	if len(args) == 0 || isOption(args[0]) {
		return
	}
	var set handler
	signals := args
	if len(args) > 1 {
		signals = args[1:]
		if args[0].String() != "-" {
			set.code = args[0].Text
		}
	}
	for _, signal := range signals {
		switch strings.ToUpper(signal.String()) {
		case "EXIT", "0":
			r.State.onExit = set
		case "ERR":
			r.State.onError = set
		default:
			if r.holdsBootstrap(set.code.String()) {
				r.Unseen(cmd.at)
			}
		}
	}
}

func (r *runner) holdsBootstrap(code string) bool {
	if f, defined := r.State.funcs[code]; defined && f.body != nil {
		code = f.src.Slice(int(f.body.Pos().Offset()), int(f.body.End().Offset())).String()
		r.Record.Spend(len(code) >> 10)
	}
	return strings.Contains(code, BootstrapPath)
}

// handle runs a trap's code, which leaves the status as it was unless it exits.
func (r *runner) handle(h handler) {
	status := r.State.status
	failure := r.failure
	call := r.lastCall
	handling := r.handling
	r.lastCall = nil
	r.handling = true
	runs := trace.Yes
	if h.doubtful {
		runs = trace.Maybe
	}
	r.Branch(runs, func() { r.source(h.code) }, func() {})
	r.handling = handling
	r.failure = failure
	r.lastCall = call
	if !r.State.dead {
		r.State.status = status
	}
}

// trapError runs the trap on ERR, which functions do not inherit. Where that ends the script, the
// statement that failed is to blame.
func (r *runner) trapError(failed trace.Stop) {
	if !r.State.onError.isSet() || r.handling || r.Skipping != nil || r.enclosing(flow.Function, 1) != nil {
		return
	}
	r.handle(r.State.onError)
	if r.State.dead && r.Stop != nil && !r.Stop.Down() {
		failed.Outermost = r.Stop.Outermost
		*r.Stop = failed
	}
}

// trapExit runs the trap on EXIT of a process that has just ended.
func (r *runner) trapExit() {
	if !r.State.onExit.isSet() || r.State.down {
		return
	}
	r.State.dead = false
	r.Stop = nil
	r.untilExit(func() { r.handle(r.State.onExit) })
}
