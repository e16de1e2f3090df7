package kubelet

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
)

// setups holds one configuration on each line: drop-in files in order, and then any flags, with | between them.
const setups = `maxPods: 58
maxPods: "58"
maxPods: 58.0
maxPods: 58.5
maxPods: -1
maxPods: 3000000000
maxPods: "58" | maxPods: 58
maxPods: "58" | --max-pods=58
maxPods: -1 | --max-pods=58
maxpods: "58"
maxpods: 58
max-pods: many
noSuchField: 1
clusterDNS: 10.0.0.10
clusterDNS: [10]
kubeReserved: {cpu: 1}
kubeReserved: {cpu: 1} | kubeReserved: {cpu: "1"}
authentication: {webhook: {enabled: "true"}}
authentication: {webhook: {cacheTTL: 1m}}
memoryThrottlingFactor: high
imageMinimumGCAge: 3d
imageMinimumGCAge: 120
singleProcessOOMKill: "yes"
mergeDefaultEvictionSettings: "yes"
imageGCHighThresholdPercent: 70
imageGCHighThresholdPercent: 80
imageGCHighThresholdPercent: 81
imageGCHighThresholdPercent: 101
imageGCLowThresholdPercent: 85
imageGCHighThresholdPercent: 70 | imageGCLowThresholdPercent: 50
imageGCHighThresholdPercent: 70 | imageGCHighThresholdPercent: null
imageGCHighThresholdPercent: 70 | --image-gc-low-threshold=50
imageGCHighThresholdPercent: 90 | --image-gc-high-threshold=70
imageMaximumGCAge: 1m
imageMaximumGCAge: 72h
imageMaximumGCAge: 1h | --minimum-image-ttl-duration=2h
{imageMaximumGCAge: 72h, featureGates: {ImageMaximumGCAge: false}}
shutdownGracePeriod: 20s
shutdownGracePeriod: 30s
shutdownGracePeriod: 0s
shutdownGracePeriod: null
shutdownGracePeriodCriticalPods: 10s
shutdownGracePeriodCriticalPods: 200s
{shutdownGracePeriod: 20s, shutdownGracePeriodCriticalPods: 10s}
{shutdownGracePeriod: 500ms, shutdownGracePeriodCriticalPods: 0s}
shutdownGracePeriodByPodPriority: [{priority: 0, shutdownGracePeriodSeconds: 60}]
shutdownGracePeriodByPodPriority: [{priority: 0}] | {shutdownGracePeriod: 0s, shutdownGracePeriodCriticalPods: 0s}
shutdownGracePeriodByPodPriority: []
featureGates: {GracefulNodeShutdown: false}
featureGates: {RotateKubeletServerCertificate: false}
featureGates: {RotateKubeletServerCertificate: false} | --feature-gates=RotateKubeletServerCertificate=true
featureGates: {NoSuchGate: true} | --feature-gates=MemoryQoS=true
featureGates: {NoSuchGate: true} | featureGates: {NoSuchGate: null}
featureGates: {MemoryQoS: "true"}
featureGates: {SidecarContainers: false}
featureGates: {CPUManager: true}
featureGates: {KubeletPSI: true}
reservedSystemCPUs: "0-1"
--reserved-cpus=0-1
--reserved-cpus=0-1 --kube-reserved-cgroup= --system-reserved-cgroup=
{reservedSystemCPUs: "0,2", kubeReservedCgroup: "", systemReservedCgroup: ""}
{reservedSystemCPUs: "0,2", kubeReservedCgroup: null, systemReservedCgroup: null}
{reservedSystemCPUs: "0,2", kubeReservedCgroup: ""}
{reservedSystemCPUs: "0 to 2", kubeReservedCgroup: "", systemReservedCgroup: ""}
enforceNodeAllocatable: [pods, kube-reserved, system-reserved]
{enforceNodeAllocatable: [pods, kube-reserved], kubeReservedCgroup: ""}
enforceNodeAllocatable: [pods, none]
enforceNodeAllocatable: [pod]
enforceNodeAllocatable: [pod] | --enforce-node-allocatable=pods
--enforce-node-allocatable=
maxParallelImagePulls: 5
maxParallelImagePulls: 0
maxParallelImagePulls: 5 | --serialize-image-pulls
containerLogMaxFiles: 2
containerLogMaxWorkers: 0
registryPullQPS: -1
registryPullQPS: 0
--oom-score-adj=-1001
--read-only-port=70000
topologyManagerPolicy: single-numa-node
topologyManagerPolicy: single-numa
topologyManagerScope: Pod
--hairpin-mode=veth
cpuCFSQuotaPeriod: 10ms
cpuCFSQuotaPeriod: 0.1s
cpuCFSQuotaPeriod: 10ms | --feature-gates=CustomCPUCFSQuotaPeriod=true
enableSystemLogQuery: true
enableSystemLogQuery: false
{enableSystemLogQuery: true, featureGates: {NodeLogQuery: true}}
crashLoopBackOff: {maxContainerRestartPeriod: 30s}
crashLoopBackOff: {maxContainerRestartPeriod: 30s} | featureGates: {KubeletCrashLoopBackOffMax: true}
memorySwap: {swapBehavior: LimitedSwap}
imagePullCredentialsVerificationPolicy: AlwaysVerify`

