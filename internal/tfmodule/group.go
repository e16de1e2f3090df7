package tfmodule

// This file reads one node group from the arguments of a well-known Terraform module. Its Release says how that version
// of the module treats them.

import (
	"cmp"
	"maps"
	"slices"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
)

// Group is a node group as a module's arguments describe it.
type Group struct {
	Release
	// Key is the group's key in its map, and empty where the call is for one group.
	Key     string
	Managed bool
	// Arguments is an object with the group's own arguments, and the call's defaults for those that it leaves out.
	Arguments Value
}

// Groups returns the node groups in the arguments of a call: first the managed ones and then the self-managed,
// each sorted by key.
func (c Call) Groups(arguments Value) []Group {
	if c.Entry != Cluster {
		return []Group{{Release: c.Release, Managed: c.Entry == ManagedGroup, Arguments: arguments}}
	}
	var groups []Group
	for _, managed := range []bool{true, false} {
		for _, key := range slices.Sorted(maps.Keys(arguments.Field(argumentPrefix(managed) + "s").Fields)) {
			groups = append(groups, c.Group(arguments, managed, key))
		}
	}
	return groups
}

// argumentPrefix returns the start of the names of terraform-aws-eks's arguments for one kind of node group, such as
// eks_managed_node_groups and eks_managed_node_group_defaults.
func argumentPrefix(managed bool) string {
	if managed {
		return "eks_managed_node_group"
	}
	return "self_managed_node_group"
}

// Group returns one group of a call of the whole module.
func (r Release) Group(arguments Value, managed bool, key string) Group {
	entry := arguments.Field(argumentPrefix(managed) + "s").Field(key)
	merged := Value{Fields: map[string]Value{}, Unknown: entry.Unknown, Ref: entry.Ref}
	if defaults := arguments.Field(argumentPrefix(managed) + "_defaults"); r.hasDefaults && !entry.Unknown {
		maps.Copy(merged.Fields, defaults.Fields)
		merged.Unknown = defaults.Unknown
	}
	maps.Copy(merged.Fields, entry.Fields)
	return Group{Release: r, Key: key, Managed: managed, Arguments: merged}
}

// AMIType is the group's ami_type, or the module's default. It is empty where EKS chooses, or it is not known.
func (g Group) AMIType() string {
	given := g.Arguments.Field("ami_type")
	switch {
	case given.hasUnknown():
		return ""
	case g.Managed:
		return cmp.Or(given.Text, g.managedType)
	}
	return cmp.Or(given.Text, g.selfManagedType)
}

// OS is the system that the module writes the user data for, which need not be the image's. It is
// empty where that is not known.
func (g Group) OS() evidence.OS {
	if g.readsAMIType && g.Arguments.Field("ami_type").hasUnknown() {
		return ""
	}
	if os := awsname.OS(g.AMIType()); g.readsAMIType && (os != "" || !g.readsPlatform) {
		return os
	}
	platform := g.Arguments.Field("platform")
	if !platform.isGiven() || platform.Text == "linux" {
		return evidence.AL2
	}
	return awsname.OS(platform.Text)
}

// Image returns the argument that sets a custom AMI.
func (g Group) Image() Value {
	if g.Family == CloudPosse {
		return firstOf(g.Arguments.Field("ami_image_id"))
	}
	return g.Arguments.Field("ami_id")
}

// firstOf reads an optional value in cloudposse's style: a list of one or none.
func firstOf(list Value) Value {
	if len(list.Items) > 0 {
		return list.Items[0]
	}
	return Value{Unknown: list.Unknown, Ref: list.Ref}
}

// Kind returns the kind of the node group, which decides what EKS adds to the user data. It is empty if that is
// unknown.
func (g Group) Kind() evidence.Kind {
	image := g.Image()
	switch {
	case !g.Managed:
		return evidence.SelfManaged
	case image.hasUnknown() || g.usesOtherTemplate():
		return ""
	case image.Text != "", g.Family == CloudPosse && g.callsBootstrap():
		return evidence.ManagedCustomAMI
	}
	return evidence.Managed
}

// usesOtherTemplate reports whether the group may use a launch template that the module does not create.
func (g Group) usesOtherTemplate() bool {
	return g.Arguments.Fields["launch_template_id"].isGiven() &&
		(g.Family == CloudPosse || g.Arguments.Field("create_launch_template").Text == "false")
}

// Labels are those that the module gives to EKS, as far as they are known. A self-managed group has none.
func (g Group) Labels() map[string]string {
	labels := map[string]string{}
	for key, value := range g.argumentForEKS("labels").Fields {
		if !value.hasUnknown() {
			labels[key] = value.Text
		}
	}
	return labels
}

// Taints are those that the module gives to EKS, as key=value:NoSchedule, as far as they are known.
func (g Group) Taints() []string {
	given := g.argumentForEKS("taints")
	items := slices.Clone(given.Items)
	for _, key := range slices.Sorted(maps.Keys(given.Fields)) {
		items = append(items, given.Fields[key])
	}
	var taints []string
	for _, item := range items {
		key := item.Field("key")
		value := item.Field("value")
		effect := item.Field("effect")
		if !key.hasUnknown() && !value.hasUnknown() && !effect.hasUnknown() {
			taints = append(taints, decode.Taint{Key: key.Text, Value: value.Text, Effect: effect.Text}.String())
		}
	}
	return taints
}

// argumentForEKS returns an argument that the module passes to the EKS API, such as labels. A self-managed group
// has none.
func (g Group) argumentForEKS(name string) Value {
	switch {
	case !g.Managed:
		return Value{}
	case g.Family == CloudPosse:
		return g.Arguments.Field("kubernetes_" + name)
	}
	return g.Arguments.Field(name)
}

// Facts is what a module takes from the cluster. An empty field is not known.
type Facts struct {
	Name, Endpoint, CA, ServiceCIDR string
	IPv6                            bool
	// GivenIPv4Range is the call's cluster_service_ipv4_cidr, which older releases pass to managed groups alone.
	GivenIPv4Range string
}

// UserData renders the launch template's user data. It returns false where even its form is not
// known: the user has a template of their own, or an argument that chooses the form is unknown.
func (g Group) UserData(cluster Facts) (Text, bool) {
	for _, fact := range []*string{&cluster.Name, &cluster.Endpoint, &cluster.CA, &cluster.ServiceCIDR} {
		*fact = cmp.Or(*fact, evidence.Mask)
	}
	if g.OS() == "" || g.usesOtherTemplate() {
		return nil, false
	}
	if g.Family == CloudPosse {
		return g.cloudPosseUserData(cluster)
	}
	return g.eksUserData(cluster)
}
