package preflight

// This file reads the user data of a launch template in a Terraform plan. If it is unknown until the apply, it is
// rebuilt from the arguments of a well-known module or from a cloudinit_config, with evidence.Mask for each unknown
// value. What cannot be read becomes a gap, which is a note for the report.

import (
	"cmp"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/intake"
	"eksjoin-doctor/internal/source"
	"eksjoin-doctor/internal/tfmodule"
)

// userDataReader gives planned node groups their user data.
type userDataReader struct {
	plan           *plan
	evidenceReader *intake.Reader
	// gaps collects the gaps that it gives to any group.
	gaps source.UserDataGaps
}

// digest matches a SHA-1 hash, which is all that older providers keep of a launch configuration's user data.
var digest = regexp.MustCompile(`^[0-9a-f]{40}$`)

// userDataOf returns the attribute that holds a template's or a launch configuration's user data.
func userDataOf(template *resource) (attribute string, isBase64 bool) {
	switch {
	case template.kind != "aws_launch_configuration":
		return "user_data", true
	case template.at("user_data").isSet():
		return "user_data", false
	}
	return "user_data_base64", true
}

func decodedUserData(template *resource) ([]byte, error) {
	attribute, isBase64 := userDataOf(template)
	if !isBase64 {
		return []byte(template.at(attribute).text), nil
	}
	return base64.StdEncoding.DecodeString(template.at(attribute).text)
}

// plainUserData returns user data with its secrets still in it. Use it only to tell whether it is for an EKS node.
func plainUserData(template *resource) string {
	raw, _ := decodedUserData(template)
	text, _, _ := intake.Unwrap(raw)
	return text
}

// read gives the group the user data of its launch template, and records any gap that it gets on the way.
func (u userDataReader) read(cluster *plannedCluster, group *plannedGroup) {
	earlierCount := len(group.Gaps)
	u.readUserData(cluster, group)
	for _, gap := range group.Gaps[earlierCount:] {
		u.gaps[gap] = true
	}
}

// readUserData gives the group the user data of its launch template, or a gap.
func (u userDataReader) readUserData(cluster *plannedCluster, group *plannedGroup) {
	name := source.UserDataOf + group.template.address
	attribute, isBase64 := userDataOf(group.template)
	given := group.template.at(attribute)
	raw, err := decodedUserData(group.template)
	switch {
	case !given.isKnown():
		u.rebuildUserData(cluster, group, name)
		return
	case !isBase64 && digest.MatchString(given.text):
		group.addGap(name, "Terraform stores only a hash of it")
		return
	case err != nil:
		group.addGapWithHint(name, "it is not base64, so EC2 will refuse the launch template",
			"Wrap the value of user_data in base64encode().")
		return
	}
	text, encoding, err := intake.Unwrap(raw)
	if err != nil {
		group.addGap(name, err.Error())
		return
	}
	if given.sensitive {
		masked, found := u.plan.withoutSecrets(text)
		text = masked
		if !found {
			group.addGap(name, "it is marked sensitive, and the plan does not show which part is the secret")
			return
		}
	}
	if document := u.setUserData(group, name, text); document != nil {
		encoding.Exact = true
		document.Bytes = encoding
	}
}

// setUserData masks user data, and gives it to the group. It returns the group's document, or nil after it has added a
// gap.
func (u userDataReader) setUserData(group *plannedGroup, name, text string) *evidence.Document {
	const exact = true // No editor or terminal has changed these bytes.
	document, err := u.evidenceReader.UserData(name, []byte(text), exact)
	if err != nil {
		group.addGap(name, intake.ProblemOf(err))
		return nil
	}
	group.UserTemplate.UserData = evidence.Known(document)
	return &group.UserTemplate.UserData.Value
}

// rebuildUserData puts together user data that is unknown until the apply, from the parts that the plan shows.
func (u userDataReader) rebuildUserData(cluster *plannedCluster, group *plannedGroup, name string) {
	text, known := u.moduleUserData(cluster, group, name)
	if !known {
		text, known = u.cloudInitParts(group)
	}
	if !known {
		group.addGap(name, "it is not known until the apply")
		return
	}
	masked, _ := u.plan.withoutSecrets(text.String())
	if document := u.setUserData(group, name, masked); document != nil && text.HasUnknownInput() {
		document.Partial = true
		group.addGap(name, "a part of it is not known until the apply")
	}
}

