package analyzers

import (
	"cmp"
	"fmt"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

// This file says what to collect next from a node, if its evidence shows no cause.

const giveToAnalyze = "Run this on the node, and pass its output to eksjoin-doctor analyze."

// nextStep is the one thing to do next about a node whose evidence shows no cause. It says how far the node
// is seen to have got, and gives the command that shows more. It never asks for a log that was given.
func nextStep(p *pass) Suspect {
	journal := p.logs
	// A setback is a line that puts the node's health in doubt, with no sign of a recovery after it.
	setback := journal.Setback()
	kubeletLog := unitLogCommand(p.os, "kubelet")
	switch {
	case journal.Empty() && p.bootPlan != nil && p.bootPlan.WhyUnfinished != "":
		step := collectLogs(p.os, stageUserData, unreplayed(p)[0]+" The rest was not checked.")
		step.Next = "Launch one node. " + step.Next
		return step
	case journal.Empty() && p.bootPlan != nil:
		return collectLogs(p.os, stageBoot, "The user data shows no cause, and there is no log of a node.")
	case setback != nil && setback.Cut:
		return Suspect{
			Stage:   stageReady.String(),
			Why:     fmt.Sprintf("An error of kubelet is cut off (%s, line %d).", setback.Source, setback.Line),
			Next:    "Print the log with whole lines, and pass it to eksjoin-doctor analyze.",
			Command: kubeletLog,
		}
	case journal.Reached(logs.NodeReady) && setback != nil:
		why := fmt.Sprintf("The node was Ready, and nothing shows that it still is after line %d of %s.",
			setback.Line, setback.Source)
		return askCluster(stageReady, why)
	case journal.Reached(logs.NodeReady):
		return askCluster(stageReady, "The node was Ready, and nothing shows that it still is.")
	case journal.Reached(logs.Registered):
		return askCluster(stageReady,
			"kubelet's log shows that the node registered. It does not show that the node turned Ready.")
	case journal.HasLinesOf(logs.Kubelet) && journal.Reached(logs.KubeletStarted):
		return askCluster(stageRegister, "kubelet's log shows that it started, but ends before the node registers.")
	case journal.HasLinesOf(logs.Kubelet):
		return askCluster(stageRegister,
			"These lines of kubelet's log do not show its start, or whether the node registered.")
	case journal.HasLinesOf(logs.Plugin):
		return askCluster(stageReady,
			"The network plugin runs, so the node has registered. Its log does not show that the node is Ready.")
	case journal.Reached(logs.Bootstrapped):
		return Suspect{
			Stage:   stageRegister.String(),
			Why:     "The bootstrap finished. There is no log of kubelet, which runs next.",
			Next:    giveToAnalyze,
			Command: kubeletLog,
		}
	case journal.HasLinesOf(logs.Nodeadm):
		return Suspect{
			Stage:   stageBootstrap.String(),
			Why:     "nodeadm's log ends before it finishes or fails.",
			Next:    giveToAnalyze,
			Command: "systemctl status nodeadm-config nodeadm-run kubelet --no-pager --full",
		}
	case journal.Reached(logs.UserDataFinished):
		return collectLogs(p.os, stageBootstrap,
			"The user data ran to its end. The logs do not show a bootstrap, or kubelet.")
	case journal.Reached(logs.Booted):
		return collectLogs(p.os, stageUserData, "The instance booted, but the logs end before its bootstrap finishes.")
	}
	return collectLogs(p.os, stageBoot, "These lines do not show a failure to join, or how far the node got.")
}

// askCluster is the step of looking the node up in the cluster.
func askCluster(s stage, why string) Suspect {
	return Suspect{
		Stage:   s.String(),
		Why:     why,
		Next:    "Check whether the cluster has this node, and whether it is Ready.",
		Command: "kubectl get nodes --output wide",
	}
}

// collectLogs is the step of fetching all of a node's logs.
func collectLogs(os evidence.OS, s stage, why string) Suspect {
	step := Suspect{Stage: s.String(), Why: why}
	switch os {
	case evidence.Bottlerocket:
		step.Next = "Run this in the node's admin container, and pass the archive that it makes to eksjoin-doctor " +
			"analyze."
		step.Command = unitLogCommand(os, "")
	case evidence.Windows:
		step.Next = "Save the node script, run it on the node, and pass its output to eksjoin-doctor analyze."
		step.Command = "eksjoin-doctor script --os windows > collect.ps1"
	default:
		step.Next = "Save the node script, run it on the node as root, and pass its output to eksjoin-doctor analyze."
		step.Command = "eksjoin-doctor script --os linux > collect.sh"
	}
	return step
}

// statusSteps says what to do next about files. If they hold only a node's status, such as the output of
// kubectl get nodes, the step depends on that status.
func statusSteps(p *pass) []Suspect {
	if p.isNextLaunch() || !p.instance.Node.Known || !p.logs.Empty() {
		return offlineSteps(p)
	}
	node := p.node()
	switch {
	case node == nil:
		return []Suspect{askAccount(p, stageRegister, p.instance.ID+" has no Node, and its status does not say why.")}
	case node.Ready.Message != "":
		return []Suspect{{
			Stage:   stageReady.String(),
			Why:     "The Node's status does not show the cause, but kubelet's log may.",
			Next:    giveToAnalyze,
			Command: unitLogCommand(p.os, "kubelet"),
		}}
	}
	return []Suspect{{
		Stage:   stageReady.String(),
		Why:     "Nothing shows that " + cmp.Or(node.Name, "the node") + " is Ready, or why it is not.",
		Next:    "Run this, and pass its output to eksjoin-doctor analyze.",
		Command: shellCommand("kubectl", "describe", "node", cmp.Or(node.Name, "NAME")),
	}}
}
