package preflight

import (
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/tfmodule"
)

// trail is where a value that is unknown until apply may come from, among the resources of one kind.
type trail struct {
	found []*instance
	// pooled holds what some entry of a for_each names. A plan does not show which entry.
	pooled []*instance
	// shared says that the for_each has several entries.
	shared bool
	// constants holds the texts that were passed in on the way.
	constants []string
	// lost says that the value may come from somewhere that could not be followed.
	lost bool
	// chosen says that a condition may choose among what was found.
	chosen bool
}

func (t trail) isEmpty() bool { return len(t.found)+len(t.pooled) == 0 }

// and never writes to a slice, because trails are cached.
func (t trail) and(other trail) trail {
	return trail{
		found: joined(t.found, other.found), pooled: joined(t.pooled, other.pooled),
		constants: joined(t.constants, other.constants),
		lost:      t.lost || other.lost, chosen: t.chosen || other.chosen, shared: t.shared || other.shared,
	}
}

func joined[T any](a, b []T) []T {
	if len(a) == 0 {
		return b
	}
	return append(slices.Clip(a), b...)
}

// search follows references to the resources of one kind.
type search struct {
	*plan
	kind string
	// single says that the value is one ID. What a module makes itself then comes before what it is given.
	single bool
}

// scope is where an expression stands: in a module, and in one instance of a block.
type scope struct {
	module *module
	block  *blockConfig
	// name is that of a module block.
	name, key string
}

// caller is where the module's arguments stand.
func (m *module) caller() scope { return scope{m.parent, m.call, m.name, m.key} }

type visit struct {
	scope
	kind       string
	single     bool
	expression *expression
}

// from follows an argument of a resource.
func (s search) from(i *instance, path ...string) trail {
	if i.config == nil {
		return trail{lost: true}
	}
	var whole trail
	given := argumentsAt(i.config.Expressions, path)
	for _, argument := range given {
		whole = whole.and(s.follow(scope{module: i.module, block: i.config, key: i.key}, argument))
	}
	if isDynamic := len(given) == 0 && i.config.Expressions[path[0]] == nil && len(i.at(path[0]).items) > 0; isDynamic {
		// A plan leaves dynamic blocks out. Modules name the variable that fills one after it.
		whole = s.variable(i.module, path[0])
		whole.lost = true
	}
	return whole
}

func (s search) follow(in scope, e *expression) trail {
	at := visit{in, s.kind, s.single, e}
	if known, done := s.trails[at]; done || e == nil {
		return known
	}
	s.trails[at] = trail{}
	var whole trail
	switch {
	case e.Constant != nil:
		whole.constants = s.constant(e).allTexts()
	case len(e.References) == 0:
		whole.lost = true
	default:
		whole = s.references(in, longest(e.References), false)
	}
	s.trails[at] = whole
	return whole
}

// longest drops the copies of each reference that a plan lists without their last steps.
func longest(references []string) []string {
	var kept []string
	for i, reference := range references {
		if i == 0 || !lex.HasPrefix(references[i-1], reference+".", reference+"[") {
			kept = append(kept, reference)
		}
	}
	return kept
}

func (s search) references(in scope, references []string, firstOnly bool) trail {
	if slices.Contains(references, "each.value."+tfmodule.PrimaryGroupSwitch) {
		if on := s.eachValue(in).at(tfmodule.PrimaryGroupSwitch); !on.isTrue {
			return trail{lost: on.unknown}
		}
	}
	index := ""
	if slices.ContainsFunc(references, func(r string) bool { return lex.HasPrefix(r, "each.", "count.") }) {
		index = in.key
	}
	var own, given trail
	fruitful := 0
	barren := 0
	for _, reference := range references {
		if reference == "each.key" || reference == "count.index" {
			continue
		}
		next := s.reference(in, index, reference)
		switch {
		case len(next.found) == 0:
			barren++
		case firstOnly:
			return next
		default:
			fruitful++
		}
		if lex.HasPrefix(reference, "var.", "each.") {
			given = given.and(next)
		} else {
			own = own.and(next)
		}
	}
	if s.single && len(own.found) > 0 {
		return own
	}
	whole := own.and(given)
	whole.chosen = whole.chosen || (fruitful > 1 && barren > 0)
	return whole
}

func (s search) reference(in scope, index, reference string) trail {
	steps := splitAddress(reference)
	if len(steps) > 2 && steps[0].name == "data" {
		steps = append([]step{{name: "data." + steps[1].name}}, steps[2:]...)
	}
	if len(steps) < 2 {
		return trail{}
	}
	switch first, second := steps[0].name, steps[1]; first {
	case "var":
		return s.variable(in.module, second.name).narrowed(steps[len(steps)-1].key, index)
	case "module":
		var whole trail
		for _, child := range in.module.children[second.name].pick(second.key, index) {
			whole = whole.and(s.outputs(child, steps[2:]))
		}
		if len(steps) > 2 {
			return whole.narrowed(steps[2].key, index)
		}
		return whole
	case "local":
		local, known := tfmodule.LocalOf(in.module.declares, reference)
		if !known {
			return trail{lost: true}
		}
		return s.references(scope{module: in.module}, local.References, local.Either).narrowed(second.key, index)
	case "each":
		return s.each(in, steps[2:])
	case "path", "terraform":
		return trail{}
	}
	return s.resources(in.module.resources[steps[0].name+"."+steps[1].name].pick(steps[1].key, index), steps[2:])
}

func (s search) variable(m *module, name string) trail {
	switch {
	case m.parent == nil:
		return trail{constants: s.variables[name].allTexts()}
	case m.call == nil:
		return trail{lost: true}
	}
	return s.follow(m.caller(), m.call.Expressions[name])
}

