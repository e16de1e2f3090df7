package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/testkit/judge"
)

// realKubelet is a judge.
type realKubelet struct {
	path  string
	minor int
}

// onEachKubelet runs a test against the oldest supported kubelet and the newest, which .ci/install provides.
func onEachKubelet(t *testing.T, test func(*testing.T, realKubelet)) {
	for _, program := range []string{"kubelet-oldest", "kubelet"} {
		t.Run(program, func(t *testing.T) {
			k := realKubelet{path: judge.Find(t, program)}
			version := regexp.MustCompile(`v1\.(\d+)`).FindStringSubmatch(k.ask(t, "--version"))
			if version == nil {
				t.Fatal("kubelet gives no version")
			}
			k.minor, _ = strconv.Atoi(version[1])
			test(t, k)
		})
	}
}

func (k realKubelet) ask(t *testing.T, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	kubelet := exec.CommandContext(ctx, k.path, args...)
	kubelet.Env = append(judge.Env(t), "PATH=") // so that it finds no systemd-run or mount to probe
	output, _ := kubelet.CombinedOutput()
	return string(output)
}

// accepts asks for kubelet's verdict on arguments. It never starts: once it has parsed and validated
// its flags, it exits on a configuration file that does not exist.
func (k realKubelet) accepts(t *testing.T, args []string) (bool, string) {
	t.Helper()
	absent := filepath.Join(t.TempDir(), "absent")
	output := k.ask(t, append([]string{
		"--config=" + absent, "--kubeconfig=" + absent, "--address=127.0.0.1",
	}, args...)...)
	return strings.Contains(strings.ToLower(output), "failed to load kubelet config file"), output
}

func parseArgs(args []string) CommandLine {
	var words []trace.Text
	for _, arg := range args {
		words = append(words, trace.Plain(arg))
	}
	return Parse(words)
}

func stops(complaints []Complaint) bool {
	return slices.ContainsFunc(complaints, func(c Complaint) bool { return !c.Ignored })
}

// objects is our own verdict.
func objects(args []string, minor int) bool {
	line := parseArgs(args)
	found := stops(Setup{CommandLine: line}.Refusals(minor))
	for _, flag := range line.Flags {
		items := flag.Value.Split(",")
		for _, item := range items {
			found = found || flag.Name == "node-labels" && CheckLabel(item.String()) != ""
			found = found || flag.Name == "register-with-taints" && flag.Value.Len() > 0 && CheckTaint(item) != ""
		}
		_, _, repeated := RepeatedTaint(items)
		found = found || flag.Name == "register-with-taints" && repeated
	}
	return found
}

func TestVerdictsAreKubelets(t *testing.T) { onEachKubelet(t, testVerdicts) }

func testVerdicts(t *testing.T, k realKubelet) {
	minor := k.minor
	cases := strings.Split(
		`--max-pods 20;--max-pods=many;--max-pods=;--max-pods;--max_pods=5;-max-pods=5;--maxpods=5;-v=2;-v 2;-v2;--v=2
--fail-swap-on;--fail-swap-on=false;--fail-swap-on false;--fail-swap-on=no;--sync-frequency=1m;--sync-frequency=60;stray
--kube-reserved=cpu=1,memory=1Gi;--kube-reserved=cpu;--eviction-hard=memory.available<5%;--eviction-hard=memory.available=5%
--node-labels a=b;--node-labels=a=b, c=d;--feature-gates=MemoryQoS;--feature-gates=MemoryQoS=maybe;--healthz-bind-address=here`,
		"\n",
	)
	cases = strings.Split(strings.Join(cases, ";"), ";")
	for label := range strings.FieldsSeq(`a=b a= a a=b,c=d a=b, a=b,,c=d =b a=b=c a=-b a=b_ a/b/c=d A.b/c=d a.b/C=D a=b:c a=` + strings.Repeat("x", 64) + `
		node-role.kubernetes.io/x=y kubernetes.io/role=x k8s.io/a=b a.k8s.io/a=b node.kubernetes.io/a=b a.node.kubernetes.io/a=b
		kubelet.kubernetes.io/a=b notkubernetes.io/a=b kubernetes.io=a topology.kubernetes.io/rack=a node-restriction.kubernetes.io/a=b`) {
		cases = append(cases, "--node-labels="+label)
	}
	cases = append(
		cases,
		"--node-labels="+strings.Join(slices.Sorted(maps.Keys(allowedLabels)), "=a,")+"=a",
		"--register-with-taints=",
	)
	for taint := range strings.FieldsSeq(`a=b:NoSchedule a:NoExecute a=:PreferNoSchedule a=b a a=b: a=b:NO_SCHEDULE a=b:noschedule :NoSchedule
		a=b:NoSchedule, a=b:c:NoSchedule a=b=c:NoSchedule a=b:NoSchedule,a=c:NoSchedule a=b:NoSchedule,a=b:NoExecute a=b:NoSchedule-
		a:NoSchedule,a=c:NoSchedule node-role.kubernetes.io/x:NoSchedule a=$b:NoSchedule a/b/c=d:NoSchedule`) {
		cases = append(cases, "--register-with-taints="+taint)
	}
	for _, each := range cases {
		t.Run(each, func(t *testing.T) {
			t.Parallel()
			args := strings.Fields(each)
			if accepted, output := k.accepts(t, args); accepted == objects(args, minor) {
				t.Errorf("we object: %t; kubelet says:\n%.400s", accepted, output)
			}
		})
	}
	t.Logf("%d command lines, against kubelet 1.%d", len(cases), minor)
}

