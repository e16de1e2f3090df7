package powershell

import (
	"strings"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

// This file runs loops and switch, which are the statements that break and continue can leave. Package flow runs the
// rounds. A flow.Loop frame is the block that break leaves, and a flow.Round frame is the one that continue leaves.

// forEach runs body once for each item, with a variable set to the item.
func (r *runner) forEach(items []value, variable string, body func()) {
	itemsUnknown := !array(items).hasKnownLength()
	takeItem := func() trace.Truth {
		if itemsUnknown {
			r.setVariable(variable, unknown)
			return trace.Maybe
		}
		if len(items) == 0 {
			return trace.No
		}
		r.setVariable(variable, items[0])
		items = items[1:]
		return trace.Yes
	}
	r.Repeat(flow.Rounds[*state]{
		More:         takeItem,
		Body:         body,
		Break:        func() { r.jump(flow.Loop) },
		ForgetItems:  func() { itemsUnknown = true },
		EndIfEndless: func(*state) bool { return false }, // every list has an end
	})
}

// loopBody returns the function that runs one round of a loop. The label may be empty.
func (r *runner) loopBody(label string, body []node) func() {
	return func() {
		r.labelLoop(label)
		r.runList(body)
	}
}

// runLoop runs for, while and do.
func (r *runner) runLoop(stmt *loopStmt) {
	r.runStatement(stmt.init)
	skipsCondition := stmt.bodyFirst
	more := func() trace.Truth {
		if skipsCondition || stmt.condition == nil {
			skipsCondition = false
			return trace.Yes
		}
		holds := r.eval(stmt.condition).truth()
		if stmt.until {
			return holds.Not()
		}
		return holds
	}
	endIfEndless := func(*state) bool {
		mayBreak := strings.Contains(strings.ToLower(r.source.text(stmt).String()), "break")
		if mayBreak || !isAlwaysTrue(stmt) {
			return false
		}
		r.endEarly(trace.EarlyEnd{Kind: trace.Hangs, At: r.source.span(stmt), Why: "starts a loop that never ends"})
		return true
	}
	r.Repeat(flow.Rounds[*state]{
		More:         more,
		Body:         r.loopBody(stmt.label, stmt.body),
		Step:         func() { r.runStatement(stmt.step) },
		Break:        func() { r.jump(flow.Loop) },
		EndIfEndless: endIfEndless,
	})
}

// isAlwaysTrue says whether a loop has no condition, or is while ($true).
func isAlwaysTrue(stmt *loopStmt) bool {
	condition, isPipeline := stmt.condition.(*pipeline)
	if !isPipeline {
		return stmt.condition == nil
	}
	variable, isVariable := condition.elements[0].(*variableExpr)
	return isVariable && strings.EqualFold(variable.name, "true") && !stmt.until
}

// runSwitch runs a switch as a loop with one round.
func (r *runner) runSwitch(stmt *switchStmt) {
	subject := r.eval(stmt.subject)
	r.setVariable("_", subject)
	r.Within(flow.Loop, func() {
		r.Within(flow.Round, func() {
			r.labelLoop(stmt.label)
			r.runCases(stmt, subject)
		})
	})
}

// runCases runs every case that matches the subject, or else the default.
func (r *runner) runCases(stmt *switchStmt, subject value) {
	anyMatches := trace.No
	var defaultBody []node
	for _, each := range stmt.cases {
		if strings.EqualFold(r.source.text(each.condition).String(), "default") {
			defaultBody = each.body
			continue
		}
		wanted := r.eval(each.condition)
		matches := trace.Maybe
		if !stmt.hasOptions && subject.isKnownScalar() && wanted.isKnownScalar() {
			matches = trace.Is(strings.EqualFold(subject.text.String(), wanted.text.String()))
		}
		anyMatches = anyMatches.Or(matches)
		r.If(matches, func() { r.runList(each.body) })
	}
	r.Unless(anyMatches, func() { r.runList(defaultBody) })
}
