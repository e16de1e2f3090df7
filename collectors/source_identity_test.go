package collectors

import (
	"slices"
	"strings"
	"testing"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/sim"
)

func TestSimulatorIsBelievedOnlyWhereItIsRight(t *testing.T) {
	for name, test := range map[string]struct {
		region, action string
		verdict        sim.Verdict
		want           evidence.Decision
	}{
		"no statement": {sim.Region, "eks:DescribeCluster", sim.Verdict{}, evidence.ImplicitDeny},
		"a Deny":       {sim.Region, "ec2:DescribeInstances", sim.Verdict{Explicit: true}, evidence.ExplicitDeny},
		"a boundary":   {sim.Region, "ec2:DescribeInstances", sim.Verdict{ByBoundary: true}, evidence.BoundaryDeny},
		"an SCP": {
			sim.Region, "ec2:DescribeInstances", sim.Verdict{Explicit: true, ByOrganization: true},
			evidence.OrganizationDeny,
		},
		"a condition": {
			sim.Region, "ecr:BatchGetImage", sim.Verdict{MissingContext: "aws:SourceVpc"}, evidence.Undecided,
		},
		"a condition on another action": {
			sim.Region, "ec2:DescribeInstances", sim.Verdict{MissingContext: "aws:SourceVpc", OfOtherAction: true},
			evidence.ImplicitDeny,
		},
		"a condition on S3": {
			sim.Region, "ecr:BatchGetImage", sim.Verdict{MissingContext: "s3:prefix"}, evidence.ImplicitDeny,
		},
		"only this cluster": {
			sim.Region, "eks:DescribeCluster", sim.Verdict{AllowedOn: ":cluster/prod"}, evidence.Allowed,
		},
		"only another cluster": {
			sim.Region, "eks:DescribeCluster", sim.Verdict{AllowedOn: ":cluster/staging"}, evidence.ImplicitDeny,
		},
		"only EKS's registry": {
			sim.Region, "ecr:BatchGetImage", sim.Verdict{AllowedOn: "602401143452:repository/amazon-k8s-cni"},
			evidence.Undecided,
		},
		"no registry":         {sim.Region, "ecr:BatchGetImage", sim.Verdict{}, evidence.ImplicitDeny},
		"an unknown registry": {"us-gov-west-1", "ecr:BatchGetImage", sim.Verdict{}, evidence.Undecided},
	} {
		t.Run(name, func(t *testing.T) {
			config := build(t, func(w *sim.World) {
				w.ClusterIn(sim.AccountID, test.region, "prod").Group("app", sim.Spec{}).Role.Verdicts[test.action] = test.verdict
			}).Config()
			config.Region = test.region
			snapshot := must(Collect(t.Context(), config, appGroup, brisk()))(t)
			equal(t, "decision", snapshot.Clusters[0].Roles[onlyGroup(snapshot).Role].Decisions[test.action], test.want)
		})
	}
}

func TestActionsThatIAMRefusesTogetherAreSimulatedApart(t *testing.T) {
	snapshot := collect(t, build(t, func(w *sim.World) {
		role := w.Cluster("prod").Group("app", sim.Spec{}).Role
		role.Verdicts["ec2:AttachNetworkInterface"] = sim.Verdict{}
		role.Verdicts["ec2:CreateNetworkInterface"] = sim.Verdict{AllowedOn: "/eni-00000000000000000"}
	}), appGroup)
	decisions := snapshot.Clusters[0].Roles[onlyGroup(snapshot).Role].Decisions
	equal(t, "attaching", decisions["ec2:AttachNetworkInterface"], evidence.ImplicitDeny)
	equal(t, "creating", decisions["ec2:CreateNetworkInterface"], evidence.Allowed)
}

func TestRoleInMapUsersIsARow(t *testing.T) {
	const role = "arn:aws:iam::111122223333:role/node"
	r := &clusterReader{awsAuth: &configMap{Data: map[string]string{
		"mapRoles": "- {rolearn: '" + role + "', username: 'system:node:wins'}",
		"mapUsers": "- {userarn: '" + role + "', groups: ['system:nodes']}\n- {userarn: 'arn:aws:iam::111122223333:user/jane', groups: ['system:nodes']}",
	}}}
	parseAWSAuth(t.Context(), r)
	equal(t, "rows", r.cluster.Kubernetes.AWSAuth.Value.Rows, []evidence.AuthRow{
		{RoleARN: role, Groups: []string{"system:nodes"}}, {RoleARN: role, Username: "system:node:wins"},
	})
}

func TestMappedAccountKeepsItsLeadingZero(t *testing.T) {
	for text, want := range map[string]bool{
		`- "012345670123"`: true,
		"- 012345670123":   true,
		"- 12345670123":    false,
		"{":                false,
	} {
		r := clusterReader{cluster: evidence.Cluster{Account: "012345670123"}}
		r.awsAuth = &configMap{Data: map[string]string{"mapAccounts": text}}
		parseAWSAuth(t.Context(), &r)
		equal(t, text, r.cluster.Kubernetes.AWSAuth.Value.MapsAccount, want)
	}
}

func TestHybridRoleMayBeNamedLikeAWSsOwn(t *testing.T) {
	snapshot := collect(t, build(t, func(w *sim.World) {
		prod := w.Cluster("prod")
		prod.HybridNodes = []string{}
		prod.Entries[prod.Role("aws-hybrid").ARN] = "HYBRID_LINUX"
	}), Target{Cluster: "prod"})
	equal(t, "role", awsname.LastPart(onlyGroup(snapshot).Role), "aws-hybrid")
}

