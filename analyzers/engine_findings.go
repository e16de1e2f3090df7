package analyzers

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// mostEvidence bounds a finding, however many instances and subnets share its fault.
const mostEvidence = 8

// cause is a finding in the making: all the faults of one rule and key in one group.
type cause struct {
	Finding
	// lead is the fault whose words the finding takes.
	lead    *fault
	because *cause
	// terminated says that it was seen on an instance that is gone.
	terminated bool
	// blocking says that it, or a consequence, keeps a node out.
	blocking bool
}

func (s Severity) rank() int { return slices.Index([]Severity{Error, Warning, Info}, s) }

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// mergeFaults makes one cause of each rule's faults, with root causes first.
func mergeFaults(scope Scope, address string, passes []*pass) []*cause {
	var faults []*fault
	for _, p := range passes {
		faults = append(faults, p.faults...)
	}
	// Configuration names the line to blame, so it leads; logs confirm.
	slices.SortStableFunc(faults, func(a, b *fault) int {
		return cmp.Or(cmp.Compare(a.severity.rank(), b.severity.rank()), falseFirst(a.fromLog, b.fromLog), falseFirst(a.patch == "", b.patch == ""))
	})
	type identity struct {
		rule *rule
		key  string
	}
	var order []identity
	grouped := map[identity][]*fault{}
	for _, f := range faults {
		id := identity{f.rule, f.key}
		if grouped[id] == nil {
			order = append(order, id)
		}
		grouped[id] = append(grouped[id], f)
	}
	causes := make([]*cause, len(order))
	for i, id := range order {
		causes[i] = newCause(scope, address, grouped[id])
	}
	return inCausalOrder(causes)
}

func newCause(scope Scope, address string, faults []*fault) *cause {
	lead := faults[0]
	c := &cause{lead: lead, Finding: Finding{
		Rule: lead.rule.id, Fingerprint: fingerprint(scope, lead), Severity: lead.severity, Stage: lead.rule.stage.String(),
		Scope: scope, Address: address, Instances: []string{}, Summary: lead.summary, Detail: lead.detail, Evidence: []Evidence{},
		Fix: lead.fix, Commands: slices.Clone(lead.commands), Recovery: string(lead.recovery), Patch: lead.patch,
	}}
	c.Fix, c.Snippet, _ = strings.Cut(lead.fix, "\n")
	sure := lead.confidence
	var witnesses, subnets []string
	var logLine *fault
	for _, f := range faults {
		if f.severity != lead.severity {
			break
		}
		sure = max(sure, f.confidence)
		c.blocking = c.blocking || f.blocks()
		if instance := f.pass.instance; instance != nil && instance.ID != "" {
			c.Instances = append(c.Instances, instance.ID)
			c.terminated = c.terminated || instance.Gone()
			if f.confidence == confirmed {
				witnesses = append(witnesses, instance.ID)
			}
		}
		if f.subnet != "" {
			subnets = appendNew(subnets, f.subnet)
		}
		if f.fromLog {
			logLine = cmp.Or(logLine, f)
		} else if len(c.Evidence) < mostEvidence && !c.repeats(f) {
			c.cite(f.evidence)
			c.Commands = appendNew(c.Commands, f.commands...)
		}
	}
	if logLine != nil {
		c.cite(logLine.evidence)
	}
	if subnets != nil {
		c.Detail = "from " + list(subnets)
	}
	c.traceSources(faults)
	slices.Sort(c.Instances)
	slices.Sort(witnesses)
	c.Instances = slices.Compact(c.Instances)
	c.ConfirmedOn = len(slices.Compact(witnesses))
	c.Confidence = sure.String()
	return c
}

// repeats says whether the fault is the lead's over again, on another instance.
func (c *cause) repeats(f *fault) bool {
	return f.pass != c.lead.pass && f.summary == c.lead.summary && f.confidence <= c.lead.confidence
}

// cite adds the evidence that the finding does not hold yet, from whichever copy of a source.
func (c *cause) cite(cited []Evidence) {
	earlier := c.Evidence
	for _, e := range cited {
		if !slices.ContainsFunc(earlier, func(have Evidence) bool {
			return have.Text == e.Text && have.Offset == e.Offset && (e.Line > 0 || have.Source == e.Source)
		}) {
			c.Evidence = append(c.Evidence, e)
		}
	}
}

func appendNew(items []string, more ...string) []string {
	for _, item := range more {
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}

// fingerprint is stored in baselines, so what goes into it never changes.
func fingerprint(scope Scope, f *fault) string {
	sum := sha256.Sum256([]byte(strings.Join([]string{scope.Account, scope.Region, scope.Cluster, scope.Group, f.rule.id, f.key}, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// inCausalOrder ties symptoms to causes, and lists each root with its consequences under it.
func inCausalOrder(causes []*cause) []*cause {
	slices.SortStableFunc(causes, byUrgency)
	for _, symptom := range causes {
		for _, c := range causes {
			// The most urgent cause claims it, and hands it down to a consequence that explains it too.
			if c.accountsFor(symptom) && !c.follows(symptom) && (symptom.because == nil || symptom.because.accountsFor(c)) {
				symptom.because = c
				symptom.CausedBy = c.Fingerprint
			}
		}
	}
	for _, c := range causes {
		for above := c.because; above != nil; above = above.because {
			above.blocking = above.blocking || c.blocking
		}
	}
	slices.SortStableFunc(causes, byUrgency)
	ordered := make([]*cause, 0, len(causes))
	var add func(parent *cause)
	add = func(parent *cause) {
		for _, c := range causes {
			if c.because == parent {
				ordered = append(ordered, c)
				add(c)
			}
		}
	}
	add(nil)
	return ordered
}

// byUrgency puts first what keeps nodes out now, in the order that a booting node meets it.
func byUrgency(a, b *cause) int {
	return cmp.Or(
		cmp.Compare(a.Severity.rank(), b.Severity.rank()),
		falseFirst(!a.now(), !b.now()),
		falseFirst(!a.blocking, !b.blocking),
		falseFirst(a.lead.onlyOutcome(), b.lead.onlyOutcome()),
		cmp.Compare(a.lead.rule.stage, b.lead.rule.stage),
		falseFirst(a.lead.fromLog, b.lead.fromLog),
	)
}

// now says whether the fault has struck, rather than waiting for the next launch.
func (c *cause) now() bool {
	return len(c.Instances) > 0 || c.Confidence == confirmed.String() || c.lead.pass.offline()
}

func (c *cause) accountsFor(symptom *cause) bool {
	if c == symptom || c.Severity != Error {
		return false
	}
	if !slices.Contains(c.lead.rule.symptoms, symptom.Rule) && (symptom.lead.fallback != toAnyBlocker || !c.blocking) {
		return false
	}
	// A terminated instance has lost the network and role that the next launch is judged on.
	if len(symptom.Instances) == 0 || (len(c.Instances) == 0 && symptom.terminated) {
		return true
	}
	return slices.ContainsFunc(symptom.Instances, func(id string) bool {
		_, shared := slices.BinarySearch(c.Instances, id)
		return shared
	})
}

func (c *cause) follows(other *cause) bool {
	for above := c.because; above != nil; above = above.because {
		if above == other {
			return true
		}
	}
	return false
}
