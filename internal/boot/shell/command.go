package shell

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// This file runs simple commands: it expands their words, and finds the function or program that they call. Nothing is
// executed. A call of a bootstrap program is recorded with its arguments, and so is any program that replay cannot
// read.

// invocation is a simple command whose words have been expanded.
type invocation struct {
	at trace.Span
	// words holds the command's name and its arguments.
	words []trace.Arg
	// unset lists the variables in the words that are not set.
	unset []trace.UnsetVariable
	// bootstrapBefore is the bootstrap call that the command before this one made, or nil.
	bootstrapBefore *trace.Call
}

func (c invocation) name() string { return c.words[0].String() }

func (c invocation) args() []trace.Arg { return c.words[1:] }

// withWords returns the command with other words, such as those after sudo.
func (c invocation) withWords(words []trace.Arg) invocation {
	c.words = words
	return c
}

// markAsRestOfBootstrap notes that this unknown command may be meant as more arguments of the call before it.
func (c invocation) markAsRestOfBootstrap() {
	if c.bootstrapBefore != nil && c.bootstrapBefore.NextCommand == nil {
		c.bootstrapBefore.NextCommand = new(c.words[0])
	}
}

func (r *runner) runSimpleCommand(call *syntax.CallExpr) {
	command := invocation{at: r.source.span(call), bootstrapBefore: r.last.bootstrap}
	r.last = lastCommand{}
	command.words, command.unset = r.expand().arguments(call.Args)
	// A statement such as NAME=value has no command.
	if len(command.words) == 0 {
		r.assignAll(call.Assigns)
		if !r.State.ended && !r.last.hadSubstitution {
			r.State.status = 0
		}
		return
	}
	saved := r.assignForCommand(call.Assigns)
	switch {
	case r.State.ended:
		r.recordAbortedBootstrap(command)
		return
	case r.isBrokenAssignment(call, command):
		r.fail(notFoundStatus, failure{
			why: "has a space next to its =, which makes it a command that does not exist",
			fix: "Remove the spaces before and after the =.",
		})
	default:
		r.last.failure = failure{}
		r.runFunctionOrProgram(command)
	}
	r.State.vars.restore(saved)
}

// isBrokenAssignment says whether a command is NAME = value, or NAME= value with a value that cannot be a program.
func (r *runner) isBrokenAssignment(call *syntax.CallExpr, command invocation) bool {
	name := command.name()
	if _, isFunction := r.State.functions[name]; isFunction || harmlessUtilities[name] {
		return false
	}
	if len(command.words) > 1 {
		// One written word may have expanded to several, so there may be no second one.
		secondWord := r.source.text(call.Args[min(1, len(call.Args)-1)])
		if !strings.HasPrefix(secondWord.String(), "=") {
			return false
		}
		return syntax.ValidName(name) && name == strings.ToUpper(name) && trace.Known(name)
	}
	const longestFileName = 255
	// In CA= LS0t... or URL= https://..., the value is too long for a program's name, or is a URL.
	followsEmptyAssignment := len(call.Assigns) > 0 && call.Assigns[len(call.Assigns)-1].Value == nil
	return followsEmptyAssignment && (len(name) > longestFileName || strings.Contains(name, "://"))
}

func (r *runner) runFunctionOrProgram(command invocation) {
	called, isFunction := r.State.functions[command.name()]
	switch {
	case !isFunction:
		r.runProgram(command)
	// Two branches of an unknown condition have defined the function differently.
	case called.body == nil:
		r.noteUnreadableAndForgetVariables(command.at)
	default:
		outerArgs := r.State.args
		outerSource := r.source
		r.State.args = arrayOf(command.args())
		r.source = called.source
		frame := r.Within(flow.Function, func() { r.runStatement(called.body) })
		r.State.vars.restore(frame.Local.hiddenByLocals)
		r.State.args = outerArgs
		r.source = outerSource
	}
}

// systemFolders hold the programs that a script may call with or without their folder.
var systemFolders = lex.Set("/bin/ /sbin/ /usr/bin/ /usr/sbin/")

