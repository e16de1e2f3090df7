package tfsource

// This file gives the values of references to resources and data sources. cty.DynamicVal is an unknown value. A trace
// is a mark on a string that says where it comes from.

import (
	"cmp"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/source"
	"eksjoin-doctor/internal/tfmodule"
)

// attributesOf returns the function that gives the attributes of an instance of this type, as far as they are
// known before an apply. It returns nil for a type that does not matter to nodes.
func attributesOf(blockType string) func(*blockInstance) cty.Value {
	switch blockType {
	case "module":
		return (*blockInstance).outputs
	case "aws_launch_template", "aws_launch_configuration":
		return identityAttributes("id name arn latest_version default_version")
	case "data.aws_ami":
		return identityAttributes("id image_id")
	case "data.aws_ssm_parameter":
		return identityAttributes("value insecure_value")
	case "aws_eks_cluster", "data.aws_eks_cluster":
		return (*blockInstance).clusterAttributes
	case "data.cloudinit_config", "cloudinit_config", "data.template_cloudinit_config":
		return (*blockInstance).cloudInit
	case "data.template_file":
		return (*blockInstance).templateData
	}
	return nil
}

// identityAttributes gives an instance these attributes. Their values are unknown, but [blockOf] leads from them
// back to the instance.
func identityAttributes(names string) func(*blockInstance) cty.Value {
	return func(instance *blockInstance) cty.Value {
		id := instance.identity("")
		attributes := map[string]cty.Value{}
		for name := range strings.FieldsSeq(names) {
			attributes[name] = id
		}
		return cty.ObjectVal(attributes)
	}
}

// identity returns a string from which [blockOf] leads back to this instance. With an empty text, the string is
// unknown.
func (i *blockInstance) identity(text string) cty.Value {
	if text == "" {
		return i.module.withTrace(trace{value: i.module.uniqueMask(), text: source.Added(evidence.Mask), block: i})
	}
	return i.module.withTrace(trace{text: source.Added(text), block: i})
}

// blockOf returns the instance whose ID or name a value is, or nil.
func blockOf(value cty.Value) *blockInstance { return traceOf(value, sourceLine{}).block }

func (i *blockInstance) clusterAttributes() cty.Value {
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

// cloudInit returns the attributes of a cloudinit_config.
func (i *blockInstance) cloudInit() cty.Value {
	var parts []tfmodule.Part
	var texts argumentTable // This remembers where each part's content is written.
	for _, part := range i.nestedBlocks("part") {
		contentType := stringOf(part.get("content_type"))
		if strings.Contains(contentType, evidence.Mask) {
			return cty.DynamicVal
		}
		content := texts.add(part.get("content"), i.line())
		piece := tfmodule.Piece{Text: cmp.Or(content.Text, evidence.Mask), Own: true, Ref: content.Ref}
		parts = append(parts, tfmodule.Part{Type: contentType, Content: tfmodule.Text{piece}})
	}
	whole := tfmodule.CloudInit(cmp.Or(i.text("boundary"), "MIMEBOUNDARY"), parts)
	rendered := i.module.withTrace(trace{text: texts.withPlaces(whole)})
	if i.text("base64_encode") != "false" {
		how := gzipBase64
		if i.text("gzip") == "false" {
			how = plainBase64
		}
		rendered = i.module.encode(rendered, how)
	}
	return cty.ObjectVal(map[string]cty.Value{"rendered": rendered, "id": cty.DynamicVal})
}

// templateData returns the attributes of a template_file, which older source uses in place of templatefile().
func (i *blockInstance) templateData() cty.Value {
	file := traceOf(i.get("template"), sourceLine{}).text.WholeFile()
	if file == nil {
		return cty.DynamicVal
	}
	rendered := i.module.render(file, i.get("vars"))
	return cty.ObjectVal(map[string]cty.Value{"rendered": rendered, "id": cty.DynamicVal})
}
