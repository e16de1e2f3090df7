package inputs

// This file reads a node's settings and state from the archive of a log collector.

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// machineFile is a file in a log collector's archive that shows a setting or the state of the machine.
type machineFile struct {
	path *regexp.Regexp
	// read sets what the text shows, and leaves the rest unknown. A collector also saves the output of a
	// command that failed, so the text may be anything. instance.Machine is never nil.
	read func(instance *evidence.Instance, text string)
}

// machineFiles lists those files. Where several give kubelet's DNS address, a later row wins, as it does for
// kubelet.
var machineFiles = []machineFile{
	{regexp.MustCompile(`(?:^|/)system/instance-id\.txt$`), readInstanceID},
	{regexp.MustCompile(`(?:^|/)(?:system|bottlerocket-logs)/os-release(?:\.txt)?$`), readOSRelease},
	{regexp.MustCompile(`(?:^|/)kubelet/kubeconfig(?:\.yaml)?$`), readKubeconfig},
	{regexp.MustCompile(`(?:^|/)kubelet/(?:kubelet-)?config\.json$`), readKubeletConfig},
	{regexp.MustCompile(`(?:^|/)kubelet/config\.json\.d/[^/]+\.conf$`), readKubeletConfig},
	{regexp.MustCompile(`(?:^|/)system/ps\.txt$`), readKubeletProcess},
	{regexp.MustCompile(`(?:^|/)cni/(?:config/)?vpc-[\w-]+\.conf$`), readWindowsCNI},
	{regexp.MustCompile(`(?:^|/)system/services\.txt$`), readUnits},
	{regexp.MustCompile(`(?:^|/)bottlerocket-logs/kube-status$`), readUnitStatus},
	{regexp.MustCompile(`(?:^|/)(?:storage/mounts\.txt|bottlerocket-logs/df)$`), readDiskUse},
	{regexp.MustCompile(`(?:^|/)bottlerocket-logs/settings\.json$`), readBottlerocketSettings},
}

func readInstanceID(instance *evidence.Instance, text string) {
	if id := strings.TrimSpace(text); awsname.IsPostedInstanceID(id) {
		instance.ID = id
	}
}

// prettyName captures the name of the OS in os-release: PRETTY_NAME="Amazon Linux 2".
var prettyName = regexp.MustCompile(`(?m)^PRETTY_NAME="(.*)`)

func readOSRelease(instance *evidence.Instance, text string) {
	if match := prettyName.FindStringSubmatch(text); match != nil {
		instance.Machine.OS = awsname.OS(match[1])
	}
}

// readKubeconfig takes the cluster's endpoint and name from kubelet's kubeconfig, and notes whether bootstrap has
// written it.
func readKubeconfig(instance *evidence.Instance, text string) {
	var config struct {
		Clusters []struct{ Cluster struct{ Server string } }
		Users    []struct {
			User struct{ Exec struct{ Args []string } }
		}
	}
	if yaml.Unmarshal([]byte(text), &config) != nil || len(config.Clusters) == 0 {
		return
	}
	// Amazon Linux 2 ships a kubeconfig with placeholders, which bootstrap fills in.
	server := config.Clusters[0].Cluster.Server
	instance.Machine.Bootstrapped = evidence.Known(server != "" && server != "MASTER_ENDPOINT")
	if !instance.Machine.Bootstrapped.Value {
		return
	}
	instance.Machine.Endpoint = server
	for _, user := range config.Users {
		args := user.User.Exec.Args
		for i := 1; i < len(args); i++ {
			// aws-iam-authenticator takes the cluster's name with -i, and aws eks get-token with --cluster-name.
			if args[i-1] == "-i" || args[i-1] == "--cluster-name" {
				instance.Machine.ClusterName = args[i]
			}
		}
	}
}

func readKubeletConfig(instance *evidence.Instance, text string) {
	var config struct{ ClusterDNS []string }
	if json.Unmarshal([]byte(text), &config) == nil && len(config.ClusterDNS) > 0 {
		instance.Machine.ClusterDNS = config.ClusterDNS
	}
}

