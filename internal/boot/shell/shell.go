// Package shell works out what bash would do with a script, and executes nothing.
//
// What two paths disagree on becomes unknown. A command whose outcome is unknown is taken to succeed
// under set -e.
package shell

import (
	"maps"
	"path"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// BootstrapPath is where Amazon Linux 2 and Ubuntu keep the bootstrap script.
const BootstrapPath = "/etc/eks/bootstrap.sh"

// CR stands for a carriage return that bash sees. The parser would take a real one for a space.
const CR = "\x1f"

// Machine is what lasts from one script of a boot to the next.
type Machine struct {
	Record *trace.Record
	Files  map[string]trace.File
	// Lacks says why a command certainly fails on this OS, or returns "".
	Lacks func(words []string) string
	// Dash says that /bin/sh is dash.
	Dash bool
	// HasBootstrap says that bootstrap.sh certainly exists.
	HasBootstrap bool
}

// Trial is a copy of the machine on which a script can be tried without a trace.
func (m *Machine) Trial() *Machine {
	trial := *m
	trial.Record = &trace.Record{}
	trial.Files = maps.Clone(m.Files)
	if down := m.Record.Down(); down != nil {
		trial.Record.Stops = []*trace.Stop{down}
	}
	return &trial
}

// Run replays a script as cloud-init would start it.
func (m *Machine) Run(script trace.Text) {
	r := &runner{Machine: m, Paths: flow.Start[*state, local](m.Record, newState(m.Files), m.Record.Down())}
	r.State.bootstraps = m.Record.Bootstraps
	r.process(func() { r.executable(script, script.Between(0, 0)) })
	if r.Skipping == nil && !m.Record.Halted() {
		m.Files = r.State.files.Files()
		m.Record.Bootstraps = r.State.bootstraps
	}
}

// runner is the replay of one script and of all that it starts.
type runner struct {
	*Machine
	flow.Paths[*state, local]
	// src is the text that the positions of the current syntax tree refer to.
	src trace.Text
	// tested counts the enclosing conditions, in which set -e is off.
	tested int
	depth  int
	// processes counts the enclosing shells and subshells.
	processes int
	// stdin is nil where the current command's input is not redirected.
	stdin     *trace.Text
	capturing bool
	// failure is why the last command certainly failed.
	failure string
	// lastCall is the bootstrap call made by the statement before this one.
	lastCall *trace.Call
	// substituted says that the current command ran a command substitution.
	substituted bool
	background  bool
	// handling says that a trap's code is running.
	handling bool
}

func (r *runner) span(node syntax.Node) trace.Span {
	return r.src.Between(int(node.Pos().Offset()), int(node.End().Offset()))
}

func (r *runner) written(node syntax.Node) trace.Text {
	return r.src.Slice(int(node.Pos().Offset()), int(node.End().Offset()))
}

// unseen notes that something runs which replay cannot read.
func (r *runner) unseen(at trace.Span) {
	r.Unseen(at)
	r.external()
}

// executable runs a file as the kernel would: by its shebang, or else as sh.
func (r *runner) executable(script trace.Text, at trace.Span) {
	line, _, _ := strings.Cut(strings.TrimLeft(script.String(), " \t\r\n"), "\n")
	rest, found := strings.CutPrefix(line, "#!")
	words := strings.Fields(rest)
	if len(words) > 1 && path.Base(words[0]) == "env" {
		words = words[1:]
	}
	if found && len(words) > 0 {
		name := path.Base(words[0])
		if !shells[name] {
			r.unseen(at)
			return
		}
		r.State.dash = r.Dash && name != "bash"
		for _, word := range words[1:] {
			r.options([]string{word}, at)
		}
	}
	r.source(script)
}

var shells = lex.Set("bash sh dash")

// unreadable notes that code which replay cannot read runs in the current shell.
func (r *runner) unreadable(at trace.Span) {
	r.unseen(at)
	r.State.forget()
}
