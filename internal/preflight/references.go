package preflight

// This file traces a value that is unknown until the apply back to the resources that it comes from. A plan does
// not show an expression, but only the references in it. They are followed through variables, outputs and
// for_each.
//
// A kind is a Terraform type, such as aws_subnet. A key is an index with its brackets, such as [0] or ["a"]. A step is
// one name of a reference, with its key. callerKey is the key of the instance that holds the expression, or "".

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/tfmodule"
)

// origins says where a value that is unknown until the apply may come from, among the resources of one kind.
type origins struct {
	// found holds the resources that the value refers to.
	found []*resource
	// ofSomeEntry holds the resources that some entry of a for_each refers to. A plan does not show which entry.
	ofSomeEntry []*resource
	// manyEntries is true if that for_each has more than one entry.
	manyEntries bool
	// constants holds the constant strings that the value may also be made of.
	constants []string
	// incomplete is true if a reference could not be followed, so that the value may also come from elsewhere.
	incomplete bool
	// conditional is true if a condition may choose only some of what was found.
	conditional bool
}

func (o origins) isEmpty() bool { return len(o.found)+len(o.ofSomeEntry) == 0 }

// plus returns the origins of both. It changes neither, because origins are cached.
func (o origins) plus(other origins) origins {
	return origins{
		found:       concat(o.found, other.found),
		ofSomeEntry: concat(o.ofSomeEntry, other.ofSomeEntry),
		manyEntries: o.manyEntries || other.manyEntries,
		constants:   concat(o.constants, other.constants),
		incomplete:  o.incomplete || other.incomplete,
		conditional: o.conditional || other.conditional,
	}
}

// concat joins two slices without writing to either.
func concat[T any](a, b []T) []T {
	if len(a) == 0 {
		return b
	}
	return append(slices.Clip(a), b...)
}

// tracer follows references to the resources of one kind.
type tracer struct {
	*plan
	kind string
	// wantsOne is true if the value is one ID and not a list. If an expression refers both to a resource of its own
	// module and to a variable, the resource is then taken, as in coalesce(aws_iam_role.this.arn, var.role_arn).
	wantsOne bool
}

// traceOne returns a tracer for a value that is the ID of one resource of the kind.
func (p *plan) traceOne(kind string) tracer { return tracer{plan: p, kind: kind, wantsOne: true} }

// traceList returns a tracer for a value that is a list of such IDs.
func (p *plan) traceList(kind string) tracer { return tracer{plan: p, kind: kind} }

// scope is where an expression stands, which decides what its references mean.
type scope struct {
	module *module
	// block is the resource or module block around the expression. It is nil for an output or a local.
	block *blockConfig
	// name is the name of a module block, and key is the index of the block's instance.
	name, key string
}

// caller returns the scope of the arguments that the module is called with.
func (m *module) caller() scope {
	return scope{module: m.parent, block: m.call, name: m.name, key: m.key}
}

// traceKey identifies the result of one call of [tracer.follow].
type traceKey struct {
	scope
	kind       string
	wantsOne   bool
	expression *expression
}

// from traces the argument of a resource at a path.
func (t tracer) from(res *resource, path ...string) origins {
	if res.config == nil {
		return origins{incomplete: true}
	}
	block := path[0]
	if isDynamicBlock := res.config.Expressions[block] == nil && len(res.at(block).items) > 0; isDynamicBlock {
		// A plan does not show the expressions of a dynamic block. Modules usually fill one from a variable of the
		// same name.
		traced := t.variable(res.module, block)
		traced.incomplete = true
		return traced
	}
	var traced origins
	for _, argument := range argumentsAt(res.config.Expressions, path) {
		traced = traced.plus(t.follow(scope{module: res.module, block: res.config, key: res.key}, argument))
	}
	return traced
}

// follow traces one expression, which may be nil.
func (t tracer) follow(in scope, expr *expression) origins {
	key := traceKey{scope: in, kind: t.kind, wantsOne: t.wantsOne, expression: expr}
	if cached, done := t.traceCache[key]; done || expr == nil {
		return cached
	}
	t.traceCache[key] = origins{} // This ends a cycle of references.
	var traced origins
	switch {
	case expr.Constant != nil:
		traced.constants = t.constant(expr).allTexts()
	case len(expr.References) == 0:
		traced.incomplete = true
	default:
		traced = t.references(in, tfmodule.Local{References: withoutPrefixes(expr.References)})
	}
	t.traceCache[key] = traced
	return traced
}

