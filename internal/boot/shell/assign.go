package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

// This file sets variables: by NAME=value, and by export, local, declare and readonly.

// assignAll runs the assignments of a statement that has no command.
func (r *runner) assignAll(assigns []*syntax.Assign) {
	for _, assign := range assigns {
		if assign.Name != nil {
			r.assign(assign, r.expand().assignedValue(assign))
		}
	}
}

// assignForCommand runs the assignments before a command's name, which only that command sees. It returns the values
// to restore after the command.
func (r *runner) assignForCommand(assigns []*syntax.Assign) savedVariables {
	if len(assigns) == 0 {
		return nil
	}
	saved := savedVariables{}
	for _, assign := range assigns {
		if assign.Name == nil {
			continue
		}
		value := r.expand().assignedValue(assign)
		value.exported = true
		r.State.vars.save(assign.Name.Value, saved)
		r.assign(assign, value)
	}
	return saved
}

// assign stores a value that is already expanded. It follows =, += and arrays.
func (r *runner) assign(assign *syntax.Assign, value variable) {
	name := assign.Name.Value
	old := r.State.lookup(name)
	extendsArray := assign.Array != nil && assign.Append
	switch {
	// Replay does not follow name[2]=value, or an append to an array whose length is unknown.
	case assign.Index != nil || (extendsArray && old.shapeUnknown):
		value = anyValue()
	case extendsArray:
		// This is roughly the memory that one item takes.
		const bytesPerItem = 64
		value.items = slices.Concat(old.items, value.items)
		r.Record.CountValueSize(len(value.items) * bytesPerItem)
	case assign.Array == nil:
		// A single value replaces, or extends, only the first item of an array.
		if assign.Append {
			value.items = []trace.Text{r.Record.Concat(old.first(), value.first())}
		}
		if len(old.items) > 1 {
			value.items = append(value.items, old.items[1:]...)
		}
	}
	r.State.vars.set(name, value)
}

// assignedValue expands the right side of an assignment.
func (e expander) assignedValue(assign *syntax.Assign) variable {
	if assign.Array == nil {
		return scalar(e.word(assign.Value))
	}
	var array variable
	for _, element := range assign.Array.Elems {
		if element.Index != nil || element.Value == nil {
			return anyValue()
		}
		words, _ := e.arguments([]*syntax.Word{element.Value})
		if isWordCountUnknown(words) {
			return anyValue()
		}
		array.items = append(array.items, textsOf(words)...)
	}
	return array
}

// storageOptions are the options of declare that change how a value is stored: as a table, a number, a reference,
// in lower case or in upper case.
const storageOptions = "Ainlu"

// declare follows export, local, declare and readonly.
func (r *runner) declare(clause *syntax.DeclClause) {
	keyword := clause.Variant.Value
	// The shell expands all the values before it sets any.
	values := make([]variable, len(clause.Args))
	for i, assign := range clause.Args {
		values[i] = r.expand().assignedValue(assign)
	}
	letters := ""
	for i, assign := range clause.Args {
		if assign.Name == nil {
			letters += declareWord(&r.State.vars, keyword, values[i].first())
			continue
		}
		name := assign.Name.Value
		// letters holds the options so far, such as "-g-x".
		if isGlobal := keyword == "export" || keyword == "readonly" || strings.Contains(letters, "g"); !isGlobal {
			r.makeLocal(name)
		}
		if strings.ContainsAny(letters, storageOptions) {
			r.State.vars.set(name, anyValue())
		} else if hasValue := !assign.Naked; hasValue {
			r.assign(assign, values[i])
		}
		if keyword == "export" || strings.Contains(letters, "x") {
			value := r.State.lookup(name)
			value.exported = true
			r.State.vars.byName[name] = value
		}
	}
	r.State.status = 0
}

// declareWord follows an argument of export or declare that is not written as an assignment, though it may expand to
// one. If the word is an option, declareWord returns it.
func declareWord(vars *variables, keyword string, word trace.Text) (option string) {
	name, value, hasEquals := word.Cut("=")
	switch {
	case hasEquals && syntax.ValidName(name.String()) && name.Known():
		vars.set(name.String(), variable{items: []trace.Text{value}, exported: keyword == "export"})
	case strings.HasPrefix(word.String(), "-"):
		return word.String()
	case !word.Known():
		vars.forgetAll()
	}
	return ""
}

// makeLocal hides a variable until the current function returns. Outside a function, it does nothing.
func (r *runner) makeLocal(name string) {
	frame := r.enclosing(flow.Function, innermost)
	if frame == nil {
		return
	}
	if frame.Local.hiddenByLocals == nil {
		frame.Local.hiddenByLocals = savedVariables{}
	}
	vars := &r.State.vars
	old, exists := vars.byName[name]
	if isNewLocal := vars.save(name, frame.Local.hiddenByLocals); isNewLocal && exists {
		vars.byName[name] = variable{exported: old.exported}
	}
}
