package shell

import (
	"path"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// This file follows the commands that start other code: a script file, a shell such as bash -c, and a wrapper such
// as sudo.

var shells = lex.Set("bash sh dash")

// runFile runs a file as Linux would: with the program on its #! line, or else with sh.
func (r *runner) runFile(script trace.Text, at trace.Span) {
	// The first line is like #!/bin/bash -e or #!/usr/bin/env bash.
	firstLine, _, _ := strings.Cut(strings.TrimLeft(script.String(), " \t\r\n"), "\n")
	interpreter, hasShebang := strings.CutPrefix(firstLine, "#!")
	words := strings.Fields(interpreter)
	if len(words) > 1 && path.Base(words[0]) == "env" {
		words = words[1:]
	}
	if hasShebang && len(words) > 0 {
		name := path.Base(words[0])
		if !shells[name] {
			r.noteUnreadableProgram(at)
			return
		}
		r.State.isDash = r.ShIsDash && name != "bash"
		for _, word := range words[1:] {
			r.applyOptions([]string{word}, at)
		}
	}
	r.runCode(script)
}

// failAsNotExecutable ends a command that runs a script without the execute permission. It also searches the script
// for a bootstrap call, so that the report blames this line and does not say that there is no bootstrap.
func (r *runner) failAsNotExecutable(name string, script trace.Text, command invocation) {
	reason := failure{
		why: "runs " + name + ", which is not executable",
		fix: "Run chmod +x " + name + " before that line.",
	}
	if r.CertainlyReached() {
		skippedBy := &trace.EarlyEnd{Kind: trace.Fails, At: command.at, Why: reason.why, Fix: reason.fix}
		search := *r
		search.Paths = flow.Start[*state, frameData](r.Record, r.Fork(), skippedBy)
		search.inNewShell(command.args(), func() { search.runFile(script, command.at) })
	}
	r.fail(notExecutableStatus, reason)
}

// runShellProgram follows bash -c CODE, bash FILE, and bash with a script on its input. The new shell has started.
func (r *runner) runShellProgram(name string, command invocation) {
	r.State.isDash = r.ShIsDash && name != "bash"
	optionCount := r.applyOptions(trace.Strings(command.args()), command.at)
	hasOption := func(letter string) bool {
		return slices.ContainsFunc(command.args()[:optionCount], func(arg trace.Arg) bool {
			return isOption(arg) && !strings.HasPrefix(arg.String(), "--") && strings.Contains(arg.String(), letter)
		})
	}
	operands := command.args()[optionCount:]
	switch {
	case len(operands) == 0 || hasOption("s"):
		// The script comes from the input, as in curl ... | bash.
		r.State.args = arrayOf(operands)
		r.runCode(r.input())
	case hasOption("c"):
		// The operands are the code, $0, and then the arguments.
		r.State.args = arrayOf(operands[min(2, len(operands)):])
		r.runCode(operands[0].Text)
	case r.State.files.absolute(operands[0].String()) == BootstrapPath:
		r.runBootstrap(trace.BootstrapSh, command.withWords(operands))
	default:
		r.State.args = arrayOf(operands[1:])
		r.runCode(r.State.files.read(operands[0].Text))
	}
}

// wrapper describes a program that runs the command in its arguments.
type wrapper struct {
	// optionsWithValue lists its options that are followed by a value.
	optionsWithValue []string
	// operands counts its own arguments between its options and the command.
	operands int
}

var wrappers = map[string]wrapper{
	"builtin":        {},
	"cloud-init-per": {operands: 2},
	"command":        {},
	"env":            {optionsWithValue: []string{"-u"}},
	"exec":           {optionsWithValue: []string{"-a"}},
	"nice":           {optionsWithValue: []string{"-n"}},
	"nohup":          {},
	"setsid":         {},
	"stdbuf":         {},
	"sudo":           {optionsWithValue: []string{"-u", "-g"}},
	"time":           {},
	"timeout":        {optionsWithValue: []string{"-s", "-k"}, operands: 1},
}

// split returns the wrapper's options, joined into one string, and the words of the command that it runs.
func (w wrapper) split(args []trace.Arg) (letters string, inner []trace.Arg) {
	next := 0
	for next < len(args) && strings.HasPrefix(args[next].String(), "-") {
		option := args[next].String()
		letters += option
		next++
		if slices.Contains(w.optionsWithValue, option) {
			next++
		}
	}
	return letters, args[min(next+w.operands, len(args)):]
}

// runWrapper runs the command inside a wrapper such as sudo.
func (r *runner) runWrapper(name string, command invocation) {
	letters, words := wrappers[name].split(command.args())
	onlyLooksUp := name == "command" && letters != "" // as command -v does
	if len(words) == 0 || onlyLooksUp {
		r.endWithUnknownResult()
		return
	}
	run := func() {
		// Without -E, sudo does not pass the script's variables on.
		if name == "sudo" && !strings.Contains(letters, "E") {
			clear(r.State.vars.byName)
		}
		if name == "sudo" || name == "env" {
			words = exportLeadingAssignments(&r.State.vars, words)
		}
		r.runProgram(command.withWords(words))
	}
	switch name {
	case "command", "builtin":
		run()
	case "timeout":
		r.inBackground(run) // the command cannot make the script hang
	case "exec":
		r.inSubshell(run)
		r.endEarly(trace.EarlyEnd{
			Kind:   trace.Exits,
			At:     command.at,
			Why:    "replaces the script with another program",
			ByExec: true,
		})
	default:
		r.inSubshell(run)
	}
}

// exportLeadingAssignments exports each NAME=value before a command, and returns the command's words.
func exportLeadingAssignments(vars *variables, words []trace.Arg) []trace.Arg {
	for len(words) > 1 {
		name, value, isAssignment := words[0].Cut("=")
		if !isAssignment {
			break
		}
		vars.set(name.String(), variable{items: []trace.Text{value}, exported: true})
		words = words[1:]
	}
	return words
}
