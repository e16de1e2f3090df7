package preflight

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// instance is one instance of a resource or data source.
type instance struct {
	value
	address string
	// kind is the type, after "data." for a data source.
	kind string
	// block is its name in references, as aws_iam_role.node.
	block string
	// key is the instance's own part of its address, as ["a"] or [0].
	key string
	// created holds for a replacement too. deleted, on a former state, says that nothing takes its place.
	created, deleted bool
	module           *module
	// config is nil in state.
	config *blockConfig
	// owner, on what AWS makes along with a resource, is that resource, and parts holds those by attribute.
	owner *instance
	parts map[string]*instance
}

// isManaged says whether this configuration owns the resource, and does not only read it.
func (i *instance) isManaged() bool { return i != nil && !strings.HasPrefix(i.kind, "data.") }

// isNew says whether the plan creates the resource.
func (i *instance) isNew() bool { return i != nil && i.created }

// omits says that the configuration leaves the argument to its default.
func (i *instance) omits(path ...string) bool {
	return i.config != nil && len(argumentsAt(i.config.Expressions, path)) == 0
}

// keyed holds the instances of one block, in order and by their keys.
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

// module is one instance of a module. State has no configuration.
type module struct {
	parent    *module
	name, key string
	call      *blockConfig
	config    *moduleConfig
	// resources and children are by their names in references, as aws_iam_role.node and eks.
	resources map[string]keyed[*instance]
	children  map[string]keyed[*module]
	// created holds, by kind, what the plan creates in the module and in those that it calls.
	created map[string][]*instance
}

func (m *module) declares(variable string) bool {
	if m == nil || m.config == nil {
		return false
	}
	_, declared := m.config.Variables[variable]
	return declared
}

// plan is what will exist after apply or, for state, what exists.
type plan struct {
	isState   bool
	variables map[string]value
	byKind    map[string][]*instance
	instances []*instance
	modules   map[string]*module
	// byName finds a resource by its kind and any known ID, name or ARN.
	byName map[[2]string][]*instance
	// former holds, by kind, what the plan changes, replaces or deletes, as it is now.
	former map[string][]*instance
	// deleted finds what the plan deletes, as byName does.
	deleted   map[[2]string]*instance
	configs   map[*moduleConfig]map[string]*blockConfig
	trails    map[visit]trail
	constants map[*expression]value
	secrets   []string
}

// IsTerraform says whether a JSON document is a plan or state.
func IsTerraform(text []byte) bool {
	var keys struct {
		Format    string `json:"format_version"`
		Terraform string `json:"terraform_version"`
	}
	return json.Unmarshal(text, &keys) == nil && (keys.Format != "" || keys.Terraform != "")
}

func readPlan(source string, text []byte) (*plan, error) {
	var d document
	if json.Unmarshal(text, &d) != nil || !lex.HasPrefix(d.Format, "0.", "1.") {
		return nil, fmt.Errorf("%s is from Terraform, but is a raw state file or in an unknown format: "+
			"give the output of terraform show -json", source)
	}
	if d.Errored {
		return nil, fmt.Errorf("%s is a plan that stopped at an error, so it lacks resources: "+
			"fix the error, and plan again", source)
	}
	p := &plan{
		isState: d.Values != nil, variables: map[string]value{}, modules: map[string]*module{"": newModule()},
		byKind: map[string][]*instance{}, byName: map[[2]string][]*instance{},
		former: map[string][]*instance{}, deleted: map[[2]string]*instance{},
		configs: map[*moduleConfig]map[string]*blockConfig{},
		trails:  map[visit]trail{}, constants: map[*expression]value{},
	}
	p.modules[""].config = d.Configuration.Root
	for name, variable := range d.Variables {
		p.variables[name] = parseValue(variable.Value, nil, nil)
	}
	seen := map[string]bool{}
	for i := range d.Changes {
		if change := &d.Changes[i]; change.Deposed == "" {
			seen[change.Address] = true
			p.addChange(change)
		}
	}
	// The prior state has the data sources that planning has read, and what -target leaves alone.
	for _, values := range []*stateValues{d.PlannedValues, d.Values, d.PriorState.Values} {
		cmp.Or(values, &stateValues{}).Root.each(func(in string, r *stateResource) {
			if !seen[r.Address] && r.Deposed == "" {
				seen[r.Address] = true
				p.add(p.newInstance(in, r.resourceName, parseValue(r.Values, nil, r.Sensitive)))
			}
		})
	}
	p.findSecrets(&d)
	return p, nil
}

