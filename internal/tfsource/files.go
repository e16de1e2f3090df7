package tfsource

import (
	"path"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/printable"
	"eksjoin-doctor/internal/source"
)

// opened reads the file that a value names. One that is not in the folder is a gap.
func (r *reading) opened(name cty.Value) (*source.File, string, bool) {
	if holdsUnknown(name) || r.folder == nil {
		return nil, "", false
	}
	within := path.Join(r.root, stringOf(name))
	if path.IsAbs(stringOf(name)) {
		r.unopened[printable.Line(stringOf(name))] = errOutside
		return nil, "", false
	}
	if file := r.files[r.shown(within)]; file != nil {
		return file, file.Text(), true
	}
	file, text, err := r.open(within)
	if err != nil {
		r.unopened[r.shown(within)] = err
		return nil, "", false
	}
	r.Templates = append(r.Templates, file.Name)
	return file, text, true
}

func (r *reading) file(arguments []cty.Value) cty.Value {
	file, text, found := r.opened(arguments[0])
	if !found {
		return cty.DynamicVal
	}
	r.budget -= valueCost * strings.Count(text, "\n")
	return r.traced(trace{text: file.Block(text, 1, 0, evidence.Raw, 0)})
}

func (r *reading) templateFile(arguments []cty.Value) cty.Value {
	file, _, found := r.opened(arguments[0])
	if !found {
		return cty.DynamicVal
	}
	return r.rendered(file, arguments[1])
}

// rendered fills in a file that is a template.
func (r *reading) rendered(file *source.File, variables cty.Value) cty.Value {
	if r.templates[file.Name] == nil {
		text := []byte(file.Text())
		tokens, _ := hclsyntax.LexTemplate(text, file.Name, hcl.InitialPos) // the parser reports the same
		if _, err := outlineOf(tokens); err != nil {
			r.unopened[file.Name] = err
			return cty.DynamicVal
		}
		parsed, problems := hclsyntax.ParseTemplate(text, file.Name, hcl.InitialPos)
		if err := syntaxError(problems); err != nil {
			r.unopened[file.Name] = err
			return cty.DynamicVal
		}
		r.templates[file.Name] = parsed
	}
	return r.evaluate(r.templates[file.Name], func(to reference) cty.Value {
		value, problems := hcl.GetAttr(variables, to[0], nil)
		if problems.HasErrors() {
			return cty.DynamicVal
		}
		return within(value, to[1:])
	})
}

// within follows the rest of a reference. Where that leads nowhere, it is absent, so that try() sees an error.
func within(value cty.Value, rest reference) cty.Value {
	for _, name := range rest {
		var problems hcl.Diagnostics
		if value, problems = hcl.GetAttr(value, name, nil); problems.HasErrors() {
			return cty.NilVal
		}
	}
	return value
}
