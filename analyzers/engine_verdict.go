package analyzers

import (
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/netpath"
)

// decide gives a group its verdict. Health is what the evidence proves, and never what is left over.
func decide(group Group, findings []Finding) Verdict {
	has := func(severity Severity) bool {
		return slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == severity })
	}
	switch {
	case has(Error):
		return Broken
	case len(group.Unproven) > 0, slices.ContainsFunc(findings, reportsMissingNode):
		return Inconclusive
	case has(Warning):
		return AtRisk
	}
	return Healthy
}

func reportsMissingNode(f Finding) bool {
	r := ruleByID(f.Rule)
	return r != nil && r.fallback == toAnyBlocker
}

// overall is the worst verdict of any group. What a gap hides counts as one more, of which nothing is proved.
func (r *Report) overall() Verdict {
	var rest Group
	if slices.ContainsFunc(r.Gaps, func(gap Gap) bool { return gap.Essential }) {
		rest.Unproven = []string{hiddenByGap}
	}
	// An audit has an answer for a cluster with no groups. Every other question is about one.
	if len(r.Groups) == 0 && r.Purpose != string(evidence.Audit) {
		rest.Unproven = []string{"No group was found."}
	}
	worst := decide(rest, nil)
	for _, group := range r.Groups {
		if group.Verdict.rank() < worst.rank() {
			worst = group.Verdict
		}
	}
	return worst
}

const (
	hiddenByGap = "The group, or what it launches, could not be read."
	notShown    = "The evidence does not show that the node is Ready now."
)

// unproven says why the evidence does not answer the question that the snapshot was taken for.
func (a *analysis) unproven() []string {
	var open []string
	if a.unread() && a.live() {
		open = append(open, hiddenByGap)
	} else if a.unread() {
		open = append(open, "Some of the input was not read.")
	}
	next := a.passes[len(a.passes)-1]
	running := a.count(func(p *pass) bool { return !p.instance.Gone() })
	switch {
	case next.offline() && len(a.instances) == 0 && next.userData == nil:
		if !isSoundManagedGroup(a.group) {
			open = append(open, "Nothing shows that a node joined.")
		}
	case !a.live() && len(a.instances) == 0:
		open = append(open, unreplayed(next)...)
		if document := next.userData; document != nil && document.Quoted && len(open) == 0 {
			open = append(open, "The text has only configuration, or part of it. It does not show what a node did.")
		}
	case a.snapshot.Purpose == evidence.Audit, a.live() && running == 0:
		open = append(open, unprovenLaunch(next)...)
	}
	// An error that keeps nodes out says all that there is to say of the missing ones.
	if !slices.ContainsFunc(a.causes, func(c *cause) bool { return c.blocking }) {
		open = append(open, a.unprovenNodes()...)
		// People quote the nodes and groups that work, beside the one that they ask about.
		if a.snapshot.FromTicket && len(open) == 0 && a.count(func(p *pass) bool { return !p.logs.Empty() }) == 0 {
			open = append(open, "The ticket shows no fault, but it may not show the node that fails.")
		}
		if next.offline() && len(open) == 0 && slices.ContainsFunc(a.passes, showsFailedLaunch) {
			open = append(open, "A launch failed, and nothing shows that a later one worked.")
		}
	}
	return open
}

func (a *analysis) unread() bool {
	return slices.ContainsFunc(a.group.Gaps, func(gap evidence.Gap) bool { return gap.Essential })
}

// unprovenNodes tells of the nodes that should be in the cluster and are not, or cannot be shown to be.
func (a *analysis) unprovenNodes() []string {
	if !a.live() {
		var open []string
		for _, p := range a.instances {
			if p.state != joined && (len(a.instances) > 1 || p.instance.Node.Known && p.instance.ID != "") {
				open = append(open, "The evidence does not show that "+p.instance.ID+" is Ready now.")
			} else if p.state != joined {
				open = append(open, notShown)
			}
		}
		return open
	}
	isAudit := a.snapshot.Purpose == evidence.Audit
	missing := a.count(func(p *pass) bool {
		hasFinding := isAudit && p.state == notJoined
		return p.state.missing() && !p.instance.Gone() && !hasFinding
	})
	unknown := a.count(func(p *pass) bool { return p.state == stateUnknown && !p.instance.Gone() && !vouchedFor(p) })
	noneJoined := a.count(func(p *pass) bool { return p.state == joined || p.state == stateUnknown && !p.instance.Gone() }) == 0
	switch {
	case missing > 0:
		return []string{fmt.Sprintf("Instances with no Ready Node: %d.", missing)}
	case unknown > 0 && !isAudit:
		return []string{fmt.Sprintf("Instances for which nothing shows a Ready Node: %d.", unknown)}
	case noneJoined && !isAudit && a.count(func(p *pass) bool { return p.state == joining }) > 0:
		return []string{"No instance has joined yet."}
	case a.lostItsNodes():
		return []string{"The group lacks nodes that it should have by now."}
	}
	return nil
}

