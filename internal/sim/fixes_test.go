package sim

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"
	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/collectors"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/testkit/judge"
)

// cause is what a scenario knows of its own fault. The analysis has no say in whether a node now boots.
type cause struct {
	isGone func(*Group) bool
	// isRetried says that running instances recover once it is gone.
	isRetried bool
	// edit is what a person does at a step that says to make the change. It is nil where the report has a patch.
	edit func(g *Group, text string) string
}

func userDataLacks(pattern string) func(*Group) bool {
	return func(g *Group) bool { return !regexp.MustCompile(pattern).MatchString(g.Own.UserData) }
}

func userDataHas(text string) func(*Group) bool {
	return func(g *Group) bool { return strings.Contains(g.Own.UserData, text) }
}

func replacing(old, with string) func(*Group, string) string {
	return func(_ *Group, text string) string { return strings.Replace(text, old, with, 1) }
}

func hasItsEntry(g *Group) bool { return g.cluster.Entries[g.Role.ARN] == g.entryType() }

func addBootstrap(g *Group, text string) string { return g.withBootstrap(text) }

var metadataCause = cause{
	isGone: func(g *Group) bool { return !g.Next.MetadataOff }, edit: replacing("disabled", "enabled"),
}

var causes = map[string]cause{
	"bootstrap-command-split": {isGone: userDataLacks(`'\n --b64`)},
	"bootstrap-doubled": {
		isGone: userDataLacks(`& \$EKSBootstrapScriptFile`),
		edit:   func(*Group, string) string { return powershell("Install-WindowsFeature RSAT-AD-PowerShell") },
	},
	"access-entry-wrong-type": {isGone: hasItsEntry, isRetried: true},
	"bootstrap-missing":       {isGone: userDataHas("-EKSClusterName"), edit: addBootstrap},
	"two-faults": {
		isGone: func(g *Group) bool { return hasItsEntry(g) && userDataHas("-EKSClusterName")(g) }, edit: addBootstrap,
	},
	"bootstrap-unexpanded": {
		isGone: userDataLacks(`'--node-labels`),
		edit:   func(_ *Group, text string) string { return strings.ReplaceAll(text, "'", `"`) },
	},
	"kubelet-taint-invalid": {
		isGone: userDataLacks(`dedicated.*dedicated`), edit: replacing(",dedicated=", ",spot="),
	},
	"cluster-dns-mismatch":       {isGone: userDataHas("10.240.0.")},
	"bootstrap-argument-invalid": {isGone: userDataLacks(`use-max-pods`), edit: replacing("-use-max-pods false", "")},
	"security-group-blocks": {isRetried: true, isGone: func(g *Group) bool {
		return slices.ContainsFunc(g.cluster.Network.SecurityGroups[0].Inbound, func(rule evidence.GroupRule) bool {
			return rule.Ports.Has(443) && slices.Contains(rule.Groups, g.SecurityGroup)
		})
	}},
	"launch-kms-key": {isGone: func(g *Group) bool {
		const role = ":role/aws-service-role/autoscaling.amazonaws.com/AWSServiceRoleForAutoScaling"
		return slices.Contains(g.cluster.world.Keys[g.KMSKey].Grantees, "arn:aws:iam::"+AccountID+role)
	}},
	"node-role-permissions": {isRetried: true, isGone: func(g *Group) bool { return len(g.Role.Verdicts) == 0 }},
	"karpenter":             {isRetried: true, isGone: hasItsEntry},
	"failed-update":         {isGone: userDataLacks(`apt-get`), edit: replacing("apt-get", "yum")},
	"auto-mode":             {isRetried: true, isGone: hasItsEntry},
	"launch-suspended":      {isGone: func(*Group) bool { return true }},
	"imds-unreachable":      metadataCause,
	"stack-owns-template":   metadataCause,
	"no-egress-route": {isGone: func(g *Group) bool {
		return g.cluster.Network.RouteTables[0].Routes[1].Target == g.cluster.Network.NATGateways[0].ID
	}},
	"transit-no-return-route": {isGone: func(g *Group) bool {
		transit := g.cluster.Network.Transit
		return slices.Contains(transit.Tables[transit.Out.Table], evidence.Route{
			CIDR:   vpcRange,
			Target: transit.Home.ID,
		})
	}},
	"nacl-blocks": {isGone: func(g *Group) bool {
		first := g.cluster.Network.ACLs[0].Outbound[0]
		return first.Allow && first.Ports.Has(443) && first.CIDR == anyIPv4
	}},
	"karpenter-security-group": {
		isGone: func(g *Group) bool { return g.SecurityGroup == g.cluster.Network.ClusterGroup },
	},
	// The automation is taken to be stopped, which no command does.
	"instance-profile-changed": {isGone: func(g *Group) bool { return len(g.cluster.Entries) == 1 }},
	"template-already-fixed":   {isGone: userDataLacks(`staging`)},
}

