package analyzers

import (
	"cmp"
	"fmt"
	"strconv"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
)

// This file makes a group's entry in the report, from the finished analysis. A pass is one run of the rules on one
// instance, or on the instance that the group would launch next. The last pass is the next launch.

// describe makes the group's entry in the report: its facts, its verdict, and all that helps to explain that.
func (a *groupAnalysis) describe() Group {
	described := a.describeFacts()
	described.Unproven = a.unproven()
	described.Verdict = decide(described, a.findings())
	if a.hasRootError() {
		described.Outcome = a.causes[0].lead.outcome
	}
	described.Ladder = a.ladder()
	described.Paths = a.paths()
	described.Notes = a.notes()
	failsWithoutCause := described.Verdict == Broken && a.causes[0].lead.namesNoCause()
	if described.Verdict == Inconclusive || failsWithoutCause {
		described.Suspects = a.suspects(described.Ladder)
	}
	if described.Verdict != Healthy {
		described.Changes = append(a.history(), a.joinPathChanges()...)
	}
	// An audit holds every group's entry in memory until it ends, so it keeps little of each.
	isAudit := a.snapshot.Purpose == evidence.Audit
	if !isAudit {
		described.Timeline = a.timeline()
		described.Plan = effectiveSettings(a.lastPass())
	}
	if !isAudit || described.Verdict == Broken {
		described.Excerpts = a.excerpts()
	}
	isIncomplete := len(a.group.Gaps) > 0 || len(a.cluster.Gaps) > 0 || len(described.Unproven) > 0
	if isIncomplete || !a.isLive() {
		for _, check := range a.checks() {
			if check.Status == checkSkipped {
				described.Unchecked = append(described.Unchecked, check.Rule)
			}
		}
	}
	return described
}

// describeFacts copies what the group is and what it launches.
func (a *groupAnalysis) describeFacts() Group {
	cluster := a.cluster
	group := a.group
	last := a.lastPass()
	described := Group{
		Scope:             a.scope,
		Address:           group.Address,
		Type:              string(group.Kind),
		OS:                string(last.os),
		Status:            group.Status,
		KubernetesVersion: cluster.Version,
		Image:             cmp.Or(last.launch.image.Name, last.launch.imageID),
		Role:              last.launch.role,
		AuthMode:          string(cluster.AuthMode),
		VPC:               cluster.VPC.ID,
		Subnets:           group.Subnets,
		Instances:         []Instance{},
		InstancesUnknown:  !group.Instances.Known && a.isLive(),
	}
	if cluster.Region != "" && cluster.Account != "" && cluster.Name != "" {
		described.ClusterARN = arnIn(cluster, "eks:"+cluster.Region+":"+cluster.Account+":cluster/"+cluster.Name)
	}
	if group.UserTemplate != nil && cmp.Or(group.UserTemplate.ID, group.UserTemplate.Name) != "" {
		described.Template = templateName(group.UserTemplate)
	}
	if desired, isKnown := group.Desired.Get(); isKnown {
		described.Desired = &desired
	}
	for _, p := range a.instances {
		described.Instances = append(described.Instances, Instance{
			ID:         p.instance.ID,
			State:      string(p.state),
			Zone:       p.instance.Zone,
			Terminated: p.instance.Gone(),
		})
	}
	return described
}

// effectiveSettings lists what the node ends up with, and the line that set each.
func effectiveSettings(p *pass) []Setting {
	if p.bootPlan == nil {
		return nil
	}
	var settings []Setting
	for _, setting := range p.bootPlan.Settings() {
		origin := citeUserData(p, setting.Origin)
		settings = append(settings, Setting{
			Name:   setting.Name,
			Value:  setting.Value,
			Source: origin.Source,
			Line:   origin.Line,
		})
	}
	return settings
}

// notes lists what the reader should know about the group, whatever was found.
func (a *groupAnalysis) notes() []string {
	var notes []string
	switch a.group.Kind {
	case evidence.AutoMode:
		notes = append(notes, "Auto Mode nodes have no login and no user data, so only their access entry, "+
			"network and console output are checked.")
	case evidence.Hybrid:
		notes = append(notes, "Hybrid nodes are not EC2 instances, so only their access entry and their Nodes are "+
			"checked.")
	}
	if !a.isLive() && len(a.instances) == 0 {
		notes = append(notes, unreadableCodeNote(a.lastPass().bootPlan)...)
	}
	if a.snapshot.Purpose != evidence.Diagnose {
		return notes
	}
	switch a.group.Status {
	case "CREATE_FAILED":
		notes = append(notes, "The evidence is lost when this failed group is deleted, "+
			"which a tool's next apply may do. Save it first, with --bundle FILE.zip.")
	case evidence.StatusDeleted:
		notes = append(notes, "The group is deleted. This report comes from what it left behind. "+
			"EC2 keeps terminated instances for only about an hour.")
	}
	if update, failed := failedUpdate(a.group); failed {
		notes = append(notes, "The group's last update, "+update.ID+
			", failed. Its running nodes may be from the earlier version.")
	}
	if n := a.count(func(p *pass) bool { return p.state == joining }); n > 0 {
		notes = append(notes, fmt.Sprintf("No fault shows so far on %s still joining. "+
			"Add --watch to wait for the result.",
			counted(n, "instance")))
	}
	return notes
}

// unreadableCodeNote names the lines at which user data runs code from elsewhere, such as a downloaded script.
func unreadableCodeNote(plan *boot.Plan) []string {
	if plan == nil || plan.WhyUnfinished != "" {
		return nil
	}
	var numbers []string
	for _, at := range plan.UnreadablePlaces() {
		numbers = appendNew(numbers, strconv.Itoa(plan.Line(at)))
	}
	if numbers == nil {
		return nil
	}
	where := "line "
	if len(numbers) > 1 {
		where = "lines "
	}
	return []string{"The user data runs code from elsewhere, which was not checked. See " + where + joinWords(numbers) +
		"."}
}
