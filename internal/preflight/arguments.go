package preflight

// This file reads the arguments of modules. A plan shows the value of one only if all of it is constant.

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/tfmodule"
)

// constant returns the value of an expression that is a constant.
func (p *plan) constant(expr *expression) value {
	if _, done := p.constantCache[expr]; !done {
		p.constantCache[expr] = parseKnown(expr.Constant)
	}
	return p.constantCache[expr]
}

// argument returns the value of a module's variable: a constant, its default, or the value of a variable of the
// same name in the calling module. Any other expression is unknown, because a plan does not show what it computes.
func (p *plan) argument(mod *module, name string) value {
	switch {
	case mod.config == nil || mod.config.Variables[name].Sensitive:
		return unknownValue
	case mod.parent == nil:
		return p.variables[name]
	}
	given := mod.call.Expressions[name]
	switch {
	case given == nil:
		return parseKnown(mod.config.Variables[name].Default)
	case given.Constant != nil:
		return p.constant(given)
	}
	switch references := given.References; {
	case slices.Equal(references, []string{"var." + name}):
		return p.argument(mod.parent, name)
	case slices.Equal(references, []string{"each.value." + name, "each.value"}):
		return p.eachValue(mod.caller()).at(name)
	}
	return unknownValue
}

// eachValue returns each.value in a scope. It is unknown unless the for_each is a constant, or a variable that is
// one.
func (p *plan) eachValue(in scope) value {
	if in.block == nil || in.block.ForEach == nil {
		return unknownValue
	}
	ranged := unknownValue
	if in.block.ForEach.Constant != nil {
		ranged = p.constant(in.block.ForEach)
	} else if name := soleVariable(in.module, in.block.ForEach.References); name != "" {
		ranged = p.argument(in.module, name)
	}
	if entry, listed := ranged.fields[keyText(in.key)]; listed {
		return entry
	}
	return unknownValue
}

// soleVariable returns the name of the only variable that an expression refers to, or "". It ignores references
// that only switch the module on or off, such as var.create.
func soleVariable(mod *module, references []string) string {
	var names []string
	for _, reference := range withoutPrefixes(references) {
		local, known := tfmodule.LocalOf(mod.declares, reference)
		// tfmodule knows the locals of well-known modules. One with no references is only a switch.
		isSwitch := reference == "var.create" || (known && len(local.References) == 0)
		if !isSwitch {
			names = append(names, reference)
		}
	}
	names = lists.DistinctNonEmpty(names)
	if len(names) != 1 || !strings.HasPrefix(names[0], "var.") {
		return ""
	}
	if name := strings.TrimPrefix(names[0], "var."); mod.declares(name) {
		return name
	}
	return ""
}

// keyText returns the text in an index: a for ["a"].
func keyText(key string) string {
	text, _ := strconv.Unquote(strings.TrimSuffix(strings.TrimPrefix(key, "["), "]"))
	return text
}

// moduleGroup is a node group as the arguments of a well-known module describe it.
type moduleGroup struct {
	tfmodule.Group
	// viaVariable is true if the arguments were taken from a variable. An expression may change them before the
	// module gets them.
	viaVariable bool
}

// moduleGroup returns the arguments from which a known module made the resource, or nil if no known module did.
func (p *plan) moduleGroup(res *resource) *moduleGroup {
	groupModule := res.module
	if groupModule.call == nil || groupModule.config == nil {
		return nil
	}
	// The release is recognised by the variables of the module that renders the user data.
	renderer := groupModule
	if call := groupModule.config.Calls["user_data"]; call != nil {
		renderer = &module{config: call.Module}
	}
	release, known := tfmodule.ByVariables(renderer.declares)
	if !known {
		return nil
	}
	managed := res.kind == "aws_eks_node_group"
	given := map[string]value{}
	// terraform-aws-eks calls its module eks_managed_node_group once for each entry of eks_managed_node_groups.
	eksModule := groupModule.parent
	mapName := groupModule.name + "s"
	if userCallsItDirectly := !eksModule.declares(mapName) || eksModule.call == nil; userCallsItDirectly {
		for name := range groupModule.call.Expressions {
			given[name] = p.argument(groupModule, name)
		}
		arguments := value{fields: given}.forModule()
		return &moduleGroup{Group: tfmodule.Group{Release: release, Managed: managed, Arguments: arguments}}
	}
	key := keyText(groupModule.key)
	entry := p.eachValue(groupModule.caller())
	groups := cmp.Or(eksModule.call.Expressions[mapName], &expression{})
	if name := soleVariable(eksModule.parent, groups.References); name != "" {
		if inVariable, found := p.argument(eksModule.parent, name).fields[key]; found {
			entry = inVariable
		}
	}
	defaultsName := groupModule.name + "_defaults"
	given[mapName] = value{fields: map[string]value{key: entry}}
	given[defaultsName] = p.argument(eksModule, defaultsName)
	return &moduleGroup{
		Group:       release.Group(value{fields: given}.forModule(), managed, key),
		viaVariable: len(groups.References) > 0,
	}
}