// withoutCommands has a fix that no command can carry out, because the group's settings went with it.
const withoutCommands = "deleted-group"

func TestFixesEndInHealthyNodes(t *testing.T) { testFixes(t, nil) }

func TestFixesWorkThroughTheAWSCLI(t *testing.T) { testFixes(t, judge.FindAWS(t)) }

func testFixes(t *testing.T, cli *judge.AWS) {
	for _, scenario := range scenarios {
		if scenario.Want == nil || scenario.Name == withoutCommands {
			continue
		}
		t.Run(scenario.Name, func(t *testing.T) {
			if cli == nil {
				t.Parallel()
			}
			if after := follow(t, scenario, cli, ""); after.Verdict != analyzers.Healthy {
				t.Errorf("after the fix, the verdict is %s: %+v %+v", after.Verdict, after.Findings,
					after.Groups[0].Unproven)
			}
		})
	}
}

func TestFixesFailWithoutTheirLaterSteps(t *testing.T) {
	for name, skipped := range map[string]string{
		"no-egress-route": "replace", "imds-unreachable": "apply", "karpenter-security-group": "change",
		"security-group-blocks": "replace", "template-already-fixed": "replace",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario := scenarios[slices.IndexFunc(scenarios, func(s Scenario) bool { return s.Name == name })]
			if after := follow(t, scenario, nil, skipped); after.Verdict == analyzers.Healthy {
				t.Errorf("the group is healthy without its %s steps", skipped)
			}
		})
	}
}

func diagnose(t *testing.T, account *Account, target collectors.Target) *analyzers.Report {
	t.Helper()
	options := collectors.Options{Grace: 10 * time.Minute, Rate: 1e6}
	snapshot, err := collectors.Collect(t.Context(), account.Config(), target, options)
	if err != nil {
		t.Fatal(err)
	}
	return analyzers.Analyze(snapshot)
}

// stepsOf gives each finding's own steps, and then the shared ones, as a reader meets them.
func stepsOf(report *analyzers.Report) []analyzers.Step {
	var own, shared []analyzers.Step
	for _, finding := range report.Findings {
		at := slices.IndexFunc(finding.Steps, func(step analyzers.Step) bool { return step.Shared })
		if at >= 0 {
			own = append(own, finding.Steps[:at]...)
			shared = finding.Steps[at:]
		}
	}
	return append(own, shared...)
}

// follow takes a scenario's steps, but for those of one kind, and returns what the last one reports.
func follow(t *testing.T, s Scenario, cli *judge.AWS, skipped string) *analyzers.Report {
	account, err := New(s.build)
	if err != nil {
		t.Fatal(err)
	}
	defer account.Close()
	cluster := account.world.clusters[0]
	a := &applier{t: t, dir: t.TempDir(), cluster: cluster, group: cluster.Groups[0], cause: causes[s.Name]}
	a.must(a.cause.isGone != nil, "add the scenario %s to causes", s.Name)
	a.faulty = Boot{NoKubelet: true}
	if n := len(a.group.Instances); n > 0 {
		a.faulty = a.group.Instances[n-1].Boot
	}
	target := collectors.Target{Cluster: s.Cluster, Nodegroup: s.Nodegroup, ASG: s.ASG, NodePool: s.NodePool}
	before := diagnose(t, account, target)

	// The shell only gathers the calls, as a test may end only in its own goroutine.
	calls := make(chan shellCall)
	shell, err := interp.New(interp.Dir(a.dir), interp.Env(expand.ListEnviron(judge.Env(t)...)),
		interp.Params("-e", "-u", "-o", "pipefail"), interp.StdIO(nil, io.Discard, os.Stderr),
		interp.ExecHandlers(divert(calls)))
	if err != nil {
		t.Fatal(err)
	}
	var after *analyzers.Report
	carryOut := func(program string, args arguments) (output string) {
		switch program {
		case "aws":
			return a.throughCLI(account, cli, args)
		case "kubectl":
			account.Change(func(*World) { a.kubectl(args) })
		default:
			account.Change(func(*World) { a.wait() })
			after = diagnose(t, account, collectors.Target{
				Cluster: args.flag("--cluster"), Nodegroup: args.flag("--nodegroup"),
				ASG: args.flag("--asg"), NodePool: args.flag("--nodepool"),
			})
		}
		return ""
	}
	for _, step := range stepsOf(before) {
		if step.Kind == skipped || (skipped == "replace" && step.Kind == "confirm") {
			continue
		}
		if step.Commands == nil {
			a.editByHand(before.Findings[0].Patch)
		}
		runScript(t, shell, strings.Join(step.Commands, "\n"), calls, carryOut)
	}
	if skipped == "replace" {
		account.Change(func(*World) { a.wait() })
		return diagnose(t, account, target)
	}
	a.must(after != nil, "no step confirms the fix of %s", s.Name)
	return after
}

