package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/netpath"
)

const (
	rungPassed     = "passed"
	rungFailed     = "failed"
	rungWarning    = "warning"
	rungNotReached = "not-reached"
	rungUnknown    = "unknown"
)

// ladder marks each stage. A stage passes on evidence, never for want of a finding.
func (a *analysis) ladder() []Rung {
	// The nodes that are missing tell the story; else those in doubt; else all of them; else the next launch.
	subjects := slices.DeleteFunc(slices.Clone(a.instances), func(p *pass) bool { return !p.state.missing() })
	if len(subjects) == 0 {
		subjects = slices.DeleteFunc(slices.Clone(a.instances), func(p *pass) bool { return p.state != stateUnknown || p.instance.Gone() })
	}
	if len(subjects) == 0 {
		subjects = a.instances
	}
	if len(subjects) == 0 {
		subjects = a.passes
	}
	rungs := make([]Rung, len(stageNames))
	blocked := false
	for s := stageLaunch; s <= stageReady; s++ {
		status := rungUnknown
		switch {
		case a.rootAt(s, Error):
			status = rungFailed
		case blocked && !slices.ContainsFunc(subjects, func(p *pass) bool { return p.seenPast(s) }):
			status = rungNotReached
		case a.rootAt(s, Warning):
			status = rungWarning
		case slices.ContainsFunc(subjects, func(p *pass) bool { return p.seenPast(s) || p.soundAt(s) }):
			status = rungPassed
		}
		rungs[s] = Rung{s.String(), status}
		blocked = blocked || slices.ContainsFunc(a.causes, func(c *cause) bool {
			return c.because == nil && c.lead.rule.stage == s && c.blocking && !c.lead.onlyOutcome()
		})
	}
	return rungs
}

func (a *analysis) rootAt(s stage, severity Severity) bool {
	return slices.ContainsFunc(a.causes, func(c *cause) bool {
		return c.because == nil && c.lead.rule.stage == s && c.Severity == severity && !c.lead.onlyOutcome()
	})
}

// seenPast says whether the instance is seen to have got past the stage.
func (p *pass) seenPast(s stage) bool {
	switch {
	case p.isNext():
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

// soundAt says whether the stage's configuration was read, and holds nothing to stop a node.
func (p *pass) soundAt(s stage) bool {
	replayed := p.plan != nil && !p.plan.Opaque
	switch s {
	case stageLaunch:
		return p.isNext() && p.launch.image.Architecture != "" && p.cluster.VPC.Subnets.Known && !lacksInstances(p.group)
	case stageUserData, stageBootstrap:
		return replayed
	case stageNetwork:
		return p.pathsOpen()
	case stageAuth:
		mapped, lacked := p.lookUpRole()
		return lacked == "" && (mapped.entry != nil || mapped.row != nil)
	case stageRegister:
		return replayed && p.isNext()
	}
	return false
}

func (p *pass) pathsOpen() bool {
	traced := p.trace()
	for _, from := range traced {
		for _, path := range from.paths {
			if _, needed := p.needs(path.To); needed && path.Status() != netpath.Open {
				return false
			}
		}
	}
	return len(traced) > 0
}

// paths lists the needed paths of the failing nodes, or else of the next launch.
func (a *analysis) paths() []Path {
	subjects := slices.DeleteFunc(slices.Clone(a.instances), func(p *pass) bool { return !p.state.missing() || p.instance.Gone() })
	var paths []Path
	var seen []string
	for _, p := range append(subjects, a.passes[len(a.passes)-1]) {
		for _, from := range p.trace() {
			if slices.Contains(seen, from.subnet) {
				continue
			}
			seen = append(seen, from.subnet)
			for _, path := range from.paths {
				_, needed := p.needs(path.To)
				if a.snapshot.Purpose == evidence.Audit && (!needed || path.Status() != netpath.Blocked) {
					continue
				}
				described := Path{From: from.subnet, To: path.To, Needed: needed}
				for _, hop := range path.Hops {
					described.Hops = append(described.Hops, Hop{hop.Name, string(hop.Status), hop.Note})
				}
				paths = append(paths, described)
			}
		}
	}
	return paths
}
