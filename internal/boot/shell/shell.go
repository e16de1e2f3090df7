// Package shell works out what bash would do with a script, and executes nothing.
//
// It walks the script's syntax tree with a model of the shell's variables and of the files on disk. A value that only
// the node can know is [trace.UnknownMarker]. Package flow follows both branches of a condition that depends on one. A
// command whose result is unknown is taken to succeed under set -e.
//
// statement.go runs statements, and command.go runs simple commands. word.go and parameter.go expand their words.
package shell

import (
	"maps"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

// BootstrapPath is where Amazon Linux 2 and Ubuntu keep the bootstrap script.
const BootstrapPath = "/etc/eks/bootstrap.sh"

// CR stands for a carriage return in a script. The parser would read a real one as a space, and bash does not.
const CR = "\x1f"

// Machine is what lasts from one script of a boot to the next.
type Machine struct {
	Record *trace.Record
	// Files holds the files that the user data has written, by path.
	Files map[string]trace.File
	// WhyMissing says why this OS cannot run bootstrap.sh or a package manager, or returns "". It may be nil.
	WhyMissing func(program string) string
	// ShIsDash says that /bin/sh is dash, and not bash.
	ShIsDash bool
	// HasBootstrap says that bootstrap.sh certainly exists.
	HasBootstrap bool
}

// Trial returns a copy of the machine, on which a script can be tried without changing this one or its record.
func (m *Machine) Trial() *Machine {
	trial := *m
	trial.Record = &trace.Record{}
	trial.Files = maps.Clone(m.Files)
	// If an earlier script restarts the machine or hangs, the tried script does not run either.
	if end := m.Record.BootEnd(); end != nil {
		trial.Record.EarlyEnds = []*trace.EarlyEnd{end}
	}
	return &trial
}

// Run replays a script as cloud-init would start it.
func (m *Machine) Run(script trace.Text) {
	start := newState(m.Files, m.Record.Bootstraps)
	r := &runner{Machine: m, Paths: flow.Start[*state, frameData](m.Record, start, m.Record.BootEnd())}
	r.inSubshell(func() { r.runFile(script, script.Between(0, 0)) })
	// A script that will not run, or that was not replayed to its end, changes nothing on the machine.
	if r.SkippedBy == nil && !m.Record.HaltedAtLimit() {
		m.Files = r.State.files.disk.Files()
		m.Record.Bootstraps = r.State.bootstraps
	}
}

func (m *Machine) whyMissing(program string) string {
	if m.WhyMissing == nil {
		return ""
	}
	return m.WhyMissing(program)
}

// runner replays one script, and all that the script starts. What differs from path to path is in its State.
type runner struct {
	*Machine
	flow.Paths[*state, frameData]
	// source is the text that the current syntax tree was parsed from.
	source source
	inside nesting
	// stdin is the current command's input. It is nil unless that is redirected.
	stdin *trace.Text
	last  lastCommand
}

// nesting says what is around the current statement.
type nesting struct {
	statements int
	// conditions counts the conditions of if, while, && and ||. set -e is off in them.
	conditions int
	// processes counts the shells and subshells. It is 1 in the user data's own script.
	processes int
	// capture says that the output is used, by $(...), a pipe or a redirection.
	capture bool
	// background says that the script does not wait for the statement to end.
	background bool
	// trap says that the statement is part of a trap's code.
	trap bool
}

// lastCommand is what is remembered of the command that ran last, or is running.
type lastCommand struct {
	// failure is set if it certainly failed, and the reason is known.
	failure failure
	// bootstrap is the bootstrap call that it made, or nil.
	bootstrap *trace.Call
	// hadSubstitution says that one of its words ran a command with $(...).
	hadSubstitution bool
}

// failure explains a command that certainly fails. Its fields are as in [trace.EarlyEnd].
type failure struct{ why, fix string }

// The exit statuses that the shell itself gives.
const (
	unknownStatus       = -1
	usageStatus         = 2
	notExecutableStatus = 126
	notFoundStatus      = 127
)

var unknown = trace.Plain(trace.UnknownMarker)

// fail ends a command that certainly fails.
func (r *runner) fail(status int, reason failure) {
	r.State.status = status
	r.last.failure = reason
}

// endWithUnknownResult ends a command whose output and exit status are unknown.
func (r *runner) endWithUnknownResult() {
	r.print(unknown)
	r.State.status = unknownStatus
}

// noteUnreadableProgram ends a command that replay cannot read, and that may bootstrap the node.
func (r *runner) noteUnreadableProgram(at trace.Span) {
	r.NoteUnreadableCode(at)
	r.endWithUnknownResult()
}

// noteUnreadableAndForgetVariables is noteUnreadableProgram for code that runs in the current shell, and so may also
// set any variable.
func (r *runner) noteUnreadableAndForgetVariables(at trace.Span) {
	r.noteUnreadableProgram(at)
	r.State.vars.forgetAll()
}
