// Package batch works out what cmd.exe would do with a script, and executes nothing.
//
// A batch script can bootstrap a node only by starting PowerShell, so this follows just enough to
// know that command line: variables, carets, quotes and the plain order of commands.
package batch

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot/powershell"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

type runner struct {
	machine *powershell.Machine
	// env holds the variables that the script has set, by their names in lower case.
	env map[string]trace.Text
	// delayed says that !NAME! may expand too.
	delayed bool
	// exit is the exit that keeps the remaining lines from running.
	exit *trace.Stop
	// lastCall is the bootstrap call that the command before this one made.
	lastCall *trace.Call
	// blocks counts the brackets of if and for that are open.
	blocks int
	// jumps says that a goto or a call of a label has been met, and mayHaveExited a conditional exit.
	jumps, mayHaveExited bool
	// passedOver says that no line runs until the next label.
	passedOver bool
}

var (
	// starts matches text that may start something which bootstraps the node.
	starts = regexp.MustCompile(`(?i)powershell|pwsh|\.(ps1|bat|cmd|exe)\b|\b(call|start)\b`)
	// These match a condition or loop after which the next line, or the variables, are in doubt.
	mayExit = regexp.MustCompile(`(?i)\bexit\b`)
	mayJump = regexp.MustCompile(`(?i)\bgoto\b`)
	maySet  = regexp.MustCompile(`(?i)\bset\b`)
	// subroutine matches a call of a label in the script itself.
	subroutine = regexp.MustCompile(`(?i)^[\s@]*call\s*:`)

	controls = lex.Set("if for")
	inert    = lex.Set("echo echo. title cls color chcp setlocal pushd popd chdir erase ren rename rd rmdir xcopy robocopy timeout ver")
)

// Run replays a script. The programs that it starts run on the machine.
func Run(script trace.Text, machine *powershell.Machine) {
	r := &runner{machine: machine, env: map[string]trace.Text{}, delayed: strings.Contains(strings.ToLower(script.String()), "enabledelayedexpansion")}
	for script.Len() > 0 && machine.Record.Spend(1) {
		line, rest := nextLine(script)
		r.line(line, line.Span())
		if machine.Record.Halted() {
			machine.Record.Locate(line.Span())
		}
		script = rest
	}
	if machine.Record.Halted() {
		machine.Record.Locate(script.Between(0, 0))
	}
}

func (r *runner) line(line trace.Text, at trace.Span) {
	switch name := firstWord(line); {
	case name == "" || name == "rem" || strings.HasPrefix(name, "::"):
		return
	case name[0] == ':':
		r.label()
		return
	case r.passedOver:
		return
	}
	line = r.expand(line)
	commands := split(line)
	for _, c := range commands {
		name := firstWord(c.text)
		switch {
		case r.passedOver:
			return
		case name == "call" && subroutine.MatchString(c.text.String()):
			r.jumps = true
			r.forget()
		case controls[name] || strings.HasPrefix(name, "(") || strings.HasPrefix(name, ")") || c.onFailure:
			r.control(line.String(), at)
			return
		case name == "goto" || name == "goto:eof":
			r.jumps = true
			r.passedOver = r.blocks == 0
		case len(commands) > 1:
			r.command(name, c, c.text.Span())
		default:
			r.command(name, c, at)
		}
	}
}

// label is a line that any goto or call may lead to, with any values in the variables.
func (r *runner) label() {
	r.passedOver = false
	if r.jumps {
		r.forget()
	}
}

// control passes over a line with a condition or a loop, and notes what it leaves in doubt.
func (r *runner) control(line string, at trace.Span) {
	r.lastCall = nil
	if starts.MatchString(line) {
		r.unseen(at)
	}
	if maySet.MatchString(line) {
		r.forget()
	}
	r.mayHaveExited = r.mayHaveExited || mayExit.MatchString(line)
	r.jumps = r.jumps || mayJump.MatchString(line)
	line = strings.TrimSpace(line)
	if strings.HasPrefix(line, ")") {
		r.blocks = max(0, r.blocks-1)
	}
	if strings.HasSuffix(line, "(") {
		r.blocks++
	}
}

// doubtful says that the current line may not run.
func (r *runner) doubtful() bool { return r.blocks > 0 || r.jumps || r.mayHaveExited }