// withoutPrefixes drops each reference that is only the start of the one before it. A plan lists aws_subnet.a.id,
// and then also aws_subnet.a.
func withoutPrefixes(references []string) []string {
	var kept []string
	for i, reference := range references {
		if i == 0 || !lex.HasPrefix(references[i-1], reference+".", reference+"[") {
			kept = append(kept, reference)
		}
	}
	return kept
}

// references traces all the references of an expression or a local, and joins the results.
func (t tracer) references(in scope, expr tfmodule.Local) origins {
	// terraform-aws-eks attaches the cluster's security group only to the node groups that turn this switch on.
	if slices.Contains(expr.References, "each.value."+tfmodule.PrimaryGroupSwitch) {
		if enabled := t.eachValue(in).at(tfmodule.PrimaryGroupSwitch); !enabled.isTrue {
			return origins{incomplete: enabled.unknown}
		}
	}
	// An expression that uses each or count most likely picks the instance that has its own key.
	callerKey := ""
	usesKey := func(reference string) bool { return lex.HasPrefix(reference, "each.", "count.") }
	if slices.ContainsFunc(expr.References, usesKey) {
		callerKey = in.key
	}
	var local, passedIn origins
	var withResult, withoutResult int
	for _, reference := range expr.References {
		if reference == "each.key" || reference == "count.index" {
			continue
		}
		traced := t.reference(in, callerKey, reference)
		switch {
		case len(traced.found) == 0:
			withoutResult++
		case expr.Either: // The local's value is the first of its references that exists.
			return traced
		default:
			withResult++
		}
		if lex.HasPrefix(reference, "var.", "each.") {
			passedIn = passedIn.plus(traced)
		} else {
			local = local.plus(traced)
		}
	}
	if t.wantsOne && len(local.found) > 0 {
		return local
	}
	all := local.plus(passedIn)
	// Two lists and one other reference look like: var.public ? public_subnets : private_subnets.
	all.conditional = all.conditional || (withResult > 1 && withoutResult > 0)
	return all
}

// reference traces one reference, such as var.subnets, module.vpc.private_subnets or aws_subnet.a[0].id.
func (t tracer) reference(in scope, callerKey, reference string) origins {
	steps := splitAddress(reference)
	// "data.aws_ami" becomes one step, so that the name is the second step, as it is for a resource.
	if len(steps) > 2 && steps[0].name == "data" {
		steps = append([]step{{name: "data." + steps[1].name}}, steps[2:]...)
	}
	if len(steps) < 2 {
		return origins{}
	}
	target := steps[1]
	attributes := steps[2:]
	switch steps[0].name {
	case "var":
		return t.variable(in.module, target.name).narrowed(steps[len(steps)-1].key, callerKey)
	case "module":
		var traced origins
		for _, child := range in.module.children[target.name].pick(target.key, callerKey) {
			traced = traced.plus(t.outputs(child, attributes))
		}
		if len(attributes) > 0 {
			return traced.narrowed(attributes[0].key, callerKey)
		}
		return traced
	case "local":
		// A plan does not show locals, but tfmodule knows those of the well-known modules.
		local, known := tfmodule.LocalOf(in.module.declares, reference)
		if !known {
			return origins{incomplete: true}
		}
		return t.references(scope{module: in.module}, local).narrowed(target.key, callerKey)
	case "each":
		return t.each(in, attributes)
	case "path", "terraform":
		return origins{}
	}
	block := in.module.resources[steps[0].name+"."+target.name]
	return t.resources(block.pick(target.key, callerKey), attributes)
}

// variable traces the argument that a module's variable is given.
func (t tracer) variable(mod *module, name string) origins {
	switch {
	case mod.parent == nil:
		return origins{constants: t.variables[name].allTexts()}
	case mod.call == nil:
		return origins{incomplete: true}
	}
	return t.follow(mod.caller(), mod.call.Expressions[name])
}

