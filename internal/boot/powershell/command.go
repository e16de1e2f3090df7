package powershell

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// argument is a value, or a parameter's name, among a command's arguments.
type argument struct {
	value
	at                      trace.Span
	parameter, bound, loose bool
}

// invocation is a command with its arguments evaluated.
type invocation struct {
	at, nameAt trace.Span
	name       trace.Text
	args       []argument
	input      []value
	piped      bool
	// dotted says that the command runs in the caller's scope.
	dotted bool
}

func (r *runner) arguments(nodes []node) []argument {
	args := make([]argument, 0, len(nodes))
	for _, n := range nodes {
		at := r.span(n)
		if param, ok := n.(*parameterExpr); ok {
			args = append(args, argument{value: str(r.written(n).From(1)), at: at, parameter: true, bound: param.value != nil})
			if n = param.value; n == nil {
				continue
			}
			at = r.span(n)
		}
		v := r.eval(n)
		if v.kind == unknownKind {
			v.text = r.written(n).Unknown()
		}
		if variable, ok := n.(*variableExpr); !ok || !variable.splat {
			args = append(args, argument{value: v, at: at})
			continue
		}
		for i, key := range v.keys {
			args = append(args, argument{value: str(key), at: key.Span(), parameter: true, bound: true},
				argument{value: v.items[i], at: v.items[i].text.Span()})
		}
		if v.kind != hashKind && v.kind != null {
			for _, item := range v.unrolled() {
				args = append(args, argument{value: item, at: at, loose: item.kind == unknownKind})
			}
		}
	}
	r.Record.Spend(len(args) >> 3)
	return args
}

// named returns the value of the first parameter given as a prefix of one of the names. Failing
// that, it returns the positional argument at an index, taking any -Name to have a value unless it
// is a well-known switch.
func (c invocation) named(position int, names ...string) (value, bool) {
	positional := -1
	for i := 0; i < len(c.args); i++ {
		arg := c.args[i]
		if !arg.parameter {
			if position--; position == -1 {
				positional = i
			}
			continue
		}
		switch given := strings.ToLower(arg.text.String()); {
		case switches[given] && !arg.bound || i+1 == len(c.args):
		case slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, given) }):
			return c.args[i+1].value, true
		default:
			i++
		}
	}
	if positional >= 0 {
		return c.args[positional].value, true
	}
	return unknown, false
}

var switches = lex.Set("force append nonewline restart wait passthru noclobber resolve raw verbose whatif")

func (c invocation) has(name string) bool {
	return slices.ContainsFunc(c.args, func(arg argument) bool {
		return arg.parameter && !arg.bound && strings.EqualFold(arg.text.String(), name)
	})
}

func (r *runner) command(n *command, input []value, piped bool) {
	before := r.callBefore
	name := r.eval(n.name)
	cmd := invocation{at: r.span(n), nameAt: r.span(n.name), name: r.text(name), args: r.arguments(n.args),
		input: input, piped: piped, dotted: n.operator == '.'}
	if f, defined := r.lookup("function:" + cmd.name.String()); defined && name.kind == stringKind {
		name = f
	}
	r.lendNamed(cmd.args)
	switch {
	case r.State.dead:
	case name.kind == blockKind:
		r.invoke(name, cmd)
	case name.kind == null:
		r.fail(cmd.at, "calls a variable that is not set")
	case strings.HasPrefix(cmd.name.String(), "-"):
		if before != nil && before.Next == nil {
			before.Next = &trace.Arg{Text: cmd.name, At: cmd.nameAt}
		}
		r.fail(cmd.at, "runs "+strconv.Quote(cmd.name.String())+" as a command")
	default:
		cmd.name = name.text
		r.program(cmd)
	}
}

// fillsVariable matches the parameters that name a variable for the command to fill.
var fillsVariable = regexp.MustCompile(`(?i)^(?:[oewips]v|(?:out|error|warning|information|pipeline|session)v[a-z]*|variable)$`)

func (r *runner) lendNamed(args []argument) {
	for i, arg := range args {
		if name := arg.text.String(); arg.parameter && i+1 < len(args) && strings.ContainsAny(name, "vV") && fillsVariable.MatchString(name) {
			r.lend(strings.TrimPrefix(args[i+1].text.String(), "+"))
		}
	}
}

func (r *runner) invoke(f value, cmd invocation) {
	outer := r.src
	r.src = *f.src
	r.scoped(cmd.dotted, func() {
		if !cmd.dotted || len(cmd.args) > 0 {
			r.bind(f.block.params, cmd.args)
		}
		for _, param := range f.block.params {
			if cmd.piped {
				r.set(param.name, unknown)
			}
		}
		r.list(f.block.body)
	})
	r.src = outer
}