type shellCall struct {
	words  []string
	output chan string
}

// divert lets only a few filters really run.
func divert(calls chan<- shellCall) func(interp.ExecHandlerFunc) interp.ExecHandlerFunc {
	return func(run interp.ExecHandlerFunc) interp.ExecHandlerFunc {
		return func(ctx context.Context, words []string) error {
			if slices.Contains([]string{"base64", "tr", "grep"}, words[0]) {
				return run(ctx, words)
			}
			if !slices.Contains([]string{"aws", "kubectl", "eksjoin-doctor"}, words[0]) {
				return exec.ErrNotFound
			}
			call := shellCall{words, make(chan string)}
			calls <- call
			select {
			case output := <-call.output:
				_, err := io.WriteString(interp.HandlerCtx(ctx).Stdout, output)
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

func runScript(
	t *testing.T, shell *interp.Runner, script string, calls <-chan shellCall, carryOut func(string, arguments) string,
) {
	parsed, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(script), "")
	if err != nil {
		t.Fatalf("%s: %v", script, err)
	}
	done := make(chan error, 1)
	go func() { done <- shell.Run(t.Context(), parsed) }()
	for {
		select {
		case call := <-calls:
			call.output <- carryOut(call.words[0], call.words[1:])
		case err := <-done:
			if err != nil {
				t.Fatalf("%s: %v", script, err)
			}
			return
		}
	}
}

// throughCLI has the real CLI, if there is one, answer a read and check a change.
func (a *applier) throughCLI(account *Account, cli *judge.AWS, args arguments) (output string) {
	isJudged := cli != nil && cli.IsNew(args)
	output, isRead := a.query(args)
	switch {
	case isRead && isJudged:
		output, isRead = cli.Run(a.t, account, a.dir, args)
		a.must(isRead, "the AWS CLI fails: %s", output)
	case isJudged:
		complaint := cli.Complaint(a.t, a.dir, args)
		a.must(complaint == "", "the AWS CLI refuses %s", append(args, complaint)...)
	}
	if !isRead {
		account.Change(func(*World) { output = a.aws(args) })
	}
	return output
}

// editByHand changes the file that an earlier step saved, or else one that stands for the user's own.
func (a *applier) editByHand(patch string) {
	var text, name string
	switch saved, _ := filepath.Glob(filepath.Join(a.dir, "*")); {
	case len(saved) > 0:
		name = filepath.Base(saved[0])
		text = string(a.read(name))
	case a.group.LaunchConfiguration:
		name = "copy-of-launch-configuration"
		text = a.group.UserData
	default:
		name = "template.yaml"
		text = "HttpEndpoint: disabled"
	}
	if a.cause.edit == nil {
		apply := exec.Command(judge.Find(a.t, "patch"), "--fuzz=0", filepath.Join(a.dir, name))
		apply.Stdin = strings.NewReader(patch)
		output, err := apply.CombinedOutput()
		a.must(err == nil && patch != "", "the report's patch does not apply: %s", string(output))
		return
	}
	err := os.WriteFile(filepath.Join(a.dir, name), []byte(a.cause.edit(a.group, text)), 0o600)
	a.must(err == nil, "cannot write %s", name)
}
