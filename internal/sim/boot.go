package sim

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
)

// Boot is what an instance did when it started. The zero value is a healthy join.
type Boot struct {
	// Before and After are what the user data printed around bootstrap, and Errors its error
	// stream on Windows. ExitStatus is its status on Linux.
	Before, After, Errors string
	ExitStatus            int
	// NoBootstrap says that kubelet was never set up, and NoKubelet that it was never started.
	NoBootstrap, NoKubelet bool
	// KubeletError is what kubelet exits with, at every start.
	KubeletError string
	// Unreachable drops the packets to the API server, and Refusal is its answer to registration.
	Unreachable bool
	Refusal     string
	// PullError keeps a registered node from pulling the CNI's image, and so from being Ready.
	PullError string
	// ClusterDNS is the cluster's own, if it is not given.
	ClusterDNS string
	// ProxyForbidden keeps kube-proxy on Windows from listing what it needs.
	ProxyForbidden bool
	NoSSM          bool
}

const unauthorized = "Unauthorized"

func (b Boot) kubeletRuns() bool   { return !b.NoBootstrap && !b.NoKubelet && b.KubeletError == "" }
func (b Boot) authenticates() bool { return b.kubeletRuns() && !b.Unreachable }
func (b Boot) registers() bool     { return b.authenticates() && b.Refusal == "" }
func (b Boot) ready() bool         { return b.registers() && b.PullError == "" }

func (i *Instance) at(seconds int) time.Time {
	return i.LaunchedAt.Add(time.Duration(seconds) * time.Second)
}

func (i *Instance) kubeletVersion() string { return "v" + i.group.cluster.Version + ".9-eks-113cf36" }

// nodeLog is a log as it is on the node.
type nodeLog struct {
	name  string
	lines []string
}

