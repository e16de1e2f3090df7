package analyzers

import "slices"

// This file makes the report's list of rules that found nothing, and says whether each passed or was skipped. A
// pass is one run of the rules on one instance, or on the instance that the group would launch next.

const (
	checkFound   = "found"
	checkSkipped = "skipped"
	checkPassed  = "passed"
)

// checklist holds each rule's result over several groups, by the rule's ID. A rule that found
// something in any group is left off the list. One that was skipped in any group has not passed.
type checklist map[string]Check

// add records one group's results. For each rule, the worse of the old and the new result stays.
func (c checklist) add(checks []Check) {
	bestFirst := []string{"", checkPassed, checkSkipped, checkFound} // "" is a rule with no result yet
	for _, check := range checks {
		if slices.Index(bestFirst, check.Status) > slices.Index(bestFirst, c[check.Rule].Status) {
			c[check.Rule] = check
		}
	}
}

// list returns the rules that found nothing, in the order of the stages.
func (c checklist) list() []Check {
	checks := []Check{}
	for _, r := range rules {
		if check, ok := c[r.id]; ok && check.Status != checkFound {
			checks = append(checks, check)
		}
	}
	return checks
}

// checks gives each rule's result in this group.
func (a *groupAnalysis) checks() []Check {
	checks := make([]Check, len(rules))
	for i, r := range rules {
		check := Check{Rule: r.id, Status: checkPassed}
		if slices.ContainsFunc(a.causes, func(c *cause) bool { return c.lead.rule == r }) {
			check.Status = checkFound
		} else if missing := a.missingFact(r); missing != "" {
			check.Status = checkSkipped
			check.Lacked = missing
		}
		checks[i] = check
	}
	return checks
}

// missingFact names the fact that a rule did not have. It is empty if the rule ran on any pass.
func (a *groupAnalysis) missingFact(r *rule) string {
	for _, p := range a.passes {
		if p.missingFacts[r] == "" {
			return ""
		}
	}
	return a.passes[0].missingFacts[r]
}
