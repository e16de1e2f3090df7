package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/lists"
)

// This file checks what is predicted for a group's next instance against its instances that work.
// Each of them has a pass, which is one run of the rules and holds the faults that they found.

// findHealthyPeers tells the pass of the next launch about the group's instances. Its healthy peers are
// those that joined with the same template version and AMI. They show that this launch can work.
func findHealthyPeers(next *pass, instances []*pass) {
	next.siblings = instances
	next.healthyPeers = lists.Keep(instances, func(other *pass) bool {
		return isWorking(other) && other.template == next.template && other.launch.imageID == next.launch.imageID
	})
}

// dropRefutedByPeers drops the faults that are predicted for the next launch, and that its healthy peers do not have.
func dropRefutedByPeers(next *pass) {
	next.faults = slices.DeleteFunc(next.faults, func(f *fault) bool { return peersRefute(next, f) })
}

// peersRefute says whether healthy peers show a fault to be untrue. They do so only for a fault of the
// template version, which never changes. The account may have changed since they joined. A fault that
// only degrades a node is not refuted either, because such a node is Ready too.
func peersRefute(next *pass, f *fault) bool {
	stage := f.rule.stage
	isOfAccount := f.dependsOnAccount || stage == stageLaunch || stage == stageNetwork || stage == stageAuth
	return len(next.healthyPeers) > 0 && !isOfAccount && f.effect != degrades
}
