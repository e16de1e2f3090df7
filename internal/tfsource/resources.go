package tfsource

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
	"eksjoin-doctor/internal/tfmodule"
)

// attributesOf returns what is known of a type's instances before apply. It is nil for a type that does not matter.
func attributesOf(blockType string) func(*instance) cty.Value {
	switch blockType {
	case "module":
		return (*instance).outputs
	case "aws_launch_template", "aws_launch_configuration":
		return identified("id name arn latest_version default_version")
	case "data.aws_ami":
		return identified("id image_id")
	case "data.aws_ssm_parameter":
		return identified("value insecure_value")
	case "aws_eks_cluster", "data.aws_eks_cluster":
		return (*instance).clusterAttributes
	case "data.cloudinit_config", "cloudinit_config", "data.template_cloudinit_config":
		return (*instance).cloudInit
	case "data.template_file":
		return (*instance).templateData
	}
	return nil
}

// identified gives attributes that are not known, and lead back to their instance.
func identified(names string) func(*instance) cty.Value {
	return func(i *instance) cty.Value {
		id := i.identity("")
		attributes := map[string]cty.Value{}
		for name := range strings.FieldsSeq(names) {
			attributes[name] = id
		}
		return cty.ObjectVal(attributes)
	}
}

// identity is a string that leads back to the instance. It is unknown if the text is empty.
func (i *instance) identity(text string) cty.Value {
	if text == "" {
		return i.m.traced(trace{value: i.m.uniqueMask(), text: source.Added(evidence.Mask), owner: i})
	}
	return i.m.traced(trace{text: source.Added(text), owner: i})
}

func ownerOf(value cty.Value) *instance { return traceOf(value, line{}).owner }

func (i *instance) clusterAttributes() cty.Value {
	attributes := map[string]cty.Value{}
	const unknown = "arn endpoint certificate_authority kubernetes_network_config vpc_config identity version"
	for name := range strings.FieldsSeq(unknown) {
		attributes[name] = cty.DynamicVal
	}
	attributes["name"] = i.identity(i.text("name"))
	attributes["id"] = attributes["name"]
	if i.has("version") {
		attributes["version"] = i.get("version")
	}
	return cty.ObjectVal(attributes)
}

func (i *instance) cloudInit() cty.Value {
	var parts []tfmodule.Part
	var texts arguments
	for _, part := range i.inner("part") {
		contentType := stringOf(part.get("content_type"))
		if contentType != source.Known(contentType) {
			return cty.DynamicVal
		}
		content := texts.add(part.get("content"), i.line())
		parts = append(parts, tfmodule.Part{
			Type: contentType, Content: tfmodule.Text{{Text: cmp.Or(content.Text, evidence.Mask), Own: true, Ref: content.Ref}},
		})
	}
	whole := tfmodule.CloudInit(cmp.Or(i.text("boundary"), "MIMEBOUNDARY"), parts)
	rendered := i.m.traced(trace{text: texts.placed(whole)})
	if i.text("base64_encode") != "false" {
		rendered = i.m.encoded(rendered, i.text("gzip") != "false")
	}
	return cty.ObjectVal(map[string]cty.Value{"rendered": rendered, "id": cty.DynamicVal})
}

// templateData reads the data source that came before templatefile().
func (i *instance) templateData() cty.Value {
	file := traceOf(i.get("template"), line{}).text.WholeFile()
	if file == nil {
		return cty.DynamicVal
	}
	return cty.ObjectVal(map[string]cty.Value{"rendered": i.m.rendered(file, i.get("vars")), "id": cty.DynamicVal})
}

// addGroups reads a root module and those that it calls.
func (m *module) addGroups() {
	var templates []*instance
	m.visit(func(i *instance) {
		switch typeOf(i.block) {
		case "aws_eks_node_group":
			m.addGroup(i.managed())
		case "aws_autoscaling_group":
			if group, isOfEKS := i.selfManaged(); isOfEKS {
				m.addGroup(group)
			}
		case "aws_launch_template", "aws_launch_configuration":
			templates = append(templates, i)
		case "module":
			i.addModuleGroups()
		}
	})
	if m.isQuoted && len(m.loose.Attributes) > 0 {
		fragment := &hclsyntax.Block{Type: "module", Labels: []string{"eks"}, Body: m.loose, TypeRange: m.loose.SrcRange}
		(&instance{body: body{m, m.loose, nil}, block: fragment}).addModuleGroups()
	}
	for _, template := range templates {
		group := template.newGroup("")
		if template.isUsed {
			continue
		}
		if template.describe(&group); m.isQuoted || group.IsOfEKS() {
			m.addGroup(group)
		}
	}
}

// visit calls each for every instance that may make nodes, in this module and below.
func (m *module) visit(each func(*instance)) {
	for _, block := range m.order {
		kind := typeOf(block)
		if block.Type == "resource" || kind == "module" {
			m.Places[m.prefix+addressOf(block)] = m.lineOf(block.TypeRange).place()
		}
		if !makesNodes[kind] {
			continue
		}
		for _, i := range m.instances(block) {
			if each(i); kind == "module" && i.called() != nil {
				i.callee.visit(each)
			}
		}
	}
}

var makesNodes = lex.Set("module aws_eks_node_group aws_autoscaling_group aws_launch_template aws_launch_configuration")

