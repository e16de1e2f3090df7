package analyzers

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/netpath"
)

// This file works out which AWS services a node must reach. That depends on its OS, its bootstrap and
// the system pods that run on it.

const (
	vpcCNI           = "aws-node"
	podIdentityAgent = "eks-pod-identity-agent"
)

// needsDestination says what happens to the node if it cannot reach a destination, and whether it needs that at
// all. A destination is the API server, or an AWS service by the name of its VPC endpoint.
func needsDestination(p *pass, destination string) (effect, bool) {
	switch destination {
	case "eks":
		return blocksJoin, p.bootPlan != nil && p.bootPlan.DescribesCluster
	case netpath.APIServerIPv6:
		return blocksReady, mayRunVPCCNI(p)
	case "sts":
		// The node's own tokens are signed on the node, with no call.
		return blocksReady, cniRoleSource(p) == evidence.WebIdentity
	case "eks-auth":
		return blocksReady, cniRoleSource(p) == evidence.PodIdentity
	case "ec2":
		// A node asks EC2 for its name, unless it goes by its instance ID.
		if isNamedByInstanceID(p) {
			return blocksReady, mayRunVPCCNI(p)
		}
	case "ecr.api", "ecr.dkr", "s3":
		return blocksReady, needsECR(p)
	}
	return blocksJoin, true // the API server, and EC2 for most nodes
}

// runsSystemPods says whether the network plugin and kube-proxy run as pods. On Windows and in Auto Mode
// they are part of the AMI.
func runsSystemPods(p *pass) bool {
	return p.os != evidence.Windows && p.group.Kind != evidence.AutoMode
}

// mayRunVPCCNI says whether aws-node runs on the node. If the DaemonSets were not read, it assumes EKS's defaults.
func mayRunVPCCNI(p *pass) bool {
	if !p.cluster.Kubernetes.DaemonSets.Known {
		return runsSystemPods(p)
	}
	return runsDaemonSet(p, vpcCNI)
}

// cniRoleSource says how aws-node gets a role of its own. It is empty if it has none, or does not run on the node.
func cniRoleSource(p *pass) evidence.RoleSource {
	if !mayRunVPCCNI(p) {
		return ""
	}
	return p.cluster.Kubernetes.CNIRoleSource
}

// needsECR says whether an image without which the node is not Ready comes from ECR, as it does by default.
func needsECR(p *pass) bool {
	if !runsSystemPods(p) {
		return false
	}
	kubernetes := &p.cluster.Kubernetes
	if !kubernetes.DaemonSets.Known || pullsSandboxFromECR(p) {
		return true
	}
	return slices.ContainsFunc(kubernetes.DaemonSets.Value, func(name string) bool {
		servesCNI := name == podIdentityAgent && kubernetes.CNIRoleSource == evidence.PodIdentity
		isNeeded := name == "kube-proxy" || servesCNI || networkPlugin.MatchString(name)
		spec, read := kubernetes.DaemonSetSpecs[name]
		return isNeeded && (spec.PullsFromECR || !read) && runsDaemonSet(p, name)
	})
}

// ownRuntimeConfig matches the flag by which bootstrap.sh takes containerd's file, and so its sandbox image.
var ownRuntimeConfig = regexp.MustCompile(`(?m)^[^#\n]*--containerd-config-file`)

// pullsSandboxFromECR says whether the node is known to pull the sandbox (pause) image from ECR. A custom
// AMI may hold the image or use another, so for that it is false.
func pullsSandboxFromECR(p *pass) bool {
	release := p.launch.release
	isRecent := release == "" || release >= firstWithCachedSandbox
	shipsIt := p.os == evidence.Bottlerocket || (p.os == evidence.AL2023 && isRecent)
	isVendors := p.launch.image.EKSOptimized.Value || p.group.Kind == evidence.Managed
	if shipsIt || !isVendors {
		return false
	}
	if p.userData == nil {
		return true
	}
	return !otherSandbox.MatchString(p.userData.Text) && !ownRuntimeConfig.MatchString(p.userData.Text)
}

// runsDaemonSet says whether kube-system has the DaemonSet, and its selector and affinity fit the node.
func runsDaemonSet(p *pass, name string) bool {
	kubernetes := &p.cluster.Kubernetes
	if !runsSystemPods(p) || !slices.Contains(kubernetes.DaemonSets.Value, name) {
		return false
	}
	// The node must fit all rules of any one placement.
	placements := kubernetes.DaemonSetSpecs[name].Placements
	excludesNode := func(rule evidence.LabelRule) bool { return !mayMeet(p, rule) }
	for _, placement := range placements {
		if !slices.ContainsFunc(placement.Rules, excludesNode) {
			return true
		}
	}
	return len(placements) == 0
}

// platformLabel matches the keys that kubelet, EKS and Karpenter set with no word from the user.
var platformLabel = regexp.MustCompile(`(?:^|\.)(?:kubernetes\.io|k8s\.io|k8s\.aws|amazonaws\.com|karpenter\.sh)/`)

// mayMeet says whether the node's labels fit one rule of a node selector. If the label is not known, they may.
func mayMeet(p *pass, rule evidence.LabelRule) bool {
	value, has, known := labelOf(p, rule.Key)
	if !known {
		return true
	}
	switch rule.Operator {
	case evidence.LabelIn:
		return has && slices.Contains(rule.Values, value)
	case evidence.LabelNotIn:
		return !has || !slices.Contains(rule.Values, value)
	case evidence.LabelAbsent:
		return !has
	}
	return has // the rule asks only that the label exists
}

// labelOf finds the value of one of the node's labels. It asks the Node, then the group and the user data,
// and then a Node that was launched in the same way.
func labelOf(p *pass, key string) (value string, isSet, isKnown bool) {
	if node := p.node(); node != nil {
		value, isSet = node.Labels[key]
		return value, isSet, true
	}
	if value, isSet := p.group.Labels[key]; isSet {
		return value, true, true
	}
	if p.bootPlan != nil {
		for _, bootstrap := range p.bootPlan.Bootstraps {
			for _, label := range slices.Backward(bootstrap.Labels) {
				if value, isSet := strings.CutPrefix(label.String(), key+"="); isSet {
					_, isKnown := label.Get()
					return value, true, isKnown
				}
			}
		}
	}
	for _, peer := range p.healthyPeers {
		if peer.node() != nil {
			return labelOf(peer, key)
		}
	}
	if key == "kubernetes.io/os" {
		return "linux", true, true
	}
	// Nobody set a label of the user's own, so the node does not have it. A platform's label may still come.
	return "", false, !platformLabel.MatchString(key)
}
