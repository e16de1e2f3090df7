package shell

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// builtin runs a command of the shell's own, and says whether there is one by that name.
func (r *runner) builtin(cmd invocation) bool {
	name := cmd.words[0].String()
	args := cmd.words[1:]
	status := r.State.status
	r.State.status = 0
	switch name {
	case ":", "true", "umask", "ulimit", "shopt", "wait", "hash", "disown":
	case "trap":
		r.trap(cmd)
	case "false":
		r.State.status = 1
	case "[", "test":
		if name == "[" && len(args) > 0 {
			args = args[:len(args)-1]
		}
		r.State.status = statusOf(r.bracket(args))
	case "echo":
		r.echo(args)
	case "printf":
		r.printf(args)
	case "set":
		r.setOptions(cmd)
	case "shift":
		r.shift(number(args, 1))
	case "unset":
		for _, arg := range args {
			delete(r.State.vars, arg.String())
		}
	case "cd", "pushd", "popd":
		r.State.dir = trace.Unknown
		if len(args) == 1 {
			r.State.dir = r.abs(args[0].String())
		}
	case "read", "mapfile", "readarray", "getopts":
		r.readInto(args)
	case "break":
		r.jump(flow.Loop, number(args, 1))
	case "continue":
		r.jump(flow.Round, number(args, 1))
	case "return":
		r.State.status = number(args, status)
		r.jump(flow.Function, 1)
	case "exit":
		r.exit(cmd.at, number(args, status))
	case "eval":
		r.eval(cmd)
	case "source", ".":
		r.include(cmd)
	default:
		r.State.status = status
		return false
	}
	return true
}

// number reads a builtin's only argument.
func number(args []trace.Arg, otherwise int) int {
	if len(args) == 0 {
		return otherwise
	}
	if n, known := integer(args[0].String()); known && n >= 0 {
		return n % 256
	}
	return unknownStatus
}

func (r *runner) exit(at trace.Span, status int) {
	r.State.status = status
	stop := trace.Stop{Kind: trace.Exits, At: at, Why: "exits"}
	if status > 0 {
		stop.Kind = trace.Fails
		stop.Why = "exits with status " + strconv.Itoa(status)
	}
	r.halt(stop)
}

func (r *runner) shift(n int) {
	switch {
	case n < 0 || r.State.args.vague:
		r.State.args = vague(unknown)
		r.State.status = unknownStatus
	case n > len(r.State.args.items):
		r.State.status = 1
	default:
		r.State.args.items = r.State.args.items[n:]
	}
}

func (r *runner) readInto(args []trace.Arg) {
	for _, arg := range args {
		if syntax.ValidName(arg.String()) {
			r.State.set(arg.String(), vague(unknown))
		}
	}
	r.State.status = unknownStatus
}

func (r *runner) echo(args []trace.Arg) {
	options := ""
	for len(args) > 0 && len(args[0].String()) > 1 && args[0].String()[0] == '-' && strings.Trim(args[0].String()[1:], "neE") == "" {
		options = options + args[0].String()
		args = args[1:]
	}
	line := r.Record.Join(texts(args), " ")
	if strings.Contains(options, "e") || r.State.dash {
		line = cEscapes(line)
	}
	r.print(line)
	if !strings.Contains(options, "n") {
		r.print(trace.Plain("\n"))
	}
}

