// Package batch works out what cmd.exe would do with a script, and executes nothing.
//
// A batch script can bootstrap a node only by starting PowerShell. So this package follows just enough to know that
// command line: variables, carets, quotes and the plain order of commands. It does not decide conditions.
package batch

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot/powershell"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// runner replays one script, line by line.
type runner struct {
	machine *powershell.Machine
	env     environment
	// lastCall is the bootstrap call that the previous command made, or nil.
	lastCall *trace.Call

	// exit is the exit that certainly keeps the remaining lines from running, or nil.
	exit *trace.EarlyEnd
	// openBlocks counts the brackets of if and for that are open.
	openBlocks int
	// hasJumps says that a goto, or a call of a label, has been met.
	hasJumps bool
	// mayHaveExited says that an exit inside a condition has been met.
	mayHaveExited bool
	// skipsToLabel says that no line runs until the next label.
	skipsToLabel bool
}

var (
	// mayStartProgram matches text that may start something which bootstraps the node.
	mayStartProgram = regexp.MustCompile(`(?i)powershell|pwsh|\.(ps1|bat|cmd|exe)\b|\b(call|start)\b`)
	exitWord        = regexp.MustCompile(`(?i)\bexit\b`)
	gotoWord        = regexp.MustCompile(`(?i)\bgoto\b`)
	setWord         = regexp.MustCompile(`(?i)\bset\b`)
	// quotedOrEscaped matches the text in which a bracket opens or closes nothing, such as "a (b" and ^(.
	quotedOrEscaped = regexp.MustCompile(`"[^"]*"|\^.`)
	// labelCall matches a call of a label in the script itself.
	labelCall = regexp.MustCompile(`(?i)^[\s@]*call\s*:`)
	// harmlessCommands are known not to bootstrap a node.
	harmlessCommands = lex.Set(`chcp chdir cls color echo echo. erase popd pushd rd ren rename rmdir robocopy setlocal
		timeout title ver xcopy`)
)

// Run replays a script. The programs that it starts run on the machine.
func Run(script trace.Text, machine *powershell.Machine) {
	record := machine.Record
	r := &runner{machine: machine, env: newEnvironment(record, script.String())}
	// Replay has a limit on its work. If that is passed, the record notes the line at which it happened.
	for script.Len() > 0 && record.AllowWork(1) {
		line, rest := nextLine(script)
		r.runLine(line)
		record.LocateHaltIfAny(line.Span())
		script = rest
	}
	record.LocateHaltIfAny(script.Between(0, 0))
}

// runLine replays one line, which is given as it is written, before its variables are expanded.
func (r *runner) runLine(written trace.Text) {
	opening := firstWord(written)
	if isComment := opening == "rem" || strings.HasPrefix(opening, "::"); isComment || opening == "" {
		return
	}
	if isLabel := strings.HasPrefix(opening, ":"); isLabel {
		r.skipsToLabel = false
		if r.hasJumps {
			r.env.forgetAll() // any goto or call may lead here, with any values
		}
		return
	}
	if r.skipsToLabel {
		return
	}
	line := written
	if r.openBlocks > 0 {
		line = r.env.makeUnknown(line, loopVariable) // the block may be a loop, in which %%n takes many values
	}
	line = r.env.expand(line)
	commands := splitCommands(line)
	for _, each := range commands {
		name := firstWord(each.text)
		switch {
		case r.skipsToLabel:
			return
		case name == "call" && labelCall.MatchString(each.text.String()):
			r.hasJumps = true
			r.env.forgetAll()
		case name == "if" || name == "for" || lex.HasPrefix(name, "(", ")") || each.onFailure: // after ||
			r.skipConditional(line.String(), written.Span())
			return
		case name == "goto" || name == "goto:eof":
			r.hasJumps = true
			r.skipsToLabel = r.openBlocks == 0
		case len(commands) > 1:
			r.runCommand(name, each, each.text.Span())
		default:
			r.runCommand(name, each, written.Span())
		}
	}
}

