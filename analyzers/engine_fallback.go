package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/logs"
)

// fallback says to which other faults one yields, if it reports a failure and does not know the cause.
type fallback int

const (
	specific fallback = iota
	// toRelated yields to a fault that quotes the same run, or whose rule lists this one among its symptoms.
	toRelated
	// toAnyBlocker says only that a node is not in the cluster, so it yields to whatever keeps a node out.
	toAnyBlocker
)

// dropExplained drops each fallback error that another fault explains. A fault of the next launch
// is the group's, so any instance's fault may explain it.
func dropExplained(passes []*pass) {
	var all []*fault
	for _, p := range passes {
		all = append(all, p.faults...)
	}
	for _, p := range passes {
		others := slices.Clone(p.faults)
		if p.isNext() {
			others = all
		}
		p.faults = slices.DeleteFunc(p.faults, func(f *fault) bool {
			return f.fallback != specific && f.severity == Error && slices.ContainsFunc(others, f.yieldsTo)
		})
	}
}

func (f *fault) yieldsTo(other *fault) bool {
	if other == f || other.severity != Error {
		return false
	}
	bringsAbout := other.rule != f.rule && slices.Contains(other.rule.symptoms, f.rule.id)
	switch {
	case f.fallback == toAnyBlocker:
		saysMore := other.fallback != toAnyBlocker || (other.fromLog && !f.fromLog)
		return bringsAbout || (other.blocks() && saysMore)
	case other.fallback != specific:
		return bringsAbout && other.blocks()
	}
	namesSameEnd := f.run != nil && slices.Contains(other.logLines, f.run.Exit)
	followsFromIt := slices.Contains(f.rule.symptoms, other.rule.id) && !namesSameEnd
	return bringsAbout || other.rule == f.rule || (f.sharesLinesWith(other) && !followsFromIt)
}

func (f *fault) sharesLinesWith(other *fault) bool {
	own := make(map[*logs.Entry]bool, len(f.logLines))
	for _, line := range f.logLines {
		own[line] = true
	}
	return slices.ContainsFunc(other.logLines, func(line *logs.Entry) bool { return own[line] || (f.run != nil && f.run.Holds(line)) })
}

// onlyOutcome says whether the fault tells no more than that nodes are missing, and so blames no stage.
func (f *fault) onlyOutcome() bool { return f.fallback == toAnyBlocker && !f.fromLog }

// dropEchoes drops a symptom whose only evidence is the very line that proves its cause. A symptom
// of the ready stage stays, as it says what the cause breaks.
func (p *pass) dropEchoes() {
	all := slices.Clone(p.faults)
	p.faults = slices.DeleteFunc(p.faults, func(echo *fault) bool {
		if len(echo.evidence) != 1 || echo.rule.stage == stageReady {
			return false
		}
		return slices.ContainsFunc(all, func(cause *fault) bool {
			explains := slices.Contains(cause.rule.symptoms, echo.rule.id) && !slices.Contains(echo.rule.symptoms, cause.rule.id)
			return explains && cause.fallback == specific && echo.sharesLinesWith(cause)
		})
	})
}
