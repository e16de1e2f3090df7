package analyzers

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/testkit/judge"
)

func analyzeChanged(t *testing.T, change func(*account)) *Report {
	t.Helper()
	a := healthyAccount(t)
	change(a)
	return Analyze(a.snapshot)
}

func (a *account) nodesUnread() {
	a.instances(func(i *evidence.Instance) { i.Node = evidence.Fact[*evidence.Node]{} })
}

func (a *account) failedToJoin(message string) {
	a.group.Issues = evidence.Known([]evidence.Issue{{
		Code:      "NodeCreationFailure",
		Message:   message,
		Resources: []string{"i-1"},
	}})
}

const becameReady = `"Fast updating node status as it just became ready"`

func TestStatesAndVerdicts(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*account)
		state   nodeState
		verdict Verdict
	}{
		"ready":       {func(*account) {}, joined, Healthy},
		"no Node":     {(*account).missing, notJoined, Inconclusive},
		"no Node yet": {func(a *account) { a.missing(); a.young() }, joining, Inconclusive},
		"no Node yet, beside one that joined": {
			func(a *account) { a.first().Node.Value = nil; a.young() }, joining, Healthy,
		},
		"young with a fault": {
			func(a *account) { a.missing(); a.young(); a.rows() }, notJoined, Broken,
		},
		"private API": {(*account).nodesUnread, stateUnknown, Inconclusive},
		"private API, and EKS sees no issue": {
			func(a *account) { a.nodesUnread(); a.managed("ACTIVE") }, stateUnknown, Healthy,
		},
		"private API, and the node's log disagrees with EKS": {func(a *account) {
			a.nodesUnread()
			a.managed("ACTIVE")
			a.logs(`"Node became not ready"`)
		}, stateUnknown, Inconclusive},
		"private API, in an audit": {
			func(a *account) { a.nodesUnread(); a.audit() }, stateUnknown, Healthy,
		},
		"an audit cannot read the role's access": {
			func(a *account) { a.nodesUnread(); a.audit(); a.cluster.Entries = nil },
			stateUnknown,
			Inconclusive,
		},
		"Ready nodes vouch for the role": {func(a *account) { a.audit(); a.cluster.Entries = nil }, joined, Healthy},
		"an audit cannot read the network": {func(a *account) {
			a.nodesUnread()
			a.audit()
			a.vpc.RouteTables = evidence.Fact[[]evidence.RouteTable]{}
		}, stateUnknown, Inconclusive},
		"registered by its log": {
			func(a *account) { a.nodesUnread(); a.logs(`"Successfully registered node"`) },
			stateUnknown,
			Inconclusive,
		},
		"one of two is Ready by its log": {
			func(a *account) { a.nodesUnread(); a.logs(becameReady) }, joined, Inconclusive,
		},
		"both are Ready by their logs": {func(a *account) {
			a.nodesUnread()
			a.logs(becameReady)
			a.group.Instances.Value[1].Logs = a.first().Logs
		}, joined, Healthy},
		"from a health issue": {
			func(a *account) { a.nodesUnread(); a.failedToJoin("Instances failed to join") },
			notJoined,
			Inconclusive,
		},
		"unhealthy by a health issue": {
			func(a *account) { a.nodesUnread(); a.failedToJoin("Unhealthy nodes in the kubernetes cluster") },
			notReady,
			Inconclusive,
		},
		"an issue that is outlived": {func(a *account) { a.failedToJoin("Instances failed to join") }, joined, Healthy},
		"short of instances":        {func(a *account) { a.group.Desired.Value = 3 }, joined, Inconclusive},
		"unread configuration": {
			func(a *account) { a.group.Gaps = []evidence.Gap{{Essential: true}} }, joined, Inconclusive,
		},
		"scaling out": {func(a *account) {
			a.group.Desired.Value = 3
			a.group.Activities.Value = []evidence.Activity{{At: now, Status: "PreInService"}}
		}, joined, Healthy},
	} {
		report := analyzeChanged(t, c.change)
		if state := report.Groups[0].Instances[0].State; state != string(c.state) || report.Verdict != c.verdict {
			t.Errorf("%s: %s and %s, want %s and %s", name, state, report.Verdict, c.state, c.verdict)
		}
		if (report.Verdict == Inconclusive) != (len(report.Groups[0].Suspects) > 0) {
			t.Errorf("%s: %s with suspects %v", name, report.Verdict, report.Groups[0].Suspects)
		}
	}
}

func TestLadder(t *testing.T) {
	marks := map[string]string{
		rungPassed:     "✓",
		rungFailed:     "✗",
		rungWarning:    "!",
		rungNotReached: "-",
		rungUnknown:    "?",
	}
	for want, change := range map[string]func(*account){
		"✓✓✓✓✓✓✓✓": func(*account) {},
		"✓?✓✓✓✗--": func(a *account) { a.missing(); a.rows() },
		"✓✓✓✓✓✗✓✓": func(a *account) { a.windows(); a.cluster.Entries[nodeRole].Type = "EC2_LINUX" },
		"✓?✓✓????": func(a *account) { a.missing(); a.vpc.ACLs = evidence.Fact[[]evidence.ACL]{}; a.cluster.Entries = nil },
	} {
		var got strings.Builder
		for _, rung := range analyzeChanged(t, change).Groups[0].Ladder {
			got.WriteString(marks[rung.Status])
		}
		if got.String() != want {
			t.Errorf("the ladder is %s, want %s", got.String(), want)
		}
	}
}

