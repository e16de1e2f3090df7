package tfsource

// This file evaluates expressions. The HCL library does the work, but the nodes of each expression are first wrapped to
// change three things: a string stays known even if some of its parts are not, it keeps the places of its parts, and
// the size of every value is taken from a budget. The budget stops source that would expand without end. cty.DynamicVal
// is an unknown value.

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// reference is the start of a reference, up to the name of what it refers to: [local name] or [data aws_ami name].
type reference []string

// lookUpFunc returns the value of a reference.
type lookUpFunc func(reference) cty.Value

// evaluate returns the value of an expression. Any error gives an unknown value. If lookUp is nil, every reference is
// unknown.
func (s *session) evaluate(expression hclsyntax.Expression, lookUp lookUpFunc) cty.Value {
	if s.depth >= maxDepth || s.budget < 0 {
		return cty.DynamicVal
	}
	s.budget -= expressionCost
	s.depth++
	defer func() { s.depth-- }()
	references := s.prepare(expression)
	root := &variableTree{}
	for _, each := range references {
		value := cty.DynamicVal
		if lookUp != nil {
			value = lookUp(each)
		}
		root.put(each, value)
	}
	context := &hcl.EvalContext{Variables: root.fields(), Functions: s.functions}
	return s.meteredValue(expression, context)
}

// variableTree puts the values of references such as local.a and local.b together into the objects that HCL
// expects.
type variableTree struct {
	value cty.Value
	inner map[string]*variableTree
}

// put adds the value of a reference. cty.NilVal means that there is no such value.
func (s *variableTree) put(path reference, value cty.Value) {
	if value == cty.NilVal {
		path = path[:len(path)-1] // Only the object around it is added, so that using it is an error.
	}
	for _, name := range path {
		if s.inner == nil {
			s.inner = map[string]*variableTree{}
		}
		if s.inner[name] == nil {
			s.inner[name] = &variableTree{}
		}
		s = s.inner[name]
	}
	if value != cty.NilVal {
		s.value = value
	}
}

func (s *variableTree) fields() map[string]cty.Value {
	fields := map[string]cty.Value{}
	for name, inner := range s.inner {
		fields[name] = inner.value
		if inner.value == cty.NilVal {
			fields[name] = cty.ObjectVal(inner.fields())
		}
	}
	return fields
}

// prepare instruments an expression the first time that it is seen, and returns its references.
func (s *session) prepare(expression hclsyntax.Expression) []reference {
	if references, done := s.prepared[expression]; done {
		return references
	}
	var references []reference
	for _, traversal := range expression.Variables() {
		path := reference{traversal.RootName()}
		length := 2 // local.name
		if path[0] == "data" {
			length = 3 // data.aws_ami.name
		}
		for _, step := range traversal[1:min(len(traversal), length)] {
			attribute, ok := step.(hcl.TraverseAttr)
			if !ok {
				break
			}
			path = append(path, attribute.Name)
		}
		references = append(references, path)
	}
	s.prepared[expression] = references
	// The nodes are collected first, because instrument changes the tree. The visit cannot fail.
	var nodes []hclsyntax.Node
	_ = hclsyntax.VisitAll(expression, func(node hclsyntax.Node) hcl.Diagnostics {
		nodes = append(nodes, node)
		return nil
	})
	for _, node := range nodes {
		s.instrument(node)
	}
	return references
}

