package collectors

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"eksjoin-doctor/analyzers"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/sim"
)

func TestDenialRestsOnlyOnConditionsAboutItsAction(t *testing.T) {
	const (
		allow   = `{"Effect":"Allow","Action":"ecr:*","Resource":"*"}`
		inVPC   = `{"Effect":"Allow","Action":"ecr:Get*","Condition":{"StringEquals":{"AWS:SourceVPC":"vpc-1"}}}`
		s3InVPC = `{"Effect":"Allow","Action":"s3:*","Condition":{"StringEquals":{"aws:SourceVpc":"vpc-1"}}}`
		fence   = `{"Effect":"Deny","NotAction":"sts:*","Condition":{"StringNotEquals":{"aws:SourceVpc":"vpc-1"}}}`
		deny    = `{"Effect":"Deny","Action":"ecr:*","Resource":"*"}`
		byTag   = `{"Effect":"Allow","Action":"ecr:*","Resource":"arn:aws:ecr:*:*:repository/${aws:PrincipalTag\/team}"}`
	)
	statements := func(list ...string) []iamdoc.Statement {
		return must(iamdoc.Statements(`{"Statement":[` + strings.Join(list, ",") + `]}`))(t)
	}
	for name, test := range map[string]struct {
		policies rolePolicies
		want     bool
	}{
		"a conditional Allow":             {rolePolicies{granted: statements(inVPC)}, true},
		"a conditional Deny":              {rolePolicies{granted: statements(allow, fence)}, true},
		"a conditional boundary":          {rolePolicies{statements(allow), statements(inVPC)}, true},
		"a variable":                      {rolePolicies{granted: statements(byTag)}, true},
		"a condition on another action":   {rolePolicies{granted: statements(s3InVPC)}, false},
		"a conditional Deny and no Allow": {rolePolicies{granted: statements(fence)}, false},
		"a plain Deny":                    {rolePolicies{granted: statements(allow, deny, s3InVPC)}, false},
	} {
		got := test.policies.mayDependOnKeys("ecr:GetAuthorizationToken", []string{
			"aws:SourceVpc", "aws:PrincipalTag/team",
		})
		equal(t, name, got, test.want)
	}
}

func TestUnreadPoliciesLeaveADenialUndecided(t *testing.T) {
	const action = "ec2:DescribeInstances"
	account := build(t, func(w *sim.World) {
		role := w.Cluster("prod").Group("app", sim.Spec{}).Role
		role.Verdicts[action] = sim.Verdict{MissingContext: "aws:SourceVpc", OfOtherAction: true}
	})
	equal(t, "errors", errorsOf(collect(t, account, appGroup), false), []string{"node-role-permissions"})
	account.Set(fault("iam:GetRolePolicy", sim.Deny))
	snapshot := collect(t, account, appGroup)
	equal(t, "decision", snapshot.Clusters[0].Roles[onlyGroup(snapshot).Role].Decisions[action], evidence.Undecided)
	equal(t, "permission", gapAbout(t, snapshot, "policies of role").Permission, "iam:GetRolePolicy")
}

func TestOrganizationsDenialIsNeverHealthy(t *testing.T) {
	for _, action := range slices.Concat([]string{"ec2:DescribeInstances"}, evidence.PullActions, evidence.CNIActions) {
		snapshot := collect(t, build(t, func(w *sim.World) {
			role := w.Cluster("prod").Group("app", sim.Spec{Size: 1}).Role
			role.Verdicts[action] = sim.Verdict{Explicit: true, ByOrganization: true}
		}), appGroup)
		equal(t, "the verdict without "+action, analyzers.Analyze(snapshot).Verdict, analyzers.AtRisk)
	}
}

