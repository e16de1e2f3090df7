package logs

// This file sorts the programs that write to a node's logs by the part that they play, so that a rule can ask who wrote
// a line on any OS. A unit is the name of one program, such as "containerd".

import (
	"strings"

	"eksjoin-doctor/internal/lex"
)

// Speaker is the program that wrote a line, by the part that it plays in the join. Each speaker is one bit, so one
// value can hold several: a rule may listen to several, and an unknown program may be any of them.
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
	// OtherProgram is a program that has no part in the join.
	OtherProgram

	// Bootstrap is whatever sets kubelet up, on any OS.
	Bootstrap = Script | Nodeadm | Settings
	// Anyone is the speaker of a line that does not show its program.
	Anyone = OtherProgram<<1 - 1 // all the bits
)

// MayBe reports whether the speaker may be one of the others. It is always true for Anyone, so use == to ask for
// certainty.
func (s Speaker) MayBe(others Speaker) bool { return s&others != 0 }

// unitSpeakers maps the name of each known unit to the part that it plays.
var unitSpeakers = map[string]Speaker{
	"kernel":     Kernel,
	"systemd":    Systemd,
	"nodeadm":    Nodeadm,
	"kubelet":    Kubelet,
	"kube-proxy": KubeProxy,
	"aws-node":   Plugin,

	"containerd": Runtime, "dockerd": Runtime, "docker": Runtime, "crio": Runtime,

	"cloud-init": Script, "ec2launch": Script, "user-data": Script, "userdata": Script, "sandbox-image": Script,
	"bash": Script, "sh": Script, "rc.local": Script,

	"early-boot-config": Settings, "pluto": Settings, "sundog": Settings, "settings-committer": Settings,
	"thar-be-settings": Settings, "apiserver": Settings, "apiclient": Settings, "schnauzer": Settings,
	"storewolf": Settings, "moondog": Settings, "migrator": Settings, "netdog": Settings, "corndog": Settings,
	"certdog": Settings, "static-pods": Settings,
}

// speakerOf returns the speaker of a record, from its unit.
func speakerOf(r record) Speaker {
	switch known := unitSpeakers[r.unit]; {
	case r.mayBeFrom != 0:
		return r.mayBeFrom
	case known != 0:
		return known
	// The unit of a Windows event proves nothing, because each Windows AMI has its own names for them.
	case r.unit == "", r.windowsEvent:
		return Anyone
	case strings.HasSuffix(r.unit, ".sh"), lex.HasPrefix(r.unit, "eks", "bootstrap", "user-data", "userdata"):
		return Script
	}
	return OtherProgram
}

// unitName returns the same name for a program on every OS, from its tag in a log.
func unitName(tag string) string {
	name := strings.ToLower(tag[strings.LastIndexByte(tag, '/')+1:])
	if strings.HasPrefix(name, "(") {
		return "systemd" // This is systemd's child process, such as "(kubelet)", before it runs the program.
	}
	name = strings.TrimPrefix(name, "snap.")
	name = strings.TrimSuffix(name, ".service")
	name = strings.TrimSuffix(name, ".exe")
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

// zapUnit returns the unit that wrote a line of the zap logger, from the source file in the line's "caller".
func zapUnit(caller string) string {
	switch {
	case lex.HasPrefix(caller, "init/", "cli/", "nodeadm", "configprovider/", "kubelet/", "containerd/",
		"daemon/", "system/", "config/"):
		return "nodeadm"
	case lex.HasPrefix(caller, "ipamd/", "awsutils/", "aws-k8s-agent/", "routed-eni-cni-plugin/", "entrypoint",
		"datastore/", "networkutils/", "k8sapi/", "eniconfig/", "awssession/", "rpc/"):
		return "aws-node"
	}
	return ""
}

// karpenterLine matches a line of Karpenter, such as "INFO controller.provisioner " or `"logger":"controller"`.
var karpenterLine = lex.AnyOf(
	`^(?:DEBUG|INFO|WARN|ERROR)\s+controller(?:\.\S+)?\s`,
	`"logger\\?": ?\\?"controller[.\\"]`,
)

// isControlPlaneLine reports whether Karpenter or the cluster's authenticator wrote the line.
// Those lines are about nodes, but they are no part of a node's log. Package toollog reads them.
func isControlPlaneLine(r record) bool {
	if strings.HasPrefix(r.message, `time="`) {
		return lex.Contains(r.message,
			"path=/authenticate", `msg="access granted"`, `msg="access denied"`, `msg="STS response"`)
	}
	head := lineStart(r.message)
	return strings.Contains(head, "controller") && karpenterLine.MatchString(head)
}

// logrusUnit returns the unit that wrote a line in the format of the logrus logger.
func logrusUnit(text string) string {
	if lex.Contains(text, "IPAM", "CNI plugin binar", "CNI binaries", "CNI init container", "Copying config file") {
		return "aws-node"
	}
	return "containerd"
}
