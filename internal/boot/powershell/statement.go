package powershell

import (
	"strings"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

func (r *runner) list(stmts []node) {
	traps := trapsAmong(stmts)
	for i, stmt := range stmts {
		if r.State.dead {
			r.skip(stmts[i:])
			return
		}
		r.callBefore = r.lastCall
		r.lastCall = nil
		if traps == nil {
			r.run(stmt)
		} else {
			r.runTrapped(stmt, traps)
		}
		if r.Record.Halted() {
			r.Record.Locate(r.span(stmt))
			return
		}
	}
}

// descend says whether the limits allow one more step. If they do, the caller owes r.depth--.
func (r *runner) descend() bool {
	if r.depth > 4*trace.MaxDepth {
		r.Record.Refuse("it nests too deeply")
	}
	if r.State.dead || !r.Record.Spend(1+r.State.files.Writes()>>8) {
		return false
	}
	r.depth++
	return true
}

func (r *runner) emit(v value) {
	items := v.unrolled()
	if r.capturing > 0 && r.Record.Spend(len(items)>>4) {
		r.State.out = append(r.State.out, items...)
	}
}

func (r *runner) capture(body func()) []value {
	outer := r.State.out
	r.State.out = nil
	r.capturing++
	body()
	r.capturing--
	out := r.State.out
	r.State.out = outer
	return out
}

// run runs a statement, and emits its output.
func (r *runner) run(stmt node) {
	if stmt == nil || !r.descend() {
		return
	}
	defer func() { r.depth-- }()
	switch stmt := stmt.(type) {
	case *pipeline:
		r.pipeline(stmt)
	case *assignment:
		r.assignment(stmt)
	case *ifStmt:
		r.Branch(r.eval(stmt.condition).truth(), func() { r.list(stmt.then) }, func() { r.list(stmt.rest) })
	case *foreachStmt:
		items := r.eval(stmt.items)
		if items.kind != null {
			r.each(items.unrolled(), stmt.name, r.loopBody(stmt.label, stmt.body))
		}
	case *loopStmt:
		r.loopStatement(stmt)
	case *switchStmt:
		r.switchStatement(stmt)
	case *tryStmt:
		r.try(stmt)
	case *functionStmt:
		name := stmt.name[strings.LastIndex(stmt.name, ":")+1:]
		r.State.scopes[len(r.State.scopes)-1]["function:"+name] = r.eval(stmt.block)
	case *jumpStmt:
		r.jumpStatement(stmt)
	case *namedBlock:
		r.namedBlock(stmt)
	case *declaration:
		r.declaration(stmt)
	}
}

func (r *runner) namedBlock(stmt *namedBlock) {
	body := func() { r.Within(flow.Function, func() { r.list(stmt.body) }) }
	body()
	if stmt.keyword == "process" {
		r.each([]value{unknown}, "_", body) // once more for each further item that is piped in
	}
}

func (r *runner) declaration(stmt *declaration) {
	switch stmt.keyword {
	case "data":
		r.set(stmt.name, unknown)
	case "class", "workflow", "configuration":
		r.Unseen(r.span(stmt))
	case "using":
		if stmt.name == "module" {
			r.Unseen(r.span(stmt))
			r.State.foreign = true
		}
	}
}

func (r *runner) pipeline(pipe *pipeline) {
	var input []value
	for i, element := range pipe.elements {
		run := func() {
			switch element := element.(type) {
			case *command:
				r.command(element, input, i > 0)
			case *unaryExpr:
				if v := r.eval(element); element.op != "++" && element.op != "--" {
					r.emit(v)
				}
			case *castExpr:
				if v := r.eval(element); element.name != "void" {
					r.emit(v)
				}
			default:
				r.emit(r.eval(element))
			}
		}
		if i == len(pipe.elements)-1 && pipe.file == nil {
			run()
			return
		}
		input = r.capture(run)
	}
	r.write(r.eval(pipe.file), array(input), pipe.appending)
}

// each runs body with a variable set to each item.
func (r *runner) each(items []value, name string, body func()) {
	counted := array(items).counted()
	more := func() trace.Truth {
		if !counted {
			r.set(name, unknown)
			return trace.Maybe
		}
		if len(items) == 0 {
			return trace.No
		}
		r.set(name, items[0])
		items = items[1:]
		return trace.Yes
	}
	r.Repeat(flow.Rounds[*state]{
		More: more, Body: body, Step: func() {}, Leave: func() { r.jump(flow.Loop) },
		Open: func() { counted = false }, Hangs: func(*state) bool { return false },
	})
}

func (r *runner) loopBody(label string, body []node) func() {
	return func() {
		r.labelLoop(label)
		r.list(body)
	}
}

func (r *runner) loopStatement(stmt *loopStmt) {
	r.run(stmt.init)
	first := stmt.bodyFirst
	more := func() trace.Truth {
		if first || stmt.condition == nil {
			first = false
			return trace.Yes
		}
		holds := r.eval(stmt.condition).truth()
		if stmt.until {
			return holds.Not()
		}
		return holds
	}
	r.Repeat(flow.Rounds[*state]{
		More: more, Body: r.loopBody(stmt.label, stmt.body), Step: func() { r.run(stmt.step) },
		Leave: func() { r.jump(flow.Loop) },
		Hangs: func(*state) bool {
			hangs := alwaysTrue(stmt) && !strings.Contains(strings.ToLower(r.written(stmt).String()), "break")
			if hangs {
				r.halt(trace.Stop{Kind: trace.Hangs, At: r.span(stmt), Why: "loops for ever"})
			}
			return hangs
		},
	})
}

func alwaysTrue(stmt *loopStmt) bool {
	pipe, ok := stmt.condition.(*pipeline)
	if !ok {
		return stmt.condition == nil
	}
	v, ok := pipe.elements[0].(*variableExpr)
	return ok && strings.EqualFold(v.name, "true") && !stmt.until
}

func (r *runner) switchStatement(stmt *switchStmt) {
	subject := r.eval(stmt.subject)
	r.set("_", subject)
	r.Within(flow.Loop, func() {
		r.Within(flow.Round, func() {
			r.labelLoop(stmt.label)
			matched := trace.No
			var fallback []node
			for i, label := range stmt.labels {
				if strings.EqualFold(r.written(label).String(), "default") {
					fallback = stmt.bodies[i]
					continue
				}
				matches := trace.Maybe
				if want := r.eval(label); stmt.plain && subject.known() && want.known() {
					matches = trace.Is(strings.EqualFold(subject.text.String(), want.text.String()))
				}
				matched = matched.Or(matches)
				r.Branch(matches, func() { r.list(stmt.bodies[i]) }, func() {})
			}
			r.Branch(matched, func() {}, func() { r.list(fallback) })
		})
	})
}

func (r *runner) jumpStatement(stmt *jumpStmt) {
	v := r.eval(stmt.value)
	at := r.span(stmt)
	switch stmt.keyword {
	case "throw":
		r.throw(at, "throws an error")
		return
	case "return":
		if stmt.value != nil {
			r.emit(v)
		}
		if r.jump(flow.Function) {
			return
		}
	case "break":
		if r.jumpTo(flow.Loop, stmt.label) {
			return
		}
	case "continue":
		if r.jumpTo(flow.Round, stmt.label) {
			return
		}
	}
	switch code := v.text.String(); {
	case code == "3010":
		// EC2Launch v2 restarts the machine and runs the script again.
		r.unseen(at)
		if r.Certain() {
			r.Leave(at, "it restarts the machine with exit 3010, and replay does not follow the next run")
		}
		r.State.dead = true
	case stmt.keyword == "exit" && v.known() && code != "" && code != "0" && !r.nested():
		r.halt(trace.Stop{Kind: trace.Fails, At: at, Why: "exits with status " + code})
	default:
		r.halt(trace.Stop{Kind: trace.Exits, At: at, Why: "exits"})
	}
}
