package analyzers

import (
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/shell"
	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/testkit/judge"
)

var (
	byTerraform = evidence.Owner{Tool: evidence.Terraform, Sign: evidence.ByName}
	byEksctl    = evidence.Owner{Tool: evidence.Eksctl, Sign: evidence.ByTags, Stack: "eksctl-prod-nodegroup-app"}
	byStack     = evidence.Owner{Tool: evidence.CloudFormation, Sign: evidence.ByTags, Stack: "workers"}
)

func (a *account) lacksOnlyHTTPS() {
	a.missing()
	a.ownSecurityGroup()
	a.vpc.SecurityGroups.Value[2].Inbound = []evidence.GroupRule{{Ports: allPorts, Groups: []string{"sg-cluster"}}}
}

func (a *account) metadataOff() {
	a.missing()
	a.template.MetadataOff = true
	a.instances(func(i *evidence.Instance) { i.MetadataOff = true })
}

func (a *account) poolOfClass() {
	a.group.Kind = evidence.KarpenterCustomAMI
	a.group.ScalingGroup = ""
	a.template.ID = ""
	a.template.Name = "EC2NodeClass/default"
	a.template.UserData = evidence.Fact[evidence.Document]{}
	a.instances(func(i *evidence.Instance) { i.TemplateVersion = "" })
}

func (a *account) deadRoute() {
	a.missing()
	a.vpc.RouteTables.Value[0].Routes[1] = evidence.Route{CIDR: anywhere, Target: "nat-gone", Blackhole: true}
}

func (a *account) wrongDNSAddress() {
	a.userData(strings.Replace(a.template.UserData.Value.Text, "172.20.0.0/16", "10.100.0.0/16", 1))
}

// stepExamples holds text that the first finding's fix and steps have in this order, and text that they lack.
var stepExamples = []struct {
	name       string
	change     func(*account)
	has, lacks []string
}{
	{
		name:   "no owner is guessed from the cluster's",
		change: func(a *account) { a.metadataOff(); a.cluster.Owner = byTerraform; a.template.Wanted = "$Default" },
		has:    want("create-launch-template-version", "--default-version", "start-instance-refresh", "--asg app"),
		lacks:  want("Terraform", "stops the pods"),
	},
	{
		name:   "a mixed instances policy is kept",
		change: func(a *account) { a.metadataOff(); a.group.MixedInstances = evidence.Known(true) },
		has:    want("mixed instances policy"), lacks: want("update-auto-scaling-group"),
	},
	{
		name:   "Terraform's group",
		change: func(a *account) { a.metadataOff(); a.group.Owner = byTerraform },
		has:    want("metadata_options of aws_launch_template", "terraform apply", "start-instance-refresh"),
		lacks:  want("create-launch-template-version", "new version of the launch template"),
	},
	{
		name:   "Terraform's template in a group of no known owner",
		change: func(a *account) { a.metadataOff(); a.template.Owner = byTerraform; a.managed("ACTIVE") },
		has: want("Terraform owns the launch template lt-1", "terraform apply", "'$Latest'",
			"update-nodegroup-version"),
	},
	{
		name:   "Terraform's failed group",
		change: func(a *account) { a.metadataOff(); a.group.Owner = byTerraform; a.managed("CREATE_FAILED") },
		has:    want("tainted", "terraform apply"), lacks: want("create-nodegroup", "--nodegroup app"),
	},
	{
		name:   "Terraform's route table",
		change: func(a *account) { a.deadRoute(); a.vpc.RouteTables.Value[0].Owner = byTerraform },
		has:    want("route table rtb-app", "aws_route", "terraform apply", "start-instance-refresh"),
		lacks:  want("replace-route"),
	},
	{
		name:   "a stack's security group",
		change: func(a *account) { a.lacksOnlyHTTPS(); a.vpc.SecurityGroups.Value[0].Owner = byStack },
		has: want("authorize-security-group-ingress", "stack workers", "SecurityGroupIngress",
			"recover by themselves"),
		lacks: want("start-instance-refresh"),
	},
	{
		name: "eksctl's role",
		change: func(a *account) {
			a.missing()
			a.role(func(r *evidence.Role) { r.Owner = byEksctl })
			a.cluster.Roles[nodeRole].Decisions["ec2:DescribeInstances"] = evidence.ImplicitDeny
		},
		has: want("attach-role-policy", "eksctl owns the role app-node", "iam.attachPolicyARNs"),
	},
	{
		name: "eksctl's group",
		change: func(a *account) {
			a.wrongDNSAddress()
			a.managed("ACTIVE")
			a.group.Owner = byEksctl
			a.template.Owner = byEksctl
		},
		has: want("preBootstrapCommands", "eksctl create nodegroup", "2 running nodes", "eksctl delete",
			"--nodegroup app-2"),
	},
	{
		name:   "the user's template in eksctl's group",
		change: func(a *account) { a.wrongDNSAddress(); a.managed("ACTIVE"); a.group.Owner = byEksctl },
		has:    want("create-launch-template-version", "eksctl upgrade nodegroup"),
	},
	{
		name:   "a pool's class",
		change: func(a *account) { a.metadataOff(); a.poolOfClass() },
		has: want("spec.metadataOptions of EC2NodeClass/default", "kubectl edit ec2nodeclass default",
			"--nodepool app"),
		lacks: want("launch template", "launch-template"),
	},
	{
		name:   "running nodes are drained",
		change: (*account).wrongDNSAddress,
		has: want("stops the pods on 2 running nodes", "kubectl drain node-i-1", "--instance-id i-1",
			"drain node-i-2"),
		lacks: want("start-instance-refresh"),
	},
	{
		name:   "sound instances stay",
		change: func(a *account) { a.first().MetadataOff = true; a.first().Node.Value = nil },
		has:    want("--instance-id i-1"), lacks: want("i-2", "start-instance-refresh"),
	},
	{
		name: "a managed group's version",
		change: func(a *account) {
			a.managed("ACTIVE")
			a.group.Kind = evidence.Managed
			a.image(func(i *evidence.Image) { i.Version = "1.28" })
		},
		has: want("update-nodegroup-version", "--kubernetes-version 1.32"), lacks: want("create-nodegroup"),
	},
	{
		name: "a rolled-back update is tried again",
		change: func(a *account) {
			a.deadRoute()
			a.managed("ACTIVE")
			a.group.OtherTemplates = []evidence.Template{{ID: "lt-1", Version: "5"}}
			a.group.Updates = evidence.Known([]evidence.Update{{
				Type:            "VersionUpdate",
				Status:          "Failed",
				TemplateVersion: "5",
			}})
		},
		has: want("replace-route", "update-nodegroup-version", "id=lt-1,version=5"),
	},
	{
		name: "two settings make one last version",
		change: func(a *account) {
			a.metadataOff()
			a.wrongDNSAddress()
			a.group.MixedInstances = evidence.Known(false)
		},
		has: want("file://launch-template.json", `--source-version "$VERSION"`, `Version="$VERSION"`,
			"instance-refresh"),
	},
	{
		name: "a log that blames no setting",
		change: func(a *account) {
			a.missing()
			a.managed("CREATE_FAILED")
			a.logs(`E0304 04:55:00.000000 7 run.go:72] "command failed" err="failed to run Kubelet: something new"`)
		},
		has: want("give the new group that version", "create-nodegroup", "delete-nodegroup"),
	},
	{
		name:   "a guess replaces nothing",
		change: (*account).ownSecurityGroup, lacks: want("create-launch-template-version", "terminate"),
	},
	{
		name:   "a name stays one word",
		change: func(a *account) { a.deadRoute(); a.group.ScalingGroup = "a b; $(c)'" },
		has:    want(`--auto-scaling-group-name 'a b; $(c)'\''' `, `--asg 'a b; $(c)'\''' `),
	},
}