// moduleUserData renders the user data that a well-known module will put into its own launch template.
func (u userDataReader) moduleUserData(
	cluster *plannedCluster, group *plannedGroup, name string,
) (tfmodule.Text, bool) {
	if group.module == nil || group.template.module != group.resource.module {
		return nil, false
	}
	mod := group.resource.module
	described := &cluster.Cluster
	facts := tfmodule.Facts{
		Name:           described.Name,
		Endpoint:       described.Endpoint,
		CA:             described.CA,
		ServiceCIDR:    described.ServiceCIDR,
		IPv6:           described.IsIPv6(),
		GivenIPv4Range: u.plan.argument(mod, "cluster_service_ipv4_cidr").text,
	}
	// A user who calls the group's module directly passes these in, and may pass wrong ones.
	facts.Name = cmp.Or(u.plan.argument(mod, "cluster_name").text, facts.Name)
	facts.ServiceCIDR = cmp.Or(u.plan.argument(mod, "cluster_service_cidr").text, facts.ServiceCIDR)
	text, rendered := group.module.UserData(facts)
	if rendered && !group.module.viaVariable {
		return text, true
	}
	if parts, shown := u.nodeadmUserData(group, facts); shown {
		return parts, true
	}
	// The variable may hold only some of the arguments. It can show a fault, but cannot prove that there is none.
	if !rendered || len(text) == 0 || group.OS != group.module.OS() {
		return nil, false
	}
	group.addGap(name, "the part in a variable was checked, but the plan does not show whether more is added")
	return text, true
}

// nodeadmUserData rebuilds AL2023 user data when the group's arguments are not constant. terraform-aws-eks passes
// it through a cloudinit_config, whose parts the plan shows. The one unknown part is the module's own NodeConfig.
func (u userDataReader) nodeadmUserData(group *plannedGroup, facts tfmodule.Facts) (tfmodule.Text, bool) {
	renderer := group.resource.module.children["user_data"].byKey[""] // a module with no count, and so no key
	if renderer == nil || group.module.Arguments.Fields["user_data_template_path"].Text != "" {
		return nil, false
	}
	config := only(renderer.resources["data.cloudinit_config.al2023_eks_managed_node_group"].all)
	if config == nil {
		return nil, false
	}
	parts := config.at("part").items
	isUnknown := func(part value) bool { return part.at("content").unknown }
	modulePart := slices.IndexFunc(parts, isUnknown)
	moduleAddsPart := !group.module.Managed || group.Kind == evidence.ManagedCustomAMI
	onlyOneIsUnknown := modulePart >= 0 && !slices.ContainsFunc(parts[modulePart+1:], isUnknown)
	if !moduleAddsPart || !onlyOneIsUnknown || parts[modulePart].at("content_type").text != "application/node.eks.aws" {
		return partsText(config), len(parts) > 0
	}
	const amiType = "AL2023_x86_64_STANDARD"
	rebuilt := group.module.Group
	rebuilt.Arguments = value{fields: map[string]value{
		"ami_type":                   {text: amiType},
		"platform":                   {text: string(awsname.OS(amiType))},
		"enable_bootstrap_user_data": {isTrue: true},
		"cloudinit_pre_nodeadm":      {items: parts[:modulePart]},
		"cloudinit_post_nodeadm":     {items: parts[modulePart+1:]},
	}}.forModule()
	return rebuilt.UserData(facts)
}

// cloudInitParts reads the cloudinit_config that a template takes its user data from.
func (u userDataReader) cloudInitParts(group *plannedGroup) (tfmodule.Text, bool) {
	attribute, _ := userDataOf(group.template)
	if group.template.omits(attribute) || group.template.config == nil {
		return nil, false
	}
	references := withoutPrefixes(group.template.config.Expressions[attribute].References)
	for _, reference := range references {
		steps := splitAddress(reference)
		// The reference is "data.cloudinit_config.NAME", or the same with template_cloudinit_config.
		if len(steps) < 3 || steps[0].name != "data" || !strings.HasSuffix(steps[1].name, "cloudinit_config") {
			continue
		}
		block := group.template.module.resources["data."+steps[1].name+"."+steps[2].name]
		config := only(block.pick(steps[2].key, group.template.key))
		if config != nil && len(config.at("part").items) > 0 {
			return partsText(config), true
		}
	}
	return nil, false
}

// partsText renders the parts of a cloudinit_config, with a mask for each that is unknown.
func partsText(config *resource) tfmodule.Text {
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
