package trace

import "slices"

// This file declares what the replay of the scripts writes down: the bootstrap calls, the other commands, and the
// places where a script ends early or does not parse. To replay a script is to work out what it would do on the node,
// without running it.

// Record is what the scripts of one boot do. It also counts the work of the replay, in limits.go.
type Record struct {
	// Calls lists the calls of bootstrap programs.
	Calls []*Call
	// Bootstraps is the smallest number of times that a bootstrap runs, over all the paths through the scripts.
	Bootstraps int
	// Commands lists the other programs that a shell runs.
	Commands []Command
	// EarlyEnds lists the places where a script certainly ends before its last line.
	EarlyEnds []*EarlyEnd
	Errors    []SyntaxError
	// UnreadableCode lists the places where something runs that replay cannot read, such as a downloaded script.
	UnreadableCode []Span
	// NoBreakCommands lists the commands that fail because their name holds a no-break space.
	NoBreakCommands []Span
	// SingleQuoted lists the strings in single quotes, with their quotes.
	SingleQuoted []Span
	// Abandoned is the first place at which replay left some of the user data unread, or nil.
	Abandoned *Cutoff

	steps int
	halt  *halt
}

// BootEnd returns the restart or hang after which no more user data runs, or nil.
func (r *Record) BootEnd() *EarlyEnd {
	for _, earlyEnd := range r.EarlyEnds {
		if earlyEnd.EndsBoot() {
			return earlyEnd
		}
	}
	return nil
}

// Add records a call and returns it. If the call may be a retry of one that is already recorded, it returns that one.
func (r *Record) Add(call *Call) *Call {
	r.CountWork(len(r.Calls) + len(call.Env) + len(call.Files))
	mayBeRetry := !call.Certain || call.SkippedBy != nil
	sameText := func(a, b Arg) bool { return a.String() == b.String() }
	for _, old := range r.Calls {
		if mayBeRetry && old.At == call.At && slices.EqualFunc(old.Args, call.Args, sameText) {
			return old
		}
	}
	r.Calls = append(r.Calls, call)
	return call
}

// Program is a program that bootstraps a node.
type Program string

// The bootstrap programs.
const (
	BootstrapSh Program = "bootstrap.sh"
	BootstrapPS Program = "Start-EKSBootstrap.ps1"
	Nodeadm     Program = "nodeadm init"
)

// Call is one run of a bootstrap program.
type Call struct {
	Program Program
	// At is the whole command, and Name is its first word.
	At, Name Span
	Args     []Arg
	// Env holds the exported variables.
	Env map[string]Text
	// EnvIncomplete says that code which replay cannot read may have exported more variables.
	EnvIncomplete bool
	// UnsetVariables lists the variables in the arguments that are not set, also those that left no argument.
	UnsetVariables []UnsetVariable
	// Files holds what the user data has written before the call.
	Files map[string]File
	// Certain is false if the call depends on a condition that only the node can decide.
	Certain bool
	// NextCommand is the first word of the next statement, if that is no command that replay knows. It may be meant as
	// one more argument of this call, on a line that the user forgot to join to it. Otherwise it is nil.
	NextCommand *Arg
	// SkippedBy is the early end that keeps the call from running, or nil.
	SkippedBy *EarlyEnd
	// Continuation is the character that continues a command on the next line, in the language of the call.
	Continuation string
}

// Arg is one argument of a command.
type Arg struct {
	Text
	// At is the word as it is written, with its quotes.
	At Span
	// WordCountUnknown says that the argument is unknown and has no quotes, so it may be any number of words.
	WordCountUnknown bool
	// Parameter says that PowerShell reads it as the name of a parameter. Text then leaves out the dash.
	Parameter bool
	// HasColon says that the parameter is written as -Name:value, so the next argument is certainly its value.
	HasColon bool
	// List says that PowerShell passes an array. Text then holds its items, with commas between them.
	List bool
}

// Command is one run of a program that is not a bootstrap.
type Command struct {
	At    Span
	Words []string
	// Certain is false if the command depends on a condition that only the node can decide.
	Certain bool
}

// EndKind is a way in which a script ends early.
type EndKind int

// The kinds of early end. A script exits with success or an unknown status, fails, restarts the machine, or hangs.
const (
	Exits EndKind = iota
	Fails
	Reboots
	Hangs
)

// EarlyEnd is a place where a script certainly ends, by an exit, a failure, a restart or a hang.
type EarlyEnd struct {
	Kind EndKind
	At   Span
	// Why completes "Line 4 ...", for example with "restarts the machine".
	Why string
	// Fix says what to change, if more is known than the Kind.
	Fix string
	// Rest is the statements that will not run. It is empty if there are none.
	Rest Span
	// Unset is the variable that makes the script stop under set -u, or nil.
	Unset *UnsetVariable
	// ByExec says that the script ends because exec replaces it with another program.
	ByExec bool
	// Outermost says that the script that stops is the user data itself, and not a script that it starts.
	Outermost bool
}

// EndsBoot says whether the early end also keeps all later scripts from running.
func (s EarlyEnd) EndsBoot() bool { return s.Kind == Reboots || s.Kind == Hangs }

// SyntaxError is text that its language certainly rejects.
type SyntaxError struct {
	At      Span
	Message string
	// Opened is the start of the here-string that is not closed. It is empty for other errors.
	Opened Span
	// Excess is text whose removal fixes the error. It may be empty.
	Excess Span
	// Rest is the text that will not run.
	Rest Text
	// Heredoc says that a heredoc takes the rest of the script. bash only warns of that.
	Heredoc bool
	// NeedsCallOperator says that a PowerShell statement starts with a path, and needs an & before it.
	NeedsCallOperator bool
	// Inner says that the error is in code that the user data starts, so the user data's own script goes on.
	Inner bool
}

// NoBreakSpace looks like a space, but a shell reads it as a letter. Web pages and chat programs put it in.
const NoBreakSpace = "\u00a0"
