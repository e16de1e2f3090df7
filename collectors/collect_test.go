package collectors

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/sim"
	"eksjoin-doctor/internal/testkit/judge"
)

func twoClusters(w *sim.World) {
	prod := w.Cluster("prod")
	prod.Group("app-blue", sim.Spec{Size: 2})
	prod.Group("app-green", sim.Spec{})
	prod.Group("batch-2026", sim.Spec{Kind: evidence.SelfManaged, Size: 1})
	prod.Group("spot", sim.Spec{Kind: evidence.Karpenter, Size: 1})
	w.Cluster("staging").Group("web", sim.Spec{Size: 1})
	w.Cluster("staging").Group("app-green", sim.Spec{})
}

func TestTargetsAreFound(t *testing.T) {
	account := build(t, twoClusters)
	blue := onlyGroup(collect(t, account, Target{Cluster: "prod", Nodegroup: "app-blue"}))
	for _, test := range []struct {
		target Target
		want   string
	}{
		{Target{Cluster: "pr", Nodegroup: "app-b"}, "prod app-blue managed"},
		{Target{Cluster: "prod:app-green"}, "prod app-green managed"},
		{Target{Nodegroup: "staging:web"}, "staging web managed"},
		{
			Target{Cluster: "arn:aws:eks:us-west-2:111122223333:cluster/prod", ASG: "batch"},
			"prod batch-2026 self-managed",
		},
		{Target{Cluster: "prod", ASG: blue.ScalingGroup}, "prod app-blue managed"},
		{Target{Cluster: "prod", NodePool: "sp"}, "prod spot karpenter"},
		{Target{Cluster: "prod", Instance: "i-0a1b2c3d4e5f60003"}, "prod batch-2026 self-managed"},
		{Target{Cluster: "prod", Instance: "i-0a1b2c3d4e5f60004"}, "prod spot karpenter"},
	} {
		snapshot := collect(t, account, test.target)
		g := onlyGroup(snapshot)
		equal(t, test.want, snapshot.Clusters[0].Name+" "+g.Name+" "+string(g.Kind), test.want)
		equal(t, "errors in "+test.want, errorsOf(snapshot, true), nil)
	}
	equal(t, "clusters", must(Names(t.Context(), account.Config(), ""))(t), []string{"prod", "staging"})
	equal(t, "groups", must(Names(t.Context(), account.Config(), "prod"))(t), []string{"app-blue", "app-green"})
}

func TestWhateverThePagerGivesIsEnough(t *testing.T) {
	account := build(t, twoClusters)
	spot := onlyGroup(collect(t, account, Target{Cluster: "prod", NodePool: "spot"})).Instances.Value[0]
	for want, targets := range map[string][]Target{
		"prod spot": {
			{Instance: spot.ID},
			{Name: "aws:///us-west-2a/" + spot.ID},
			{Name: spot.ID + ".us-west-2.compute.internal"},
			{Name: "node/" + spot.PrivateDNSName, DefaultCluster: "staging"},
			{Instance: spot.PrivateAddress},
			{Name: "nodeclaim.karpenter.sh/spot-x7k2p"},
			{Name: "spot", DefaultCluster: "staging"},
			{Cluster: "prod", Nodegroup: "spot"},
		},
		"prod batch-2026": {
			{Name: "batch-2026"}, {Nodegroup: "batch-2026"}, {Cluster: "prod", NodePool: "batch-2026"},
		},
		"staging web": {
			{Name: "web"},
			{Name: "staging:web"},
			{Name: "arn:aws:eks:us-west-2:111122223333:nodegroup/staging/web/1"},
		},
		"staging app-green": {{Name: "app-green", DefaultCluster: "staging"}},
	} {
		for _, target := range targets {
			snapshot := collect(t, account, target)
			equal(t, target.name(), snapshot.Clusters[0].Name+" "+onlyGroup(snapshot).Name, want)
		}
	}
}

