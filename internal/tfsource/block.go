package tfsource

// This file evaluates the arguments of a block, and expands count, for_each and dynamic blocks. cty.DynamicVal is an
// unknown value. The budget limits the work that one root module may cause.

import (
	"fmt"
	"maps"
	"strconv"

	"eksjoin-doctor/internal/source"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// body is the content of a block, ready to be evaluated.
type body struct {
	module *module
	*hclsyntax.Body
	// bound holds the values of each, count, and the iterators of the dynamic blocks around it.
	bound map[string]cty.Value
}

func (m *module) bodyOf(content *hclsyntax.Body) body { return body{module: m, Body: content} }

func (b body) has(name string) bool { return b.Attributes[name] != nil }

// get evaluates an argument. It returns null if the argument is not set.
func (b body) get(name string) cty.Value {
	if !b.has(name) {
		return null
	}
	written := b.Attributes[name].Expr
	value := b.module.evaluate(written, func(ref reference) cty.Value {
		if value, isBound := b.bound[ref[0]]; isBound { // such as each.value
			return followPath(value, ref[1:])
		}
		return b.module.lookUp(ref)
	})
	// Mark the value with this line, unless it is already marked with another line that it comes from.
	if at := b.module.lineOf(written.Range()); lineIn(value, at) == at {
		return value.Mark(at)
	}
	return value
}

// text evaluates an argument as a string. It returns "" if any part of it is unknown.
func (b body) text(name string) string { return source.Known(stringOf(b.get(name))) }

// with returns the body with one more name bound to a value.
func (b body) with(name string, value cty.Value) body {
	bound := map[string]cty.Value{}
	maps.Copy(bound, b.bound)
	bound[name] = value
	b.bound = bound
	return b
}

// iterations returns the key and the value of "each" for every item of for_each. If the items are unknown, it
// returns no keys, and one unknown value that stands for all.
func (b body) iterations() (keys []string, rounds []cty.Value) {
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

// nestedBlocks returns the blocks of a type inside the body, with each dynamic block expanded.
func (b body) nestedBlocks(name string) (found []body) {
	for _, block := range b.Blocks {
		each := body{module: b.module, Body: block.Body, bound: b.bound}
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
		_, rounds := each.iterations()
		for _, round := range rounds {
			found = append(found, each.with(iterator, round).nestedBlocks("content")...)
		}
	}
	return found
}

// at follows a path of nested blocks, and takes the first of each type. If one is missing, it returns an empty
// body.
func (b body) at(names ...string) body {
	for _, name := range names {
		found := b.nestedBlocks(name)
		if len(found) == 0 {
			return b.module.bodyOf(&hclsyntax.Body{})
		}
		b = found[0]
	}
	return b
}

// blockInstance is one instance of a resource, a data source or a module block.
type blockInstance struct {
	body
	block *hclsyntax.Block
	// key is its key in a for_each. suffix is its index in the address, such as ["key"] or [0].
	key, suffix string
	// isUsed says that a group launches this template.
	isUsed bool
	// callee is the module that a call leads to, if it is in the folder.
	callee *module
}

func (i *blockInstance) address() string { return i.module.prefix + addressOf(i.block) + i.suffix }

func (i *blockInstance) line() sourceLine { return i.module.lineOf(i.block.TypeRange) }

// maxCount is the most instances of a count that are read. Those of a larger count are mostly alike.
const maxCount = 100

// instances expands a block's count or for_each.
func (m *module) instances(block *hclsyntax.Block) []*blockInstance {
	if found, seen := m.expanded[block]; seen {
		return found
	}
	m.expanded[block] = nil // This ends a cycle, if the block refers to itself.
	var found []*blockInstance
	switch whole := m.bodyOf(block.Body); {
	case whole.has("for_each"):
		keys, rounds := whole.iterations()
		for i, round := range rounds {
			found = append(found, &blockInstance{body: whole.with("each", round), block: block})
			if keys != nil {
				found[i].key = keys[i]
				found[i].suffix = fmt.Sprintf("[%q]", keys[i])
			}
		}
	case whole.has("count"):
		count, err := strconv.Atoi(whole.text("count"))
		if err != nil {
			count = 1 // One instance stands for an unknown number.
		}
		for i := range min(count, maxCount) {
			index := cty.ObjectVal(map[string]cty.Value{"index": cty.NumberIntVal(int64(i))})
			suffix := fmt.Sprintf("[%d]", i)
			found = append(found, &blockInstance{body: whole.with("count", index), block: block, suffix: suffix})
		}
	default:
		found = []*blockInstance{{body: whole, block: block}}
	}
	m.budget -= expressionCost * len(found)
	if m.budget < 0 {
		return nil
	}
	m.expanded[block] = found
	return found
}
