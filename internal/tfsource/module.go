package tfsource

import (
	"fmt"
	"maps"
	"path/filepath"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/source"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/ext/typeexpr"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

// module is one use of a module's source.
type module struct {
	*reading
	*config
	dir string
	// prefix is as "module.nodes.", and empty for the root.
	prefix string
	isRoot bool
	inputs map[string]func() cty.Value
	// values holds what has been looked up, and expanded the instances of each block.
	values   map[string]cty.Value
	expanded map[*hclsyntax.Block][]*instance
}

func (r *reading) newModule(dir string, c *config, prefix string) *module {
	r.budget -= moduleCost + valueCost*len(c.order)
	return &module{
		reading: r, config: c, dir: dir, prefix: prefix, inputs: map[string]func() cty.Value{},
		values: map[string]cty.Value{}, expanded: map[*hclsyntax.Block][]*instance{},
	}
}

func (m *module) lookUp(to reference) cty.Value {
	address := strings.Join(to, ".")
	if _, met := m.values[address]; !met {
		m.values[address] = cty.DynamicVal // it may refer to itself
		m.values[address] = m.find(to, address)
	}
	return m.values[address]
}

func (m *module) find(to reference, address string) cty.Value {
	switch block := m.blocks[address]; {
	case len(to) < 2:
	case address == "path.module":
		relative, _ := filepath.Rel(m.root, m.dir) // both are within the folder
		return cty.StringVal(filepath.ToSlash(relative))
	case to[0] == "path":
		return cty.StringVal(".")
	case to[0] == "local" && m.locals[to[1]] != nil:
		return m.evaluate(m.locals[to[1]], m.lookUp)
	case to[0] == "var":
		return m.variable(to[1], block)
	case block != nil:
		return m.valueOf(block)
	}
	return cty.DynamicVal
}

// variable is what was given, or else the default. A sensitive one is not known, so that no report can hold it.
func (m *module) variable(name string, block *hclsyntax.Block) cty.Value {
	declared := body{m, &hclsyntax.Body{}, nil}
	if block != nil {
		declared.Body = block.Body
	}
	var value cty.Value
	switch given := m.inputs[name]; {
	case declared.text("sensitive") == "true", given == nil && !declared.has("default"):
		return cty.DynamicVal
	case given != nil:
		if value = given(); value.IsNull() && declared.text("nullable") == "false" {
			value = declared.get("default")
		}
	default:
		if value = declared.get("default"); m.isRoot && !value.IsNull() && stringOf(value) == "" {
			return m.traced(trace{isEmptyDefault: true})
		}
	}
	if declared.has("type") {
		wanted, defaults, problems := typeexpr.TypeConstraintWithDefaults(declared.Attributes["type"].Expr)
		if !problems.HasErrors() {
			value = completed(value, wanted, defaults)
		}
	}
	return value
}

// completed adds the optional attributes that a type has and a value lacks. cty's own conversion would
// move every trace to the top.
func completed(value cty.Value, wanted cty.Type, defaults *typeexpr.Defaults) cty.Value {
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
			items[i] = completed(item, wanted.ElementType(), defaults.Children[""])
		}
		fields[stringOf(keys[i])] = items[i]
	}
	switch {
	case wanted.IsSetType() && wanted.ElementType() == cty.String:
		return called(stdlib.MakeToFunc(wanted), value)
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
			fields[name] = completed(given, inner, defaults.Children[name])
		}
	}
	return cty.ObjectVal(fields).WithMarks(value.Marks())
}

// body is a block's arguments and inner blocks, with the values of each, count and dynamic blocks' iterators.
type body struct {
	m *module
	*hclsyntax.Body
	bound map[string]cty.Value
}

func (b body) has(name string) bool { return b.Attributes[name] != nil }

// get is null for an argument that is not given.
func (b body) get(name string) cty.Value {
	if !b.has(name) {
		return null
	}
	written := b.Attributes[name].Expr
	value := b.m.evaluate(written, func(to reference) cty.Value {
		if value, isBound := b.bound[to[0]]; isBound {
			return within(value, to[1:])
		}
		return b.m.lookUp(to)
	})
	if at := b.m.lineOf(written.Range()); lineIn(value, at) == at {
		return value.Mark(at)
	}
	return value
}

// text is an argument that is known in full, and otherwise empty.
func (b body) text(name string) string { return source.Known(stringOf(b.get(name))) }

func (b body) with(name string, value cty.Value) body {
	bound := map[string]cty.Value{}
	maps.Copy(bound, b.bound)
	bound[name] = value
	b.bound = bound
	return b
}