const fileHeader = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"

func parseSetup(t testing.TB, line string) (setup Setup, files, args []string) {
	t.Helper()
	setup.Base = Nodeadm
	for part := range strings.SplitSeq(line, " | ") {
		if strings.HasPrefix(part, "--") {
			args = strings.Fields(part)
			continue
		}
		root, _, err := unwrap.YAML(trace.Source(part))
		if err != nil {
			t.Fatal(err)
		}
		setup.Config = append(setup.Config, root)
		files = append(files, part)
	}
	setup.CommandLine = parseArgs(args)
	return setup, files, args
}

// validates asks for kubelet's verdict on nodeadm's file, some drop-in files and flags. kubelet merges them itself.
// It never starts: right after validation it exits, because it is told to watch a lock file and is given none.
func (k realKubelet) validates(t *testing.T, dropIns, args []string) (bool, string) {
	t.Helper()
	folder := t.TempDir()
	write := func(name, body string) {
		if inner, isFlow := strings.CutPrefix(body, "{"); isFlow {
			body = "{" + strings.ReplaceAll(fileHeader, "\n", ", ") + inner
		} else {
			body = fileHeader + body
		}
		if err := os.WriteFile(filepath.Join(folder, name), []byte("---\n"+body), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("base.yaml", amazonLinuxFile)
	defaults := []string{reservedCgroups}
	if k.minor >= firstWithGracefulShutdown {
		defaults = append(defaults, gracefulShutdown)
	}
	for i, body := range slices.Concat(defaults, dropIns) {
		write(fmt.Sprintf("%02d.conf", i), body)
	}
	output := k.ask(t, append([]string{
		"--config=" + filepath.Join(folder, "base.yaml"), "--config-dir=" + folder, "--exit-on-lock-contention",
		"--root-dir=" + t.TempDir(), "--cert-dir=" + t.TempDir(), "--volume-plugin-dir=" + t.TempDir(),
		"--address=127.0.0.1", "--container-runtime-endpoint=unix://" + filepath.Join(folder, "absent"),
	}, args...)...)
	lines := strings.Split(strings.TrimSpace(output), "\n")
	return strings.Contains(output, "no lock file specified"), lines[len(lines)-1]
}

func TestMergedVerdictsAreKubelets(t *testing.T) { onEachKubelet(t, testMergedVerdicts) }

func testMergedVerdicts(t *testing.T, k realKubelet) {
	lines := strings.Split(setups, "\n")
	for _, line := range lines {
		t.Run(line, func(t *testing.T) {
			t.Parallel()
			setup, files, args := parseSetup(t, line)
			complaints := slices.Concat(setup.Refusals(k.minor), setup.Conflicts(k.minor))
			if valid, output := k.validates(t, files, args); valid == stops(complaints) {
				t.Errorf("we say %+v, and kubelet 1.%d says:\n%.400s", complaints, k.minor, output)
			}
		})
	}
	t.Logf("%d configurations, against kubelet 1.%d", len(lines), k.minor)
}

// A field that kubelet has refuses a value of another kind, and one that it lacks takes anything.
func TestFieldTableIsKubelets(t *testing.T) { onEachKubelet(t, testFieldTable) }

func testFieldTable(t *testing.T, k realKubelet) {
	for _, path := range slices.Sorted(maps.Keys(publishedFields)) {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			facts := publishedFields[path]
			wrong := "true"
			if facts.takes == boolField {
				wrong = "1"
			}
			file := strings.ReplaceAll(path, ".", ": {") + ": " + wrong + strings.Repeat("}", strings.Count(path, "."))
			setup, files, _ := parseSetup(t, file)
			valid, output := k.validates(t, files, nil)
			if valid == facts.includes(k.minor) || valid == stops(setup.Refusals(k.minor)) {
				t.Errorf("the table has %+v, and kubelet 1.%d says:\n%.400s", facts, k.minor, output)
			}
		})
	}
	t.Logf("%d fields, against kubelet 1.%d", len(publishedFields), k.minor)
}

