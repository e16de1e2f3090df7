package analyzers

import (
	"cmp"
	"slices"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
)

var _ = register(rule{
	id:    "instance-profile-changed",
	stage: stageAuth,
	title: "Running instances no longer have the instance profile that their template gave them",
	explain: "A node signs in with the role of its instance profile. Automation that puts its own profile on every " +
		"instance, such as a Systems Manager Quick Setup or an AWS Config remediation, takes the node role away. " +
		"Do not admit the other role to the cluster: every machine that has it could then act as a node.",
	fix: "Exempt the nodes from the automation that changes their instance profile. If its purpose is to give " +
		"instances some permissions, add those to the node role. Do not admit the other role to the cluster.",
	cloudTrail: func(p *pass) evidence.Lookup { return byResource(p.instance.ID, profileChanges...) },
	links:      []string{userGuide("create-node-role")},
	symptoms: []string{
		"node-unauthorized", "image-pull-failed", "cni-not-ready", "bootstrap-failed", "userdata-aborted",
	},
	check: checkProfileIsKept,
})

// checkProfileIsKept reports what restoreProfile found as the pass was set up.
func checkProfileIsKept(p *pass) {
	if p.launch.roleSwapped {
		reportSwappedRole(p)
		return
	}
	if p.isNextLaunch() || !p.instance.Profile.Known {
		p.skipWithout("the instance's profile")
		return
	}
	if !p.launch.profileChanged {
		return
	}
	original := "the instance profile " + p.launch.profile.Value
	current := p.instance.Profile.Value
	cited := citeField("node group "+p.group.Name, "nodeRole", p.launch.role)
	if p.launch.profile.Known {
		cited = citeField(templateName(profileSource(p)), "IamInstanceProfile", p.launch.profile.Value)
	} else {
		original = "EKS's instance profile for " + awsname.LastPart(p.launch.role)
	}
	shown := cmp.Or(current, "none")
	has := "the instance profile " + current
	if current == "" {
		has = "no instance profile"
	}
	f := fault{
		effect:   blocksReady,
		recovery: needsReplacing,
		summary: "The instances were launched with " + original + ". They now have " + has +
			", so they no longer have the node role.",
		evidence: []Evidence{citeField(p.launch.source, "IamInstanceProfile", shown).highlighting(shown), cited},
	}
	// Where aws-auth and the Nodes are out of sight, the cluster may admit the other role after all.
	_, missing := findMapping(p, p.cluster.Profiles[current].Role)
	if current != "" && missing != "" && !p.instance.Node.Known {
		f.confidence = possible
	}
	p.report(f)
}

// profileSource is the template that gave the instance its profile, or nil.
func profileSource(p *pass) *evidence.Template {
	// A class keeps no versions, so only a profile that Karpenter cannot have made is known not to be an earlier one.
	if class := p.group.NextTemplate; p.group.Kind.IsKarpenter() && class != nil {
		if awsname.IsKarpenterProfile(class.Profile.Value) && !awsname.IsKarpenterProfile(p.instance.Profile.Value) {
			return class
		}
		return nil
	}
	return p.template
}

// restoreProfile notices an instance that has lost the role which it was launched with. It then puts the original
// role into the pass, so that no other rule tells the user to give rights to a foreign role.
func restoreProfile(p *pass) {
	removesRole := func(change evidence.Change) bool {
		return change.Action == removeRole && slices.Contains(change.Resources, p.launch.profile.Value)
	}
	if slices.ContainsFunc(p.cluster.Changes, removesRole) && looksForeign(p) {
		p.launch.roleSwapped = true
		p.launch.role = ""
		return
	}
	if p.isNextLaunch() || p.isFromFiles() || !p.launch.profile.Known {
		return
	}
	template := cmp.Or(profileSource(p), &evidence.Template{})
	originalRole := p.cluster.Profiles[template.Profile.Value].Role
	if originalRole == "" && (p.group.Kind.IsManaged() || template == p.group.NextTemplate) {
		originalRole = p.group.Role
	}
	currentProfile := p.launch.profile.Value
	currentRole := p.cluster.Profiles[currentProfile].Role

	hasOtherProfile := template.Profile.Value != "" && template.Profile.Value != currentProfile
	// A managed group's role never changes, so the roles can be compared even if the template was not read.
	canCompareRoles := !template.Profile.Known && p.group.Kind.IsManaged() && originalRole != "" && currentRole != ""
	if !hasOtherProfile && !canCompareRoles {
		return
	}
	// A role that the cluster admits as a node's was chosen on purpose.
	if currentRole != "" && (currentRole == originalRole || isMappedAsNode(p, currentRole)) {
		return
	}
	p.launch.profileChanged = true
	p.launch.profile = template.Profile
	p.launch.role = originalRole
}

func isMappedAsNode(p *pass, role string) bool {
	mapping, _ := findMapping(p, role)
	if mapping.entry != nil {
		return mapping.entry.Type != "STANDARD"
	}
	return mapping.row != nil && slices.Contains(mapping.row.Groups, "system:nodes")
}

const removeRole = "iam:RemoveRoleFromInstanceProfile"

// looksForeign says whether the role in the instance profile is not a node role at all. The cluster does not admit
// it, and it has none of a node's permissions.
func looksForeign(p *pass) bool {
	mapping, missing := findMapping(p, p.launch.role)
	decisions := p.cluster.Roles[p.launch.role].Decisions
	hasNoRights := decisions["ec2:DescribeInstances"] == evidence.ImplicitDeny &&
		decisions["ecr:GetAuthorizationToken"] == evidence.ImplicitDeny
	isUnmapped := missing == "" && !mapping.exists()
	return p.cluster.TerraformPlan == nil && isUnmapped && hasNoRights && p.launch.profile.Value != ""
}

func blameProfileRole(p *pass) evidence.Lookup { return byAction(p.launch.profile.Value, removeRole) }

func reportSwappedRole(p *pass) {
	profile := p.launch.profile.Value
	role := awsname.LastPart(p.cluster.Profiles[profile].Role)
	p.report(fault{
		effect:     blocksReady,
		recovery:   needsReplacing,
		cloudTrail: blameProfileRole(p),
		summary: "The role in the instance profile " + profile + " was replaced by " + role +
			", which is not a node role.",
		evidence: []Evidence{citeField("instance profile "+profile, "Roles", role).highlighting(role)},
		fix: "Put the node role back into " + profile + ", and exempt that profile from whatever changed it. " +
			"Do not admit " + role + " to the cluster.",
	})
}
