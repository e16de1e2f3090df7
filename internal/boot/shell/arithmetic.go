package shell

import (
	"regexp"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
)

// This file evaluates the shell's arithmetic. A number is not known if it depends on a value that only the node has.

// calculator evaluates integer arithmetic, as in $((...)).
type calculator struct{ *runner }

func (r *runner) calculate() calculator { return calculator{r} }

// isNonZero evaluates a whole expression, such as that of ((...)) or an argument of let.
func (c calculator) isNonZero(expr syntax.ArithmExpr) trace.Truth {
	// If all of it has been masked as a possible secret, it may assign to any variable.
	if word, isWord := expr.(*syntax.Word); isWord && !c.source.text(word).Known() {
		c.State.vars.forgetAll()
	}
	if number, isKnown := c.value(expr); isKnown {
		return trace.Is(number != 0)
	}
	return trace.Maybe
}

// value evaluates an expression, and makes its assignments.
func (c calculator) value(expr syntax.ArithmExpr) (number int, isKnown bool) {
	switch expr := expr.(type) {
	case nil:
		return 0, true
	case *syntax.ParenArithm:
		return c.value(expr.X)
	case *syntax.Word:
		return c.operand(expr)
	case *syntax.UnaryArithm:
		return c.unary(expr)
	case *syntax.BinaryArithm:
		return c.binary(expr)
	}
	return 0, false
}

// nameInExpression matches each variable's name in "total += size".
var nameInExpression = regexp.MustCompile(`[A-Za-z_]\w*`)

// operand evaluates a number or the name of a variable.
func (c calculator) operand(word *syntax.Word) (number int, isKnown bool) {
	text := c.expand().word(word).String()
	if syntax.ValidName(text) && trace.Known(text) {
		text = c.State.lookup(text).first().String() // of an array, the first item
	}
	// In let "count += 1" or let "i++", the whole expression is one word. It is not evaluated, so it may change any
	// variable that it names.
	if lex.Contains(text, "=", "++", "--") {
		for _, name := range nameInExpression.FindAllString(text, -1) {
			c.State.vars.set(name, anyValue())
		}
	}
	if text == "" {
		return 0, true
	}
	return parseInteger(text)
}

func (c calculator) unary(expr *syntax.UnaryArithm) (number int, isKnown bool) {
	operand, isKnown := c.value(expr.X)
	switch expr.Op {
	case syntax.Not:
		return oneIf(operand == 0), isKnown
	case syntax.Plus:
		return operand, isKnown
	case syntax.Minus:
		return -operand, isKnown
	case syntax.Inc, syntax.Dec:
		changed := operand + 1
		if expr.Op == syntax.Dec {
			changed = operand - 1
		}
		c.store(expr.X, changed, isKnown)
		if expr.Post {
			return operand, isKnown
		}
		return changed, isKnown
	}
	return 0, false
}

func (c calculator) binary(expr *syntax.BinaryArithm) (number int, isKnown bool) {
	operator := expr.Op.String()
	left, isLeftKnown := c.value(expr.X)
	if operator == "&&" || operator == "||" || operator == "?" {
		// Replay does not follow these, but the right side may assign to a variable.
		c.If(trace.Maybe, func() { c.value(expr.Y) })
		return 0, false
	}
	right, isRightKnown := c.value(expr.Y)
	if operator == "=" {
		c.store(expr.X, right, isRightKnown)
		return right, isRightKnown
	}
	isComparison := operator == "==" || operator == "!=" || operator == "<=" || operator == ">="
	isAssignment := strings.HasSuffix(operator, "=") && !isComparison // such as +=
	if isAssignment {
		operator = strings.TrimSuffix(operator, "=")
	}
	number, isKnown = applyOperator(left, operator, right)
	isKnown = isKnown && isLeftKnown && isRightKnown
	if isAssignment {
		c.store(expr.X, number, isKnown)
	}
	return number, isKnown
}

// store assigns a number to the variable that target names.
func (c calculator) store(target syntax.ArithmExpr, number int, isKnown bool) {
	word, isWord := target.(*syntax.Word)
	if !isWord {
		return
	}
	if word.Lit() == "" {
		// The target is an item of an array, as in list[0], or its name comes from another variable.
		c.State.vars.forgetAll()
		return
	}
	value := unknown
	if isKnown {
		value = c.source.text(word).Derive(strconv.Itoa(number)) // a finding then cites the assignment
	}
	c.State.vars.set(word.Lit(), scalar(value))
}

// parseInteger reads a decimal number. It refuses a leading zero, which makes a number octal.
func parseInteger(text string) (number int, ok bool) {
	number, err := strconv.Atoi(text)
	return number, err == nil && strconv.Itoa(number) == text
}

// applyOperator computes a binary operation. The result is unknown for a rare operator, or a division by zero.
func applyOperator(left int, operator string, right int) (number int, isKnown bool) {
	if right == 0 && (operator == "/" || operator == "%") {
		return 0, false
	}
	switch operator {
	case "+":
		return left + right, true
	case "-":
		return left - right, true
	case "*":
		return left * right, true
	case "/":
		return left / right, true
	case "%":
		return left % right, true
	case "==":
		return oneIf(left == right), true
	case "!=":
		return oneIf(left != right), true
	case "<":
		return oneIf(left < right), true
	case "<=":
		return oneIf(left <= right), true
	case ">":
		return oneIf(left > right), true
	case ">=":
		return oneIf(left >= right), true
	}
	return 0, false
}

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}