func TestSteps(t *testing.T) {
	for _, example := range stepExamples {
		t.Run(example.name, func(t *testing.T) {
			a := healthyAccount(t)
			example.change(a)
			first := Analyze(a.snapshot).Findings[0]
			said := []string{first.Fix}
			for _, step := range first.Steps {
				said = append(append(said, step.Text, step.Disrupts), step.Commands...)
			}
			whole := strings.Join(said, "\n")
			rest := whole
			for _, text := range example.has {
				var found bool
				if _, rest, found = strings.Cut(rest, text); !found {
					t.Fatalf("%q is missing, or out of order:\n%s", text, whole)
				}
			}
			for _, text := range example.lacks {
				if strings.Contains(whole, text) {
					t.Errorf("the fix says %q:\n%s", text, whole)
				}
			}
		})
	}
}

func allExampleFindings(t *testing.T) (findings []Finding) {
	analyze := func(change func(*account)) {
		a := healthyAccount(t)
		change(a)
		findings = append(findings, Analyze(a.snapshot).Findings...)
	}
	for _, example := range accountExamples {
		analyze(example.change)
	}
	for _, example := range stepExamples {
		analyze(example.change)
	}
	return findings
}

func TestStepsAreShellAndComeOnce(t *testing.T) {
	for _, finding := range allExampleFindings(t) {
		var commands []string
		for i, step := range finding.Steps {
			if isLast := i == len(finding.Steps)-1; (step.Kind == stepConfirm) != (isLast && step.Shared) {
				t.Errorf("%s: the shared steps do not end with the one that confirms: %+v", finding.Rule, finding.Steps)
			}
			for _, line := range step.Commands {
				_, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(line), "")
				if err != nil || slices.Contains(commands, line) {
					t.Errorf("%s: %s is given twice, or is not shell: %v", finding.Rule, line, err)
				}
				commands = append(commands, line)
			}
		}
	}
}

// The commands that need an earlier step's file are judged with the simulated account.
func TestTheAWSCLITakesEveryCommand(t *testing.T) {
	cli := judge.FindAWS(t)
	if cli.Complaint(t, t.TempDir(), []string{"eks", "delete-nodegroup", "--cluster", "a", "--group", "b"}) == "" {
		t.Fatal("the judge takes a flag that does not exist")
	}
	for _, finding := range allExampleFindings(t) {
		commands := slices.Clone(finding.Commands)
		for _, step := range finding.Steps {
			commands = append(commands, step.Commands...)
		}
		for _, line := range commands {
			needsFile := lex.Contains(line, " > ", "file://", "--template-file")
			if !strings.HasPrefix(line, "aws ") || needsFile {
				continue
			}
			words, err := shell.Fields(line, func(string) string { return "5" })
			if err != nil {
				t.Fatal(err)
			}
			if !cli.IsNew(words[1:]) {
				continue
			}
			t.Log(words[1], words[2])
			if complaint := cli.Complaint(t, t.TempDir(), words[1:]); complaint != "" {
				t.Errorf("%s: %s", line, complaint)
			}
		}
	}
}