func (r *runner) command(name string, c command, at trace.Span) {
	before := r.lastCall
	r.lastCall = nil
	switch words := arguments(unwrapped(c.text)); {
	case len(words) == 0:
	case name == "set":
		r.set(c.text)
	case name == "exit":
		r.leave(at)
	case inert[name]:
		// It may write a script that something else runs later.
		if starts.MatchString(c.target) {
			r.unseen(at)
		}
	case strings.HasPrefix(name, "-") && before != nil:
		before.Next = &words[0]
	default:
		r.lastCall = r.machine.Start(powershell.Process{
			At: at, Words: words, Env: r.env, SkippedBy: r.exit, Doubtful: r.doubtful(),
		})
		if program := strings.ToLower(words[0].String()); name == "endlocal" || name == "call" && !strings.Contains(program, "powershell") {
			r.forget()
		}
	}
}

// leave follows exit.
func (r *runner) leave(at trace.Span) {
	switch {
	case r.blocks > 0:
		r.mayHaveExited = true
	case r.jumps:
		r.passedOver = true
	case r.exit == nil:
		r.exit = &trace.Stop{Kind: trace.Exits, At: at, Why: "exits"}
	}
}

// wrapper matches words that only run the command after them, and wait for it. cmd.exe reads a quoted
// command anew, and start may take it for a window's title, so neither is followed before a quote.
var wrapper = regexp.MustCompile(`(?i)^(?:(call\s+)\S|((?:(?:\S*\\)?cmd(?:\.exe)?\s+/c|start(?:\s+"[^"]*")?\s+/w(?:ait)?)\s+)[^\s"/])`)

func unwrapped(command trace.Text) trace.Text {
	command = command.TrimLeft(" \t@")
	if found := wrapper.FindStringSubmatch(command.String()); found != nil {
		return command.From(len(found[1] + found[2]))
	}
	return command
}

func (r *runner) unseen(at trace.Span) {
	if r.exit == nil {
		r.machine.Record.Unseen = append(r.machine.Record.Unseen, at)
	}
}

func (r *runner) forget() {
	r.machine.Record.Spend(len(r.env) / 16)
	for name := range r.env {
		r.env[name] = trace.Plain(trace.Unknown)
	}
}

// set follows set NAME=value and set "NAME=value". With an option, the value is unknown.
func (r *runner) set(command trace.Text) {
	rest := command.TrimLeft(" \t@").From(len("set")).TrimLeft(" \t")
	computed := strings.HasPrefix(rest.String(), "/")
	if computed {
		rest = rest.From(len("/a")).TrimSpace()
	}
	if last := strings.LastIndexByte(rest.String(), '"'); strings.HasPrefix(rest.String(), `"`) && last > 0 {
		rest = rest.Slice(1, last)
	}
	if name, value, found := rest.Cut("="); found {
		if computed {
			name = name.TrimRight(" +-*/")
			value = value.Unknown()
		}
		if r.blocks > 0 {
			value = value.Unknown()
		}
		r.env[strings.ToLower(name.String())] = value
	}
}

var (
	variable     = regexp.MustCompile(`%(?:%|[0-9*]|~\w+|[^%]+%)?`)
	loopVariable = regexp.MustCompile(`%%(?:~[a-z]*)?[A-Za-z]\b`)
	late         = regexp.MustCompile(`![^!]+!`)
)

// expand replaces the variables, as cmd.exe does before it reads anything else of a line.
func (r *runner) expand(line trace.Text) trace.Text {
	if r.blocks > 0 {
		line = r.machine.Record.Concat(line.ReplaceEach(loopVariable, trace.Text.Unknown)...)
	}
	line = r.machine.Record.Concat(line.ReplaceEach(variable, func(found trace.Text) trace.Text {
		name := strings.ToLower(strings.Trim(found.String(), "%"))
		if value, set := r.env[name]; set {
			return value
		}
		if path := powershell.StandardVariable(name); path != "" {
			return found.Derive(path)
		}
		if name == "" {
			return found.From(1)
		}
		return found.Unknown()
	})...)
	if r.delayed {
		line = r.machine.Record.Concat(line.ReplaceEach(late, trace.Text.Unknown)...)
	}
	return line
}