// printf follows %s and %%. Any other verb makes the output unknown.
func (r *runner) printf(args []trace.Arg) {
	if len(args) > 2 && args[0].String() == "-v" {
		r.State.set(args[1].String(), scalar(r.capture(func() { r.printf(args[2:]) })))
		return
	}
	if len(args) > 0 && args[0].String() == "--" {
		args = args[1:]
	} else if len(args) > 0 && strings.HasPrefix(args[0].String(), "-") {
		args = nil
	}
	if len(args) == 0 || !args[0].Known() || slices.ContainsFunc(args, func(arg trace.Arg) bool { return arg.Loose }) {
		r.external()
		return
	}
	values := texts(args[1:])
	for r.Record.Spend(1) {
		format := cEscapes(args[0].Text)
		before := len(values)
		for format.Len() > 0 && r.Record.Spend(1) {
			head, rest, found := format.Cut("%")
			r.print(head)
			switch verb := rest.Slice(0, 1); {
			case !found:
			case verb.String() == "%":
				r.print(verb)
			case verb.String() != "s":
				r.external()
				return
			case len(values) > 0:
				r.print(values[0])
				values = values[1:]
			}
			format = rest.From(1)
		}
		if len(values) == 0 || len(values) == before {
			return
		}
	}
}

func (r *runner) setOptions(cmd invocation) {
	args := cmd.words[1:]
	used := r.options(trace.Strings(args), cmd.at)
	if used < len(args) || used > 0 && args[used-1].String() == "--" {
		r.State.args = positional(args[used:])
	}
}

func positional(args []trace.Arg) variable {
	if slices.ContainsFunc(args, func(arg trace.Arg) bool { return arg.Loose }) {
		return vague(unknown)
	}
	return variable{items: texts(args)}
}

// options applies the options of set or of a shell's command line, and counts the words used.
func (r *runner) options(words []string, at trace.Span) (used int) {
	letters := map[rune]string{'e': "errexit", 'u': "nounset", 'a': "allexport"}
	for used < len(words) && (strings.HasPrefix(words[used], "-") || strings.HasPrefix(words[used], "+")) {
		word := words[used]
		used++
		if word == "--" {
			break
		}
		for _, letter := range word[1:] {
			if letter == '-' {
				break
			}
			name := letters[letter]
			if letter == 'o' && used < len(words) {
				name = words[used]
				used++
			}
			r.option(name, word[0] == '-', at)
		}
	}
	return used
}

func (r *runner) option(name string, on bool, at trace.Span) {
	switch name {
	case "errexit":
		r.State.errexit = on
	case "nounset":
		r.State.nounset = on
	case "allexport":
		r.State.allexport = on
	case "pipefail":
		r.State.pipefail = on
		if r.State.dash {
			r.State.status = 2
			r.halt(trace.Stop{Kind: trace.Fails, At: at, Why: "sets pipefail, which /bin/sh (dash) rejects"})
		}
	}
}

func (r *runner) eval(cmd invocation) {
	code := r.Record.Join(texts(cmd.words[1:]), " ")
	if !code.Known() {
		r.unreadable(cmd.at)
		return
	}
	r.source(code)
}

// systemProfiles are files that scripts source for their settings, and which bootstrap nothing.
var systemProfiles = lex.Set("/etc/os-release /etc/lsb-release /etc/environment /etc/profile /etc/bashrc /root/.bashrc /~/.bashrc")

func (r *runner) include(cmd invocation) {
	if len(cmd.words) < 2 {
		r.State.status = 2
		return
	}
	if r.State.dash && cmd.words[0].String() == "source" {
		r.fail(127, "runs source, which /bin/sh (dash) lacks")
		return
	}
	name := r.abs(cmd.words[1].String())
	if name == BootstrapPath {
		cmd.words = cmd.words[1:]
		r.bootstrap(trace.BootstrapSh, cmd)
		return
	}
	content := r.read(cmd.words[1].Text)
	if systemProfiles[name] || strings.HasPrefix(name, "/etc/profile.d/") {
		if rest, ownPartUnknown := strings.CutPrefix(content.String(), trace.Unknown); ownPartUnknown {
			r.State.foreign = true
			content = content.From(content.Len() - len(rest))
		}
	}
	args := r.State.args
	if len(cmd.words) > 2 {
		r.State.args = positional(cmd.words[2:])
	}
	r.Within(flow.Function, func() { r.source(content) })
	if strings.HasPrefix(content.String(), trace.Unknown) {
		r.State.forget()
	}
	r.State.args = args
}
