package preflight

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
)

// launcher is a group in the making.
type launcher struct {
	evidence.Group
	resource *instance
	// template is the launch template or configuration, and nil if there is none or the plan does not hold it.
	template *instance
	// module is nil unless a known module makes the group.
	module *moduleGroup
}

// newLauncher names a group by its address where its name waits for apply.
func (b *builder) newLauncher(r *instance, nameAttribute string) *launcher {
	group := evidence.Group{Name: cmp.Or(r.at(nameAttribute).text, r.address), Address: r.address}
	return &launcher{Group: group, resource: r, module: b.moduleGroup(r)}
}

// leavesToEKS says that an attribute is unknown only because EKS will choose its default.
func (g *launcher) leavesToEKS(attribute string) bool {
	if g.resource.at(attribute).known() || g.module == nil {
		return !g.resource.at(attribute).known() && g.resource.omits(attribute)
	}
	given := g.module.Arguments.Field(attribute)
	return !given.Unknown && given.Text == "" && len(given.Items) == 0
}

func (g *launcher) addGap(source, reason string) {
	g.Gaps = append(g.Gaps, evidence.Gap{
		Source: source, Reason: reason, Essential: true, Hint: "Run audit after the apply.",
	})
}

func (b *builder) addManaged(r *instance) {
	c := b.cluster(b.clusterNamedBy(r))
	g := b.newLauncher(r, "node_group_name")
	decode.Nodegroup(&g.Group, plannedNodegroup(r))
	g.Issues = evidence.Fact[[]evidence.Issue]{}
	g.Subnets = b.network.subnetsOf(r, "subnet_ids")
	g.Role = b.addNodeRole(c, b.link(r, "aws_iam_role", "node_role_arn"), r.at("node_role_arn").text)
	if r.at("launch_template").set() {
		b.findTemplate(g, "launch_template")
	}
	// Any image in the template makes the group's AMI custom, whatever its type says.
	if g.template != nil && g.template.at("image_id").set() {
		g.Kind = evidence.ManagedCustomAMI
	}
	b.readTemplate(c, g)
	if g.Own == nil || g.template != nil {
		b.addEKSCopy(c, g)
	}
	b.finish(c, g)
}

func plannedNodegroup(r *instance) *ekstypes.Nodegroup {
	planned := &ekstypes.Nodegroup{
		AmiType: ekstypes.AMITypes(r.at("ami_type").text), Version: new(r.at("version").text),
		ReleaseVersion: new(r.at("release_version").text), InstanceTypes: r.at("instance_types").texts(),
		Labels: r.at("labels").textMap(),
	}
	if size := r.at("scaling_config", "desired_size"); size.known() && size.number == 0 && r.created {
		planned.ScalingConfig = &ekstypes.NodegroupScalingConfig{DesiredSize: new(int32)}
	}
	for _, taint := range r.at("taint").items {
		if taint.known() {
			planned.Taints = append(planned.Taints, ekstypes.Taint{
				Key: new(taint.at("key").text), Value: new(taint.at("value").text),
				Effect: ekstypes.TaintEffect(taint.at("effect").text),
			})
		}
	}
	return planned
}

// addEKSCopy works out the template that EKS will launch from: the user's, with EKS's defaults.
func (b *builder) addEKSCopy(c *cluster, g *launcher) {
	next := evidence.Template{Name: "EKS's launch template"}
	if g.Own != nil {
		next = *g.Own
	} else {
		none := evidence.Document{Source: "user data of " + g.Address, Bytes: evidence.Bytes{Exact: true}}
		next.UserData = evidence.Known(none)
	}
	if len(next.SecurityGroups) == 0 && c.resource != nil {
		next.SecurityGroups = []string{b.idOf(b.partOf(c.resource, "cluster_security_group_id"))}
	}
	choosesType := g.template != nil &&
		(g.template.at("instance_type").set() || g.template.at("instance_requirements").set())
	if !choosesType && g.leavesToEKS("instance_types") {
		g.InstanceTypes = []string{"t3.medium"}
	}
	if g.Kind == evidence.Managed && g.leavesToEKS("ami_type") {
		g.AMIType = defaultAMIType(cmp.Or(g.Version, c.Cluster.Version))
		g.OS = awsname.OS(g.AMIType)
	}
	if g.Kind == evidence.Managed && g.AMIType != "" {
		next.Image = g.AMIType
		c.Cluster.Images[g.AMIType] = decode.VendorImage(g.AMIType)
	}
	g.Next = &next
}

