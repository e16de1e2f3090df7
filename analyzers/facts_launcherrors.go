package analyzers

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file gathers the errors of launches that gave no running instance, and reports them for the
// rules that know them.

// launchError is what AWS or Karpenter says about a launch that failed.
type launchError struct {
	cited Evidence
	// text holds the error's code and its message.
	text string
	// stopsAll says that no further node can be launched, however many the group has now.
	stopsAll bool
	// isOver says that nothing waits for the launch any more.
	isOver bool
}

// launchErrors returns the launch errors that still stand. For an instance, that is the reason why it
// was terminated. For the next launch, it is all that Auto Scaling, EKS and Karpenter say of the group.
func launchErrors(p *pass) []launchError {
	if !p.isNextLaunch() {
		return terminationReason(p)
	}
	return slices.Concat(failedActivity(p), issueErrors(p.group), karpenterErrors(p), capacityErrors(p))
}

// terminationReason returns EC2's reason for terminating the instance, unless another has taken its place.
func terminationReason(p *pass) []launchError {
	reason := p.instance.StateReason
	if reason == "" || !p.instance.Gone() {
		return nil
	}
	// A pool has no size to fall short of, so only a later launch shows that it has recovered.
	poolIsStuck := isPool(p.group) && !launchedSince(p.group, p.instance.LaunchedAt)
	stillMatters := lacksInstances(p.group) || p.isFromFiles() || poolIsStuck
	if !stillMatters {
		return nil
	}
	cited := citeField(p.launch.source, "StateReason", reason)
	return []launchError{{cited: cited, text: reason, stopsAll: isPool(p.group)}}
}

// failedActivity returns the Auto Scaling group's last failed activity, while the group may be short of
// instances. Older failures may have been fixed since.
func failedActivity(p *pass) []launchError {
	isShort := lacksInstances(p.group) || p.group.Status == evidence.StatusDeleted
	// Without a count of the instances, only a later launch shows that a failure is over.
	isUncounted := !p.group.Instances.Known || p.isFromFiles()
	for _, activity := range p.group.Activities.Value { // newest first
		launched := activity.Status == "Successful" && !strings.HasPrefix(activity.Description, "Terminating")
		if launched && !isShort {
			return nil
		}
		if activityFailed(activity) && (isShort || isUncounted) {
			cited := citeField("scaling activity of "+p.group.ScalingGroup, "StatusMessage", activity.Message)
			return []launchError{{cited: cited.inFile(activity.From), text: activity.Message}}
		}
	}
	return nil
}

func issueErrors(group *evidence.Group) []launchError {
	return lists.Convert(healthIssues(group), func(issue evidence.Issue) launchError {
		return launchError{cited: citeIssue(group, issue), text: issue.Code + ": " + issue.Message}
	})
}

// launchErrorKind is a pattern for some launch errors, with what they mean and how to fix them.
type launchErrorKind struct {
	match        *regexp.Regexp
	summary, fix string
}

// reportLaunchError reports the first launch error that is of one of these kinds, and says whether there was one.
func reportLaunchError(p *pass, kinds ...launchErrorKind) bool {
	for _, failure := range launchErrorsOrSkip(p) {
		// Karpenter reports a missing Spot role along with a lack of capacity, which only follows from it.
		if noSpotRole.MatchString(failure.text) {
			continue
		}
		for _, kind := range kinds {
			if kind.match.MatchString(failure.text) {
				p.report(launchFault(p.group, failure, kind))
				return true
			}
		}
	}
	return false
}

// launchErrorsOrSkip is launchErrors. It also skips the running rule if no source of such errors was read.
func launchErrorsOrSkip(p *pass) []launchError {
	if p.isNextLaunch() && !p.group.Activities.Known && !p.group.Issues.Known && !p.group.Kind.IsKarpenter() {
		p.skipWithout("the group's scaling activities")
	}
	return launchErrors(p)
}

// launchFault is an error while the group is short of nodes, and a warning once it has made up for them.
func launchFault(group *evidence.Group, failure launchError, kind launchErrorKind) fault {
	cited := failure.cited.highlighting(kind.match.FindString(failure.text))
	f := fault{confidence: confirmed, summary: kind.summary, fix: kind.fix, evidence: []Evidence{cited}}
	_, rolledBack := failedUpdate(group)
	isFull := group.Desired.Value > 0 && group.Instances.Known && !lacksInstances(group)
	if failure.isOver || (isFull && !rolledBack && !failure.stopsAll) {
		f.severity = Warning
	}
	return f
}

// reportIssue reports the fault if a health issue or a launch error of the group holds the text. The text may
// also be an issue's code.
func reportIssue(p *pass, text string, f fault) {
	f.confidence = confirmed
	for _, issue := range healthIssues(p.group) {
		if strings.Contains(issue.Message, text) || issue.Code == text {
			cited := citeField("node group "+p.group.Name, issue.Code, issue.Message).inFile(issue.From)
			f.evidence = []Evidence{cited.highlighting(text)}
			p.report(f)
			return
		}
	}
	// EC2 says the same to a tool that makes the launch template itself.
	for _, failure := range launchErrors(p) {
		if strings.Contains(failure.text, text) {
			f.evidence = []Evidence{failure.cited.highlighting(text)}
			p.report(f)
			return
		}
	}
}

// showsFailedLaunch says whether a group's status holds a launch error that is not known to be over.
func showsFailedLaunch(p *pass) bool {
	stands := func(failure launchError) bool { return !failure.isOver }
	return p.isNextLaunch() && slices.ContainsFunc(launchErrors(p), stands)
}
