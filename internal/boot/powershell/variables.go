package powershell

import (
	"maps"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// This file stores the variables and functions of a PowerShell process. It also merges those of two paths, which are
// the two branches of a condition that only the node can decide.

// scope holds the variables of a script or a function, by their names in lower case. It also holds some other
// things, whose keys start with one of the prefixes below.
type scope map[string]value

const (
	// MachineScope starts the key of an environment variable that is set for the whole machine. A call's Env keeps
	// this prefix.
	MachineScope = "machine:"
	// envPrefix starts the key of an environment variable of this process.
	envPrefix = "env:"
	// functionPrefix starts the key of a function.
	functionPrefix = "function:"
	// typePrefix starts the key that holds the type of a variable, after [string]$name = ...
	typePrefix = "type:"
)

func isFunctionKey(key string) bool { return strings.HasPrefix(key, functionPrefix) }

// variables holds all the scopes of a process.
type variables struct {
	// scopes starts with the global scope, and ends with the current one.
	scopes []scope
	// incomplete says that code which replay cannot read may have set more variables.
	incomplete bool
}

func (vars *variables) global() scope { return vars.scopes[0] }

func (vars *variables) current() scope { return vars.scopes[len(vars.scopes)-1] }

// locate returns the scope that an assignment to a variable goes to, and the variable's key there.
func (vars *variables) locate(name string) (target scope, key string) {
	key = strings.ToLower(name)
	if key == "psitem" { // another name for $_
		return vars.current(), "_"
	}
	prefix, rest, hasPrefix := strings.Cut(key, ":")
	switch {
	case !hasPrefix:
		return vars.current(), key
	case prefix == "script" || prefix == "global":
		return vars.global(), rest
	case prefix == "local" || prefix == "private":
		return vars.current(), rest
	}
	return vars.global(), key // such as env:path
}

// lookup finds a variable or a function. One whose name gives no scope may be in any outer scope.
func (vars *variables) lookup(name string) (found value, isSet bool) {
	target, key := vars.locate(name)
	namesItsScope := strings.Contains(name, ":") && !isFunctionKey(key)
	if found, isSet := target[key]; isSet || namesItsScope {
		return found, isSet
	}
	for _, outer := range slices.Backward(vars.scopes) {
		if found, isSet := outer[key]; isSet {
			return found, true
		}
	}
	return value{}, false
}

// setVariable assigns to a variable, and converts the value if the variable has a type.
func (r *runner) setVariable(name string, v value) {
	target, key := r.State.vars.locate(name)
	if typeName := target[typePrefix+key]; typeName.kind == stringKind {
		v = r.operators.cast(typeName.text.String(), v)
	}
	target[key] = v
}

// setType gives a variable a type, which later assignments are converted to.
func (vars *variables) setType(name, typeName string) {
	target, key := vars.locate(name)
	target[typePrefix+key] = stringOf(trace.Plain(typeName))
}

// environment returns the environment variables, as [trace.Call.Env] holds them.
func (vars *variables) environment(ops operators) map[string]trace.Text {
	env := map[string]trace.Text{}
	for key, v := range vars.global() {
		if lex.HasPrefix(key, envPrefix, MachineScope) {
			env[strings.TrimPrefix(key, envPrefix)] = ops.toText(v)
		}
	}
	return env
}

// forget makes a variable unknown in every scope, because a method or a command may fill it.
func (vars *variables) forget(name string) {
	target, key := vars.locate(name)
	target[key] = unknown
	for _, each := range vars.scopes {
		if _, isSet := each[key]; isSet {
			each[key] = unknown
		}
	}
}

// forgetAll makes every variable unknown, also those that are not set.
func (vars *variables) forgetAll() {
	vars.incomplete = true
	for _, each := range vars.scopes {
		for key := range each {
			if !isFunctionKey(key) {
				each[key] = unknown
			}
		}
	}
}

// replaceShared gives a new value to every variable that may refer to the same hash table or array as old. An array
// has no identity here, so any array of the same length counts.
func (vars *variables) replaceShared(old, changed value) {
	for _, each := range vars.scopes {
		for key, v := range each {
			mayBeSameArray := old.kind == arrayKind && v.kind == arrayKind && len(v.items) == len(old.items)
			isSameTable := old.table != nil && v.table == old.table
			if mayBeSameArray || isSameTable {
				each[key] = changed
			}
		}
	}
}

// clone copies the scopes, and counts the work of that in the record.
func (vars *variables) clone(record *trace.Record) variables {
	scopes := make([]scope, len(vars.scopes))
	for i, each := range vars.scopes {
		record.CountWork(1 + len(each)/itemsPerStep)
		scopes[i] = maps.Clone(each)
	}
	return variables{scopes: scopes, incomplete: vars.incomplete}
}

// merge makes vars stand for the variables of another path too.
func (vars *variables) merge(other variables) {
	for i := range min(len(vars.scopes), len(other.scopes)) {
		vars.scopes[i].merge(other.scopes[i])
	}
	vars.incomplete = vars.incomplete || other.incomplete
}

// merge makes s stand for the same scope on another path too. A function that only one path defines counts as defined.
func (s scope) merge(other scope) {
	for key, mine := range s {
		if theirs, isInBoth := other[key]; isInBoth || !isFunctionKey(key) {
			s[key] = either(mine, theirs)
		}
	}
	for key, theirs := range other {
		if _, isInBoth := s[key]; isInBoth {
			continue
		}
		if isFunctionKey(key) {
			s[key] = theirs
		} else {
			s[key] = unknown
		}
	}
}

// forgetChanges makes unknown each variable that has changed, and says whether any of those was known before.
func (vars *variables) forgetChanges(before variables) (forgotAny bool) {
	for i := range min(len(vars.scopes), len(before.scopes)) {
		for key, v := range vars.scopes[i] {
			old, existed := before.scopes[i][key]
			if lex.HasPrefix(key, functionPrefix, typePrefix) || (existed && same(v, old)) {
				continue
			}
			forgotAny = forgotAny || !existed || old.kind != unknownKind
			vars.scopes[i][key] = unknown
		}
	}
	return forgotAny
}

// standardEnvironment holds the environment variables that have the same value on every node.
var standardEnvironment = map[string]string{
	"programdata":  `C:\ProgramData`,
	"programfiles": `C:\Program Files`,
	"systemdrive":  "C:",
	"systemroot":   `C:\Windows`,
	"temp":         `C:\Temp`,
	"windir":       `C:\Windows`,
}

// StandardVariable returns the value that every node has for an environment variable, or "".
func StandardVariable(lowerCaseName string) string { return standardEnvironment[lowerCaseName] }

// automaticVariables are the variables that PowerShell sets by itself.
var automaticVariables = lex.Set(`? $ ^ _ psitem args input error lastexitcode matches pid pwd home host profile
	pshome psscriptroot pscommandpath psversiontable myinvocation psboundparameters pscmdlet executioncontext
	psculture psuiculture psedition erroractionpreference progresspreference verbosepreference warningpreference
	debugpreference confirmpreference informationpreference outputencoding shellid stacktrace this`)