func linesOf(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

// pages returns the logs that each page of the node script holds.
func (i *Instance) pages() [3][]nodeLog {
	switch i.group.OS {
	case evidence.Bottlerocket:
		return [3][]nodeLog{}
	case evidence.Windows:
		return [3][]nodeLog{i.launchLogs(), {{"kubelet events", i.kubeletLog()}}, {{"kube-proxy events", i.proxyLog()}}}
	}
	return [3][]nodeLog{
		{{"/var/log/cloud-init-output.log", i.cloudInitOutput()}},
		{{"kubelet journal", i.kubeletLog()}, {"nodeadm journal", i.nodeadmLog()}},
	}
}

func (i *Instance) facts() []string {
	c := i.group.cluster
	b := i.Boot
	facts := []string{"os " + string(i.group.OS), "clock " + i.now().Format(time.RFC3339)}
	if i.group.OS != evidence.Bottlerocket {
		kubelet := "stopped"
		switch {
		case b.kubeletRuns():
			kubelet = "running"
		case b.NoBootstrap && i.group.OS == evidence.Windows:
			kubelet = "absent"
		case b.KubeletError != "" && i.group.OS != evidence.Windows:
			kubelet = "starting"
		}
		facts = append(facts, "kubelet "+i.kubeletVersion(), "disk 23", "service.kubelet "+kubelet, fmt.Sprint("bootstrapped ", !b.NoBootstrap))
	}
	if b.NoBootstrap {
		return facts
	}
	facts = append(facts, "cluster "+c.Name, "endpoint "+c.Endpoint, "dns "+cmp.Or(b.ClusterDNS, c.dnsAddress()))
	target := strings.TrimPrefix(c.Endpoint, "https://")
	if b.Unreachable {
		return append(facts, "probe tcp "+target+" failed timed out after 5 seconds")
	}
	return append(facts, "probe tcp "+target+" ok", "probe tls "+target+" ok")
}

func (i *Instance) cloudInitOutput() []string {
	version := "22.2.2"
	if i.group.OS == evidence.AL2 {
		version = "19.3-46.amzn2.0.6"
	}
	banner := func(seconds int, what string) string {
		return fmt.Sprintf("Cloud-init v. %s %s at %s. Up %d.37 seconds.", version, what, i.at(seconds).Format(time.RFC1123Z), seconds)
	}
	lines := append([]string{banner(6, "running 'init'"), banner(8, "running 'modules:config'"), banner(9, "running 'modules:final'")}, linesOf(i.Boot.Before)...)
	if i.group.OS == evidence.AL2 && !i.Boot.NoBootstrap {
		for n, said := range []string{"starting...", "Using containerd as the container runtime", "Using IP family: ipv4", "complete!"} {
			lines = append(lines, i.at(20+4*n).Format("2006-01-02T15:04:05-0700")+" [eks-bootstrap] INFO: "+said)
		}
	}
	lines = append(lines, linesOf(i.Boot.After)...)
	if i.Boot.ExitStatus != 0 {
		stamp := i.at(34).Format("Jan 02 15:04:05") + " cloud-init[2210]: "
		lines = append(lines,
			fmt.Sprintf("%sutil.py[WARNING]: Failed running /var/lib/cloud/instance/scripts/part-001 [%d]", stamp, i.Boot.ExitStatus),
			stamp+"cc_scripts_user.py[WARNING]: Failed to run module scripts-user (scripts in /var/lib/cloud/instance/scripts)")
	}
	return append(lines, banner(35, "finished"))
}

func (i *Instance) journal(seconds int, program, message string) string {
	if i.group.OS == evidence.Windows {
		return fmt.Sprintf("%s %s: %s", i.at(seconds).Format(time.RFC3339), program, message)
	}
	return fmt.Sprintf("%s %s %s[2874]: %s", i.at(seconds).Format("2006-01-02T15:04:05-0700"), i.nodeName(), program, message)
}

func (i *Instance) klog(seconds int, program, level, message string) string {
	return i.journal(seconds, program, fmt.Sprintf("%s%s    2874 %s", level, i.at(seconds).Format("0102 15:04:05.000000"), message))
}

func (i *Instance) nodeadmLog() []string {
	switch {
	case i.group.OS != evidence.AL2023:
		return nil
	case i.Boot.NoBootstrap:
		return []string{
			i.journal(5, "nodeadm", `warn configprovider/chain.go:30 Encountered error in config provider {"error": "could not find NodeConfig within UserData"}`),
			i.journal(5, "nodeadm", `fatal cli/main.go:35 Command failed {"error": "no config in chain"}`),
		}
	}
	return []string{
		i.journal(5, "nodeadm", "info init/init.go:55 Loading configuration.."),
		i.journal(36, "nodeadm", `info init/init.go:160 Daemon is running {"name": "kubelet"}`),
		i.journal(36, "nodeadm", "info init/init.go:170 done!"),
	}
}

// retries returns when something that fails was tried, in seconds after launch, until now.
func (i *Instance) retries() (seconds []int) {
	for s := 40; s < int(min(i.now().Sub(i.LaunchedAt), time.Hour).Seconds()); s += 120 {
		seconds = append(seconds, s)
	}
	return seconds
}

func (i *Instance) kubeletLog() (lines []string) {
	b := i.Boot
	node := fmt.Sprintf("node=%q", i.nodeName())
	say := func(seconds int, level, message string) {
		lines = append(lines, i.klog(seconds, "kubelet", level, message))
	}
	if b.NoBootstrap || b.NoKubelet {
		return nil
	}
	if b.KubeletError == "" {
		say(38, "I", `server.go:1287] "Started kubelet"`)
	}
	if b.registers() {
		say(39, "I", `kubelet_node_status.go:75] "Attempting to register node" `+node)
		say(39, "I", `kubelet_node_status.go:78] "Successfully registered node" `+node)
	}
	if b.ready() {
		say(55, "I", `kubelet_node_status.go:501] "Fast updating node status as it just became ready"`)
		return lines
	}
	endpoint := i.group.cluster.Endpoint
	timeout := fmt.Sprintf("Post %q: dial tcp %s: i/o timeout", endpoint+"/api/v1/nodes", strings.TrimPrefix(endpoint, "https://"))
	for _, seconds := range i.retries() {
		switch {
		case b.KubeletError != "":
			say(seconds, "E", fmt.Sprintf(`run.go:72] "command failed" err=%q`, b.KubeletError))
		case b.registers():
			say(seconds, "E", fmt.Sprintf(`log.go:32] "PullImage from image service failed" err=%q`, b.PullError))
		default:
			say(seconds, "E", fmt.Sprintf(`kubelet_node_status.go:107] "Unable to register node with API server" err=%q %s`, cmp.Or(b.Refusal, timeout), node))
		}
	}
	return lines
}

func (i *Instance) proxyLog() (lines []string) {
	if !i.Boot.registers() {
		return nil
	}
	if !i.Boot.ProxyForbidden {
		return []string{i.klog(41, "kube-proxy", "I", `shared_informer.go:320] Caches are synced for endpoint slice config`)}
	}
	for _, seconds := range i.retries() {
		lines = append(lines, i.klog(seconds, "kube-proxy", "E", `reflector.go:166] failed to list *v1.EndpointSlice: endpointslices.discovery.k8s.io is forbidden: `+
			`User "system:node:`+i.nodeName()+`" cannot list resource "endpointslices" in API group "discovery.k8s.io" at the cluster scope`))
	}
	return lines
}

func (i *Instance) launchLogs() []nodeLog {
	const folder = `C:\Windows\system32\config\systemprofile\AppData\Local\Temp\EC2Launch1618033988`
	outcome := "Info: Script execution finished successfully."
	if i.Boot.Errors != "" {
		outcome = "Error: Script produced error output."
	}
	var agent []string
	for n, said := range []string{
		"Info: Run task: executeScript", `Info: Error file is created at: ` + folder + `\err.tmp`, `Info: Output file is created at: ` + folder + `\output.tmp`,
		"Info: Start script.", outcome, "Info: Stage: postReadyUserData completed.",
	} {
		agent = append(agent, i.at(10+4*n).Format(time.DateTime)+" "+said)
	}
	output := linesOf(i.Boot.Before)
	if !i.Boot.NoBootstrap {
		output = append(output, "Initializing AWS default configurations...", "Creating/Updating kubeconfig...", "Creating/Updating kubelet configuration file...")
	}
	return []nodeLog{
		{`C:\ProgramData\Amazon\EC2Launch\log\agent.log`, agent},
		{folder + `\err.tmp`, linesOf(i.Boot.Errors)}, {folder + `\output.tmp`, append(output, linesOf(i.Boot.After)...)},
	}
}

func (i *Instance) console() string {
	if i.group.OS == evidence.Windows {
		return i.at(8).Format("2006/01/02 15:04:05Z") + ": Message: Windows is Ready to use\r\n"
	}
	text := "[    0.000000] Hypervisor detected: KVM\r\n"
	if i.group.OS != evidence.Bottlerocket {
		for n, line := range i.cloudInitOutput() {
			text += fmt.Sprintf("[%5d.482113] cloud-init[2210]: %s\r\n", 6+n, line)
		}
	}
	return text
}
