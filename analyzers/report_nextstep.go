package analyzers

import (
	"fmt"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

const giveToAnalyze = "Run this on the node, and give analyze what it prints."

// nextStep says what one node's evidence shows, what it lacks, and the one command that gets that.
// It never asks for a log that was given.
func nextStep(p *pass) Suspect {
	journal := p.logs
	step := func(s stage, why, next, command string) Suspect {
		return Suspect{Stage: s.String(), Why: why, Next: next, Command: command}
	}
	askCluster := func(s stage, why string) Suspect {
		return step(s, why, "Ask the cluster whether it has this node, and whether that is Ready.", "kubectl get nodes --output wide")
	}
	switch setback := journal.Setback(); {
	case journal.Empty() && p.plan != nil && p.plan.Refused != "":
		next, command := howToGetLogs(p.os)
		return step(stageUserData, unreplayed(p)[0]+" The rest was not checked.", "Launch one node. "+next, command)
	case journal.Empty() && p.plan != nil:
		next, command := howToGetLogs(p.os)
		return step(stageBoot, "The user data shows no cause, and there is no log of a node.", next, command)
	case setback != nil && setback.Cut:
		why := fmt.Sprintf("An error of kubelet is cut off (%s, line %d).", setback.Source, setback.Line)
		return step(stageReady, why, "Print the whole lines, and give them to analyze.", unitLogCommand(p.os, "kubelet"))
	case journal.Reached(logs.NodeReady) && setback != nil:
		return askCluster(stageReady, fmt.Sprintf("The node was Ready, and nothing shows that it still is after line %d of %s.", setback.Line, setback.Source))
	case journal.Reached(logs.NodeReady):
		return askCluster(stageReady, "The node was Ready, and nothing shows that it still is.")
	case journal.Reached(logs.Registered):
		return askCluster(stageReady, "kubelet's log shows that the node registered. It does not show that the node turned Ready.")
	case journal.Heard(logs.Kubelet) && journal.Reached(logs.KubeletStarted):
		return askCluster(stageRegister, "kubelet's log shows that it started, and ends before the node registers.")
	case journal.Heard(logs.Kubelet):
		return askCluster(stageRegister, "These lines of kubelet's log show neither its start nor whether the node registered.")
	case journal.Heard(logs.Plugin):
		return askCluster(stageReady, "The network plugin runs, so the node has registered. Its log does not show that the node is Ready.")
	case journal.Reached(logs.Bootstrapped):
		return step(stageRegister, "The bootstrap finished. There is no log of kubelet, which runs next.", giveToAnalyze, unitLogCommand(p.os, "kubelet"))
	case journal.Heard(logs.Nodeadm):
		return step(stageBootstrap, "nodeadm's log ends before it finishes or fails.", giveToAnalyze,
			"systemctl status nodeadm-config nodeadm-run kubelet --no-pager --full")
	}
	next, command := howToGetLogs(p.os)
	switch {
	case journal.Reached(logs.UserDataFinished):
		return step(stageBootstrap, "The user data ran to its end. The logs show neither a bootstrap nor kubelet.", next, command)
	case journal.Reached(logs.Booted):
		return step(stageUserData, "The machine booted, and the logs end before its bootstrap does.", next, command)
	}
	return step(stageBoot, "These lines show neither a failure of the join nor how far the node got.", next, command)
}

func howToGetLogs(os evidence.OS) (next, command string) {
	switch os {
	case evidence.Bottlerocket:
		return "Run this in the node's admin container, and give analyze the archive that it makes.", unitLogCommand(os, "")
	case evidence.Windows:
		return "Save the node script, run it on the node, and give analyze what it prints.", "eksjoin-doctor script --os windows > collect.ps1"
	}
	return "Save the node script, run it on the node as root, and give analyze what it prints.", "eksjoin-doctor script --os linux > collect.sh"
}