func (p *plan) addChange(r *resourceChange) {
	does := func(action string) bool { return slices.Contains(r.Change.Actions, action) }
	before := func() *instance {
		return p.newInstance(r.Module, r.resourceName, parseValue(r.Change.Before, nil, r.Change.BeforeSensitive))
	}
	if does("delete") || does("update") {
		former := before()
		former.deleted = does("delete") && !does("create")
		p.former[former.kind] = append(p.former[former.kind], former)
		if former.deleted {
			for _, name := range former.names() {
				p.deleted[[2]string{former.kind, name}] = former
			}
			return
		}
	}
	if does("forget") && !does("create") {
		p.add(before()) // it stays in the account
		return
	}
	after := p.newInstance(r.Module, r.resourceName,
		parseValue(r.Change.After, r.Change.AfterUnknown, r.Change.AfterSensitive))
	after.created = does("create")
	p.add(after)
}

func newModule() *module {
	return &module{
		resources: map[string]keyed[*instance]{}, children: map[string]keyed[*module]{}, created: map[string][]*instance{},
	}
}

// module returns the instance with an address such as module.eks.module.group["app"].
func (p *plan) module(address string) *module {
	current := p.modules[""]
	prefix := ""
	for steps := splitAddress(address); len(steps) >= 2; steps = steps[2:] {
		name := steps[1].name
		key := steps[1].key
		prefix += ".module." + name + key
		if p.modules[prefix] == nil {
			m := newModule()
			m.parent = current
			m.name = name
			m.key = key
			if current.config != nil && current.config.Calls[name] != nil {
				m.call = current.config.Calls[name]
				m.config = m.call.Module
			}
			p.modules[prefix] = m
			current.children[name] = current.children[name].with(key, m)
		}
		current = p.modules[prefix]
	}
	return current
}

func (p *plan) newInstance(in string, r resourceName, attributes value) *instance {
	i := &instance{value: attributes, address: r.Address, kind: r.Type, module: p.module(in)}
	if r.Mode == "data" {
		i.kind = "data." + r.Type
	}
	if steps := splitAddress(r.Address); len(steps) > 0 {
		i.key = steps[len(steps)-1].key
	}
	i.block = i.kind + "." + r.Name
	if config := i.module.config; config != nil && p.configs[config] == nil {
		p.configs[config] = map[string]*blockConfig{}
		for _, block := range config.Resources {
			if block != nil {
				p.configs[config][block.Address] = block
			}
		}
	}
	i.config = p.configs[i.module.config][i.block]
	return i
}

func (p *plan) add(i *instance) {
	i.module.resources[i.block] = i.module.resources[i.block].with(i.key, i)
	p.byKind[i.kind] = append(p.byKind[i.kind], i)
	p.instances = append(p.instances, i)
	for _, name := range i.names() {
		key := [2]string{i.kind, name}
		p.byName[key] = append(p.byName[key], i)
	}
	for m := i.module; m != nil && i.created; m = m.parent {
		m.created[i.kind] = append(m.created[i.kind], i)
	}
}

func (i *instance) names() []string {
	var names []string
	for _, attribute := range []string{"id", "name", "arn"} {
		if name := i.at(attribute).text; name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// named returns the one resource with an ID, name or ARN, or else a data source that has read it.
func (p *plan) named(kind, name string) *instance {
	if read := p.byName[[2]string{"data." + kind, name}]; len(p.byName[[2]string{kind, name}]) == 0 && len(read) > 0 {
		return read[0]
	}
	return only(p.byName[[2]string{kind, name}])
}

// deletion returns what the plan deletes under an ID, name or ARN, unless another resource takes that over.
func (p *plan) deletion(kind, name string) *instance {
	key := [2]string{kind, name}
	if len(p.byName[key]) > 0 {
		return nil
	}
	return p.deleted[key]
}

// all lists the instances of several kinds.
func (p *plan) all(kinds ...string) []*instance {
	var instances []*instance
	for _, kind := range kinds {
		instances = append(instances, p.byKind[kind]...)
	}
	return instances
}

func only(instances []*instance) *instance {
	if len(instances) != 1 {
		return nil
	}
	return instances[0]
}

// step is a part of an address: a name, and its index in brackets if it has one.
type step struct{ name, key string }

func splitAddress(address string) []step {
	var steps []step
	start := 0
	quoted := false
	for i := 0; i <= len(address) && address != ""; i++ {
		switch {
		case i == len(address) || address[i] == '.' && !quoted:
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
