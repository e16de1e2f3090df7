package analyzers

import (
	"cmp"

	"eksjoin-doctor/internal/evidence"
)

// describe sums the group up.
func (a *analysis) describe() Group {
	group := a.group
	last := a.passes[len(a.passes)-1]
	described := Group{
		Scope: a.scope, Unproven: a.unproven(), Address: group.Address, Type: string(group.Kind), OS: string(last.os),
		Status: group.Status, KubernetesVersion: a.cluster.Version, Image: cmp.Or(last.launch.image.Name, last.launch.imageID),
		Role: last.launch.role, AuthMode: string(a.cluster.AuthMode), Instances: []Instance{},
		InstancesUnknown: !group.Instances.Known && a.live(),
	}
	described.VPC = a.cluster.VPC.ID
	described.Subnets = group.Subnets
	if c := a.cluster; c.Region != "" && c.Account != "" && c.Name != "" {
		described.ClusterARN = last.arn("eks:" + c.Region + ":" + c.Account + ":cluster/" + c.Name)
	}
	described.Verdict = decide(described, a.findings())
	if group.Own != nil && cmp.Or(group.Own.ID, group.Own.Name) != "" {
		described.Template = templateName(group.Own)
	}
	if desired, ok := group.Desired.Get(); ok {
		described.Desired = &desired
	}
	for _, p := range a.instances {
		described.Instances = append(described.Instances, Instance{p.instance.ID, string(p.state), p.instance.Zone, p.instance.Gone()})
	}
	if len(a.causes) > 0 && a.causes[0].Severity == Error {
		described.Outcome = a.causes[0].lead.outcome
	}
	described.Ladder = a.ladder()
	described.Paths = a.paths()
	described.Notes = a.notes()
	if described.Verdict == Inconclusive || (described.Verdict == Broken && a.causes[0].lead.onlyOutcome()) {
		described.Suspects = a.suspects(described.Ladder)
	}
	if described.Verdict != Healthy {
		described.Changes = append(a.changes(), a.joinPathChanges()...)
	}
	// An audit keeps every group's description until it ends, so it keeps little of each.
	if a.snapshot.Purpose != evidence.Audit {
		described.Timeline = a.timeline()
		described.Plan = last.settings()
	}
	if a.snapshot.Purpose != evidence.Audit || described.Verdict == Broken {
		described.Excerpts = a.excerpts()
	}
	if len(a.group.Gaps)+len(a.cluster.Gaps)+len(described.Unproven) > 0 || !a.live() {
		for _, check := range a.checks() {
			if check.Status == checkSkipped {
				described.Unchecked = append(described.Unchecked, check.Rule)
			}
		}
	}
	return described
}

// live says whether the snapshot was taken from an account.
func (a *analysis) live() bool {
	return a.snapshot.Purpose == evidence.Diagnose || a.snapshot.Purpose == evidence.Audit
}

func (a *analysis) findings() []Finding {
	findings := make([]Finding, len(a.causes))
	for i, c := range a.causes {
		findings[i] = c.Finding
	}
	return findings
}

func (a *analysis) count(matches func(*pass) bool) int {
	n := 0
	for _, p := range a.instances {
		if matches(p) {
			n++
		}
	}
	return n
}

// shortOfInstances says whether the group lacks instances that it has had time to launch.
func shortOfInstances(snapshot *evidence.Snapshot, group *evidence.Group) bool {
	if activities := group.Activities.Value; len(activities) > 0 {
		if last := activities[0]; snapshot.TakenAt.Sub(last.At) < snapshot.Grace && !activityFailed(last) {
			return false
		}
	}
	return snapshot.TakenAt.Sub(group.CreatedAt) >= snapshot.Grace && lacksInstances(group)
}

func lacksInstances(group *evidence.Group) bool {
	running := 0
	for i := range group.Instances.Value {
		if !group.Instances.Value[i].Gone() {
			running++
		}
	}
	return group.Instances.Known && running < group.Desired.Value
}

func activityFailed(activity evidence.Activity) bool {
	return activity.Status == "Failed" || activity.Status == "Cancelled"
}
