package powershell

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/boot/trace"
)

func (r *runner) unary(n *unaryExpr) value {
	v := r.eval(n.operand)
	switch n.op {
	case "!", "not":
		return boolean(v.truth().Not())
	case ",":
		return array([]value{v})
	case "-":
		return r.arithmetic(integer(0), "-", v)
	case "join":
		return str(r.joined(v, ""))
	case "++", "--":
		r.store(n.operand, r.arithmetic(r.current(n.operand), n.op[:1], integer(1)))
	}
	return unknown
}

func (r *runner) binary(n *binaryExpr) value {
	left := r.eval(n.left)
	if n.op == "and" || n.op == "or" {
		right := trace.Maybe
		evaluate := func() { right = r.eval(n.right).truth() }
		if n.op == "and" {
			r.Branch(left.truth(), evaluate, func() {})
			return boolean(left.truth().And(right))
		}
		r.Branch(left.truth(), func() {}, evaluate)
		return boolean(left.truth().Or(right))
	}
	right := r.eval(n.right)
	switch n.op {
	case "+", "-", "*", "/", "%":
		return r.arithmetic(left, n.op, right)
	case "..":
		return span(left, right)
	case "f":
		return r.format(left, right.unrolled())
	case "join":
		return str(r.joined(left, r.text(right).String()))
	case "eq", "ne":
		return boolean(negatedIf(n.op == "ne", equal(left, right)))
	case "contains", "notcontains":
		return boolean(negatedIf(n.op != "contains", contains(left, right)))
	case "in", "notin":
		return boolean(negatedIf(n.op != "in", contains(right, left)))
	case "lt", "le", "gt", "ge":
		if left.kind == intKind && right.kind == intKind {
			return boolean(trace.Is(left.n == right.n && n.op[1] == 'e' || left.n != right.n && (left.n < right.n) == (n.op[0] == 'l')))
		}
	case "like", "notlike", "replace", "split":
		return r.textOperator(left, n.op, right)
	}
	return unknown
}

func negatedIf(negated bool, t trace.Truth) trace.Truth {
	if negated {
		return t.Not()
	}
	return t
}

func span(from, to value) value {
	if from.kind != intKind || to.kind != intKind || to.n < from.n || to.n > trace.MaxRounds || from.n < 0 {
		return unknown
	}
	var items []value
	for n := from.n; n <= to.n; n++ {
		items = append(items, integer(n))
	}
	return array(items)
}

func (r *runner) arithmetic(left value, op string, right value) value {
	const exact = 1 << 31
	switch {
	case left.kind == null && op == "+":
		return right
	case left.kind == stringKind && op == "+":
		return str(r.Record.Concat(left.text, r.text(right)))
	case left.kind == arrayKind && op == "+" && r.Record.Afford((len(left.items)+len(right.items))<<7):
		return array(slices.Concat(left.items, right.unrolled()))
	case left.kind == hashKind && right.kind == hashKind && op == "+":
		left.table = &hashExpr{}
		for i, key := range right.keys {
			left = left.with(key, right.items[i])
		}
		return left
	case left.kind != intKind || right.kind != intKind || max(left.n, -left.n, right.n, -right.n) > exact:
	case op == "+":
		return integer(left.n + right.n)
	case op == "-":
		return integer(left.n - right.n)
	case op == "*":
		return integer(left.n * right.n)
	}
	return unknown
}

func equal(left, right value) trace.Truth {
	switch {
	case !left.known() || !right.known():
		return trace.Maybe
	case left.kind == null || right.kind == null:
		return trace.Is(left.kind == right.kind)
	case left.kind == boolKind:
		return trace.Is(left.truth() == right.truth())
	case left.kind == stringKind || left.kind == right.kind:
		return trace.Is(strings.EqualFold(left.text.String(), right.text.String()))
	}
	return trace.Maybe
}

func contains(list, item value) trace.Truth {
	found := trace.No
	for _, candidate := range list.unrolled() {
		found = found.Or(equal(candidate, item))
	}
	return found
}

// plainPattern matches a regular expression that stands only for itself.
var plainPattern = regexp.MustCompile(`^[\w ,;:=/@-]+$`)