// outputs traces the output of a module that the first step selects.
func (t tracer) outputs(mod *module, steps []step) origins {
	if mod.config == nil {
		return origins{incomplete: true}
	}
	if len(steps) > 0 {
		return t.follow(scope{module: mod}, mod.config.Outputs[steps[0].name].Expression)
	}
	// A plan lists module.group[each.key].id only as module.group, so any of the outputs may be meant.
	traced := origins{conditional: true}
	for _, name := range lists.SortedKeys(mod.config.Outputs) {
		traced = traced.plus(t.follow(scope{module: mod}, mod.config.Outputs[name].Expression))
	}
	return traced
}

// each traces each.value, or an attribute of it, to what the block's for_each ranges over.
func (t tracer) each(in scope, attributes []step) origins {
	entry := t.eachValue(in)
	if !entry.unknown {
		for _, attribute := range attributes {
			entry = entry.at(attribute.name)
		}
		return origins{constants: entry.allTexts()}
	}
	if in.block == nil {
		return origins{incomplete: true}
	}
	ranged := t.follow(scope{module: in.module}, in.block.ForEach)
	// The block may range over the resources themselves, as in for_each = aws_subnet.private.
	if same := ranged.narrowed("", in.key).found; len(same) == 1 && same[0].key == in.key {
		return origins{found: same}
	}
	isAlone := in.block.Module != nil && len(in.module.children[in.name].all) == 1
	return origins{
		ofSomeEntry: concat(ranged.found, ranged.ofSomeEntry),
		manyEntries: ranged.manyEntries || !isAlone,
		incomplete:  true,
	}
}

// implicitParts lists, for each kind, the attributes of other resources that hold the ID of one which AWS creates
// by itself.
var implicitParts = map[string][]string{
	"aws_security_group": {"cluster_security_group_id", "default_security_group_id"},
	"aws_route_table":    {"default_route_table_id", "main_route_table_id"},
	"aws_network_acl":    {"default_network_acl_id"},
}

// relayArguments is for the resources that only pass values on. It has the argument that takes those values.
var relayArguments = map[string]string{"time_sleep": "triggers", "null_resource": "triggers", "terraform_data": "input"}

// resources traces a reference to instances of one resource block. attributes is the rest of the reference.
func (t tracer) resources(instances []*resource, attributes []step) origins {
	if len(instances) == 0 {
		return origins{}
	}
	first := instances[0]
	last := ""
	if len(attributes) > 0 {
		last = attributes[len(attributes)-1].name
	}
	// A data source, and a resource such as aws_default_route_table, count as the plain kind.
	kind := strings.Replace(strings.TrimPrefix(first.kind, "data."), "aws_default_", "aws_", 1)
	switch {
	case kind == t.kind && (first.isManaged() || first.at("id").isKnown()):
		return origins{found: instances}
	case slices.Contains(implicitParts[t.kind], last) && len(instances) == 1:
		return origins{found: []*resource{t.implicitPart(first, last)}}
	case relayArguments[kind] != "" && len(instances) == 1:
		return t.from(first, relayArguments[kind])
	case t.kind == "aws_eks_cluster" && first.kind == "data.aws_eks_cluster":
		return t.from(first, "name")
	case t.kind == "aws_kms_key" && kind == "aws_kms_alias":
		return t.from(first, "target_key_id")
	case t.kind == kind:
		return origins{incomplete: true}
	}
	// The reference is to another kind. That may still hold such an ID: in an attribute, or because a data source
	// can find anything.
	mayHoldID := !first.isManaged() || len(attributes) == 0 || lex.HasSuffix(last, "_id", "_ids", "_arn", "groups")
	return origins{incomplete: mayHoldID && !harmlessSources[first.kind]}
}

// harmlessSources are the data sources that never return the ID of a resource that is traced.
var harmlessSources = lex.Set("data.aws_ami data.aws_partition data.aws_region data.aws_availability_zones " +
	"data.aws_caller_identity data.aws_iam_policy_document")

// narrowed applies an index, as [keyed.pick] does, to a list that came through a variable or an output. It does so
// only if the list is exactly the instances of one block.
func (o origins) narrowed(literalKey, callerKey string) origins {
	if len(o.found) < 2 || literalKey+callerKey == "" {
		return o
	}
	first := o.found[0]
	block := first.module.resources[first.blockName]
	if len(block.all) != len(o.found) || block.all[len(block.all)-1] != o.found[len(o.found)-1] {
		return o
	}
	if picked := block.pick(literalKey, callerKey); len(picked) > 0 {
		o.found = picked
	}
	return o
}
