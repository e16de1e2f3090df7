package shell

import (
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/trace"
)

// condition evaluates [[ ... ]].
func (r *runner) condition(expr syntax.TestExpr) trace.Truth {
	switch expr := expr.(type) {
	case *syntax.Word:
		return filled(r.word(expr))
	case *syntax.ParenTest:
		return r.condition(expr.X)
	case *syntax.UnaryTest:
		if expr.Op == syntax.TsNot {
			return r.condition(expr.X).Not()
		}
		if word, ok := expr.X.(*syntax.Word); ok {
			return r.unary(expr.Op.String(), r.word(word))
		}
	case *syntax.BinaryTest:
		return r.binaryCondition(expr)
	}
	return trace.Maybe
}

func (r *runner) binaryCondition(expr *syntax.BinaryTest) trace.Truth {
	if expr.Op == syntax.AndTest || expr.Op == syntax.OrTest {
		// The parser gives both operators one precedence, and bash does not.
		if inner, ok := expr.Y.(*syntax.BinaryTest); ok && expr.Op == syntax.AndTest && inner.Op == syntax.OrTest {
			return trace.Maybe
		}
		first := r.condition(expr.X)
		second := trace.Maybe
		if expr.Op == syntax.AndTest {
			r.Branch(first, func() { second = r.condition(expr.Y) }, func() {})
			return first.And(second)
		}
		r.Branch(first, func() {}, func() { second = r.condition(expr.Y) })
		return first.Or(second)
	}
	x, xOK := expr.X.(*syntax.Word)
	y, yOK := expr.Y.(*syntax.Word)
	switch {
	case !xOK || !yOK:
		return trace.Maybe
	case expr.Op == syntax.TsMatch || expr.Op == syntax.TsMatchShort:
		return r.matches(r.word(x), y)
	case expr.Op == syntax.TsNoMatch:
		return r.matches(r.word(x), y).Not()
	}
	return compare(r.word(x), expr.Op.String(), r.word(y))
}

// bracket evaluates the arguments of test and [.
func (r *runner) bracket(args []trace.Arg) trace.Truth {
	for _, arg := range args {
		if arg.Loose {
			return trace.Maybe
		}
	}
	switch {
	case len(args) == 0:
		return trace.No
	case len(args) == 1:
		return filled(args[0].Text)
	case len(args) == 3 && args[0].String() != "!":
		return compare(args[0].Text, args[1].String(), args[2].Text)
	case args[0].String() == "!" && len(args) <= 4:
		return r.bracket(args[1:]).Not()
	case len(args) == 2:
		return r.unary(args[0].String(), args[1].Text)
	}
	return trace.Maybe
}

func (r *runner) unary(op string, operand trace.Text) trace.Truth {
	switch op {
	case "-n":
		return filled(operand)
	case "-z":
		return filled(operand).Not()
	case "-e", "-f", "-x", "-r", "-s":
		if r.HasBootstrap && operand.String() == BootstrapPath {
			return trace.Yes
		}
	}
	return trace.Maybe
}

var numericTests = map[string]string{"-eq": "==", "-ne": "!=", "-lt": "<", "-le": "<=", "-gt": ">", "-ge": ">="}

func compare(x trace.Text, op string, y trace.Text) trace.Truth {
	if !x.Known() || !y.Known() {
		return trace.Maybe
	}
	switch op {
	case "=", "==":
		return trace.Is(x.String() == y.String())
	case "!=":
		return trace.Is(x.String() != y.String())
	}
	a, aKnown := integer(x.String())
	b, bKnown := integer(y.String())
	if n, known := calculate(a, numericTests[op], b); known && aKnown && bKnown {
		return trace.Is(n != 0)
	}
	return trace.Maybe
}

// integer reads a decimal number. A leading zero would make it octal.
func integer(s string) (int, bool) {
	n, err := strconv.Atoi(s)
	return n, err == nil && strconv.Itoa(n) == s
}

func (r *runner) nonZero(expr syntax.ArithmExpr) trace.Truth {
	if n, known := r.arithmetic(expr); known {
		return trace.Is(n != 0)
	}
	return trace.Maybe
}

func (r *runner) arithmetic(expr syntax.ArithmExpr) (int, bool) {
	switch expr := expr.(type) {
	case nil:
		return 0, true
	case *syntax.ParenArithm:
		return r.arithmetic(expr.X)
	case *syntax.Word:
		s := r.word(expr).String()
		if syntax.ValidName(s) && trace.Known(s) {
			s = r.lookup(s).first().String()
		}
		if name, _, assigns := strings.Cut(s, "="); assigns {
			r.State.set(strings.TrimRight(name, " +-*"), scalar(unknown))
		}
		if s == "" {
			return 0, true
		}
		return integer(s)
	case *syntax.UnaryArithm:
		n, known := r.arithmetic(expr.X)
		if expr.Op != syntax.Inc && expr.Op != syntax.Dec {
			if expr.Op == syntax.Not {
				return bit(n == 0), known
			}
			result, ok := calculate(0, expr.Op.String(), n)
			return result, ok && known
		}
		next, _ := calculate(n, expr.Op.String()[:1], 1)
		r.store(expr.X, next, known)
		if expr.Post {
			return n, known
		}
		return next, known
	case *syntax.BinaryArithm:
		return r.binaryArithmetic(expr)
	}
	return 0, false
}

func (r *runner) binaryArithmetic(expr *syntax.BinaryArithm) (int, bool) {
	op := expr.Op.String()
	x, xKnown := r.arithmetic(expr.X)
	if op == "&&" || op == "||" || op == "?" {
		r.Branch(trace.Maybe, func() { r.arithmetic(expr.Y) }, func() {})
		return 0, false
	}
	y, yKnown := r.arithmetic(expr.Y)
	n, known := calculate(x, op, y)
	if !known && strings.HasSuffix(op, "=") {
		if n, known = calculate(x, strings.TrimSuffix(op, "="), y); op == "=" {
			n = y
			known = true
			xKnown = true
		}
		r.store(expr.X, n, known && xKnown && yKnown)
	}
	return n, known && xKnown && yKnown
}

func (r *runner) store(target syntax.ArithmExpr, n int, known bool) {
	word, ok := target.(*syntax.Word)
	if !ok {
		return
	}
	value := unknown
	if known {
		value = r.written(word).Derive(strconv.Itoa(n))
	}
	r.State.set(word.Lit(), scalar(value))
}

func calculate(x int, op string, y int) (int, bool) {
	switch op {
	case "+":
		return x + y, true
	case "-":
		return x - y, true
	case "*":
		return x * y, true
	case "/", "%":
		if y == 0 {
			return 0, false
		}
		if op == "/" {
			return x / y, true
		}
		return x % y, true
	case "==", "!=":
		return bit((x == y) == (op == "==")), true
	case "<", ">=":
		return bit((x < y) == (op == "<")), true
	case ">", "<=":
		return bit((x > y) == (op == ">")), true
	}
	return 0, false
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
