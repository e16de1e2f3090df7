package analyzers

import (
	"strconv"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

// externalProviderMinor is the Kubernetes version, 1.26, from which EKS AMIs leave the cloud provider
// to the control plane.
const externalProviderMinor = 26

var _ = register(rule{
	id:    "cluster-tag-missing",
	stage: stageRegister,
	title: "The instance does not have the cluster's ownership tag",
	explain: "AWS's cloud provider finds a cluster's instances by the tag kubernetes.io/cluster/NAME. Where kubelet " +
		"runs the provider itself, it exits without the tag. EKS and Karpenter set it. On a self-managed group, " +
		"you must set it.",
	fix:      "Tag the instances kubernetes.io/cluster/NAME=owned, through the Auto Scaling group with propagation on.",
	links:    []string{userGuide("worker")},
	symptoms: []string{"kubelet-start-failed"},
	check:    checkClusterTag,
	signatures: []signature{
		{
			loggedBy:  logs.Kubelet,
			contains:  "AWS cloud failed to find ClusterID",
			clearedBy: logs.KubeletStarted,
			example: `failed to run Kubelet: could not init cloud provider "aws": AWS cloud failed to find ` +
				"ClusterID",
			checkedIn: fromKubeletBinary.withVersions("1.17, 1.21"),
			fault:     fault{summary: "kubelet exits, because the instance has no kubernetes.io/cluster/ tag."},
		},
	},
})

// checkClusterTag finds a self-managed group whose instances do not get the cluster's tag.
func checkClusterTag(p *pass) {
	tags, known := p.launch.tags.Get()
	if !known || p.cluster.Name == "" {
		p.skipWithout("the instance's tags")
		return
	}
	tag := "kubernetes.io/cluster/" + p.cluster.Name
	if _, tagged := tags[tag]; tagged || p.group.Kind != evidence.SelfManaged || tags["KubernetesCluster"] != "" {
		return
	}
	f := fault{
		summary:  "The instances do not have the tag " + tag + ", which the cloud provider needs to find them.",
		evidence: []Evidence{citeField(p.launch.source, tag, "not set")},
		fix:      "Tag the instances " + tag + "=owned.",
		recovery: recoversByItself,
	}
	if minor := minorOf(kubeletVersion(p)); minor == 0 || minor >= externalProviderMinor {
		f.confidence = possible
	}
	if p.group.ScalingGroup != "" {
		f.commands = []string{awsCommand(p, "autoscaling", "create-or-update-tags", "--tags",
			jsonTag(p.group.ScalingGroup, tag))}
		f.recovery = needsReplacing
	}
	p.report(f)
}

// jsonTag is the cluster's tag for an Auto Scaling group. It is JSON, because the CLI's shorthand would
// split a name at a comma.
func jsonTag(scalingGroup, key string) string {
	return `[{"ResourceId":` + strconv.Quote(scalingGroup) + `,"ResourceType":"auto-scaling-group","Key":` +
		strconv.Quote(key) + `,"Value":"owned","PropagateAtLaunch":true}]`
}
