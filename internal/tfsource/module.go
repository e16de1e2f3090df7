package tfsource

// This file looks up references within a module: variables, locals, resources and the outputs of other modules.
// cty.DynamicVal is an unknown value.

import (
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// module is one call of a module, or the root module.
type module struct {
	*session
	*moduleSource
	dir string
	// prefix starts the addresses in it, such as "module.nodes.". It is empty for the root module.
	prefix string
	isRoot bool
	// inputs holds the variables that it is given. Each is evaluated only when it is needed.
	inputs map[string]func() cty.Value
	// values caches the value of each reference, and expanded caches the instances of each block.
	values   map[string]cty.Value
	expanded map[*hclsyntax.Block][]*blockInstance
}

func (s *session) newModule(dir string, files *moduleSource, prefix string) *module {
	s.budget -= moduleCost + valueCost*len(files.blocksInOrder)
	return &module{
		session:      s,
		moduleSource: files,
		dir:          dir,
		prefix:       prefix,
		inputs:       map[string]func() cty.Value{},
		values:       map[string]cty.Value{},
		expanded:     map[*hclsyntax.Block][]*blockInstance{},
	}
}

// lookUp returns the value of a reference in this module. It evaluates each only once.
func (m *module) lookUp(ref reference) cty.Value {
	address := strings.Join(ref, ".")
	if _, seen := m.values[address]; !seen {
		m.values[address] = cty.DynamicVal // This ends a cycle, if the value refers to itself.
		m.values[address] = m.find(ref, address)
	}
	return m.values[address]
}

// find evaluates a reference. address is the reference with dots between its parts.
func (m *module) find(ref reference, address string) cty.Value {
	switch block := m.blocks[address]; {
	case len(ref) < 2:
		return cty.DynamicVal
	case address == "path.module":
		relative, _ := filepath.Rel(m.root, m.dir) // This cannot fail, because both are within the folder.
		return cty.StringVal(filepath.ToSlash(relative))
	case ref[0] == "path":
		return cty.StringVal(".")
	case ref[0] == "local" && m.locals[ref[1]] != nil:
		return m.evaluate(m.locals[ref[1]], m.lookUp)
	case ref[0] == "var":
		return m.variable(ref[1], block)
	case block != nil:
		return m.valueOf(block)
	}
	return cty.DynamicVal
}

// variable returns the value that a variable is given, or else its default. block is nil if it is not declared.
// A sensitive variable is unknown, so that no report can hold its value.
func (m *module) variable(name string, block *hclsyntax.Block) cty.Value {
	declared := m.bodyOf(&hclsyntax.Body{})
	if block != nil {
		declared.Body = block.Body
	}
	var value cty.Value
	switch given := m.inputs[name]; {
	case declared.text("sensitive") == "true", given == nil && !declared.has("default"):
		return cty.DynamicVal
	case given != nil:
		value = given()
		if value.IsNull() && declared.text("nullable") == "false" {
			value = declared.get("default")
		}
	default:
		value = declared.get("default")
		// An empty default often stands for a value that the user will give, so the string is marked as one.
		if m.isRoot && !value.IsNull() && stringOf(value) == "" {
			return m.withTrace(trace{isEmptyDefault: true})
		}
	}
	if declared.has("type") {
		wanted, defaults, problems := typeexpr.TypeConstraintWithDefaults(declared.Attributes["type"].Expr)
		if !problems.HasErrors() {
			value = withDefaults(value, wanted, defaults)
		}
	}
	return value
}

// withDefaults adds to a value the optional attributes that its type declares. cty's own conversion is not used,
// because it would move the marks of all parts to the whole.
func withDefaults(value cty.Value, wanted cty.Type, defaults *typeexpr.Defaults) cty.Value {
	keys, items, isKnown := elements(value)
	if !isKnown || value.IsNull() || (!wanted.IsObjectType() && !wanted.IsCollectionType()) {
		return value
	}
	if defaults == nil {
		defaults = &typeexpr.Defaults{}
	}
	fields := map[string]cty.Value{}
	for i, item := range items {
		if wanted.IsCollectionType() {
			items[i] = withDefaults(item, wanted.ElementType(), defaults.Children[""]) // "" means every element.
		}
		fields[stringOf(keys[i])] = items[i]
	}
	switch {
	case wanted.IsSetType() && wanted.ElementType() == cty.String:
		return callFunction(stdlib.MakeToFunc(wanted), value)
	case wanted.IsListType(), wanted.IsSetType():
		return cty.TupleVal(items)
	case wanted.IsObjectType():
		for name, inner := range wanted.AttributeTypes() {
			given, isGiven := fields[name]
			if byDefault, hasDefault := defaults.DefaultValues[name]; hasDefault && (!isGiven || given.IsNull()) {
				given = byDefault
			} else if !isGiven {
				given = null
			}
			fields[name] = withDefaults(given, inner, defaults.Children[name])
		}
	}
	return cty.ObjectVal(fields).WithMarks(value.Marks())
}

// valueOf returns the value of a reference to a block.
func (m *module) valueOf(block *hclsyntax.Block) cty.Value {
	attributes := attributesOf(typeOf(block))
	if attributes == nil {
		return cty.DynamicVal
	}
	var items []cty.Value
	byKey := map[string]cty.Value{}
	for _, each := range m.instances(block) {
		value := attributes(each)
		if each.suffix == "" && each.has("for_each") {
			return cty.DynamicVal // The keys are unknown.
		}
		if each.suffix == "" {
			return value
		}
		items = append(items, value)
		byKey[each.key] = value
	}
	if block.Body.Attributes["for_each"] != nil {
		return cty.ObjectVal(byKey)
	}
	return cty.TupleVal(items)
}

// calledModule returns the module that a module block calls. It returns nil unless that module's source is in the
// folder.
func (i *blockInstance) calledModule() *module {
	const deepest = 10
	mod := i.module
	dir, isLocal := localSource(mod.dir, constantOf(i.block, "source"))
	if i.callee != nil || !isLocal || strings.Count(mod.prefix, "module.") >= deepest || mod.budget < 0 {
		return i.callee
	}
	if moduleFiles := mod.sourceIn(dir); len(moduleFiles.blocksInOrder) > 0 {
		i.callee = mod.newModule(dir, moduleFiles, i.address()+".")
		for name := range i.Attributes {
			i.callee.inputs[name] = func() cty.Value { return i.get(name) }
		}
	}
	return i.callee
}

// outputs returns the outputs of the module that a module block calls.
func (i *blockInstance) outputs() cty.Value {
	callee := i.calledModule()
	if callee == nil {
		return i.knownOutputs()
	}
	outputs := map[string]cty.Value{}
	for _, output := range callee.ofType("output") {
		outputs[output.Labels[0]] = callee.bodyOf(output.Body).get("value")
	}
	return cty.ObjectVal(outputs)
}