func TestBadInputSaysWhatToDo(t *testing.T) {
	noCredentials := aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{}, errors.New("no EC2 IMDS role found")
	})
	prod := Target{Cluster: "prod"}
	for name, test := range map[string]struct {
		target Target
		change func(*aws.Config, *Options, *sim.Account)
		want   string
	}{
		"no region": {prod, func(c *aws.Config, _ *Options, _ *sim.Account) { c.Region = "" }, "pass --region"},
		"a zone": {
			prod,
			func(c *aws.Config, _ *Options, _ *sim.Account) { c.Region = "us-west-2a" },
			"is not an AWS region",
		},
		"an empty region": {
			prod,
			func(c *aws.Config, _ *Options, _ *sim.Account) { c.Region = "eu-west-1" },
			"in eu-west-1, and no other cluster either: check --region",
		},
		"no credentials": {
			prod,
			func(c *aws.Config, _ *Options, _ *sim.Account) { c.Credentials = noCredentials },
			"no AWS credentials were found",
		},
		"expired": {
			prod,
			func(_ *aws.Config, _ *Options, a *sim.Account) { a.Set(fault("eks:DescribeCluster", sim.Expired)) },
			"aws sso login",
		},
		"no network": {prod, func(c *aws.Config, _ *Options, _ *sim.Account) {
			c.HTTPClient = nil
			c.BaseEndpoint = aws.String("http://" + judge.FreeAddress(t))
		}, "AWS cannot be reached"},
		"no kubeconfig": {
			prod,
			func(_ *aws.Config, o *Options, _ *sim.Account) { o.Kubeconfig = filepath.Join(t.TempDir(), "none") },
			"check --kubeconfig",
		},
		"no cluster named": {Target{}, nil, "pass --cluster with one of prod, staging"},
		"mistyped cluster": {Target{Cluster: "prd"}, nil, "choose one of prod, staging"},
		"a path":           {Target{Cluster: "prod/node-groups"}, nil, "choose one of prod, staging"},
		"mistyped group":   {Target{Cluster: "prod", Nodegroup: "ap-blue"}, nil, "choose one of app-blue, app-green"},
		"ambiguous group":  {Target{Cluster: "prod", Nodegroup: "app"}, nil, "more than one managed node group"},
		"a wildcard":       {Target{Cluster: "prod", ASG: "*"}, nil, "there is no Auto Scaling group"},
		"mistyped pool":    {Target{Cluster: "prod", NodePool: "stop"}, nil, "choose one of spot"},
		"two clusters":     {Target{Cluster: "prod", Nodegroup: "staging:web"}, nil, "give only one cluster"},
		"two targets":      {Target{Cluster: "prod", ASG: "a", NodePool: "b"}, nil, "pass only one of"},
		"not an instance": {
			Target{Cluster: "prod", Instance: "ip-10-0-0-1"},
			nil,
			"no node, NodeClaim, NodePool or Auto Scaling group has that name",
		},
		"unknown anywhere": {Target{Name: "db"}, nil, "no cluster in us-west-2 has"},
		"in two clusters":  {Target{Name: "app-green"}, nil, "more than one cluster has"},
		"unknown instance": {Target{Name: "i-0000000a"}, nil, "give the name of its group instead"},
		"no such instance": {
			Target{Cluster: "prod", Instance: "i-0000000a"}, nil, "give the name of its group instead",
		},
		"another's instance": {Target{Cluster: "prod", Instance: "i-0a1b2c3d4e5f60005"}, nil, "pass --cluster staging"},
	} {
		t.Run(name, func(t *testing.T) {
			account := build(t, twoClusters)
			config := account.Config()
			options := brisk()
			if test.change != nil {
				test.change(&config, &options, account)
			}
			_, err := Collect(t.Context(), config, test.target, options)
			if err == nil || strings.Contains(err.Error(), "\n") {
				t.Fatalf("the error is %v", err)
			}
			contains(t, "the error", err.Error(), test.want)
		})
	}
}

