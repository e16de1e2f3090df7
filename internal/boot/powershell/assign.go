package powershell

import "strings"

// This file follows assignments: to a variable, and to an entry of a hash table or another object.

// assign follows =, += and the like, and returns the new value.
func (e evaluator) assign(stmt *assignment) value {
	result := e.eval(stmt.value)
	if operator := strings.TrimSuffix(stmt.op, "="); operator != "" {
		result = e.operators.arithmetic(e.valueBeforeUpdate(stmt.target), operator, result)
	}
	e.store(stmt.target, result)
	return result
}

// valueBeforeUpdate returns the value that += or ++ starts from. For a variable of an outer scope, that is unknown:
// whether a function sees that value here depends on how PowerShell compiles the function.
func (e evaluator) valueBeforeUpdate(target node) value {
	old := e.eval(target)
	if variable, isVariable := target.(*variableExpr); isVariable && old.kind != nullKind {
		ownScope, key := e.State.vars.locate(variable.name)
		if _, isInOwnScope := ownScope[key]; !isInOwnScope {
			return unknown
		}
	}
	return old
}

// store puts a value into what is on the left side of an assignment.
func (e evaluator) store(target node, v value) {
	switch target := target.(type) {
	case *variableExpr:
		e.setVariable(target.name, v)
	case *castExpr: // [string]$name = ...
		if variable, isVariable := target.operand.(*variableExpr); isVariable {
			e.State.vars.setType(variable.name, target.name)
		}
		e.store(target.operand, v)
	case *arrayExpr: // $a, $b = ...
		for _, item := range target.items {
			e.store(item, unknown)
		}
	case *memberExpr:
		e.storeEntry(target.target, e.eval(target.name), v)
	case *indexExpr:
		e.storeEntry(target.target, e.eval(target.index), v)
	}
}

// storeEntry sets an entry of a hash table. The same change to any other object makes that object unknown.
func (e evaluator) storeEntry(container node, key, v value) {
	object := e.eval(container)
	changed := unknown
	if object.kind == hashKind {
		changed = object.withEntry(e.operators.toText(key), v)
	}
	e.changeObject(container, object, changed)
}

// changeObject replaces an object in every variable that refers to it. expr is the expression that gave the object.
// If it is inside another object, that one becomes unknown.
func (e evaluator) changeObject(expr node, old, changed value) {
	switch expr := expr.(type) {
	case *memberExpr:
		e.changeObject(expr.target, e.eval(expr.target), unknown)
	case *indexExpr:
		e.changeObject(expr.target, e.eval(expr.target), unknown)
	}
	e.Record.CountWork(len(old.items) / itemsPerStep)
	e.State.vars.replaceShared(old, changed)
}