// rounds returns the value of each for every item of for_each. Where those are not known,
// there is one that stands for all.
func (b body) rounds() (keys []string, rounds []cty.Value) {
	collection := b.get("for_each")
	indexes, items, isKnown := elements(collection)
	if !isKnown {
		return nil, []cty.Value{cty.DynamicVal}
	}
	for i, item := range items {
		keys = append(keys, stringOf(indexes[i]))
		rounds = append(rounds, cty.ObjectVal(map[string]cty.Value{"key": indexes[i], "value": item}))
	}
	return keys, rounds
}

// inner returns the blocks of a type, with the dynamic ones written out.
func (b body) inner(name string) (found []body) {
	for _, block := range b.Blocks {
		each := body{b.m, block.Body, b.bound}
		if block.Type == name {
			found = append(found, each)
		}
		if block.Type != "dynamic" || len(block.Labels) != 1 || block.Labels[0] != name {
			continue
		}
		iterator := name
		if each.has("iterator") {
			iterator = hcl.ExprAsKeyword(each.Attributes["iterator"].Expr)
		}
		_, rounds := each.rounds()
		for _, round := range rounds {
			found = append(found, each.with(iterator, round).inner("content")...)
		}
	}
	return found
}

// at follows the first block of each type. Where there is none, it has no arguments.
func (b body) at(names ...string) body {
	for _, name := range names {
		found := b.inner(name)
		if len(found) == 0 {
			return body{b.m, &hclsyntax.Body{}, nil}
		}
		b = found[0]
	}
	return b
}

// instance is one of a resource, a data source or a module's call.
type instance struct {
	body
	block *hclsyntax.Block
	// key is that of for_each, and suffix is as ["key"] or [0].
	key, suffix string
	// isUsed says that a group launches this template.
	isUsed bool
	// callee is the module that a call leads to, if it is in the folder.
	callee *module
}

func (i *instance) address() string { return i.m.prefix + addressOf(i.block) + i.suffix }

func (i *instance) line() line { return i.m.lineOf(i.block.TypeRange) }

// maxCount bounds the instances of count. Those of a larger one are mostly alike.
const maxCount = 100

func (m *module) instances(block *hclsyntax.Block) []*instance {
	if found, met := m.expanded[block]; met {
		return found
	}
	m.expanded[block] = nil // it may refer to itself
	var found []*instance
	switch whole := (body{m, block.Body, nil}); {
	case whole.has("for_each"):
		keys, rounds := whole.rounds()
		for i, round := range rounds {
			found = append(found, &instance{body: whole.with("each", round), block: block})
			if keys != nil {
				found[i].key = keys[i]
				found[i].suffix = fmt.Sprintf("[%q]", keys[i])
			}
		}
	case whole.has("count"):
		count, err := strconv.Atoi(whole.text("count"))
		if err != nil {
			count = 1
		}
		for i := range min(count, maxCount) {
			index := cty.ObjectVal(map[string]cty.Value{"index": cty.NumberIntVal(int64(i))})
			found = append(found, &instance{body: whole.with("count", index), block: block, suffix: fmt.Sprintf("[%d]", i)})
		}
	default:
		found = []*instance{{body: whole, block: block}}
	}
	if m.budget -= expressionCost * len(found); m.budget < 0 {
		return nil
	}
	m.expanded[block] = found
	return found
}

// valueOf is what a reference to a block gives.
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
			return cty.DynamicVal
		} else if each.suffix == "" {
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

// called returns the module that a call leads to. It is nil unless its source is in the folder.
func (i *instance) called() *module {
	const deepest = 10
	m := i.m
	dir, isLocal := localSource(m.dir, constantOf(i.block, "source"))
	if i.callee != nil || !isLocal || strings.Count(m.prefix, "module.") >= deepest || m.budget < 0 {
		return i.callee
	}
	if c := m.reading.config(dir); len(c.order) > 0 {
		i.callee = m.newModule(dir, c, i.address()+".")
		for name := range i.Attributes {
			i.callee.inputs[name] = func() cty.Value { return i.get(name) }
		}
	}
	return i.callee
}

// outputs are those of a call.
func (i *instance) outputs() cty.Value {
	callee := i.called()
	if callee == nil {
		return i.knownOutputs()
	}
	outputs := map[string]cty.Value{}
	for _, output := range callee.ofType("output") {
		outputs[output.Labels[0]] = body{callee, output.Body, nil}.get("value")
	}
	return cty.ObjectVal(outputs)
}