func (r *runner) textOperator(left value, op string, right value) value {
	args := right.unrolled()
	if left.kind != stringKind || !left.known() || len(args) == 0 || slices.ContainsFunc(args, func(v value) bool { return !v.known() }) {
		return unknown
	}
	pattern := args[0].text.String()
	r.Record.Spend(2 + len(pattern)>>3)
	if strings.HasSuffix(op, "like") {
		expr := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))
		re, err := regexp.Compile("^(?is:" + expr + ")$")
		if err != nil || strings.ContainsAny(pattern, "[`") || len(args) > 1 {
			return unknown
		}
		return boolean(negatedIf(op != "like", trace.Is(re.MatchString(left.text.String()))))
	}
	// Both operators ignore case, so they are followed only where case makes no difference.
	subject := left.text.String()
	if !plainPattern.MatchString(pattern) || strings.Count(strings.ToLower(subject), strings.ToLower(pattern)) != strings.Count(subject, pattern) {
		return unknown
	}
	switch {
	case op == "split" && len(args) == 1:
		return stringArray(left.text.Split(pattern))
	case op == "replace" && len(args) == 1:
		return str(left.text.Replace(pattern, ""))
	case op == "replace" && !strings.Contains(args[1].text.String(), "$"):
		return str(r.Record.Join(left.text.Split(pattern), args[1].text.String()))
	}
	return unknown
}

func stringArray(texts []trace.Text) value {
	items := make([]value, len(texts))
	for i, text := range texts {
		items[i] = str(text)
	}
	return array(items)
}

var formatItem = regexp.MustCompile(`\{\{|\}\}|\{[^{}]*\}`)

func (r *runner) format(template value, args []value) value {
	if template.kind != stringKind {
		return unknown
	}
	return str(r.Record.Concat(template.text.ReplaceEach(formatItem, func(item trace.Text) trace.Text {
		n, err := strconv.Atoi(strings.Trim(item.String(), "{}"))
		switch {
		case item.String() == "{{" || item.String() == "}}":
			return item.From(1)
		case err != nil || n < 0 || n >= len(args) || args[n].kind == arrayKind:
			return item.Unknown()
		}
		return args[n].text
	})...))
}

func (r *runner) member(n *memberExpr) value {
	name := r.eval(n.name)
	args := r.evalAll(n.args)
	method := strings.ToLower(name.text.String())
	if class, static := n.target.(*typeExpr); static {
		return r.static(class.name+"::"+method, args)
	}
	target := r.eval(n.target)
	switch {
	case !n.called && target.kind == hashKind && target.find(method) >= 0:
		return index(target, name)
	case !n.called && target.kind == arrayKind && target.counted() && (method == "count" || method == "length"):
		return integer(len(target.items))
	case !n.called:
		return unknown
	case target.kind == stringKind:
		return r.stringMethod(target.text, method, args)
	case target.kind == hashKind && method == "add" && len(args) == 2:
		r.storeEntry(n.target, args[0], args[1])
		return array(nil)
	case target.kind == hashKind && method == "containskey" && len(args) == 1 && args[0].known():
		return boolean(trace.Is(target.find(args[0].text.String()) >= 0))
	case target.kind == hashKind && method != "getenumerator":
		r.mutate(n.target, target, unknown)
	case strings.HasPrefix(method, "invoke"):
		r.unseen(r.span(n))
	}
	r.perhapsRun(args)
	r.mayThrow()
	return unknown
}

func (r *runner) stringMethod(text trace.Text, method string, args []value) value {
	var first string
	if len(args) > 0 {
		first = args[0].text.String()
	}
	switch {
	case method == "tostring" || method == "trim" && len(args) == 0 && !text.Known():
		return str(text)
	case !text.Known() || !trace.Known(first):
	case method == "trim" && len(args) == 0:
		return str(text.TrimSpace())
	case method == "trimend" && len(args) == 1 && first != "":
		return str(text.TrimRight(first))
	case method == "tolower":
		return str(text.Respell(strings.ToLower(text.String())))
	case method == "toupper":
		return str(text.Respell(strings.ToUpper(text.String())))
	case method == "replace" && len(args) == 2 && first != "":
		return str(r.Record.Join(text.Split(first), r.text(args[1]).String()))
	case method == "split" && len(args) == 1 && len(first) == 1:
		return stringArray(text.Split(first))
	}
	return unknown
}

func (r *runner) static(method string, args []value) value {
	switch {
	case method == "environment::setenvironmentvariable" && len(args) >= 2:
		prefix := "env:"
		if len(args) > 2 && !strings.EqualFold(args[2].text.String(), "process") {
			prefix = MachineScope
		}
		r.set(prefix+args[0].text.String(), str(r.text(args[1])))
		return array(nil)
	case method == "string::isnullorempty" && len(args) == 1:
		return boolean(str(r.text(args[0])).truth().Not())
	case method == "string::join" && len(args) == 2:
		return str(r.joined(args[1], args[0].text.String()))
	case method == "string::format" && len(args) > 1:
		return r.format(args[0], args[1:])
	case method == "io.path::combine":
		return str(r.joined(array(args), `\`))
	case method == "io.file::writealltext" && len(args) >= 2:
		r.write(args[0], args[1], false)
	}
	r.mayThrow()
	return unknown
}