// bind gives a function's parameters their values.
func (r *runner) bind(params []parameter, args []argument) {
	given := map[string]value{}
	var positional []value
	understood := true
	for i := 0; i < len(args); i++ {
		arg := args[i]
		param, found := match(params, strings.ToLower(arg.text.String()))
		switch {
		case !arg.parameter:
			positional = append(positional, arg.value)
			understood = understood && !arg.loose
		case found && param.typeName == "switch" && !arg.bound:
			given[param.name] = boolean(trace.Yes)
		case found && i+1 < len(args):
			i++
			given[param.name] = args[i].value
		default:
			understood = false
		}
	}
	for _, param := range params {
		v, named := given[param.name]
		switch {
		case named:
		case !understood:
			v = unknown
		case len(positional) > 0 && param.typeName != "switch":
			v = positional[0]
			positional = positional[1:]
		default:
			v = r.eval(param.fallback)
		}
		r.set(param.name, r.cast(param.typeName, v))
	}
	if r.set("args", array(positional)); !understood {
		r.set("args", unknown)
	}
}

func match(params []parameter, given string) (found parameter, ok bool) {
	count := 0
	for _, param := range params {
		if param.name == given {
			return param, true
		}
		if strings.HasPrefix(param.name, given) {
			found = param
			count = count + 1
		}
	}
	return found, count == 1
}

// perhapsRun follows the script blocks among the arguments of a command that may run them.
func (r *runner) perhapsRun(values []value) {
	for _, v := range values {
		if v.kind == blockKind {
			r.capture(func() {
				r.each([]value{unknown}, "_", func() { r.invoke(v, invocation{dotted: true}) })
			})
		}
	}
}

func fileKey(name string) string { return strings.ToLower(strings.ReplaceAll(name, "/", `\`)) }

func baseName(name string) string { return baseOf(fileKey(name)) }

func baseOf(key string) string {
	return strings.TrimSuffix(key[strings.LastIndexByte(key, '\\')+1:], ".exe")
}

const bootstrapName = "start-eksbootstrap.ps1"

// Rewritten says whether the user data has edited the script that a call runs, or fetched its own.
func Rewritten(call *trace.Call) bool {
	return len(trace.Named(call.Files, func(key string) bool { return baseOf(key) == bootstrapName })) > 0
}

func (r *runner) program(cmd invocation) {
	key := fileKey(cmd.name.String())
	name := baseOf(key)
	var file trace.File
	written := false
	if strings.HasSuffix(name, ".ps1") {
		file, written = r.State.files.Get(key)
	}
	switch {
	case name == bootstrapName && strings.Contains(cmd.name.String(), "$"):
		r.missBootstrap(cmd, "has the script's path in single quotes, which keep its variable from expanding", "Put the script's path in double quotes.")
	case cmd.splitsBootstrapPath(name):
		r.missBootstrap(cmd, runsProgram,
			"Put the script's path in quotes, with & before it. Inside powershell -Command, use single quotes.")
	case name == bootstrapName:
		r.bootstrap(trace.BootstrapPS, cmd, r.Skipping)
	case cmd.name.String() == "/etc/eks/bootstrap.sh":
		r.bootstrap(trace.BootstrapSh, cmd, r.Skipping)
	case written:
		r.scoped(cmd.dotted, func() { r.Within(flow.Script, func() { r.source(file.Content, cmd.args) }) })
	case r.cmdlet(name, cmd):
	case cmd.dotted:
		r.unreadable(cmd.at)
	default:
		r.other(name, cmd)
	}
}

const runsProgram = `runs C:\Program, as the script's path has a space and no quotes`

func (c invocation) splitsBootstrapPath(name string) bool {
	return name == "program" && len(c.args) > 0 && baseName(c.args[0].text.String()) == bootstrapName
}

// missBootstrap records a call that does not find the bootstrap script.
func (r *runner) missBootstrap(cmd invocation, why, fix string) {
	if r.Certain() {
		r.bootstrap(trace.BootstrapPS, cmd, &trace.Stop{Kind: trace.Fails, At: cmd.nameAt, Why: why, Fix: fix})
	}
	r.fail(cmd.at, why)
}

func (r *runner) bootstrap(program trace.Program, cmd invocation, skippedBy *trace.Stop) {
	call := &trace.Call{
		Program: program, At: cmd.at, Name: cmd.nameAt, Env: map[string]trace.Text{}, ForeignEnv: r.State.foreign,
		Files: r.State.files.Files(), Certain: r.Certain(), SkippedBy: skippedBy, Continuation: "`",
	}
	if r.inBatch {
		call.Continuation = "^"
	}
	for _, arg := range cmd.args {
		text := r.joined(arg.value, ",")
		call.Holes = append(call.Holes, text.Holes()...)
		call.Args = append(call.Args, trace.Arg{
			Text: text, At: arg.at, Loose: arg.loose, Parameter: arg.parameter, Bound: arg.bound, List: len(arg.items) > 1,
		})
	}
	for name, v := range r.State.scopes[0] {
		if strings.HasPrefix(name, "env:") || strings.HasPrefix(name, MachineScope) {
			call.Env[strings.TrimPrefix(name, "env:")] = r.text(v)
		}
	}
	r.lastCall = r.Record.Add(call)
	if program == trace.BootstrapPS && skippedBy == nil {
		r.State.bootstraps++
	}
	r.external()
}

func (r *runner) write(name, content value, appending bool) {
	key := fileKey(name.text.String())
	text := r.Record.Concat(r.joined(content, "\n"), trace.Plain("\n"))
	if appending {
		old, _ := r.State.files.Get(key)
		text = r.Record.Concat(old.Content, text)
	}
	r.State.files = r.State.files.With(key, trace.File{Content: text})
	r.mayThrow()
}
