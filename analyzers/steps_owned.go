package analyzers

import (
	"cmp"

	"eksjoin-doctor/internal/evidence"
)

// This file has the steps of a fix for a group whose launch template is written by Terraform,
// CloudFormation or eksctl.

const (
	applyTerraform = "Apply the change, from the folder that holds that code. Read the plan before you approve it."
	terraformApply = "terraform apply"
)

// rollOutThrough adds the steps with which Terraform, CloudFormation or eksctl bring a changed template to the group.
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
		r.add(stepApply, "The same tool may not own the group. If the group did not move to the new version, "+
			"go on with these steps.",
			"VERSION=$("+r.readTemplate("$Latest", "VersionNumber", "text")+")")
		r.moveToNewVersion()
	case r.group.Kind.IsManaged():
		applied.Kind = stepReplace
		applied.Text += " The group must use the new version of the launch template, so that EKS replaces its nodes."
		applied.Disrupts = r.disruption(drainedByEKS)
	default:
		r.replaceInstances()
	}
}

const yourTemplate = "Put the path of its template in place of template.yaml."

// deploy is the command that updates the owner's CloudFormation stack.
func (r *repair) deploy(owner evidence.Owner) string {
	return awsCommand(r.next, "cloudformation", "deploy", "--stack-name", owner.Stack,
		"--template-file", "template.yaml", "--capabilities", "CAPABILITY_NAMED_IAM")
}

// remakeWithEksctl makes a new group, because eksctl changes no launch setting of an existing one.
func (r *repair) remakeWithEksctl() {
	old := cmp.Or(r.group.Owner.Group, r.group.Name)
	name := r.freeName(old)
	text := "eksctl cannot change this node group, so rename it to " + name + " in the config file, and create that. " +
		"Put the file's path in place of cluster.yaml."
	create := shellCommand("eksctl", "create", "nodegroup", "--config-file", "cluster.yaml", "--include", name)
	r.add(stepReplace, text, create)
	if r.group.Status != evidence.StatusDeleted {
		remove := shellCommand("eksctl", "delete", "nodegroup", "--cluster", r.cluster.Name, "--name", old,
			"--region", r.cluster.Region)
		r.addDisruptive("eksctl drains them first.", "Delete the old group.", remove)
	}
	r.target = name
	if !r.group.Kind.IsManaged() {
		r.target = "" // CloudFormation names the new Auto Scaling group
	}
}
