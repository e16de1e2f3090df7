package powershell

import (
	"regexp"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

// This file runs commands: it finds the function, script or program that a command calls.

// runCommand evaluates a command's name and arguments, and calls what the name stands for.
func (r *runner) runCommand(n *command, input pipedInput) {
	bootstrapBefore := r.bootstrapBefore
	callee := r.eval(n.name)
	cmd := invocation{
		at:             r.source.span(n),
		nameAt:         r.source.span(n.name),
		name:           r.operators.toText(callee),
		args:           evaluator{r}.arguments(n.args),
		input:          input,
		inCallersScope: n.operator == '.',
	}
	function, isDefined := r.State.vars.lookup(functionPrefix + cmd.name.String())
	if isDefined && callee.kind == stringKind {
		callee = function
	}
	for _, name := range outputVariables(cmd.args) {
		r.State.vars.forget(name)
	}
	if r.State.ended {
		return
	}
	switch {
	case callee.kind == blockKind:
		r.runBlock(callee, cmd)
	case callee.kind == nullKind:
		r.fail(cmd.at, "runs the command in a variable that is not set")
	case strings.HasPrefix(cmd.name.String(), "-"):
		// This may be meant as more arguments of the bootstrap call on the line above.
		if bootstrapBefore != nil && bootstrapBefore.NextCommand == nil {
			bootstrapBefore.NextCommand = &trace.Arg{Text: cmd.name, At: cmd.nameAt}
		}
		r.fail(cmd.at, "runs "+strconv.Quote(cmd.name.String())+" as a command")
	default:
		cmd.name = callee.text
		r.runProgram(cmd)
	}
}

// outputParameter matches the parameters whose value is the name of a variable to fill, such as OutVariable,
// ErrorVariable, their short forms ov and ev, and Variable.
var outputParameter = regexp.MustCompile(
	`(?i)^(?:[oewips]v|(?:out|error|warning|information|pipeline|session)v[a-z]*|variable)$`)

// outputVariables lists the variables that a command is asked to fill.
func outputVariables(args []argument) (names []string) {
	for i, arg := range args {
		if arg.isParameter && i+1 < len(args) && outputParameter.MatchString(arg.text.String()) {
			names = append(names, strings.TrimPrefix(args[i+1].text.String(), "+")) // a + appends to the variable
		}
	}
	return names
}

// runBlock calls a function or a script block.
func (r *runner) runBlock(callee value, cmd invocation) {
	outer := r.source
	r.source = *callee.source
	r.inScopeOf(cmd, func() {
		// A block that shares its caller's scope and gets no arguments must not overwrite the caller's $args.
		if !cmd.inCallersScope || len(cmd.args) > 0 {
			r.bindParameters(callee.block.params, cmd.args)
		}
		if cmd.input.exists {
			// Any parameter may take its value from the pipeline.
			for _, param := range callee.block.params {
				r.setVariable(param.name, unknown)
			}
		}
		r.runList(callee.block.body)
	})
	r.source = outer
}

// runBlockForEach calls a script block once for each item, which it gets as $_.
func (r *runner) runBlockForEach(block value, items []value) {
	r.forEach(items, "_", func() { r.runBlock(block, invocation{inCallersScope: true}) })
}

// mayRunIfBlock follows an argument of an unknown command, if it is a script block. The command may run it any number
// of times.
func (r *runner) mayRunIfBlock(arg value) {
	if arg.kind == blockKind {
		r.capture(func() { r.runBlockForEach(arg, []value{unknown}) })
	}
}

// runProgram runs a command that is not a function: a script, a cmdlet or a program.
func (r *runner) runProgram(cmd invocation) {
	written := cmd.name.String()
	name := programName(written)
	var script trace.File
	isUsersScript := false
	if strings.HasSuffix(name, ".ps1") {
		script, isUsersScript = r.State.files.Get(fileKey(written))
	}
	switch {
	case name == bootstrapName && strings.Contains(written, "$"):
		r.failBootstrap(cmd,
			"has a variable in the script's path that single quotes keep from expanding",
			"Put the script's path in double quotes.")
	case cmd.isUnquotedBootstrapPath():
		r.failBootstrap(cmd, runsCProgram,
			"Put the script's path in quotes, with & before it. Inside powershell -Command, use single quotes.")
	case name == bootstrapName:
		r.recordBootstrap(trace.BootstrapPS, cmd, r.SkippedBy)
	case written == "/etc/eks/bootstrap.sh":
		r.recordBootstrap(trace.BootstrapSh, cmd, r.SkippedBy)
	case isUsersScript:
		r.inScopeOf(cmd, func() {
			r.Within(flow.Script, func() { r.runCode(script.Content, cmd.args) })
		})
	default:
		cmdlets{r}.run(name, cmd)
	}
}

// fileKey returns the form of a path under which a file is stored: in lower case, and with backslashes.
func fileKey(path string) string { return strings.ToLower(strings.ReplaceAll(path, "/", `\`)) }

// programName returns the last part of a path, in lower case and without .exe.
func programName(path string) string {
	name := path[strings.LastIndexAny(path, `\/`)+1:]
	return strings.TrimSuffix(strings.ToLower(name), ".exe")
}

// writeMode says what a write does with a file's old content.
type writeMode int

const (
	overwrite writeMode = iota
	appendTo
)

// writeFile writes a value to a file, with each item on a line of its own.
func (r *runner) writeFile(path, content value, mode writeMode) {
	key := fileKey(path.text.String())
	text := r.Record.Concat(r.operators.join(content, "\n"), trace.Plain("\n"))
	if mode == appendTo {
		old, _ := r.State.files.Get(key)
		text = r.Record.Concat(old.Content, text)
	}
	r.State.files = r.State.files.With(key, trace.File{Content: text})
	r.mayThrow()
}
