package preflight

// This file turns aws_eks_node_group and aws_autoscaling_group resources into node groups. To trace a value that is
// unknown until the apply is to follow its references to the resources that it comes from. A gap is a note for the
// report of something that could not be checked.

import (
	"cmp"
	"maps"
	"strings"

	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/source"
)

// plannedGroup is a node group while its evidence is being put together.
type plannedGroup struct {
	evidence.Group
	resource *resource
	// template is the launch template or launch configuration. It is nil if there is none, or if it is not in the
	// plan.
	template *resource
	// module is nil unless a well-known module creates the group.
	module *moduleGroup
}

// newGroup starts a node group. If its name is unknown until the apply, it is called by its address.
func (b *builder) newGroup(res *resource, nameAttribute string) *plannedGroup {
	described := evidence.Group{Name: cmp.Or(res.at(nameAttribute).text, res.address), Address: res.address}
	return &plannedGroup{Group: described, resource: res, module: b.moduleGroup(res)}
}

// leavesToEKS reports whether an attribute is unknown only because EKS will choose its default.
func (g *plannedGroup) leavesToEKS(attribute string) bool {
	if g.resource.at(attribute).isKnown() {
		return false
	}
	if g.module == nil {
		return g.resource.omits(attribute)
	}
	given := g.module.Arguments.Field(attribute)
	return !given.Unknown && given.Text == "" && len(given.Items) == 0
}

// addGap records a part of the node group that the plan does not show. It can be checked once it exists.
func (g *plannedGroup) addGap(source, reason string) {
	g.addGapWithHint(source, reason, `To check it, run "eksjoin-doctor audit" after the apply.`)
}

func (g *plannedGroup) addGapWithHint(source, reason, hint string) {
	g.Gaps = append(g.Gaps, evidence.Gap{Source: source, Reason: reason, Hint: hint, Essential: true})
}

// addManaged adds an aws_eks_node_group to its cluster.
func (b *builder) addManaged(res *resource) {
	cluster := b.clusterFor(b.clusterNamedBy(res))
	group := b.newGroup(res, "node_group_name")
	decode.Nodegroup(&group.Group, plannedNodegroup(res))
	group.Issues = evidence.Fact[[]evidence.Issue]{} // A plan does not show health issues, so they are unknown.
	group.Subnets = b.network.subnetsOf(res, "subnet_ids")
	role := b.linkedResource(res, "aws_iam_role", "node_role_arn")
	group.Role = b.addNodeRole(cluster, role, res.at("node_role_arn").text)
	if res.at("launch_template").isSet() {
		// This sets group.UserTemplate, and also group.template if the plan has the launch template.
		b.findTemplate(group, "launch_template")
	}
	// Any image in the template makes the group's AMI custom, whatever its type says.
	if group.template != nil && group.template.at("image_id").isSet() {
		group.Kind = evidence.ManagedCustomAMI
	}
	b.readTemplate(cluster, group)
	if templateIsKnown := group.UserTemplate == nil || group.template != nil; templateIsKnown {
		b.addEKSCopy(cluster, group)
	}
	b.addGroup(cluster, group)
}

// plannedNodegroup returns an aws_eks_node_group as the API will describe it.
func plannedNodegroup(res *resource) *ekstypes.Nodegroup {
	planned := &ekstypes.Nodegroup{
		AmiType:        ekstypes.AMITypes(res.at("ami_type").text),
		Version:        new(res.at("version").text),
		ReleaseVersion: new(res.at("release_version").text),
		InstanceTypes:  res.at("instance_types").texts(),
		Labels:         res.at("labels").textMap(),
	}
	// The size matters only for a new node group that starts with no nodes.
	if size := res.at("scaling_config", "desired_size"); size.isKnown() && size.number == 0 && res.created {
		planned.ScalingConfig = &ekstypes.NodegroupScalingConfig{DesiredSize: new(int32)}
	}
	for _, taint := range res.at("taint").items {
		if taint.isKnown() {
			planned.Taints = append(planned.Taints, ekstypes.Taint{
				Key:    new(taint.at("key").text),
				Value:  new(taint.at("value").text),
				Effect: ekstypes.TaintEffect(taint.at("effect").text),
			})
		}
	}
	return planned
}

// addEKSCopy works out the launch template that EKS will really use: a copy of the user's, with EKS's defaults
// filled in.
func (b *builder) addEKSCopy(cluster *plannedCluster, group *plannedGroup) {
	next := evidence.Template{Name: "EKS's launch template"}
	if group.UserTemplate != nil {
		next = *group.UserTemplate
	} else {
		none := evidence.Document{Source: source.UserDataOf + group.Address, Bytes: evidence.Bytes{Exact: true}}
		next.UserData = evidence.Known(none)
	}
	if len(next.SecurityGroups) == 0 && cluster.resource != nil {
		next.SecurityGroups = []string{b.idOf(b.implicitPart(cluster.resource, "cluster_security_group_id"))}
	}
	choosesType := group.template != nil &&
		(group.template.at("instance_type").isSet() || group.template.at("instance_requirements").isSet())
	if !choosesType && group.leavesToEKS("instance_types") {
		group.InstanceTypes = []string{"t3.medium"} // EKS's default
	}
	if group.Kind == evidence.Managed && group.leavesToEKS("ami_type") {
		group.AMIType = defaultAMIType(cmp.Or(group.Version, cluster.Cluster.Version))
		group.OS = awsname.OS(group.AMIType)
	}
	if group.Kind == evidence.Managed && group.AMIType != "" {
		next.Image = group.AMIType
		cluster.Cluster.Images[group.AMIType] = decode.VendorImage(group.AMIType)
	}
	group.NextTemplate = &next
}

