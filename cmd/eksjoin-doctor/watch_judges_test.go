package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"eksjoin-doctor/collectors"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/sim"
	"eksjoin-doctor/internal/testkit/judge"
	"eksjoin-doctor/report"
)

func TestTheBundleOfADeletedNodeNamesTheCause(t *testing.T) {
	t.Parallel()
	kube := judge.Kubernetes(t)
	_, rbac := collectors.Policy(collectors.PolicyOptions{})
	kube.Apply(t, string(rbac))
	var pool *sim.Group
	n := newNight(t, func(prod *sim.Cluster) {
		prod.Endpoint = kube.URL
		prod.CA = base64.StdEncoding.EncodeToString(kube.CA)
		pool = prod.Group("default", sim.Spec{Kind: evidence.Karpenter, Size: 1})
	}, "--kubeconfig", kube.Kubeconfig(t, kube.Member), "--listen=127.0.0.1:0")
	join := func(instance *sim.Instance) {
		kube.Create(t, "/api/v1/nodes", fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s},
			spec: {providerID: "aws:///us-west-2a/%[1]s"}, status: {conditions: [{type: Ready, status: "True"}]}}`,
			instance.ID))
	}
	join(pool.Instances[0])

	var broken, next *sim.Instance
	n.run(30*time.Minute, func(passed time.Duration) {
		switch passed {
		case 0:
			n.change(func() { broken = pool.LaunchNow(badFlag) })()
		case 2 * time.Minute:
			kube.Kill()
		case 150 * time.Second:
			n.wantSaid("the Kubernetes API cannot be read", 1)
			n.wantServed("/healthz", http.StatusServiceUnavailable, "kubernetes")
			kube.Start()
		case 9 * time.Minute:
			n.wantSaid("The Kubernetes API can be read again", 1)
			n.wantServed("/healthz", http.StatusOK)
			n.wantEvents()
		case 15 * time.Minute:
			n.change(func() {
				broken.Terminate()
				broken.Forget()
				next = pool.LaunchNow(sim.Boot{})
			})()
		case 16 * time.Minute:
			n.wantEvents("fault default kubelet-flag-invalid")
			join(next)
		}
		if passed >= 16*time.Minute && len(n.events()) < 2 {
			time.Sleep(100 * time.Millisecond) // the watch's event travels in real time
		}
	})
	n.wantEvents("fault default kubelet-flag-invalid", "recovery default kubelet-flag-invalid")

	read, err := report.Read(strings.NewReader(printed(t, "analyze", "-o", "json", n.events()[0].Bundle)))
	if err != nil {
		t.Fatal(err)
	}
	cause := read.Findings[0]
	if cause.Rule != "kubelet-flag-invalid" || !strings.Contains(cause.Summary, "--network-plugin") ||
		cause.Instances[0] != broken.ID {
		t.Errorf("the bundle's first finding is %+v", cause)
	}
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	tool := exec.Command(judge.Find(t, "promtool"), args...)
	tool.Env = judge.Env(t)
	tool.Stdin = strings.NewReader(input)
	if said, err := tool.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, said)
	}
}

func TestPromtoolTakesTheRulesAndTheMetrics(t *testing.T) {
	t.Parallel()
	rules := filepath.Join(repository, "deploy", "watch-alerts.yaml")
	promtool(t, "", "check", "rules", rules)
	promtool(t, "", "test", "rules", filepath.Join("testdata", "watch-alerts-test.yaml"))
	n := newNight(t, func(prod *sim.Cluster) {
		prod.Group("app", sim.Spec{Size: 1, Boot: badFlag})
	}, "--listen=127.0.0.1:0")
	n.play(0, script{0: func() {
		_, served := n.get("/metrics")
		promtool(t, served, "check", "metrics")
		named := readFile(t, rules) + readFile(t, filepath.Join(repository, "docs", "watch.md"))
		n.wantServed("/metrics", http.StatusOK, regexp.MustCompile(`eksjoin_watch_\w+`).FindAllString(named, -1)...)
		n.wantServed("/", http.StatusNotFound)
		n.wantServed("/"+filepath.Base(n.bundles()[0]), http.StatusNotFound)
	}})
}

func TestKubernetesTakesTheWatcherAsRestricted(t *testing.T) {
	t.Parallel()
	kube := judge.Kubernetes(t)
	text := readFile(t, filepath.Join(repository, "deploy", "watch.yaml"))
	kube.Apply(t, text)
	var deployment struct {
		Spec struct {
			Template struct{ Spec json.RawMessage }
		}
	}
	if err := yaml.Unmarshal([]byte(text[strings.LastIndex(text, "\n---\n"):]), &deployment); err != nil {
		t.Fatal(err)
	}
	// The namespace's security standard judges pods, and not the templates that they come from.
	const pods = "/api/v1/namespaces/eksjoin-doctor/pods"
	spec := deployment.Spec.Template.Spec
	pod := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "watch-"}, "spec": %s}`, spec)
	kube.Create(t, pods, pod)
	asRoot := strings.Replace(pod, `"runAsNonRoot":true`, `"runAsNonRoot":false`, 1)
	if status, answer := kube.Send(t, http.MethodPost, pods, asRoot); status != http.StatusForbidden {
		t.Errorf("a pod that may be root is answered with %d %s", status, answer)
	}

	var parsed struct{ Containers []struct{ Args []string } }
	if err := json.Unmarshal(spec, &parsed); err != nil {
		t.Fatal(err)
	}
	w := &watchCommand{}
	cmd := w.command()
	if err := cmd.ParseFlags(parsed.Containers[0].Args); err != nil {
		t.Fatal(err)
	}
	if err := w.check(cmd); err != nil {
		t.Error(err)
	}
}
