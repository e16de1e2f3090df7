package tfsource

// This file reads the calls of the well-known EKS modules, whose source is not in the folder. Package tfmodule
// knows what they do. isQuoted means that the source is a piece of a ticket, which may leave arguments out. A gap is
// a note for the report of something that could not be checked.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/source"
	"eksjoin-doctor/internal/tfmodule"
)

// argumentTable remembers where each value that was passed to package tfmodule is written. A value's Ref is its
// index here, plus one.
type argumentTable []argument

// argument is one such value. text is set only for a string, a number or a bool.
type argument struct {
	value cty.Value
	at    sourceLine
	text  source.Text
}

// add converts a value to the type of package tfmodule, and records it and all its parts.
func (a *argumentTable) add(value cty.Value, at sourceLine) tfmodule.Value {
	at = lineIn(value, at)
	*a = append(*a, argument{value: value, at: at})
	converted := tfmodule.Value{Ref: len(*a), Unknown: !value.IsKnown()}
	keys, items, isCollection := elements(value)
	switch plain, _ := value.Unmark(); {
	case !isCollection:
		text := traceOf(value, at).plain()
		(*a)[converted.Ref-1].text = text
		if !converted.Unknown {
			converted.Text = text.String()
		}
	case plain.Type().IsObjectType(), plain.Type().IsMapType():
		converted.Fields = map[string]tfmodule.Value{}
		for i, item := range items {
			converted.Fields[stringOf(keys[i])] = a.add(item, at)
		}
	default:
		for _, item := range items {
			converted.Items = append(converted.Items, a.add(item, at))
		}
	}
	return converted
}

// of returns the argument that a value was made from. For a value that was not given, it returns the object around
// it.
func (a argumentTable) of(value tfmodule.Value) argument { return a[max(0, value.Ref-1)] }

// withPlaces converts the user data that a module renders, and gives each of the user's pieces its place.
func (a argumentTable) withPlaces(text tfmodule.Text) (whole source.Text) {
	for _, piece := range text {
		if !piece.Own || piece.Ref == 0 {
			whole = append(whole, source.Added(piece.Text)...)
		} else if given := a[piece.Ref-1]; given.text.String() == piece.Text {
			whole = append(whole, given.text...)
		} else {
			whole = append(whole, given.at.computed(piece.Text)...)
		}
	}
	return whole
}

// knownCall recognises the well-known module that a module block calls. A ticket may leave out the source and the
// version, so there the arguments decide.
func (i *blockInstance) knownCall() (tfmodule.Call, bool) {
	from := constantOf(i.block, "source")
	version := constantOf(i.block, "version")
	// kubernetes_version is new in version 21 of the module.
	if i.module.isQuoted && version == "" && !i.has("kubernetes_version") {
		version = "< 21"
	}
	call, isKnown := tfmodule.BySource(from, version)
	if !isKnown && i.module.isQuoted && i.hasGroupMaps() {
		return tfmodule.BySource(string(tfmodule.EKS), version)
	}
	return call, isKnown && i.calledModule() == nil
}

// groupMaps are the arguments of terraform-aws-eks that hold node groups.
var groupMaps = []string{"eks_managed_node_groups", "self_managed_node_groups"}

func (i *blockInstance) hasGroupMaps() bool { return slices.ContainsFunc(groupMaps, i.has) }

// moduleCluster returns what the call of a well-known module says about its cluster.
func (i *blockInstance) moduleCluster() source.Cluster {
	call, _ := i.knownCall()
	if call.Entry != tfmodule.Cluster { // The call is for one node group.
		cluster := clusterOf(i.get("cluster_name"))
		cluster.ServiceCIDR = cmp.Or(cluster.ServiceCIDR, i.text("cluster_service_cidr"))
		return cluster
	}
	return source.Cluster{
		Name:        cmp.Or(i.text("cluster_name"), i.text("name")),
		Version:     cmp.Or(i.text("cluster_version"), i.text("kubernetes_version")),
		ServiceCIDR: cmp.Or(i.text("cluster_service_ipv4_cidr"), i.text("service_ipv4_cidr")),
	}
}

// knownOutputs returns the outputs of a well-known module. Only the cluster's name and version are known.
func (i *blockInstance) knownOutputs() cty.Value {
	if call, isKnown := i.knownCall(); !isKnown || call.Entry != tfmodule.Cluster {
		return cty.DynamicVal
	}
	cluster := i.moduleCluster()
	outputs := map[string]cty.Value{"cluster_name": i.identity(cluster.Name)}
	for name := range strings.FieldsSeq("cluster_version cluster_endpoint cluster_certificate_authority_data " +
		"cluster_service_cidr cluster_ip_family cluster_id cluster_arn") {
		outputs[name] = cty.DynamicVal
	}
	if cluster.Version != "" {
		outputs["cluster_version"] = cty.StringVal(cluster.Version)
	}
	return cty.ObjectVal(outputs)
}

