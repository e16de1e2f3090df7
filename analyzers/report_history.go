package analyzers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file fills the report's "what changed" section from the group's own instances and updates.

// history says when the failures began, and how the failing nodes differ from those that joined.
func (a *groupAnalysis) history() []Change {
	failing := lists.Keep(a.instances, func(p *pass) bool { return p.state.missing() })
	working := lists.Keep(a.instances, func(p *pass) bool { return p.state == joined })
	changes := whenFailuresBegan(failing, working)
	if len(failing) == 0 || len(working) == 0 {
		return append(changes, failedUpdateChange(a.group)...)
	}
	changes = append(changes, differences(failing, working)...)
	if diff := userDataDiff(working[0].userData, failing[0].userData); diff != "" {
		changes = append(changes, Change{
			Summary: "The failing nodes' user data differs from that of the nodes that joined.",
			Diff:    diff,
		})
	}
	return changes
}

func whenFailuresBegan(failing, working []*pass) []Change {
	if len(failing) == 0 {
		return nil
	}
	byLaunch := func(a, b *pass) int { return a.instance.LaunchedAt.Compare(b.instance.LaunchedAt) }
	firstFailed := slices.MinFunc(failing, byLaunch).instance.LaunchedAt
	if firstFailed.IsZero() {
		return nil
	}
	summary := "The first failing instance was launched at " + toTheMinute(firstFailed)
	if len(working) > 0 {
		lastJoined := slices.MaxFunc(working, byLaunch).instance.LaunchedAt
		summary += ", and the last one that joined at " + toTheMinute(lastJoined)
	}
	return []Change{{Summary: summary + "."}}
}

const templateVersion = "launch template version"

// traits are the ways in which a failing node may differ from one that joined.
var traits = []struct {
	name string
	of   func(*pass) string
}{
	{"zone", func(p *pass) string { return p.instance.Zone }},
	{"subnet", func(p *pass) string { return p.instance.Subnet }},
	{"AMI", func(p *pass) string { return p.instance.Image }},
	{"instance type", func(p *pass) string { return p.instance.Type }},
	{"set of security groups", func(p *pass) string {
		return strings.Join(slices.Sorted(slices.Values(p.instance.SecurityGroups)), "+")
	}},
	{"role", func(p *pass) string { return awsname.LastPart(p.launch.role) }},
	{templateVersion, func(p *pass) string { return p.instance.TemplateVersion }},
}

// differences names each trait in which no failing node is like any node that joined.
func differences(failing, working []*pass) []Change {
	var changes []Change
	for _, trait := range traits {
		ofFailing := distinctValues(failing, trait.of)
		ofWorking := distinctValues(working, trait.of)
		alsoWorks := func(value string) bool { return slices.Contains(ofWorking, value) }
		if ofFailing == nil || ofWorking == nil || slices.ContainsFunc(ofFailing, alsoWorks) {
			continue
		}
		name := trait.name
		if name == templateVersion && failing[0].group.Kind.IsManaged() {
			// Its numbers are not those of the user's own template.
			name = "version of EKS's copy of the launch template"
		}
		summary := fmt.Sprintf("The %s differs. The failing nodes have %s, but those that joined have %s.",
			name, joinWords(ofFailing), joinWords(ofWorking))
		changes = append(changes, Change{Summary: summary})
	}
	return changes
}

func distinctValues(passes []*pass, valueOf func(*pass) string) []string {
	var values []string
	for _, p := range passes {
		if value := valueOf(p); value != "" {
			values = appendNew(values, value)
		}
	}
	return values
}

// failedUpdateChange tells of the group's failed update, with what it would have changed in the user data.
func failedUpdateChange(group *evidence.Group) []Change {
	update, failed := failedUpdate(group)
	if !failed {
		return nil
	}
	tried := triedTemplate(group)
	if tried == nil || !tried.UserData.Known || !group.UserTemplate.UserData.Known {
		return []Change{{Summary: "The update of " + toTheMinute(update.At) + " failed."}}
	}
	return []Change{{
		Summary: fmt.Sprintf("The update of %s, from template version %s to %s, failed.",
			toTheMinute(update.At), group.UserTemplate.Version, tried.Version),
		Diff: userDataDiff(&group.UserTemplate.UserData.Value, &tried.UserData.Value),
	}}
}

// userDataDiff is empty if only one of the two has EKS's own part merged in, because they cannot be compared.
func userDataDiff(before, after *evidence.Document) string {
	if before == nil || after == nil || before.Merged != after.Merged {
		return ""
	}
	return udiff.Unified(before.Source, after.Source, before.Text, after.Text)
}