func TestKeyMustAdmitTheGroupsOwnRole(t *testing.T) {
	usual := iamdoc.DefaultScalingRole("aws", sim.AccountID)
	suffixed := usual + "_batch"
	for _, test := range []struct {
		launchesAs, admitted string
		want                 []string
	}{
		{usual, usual, nil},
		{suffixed, suffixed, nil},
		{suffixed, usual, []string{"launch-kms-key"}},
		{usual, suffixed, []string{"launch-kms-key"}},
		{usual, iamdoc.DefaultScalingRole("aws", secondAccount), []string{"launch-kms-key"}},
	} {
		byPolicy := sim.Key{
			Policy: `{"Statement":{"Effect":"Allow","Principal":{"AWS":"` + test.admitted + `"},"Action":"kms:*"}}`,
		}
		byGrant := sim.Key{Policy: `{"Statement":[]}`, Grantees: []string{test.admitted}}
		for _, key := range []*sim.Key{&byPolicy, &byGrant} {
			snapshot := collect(t, build(t, func(w *sim.World) {
				w.Keys["key"] = key
				w.Cluster("prod").Group("app", sim.Spec{KMSKey: "key", ScalingRole: test.launchesAs})
			}), appGroup)
			equal(t, test.launchesAs+" with a key for "+test.admitted, errorsOf(snapshot, false), test.want)
		}
	}
}

func TestCNIsRoleSourceIsReadWhereAnEndpointMayLack(t *testing.T) {
	for _, test := range []struct {
		irsa, podIdentity bool
		want              evidence.RoleSource
	}{
		{false, false, ""}, {true, false, evidence.WebIdentity}, {false, true, evidence.PodIdentity},
		{true, true, evidence.PodIdentity},
	} {
		shown := collect(t, build(t, func(w *sim.World) {
			prod := w.Cluster("prod")
			prod.Group("app", sim.Spec{})
			prod.CNIWebIdentity = test.irsa
			prod.CNIPodIdentity = test.podIdentity
			prod.Network.Endpoints = []evidence.Endpoint{{ID: w.ID("vpce"), Service: "ec2", State: "available"}}
		}), appGroup).Clusters[0].Kubernetes
		equal(t, "source", shown.CNIRoleSource, test.want)
		equal(t, "own role", shown.CNIOwnRole, evidence.Known(test.want != ""))
	}
}

func TestDaemonSetsPlacementAndRegistry(t *testing.T) {
	var pod corev1.PodSpec
	err := json.Unmarshal([]byte(`{
		"initContainers": [{"image": "602401143452.dkr.ecr.us-west-2.amazonaws.com/amazon-k8s-cni-init:v1"}],
		"containers": [{"image": "registry.example/amazon-k8s-cni:v1"}],
		"nodeSelector": {"cni": "vpc"},
		"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [
			{"matchExpressions": [{"key": "legacy", "operator": "DoesNotExist"}]}]}}}}`), &pod)
	if err != nil {
		t.Fatal(err)
	}
	set := daemonSetOf(pod)
	equal(t, "DaemonSet", set, evidence.DaemonSet{
		PullsFromECR: true,
		Placements: []evidence.Placement{{Rules: []evidence.LabelRule{
			{Key: "cni", Operator: evidence.LabelIn, Values: []string{"vpc"}},
			{Key: "legacy", Operator: evidence.LabelAbsent},
		}}},
	})
	daemonSets := map[string]evidence.DaemonSet{"aws-node": set}
	equal(t, "labels", placementLabels(daemonSets, map[string]string{"cni": "vpc", "owner": "jane"}),
		map[string]string{"cni": "vpc"})

	pod.InitContainers = nil
	pod.Containers[0].Image = "registry.example/602401143452.dkr.ecr.us-west-2.amazonaws.com/amazon-k8s-cni:v1"
	equal(t, "a copy under ECR's name pulls from ECR", daemonSetOf(pod).PullsFromECR, false)
}

func TestUnverifiedTokensAreKeptWithoutTheSignedRequest(t *testing.T) {
	const refusal = "sts getCallerIdentity failed: error from AWS (expected 200, got 403). Body: SignatureDoesNotMatch. "
	snapshot := collect(t, build(t, func(w *sim.World) {
		failingGroup(1)(w)
		prod := w.Cluster("prod")
		prod.Logging = true
		prod.TokenErrors = slices.Repeat([]string{refusal + "The Canonical String for this request should have been 'GET /'"}, 9)
	}), appGroup)
	unverified := lists.Keep(snapshot.Clusters[0].Authenticator.Value, func(v evidence.AuthVerdict) bool {
		return v.Role == ""
	})
	equal(t, "errors", lists.Convert(unverified, func(v evidence.AuthVerdict) string { return v.Error }),
		slices.Repeat([]string{refusal}, maxVerdictsPerKind))
	if text := string(must(json.Marshal(snapshot))(t)); strings.Contains(text, "Canonical") {
		t.Error("the snapshot holds the signed request")
	}
}
