package analyzers

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// This file turns a group's root causes into the numbered steps of a fix. A cause is a finding in the making, and
// its lead is the fault that it takes its words from. A cause is rolled out if the shared steps bring its fix to
// the group's nodes.

// The kinds of step.
const (
	stepChange  = "change"
	stepApply   = "apply"
	stepReplace = "replace"
	stepConfirm = "confirm"
)

// repair works out the numbered steps from a group's findings to working nodes. Each finding has steps of
// its own. The findings then share the rest, so two faults cost one template version and one set of new instances.
type repair struct {
	*groupAnalysis
	// next is what the rules made of the group's next launch.
	next *pass

	// settings are the launch template settings that the fixes change.
	settings []*setting
	// changedFor holds the IDs of the rules whose fixes change them.
	changedFor []string
	// source is the template version from which the new one is made.
	source *evidence.Template
	// mayChangeLaunch says that a log shows a fault in the node's own software, but not which setting is to blame.
	mayChangeLaunch bool

	// classPatches holds the same changes as JSON patches, for the node class of a Karpenter pool.
	classPatches []string
	// needsManualEdit says that some change has no such patch.
	needsManualEdit bool

	// toReplace holds the running instances that do not recover by themselves.
	toReplace []*pass
	// usesTerraform says that a finding's own step changes Terraform code, which must then be applied.
	usesTerraform bool
	// target is the group's name once the steps are done. It is empty if a tool chooses the name.
	target string
	// steps holds the shared steps.
	steps []Step
}

// addSteps gives each root cause its owner and its steps. Findings in files get none, because files name
// no resource that a command could change.
func (a *groupAnalysis) addSteps() {
	r := &repair{groupAnalysis: a, next: a.lastPass(), source: a.group.UserTemplate, target: a.group.Name}
	var rolledOut []*cause
	for _, c := range a.causes {
		r.correctPlaceOfFix(c)
		if !a.isLive() || c.parent != nil {
			continue
		}
		// Nodes are not replaced for a guess, nor for a warning while there is an error.
		isCertain := c.lead.confidence != possible && !c.lead.namesNoCause()
		isRolledOut := isCertain && c.Severity == a.causes[0].Severity && c.Severity != Info
		r.addCommandSteps(c, isRolledOut)
		r.addLaunchOwner(c, isRolledOut)
		if isRolledOut {
			// The steps say how the change gets to the group.
			c.Fix = strings.Replace(c.Fix, newVersionFix, " in the launch template.", 1)
			rolledOut = append(rolledOut, c)
			r.includeChange(c)
			r.includeInstances(c)
		}
	}
	if rolledOut == nil {
		return
	}
	r.rollOut()
	r.confirm()
	for _, c := range rolledOut {
		c.Steps = append(c.Steps, r.steps...)
	}
}

// add appends a step that the group's findings share.
func (r *repair) add(kind, text string, commands ...string) *Step {
	r.steps = append(r.steps, Step{Kind: kind, Text: text, Commands: commands, Shared: true})
	return &r.steps[len(r.steps)-1]
}

// changeSentence starts the sentence of a step. If the group has several root causes, it says whose change is meant.
func (r *repair) changeSentence() string {
	if slices.ContainsFunc(r.causes[1:], func(c *cause) bool { return c.parent == nil }) {
		return "Make the change for " + joinWords(r.changedFor)
	}
	return "Make the change"
}

// correctPlaceOfFix takes "in a new version of the launch template" out of a fix, if the template is not the
// user's to edit: because Karpenter or another tool writes it, or because the group has none.
func (r *repair) correctPlaceOfFix(c *cause) {
	if isPool(r.group) {
		place := r.placeInClass([]*setting{cmp.Or(c.lead.fixChanges, someLaunchSetting)})
		c.Fix = strings.Replace(c.Fix, newVersionFix, " in "+place+".", 1)
		return
	}
	_, isOwned := launchOwner(r.group, nil)
	if r.isLive() && (isOwned || r.group.UserTemplate == nil) {
		c.Fix = strings.Replace(c.Fix, newVersionFix, ".", 1)
	}
}

