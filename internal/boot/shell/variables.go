package shell

import (
	"maps"
	"slices"

	"eksjoin-doctor/internal/boot/trace"
)

// This file stores a shell's variables. It also merges those of two paths, which are the two branches of a condition
// that only the node can decide.

// variable is the value of a shell variable. The zero value is a variable that is not set.
type variable struct {
	// items holds one value, or the items of an array.
	items    []trace.Text
	exported bool
	// shapeUnknown says that it is not known how many items there are, or whether the variable is set at all.
	shapeUnknown bool
}

func scalar(value trace.Text) variable { return variable{items: []trace.Text{value}} }

// anyValue returns a variable of which nothing is known.
func anyValue() variable { return variable{items: []trace.Text{unknown}, shapeUnknown: true} }

// arrayOf returns an array with one item for each argument.
func arrayOf(args []trace.Arg) variable {
	if isWordCountUnknown(args) {
		return anyValue()
	}
	return variable{items: textsOf(args)}
}

func (v variable) isSet() bool { return len(v.items) > 0 }

// first returns what $name gives: the value, or the first item of an array.
func (v variable) first() trace.Text {
	if !v.isSet() {
		return trace.Text{}
	}
	return v.items[0]
}

// item returns one item of an array. The first has the index 0.
func (v variable) item(index int) variable {
	if index >= len(v.items) {
		return variable{}
	}
	return scalar(v.items[index])
}

func (v variable) equal(other variable) bool {
	return slices.EqualFunc(v.items, other.items, func(a, b trace.Text) bool { return a.String() == b.String() })
}

// either returns a variable that stands for both v and other.
func (v variable) either(other variable) variable {
	v.exported = v.exported || other.exported
	v.shapeUnknown = v.shapeUnknown || other.shapeUnknown
	if v.equal(other) {
		return v
	}
	if len(v.items) != 1 || len(other.items) != 1 {
		return v.forgotten()
	}
	v.items = []trace.Text{trace.Either(v.items[0], other.items[0])}
	return v
}

// forgotten returns the variable with an unknown value. It stays exported if it was.
func (v variable) forgotten() variable {
	result := anyValue()
	result.exported = v.exported
	return result
}

// variables holds the variables of one shell.
type variables struct {
	byName map[string]variable
	// exportAll is the option set -a.
	exportAll bool
	// incomplete says that code which replay cannot read may have set more variables.
	incomplete bool
}

func (vars *variables) set(name string, value variable) {
	value.exported = value.exported || vars.byName[name].exported || vars.exportAll
	vars.byName[name] = value
}

// environment returns the exported variables.
func (vars *variables) environment() map[string]trace.Text {
	env := map[string]trace.Text{}
	for name, value := range vars.byName {
		if value.exported && value.isSet() {
			env[name] = value.first()
		}
	}
	return env
}

// keepOnlyExported leaves the variables as a new shell inherits them.
func (vars *variables) keepOnlyExported() {
	maps.DeleteFunc(vars.byName, func(_ string, value variable) bool { return !value.exported })
	vars.exportAll = false
}

// forgetAll makes every variable unknown, also those that are not set.
func (vars *variables) forgetAll() {
	vars.incomplete = true
	for name, value := range vars.byName {
		vars.byName[name] = value.forgotten()
	}
}

// forgetChanges makes unknown each variable that has changed, and says whether any of those was known before.
func (vars *variables) forgetChanges(before variables) (forgotAny bool) {
	for name, value := range vars.byName {
		if old := before.byName[name]; !value.equal(old) {
			forgotAny = forgotAny || !old.equal(anyValue())
			vars.byName[name] = value.forgotten()
		}
	}
	return forgotAny
}

func (vars *variables) changedSince(before variables) bool {
	for name, value := range vars.byName {
		if !value.equal(before.byName[name]) {
			return true
		}
	}
	return false
}

// merge makes vars stand for the variables of another path too.
func (vars *variables) merge(other variables) {
	for name, value := range vars.byName {
		vars.byName[name] = value.either(other.byName[name])
	}
	for name, value := range other.byName {
		if _, isInBoth := vars.byName[name]; !isInBoth {
			vars.byName[name] = value.either(variable{})
		}
	}
	vars.incomplete = vars.incomplete || other.incomplete
}

// savedVariables holds the values to bring back after a function or a command. nil is for a variable that was not set.
type savedVariables map[string]*variable

// save adds a variable's value to saved, and says whether it did. It keeps a value that was saved earlier.
func (vars *variables) save(name string, saved savedVariables) bool {
	if _, isSaved := saved[name]; isSaved {
		return false
	}
	saved[name] = nil
	if value, exists := vars.byName[name]; exists {
		saved[name] = &value
	}
	return true
}

func (vars *variables) restore(saved savedVariables) {
	for name, value := range saved {
		if value == nil {
			delete(vars.byName, name)
		} else {
			vars.byName[name] = *value
		}
	}
}
