package analyzers

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot"
)

// This file turns problems in user data into faults. Package boot works out what a node will do with
// its user data, without running it. That is called a replay, and its result is a plan.

// readsUserData says whether the rule judges user data, with a check of its own or through the problems that
// replay reports under the rule's ID.
func (r *rule) readsUserData() bool {
	return r.checkUserData != nil || slices.Contains(boot.Causes, boot.Cause(r.id))
}

// problems lists a rule's problems in a plan, worst first.
func (r *rule) problems(plan *boot.Plan) []boot.Problem {
	if plan == nil {
		return nil
	}
	var found []boot.Problem
	if r.checkUserData != nil {
		found = r.checkUserData(plan)
	}
	for _, problem := range plan.Problems {
		if string(problem.Cause) == r.id {
			found = append(found, problem)
		}
	}
	slices.SortStableFunc(found, func(a, b boot.Problem) int { return cmp.Compare(a.Weight, b.Weight) })
	return found
}

// reviewKey is all that a rule's review of user data depends on.
type reviewKey struct {
	rule           *rule
	plan, userPlan *boot.Plan
}

// reviewPlan reports the running rule's problems in the node's user data.
func reviewPlan(p *pass) {
	if p.bootPlan == nil {
		p.skipWithout("the user data")
		return
	}
	if p.bootPlan.WhyUnfinished != "" {
		// What replay found before it stopped still counts.
		p.skipWithout("user data that can be checked to its end, but " + p.bootPlan.WhyUnfinished)
	}
	key := reviewKey{p.rule, p.bootPlan, p.userPlan}
	faults, done := p.cache.reviews[key]
	if !done {
		faults = planFaults(p)
		p.cache.reviews[key] = faults
	}
	for _, f := range faults {
		p.report(f)
	}
}

// mostProblems limits how many problems of one rule a finding cites.
const mostProblems = 4

// planFaults turns the running rule's problems in the user data into faults.
func planFaults(p *pass) []fault {
	plan := p.bootPlan
	problems := p.rule.problems(plan)
	if len(problems) == 0 {
		return nil
	}
	// The fix goes into the user's own text, so that is cited if it has as bad a problem.
	// A lower weight is worse.
	inUserText := p.rule.problems(p.userPlan)
	if len(inUserText) > 0 && inUserText[0].Weight <= problems[0].Weight {
		plan = p.userPlan
		problems = inUserText
	}
	var faults []fault
	for _, problem := range problems[:min(len(problems), mostProblems)] {
		faults = append(faults, faultOfProblem(p, plan, problem))
	}
	if plan == p.userPlan {
		faults[0].patch = verifiedPatch(p, problems)
	}
	return faults
}

// faultOfProblem turns a problem in the user data into a fault. The problem's weight says how bad and how sure it
// is.
func faultOfProblem(p *pass, plan *boot.Plan, problem boot.Problem) fault {
	problem = inSourceTerms(plan, problem)
	f := fault{
		summary:    boot.ForDisplay(problem.Summary),
		detail:     problem.Detail,
		outcome:    problem.Outcome,
		fix:        boot.ForDisplay(problem.Fix),
		fixChanges: userDataSetting,
		evidence:   citeProblem(p, plan, problem),
	}
	switch problem.Weight {
	case boot.Degrades:
		f.effect = degrades
	case boot.Warns:
		f.effect = degrades
		f.severity = Warning
	case boot.Suspect:
		f.confidence = possible
	}
	if problem.NotReady {
		f.effect = blocksReady
		f.recovery = needsReplacing
	}
	return f
}

// citeProblem cites the lines that a problem marks. If it marks none, it cites the user data's first line.
func citeProblem(p *pass, plan *boot.Plan, problem boot.Problem) []Evidence {
	document := plan.Input.UserData
	isBlank := strings.TrimSpace(document.Text) == ""
	var cited []Evidence
	for _, mark := range problem.Marks {
		if !isBlank && plan.Origin(mark.At).Line > 0 {
			cited = append(cited, citeMark(p, plan, mark))
		}
	}
	for _, quote := range problem.Quotes {
		cited = append(cited, Evidence{Source: quote.Source, Text: quote.Text})
	}
	if len(cited) > 0 {
		return cited
	}
	first := Evidence{Source: document.Source, Text: cmp.Or(plan.Origin(boot.Start).Text, "(no user data)")}
	if document.Origin != nil {
		first.Line = document.LineOf(0)
	}
	return []Evidence{first}
}
