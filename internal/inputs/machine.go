package inputs

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
)

type factFile struct {
	path *regexp.Regexp
	read func(*evidence.Instance, string)
}

// factFiles are the members of the collectors' archives that tell of the node. A reader leaves
// unknown whatever its file does not show, as a collector saves a failed command's output too.
// Of those that give kubelet's DNS address, a later one overrides an earlier, as it does for kubelet.
var factFiles = []factFile{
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

func readInstanceID(node *evidence.Instance, text string) {
	if id := strings.TrimSpace(text); awsname.IsPostedInstanceID(id) {
		node.ID = id
	}
}

var prettyName = regexp.MustCompile(`(?m)^PRETTY_NAME="(.*)`)

func readOSRelease(node *evidence.Instance, text string) {
	if match := prettyName.FindStringSubmatch(text); match != nil {
		node.Machine.OS = awsname.OS(match[1])
	}
}

func readKubeconfig(node *evidence.Instance, text string) {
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
	node.Machine.Bootstrapped = evidence.Known(server != "" && server != "MASTER_ENDPOINT")
	if !node.Machine.Bootstrapped.Value {
		return
	}
	node.Machine.Endpoint = server
	for _, user := range config.Users {
		args := user.User.Exec.Args
		for i := 1; i < len(args); i++ {
			if args[i-1] == "-i" || args[i-1] == "--cluster-name" {
				node.Machine.ClusterName = args[i]
			}
		}
	}
}

func readKubeletConfig(node *evidence.Instance, text string) {
	var config struct{ ClusterDNS []string }
	if json.Unmarshal([]byte(text), &config) == nil && len(config.ClusterDNS) > 0 {
		node.Machine.ClusterDNS = config.ClusterDNS
	}
}

var dnsFlag = regexp.MustCompile(`/kubelet (?:.* )?--cluster-dns[= ]([0-9a-fA-F.:,]+)`)

func readKubeletProcess(node *evidence.Instance, text string) {
	if match := dnsFlag.FindStringSubmatch(text); match != nil {
		node.Machine.ClusterDNS = strings.Split(match[1], ",")
	}
}

func readWindowsCNI(node *evidence.Instance, text string) {
	var config struct{ ServiceCIDR string }
	if json.Unmarshal([]byte(text), &config) == nil {
		node.Machine.ServiceCIDR = config.ServiceCIDR
	}
}

var (
	unitRow    = regexp.MustCompile(`(?m)^\W*(kubelet|containerd|docker|cloud-final|sandbox-image|nodeadm-config|nodeadm-run)\.service +loaded +(\w+)`)
	unitStatus = regexp.MustCompile(`(?m)^\W*(kubelet)\.service - .*\n(?: .*\n)*? +Active: (\w+)`)

	serviceStates = map[string]evidence.ServiceState{
		"active": evidence.ServiceRunning, "activating": evidence.ServiceStarting,
		"inactive": evidence.ServiceStopped, "failed": evidence.ServiceFailed,
	}
)

func readUnits(node *evidence.Instance, text string) {
	setServices(node.Machine, unitRow.FindAllStringSubmatch(text, -1))
}

func readUnitStatus(node *evidence.Instance, text string) {
	setServices(node.Machine, unitStatus.FindAllStringSubmatch(text, -1))
}

func setServices(machine *evidence.Machine, matches [][]string) {
	for _, match := range matches {
		if state, known := serviceStates[match[2]]; known {
			if machine.Services == nil {
				machine.Services = map[string]evidence.ServiceState{}
			}
			machine.Services[match[1]] = state
		}
	}
}

var diskRow = regexp.MustCompile(`(?m)^(\S*).* (\d+)% +(/|/local|/var|/var/lib/(?:kubelet|containerd))\r?$`)

func readDiskUse(node *evidence.Instance, text string) {
	isBottlerocket := strings.Contains(text, " /var/lib/bottlerocket") || strings.Contains(text, " /local\n")
	for _, match := range diskRow.FindAllStringSubmatch(text, -1) {
		// Bottlerocket's root is a read-only image, and always nearly full.
		if percent, err := strconv.Atoi(match[2]); err == nil && (!isBottlerocket || match[3] != "/") {
			node.Machine.DiskUsedPercent = evidence.Known(max(percent, node.Machine.DiskUsedPercent.Value))
		}
	}
}

func readBottlerocketSettings(node *evidence.Instance, text string) {
	node.Machine.OS = evidence.Bottlerocket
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
	machine := node.Machine
	kubernetes := settings.Kubernetes
	machine.ClusterName = kubernetes.Name
	machine.Endpoint = kubernetes.Server
	var address string
	if json.Unmarshal(kubernetes.DNS, &machine.ClusterDNS) != nil && json.Unmarshal(kubernetes.DNS, &address) == nil {
		machine.ClusterDNS = []string{address}
	}
}