func TestFlagTableIsKubelets(t *testing.T) { onEachKubelet(t, testFlagTable) }

func testFlagTable(t *testing.T, k realKubelet) {
	has := map[string]bool{}
	for _, found := range regexp.MustCompile(`(?m)^ +(?:-\w, )?--([\w-]+)( \S+)?`).FindAllStringSubmatch(k.ask(t, "--help"), -1) {
		name := found[1]
		takesValue := found[2] != "" && name != "seccomp-default" && name != "version"
		has[name] = true
		if !IsFlag(name) || takesValue == (flags[name].takes == boolean) || !flags[name].includes(k.minor) {
			t.Errorf("kubelet 1.%d has --%s%s, and the table disagrees", k.minor, name, found[2])
		}
	}
	for name, facts := range flags {
		if has[name] || strings.HasPrefix(name, "windows-") {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The help leaves some deprecated flags out.
			if _, output := k.accepts(
				t,
				[]string{"--" + name + "=1"},
			); strings.Contains(
				output,
				"unknown flag",
			) == facts.includes(
				k.minor,
			) {
				t.Errorf("the table has %+v, and kubelet 1.%d says:\n%.400s", facts.lifetime, k.minor, output)
			}
		})
	}
	t.Logf("%d flags, against kubelet 1.%d", len(flags), k.minor)
}

func TestGateTableIsKubelets(t *testing.T) { onEachKubelet(t, testGateTable) }

func testGateTable(t *testing.T, k realKubelet) {
	// The help lists the alpha and beta gates.
	listed := regexp.MustCompile(`(\w+)=true\|false \(\w+ - default=([tf])`).FindAllStringSubmatch(k.ask(t, "--help"),
		-1)
	for _, found := range listed {
		name := found[1]
		history := publishedGates[found[1]]
		isGroup := name == "AllAlpha" || name == "AllBeta"
		if !isGroup && !strings.EqualFold(string(cmp.Or(history, "-").in(k.minor)), found[2]) {
			t.Errorf("kubelet 1.%d has %s, and the table has %q", k.minor, found[0], history)
		}
	}
	// One run tries all that we accept. kubelet names only the first that it refuses, so each of those needs
	// its own: only the gates that change around this version get one.
	var accepted, refused []string
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(publishedGates)), slices.Sorted(maps.Keys(retiredGates))) {
		history := cmp.Or(publishedGates[name], "-")
		state := history.in(k.minor)
		defaultValue := fmt.Sprintf("%s=%t", name, state == 't' || state == 'T')
		opposite := fmt.Sprintf("%s=%t", name, state != 't' && state != 'T')
		if !objects([]string{"--feature-gates=" + defaultValue}, k.minor) {
			accepted = append(accepted, defaultValue)
		}
		changes := history.in(k.minor-1) != state || history.in(k.minor+1) != state
		if changes && objects([]string{"--feature-gates=" + opposite}, k.minor) {
			refused = append(refused, opposite)
		}
	}
	if ok, output := k.accepts(t, []string{"--feature-gates=" + strings.Join(accepted, ",")}); !ok || len(listed) == 0 {
		t.Errorf("kubelet 1.%d lists %d gates, and says of those that we accept:\n%s", k.minor, len(listed), output)
	}
	for _, gate := range refused {
		t.Run(gate, func(t *testing.T) {
			t.Parallel()
			if ok, _ := k.accepts(t, []string{"--feature-gates=" + gate}); ok {
				t.Errorf("we refuse it, and kubelet 1.%d does not", k.minor)
			}
		})
	}
	t.Logf("%d gates accepted and %d refused, against kubelet 1.%d", len(accepted), len(refused), k.minor)
}

func FuzzParse(f *testing.F) {
	f.Add(
		"--node-labels=a=b,c --register-with-taints a=b:NoSchedule -v2 --kube-reserved=cpu=1e9 --eviction-soft=memory.available<1% x",
	)
	f.Fuzz(func(t *testing.T, args string) {
		words := trace.Source(args).Split(" ")
		line := Parse(words)
		if len(line.Flags) > len(words) {
			t.Errorf("%d flags from %d words", len(line.Flags), len(words))
		}
		Setup{Base: Nodeadm, CommandLine: line}.Conflicts(0)
		objects(strings.Fields(args), newestMinor)
	})
}