// addGroup leaves out a ticket's group whose user data is not shown.
func (r *reading) addGroup(group source.Group) {
	r.budget -= group.UserData.Len() + groupCost
	if r.isQuoted && !unwrap.StartsUserData(group.UserData.String()) {
		return
	}
	r.Groups = append(r.Groups, group)
}

// groupCost keeps a root module to about 4,000 groups.
const groupCost = 16 << 10

func (i *instance) newGroup(name string) source.Group {
	name = cmp.Or(name, i.key, i.block.Labels[len(i.block.Labels)-1])
	return source.Group{Group: evidence.Group{Name: name, Address: i.address(), Place: i.line().place()}}
}

// clusterOf reads the cluster that a name leads to.
func clusterOf(name cty.Value) source.Cluster {
	cluster := source.Cluster{Name: source.Known(stringOf(name))}
	switch owner := ownerOf(name); {
	case owner == nil:
	case owner.block.Type == "module":
		return owner.moduleCluster()
	default:
		cluster.Version = owner.text("version")
		cluster.ServiceCIDR = owner.at("kubernetes_network_config").text("service_ipv4_cidr")
	}
	return cluster
}

func (i *instance) managed() source.Group {
	group := i.newGroup(i.text("node_group_name"))
	group.Kind = evidence.Managed
	group.AMIType = i.text("ami_type")
	group.OS = awsname.OS(group.AMIType)
	group.Version = i.text("version")
	group.Cluster = clusterOf(i.get("cluster_name"))
	group.InstanceTypes = knownStrings(i.get("instance_types"))
	addLabels(&group, i.get("labels"), i.line())
	if named := i.inner("launch_template"); len(named) > 0 {
		useTemplate(&group, named[0], "id", "name")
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

func addLabels(group *source.Group, labels cty.Value, at line) {
	keys, values, _ := elements(labels)
	for n, value := range values {
		if key := stringOf(keys[n]); !holdsUnknown(value) && key == source.Known(key) {
			group.AddLabel(key, stringOf(value), lineIn(value, at).place())
		}
	}
}

// useTemplate gives a group the launch template that one of a block's arguments refers to.
func useTemplate(group *source.Group, named body, arguments ...string) {
	// A number may be a version from before the last change.
	version, _ := strconv.Atoi(named.text("version"))
	for _, argument := range arguments {
		template := ownerOf(named.get(argument))
		if template != nil && strings.HasPrefix(typeOf(template.block), "aws_launch_") && version <= 1 {
			template.isUsed = true
			template.describe(group)
			return
		}
	}
	if group.Kind == evidence.Managed {
		group.Kind = ""
	}
	group.Skip("its launch template is not in the source, or it launches a numbered version", givePlan)
}

const givePlan = "Give the output of terraform show -json PLANFILE too."

func (i *instance) selfManaged() (group source.Group, isOfEKS bool) {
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
		group.Template.InstanceType = "" // the overrides take its place
	}
	for _, tag := range i.inner("tag") {
		if name, isTied := strings.CutPrefix(stringOf(tag.get("key")), "kubernetes.io/cluster/"); isTied {
			group.Cluster.Name = source.Known(name)
			isOfEKS = true
		}
	}
	return group, isOfEKS || group.IsOfEKS()
}

// describe reads a launch template or a launch configuration into a group.
func (i *instance) describe(group *source.Group) {
	group.Template = evidence.Template{
		Name: i.address(), InstanceType: i.text("instance_type"),
		MetadataOff: i.at("metadata_options").text("http_endpoint") == "disabled",
	}
	image := i.get("image_id")
	group.SetImage(imageName(image))
	// A variable that has no value yet will get one, and a choice that is not known may be for none.
	_, isPlainReference := cmp.Or(i.Attributes["image_id"], &hclsyntax.Attribute{}).Expr.(*hclsyntax.ScopeTraversalExpr)
	switch {
	case group.Kind != evidence.Managed:
	case stringOf(image) != "" && (image.IsKnown() || isPlainReference):
		group.Kind = evidence.ManagedCustomAMI
	case !image.IsKnown() || i.m.isCut:
		group.Kind = ""
	}
	userData := traceOf(i.get("user_data"), i.line())
	isConfiguration := typeOf(i.block) == "aws_launch_configuration"
	if isConfiguration && !i.has("user_data") {
		userData = traceOf(i.get("user_data_base64"), i.line())
	} else if isConfiguration || i.m.isQuoted {
		// The provider encodes what is not base64 yet.
		if _, isEncoded := intake.FromBase64([]byte(userData.value)); !isEncoded {
			userData.layers = max(1, userData.layers)
		}
	}
	group.Gzip = userData.gzip
	group.SetEncoded(userData.text, userData.layers, "Wrap the value of user_data in base64encode().")
}

// imageName is the name of the AMI, or of the SSM parameter, that an ID comes from.
func imageName(id cty.Value) string {
	owner := ownerOf(id)
	switch {
	case owner == nil:
		return stringOf(id)
	case typeOf(owner.block) == "data.aws_ssm_parameter":
		return stringOf(owner.get("name"))
	}
	for _, filter := range owner.inner("filter") {
		if _, values, _ := elements(filter.get("values")); filter.text("name") == "name" && len(values) == 1 {
			return stringOf(values[0])
		}
	}
	return ""
}
