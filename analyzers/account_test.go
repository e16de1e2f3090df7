package analyzers

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"eksjoin-doctor/internal/evidence"
)

// accountExample changes one thing in a healthy account. Want and says are as in a file example,
// and a name that ends in -ok is a healthy look-alike.
type accountExample struct {
	rule, name string
	change     func(*account)
	want, says []string
	verdict    Verdict
}

var accountExamples []accountExample

func addExamples(rule string, examples ...accountExample) bool {
	for _, example := range examples {
		example.rule = rule
		accountExamples = append(accountExamples, example)
	}
	return true
}

func TestAccountExamples(t *testing.T) {
	for _, example := range accountExamples {
		t.Run(example.rule+"/"+example.name, func(t *testing.T) {
			a := healthyAccount(t)
			example.change(a)
			report := Analyze(a.snapshot)
			checkFindings(t, report, example.want, example.says)
			if example.verdict != "" && report.Verdict != example.verdict {
				t.Errorf("the verdict is %s, want %s", report.Verdict, example.verdict)
			}
		})
	}
}

const (
	nodeRole    = "arn:aws:iam::111122223333:role/teams/app-node"
	plainRole   = "arn:aws:iam::111122223333:role/app-node"
	clusterRole = "arn:aws:iam::111122223333:role/prod-cluster"
	endpoint    = "https://0123456789ABCDEF0123456789ABCDEF.gr7.us-west-2.eks.amazonaws.com"
)

var (
	now      = time.Date(2026, 3, 4, 5, 0, 0, 0, time.UTC)
	anywhere = netip.MustParsePrefix("0.0.0.0/0")
	allPorts = evidence.Ports{To: 65535}
	allowAll = []evidence.ACLRule{{Number: 100, Allow: true, CIDR: anywhere, Ports: allPorts}}
)

// account is a snapshot of one self-managed AL2023 group of two, with handles on its parts.
type account struct {
	snapshot *evidence.Snapshot
	cluster  *evidence.Cluster
	vpc      *evidence.VPC
	group    *evidence.Group
	template *evidence.Template
}

func healthyVPC() evidence.VPC {
	prefix := netip.MustParsePrefix
	local := evidence.Route{CIDR: prefix("10.0.0.0/16"), Target: "local"}
	out := []evidence.GroupRule{{Ports: allPorts, CIDRs: []netip.Prefix{anywhere}}}
	return evidence.VPC{
		ID:           "vpc-1",
		CIDRs:        evidence.Known([]netip.Prefix{local.CIDR}),
		DNSSupport:   evidence.Known(true),
		DNSHostnames: evidence.Known(true),
		DHCP: evidence.Known(evidence.DHCP{
			ID:      "dopt-1",
			Domains: []string{"us-west-2.compute.internal"},
			Servers: []string{"AmazonProvidedDNS"},
		}),
		Subnets: evidence.Known([]evidence.Subnet{
			{ID: "subnet-app", Zone: "us-west-2a", CIDR: prefix("10.0.64.0/19"), FreeAddresses: 8000},
			{ID: "subnet-core", Zone: "us-west-2a", CIDR: prefix("10.0.0.0/24"), FreeAddresses: 200},
			{ID: "subnet-public", Zone: "us-west-2b", CIDR: prefix("10.0.1.0/24"), FreeAddresses: 200},
		}),
		RouteTables: evidence.Known([]evidence.RouteTable{
			{ID: "rtb-app", Main: true, Routes: []evidence.Route{local, {CIDR: anywhere, Target: "nat-1"}}},
			{
				ID:      "rtb-public",
				Subnets: []string{"subnet-public"},
				Routes:  []evidence.Route{local, {CIDR: anywhere, Target: "igw-1"}},
			},
		}),
		ACLs: evidence.Known([]evidence.ACL{
			{ID: "acl-app", Subnets: []string{"subnet-app"}, Inbound: allowAll, Outbound: allowAll},
			{ID: "acl-core", Subnets: []string{"subnet-core"}, Inbound: allowAll, Outbound: allowAll},
			{ID: "acl-public", Subnets: []string{"subnet-public"}, Inbound: allowAll, Outbound: allowAll},
		}),
		SecurityGroups: evidence.Known([]evidence.SecurityGroup{
			{
				ID:       "sg-cluster",
				Inbound:  []evidence.GroupRule{{Ports: allPorts, Groups: []string{"sg-cluster"}}},
				Outbound: out,
			},
			{ID: "sg-extra", Outbound: out},
			{ID: "sg-nodes", Outbound: out},
		}),
		NATGateways: evidence.Known([]evidence.NATGateway{{
			ID:              "nat-1",
			State:           "available",
			Subnet:          "subnet-public",
			PublicAddresses: []netip.Addr{netip.MustParseAddr("203.0.113.10")},
		}}),
		Endpoints: evidence.Known([]evidence.Endpoint(nil)),
	}
}

