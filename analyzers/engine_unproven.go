package analyzers

import (
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// This file says what keeps a group from being called healthy, apart from its findings. A pass is one run of the
// rules on one instance, or on the instance that the group would launch next. A gap is a source that could not be
// read, and is essential if the group cannot be judged without it.

const (
	hiddenByGap = "The group, or what it launches, could not be read."
	notShown    = "The evidence does not show that the node is Ready now."
)

// unproven lists the reasons why the evidence does not show the group to be healthy, a sentence each.
// With any such reason, the verdict cannot be "healthy".
func (a *groupAnalysis) unproven() []string {
	var reasons []string
	if hasEssentialGap(a.group) && a.isLive() {
		reasons = append(reasons, hiddenByGap)
	} else if hasEssentialGap(a.group) {
		reasons = append(reasons, "Some of the input could not be read.")
	}
	// The first two cases are files with no node in them. The third is an account where only the next launch can
	// be judged.
	last := a.lastPass()
	switch {
	case last.isFromFiles() && len(a.instances) == 0 && last.userData == nil:
		if !isSoundManagedGroup(a.group) {
			reasons = append(reasons, "Nothing shows that a node joined.")
		}
	case !a.isLive() && len(a.instances) == 0:
		reasons = append(reasons, unreplayed(last)...)
		if len(reasons) == 0 && last.userData != nil && last.userData.Quoted {
			reasons = append(reasons,
				"The text has only configuration, or part of it. It does not show what a node did.")
		}
	case a.snapshot.Purpose == evidence.Audit, a.isLive() && a.count(isAlive) == 0:
		reasons = append(reasons, unprovenLaunch(last)...)
	}

	// An error that keeps nodes out already explains why nodes are missing.
	if slices.ContainsFunc(a.causes, func(c *cause) bool { return c.blocking }) {
		return reasons
	}
	if a.isLive() {
		reasons = append(reasons, a.unprovenNodes()...)
	} else {
		reasons = append(reasons, a.unprovenNodesInFiles()...)
	}
	hasLogs := a.count(func(p *pass) bool { return !p.logs.Empty() }) > 0
	switch {
	case len(reasons) > 0:
		return reasons
	case a.snapshot.FromTicket && !hasLogs:
		// People quote the nodes and groups that work, beside the one that they ask about.
		return []string{"The ticket shows no fault, but it may not show the node that fails."}
	case last.isFromFiles() && slices.ContainsFunc(a.passes, showsFailedLaunch):
		return []string{"A launch failed, and nothing shows that a later one worked."}
	}
	return nil
}

// unprovenNodesInFiles has a reason for each node that the files do not show to be Ready.
func (a *groupAnalysis) unprovenNodesInFiles() []string {
	var reasons []string
	for _, p := range a.instances {
		hasName := len(a.instances) > 1 || (p.instance.Node.Known && p.instance.ID != "")
		switch {
		case p.state == joined:
			continue
		case hasName:
			reasons = append(reasons, "The evidence does not show that "+p.instance.ID+" is Ready now.")
		default:
			reasons = append(reasons, notShown)
		}
	}
	return reasons
}

// unprovenNodes has a reason if an account's group should have Ready nodes that it cannot be shown to have.
func (a *groupAnalysis) unprovenNodes() []string {
	isAudit := a.snapshot.Purpose == evidence.Audit
	isUnknown := func(p *pass) bool { return p.state == stateUnknown && isAlive(p) }
	missing := a.count(func(p *pass) bool {
		hasOwnFinding := isAudit && p.state == notJoined
		return isFailing(p) && !hasOwnFinding
	})
	unknown := a.count(func(p *pass) bool { return isUnknown(p) && !isVouchedFor(p) })
	mayHaveJoined := a.count(func(p *pass) bool { return p.state == joined || isUnknown(p) })
	stillJoining := a.count(func(p *pass) bool { return p.state == joining })
	switch {
	case missing > 0:
		return []string{fmt.Sprintf("The cluster has no Ready node for %s.", counted(missing, "instance"))}
	case unknown > 0 && !isAudit:
		return []string{fmt.Sprintf("Nothing shows a Ready node for %s.", counted(unknown, "instance"))}
	case mayHaveJoined == 0 && stillJoining > 0 && !isAudit:
		return []string{"No instance has joined yet."}
	case a.lostItsNodes():
		return []string{"The group has fewer nodes than it should have by now."}
	}
	return nil
}

// lostItsNodes says whether launches or joins failed, and later nodes have not made up for it.
func (a *groupAnalysis) lostItsNodes() bool {
	ready := a.count(isWorking)
	goneAfterFailing := a.count(func(p *pass) bool { return p.state.missing() && p.instance.Gone() })
	goneUnseen := a.count(func(p *pass) bool { return p.state == stateUnknown && p.instance.Gone() })
	hasFailed := len(joinIssues(a.group)) > 0 || a.group.Status == "CREATE_FAILED" || goneAfterFailing > 0
	_, rolledBack := failedUpdate(a.group)
	switch {
	case hasFailed && rolledBack && a.snapshot.Purpose == evidence.Diagnose:
		return true // the Ready nodes are the old version's
	case hasFailed:
		return ready == 0 || ready < a.group.Desired.Value
	case goneUnseen > 0 && goneUnseen == len(a.instances):
		return true
	}
	return shortOfInstances(a.snapshot, a.group)
}

// isVouchedFor says whether EKS or the control plane shows that an instance joined, though its Node could not be read.
func isVouchedFor(p *pass) bool {
	// An error in the node's own log counts for more.
	if p.logs.Setback() != nil || len(p.tentative) > 0 {
		return false
	}
	return isSoundManagedGroup(p.group) || admittedByName(p.cluster, p.instance)
}

// admittedByName says whether the authenticator's log shows this very instance being let in as a node,
// and the API server has not refused it.
func admittedByName(cluster *evidence.Cluster, instance *evidence.Instance) bool {
	name := instance.PrivateDNSName
	isRefusal := func(r evidence.Refusal) bool { return r.Instance == instance.ID || r.Node == name }
	if name == "" || slices.ContainsFunc(cluster.Refusals.Value, isRefusal) {
		return false
	}
	return slices.ContainsFunc(cluster.Authenticator.Value, func(verdict evidence.AuthVerdict) bool {
		return verdict.Granted && strings.Contains(verdict.Text, "system:node:"+name)
	})
}

// unreplayed has a reason if the user data could not be checked to its end.
func unreplayed(p *pass) []string {
	if p.bootPlan == nil || p.bootPlan.WhyUnfinished == "" {
		return nil
	}
	return []string{fmt.Sprintf("The user data could not be checked past line %d, because %s.",
		p.bootPlan.Line(p.bootPlan.StoppedAt), p.bootPlan.WhyUnfinished)}
}

// unprovenLaunch has a reason for each part of the next launch that could not be read, unless a node that
// joined has the same part.
func unprovenLaunch(next *pass) []string {
	group := next.group
	if len(next.healthyPeers) > 0 || group.Status == evidence.StatusDeleted {
		return nil
	}
	isPeerThatEKSSawJoin := func(p *pass) bool {
		return p.state == stateUnknown && isAlive(p) && p.template == next.template && isVouchedFor(p)
	}
	if isSoundManagedGroup(group) && slices.ContainsFunc(next.siblings, isPeerThatEKSSawJoin) {
		return nil
	}
	reasons := unreplayed(next)
	needsUserData := !group.Kind.AddsBootstrap() && group.Kind != evidence.AutoMode && group.Kind != evidence.Hybrid
	if needsUserData && next.bootPlan == nil {
		reasons = append(reasons, "The user data of the next launch could not be read.")
	}
	if hasUnreadPath(next) {
		reasons = append(reasons, "The network path could not be read, and no node that joined uses the same path.")
	}
	if !isRoleProven(next) {
		reasons = append(reasons,
			"The node role's access to the cluster could not be read, and no node that joined has that role.")
	}
	return reasons
}

// hasUnreadPath says whether a subnet's network path could not be read, and no Ready node shows that it works.
func hasUnreadPath(next *pass) bool {
	groups := slices.Sorted(slices.Values(next.launch.securityGroups))
	return slices.ContainsFunc(tracePaths(next), func(from *subnetPaths) bool {
		sharesPath := func(instance *evidence.Instance) bool {
			sameGroups := slices.Equal(slices.Sorted(slices.Values(instance.SecurityGroups)), groups)
			return instance.Subnet == from.subnet && sameGroups
		}
		return hasUnreadHop(next, from) && !hasJoinedNode(next.cluster, sharesPath)
	})
}

// isRoleProven says whether anything shows how the cluster treats the node role: its mapping, the
// authenticator's log, or a Ready node that has the role.
func isRoleProven(next *pass) bool {
	role := next.launch.role
	if _, missingFact := findMapping(next, role); missingFact == "" {
		return true
	}
	if isInLog := lastAuthVerdict(next).Role != ""; isInLog {
		return true
	}
	return role != "" && hasJoinedNode(next.cluster, func(instance *evidence.Instance) bool {
		return next.cluster.Profiles[instance.Profile.Value].Role == role
	})
}