func TestFiltersTakeNamesAsText(t *testing.T) {
	equal(t, "values", ec2Filter("tag:name", `a*b?\`)[0].Values, []string{`a\*b\?\\`})
}

func TestInterruptionKeepsWhatWasRead(t *testing.T) {
	account := start(t, "security-group-blocks")
	account.Set(fault("ssm:SendCommand", sim.Hang))
	ctx, cancel := context.WithCancel(t.Context())
	options := brisk()
	options.Progress = func(message string) {
		if strings.Contains(message, "SSM") {
			cancel()
		}
	}
	snapshot := must(Collect(ctx, account.Config(), appGroup, options))(t)
	equal(t, "reason", gapAbout(t, snapshot, "node logs").Reason, "interrupted")
	equal(t, "causes", errorsOf(snapshot, false), []string{"security-group-blocks"})
}

func TestHungCallTimesOut(t *testing.T) {
	account := start(t, "healthy")
	account.Set(fault("eks:DescribeCluster", sim.Hang))
	options := brisk()
	options.timing.call = 50 * time.Millisecond
	snapshot := must(Collect(t.Context(), account.Config(), appGroup, options))(t)
	equal(t, "gap", gapAbout(t, snapshot, "cluster prod"), evidence.Gap{
		Source:    "cluster prod",
		Reason:    "timed out",
		Essential: true,
	})
	equal(t, "verdict", string(analyzers.Analyze(snapshot).Verdict), "inconclusive")
}

func TestNetworkIsReadWhole(t *testing.T) {
	var (
		want       sim.Network
		associated string
	)
	account := build(t, func(w *sim.World) {
		prod := w.Cluster("prod")
		n := &prod.Network
		w.PrefixLists["pl-1"] = []string{"52.92.0.0/17"}
		n.RouteTables[0].Routes = append(n.RouteTables[0].Routes,
			evidence.Route{PrefixList: "pl-1", Target: "vpce-1"}, evidence.Route{
				CIDR:      netip.MustParsePrefix("10.0.0.0/8"),
				Target:    "tgw-1",
				Blackhole: true,
			})
		n.Endpoints = []evidence.Endpoint{
			{
				ID:          "vpce-1",
				Service:     "s3",
				Gateway:     true,
				State:       "available",
				RouteTables: []string{n.RouteTables[0].ID},
			},
			{
				ID:             "vpce-2",
				Service:        "ecr.dkr",
				State:          "available",
				PrivateDNS:     true,
				Subnets:        []string{n.Subnets[0].ID},
				SecurityGroups: []string{n.ClusterGroup},
			},
		}
		n.SecurityGroups[0].Inbound = append(n.SecurityGroups[0].Inbound, evidence.GroupRule{
			Ports:       evidence.Ports{From: 443, To: 443},
			PrefixLists: []string{"pl-1"},
		})
		associated = w.ID("sg")
		w.ForeignGroups[associated] = n.ID
		prod.Group("app", sim.Spec{SecurityGroup: associated})
		want = *n
	})
	account.Set(sim.Conditions{PageSize: 1})
	got := collect(t, account, appGroup).Clusters[0].VPC
	equal(t, "subnets", got.Subnets, evidence.Known(want.Subnets))
	equal(t, "route tables", got.RouteTables, evidence.Known(want.RouteTables))
	equal(t, "ACLs", got.ACLs, evidence.Known(want.ACLs))
	equal(t, "NAT gateways", got.NATGateways, evidence.Known(want.NATGateways))
	equal(t, "endpoints", got.Endpoints, evidence.Known(want.Endpoints))
	equal(t, "the VPC's own group", got.SecurityGroups.Value[0], want.SecurityGroups[0])
	equal(t, "the associated group", got.SecurityGroups.Value[1].ID, associated)
	equal(t, "prefix lists", got.PrefixLists, map[string][]netip.Prefix{
		"pl-1": {netip.MustParsePrefix("52.92.0.0/17")},
	})
	equal(t, "DNS servers", got.DHCP.Value.Servers, []string{"AmazonProvidedDNS"})

	account.Set(fault("ec2:DescribeSecurityGroupVpcAssociations", sim.Deny))
	equal(t, "errors where the association is hidden", errorsOf(collect(t, account, appGroup), true), nil)

	account.Change(func(w *sim.World) { w.Cluster("prod").Network.Owner = "444455556666" })
	got = collect(t, account, appGroup).Clusters[0].VPC
	if !got.Shared || got.NATGateways.Known || got.Endpoints.Known {
		t.Errorf("what only a shared VPC's owner sees is taken as known: %+v", got)
	}
}

func TestTemplatesKeepWhoseTextTheyAre(t *testing.T) {
	const secret = "fake-agent-token-5150"
	account := build(t, func(w *sim.World) {
		w.Cluster("prod").Group("app", sim.Spec{
			OS:       evidence.Windows,
			Version:  4,
			Size:     1,
			UserData: "<powershell>\n$AgentToken = '" + secret + "'\n</powershell>\n",
			Boot:     sim.Boot{Before: "registering with " + secret},
		})
	})
	snapshot := collect(t, account, appGroup)
	g := onlyGroup(snapshot)
	documents := []evidence.Document{g.UserTemplate.UserData.Value, g.NextTemplate.UserData.Value, g.Instances.Value[0].UserData.Value}
	equal(t, "merged", lists.Convert(documents, func(d evidence.Document) bool {
		return d.Merged
	}), []bool{false, true, true})
	equal(t, "bootstraps", lists.Convert(documents, func(d evidence.Document) bool {
		return strings.Contains(d.Text, "-EKSClusterName")
	}), []bool{false, true, true})
	equal(t, "source", documents[0].Source, "user data of "+g.UserTemplate.ID+", version 4")
	if strings.Contains(string(must(json.Marshal(snapshot))(t)), secret) {
		t.Error("the secret is in the snapshot")
	}
	equal(t, "the cluster role", lists.SortedKeys(snapshot.Clusters[0].Roles[snapshot.Clusters[0].Role].Decisions),
		evidence.ControllerActions)
}

func TestOnlyInstancesThatShouldJoinAreSubjects(t *testing.T) {
	var app *sim.Group
	account := build(t, func(w *sim.World) {
		app = w.Cluster("prod").Group("app", sim.Spec{Size: 5})
		app.Instances[2].Lifecycle = "Warmed:Running"
		app.Instances[3].Lifecycle = "Terminating:Wait"
		app.Instances[4].Terminate()
	})
	id := func(n int) string { return app.Instances[n].ID }
	equal(t, "instances", idsIn(onlyGroup(collect(t, account, appGroup))), []string{id(0), id(1)})

	account.Change(func(*sim.World) {
		app.Issues = []evidence.Issue{{Code: "NodeCreationFailure", Resources: []string{id(4)}}}
	})
	g := onlyGroup(collect(t, account, appGroup))
	equal(t, "instances with a blamed one", idsIn(g), []string{id(0), id(1), id(4)})
	gone := g.Instances.Value[2]
	if gone.Node.Known || gone.Profile.Known || gone.UserData.Value.Text != g.NextTemplate.UserData.Value.Text || len(gone.Logs) != 1 {
		t.Errorf("the terminated instance is %+v", gone)
	}

	g = onlyGroup(collect(t, account, Target{Cluster: "prod", Instance: id(1)}))
	equal(t, "the named instance", idsIn(g), []string{id(1)})
	if g.Desired.Known || len(g.Issues.Value) > 0 {
		t.Errorf("the other instances still count: %+v, %+v", g.Desired, g.Issues)
	}
}

func TestRolledBackUpdateKeepsItsVersion(t *testing.T) {
	g := onlyGroup(collect(t, start(t, "failed-update"), appGroup))
	equal(t, "versions", []string{
		g.UserTemplate.Version, g.Updates.Value[0].TemplateVersion, g.OtherTemplates[0].Version,
	}, []string{"6", "7", "7"})
	equal(t, "merged", []bool{
		g.OtherTemplates[0].UserData.Value.Merged,
		g.OtherTemplates[1].UserData.Value.Merged,
	}, []bool{false, true})
	contains(t, "the failed version", g.OtherTemplates[0].UserData.Value.Text, "apt-get")
}

func TestResizingDoesNotHideAFailedUpdate(t *testing.T) {
	account := start(t, "failed-update")
	want := errorsOf(collect(t, account, appGroup), false)
	account.Change(func(w *sim.World) {
		app := w.Cluster("prod").Groups[0]
		for n := range maxUpdatesKept {
			app.Updates = append(app.Updates, evidence.Update{
				ID:     strings.Repeat("a", n+1),
				At:     time.Now(),
				Type:   "ConfigUpdate",
				Status: "Successful",
			})
		}
	})
	snapshot := collect(t, account, appGroup)
	equal(t, "causes", errorsOf(snapshot, false), want)
	equal(t, "the verdict", analyzers.Analyze(snapshot).Verdict,
		analyzers.Analyze(collect(t, start(t, "failed-update"), appGroup)).Verdict)
}

func TestDeletedGroupIsFoundByItsActivities(t *testing.T) {
	account := start(t, "launch-kms-key")
	account.Change(func(w *sim.World) { w.Cluster("prod").Groups[0].Delete() })
	snapshot := collect(t, account, appGroup)
	equal(t, "status", onlyGroup(snapshot).Status, evidence.StatusDeleted)
	equal(t, "causes", errorsOf(snapshot, false), []string{"launch-kms-key"})
	contains(t, "the caveat", gapAbout(t, snapshot, "node group app").Reason, "only by its name")
}

func TestEveryKindOfGroupIsRecognised(t *testing.T) {
	account := start(t, "mixed-cluster")
	describe := func(snapshot *evidence.Snapshot) []string {
		return lists.Convert(snapshot.Clusters[0].Groups, func(g evidence.Group) string {
			return strings.Join([]string{g.Name, string(g.Kind), string(g.OS), awsname.LastPart(g.Role)}, " ")
		})
	}
	want := []string{
		"batch self-managed al2023 prod-batch-node",
		"general-purpose auto-mode bottlerocket prod-general-purpose-node",
		"hybrid hybrid  prod-hybrid-node",
		"spot karpenter al2023 prod-spot-node",
		"system managed bottlerocket prod-system-node",
		"win managed windows prod-win-node",
	}
	equal(t, "groups", describe(collect(t, account, Target{Cluster: "prod"})), want)
	if slices.Contains(actionsOf(account.Calls()), "ssm:SendCommand") {
		t.Error("a script ran in a cluster with no troubled group")
	}
	account.Set(fault("kubernetes:list nodepools", sim.Deny))
	equal(t, "groups without NodePools", describe(collect(t, account, Target{Cluster: "prod"})), want)
}

func TestControlPlaneLogsHoldOnlyNodes(t *testing.T) {
	const message = `admission webhook "nodes.example.com" denied the request`
	account := build(t, func(w *sim.World) {
		prod := w.Cluster("prod")
		prod.Logging = true
		prod.Group("app", sim.Spec{Size: 8, Boot: sim.Boot{Refusal: message}})
	})
	cluster := collect(t, account, appGroup).Clusters[0]
	equal(t, "roles", lists.Convert(cluster.Authenticator.Value, func(v evidence.AuthVerdict) string {
		return awsname.LastPart(v.Role)
	}),
		slices.Repeat([]string{"prod-app-node"}, maxVerdictsPerKind))
	equal(t, "refused", lists.Convert(cluster.Refusals.Value, func(r evidence.Refusal) string {
		return r.Instance
	}), idsIn(&cluster.Groups[0]))
	equal(t, "message", cluster.Refusals.Value[0].Message, message)
}

func TestAutoModeInstancesHaveStatusChecks(t *testing.T) {
	g := onlyGroup(collect(t, start(t, "auto-mode"), Target{Cluster: "prod", NodePool: "general-purpose"}))
	equal(t, "whether they were read", g.Instances.Value[0].FailedChecks.Known, true)
}

func TestInstanceSetAsideIsNoMissingNode(t *testing.T) {
	for _, test := range []struct {
		lifecycle, state, caveat string
		counts                   bool
	}{
		{"Standby", "running", "Standby", false},
		{"Standby", "stopped", "Standby", false},
		{"EnteringStandby", "running", "EnteringStandby", false},
		{"Warmed:Stopped", "stopped", "Warmed:Stopped", false},
		{"", "running", "warm pool", false}, // which the group does not list
		{"InService", "stopped", "", true},
	} {
		var aside *sim.Instance
		account := build(t, func(w *sim.World) {
			app := w.Cluster("prod").Group("app", sim.Spec{Size: 1})
			aside = app.Launch(app.Next, sim.Boot{Unreachable: true}, time.Hour)
			aside.Lifecycle = test.lifecycle
			aside.State = test.state
		})
		what := test.lifecycle + ", " + test.state
		for _, snapshot := range []*evidence.Snapshot{collect(t, account, appGroup), auditOne(t, account)} {
			equal(t, what+", counts as missing", analyzers.Analyze(snapshot).Verdict != analyzers.Healthy, test.counts)
		}
		named := collect(t, account, Target{Cluster: "prod", Instance: aside.ID})
		equal(t, what+", named", idsIn(onlyGroup(named)), []string{aside.ID})
		if test.caveat != "" {
			contains(t, what+", named", gapAbout(t, named, "lifecycle").Reason, test.caveat)
		}
	}
}
