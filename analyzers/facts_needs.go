package analyzers

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/netpath"
)

const (
	vpcCNI           = "aws-node"
	podIdentityAgent = "eks-pod-identity-agent"
)

// needs says whether the node needs a destination, and what it cannot do without it.
func (p *pass) needs(destination string) (effect, bool) {
	switch destination {
	case "eks":
		return blocksJoin, p.plan != nil && p.plan.DescribesCluster
	case netpath.APIServerIPv6:
		return blocksReady, mayRunVPCCNI(p)
	case "sts":
		// The node's own tokens are signed on the node, with no call.
		return blocksReady, cniRoleSource(p) == evidence.WebIdentity
	case "eks-auth":
		return blocksReady, cniRoleSource(p) == evidence.PodIdentity
	case "ec2":
		// A node asks EC2 for its name, unless it goes by its instance ID.
		if p.namedByID() {
			return blocksReady, mayRunVPCCNI(p)
		}
	case "ecr.api", "ecr.dkr", "s3":
		return blocksReady, needsECR(p)
	}
	return blocksJoin, true
}

// runsSystemPods is false where the AMI holds the network plugin and kube-proxy.
func runsSystemPods(p *pass) bool {
	return p.os != evidence.Windows && p.group.Kind != evidence.AutoMode
}

// mayRunVPCCNI takes a cluster whose DaemonSets were not read for one with EKS's defaults.
func mayRunVPCCNI(p *pass) bool {
	if !p.cluster.Kubernetes.DaemonSets.Known {
		return runsSystemPods(p)
	}
	return runsDaemonSet(p, vpcCNI)
}

// cniRoleSource is empty unless aws-node runs on the node with a role of its own.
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
	shown := &p.cluster.Kubernetes
	if !shown.DaemonSets.Known || pullsSandboxFromECR(p) {
		return true
	}
	return slices.ContainsFunc(shown.DaemonSets.Value, func(name string) bool {
		servesCNI := name == podIdentityAgent && shown.CNIRoleSource == evidence.PodIdentity
		isNeeded := name == "kube-proxy" || servesCNI || networkPlugin.MatchString(name)
		spec, read := shown.DaemonSetSpecs[name]
		return isNeeded && (spec.PullsFromECR || !read) && runsDaemonSet(p, name)
	})
}

// ownRuntimeConfig matches the flag by which bootstrap.sh takes containerd's file, and so its sandbox image.
var ownRuntimeConfig = regexp.MustCompile(`(?m)^[^#\n]*--containerd-config-file`)

// pullsSandboxFromECR is false for an AMI of the user's own, which may hold the image or name another.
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

// runsDaemonSet says whether kube-system has the DaemonSet, and its selector and affinity take in the node.
func runsDaemonSet(p *pass, name string) bool {
	shown := &p.cluster.Kubernetes
	if !runsSystemPods(p) || !slices.Contains(shown.DaemonSets.Value, name) {
		return false
	}
	placements := shown.DaemonSetSpecs[name].Placements
	return len(placements) == 0 || slices.ContainsFunc(placements, func(placement evidence.Placement) bool {
		return !slices.ContainsFunc(placement.Rules, func(rule evidence.LabelRule) bool { return !mayMeet(p, rule) })
	})
}

// platformLabel matches the keys that kubelet, EKS and Karpenter set with no word from the user.
var platformLabel = regexp.MustCompile(`(?:^|\.)(?:kubernetes\.io|k8s\.io|k8s\.aws|amazonaws\.com|karpenter\.sh)/`)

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
	return has
}

// labelOf asks the Node, else the configuration, else a Node that was launched in the same way.
func labelOf(p *pass, key string) (value string, has, known bool) {
	if node := p.node(); node != nil {
		value, has = node.Labels[key]
		return value, has, true
	}
	if value, has = p.group.Labels[key]; has {
		return value, true, true
	}
	if p.plan != nil {
		for _, node := range p.plan.Nodes {
			for _, label := range slices.Backward(node.Labels) {
				if value, has = strings.CutPrefix(label.String(), key+"="); has {
					_, known = label.Get()
					return value, true, known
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
	return "", false, !platformLabel.MatchString(key)
}
