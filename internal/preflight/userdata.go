package preflight

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/tfmodule"
)

// digest is what older providers keep of a launch configuration's user data.
var digest = regexp.MustCompile(`^[0-9a-f]{40}$`)

// userDataOf returns the attribute that holds a template's or a launch configuration's user data.
func userDataOf(template *instance) (attribute string, isBase64 bool) {
	switch {
	case template.kind != "aws_launch_configuration":
		return "user_data", true
	case template.at("user_data").set():
		return "user_data", false
	}
	return "user_data_base64", true
}

func decodedUserData(template *instance) ([]byte, error) {
	attribute, isBase64 := userDataOf(template)
	if !isBase64 {
		return []byte(template.at(attribute).text), nil
	}
	return base64.StdEncoding.DecodeString(template.at(attribute).text)
}

// plainUserData is not masked, and is only for telling what it is about.
func plainUserData(template *instance) string {
	raw, _ := decodedUserData(template)
	text, _, _ := intake.Unwrap(raw)
	return text
}

func (b *builder) readUserData(c *cluster, g *launcher) {
	source := "user data of " + g.template.address
	attribute, isBase64 := userDataOf(g.template)
	given := g.template.at(attribute)
	raw, err := decodedUserData(g.template)
	switch {
	case !given.known():
		b.rebuildUserData(c, g, source)
		return
	case !isBase64 && digest.MatchString(given.text):
		g.addGap(source, "Terraform keeps only its hash")
		return
	case err != nil:
		g.addGap(source, "it is not base64, so EC2 will refuse the template: wrap it in base64encode()")
		return
	}
	text, facts, err := intake.Unwrap(raw)
	if err != nil {
		g.addGap(source, err.Error())
		return
	}
	if given.sensitive {
		var met bool
		if text, met = b.withoutSecrets(text); !met {
			g.addGap(source, "it is marked sensitive, and the plan does not show which part is the secret")
			return
		}
	}
	if document := b.admit(g, source, text); document != nil {
		facts.Exact = true
		document.Bytes = facts
	}
}

// admit masks user data, and gives it to the group.
func (b *builder) admit(g *launcher, source, text string) *evidence.Document {
	document, err := b.evidenceReader.UserData(source, []byte(text), true)
	if err != nil {
		g.addGap(source, err.Error())
		return nil
	}
	g.Own.UserData = evidence.Known(document)
	return &g.Own.UserData.Value
}

// rebuildUserData puts together user data that waits for apply, from what the plan shows of its parts.
func (b *builder) rebuildUserData(c *cluster, g *launcher, source string) {
	text, known := b.moduleUserData(c, g, source)
	if !known {
		text, known = b.cloudInitParts(g)
	}
	if !known {
		g.addGap(source, "it is not known until apply")
		return
	}
	masked, _ := b.withoutSecrets(text.String())
	if document := b.admit(g, source, masked); document != nil && text.Open() {
		document.Partial = true
		g.addGap(source, "a part of it is not known until apply")
	}
}

// moduleUserData renders what a known module will, for its own launch template.
func (b *builder) moduleUserData(c *cluster, g *launcher, source string) (tfmodule.Text, bool) {
	if g.module == nil || g.template.module != g.resource.module {
		return nil, false
	}
	m := g.resource.module
	known := &c.Cluster
	facts := tfmodule.Facts{
		Name: known.Name, Endpoint: known.Endpoint, CA: known.CA, ServiceCIDR: known.ServiceCIDR, IPv6: known.IsIPv6(),
		GivenIPv4Range: b.argument(m, "cluster_service_ipv4_cidr").text,
	}
	// One who calls the group's module gives it these, and may give wrong ones.
	for name, fact := range map[string]*string{"cluster_name": &facts.Name, "cluster_service_cidr": &facts.ServiceCIDR} {
		if given := b.argument(m, name).text; given != "" {
			*fact = given
		}
	}
	text, rendered := g.module.UserData(facts)
	if rendered && !g.module.viaVariable {
		return text, true
	}
	if parts, shown := b.nodeadmUserData(g, facts); shown {
		return parts, true
	}
	// The variable may not be all of the arguments, so it can show a fault but not that there is none.
	if !rendered || len(text) == 0 || g.OS != g.module.OS() {
		return nil, false
	}
	g.addGap(source, "it was rebuilt from a variable, and the plan does not show what is added to that")
	return text, true
}

// nodeadmUserData serves where a group's arguments are not constant. terraform-aws-eks passes AL2023's
// through a cloudinit_config, whose parts the plan shows. The one that waits is the module's own.
func (b *builder) nodeadmUserData(g *launcher, facts tfmodule.Facts) (tfmodule.Text, bool) {
	renderer := g.resource.module.children["user_data"].byKey[""]
	if renderer == nil || g.module.Arguments.Fields["user_data_template_path"].Text != "" {
		return nil, false
	}
	config := only(renderer.resources["data.cloudinit_config.al2023_eks_managed_node_group"].all)
	if config == nil {
		return nil, false
	}
	parts := config.at("part").items
	waits := func(part value) bool { return part.at("content").unknown }
	own := slices.IndexFunc(parts, waits)
	hasOwnPart := !g.module.Managed || g.Kind == evidence.ManagedCustomAMI
	if own < 0 || !hasOwnPart || slices.ContainsFunc(parts[own+1:], waits) ||
		parts[own].at("content_type").text != "application/node.eks.aws" {
		return partsText(config), len(parts) > 0
	}
	const amiType = "AL2023_x86_64_STANDARD"
	rebuilt := g.module.Group
	rebuilt.Arguments = value{fields: map[string]value{
		"ami_type": {text: amiType}, "platform": {text: string(awsname.OS(amiType))},
		"enable_bootstrap_user_data": {isTrue: true},
		"cloudinit_pre_nodeadm":      {items: parts[:own]}, "cloudinit_post_nodeadm": {items: parts[own+1:]},
	}}.forModule()
	return rebuilt.UserData(facts)
}

// cloudInitParts reads the cloudinit_config that a template takes its user data from.
func (b *builder) cloudInitParts(g *launcher) (tfmodule.Text, bool) {
	attribute, _ := userDataOf(g.template)
	if g.template.omits(attribute) || g.template.config == nil {
		return nil, false
	}
	references := longest(g.template.config.Expressions[attribute].References)
	for _, reference := range references {
		steps := splitAddress(reference)
		if len(steps) < 3 || steps[0].name != "data" || !strings.HasSuffix(steps[1].name, "cloudinit_config") {
			continue
		}
		block := g.template.module.resources["data."+steps[1].name+"."+steps[2].name]
		if config := only(block.pick(steps[2].key, g.template.key)); config != nil && len(config.at("part").items) > 0 {
			return partsText(config), true
		}
	}
	return nil, false
}

func partsText(config *instance) tfmodule.Text {
	var parts []tfmodule.Part
	for _, part := range config.at("part").items {
		content := tfmodule.Piece{Text: part.at("content").text, Own: true}
		if part.at("content").forModule().Unknown || part.at("content_type").unknown {
			content.Text = evidence.Mask
		}
		parts = append(parts, tfmodule.Part{Type: part.at("content_type").text, Content: tfmodule.Text{content}})
	}
	return tfmodule.CloudInit("MIMEBOUNDARY", parts)
}
