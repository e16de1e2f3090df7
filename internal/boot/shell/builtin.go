package shell

import (
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// This file works out what bash's builtins would do. Each sets State.status, which is $?. It is unknownStatus, a
// negative number, if only the node can know it.

// builtins runs the commands that are part of the shell itself.
type builtins struct{ *runner }

// run runs a builtin, and says whether there is one by the command's name.
func (b builtins) run(command invocation) bool {
	args := command.args()
	statusBefore := b.State.status
	b.State.status = 0
	switch command.name() {
	case ":", "true", "umask", "ulimit", "shopt", "wait", "hash", "disown":
		// These change nothing that replay follows.
	case "false":
		b.State.status = 1
	case "test":
		b.setStatus(b.test().arguments(args))
	case "[":
		withoutBracket := args[:max(len(args)-1, 0)]
		b.setStatus(b.test().arguments(withoutBracket))
	case "echo":
		b.echo(args)
	case "printf":
		b.printf(args)
	case "set":
		b.set(command)
	case "shift":
		b.shift(numberArgument(args, 1))
	case "unset":
		for _, arg := range args {
			delete(b.State.vars.byName, arg.String())
		}
	case "cd", "pushd", "popd":
		b.changeDirectory(args)
	case "read", "mapfile", "readarray", "getopts":
		b.readInto(args)
	case "trap":
		b.trap(command)
	case "break":
		b.jump(flow.Loop, numberArgument(args, 1))
	case "continue":
		b.jump(flow.Round, numberArgument(args, 1))
	case "return":
		b.State.status = numberArgument(args, statusBefore)
		b.jump(flow.Function, innermost)
	case "exit":
		b.exit(command.at, numberArgument(args, statusBefore))
	case "eval":
		b.eval(command)
	case "source", ".":
		b.sourceFile(command)
	default:
		b.State.status = statusBefore
		return false
	}
	return true
}

// numberArgument reads a builtin's only argument as an exit status or a count. It returns unknownStatus if it cannot.
func numberArgument(args []trace.Arg, ifMissing int) int {
	if len(args) == 0 {
		return ifMissing
	}
	const statuses = 256 // an exit status is one byte
	if number, isKnown := parseInteger(args[0].String()); isKnown && number >= 0 {
		return number % statuses
	}
	return unknownStatus
}

// changeDirectory follows cd DIR. After any other form, the working directory is unknown.
func (b builtins) changeDirectory(args []trace.Arg) {
	files := &b.State.files
	files.dir = trace.UnknownMarker
	if len(args) == 1 {
		files.dir = files.absolute(args[0].String())
	}
}

func (b builtins) exit(at trace.Span, status int) {
	b.State.status = status
	if status > 0 {
		b.endEarly(trace.EarlyEnd{Kind: trace.Fails, At: at, Why: "exits with status " + strconv.Itoa(status)})
	} else {
		b.endEarly(trace.EarlyEnd{Kind: trace.Exits, At: at, Why: "exits"})
	}
}

func (b builtins) shift(count int) {
	switch {
	case count < 0 || b.State.args.shapeUnknown:
		b.State.args = anyValue()
		b.State.status = unknownStatus
	case count > len(b.State.args.items):
		b.State.status = 1
	default:
		b.State.args.items = b.State.args.items[count:]
	}
}

// readInto makes unknown each variable that a command such as read may fill.
func (b builtins) readInto(args []trace.Arg) {
	for _, arg := range args {
		if syntax.ValidName(arg.String()) {
			b.State.vars.set(arg.String(), anyValue())
		}
	}
	b.State.status = unknownStatus
}

func (b builtins) echo(args []trace.Arg) {
	letters := ""
	// Only words such as -n, -e and -ne are options. echo prints any other.
	for len(args) > 0 && isOption(args[0]) && strings.Trim(args[0].String()[1:], "neE") == "" {
		letters += args[0].String()
		args = args[1:]
	}
	line := b.Record.Join(textsOf(args), " ")
	if strings.Contains(letters, "e") || b.State.isDash {
		line = expandEscapes(line)
	}
	b.print(line)
	if !strings.Contains(letters, "n") {
		b.print(trace.Plain("\n"))
	}
}

func (b builtins) printf(args []trace.Arg) {
	if len(args) > 2 && args[0].String() == "-v" { // printf -v NAME FORMAT stores its output in a variable
		output := b.capture(func() { b.printf(args[2:]) })
		b.State.vars.set(args[1].String(), scalar(output))
		return
	}
	hasOtherOption := len(args) > 0 && strings.HasPrefix(args[0].String(), "-") && args[0].String() != "--"
	args = withoutDoubleDash(args)
	if hasOtherOption || len(args) == 0 || !args[0].Known() || isWordCountUnknown(args) {
		b.endWithUnknownResult()
		return
	}
	format := expandEscapes(args[0].Text)
	values := textsOf(args[1:])
	// printf repeats its format until it has used all the values.
	for b.Record.AllowWork(1) {
		used, isKnown := b.printFormat(format, values)
		values = values[used:]
		if !isKnown {
			b.endWithUnknownResult()
			return
		}
		if used == 0 || len(values) == 0 {
			return
		}
	}
}

// printFormat prints a format once, and counts the values that it used. It follows only %s and %%.
func (b builtins) printFormat(format trace.Text, values []trace.Text) (used int, isKnown bool) {
	for format.Len() > 0 && b.Record.AllowWork(1) {
		plain, rest, hasVerb := format.Cut("%")
		b.print(plain)
		if !hasVerb {
			break
		}
		switch verb := rest.Slice(0, 1); verb.String() {
		case "%":
			b.print(verb)
		case "s":
			if used < len(values) {
				b.print(values[used])
				used++
			}
		default:
			return used, false
		}
		format = rest.From(1)
	}
	return used, true
}

// withoutDoubleDash removes the -- that may stand before a command's first operand.
func withoutDoubleDash(args []trace.Arg) []trace.Arg {
	if len(args) > 0 && args[0].String() == "--" {
		return args[1:]
	}
	return args
}

// set applies options such as -e. Any words after them become $1, $2 and so on.
func (b builtins) set(command invocation) {
	args := command.args()
	optionCount := b.applyOptions(trace.Strings(args), command.at)
	endsInDoubleDash := optionCount > 0 && args[optionCount-1].String() == "--"
	if optionCount < len(args) || endsInDoubleDash {
		b.State.args = arrayOf(args[optionCount:])
	}
}

func (b builtins) eval(command invocation) {
	code := b.Record.Join(textsOf(command.args()), " ")
	if code.Known() {
		b.runCode(code)
	} else {
		b.noteUnreadableAndForgetVariables(command.at)
	}
}

// systemProfiles are files that scripts source for their variables. They do not bootstrap the node.
var systemProfiles = lex.Set(
	"/etc/os-release /etc/lsb-release /etc/environment /etc/profile /etc/bashrc /root/.bashrc /~/.bashrc")

// sourceFile follows source FILE and . FILE.
func (b builtins) sourceFile(command invocation) {
	args := command.args()
	if len(args) == 0 {
		b.State.status = usageStatus
		return
	}
	if b.State.isDash && command.name() == "source" {
		b.fail(notFoundStatus, failure{
			why: "runs source, which /bin/sh (dash) does not have",
			fix: "Replace source with a dot (.), or run the script with bash.",
		})
		return
	}
	name := b.State.files.absolute(args[0].String())
	if name == BootstrapPath {
		b.runBootstrap(trace.BootstrapSh, command.withWords(args))
		return
	}
	// The content starts with the Unknown marker if the user data did not write the file, or only appended to it.
	content := b.State.files.read(args[0].Text)
	isProfile := systemProfiles[name] || strings.HasPrefix(name, "/etc/profile.d/")
	if isProfile && strings.HasPrefix(content.String(), trace.UnknownMarker) {
		// The AMI's part of a profile only sets variables. Run what the user data has appended to it.
		b.State.vars.incomplete = true
		content = content.From(len(trace.UnknownMarker))
	}
	outerArgs := b.State.args
	if len(args) > 1 {
		b.State.args = arrayOf(args[1:])
	}
	b.Within(flow.Function, func() { b.runCode(content) })
	if strings.HasPrefix(content.String(), trace.UnknownMarker) {
		b.State.vars.forgetAll()
	}
	b.State.args = outerArgs
}
