package scripts

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/testkit/judge"
)

// linuxPrograms stand in for those that would read this machine, and not the made-up node.
var linuxPrograms = files{
	"bin/journalctl": "#!/bin/sh\ncase $* in *'-u kubelet'*) cat @ROOT@/journal/kubelet ;; *nodeadm*) cat @ROOT@/journal/nodeadm ;; esac\n",
	"bin/systemctl": `#!/bin/sh
case $* in
  is-active*) exit 3 ;;
  *' kubelet.service') printf 'LoadState=loaded\nActiveState=activating\nSubState=auto-restart\n' ;;
  *containerd*) printf 'LoadState=loaded\nActiveState=active\nSubState=running\n' ;;
  *cloud-final*) printf 'LoadState=loaded\nActiveState=failed\nSubState=failed\n' ;;
  *nodeadm-run*) printf 'LoadState=loaded\nActiveState=active\nSubState=exited\n' ;;
  *) printf 'LoadState=not-found\nActiveState=inactive\nSubState=dead\n' ;;
esac
`,
	"bin/kubelet":    "#!/bin/sh\necho Kubernetes v1.32.9-eks-113cf36\n",
	"bin/df":         "#!/bin/sh\nprintf 'Filesystem Blocks Used Free Capacity Mounted\\nroot 9 1 8 9%% /\\ndata 9 8 1 97%% /var\\n'\n",
	"bin/getent":     "#!/bin/sh\nexit 2\n",
	"etc/os-release": "NAME=\"Amazon Linux\"\nVERSION_ID=\"2023\"\nID=\"amzn\"\n",
}

func runLinux(t *testing.T, shell, script string, node files) result {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the script needs Linux's programs")
	}
	disk := maps.Clone(linuxPrograms)
	maps.Copy(disk, node)
	root := disk.write(t)
	// From standard input, as when it is pasted into a shell.
	command := exec.Command(judge.Find(t, shell))
	command.Stdin = strings.NewReader(strings.Replace(script, "\nroot=\n", "\nroot='"+root+"'\n", 1))
	command.Env = append(judge.Env(t), "PATH="+filepath.Join(root, "bin")+":"+os.Getenv("PATH"), "HOME="+root,
		"TMPDIR="+root)
	return run(t, root, command)
}

func TestLinuxFacts(t *testing.T) {
	t.Parallel()
	url, ca := apiServer(t)
	for _, shell := range []string{"bash", "dash"} {
		got := runLinux(t, shell, Linux(), files{
			"var/lib/kubelet/kubeconfig": kubeconfig(url, "/ca.crt"), "ca.crt": ca,
			"etc/kubernetes/kubelet/config.json":                   "{\n \"clusterDNS\": [\n  \"172.20.0.10\"\n ]\n}",
			"etc/kubernetes/kubelet/config.json.d/40-nodeadm.conf": `{"clusterDNS": ["169.254.20.10", "10.96.0.10"]}`,
			"run/eks/nodeadm/config.json":                          `{"spec": {"cluster": {"cidr": "10.96.0.0/12"}}}`,
			"var/log/cloud-init-output.log":                        "one\r\n\n  three", "journal/kubelet": "started\n",
		})
		if got.machine.Clock.IsZero() {
			t.Error("no clock")
		}
		got.machine.Clock = time.Time{}
		target := strings.TrimPrefix(url, "https://")
		equal(t, "the machine under "+shell, got.machine, &evidence.Machine{
			Source:          "node script on node",
			OS:              evidence.AL2023,
			KubeletVersion:  "v1.32.9-eks-113cf36",
			ClusterName:     "prod",
			Endpoint:        url,
			ClusterDNS:      []string{"169.254.20.10", "10.96.0.10"},
			ServiceCIDR:     "10.96.0.0/12",
			Bootstrapped:    evidence.Known(true),
			DiskUsedPercent: evidence.Known(97),
			Services: map[string]evidence.ServiceState{
				"kubelet":        "starting",
				"containerd":     "running",
				"cloud-final":    "failed",
				"nodeadm-config": "absent",
				"nodeadm-run":    "stopped",
				"sandbox-image":  "absent",
			},
			Probes: []evidence.Probe{{Kind: "tcp", Target: target, OK: true}, {Kind: "tls", Target: target, OK: true}},
		})
		equal(t, "logs", got.names(), []string{"/var/log/cloud-init-output.log", "kubelet journal"})
		equal(t, "lines", got.text("/var/log/cloud-init-output.log"), []string{"one", "", "  three"})
	}
}

