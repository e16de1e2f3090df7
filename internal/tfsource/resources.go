package tfsource

// This file finds the node groups and launch templates of a module. isQuoted means that the source is a piece of a
// ticket, and isCut that a part of it was left out. A group's Kind is "" if it is unknown whether its launch template
// sets an AMI. Group.Skip says in the report why its user data was not checked.

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/boot/unwrap"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/source"
)

// addGroups adds the node groups of a root module and of all modules below it. A launch template for nodes that no
// group uses counts as a group.
func (m *module) addGroups() {
	var templates []*blockInstance
	m.visit(func(instance *blockInstance) {
		switch typeOf(instance.block) {
		case "aws_eks_node_group":
			m.addGroup(instance.managedGroup())
		case "aws_autoscaling_group":
			if group, isOfEKS := instance.selfManagedGroup(); isOfEKS {
				m.addGroup(group)
			}
		case "aws_launch_template", "aws_launch_configuration":
			templates = append(templates, instance)
		case "module":
			instance.addModuleGroups()
		}
	})
	if m.isQuoted && len(m.topLevel.Attributes) > 0 {
		// A ticket may quote only the arguments of a module's call, without the block around them.
		block := &hclsyntax.Block{
			Type:      "module",
			Labels:    []string{"eks"},
			Body:      m.topLevel,
			TypeRange: m.topLevel.SrcRange,
		}
		call := &blockInstance{body: m.bodyOf(m.topLevel), block: block}
		call.addModuleGroups()
	}
	for _, template := range templates {
		group := template.newGroup("")
		if template.isUsed {
			continue
		}
		template.readTemplateInto(&group)
		if m.isQuoted || group.IsOfEKS() {
			m.addGroup(group)
		}
	}
}

// visit calls each for every instance that may create nodes, in this module and below. It also records the line of
// every resource.
func (m *module) visit(each func(*blockInstance)) {
	for _, block := range m.blocksInOrder {
		kind := typeOf(block)
		if block.Type == "resource" || kind == "module" {
			m.Places[m.prefix+addressOf(block)] = m.lineOf(block.TypeRange).place()
		}
		if !makesNodes[kind] {
			continue
		}
		for _, instance := range m.instances(block) {
			each(instance)
			if kind == "module" && instance.calledModule() != nil {
				instance.callee.visit(each)
			}
		}
	}
}

var makesNodes = lex.Set("module aws_eks_node_group aws_autoscaling_group aws_launch_template aws_launch_configuration")

// addGroup adds a node group, unless it is from a ticket that does not show its user data.
func (s *session) addGroup(group source.Group) {
	s.budget -= group.UserData.Len() + groupCost
	if s.isQuoted && !unwrap.StartsUserData(group.UserData.String()) {
		return
	}
	s.Groups = append(s.Groups, group)
}

// groupCost is what each node group takes from the budget. It limits a root module to about 4,000 of them.
const groupCost = 16 << 10

// newGroup starts the node group of a block. Given no name, it takes the key of the for_each, or else the block's name.
func (i *blockInstance) newGroup(name string) source.Group {
	name = cmp.Or(name, i.key, i.block.Labels[len(i.block.Labels)-1])
	return source.Group{Group: evidence.Group{Name: name, Address: i.address(), Place: i.line().place()}}
}

// clusterOf returns the cluster that a cluster_name refers to.
func clusterOf(name cty.Value) source.Cluster {
	cluster := source.Cluster{Name: source.Known(stringOf(name))}
	switch owner := blockOf(name); {
	case owner == nil:
		return cluster
	case owner.block.Type == "module":
		return owner.moduleCluster()
	default:
		cluster.Version = owner.text("version")
		cluster.ServiceCIDR = owner.at("kubernetes_network_config").text("service_ipv4_cidr")
	}
	return cluster
}

// managedGroup reads an aws_eks_node_group.
func (i *blockInstance) managedGroup() source.Group {
	group := i.newGroup(i.text("node_group_name"))
	group.Kind = evidence.Managed
	group.AMIType = i.text("ami_type")
	group.OS = awsname.OS(group.AMIType)
	group.Version = i.text("version")
	group.Cluster = clusterOf(i.get("cluster_name"))
	group.InstanceTypes = knownStrings(i.get("instance_types"))
	addLabels(&group, i.get("labels"), i.line())
	if specification := i.nestedBlocks("launch_template"); len(specification) > 0 {
		useTemplate(&group, specification[0], "id", "name")
	}
	return group
}

// knownStrings is nil unless all of a list is known.
func knownStrings(list cty.Value) []string {
	if holdsUnknown(list) {
		return nil
	}
	_, items, _ := elements(list)
	return lists.Convert(items, stringOf)
}

func addLabels(group *source.Group, labels cty.Value, at sourceLine) {
	keys, values, _ := elements(labels)
	for i, value := range values {
		if key := stringOf(keys[i]); !holdsUnknown(value) && !strings.Contains(key, evidence.Mask) {
			group.AddLabel(key, stringOf(value), lineIn(value, at).place())
		}
	}
}

