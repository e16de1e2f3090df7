package preflight

// This file answers which resource, or which ID, an attribute will point to after the apply. A new resource has no ID
// yet, so such an attribute is traced: its references are followed to the resources of one kind, which is a Terraform
// type such as aws_subnet.

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/lists"
)

// linkedResource returns the one resource of a kind that the attribute at a path points to, or nil. A known value
// is looked up. An unknown one is traced through the references in the configuration.
func (p *plan) linkedResource(from *resource, kind string, path ...string) *resource {
	return p.linkedResourceIn(from, from.at(path...), kind, path...)
}

// linkedResourceIn is linkedResource with the attribute's value passed in, for a block that may be repeated.
func (p *plan) linkedResourceIn(from *resource, attribute value, kind string, path ...string) *resource {
	if attribute.isKnown() {
		return p.byIdentifier(kind, attribute.text)
	}
	return soleSource(p.traceOne(kind).from(from, path...), from.module, kind)
}

// soleSource returns the one resource that an unknown ID comes from, or nil if that is not certain.
// inModule is the module in which the ID is used.
func soleSource(traced origins, inModule *module, kind string) *resource {
	// The ID of an existing resource would be known, so only new ones count.
	hasNoIDYet := func(candidate *resource) bool { return candidate.created || !candidate.at("id").isKnown() }
	for _, candidates := range [][]*resource{traced.found, traced.ofSomeEntry} {
		// The same resource may have been found several times.
		if candidates := slices.Compact(lists.Keep(candidates, hasNoIDYet)); len(candidates) > 0 {
			return only(candidates)
		}
	}
	if !traced.incomplete || !singlePurposeKinds[kind] {
		return nil
	}
	// The references led through something that a plan does not show, such as a local. The module's only new
	// resource of the kind is taken. A VPC or a cluster may also be in a module above it.
	mayBeAbove := kind == "aws_vpc" || kind == "aws_eks_cluster"
	for mayBeAbove && len(inModule.created[kind]) == 0 && inModule.parent != nil {
		inModule = inModule.parent
	}
	return only(inModule.created[kind])
}

// singlePurposeKinds are the kinds for which a guess is safe: if a module creates only one, a reference that
// cannot be followed means that one. A role, a key or a security group may be for anything, so they are not here.
var singlePurposeKinds = lex.Set(`aws_launch_template aws_launch_configuration aws_iam_instance_profile
	aws_eks_cluster aws_vpc aws_internet_gateway aws_nat_gateway`)

// gatewayPrefixes holds the start of the ID of each kind of gateway. Rules tell a route's target by it.
var gatewayPrefixes = map[string]string{
	"aws_nat_gateway":      "nat",
	"aws_internet_gateway": "igw",
	"aws_vpc_endpoint":     "vpce",
}

// defaultIDAttributes is for the resources that take over one of a VPC's defaults. It has the attribute of the VPC
// that holds the default's ID.
var defaultIDAttributes = map[string]string{
	"aws_default_route_table":    "default_route_table_id",
	"aws_default_network_acl":    "default_network_acl_id",
	"aws_default_security_group": "default_security_group_id",
}

// idOf returns a resource's ID, or its address if it has no ID yet. It returns "" for nil.
func (p *plan) idOf(res *resource) string {
	if res == nil {
		return ""
	}
	if id := res.at("id").text; id != "" {
		return id
	}
	if prefix := gatewayPrefixes[res.kind]; prefix != "" {
		return prefix + "-new (" + res.address + ")"
	}
	if attribute := defaultIDAttributes[res.kind]; attribute != "" {
		if id := res.at(attribute).text; id != "" {
			return id
		}
		if vpc := p.vpcOf(res); vpc != nil {
			return p.idOf(p.implicitPart(vpc, attribute))
		}
	}
	return res.address
}

// vpcOf returns the VPC that a resource is in, or nil if it is not in the plan.
func (p *plan) vpcOf(res *resource) *resource {
	attribute := defaultIDAttributes[res.kind]
	if attribute != "" && res.omits("vpc_id") && !res.at("vpc_id").isKnown() {
		return p.linkedResource(res, "aws_vpc", attribute)
	}
	return p.linkedResource(res, "aws_vpc", "vpc_id")
}

