package tfsource

// This file evaluates Terraform's strings: in quotes, in a heredoc, or in a template file. The result knows the file,
// line and column of each part that is written out. A part that an expression computes has only its line, and an
// unknown one is evidence.Mask.

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/source"
)

// stringTemplate wraps a string with interpolations, so that its value keeps the places of its parts.
type stringTemplate struct {
	*hclsyntax.TemplateExpr
	session *session
}

// Value evaluates the string, and marks it with the places of its parts.
func (t *stringTemplate) Value(context *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	var whole source.Text
	form := t.form()
	for _, part := range t.Parts {
		text := t.part(part, context, form)
		t.session.budget -= text.Len() + valueCost*len(text)
		if t.session.budget < 0 {
			return cty.DynamicVal, nil
		}
		whole = append(whole, text...)
	}
	if form.heredoc != nil {
		whole = whole.AsHeredoc(*form.heredoc)
	}
	return t.session.withTrace(trace{text: whole}), nil
}

// stringForm is how a string is written: in quotes, as a heredoc, or as a template file.
type stringForm struct {
	syntax evidence.Syntax
	// margin is the indentation that a "<<-" heredoc removes.
	margin  int
	heredoc *evidence.Heredoc
}

// form works out how the string is written in its file.
func (t *stringTemplate) form() stringForm {
	at := t.SrcRange
	if isTemplateFile := t.session.templates[at.Filename] != nil; isTemplateFile {
		return stringForm{syntax: evidence.HCLTemplate}
	}
	file := t.session.files[at.Filename]
	column := file.Offset(at.Start.Byte)
	line := file.Line(at.Start.Line)
	written := line[min(column, len(line)):]
	switch {
	case strings.HasPrefix(written, "<<"):
		form := stringForm{syntax: evidence.HCLTemplate}
		form.heredoc = &evidence.Heredoc{
			Line:     file.Place(at.Start.Line).Line,
			Column:   column,
			LastLine: file.Place(at.End.Line).Line,
		}
		if strings.HasPrefix(written, "<<-") {
			form.margin = file.Margin(at.Start.Line+1, at.End.Line-1)
		}
		return form
	case at.Start.Line == at.End.Line || strings.HasPrefix(written, `"`):
		return stringForm{syntax: evidence.HCLQuoted}
	}
	return stringForm{syntax: evidence.HCLTemplate}
}

// part evaluates one part of the string: literal text, a %{ for } loop, or an interpolation.
func (t *stringTemplate) part(part hclsyntax.Expression, context *hcl.EvalContext, form stringForm) source.Text {
	at := t.session.lineOf(part.Range())
	switch expr := part.(type) {
	case *hclsyntax.LiteralValueExpr:
		if expr.Val.Type() == cty.String && expr.Val.IsKnown() && at.file != nil {
			return literalText(expr, at, form)
		}
	case *hclsyntax.TemplateJoinExpr:
		return t.session.joinList(t.session.meteredValue(expr.Tuple, context), nil, at)
	}
	value := t.session.meteredValue(part, context)
	traced := traceOf(value, at)
	switch {
	case traced.layers > 0: // The value is encoded, so the places of its plain text do not fit it.
		return at.computed(traced.value)
	case value.IsNull():
		return at.computed(evidence.Mask)
	case traced.isEmptyDefault && !isAlone(at.file.Line(at.number)):
		// An empty default inside a line stands for a value that the user will give.
		return at.computed(evidence.Mask)
	}
	return traced.text.OrAt(at.computed)
}

// literalText returns literal text of a string with its places.
func literalText(expr *hclsyntax.LiteralValueExpr, at sourceLine, form stringForm) source.Text {
	column := at.file.Offset(expr.SrcRange.Start.Byte)
	// After "~}", Terraform drops the white space, so the text starts later than its range does.
	if written := at.file.Line(at.number); strings.HasSuffix(written[:min(column, len(written))], "~}") {
		column = len(written) - len(strings.TrimLeft(written[column:], " \t\r"))
		if column == len(written) {
			at.number++
			column = 0
		}
	}
	if form.syntax == evidence.HCLQuoted {
		return at.file.Inline(expr.Val.AsString(), at.number, column, form.syntax)
	}
	return at.file.Block(expr.Val.AsString(), at.number, column, form.syntax, form.margin)
}

// isAlone reports whether a line holds one interpolation and no more.
func isAlone(written string) bool {
	written = strings.TrimSpace(written)
	return strings.HasPrefix(written, "${") && strings.Index(written, "}") == len(written)-1
}
