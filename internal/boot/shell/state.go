package shell

import (
	"maps"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// When only the node can decide a condition, package flow follows both branches, or paths. This file holds what may
// differ between them, and copies and merges it.

// state is a shell, and the machine around it, on one path through the script.
type state struct {
	vars variables
	// args holds the positional parameters: $1, $2 and so on.
	args variable
	// functions is shared between paths, so it is replaced and never changed.
	functions map[string]function
	files     fileSystem
	options   options
	// isDash says that the shell is dash, and not bash.
	isDash bool

	onExit, onError trapHandler

	// output is what has been printed since the innermost capture started.
	output trace.Text
	// status is $?, or unknownStatus.
	status int
	// bootstraps counts the calls of bootstrap.sh.
	bootstraps int
	// ended says that the path has left the current list of statements.
	ended bool
	// bootEnded says that it left by a restart or a hang, which ends the parent shells too.
	bootEnded bool
}

// options holds the options of the set builtin that make a script stop.
type options struct{ errexit, nounset, pipefail bool }

type function struct {
	// body is nil if two paths define the function differently.
	body *syntax.Stmt
	// source is the text that the body was parsed from.
	source source
}

func newState(files map[string]trace.File, bootstraps int) *state {
	return &state{
		vars:       variables{byName: map[string]variable{}},
		functions:  map[string]function{},
		files:      fileSystem{disk: trace.NewDisk(files), dir: "/"},
		bootstraps: bootstraps,
	}
}

// namesPerStep is how many variables or functions can be copied in one step of the replay.
const namesPerStep = 16

// Clone implements [flow.State].
func (s *state) Clone(record *trace.Record) *state {
	record.CountWork(1 + (len(s.vars.byName)+len(s.functions))/namesPerStep)
	clone := *s
	clone.vars.byName = maps.Clone(s.vars.byName)
	return &clone
}

// Ended implements [flow.State].
func (s *state) Ended() bool { return s.ended }

// Merge implements [flow.State]: it returns a state that stands for both paths, in which what differs is unknown. An
// option such as set -e stays on only if both paths have it.
func (s *state) Merge(other *state) *state {
	switch {
	case other.ended:
		s.bootEnded = s.bootEnded && other.bootEnded
		return s
	case s.ended:
		return other
	}
	s.vars.merge(other.vars)
	s.args = s.args.either(other.args)
	s.functions = eitherFunctions(s.functions, other.functions)
	s.files.merge(other.files)
	s.options.errexit = s.options.errexit && other.options.errexit
	s.options.nounset = s.options.nounset && other.options.nounset
	s.options.pipefail = s.options.pipefail && other.options.pipefail
	s.onExit = s.onExit.either(other.onExit)
	s.onError = s.onError.either(other.onError)
	s.output = trace.Either(s.output, other.output)
	if s.status != other.status {
		s.status = unknownStatus
	}
	s.bootstraps = min(s.bootstraps, other.bootstraps)
	return s
}

// eitherFunctions returns the functions of two paths. One that only one path defines counts as defined.
func eitherFunctions(a, b map[string]function) map[string]function {
	if maps.EqualFunc(a, b, func(f, g function) bool { return f.body == g.body }) {
		return a
	}
	merged := maps.Clone(a)
	for name, inB := range b {
		if inA, isInBoth := a[name]; isInBoth && inA.body != inB.body {
			inB.body = nil
		}
		merged[name] = inB
	}
	return merged
}

// ForgetChanges implements [flow.State]: it makes unknown what differs from an earlier state, and says whether any
// file, variable or argument among that was known there.
func (s *state) ForgetChanges(before *state) (forgotAny bool) {
	s.files.disk, forgotAny = s.files.disk.ForgetChanges(before.files.disk)
	if s.vars.forgetChanges(before.vars) {
		forgotAny = true
	}
	if !s.args.equal(before.args) {
		forgotAny = forgotAny || !before.args.equal(anyValue())
		s.args = anyValue()
	}
	if s.output.Len() != before.output.Len() {
		s.output = unknown
	}
	return forgotAny
}

// automaticVariables holds the variables that bash, systemd or cloud-init may set.
var automaticVariables = lex.Set(`0 $ ! - _ PATH HOME USER LOGNAME SHELL PWD OLDPWD HOSTNAME HOSTTYPE MACHTYPE OSTYPE
	LANG LC_ALL TERM TMPDIR RANDOM SRANDOM SECONDS EPOCHSECONDS EPOCHREALTIME LINENO UID EUID PPID GROUPS SHLVL
	FUNCNAME PIPESTATUS OPTARG OPTIND REPLY MAPFILE SHELLOPTS PS4 INSTANCE_ID INVOCATION_ID JOURNAL_STREAM`)

// defaultSeparators is the value of IFS in a new shell.
const defaultSeparators = " \t\n"

// lookup returns a variable, or a special parameter such as $1 or $?.
func (s *state) lookup(name string) variable {
	// A variable that was declared with no value may since have been set by code that replay cannot read.
	if found, exists := s.vars.byName[name]; exists && (found.isSet() || !s.vars.incomplete) {
		return found
	}
	position, err := strconv.Atoi(name)
	isPositional := err == nil
	switch {
	case name == "@" || name == "*":
		return s.args
	case name == "IFS":
		return scalar(trace.Plain(defaultSeparators))
	case name == "?" && s.status != unknownStatus:
		return scalar(trace.Plain(strconv.Itoa(s.status)))
	case name == "#" && !s.args.shapeUnknown:
		return scalar(trace.Plain(strconv.Itoa(len(s.args.items))))
	case isPositional && position > 0 && !s.args.shapeUnknown:
		return s.args.item(position - 1)
	case isPositional || name == "?" || name == "#":
		return anyValue()
	case s.vars.incomplete || automaticVariables[name] || strings.HasPrefix(name, "BASH"):
		return anyValue()
	}
	return variable{}
}