// useTemplate gives a node group the launch template that one of these arguments of a block refers to. If that is not
// in the source, the group's user data is skipped.
func useTemplate(group *source.Group, specification body, arguments ...string) {
	// A fixed number above 1 may be an older version, whose content is not in the source.
	version, _ := strconv.Atoi(specification.text("version"))
	for _, argument := range arguments {
		template := blockOf(specification.get(argument))
		if template != nil && strings.HasPrefix(typeOf(template.block), "aws_launch_") && version <= 1 {
			template.isUsed = true
			template.readTemplateInto(group)
			return
		}
	}
	if group.Kind == evidence.Managed {
		group.Kind = "" // The unknown launch template may set a custom AMI.
	}
	group.Skip("the launch template is not in the source files, or the node group uses a fixed version of it", givePlan)
}

const givePlan = `Run analyze with the output of "terraform show -json PLANFILE" too.`

// selfManagedGroup reads an aws_autoscaling_group. isOfEKS is false if nothing shows that its instances are EKS
// nodes.
func (i *blockInstance) selfManagedGroup() (group source.Group, isOfEKS bool) {
	group = i.newGroup(i.text("name"))
	group.Kind = evidence.SelfManaged
	mixed := i.at("mixed_instances_policy", "launch_template", "launch_template_specification")
	switch {
	case len(mixed.Attributes) > 0:
		useTemplate(&group, mixed, "launch_template_id", "launch_template_name")
	case i.has("launch_configuration"):
		useTemplate(&group, i.body, "launch_configuration")
	default:
		useTemplate(&group, i.at("launch_template"), "id", "name")
	}
	if len(mixed.Attributes) > 0 {
		group.Template.InstanceType = "" // The policy's overrides replace it.
	}
	for _, tag := range i.nestedBlocks("tag") {
		if name, isClusterTag := strings.CutPrefix(stringOf(tag.get("key")), "kubernetes.io/cluster/"); isClusterTag {
			group.Cluster.Name = source.Known(name)
			isOfEKS = true
		}
	}
	return group, isOfEKS || group.IsOfEKS()
}

// readTemplateInto reads a launch template or a launch configuration into a node group.
func (i *blockInstance) readTemplateInto(group *source.Group) {
	group.Template = evidence.Template{
		Name:         i.address(),
		InstanceType: i.text("instance_type"),
		MetadataOff:  i.at("metadata_options").text("http_endpoint") == "disabled",
	}
	image := i.get("image_id")
	group.SetImage(imageName(image))
	if group.Kind == evidence.Managed {
		group.Kind = i.managedKind(image)
	}
	userData := i.userData()
	group.Gzip = userData.gzip
	group.SetEncoded(userData.text, userData.layers, "Wrap the value of user_data in base64encode().")
}

// managedKind returns the kind of a managed node group that uses this launch template, whose image_id is image.
// It returns "" if it is unknown whether the template sets an AMI.
func (i *blockInstance) managedKind(image cty.Value) evidence.Kind {
	// A plain reference with an unknown value will be some AMI. Any other unknown expression may turn out to be null.
	imageID := cmp.Or(i.Attributes["image_id"], &hclsyntax.Attribute{})
	_, isPlainReference := imageID.Expr.(*hclsyntax.ScopeTraversalExpr)
	switch {
	case stringOf(image) != "" && (image.IsKnown() || isPlainReference):
		return evidence.ManagedCustomAMI
	case !image.IsKnown() || i.module.isCut:
		return ""
	}
	return evidence.Managed
}

// userData returns the user data of a launch template or a launch configuration, as EC2 will get it.
func (i *blockInstance) userData() trace {
	isConfiguration := typeOf(i.block) == "aws_launch_configuration"
	if isConfiguration && !i.has("user_data") {
		return traceOf(i.get("user_data_base64"), i.line())
	}
	userData := traceOf(i.get("user_data"), i.line())
	// The provider encodes a launch configuration's user data if it is not base64 yet. A quotation is treated in the
	// same way, because its poster may have left the encoding out.
	if isConfiguration || i.module.isQuoted {
		if _, isEncoded := intake.FromBase64([]byte(userData.value)); !isEncoded {
			userData.layers = max(1, userData.layers)
		}
	}
	return userData
}

// imageName is the name of the AMI, or of the SSM parameter, that an ID comes from.
func imageName(id cty.Value) string {
	owner := blockOf(id)
	switch {
	case owner == nil:
		return stringOf(id)
	case typeOf(owner.block) == "data.aws_ssm_parameter":
		return stringOf(owner.get("name"))
	}
	for _, filter := range owner.nestedBlocks("filter") {
		if _, values, _ := elements(filter.get("values")); filter.text("name") == "name" && len(values) == 1 {
			return stringOf(values[0])
		}
	}
	return ""
}
