package analyzers

import (
	"cmp"
	"slices"
	"time"

	"eksjoin-doctor/internal/logs"
)

// This file makes the report's timeline of a group: its updates, failed launches, changes in CloudTrail and one boot.

// mostEvents keeps a timeline to one screen.
const mostEvents = 20

// timeline is a list of events in which each text appears once.
type timeline []Event

func (t *timeline) add(at time.Time, what string) { t.addEvent(Event{At: at, What: what}) }

func (t *timeline) addFailure(at time.Time, what string) {
	t.addEvent(Event{At: at, What: what, Bad: true})
}

func (t *timeline) addEvent(event Event) {
	if event.At.IsZero() || slices.ContainsFunc(*t, func(e Event) bool { return e.What == event.What }) {
		return
	}
	event.At = event.At.UTC().Truncate(time.Second)
	*t = append(*t, event)
}

// timeline lists the group's latest events, oldest first, with the boot of the one instance that shows the most.
func (a *groupAnalysis) timeline() []Event {
	var events timeline
	events.add(a.group.CreatedAt, "the group was created")
	if template := a.group.UserTemplate; template != nil && template.Version != "" {
		events.add(template.CreatedAt, "the launch template "+templateInWords(template)+", was created")
	}
	for _, update := range a.group.Updates.Value {
		what := "the update " + update.ID + " (" + update.Type + ") began, and its status is " + update.Status
		events.addEvent(Event{At: update.At, What: what, Bad: update.Status == "Failed"})
	}
	for _, activity := range a.group.Activities.Value {
		if activityFailed(activity) {
			events.addFailure(activity.At, "a launch failed: "+activity.Message)
		}
	}
	for _, change := range a.changesMatching(a.trailLookup()) {
		events.add(change.At, actorName(change.By)+" "+whatWasDone(change))
	}
	if len(a.instances) > 0 {
		events.addBoot(slices.MaxFunc(a.instances, byEvidenceShown))
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.At.Compare(b.At) })
	return events[max(0, len(events)-mostEvents):]
}

// byEvidenceShown ranks an instance with logs above one without, and then by the number of faults.
func byEvidenceShown(a, b *pass) int {
	return cmp.Or(trueFirst(a.logs.Empty(), b.logs.Empty()), cmp.Compare(len(a.faults), len(b.faults)))
}

// addBoot adds an instance's launch, the milestones in its logs, and the first sign of each of its faults.
func (t *timeline) addBoot(p *pass) {
	prefix := ""
	if p.instance.ID != "" {
		prefix = p.instance.ID + ": "
	}
	t.add(p.instance.LaunchedAt, prefix+"launched")
	for _, file := range p.logs.Files {
		for _, mark := range file.Marks {
			entry := &file.Entries[mark.At]
			if name := latestMilestone(mark.Milestones); name != "" && entry.Dated {
				t.add(entry.Time, prefix+name)
			}
		}
	}
	if node := p.node(); node != nil {
		t.add(node.CreatedAt, prefix+latestMilestone(logs.Registered))
	}
	for _, f := range p.faults {
		t.addFailure(f.seenAt, prefix+"first sign of "+f.rule.id)
	}
}

// latestMilestone names the last step of a boot that a log line shows. A line shows the steps before its own too.
func latestMilestone(shown logs.Milestone) string {
	switch {
	case shown&logs.NodeReady != 0:
		return "the node turned Ready"
	case shown&logs.Registered != 0:
		return "the node registered"
	case shown&logs.KubeletStarted != 0:
		return "kubelet started"
	case shown&logs.Bootstrapped != 0:
		return "bootstrap finished"
	case shown&logs.UserDataFinished != 0:
		return "user data finished"
	}
	return ""
}
