package shell

import (
	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/trace"
)

// This file evaluates the shell's tests. The result is Yes, No, or Maybe if only the node can decide it.

// tester evaluates the conditions of [[ ... ]], [ ... ] and test.
type tester struct{ *runner }

func (r *runner) test() tester { return tester{r} }

// expression evaluates what is between [[ and ]].
func (t tester) expression(expr syntax.TestExpr) trace.Truth {
	switch expr := expr.(type) {
	case *syntax.Word:
		return t.expand().word(expr).HasContent()
	case *syntax.ParenTest:
		return t.expression(expr.X)
	case *syntax.UnaryTest:
		if expr.Op == syntax.TsNot {
			return t.expression(expr.X).Not()
		}
		if word, isWord := expr.X.(*syntax.Word); isWord {
			return t.unary(expr.Op.String(), t.expand().word(word))
		}
	case *syntax.BinaryTest:
		if expr.Op == syntax.AndTest || expr.Op == syntax.OrTest {
			return t.andOr(expr)
		}
		return t.comparison(expr)
	}
	return trace.Maybe
}

// andOr evaluates && or ||. The second side is evaluated only if the first does not decide the result.
func (t tester) andOr(expr *syntax.BinaryTest) trace.Truth {
	// The parser reads a && b || c as a && (b || c), and bash does not.
	inner, isBinary := expr.Y.(*syntax.BinaryTest)
	if isBinary && expr.Op == syntax.AndTest && inner.Op == syntax.OrTest {
		return trace.Maybe
	}
	first := t.expression(expr.X)
	second := trace.Maybe
	evaluateSecond := func() { second = t.expression(expr.Y) }
	if expr.Op == syntax.AndTest {
		t.If(first, evaluateSecond)
		return first.And(second)
	}
	t.Unless(first, evaluateSecond)
	return first.Or(second)
}

func (t tester) comparison(expr *syntax.BinaryTest) trace.Truth {
	leftWord, isLeftWord := expr.X.(*syntax.Word)
	rightWord, isRightWord := expr.Y.(*syntax.Word)
	if !isLeftWord || !isRightWord {
		return trace.Maybe
	}
	left := t.expand().word(leftWord)
	switch expr.Op {
	case syntax.TsMatch, syntax.TsMatchShort:
		return t.expand().matches(left, rightWord)
	case syntax.TsNoMatch:
		return t.expand().matches(left, rightWord).Not()
	}
	return compare(left, expr.Op.String(), t.expand().word(rightWord))
}

// arguments evaluates the arguments of test or [. Their number decides how they are read.
func (t tester) arguments(args []trace.Arg) trace.Truth {
	switch {
	case isWordCountUnknown(args):
		return trace.Maybe
	case len(args) == 0:
		return trace.No
	case len(args) == 1:
		return args[0].HasContent()
	case args[0].String() == "!" && len(args) <= 4:
		return t.arguments(args[1:]).Not()
	case len(args) == 2:
		return t.unary(args[0].String(), args[1].Text)
	case len(args) == 3:
		return compare(args[0].Text, args[1].String(), args[2].Text)
	}
	return trace.Maybe
}

// unary evaluates a test such as -n TEXT or -f FILE. The only file that is known to exist is bootstrap.sh.
func (t tester) unary(operator string, operand trace.Text) trace.Truth {
	switch operator {
	case "-n":
		return operand.HasContent()
	case "-z":
		return operand.HasContent().Not()
	case "-e", "-f", "-x", "-r", "-s":
		if t.HasBootstrap && operand.String() == BootstrapPath {
			return trace.Yes
		}
	}
	return trace.Maybe
}

// arithmeticOperator holds the arithmetic operator for each test that compares numbers.
var arithmeticOperator = map[string]string{"-eq": "==", "-ne": "!=", "-lt": "<", "-le": "<=", "-gt": ">", "-ge": ">="}

// compare evaluates a test such as A = B or A -lt B.
func compare(left trace.Text, operator string, right trace.Text) trace.Truth {
	if !left.Known() || !right.Known() {
		return trace.Maybe
	}
	switch operator {
	case "=", "==":
		return trace.Is(left.String() == right.String())
	case "!=":
		return trace.Is(left.String() != right.String())
	}
	leftNumber, isLeftNumber := parseInteger(left.String())
	rightNumber, isRightNumber := parseInteger(right.String())
	// An operator that is not in the table gives "", for which the result is not known.
	result, isKnown := applyOperator(leftNumber, arithmeticOperator[operator], rightNumber)
	if !isKnown || !isLeftNumber || !isRightNumber {
		return trace.Maybe
	}
	return trace.Is(result != 0)
}
