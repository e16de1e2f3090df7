package logs

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/lex"
)

// Speaker is the part that a program plays in the join. Speakers are bits: a signature may name
// several, and a line whose program is not known may be any one's.
type Speaker uint16

// The speakers.
const (
	Kernel Speaker = 1 << iota
	Systemd
	// Script is cloud-init or EC2Launch, and any script that they or a unit run.
	Script
	Nodeadm
	// Settings is any of the programs that configure Bottlerocket.
	Settings
	// Runtime is containerd or Docker.
	Runtime
	Kubelet
	KubeProxy
	// Plugin is the VPC CNI: aws-node, ipamd and the plugin itself.
	Plugin
	// Bystander is a program that has no part in the join.
	Bystander

	// Bootstrap is whatever sets kubelet up, on any OS.
	Bootstrap = Script | Nodeadm | Settings
	// Anyone is the speaker of a line that does not show its program.
	Anyone = Bystander<<1 - 1
)

// Is says whether the speaker may be one of the others.
func (s Speaker) Is(others Speaker) bool { return s&others != 0 }

var unitSpeakers = map[string]Speaker{
	"kernel": Kernel, "systemd": Systemd, "nodeadm": Nodeadm, "kubelet": Kubelet, "kube-proxy": KubeProxy, "aws-node": Plugin,
	"containerd": Runtime, "dockerd": Runtime, "docker": Runtime, "crio": Runtime,

	"cloud-init": Script, "ec2launch": Script, "user-data": Script, "userdata": Script, "sandbox-image": Script,
	"bash": Script, "sh": Script, "rc.local": Script,

	"early-boot-config": Settings, "pluto": Settings, "sundog": Settings, "settings-committer": Settings,
	"thar-be-settings": Settings, "apiserver": Settings, "apiclient": Settings, "schnauzer": Settings, "storewolf": Settings,
	"moondog": Settings, "migrator": Settings, "netdog": Settings, "corndog": Settings, "certdog": Settings, "static-pods": Settings,
}

func speakerOf(r record) Speaker {
	switch known := unitSpeakers[r.unit]; {
	case r.speaker != 0:
		return r.speaker
	case known != 0:
		return known
	// Each Windows image names the sources of its bootstrap's events in its own way.
	case r.unit == "", r.event:
		return Anyone
	case strings.HasSuffix(r.unit, ".sh"), lex.HasPrefix(r.unit, "eks", "bootstrap", "user-data", "userdata"):
		return Script
	}
	return Bystander
}

// unitName gives a program one name on every OS.
func unitName(tag string) string {
	name := strings.ToLower(tag[strings.LastIndexByte(tag, '/')+1:])
	if strings.HasPrefix(name, "(") {
		return "systemd" // its child, before that has become the program
	}
	name = strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(name, "snap."), ".service"), ".exe")
	switch {
	case name == "kubelet", lex.HasPrefix(name, "kubelet-eks", "kubelet.", "kubelet-wrapper"), name == "hyperkube":
		return "kubelet"
	case strings.HasPrefix(name, "nodeadm"):
		return "nodeadm"
	case name == "cloud-final", name == "cloud-config", strings.HasPrefix(name, "cloud-init"):
		return "cloud-init"
	case name == "pull-sandbox-image.sh":
		return "sandbox-image"
	case name == "ipamd", name == "aws-k8s-agent", name == "aws-vpc-cni-init":
		return "aws-node"
	case name == "init.scope":
		return "systemd"
	}
	return name
}

// zapSpeaker tells the programs that log with zap apart, by the source file that logs.
func zapSpeaker(caller string) string {
	switch {
	case lex.HasPrefix(caller, "init/", "cli/", "nodeadm", "configprovider/", "kubelet/", "containerd/", "daemon/", "system/", "config/"):
		return "nodeadm"
	case lex.HasPrefix(caller, "ipamd/", "awsutils/", "aws-k8s-agent/", "routed-eni-cni-plugin/", "entrypoint", "datastore/",
		"networkutils/", "k8sapi/", "eniconfig/", "awssession/", "rpc/"):
		return "aws-node"
	}
	return ""
}

