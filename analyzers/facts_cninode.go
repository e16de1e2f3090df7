package analyzers

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

// This file reads, from a Node and its pods, that the network plugin does not work.

// reportNoPlugin reports a Node that says it has no network plugin, with the most exact reason that is known.
func reportNoPlugin(p *pass, node *evidence.Node) {
	cited := citeField("Node "+node.Name, "Ready="+node.Ready.Status, node.Ready.Message).inFile(node.Ready.From)
	f := fault{
		confidence: confirmed,
		effect:     blocksReady,
		summary:    "The node registered, but has no network plugin, so it stays NotReady.",
		evidence:   []Evidence{cited},
	}
	if p.isFromFiles() && isRecent(p.snapshot, node.Ready, time.Minute) {
		f.confidence = possible
		f.detail = "the evidence does not show that this lasts"
	}
	for _, addon := range []string{"vpc-cni", "kube-proxy"} {
		for _, issue := range p.cluster.Addons[addon].Issues {
			f.evidence = append(f.evidence, citeField("add-on "+addon, issue.Code, issue.Message))
		}
	}
	for _, pod := range node.Pods.Value {
		if !pod.Ready {
			f.evidence = append(f.evidence, citePod(pod))
			f.commands = append(f.commands, podLogCommand(pod))
			f.fix = "Read the log of the pod that is not ready."
		}
	}
	reasons := append(accountReasons(p), refusalReasons(p)...)
	logged := pluginsOwnFault(p)
	switch {
	case len(reasons) > 0:
		f.describePluginReasons(reasons)
	case logged != nil:
		f.summary = logged.summary
		f.fix = logged.fix
		f.commands = nil
	default:
		f.fix = cmp.Or(whereToFindPlugin(p, node), f.fix)
	}
	if logged != nil {
		f.evidence = append(f.evidence, logged.evidence[0])
	}
	p.report(f)
}

// whereToFindPlugin is the fix if the network plugin has no pod in kube-system on the node. It is empty otherwise.
func whereToFindPlugin(p *pass, node *evidence.Node) string {
	daemonSets, daemonSetsWereRead := p.cluster.Kubernetes.DaemonSets.Get()
	hasNoPods := node.Pods.Known && len(node.Pods.Value) == 0
	switch {
	case !runsSystemPods(p):
		return "Read the node's own logs: its network plugin is part of the AMI, and runs in no pod."
	case daemonSetsWereRead && !slices.ContainsFunc(daemonSets, networkPlugin.MatchString):
		return "Check the pod of the cluster's network plugin on this node. kube-system has none, " +
			"so look in other namespaces, such as calico-system."
	case hasNoPods && slices.Contains(daemonSets, vpcCNI):
		return "Check the tolerations and node affinity of the aws-node DaemonSet: it has no pod on this node."
	}
	return ""
}

func podLogCommand(pod evidence.Pod) string {
	return shellCommand("kubectl", "logs", "--namespace", "kube-system", pod.Name, "--all-containers")
}

func citePod(pod evidence.Pod) Evidence {
	message := cmp.Or(pod.Message, pod.Warning, strconv.Itoa(pod.Restarts)+" restarts")
	return citeField("pod kube-system/"+pod.Name, cmp.Or(pod.Reason, "not ready"), message).inFile(pod.From)
}

// restartsOfALoop is more restarts than a pod needs while it waits for kube-proxy on a new node.
const restartsOfALoop = 3

// checkNetworkPods reports a network pod that keeps failing, unless the Node gives another reason for not being Ready.
func checkNetworkPods(p *pass, node *evidence.Node) {
	if !node.IsReady() && node.Ready.Message != "" {
		return
	}
	for _, pod := range node.Pods.Value {
		keepsFailing := pod.Reason == "CrashLoopBackOff" || pod.Restarts >= restartsOfALoop
		if pod.Ready || !keepsFailing {
			continue
		}
		f := fault{
			confidence: confirmed,
			effect:     blocksReady,
			fallback:   yieldsToRelated,
			evidence:   []Evidence{citePod(pod)},
			summary:    pod.DaemonSet + " keeps failing on the node, so the network does not work in its pods.",
			fix:        "Pass the log of the pod that is not ready to eksjoin-doctor analyze.",
			commands:   []string{podLogCommand(pod)},
		}
		if node.IsReady() {
			f.effect = degrades
		}
		p.report(f)
		return
	}
}

// pluginsOwnFault returns the fault in which the network plugin's own log says why it fails, or nil.
func pluginsOwnFault(p *pass) *fault {
	for _, f := range p.faults {
		// ipamdLogFix only asks for another log, so a fault with that fix knows no reason.
		if f.run != nil && f.run.Role == logs.RolePlugin && f.run.LastError != nil && f.fix != ipamdLogFix {
			return f
		}
	}
	return nil
}
