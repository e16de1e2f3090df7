package analyzers

import (
	"cmp"
	"slices"
)

// This file sorts a group's findings, so that the root cause comes first and its consequences follow
// it. A cause is a finding in the making, and its lead is the fault that it takes its rule and words from.

// inCausalOrder ties each symptom to its cause. It returns the root causes, most urgent first, each
// followed by its consequences.
func inCausalOrder(causes []*cause) []*cause {
	slices.SortStableFunc(causes, byUrgency)
	for _, symptom := range causes {
		findParent(symptom, causes)
	}
	for _, c := range causes {
		for ancestor := c.parent; ancestor != nil; ancestor = ancestor.parent {
			ancestor.blocking = ancestor.blocking || c.blocking
		}
	}
	// A cause that has just turned out to be blocking is more urgent than it was.
	slices.SortStableFunc(causes, byUrgency)
	return descendantsOf(nil, causes)
}

// findParent gives a symptom to the most urgent cause that explains it. If a consequence of that cause
// explains it too, the symptom goes to the consequence.
func findParent(symptom *cause, causes []*cause) {
	for _, c := range causes {
		isNearer := symptom.parent == nil || symptom.parent.explains(c)
		if isNearer && c.explains(symptom) && !c.followsFrom(symptom) {
			symptom.parent = c
			symptom.CausedBy = c.Fingerprint
		}
	}
}

// descendantsOf lists the causes under a parent, depth first.
func descendantsOf(parent *cause, causes []*cause) []*cause {
	var ordered []*cause
	for _, c := range causes {
		if c.parent == parent {
			ordered = append(ordered, c)
			ordered = append(ordered, descendantsOf(c, causes)...)
		}
	}
	return ordered
}

// byUrgency puts first what keeps nodes out now, in the order that a booting node meets it.
func byUrgency(a, b *cause) int {
	return cmp.Or(
		cmp.Compare(a.Severity.rank(), b.Severity.rank()),
		trueFirst(a.hasStruck(), b.hasStruck()),
		trueFirst(a.blocking, b.blocking),
		falseFirst(a.lead.namesNoCause(), b.lead.namesNoCause()),
		cmp.Compare(a.lead.rule.stage, b.lead.rule.stage),
		falseFirst(a.lead.fromLog, b.lead.fromLog),
	)
}

// hasStruck says whether the fault has hit a node already, and does not merely wait for the next launch.
// Files are taken to be about a node that has run.
func (c *cause) hasStruck() bool {
	return len(c.Instances) > 0 || c.Confidence == confirmed.String() || c.lead.pass.isFromFiles()
}

// explains says whether this cause could have brought about the symptom.
func (c *cause) explains(symptom *cause) bool {
	if c == symptom || c.Severity != Error {
		return false
	}
	// Such a symptom says only that a node is missing, so anything that keeps nodes out explains it.
	explainsMissingNode := c.blocking && symptom.lead.fallback == yieldsToAnyBlocker
	if !c.lead.rule.hasSymptom(symptom.lead.rule) && !explainsMissingNode {
		return false
	}
	if len(symptom.Instances) == 0 {
		return true
	}
	// A terminated instance has lost its network and role, so faults in those show only on the next launch.
	if len(c.Instances) == 0 && symptom.terminated {
		return true
	}
	return slices.ContainsFunc(symptom.Instances, c.isOnInstance)
}

// isOnInstance searches the cause's instances, which are sorted.
func (c *cause) isOnInstance(id string) bool {
	_, found := slices.BinarySearch(c.Instances, id)
	return found
}

// followsFrom says whether this cause is a consequence of the other, directly or through further ones.
func (c *cause) followsFrom(other *cause) bool {
	for ancestor := c.parent; ancestor != nil; ancestor = ancestor.parent {
		if ancestor == other {
			return true
		}
	}
	return false
}

// rank is 0 for the worst severity.
func (s Severity) rank() int { return slices.Index([]Severity{Error, Warning, Info}, s) }

// falseFirst compares two booleans for sorting, and puts false before true.
func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// trueFirst compares two booleans for sorting, and puts true before false.
func trueFirst(a, b bool) int { return falseFirst(b, a) }
