package preflight

// This file reads the JSON of "terraform show -json" into a [plan], and indexes its resources. A resource's kind is its
// Terraform type, such as aws_iam_role.

import (
	"cmp"
	"encoding/json"
	"slices"

	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/lex"
)

// plan holds the resources that will exist after the apply. For state, it holds those that exist.
type plan struct {
	isState bool
	// variables holds the values of the root module's variables.
	variables map[string]value
	// modules is keyed by address. The root module has the empty key.
	modules map[string]*module

	// resources, byKind and byName hold the same resources.
	resources []*resource
	byKind    map[string][]*resource
	byName    map[identifier][]*resource
	// before holds, by kind, the resources that the plan changes, replaces or deletes, with their current values.
	before map[string][]*resource
	// deleted holds the resources that the plan deletes and does not replace.
	deleted map[identifier]*resource
	// secrets holds the values that are marked sensitive, longest first.
	secrets []string

	// These keep the time linear in the size of the plan.
	blockConfigs  map[*moduleConfig]map[string]*blockConfig
	traceCache    map[traceKey]origins
	constantCache map[*expression]value
}

// identifier is a kind of resource, with an ID, a name or an ARN.
type identifier struct{ kind, name string }

// IsTerraform reports whether a JSON document is a plan or state.
func IsTerraform(text []byte) bool {
	var keys struct {
		Format    string `json:"format_version"`
		Terraform string `json:"terraform_version"`
	}
	return json.Unmarshal(text, &keys) == nil && (keys.Format != "" || keys.Terraform != "")
}

// readPlan parses the output of terraform show -json. source is the file's name.
func readPlan(source string, text []byte) (*plan, error) {
	var doc document
	if json.Unmarshal(text, &doc) != nil || !lex.HasPrefix(doc.Format, "0.", "1.") {
		return nil, intake.CannotUse(source, "it is a raw Terraform state file, or in an unknown format",
			`Run analyze with the output of "terraform show -json".`)
	}
	if doc.Errored {
		return nil, intake.CannotUse(source, "the plan stopped at an error, so some resources are missing from it",
			"Fix the error, and plan again.")
	}
	p := &plan{
		isState:       doc.Values != nil,
		variables:     map[string]value{},
		modules:       map[string]*module{"": newModule()},
		byKind:        map[string][]*resource{},
		byName:        map[identifier][]*resource{},
		before:        map[string][]*resource{},
		deleted:       map[identifier]*resource{},
		blockConfigs:  map[*moduleConfig]map[string]*blockConfig{},
		traceCache:    map[traceKey]origins{},
		constantCache: map[*expression]value{},
	}
	p.modules[""].config = doc.Configuration.Root
	for name, variable := range doc.Variables {
		p.variables[name] = parseKnown(variable.Value)
	}
	seen := map[string]bool{}
	for i := range doc.Changes {
		if change := &doc.Changes[i]; change.Deposed == "" {
			seen[change.Address] = true
			p.addChange(change)
		}
	}
	// The prior state has the data sources that planning has read, and what -target leaves alone.
	for _, values := range []*stateValues{doc.PlannedValues, doc.Values, doc.PriorState.Values} {
		cmp.Or(values, &stateValues{}).Root.each(func(in string, res *stateResource) {
			if !seen[res.Address] && res.Deposed == "" {
				seen[res.Address] = true
				attributes := parseValue(res.Values, nothingUnknown, res.Sensitive)
				p.add(p.newResource(in, res.resourceName, attributes))
			}
		})
	}
	p.findSecrets(&doc)
	return p, nil
}