func healthyAccount(t testing.TB) *account {
	t.Helper()
	ca := exampleCA(t)
	longAgo := now.AddDate(0, -1, 0)
	decisions := map[string]evidence.Decision{}
	for _, action := range slices.Concat(evidence.NodeActions, evidence.PullActions, evidence.CNIActions) {
		decisions[action] = evidence.Allowed
	}
	tags := evidence.Known(map[string]string{"kubernetes.io/cluster/prod": "owned"})
	template := &evidence.Template{
		ID:             "lt-1",
		Version:        "4",
		Image:          "ami-1",
		InstanceType:   "m6i.large",
		SecurityGroups: []string{"sg-cluster"},
		Profile:        evidence.Known("app"),
	}
	group := evidence.Group{
		Name:         "app",
		Kind:         evidence.SelfManaged,
		OS:           evidence.AL2023,
		CreatedAt:    longAgo,
		ScalingGroup: "app",
		Desired:      evidence.Known(2),
		Subnets:      []string{"subnet-app"},
		Role:         nodeRole,
		Tags:         tags,
		UserTemplate: template,
		NextTemplate: template,
		Activities:   evidence.Known([]evidence.Activity(nil)),
		Instances:    evidence.Known([]evidence.Instance(nil)),
	}
	for _, id := range []string{"i-1", "i-2"} {
		group.Instances.Value = append(group.Instances.Value, evidence.Instance{
			ID:              id,
			State:           "running",
			LaunchedAt:      now.Add(-time.Hour),
			Type:            "m6i.large",
			Image:           "ami-1",
			Zone:            "us-west-2a",
			Subnet:          "subnet-app",
			SecurityGroups:  template.SecurityGroups,
			Profile:         template.Profile,
			Template:        "lt-1",
			TemplateVersion: "4",
			Tags:            tags,
			FailedChecks:    evidence.Known([]string(nil)),
			Node: evidence.Known(&evidence.Node{
				Name:  "node-" + id,
				Ready: evidence.Condition{Type: "Ready", Status: "True"},
			}),
		})
	}
	snapshot := &evidence.Snapshot{
		Purpose: evidence.Diagnose,
		TakenAt: now,
		Grace:   10 * time.Minute,
		Clusters: []evidence.Cluster{{
			Partition:   "aws",
			Account:     "111122223333",
			Region:      "us-west-2",
			Name:        "prod",
			Status:      "ACTIVE",
			Version:     "1.32",
			Endpoint:    endpoint,
			CA:          ca,
			ServiceCIDR: "172.20.0.0/16",
			AuthMode:    evidence.AuthBoth,
			Role:        clusterRole,
			VPC:         healthyVPC(),
			Access: evidence.Known(evidence.APIAccess{
				Public:               true,
				Private:              true,
				Subnets:              []string{"subnet-core"},
				ClusterSecurityGroup: "sg-cluster",
				ExtraSecurityGroups:  []string{"sg-extra"},
			}),
			Entries: map[string]*evidence.AccessEntry{nodeRole: {Type: "EC2_LINUX", CreatedAt: longAgo}},
			Roles: map[string]evidence.Role{
				nodeRole: {
					CreatedAt:       longAgo,
					TrustedServices: evidence.Known([]string{"ec2.amazonaws.com"}),
					Decisions:       decisions,
				},
				clusterRole: {Decisions: map[string]evidence.Decision{}},
			},
			Profiles: map[string]evidence.Profile{"app": {Role: nodeRole}},
			Images: map[string]evidence.Image{
				"ami-1": {
					Name:         "node-image",
					State:        "available",
					Architecture: "x86_64",
					Version:      "1.32",
					EKSOptimized: evidence.Known(true),
					RootDevice:   "/dev/xvda",
				},
			},
			InstanceTypes: map[string]evidence.InstanceType{
				"m6i.large": {
					Architectures: []string{"x86_64"},
					Zones:         evidence.Known([]string{"us-west-2a", "us-west-2b"}),
				},
			},
			Kubernetes: evidence.Kubernetes{
				AWSAuth:     evidence.Known(evidence.AWSAuth{}),
				WindowsIPAM: evidence.Known("true"),
				DaemonSets:  evidence.Known([]string{"aws-node", "kube-proxy"}),
				CNIOwnRole:  evidence.Known(false),
			},
			Groups: []evidence.Group{group},
		}},
	}
	cluster := &snapshot.Clusters[0]
	a := &account{snapshot, cluster, &cluster.VPC, &cluster.Groups[0], template}
	a.userData("apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  cluster:\n    name: prod\n    apiServerEndpoint: " + endpoint +
		"\n    certificateAuthority: " + ca + "\n    cidr: 172.20.0.0/16\n")
	return a
}