// runProgram runs a command that is not a function.
func (r *runner) runProgram(command invocation) {
	if !r.Record.AllowWork(1) {
		return
	}
	if isBuiltin := (builtins{r}).run(command); isBuiltin {
		return
	}
	name := command.name()
	if folder, base := path.Split(name); systemFolders[folder] {
		name = base
	}
	file, isWritten := r.State.files.findProgram(name)
	bootstrap := bootstrapProgram(&r.State.files, name, command.words)
	_, isWrapper := wrappers[name]
	switch {
	// A flag, a space or a carriage return as a command's name is what a broken line continuation leaves.
	case strings.HasPrefix(name, "-") || strings.Trim(name, " "+CR) == "":
		command.markAsRestOfBootstrap()
		r.fail(notFoundStatus, failure{
			why: "runs " + strconv.Quote(strings.ReplaceAll(name, CR, "\r")) + " as a command",
			fix: "If that line continues the command above it, end the line above with a backslash. If not, remove it.",
		})
	case strings.Contains(name, trace.NoBreakSpace) && !isWritten:
		if r.CertainlyReached() {
			r.Record.NoBreakCommands = append(r.Record.NoBreakCommands, command.at)
		}
		r.fail(notFoundStatus, failure{
			why: "has a no-break space in its command's name",
			fix: "Replace the no-break space with a normal space.",
		})
	case bootstrap != "":
		r.runBootstrap(bootstrap, command)
	case !trace.Known(name):
		r.noteUnreadableProgram(command.at)
	case isWritten && file.NotExecutable:
		r.failAsNotExecutable(name, file.Content, command)
	case isWritten:
		r.inNewShell(command.args(), func() { r.runFile(file.Content, command.at) })
	case shells[name]:
		r.inNewShell(nil, func() { r.runShellProgram(name, command) })
	case isWrapper:
		r.runWrapper(name, command)
	default:
		utilities{r}.run(name, command)
	}
}

// bootstrapProgram returns the bootstrap program that a command runs, or "".
func bootstrapProgram(files *fileSystem, name string, words []trace.Arg) trace.Program {
	switch {
	case strings.Contains(name, "/") && files.absolute(name) == BootstrapPath:
		return trace.BootstrapSh
	case path.Base(name) == "nodeadm" && slices.Contains(trace.Strings(words), "init"):
		return trace.Nodeadm
	}
	return ""
}

// runBootstrap records a call of a bootstrap program.
func (r *runner) runBootstrap(program trace.Program, command invocation) {
	r.last.bootstrap = r.Record.Add(&trace.Call{
		Program:        program,
		At:             command.at,
		Name:           command.words[0].At,
		Args:           slices.Clone(command.args()),
		UnsetVariables: command.unset,
		Env:            r.State.vars.environment(),
		EnvIncomplete:  r.State.vars.incomplete,
		Files:          r.State.files.disk.Files(),
		Certain:        r.CertainlyReached(),
		SkippedBy:      r.SkippedBy,
		Continuation:   `\`,
	})
	r.endWithUnknownResult()
	if program != trace.BootstrapSh {
		return
	}
	r.State.bootstraps++
	// The call fails on an OS that does not have bootstrap.sh.
	if why := r.whyMissing(BootstrapPath); why != "" {
		r.fail(1, failure{why: why})
	}
}

// recordAbortedBootstrap records a bootstrap call whose own arguments stop the script, as an unset variable does under
// set -u. Without this, the call would be reported as missing.
func (r *runner) recordAbortedBootstrap(command invocation) {
	if r.EarlyEnd == nil || !command.at.Holds(r.EarlyEnd.At) {
		return
	}
	if program := bootstrapProgram(&r.State.files, command.name(), command.words); program != "" {
		r.Record.Add(&trace.Call{Program: program, At: command.at, Name: command.words[0].At, SkippedBy: r.EarlyEnd})
	}
}

func textsOf(args []trace.Arg) []trace.Text {
	texts := make([]trace.Text, len(args))
	for i, arg := range args {
		texts[i] = arg.Text
	}
	return texts
}

// isWordCountUnknown says whether it is unknown how many words the arguments are.
func isWordCountUnknown(args []trace.Arg) bool {
	return slices.ContainsFunc(args, func(arg trace.Arg) bool { return arg.WordCountUnknown })
}

func isOption(arg trace.Arg) bool { return arg.Len() > 1 && arg.String()[0] == '-' }

// splitOptions returns a command's options, joined into one string such as "-a-i", and its other arguments.
func splitOptions(args []trace.Arg) (letters string, operands []trace.Text) {
	for _, arg := range args {
		if isOption(arg) {
			letters += arg.String()
		} else {
			operands = append(operands, arg.Text)
		}
	}
	return letters, operands
}