// addModuleGroups adds the node groups of a well-known module. An unknown module that seems to create some becomes
// a gap.
func (i *blockInstance) addModuleGroups() {
	mod := i.module
	call, isKnown := i.knownCall()
	if !isKnown {
		if i.calledModule() == nil && !mod.isQuoted && i.seemsToMakeNodes() {
			mod.Gaps = append(mod.Gaps, evidence.Gap{
				Essential: true,
				Hint:      givePlan,
				Source:    i.address() + " in " + i.line().file.Name,
				Reason:    "the module is not in the given folder, and analyze does not know this module or version",
			})
		}
		return
	}
	var given argumentTable
	// The call itself is recorded first, so that a value with no line of its own gets the call's.
	all := tfmodule.Value{Fields: map[string]tfmodule.Value{}, Ref: given.add(null, i.line()).Ref}
	for _, name := range slices.Sorted(maps.Keys(i.Attributes)) {
		if !slices.Contains([]string{"source", "version", "providers", "depends_on"}, name) {
			all.Fields[name] = given.add(i.get(name), i.line())
		}
	}
	if isOff(all) {
		return
	}
	for _, name := range groupMaps {
		if all.Field(name).Unknown && !mod.isQuoted {
			mod.Gaps = append(mod.Gaps, evidence.Gap{
				Source:    name + " of " + i.address(),
				Reason:    "the source files do not show its value",
				Hint:      givePlan,
				Essential: true,
			})
		}
	}
	for _, each := range call.Groups(all) {
		if !isOff(each.Arguments) {
			i.addModuleGroup(each, given)
		}
	}
}

func isOff(arguments tfmodule.Value) bool {
	return arguments.Field("create").Text == "false" || arguments.Field("enabled").Text == "false"
}

// seemsToMakeNodes reports whether a call of some other module has the arguments of node groups.
func (i *blockInstance) seemsToMakeNodes() bool {
	for name := range i.Attributes {
		if lex.Contains(name, "node_groups", "worker_groups", "ami_type", "bootstrap_user_data", "bootstrap_extra") {
			return true
		}
	}
	return false
}

// addModuleGroup adds one node group of a well-known module.
func (i *blockInstance) addModuleGroup(moduleGroup tfmodule.Group, given argumentTable) {
	group := i.newGroup(moduleGroup.Key)
	if moduleGroup.Key != "" {
		kind := "self_managed_node_group"
		if moduleGroup.Managed {
			kind = "eks_managed_node_group"
		}
		group.Address += fmt.Sprintf(".module.%s[%q]", kind, moduleGroup.Key)
		group.Place = given.of(moduleGroup.Arguments).at.place()
		i.module.Places[group.Address] = group.Place
	}
	group.Cluster = i.moduleCluster()
	group.Kind = moduleGroup.Kind()
	image := given.of(moduleGroup.Image())
	hasImage := moduleGroup.Image().Text != "" || moduleGroup.Image().Unknown
	if group.Kind == "" && hasImage && blockOf(image.value) != nil {
		group.Kind = evidence.ManagedCustomAMI // The ID is unknown, but it comes from a data source, so there is one.
	}
	// The module's default OS is not taken for a custom AMI, which may have another, or for an incomplete quotation.
	arguments := moduleGroup.Arguments
	isOSSet := arguments.Field("ami_type").Text != "" || arguments.Field("platform").Text != ""
	defaultApplies := !hasImage && !i.module.isQuoted && moduleGroup.AMIType() != ""
	if isOSSet || defaultApplies {
		group.OS = moduleGroup.OS()
	}
	if hasImage {
		group.SetImage(imageName(image.value))
	} else if moduleGroup.Managed {
		group.AMIType = moduleGroup.AMIType()
	}
	copySettings(&group, moduleGroup, given)

	text, isKnown := moduleGroup.UserData(tfmodule.Facts{
		Name:           group.Cluster.Name,
		ServiceCIDR:    group.Cluster.ServiceCIDR,
		GivenIPv4Range: i.text("cluster_service_ipv4_cidr"),
		IPv6:           cmp.Or(i.text("cluster_ip_family"), i.text("ip_family")) == "ipv6",
	})
	group.UserData = given.withPlaces(text)
	if !isKnown {
		group.Skip("it comes from your own template, or from an argument whose value the source files do not show",
			givePlan)
	}
	if hasImage && !slices.ContainsFunc(text, func(piece tfmodule.Piece) bool { return piece.Own }) {
		// The user wrote none of the user data, so a finding about it cites the line that sets the AMI.
		group.Blamed = image.at.place()
	}
	if !i.module.isQuoted {
		i.module.addGroup(group)
	} else if isKnown && (hasImage || group.UserData.HasOwnPart()) {
		i.addQuotedGroup(group, moduleGroup)
	}
}

// addQuotedGroup adds a module's node group from a ticket.
func (i *blockInstance) addQuotedGroup(group source.Group, moduleGroup tfmodule.Group) {
	// The poster may have left out the argument that turns the module's bootstrap call on.
	mayBeIncomplete := i.module.isCut || !i.has("source")
	showsBootstrap := moduleGroup.Arguments.Field("enable_bootstrap_user_data").Text == "true"
	if mayBeIncomplete && moduleGroup.Managed && !showsBootstrap {
		group.Kind = ""
	}
	i.module.Groups = append(i.module.Groups, group)
}

// copySettings gives a node group the labels, taints, instance types and metadata options in a module's arguments.
func copySettings(group *source.Group, moduleGroup tfmodule.Group, given argumentTable) {
	arguments := moduleGroup.Arguments
	labels := moduleGroup.Labels()
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		ref := cmp.Or(arguments.Field("labels").Fields[key].Ref, arguments.Field("kubernetes_labels").Fields[key].Ref)
		group.AddLabel(key, labels[key], given.of(tfmodule.Value{Ref: ref}).at.place())
	}
	group.Taints = moduleGroup.Taints()
	if types := arguments.Fields["instance_types"]; moduleGroup.Managed && types.Ref > 0 {
		group.InstanceTypes = knownStrings(given.of(types).value)
	}
	group.Template.MetadataOff = arguments.Field("metadata_options").Field("http_endpoint").Text == "disabled"
}