func (s search) outputs(m *module, steps []step) trail {
	if m.config == nil {
		return trail{lost: true}
	}
	if len(steps) > 0 {
		return s.follow(scope{module: m}, m.config.Outputs[steps[0].name].Expression)
	}
	// module.group[each.key].id is listed only as module.group.
	whole := trail{chosen: true}
	for _, name := range lists.SortedKeys(m.config.Outputs) {
		whole = whole.and(s.follow(scope{module: m}, m.config.Outputs[name].Expression))
	}
	return whole
}

// each follows each.value, or an attribute of it, to what the block ranges over.
func (s search) each(in scope, attributes []step) trail {
	entry := s.eachValue(in)
	if !entry.unknown {
		for _, attribute := range attributes {
			entry = entry.at(attribute.name)
		}
		return trail{constants: entry.allTexts()}
	}
	if in.block == nil {
		return trail{lost: true}
	}
	ranged := s.follow(scope{module: in.module}, in.block.ForEach)
	// It may range over the resources themselves.
	if own := ranged.narrowed("", in.key).found; len(own) == 1 && own[0].key == in.key {
		return trail{found: own}
	}
	isAlone := in.block.Module != nil && len(in.module.children[in.name].all) == 1
	return trail{pooled: joined(ranged.found, ranged.pooled), lost: true, shared: ranged.shared || !isAlone}
}

// madeAlong names the attributes that hold the ID of what AWS makes along with a resource, by its kind.
var madeAlong = map[string][]string{
	"aws_security_group": {"cluster_security_group_id", "default_security_group_id"},
	"aws_route_table":    {"default_route_table_id", "main_route_table_id"},
	"aws_network_acl":    {"default_network_acl_id"},
}

// relays are resources that only hand values on, by the argument that takes those.
var relays = map[string]string{"time_sleep": "triggers", "null_resource": "triggers", "terraform_data": "input"}

// resources follows a reference to instances of one block.
func (s search) resources(instances []*instance, attributes []step) trail {
	if len(instances) == 0 {
		return trail{}
	}
	first := instances[0]
	last := ""
	if len(attributes) > 0 {
		last = attributes[len(attributes)-1].name
	}
	switch kind := strings.Replace(strings.TrimPrefix(first.kind, "data."), "aws_default_", "aws_", 1); {
	case kind == s.kind && (first.isManaged() || first.at("id").known()):
		return trail{found: instances}
	case slices.Contains(madeAlong[s.kind], last) && len(instances) == 1:
		return trail{found: []*instance{s.partOf(first, last)}}
	case relays[kind] != "" && len(instances) == 1:
		return s.from(first, relays[kind])
	case s.kind == "aws_eks_cluster" && first.kind == "data.aws_eks_cluster":
		return s.from(first, "name")
	case s.kind == "aws_kms_key" && kind == "aws_kms_alias":
		return s.from(first, "target_key_id")
	case s.kind == kind:
		return trail{lost: true}
	}
	// Another resource's attribute may be a copy of the ID, and a data source may find anything.
	mayHoldID := !first.isManaged() || len(attributes) == 0 || lex.HasSuffix(last, "_id", "_ids", "_arn", "groups")
	return trail{lost: mayHoldID && !harmlessSources[first.kind]}
}

var harmlessSources = lex.Set("data.aws_ami data.aws_partition data.aws_region data.aws_availability_zones " +
	"data.aws_caller_identity data.aws_iam_policy_document")

// partOf stands for what AWS makes along with a resource, such as a VPC's main route table.
func (p *plan) partOf(owner *instance, attribute string) *instance {
	if attribute == "main_route_table_id" {
		attribute = "default_route_table_id"
	}
	if owner.kind == "data.aws_eks_cluster" && !owner.at("id").known() {
		if cluster := p.link(owner, "aws_eks_cluster", "name"); cluster != nil {
			owner = cluster
		}
	}
	if owner.parts[attribute] == nil {
		id := owner.at(attribute)
		if attribute == "cluster_security_group_id" {
			id = owner.at("vpc_config", attribute)
		}
		if owner.parts == nil {
			owner.parts = map[string]*instance{}
		}
		owner.parts[attribute] = &instance{
			value:   value{fields: map[string]value{"id": id}},
			address: owner.address + "." + attribute, created: !id.known(), module: owner.module, owner: owner,
		}
	}
	return owner.parts[attribute]
}

// pick takes the instance that a reference spells out, or else the one with the referrer's key. A
// count that is too high wraps around, as element() does.
func (k keyed[T]) pick(spelled, own string) []T {
	var none T
	if count, err := strconv.Atoi(strings.Trim(own, "[]")); err == nil && len(k.all) > 0 {
		own = "[" + strconv.Itoa(count%len(k.all)) + "]"
	}
	switch {
	case spelled != "" && k.byKey[spelled] == none:
		return nil
	case spelled != "":
		return []T{k.byKey[spelled]}
	case own != "" && k.byKey[own] != none:
		return []T{k.byKey[own]}
	}
	return k.all
}

// narrowed applies an index to a list that came through a variable or an output, if that is one block's instances.
func (t trail) narrowed(spelled, own string) trail {
	if len(t.found) < 2 || spelled+own == "" {
		return t
	}
	first := t.found[0]
	block := first.module.resources[first.block]
	if len(block.all) != len(t.found) || block.all[len(block.all)-1] != t.found[len(t.found)-1] {
		return t
	}
	if picked := block.pick(spelled, own); len(picked) > 0 {
		t.found = picked
	}
	return t
}
