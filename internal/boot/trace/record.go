package trace

import "slices"

// Program is a program that bootstraps a node.
type Program string

// The programs.
const (
	BootstrapSh Program = "bootstrap.sh"
	BootstrapPS Program = "Start-EKSBootstrap.ps1"
	Nodeadm     Program = "nodeadm init"
)

// Arg is one argument of a call.
type Arg struct {
	Text
	// At is the word as written, with its quotes.
	At Span
	// Loose says that the argument is unknown and unquoted, so it may be any number of words.
	Loose bool
	// Parameter says that PowerShell reads it as a parameter's name. Text lacks the dash.
	Parameter bool
	// Bound says that the next argument is this parameter's value, as in -Name:value.
	Bound bool
	// List says that PowerShell passes an array. Text joins its items with commas.
	List bool
}

// Call is a run of a bootstrap program.
type Call struct {
	Program Program
	// At is the whole command, and Name its first word.
	At, Name Span
	Args     []Arg
	// Env holds the exported variables, and ForeignEnv says that there may be others.
	Env        map[string]Text
	ForeignEnv bool
	// Holes lists the unset variables in the arguments, including those that left no argument.
	Holes []Hole
	// Files is what the user data has written by now.
	Files map[string]File
	// Certain is false where the call depends on a condition that only the node can decide.
	Certain bool
	// Next is the first word of the next statement, where that names no command that replay knows.
	Next *Arg
	// SkippedBy is what keeps the call from being reached, if anything does.
	SkippedBy *Stop
	// Continuation ends a line that the next continues, in the language of the call.
	Continuation string
}

// StopKind is a way in which a script ends early.
type StopKind int

// The ways.
const (
	Exits StopKind = iota
	Fails
	Reboots
	Hangs
)

// Stop is a place where a script certainly ends.
type Stop struct {
	Kind StopKind
	At   Span
	// Why completes "line 4 ...", as in "restarts the machine".
	Why string
	// Fix is empty unless the stop has a particular one.
	Fix string
	// Rest is the statements that never run, or is empty.
	Rest Span
	// Hole is the unset variable that set -u trips on.
	Hole *Hole
	// Outermost says that the script which stops is the user data's own, not one that it runs.
	Outermost bool
}

// Down says that the stop ends the whole boot, and not only a script.
func (s Stop) Down() bool { return s.Kind == Reboots || s.Kind == Hangs }

// SyntaxError is text that its language certainly rejects.
type SyntaxError struct {
	At      Span
	Message string
	// Opened is where the construct that is never closed starts, or is empty.
	Opened Span
	// Excess is text whose removal fixes the error, or is empty.
	Excess Span
	// Rest is the text that never runs.
	Rest Text
	// Heredoc says that a here-document swallows the rest, which bash only warns of.
	Heredoc bool
	// Inner says that the text is one that the user data runs, and that its own script goes on.
	Inner bool
}

// Command is a run of any other program by a shell.
type Command struct {
	At      Span
	Words   []string
	Certain bool
}

// NoBreakSpace looks like a space, and a shell takes it for a letter. Web pages and chat programs put it in.
const NoBreakSpace = "\u00a0"

// Record is what the scripts of one boot do.
type Record struct {
	Calls []*Call
	// Bootstraps is the least number of calls of bootstrap.sh or its Windows twin on any path.
	Bootstraps int
	Commands   []Command
	Stops      []*Stop
	Errors     []SyntaxError
	// Unseen lists the places where something runs that replay cannot read.
	Unseen []Span
	// Glued lists the commands whose name holds a no-break space, and so names no program.
	Glued []Span
	// Quotes lists the strings in single quotes, quotes included.
	Quotes []Span
	// Left is the first place at which replay left some of the user data unread, or nil.
	Left *Departure

	steps int
	halt  *halt
}

// Down is the reboot or hang after which nothing more runs, or nil.
func (r *Record) Down() *Stop {
	for _, stop := range r.Stops {
		if stop.Down() {
			return stop
		}
	}
	return nil
}

// Join is [Join] within the limits.
func (r *Record) Join(parts []Text, separator string) Text {
	size := len(parts) * len(separator)
	for _, part := range parts {
		size += part.Len()
	}
	if !r.Afford(size) {
		return Plain(Unknown)
	}
	if separator == "" {
		return Concat(parts...)
	}
	return Join(parts, separator)
}

// Concat is [Concat] within the limits.
func (r *Record) Concat(parts ...Text) Text { return r.Join(parts, "") }

// Add records a call, unless it is a retry of one that is already there. It returns the recorded one.
func (r *Record) Add(call *Call) *Call {
	r.Spend(len(r.Calls) + len(call.Env) + len(call.Files))
	for _, old := range r.Calls {
		same := slices.EqualFunc(old.Args, call.Args, func(a, b Arg) bool { return a.s == b.s })
		if old.At == call.At && same && (!call.Certain || call.SkippedBy != nil) {
			return old
		}
	}
	r.Calls = append(r.Calls, call)
	return call
}

// Truth is the outcome of a condition.
type Truth int8

// The outcomes.
const (
	Maybe Truth = iota
	Yes
	No
)

// Is turns a known outcome into a Truth.
func Is(b bool) Truth {
	if b {
		return Yes
	}
	return No
}

// Not negates.
func (t Truth) Not() Truth { return [...]Truth{Maybe, No, Yes}[t] }

// And is true if both are, and false if either is.
func (t Truth) And(u Truth) Truth {
	switch {
	case t == No || u == No:
		return No
	case t == Yes && u == Yes:
		return Yes
	}
	return Maybe
}

// Or is true if either is, and false if both are.
func (t Truth) Or(u Truth) Truth { return t.Not().And(u.Not()).Not() }