// kubelet checks these only once it has a container runtime, so the expected values are from its source.
func TestValuesThatKubeletParsesLate(t *testing.T) {
	for line, want := range map[string]string{
		`kubeReserved: {memory: 1GB}`:                                                      "not a valid quantity",
		`kubeReserved: {memory: 1GB} | --kube-reserved=cpu=1`:                              "",
		`--kube-reserved=memory=1GB --kube-reserved=memory=1Gi`:                            "",
		`--kube-reserved=memory=1GB --kube-reserved=cpu=1`:                                 "not a valid quantity",
		`systemReserved: {cpu: -1m}`:                                                       "negative",
		`systemReserved: {gpu: "1"}`:                                                       "cannot reserve",
		`evictionHard: {memory.available: "0"}`:                                            "not above zero",
		`evictionHard: {memory.available: 0%}`:                                             "",
		`evictionHard: {memory.available: 120%}`:                                           "not between 0% and 100%",
		`evictionHard: {memory.available: 1e9}`:                                            "",
		`evictionSoft: {pid.available: 5%}`:                                                "no grace period",
		`evictionSoft: {pid.available: 5%} | evictionSoft: {pid.available: null}`:          "",
		`evictionSoft: {pid.available: 5%} | evictionSoftGracePeriod: {pid.available: 1m}`: "",
		`evictionSoftGracePeriod: {pid.available: "60"}`:                                   "not a valid duration",
		`containerLogMaxFiles: 1`:                                                          "must be 2 or more",
		`cpuManagerPolicy: Static`:                                                         "cannot be",
		`cpuManagerPolicyOptions: {full-pcpus-only: "true"}`:                               "policy is none",
		`cpuManagerPolicyOptions: {full-pcpus-only: "true"} | --cpu-manager-policy=static`: "",
	} {
		setup, _, _ := parseSetup(t, line)
		got := ""
		for _, complaint := range setup.Conflicts(33) {
			got += complaint.Problem
		}
		if !strings.Contains(got, want) || (want == "") != (got == "") {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}

func TestLaterVersionIsNotBlamedForUnknownNames(t *testing.T) {
	for _, line := range []string{
		"--new-flag=1", "--feature-gates=NewGate=true", "featureGates: {NewGate: true}", "newField: 1",
		"authentication: {newField: 1}", "topologyManagerPolicy: new-policy", "evictionHard: {new.available: 5%}",
	} {
		setup, _, _ := parseSetup(t, line)
		for minor, want := range map[int]int{newestMinor: 1, newestMinor + 1: 0} {
			if got := slices.Concat(setup.Refusals(minor), setup.Conflicts(minor)); len(got) != want {
				t.Errorf("%s on 1.%d: got %+v, want %d complaints", line, minor, got, want)
			}
		}
	}
}

func FuzzSetup(f *testing.F) {
	for line := range strings.Lines(setups) {
		file, args, _ := strings.Cut(line, "--")
		f.Add(strings.ReplaceAll(file, " | ", "\n"), "--"+args)
	}
	f.Fuzz(func(t *testing.T, file, args string) {
		root, _, _ := unwrap.YAML(trace.Source(file))
		setup := Setup{Base: Nodeadm, Config: []*unwrap.Value{root}, CommandLine: parseArgs(strings.Fields(args))}
		for _, minor := range []int{0, 1, oldestMinor, newestMinor, newestMinor + 1} {
			for _, complaint := range slices.Concat(setup.Refusals(minor), setup.Conflicts(minor)) {
				if complaint.Problem == "" || complaint.Fix == "" {
					t.Errorf("incomplete complaint %+v", complaint)
				}
			}
		}
	})
}
