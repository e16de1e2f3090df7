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
	title: "Running instances have another instance profile than their template gave them",
	explain: "A node signs in with the role of its instance profile. Automation that puts its own profile on every " +
		"instance, such as a Systems Manager Quick Setup or an AWS Config remediation, takes the node role away. " +
		"Do not admit the other role to the cluster: every machine that has it could then act as a node.",
	fix: "Exempt the nodes from whatever changes their profile. If it is there to give them some permissions, " +
		"add those to the node role. Do not admit the other role to the cluster.",
	blames:   func(p *pass) evidence.Lookup { return byResource(p.instance.ID, profileChanges...) },
	links:    []string{userGuide("create-node-role")},
	symptoms: []string{"node-unauthorized", "image-pull-failed", "cni-not-ready", "bootstrap-failed", "userdata-aborted"},
	check:    checkProfileIsKept,
})

func checkProfileIsKept(p *pass) {
	if p.launch.roleSwapped {
		reportSwappedRole(p)
		return
	}
	if p.isNext() || !p.instance.Profile.Known {
		p.skip("the instance's profile")
		return
	}
	if !p.launch.profileChanged {
		return
	}
	given := "the instance profile " + p.launch.profile.Value
	has := p.instance.Profile.Value
	cited := field("node group "+p.group.Name, "nodeRole", p.launch.role)
	if p.launch.profile.Known {
		cited = field(templateName(profileSource(p)), "IamInstanceProfile", p.launch.profile.Value)
	} else {
		given = "EKS's instance profile for " + nameOf(p.launch.role)
	}
	shown := cmp.Or(has, "none")
	f := fault{
		effect: blocksReady, recovery: needsReplacing,
		summary: "The instances were launched with " + given + " and now have " + shown +
			", so they no longer have the node role.",
		evidence: []Evidence{field(p.launch.source, "IamInstanceProfile", shown).marking(shown), cited},
	}
	// Where aws-auth and the Nodes are out of sight, the cluster may admit the other role after all.
	if _, lacked := lookUp(p, p.cluster.Profiles[has].Role); has != "" && lacked != "" && !p.instance.Node.Known {
		f.confidence = possible
	}
	p.report(f)
}

// profileSource is the template that gave the instance its profile, or nil.
func profileSource(p *pass) *evidence.Template {
	// A class keeps no versions, so only a profile that Karpenter cannot have made is known not to be an earlier one.
	if class := p.group.Next; p.group.Kind.IsKarpenter() && class != nil {
		if awsname.IsKarpenterProfile(class.Profile.Value) && !awsname.IsKarpenterProfile(p.instance.Profile.Value) {
			return class
		}
		return nil
	}
	return p.template
}

// restoreProfile has the other rules judge the role that the instance was given, so that none of them asks
// for rights for a foreign one. A role that the cluster admits as a node's was chosen on purpose.
func restoreProfile(p *pass) {
	removedRole := func(c evidence.Change) bool {
		return c.Action == removeRole && slices.Contains(c.Resources, p.launch.profile.Value)
	}
	if slices.ContainsFunc(p.cluster.Changes, removedRole) && looksForeign(p) {
		p.launch.roleSwapped = true
		p.launch.role = ""
		return
	}
	if p.isNext() || p.offline() || !p.launch.profile.Known {
		return
	}
	source := cmp.Or(profileSource(p), &evidence.Template{})
	has := p.launch.profile.Value
	given := p.cluster.Profiles[source.Profile.Value].Role
	role := p.cluster.Profiles[has].Role
	if given == "" && (p.group.Kind.IsManaged() || source == p.group.Next) {
		given = p.group.Role
	}
	hasOtherProfile := source.Profile.Value != "" && source.Profile.Value != has
	// A managed group's role never changes, so it shows a swap even where the template was not read.
	hasOtherRole := !source.Profile.Known && p.group.Kind.IsManaged() && given != "" && role != ""
	if !hasOtherProfile && !hasOtherRole {
		return
	}
	mapped, _ := lookUp(p, role)
	isNodeEntry := mapped.entry != nil && mapped.entry.Type != "STANDARD"
	isNodeRow := mapped.row != nil && slices.Contains(mapped.row.Groups, "system:nodes")
	if role != "" && (role == given || isNodeEntry || isNodeRow) {
		return
	}
	p.launch.profileChanged = true
	p.launch.profile = source.Profile
	p.launch.role = given
}

const removeRole = "iam:RemoveRoleFromInstanceProfile"

// looksForeign says that the profile's role is neither admitted to the cluster nor allowed what a node does.
func looksForeign(p *pass) bool {
	mapped, lacked := lookUp(p, p.launch.role)
	decisions := p.cluster.Roles[p.launch.role].Decisions
	hasNoRights := decisions["ec2:DescribeInstances"] == evidence.ImplicitDeny &&
		decisions["ecr:GetAuthorizationToken"] == evidence.ImplicitDeny
	isUnmapped := lacked == "" && mapped.entry == nil && mapped.row == nil
	return p.cluster.Planned == nil && isUnmapped && hasNoRights && p.launch.profile.Value != ""
}

func blameProfileRole(p *pass) evidence.Lookup { return byAction(p.launch.profile.Value, removeRole) }

func reportSwappedRole(p *pass) {
	profile := p.launch.profile.Value
	role := nameOf(p.cluster.Profiles[profile].Role)
	p.report(fault{
		effect: blocksReady, recovery: needsReplacing, blames: blameProfileRole(p),
		summary:  "The role in the instance profile " + profile + " was replaced by " + role + ", which is no node role.",
		evidence: []Evidence{field("instance profile "+profile, "Roles", role).marking(role)},
		fix: "Put the node role back into " + profile + ", and exempt that profile from whatever changed it. " +
			"Do not admit " + role + " to the cluster.",
	})
}
