package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// This file chooses the steps that all of a group's findings share: changing what the group launches, replacing
// its instances, and confirming the result. r.settings holds the launch template settings that the fixes change,
// and is nil if there are none. An owner is a tool, such as Terraform, that would undo a change by hand.

// rollOut brings the change to the group, and replaces the instances that need it.
func (r *repair) rollOut() {
	owner, isOwned := launchOwner(r.group, r.settings)
	isOwned = isOwned && r.settings != nil && !isPool(r.group)
	if isOwned {
		r.add(stepChange, owner.instruct(r.changeSentence()))
	}
	if r.mayChangeLaunch && r.settings == nil {
		r.add(stepChange, "If the fix changes the user data or the AMI, "+r.whereLaunchChanges())
	}
	inTerraform := isOwned && owner.Tool == evidence.Terraform
	remakes := r.group.Owner.Tool == evidence.Terraform && r.mustBeMadeAgain()
	if r.usesTerraform && !inTerraform && !remakes {
		r.add(stepApply, applyTerraform, terraformApply)
	}
	switch {
	case r.group.Kind == evidence.Hybrid:
		// Hybrid nodes have no launch template, and are not ours to replace.
	case isPool(r.group):
		r.changeClass()
		r.replaceClaims()
	case isOwned:
		r.rollOutThrough(owner.Owner)
	default:
		r.rollOutByHand()
	}
}

// whereLaunchChanges ends the sentence "If the fix changes the user data or the AMI, …".
func (r *repair) whereLaunchChanges() string {
	owner, isOwned := launchOwner(r.group, nil)
	switch {
	case isPool(r.group):
		return "make it in " + r.className() + "."
	case isOwned:
		return "make it through the owner. " + owner.claim()
	case r.mustBeMadeAgain():
		return "make it in a new version of the launch template, and give the new group that version."
	}
	return "make it" + newVersionFix
}

// mustBeMadeAgain says whether the group is deleted, or failed to create. EKS updates neither.
func (r *repair) mustBeMadeAgain() bool {
	return r.group.Status == "CREATE_FAILED" || r.group.Status == evidence.StatusDeleted
}

// confirm adds the last step: running diagnose again.
func (r *repair) confirm() {
	words := []string{"eksjoin-doctor", "diagnose", "--cluster", r.cluster.Name}
	flag, name := diagnoseTarget(r.next)
	if r.target != r.group.Name {
		name = r.target
	}
	// An instance's ID does not outlive its replacement, and hybrid nodes have no flag.
	if name != "" && flag != "--instance" && r.group.Kind != evidence.Hybrid {
		words = append(words, flag, name)
	}
	if r.cluster.Region != "" {
		words = append(words, "--region", r.cluster.Region)
	}
	text := "Confirm that the fault is gone."
	switch {
	case slices.ContainsFunc(r.steps, func(s Step) bool { return s.Kind == stepReplace }):
		text = "Give the new instances a few minutes, then confirm that they joined."
	case r.count(isFailing) > 0:
		text = "After the fix, the instances recover by themselves. Give them a few minutes, " +
			"then confirm that they joined."
	}
	r.add(stepConfirm, text, shellCommand(words...))
}
