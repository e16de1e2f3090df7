package analyzers

import (
	"cmp"
	"regexp"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "image-pull-failed",
	stage: stageReady,
	title: "The sandbox image or a system image cannot be pulled",
	explain: "No pod starts without the sandbox image, and the node is not Ready without aws-node and kube-proxy. " +
		"They come from the region's ECR registry. AL2023 ships its sandbox image as localhost/kubernetes/pause, " +
		"which cannot be pulled again once it is pruned or hidden under a new volume.",
	fix: "Check that the node role is allowed to pull from ECR, and that the node reaches ecr.api, " +
		"ecr.dkr and s3.",
	links:         []string{userGuide("add-ons-images"), userGuide("create-node-role")},
	symptoms:      []string{"cni-not-ready", "userdata-aborted", "bootstrap-failed", "kubelet-start-failed"},
	check:         checkImagePulls,
	checkUserData: reviewSandboxImage,
	signatures: []signature{
		{
			loggedBy: logs.Kubelet | logs.Runtime,
			contains: ` image "localhost/`,
			// From 2.3, containerd does not say that the image is the sandbox's.
			match:     regexp.MustCompile(`sandbox image "localhost/|failed to pull image "localhost/kubernetes/pause`),
			clearedBy: logs.PodStarted,
			example: `failed to get sandbox image "localhost/kubernetes/pause": ` +
				`failed to pull image "localhost/kubernetes/pause"`,
			checkedIn: fromSandboxes.withVersions("1.6.6, 1.7.27, 2.0.5, 2.2.0"),
			fault: fault{
				effect:   degrades,
				recovery: needsReplacing,
				summary:  "The sandbox image that the AMI ships is gone from containerd's store, so no pod can start.",
				fix: "Copy /var/lib/containerd to a new volume before you mount over it, " +
					"and do not prune images. Or import /etc/eks/pause.tar again.",
			},
		},
		{
			loggedBy:  logs.Kubelet | logs.Runtime,
			contains:  `image "amazonaws.com/eks/pause-windows`,
			match:     regexp.MustCompile(`[Ff]ailed (?:to get sandbox|to pull|pulling) image`),
			clearedBy: logs.PodStarted,
			example:   `failed to get sandbox image "amazonaws.com/eks/pause-windows:latest": failed to pull image`,
			checkedIn: fromSandboxes.withVersions("1.6.6, 1.7.27, 2.0.5, 2.2.0"),
			fault: fault{
				effect:   degrades,
				recovery: needsReplacing,
				summary: "The sandbox image that the Windows AMI ships is gone, and no registry has it, " +
					"so no pod can start.",
				fix: "Replace the node. Give the volume more space and do not prune images, " +
					"so that the image is not removed again.",
			},
		},
		{
			loggedBy:      logs.Kubelet | logs.Runtime,
			contains:      "sandbox image",
			match:         regexp.MustCompile(`failed (?:to get|pulling) (?:sandbox )?image "([^"]+)"`),
			retried:       true,
			evenWhenReady: true,
			clearedBy:     logs.NodeReady | logs.PodStarted,
			example: `failed to get sandbox image "registry.example.com/eks/pause:3.5": ` +
				`failed to pull image "registry.example.com/eks/pause:3.5"`,
			checkedIn: fromSandboxes.withVersions("1.6.6, 1.7.27, 2.0.5, 2.2.0"),
			fault: fault{
				effect:     blocksReady,
				summary:    "The node cannot pull the sandbox image ${1}, so no pod can start.",
				fixByCause: true,
			},
		},
		{
			loggedBy: logs.Kubelet | logs.Runtime,
			contains: "/pause",
			match: regexp.MustCompile(`(?:[Ff]ailed pulling|[Ff]ailed to pull|PullImage)[^"]*` +
				`"(\S*/pause[^"\s]*)".*(?:[Ee]rror|failed)`),
			retried:       true,
			evenWhenReady: true,
			clearedBy:     logs.NodeReady | logs.PodStarted,
			example:       `failed pulling image "registry.example.com/eks/pause:3.5": Error response from daemon`,
			checkedIn:     fromDockershim,
			fault: fault{
				effect:     blocksReady,
				summary:    "The node cannot pull the sandbox image ${1}, so no pod can start.",
				fixByCause: true,
			},
		},
		{
			loggedBy: logs.Kubelet | logs.Runtime,
			contains: "pull",
			match: regexp.MustCompile(`(?:failed to pull|Failed to pull|Back-off pulling)[^"]*"\S*?/` +
				`(amazon-k8s-cni|eks/kube-proxy|amazon/aws-network-policy-agent)`),
			retried:   true,
			example:   `Back-off pulling image "registry.example.com/amazon-k8s-cni:v1.19.0"`,
			checkedIn: fromImageManager,
			fault: fault{
				effect:     blocksReady,
				summary:    "The node cannot pull ${1}, so it stays NotReady.",
				fixByCause: true,
			},
		},
		{
			loggedBy:      logs.Kubelet | logs.Runtime,
			peers:         errkind.Registry,
			contains:      "pause",
			match:         regexp.MustCompile(`/v2/\S*pause`),
			retried:       true,
			evenWhenReady: true,
			clearedBy:     logs.NodeReady | logs.PodStarted,
			example: `failed to do request: Head "https://registry.example.com/v2/pause/manifests/3.5": ` +
				`dial tcp 10.0.0.9:443: i/o timeout`,
			checkedIn: fromRegistryClient,
			fault: fault{
				effect:     blocksReady,
				summary:    "The node cannot pull the sandbox image from ${host}, so no pod can start: ${error}.",
				fixByCause: true,
			},
		},
	},
})

var sandboxUnit = unitCheck{
	role:        logs.RoleSandbox,
	services:    []string{"sandbox-image"},
	consequence: "the node has no sandbox image and kubelet does not start",
	recovery:    needsReplacing,
}

// checkImagePulls reports a failed pull of the sandbox image, and a system pod that cannot pull its image.
func checkImagePulls(p *pass) {
	node := p.node()
	if node == nil || !p.logs.Empty() {
		sandboxUnit.run(p)
	}
	if node == nil {
		return
	}
	for _, pod := range node.Pods.Value {
		if pod.Reason != "ImagePullBackOff" && pod.Reason != "ErrImagePull" && pod.Reason != "InvalidImageName" {
			continue
		}
		message := cmp.Or(pod.Warning, pod.Message)
		cause := errkind.Of(message)
		f := fault{
			confidence: confirmed,
			effect:     blocksReady,
			summary:    "The node cannot pull its system images, so it stays NotReady.",
			evidence:   []Evidence{citeField("pod kube-system/"+pod.Name, pod.Reason, message).inFile(pod.From)},
			fix:        fixForError(cause),
		}
		// A pod's message is kubelet's, and reads like a line of its log.
		refineFixForLine(p, &f, &logs.Entry{Speaker: logs.Kubelet, Message: message, Cause: cause})
		p.report(f)
		return
	}
}
