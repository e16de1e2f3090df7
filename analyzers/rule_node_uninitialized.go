package analyzers

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"eksjoin-doctor/internal/evidence"
)

var _ = register(rule{
	id:    "node-uninitialized",
	stage: stageReady,
	title: "The node is Ready, but has not finished its start-up",
	explain: "A start-up taint keeps pods off a new node until the agent that owns it runs there and removes it. If " +
		"that agent is not installed, or cannot start, the node stays Ready and empty. Karpenter also waits for the " +
		"resources that the instance type should have, such as GPUs, before it calls a NodeClaim initialized.",
	fix: "Install or repair the agent that removes the taint, or take the taint out of the group.",
	links: []string{
		"https://karpenter.sh/docs/concepts/nodepools/",
		"https://karpenter.sh/docs/concepts/nodeclaims/",
	},
	check: checkInitialized,
})

// agentPatience is how long an agent may take to start once its node is Ready.
const agentPatience = 5 * time.Minute

// taintFixes holds, by a taint's key, the fix where the agent that removes it is known.
var taintFixes = map[string]string{
	"ebs.csi.aws.com/agent-not-ready": driverFix("ebs"),
	"efs.csi.aws.com/agent-not-ready": driverFix("efs"),
	"node.cilium.io/agent-not-ready": "Check that Cilium's agent runs on the node, " +
		"and that its operator runs, which removes the taint.",
	"node.cloudprovider.kubernetes.io/uninitialized": "Check that the node's name is the instance's private DNS " +
		"name, and that the cluster role is allowed to call ec2:DescribeInstances. " +
		"EKS's cloud controller then removes the taint.",
	unregisteredTaint: "Check that Karpenter runs, and has a NodeClaim for the instance. " +
		"Take the taint out of any user data that Karpenter does not launch.",
}

func driverFix(service string) string {
	return "Install the add-on aws-" + service + "-csi-driver, or find out why its pod " + service +
		"-csi-node does not run on the node. If you do not use the driver, take the taint out of the group."
}

// checkInitialized reports a Ready node that still has a start-up taint, or that Karpenter still waits for.
func checkInitialized(p *pass) {
	node := p.node()
	if node == nil {
		p.skipWithout("the node's taints")
		return
	}
	now := p.snapshot.TakenAt
	isNew := isWithinGrace(p) || now.Sub(node.CreatedAt) < p.snapshot.Grace ||
		isRecent(p.snapshot, node.Ready, agentPatience)
	if !node.IsReady() || (isNew && !now.IsZero()) {
		return
	}
	f := fault{confidence: confirmed, effect: degrades}
	// now is zero for a user's file. It shows no later moment, at which the agent may have finished.
	if lasted, known := node.Ready.Lasted.Get(); now.IsZero() && (!known || lasted < agentPatience) {
		f.confidence = possible
		f.detail = "the evidence does not show that this lasts"
	}
	claim, waits := uninitializedClaim(p.group, p.instance.ID)
	var keys []string
	for _, taint := range node.Taints {
		if isStartupTaint(taint, p.group) || strings.Contains(claim.Message, `StartupTaint "`+taint+`"`) {
			key, _ := keyAndEffect(taint)
			keys = append(keys, key)
			f.evidence = append(f.evidence,
				citeField("Node "+node.Name, "taint", taint).inFile(node.TaintsFrom).highlighting(key))
		}
	}
	if waits {
		f.evidence = append(f.evidence, citeCondition(claim))
	}
	switch {
	case len(keys) > 0:
		f.summary = "The node is Ready, but nothing has removed the start-up taint " + joinWords(keys) +
			", so no pod is scheduled on it."
		f.fix = taintFixes[keys[0]]
	case !waits:
		return
	case claim.Reason == "ResourceNotRegistered":
		f.summary = "The node is Ready, but does not report a resource that its instance type has, " +
			"so pods that need it cannot run: " + strings.TrimSuffix(claim.Message, ".") + "."
		f.fix = "Install the device plugin for that resource, and let its DaemonSet tolerate the node's taints."
	default:
		f.summary = "The node is Ready, but Karpenter does not count it as initialized: " +
			strings.TrimSuffix(claim.Message, ".") + "."
		f.fix = "Check that Karpenter runs, and that the node's DaemonSet pods are ready."
	}
	f.outcome = "Ready, but not initialized"
	f.commands = []string{
		shellCommand("kubectl", "get", "pods", "--all-namespaces", "--field-selector",
			"spec.nodeName="+cmp.Or(node.Name, "NAME")),
	}
	p.report(f)
}

// keyAndEffect reads key=value:Effect.
func keyAndEffect(taint string) (key, effect string) {
	pair, effect, _ := strings.Cut(taint, ":")
	key, _, _ = strings.Cut(pair, "=")
	return key, effect
}

// isStartupTaint says whether a taint keeps pods off the node, and was meant to be removed.
func isStartupTaint(taint string, group *evidence.Group) bool {
	key, effect := keyAndEffect(taint)
	declared := slices.ContainsFunc(group.StartupTaints, func(other string) bool {
		otherKey, otherEffect := keyAndEffect(other)
		return otherKey == key && otherEffect == effect
	})
	return (declared && effect != "PreferNoSchedule") || evidence.IsStartupTaint(taint)
}

// uninitializedClaim returns the Initialized condition of the instance's NodeClaim, if that is not True.
func uninitializedClaim(group *evidence.Group, instance string) (evidence.Condition, bool) {
	for _, condition := range group.Conditions {
		isOwn := instance != "" && condition.Instance == instance
		if isOwn && condition.Type == "Initialized" && condition.Status != "True" {
			return condition, true
		}
	}
	return evidence.Condition{}, false
}
