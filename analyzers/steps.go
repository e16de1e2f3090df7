package analyzers

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// The kinds of step.
const (
	stepChange  = "change"
	stepApply   = "apply"
	stepReplace = "replace"
	stepConfirm = "confirm"
)

// repair is the way from a group's findings to working nodes. Each finding has steps of its own, and
// then they share the rest, so that two faults cost one template version and one set of new instances.
type repair struct {
	*analysis
	// next is the pass of the group's next launch.
	next *pass
	// settings are those of the launch template that change, and source the version to start from.
	settings []*setting
	source   *evidence.Template
	// changedFor names the rules whose fixes change them.
	changedFor []string
	// classPatches holds JSON patches for a pool's class. byHand says that some change has none.
	classPatches []string
	byHand       bool
	// mayChangeLaunch says that a log shows a fault of the node's own software, and not which setting is to blame.
	mayChangeLaunch bool
	// stale holds the running instances that do not recover by themselves.
	stale []*pass
	// usesTerraform says that a finding's own step changed Terraform's code, which is yet to be applied.
	usesTerraform bool
	// target is the group's name once the steps are done.
	target string
	steps  []Step
}

// addSteps gives each root cause its owner and its steps. Files name no resource that a command could change.
func (a *analysis) addSteps() {
	if len(a.causes) == 0 {
		return
	}
	r := &repair{analysis: a, next: a.passes[len(a.passes)-1], source: a.group.Own, target: a.group.Name}
	var planned []*cause
	for _, c := range a.causes {
		r.dropWrongPlace(c)
		if !a.live() || c.because != nil {
			continue
		}
		// Nodes are not replaced for a guess, nor for a warning while an error waits.
		isSure := c.lead.confidence != possible && !c.lead.onlyOutcome()
		isPlanned := isSure && c.Severity == a.causes[0].Severity && c.Severity != Info
		r.addOwnSteps(c, isPlanned)
		if isPlanned {
			planned = append(planned, c)
			r.take(c)
		}
	}
	if planned == nil {
		return
	}
	r.rollOut()
	r.confirm()
	for _, c := range planned {
		c.Steps = append(c.Steps, r.steps...)
	}
}

// add appends a step that the group's findings share.
func (r *repair) add(kind, text string, commands ...string) *Step {
	r.steps = append(r.steps, Step{Kind: kind, Text: text, Commands: commands, Shared: true})
	return &r.steps[len(r.steps)-1]
}

// makeChange starts a sentence, which says whose change is meant if the group has several causes.
func (r *repair) makeChange() string {
	if slices.ContainsFunc(r.causes[1:], func(c *cause) bool { return c.because == nil }) {
		return "Make the change for " + list(r.changedFor)
	}
	return "Make the change"
}

// dropWrongPlace keeps a fix from sending the user to a launch template that is not theirs to edit.
func (r *repair) dropWrongPlace(c *cause) {
	place := "."
	if isPool(r.group) {
		place = " in " + r.placeInClass([]*setting{cmp.Or(c.lead.changes, someLaunchSetting)}) + "."
	} else if _, isOwned := launchOwner(r.group, nil); !r.live() || (!isOwned && r.group.Own != nil) {
		return
	}
	c.Fix = strings.Replace(c.Fix, newVersionFix, place, 1)
}

// addOwnSteps makes a finding's change outside the launch template: by hand, or through its owner.
func (r *repair) addOwnSteps(c *cause, isPlanned bool) {
	var direct []string
	var viaOwner []Step
	for _, line := range c.Commands {
		made, isChange := c.lead.pass.shared.calls[line]
		owner := owned{}
		isOwned := false
		if isChange {
			owner, isOwned = ownerOf(c.lead.pass, made)
		}
		// An apply undoes what was done by hand. A stack's update neither undoes nor repairs it.
		onlyThere := isOwned && owner.Tool == evidence.Terraform && !made.beside
		step := Step{Kind: stepChange, Text: owner.instruct("Record the change")}
		if onlyThere {
			step.Text = owner.instruct("Make the change") + " If the code already has it, the next apply restores it."
			r.usesTerraform = r.usesTerraform || isPlanned
		} else {
			direct = append(direct, line)
		}
		if isOwned && !slices.ContainsFunc(viaOwner, func(s Step) bool { return s.Text == step.Text }) {
			c.Owner = cmp.Or(c.Owner, owner.described())
			viaOwner = append(viaOwner, step)
		}
	}
	if direct != nil {
		c.Steps = []Step{{Kind: stepChange, Text: "Make the change.", Commands: direct}}
	}
	c.Steps = append(c.Steps, viaOwner...)
	for _, text := range c.lead.byHand {
		c.Steps = append(c.Steps, Step{Kind: stepChange, Text: text})
	}
	if c.lead.changes == nil || r.isAlreadyFixed(c) {
		return
	}
	settings := []*setting{c.lead.changes}
	if isPool(r.group) {
		c.Owner = &Owner{Tool: "karpenter", Resource: r.className(), Setting: r.classFields(settings)}
	} else if owner, isOwned := launchOwner(r.group, settings); isOwned {
		c.Owner = owner.described()
		if !isPlanned {
			c.Steps = append(c.Steps, Step{Kind: stepChange, Text: owner.instruct("Make the change")})
		}
	}
}

