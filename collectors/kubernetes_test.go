package collectors

import (
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/sim"
	"eksjoin-doctor/internal/testkit/judge"
)

func nodeManifest(name, instance, ready string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {providerID: "aws:///us-west-2a/%s",
		taints: [{key: team, value: web, effect: NoSchedule}]}, status: {
		nodeInfo: {kubeletVersion: v1.32.9, osImage: Amazon Linux 2023.9}, conditions: [
			{type: Ready, status: %q, reason: KubeletNotReady}, {type: DiskPressure, status: "True"}, {type: KernelReady, status: "True"}]}}`,
		name, instance, ready)
}

func installRBAC(t *testing.T, kube *judge.Kube) {
	t.Helper()
	_, rbac := Policy(PolicyOptions{})
	kube.Apply(t, string(rbac))
}

func TestRealKubernetes(t *testing.T) {
	t.Parallel()
	kube := judge.Kubernetes(t)
	var ids []string
	account := build(t, func(w *sim.World) {
		prod := w.Cluster("prod")
		prod.Endpoint = kube.URL
		prod.CA = base64.StdEncoding.EncodeToString(kube.CA)
		app := prod.Group("app", sim.Spec{Size: 3})
		app.Role.Verdicts[evidence.CNIActions[0]] = sim.Verdict{}
		ids = lists.Convert(app.Instances, func(i *sim.Instance) string { return i.ID })
		w.Cluster("staging").Group("app", sim.Spec{Size: 1})
	})
	installRBAC(t, kube)
	const system = "/api/v1/namespaces/kube-system/"
	// Names sort the group's Nodes onto the second page.
	for n := range 505 {
		kube.Create(t, "/api/v1/nodes", nodeManifest(fmt.Sprintf("other-%d", n), fmt.Sprintf("i-%017d", n), "True"))
	}
	kube.Create(t, "/api/v1/nodes", nodeManifest("ready", ids[0], "True"))
	kube.Create(t, "/api/v1/nodes", nodeManifest("unready", ids[1], "False"))
	kube.Create(t, system+"pods", `{apiVersion: v1, kind: Pod, spec: {nodeName: unready, containers: [{name: cni, image: cni}]},
		metadata: {name: aws-node-x, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: aws-node, uid: "1"}]}}`)
	kube.Send(t, http.MethodPatch, system+"pods/aws-node-x/status",
		`{"status": {"containerStatuses": [{"name": "cni", "state": {"waiting": {"reason": "ImagePullBackOff", "message": "Back-off"}}}]}}`)
	kube.Create(t, system+"events", `{apiVersion: v1, kind: Event, metadata: {name: pull}, type: Warning, message: no basic auth credentials,
		involvedObject: {kind: Pod, namespace: kube-system, name: aws-node-x}, lastTimestamp: "2026-01-02T03:04:05Z"}`)
	kube.Create(t, system+"serviceaccounts",
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: aws-node, annotations: {eks.amazonaws.com/role-arn: cni}}}`)
	kube.Create(t, system+"configmaps", `{apiVersion: v1, kind: ConfigMap, metadata: {name: aws-auth}, data: {
		mapRoles: '[{rolearn: "arn:aws:iam::111122223333:role/prod-app-node"}, {rolearn: "arn:aws:iam::111122223333:role/jane", groups: [admins]}]'}}`)
	kube.Create(t, system+"configmaps",
		fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: kube-root-ca.crt}, data: {ca.crt: %q}}`,
			kube.CA))
	as := func(t *testing.T, token string, target Target) *evidence.Snapshot {
		t.Helper()
		options := brisk()
		options.NoSSM = true
		options.Kubeconfig = kube.Kubeconfig(t, token)
		options.Context = "test"
		return must(Collect(t.Context(), account.Config(), target, options))(t)
	}
	nodesUnknown := func(t *testing.T, snapshot *evidence.Snapshot) {
		t.Helper()
		for _, instance := range onlyGroup(snapshot).Instances.Value {
			equal(t, "the Node of "+instance.ID, instance.Node, evidence.Fact[*evidence.Node]{})
		}
	}

	t.Run("the printed RBAC is enough", func(t *testing.T) {
		snapshot := as(t, kube.Member, Target{Cluster: "prod"})
		equal(t, "the cluster's gaps", snapshot.Clusters[0].Gaps, nil)
		instances := onlyGroup(snapshot).Instances.Value
		shown := snapshot.Clusters[0].Kubernetes
		ready := instances[0].Node.Value
		unready := instances[1].Node.Value
		if ready == nil || unready == nil || !ready.IsReady() || unready.IsReady() {
			t.Fatalf("the Nodes are %+v and %+v", ready, unready)
		}
		equal(t, "the missing Node", instances[2].Node, evidence.Known[*evidence.Node](nil))
		equal(t, "the first taint", atMost(ready.Taints, 1), []string{"team=web:NoSchedule"})
		equal(t, "OS", ready.OS, evidence.AL2023)
		equal(t, "pressures", ready.Pressures, []evidence.Condition{{Type: "DiskPressure", Status: "True"}})
		equal(t, "pods", unready.Pods, evidence.Known([]evidence.Pod{
			{
				Name:      "aws-node-x",
				DaemonSet: "aws-node",
				Reason:    "ImagePullBackOff",
				Message:   "Back-off",
				Warning:   "no basic auth credentials",
			},
		}))
		equal(t, "aws-auth", shown.AWSAuth.Value.Rows, []evidence.AuthRow{{
			RoleARN: "arn:aws:iam::111122223333:role/prod-app-node",
		}})
		equal(t, "the CNI's own role", shown.CNIOwnRole, evidence.Known(true))
		equal(t, "DaemonSets", shown.DaemonSets, evidence.Known[[]string](nil))
	})
	t.Run("a denial names the verb", func(t *testing.T) {
		snapshot := as(t, kube.Stranger, appGroup)
		nodesUnknown(t, snapshot)
		equal(t, "permission", gapAbout(t, snapshot, "Nodes").Permission, "list nodes")
		equal(t, "permission", gapAbout(t, snapshot, "ConfigMap aws-auth").Permission, "get configmaps in kube-system")
		equal(t, "errors", errorsOf(snapshot, true), nil)
	})
	t.Run("an unknown caller is one gap", func(t *testing.T) {
		snapshot := collect(t, account, appGroup)
		nodesUnknown(t, snapshot)
		equal(t, "gaps", lists.Convert(snapshot.Clusters[0].Gaps, func(gap evidence.Gap) string {
			return gap.Source
		}), []string{"Kubernetes API"})
	})
	t.Run("another cluster's context is not believed", func(t *testing.T) {
		snapshot := as(t, kube.Member, Target{Cluster: "staging", Nodegroup: "app"})
		nodesUnknown(t, snapshot)
		contains(t, "the reason", gapAbout(t, snapshot, "Kubernetes API").Reason, "another cluster")
	})
}

func TestTokenIsWhatTheAuthenticatorAccepts(t *testing.T) {
	for region, host := range map[string]string{
		"us-west-2":     "sts.us-west-2.amazonaws.com",
		"us-gov-west-1": "sts.us-gov-west-1.amazonaws.com",
		"cn-north-1":    "sts.cn-north-1.amazonaws.com.cn",
	} {
		account := build(t, func(*sim.World) {})
		config := account.Config()
		config.BaseEndpoint = nil // its client still leads only to the simulated account
		presign := newAccount(config, brisk()).openRegion(region).presign
		encoded, _ := strings.CutPrefix(must(eksToken(t.Context(), presign, "prod"))(t), "k8s-aws-v1.")
		signed := must(url.Parse(string(must(base64.RawURLEncoding.DecodeString(encoded))(t))))(t)
		query := signed.Query()
		equal(t, region, []string{
			signed.Host, query.Get("Action"), query.Get("X-Amz-Expires"), query.Get("X-Amz-SignedHeaders"),
		},
			[]string{host, "GetCallerIdentity", "60", "host;x-k8s-aws-id"})
		equal(t, "calls", len(account.Calls()), 0)
	}
}

func TestTokenIsRenewedBeforeItDies(t *testing.T) {
	account := start(t, "healthy")
	cluster := collect(t, account, appGroup).Clusters[0]
	config := account.Config()
	key := "FIRST"
	config.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{AccessKeyID: key, SecretAccessKey: "simulated"}, nil
	})
	synctest.Test(t, func(t *testing.T) {
		api := kubeAPIFromEndpoint(newAccount(config, brisk()).openRegion(sim.Region).session, &cluster)
		last := must(api.token(t.Context()))(t)
		renewedAfter := func(wait time.Duration) bool {
			time.Sleep(wait)
			before := last
			last = must(api.token(t.Context()))(t)
			return last != before
		}
		equal(t, "renewed after a minute", renewedAfter(time.Minute), false)
		equal(t, "renewed after 14 minutes", renewedAfter(13*time.Minute), true)
		key = "SECOND"
		equal(t, "renewed with the credentials", renewedAfter(0), true)
	})
}

func TestAnotherClustersEndpointIsKnownByItsName(t *testing.T) {
	cluster := collect(t, start(t, "healthy"), appGroup).Clusters[0]
	for _, domain := range []string{
		"us-west-2.eks.amazonaws.com", "us-west-2.api.aws", "cn-north-1.eks.amazonaws.com.cn",
		"cn-north-1.api.amazonwebservices.com.cn",
	} {
		// With no client, nothing can be asked of the server.
		equal(t, domain, isOtherCluster(t.Context(), &kubeAPI{}, &cluster, "0a1b.gr7."+domain, nil), true)
	}
}

func TestSilentEndpointIsOneGap(t *testing.T) {
	silent := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer func() { _ = silent.Close() }()
	account := start(t, "healthy")
	account.Change(func(w *sim.World) { w.Cluster("prod").Endpoint = "https://" + silent.Addr().String() })
	options := brisk()
	options.timing.connect = 20 * time.Millisecond
	options.timing.call = time.Hour
	snapshot := must(Collect(t.Context(), account.Config(), appGroup, options))(t)
	equal(t, "gaps", gapsOf(snapshot), []evidence.Gap{{
		Source: "Kubernetes API",
		Reason: "no connection could be made within 20ms",
		Hint:   tunnelHint,
	}})
}

func TestAWSAuthIsReadAsTheAuthenticatorReadsIt(t *testing.T) {
	const role = "arn:aws:iam::111122223333:role/prod-app-node"
	for name, test := range map[string]struct {
		data   map[string]string
		want   evidence.AWSAuth
		broken bool
	}{
		"no ConfigMap": {},
		"keys in any case": {
			data: map[string]string{"mapRoles": "- RoleARN: " + role + "\n  GROUPS: [system:nodes]\n  note: ours\n"},
			want: evidence.AWSAuth{Rows: []evidence.AuthRow{{RoleARN: role, Groups: []string{"system:nodes"}}}},
		},
		"a mistyped field spoils only itself": {
			data: map[string]string{"mapRoles": "- rolearn: " + role + "\n  groups: system:nodes\n"},
			want: evidence.AWSAuth{Rows: []evidence.AuthRow{{RoleARN: role}}},
		},
		"bad YAML": {data: map[string]string{"mapRoles": "- rolearn: " + role + "\n groups: [a]\n"}, broken: true},
		"an account": {
			data: map[string]string{"mapAccounts": "- \"111122223333\"\n"},
			want: evidence.AWSAuth{MapsAccount: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			account := start(t, "healthy")
			if test.data != nil {
				account.Change(func(w *sim.World) { w.Cluster("prod").ConfigMaps["aws-auth"] = test.data })
			}
			got := collect(t, account, appGroup).Clusters[0].Kubernetes.AWSAuth
			equal(t, "broken", got.Value.Error != "", test.broken)
			got.Value.Error = ""
			equal(t, "aws-auth", got, evidence.Known(test.want))
		})
	}
}
