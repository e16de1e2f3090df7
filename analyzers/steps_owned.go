package analyzers

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// The steps for a group whose launch template is written by a tool.

const (
	applyTerraform = "Apply it, from the folder that holds that code. Read the plan before you agree to it."
	terraformApply = "terraform apply"
)

// rollOutThrough has the tool bring a changed launch template to the group.
func (r *repair) rollOutThrough(owner evidence.Owner) {
	switch {
	case owner.Tool == evidence.Eksctl:
		r.remakeWithEksctl()
		return
	case r.mustBeMadeAgain() && r.group.Owner.Tool == owner.Tool:
		r.remakeGroup()
		return
	}
	var applied *Step
	if owner.Tool == evidence.Terraform {
		applied = r.add(stepApply, applyTerraform, terraformApply)
	} else {
		applied = r.add(stepApply, "Update the stack. "+yourTemplate, r.deploy(owner))
	}
	switch {
	case r.group.Owner.Tool != owner.Tool && r.source != nil && r.source.ID != "":
		r.add(stepApply, "Nothing shows that the group has the same owner. If it did not change too, go on.",
			"VERSION=$("+r.readTemplate("$Latest", "VersionNumber", "text")+")")
		r.moveToNewVersion()
	case r.group.Kind.IsManaged():
		applied.Kind = stepReplace
		applied.Text += " The group must name the template's new version, so that EKS replaces its nodes."
		applied.Disrupts = r.disruption(drainedByEKS)
	default:
		r.replaceInstances()
	}
}

const yourTemplate = "Put the path of its template in place of template.yaml."

func (r *repair) deploy(owner evidence.Owner) string {
	return r.next.aws("cloudformation", "deploy", "--stack-name", owner.Stack, "--template-file", "template.yaml",
		"--capabilities", "CAPABILITY_NAMED_IAM")
}

// remakeWithEksctl makes a new group, because eksctl changes no launch setting of an existing one.
func (r *repair) remakeWithEksctl() {
	old := cmp.Or(r.group.Owner.Group, r.group.Name)
	name := r.freeName(old)
	r.add(stepReplace, "eksctl cannot change this node group, so rename it to "+name+" in the config file, and "+
		"create that. Put the file's path in place of cluster.yaml.",
		command("eksctl", "create", "nodegroup", "--config-file", "cluster.yaml", "--include", name))
	if r.group.Status != evidence.StatusDeleted {
		r.add(stepReplace, "Delete the old group.", command("eksctl", "delete", "nodegroup",
			"--cluster", r.cluster.Name, "--name", old, "--region", r.cluster.Region),
		).Disrupts = r.disruption("eksctl drains them first.")
	}
	r.target = name
	if !r.group.Kind.IsManaged() {
		r.target = "" // CloudFormation names the new Auto Scaling group
	}
}

// className is as "EC2NodeClass/default".
func (r *repair) className() string {
	if class := r.group.Next; class != nil && strings.Contains(class.Name, "/") {
		return class.Name
	}
	return "the pool's node class"
}

// classFields names the settings as the pool's class has them.
func (r *repair) classFields(settings []*setting) string {
	var fields []string
	for _, s := range settings {
		switch {
		case r.group.Kind == evidence.AutoMode && s == volumeSetting:
			fields = append(fields, "spec.ephemeralStorage")
		case s.class != "":
			fields = append(fields, s.class)
		}
	}
	return list(fields)
}

func (r *repair) placeInClass(settings []*setting) string {
	if fields := r.classFields(settings); fields != "" {
		return fields + " of " + r.className()
	}
	return r.className()
}

// changeClass never touches a launch template: Karpenter writes its own, and soon deletes them.
func (r *repair) changeClass() {
	if r.settings == nil || (r.group.Next != nil && r.group.Next.Gone != "") {
		return
	}
	place := r.placeInClass(r.settings)
	step := r.add(stepChange, r.makeChange()+" in "+place+", and in the manifest or chart that it comes from.")
	if kind, name, isRead := strings.Cut(r.className(), "/"); isRead {
		kind = strings.ToLower(kind)
		step.Commands = []string{command("kubectl", "edit", kind, name)}
		if !r.byHand {
			patch := "[" + strings.Join(r.classPatches, ",") + "]"
			step.Commands = []string{command("kubectl", "patch", kind, name, "--type", "json", "--patch", patch)}
		}
	}
	step.Disrupts = "Karpenter then drains and replaces every node of this class, in all pools, " +
		"as their disruption budgets allow."
}

// replaceClaims deletes what Karpenter knows each stale instance by, so that it drains the node first.
func (r *repair) replaceClaims() {
	var claims, nodes, instances []string
	for _, p := range r.stale {
		at := slices.IndexFunc(r.group.Conditions, func(c evidence.Condition) bool {
			return c.Instance == p.instance.ID && strings.HasPrefix(c.Object, "NodeClaim/")
		})
		switch {
		case at >= 0:
			claims = append(claims, nameOf(r.group.Conditions[at].Object))
		case p.node() != nil:
			nodes = append(nodes, p.node().Name)
		default:
			instances = append(instances, p.instance.ID)
		}
	}
	var commands []string
	if claims != nil {
		commands = append(commands, command(append([]string{"kubectl", "delete", "nodeclaim"}, claims...)...))
	}
	if nodes != nil {
		commands = append(commands, command(append([]string{"kubectl", "delete", "node"}, nodes...)...))
	}
	if instances != nil {
		commands = append(commands, r.terminate(instances...))
	}
	if commands != nil {
		r.add(stepReplace, replaceThem+" Karpenter launches new ones for the pods that wait.", commands...).
			Disrupts = disruptionOf(r.stale, "Karpenter drains them first.")
	}
}