// addCommandSteps makes steps of a finding's commands. If a tool owns the resource that a command changes,
// a step says what to change in that tool's files.
func (r *repair) addCommandSteps(c *cause, isRolledOut bool) {
	var commands []string
	var ownerSteps []Step
	for _, line := range c.Commands {
		call, isChange := c.lead.pass.cache.calls[line]
		owner, isOwned := ownerOf(c.lead.pass, call)
		if !isChange || !isOwned {
			commands = append(commands, line)
			continue
		}
		// Terraform's next apply undoes what a command does, so the change goes only into the code. An
		// update of a stack neither undoes nor repairs it, so there the change is made and then recorded.
		text := owner.instruct("Record the change")
		if owner.Tool == evidence.Terraform && !call.createsSeparateResource {
			text = owner.instruct("Make the change") + " If the code already has it, the next apply restores it."
			r.usesTerraform = r.usesTerraform || isRolledOut
		} else {
			commands = append(commands, line)
		}
		c.Owner = cmp.Or(c.Owner, owner.described())
		if !slices.ContainsFunc(ownerSteps, func(step Step) bool { return step.Text == text }) {
			ownerSteps = append(ownerSteps, Step{Kind: stepChange, Text: text})
		}
	}
	if commands != nil {
		c.Steps = []Step{{
			Kind:     stepChange,
			Text:     "Make the change with " + theseCommands(len(commands)) + ".",
			Commands: commands,
		}}
	}
	c.Steps = append(c.Steps, ownerSteps...)
	for _, text := range c.lead.manualSteps {
		c.Steps = append(c.Steps, Step{Kind: stepChange, Text: text})
	}
}

// addLaunchOwner names the tool that owns the launch template setting which a finding's fix changes.
func (r *repair) addLaunchOwner(c *cause, isRolledOut bool) {
	if c.lead.fixChanges == nil || r.isAlreadyFixed(c) {
		return
	}
	settings := []*setting{c.lead.fixChanges}
	if isPool(r.group) {
		c.Owner = &Owner{Tool: "karpenter", Resource: r.className(), Setting: r.classFields(settings)}
		return
	}
	if owner, isOwned := launchOwner(r.group, settings); isOwned {
		c.Owner = owner.described()
		// For a finding that is rolled out, a shared step says this.
		if !isRolledOut {
			c.Steps = append(c.Steps, Step{Kind: stepChange, Text: owner.instruct("Make the change")})
		}
	}
}

// includeChange adds a finding's change of the launch template to the group's rollout.
func (r *repair) includeChange(c *cause) {
	lead := c.lead
	if r.isAlreadyFixed(c) {
		c.Fix = "Keep the launch template " + templateInWords(r.group.UserTemplate) +
			", which no longer has this fault. Only instances of the older version have it."
		return
	}
	if lead.fixChanges == nil {
		return
	}
	if !slices.Contains(r.settings, lead.fixChanges) {
		r.settings = append(r.settings, lead.fixChanges)
	}
	r.changedFor = appendNew(r.changedFor, c.Rule)
	if lead.classPatch == "" {
		r.needsManualEdit = true
	} else {
		r.classPatches = append(r.classPatches, lead.classPatch)
	}
	// After an update that was rolled back, the fault is in the version that was tried.
	if template := userTemplate(lead.pass); template != r.group.UserTemplate {
		r.source = template
	}
}

// includeInstances adds a finding's instances to those that are replaced, unless they recover by themselves.
func (r *repair) includeInstances(c *cause) {
	lead := c.lead
	if lead.fixChanges != nil || slices.ContainsFunc(r.causes, c.endedBootstrap) {
		c.Recovery = string(needsReplacing)
	}
	if c.Recovery != string(needsReplacing) {
		return
	}
	if lead.rule.stage.isOnNode() && lead.fromLog && lead.fixChanges == nil {
		r.mayChangeLaunch = true
	}
	isListed := map[*pass]bool{}
	for _, p := range r.toReplace {
		isListed[p] = true
	}
	for _, p := range r.instances {
		// Logs are read from only some instances. A missing node with no logs is taken to have the same fault.
		sharesFault := lead.fromLog && c.blocking && p.state.missing() && p.logs.Empty()
		if (c.isOnInstance(p.instance.ID) || sharesFault) && isAlive(p) && !isListed[p] {
			r.toReplace = append(r.toReplace, p)
		}
	}
}

// endedBootstrap says whether the other finding is a consequence of this one in a step that runs only once.
// The instance then does not recover by itself, even if the cause is outside it.
func (c *cause) endedBootstrap(other *cause) bool {
	return other.followsFrom(c) && other.lead.rule.stage <= stageBootstrap && other.lead.recovery == needsReplacing
}

// isAlreadyFixed says whether a fault is in an older template version, and the group's current one is free of it.
func (r *repair) isAlreadyFixed(c *cause) bool {
	lead := c.lead
	isOfOlderVersion := !lead.pass.isNextLaunch() && lead.pass.template != nil && lead.pass.template != r.next.template
	isInTemplate := lead.confidence == predicted && lead.fixChanges != nil
	current := r.group.UserTemplate
	if !isOfOlderVersion || !isInTemplate || current == nil || userTemplate(lead.pass) != current {
		return false
	}
	userDataIsKnown := r.next.bootPlan != nil && !r.next.bootPlan.RunsUnreadableCode
	currentWasChecked := userDataIsKnown && r.next.missingFacts[lead.rule] == ""
	currentHasIt := slices.ContainsFunc(r.next.faults, func(f *fault) bool { return f.rule == lead.rule })
	return currentWasChecked && !currentHasIt
}
