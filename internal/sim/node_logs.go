package sim

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
)

// This file makes up an instance's logs and console output, and what the node script would say about the machine.
// All of it follows from the instance's Boot. The small numbers are seconds after the launch.

// Boot is what an instance did when it started. The zero value is a healthy join.
type Boot struct {
	// Before and After are what the user data printed before and after bootstrap.
	Before, After string
	// Errors is what the user data wrote to its error stream, on Windows.
	Errors string
	// ExitStatus is the user data's exit status, on Linux.
	ExitStatus int
	// NoBootstrap is true if kubelet was never set up.
	NoBootstrap bool
	// NoKubelet is true if kubelet was never started.
	NoKubelet bool
	// KubeletError is the error with which kubelet exits at every start.
	KubeletError string
	// Unreachable is true if packets to the API server are dropped.
	Unreachable bool
	// Refusal is the API server's answer when the node tries to register.
	Refusal string
	// PullError stops a registered node from pulling the CNI's image, and so from becoming Ready.
	PullError string
	// ClusterDNS is the DNS address that kubelet was given. The default is the right one.
	ClusterDNS string
	// ProxyForbidden is true if kube-proxy on Windows is not allowed to list what it needs.
	ProxyForbidden bool
	// NoSSM is true if the SSM agent is not online.
	NoSSM bool
}

// unauthorized is the Refusal of a node whose role the cluster does not know.
const unauthorized = "Unauthorized"

// pageCount is the number of pages in the node script's output.
const pageCount = 3

func (b Boot) kubeletRuns() bool   { return !b.NoBootstrap && !b.NoKubelet && b.KubeletError == "" }
func (b Boot) authenticates() bool { return b.kubeletRuns() && !b.Unreachable }
func (b Boot) registers() bool     { return b.authenticates() && b.Refusal == "" }
func (b Boot) ready() bool         { return b.registers() && b.PullError == "" }

