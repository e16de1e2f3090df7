package analyzers

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
)

// statement is AWS's or Karpenter's own word on why a launch failed.
type statement struct {
	cited Evidence
	// text holds the code and the message.
	text string
	// stopsAll says that no node can be launched while it stands, however many the group has.
	stopsAll bool
	// isOver says that nothing waits for the launch any more.
	isOver bool
}

// launchFailures returns the standing statements: an instance's state reason, or on the next
// launch the group's health issues, conditions, and its last failed activity while it is
// short of instances.
func (p *pass) launchFailures() []statement {
	if !p.isNext() {
		// A pool has no size to fall short of.
		stands := lacksInstances(p.group) || p.offline() || (isPool(p.group) && !launchedSince(p.group, p.instance.LaunchedAt))
		if reason := p.instance.StateReason; reason != "" && p.instance.Gone() && stands {
			return []statement{{cited: field(p.launch.source, "StateReason", reason), text: reason, stopsAll: isPool(p.group)}}
		}
		return nil
	}
	var said []statement
	for _, activity := range p.group.Activities.Value {
		isShort := lacksInstances(p.group) || p.group.Status == evidence.StatusDeleted
		// Without a count of the instances, only a later launch shows that a failure is over.
		isUncounted := !p.group.Instances.Known || p.offline()
		if !isShort && activity.Status == "Successful" && !strings.HasPrefix(activity.Description, "Terminating") {
			break
		}
		if activityFailed(activity) && (isShort || isUncounted) {
			cited := field("scaling activity of "+p.group.ScalingGroup, "StatusMessage", activity.Message).from(activity.From)
			said = append(said, statement{cited: cited, text: activity.Message})
			break // an older failure may have been fixed since
		}
	}
	for _, issue := range p.issues() {
		said = append(said, statement{cited: p.citeIssue(issue), text: issue.Code + ": " + issue.Message})
	}
	for _, c := range p.group.Conditions {
		isAboutLaunch := c.Type != "Registered" && c.Type != "Initialized" && c.Type != "Ready"
		if c.Status != "True" && isAboutLaunch && !selectsNothing(c) {
			said = append(said, statement{cited: citeCondition(c), text: c.Reason + ": " + c.Message, stopsAll: stopsPool(c)})
		}
	}
	for _, c := range loggedLaunchFailures(p) {
		said = append(said, statement{cited: citeControllerError(c), text: c.Message, stopsAll: true})
	}
	// A class that is not Ready abridges the denial that the log gives in full.
	for _, c := range p.group.ControllerErrors {
		if c.Type == "Reconciled" && launchDenial.MatchString(c.Message) && len(poolStoppers(p.group.Conditions)) > 0 {
			said = append(said, statement{cited: citeControllerError(c), text: c.Message, stopsAll: true})
		}
	}
	return append(said, p.capacityErrors()...)
}

// loggedLaunchFailures returns those in Karpenter's log that it still retries, and that no later launch has cleared.
func loggedLaunchFailures(p *pass) []evidence.Condition {
	return slices.DeleteFunc(slices.Clone(p.group.ControllerErrors), func(c evidence.Condition) bool {
		return c.Type != "Launched" || !isStillRetried(p, c.Since)
	})
}

func isStillRetried(p *pass, at time.Time) bool {
	return !at.IsZero() && p.snapshot.TakenAt.Sub(at) <= karpenterRetry && !launchedSince(p.group, at)
}

func citeControllerError(c evidence.Condition) Evidence {
	return Evidence{Text: c.Message}.from(c.From)
}

func citeCondition(c evidence.Condition) Evidence {
	return field(c.Object, c.Type+"="+c.Status, c.Reason+": "+c.Message).from(c.From)
}

