package analyzers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
)

// isKarpenters also knows a pool by its objects, as Karpenter's log does not show whose AMI it launches.
func isKarpenters(group *evidence.Group) bool {
	return group.Kind.IsKarpenter() || len(group.CapacityErrors) > 0 ||
		slices.ContainsFunc(group.Conditions, func(c evidence.Condition) bool {
			kind, _, _ := strings.Cut(c.Object, "/")
			return group.Kind == "" && slices.Contains([]string{"NodeClaim", "NodePool", "EC2NodeClass"}, kind)
		})
}

// isManaged also knows a group by its health, as a tool's error does not show whose AMI it launches.
func isManaged(group *evidence.Group) bool {
	return group.Kind.IsManaged() || (group.Kind == "" && (group.Status != "" || len(group.Issues.Value) > 0))
}

// namedInstance is the first instance that the evidence names as missing.
func namedInstance(p *pass) string {
	var ids []string
	if p.instance != nil {
		ids = append(ids, p.instance.ID)
	}
	for _, issue := range p.joinIssues() {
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

// diagnoseTarget is the flag that selects the group, or else an instance. Both results may be empty.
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

// diagnoseCommand asks the account about what the files name. It is empty if they name nothing.
func diagnoseCommand(p *pass) string {
	var flags []string
	add := func(flag, value string) {
		if value != "" && !strings.Contains(value, evidence.Mask) {
			flags = append(flags, flag, value)
		}
	}
	add("--cluster", p.cluster.Name)
	add(diagnoseTarget(p))
	add("--region", p.cluster.Region)
	if flags == nil {
		return ""
	}
	return command(append([]string{"eksjoin-doctor", "diagnose"}, flags...)...)
}

// askAccount is the step from files to the live answer.
func askAccount(p *pass) (next, run string) {
	next = "Run this with credentials for the cluster's account. It only reads."
	run = cmp.Or(diagnoseCommand(p), "eksjoin-doctor diagnose")
	if !strings.Contains(run, " --cluster ") {
		next += " Add --cluster NAME, unless your kubeconfig's context is that cluster."
	}
	return next, run
}

// offlineSteps says what to do next about files: collect more from the node, or ask the account.
func offlineSteps(p *pass) []Suspect {
	next, run := askAccount(p)
	live := Suspect{Stage: stageLaunch.String(), Why: "The account shows what these files do not.", Next: next,
		Command: run}
	hasNodeFiles := !p.logs.Empty() || p.plan != nil || p.machine() != nil
	if hasNodeFiles && diagnoseCommand(p) == "" {
		return []Suspect{nextStep(p)}
	} else if hasNodeFiles {
		return []Suspect{nextStep(p), live}
	}
	collect := Suspect{Stage: stageBoot.String(), Why: "There is no log of a node, and no user data."}
	collect.Next, collect.Command = howToGetLogs(p.os)
	if !p.isNext() && len(p.instance.Logs) > 0 {
		collect.Why = "The log holds no line of a node. One of Karpenter or the authenticator is read only up to 2 MB, " +
			"so give the end of it."
	}
	live.Why = "Nothing here shows why a node did not join."
	if len(p.joinIssues()) > 0 {
		live.Stage = stageRegister.String()
		live.Why = "EKS says only that the instances did not join."
	} else if said := p.launchFailures(); len(said) > 0 {
		live.Why = "A launch failed" + whereSaid(said[0].cited) + ": " + strings.TrimRight(shorten(said[0].text), ". ") + "."
		live.Next = strings.TrimSpace(remedy(errkind.Of(said[0].text)) + " " + live.Next)
		return []Suspect{live}
	} else if c, waits := awaitedNode(p.group); waits {
		live.Stage = stageRegister.String()
		live.Why = fmt.Sprintf("Nothing shows that %s got a Ready node. The last word on it%s is: %s.",
			strings.TrimSuffix(c.Object, "/"), whereSaid(citeCondition(c)), strings.TrimRight(shorten(c.Message), ". "))
	}
	return []Suspect{live, collect}
}

func awaitedNode(group *evidence.Group) (evidence.Condition, bool) {
	for _, c := range group.Conditions {
		if c.Status != "True" && slices.Contains([]string{"Registered", "Initialized", "Ready"}, c.Type) {
			return c, true
		}
	}
	return evidence.Condition{}, false
}

func whereSaid(cited Evidence) string {
	if cited.Line == 0 {
		return ""
	}
	return fmt.Sprintf(" (%s, line %d)", cited.Source, cited.Line)
}