// lostItsNodes says whether launches or joins failed, and later nodes have not made up for it.
func (a *analysis) lostItsNodes() bool {
	ready := a.count(func(p *pass) bool { return p.state == joined && !p.instance.Gone() })
	_, rolledBack := failedUpdate(a.group)
	goneMissing := a.count(func(p *pass) bool { return p.state.missing() && p.instance.Gone() })
	goneUnseen := a.count(func(p *pass) bool { return p.state == stateUnknown && p.instance.Gone() })
	failed := len(a.passes[0].joinIssues()) > 0 || a.group.Status == "CREATE_FAILED" || goneMissing > 0
	switch {
	case rolledBack && failed && a.snapshot.Purpose == evidence.Diagnose:
		return true // the Ready nodes are the old version's
	case failed:
		return ready == 0 || ready < a.group.Desired.Value
	case goneUnseen > 0 && goneUnseen == len(a.instances):
		return true
	}
	return shortOfInstances(a.snapshot, a.group)
}

// vouchedFor says whether EKS or the control plane answers for an instance whose Node could not be read.
func vouchedFor(p *pass) bool {
	// The node's own word comes first.
	if p.logs.Setback() != nil || len(p.hints) > 0 {
		return false
	}
	return isSoundManagedGroup(p.group) || admittedByName(p.cluster, p.instance)
}

func isSoundManagedGroup(group *evidence.Group) bool {
	return group.Kind.IsManaged() && group.Status == "ACTIVE" && group.Issues.Known && len(group.Issues.Value) == 0
}

// admittedByName says whether the authenticator lets this very instance in as a node, and the API server has not refused it.
func admittedByName(cluster *evidence.Cluster, instance *evidence.Instance) bool {
	refused := slices.ContainsFunc(cluster.Refusals.Value, func(r evidence.Refusal) bool {
		return r.Instance == instance.ID || r.Node == instance.PrivateDNSName
	})
	return !refused && instance.PrivateDNSName != "" && slices.ContainsFunc(cluster.Authenticator.Value, func(v evidence.AuthVerdict) bool {
		return v.Granted && strings.Contains(v.Text, "system:node:"+instance.PrivateDNSName)
	})
}

// unreplayed tells of user data that replay did not follow to its end.
func unreplayed(p *pass) []string {
	if p.plan == nil || p.plan.Refused == "" {
		return nil
	}
	return []string{fmt.Sprintf("The user data was not followed past line %d, because %s.", p.plan.Line(p.plan.StoppedAt), p.plan.Refused)}
}

// unprovenLaunch tells of each part of the next launch that was neither read nor is shared with a node that joined.
func unprovenLaunch(next *pass) []string {
	group := next.group
	if len(next.healthyPeers) > 0 || group.Status == evidence.StatusDeleted {
		return nil
	}
	// EKS has seen these nodes join.
	if isSoundManagedGroup(group) && slices.ContainsFunc(next.siblings, func(p *pass) bool {
		return p.state == stateUnknown && !p.instance.Gone() && p.template == next.template && vouchedFor(p)
	}) {
		return nil
	}
	open := unreplayed(next)
	if next.plan == nil && !group.Kind.AddsBootstrap() && group.Kind != evidence.AutoMode && group.Kind != evidence.Hybrid {
		open = append(open, "The user data of the next launch could not be read.")
	}
	if hasUnreadPath(next) {
		open = append(open, "The network path could not be read, and no node that joined shares it.")
	}
	if !isRoleProven(next) {
		open = append(open, "Whether the cluster admits the nodes' role could not be read, and no node that joined has that role.")
	}
	return open
}

// hasJoinedNode says whether any instance of the cluster that counts is a Ready Node.
func hasJoinedNode(cluster *evidence.Cluster, counts func(*evidence.Instance) bool) bool {
	return slices.ContainsFunc(cluster.Groups, func(group evidence.Group) bool {
		return slices.ContainsFunc(group.Instances.Value, func(i evidence.Instance) bool {
			return i.Node.Value != nil && i.Node.Value.IsReady() && counts(&i)
		})
	})
}

func hasUnreadPath(next *pass) bool {
	return slices.ContainsFunc(next.trace(), func(from *traces) bool {
		return next.isUnread(from) && !hasJoinedNode(next.cluster, func(i *evidence.Instance) bool {
			return i.Subnet == from.subnet && slices.Equal(sorted(i.SecurityGroups), sorted(next.launch.securityGroups))
		})
	})
}

// isUnread says whether a path that the subnet's nodes need has a hop that could not be read.
func (p *pass) isUnread(from *traces) bool {
	return slices.ContainsFunc(from.paths, func(path netpath.Path) bool {
		_, needed := p.needs(path.To)
		return needed && slices.ContainsFunc(path.Hops, func(hop netpath.Hop) bool { return hop.Unread })
	})
}

func sorted(items []string) []string { return slices.Sorted(slices.Values(items)) }

func isRoleProven(next *pass) bool {
	if _, lacked := next.lookUpRole(); lacked == "" {
		return true
	}
	role := next.launch.role
	if last := next.lastAuthVerdict(); last.Role != "" {
		return true
	}
	return role != "" && hasJoinedNode(next.cluster, func(i *evidence.Instance) bool {
		return next.cluster.Profiles[i.Profile.Value].Role == role
	})
}
