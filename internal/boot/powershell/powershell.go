// Package powershell works out what Windows PowerShell 5.1 would do with a script, and executes nothing.
//
// It knows the part of the language that user data uses. Anything else gives an unknown value. scanner.go and the
// parse_ files build the tree in syntax.go. statement.go runs its statements, expression.go evaluates its
// expressions, and command.go runs its commands. Package flow follows both branches of a condition that only the
// node can decide.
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
	// RunsAfterRestart says that the user data runs again after a restart, so a restart does not end the boot.
	RunsAfterRestart bool

	files *trace.Disk
	// environment holds the environment variables that are set for the whole machine.
	environment scope
}

// Run replays a script.
func (m *Machine) Run(script trace.Text) {
	m.inProcess(m.Record.BootEnd(), func(r *runner) { r.runCode(script, nil) })
}

// inProcess runs body in a new PowerShell process. Only its files and the machine's variables remain after it.
// skippedBy is the earlier exit, restart or hang that keeps the process from running, or nil. A skipped process is
// still replayed, to find its bootstrap calls, but it changes nothing on the machine.
func (m *Machine) inProcess(skippedBy *trace.EarlyEnd, body func(*runner)) {
	global := scope{}
	maps.Copy(global, m.environment)
	start := &state{vars: variables{scopes: []scope{global}}, files: m.files, bootstraps: m.Record.Bootstraps}
	r := &runner{
		Machine:   m,
		Paths:     flow.Start[*state, frameData](m.Record, start, skippedBy),
		operators: operators{record: m.Record},
	}
	r.Within(flow.Script, func() { body(r) })
	if skippedBy != nil || m.Record.HaltedAtLimit() {
		return
	}
	m.files = r.State.files
	m.Record.Bootstraps = r.State.bootstraps
	m.environment = r.State.vars.global()
	maps.DeleteFunc(m.environment, func(key string, _ value) bool { return !strings.HasPrefix(key, MachineScope) })
}

// runner replays one PowerShell process. What differs from path to path is in its State.
type runner struct {
	*Machine
	flow.Paths[*state, frameData]
	operators operators
	// source is the text that the current syntax tree was parsed from.
	source source
	// depth counts the statements and expressions around the current one.
	depth int
	// captures counts the statements around the current one whose output is used.
	captures int
	// bootstrapCall is the bootstrap call that the current statement made, or nil.
	bootstrapCall *trace.Call
	// bootstrapBefore is the one that the statement before it made, or nil.
	bootstrapBefore *trace.Call
	// startedByBatch says that a batch script started this process, and goes on after it.
	startedByBatch bool
}

// source is code that has been parsed. The places in its syntax tree are offsets in it.
type source struct{ code trace.Text }

// span returns the place of a node in the user data.
func (s source) span(n node) trace.Span {
	at := n.bounds()
	if at.end <= at.start {
		return trace.Span{}
	}
	return s.code.Between(at.start, at.end)
}

// text returns a node as it is written.
func (s source) text(n node) trace.Text { return s.code.Slice(n.bounds().start, n.bounds().end) }

// runCode parses a script and runs it in the current scope. None of it runs if it does not parse.
func (r *runner) runCode(code trace.Text, args []argument) {
	const bytesParsedPerStep = 64
	if !r.Record.AllowWork(1 + code.Len()/bytesParsedPerStep) {
		r.Record.LocateHaltIfAny(code.Between(0, 0))
		return
	}
	outer := r.source
	r.source = source{code: code}
	if script, err := parse(code.String()); err != nil {
		r.handleParseError(err)
	} else {
		r.bindParameters(script.params, args)
		r.runList(script.body)
	}
	r.source = outer
}

// handleParseError records a syntax error that the node certainly meets too. After any other, it abandons the code.
func (r *runner) handleParseError(err *parseError) {
	code := r.source.code
	hasUnknownText := strings.Contains(code.String(), trace.UnknownMarker)
	if err.certain && r.CertainlyReached() && !hasUnknownText {
		r.Record.Errors = append(r.Record.Errors, trace.SyntaxError{
			At:                r.source.span(err.at),
			Opened:            r.source.span(err.opened),
			Excess:            r.source.span(err.excess),
			Message:           err.message,
			Rest:              code,
			NeedsCallOperator: err.needsCallOperator,
			Inner:             r.startedByBatch || r.depth > 0,
		})
		return
	}
	why := cmp.Or(err.message, "it has PowerShell syntax that this tool cannot read")
	if err.certain {
		why = "it may have a syntax error: " + err.message
	}
	at := code.Between(err.at.start, err.at.start)
	r.noteUnreadableAndForgetVariables(at)
	// Code that a script builds from unknown values only counts as unreadable.
	if isUserData := r.depth == 0; isUserData || !hasUnknownText {
		r.Abandon(at, why)
	}
}

// endWithUnknownResult ends a command whose output is unknown, and which may throw an error.
func (r *runner) endWithUnknownResult() {
	r.mayThrow()
	r.emit(unknown)
}

// noteUnreadableProgram ends a command that replay cannot read, and that may bootstrap the node.
func (r *runner) noteUnreadableProgram(at trace.Span) {
	r.NoteUnreadableCode(at)
	r.endWithUnknownResult()
}

// noteUnreadableAndForgetVariables is noteUnreadableProgram for code that runs in the current scope, and so may also
// set any variable.
func (r *runner) noteUnreadableAndForgetVariables(at trace.Span) {
	r.noteUnreadableProgram(at)
	r.State.vars.forgetAll()
}
