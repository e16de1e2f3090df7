package tfsource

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

// arguments holds the values that were given to tfmodule, by their Ref, which counts from 1.
type arguments []argument

type argument struct {
	value cty.Value
	at    line
	text  source.Text
}

func (a *arguments) add(value cty.Value, at line) tfmodule.Value {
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

// of returns the argument that a value was made from. For one that was not given, it is the object that lacks it.
func (a arguments) of(value tfmodule.Value) argument { return a[max(0, value.Ref-1)] }

// placed gives a module's user data the places of the arguments in it.
func (a arguments) placed(text tfmodule.Text) (whole source.Text) {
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

// knownCall says which known module a call is of. A ticket may leave out its source, or quote an old one.
func (i *instance) knownCall() (tfmodule.Call, bool) {
	from := constantOf(i.block, "source")
	version := constantOf(i.block, "version")
	if i.m.isQuoted && version == "" && !i.has("kubernetes_version") {
		version = "< 21"
	}
	call, isKnown := tfmodule.BySource(from, version)
	if !isKnown && i.m.isQuoted && i.namesGroups() {
		return tfmodule.BySource(string(tfmodule.EKS), version)
	}
	return call, isKnown && i.called() == nil
}

var groupMaps = []string{"eks_managed_node_groups", "self_managed_node_groups"}

func (i *instance) namesGroups() bool { return slices.ContainsFunc(groupMaps, i.has) }

func (i *instance) moduleCluster() source.Cluster {
	call, _ := i.knownCall()
	if call.Entry != tfmodule.Cluster {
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

// knownOutputs gives the name and the version of a known module's cluster, and nothing of the rest.
func (i *instance) knownOutputs() cty.Value {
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

func (i *instance) addModuleGroups() {
	m := i.m
	call, isKnown := i.knownCall()
	if !isKnown {
		if i.called() == nil && !m.isQuoted && i.seemsToMakeNodes() {
			m.Gaps = append(m.Gaps, evidence.Gap{
				Source: i.address() + " in " + i.line().file.Name, Essential: true, Hint: givePlan,
				Reason: "its source is not in the given folder, and it is no module or release that is known",
			})
		}
		return
	}
	var given arguments
	all := tfmodule.Value{Fields: map[string]tfmodule.Value{}, Ref: given.add(null, i.line()).Ref}
	for _, name := range slices.Sorted(maps.Keys(i.Attributes)) {
		if name != "source" && name != "version" && name != "providers" && name != "depends_on" {
			all.Fields[name] = given.add(i.get(name), i.line())
		}
	}
	if isOff(all) {
		return
	}
	for _, name := range groupMaps {
		if all.Field(name).Unknown && !m.isQuoted {
			m.Gaps = append(m.Gaps, evidence.Gap{
				Source: name + " of " + i.address(), Reason: "its value is not in the source", Hint: givePlan, Essential: true,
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

// seemsToMakeNodes says whether a call of some other module has the arguments of node groups.
func (i *instance) seemsToMakeNodes() bool {
	for name := range i.Attributes {
		if lex.Contains(name, "node_groups", "worker_groups", "ami_type", "bootstrap_user_data", "bootstrap_extra") {
			return true
		}
	}
	return false
}

func (i *instance) addModuleGroup(made tfmodule.Group, given arguments) {
	m := i.m
	group := i.newGroup(made.Key)
	if made.Key != "" {
		kind := "self_managed_node_group"
		if made.Managed {
			kind = "eks_managed_node_group"
		}
		group.Address += fmt.Sprintf(".module.%s[%q]", kind, made.Key)
		group.Place = given.of(made.Arguments).at.place()
		m.Places[group.Address] = group.Place
	}
	group.Cluster = i.moduleCluster()
	group.Kind = made.Kind()
	image := given.of(made.Image())
	hasImage := made.Image().Text != "" || made.Image().Unknown
	if group.Kind == "" && ownerOf(image.value) != nil && hasImage {
		group.Kind = evidence.ManagedCustomAMI
	}
	// The module writes for the OS that it is told of, and another AMI may run another.
	isOSNamed := made.Arguments.Field("ami_type").Text != "" || made.Arguments.Field("platform").Text != ""
	if isOSNamed || (!hasImage && !m.isQuoted && made.AMIType() != "") {
		group.OS = made.OS()
	}
	if hasImage {
		group.SetImage(imageName(image.value))
	} else if made.Managed {
		group.AMIType = made.AMIType()
	}
	labels := made.Labels()
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		written := cmp.Or(made.Arguments.Field("labels").Fields[key].Ref,
			made.Arguments.Field("kubernetes_labels").Fields[key].Ref)
		group.AddLabel(key, labels[key], given.of(tfmodule.Value{Ref: written}).at.place())
	}
	group.Taints = made.Taints()
	if types := made.Arguments.Fields["instance_types"]; made.Managed && types.Ref > 0 {
		group.InstanceTypes = knownStrings(given.of(types).value)
	}
	group.Template.MetadataOff = made.Arguments.Field("metadata_options").Field("http_endpoint").Text == "disabled"
	text, isKnown := made.UserData(tfmodule.Facts{
		Name: group.Cluster.Name, ServiceCIDR: group.Cluster.ServiceCIDR,
		GivenIPv4Range: i.text("cluster_service_ipv4_cidr"),
		IPv6:           cmp.Or(i.text("cluster_ip_family"), i.text("ip_family")) == "ipv6",
	})
	if group.UserData = given.placed(text); !isKnown {
		group.Skip("it comes from a template of your own, or from an argument whose value is not in the source", givePlan)
	}
	if hasImage && !slices.ContainsFunc(text, func(p tfmodule.Piece) bool { return p.Own }) {
		group.Blamed = image.at.place()
	}
	if !m.isQuoted {
		m.addGroup(group)
		return
	}
	if isShown := hasImage || group.UserData.HasOwnPart(); !isShown || !isKnown {
		return
	}
	isEnabled := made.Arguments.Field("enable_bootstrap_user_data").Text == "true"
	// What a poster left out may turn the bootstrap on.
	if (m.isCut || !i.has("source")) && made.Managed && !isEnabled {
		group.Kind = ""
	}
	m.Groups = append(m.Groups, group)
}