// defaultAMIType returns the AMI type that EKS gives a new node group of this Kubernetes version, or "" if the
// version is unknown.
func defaultAMIType(version string) string {
	switch {
	case len(version) != len("1.30"): // Versions of this length can be compared as strings.
		return ""
	case version < "1.30":
		return string(ekstypes.AMITypesAl2X8664)
	}
	return string(ekstypes.AMITypesAl2023X8664Standard)
}

// addSelfManaged adds an aws_autoscaling_group to its cluster, if its instances are EKS nodes.
func (b *builder) addSelfManaged(res *resource) {
	group := b.newGroup(res, "name")
	group.Kind = evidence.SelfManaged
	mixed := res.at("mixed_instances_policy", "launch_template")
	switch {
	case res.at("launch_configuration").isSet():
		b.findLaunchConfiguration(group)
	case len(mixed.items) == 0:
		b.findTemplate(group, "launch_template")
	default:
		b.findTemplate(group, "mixed_instances_policy", "launch_template", "launch_template_specification")
	}
	tags, allKnown := clusterTags(res, group.template)
	if allKnown {
		group.Tags = evidence.Known(tags)
	}
	key, isForEKS := b.clusterOf(group, taggedCluster(tags))
	if !isForEKS {
		return
	}
	cluster := b.clusterFor(key)
	for _, override := range mixed.at("override").items {
		// An override with a launch template of its own is left out, because it may have another AMI.
		hasOwnTemplate := override.at("launch_template_specification").isSet()
		if name := override.at("instance_type").text; name != "" && !hasOwnTemplate {
			group.InstanceTypes = append(group.InstanceTypes, name)
		}
	}
	group.Subnets = b.network.subnetsOf(res, "vpc_zone_identifier")
	b.readTemplate(cluster, group)
	if group.template != nil {
		b.addProfile(cluster, group)
	}
	group.NextTemplate = new(*group.UserTemplate)
	b.addGroup(cluster, group)
}

// clusterOf finds the cluster of an Auto Scaling group. tagged is the cluster's name in its tags, or "".
// It reports false if nothing shows that the instances are EKS nodes.
func (b *builder) clusterOf(group *plannedGroup, tagged string) (clusterKey, bool) {
	const kind = "aws_eks_cluster"
	if tagged != "" {
		if found := b.byIdentifier(kind, tagged); found != nil {
			return clusterKey{resource: found}, true
		}
		return clusterKey{name: tagged}, true
	}
	clusters := b.traceOne(kind)
	if group.module != nil {
		traced := clusters.variable(group.resource.module, "cluster_name")
		return clusterKey{resource: soleSource(traced, group.resource.module, kind)}, true
	}
	if group.template == nil {
		return clusterKey{}, false
	}
	if traced := clusters.from(group.template, "user_data"); len(traced.found) > 0 {
		return clusterKey{resource: traced.found[0]}, true
	}
	if traced := clusters.from(group.resource, "tag"); len(traced.found) > 0 {
		return clusterKey{resource: traced.found[0]}, true
	}
	// Nothing refers to a cluster. If the instances look like nodes, they belong to the plan's only cluster.
	// Unknown user data in a module that creates a cluster most likely waits for that cluster's endpoint.
	createsCluster := len(group.template.module.created[kind]) > 0
	waitsForCluster := createsCluster && !group.template.at("user_data").isKnown()
	image, _ := b.imageOf(group.template)
	isEKSImage := image.EKSOptimized.Value || (image.OS != "" && image.Version != "")
	looksLikeNodes := waitsForCluster || isEKSImage || boot.MentionsBootstrap(plainUserData(group.template))
	return clusterKey{resource: only(b.byKind[kind])}, looksLikeNodes
}

// addGroup adds a finished node group to its cluster, with the architectures of its instance types.
func (b *builder) addGroup(cluster *plannedCluster, group *plannedGroup) {
	types := group.InstanceTypes
	if group.UserTemplate != nil && group.UserTemplate.InstanceType != "" {
		types = append([]string{group.UserTemplate.InstanceType}, types...)
	}
	for _, name := range types {
		if architecture := awsname.Architecture(name); architecture != "" {
			cluster.Cluster.InstanceTypes[name] = evidence.InstanceType{Architectures: []string{architecture}}
		}
	}
	cluster.add(group.resource, group.Group)
}

const clusterTagPrefix = "kubernetes.io/cluster/"

// clusterTags returns the tags of a new instance that tie it to a cluster. allKnown is false if there may be
// others.
func clusterTags(group, template *resource) (tags map[string]string, allKnown bool) {
	tags = map[string]string{}
	allKnown = template != nil && group.at("tag").isKnown() && !group.at("tags").isSet()
	if template != nil {
		allKnown = allKnown && template.at("tag_specifications").isKnown()
		for _, specification := range template.at("tag_specifications").items {
			if specification.at("resource_type").text == "instance" {
				maps.Copy(tags, specification.at("tags").textMap())
			}
		}
	}
	for _, tag := range group.at("tag").items {
		if tag.at("propagate_at_launch").isTrue {
			tags[tag.at("key").text] = tag.at("value").text
		}
	}
	maps.DeleteFunc(tags, func(key, _ string) bool {
		return !strings.HasPrefix(key, clusterTagPrefix) && key != "eks:cluster-name" && key != "KubernetesCluster"
	})
	return tags, allKnown
}

// taggedCluster returns the name of the cluster in an instance's tags, or "".
func taggedCluster(tags map[string]string) string {
	for _, key := range lists.SortedKeys(tags) {
		if name, ok := strings.CutPrefix(key, clusterTagPrefix); ok {
			return name
		}
	}
	return tags["eks:cluster-name"]
}
