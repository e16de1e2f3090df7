package tfsource

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/source"
)

// HCL evaluates the expressions. This file changes three things in that: a string is known although
// some of its parts are not, it keeps the places of its parts, and every value is paid for.

// reference is the first names of one, as [local name] or [data aws_ami name].
type reference []string

// names gives the values that expressions refer to.
type names func(reference) cty.Value

// evaluate gives an unknown value for whatever goes wrong.
func (r *reading) evaluate(expression hclsyntax.Expression, lookUp names) cty.Value {
	if r.depth >= maxDepth || r.budget < 0 {
		return cty.DynamicVal
	}
	r.budget -= expressionCost
	r.depth++
	defer func() { r.depth-- }()
	references := r.prepare(expression)
	root := &scope{}
	for _, each := range references {
		value := cty.DynamicVal
		if lookUp != nil {
			value = lookUp(each)
		}
		root.put(each, value)
	}
	context := &hcl.EvalContext{Variables: root.fields(), Functions: r.functions}
	value, _ := (&metered{expression, r, false}).Value(context)
	return value
}

// scope gathers the values of references into objects.
type scope struct {
	value cty.Value
	inner map[string]*scope
}

func (s *scope) put(path reference, value cty.Value) {
	if value == cty.NilVal {
		path = path[:len(path)-1] // what would hold it is there, and lacks it
	}
	for _, name := range path {
		if s.inner == nil {
			s.inner = map[string]*scope{}
		}
		if s.inner[name] == nil {
			s.inner[name] = &scope{}
		}
		s = s.inner[name]
	}
	if value != cty.NilVal {
		s.value = value
	}
}

func (s *scope) fields() map[string]cty.Value {
	fields := map[string]cty.Value{}
	for name, inner := range s.inner {
		if fields[name] = inner.value; inner.value == cty.NilVal {
			fields[name] = cty.ObjectVal(inner.fields())
		}
	}
	return fields
}

// prepare returns what an expression refers to, and changes its nodes, once.
func (r *reading) prepare(expression hclsyntax.Expression) []reference {
	if references, done := r.prepared[expression]; done {
		return references
	}
	var references []reference
	for _, traversal := range expression.Variables() {
		path := reference{traversal.RootName()}
		length := 2
		if path[0] == "data" {
			length = 3
		}
		for _, step := range traversal[1:min(len(traversal), length)] {
			if attribute, is := step.(hcl.TraverseAttr); is {
				path = append(path, attribute.Name)
			} else {
				break
			}
		}
		references = append(references, path)
	}
	r.prepared[expression] = references
	var nodes []hclsyntax.Node
	_ = hclsyntax.VisitAll(expression, func(node hclsyntax.Node) hcl.Diagnostics { // this gives no problem
		nodes = append(nodes, node)
		return nil
	})
	for _, node := range nodes {
		r.instrument(node)
	}
	return references
}

func (r *reading) instrument(node hclsyntax.Node) {
	meter := func(isCompared bool, expressions ...*hclsyntax.Expression) {
		for _, expression := range expressions {
			if *expression != nil {
				*expression = &metered{*expression, r, isCompared}
			}
		}
	}
	switch e := node.(type) {
	case *hclsyntax.TemplateExpr:
		e.Parts = []hclsyntax.Expression{&template{&hclsyntax.TemplateExpr{Parts: e.Parts, SrcRange: e.SrcRange}, r}}
	case *hclsyntax.BinaryOpExpr:
		meter(true, &e.LHS, &e.RHS)
	case *hclsyntax.IndexExpr:
		meter(true, &e.Key)
	case *hclsyntax.ConditionalExpr:
		meter(true, &e.Condition)
		e.TrueResult = &branch{metered{e.TrueResult, r, false}, e.Condition, "false"}
		e.FalseResult = &branch{metered{e.FalseResult, r, false}, e.Condition, "true"}
	case *hclsyntax.ForExpr:
		meter(false, &e.CollExpr, &e.KeyExpr, &e.ValExpr)
		meter(true, &e.CondExpr)
	case *hclsyntax.TupleConsExpr:
		for i := range e.Exprs {
			meter(false, &e.Exprs[i])
		}
	case *hclsyntax.ObjectConsExpr:
		for i := range e.Items {
			e.Items[i].ValueExpr = &placed{metered{e.Items[i].ValueExpr, r, false}}
		}
	case *hclsyntax.FunctionCallExpr:
		if _, isKnown := r.functions[e.Name]; !isKnown {
			e.Name = unknownFunction
		}
		// These two act on the errors of their arguments.
		for i := 0; i < len(e.Args) && e.Name != "try" && e.Name != "can"; i++ {
			meter(false, &e.Args[i])
		}
	}
}

// metered pays for its value, and makes one that is in error unknown, so that it spoils no other.
type metered struct {
	hclsyntax.Expression
	r *reading
	// isCompared says that a string is of no use unless all of it is known.
	isCompared bool
}

func (m *metered) Value(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if m.r.budget < 0 {
		return cty.DynamicVal, nil
	}
	value, problems := m.Expression.Value(context)
	switch {
	case !m.r.affords(value), problems.HasErrors():
		return cty.DynamicVal, problems
	case m.isCompared && isOpen(value):
		return cty.DynamicVal, nil
	case m.isCompared:
		value, _ = value.UnmarkDeep()
	}
	return value, nil
}

// affords takes a value's size from the budget.
func (r *reading) affords(value cty.Value) bool {
	const mostBits = 256 // a larger number takes too long to write out
	value, marks := value.Unmark()
	r.budget -= valueCost + 8*len(marks)
	switch {
	case r.budget < 0, !value.IsKnown(), value.IsNull():
	case value.Type() == cty.String:
		r.budget -= len(value.AsString())
	case value.Type() == cty.Number:
		bits := value.AsBigFloat().MantExp(nil)
		return max(bits, -bits) <= mostBits
	case value.CanIterateElements():
		for _, element := range value.Elements() {
			if !r.affords(element) {
				return false
			}
		}
	}
	return r.budget >= 0
}

// branch is a result of a condition. The one that is not taken is null, so the two need not be of one type,
// which variables here are not converted to.
type branch struct {
	metered
	condition hclsyntax.Expression
	skippedIf string
}

func (b *branch) Value(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if holds, _ := b.condition.Value(context); stringOf(holds) == b.skippedIf {
		return null, nil
	}
	return b.metered.Value(context)
}

// placed marks the value of an object's entry with its line.
type placed struct{ metered }

func (p *placed) Value(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	value, _ := p.metered.Value(context)
	return value.Mark(p.r.lineOf(p.Range())), nil
}

// line is a line of a file's own text.
type line struct {
	file   *source.File
	number int
}

func (r *reading) lineOf(at hcl.Range) line { return line{r.files[at.Filename], at.Start.Line} }

func (l line) computed(text string) source.Text {
	if l.file == nil {
		return source.Added(text)
	}
	return l.file.Computed(text, l.number)
}

func (l line) place() evidence.Place { return l.file.Place(l.number) }
