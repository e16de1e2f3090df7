package shell

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// invocation is a simple command after expansion.
type invocation struct {
	at    trace.Span
	words []trace.Arg
	holes []trace.Hole
	// after is the bootstrap call that the statement before this one made.
	after *trace.Call
}

func (r *runner) call(call *syntax.CallExpr) {
	cmd := invocation{at: r.span(call), after: r.lastCall}
	r.lastCall = nil
	r.failure = ""
	r.substituted = false
	cmd.words, cmd.holes = r.fields(call.Args)
	shadowed := map[string]*variable{}
	for _, assign := range call.Assigns {
		if assign.Name == nil {
			continue
		}
		v := r.assigned(assign)
		name := assign.Name.Value
		if _, seen := shadowed[name]; len(cmd.words) > 0 && !seen {
			v.exported = true
			shadowed[name] = nil
			if old, set := r.State.vars[name]; set {
				shadowed[name] = &old
			}
		}
		r.assign(assign, v)
	}
	switch {
	case r.State.dead:
		r.noteUnrunBootstrap(cmd)
	case r.misassigns(call, cmd):
		r.fail(127, "has a space beside its =, so it runs a command that does not exist")
		r.restore(shadowed)
	case len(cmd.words) > 0:
		r.failure = ""
		r.dispatch(cmd)
		r.restore(shadowed)
	case !r.substituted:
		r.State.status = 0
	}
}

// noteUnrunBootstrap records a call whose own arguments stop the script, so that it is not taken for missing.
func (r *runner) noteUnrunBootstrap(cmd invocation) {
	if r.Stop == nil || !cmd.at.Holds(r.Stop.At) || len(cmd.words) == 0 {
		return
	}
	name := cmd.words[0].String()
	call := &trace.Call{At: cmd.at, Name: cmd.words[0].At, SkippedBy: r.Stop}
	switch {
	case strings.Contains(name, "/") && r.abs(name) == BootstrapPath:
		call.Program = trace.BootstrapSh
	case path.Base(name) == "nodeadm" && slices.Contains(trace.Strings(cmd.words), "init"):
		call.Program = trace.Nodeadm
	default:
		return
	}
	r.Record.Add(call)
}

// misassigns says whether a command is NAME = value, or NAME= value with a value that is no program.
func (r *runner) misassigns(call *syntax.CallExpr, cmd invocation) bool {
	if len(cmd.words) == 0 {
		return false
	}
	name := cmd.words[0].String()
	if _, defined := r.State.funcs[name]; defined || harmless[name] {
		return false
	}
	if len(cmd.words) > 1 && strings.HasPrefix(r.written(call.Args[min(1, len(call.Args)-1)]).String(), "=") {
		return syntax.ValidName(name) && name == strings.ToUpper(name) && trace.Known(name)
	}
	const longestName = 255
	last := len(call.Assigns) - 1
	return last >= 0 && call.Assigns[last].Value == nil && len(cmd.words) == 1 && (len(name) > longestName || strings.Contains(name, "://"))
}

func (r *runner) dispatch(cmd invocation) {
	f, defined := r.State.funcs[cmd.words[0].String()]
	switch {
	case !defined:
		r.program(cmd)
	case f.body == nil:
		r.unreadable(cmd.at)
	default:
		args := r.State.args
		src := r.src
		r.State.args = positional(cmd.words[1:])
		r.src = f.src
		r.restore(r.Within(flow.Function, func() { r.stmt(f.body) }).Local.shadowed)
		r.State.args = args
		r.src = src
	}
}

func (r *runner) fail(status int, why string) {
	r.State.status = status
	r.failure = why
}

// external is a command of which neither output nor outcome is known.
func (r *runner) external() {
	r.print(unknown)
	r.State.status = unknownStatus
}

// program runs anything but a function.
func (r *runner) program(cmd invocation) {
	if len(cmd.words) == 0 || !r.Record.Spend(1) || r.builtin(cmd) {
		return
	}
	name := cmd.words[0].String()
	if dir, base := path.Split(name); systemDirs[dir] {
		name = base
	}
	file, written := r.script(name)
	switch {
	case strings.HasPrefix(name, "-") || strings.Trim(name, " "+CR) == "":
		r.stray(cmd)
		r.fail(127, "runs "+strconv.Quote(strings.ReplaceAll(name, CR, "\r"))+" as a command")
	case strings.Contains(name, trace.NoBreakSpace) && !written:
		if r.Certain() {
			r.Record.Glued = append(r.Record.Glued, cmd.at)
		}
		r.fail(127, "has a no-break space in its command's name")
	case strings.Contains(name, "/") && r.abs(name) == BootstrapPath:
		r.bootstrap(trace.BootstrapSh, cmd)
	case path.Base(name) == "nodeadm" && slices.Contains(trace.Strings(cmd.words), "init"):
		r.bootstrap(trace.Nodeadm, cmd)
	case !trace.Known(name):
		r.unseen(cmd.at)
	case written && file.NotExecutable:
		r.fail(126, "runs "+name+", which was written without its execute bit")
	case written:
		r.child(cmd.words[1:], func() { r.executable(file.Content, cmd.at) })
	case shells[name]:
		r.shell(name, cmd)
	case wrappers[name] != "":
		r.wrapped(name, cmd)
	default:
		r.utility(name, cmd)
	}
}