// skipConditional skips a line that has a condition or a loop, and notes what the line may have done.
func (r *runner) skipConditional(line string, at trace.Span) {
	r.lastCall = nil
	if mayStartProgram.MatchString(line) {
		r.noteUnreadableCode(at)
	}
	// The line may set any variable.
	if setWord.MatchString(line) {
		r.env.forgetAll()
	}
	r.mayHaveExited = r.mayHaveExited || exitWord.MatchString(line)
	r.hasJumps = r.hasJumps || gotoWord.MatchString(line)
	for _, character := range quotedOrEscaped.ReplaceAllString(line, "") {
		switch character {
		case '(':
			r.openBlocks++
		case ')':
			r.openBlocks = max(0, r.openBlocks-1)
		}
	}
}

// runCommand runs one command. name is its first word, in lower case.
func (r *runner) runCommand(name string, cmd command, at trace.Span) {
	previousCall := r.lastCall
	r.lastCall = nil
	words := arguments(withoutWrapper(cmd.text))
	if len(words) == 0 {
		return
	}
	switch {
	case name == "set":
		r.runSet(cmd.text)
	case name == "exit":
		r.runExit(at)
	case harmlessCommands[name]:
		// Such a command may still write a script that something else runs later.
		if mayStartProgram.MatchString(cmd.redirection) {
			r.noteUnreadableCode(at)
		}
	case strings.HasPrefix(name, "-") && previousCall != nil:
		previousCall.NextCommand = &words[0] // this may be meant as more arguments of that call
	default:
		r.lastCall = r.machine.Start(powershell.Process{
			At:        at,
			Words:     words,
			Env:       r.env.values,
			SkippedBy: r.exit,
			Uncertain: r.openBlocks > 0 || r.hasJumps || r.mayHaveExited,
		})
		callsOtherScript := name == "call" && !strings.Contains(strings.ToLower(words[0].String()), "powershell")
		if name == "endlocal" || callsOtherScript {
			r.env.forgetAll()
		}
	}
}

func (r *runner) runSet(command trace.Text) {
	name, value, isAssignment := parseSet(command)
	if !isAssignment {
		return
	}
	if r.openBlocks > 0 {
		value = value.AsUnknown() // the line may not run
	}
	r.env.values[strings.ToLower(name.String())] = value
}

// runExit notes an exit. It is certain to end the script only outside a block, and if there has been no jump.
func (r *runner) runExit(at trace.Span) {
	switch {
	case r.openBlocks > 0:
		r.mayHaveExited = true
	case r.hasJumps:
		r.skipsToLabel = true
	case r.exit == nil:
		r.exit = &trace.EarlyEnd{Kind: trace.Exits, At: at, Why: "exits"}
	}
}

// noteUnreadableCode notes that something runs that replay cannot read, unless the script has exited.
func (r *runner) noteUnreadableCode(at trace.Span) {
	if r.exit == nil {
		r.machine.Record.UnreadableCode = append(r.machine.Record.UnreadableCode, at)
	}
}

// wrapper matches call, cmd /c and start /wait, which only run the command after them and wait for it. The last two
// do not match before a quote: cmd.exe parses a quoted command again, and start may take it for a window's title.
var wrapper = regexp.MustCompile(`(?i)^(?:(call\s+)\S|` +
	`((?:(?:\S*\\)?cmd(?:\.exe)?\s+/c|start(?:\s+"[^"]*")?\s+/w(?:ait)?)\s+)[^\s"/])`)

// withoutWrapper turns "cmd /c powershell ..." into "powershell ...".
func withoutWrapper(command trace.Text) trace.Text {
	command = command.TrimLeft(" \t@")
	if match := wrapper.FindStringSubmatch(command.String()); match != nil {
		return command.From(len(match[1]) + len(match[2])) // only one of the two groups has matched
	}
	return command
}