// Baselines store fingerprints, so this value never changes.
func TestFingerprintIsStable(t *testing.T) {
	for _, change := range []func(*account){
		(*account).missing,
		(*account).scaledToZero,
		func(a *account) { a.template.Version = "9"; a.denied("identity is not mapped") },
	} {
		report := analyzeChanged(t, func(a *account) { a.rows(); change(a) })
		if got := report.Findings[0].Fingerprint; got != "340786d4c61de5f3" {
			t.Errorf("the fingerprint is %s", got)
		}
	}
}

func TestInconclusiveNamesThePermissionsThatItLacked(t *testing.T) {
	report := analyzeChanged(t, func(a *account) {
		a.missing()
		a.vpc.ACLs = evidence.Fact[[]evidence.ACL]{}
		a.cluster.Gaps = []evidence.Gap{{
			Source:     "network ACLs",
			Reason:     "access denied",
			Permission: "ec2:DescribeNetworkAcls",
		}}
	})
	if first := report.Groups[0].Suspects[0]; first.Stage != "network" || first.Next != "Run again with permission for ec2:DescribeNetworkAcls." {
		t.Errorf("the first suspect is %+v", first)
	}
	if !slices.Contains(report.Checks, Check{"nacl-blocks", checkSkipped, "the VPC's configuration"}) {
		t.Errorf("nacl-blocks is not skipped: %v", report.Checks)
	}
}

func TestWhatCannotBeSeenPastIsSuspectedFirst(t *testing.T) {
	for want, change := range map[string]func(*account){
		"10.9.0.2": func(a *account) { a.vpc.DHCP.Value.Servers = []string{"10.9.0.2"} },
		"Outpost":  func(a *account) { a.vpc.Subnets.Value[0].Outpost = true },
		"tgw-1: the path cannot be followed past here": func(a *account) {
			a.defaultRoute(evidence.Route{CIDR: anywhere, Target: "tgw-1"})
		},
	} {
		if first := analyzeChanged(t, func(a *account) { a.missing(); change(a) }).Groups[0].Suspects[0]; !strings.Contains(first.Why, want) {
			t.Errorf("the first suspect is %q, want %q", first.Why, want)
		}
	}
}

func TestWhatChanged(t *testing.T) {
	changes := analyzeChanged(t, func(a *account) {
		broken := a.first()
		broken.Node.Value = nil
		broken.Zone = "us-west-2b"
		broken.LaunchedAt = now.Add(-30 * time.Minute)
		broken.UserData = a.template.UserData
		broken.UserData.Value.Text += "# edited\n"
	}).Groups[0].Changes
	var summaries []string
	for _, change := range changes {
		summaries = append(summaries, change.Summary)
	}
	if diff := cmp.Diff([]string{
		"The first failing instance was launched at 2026-03-04 04:30 UTC, and the last one that joined at 2026-03-04 04:00 UTC.",
		"The zone differs. The failing nodes have us-west-2b, but those that joined have us-west-2a.",
		"The failing nodes' user data differs from that of the nodes that joined.",
	}, summaries); diff != "" {
		t.Fatal(diff)
	}
	if !strings.Contains(changes[2].Diff, "\n+# edited\n") {
		t.Errorf("the diff is %q", changes[2].Diff)
	}
}

func TestCommandKeepsEachWordText(t *testing.T) {
	words := []string{
		"plain", "a b", "it's", "$(echo run)", "`echo run`", "; echo run", "*", "", "~", "{a,b}", "\\", "a\nb", "#",
	}
	bash := exec.Command(judge.Find(t, "bash"), "-c", `printf '%s\0' `+shellCommand(words...))
	output, err := bash.Output()
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(words, strings.Split(strings.TrimSuffix(string(output), "\x00"), "\x00")); diff != "" {
		t.Error(diff)
	}
}

// The symptom is predicted for the next launch, and seen in the log of an instance that is gone.
func TestACauseOfTheNextLaunchClaimsATerminatedInstancesSymptom(t *testing.T) {
	report := analyzeChanged(t, func(a *account) {
		a.missing()
		a.group.OS = evidence.AL2
		a.template.InstanceType = "m6g.large"
		a.cluster.InstanceTypes["m6g.large"] = evidence.InstanceType{Architectures: []string{"arm64"}}
		a.userData("#!/bin/bash\nexit 1\n/etc/eks/bootstrap.sh prod\n")
		a.instances(func(i *evidence.Instance) {
			i.State = "terminated"
			i.TemplateVersion = "3"
		})
		a.logs("Failed running /var/lib/cloud/instance/scripts/part-001 [1]")
	})
	checkFindings(t, report, want("error ami-mismatch", "error userdata-aborted consequence"), nil)
}
