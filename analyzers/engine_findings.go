package analyzers

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"eksjoin-doctor/internal/lists"
)

// This file merges faults into findings. The rules run once for each instance and once for the group's next
// launch. Each such run is a pass, and reports faults of its own. The user sees one finding for the group.

// mostEvidence limits the evidence of one finding, however many instances and subnets share its fault.
const mostEvidence = 8

// cause is a finding in the making: all the faults of one rule and key in one group.
type cause struct {
	Finding
	// lead is the fault whose summary and fix the finding takes.
	lead *fault
	// parent is the cause of which this one is a consequence. It is nil for a root cause.
	parent *cause
	// terminated says that it was seen on an instance that is gone.
	terminated bool
	// blocking says that it, or one of its consequences, keeps a node out.
	blocking bool
}

// mergeFaults makes one cause of all faults that have the same rule and key, and puts root causes first. The
// address is the group's name in Terraform, and may be empty.
func mergeFaults(scope Scope, address string, passes []*pass) []*cause {
	var faults []*fault
	for _, p := range passes {
		faults = append(faults, p.faults...)
	}
	// The first fault of each cause leads it. One from the configuration names the line to blame, so
	// it comes before one from a log.
	slices.SortStableFunc(faults, func(a, b *fault) int {
		return cmp.Or(
			cmp.Compare(a.severity.rank(), b.severity.rank()),
			falseFirst(a.fromLog, b.fromLog),
			trueFirst(a.patch != "", b.patch != ""),
		)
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

// newCause merges faults, of which the first is the most severe. Less severe ones add nothing.
func newCause(scope Scope, address string, faults []*fault) *cause {
	lead := faults[0]
	fix, snippet, _ := strings.Cut(lead.fix, "\n")
	c := &cause{
		lead: lead,
		Finding: Finding{
			Rule:        lead.rule.id,
			Fingerprint: fingerprint(scope, lead),
			Severity:    lead.severity,
			Stage:       lead.rule.stage.String(),
			Scope:       scope,
			Address:     address,
			Instances:   []string{},
			Summary:     lead.summary,
			Detail:      lead.detail,
			Evidence:    []Evidence{},
			Fix:         fix,
			Snippet:     snippet,
			Commands:    slices.Clone(lead.commands),
			Recovery:    string(lead.recovery),
			Patch:       lead.patch,
		},
	}
	asSevere := lists.Keep(faults, func(f *fault) bool { return f.severity == lead.severity })
	certainty := lead.confidence
	var subnets, otherHops []string
	for _, f := range asSevere {
		certainty = max(certainty, f.confidence)
		c.blocking = c.blocking || f.blocks()
		if f.subnet != "" {
			subnets = appendNew(subnets, f.subnet)
		}
		if f.subnet != "" && f.resource != "" && f.resource != lead.resource {
			otherHops = appendNew(otherHops, f.resource)
		}
	}
	c.Confidence = certainty.String()
	if subnets != nil {
		c.Detail = "from " + joinWords(subnets)
	}
	// Each subnet may have its own route table or network ACL, and the lead's fix names only one.
	if otherHops != nil {
		c.Fix += " Fix " + joinWords(otherHops) + " too."
	}
	c.listInstances(asSevere)
	c.gatherEvidence(asSevere)
	c.recordQuotedSources(faults)
	return c
}

// listInstances records which instances have the faults, and on how many of them that is confirmed.
func (c *cause) listInstances(faults []*fault) {
	var confirmedOn []string
	for _, f := range faults {
		instance := f.pass.instance
		if instance == nil || instance.ID == "" {
			continue
		}
		c.Instances = append(c.Instances, instance.ID)
		c.terminated = c.terminated || instance.Gone()
		if f.confidence == confirmed {
			confirmedOn = append(confirmedOn, instance.ID)
		}
	}
	slices.Sort(c.Instances)
	c.Instances = slices.Compact(c.Instances)
	c.ConfirmedOn = len(lists.DistinctNonEmpty(confirmedOn))
}

// gatherEvidence cites each different fault of the configuration, and then the log of one instance.
func (c *cause) gatherEvidence(faults []*fault) {
	var firstFromLog *fault
	for _, f := range faults {
		if f.fromLog {
			firstFromLog = cmp.Or(firstFromLog, f)
		} else if len(c.Evidence) < mostEvidence && !c.repeats(f) {
			c.addEvidence(f.evidence)
			c.Commands = appendNew(c.Commands, f.commands...)
		}
	}
	if firstFromLog != nil {
		c.addEvidence(firstFromLog.evidence)
	}
}

// repeats says whether a fault is the same as the lead, on another instance, and is no more certain.
func (c *cause) repeats(f *fault) bool {
	return f.pass != c.lead.pass && f.summary == c.lead.summary && f.confidence <= c.lead.confidence
}

// addEvidence adds the evidence that the finding does not have yet. The same line in another copy
// of a file counts as the same evidence.
func (c *cause) addEvidence(cited []Evidence) {
	earlier := c.Evidence
	for _, e := range cited {
		isSame := func(have Evidence) bool {
			return have.Text == e.Text && have.Offset == e.Offset && (e.Line > 0 || have.Source == e.Source)
		}
		if !slices.ContainsFunc(earlier, isSame) {
			c.Evidence = append(c.Evidence, e)
		}
	}
}

// appendNew appends the items that the slice does not hold yet.
func appendNew(items []string, more ...string) []string {
	for _, item := range more {
		if !slices.Contains(items, item) {
			items = append(items, item)
		}
	}
	return items
}

// fingerprint identifies a fault from one run to the next. Baselines store it, so what goes into it never changes.
func fingerprint(scope Scope, f *fault) string {
	parts := []string{scope.Account, scope.Region, scope.Cluster, scope.Group, f.rule.id, f.key}
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}