var systemDirs = lex.Set("/bin/ /sbin/ /usr/bin/ /usr/sbin/")

// script finds a program that the user data wrote.
func (r *runner) script(name string) (file trace.File, written bool) {
	if strings.Contains(name, "/") {
		file, written = r.State.files.Get(r.abs(name))
		return file, written
	}
	if harmless[name] || followed[name] {
		return file, false
	}
	for _, dir := range []string{"/usr/local/sbin/", "/usr/local/bin/", "/usr/sbin/", "/usr/bin/"} {
		if file, written = r.State.files.Get(dir + name); written {
			return file, true
		}
	}
	return file, false
}

// stray notes a command that may be the rest of the bootstrap call before it.
func (r *runner) stray(cmd invocation) {
	if cmd.after != nil && cmd.after.Next == nil {
		cmd.after.Next = new(cmd.words[0])
	}
}

func (r *runner) bootstrap(program trace.Program, cmd invocation) {
	r.lastCall = r.Record.Add(&trace.Call{
		Program: program, At: cmd.at, Name: cmd.words[0].At, Args: slices.Clone(cmd.words[1:]), Holes: cmd.holes,
		Env: r.State.exported(), ForeignEnv: r.State.foreign, Files: r.State.files.Files(),
		Certain: r.Certain(), SkippedBy: r.Skipping, Continuation: `\`,
	})
	r.external()
	if program != trace.BootstrapSh {
		return
	}
	r.State.bootstraps++
	if why := r.lacks([]string{BootstrapPath}); why != "" {
		r.fail(1, why)
	}
}

func (r *runner) lacks(words []string) string {
	if r.Lacks == nil {
		return ""
	}
	return r.Lacks(words)
}

// child runs body in a new shell, which inherits only the exported variables.
func (r *runner) child(args []trace.Arg, body func()) {
	tested := r.tested
	r.tested = 0
	r.process(func() {
		st := r.State
		maps.DeleteFunc(st.vars, func(_ string, v variable) bool { return !v.exported })
		// Functions stay, as export -f is not followed.
		st.args = positional(args)
		st.errexit = false
		st.nounset = false
		st.pipefail = false
		st.allexport = false
		st.status = 0
		body()
	})
	r.tested = tested
}

// shell follows bash -c CODE, bash FILE and a script on standard input.
func (r *runner) shell(name string, cmd invocation) {
	args := cmd.words[1:]
	r.child(nil, func() {
		r.State.dash = r.Dash && name != "bash"
		used := r.options(trace.Strings(args), cmd.at)
		options, _ := operands(slices.DeleteFunc(slices.Clone(args[:used]), func(a trace.Arg) bool { return strings.HasPrefix(a.String(), "--") }))
		args = args[used:]
		switch {
		case len(args) == 0 || strings.Contains(options, "s"):
			r.State.args = positional(args)
			r.source(r.input())
		case strings.Contains(options, "c"):
			r.State.args = positional(args[min(2, len(args)):])
			r.source(args[0].Text)
		case r.abs(args[0].String()) == BootstrapPath:
			cmd.words = args
			r.bootstrap(trace.BootstrapSh, cmd)
		default:
			r.State.args = positional(args[1:])
			r.source(r.read(args[0].Text))
		}
	})
}

// wrappers run the command that follows them. Each has the options that take a value.
var wrappers = map[string]string{
	"sudo": "-u -g", "env": "-u", "nohup": " ", "exec": "-a", "command": " ", "builtin": " ", "time": " ",
	"timeout": "-s -k", "nice": "-n", "setsid": " ", "stdbuf": " ", "cloud-init-per": " ",
}

func (r *runner) wrapped(name string, cmd invocation) {
	words := cmd.words[1:]
	options := ""
	for len(words) > 0 && strings.HasPrefix(words[0].String(), "-") {
		option := words[0].String()
		options += option
		words = words[min(1+bit(slices.Contains(strings.Fields(wrappers[name]), option)), len(words)):]
	}
	words = words[min(map[string]int{"timeout": 1, "cloud-init-per": 2}[name], len(words)):]
	if len(words) == 0 || name == "command" && options != "" {
		r.external()
		return
	}
	run := func() {
		if name == "sudo" && !strings.Contains(options, "E") {
			clear(r.State.vars)
		}
		for len(words) > 1 && (name == "sudo" || name == "env") {
			key, value, found := words[0].Cut("=")
			if !found {
				break
			}
			r.State.set(key.String(), variable{items: []trace.Text{value}, exported: true})
			words = words[1:]
		}
		cmd.words = words
		r.program(cmd)
	}
	if name == "command" || name == "builtin" {
		run()
		return
	}
	background := r.background
	r.background = background || name == "timeout"
	r.process(run)
	r.background = background
	if name == "exec" {
		r.halt(trace.Stop{Kind: trace.Exits, At: cmd.at, Why: "replaces the script with another program"})
	}
}
