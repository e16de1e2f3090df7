package analyzers

import (
	"cmp"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

var (
	// noNetworkPlugin matches the message of a Node that is not Ready because it has no network plugin.
	noNetworkPlugin = regexp.MustCompile(`NetworkPluginNotReady|cni plugin not initialized|cni config uninitialized`)
	// networkPlugin matches the name of a network plugin's DaemonSet.
	networkPlugin = regexp.MustCompile(`aws-node|cilium|calico|weave|flannel|antrea|cni`)
)

var _ = register(rule{
	id:    "cni-not-ready",
	stage: stageReady,
	title: "The node registers, and its network plugin does not start or cannot set up pods",
	explain: "A node is NotReady until a CNI pod writes its configuration, which normally takes under a minute. " +
		"aws-node needs its image, kube-proxy, the EC2 API and AmazonEKS_CNI_Policy. A cluster can be created with " +
		"no network add-on at all. With custom networking, aws-node needs an ENIConfig for the node's zone, " +
		"and with IRSA the cluster's OIDC provider in IAM.",
	fix: "Check that the cluster has a network add-on, and read the log of its pod on the node: " +
		"kubectl logs --namespace kube-system --selector k8s-app=aws-node.",
	links: []string{userGuide("managing-vpc-cni")},
	check: checkCNI,
	signatures: []signature{
		{
			loggedBy:  logs.Plugin,
			kinds:     errkind.NoConnection,
			peers:     errkind.APIServer,
			retried:   true,
			clearedBy: logs.PluginStarted,
			example: `Unable to reach API Server, Get "https://172.20.0.1:443/version": dial tcp 172.20.0.1:443: ` +
				`i/o timeout`,
			checkedIn: fromCNIAPIClient,
			fault: fault{
				effect:  blocksReady,
				summary: "aws-node cannot reach the API server at ${host}, so the node stays NotReady.",
				fix: "Check that kube-proxy runs on the node, because that address works only through it. To see " +
					"its pods, run: kubectl get pods --namespace kube-system --selector k8s-app=kube-proxy " +
					"--output wide.",
			},
		},
		{
			loggedBy:  logs.Plugin,
			contains:  "retrieving eniconfig",
			match:     regexp.MustCompile(`ENIConfig\S* "([^"]+)" not found`),
			clearedBy: logs.PluginStarted,
			example:   `error while retrieving eniconfig: ENIConfig.crd.k8s.amazonaws.com "us-west-2b" not found`,
			checkedIn: fromENIConfig,
			fault: fault{
				effect: blocksReady,
				summary: "aws-node uses custom networking and finds no ENIConfig named ${1}, " +
					"so the node stays NotReady.",
				fix: "Create an ENIConfig named ${1}, with a subnet of the node's zone for the pods.",
			},
		},
		{
			loggedBy:  logs.Plugin,
			contains:  "Retrying waiting for IPAM",
			retried:   true,
			clearedBy: logs.PluginStarted,
			example:   "Retrying waiting for IPAM-D",
			checkedIn: fromCNIEntryPoint,
			fault: fault{
				fallback: yieldsToRelated,
				effect:   blocksReady,
				summary:  "aws-node keeps waiting for ipamd to start, so the node stays NotReady.",
				fix:      ipamdLogFix,
			},
		},
		{
			loggedBy:  logs.Kubelet,
			contains:  "network not ready",
			match:     regexp.MustCompile(`[Rr]untime network not ready`),
			retried:   true,
			clearedBy: logs.NodeReady,
			when:      waitsForUnknownReason,
			example:   `"Container runtime network not ready" networkReady="NetworkReady=false"`,
			checkedIn: fromKubelet,
			fault: fault{
				effect:  blocksReady,
				summary: "The node still has no network plugin, so it stays NotReady.",
			},
		},
		{
			loggedBy:      logs.Kubelet | logs.Runtime,
			contains:      "failed in Win32",
			match:         regexp.MustCompile(`(h[nc][sn]\w+ failed in Win32: [^"]*[^".])`),
			unless:        regexp.MustCompile(`[Dd]elete|destroy network|teardown`),
			retried:       true,
			evenWhenReady: true,
			clearedBy:     logs.PodStarted | logs.NodeReady,
			example:       "HNSEndpoint: hnsCall failed in Win32: The object already exists. (0x1392)",
			checkedIn:     closedHNS.seenIn("kubernetes/kubernetes#74766"),
			fault: fault{
				effect:  blocksReady,
				summary: "Windows' Host Network Service cannot set up any pod on the node: ${1}.",
				fix: "Replace the node. If new nodes fail too, check that the pods' addresses are inside the " +
					"node's subnet, and use a newer AMI.",
			},
		},
		{
			loggedBy: logs.Kubelet | logs.Runtime,
			contains: "sandbox",
			match: regexp.MustCompile(`failed to setup network for sandbox|` +
				`networkPlugin cni failed to set up pod`),
			unless:        regexp.MustCompile(`vpc\.amazonaws\.com`),
			retried:       true,
			evenWhenReady: true,
			clearedBy:     logs.PodStarted | logs.NodeReady,
			example: `failed to setup network for sandbox "a": plugin type="aws-cni" name="aws-cni" failed ` +
				"(add): add cmd: failed to assign an IP address to container",
			checkedIn: fromSandboxes,
			fault: fault{
				effect:  blocksReady,
				summary: "The network plugin cannot set up any pod on the node: ${reason}.",
				fix:     ipamdLogFix,
			},
		},
		{
			loggedBy:      logs.Plugin | logs.Kubelet | logs.Runtime,
			contains:      "failed to assign an IP address",
			retried:       true,
			evenWhenReady: true,
			clearedBy:     logs.PodStarted | logs.NodeReady,
			example:       "add cmd: failed to assign an IP address to container",
			checkedIn:     fromCNIPlugin,
			fault: fault{
				effect:  blocksReady,
				summary: "The network plugin has no address to give to pods on the node.",
				fix:     ipamdLogFix,
			},
		},
		{
			loggedBy:  logs.Kubelet,
			contains:  "cni config",
			match:     regexp.MustCompile(`(?i)no networks found|no valid networks found`),
			retried:   true,
			clearedBy: logs.NodeReady,
			when:      waitsForUnknownReason,
			example:   `"Unable to update cni config" err="no networks found in /etc/cni/net.d"`,
			checkedIn: fromDockershim,
			fault: fault{
				effect:  blocksReady,
				summary: "The node still has no network plugin, so it stays NotReady.",
			},
		},
	},
})

// mayHaveRegistered is false if the node is stuck before registration, so that no plugin could have started.
func mayHaveRegistered(p *pass) bool {
	if node, listed := p.instance.Node.Get(); listed && !p.instance.Gone() {
		return node != nil
	}
	tried := p.logs.Find(logs.Kubelet, "register node") != nil || p.logs.Find(logs.Kubelet, `" not found`) != nil
	return p.logs.Reached(logs.Registered) || !tried
}

// waitsForUnknownReason says whether kubelet's complaint about the network is all that there is. If the plugin's
// own log says why it fails, that is reported instead.
func waitsForUnknownReason(p *pass) bool { return mayHaveRegistered(p) && pluginsOwnFault(p) == nil }

const ipamdLogFix = "Pass /var/log/aws-routed-eni/ipamd.log from the node to eksjoin-doctor analyze. " +
	"ipamd logs the reason there."

var pluginUnit = unitCheck{
	role:        logs.RolePlugin,
	effect:      blocksReady,
	consequence: "the node has no network plugin and stays NotReady",
	fix: func(run *logs.Run) string {
		if strings.Contains(run.LastError.Message, "for IPAM daemon") {
			return ipamdLogFix
		}
		return cmp.Or(fixForError(run.LastError.Cause),
			"Undo the last change to aws-node's version or settings. If there was none, "+
				"check its role's AmazonEKS_CNI_Policy and that it can reach the EC2 API.")
	},
}

var proxyUnit = unitCheck{
	role:        logs.RoleProxy,
	effect:      degrades,
	consequence: "pods on the node cannot reach Services",
	fix: func(run *logs.Run) string {
		return cmp.Or(fixForError(run.LastError.Cause),
			"Start kube-proxy again. If it fails again, use another release: of the AMI on Windows, "+
				"and of the kube-proxy add-on on Linux.")
	},
}

// checkCNI looks for a failing network plugin: in a Terraform plan, in the node's logs, in the cluster's
// configuration, and in the Node's status.
func checkCNI(p *pass) {
	if p.cluster.TerraformPlan != nil {
		checkPlannedPlugin(p)
		return
	}
	if !p.logs.Empty() {
		pluginUnit.run(p)
		proxyUnit.run(p)
	}
	if p.isNextLaunch() {
		checkNextCNI(p)
	}
	switch node := p.node(); {
	case node == nil:
		if p.logs.Empty() && (p.isNextLaunch() || !p.instance.Node.Known) {
			p.skipWithout("the node's status")
		}
	case isWithinGrace(p):
		return
	case noNetworkPlugin.MatchString(node.Ready.Message):
		reportNoPlugin(p, node)
	default:
		checkNetworkPods(p, node)
	}
}

// checkNextCNI reports what the network plugin will be missing on the next node. Ready nodes make that only
// "possible". They do not refute it, because they may be older than the loss, or use another ENIConfig.
func checkNextCNI(p *pass) {
	reasons := missingPrerequisites(p)
	if len(reasons) == 0 {
		return
	}
	f := fault{effect: blocksReady, dependsOnAccount: true}
	if len(p.healthyPeers) > 0 {
		f.confidence = possible
	}
	f.describePluginReasons(reasons)
	p.report(f)
}

// pluginRunsInPod says whether a Ready node of the group proves that the cluster has a network plugin's DaemonSet.
func pluginRunsInPod(group *evidence.Group, _ *evidence.Instance) bool {
	return group.Kind != evidence.AutoMode
}
