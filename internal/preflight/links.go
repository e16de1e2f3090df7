package preflight

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/lists"
)

// link returns the one resource of the kind that an attribute names, or nil. A known value is
// looked up. An unknown one is followed through the configuration's references.
func (p *plan) link(from *instance, kind string, path ...string) *instance {
	return p.linkValue(from, from.at(path...), kind, path...)
}

// linkValue is link for an attribute of one of several blocks.
func (p *plan) linkValue(from *instance, attribute value, kind string, path ...string) *instance {
	if attribute.known() {
		return p.named(kind, attribute.text)
	}
	return p.soleSource(search{p, kind, true}.from(from, path...), from.module, kind)
}

// guessable kinds are made for one end, so that a module's only new one is the one that its locals name.
// A role, a key or a security group may be for anything.
var guessable = lex.Set("aws_launch_template aws_launch_configuration aws_iam_instance_profile aws_eks_cluster " +
	"aws_vpc aws_internet_gateway aws_nat_gateway")

// soleSource picks the resource that an unknown value comes from. That is one which the plan creates.
func (p *plan) soleSource(t trail, in *module, kind string) *instance {
	for _, candidates := range [][]*instance{t.found, t.pooled} {
		var sole *instance
		for _, candidate := range candidates {
			switch {
			case !candidate.created && candidate.at("id").known():
			case sole != nil && sole != candidate:
				return nil
			default:
				sole = candidate
			}
		}
		if sole != nil {
			return sole
		}
	}
	if !t.lost || !guessable[kind] {
		return nil
	}
	isShared := kind == "aws_vpc" || kind == "aws_eks_cluster"
	for isShared && len(in.created[kind]) == 0 && in.parent != nil {
		in = in.parent
	}
	return only(in.created[kind])
}

// gatewayPrefixes are the starts of IDs, by which a route's target shows what it is.
var gatewayPrefixes = map[string]string{
	"aws_nat_gateway": "nat", "aws_internet_gateway": "igw", "aws_vpc_endpoint": "vpce",
}

// defaults gives, for a resource that adopts what a VPC has anyway, the VPC's attribute with its ID.
var defaults = map[string]string{
	"aws_default_route_table":    "default_route_table_id",
	"aws_default_network_acl":    "default_network_acl_id",
	"aws_default_security_group": "default_security_group_id",
}

// idOf is a resource's ID, or its address until it has one. It is empty for nil.
func (p *plan) idOf(i *instance) string {
	switch {
	case i == nil:
		return ""
	case i.at("id").text != "":
		return i.at("id").text
	case gatewayPrefixes[i.kind] != "":
		return gatewayPrefixes[i.kind] + "-new (" + i.address + ")"
	case defaults[i.kind] != "" && i.at(defaults[i.kind]).text != "":
		return i.at(defaults[i.kind]).text
	case defaults[i.kind] != "":
		if vpc := p.vpcOf(i); vpc != nil {
			return p.idOf(p.partOf(vpc, defaults[i.kind]))
		}
	}
	return i.address
}

func (p *plan) vpcOf(i *instance) *instance {
	if attribute := defaults[i.kind]; attribute != "" && i.omits("vpc_id") && !i.at("vpc_id").known() {
		return p.link(i, "aws_vpc", attribute)
	}
	return p.link(i, "aws_vpc", "vpc_id")
}

// idAt is the ID that an attribute will have, and empty where it has none or that is not known.
func (p *plan) idAt(from *instance, kind string, path ...string) string {
	return p.idIn(from, from.at(path...), kind, path...)
}

func (p *plan) idIn(from *instance, attribute value, kind string, path ...string) string {
	if attribute.known() {
		return attribute.text
	}
	return p.idOf(p.linkValue(from, attribute, kind, path...))
}

// idList is the IDs that a list will hold.
type idList struct {
	ids []string
	// lacksSome says that it may hold others too, and hasSpare that it may not hold all of these.
	lacksSome, hasSpare bool
	// offered holds what some entry of a for_each names, which may be for this list.
	offered []string
	// sources are the resources that unknown IDs were traced to.
	sources []*instance
}

var idPrefixes = map[string]string{"aws_subnet": "subnet-", "aws_security_group": "sg-", "aws_route_table": "rtb-"}

func (p *plan) idsAt(from *instance, kind string, path ...string) idList {
	return p.idsIn(from, from.at(path...), kind, path...)
}

func (p *plan) idsIn(from *instance, attribute value, kind string, path ...string) idList {
	list := idList{ids: attribute.texts()}
	if attribute.known() {
		return list
	}
	t := search{p, kind, false}.from(from, path...)
	if kind == "aws_subnet" && len(t.pooled) > 0 && !t.shared {
		// A module's only entry names subnets of its own, which take the place of the default.
		t = trail{found: t.pooled, chosen: t.chosen}
	}
	list.sources = t.found
	list.offered = lists.Convert(t.pooled, p.idOf)
	list.ids = append(list.ids, lists.Convert(t.found, p.idOf)...)
	for _, text := range t.constants {
		if strings.HasPrefix(text, idPrefixes[kind]) {
			list.ids = append(list.ids, text)
		}
	}
	list.ids = lists.Distinct(list.ids)
	list.lacksSome = t.lost || (len(t.found) == 0 && !from.omits(path...))
	// An entry of a for_each may take the place of the default.
	isOther := func(i *instance) bool { return !slices.Contains(t.found, i) }
	list.hasSpare = t.chosen || slices.ContainsFunc(t.pooled, isOther)
	return list
}
