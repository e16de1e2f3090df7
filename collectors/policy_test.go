package collectors

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/sim"
)

func statementsOf(t *testing.T, options PolicyOptions) map[string]statement {
	t.Helper()
	text, _ := Policy(options)
	var policy struct{ Statement []statement }
	if err := json.Unmarshal(text, &policy); err != nil {
		t.Fatal(err)
	}
	bySid := map[string]statement{}
	for _, s := range policy.Statement {
		bySid[s.Sid] = s
	}
	return bySid
}

func allowedBy(t *testing.T, options PolicyOptions) (actions []string) {
	t.Helper()
	for _, s := range statementsOf(t, options) {
		actions = append(actions, s.Action...)
	}
	return lists.DistinctNonEmpty(actions)
}

func TestPolicyEqualsTheCallsMade(t *testing.T) {
	var calls []sim.Call
	for _, scenario := range sim.Scenarios() {
		account := start(t, scenario.Name)
		collect(t, account, targetOf(scenario))
		calls = append(calls, account.Calls()...)
	}
	rest := build(t, func(w *sim.World) {
		namedResources(w)
		blockPublicAccess(w)
		ownNames(w)
		prod := w.Cluster("prod")
		foreign := w.ID("sg")
		w.ForeignGroups[foreign] = ""
		prod.Group("foreign", sim.Spec{SecurityGroup: foreign})
		prod.Network.SecurityGroups[0].Inbound[0].PrefixLists = []string{"pl-1"}
		w.Organization = []string{secondAccount}
	})
	if err := Audit(t.Context(), rest.Config(), Fleet{
		Regions:          []string{"all"},
		OrganizationRole: "audit",
	}, brisk(), func(*evidence.Snapshot) {}); err != nil {
		t.Fatal(err)
	}
	cni := build(t, brokenCNI)
	collect(t, cni, Target{Cluster: "prod"})
	calls = append(calls, cni.Calls()...)
	calls = append(calls, watchCalls(t)...)
	made := actionsOf(append(calls, rest.Calls()...))

	allowed := append(allowedBy(t, PolicyOptions{SSM: true, Organization: true}), "sts:GetCallerIdentity") // which needs no permission
	for _, rule := range kubeRules() {
		allowed = append(allowed, "kubernetes:"+rule.verb+" "+rule.plural)
	}
	equal(t, "actions", lists.DistinctNonEmpty(allowed), made)
}

func TestDefaultPolicyOnlyReads(t *testing.T) {
	for _, action := range allowedBy(t, PolicyOptions{}) {
		_, operation, _ := strings.Cut(action, ":")
		if !slices.ContainsFunc([]string{
			"Describe", "Get", "List", "Filter", "Lookup", "Search", "Simulate",
		}, func(verb string) bool { return strings.HasPrefix(operation, verb) }) {
			t.Errorf("%s is no read", action)
		}
	}
}

func TestPolicyIsScoped(t *testing.T) {
	statements := statementsOf(t, PolicyOptions{SSM: true, SSMDocument: "doctor", Cluster: "prod", Partition: "aws-cn"})
	equal(t, "documents", statements["RunNodeScript"].Resource, []string{"arn:aws-cn:ssm:*:*:document/doctor"})
	equal(t, "instances", statements["RunOnNodes"].Condition, map[string]map[string]string{
		"StringLike": {"ssm:resourceTag/kubernetes.io/cluster/prod": "*"},
	})
	equal(t, "cluster", statements["ReadCluster"].Resource[0], "arn:aws-cn:eks:*:*:cluster/prod")
	equal(t, "a wildcard in a name", statementsOf(t, PolicyOptions{SSMDocument: "*"})["RunNodeScript"].Resource,
		[]string{"arn:aws:ssm:*:*:document/${*}"})
}

func TestPolicyTakesAClustersARN(t *testing.T) {
	equal(t, "statements", statementsOf(t, PolicyOptions{
		SSM:     true,
		Cluster: "arn:aws:eks:us-west-2:111122223333:cluster/prod",
	}),
		statementsOf(t, PolicyOptions{SSM: true, Cluster: "prod"}))
}

func TestPolicyReachesInstancesThatNeverJoined(t *testing.T) {
	snapshot := collect(t, build(t, func(w *sim.World) {
		for _, kind := range []evidence.Kind{evidence.Managed, evidence.Karpenter} {
			w.Cluster("prod").Group(string(kind), sim.Spec{Kind: kind, Size: 1, Boot: sim.Boot{Unreachable: true}})
		}
	}), Target{Cluster: "prod"})
	for _, options := range []PolicyOptions{{SSM: true}, {SSM: true, Cluster: "prod"}} {
		var reached []string
		for _, s := range statementsOf(t, options) {
			for _, g := range snapshot.Clusters[0].Groups {
				for tag := range g.Instances.Value[0].Tags.Value {
					if s.Condition["StringLike"]["ssm:resourceTag/"+tag] == "*" {
						reached = append(reached, g.Name)
					}
				}
			}
		}
		equal(t, "groups reached with the cluster "+options.Cluster, lists.DistinctNonEmpty(reached), []string{
			"karpenter", "managed",
		})
	}
}
