package analyzers

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot"
)

// readsPlan says whether the rule judges user data: by itself, or through the problems that replay meets.
func (r *rule) readsPlan() bool {
	return r.review != nil || slices.Contains(boot.Causes, boot.Cause(r.id))
}

// problems lists a rule's problems in a plan, worst first.
func (r *rule) problems(plan *boot.Plan) []boot.Problem {
	if plan == nil {
		return nil
	}
	var found []boot.Problem
	if r.review != nil {
		found = r.review(plan)
	}
	for _, problem := range plan.Problems {
		if string(problem.Cause) == r.id {
			found = append(found, problem)
		}
	}
	slices.SortStableFunc(found, func(a, b boot.Problem) int { return cmp.Compare(a.Weight, b.Weight) })
	return found
}

type reviewKey struct {
	rule      *rule
	plan, own *boot.Plan
}

// reviewPlan reports the running rule's problems in the node's user data.
func (p *pass) reviewPlan() {
	if p.plan == nil {
		p.skip("the user data")
		return
	}
	if p.plan.Refused != "" {
		// What replay found before it stopped still counts.
		p.skip("user data within replay's limits: " + p.plan.Refused)
	}
	key := reviewKey{p.rule, p.plan, p.userPlan}
	faults, done := p.shared.reviews[key]
	if !done {
		faults = p.planFaults()
		p.shared.reviews[key] = faults
	}
	for _, f := range faults {
		p.report(f)
	}
}

// mostProblems bounds the problems of one rule that a finding cites.
const mostProblems = 4

func (p *pass) planFaults() (faults []fault) {
	plan, problems := p.plan, p.rule.problems(p.plan)
	if len(problems) == 0 {
		return nil
	}
	// The user's own text is where the fix goes, so it speaks wherever it has the fault too.
	if own := p.rule.problems(p.userPlan); len(own) > 0 && own[0].Weight <= problems[0].Weight {
		plan = p.userPlan
		problems = own
	}
	for _, problem := range problems[:min(len(problems), mostProblems)] {
		faults = append(faults, p.faultOf(plan, problem))
	}
	if plan == p.userPlan {
		faults[0].patch = p.patch(problems)
	}
	return faults
}

func (p *pass) faultOf(plan *boot.Plan, problem boot.Problem) fault {
	problem = inSourceTerms(plan, problem)
	f := fault{summary: boot.Shown(problem.Summary), detail: problem.Detail, outcome: problem.Outcome, fix: boot.Shown(problem.Fix)}
	f.changes = userDataSetting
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
	for _, mark := range problem.Marks {
		if origin := plan.Origin(mark.At); origin.Line > 0 {
			f.evidence = append(f.evidence, p.citeMark(plan, mark))
		}
	}
	if strings.TrimSpace(plan.Input.UserData.Text) == "" {
		f.evidence = nil
	}
	for _, quote := range problem.Quotes {
		f.evidence = append(f.evidence, Evidence{Source: quote.Source, Text: quote.Text})
	}
	if len(f.evidence) == 0 {
		firstLine := cmp.Or(plan.Origin(boot.Start).Text, "(no user data)")
		f.evidence = []Evidence{{Source: plan.Input.UserData.Source, Text: firstLine}}
		if document := plan.Input.UserData; document.Origin != nil {
			f.evidence[0].Line = document.LineOf(0)
		}
	}
	return f
}
