package preflight

// This file declares the resources and modules of a plan, and their addresses.

import (
	"slices"
	"strconv"
	"strings"
)

// resource is one instance of a resource or of a data source, with its attributes.
type resource struct {
	value
	// address is the full address, such as module.eks.aws_iam_role.node["a"].
	address string
	// kind is the type, such as aws_iam_role. For a data source it starts with "data.".
	kind string
	// blockName is how references in the same module call it, such as aws_iam_role.node.
	blockName string
	// key is its index in a count or a for_each, such as [0] or ["a"].
	key string
	// created is true if the plan creates or replaces it.
	created bool
	// deleted is true, in plan.before, if the plan deletes it and does not replace it.
	deleted bool
	module  *module
	// config is its block in the configuration. It is nil in state.
	config *blockConfig
	// parts holds what AWS creates together with it, by the attribute that has the ID. Each such part points back
	// with owner. See [plan.implicitPart].
	parts map[string]*resource
	owner *resource
}

// isManaged reports whether this configuration owns the resource, and does not only read it.
func (r *resource) isManaged() bool { return r != nil && !strings.HasPrefix(r.kind, "data.") }

// isNew reports whether the plan creates the resource.
func (r *resource) isNew() bool { return r != nil && r.created }

// omits reports whether the configuration leaves an argument out, so that it gets its default.
func (r *resource) omits(path ...string) bool {
	return r.config != nil && len(argumentsAt(r.config.Expressions, path)) == 0
}

// isSetToUnknown reports whether the configuration sets an argument to a value that is unknown until the apply.
func (r *resource) isSetToUnknown(argument string) bool {
	return r.at(argument).unknown && !r.omits(argument)
}

// names returns the resource's ID, name and ARN, as far as they are known.
func (r *resource) names() []string {
	var names []string
	for _, attribute := range []string{"id", "name", "arn"} {
		if name := r.at(attribute).text; name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// only returns the single element of a list, or nil if it has none or several.
func only(instances []*resource) *resource {
	if len(instances) != 1 {
		return nil
	}
	return instances[0]
}

// keyed holds the instances of one block that has a count or a for_each: in order, and by their keys.
type keyed[T comparable] struct {
	all   []T
	byKey map[string]T
}

func (k keyed[T]) with(key string, item T) keyed[T] {
	if k.byKey == nil {
		k.byKey = map[string]T{}
	}
	k.byKey[key] = item
	k.all = append(k.all, item)
	return k
}

// pick returns the instances that a reference means. literalKey is the index written in the reference, if any.
// Without one, it picks the instance with the caller's own key, and otherwise all. A count that is too high wraps
// around, as in element().
func (k keyed[T]) pick(literalKey, callerKey string) []T {
	var none T
	if count, err := strconv.Atoi(strings.Trim(callerKey, "[]")); err == nil && len(k.all) > 0 {
		callerKey = "[" + strconv.Itoa(count%len(k.all)) + "]"
	}
	switch {
	case literalKey != "" && k.byKey[literalKey] == none:
		return nil
	case literalKey != "":
		return []T{k.byKey[literalKey]}
	case callerKey != "" && k.byKey[callerKey] != none:
		return []T{k.byKey[callerKey]}
	}
	return k.all
}

// module is one instance of a module.
type module struct {
	// parent is nil for the root module.
	parent *module
	// name and key are those of its module block, as in module.name["key"].
	name, key string
	// call is that block, and config is the module's own configuration. Both are nil in state.
	call   *blockConfig
	config *moduleConfig
	// resources is keyed by names such as aws_iam_role.node, and children by the names of their module blocks.
	resources map[string]keyed[*resource]
	children  map[string]keyed[*module]
	// created holds, by kind, what the plan creates in this module and in all modules below it.
	created map[string][]*resource
}

func newModule() *module {
	return &module{
		resources: map[string]keyed[*resource]{},
		children:  map[string]keyed[*module]{},
		created:   map[string][]*resource{},
	}
}

func (m *module) declares(variable string) bool {
	if m == nil || m.config == nil {
		return false
	}
	_, declared := m.config.Variables[variable]
	return declared
}

// step is a part of an address: a name, and its index in brackets if it has one.
type step struct{ name, key string }

// splitAddress splits an address or a reference at its dots, apart from those inside a quoted key.
func splitAddress(address string) []step {
	var steps []step
	start := 0
	quoted := false
	for i := 0; i <= len(address) && address != ""; i++ {
		switch {
		case i == len(address), address[i] == '.' && !quoted:
			name, _, _ := strings.Cut(address[start:i], "[")
			steps = append(steps, step{name, address[start+len(name) : i]})
			start = i + 1
		case address[i] == '\\' && i+1 < len(address):
			i++
		case address[i] == '"':
			quoted = !quoted
		}
	}
	return steps
}
