package analyzers

import (
	"cmp"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

// This file works out how a node is launched: its AMI, OS, network and role. A pass is one run of the rules on one
// instance, or on the instance that the group would launch next.

// launch is how a node is launched. For an instance it holds the instance's own facts, and for the
// next launch those of the launch template.
type launch struct {
	// source names where these facts come from, for a finding's evidence.
	source  string
	os      evidence.OS
	imageID string
	image   evidence.Image
	// release is the AMI's release, such as v20240625.
	release string
	// types holds the instance types.
	types          []string
	subnets        []string
	securityGroups []string
	// profile is the instance profile's name, and role the ARN of the node role in it.
	profile evidence.Fact[string]
	role    string
	// profileChanged says that the instance was launched with this profile and role, and has others now.
	profileChanged bool
	// roleSwapped says that another role was put into the profile. role is then empty.
	roleSwapped bool
	// publicAddress is unknown where the subnet decides.
	publicAddress evidence.Fact[bool]
	metadataOff   bool
	tags          evidence.Fact[map[string]string]
}

// findLaunch works out how the node of a pass is launched.
func findLaunch(p *pass) launch {
	var found launch
	// An instance that is known only by its logs has no state, and no facts of its own.
	if p.instance == nil || (p.isFromFiles() && p.instance.State == "") {
		found = nextLaunch(p.group, p.template)
	} else {
		found = instanceLaunch(p.group, p.instance)
	}
	found.image = p.cluster.Images[found.imageID]
	found.imageID = cmp.Or(found.image.ID, found.imageID)
	found.release = cmp.Or(found.image.Release, p.group.AMIRelease)
	found.os = cmp.Or(reportedOS(p), found.image.OS, p.group.OS)
	if found.os == "" && p.isFromFiles() {
		// Only what the node itself said counts, because the user data may be written for the wrong OS.
		found.os = logs.OS(p.logs.Entries())
		if node := p.node(); node != nil {
			found.os = cmp.Or(node.OS, found.os)
		}
	}
	profile, wasRead := p.cluster.Profiles[found.profile.Value]
	// An instance has the role of its profile, whatever its group says.
	if wasRead && (p.instance != nil || found.role == "") {
		found.role = profile.Role
	}
	return found
}

// reportedOS is the OS that the node script found, if it ran.
func reportedOS(p *pass) evidence.OS {
	// Bottlerocket's control container calls itself Amazon Linux.
	if machine := p.machine(); machine != nil && p.group.OS != evidence.Bottlerocket {
		return machine.OS
	}
	return ""
}

// findTemplate returns the template version that the node is launched from, or nil if that was not read.
func findTemplate(p *pass) *evidence.Template {
	group := p.group
	if p.instance == nil || p.isFromFiles() {
		return cmp.Or(group.NextTemplate, group.UserTemplate)
	}
	candidates := []*evidence.Template{group.NextTemplate, group.UserTemplate}
	for i := range group.OtherTemplates {
		candidates = append(candidates, &group.OtherTemplates[i])
	}
	for _, template := range candidates {
		if template != nil && isLaunchedFrom(p.instance, template) {
			return template
		}
	}
	return nil
}

func isLaunchedFrom(instance *evidence.Instance, template *evidence.Template) bool {
	return instance.Template == cmp.Or(template.ID, template.Name) && instance.TemplateVersion == template.Version
}

// nextLaunch is the launch that a group and its template would make. The template may be nil.
func nextLaunch(group *evidence.Group, template *evidence.Template) launch {
	next := launch{
		source:  "node group " + group.Name,
		types:   group.InstanceTypes,
		subnets: group.Subnets,
		role:    group.Role,
		tags:    group.Tags,
	}
	if template == nil || template.Gone != "" {
		return next
	}
	next.source = templateName(template)
	next.imageID = template.Image
	next.securityGroups = template.SecurityGroups
	next.publicAddress = template.PublicAddress
	next.metadataOff = template.MetadataOff
	// EKS launches a managed group from its own copy of the template. Only that copy has the profile.
	if template == group.NextTemplate || !group.Kind.IsManaged() {
		next.profile = template.Profile
	}
	if len(next.types) == 0 && template.InstanceType != "" {
		next.types = []string{template.InstanceType}
	}
	return next
}

// instanceLaunch is the launch that an instance shows.
func instanceLaunch(group *evidence.Group, instance *evidence.Instance) launch {
	shown := launch{
		source:      "instance " + instance.ID,
		imageID:     instance.Image,
		metadataOff: instance.MetadataOff,
		tags:        instance.Tags,
	}
	if instance.Type != "" {
		shown.types = []string{instance.Type}
	}
	// A terminated instance has lost its network and profile, which is no fault.
	if instance.Gone() {
		return shown
	}
	shown.securityGroups = instance.SecurityGroups
	shown.profile = instance.Profile
	if instance.State == "running" {
		shown.publicAddress = evidence.Known(instance.PublicAddress != "")
	}
	if instance.Subnet != "" {
		shown.subnets = []string{instance.Subnet}
	}
	hasGroupsProfile := group.NextTemplate != nil && group.NextTemplate.Profile == instance.Profile
	if group.Kind.IsManaged() || hasGroupsProfile {
		shown.role = group.Role
	}
	return shown
}

// templateName gives a launch template's ID and version, as a finding's evidence cites it.
func templateName(t *evidence.Template) string {
	name := cmp.Or(t.ID, t.Name, "the launch template")
	if version := cmp.Or(t.Version, t.Wanted); version != "" {
		return name + ", version " + version
	}
	return name
}

// templateInWords is templateName for a sentence. It puts the template's name before its ID, if both are known.
func templateInWords(t *evidence.Template) string {
	if t.ID == "" || t.Name == "" || t.Name == t.ID {
		return templateName(t)
	}
	named := *t
	named.ID = t.Name + " (" + t.ID + ")"
	return templateName(&named)
}
