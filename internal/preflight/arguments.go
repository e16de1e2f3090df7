package preflight

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/tfmodule"
)

// This file reads the arguments of modules. A plan shows one only if all of it is constant.

var unknown = value{unknown: true}

func (p *plan) constant(e *expression) value {
	if _, done := p.constants[e]; !done {
		p.constants[e] = parseValue(e.Constant, nil, nil)
	}
	return p.constants[e]
}

// argument is the value of a module's variable: a constant, its default, or what a variable of the
// same name hands on. A plan does not show what an expression does to a variable of another name.
func (p *plan) argument(m *module, name string) value {
	switch {
	case m.config == nil || m.config.Variables[name].Sensitive:
		return unknown
	case m.parent == nil:
		return p.variables[name]
	}
	given := m.call.Expressions[name]
	switch {
	case given == nil:
		return parseValue(m.config.Variables[name].Default, nil, nil)
	case given.Constant != nil:
		return p.constant(given)
	}
	switch references := given.References; {
	case slices.Equal(references, []string{"var." + name}):
		return p.argument(m.parent, name)
	case slices.Equal(references, []string{"each.value." + name, "each.value"}):
		return p.eachValue(m.caller()).at(name)
	}
	return unknown
}

// eachValue is each.value, where the block ranges over a constant or over a variable that is one.
func (p *plan) eachValue(in scope) value {
	if in.block == nil || in.block.ForEach == nil {
		return unknown
	}
	ranged := unknown
	if in.block.ForEach.Constant != nil {
		ranged = p.constant(in.block.ForEach)
	} else if name := soleVariable(in.module, in.block.ForEach.References); name != "" {
		ranged = p.argument(in.module, name)
	}
	if entry, listed := ranged.fields[keyText(in.key)]; listed {
		return entry
	}
	return unknown
}

// soleVariable names the one variable among references, beside which stand only switches.
func soleVariable(m *module, references []string) string {
	var names []string
	for _, reference := range longest(references) {
		local, known := tfmodule.LocalOf(m.declares, reference)
		isSwitch := reference == "var.create" || (known && len(local.References) == 0)
		if !isSwitch {
			names = append(names, reference)
		}
	}
	if names = lists.Distinct(names); len(names) != 1 || !strings.HasPrefix(names[0], "var.") {
		return ""
	}
	if name := strings.TrimPrefix(names[0], "var."); m.declares(name) {
		return name
	}
	return ""
}

// keyText is the a of ["a"].
func keyText(key string) string {
	text, _ := strconv.Unquote(strings.TrimSuffix(strings.TrimPrefix(key, "["), "]"))
	return text
}

func (v value) allTexts() []string {
	var texts []string
	v.holds(func(text string) bool {
		texts = append(texts, text)
		return false
	})
	slices.Sort(texts)
	return texts
}

// forModule converts a value. What is sensitive counts as unknown.
func (v value) forModule() tfmodule.Value {
	if v.unknown || v.sensitive {
		return tfmodule.Value{Unknown: true}
	}
	converted := tfmodule.Value{Text: v.text, Items: lists.Convert(v.items, value.forModule)}
	if v.isTrue || v.isFalse {
		converted.Text = strconv.FormatBool(v.isTrue)
	}
	if v.fields != nil {
		converted.Fields = make(map[string]tfmodule.Value, len(v.fields))
	}
	for name, field := range v.fields {
		converted.Fields[name] = field.forModule()
	}
	return converted
}

// moduleGroup is a group as a known module's arguments describe it.
type moduleGroup struct {
	tfmodule.Group
	// viaVariable says that the arguments are a variable's value, which an expression may change on the way.
	viaVariable bool
}

// moduleGroup returns nil unless the resource is a known module's.
func (p *plan) moduleGroup(r *instance) *moduleGroup {
	m := r.module
	if m.call == nil || m.config == nil {
		return nil
	}
	renderer := m
	if call := m.config.Calls["user_data"]; call != nil {
		renderer = &module{config: call.Module}
	}
	release, known := tfmodule.ByVariables(renderer.declares)
	if !known {
		return nil
	}
	managed := r.kind == "aws_eks_node_group"
	given := map[string]value{}
	whole := m.parent
	listed := m.name + "s"
	if !whole.declares(listed) || whole.call == nil {
		for name := range m.call.Expressions {
			given[name] = p.argument(m, name)
		}
		arguments := value{fields: given}.forModule()
		return &moduleGroup{Group: tfmodule.Group{Release: release, Managed: managed, Arguments: arguments}}
	}
	// The whole module made the call, for an entry of one of its maps.
	key := keyText(m.key)
	entry := p.eachValue(m.caller())
	groups := cmp.Or(whole.call.Expressions[listed], &expression{})
	if name := soleVariable(whole.parent, groups.References); name != "" {
		if inVariable, has := p.argument(whole.parent, name).fields[key]; has {
			entry = inVariable
		}
	}
	given[listed] = value{fields: map[string]value{key: entry}}
	given[m.name+"_defaults"] = p.argument(whole, m.name+"_defaults")
	return &moduleGroup{release.Group(value{fields: given}.forModule(), managed, key), len(groups.References) > 0}
}
