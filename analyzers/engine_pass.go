package analyzers

import (
	"cmp"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

// pass is one run of all rules on one instance, or on the instance that a group would launch next.
// It holds what a rule may read, and collects what the rules report.
type pass struct {
	snapshot *evidence.Snapshot
	cluster  *evidence.Cluster
	group    *evidence.Group
	// instance is nil for the next launch.
	instance *evidence.Instance
	// template is what the node is launched from. It is nil if that is not known.
	template *evidence.Template
	launch   launch
	// os is the launch's OS. If that is not known, it is the OS that the user data is written for.
	os evidence.OS

	// userData is the text that the node runs, with all that EKS or Karpenter adds. bootPlan is its
	// replay, which says what the node will do with it. Both are nil if the user data is not known.
	userData *evidence.Document
	bootPlan *boot.Plan
	// userText is the user data as the user wrote it, which is where a fix goes. userPlan is its
	// replay. Both may be nil.
	userText *evidence.Document
	userPlan *boot.Plan

	// logs is never nil.
	logs *logs.Journal
	// versionLine is the last log line that states kubelet's version, or nil.
	versionLine *logs.Entry

	// siblings, on the next launch, holds the passes of all of the group's instances.
	siblings []*pass
	// healthyPeers holds those siblings that joined, and have the same template and AMI.
	healthyPeers []*pass
	cache        *groupCache

	// rule is the rule that is running.
	rule   *rule
	faults []*fault
	// tentative holds log errors that healthy nodes may log too. They count only if the node is known to have failed.
	tentative []*fault
	// missingFacts holds, for each rule that was skipped, the fact that it did not have.
	missingFacts map[*rule]string
	// state is how far the instance has joined. It is set after the rules have run.
	state nodeState
}

// report records a fault of the running rule.
func (p *pass) report(f fault) { p.faults = append(p.faults, withDefaults(p, f)) }

// skipWithout records that the running rule is skipped, because it does not have this fact, such as "the cluster's
// service CIDR".
func (p *pass) skipWithout(fact string) {
	if p.missingFacts == nil {
		p.missingFacts = map[*rule]string{}
	}
	p.missingFacts[p.rule] = fact
}

// node is the instance's Kubernetes Node, or nil.
func (p *pass) node() *evidence.Node {
	if p.instance == nil {
		return nil
	}
	return p.instance.Node.Value
}

// machine is what the node script or a log archive says of the instance, or nil.
func (p *pass) machine() *evidence.Machine {
	if p.instance == nil {
		return nil
	}
	return p.instance.Machine
}

// isNextLaunch says whether the pass is about the group's next launch.
func (p *pass) isNextLaunch() bool { return p.instance == nil }

// isFromFiles says whether the evidence is files that the user gave, and not a read of an account.
func (p *pass) isFromFiles() bool { return p.snapshot.Purpose == evidence.Files }

// newPass gathers what is known of a node. For the next launch, node is empty.
func newPass(
	snapshot *evidence.Snapshot, cluster *evidence.Cluster, group *evidence.Group, node nodeLogs, cache *groupCache,
) *pass {
	p := &pass{
		snapshot: snapshot,
		cluster:  cluster,
		group:    group,
		instance: node.instance,
		logs:     cmp.Or(node.journal, &logs.Journal{}),
		cache:    cache,
	}
	p.versionLine = lastVersionLine(p.logs)
	p.template = findTemplate(p)
	p.launch = findLaunch(p)
	restoreProfile(p)
	replayUserData(p)
	p.os = p.launch.os
	if p.os == "" && p.bootPlan != nil {
		p.os = p.bootPlan.OS
	}
	return p
}

// groupCache holds the results that are the same for many passes of one group, so that each is worked out once.
type groupCache struct {
	plans   map[planKey]*boot.Plan
	paths   map[traceKey]*subnetPaths
	reviews map[reviewKey][]fault
	// calls says, for each AWS CLI command in a fix, which resource it changes.
	calls map[string]awsCall
}

func newGroupCache() *groupCache {
	return &groupCache{
		plans:   map[planKey]*boot.Plan{},
		paths:   map[traceKey]*subnetPaths{},
		reviews: map[reviewKey][]fault{},
		calls:   map[string]awsCall{},
	}
}
