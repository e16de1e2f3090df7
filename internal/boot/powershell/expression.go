package powershell

import (
	"strings"

	"eksjoin-doctor/internal/boot/trace"
)

// This file evaluates expressions. A value that only the node can know, or that replay does not work out, is the value
// unknown. The zero value{} is $null.

// evaluator evaluates the expressions that need variables or may run commands. What needs only values is in
// operator.go.
type evaluator struct{ *runner }

// eval returns the value of an expression, or the output of a statement. For a nil node, it returns $null.
func (r *runner) eval(n node) value {
	if n == nil {
		return value{}
	}
	if !r.takeStep() {
		return unknown
	}
	r.depth++
	result := evaluator{r}.valueOf(n)
	r.depth--
	return result
}

func (e evaluator) valueOf(n node) value {
	switch n := n.(type) {
	case *literal:
		return stringOf(e.source.text(n).WithBytes(n.value))
	case *stringExpr:
		return e.expandString(n)
	case *numberExpr:
		return parseInt(e.source.text(n))
	case *variableExpr:
		return e.variable(n)
	case *groupExpr:
		return e.group(n)
	case *arrayExpr:
		return array(e.evalAll(n.items))
	case *hashExpr:
		return e.hashTable(n)
	case *blockExpr:
		return value{kind: blockKind, block: n, source: new(e.source), text: unknown.text}
	case *typeExpr:
		return unknown
	case *castExpr:
		if variable, isVariable := n.operand.(*variableExpr); isVariable && n.name == "ref" {
			e.State.vars.forget(variable.name) // a method may fill it
		}
		return e.operators.cast(n.name, e.eval(n.operand))
	case *unaryExpr:
		return e.unary(n)
	case *binaryExpr:
		return e.binary(n)
	case *memberExpr:
		return e.member(n)
	case *indexExpr:
		return index(e.eval(n.target), e.eval(n.index))
	case *assignment:
		return e.assign(n)
	case *pipeline:
		_, startsWithCommand := n.elements[0].(*command)
		if isOneExpression := len(n.elements) == 1 && !startsWithCommand && n.file == nil; isOneExpression {
			return e.eval(n.elements[0])
		}
	}
	return fromOutput(e.capture(func() { e.runStatement(n) }))
}

func (e evaluator) evalAll(nodes []node) []value {
	values := make([]value, len(nodes))
	for i, n := range nodes {
		values[i] = e.eval(n)
	}
	return values
}

// expandString returns a string or a bare word, with its variables and subexpressions replaced.
func (e evaluator) expandString(expr *stringExpr) value {
	if expr.singleQuoted {
		e.Record.SingleQuoted = append(e.Record.SingleQuoted, e.source.span(expr))
	}
	if expr.unquoted {
		if asNumber := parseInt(e.source.text(expr)); asNumber.kind == intKind && asNumber.number >= 0 {
			return asNumber
		}
		if expr.parts == nil {
			return stringOf(e.source.text(expr))
		}
	}
	const usualParts = 4 // a slice of a constant size needs no allocation
	texts := make([]trace.Text, 0, usualParts)
	for _, part := range expr.parts {
		text := e.operators.toText(e.eval(part))
		if text.String() == trace.UnknownMarker {
			text = e.source.text(part).AsUnknown() // the same text, with a place in the user data
		}
		texts = append(texts, text)
	}
	return stringOf(e.Record.Concat(texts...))
}

// variable returns the value of $name. For one that is certainly not set, it returns a $null that remembers the name,
// so that a report can point at it.
func (e evaluator) variable(expr *variableExpr) value {
	_, key := e.State.vars.locate(expr.name)
	switch key {
	case "null":
		return value{}
	case "true", "false":
		return boolOf(trace.Is(key == "true"))
	}
	if found, isSet := e.State.vars.lookup(expr.name); isSet {
		return found
	}
	if name, isInEnvironment := strings.CutPrefix(key, envPrefix); isInEnvironment && StandardVariable(name) != "" {
		return stringOf(e.source.text(expr).Derive(StandardVariable(name)))
	}
	// $env:NAME may be set on the node. ${AWS::Region} is a template's placeholder.
	isOutsideScript := strings.Contains(key, ":") && !strings.Contains(key, "::")
	if e.State.vars.incomplete || automaticVariables[key] || isOutsideScript {
		return unknown
	}
	unset := trace.UnsetVariable{Name: expr.name, At: e.source.span(expr), Braced: expr.braced}
	return value{kind: nullKind, text: trace.Unset(unset)}
}

// group evaluates (...), $(...) or @(...).
func (e evaluator) group(expr *groupExpr) value {
	if expr.opener == '(' {
		return e.eval(expr.body[0])
	}
	// The statements inside must not change what is remembered of the statements around them.
	bootstrapBefore := e.bootstrapBefore
	bootstrapCall := e.bootstrapCall
	output := e.capture(func() { e.runList(expr.body) })
	e.bootstrapBefore = bootstrapBefore
	e.bootstrapCall = bootstrapCall
	if expr.opener == '@' {
		return array(output)
	}
	return fromOutput(output)
}

func (e evaluator) hashTable(expr *hashExpr) value {
	table := value{kind: hashKind, table: expr, text: unknown.text}
	for i, key := range expr.keys {
		item := e.eval(expr.values[i])
		// Each new entry copies the i entries before it.
		if table.kind == hashKind && e.Record.AllowWork(i/itemsPerStep) {
			table = table.withEntry(e.operators.toText(e.eval(key)), item)
		}
	}
	return table
}

func (e evaluator) unary(expr *unaryExpr) value {
	operand := e.eval(expr.operand)
	switch expr.op {
	case "!", "not":
		return boolOf(operand.truth().Not())
	case ",":
		return array([]value{operand})
	case "-":
		return e.operators.arithmetic(intOf(0), "-", operand)
	case "join":
		return stringOf(e.operators.join(operand, ""))
	case "++", "--":
		plusOrMinus := expr.op[:1]
		e.store(expr.operand, e.operators.arithmetic(e.valueBeforeUpdate(expr.operand), plusOrMinus, intOf(1)))
	}
	return unknown
}

// binary applies an operator. -and and -or evaluate their right side only if the left one does not decide the result.
func (e evaluator) binary(expr *binaryExpr) value {
	left := e.eval(expr.left)
	right := trace.Maybe
	evaluateRight := func() { right = e.eval(expr.right).truth() }
	switch expr.op {
	case "and":
		e.If(left.truth(), evaluateRight)
		return boolOf(left.truth().And(right))
	case "or":
		e.Unless(left.truth(), evaluateRight)
		return boolOf(left.truth().Or(right))
	}
	return e.operators.binary(left, expr.op, e.eval(expr.right))
}