// instrument changes one node of an expression, so that its parts are evaluated by the wrappers in this file.
func (s *session) instrument(node hclsyntax.Node) {
	wrap := func(inner hclsyntax.Expression) metered { return metered{Expression: inner, session: s} }
	meter := func(expr *hclsyntax.Expression) {
		if *expr != nil {
			*expr = new(wrap(*expr))
		}
	}
	meterCompared := func(expr *hclsyntax.Expression) {
		if *expr != nil {
			*expr = &metered{Expression: *expr, session: s, isCompared: true}
		}
	}
	switch expr := node.(type) {
	case *hclsyntax.TemplateExpr:
		original := &hclsyntax.TemplateExpr{Parts: expr.Parts, SrcRange: expr.SrcRange}
		expr.Parts = []hclsyntax.Expression{&stringTemplate{TemplateExpr: original, session: s}}
	case *hclsyntax.BinaryOpExpr:
		meterCompared(&expr.LHS)
		meterCompared(&expr.RHS)
	case *hclsyntax.IndexExpr:
		meterCompared(&expr.Key)
	case *hclsyntax.ConditionalExpr:
		meterCompared(&expr.Condition)
		expr.TrueResult = &branch{metered: wrap(expr.TrueResult), condition: expr.Condition, skippedIf: "false"}
		expr.FalseResult = &branch{metered: wrap(expr.FalseResult), condition: expr.Condition, skippedIf: "true"}
	case *hclsyntax.ForExpr:
		meter(&expr.CollExpr)
		meter(&expr.KeyExpr)
		meter(&expr.ValExpr)
		meterCompared(&expr.CondExpr)
	case *hclsyntax.TupleConsExpr:
		for i := range expr.Exprs {
			meter(&expr.Exprs[i])
		}
	case *hclsyntax.ObjectConsExpr:
		for i := range expr.Items {
			expr.Items[i].ValueExpr = &objectEntry{wrap(expr.Items[i].ValueExpr)}
		}
	case *hclsyntax.FunctionCallExpr:
		if _, isKnown := s.functions[expr.Name]; !isKnown {
			expr.Name = unknownFunction
		}
		if expr.Name == "try" || expr.Name == "can" {
			return // These two must see the errors of their arguments.
		}
		for i := range expr.Args {
			meter(&expr.Args[i])
		}
	}
}

// meteredValue evaluates an expression, and takes its size from the budget. An error gives an unknown value.
func (s *session) meteredValue(expr hclsyntax.Expression, context *hcl.EvalContext) cty.Value {
	value, _ := (&metered{Expression: expr, session: s}).Value(context)
	return value
}

// metered wraps an expression. It takes the size of the value from the budget, and makes a value with an error
// unknown, so that the values around it stay known.
type metered struct {
	hclsyntax.Expression
	session *session
	// isCompared is true if the value is used as a key or in a comparison. A string that is partly unknown then
	// counts as unknown.
	isCompared bool
}

func (m *metered) Value(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if m.session.budget < 0 {
		return cty.DynamicVal, nil
	}
	value, problems := m.Expression.Value(context)
	switch {
	case !m.session.takeFromBudget(value), problems.HasErrors():
		return cty.DynamicVal, problems
	case m.isCompared && isPartlyUnknown(value):
		return cty.DynamicVal, nil
	case m.isCompared:
		value, _ = value.UnmarkDeep()
	}
	return value, nil
}

// takeFromBudget subtracts a value's size from the budget, and reports whether the budget was enough.
func (s *session) takeFromBudget(value cty.Value) bool {
	const mostBits = 256 // A larger number takes too long to write out.
	const markCost = 8
	value, marks := value.Unmark()
	s.budget -= valueCost + markCost*len(marks)
	switch {
	case s.budget < 0, !value.IsKnown(), value.IsNull():
		// There is nothing more to count.
	case value.Type() == cty.String:
		s.budget -= len(value.AsString())
	case value.Type() == cty.Number:
		bits := value.AsBigFloat().MantExp(nil)
		return max(bits, -bits) <= mostBits
	case value.CanIterateElements():
		for _, element := range value.Elements() {
			if !s.takeFromBudget(element) {
				return false
			}
		}
	}
	return s.budget >= 0
}

// branch wraps one result of a conditional expression. The one that is not taken becomes null. HCL would otherwise
// demand the same type of both, and this package does not convert variables to their declared types.
type branch struct {
	metered
	condition hclsyntax.Expression
	// skippedIf is the value of the condition for which this result is not taken: "true" or "false".
	skippedIf string
}

func (b *branch) Value(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	if holds, _ := b.condition.Value(context); stringOf(holds) == b.skippedIf {
		return null, nil
	}
	return b.metered.Value(context)
}

// objectEntry wraps the value of an object's entry, and marks it with its line.
type objectEntry struct{ metered }

func (p *objectEntry) Value(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	value, _ := p.metered.Value(context)
	return value.Mark(p.session.lineOf(p.Range())), nil
}
