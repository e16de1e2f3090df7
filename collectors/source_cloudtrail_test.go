package collectors

import (
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	trailtypes "github.com/aws/aws-sdk-go-v2/service/cloudtrail/types"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/anonymize"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/sim"
)

const lookUpEvents = "cloudtrail:LookupEvents"

// firstLaunch is that of the group's oldest instance.
func firstLaunch(w *sim.World) time.Time {
	older := func(a, b *sim.Instance) int { return a.LaunchedAt.Compare(b.LaunchedAt) }
	return slices.MinFunc(w.Cluster("prod").Groups[0].Instances, older).LaunchedAt
}

func deletion(w *sim.World, before time.Duration, session, cluster, role string) sim.Change {
	return sim.Change{
		At: firstLaunch(w).Add(-before), Action: "eks:DeleteAccessEntry", Role: "auditor", Session: session,
		Parameters: map[string]string{
			"name":         cluster,
			"principalArn": url.PathEscape("arn:aws:iam::111122223333:role/" + role),
		},
	}
}

func deletedEntry(w *sim.World) {
	failingGroup(2)(w)
	refused := deletion(w, time.Minute, "refused", "prod", "unmapped")
	refused.Denied = true
	w.Changes = []sim.Change{
		deletion(w, 9*time.Hour, "earlier", "prod", "unmapped"),
		deletion(w, 4*time.Minute, "mark", "prod", "unmapped"),
		deletion(w, 3*time.Minute, "other-role", "prod", "unmapped-too"),
		deletion(w, 2*time.Minute, "other-cluster", "staging", "unmapped"),
		refused,
	}
}

func TestTheChangeBeforeTheFirstFailureIsNamed(t *testing.T) {
	snapshot := collect(t, build(t, deletedEntry), appGroup)
	summary := analyzers.Analyze(snapshot).Findings[0].ChangedBy.Summary
	contains(t, "the change", summary,
		"The role auditor (session mark) deleted the access entry (eks:DeleteAccessEntry",
		"4 minutes before the first failed launch.")

	anonymize.Apply(snapshot)
	summary = analyzers.Analyze(snapshot).Findings[0].ChangedBy.Summary
	contains(t, "the anonymous change", summary, "4 minutes before")
	if strings.Contains(summary, "mark") || strings.Contains(summary, "auditor") {
		t.Errorf("the anonymous change is %q", summary)
	}
}

func TestAChangeToARoleIsFoundInTheGlobalRegion(t *testing.T) {
	snapshot := collect(t, build(t, func(w *sim.World) {
		role := w.Cluster("prod").Group("app", sim.Spec{Size: 1, Boot: sim.Boot{NoKubelet: true}}).Role
		role.Verdicts["ec2:DescribeInstances"] = sim.Verdict{}
		w.Changes = []sim.Change{{
			At: firstLaunch(w).Add(-time.Hour), Action: "iam:DetachRolePolicy", Role: "deploy", Session: "pipeline",
			Parameters: map[string]string{"roleName": role.Name},
		}}
	}), appGroup)
	equal(t, "action", analyzers.Analyze(snapshot).Findings[0].ChangedBy.Action, "iam:DetachRolePolicy")
}

func TestWithNoCauseTheJoinPathsChangesAreListed(t *testing.T) {
	snapshot := collect(t, build(t, func(w *sim.World) {
		prod := w.Cluster("prod")
		prod.Group("app", sim.Spec{Size: 1, Boot: sim.Boot{Unreachable: true}})
		change := func(action, resource string) sim.Change {
			return sim.Change{
				At:        firstLaunch(w).Add(-time.Hour),
				Action:    action,
				Role:      "net",
				Resources: []string{resource},
			}
		}
		w.Changes = []sim.Change{
			change("ec2:ReplaceRoute", prod.Network.RouteTables[0].ID),
			change("ec2:ReplaceRoute", "rtb-of-another-vpc"),
			change("ec2:CreateNetworkInterface", prod.Network.ClusterGroup),
		}
	}), appGroup)
	changes := lists.Keep(analyzers.Analyze(snapshot).Groups[0].Changes, func(c analyzers.Change) bool {
		return strings.Contains(c.Summary, "The role net")
	})
	equal(t, "changes", len(changes), 1)
	contains(t, "the change", changes[0].Summary, "ec2:ReplaceRoute on rtb-0a1b")
}

func TestCloudTrailIsAskedOnlyAfterAFault(t *testing.T) {
	account := start(t, "healthy")
	collect(t, account, appGroup)
	equal(t, "asked", slices.Contains(actionsOf(account.Calls()), lookUpEvents), false)
}

// The sources that the first release's policy lacks only add detail.
func TestDeniedDetailLosesNoAnswer(t *testing.T) {
	older := slices.Concat(vpcActions, roleReadActions)
	denied := sim.Conditions{Faults: map[string]sim.Fault{}}
	for _, s := range lists.Keep(sources, func(s *source) bool { return s.isOptional }) {
		for _, action := range lists.Keep(s.actions, func(action string) bool {
			return !slices.Contains(older, action)
		}) {
			denied.Faults[action] = sim.Deny
		}
	}
	for _, scenario := range sim.Scenarios() {
		if strings.HasPrefix(scenario.Name, "transit-") {
			continue // that answer is in the detail
		}
		account := start(t, scenario.Name)
		want := analyzers.Analyze(collect(t, account, targetOf(scenario)))
		account.Set(denied)
		snapshot := collect(t, account, targetOf(scenario))
		equal(t, scenario.Name+": causes", errorsOf(snapshot, false), scenario.Want)
		equal(t, scenario.Name+": verdict", analyzers.Analyze(snapshot).Verdict, want.Verdict)
		isEssential := func(gap evidence.Gap) bool { return gap.Essential && denied.Faults[gap.Permission] != "" }
		equal(t, scenario.Name+": essential gaps", lists.Keep(gapsOf(snapshot), isEssential), nil)
	}
}

func TestAChangeToAnotherSettingIsNotBlamed(t *testing.T) {
	lookup := evidence.Lookup{
		Actions:   []string{"eks:UpdateClusterConfig"},
		Resources: []string{"prod"},
		Parameter: "resourcesVpcConfig",
	}
	for parameter, want := range map[string]bool{"resourcesVpcConfig": true, "logging": false} {
		_, got := changeOf(trailtypes.Event{
			EventSource: new("eks.amazonaws.com"), EventName: new("UpdateClusterConfig"),
			CloudTrailEvent: new(`{"requestParameters":{"name":"prod","` + parameter + `":{}}}`),
		}, lookup, "prod")
		equal(t, parameter, got, want)
	}
}