func (i *Instance) timeAfterLaunch(seconds int) time.Time {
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

// scriptPages returns the logs on each page of the node script's output.
func (i *Instance) scriptPages() (pages [pageCount][]nodeLog) {
	switch i.group.OS {
	case evidence.Bottlerocket: // SSM reaches no logs there.
	case evidence.Windows:
		pages[0] = i.launchLogs()
		pages[1] = []nodeLog{{name: "kubelet events", lines: i.kubeletLog()}}
		pages[2] = []nodeLog{{name: "kube-proxy events", lines: i.proxyLog()}}
	default:
		pages[0] = []nodeLog{{name: "/var/log/cloud-init-output.log", lines: i.cloudInitOutput()}}
		pages[1] = []nodeLog{{
			name:  "kubelet journal",
			lines: i.kubeletLog(),
		}, {name: "nodeadm journal", lines: i.nodeadmLog()}}
	}
	return pages
}

// facts returns the lines in which the node script describes the machine.
func (i *Instance) facts() []string {
	cluster := i.group.cluster
	boot := i.Boot
	facts := []string{"os " + string(i.group.OS), "clock " + i.now().Format(time.RFC3339)}
	if i.group.OS != evidence.Bottlerocket {
		kubelet := "stopped"
		switch {
		case boot.kubeletRuns():
			kubelet = "running"
		case boot.NoBootstrap && i.group.OS == evidence.Windows:
			kubelet = "absent"
		case boot.KubeletError != "" && i.group.OS != evidence.Windows:
			kubelet = "starting"
		}
		facts = append(facts, "kubelet "+i.kubeletVersion(), "disk 23", "service.kubelet "+kubelet)
		facts = append(facts, fmt.Sprint("bootstrapped ", !boot.NoBootstrap))
	}
	if boot.NoBootstrap {
		return facts
	}
	facts = append(facts, "cluster "+cluster.Name, "endpoint "+cluster.Endpoint)
	facts = append(facts, "dns "+cmp.Or(boot.ClusterDNS, cluster.dnsAddress()))
	target := strings.TrimPrefix(cluster.Endpoint, "https://")
	if boot.Unreachable {
		return append(facts, "probe tcp "+target+" failed timed out after 5 seconds")
	}
	return append(facts, "probe tcp "+target+" ok", "probe tls "+target+" ok")
}

func (i *Instance) cloudInitOutput() []string {
	version := choose(i.group.OS == evidence.AL2, "19.3-46.amzn2.0.6", "22.2.2")
	banner := func(seconds int, what string) string {
		at := i.timeAfterLaunch(seconds).Format(time.RFC1123Z)
		return fmt.Sprintf("Cloud-init v. %s %s at %s. Up %d.37 seconds.", version, what, at, seconds)
	}
	lines := []string{
		banner(6, "running 'init'"),
		banner(8, "running 'modules:config'"),
		banner(9, "running 'modules:final'"),
	}
	lines = append(lines, linesOf(i.Boot.Before)...)
	if i.group.OS == evidence.AL2 && !i.Boot.NoBootstrap {
		messages := []string{
			"starting...", "Using containerd as the container runtime", "Using IP family: ipv4", "complete!",
		}
		for n, message := range messages {
			lines = append(lines, i.timeAfterLaunch(20+4*n).Format(journalTime)+" [eks-bootstrap] INFO: "+message)
		}
	}
	lines = append(lines, linesOf(i.Boot.After)...)
	if i.Boot.ExitStatus != 0 {
		const scripts = "/var/lib/cloud/instance/scripts"
		prefix := i.timeAfterLaunch(34).Format("Jan 02 15:04:05") + " cloud-init[2210]: "
		lines = append(lines,
			fmt.Sprintf("%sutil.py[WARNING]: Failed running %s/part-001 [%d]", prefix, scripts, i.Boot.ExitStatus),
			prefix+"cc_scripts_user.py[WARNING]: Failed to run module scripts-user (scripts in "+scripts+")")
	}
	return append(lines, banner(35, "finished"))
}

const journalTime = "2006-01-02T15:04:05-0700"

// journalLine is a line of the journal, or of the event log on Windows, written this many seconds after launch.
func (i *Instance) journalLine(seconds int, program, message string) string {
	at := i.timeAfterLaunch(seconds)
	if i.group.OS == evidence.Windows {
		return fmt.Sprintf("%s %s: %s", at.Format(time.RFC3339), program, message)
	}
	return fmt.Sprintf("%s %s %s[2874]: %s", at.Format(journalTime), i.nodeName(), program, message)
}

// klogLine is a journalLine in Kubernetes' log format. The level is "I" or "E".
func (i *Instance) klogLine(seconds int, program, level, message string) string {
	at := i.timeAfterLaunch(seconds).Format("0102 15:04:05.000000")
	return i.journalLine(seconds, program, fmt.Sprintf("%s%s    2874 %s", level, at, message))
}

func (i *Instance) nodeadmLog() []string {
	switch {
	case i.group.OS != evidence.AL2023:
		return nil
	case i.Boot.NoBootstrap:
		return []string{
			i.journalLine(5, "nodeadm", `warn configprovider/chain.go:30 Encountered error in config provider `+
				`{"error": "could not find NodeConfig within UserData"}`),
			i.journalLine(5, "nodeadm", `fatal cli/main.go:35 Command failed {"error": "no config in chain"}`),
		}
	}
	return []string{
		i.journalLine(5, "nodeadm", "info init/init.go:55 Loading configuration.."),
		i.journalLine(36, "nodeadm", `info init/init.go:160 Daemon is running {"name": "kubelet"}`),
		i.journalLine(36, "nodeadm", "info init/init.go:170 done!"),
	}
}

// retryTimes returns the seconds after launch at which a failing step was tried: every two minutes, for at
// most an hour.
func (i *Instance) retryTimes() (times []int) {
	const (
		firstTry = 40
		interval = 120
	)
	age := min(i.now().Sub(i.LaunchedAt), time.Hour)
	for seconds := firstTry; seconds < int(age.Seconds()); seconds += interval {
		times = append(times, seconds)
	}
	return times
}

func (i *Instance) kubeletLog() (lines []string) {
	boot := i.Boot
	node := fmt.Sprintf("node=%q", i.nodeName())
	log := func(seconds int, level, message string) {
		lines = append(lines, i.klogLine(seconds, "kubelet", level, message))
	}
	if boot.NoBootstrap || boot.NoKubelet {
		return nil
	}
	if boot.KubeletError == "" {
		log(38, "I", `server.go:1287] "Started kubelet"`)
	}
	if boot.registers() {
		log(39, "I", `kubelet_node_status.go:75] "Attempting to register node" `+node)
		log(39, "I", `kubelet_node_status.go:78] "Successfully registered node" `+node)
	}
	if boot.ready() {
		log(55, "I", `kubelet_node_status.go:501] "Fast updating node status as it just became ready"`)
		return lines
	}
	endpoint := i.group.cluster.Endpoint
	address := strings.TrimPrefix(endpoint, "https://")
	timeout := fmt.Sprintf("Post %q: dial tcp %s: i/o timeout", endpoint+"/api/v1/nodes", address)
	for _, seconds := range i.retryTimes() {
		switch {
		case boot.KubeletError != "":
			log(seconds, "E", fmt.Sprintf(`run.go:72] "command failed" err=%q`, boot.KubeletError))
		case boot.registers():
			log(seconds, "E", fmt.Sprintf(`log.go:32] "PullImage from image service failed" err=%q`, boot.PullError))
		default:
			const format = `kubelet_node_status.go:107] "Unable to register node with API server" err=%q %s`
			log(seconds, "E", fmt.Sprintf(format, cmp.Or(boot.Refusal, timeout), node))
		}
	}
	return lines
}

func (i *Instance) proxyLog() (lines []string) {
	if !i.Boot.registers() {
		return nil
	}
	if !i.Boot.ProxyForbidden {
		const synced = `shared_informer.go:320] Caches are synced for endpoint slice config`
		return []string{i.klogLine(41, "kube-proxy", "I", synced)}
	}
	forbidden := `reflector.go:166] failed to list *v1.EndpointSlice: endpointslices.discovery.k8s.io is forbidden: ` +
		`User "system:node:` + i.nodeName() + `" cannot list resource "endpointslices" ` +
		`in API group "discovery.k8s.io" at the cluster scope`
	for _, seconds := range i.retryTimes() {
		lines = append(lines, i.klogLine(seconds, "kube-proxy", "E", forbidden))
	}
	return lines
}

// launchLogs returns the logs of EC2Launch, which runs the user data on Windows.
func (i *Instance) launchLogs() []nodeLog {
	const folder = `C:\Windows\system32\config\systemprofile\AppData\Local\Temp\EC2Launch1618033988`
	outcome := "Info: Script execution finished successfully."
	if i.Boot.Errors != "" {
		outcome = "Error: Script produced error output."
	}
	var agent []string
	messages := []string{
		"Info: Run task: executeScript",
		`Info: Error file is created at: ` + folder + `\err.tmp`,
		`Info: Output file is created at: ` + folder + `\output.tmp`,
		"Info: Start script.",
		outcome,
		"Info: Stage: postReadyUserData completed.",
	}
	for n, message := range messages {
		agent = append(agent, i.timeAfterLaunch(10+4*n).Format(time.DateTime)+" "+message)
	}
	output := linesOf(i.Boot.Before)
	if !i.Boot.NoBootstrap {
		output = append(output,
			"Initializing AWS default configurations...",
			"Creating/Updating kubeconfig...",
			"Creating/Updating kubelet configuration file...")
	}
	return []nodeLog{
		{name: `C:\ProgramData\Amazon\EC2Launch\log\agent.log`, lines: agent},
		{name: folder + `\err.tmp`, lines: linesOf(i.Boot.Errors)},
		{name: folder + `\output.tmp`, lines: append(output, linesOf(i.Boot.After)...)},
	}
}

func (i *Instance) console() string {
	if i.group.OS == evidence.Windows {
		return i.timeAfterLaunch(8).Format("2006/01/02 15:04:05Z") + ": Message: Windows is Ready to use\r\n"
	}
	text := "[    0.000000] Hypervisor detected: KVM\r\n"
	if i.group.OS != evidence.Bottlerocket {
		for n, line := range i.cloudInitOutput() {
			text += fmt.Sprintf("[%5d.482113] cloud-init[2210]: %s\r\n", 6+n, line)
		}
	}
	return text
}