func (a *account) userData(text string) {
	a.template.UserData = evidence.Known(evidence.Document{
		Source: "user data of lt-1",
		Text:   text,
		Bytes:  evidence.Bytes{Size: len(text), Exact: true},
	})
}

func (a *account) instances(change func(*evidence.Instance)) {
	for i := range a.group.Instances.Value {
		change(&a.group.Instances.Value[i])
	}
}

func (a *account) first() *evidence.Instance { return &a.group.Instances.Value[0] }

// missing takes the instances' Nodes away.
func (a *account) missing() {
	a.instances(func(i *evidence.Instance) { i.Node = evidence.Known[*evidence.Node](nil) })
}

func (a *account) notReady(pods ...evidence.Pod) {
	a.instances(func(i *evidence.Instance) {
		i.Node.Value.Ready = evidence.Condition{
			Type:    "Ready",
			Status:  "False",
			Message: "NetworkPluginNotReady: cni plugin not initialized",
		}
		i.Node.Value.Pods = evidence.Known(pods)
	})
}

func (a *account) empty() { a.group.Instances.Value = nil }

func (a *account) scaledToZero() {
	a.empty()
	a.group.Desired.Value = 0
}

func (a *account) managed(status string, issues ...evidence.Issue) {
	a.group.Kind = evidence.ManagedCustomAMI
	a.group.Status = status
	a.group.Issues = evidence.Known(issues)
}

func (a *account) audit() { a.snapshot.Purpose = evidence.Audit }

func (a *account) launchFailed(message string) {
	a.group.Activities.Value = []evidence.Activity{{
		At:          now.Add(-time.Minute),
		Status:      "Failed",
		Description: "Launching a new EC2 instance",
		Message:     message,
	}}
}

func (a *account) windows() {
	a.group.OS = evidence.Windows
	a.cluster.Entries[nodeRole].Type = "EC2_WINDOWS"
	a.userData("<powershell>\n& \"$env:ProgramFiles\\Amazon\\EKS\\Start-EKSBootstrap.ps1\" -EKSClusterName prod\n</powershell>\n")
}

func (a *account) image(change func(*evidence.Image)) {
	image := a.cluster.Images["ami-1"]
	change(&image)
	a.cluster.Images["ami-1"] = image
}

func (a *account) ownImage() {
	a.image(func(i *evidence.Image) { i.EKSOptimized = evidence.Fact[bool]{} })
}

func (a *account) role(change func(*evidence.Role)) {
	role := a.cluster.Roles[nodeRole]
	change(&role)
	a.cluster.Roles[nodeRole] = role
}

// logs gives the first instance a log in which kubelet repeats a message for five minutes.
func (a *account) logs(message string) { a.logsOf("kubelet", message) }

func (a *account) logsOf(program, message string) {
	log := evidence.Log{Source: "journal of i-1", Total: 11}
	for i := range log.Total {
		stamp := now.Add(time.Duration(i-11) * 30 * time.Second).Format("2006-01-02T15:04:05-0700")
		log.Lines = append(log.Lines, evidence.Line{
			Number: i + 1,
			Text:   stamp + " host " + program + "[7]: " + message,
		})
	}
	a.first().Logs = append(a.first().Logs, log)
}

func want(findings ...string) []string { return findings }
