package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/logs"
)

// This file drops the faults that add nothing to another fault. For example, "kubelet failed" goes if another rule
// has found why it did. A pass is one run of the rules on one instance, or on the instance that the group would
// launch next.

// fallback marks a fault that reports a failure without knowing its cause, and says which other
// faults may replace it.
type fallback int

const (
	// notFallback names a cause, and yields to nothing.
	notFallback fallback = iota
	// yieldsToRelated is replaced by a fault that quotes the same run of a program, or whose rule
	// lists this one as a symptom.
	yieldsToRelated
	// yieldsToAnyBlocker says only that a node is not in the cluster. Any fault that keeps a node
	// out replaces it.
	yieldsToAnyBlocker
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
		if p.isNextLaunch() {
			others = all
		}
		p.faults = slices.DeleteFunc(p.faults, func(f *fault) bool {
			return f.fallback != notFallback && f.severity == Error && slices.ContainsFunc(others, f.yieldsTo)
		})
	}
}

// yieldsTo says whether the other fault explains this fallback, which can then be dropped.
func (f *fault) yieldsTo(other *fault) bool {
	if other == f || other.severity != Error {
		return false
	}
	otherCausesIt := other.rule != f.rule && other.rule.hasSymptom(f.rule)
	switch {
	case f.fallback == yieldsToAnyBlocker:
		otherSaysMore := other.fallback != yieldsToAnyBlocker || (other.fromLog && !f.fromLog)
		return otherCausesIt || (other.blocks() && otherSaysMore)
	case other.fallback != notFallback:
		return otherCausesIt && other.blocks()
	}
	// A shared line does not count if the other fault is only a symptom of this one.
	quotesSameExit := f.run != nil && slices.Contains(other.logLines, f.run.Exit)
	otherIsSymptom := f.rule.hasSymptom(other.rule) && !quotesSameExit
	return otherCausesIt || other.rule == f.rule || (f.sharesLinesWith(other) && !otherIsSymptom)
}

// sharesLinesWith says whether the other fault quotes one of this fault's log lines, or a line of
// the same failed run of a program.
func (f *fault) sharesLinesWith(other *fault) bool {
	isQuoted := make(map[*logs.Entry]bool, len(f.logLines))
	for _, line := range f.logLines {
		isQuoted[line] = true
	}
	return slices.ContainsFunc(other.logLines, func(line *logs.Entry) bool {
		return isQuoted[line] || (f.run != nil && f.run.Holds(line))
	})
}

// namesNoCause says whether the fault tells only that nodes are missing, and so blames no stage.
func (f *fault) namesNoCause() bool { return f.fallback == yieldsToAnyBlocker && !f.fromLog }

// dropEchoes drops a symptom whose only evidence is the very line that proves its cause. A symptom
// of the ready stage stays, because it says what the cause breaks.
func dropEchoes(p *pass) {
	all := slices.Clone(p.faults)
	p.faults = slices.DeleteFunc(p.faults, func(echo *fault) bool {
		if len(echo.evidence) != 1 || echo.rule.stage == stageReady {
			return false
		}
		return slices.ContainsFunc(all, func(cause *fault) bool {
			causesEcho := cause.rule.hasSymptom(echo.rule) && !echo.rule.hasSymptom(cause.rule)
			return causesEcho && cause.fallback == notFallback && echo.sharesLinesWith(cause)
		})
	})
}