// addChange adds one entry of resource_changes.
func (p *plan) addChange(change *resourceChange) {
	does := func(action string) bool { return slices.Contains(change.Change.Actions, action) }
	before := func() *resource {
		attributes := parseValue(change.Change.Before, nothingUnknown, change.Change.BeforeSensitive)
		return p.newResource(change.Module, change.resourceName, attributes)
	}
	if does("delete") || does("update") {
		former := before()
		former.deleted = does("delete") && !does("create")
		p.before[former.kind] = append(p.before[former.kind], former)
		if former.deleted {
			for _, name := range former.names() {
				p.deleted[identifier{former.kind, name}] = former
			}
			return
		}
	}
	if does("forget") && !does("create") {
		p.add(before()) // Terraform stops managing it, but it stays in the account.
		return
	}
	after := p.newResource(change.Module, change.resourceName,
		parseValue(change.Change.After, change.Change.AfterUnknown, change.Change.AfterSensitive))
	after.created = does("create")
	p.add(after)
}

// moduleAt returns the module with an address such as module.eks.module.group["app"], and creates it on first use.
func (p *plan) moduleAt(address string) *module {
	current := p.modules[""]
	prefix := ""
	// Each module takes two steps: the word "module", and its name with any index.
	for steps := splitAddress(address); len(steps) >= 2; steps = steps[2:] {
		name := steps[1].name
		key := steps[1].key
		prefix += ".module." + name + key
		if p.modules[prefix] == nil {
			mod := newModule()
			mod.parent = current
			mod.name = name
			mod.key = key
			if current.config != nil && current.config.Calls[name] != nil {
				mod.call = current.config.Calls[name]
				mod.config = mod.call.Module
			}
			p.modules[prefix] = mod
			current.children[name] = current.children[name].with(key, mod)
		}
		current = p.modules[prefix]
	}
	return current
}

func (p *plan) newResource(moduleAddress string, name resourceName, attributes value) *resource {
	res := &resource{value: attributes, address: name.Address, kind: name.Type, module: p.moduleAt(moduleAddress)}
	if name.Mode == "data" {
		res.kind = "data." + name.Type
	}
	if steps := splitAddress(name.Address); len(steps) > 0 {
		res.key = steps[len(steps)-1].key
	}
	res.blockName = res.kind + "." + name.Name
	res.config = p.blocksOf(res.module.config)[res.blockName]
	return res
}

// blocksOf returns a module's resource blocks by their names.
func (p *plan) blocksOf(config *moduleConfig) map[string]*blockConfig {
	if config != nil && p.blockConfigs[config] == nil {
		p.blockConfigs[config] = map[string]*blockConfig{}
		for _, block := range config.Resources {
			if block != nil {
				p.blockConfigs[config][block.Address] = block
			}
		}
	}
	return p.blockConfigs[config]
}

func (p *plan) add(res *resource) {
	res.module.resources[res.blockName] = res.module.resources[res.blockName].with(res.key, res)
	p.byKind[res.kind] = append(p.byKind[res.kind], res)
	p.resources = append(p.resources, res)
	for _, name := range res.names() {
		key := identifier{res.kind, name}
		p.byName[key] = append(p.byName[key], res)
	}
	for mod := res.module; mod != nil && res.created; mod = mod.parent {
		mod.created[res.kind] = append(mod.created[res.kind], res)
	}
}

// byIdentifier returns the one resource that has this ID, name or ARN. If the plan manages none, it returns a data
// source that has read it. Otherwise it returns nil.
func (p *plan) byIdentifier(kind, name string) *resource {
	managed := p.byName[identifier{kind, name}]
	if read := p.byName[identifier{"data." + kind, name}]; len(managed) == 0 && len(read) > 0 {
		return read[0]
	}
	return only(managed)
}

// deletedResource returns the resource with this ID, name or ARN if the plan deletes it and no other takes its
// name. Otherwise it returns nil.
func (p *plan) deletedResource(kind, name string) *resource {
	key := identifier{kind, name}
	if len(p.byName[key]) > 0 {
		return nil
	}
	return p.deleted[key]
}

// ofKinds lists the instances of several kinds.
func (p *plan) ofKinds(kinds ...string) []*resource {
	var instances []*resource
	for _, kind := range kinds {
		instances = append(instances, p.byKind[kind]...)
	}
	return instances
}
