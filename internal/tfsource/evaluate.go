package tfsource

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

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
		path, length := reference{traversal.RootName()}, 2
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
		meter(false, &e.TrueResult, &e.FalseResult)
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

// template is a string with its interpolations.
type template struct {
	*hclsyntax.TemplateExpr
	r *reading
}

func (t *template) Value(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	var whole source.Text
	form := t.form()
	for _, part := range t.Parts {
		text := t.part(part, context, form)
		if t.r.budget -= text.Len() + valueCost*len(text); t.r.budget < 0 {
			return cty.DynamicVal, nil
		}
		whole = append(whole, text...)
	}
	if form.heredoc != nil {
		whole = whole.AsHeredoc(*form.heredoc)
	}
	return t.r.traced(trace{text: whole}), nil
}

// form is how a template is written.
type form struct {
	syntax  evidence.Syntax
	margin  int
	heredoc *evidence.Heredoc
}

func (t *template) form() form {
	at := t.SrcRange
	file := t.r.files[at.Filename]
	column := file.Offset(at.Start.Byte)
	switch written := file.Line(at.Start.Line); {
	case t.r.templates[at.Filename] != nil:
	case strings.HasPrefix(written[min(column, len(written)):], "<<"):
		f := form{syntax: evidence.HCLTemplate, heredoc: &evidence.Heredoc{
			Line: file.Place(at.Start.Line).Line, Column: column, LastLine: file.Place(at.End.Line).Line,
		}}
		if len(t.Parts) > 0 && t.Parts[0].Range().Start.Line > at.Start.Line {
			f.margin = file.Offset(t.Parts[0].Range().Start.Byte)
		}
		return f
	case at.Start.Line == at.End.Line || strings.HasPrefix(written[min(column, len(written)):], `"`):
		return form{syntax: evidence.HCLQuoted}
	}
	return form{syntax: evidence.HCLTemplate}
}

func (t *template) part(part hclsyntax.Expression, context *hcl.EvalContext, f form) source.Text {
	at := t.r.lineOf(part.Range())
	switch e := part.(type) {
	case *hclsyntax.LiteralValueExpr:
		if e.Val.Type() != cty.String || !e.Val.IsKnown() || at.file == nil {
			break
		}
		column := at.file.Offset(e.SrcRange.Start.Byte)
		if f.syntax == evidence.HCLQuoted {
			return at.file.Inline(e.Val.AsString(), at.number, column, f.syntax)
		}
		return at.file.Block(e.Val.AsString(), at.number, column, f.syntax, f.margin)
	case *hclsyntax.TemplateJoinExpr:
		rounds, _ := (&metered{e.Tuple, t.r, false}).Value(context)
		return t.r.joined(rounds, nil, at)
	}
	value, _ := (&metered{part, t.r, false}).Value(context)
	found := traceOf(value, at)
	switch written := at.file.Line(at.number); {
	case found.layers > 0:
		return at.computed(found.value)
	case value.IsNull():
		return at.computed(evidence.Mask)
	case found.isEmptyDefault && !isAlone(written):
		// It stands for what the user will give.
		return at.computed(evidence.Mask)
	}
	return found.text.OrAt(at.computed)
}

// isAlone says whether a line holds one interpolation and no more.
func isAlone(written string) bool {
	written = strings.TrimSpace(written)
	return strings.HasPrefix(written, "${") && strings.Index(written, "}") == len(written)-1
}

// trace is a mark on a string that says where it comes from. Marks spread to all that is made of a
// value, so one counts only on the string that it was made for.
type trace struct {
	value string
	// text is the value without its layers of base64.
	text   source.Text
	layers int
	gzip   bool
	// isEmptyDefault says that it is a root module's variable that was not given.
	isEmptyDefault bool
	// owner is the resource or the data source whose ID or name it is.
	owner *instance
	order int
}

// traced returns the string that a trace is of.
func (r *reading) traced(t trace) cty.Value {
	if t.value == "" {
		t.value = t.text.String()
	}
	r.traces++
	t.order = r.traces
	value := cty.StringVal(t.value)
	t.value = value.AsString() // cty composes accents
	return value.Mark(&t)
}

// traceOf reads a value as a string. What has no trace is taken as computed on its own line, or else on this one.
func traceOf(value cty.Value, at line) trace {
	at = lineIn(value, at)
	value, marks := value.Unmark()
	if value.IsNull() {
		return trace{}
	}
	text, err := convert.Convert(value, cty.String)
	if err != nil || !text.IsKnown() {
		return trace{value: evidence.Mask, text: at.computed(evidence.Mask)}
	}
	found := trace{value: text.AsString()}
	for mark := range marks {
		if t, is := mark.(*trace); is && t.value == found.value && t.order > found.order {
			found = *t
		}
	}
	if found.order == 0 {
		found.text = at.computed(found.value)
	}
	return found
}

// lineIn is the innermost line that a value is marked with, or else the one given.
func lineIn(value cty.Value, otherwise line) line {
	var lines []line
	for mark := range value.Marks() {
		if l, is := mark.(line); is && l.file != nil {
			lines = append(lines, l)
		}
	}
	if lines == nil {
		return otherwise
	}
	return slices.MaxFunc(lines, func(a, b line) int {
		return cmp.Or(strings.Compare(a.file.Name, b.file.Name), a.number-b.number)
	})
}

// isOpen says whether a value is a string of which a part is not known.
func isOpen(value cty.Value) bool {
	value, _ = value.Unmark()
	return value.Type() == cty.String && value.IsKnown() && !value.IsNull() && strings.Contains(value.AsString(), evidence.Mask)
}

// elements returns those of a list, a set, a map or an object, each with the traces of the whole.
func elements(value cty.Value) (keys, values []cty.Value, isKnown bool) {
	value, marks := value.Unmark()
	if value.IsNull() {
		return nil, nil, true
	}
	if !value.IsKnown() || !value.CanIterateElements() {
		return nil, nil, false
	}
	for key, element := range value.Elements() {
		if !element.IsMarked() {
			element = element.WithMarks(marks)
		}
		keys = append(keys, key)
		values = append(values, element)
	}
	return keys, values, true
}

// joined puts a separator between the strings of a list.
func (r *reading) joined(list cty.Value, separator source.Text, at line) source.Text {
	_, items, isKnown := elements(list)
	if r.budget -= len(items) * (separator.Len() + valueCost*len(separator)); !isKnown || r.budget < 0 {
		return at.computed(evidence.Mask)
	}
	texts := make([]source.Text, len(items))
	for i, item := range items {
		texts[i] = traceOf(item, at).plain()
	}
	return source.Join(texts, separator)
}

// plain is the string itself, whatever it encodes.
func (t trace) plain() source.Text {
	if t.layers > 0 {
		return t.text.Instead(t.value)
	}
	return t.text
}
