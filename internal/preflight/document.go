package preflight

// This file declares the parts of "terraform show -json" that are read. hashicorp/terraform-json is not used,
// because it reads a computed argument as null, and parses a large plan several times.

import (
	"bytes"
	"encoding/json"
)

// document is the whole output, for a plan or for state. Values is set only for state.
type document struct {
	Format        string `json:"format_version"`
	Errored       bool
	Variables     map[string]struct{ Value json.RawMessage }
	Values        *stateValues
	PlannedValues *stateValues                  `json:"planned_values"`
	PriorState    struct{ Values *stateValues } `json:"prior_state"`
	Changes       []resourceChange              `json:"resource_changes"`
	Configuration struct {
		Root *moduleConfig `json:"root_module"`
	}
}

// stateValues holds the outputs and the resources of state, or of a plan's result.
type stateValues struct {
	Outputs map[string]struct {
		Sensitive bool
		Value     json.RawMessage
	}
	Root stateModule `json:"root_module"`
}

// stateModule is one module within stateValues.
type stateModule struct {
	Address   string
	Resources []stateResource
	Children  []stateModule `json:"child_modules"`
}

// resourceName identifies a resource, in state and in a change alike.
type resourceName struct{ Address, Mode, Type, Name string }

// stateResource is one resource within stateValues. A deposed one is an old copy that waits to be deleted.
type stateResource struct {
	resourceName
	Deposed   string `json:"deposed_key"`
	Values    json.RawMessage
	Sensitive json.RawMessage `json:"sensitive_values"`
}

// resourceChange is what a plan does to one resource.
type resourceChange struct {
	resourceName
	Module  string `json:"module_address"`
	Deposed string
	Change  struct {
		Actions         []string
		Before, After   json.RawMessage
		AfterUnknown    json.RawMessage `json:"after_unknown"`
		BeforeSensitive json.RawMessage `json:"before_sensitive"`
		AfterSensitive  json.RawMessage `json:"after_sensitive"`
	}
}

// moduleConfig is the configuration of one module.
type moduleConfig struct {
	Resources []*blockConfig
	Calls     map[string]*blockConfig `json:"module_calls"`
	Outputs   map[string]struct{ Expression *expression }
	Variables map[string]struct {
		Default   json.RawMessage
		Sensitive bool
	}
}

// blockConfig is a resource block or a module block.
type blockConfig struct {
	Address      string
	Expressions  map[string]*expression
	ForEach      *expression `json:"for_each_expression"`
	DependsOn    []string    `json:"depends_on"`
	Provisioners []struct{}
	Module       *moduleConfig
}

// expression is the value of an argument in the configuration, or all nested blocks of one name. It has neither a
// constant nor references if only functions compute it.
type expression struct {
	Constant   json.RawMessage `json:"constant_value"`
	References []string
	blocks     []map[string]*expression
}

func (e *expression) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("[")) {
		return json.Unmarshal(data, &e.blocks)
	}
	// A nested block may have its own argument called "references", of any type. So an error is ignored.
	type plain expression
	_ = json.Unmarshal(data, (*plain)(e))
	return nil
}

// argumentsAt returns the expressions at a path, one for each nested block on the way. A provider may treat blocks
// such as route as one attribute. Their references are then all in one expression.
func argumentsAt(expressions map[string]*expression, path []string) []*expression {
	given := expressions[path[0]]
	switch {
	case given == nil:
		return nil
	case len(path) == 1 || given.blocks == nil:
		return []*expression{given}
	}
	var all []*expression
	for _, block := range given.blocks {
		all = append(all, argumentsAt(block, path[1:])...)
	}
	return all
}

// each calls visit for every resource in the module and in the modules below it.
func (m *stateModule) each(visit func(module string, res *stateResource)) {
	for i := range m.Resources {
		visit(m.Address, &m.Resources[i])
	}
	for i := range m.Children {
		m.Children[i].each(visit)
	}
}