// idAt returns the ID that the attribute at a path will hold. It returns "" if it holds none, or that is unknown.
func (p *plan) idAt(from *resource, kind string, path ...string) string {
	return p.idIn(from, from.at(path...), kind, path...)
}

// idIn is idAt with the attribute's value passed in, for a block that may be repeated.
func (p *plan) idIn(from *resource, attribute value, kind string, path ...string) string {
	if attribute.isKnown() {
		return attribute.text
	}
	return p.idOf(p.linkedResourceIn(from, attribute, kind, path...))
}

// idList is what is known about the IDs that a list will hold after the apply.
type idList struct {
	ids []string
	// mayHaveMore is true if the list may also hold other IDs.
	mayHaveMore bool
	// mayHaveFewer is true if the list may hold only some of these.
	mayHaveFewer bool
	// ofSomeEntry holds the IDs that some entry of a for_each refers to. That may or may not be this list's entry.
	ofSomeEntry []string
	// sources are the resources that the unknown IDs were traced to.
	sources []*resource
}

var idPrefixes = map[string]string{"aws_subnet": "subnet-", "aws_security_group": "sg-", "aws_route_table": "rtb-"}

// idsAt returns the IDs that the list at a path will hold.
func (p *plan) idsAt(from *resource, kind string, path ...string) idList {
	return p.idsIn(from, from.at(path...), kind, path...)
}

// idsIn is idsAt with the attribute's value passed in, for a block that may be repeated.
func (p *plan) idsIn(from *resource, attribute value, kind string, path ...string) idList {
	list := idList{ids: attribute.texts()}
	if attribute.isKnown() {
		return list
	}
	traced := p.traceList(kind).from(from, path...)
	if kind == "aws_subnet" && len(traced.ofSomeEntry) > 0 && !traced.manyEntries {
		// The for_each has only one entry, so these subnets are that entry's. They replace the module's default.
		traced = origins{found: traced.ofSomeEntry, conditional: traced.conditional}
	}
	list.sources = traced.found
	list.ofSomeEntry = lists.Convert(traced.ofSomeEntry, p.idOf)
	list.ids = append(list.ids, lists.Convert(traced.found, p.idOf)...)
	for _, text := range traced.constants {
		if strings.HasPrefix(text, idPrefixes[kind]) {
			list.ids = append(list.ids, text)
		}
	}
	list.ids = lists.DistinctNonEmpty(list.ids)
	list.mayHaveMore = traced.incomplete || (len(traced.found) == 0 && !from.omits(path...))
	// The IDs that were found may be only a default, which an entry of a for_each replaces.
	isOther := func(res *resource) bool { return !slices.Contains(traced.found, res) }
	list.mayHaveFewer = traced.conditional || slices.ContainsFunc(traced.ofSomeEntry, isOther)
	return list
}

// implicitPart returns a stand-in resource for something that AWS creates together with the owner, such as a VPC's
// main route table. attribute is the owner's attribute with its ID.
func (p *plan) implicitPart(owner *resource, attribute string) *resource {
	// Both attributes stand for the same table, as long as no other is made the main one.
	if attribute == "main_route_table_id" {
		attribute = "default_route_table_id"
	}
	// A data source that reads a new cluster shares that cluster's parts.
	if owner.kind == "data.aws_eks_cluster" && !owner.at("id").isKnown() {
		if cluster := p.linkedResource(owner, "aws_eks_cluster", "name"); cluster != nil {
			owner = cluster
		}
	}
	if owner.parts[attribute] == nil {
		id := owner.at(attribute)
		if attribute == "cluster_security_group_id" {
			id = owner.at("vpc_config", attribute)
		}
		if owner.parts == nil {
			owner.parts = map[string]*resource{}
		}
		owner.parts[attribute] = &resource{
			value:   value{fields: map[string]value{"id": id}},
			address: owner.address + "." + attribute,
			created: !id.isKnown(),
			module:  owner.module,
			owner:   owner,
		}
	}
	return owner.parts[attribute]
}
