package analyzers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

const (
	minuteUTC = "2006-01-02 15:04 UTC"
	// mostEvents keeps a timeline to one screen.
	mostEvents = 20
)

// changes says when failures began, and how the failing nodes differ from those that joined.
func (a *analysis) changes() []Change {
	var failing, sound []*pass
	for _, p := range a.instances {
		if p.state.missing() {
			failing = append(failing, p)
		} else if p.state == joined {
			sound = append(sound, p)
		}
	}
	byLaunch := func(a, b *pass) int { return a.instance.LaunchedAt.Compare(b.instance.LaunchedAt) }
	var changes []Change
	if len(failing) > 0 {
		if first := slices.MinFunc(failing, byLaunch).instance.LaunchedAt; !first.IsZero() {
			summary := "The first failing instance was launched at " + first.UTC().Format(minuteUTC)
			if len(sound) > 0 {
				summary += ", and the last one that joined at " + slices.MaxFunc(sound, byLaunch).instance.LaunchedAt.UTC().Format(minuteUTC)
			}
			changes = append(changes, Change{Summary: summary + "."})
		}
	}
	if len(failing) == 0 || len(sound) == 0 {
		return append(changes, a.failedUpdateChange()...)
	}
	changes = append(changes, differences(failing, sound)...)
	if diff := userDataDiff(sound[0].userData, failing[0].userData); diff != "" {
		changes = append(changes, Change{Summary: "The user data differs.", Diff: diff})
	}
	return changes
}

var traits = []struct {
	name string
	of   func(*pass) string
}{
	{"zone", func(p *pass) string { return p.instance.Zone }},
	{"subnet", func(p *pass) string { return p.instance.Subnet }},
	{"AMI", func(p *pass) string { return p.instance.Image }},
	{"instance type", func(p *pass) string { return p.instance.Type }},
	{"security groups", func(p *pass) string {
		return strings.Join(slices.Sorted(slices.Values(p.instance.SecurityGroups)), "+")
	}},
	{"role", func(p *pass) string { return nameOf(p.launch.role) }},
	{"template version", func(p *pass) string { return p.instance.TemplateVersion }},
}

// differences names each trait in which no failing node is like any that joined.
func differences(failing, sound []*pass) []Change {
	var changes []Change
	for _, trait := range traits {
		values := func(passes []*pass) (found []string) {
			for _, p := range passes {
				if value := trait.of(p); value != "" {
					found = appendNew(found, value)
				}
			}
			return found
		}
		bad := values(failing)
		good := values(sound)
		if bad != nil && good != nil && !slices.ContainsFunc(bad, func(value string) bool { return slices.Contains(good, value) }) {
			changes = append(changes, Change{Summary: fmt.Sprintf("Failing nodes have the %s %s; those that joined have %s.", trait.name, list(bad), list(good))})
		}
	}
	return changes
}

func (a *analysis) failedUpdateChange() []Change {
	update, failed := failedUpdate(a.group)
	if !failed {
		return nil
	}
	change := Change{Summary: "The update of " + update.At.UTC().Format(minuteUTC) + " failed."}
	if tried := triedTemplate(a.group); tried != nil && tried.UserData.Known && a.group.Own.UserData.Known {
		change.Summary = fmt.Sprintf("The update of %s, from template version %s to %s, failed.", update.At.UTC().Format(minuteUTC), a.group.Own.Version, tried.Version)
		change.Diff = userDataDiff(&a.group.Own.UserData.Value, &tried.UserData.Value)
	}
	return []Change{change}
}

// triedTemplate is the version of the user's template that a rolled-back update moved to, or nil.
func triedTemplate(group *evidence.Group) *evidence.Template {
	update, failed := failedUpdate(group)
	at := slices.IndexFunc(group.Others, func(t evidence.Template) bool {
		return failed && group.Own != nil && t.ID == group.Own.ID && t.Version == update.TemplateVersion && t.Version != group.Own.Version
	})
	if at < 0 {
		return nil
	}
	return &group.Others[at]
}

func userDataDiff(before, after *evidence.Document) string {
	if before == nil || after == nil || before.Merged != after.Merged {
		return ""
	}
	return udiff.Unified(before.Source, after.Source, before.Text, after.Text)
}

// milestoneNames holds the latest step first, as a line shows the steps before its own too.
var milestoneNames = []struct {
	milestone logs.Milestone
	name      string
}{
	{logs.NodeReady, "the node turned Ready"},
	{logs.Registered, nodeRegistered},
	{logs.KubeletStarted, "kubelet started"},
	{logs.Bootstrapped, "bootstrap finished"},
	{logs.UserDataFinished, "user data finished"},
}

const nodeRegistered = "the node registered"

// timeline lists the group's latest events, and the boot of the instance that tells the most.
func (a *analysis) timeline() []Event {
	var events []Event
	add := func(at time.Time, what string, bad bool) {
		if !at.IsZero() && !slices.ContainsFunc(events, func(e Event) bool { return e.What == what }) {
			events = append(events, Event{at.UTC().Truncate(time.Second), what, bad})
		}
	}
	add(a.group.CreatedAt, "the group was created", false)
	if own := a.group.Own; own != nil && own.Version != "" {
		add(own.CreatedAt, templateName(own)+" was created", false)
	}
	for _, update := range a.group.Updates.Value {
		add(update.At, update.Type+" "+update.ID+": "+update.Status, update.Status == "Failed")
	}
	for _, activity := range a.group.Activities.Value {
		if activityFailed(activity) {
			add(activity.At, "a launch failed: "+activity.Message, true)
		}
	}
	for _, change := range a.answers(a.lookup()) {
		add(change.At, actorName(change.By)+" called "+change.Action+" on "+list(change.Resources), false)
	}
	if len(a.instances) > 0 {
		slices.MaxFunc(a.instances, func(a, b *pass) int {
			return cmp.Or(falseFirst(!a.logs.Empty(), !b.logs.Empty()), cmp.Compare(len(a.faults), len(b.faults)))
		}).bootEvents(add)
	}
	slices.SortStableFunc(events, func(a, b Event) int { return a.At.Compare(b.At) })
	return events[max(0, len(events)-mostEvents):]
}

func (p *pass) bootEvents(add func(at time.Time, what string, bad bool)) {
	prefix := ""
	if p.instance.ID != "" {
		prefix = p.instance.ID + ": "
	}
	add(p.instance.LaunchedAt, prefix+"launched", false)
	for _, file := range p.logs.Files {
		for _, mark := range file.Marks {
			for _, step := range milestoneNames {
				if entry := &file.Entries[mark.At]; entry.Dated && mark.Milestones&step.milestone != 0 {
					add(entry.Time, prefix+step.name, false)
					break
				}
			}
		}
	}
	if node := p.node(); node != nil {
		add(node.CreatedAt, prefix+nodeRegistered, false)
	}
	for _, f := range p.faults {
		add(f.seenAt, prefix+"first sign of "+f.rule.id, true)
	}
}
