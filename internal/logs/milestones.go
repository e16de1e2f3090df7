package logs

// This file lists the steps by which a node joins a cluster, and the lines of a log that show each step or its loss. A
// line counts only if the given speaker, which is a program such as kubelet, may have written it.

import (
	"iter"
	"strings"
)

// Milestone is a step on a node's way into the cluster that a log can show. Each is one bit, so one value can hold
// a set of them.
type Milestone uint16

// The milestones.
const (
	// Booted is any sign that the OS is up, and has begun to set the node up.
	Booted Milestone = 1 << iota
	// Bootstrapped means that bootstrap.sh, nodeadm or their like has configured kubelet.
	Bootstrapped
	KubeletStarted
	// Registered means that kubelet has created its Node in the cluster.
	Registered
	NodeReady
	UserDataFinished
	// RuntimeStarted is about containerd or Docker, and PluginStarted is about the VPC CNI.
	RuntimeStarted
	PluginStarted
	PodStarted
	// ProxySynced means that kube-proxy has read the cluster's endpoints.
	ProxySynced
	// Never is a milestone that no log shows. It is for an error that nothing later can clear.
	Never
)

// A node that has reached one step of the join has also passed the steps before it.
const (
	bootstrappedSteps = Booted | Bootstrapped
	startedSteps      = bootstrappedSteps | KubeletStarted
	registeredSteps   = startedSteps | Registered
	readySteps        = registeredSteps | NodeReady | RuntimeStarted | PluginStarted
)

// each yields the single milestones in a set of them.
func (m Milestone) each() iter.Seq[Milestone] {
	return func(yield func(Milestone) bool) {
		for bit := Booted; bit < Never; bit <<= 1 {
			if m&bit != 0 && !yield(bit) {
				return
			}
		}
	}
}

// keyLine describes a line that shows a milestone, or the loss of one. The line must contain both texts.
type keyLine struct {
	speaker               Speaker
	contains, andContains string
	// shows holds the milestones that the line shows. In setbackLines, it is the milestone that was lost.
	shows Milestone
}

func (k *keyLine) matches(entry *Entry) bool {
	return entry.Speaker.MayBe(k.speaker) &&
		strings.Contains(entry.Message, k.contains) &&
		strings.Contains(entry.Message, k.andContains)
}

const podStartedLine = "Observed pod startup duration"

// milestoneLines lists the lines that show a milestone. The comment above each group says where its words were
// checked.
var milestoneLines = []keyLine{
	// cloud-init 19.3 and 26.2: cmd/main.py and config/cc_final_message.py.
	{Script, "Cloud-init v. ", "modules:final", Booted},
	{Script, "Cloud-init v. ", " finished at ", Booted | UserDataFinished},

	// amazon-eks-ami: bootstrap.sh from v20230501, and nodeadm's cmd/nodeadm/init/init.go from v20241016.
	{Script, "[eks-bootstrap] ", "", Booted},
	{Script, "[eks-bootstrap] INFO: complete!", "", bootstrappedSteps},
	{Nodeadm, "done!", "duration", bootstrappedSteps},

	// Public copies of Ubuntu's bootstrap.sh.
	{Script, "Starting k8s kubelet daemon", "", bootstrappedSteps},

	// Start-EKSBootstrap.ps1 is closed. Its output is in aws-ia/terraform-aws-eks-blueprints#193.
	{Script, "Unique Dns servers", "", bootstrappedSteps},

	// EC2Launch is closed. These are in the EC2 User Guide, and in a public copy of v1's Invoke-Userdata.ps1.
	{Script, "Userdata execution begins", "", Booted},
	{Script, "Userdata execution done", "", Booted | UserDataFinished},
	{Script, "User data format: ", "", Booted},
	{Script, "Windows is Ready", "", Booted},
	// The guide has "execution completed", and posted logs have "completed".
	{Script, "Stage: postReadyUserData ", "completed", Booted | UserDataFinished},

	// systemd 252, with its own units and those of bottlerocket-core-kit 3.1.1.
	{Systemd, "Reached target ", "Multi-User", Booted},
	{Systemd, "Finished Applies settings to create config files", "", bootstrappedSteps},
	// Bottlerocket prints this only after kubelet reports that it runs. The unit of Amazon Linux does not wait
	// for that, and has another description.
	{Systemd, "Started Kubelet.", "", startedSteps},

	// Kubernetes 1.23 to 1.37: cmd/kubelet/app/server.go and pkg/kubelet.
	{Kubelet, `"Started kubelet"`, "", startedSteps},
	{Kubelet, "Attempting to register node", "", startedSteps},
	{Kubelet, "Unable to register node", "", startedSteps},
	{Kubelet, "Successfully registered node", "", registeredSteps},
	{Kubelet, "was previously registered", "", registeredSteps},
	{Kubelet, `event="NodeReady"`, "", readySteps},
	{Kubelet, "Container runtime initialized", "", RuntimeStarted},
	// Kubernetes 1.26 to 1.37: pkg/kubelet.
	{Kubelet, "Fast updating node status", "", readySteps},
	{Kubelet, podStartedLine, "", PodStarted},
	// The kubelet binary of 1.17.
	{Kubelet, "] Started kubelet", "server.go", startedSteps},
	{Kubelet, "Recording NodeReady event", "", readySteps},
	// Kubernetes 1.23 to 1.37: client-go's tools/cache, as pkg/proxy/config calls it.
	{KubeProxy, "Caches are synced", "endpoint", ProxySynced},

	// amazon-vpc-cni-k8s 1.7.10 and 1.23.0: pkg/ipamd/rpc_handler.go and the entry point.
	{Plugin, "Serving RPC Handler", "", PluginStarted},
	{Plugin, "Received AddNetwork", "", PluginStarted},
	{Plugin, "Received DelNetwork", "", PluginStarted},
	{Plugin, "Successfully copied CNI plugin", "", PluginStarted},
	// amazon-vpc-cni-k8s 1.7.10 and 1.12.0: scripts/entrypoint.sh.
	{Plugin, "Foregrounding IPAM daemon", "", PluginStarted},
}

// setbackLines show that a node which was Ready may not be so now.
var setbackLines = []keyLine{
	// Kubernetes 1.23 to 1.37: cmd/kubelet/app/server.go and pkg/kubelet.
	{Kubelet, "Node became not ready", "", NodeReady},
	{Kubelet, `event="NodeNotReady"`, "", NodeReady},
	{Kubelet, "Container runtime network not ready", "", NodeReady},
	{Kubelet, "PLEG is not healthy", "", NodeReady},
	{Kubelet, "container runtime is down", "", NodeReady},
	{Kubelet, "Kubelet version", "", Registered},
	{Kubelet, "Started kubelet", "", Registered},
	{Kubelet, "to register node", "", Registered},
	// The kubelet binary of 1.17.
	{Kubelet, "Recording NodeNotReady event", "", NodeReady},

	// systemd 252, with its own units and the kubelet.service of amazon-eks-ami and of Bottlerocket.
	{Systemd, "Stopping", "Kubelet", Registered},
	{Systemd, "Stopped", "Kubelet", Registered},
	{Systemd, "Started", "Kubernetes Kubelet", Registered},
	{Systemd, "Reached target ", "Shutdown", Registered},
}
