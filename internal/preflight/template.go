package preflight

import (
	"cmp"
	"slices"
	"strconv"

	"eksjoin-doctor/internal/evidence"
)

const managedElsewhere = "it is managed elsewhere, or the plan does not show which it is"

// findTemplate gives the group the launch template that the block at the path names. Without one,
// the group gets a gap.
func (b *builder) findTemplate(g *launcher, block ...string) {
	const kind = "aws_launch_template"
	id := "id"
	name := "name"
	if len(block) > 1 {
		id = "launch_template_id"
		name = "launch_template_name"
	}
	r := g.resource
	named := r.at(block...)
	own := &evidence.Template{ID: named.at(id).text, Name: named.at(name).text, Wanted: named.at("version").text}
	g.Own = own
	// Of the ID and the name, the one that the user did not give is unknown too.
	template := cmp.Or(b.named(kind, own.ID), b.named(kind, own.Name))
	if own.ID+own.Name == "" {
		template = cmp.Or(b.link(r, kind, slices.Concat(block, []string{id})...),
			b.link(r, kind, slices.Concat(block, []string{name})...))
	}
	switch gone := cmp.Or(b.deletion(kind, own.ID), b.deletion(kind, own.Name)); {
	case template == nil && gone != nil:
		own.Gone = "the plan deletes " + gone.address
	case !template.isManaged():
		g.addGap("launch template of "+r.address, managedElsewhere)
	case !launchesPlannedVersion(own.Wanted, named.at("version").known(), template):
		g.addGap("launch template of "+r.address,
			"the group launches another version than the one that "+template.address+" describes")
	default:
		g.template = template
		own.ID = template.at("id").text
		own.Name = cmp.Or(template.at("name").text, template.address)
		if latest := template.at("latest_version").number; latest > 0 {
			own.Version = strconv.Itoa(latest)
		}
	}
}

// launchesPlannedVersion says whether the group takes the template's latest version, which is the
// only one whose content Terraform holds.
func launchesPlannedVersion(wanted string, known bool, template *instance) bool {
	latest := template.at("latest_version")
	byDefault := template.at("default_version")
	switch {
	case !known || wanted == "$Latest":
		return true
	case wanted == "" || wanted == "$Default":
		return template.created || template.at("update_default_version").isTrue || latest.known() && latest.number == byDefault.number
	}
	return template.created && wanted == "1" || latest.known() && wanted == strconv.Itoa(latest.number)
}

func (b *builder) findLaunchConfiguration(g *launcher) {
	g.Own = &evidence.Template{Name: g.resource.at("launch_configuration").text}
	if g.template = b.link(g.resource, "aws_launch_configuration", "launch_configuration"); g.template == nil {
		g.addGap("launch configuration of "+g.Address, managedElsewhere)
	}
}

// readTemplate fills in the group's own template, and what that names.
func (b *builder) readTemplate(c *cluster, g *launcher) {
	own := g.Own
	template := g.template
	if template == nil {
		return
	}
	own.InstanceType = template.at("instance_type").text
	own.KeyName = template.at("key_name").text
	own.MetadataOff = template.at("metadata_options", "http_endpoint").text == "disabled"
	own.Image = template.at("image_id").text
	if image, known := b.imageOf(template); known {
		c.Cluster.Images[own.Image] = image
		g.OS = cmp.Or(image.OS, g.OS)
		g.AMIRelease = image.Release
		g.BottlerocketVersion = g.OS.BottlerocketVersionIn(image.Name)
	}
	for _, mapping := range template.at("block_device_mappings").items {
		if device := mapping.at("device_name").text; device != "" {
			own.Volumes = append(own.Volumes, evidence.Volume{
				Device: device, SizeGiB: mapping.at("ebs", "volume_size").number, KMSKey: b.keys.add(c, g, mapping),
			})
		}
	}
	b.readInterface(own, template)
	b.readUserData(c, g)
}

// readInterface reads the security groups and the public address of the node's first network interface.
func (b *builder) readInterface(own *evidence.Template, template *instance) {
	const kind = "aws_security_group"
	first := template.at("network_interfaces")
	// A template has this as a string, so that it can be left out.
	public := first.at("associate_public_ip_address")
	if template.kind == "aws_launch_configuration" {
		own.SecurityGroups = b.idsAt(template, kind, "security_groups").securityGroups()
		public = template.at("associate_public_ip_address")
	} else {
		own.SecurityGroups = b.idsAt(template, kind, "vpc_security_group_ids").securityGroups()
	}
	if groups := first.at("security_groups"); len(first.items) > 0 && groups.set() {
		own.SecurityGroups = b.idsIn(template, groups, kind, "network_interfaces", "security_groups").securityGroups()
	}
	if public.text != "" || public.isTrue {
		own.PublicAddress = evidence.Known(public.isTrue || public.text == "true")
	}
}