func TestUnreadEntryIsNotAMissingOne(t *testing.T) {
	account := build(t, failingGroup(1))
	const role = "arn:aws:iam::111122223333:role/unmapped"
	equal(t, "entries", collect(t, account, appGroup).Clusters[0].Entries, map[string]*evidence.AccessEntry{role: nil})
	account.Set(fault("eks:DescribeAccessEntry", sim.Deny))
	equal(t, "entries when denied", collect(t, account, appGroup).Clusters[0].Entries, nil)
}

func TestEntryIsFoundWithoutTheRolesPath(t *testing.T) {
	snapshot := collect(t, build(t, func(w *sim.World) {
		prod := w.Cluster("prod")
		prod.Group("app", sim.Spec{Role: prod.Role("eks/node")})
		prod.Entries["arn:aws:iam::111122223333:role/node"] = "EC2_LINUX"
	}), appGroup)
	if snapshot.Clusters[0].Entries[onlyGroup(snapshot).Role] == nil {
		t.Errorf("the entries are %v", snapshot.Clusters[0].Entries)
	}
}

func TestTrustedServices(t *testing.T) {
	for policy, want := range map[string]evidence.Fact[[]string]{
		`{"Statement":{"Effect":"Allow","Principal":{"Service":["b","a"]},"Action":"sts:*"}}`: evidence.Known([]string{
			"a", "b",
		}),
		`%7B"Statement":[{"Effect":"Allow","Principal":"*","Action":["STS:AssumeRole"]}]%7D`:          evidence.Known([]string{"*"}),
		`{"Statement":[{"Effect":"Allow","Principal":{"Service":"a"},"Action":"sts:TagSession"}]}`:    evidence.Known[[]string](nil),
		`{"Statement":[{"Effect":"Deny","Principal":{"Service":"a"},"Action":"sts:AssumeRole"}]}`:     evidence.Known[[]string](nil),
		`{"Statement":[{"Effect":"Allow","Principal":{"Service":"a"},"NotAction":"sts:TagSession"}]}`: evidence.Known([]string{"a"}),
		`not JSON`: {},
	} {
		equal(t, policy, trustedServices(policy), want)
	}
}

func TestKeyAdmitsAutoScaling(t *testing.T) {
	const role = "arn:aws:iam::111122223333:role/aws-service-role/autoscaling.amazonaws.com/AWSServiceRoleForAutoScaling"
	allow := func(principal, action string) string {
		return `{"Statement":[{"Effect":"Allow","Principal":{"AWS":"` + principal + `"},"Action":"` + action + `"}]}`
	}
	root := allow("arn:aws:iam::111122223333:root", "kms:*")
	for name, test := range map[string]struct {
		key  sim.Key
		want evidence.Fact[bool]
	}{
		"only the root":           {sim.Key{Policy: root}, evidence.Known(false)},
		"the policy":              {sim.Key{Policy: allow(role, "kms:*")}, evidence.Known(true)},
		"a grant":                 {sim.Key{Policy: root, Grantees: []string{role}}, evidence.Known(true)},
		"some actions":            {key: sim.Key{Policy: allow(role, "kms:Decrypt")}},
		"anyone, somehow":         {key: sim.Key{Policy: allow("*", "kms:*")}},
		"another account's grant": {sim.Key{Owner: secondAccount, Grantees: []string{role}}, evidence.Known(true)},
		"another account's key":   {key: sim.Key{Owner: secondAccount, Policy: root}},
	} {
		account := build(t, func(w *sim.World) {
			w.Keys["key"] = &test.key
			w.Cluster("prod").Group("app", sim.Spec{KMSKey: "key"})
		})
		cluster := collect(t, account, appGroup).Clusters[0]
		equal(t, name, cluster.Keys["key"].AdmitsAutoScaling, test.want)
		equal(t, "gaps with "+name, cluster.Gaps, nil)
	}
}

func TestAWSsOwnKeyIsNotMadeByAskingAfterIt(t *testing.T) {
	for _, alias := range []string{"alias/aws/ebs", "arn:aws:kms:us-west-2:111122223333:alias/aws/ebs"} {
		account := build(t, func(w *sim.World) { w.Cluster("prod").Group("app", sim.Spec{KMSKey: alias}) })
		equal(t, "errors", errorsOf(collect(t, account, appGroup), true), nil)
		equal(t, "calls", lists.Keep(actionsOf(account.Calls()), func(action string) bool {
			return strings.HasPrefix(action, "kms:")
		}), nil)
	}
}

func TestAnswerWithNothingInItIsAGap(t *testing.T) {
	account := build(t, func(w *sim.World) { w.Cluster("prod").Group("app", sim.Spec{Size: 1}) })
	for _, action := range []string{
		"iam:GetRole", "iam:GetInstanceProfile", "iam:SimulatePrincipalPolicy", "eks:DescribeAccessEntry",
		"eks:DescribeCluster", "eks:DescribeNodegroup", "eks:ListNodegroups", "ec2:DescribeSubnets",
	} {
		account.Set(fault(action, sim.Nothing))
		snapshot := collect(t, account, Target{Cluster: "prod"})
		isEmptyAnswer := func(gap evidence.Gap) bool { return gap.Reason == errEmptyAnswer.Error() }
		equal(t, action+": a gap", slices.ContainsFunc(gapsOf(snapshot), isEmptyAnswer), true)
		equal(t, action+": errors", errorsOf(snapshot, true), nil)
	}
}