// capacityErrors returns the last launch that Karpenter gave up, unless the pool has launched a node since.
// Karpenter then deletes the claim, so nothing looks missing.
func (p *pass) capacityErrors() []statement {
	if len(p.group.CapacityErrors) == 0 {
		return nil
	}
	event := p.group.CapacityErrors[0]
	if launchedSince(p.group, event.At) {
		return nil
	}
	// Karpenter files a full subnet and a missing Spot role under the same reason.
	text := event.Message
	switch {
	case strings.Contains(text, "ServiceLinkedRole"):
		text = "SpotSLRCreationFailed: " + text
	case !strings.Contains(text, "InsufficientFreeAddresses") && !launchDenial.MatchString(text):
		text = "InsufficientCapacityError: " + text
	}
	// It tries again within minutes while pods wait, unless another pool has taken them.
	isOver := p.snapshot.TakenAt.Sub(event.At) > karpenterRetry
	for i := range p.cluster.Groups {
		other := &p.cluster.Groups[i]
		isOver = isOver || (other.Kind == p.group.Kind && launchedSince(other, event.At))
	}
	cited := field("event of "+event.Object, "InsufficientCapacityError", event.Message).from(event.From)
	return []statement{{cited: cited, text: text, stopsAll: !isOver, isOver: isOver}}
}

// karpenterRetry is well above the three minutes for which Karpenter avoids an offering that had no capacity.
const karpenterRetry = 10 * time.Minute

func launchedSince(group *evidence.Group, at time.Time) bool {
	return slices.ContainsFunc(group.Instances.Value, func(instance evidence.Instance) bool {
		return !instance.Gone() && !instance.LaunchedAt.Before(at)
	})
}

func (p *pass) citeIssue(issue evidence.Issue) Evidence {
	source := "health of node group " + p.group.Name
	if update, failed := failedUpdate(p.group); failed && !slices.ContainsFunc(p.group.Issues.Value, func(own evidence.Issue) bool { return own.Code == issue.Code }) {
		source = "update " + update.ID
	}
	return field(source, issue.Code, issue.Message).from(issue.From)
}

// launchFailure is a kind of statement, and what it means.
type launchFailure struct {
	match        *regexp.Regexp
	summary, fix string
}

// reportLaunchFailure reports the first kind that a statement matches. It is an error while the
// group is short of nodes, and a warning once the group has made up for it.
func (p *pass) reportLaunchFailure(kinds ...launchFailure) bool {
	if p.isNext() && !p.group.Activities.Known && !p.group.Issues.Known && !p.group.Kind.IsKarpenter() {
		p.skip("the group's scaling activities")
	}
	for _, said := range p.launchFailures() {
		for _, kind := range kinds {
			// Karpenter reports a missing Spot role along with a lack of capacity, which follows from it.
			if kind.match.MatchString(said.text) && !noSpotRole.MatchString(said.text) {
				p.report(p.launchFault(said, kind))
				return true
			}
		}
	}
	return false
}

func (p *pass) launchFault(said statement, kind launchFailure) fault {
	cited := said.cited.marking(kind.match.FindString(said.text))
	f := fault{confidence: confirmed, summary: kind.summary, fix: kind.fix, evidence: []Evidence{cited}}
	_, rolledBack := failedUpdate(p.group)
	isFull := p.group.Desired.Value > 0 && p.group.Instances.Known && !lacksInstances(p.group)
	if said.isOver || (isFull && !rolledBack && !said.stopsAll) {
		f.severity = Warning
	}
	return f
}

// reportIssue reports the group's health issue whose message holds the text.
func (p *pass) reportIssue(text string, f fault) {
	for _, issue := range p.issues() {
		if strings.Contains(issue.Message, text) || issue.Code == text {
			f.confidence = confirmed
			f.evidence = []Evidence{field("node group "+p.group.Name, issue.Code, issue.Message).from(issue.From).marking(text)}
			p.report(f)
			return
		}
	}
	// EC2 says the same to a tool that makes the launch template itself.
	for _, said := range p.launchFailures() {
		if strings.Contains(said.text, text) {
			f.confidence = confirmed
			f.evidence = []Evidence{said.cited.marking(text)}
			p.report(f)
			return
		}
	}
}
