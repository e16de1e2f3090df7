package tfsource

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/source"
)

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
		if strings.HasPrefix(written[column:], "<<-") {
			f.margin = file.Margin(at.Start.Line+1, at.End.Line-1)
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
		// A ~ has taken the space that follows it.
		if written := at.file.Line(at.number); strings.HasSuffix(written[:min(column, len(written))], "~}") {
			column = len(written) - len(strings.TrimLeft(written[column:], " \t\r"))
			if column == len(written) {
				at.number++
				column = 0
			}
		}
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