func TestLinuxProbesStopAtTheFailure(t *testing.T) {
	t.Parallel()
	url, _ := apiServer(t)
	for server, want := range map[string][]string{
		url:                               {"tcp true", "tls false"},
		"https://" + judge.FreeAddress(t): {"tcp false"},
		"https://api.invalid":             {"dns false"},
		"https://$(touch${IFS}written)":   nil,
	} {
		got := runLinux(t, "bash", strings.Join(OnPage(Linux(), 1), "\n"), files{
			"var/lib/kubelet/kubeconfig":         kubeconfig(server, "/ca.crt"),
			"ca.crt":                             otherCA(t),
			"journal/kubelet":                    "on another page\n",
			"etc/eks/kubelet/environment":        "NODEADM_KUBELET_ARGS=--cluster-dns=10.1.0.10 --v=2\n",
			"etc/kubernetes/kubelet/config.json": `{"clusterDNS": ["172.20.0.10"]}`,
		})
		equal(t, server, got.probes(), want)
		equal(t, "the flag's DNS address", got.machine.ClusterDNS, []string{"10.1.0.10"})
		equal(t, "logs", got.names(), nil)
	}
}

func TestLinuxBeforeBootstrap(t *testing.T) {
	t.Parallel()
	got := runLinux(t, "bash", Linux(), files{
		"var/lib/kubelet/kubeconfig": kubeconfig("MASTER_ENDPOINT", "/ca.crt"),
		"etc/os-release":             "ID=amzn\nVERSION_ID=2\n",
	})
	equal(t, "facts", []any{
		got.machine.OS, got.machine.Bootstrapped, got.machine.ClusterName,
	}, []any{evidence.AL2, evidence.Known(false), ""})
}

func TestLinuxOnAnOutpostIsNotTakenForUnbootstrapped(t *testing.T) {
	t.Parallel()
	got := runLinux(t, "bash", Linux(), files{
		"var/lib/kubelet/kubeconfig":           "",
		"var/lib/kubelet/bootstrap-kubeconfig": kubeconfig("https://api.invalid", "/ca.crt"),
	})
	equal(t, "bootstrapped", got.machine.Bootstrapped, evidence.Fact[bool]{})
}

func TestBottlerocketAsksOnlyForHarmlessSettings(t *testing.T) {
	t.Parallel()
	got := runLinux(t, "bash", Linux(), files{
		".bottlerocket/support/none": "",
		"bin/apiclient": `#!/bin/sh
[ "$*" = 'get settings.kubernetes.cluster-name settings.kubernetes.api-server settings.kubernetes.cluster-dns-ip' ] || exit 1
echo '{"settings": {"kubernetes": {"cluster-name": "prod", "cluster-dns-ip": "10.96.0.10"}}}'
`,
	})
	equal(t, "facts", []any{
		got.machine.OS, got.machine.ClusterName, got.machine.ClusterDNS,
	}, []any{evidence.Bottlerocket, "prod", []string{"10.96.0.10"}})
}

func TestLinuxFindsTheLineInAFlood(t *testing.T) {
	t.Parallel()
	output, wantOutput := flood("+ /opt/join.sh --quiet",
		"/opt/join.sh: line 88: --apiserver-endpoint: command not found")
	journal, wantJournal := flood(`"Unable to register node with API server" err="Unauthorized"`,
		`"Successfully registered node" node="ip-10-0-0-1"`)
	got := runLinux(t, "bash", Linux(), files{
		"var/log/cloud-init-output.log": output,
		"journal/kubelet":               journal,
		"journal/nodeadm":               journal,
	})
	holds(t, got.logs["/var/log/cloud-init-output.log"], wantOutput)
	holds(t, got.logs["kubelet journal"], wantJournal)
	equal(t, "total", got.logs["kubelet journal"].Total, strings.Count(journal, "\n"))
}

func TestLinuxReadsFailedUnitsAndThePluginsLogs(t *testing.T) {
	t.Parallel()
	const plugin = "/var/log/containers/aws-node-x7k2p_kube-system_aws-node-0a1b.log"
	got := runLinux(t, "dash", Linux(), files{
		"bin/systemctl":  "#!/bin/sh\n[ \"$1\" != list-units ] || printf '%s loaded failed failed\\n' data.mount kubelet.service\n",
		"bin/journalctl": "#!/bin/sh\ncase $* in *'-b -t systemd -u data.mount') echo 'Failed to mount /data.' ;; esac\n",
		plugin:           "Checking for IPAM connectivity...\n",
		"var/log/containers/web-x7k2p_shop_web-0a1b.log": "a workload's log\n",
	})
	equal(t, "logs", got.names(), []string{plugin, "systemd journal"})
}

func TestLinuxMasksSecrets(t *testing.T) {
	t.Parallel()
	got := runLinux(t, "bash", Linux(), files{"var/log/user-data.log": strings.Join(column(0), "\n")})
	equal(t, "lines", got.text("/var/log/user-data.log"), column(1))
}

func TestLinuxKeepsTheLineBetweenBoots(t *testing.T) {
	t.Parallel()
	got := runLinux(t, "bash", Linux(), files{"bin/journalctl": `#!/bin/sh
case $* in
  *--quiet*) ;;
  *'-u kubelet'*) printf '%s\n' '-- Logs begin at Mon 2026-03-02. --' before '-- Boot 0a1b --' after ;;
  *) echo '-- No entries --' ;;
esac
`})
	equal(t, "logs", got.names(), []string{"kubelet journal"})
	equal(t, "lines", got.text("kubelet journal"), []string{"before", "-- Boot 0a1b --", "after"})
}
