package batch

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot/powershell"
	"eksjoin-doctor/internal/boot/trace"
)

// environment holds the variables that a script has set, and expands them.
type environment struct {
	record *trace.Record
	// values holds each variable by its name in lower case.
	values map[string]trace.Text
	// delayedExpansion says that !NAME! may be a variable too.
	delayedExpansion bool
}

func newEnvironment(record *trace.Record, script string) environment {
	return environment{
		record:           record,
		values:           map[string]trace.Text{},
		delayedExpansion: strings.Contains(strings.ToLower(script), "enabledelayedexpansion"),
	}
}

var (
	// percentExpansion matches %NAME%, an argument such as %1 or %~dp0, %%, and a single %.
	percentExpansion = regexp.MustCompile(`%(?:%|[0-9*]|~\w+|[^%]+%)?`)
	// loopVariable matches the variable of a for loop, such as %%i.
	loopVariable = regexp.MustCompile(`%%(?:~[a-z]*)?[A-Za-z]\b`)
	// delayedVariable matches !NAME!.
	delayedVariable = regexp.MustCompile(`![^!]+!`)
)

// expand replaces the variables in a line. cmd.exe does that before it reads anything else in the line.
func (e environment) expand(line trace.Text) trace.Text {
	line = e.record.Concat(line.ReplaceEach(percentExpansion, e.valueOf)...)
	if e.delayedExpansion {
		line = e.makeUnknown(line, delayedVariable)
	}
	return line
}

// valueOf returns the value of one match of percentExpansion.
func (e environment) valueOf(written trace.Text) trace.Text {
	name := strings.ToLower(strings.Trim(written.String(), "%"))
	if value, isSet := e.values[name]; isSet {
		return value
	}
	if standard := powershell.StandardVariable(name); standard != "" {
		return written.Derive(standard)
	}
	if name == "" {
		return written.From(1) // %% gives %, and a single % gives nothing
	}
	return written.AsUnknown()
}

// makeUnknown makes each match of a pattern in a line unknown.
func (e environment) makeUnknown(line trace.Text, variable *regexp.Regexp) trace.Text {
	return e.record.Concat(line.ReplaceEach(variable, trace.Text.AsUnknown)...)
}

// forgetAll makes every variable unknown.
func (e environment) forgetAll() {
	const variablesPerStep = 16
	e.record.CountWork(len(e.values) / variablesPerStep)
	for name := range e.values {
		e.values[name] = trace.Plain(trace.UnknownMarker)
	}
}

// parseSet reads set NAME=value and set "NAME=value". With an option such as /a or /p, the value is unknown.
func parseSet(command trace.Text) (name, value trace.Text, isAssignment bool) {
	rest := command.TrimLeft(" \t@").From(len("set")).TrimLeft(" \t")
	hasOption := strings.HasPrefix(rest.String(), "/")
	if hasOption {
		rest = rest.From(len("/a")).TrimSpace()
	}
	if lastQuote := strings.LastIndexByte(rest.String(), '"'); strings.HasPrefix(rest.String(), `"`) && lastQuote > 0 {
		rest = rest.Slice(1, lastQuote)
	}
	name, value, isAssignment = rest.Cut("=")
	if hasOption {
		name = name.TrimRight(" +-*/") // as in set /a count+=1
		value = value.AsUnknown()
	}
	return name, value, isAssignment
}