var karpenterLine = regexp.MustCompile(`^(?:DEBUG|INFO|WARN|ERROR)\s+controller(?:\.\S+)?\s|"logger\\?": ?\\?"controller[.\\"]`)

// isOfControlPlane says whether a line is Karpenter's or the authenticator's. They speak about nodes, and for none.
func isOfControlPlane(r record) bool {
	if strings.HasPrefix(r.message, `time="`) {
		return lex.Contains(r.message, "path=/authenticate", `msg="access granted"`, `msg="access denied"`, `msg="STS response"`)
	}
	return strings.Contains(opening(r.message), "controller") && karpenterLine.MatchString(opening(r.message))
}

func logrusSpeaker(text string) string {
	if lex.Contains(text, "IPAM", "CNI plugin binar", "CNI binaries", "CNI init container", "Copying config file") {
		return "aws-node"
	}
	return "containerd"
}

var (
	askedUnit = regexp.MustCompile(`(?:\s-\w*u ?|--unit[= ]|systemctl status (?:-\S+ )*)([\w.@-]+)`)
	// pluginLog matches the name of one of the VPC CNI's logs, or a command that prints one.
	pluginLog = regexp.MustCompile(`aws-node|ipamd|aws-routed-eni|aws-vpc-cni`)
	// otherKlog matches the source files of programs that log as kubelet does, about the same nodes.
	otherKlog = regexp.MustCompile(`^\S+ \S+ +\d+ (?:\w*_controller|leaderelection|static_autoscaler|clusterstate|scraper|csi_handler|node_register)\.go:`)
)

// inferUnits names the speaker of lines without a tag, from what surrounds them.
func inferUnits(records []record, source string) {
	klogUnit := "kubelet"
	surrounding := ""
	switch {
	case strings.Contains(source, "kube-proxy") || onlyProxySpeaks(records):
		klogUnit = "kube-proxy"
	case pluginLog.MatchString(source):
		surrounding = "aws-node"
	}
	for i := range records {
		switch r := &records[i]; {
		case r.prompt:
			surrounding = unitAskedFor(r.message)
		case r.unit == "cloud-init" || r.unit == "ec2launch" || r.unit == "aws-node":
			// A script's output has no prefix, and aws-node passes on what its libraries print.
			surrounding = r.unit
		case r.unit == "containerd" && !r.tagged && surrounding != "":
			r.unit = surrounding // others log as containerd does, ctr among them
		case r.unit != "":
		case isKlog(r.message) && otherKlog.MatchString(opening(r.message)):
			r.speaker = Bystander
		case isKlog(r.message) && surrounding != "kube-proxy" && (surrounding != "aws-node" || isKubeletSource(r.message)):
			r.unit = klogUnit
		case !r.event:
			if r.inferBare(surrounding); r.unit == "aws-node" {
				surrounding = r.unit
			}
		}
	}
}

// inferBare names the speaker of a line that has no form of any log.
func (r *record) inferBare(surrounding string) {
	unit := bareUnit(strings.TrimSpace(r.message))
	if surrounding != "" && unit != "systemd" {
		unit = surrounding
	}
	r.unit = unit
}

func unitAskedFor(command string) string {
	if pluginLog.MatchString(command) {
		return "aws-node"
	}
	if asked := askedUnit.FindAllStringSubmatch(command, 2); len(asked) == 1 {
		return unitName(asked[0][1])
	}
	return ""
}

func isKubeletSource(message string) bool {
	return lex.Contains(message, " kubelet.go:", " kubelet_node_status.go:")
}

func onlyProxySpeaks(records []record) bool {
	proxy := false
	for _, r := range records {
		if r.unit != "" {
			continue
		}
		if isKubeletSource(r.message) {
			return false
		}
		proxy = proxy || lex.Contains(r.message, " proxier.go:", "Proxier", "endpoint slice config", "v1.EndpointSlice")
	}
	return proxy
}
