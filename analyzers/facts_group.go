package analyzers

import (
	"slices"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file answers questions about a node group as a whole: its kind, its health, its updates and its
// size.

// isKarpenters says whether the group is a Karpenter pool. A group that comes from Karpenter's log
// has no kind, so it is known by the objects that the log names.
func isKarpenters(group *evidence.Group) bool {
	if group.Kind.IsKarpenter() || len(group.CapacityErrors) > 0 {
		return true
	}
	return group.Kind == "" && slices.ContainsFunc(group.Conditions, func(c evidence.Condition) bool {
		kind, _, _ := strings.Cut(c.Object, "/")
		return kind == "NodeClaim" || kind == "NodePool" || kind == "EC2NodeClass"
	})
}

// isPool says whether Karpenter launches the group's nodes, as it does in Auto Mode too.
func isPool(group *evidence.Group) bool {
	return isKarpenters(group) || group.Kind == evidence.AutoMode
}

// isManaged says whether the group is a managed node group. A group that comes from a tool's error
// has no kind, so it is known by its status or health issues, which only managed groups have.
func isManaged(group *evidence.Group) bool {
	if group.Kind == "" {
		return group.Status != "" || len(group.Issues.Value) > 0
	}
	return group.Kind.IsManaged()
}

// isBeingDeleted says whether the group is gone, or on its way.
func isBeingDeleted(group *evidence.Group) bool {
	return group.Status == evidence.StatusDeleted || group.Status == "DELETING"
}

// isSoundManagedGroup says whether EKS calls the group active, with no health issues.
func isSoundManagedGroup(group *evidence.Group) bool {
	return group.Kind.IsManaged() && group.Status == "ACTIVE" && group.Issues.Known && len(group.Issues.Value) == 0
}

// hasGroupFacts says whether there is any evidence about the group as a whole, and not only about its nodes.
func hasGroupFacts(cluster *evidence.Cluster, group *evidence.Group) bool {
	return group.Status != "" || group.Issues.Known || group.Activities.Known || cluster.Authenticator.Known ||
		cluster.Kubernetes.AWSAuth.Known || len(group.Conditions)+len(group.CapacityErrors)+len(group.PendingCSRs) > 0
}

// healthIssues returns the group's health issues, and the errors of its last update if that failed.
func healthIssues(group *evidence.Group) []evidence.Issue {
	if update, failed := failedUpdate(group); failed {
		return slices.Concat(group.Issues.Value, update.Errors)
	}
	return group.Issues.Value
}

// joinIssues returns the health issues which say that instances did not join.
func joinIssues(group *evidence.Group) []evidence.Issue {
	return lists.Keep(healthIssues(group), isJoinFailure)
}

func isJoinFailure(issue evidence.Issue) bool { return issue.Code == joinFailure }

// citeIssue cites a health issue of the group, or an error of its failed update.
func citeIssue(group *evidence.Group, issue evidence.Issue) Evidence {
	source := "health of node group " + group.Name
	isOfGroup := slices.ContainsFunc(group.Issues.Value, func(i evidence.Issue) bool { return i.Code == issue.Code })
	if update, failed := failedUpdate(group); failed && !isOfGroup {
		source = "update " + update.ID
	}
	return citeField(source, issue.Code, issue.Message).inFile(issue.From)
}

// failedUpdate returns the group's last update, if it failed. A later change of size or labels
// replaces no node, so it does not undo a failed change of version.
func failedUpdate(group *evidence.Group) (evidence.Update, bool) {
	for i, update := range group.Updates.Value { // newest first
		failed := update.Status == "Failed"
		if (i == 0 && failed) || update.Type == "VersionUpdate" {
			return update, failed
		}
	}
	return evidence.Update{}, false
}

// triedTemplate is the version of the user's template that a rolled-back update moved to, or nil.
func triedTemplate(group *evidence.Group) *evidence.Template {
	update, failed := failedUpdate(group)
	if !failed || group.UserTemplate == nil || update.TemplateVersion == group.UserTemplate.Version {
		return nil
	}
	for i, template := range group.OtherTemplates {
		if template.ID == group.UserTemplate.ID && template.Version == update.TemplateVersion {
			return &group.OtherTemplates[i]
		}
	}
	return nil
}

// lacksInstances says whether fewer instances run than the group wants.
func lacksInstances(group *evidence.Group) bool {
	running := 0
	for i := range group.Instances.Value {
		if !group.Instances.Value[i].Gone() {
			running++
		}
	}
	return group.Instances.Known && running < group.Desired.Value
}

// shortOfInstances says whether the group lacks instances that it has had time to launch.
func shortOfInstances(snapshot *evidence.Snapshot, group *evidence.Group) bool {
	if activities := group.Activities.Value; len(activities) > 0 {
		newest := activities[0]
		mayStillLaunch := snapshot.TakenAt.Sub(newest.At) < snapshot.Grace && !activityFailed(newest)
		if mayStillLaunch {
			return false
		}
	}
	return snapshot.TakenAt.Sub(group.CreatedAt) >= snapshot.Grace && lacksInstances(group)
}

func activityFailed(activity evidence.Activity) bool {
	return activity.Status == "Failed" || activity.Status == "Cancelled"
}

// launchedSince says whether the group has an instance that was launched at this time or later, and is not gone.
func launchedSince(group *evidence.Group, at time.Time) bool {
	return slices.ContainsFunc(group.Instances.Value, func(instance evidence.Instance) bool {
		return !instance.Gone() && !instance.LaunchedAt.Before(at)
	})
}

// healthSeverity is the severity of a group's health issue. It is only a warning if the group has
// all of its nodes despite the issue.
func healthSeverity(p *pass) Severity {
	update, failed := failedUpdate(p.group)
	if failed && p.snapshot.Purpose == evidence.Diagnose && slices.ContainsFunc(update.Errors, isJoinFailure) {
		return Error // the Ready nodes are the old version's
	}
	ready := len(lists.Keep(p.siblings, isWorking))
	if ready > 0 && ready >= p.group.Desired.Value {
		return Warning
	}
	return Error
}

// hasEssentialGap says whether something could not be read without which the group cannot be judged.
func hasEssentialGap(group *evidence.Group) bool {
	return slices.ContainsFunc(group.Gaps, func(gap evidence.Gap) bool { return gap.Essential })
}