// take adds what a finding needs to what the group's findings share.
func (r *repair) take(c *cause) {
	lead := c.lead
	if r.isAlreadyFixed(c) {
		c.Fix = "Keep " + templateName(r.group.Own) + ", which no longer has this fault, " +
			"and replace the instances of the older version."
	} else if lead.changes != nil {
		if !slices.Contains(r.settings, lead.changes) {
			r.settings = append(r.settings, lead.changes)
		}
		r.changedFor = appendNew(r.changedFor, c.Rule)
		if lead.classPatch != "" {
			r.classPatches = append(r.classPatches, lead.classPatch)
		}
		r.byHand = r.byHand || lead.classPatch == ""
		// After a rolled-back update, the fault is in the version that was tried.
		if own := lead.pass.ownTemplate(); own != r.group.Own {
			r.source = own
		}
	}
	if lead.changes != nil || slices.ContainsFunc(r.causes, c.endedBootstrap) {
		c.Recovery = string(needsReplacing)
	}
	if c.Recovery != string(needsReplacing) {
		return
	}
	isOnNode := !slices.Contains([]stage{stageLaunch, stageNetwork, stageAuth, stageReady}, lead.rule.stage)
	r.mayChangeLaunch = r.mayChangeLaunch || (isOnNode && lead.fromLog && lead.changes == nil)
	taken := map[*pass]bool{}
	for _, p := range r.stale {
		taken[p] = true
	}
	for _, p := range r.instances {
		_, hasFault := slices.BinarySearch(c.Instances, p.instance.ID)
		// Only a sample's logs are read, so a missing node with no fault of its own is taken to share this one.
		sharesIt := c.lead.fromLog && c.blocking && p.state.missing() && p.logs.Empty()
		if (hasFault || sharesIt) && !p.instance.Gone() && !taken[p] {
			r.stale = append(r.stale, p)
		}
	}
}

// endedBootstrap says whether the other is a consequence of this cause in a step that runs only once.
func (c *cause) endedBootstrap(other *cause) bool {
	return other.follows(c) && other.lead.rule.stage <= stageBootstrap && other.lead.recovery == needsReplacing
}

// isAlreadyFixed says whether only instances of an older template version have a fault of the configuration.
func (r *repair) isAlreadyFixed(c *cause) bool {
	lead := c.lead
	isOfOldVersion := !lead.pass.isNext() && lead.pass.template != nil && lead.pass.template != r.next.template
	wasChecked := r.group.Own != nil && r.next.plan != nil && !r.next.plan.Opaque && r.next.lacked[lead.rule] == ""
	isPredicted := lead.confidence == predicted && lead.changes != nil
	if !isOfOldVersion || !wasChecked || !isPredicted || lead.pass.ownTemplate() != r.group.Own {
		return false
	}
	return !slices.ContainsFunc(r.next.faults, func(f *fault) bool { return f.rule == lead.rule })
}

func isPool(group *evidence.Group) bool {
	return isKarpenters(group) || group.Kind == evidence.AutoMode
}

// rollOut brings the change to the group, and replaces the instances that need it.
func (r *repair) rollOut() {
	owner, isOwned := launchOwner(r.group, r.settings)
	isOwned = isOwned && r.settings != nil && !isPool(r.group)
	if isOwned {
		r.add(stepChange, owner.instruct(r.makeChange()))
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
	case isPool(r.group):
		r.changeClass()
		r.replaceClaims()
	case isOwned:
		r.rollOutThrough(owner.Owner)
	default:
		r.rollOutByHand()
	}
}

// whereLaunchChanges ends a sentence about a change that may not be needed, and so has no commands.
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

// mustBeMadeAgain says whether the group is gone, or takes no update.
func (r *repair) mustBeMadeAgain() bool {
	return r.group.Status == "CREATE_FAILED" || r.group.Status == evidence.StatusDeleted
}

func (r *repair) confirm() {
	words := []string{"eksjoin-doctor", "diagnose", "--cluster", r.cluster.Name}
	// An instance's ID does not outlive its replacement, and hybrid nodes have no flag.
	if flag, name := diagnoseTarget(r.next); flag != "--instance" && r.group.Kind != evidence.Hybrid {
		if r.target != r.group.Name {
			name = r.target
		}
		if name != "" {
			words = append(words, flag, name)
		}
	}
	if r.cluster.Region != "" {
		words = append(words, "--region", r.cluster.Region)
	}
	text := "Confirm that the fault is gone."
	switch {
	case slices.ContainsFunc(r.steps, func(s Step) bool { return s.Kind == stepReplace }):
		text = "Give the new instances a few minutes, then confirm that they joined."
	case r.count(func(p *pass) bool { return p.state.missing() && !p.instance.Gone() }) > 0:
		text = "The instances recover by themselves. Give them a few minutes, then confirm that they joined."
	}
	r.add(stepConfirm, text, command(words...))
}
