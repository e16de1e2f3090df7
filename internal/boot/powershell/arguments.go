package powershell

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// This file evaluates the arguments of a command, and matches them to parameters.

// argument is one of a command's arguments: a value, or the name of a parameter without its dash.
type argument struct {
	value
	at          trace.Span
	isParameter bool
	// hasColon says that the parameter is written as -Name:value, so the next argument is certainly its value.
	hasColon bool
	// wordCountUnknown says that the argument is unknown, and may stand for any number of arguments.
	wordCountUnknown bool
}

// pipedInput is what the command before a pipe has written.
type pipedInput struct {
	items []value
	// exists is false for the first command of a pipeline.
	exists bool
}

// invocation is a command whose name and arguments have been evaluated.
type invocation struct {
	// at is the whole command, and nameAt is its first word.
	at, nameAt trace.Span
	name       trace.Text
	args       []argument
	input      pipedInput
	// inCallersScope says that the command gets no scope of its own, as when a dot is written before it.
	inCallersScope bool
}

// arguments evaluates the arguments as they are written. -Name:value gives two arguments, and @name any number.
func (e evaluator) arguments(nodes []node) []argument {
	args := make([]argument, 0, len(nodes))
	for _, n := range nodes {
		if parameter, isParameter := n.(*parameterExpr); isParameter {
			args = append(args, argument{
				value:       stringOf(e.source.text(n).From(len("-"))),
				at:          e.source.span(n),
				isParameter: true,
				hasColon:    parameter.value != nil,
			})
			if parameter.value == nil {
				continue
			}
			n = parameter.value
		}
		v := e.eval(n)
		if v.kind == unknownKind {
			v.text = e.source.text(n).AsUnknown()
		}
		if variable, isVariable := n.(*variableExpr); isVariable && variable.splat {
			args = append(args, splat(v, e.source.span(n))...)
		} else {
			args = append(args, argument{value: v, at: e.source.span(n)})
		}
	}
	e.Record.CountWork(len(args) / itemsPerStep)
	return args
}

// splat returns the arguments that @name stands for. A hash table gives parameters, and an array gives values.
func splat(v value, at trace.Span) (args []argument) {
	switch v.kind {
	case nullKind:
		return nil
	case hashKind:
		for i, key := range v.keys {
			name := argument{value: stringOf(key), at: key.Span(), isParameter: true, hasColon: true}
			args = append(args, name, argument{value: v.items[i], at: v.items[i].text.Span()})
		}
	default:
		for _, item := range v.asItems() {
			args = append(args, argument{value: item, at: at, wordCountUnknown: item.kind == unknownKind})
		}
	}
	return args
}

func valuesOf(args []argument) []value {
	values := make([]value, len(args))
	for i, arg := range args {
		values[i] = arg.value
	}
	return values
}

// knownSwitches are the common parameters of cmdlets that take no value. Any other is taken to have one.
var knownSwitches = lex.Set("force append nonewline restart wait passthru noclobber resolve raw verbose whatif")

// findArgument returns the value of a cmdlet's parameter. That is given either by one of its names, which may be
// shortened, or without a name, at a position that counts from 0. If it is not given, the value is unknown and ok is
// false.
func (c invocation) findArgument(position int, names ...string) (found value, ok bool) {
	found = unknown
	unnamed := 0
	for i := 0; i < len(c.args); i++ {
		arg := c.args[i]
		if !arg.isParameter {
			if unnamed == position {
				found = arg.value
			}
			unnamed++
			continue
		}
		given := strings.ToLower(arg.text.String())
		if isSwitch := knownSwitches[given] && !arg.hasColon; isSwitch || i+1 == len(c.args) {
			continue
		}
		i++ // to the parameter's value
		if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, given) }) {
			return c.args[i].value, true
		}
	}
	return found, position < unnamed
}

// hasParameter says whether a command has -name, written in full and with no colon.
func (c invocation) hasParameter(name string) bool {
	return slices.ContainsFunc(c.args, func(arg argument) bool {
		return arg.isParameter && !arg.hasColon && strings.EqualFold(arg.text.String(), name)
	})
}

// bindParameters sets a variable for each parameter of a function or script, and $args for the other arguments.
func (r *runner) bindParameters(params []parameter, args []argument) {
	named, positional, isUnderstood := sortArguments(params, args)
	for _, param := range params {
		v, isNamed := named[param.name]
		switch {
		case isNamed: // v is its value
		case !isUnderstood:
			v = unknown
		case len(positional) > 0 && !param.isSwitch():
			v = positional[0]
			positional = positional[1:]
		default:
			v = r.eval(param.defaultValue)
		}
		r.setVariable(param.name, r.operators.cast(param.typeName, v))
	}
	if isUnderstood {
		r.setVariable("args", array(positional))
	} else {
		r.setVariable("args", unknown)
	}
}

// sortArguments separates the arguments that are given by name from the others. isUnderstood is false if an argument
// is unknown or matches no parameter. The positions of the others are then unknown too.
func sortArguments(params []parameter, args []argument) (named scope, positional []value, isUnderstood bool) {
	named = scope{}
	isUnderstood = true
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if !arg.isParameter {
			positional = append(positional, arg.value)
			isUnderstood = isUnderstood && !arg.wordCountUnknown
			continue
		}
		param, found := findParameter(params, strings.ToLower(arg.text.String()))
		switch {
		case found && param.isSwitch() && !arg.hasColon:
			named[param.name] = boolOf(trace.Yes)
		case found && i+1 < len(args):
			i++
			named[param.name] = args[i].value
		default:
			isUnderstood = false
		}
	}
	return named, positional, isUnderstood
}

// findParameter finds the parameter that has a name, or else the only one that starts with it.
func findParameter(params []parameter, given string) (found parameter, ok bool) {
	matches := 0
	for _, param := range params {
		if param.name == given {
			return param, true
		}
		if strings.HasPrefix(param.name, given) {
			found = param
			matches++
		}
	}
	return found, matches == 1
}
