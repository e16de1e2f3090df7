package scripts

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/testkit/judge"
)

// windowsCommands stand in for those that only Windows has. Events come newest first, as they do there.
const windowsCommands = `
function Get-Service([string]$Name) { if ($Name -eq 'containerd') { [pscustomobject]@{ Status = 'Running' } } elseif ($Name -eq 'kubelet') { [pscustomobject]@{ Status = 'Stopped' } } }
function Get-CimInstance([string]$Class, [string]$Filter) { if ($Class -eq 'Win32_LogicalDisk') { [pscustomobject]@{ Size = 100GB; FreeSpace = 4GB } } }
function Get-WinEvent([string]$ProviderName, [string]$LogName, [int]$MaxEvents) {
    if ($ProviderName -ne 'kubelet') { return }
    [pscustomobject]@{ TimeCreated = [datetime]'2025-04-02T16:35:09Z'; ProviderName = 'kubelet'; Message = $null; Properties = @([pscustomobject]@{ Value = 'later' }) }
    [pscustomobject]@{ TimeCreated = [datetime]'2025-04-02T16:35:01Z'; ProviderName = 'kubelet'; Message = "two` + "`r`n" + `  lines" }
}
& ./doctor.ps1
`

const (
	launchV1 = `/ProgramData\Amazon\EC2-Windows\Launch\Log\UserdataExecution.log`
	launchV2 = `/ProgramData\Amazon\EC2Launch\log\agent.log`
)

func slashed(path string) string { return strings.ReplaceAll(path, `\`, "/") }

func runWindows(t *testing.T, script string, node files) result {
	t.Helper()
	node["doctor.ps1"], node["start.ps1"] = script, windowsCommands
	root := node.write(t)
	command := exec.Command(judge.Find(t, "pwsh"), "-NoProfile", "-NonInteractive", "-File", "start.ps1")
	command.Env = append(judge.Env(t), "TZ=Asia/Tokyo",
		"ProgramData="+filepath.Join(root, "ProgramData"), "ProgramFiles="+filepath.Join(root, "Programs"),
		"SystemRoot="+filepath.Join(root, "Windows"))
	return run(t, root, command)
}

func TestWindowsFactsAndLogs(t *testing.T) {
	t.Parallel()
	url, ca := apiServer(t)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.Join(column(0), "\r\n") + "\r\n")
	if err != nil {
		t.Fatal(err)
	}
	got := runWindows(t, Windows(), files{
		"ProgramData/kubernetes/kubeconfig": kubeconfig(url, "@ROOT@/ca.crt"), "ca.crt": ca,
		"ProgramData/kubernetes/kubelet-config.json":        "{\r\n \"clusterDNS\": [\r\n  \"172.20.0.10\"\r\n ]\r\n}",
		"ProgramData/Amazon/EKS/cni/config/vpc-bridge.conf": `{"serviceCIDR": "172.20.0.0/16"}`,
		slashed(launchV1):         utf16,
		slashed(launchV2):         "Info: Error file is created at: @ROOT@/Temp/EC2Launch7/err.tmp\nInfo: Script file is created at: @ROOT@/Temp/EC2Launch7/UserScript.ps1\n",
		"Temp/EC2Launch7/err.tmp": "one line", "Temp/EC2Launch7/UserScript.ps1": "not a log",
	})
	if got.machine.Clock.IsZero() {
		t.Error("no clock")
	}
	got.machine.Clock = time.Time{}
	target := strings.TrimPrefix(url, "https://")
	equal(t, "the machine", got.machine, &evidence.Machine{
		Source:          "node script on node",
		OS:              evidence.Windows,
		ClusterName:     "prod",
		Endpoint:        url,
		ClusterDNS:      []string{"172.20.0.10"},
		ServiceCIDR:     "172.20.0.0/16",
		Bootstrapped:    evidence.Known(true),
		DiskUsedPercent: evidence.Known(96),
		Services: map[string]evidence.ServiceState{
			"kubelet":    "stopped",
			"containerd": "running",
			"kube-proxy": "absent",
		},
		Probes: []evidence.Probe{{Kind: "tcp", Target: target, OK: true}, {Kind: "tls", Target: target, OK: true}},
	})
	equal(t, "logs", got.names(), []string{launchV1, launchV2, "/Temp/EC2Launch7/err.tmp", "kubelet events"})
	equal(t, "masked lines", got.text(launchV1), column(1))
	equal(t, "a log of one line", got.text("/Temp/EC2Launch7/err.tmp"), []string{"one line"})
	equal(t, "events", got.text("kubelet events"), []string{
		"2025-04-02T16:35:01Z kubelet: two lines",
		"2025-04-02T16:35:09Z kubelet: later",
	})
}

func TestWindowsProbesStopAtTheFailure(t *testing.T) {
	t.Parallel()
	url, _ := apiServer(t)
	for server, want := range map[string][]string{
		url:                               {"tcp true", "tls false"},
		"https://" + judge.FreeAddress(t): {"tcp false"},
	} {
		got := runWindows(t, strings.Join(OnPage(Windows(), 1), "\n"), files{
			"ProgramData/kubernetes/kubeconfig": kubeconfig(server, "@ROOT@/ca.crt"), "ca.crt": otherCA(t),
		})
		equal(t, server, got.probes(), want)
		equal(t, "logs", got.names(), nil)
	}
}

func TestWindowsFindsTheLineInAFlood(t *testing.T) {
	t.Parallel()
	text, want := flood(`Start-EKSBootstrap.ps1 : A parameter cannot be found that matches parameter name`,
		"'use-max-pods'.")
	got := runWindows(t, Windows(), files{slashed(launchV1): text})
	holds(t, got.logs[launchV1], want)
	equal(t, "bootstrapped", got.machine.Bootstrapped, evidence.Known(false))
}

// Nodes run Windows PowerShell 5.1, which lacks syntax that pwsh takes, and reads a script as ANSI.
func TestWindowsUsesNoNewerSyntax(t *testing.T) {
	t.Parallel()
	command := exec.Command(judge.Find(t, "pwsh"), "-NoProfile", "-NonInteractive", "-Command", `
		$tokens = $errors = $null
		$null = [Management.Automation.Language.Parser]::ParseFile("$PWD/windows.ps1", [ref]$tokens, [ref]$errors)
		$errors.Message
		$tokens | Where-Object { "$($_.Kind)" -match '^(AndAnd|OrOr|Question|Clean)' } | ForEach-Object { "line $($_.Extent.StartLineNumber): $_" }`)
	command.Env = judge.Env(t)
	if said, err := command.CombinedOutput(); err != nil || len(said) > 0 {
		t.Errorf("%v\n%s", err, said)
	}
	if strings.ContainsFunc(Windows(), func(r rune) bool { return r > '~' }) {
		t.Error("the script is not ASCII")
	}
}
