package analyzers

import "slices"

const (
	checkFound   = "found"
	checkSkipped = "skipped"
	checkPassed  = "passed"
)

// checklist holds each rule's result over several groups. A finding anywhere takes the rule off
// the list, and a skip anywhere keeps it from having passed.
type checklist map[string]Check

func (c checklist) add(checks []Check) {
	order := []string{"", checkPassed, checkSkipped, checkFound}
	for _, check := range checks {
		if slices.Index(order, check.Status) > slices.Index(order, c[check.Rule].Status) {
			c[check.Rule] = check
		}
	}
}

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
func (a *analysis) checks() []Check {
	checks := make([]Check, len(rules))
	for i, r := range rules {
		checks[i] = Check{Rule: r.id, Status: checkPassed}
		if slices.ContainsFunc(a.causes, func(c *cause) bool { return c.lead.rule == r }) {
			checks[i].Status = checkFound
		} else if lacked := a.lacked(r); lacked != "" {
			checks[i].Status, checks[i].Lacked = checkSkipped, lacked
		}
	}
	return checks
}

// lacked is the fact for want of which a rule was skipped on every pass.
func (a *analysis) lacked(r *rule) string {
	for _, p := range a.passes {
		if p.lacked[r] == "" {
			return ""
		}
	}
	return a.passes[0].lacked[r]
}
