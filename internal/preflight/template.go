package preflight

// This file finds and reads the launch template of a node group in a Terraform plan. group.Own is that template as
// evidence, and group.template is its resource. A gap is a note for the report of something that could not be checked.

import (
	"cmp"
	"slices"
	"strconv"

	"eksjoin-doctor/internal/evidence"
)

// This file finds and reads the launch template of a node group in a Terraform plan. group.UserTemplate is that
// template as evidence, and group.template is its resource. A gap is a note for the report of something that could
// not be checked.

const managedElsewhere = "it is not in this plan, or the plan does not show which one the node group uses"

// findTemplate finds the launch template that the group's block at this path refers to. If it is not in the plan,
// the group gets a gap.
func (b *builder) findTemplate(group *plannedGroup, block ...string) {
	const kind = "aws_launch_template"
	id := "id"
	name := "name"
	if inMixedPolicy := len(block) > 1; inMixedPolicy {
		id = "launch_template_id"
		name = "launch_template_name"
	}
	res := group.resource
	specification := res.at(block...)
	wanted := &evidence.Template{
		ID:     specification.at(id).text,
		Name:   specification.at(name).text,
		Wanted: specification.at("version").text,
	}
	group.UserTemplate = wanted
	// The user gives either the ID or the name. The plan shows the other one as unknown.
	template := cmp.Or(b.byIdentifier(kind, wanted.ID), b.byIdentifier(kind, wanted.Name))
	if wanted.ID+wanted.Name == "" {
		template = cmp.Or(b.linkedResource(res, kind, slices.Concat(block, []string{id})...),
			b.linkedResource(res, kind, slices.Concat(block, []string{name})...))
	}
	switch gone := cmp.Or(b.deletedResource(kind, wanted.ID), b.deletedResource(kind, wanted.Name)); {
	case template == nil && gone != nil:
		wanted.Gone = "the plan deletes " + gone.address
	case !template.isManaged():
		group.addGap("launch template of "+res.address, managedElsewhere)
	case !launchesPlannedVersion(specification.at("version"), template):
		group.addGap("launch template of "+res.address,
			"the node group does not launch the latest version, and the plan shows only the latest version of "+
				template.address)
	default:
		group.template = template
		wanted.ID = template.at("id").text
		wanted.Name = cmp.Or(template.at("name").text, template.address)
		if latest := template.at("latest_version").number; latest > 0 {
			wanted.Version = strconv.Itoa(latest)
		}
	}
}

// launchesPlannedVersion reports whether a group launches the template's latest version. That is the only version
// whose content Terraform has. version is the group's own attribute.
func launchesPlannedVersion(version value, template *resource) bool {
	if !version.isKnown() || version.text == "$Latest" {
		return true
	}
	latest := template.at("latest_version")
	if version.text == "" || version.text == "$Default" {
		defaultIsLatest := latest.isKnown() && latest.number == template.at("default_version").number
		return template.created || template.at("update_default_version").isTrue || defaultIsLatest
	}
	isFirstOfNew := template.created && version.text == "1"
	return isFirstOfNew || (latest.isKnown() && version.text == strconv.Itoa(latest.number))
}

func (b *builder) findLaunchConfiguration(group *plannedGroup) {
	group.UserTemplate = &evidence.Template{Name: group.resource.at("launch_configuration").text}
	group.template = b.linkedResource(group.resource, "aws_launch_configuration", "launch_configuration")
	if group.template == nil {
		group.addGap("launch configuration of "+group.Address, managedElsewhere)
	}
}

// readTemplate copies the settings of the group's launch template, and adds its AMI and KMS keys to the cluster.
func (b *builder) readTemplate(cluster *plannedCluster, group *plannedGroup) {
	described := group.UserTemplate
	template := group.template
	if template == nil {
		return
	}
	described.InstanceType = template.at("instance_type").text
	described.KeyName = template.at("key_name").text
	described.MetadataOff = template.at("metadata_options", "http_endpoint").text == "disabled"
	described.Image = template.at("image_id").text
	if image, known := b.imageOf(template); known {
		cluster.Cluster.Images[described.Image] = image
		group.OS = cmp.Or(image.OS, group.OS)
		group.AMIRelease = image.Release
		group.BottlerocketVersion = group.OS.BottlerocketVersionIn(image.Name)
	}
	for _, mapping := range template.at("block_device_mappings").items {
		if device := mapping.at("device_name").text; device != "" {
			described.Volumes = append(described.Volumes, evidence.Volume{
				Device:  device,
				SizeGiB: mapping.at("ebs", "volume_size").number,
				KMSKey:  b.keys.add(cluster, group, mapping),
			})
		}
	}
	b.readInterface(described, template)
	b.userData.read(cluster, group)
}

// readInterface reads the security groups and the public address of the node's first network interface.
func (b *builder) readInterface(described *evidence.Template, template *resource) {
	const kind = "aws_security_group"
	first := template.at("network_interfaces")
	// In a launch template, this attribute is a string and not a bool.
	public := first.at("associate_public_ip_address")
	if template.kind == "aws_launch_configuration" {
		described.SecurityGroups = b.idsAt(template, kind, "security_groups").securityGroups()
		public = template.at("associate_public_ip_address")
	} else {
		described.SecurityGroups = b.idsAt(template, kind, "vpc_security_group_ids").securityGroups()
	}
	if groups := first.at("security_groups"); len(first.items) > 0 && groups.isSet() {
		ids := b.idsIn(template, groups, kind, "network_interfaces", "security_groups")
		described.SecurityGroups = ids.securityGroups()
	}
	if public.text != "" || public.isTrue {
		described.PublicAddress = evidence.Known(public.isTrue || public.text == "true")
	}
}