// dnsFlag captures the addresses in kubelet's command line: "/usr/bin/kubelet --cluster-dns=10.100.0.10".
var dnsFlag = regexp.MustCompile(`/kubelet (?:.* )?--cluster-dns[= ]([0-9a-fA-F.:,]+)`)

func readKubeletProcess(instance *evidence.Instance, text string) {
	if match := dnsFlag.FindStringSubmatch(text); match != nil {
		instance.Machine.ClusterDNS = strings.Split(match[1], ",")
	}
}

func readWindowsCNI(instance *evidence.Instance, text string) {
	var config struct{ ServiceCIDR string }
	if json.Unmarshal([]byte(text), &config) == nil {
		instance.Machine.ServiceCIDR = config.ServiceCIDR
	}
}

var (
	// unitRow matches a row of systemctl list-units, such as "● kubelet.service  loaded  failed".
	unitRow = regexp.MustCompile(`(?m)^\W*(kubelet|containerd|docker|cloud-final|sandbox-image|` +
		`nodeadm-config|nodeadm-run)\.service +loaded +(\w+)`)
	// unitStatus matches systemctl status from "● kubelet.service - Kubelet" down to "Active: failed".
	unitStatus = regexp.MustCompile(`(?m)^\W*(kubelet)\.service - .*\n(?: .*\n)*? +Active: (\w+)`)

	serviceStates = map[string]evidence.ServiceState{
		"active":     evidence.ServiceRunning,
		"activating": evidence.ServiceStarting,
		"inactive":   evidence.ServiceStopped,
		"failed":     evidence.ServiceFailed,
	}
)

func readUnits(instance *evidence.Instance, text string) {
	setServices(instance.Machine, unitRow.FindAllStringSubmatch(text, -1))
}

func readUnitStatus(instance *evidence.Instance, text string) {
	setServices(instance.Machine, unitStatus.FindAllStringSubmatch(text, -1))
}

// setServices records the state of each unit, from the matches of unitRow or unitStatus.
func setServices(machine *evidence.Machine, matches [][]string) {
	for _, match := range matches {
		const unitName, unitState = 1, 2
		if state, known := serviceStates[match[unitState]]; known {
			if machine.Services == nil {
				machine.Services = map[string]evidence.ServiceState{}
			}
			machine.Services[match[unitName]] = state
		}
	}
}

// diskRow matches a row of df for a file system that the node needs, such as "/dev/nvme0n1p1 20G 19G 1G 95% /".
var diskRow = regexp.MustCompile(`(?m)^(\S*).* (\d+)% +(/|/local|/var|/var/lib/(?:kubelet|containerd))\r?$`)

// readDiskUse sets how full the fullest of the node's file systems is, from the output of df.
func readDiskUse(instance *evidence.Instance, text string) {
	isBottlerocket := lex.Contains(text, " /var/lib/bottlerocket", " /local\n")
	for _, match := range diskRow.FindAllStringSubmatch(text, -1) {
		if mountPoint := match[3]; isBottlerocket && mountPoint == "/" {
			continue // Bottlerocket's root is a read-only image, which is always nearly full.
		}
		if percent, err := strconv.Atoi(match[2]); err == nil {
			instance.Machine.DiskUsedPercent = evidence.Known(max(percent, instance.Machine.DiskUsedPercent.Value))
		}
	}
}

// readBottlerocketSettings takes the cluster's name, endpoint and DNS address from Bottlerocket's settings.
func readBottlerocketSettings(instance *evidence.Instance, text string) {
	instance.Machine.OS = evidence.Bottlerocket
	var settings struct {
		Kubernetes struct {
			Name   string          `json:"cluster-name"`
			Server string          `json:"api-server"`
			DNS    json.RawMessage `json:"cluster-dns-ip"` // one address or a list
		}
	}
	if json.Unmarshal([]byte(text), &settings) != nil || settings.Kubernetes.Server == "" {
		return
	}
	machine := instance.Machine
	kubernetes := settings.Kubernetes
	machine.ClusterName = kubernetes.Name
	machine.Endpoint = kubernetes.Server
	var address string
	if json.Unmarshal(kubernetes.DNS, &machine.ClusterDNS) != nil && json.Unmarshal(kubernetes.DNS, &address) == nil {
		machine.ClusterDNS = []string{address}
	}
}