// defaultAMIType is what EKS gives a new group of this Kubernetes version.
func defaultAMIType(version string) string {
	switch {
	case len(version) != len("1.30"):
		return ""
	case version < "1.30":
		return string(ekstypes.AMITypesAl2X8664)
	}
	return string(ekstypes.AMITypesAl2023X8664Standard)
}

func (b *builder) addSelfManaged(r *instance) {
	g := b.newLauncher(r, "name")
	g.Kind = evidence.SelfManaged
	mixed := r.at("mixed_instances_policy", "launch_template")
	switch {
	case r.at("launch_configuration").set():
		b.findLaunchConfiguration(g)
	case len(mixed.items) == 0:
		b.findTemplate(g, "launch_template")
	default:
		b.findTemplate(g, "mixed_instances_policy", "launch_template", "launch_template_specification")
	}
	tags, allKnown := clusterTags(r, g.template)
	if allKnown {
		g.Tags = evidence.Known(tags)
	}
	key, isForEKS := b.clusterOf(g, taggedCluster(tags))
	if !isForEKS {
		return
	}
	c := b.cluster(key)
	for _, override := range mixed.at("override").items {
		// One with a template of its own may have another AMI.
		if name := override.at("instance_type").text; name != "" && !override.at("launch_template_specification").set() {
			g.InstanceTypes = append(g.InstanceTypes, name)
		}
	}
	g.Subnets = b.network.subnetsOf(r, "vpc_zone_identifier")
	b.readTemplate(c, g)
	if g.template != nil {
		b.addProfile(c, g)
	}
	g.Next = new(*g.Own)
	b.finish(c, g)
}

// clusterOf ties an Auto Scaling group to its cluster. It returns false for a group of other servers.
func (b *builder) clusterOf(g *launcher, tagged string) (clusterKey, bool) {
	byName := func(name string) clusterKey {
		if resource := b.named("aws_eks_cluster", name); resource != nil {
			return clusterKey{resource: resource}
		}
		return clusterKey{name: name}
	}
	if tagged != "" {
		return byName(tagged), true
	}
	clusters := search{b.plan, "aws_eks_cluster", true}
	if g.module != nil {
		named := clusters.variable(g.resource.module, "cluster_name")
		return clusterKey{resource: b.soleSource(named, g.resource.module, clusters.kind)}, true
	}
	sole := clusterKey{resource: only(b.byKind["aws_eks_cluster"])}
	if g.template == nil {
		return sole, false
	}
	if named := clusters.from(g.template, "user_data"); len(named.found) > 0 {
		return clusterKey{resource: named.found[0]}, true
	}
	if named := clusters.from(g.resource, "tag"); len(named.found) > 0 {
		return clusterKey{resource: named.found[0]}, true
	}
	// User data that waits for apply, beside a new cluster, may well wait for its endpoint.
	mayWait := !g.template.at("user_data").known() && len(g.template.module.created["aws_eks_cluster"]) > 0
	image, _ := b.imageOf(g.template)
	isEKSImage := image.EKSOptimized.Value || (image.OS != "" && image.Version != "")
	return sole, mayWait || isEKSImage || boot.Mentioned(plainUserData(g.template))
}

func (b *builder) finish(c *cluster, g *launcher) {
	types := g.InstanceTypes
	if g.Own != nil && g.Own.InstanceType != "" {
		types = append([]string{g.Own.InstanceType}, types...)
	}
	for _, name := range types {
		if architecture := awsname.Architecture(name); architecture != "" {
			c.Cluster.InstanceTypes[name] = evidence.InstanceType{Architectures: []string{architecture}}
		}
	}
	c.add(g.resource, g.Group)
}

const clusterTagPrefix = "kubernetes.io/cluster/"

// clusterTags returns those of the next instance's tags that tie it to a cluster.
func clusterTags(group, template *instance) (tags map[string]string, allKnown bool) {
	tags = map[string]string{}
	allKnown = template != nil && group.at("tag").known() && !group.at("tags").set()
	if template != nil {
		allKnown = allKnown && template.at("tag_specifications").known()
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

func taggedCluster(tags map[string]string) string {
	for _, key := range lists.SortedKeys(tags) {
		if name, ok := strings.CutPrefix(key, clusterTagPrefix); ok {
			return name
		}
	}
	return tags["eks:cluster-name"]
}
