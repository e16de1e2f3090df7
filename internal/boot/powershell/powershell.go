// Package powershell works out what Windows PowerShell 5.1 would do with a script, and executes
// nothing. It knows the part of the language that user data uses. The rest is unknown.
package powershell

import (
	"cmp"
	"maps"
	"strings"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

// Machine is what lasts from one script of a boot to the next.
type Machine struct {
	Record *trace.Record
	// Reruns says that the user data runs again after a restart.
	Reruns bool

	files   *trace.Disk
	machine map[string]value
}

// MachineScope starts the name of a variable in a call's Env that is set for the whole machine.
// Names there are in lower case.
const MachineScope = "machine:"

// Run replays a script.
func (m *Machine) Run(script trace.Text) {
	m.session(m.Record.Down(), func(r *runner) { r.source(script, nil) })
}

// session runs body in a new process, of which only files and the machine's variables remain.
func (m *Machine) session(skipping *trace.Stop, body func(*runner)) {
	st := &state{scopes: []map[string]value{{}}, files: m.files, bootstraps: m.Record.Bootstraps}
	maps.Copy(st.scopes[0], m.machine)
	r := &runner{Machine: m, Paths: flow.Start[*state, local](m.Record, st, skipping)}
	r.Within(flow.Script, func() { body(r) })
	if skipping == nil && !m.Record.Halted() {
		m.files = r.State.files
		m.machine = r.State.scopes[0]
		m.Record.Bootstraps = r.State.bootstraps
		maps.DeleteFunc(m.machine, func(name string, _ value) bool { return !strings.HasPrefix(name, MachineScope) })
	}
}

type runner struct {
	*Machine
	flow.Paths[*state, local]
	// src is the text that the places of the current syntax tree refer to.
	src   trace.Text
	depth int
	// capturing counts the enclosing statements whose output is used.
	capturing int
	// lastCall is the bootstrap call that this statement made, and callBefore that of the one before.
	lastCall, callBefore *trace.Call
	// inBatch says that a batch script started this process, and outlives it.
	inBatch bool
}

func (r *runner) span(n node) trace.Span {
	if n.bounds().end <= n.bounds().start {
		return trace.Span{}
	}
	return r.src.Between(n.bounds().start, n.bounds().end)
}

func (r *runner) written(n node) trace.Text { return r.src.Slice(n.bounds().start, n.bounds().end) }

// unseen notes that something runs which replay cannot read.
func (r *runner) unseen(at trace.Span) {
	r.Unseen(at)
	r.external()
}

// unreadable notes that such code runs in the current scope.
func (r *runner) unreadable(at trace.Span) {
	r.unseen(at)
	r.State.foreign = true
	for _, scope := range r.State.scopes {
		for name := range scope {
			if !strings.HasPrefix(name, "function:") {
				scope[name] = unknown
			}
		}
	}
}

// external is a command whose output is unknown, and which may throw.
func (r *runner) external() {
	r.mayThrow()
	r.emit(unknown)
}

// source parses a script and runs it in the current scope. None of it runs if it does not parse.
func (r *runner) source(script trace.Text, args []argument) {
	if !r.Record.Spend(1 + script.Len()>>6) {
		r.Record.Locate(script.Between(0, 0))
		return
	}
	outer := r.src
	r.src = script
	defer func() { r.src = outer }()
	block, err := parse(script.String())
	switch {
	case err == nil:
		r.bind(block.params, args)
		r.list(block.body)
	case err.tooDeep:
		r.leave(err.at, "it nests too deeply")
	case err.certain && r.Certain() && !strings.Contains(script.String(), trace.Unknown):
		r.Record.Errors = append(r.Record.Errors, trace.SyntaxError{
			At: r.span(err.at), Opened: r.span(err.opened), Excess: r.span(err.excess), Message: err.message, Rest: script,
			Inner: r.inBatch || r.depth > 0,
		})
	case err.certain:
		r.leave(err.at, "it may not parse: "+err.message)
	default:
		r.leave(err.at, cmp.Or(err.message, "it has PowerShell syntax that replay cannot read"))
	}
}

// leave gives up the current script. One that is built from unknown values is only unseen.
func (r *runner) leave(from place, why string) {
	at := r.src.Between(from.start, from.start)
	r.unreadable(at)
	if r.depth == 0 || !strings.Contains(r.src.String(), trace.Unknown) {
		r.Leave(at, why)
	}
}
