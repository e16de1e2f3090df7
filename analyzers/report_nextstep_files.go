package analyzers

import (
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
)

// This file says what to do next for a user who gave files, if those show no cause.

// namedInstance is the first instance that the evidence names as missing.
func namedInstance(p *pass) string {
	var ids []string
	if p.instance != nil {
		ids = append(ids, p.instance.ID)
	}
	for _, issue := range joinIssues(p.group) {
		ids = append(ids, issue.Resources...)
	}
	for _, c := range p.group.Conditions {
		ids = append(ids, c.Instance)
	}
	if at := slices.IndexFunc(ids, awsname.IsInstanceID); at >= 0 {
		return ids[at]
	}
	return ""
}

// diagnoseTarget is the flag of diagnose that selects the group, or else one instance. The name may be empty.
func diagnoseTarget(p *pass) (flag, name string) {
	group := p.group
	// eksctl's name for a self-managed group is not that of its Auto Scaling group.
	mayBeSelfManaged := group.Kind == evidence.SelfManaged ||
		(group.Kind == "" && (group.Activities.Known || len(group.Conditions) > 0))
	switch {
	case group.Name != "" && (isKarpenters(group) || group.Kind == evidence.AutoMode):
		return "--nodepool", group.Name
	case group.Name != "" && isManaged(group):
		return "--nodegroup", group.Name
	case group.ScalingGroup != "":
		return "--asg", group.ScalingGroup
	case group.Name != "" && !mayBeSelfManaged:
		return "--nodegroup", group.Name
	}
	return "--instance", namedInstance(p)
}

// diagnoseCommand is the command that diagnoses, in the account, what the files name. It has no flags
// if they name nothing.
func diagnoseCommand(p *pass) string {
	words := []string{bareDiagnose}
	add := func(flag, value string) {
		if isUsable(value) {
			words = append(words, flag, shellCommand(value))
		}
	}
	add("--cluster", p.cluster.Name)
	add(diagnoseTarget(p))
	add("--region", p.cluster.Region)
	return strings.Join(words, " ")
}

const bareDiagnose = "eksjoin-doctor diagnose"

// isUsable says whether a name from a file can go into a command.
func isUsable(name string) bool { return name != "" && !strings.Contains(name, evidence.Mask) }

// askAccount is the step of running diagnose, for a user who has given only files.
func askAccount(p *pass, s stage, why string) Suspect {
	next := "Run this with credentials for the cluster's account. It only reads."
	if !isUsable(p.cluster.Name) {
		next += " Add --cluster NAME, unless your kubeconfig's context is that cluster."
	}
	return Suspect{Stage: s.String(), Why: why, Next: next, Command: diagnoseCommand(p)}
}

// offlineSteps says what to do next about files that show no cause: collect more from the node, or ask the account.
func offlineSteps(p *pass) []Suspect {
	if hasNodeFiles := !p.logs.Empty() || p.bootPlan != nil || p.machine() != nil; hasNodeFiles {
		steps := []Suspect{nextStep(p)}
		if diagnoseCommand(p) != bareDiagnose {
			steps = append(steps, askAccount(p, stageLaunch, "The AWS account can show more than these files do."))
		}
		return steps
	}
	collect := collectLogs(p.os, stageBoot, "There is no log of a node, and no user data.")
	if !p.isNextLaunch() && len(p.instance.Logs) > 0 {
		collect.Why = "The log has no line from a node. If it is a log of Karpenter or the authenticator, " +
			"pass only its last 2 MB."
	}
	if len(joinIssues(p.group)) > 0 {
		return []Suspect{askAccount(p, stageRegister, "EKS says only that the instances did not join."), collect}
	}
	if failures := launchErrors(p); len(failures) > 0 {
		failure := failures[0]
		step := askAccount(p, stageLaunch, "A launch failed"+whereSaid(failure.cited)+": "+asClause(failure.text)+".")
		step.Next = strings.TrimSpace(fixForError(errkind.Of(failure.text)) + " " + step.Next)
		return []Suspect{step}
	}
	if c, isWaiting := awaitedNode(p.group); isWaiting {
		why := fmt.Sprintf("Nothing shows that %s got a Ready node. Its last status%s is: %s.",
			strings.TrimSuffix(c.Object, "/"), whereSaid(citeCondition(c)), asClause(c.Message))
		return []Suspect{askAccount(p, stageRegister, why), collect}
	}
	return []Suspect{askAccount(p, stageLaunch, "Nothing here shows why a node did not join."), collect}
}

// awaitedNode returns a condition which shows that Karpenter is still waiting for a node.
func awaitedNode(group *evidence.Group) (evidence.Condition, bool) {
	for _, c := range group.Conditions {
		if c.Status != "True" && slices.Contains([]string{"Registered", "Initialized", "Ready"}, c.Type) {
			return c, true
		}
	}
	return evidence.Condition{}, false
}

// whereSaid gives the file and line of some evidence in brackets. It is empty if there is no line.
func whereSaid(cited Evidence) string {
	if cited.Line == 0 {
		return ""
	}
	return fmt.Sprintf(" (%s, line %d)", cited.Source, cited.Line)
}
