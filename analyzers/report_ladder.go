package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/logs"
)

// This file makes the report's ladder: the line of eight stages, from launch to ready, with a mark for
// each. A pass is what the rules made of one instance, or of the group's next launch.

const (
	rungPassed     = "passed"
	rungFailed     = "failed"
	rungWarning    = "warning"
	rungNotReached = "not-reached"
	rungUnknown    = "unknown"
)

// ladder says how the group's nodes fared at each of the eight stages. A stage passes only if evidence
// shows that, and never just because no rule found a fault in it.
func (a *groupAnalysis) ladder() []Rung {
	nodes := a.nodesForLadder()
	rungs := make([]Rung, len(stageNames))
	isBlocked := false
	for s := stageLaunch; s <= stageReady; s++ {
		seenPast := slices.ContainsFunc(nodes, func(p *pass) bool { return isSeenPast(p, s) })
		status := rungUnknown
		switch {
		case a.hasRootAt(s, Error):
			status = rungFailed
		case isBlocked && !seenPast:
			status = rungNotReached
		case a.hasRootAt(s, Warning):
			status = rungWarning
		case seenPast || slices.ContainsFunc(nodes, func(p *pass) bool { return isConfiguredFor(p, s) }):
			status = rungPassed
		}
		rungs[s] = Rung{Stage: s.String(), Status: status}
		isBlocked = isBlocked || slices.ContainsFunc(a.causes, func(c *cause) bool {
			return c.isRootAt(s) && c.blocking
		})
	}
	return rungs
}

// nodesForLadder picks whom the ladder is about: the missing nodes, else those in doubt, else all, else
// the next launch.
func (a *groupAnalysis) nodesForLadder() []*pass {
	missing := lists.Keep(a.instances, func(p *pass) bool { return p.state.missing() })
	inDoubt := lists.Keep(a.instances, func(p *pass) bool { return p.state == stateUnknown && isAlive(p) })
	for _, nodes := range [][]*pass{missing, inDoubt, a.instances} {
		if len(nodes) > 0 {
			return nodes
		}
	}
	return a.passes
}

func (a *groupAnalysis) hasRootAt(s stage, severity Severity) bool {
	return slices.ContainsFunc(a.causes, func(c *cause) bool { return c.isRootAt(s) && c.Severity == severity })
}

// isRootAt says whether this is a root cause that blames the stage.
func (c *cause) isRootAt(s stage) bool {
	return c.parent == nil && c.lead.rule.stage == s && !c.lead.namesNoCause()
}

// isSeenPast says whether the instance is seen to have got past the stage.
func isSeenPast(p *pass, s stage) bool {
	switch {
	case p.isNextLaunch():
		return false
	case p.state == joined:
		return true
	case p.state == notReady, p.node() != nil, p.state != notJoined && p.logs.Reached(logs.Registered):
		return s <= stageRegister
	case p.logs.Reached(logs.Bootstrapped):
		return s <= stageBootstrap
	case p.logs.Reached(logs.Booted), p.machine() != nil:
		return s <= stageBoot
	case !p.logs.Empty():
		return s == stageLaunch
	}
	return s == stageLaunch && p.instance.State == "running"
}

// isConfiguredFor says whether the stage's configuration was read, and has nothing in it to stop a node.
func isConfiguredFor(p *pass, s stage) bool {
	userDataIsChecked := p.bootPlan != nil && !p.bootPlan.RunsUnreadableCode
	switch s {
	case stageLaunch:
		wasRead := p.launch.image.Architecture != "" && p.cluster.VPC.Subnets.Known
		return p.isNextLaunch() && wasRead && !lacksInstances(p.group)
	case stageUserData, stageBootstrap:
		return userDataIsChecked
	case stageNetwork:
		return arePathsOpen(p)
	case stageAuth:
		mapping, missing := findMapping(p, p.launch.role)
		return missing == "" && mapping.exists()
	case stageRegister:
		return userDataIsChecked && p.isNextLaunch()
	}
	return false
}
