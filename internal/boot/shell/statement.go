package shell

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

func (r *runner) list(stmts []*syntax.Stmt) {
	for i, stmt := range stmts {
		if r.State.dead {
			r.skip(stmts[i:])
			return
		}
		r.stmt(stmt)
	}
}

func (r *runner) stmt(stmt *syntax.Stmt) {
	if r.depth > trace.MaxDepth {
		r.Record.Refuse("it nests more than %d deep", trace.MaxDepth)
	}
	if r.State.dead {
		return
	}
	unseen := len(r.Record.Unseen)
	defer func() {
		if r.Record.Halted() || len(r.Record.Unseen) > unseen {
			r.Record.Locate(r.span(stmt))
			r.Record.LocateUnseen(unseen, r.span(stmt))
		}
	}()
	if !r.Record.Spend(1 + r.State.files.Writes()>>6) {
		return
	}
	r.depth++
	defer func() { r.depth-- }()
	run := func() { r.redirected(stmt.Redirs, func() { r.command(stmt.Cmd) }) }
	switch {
	case stmt.Background:
		outer := r.background
		r.background = true
		r.process(run)
		r.background = outer
		r.State.status = 0
	case stmt.Negated:
		r.State.status = statusOf(r.test(run).Not())
	default:
		run()
		r.checkFailure(stmt)
	}
}

// checkFailure follows the trap on ERR and set -e, after a statement that certainly failed.
func (r *runner) checkFailure(stmt *syntax.Stmt) {
	if r.State.dead || r.tested > 0 || r.State.status <= 0 {
		return
	}
	switch cmd := stmt.Cmd.(type) {
	case *syntax.CallExpr, *syntax.Subshell, *syntax.TestClause, *syntax.ArithmCmd, *syntax.LetClause:
	case *syntax.BinaryCmd:
		if cmd.Op == syntax.AndStmt || cmd.Op == syntax.OrStmt {
			return
		}
	default:
		return
	}
	why := r.failure
	if why == "" {
		why = "fails"
	}
	stop := trace.Stop{Kind: trace.Fails, At: r.span(stmt), Why: why}
	r.trapError(stop)
	if r.State.errexit {
		r.halt(stop)
	}
}

func statusOf(t trace.Truth) int {
	return [...]int{trace.Maybe: unknownStatus, trace.Yes: 0, trace.No: 1}[t]
}

// test runs a condition, and says whether it succeeded.
func (r *runner) test(condition func()) trace.Truth {
	r.tested++
	condition()
	r.tested--
	if r.State.status == unknownStatus {
		return trace.Maybe
	}
	return trace.Is(r.State.status == 0)
}

func (r *runner) command(cmd syntax.Command) {
	if _, simple := cmd.(*syntax.CallExpr); !simple {
		r.lastCall = nil
		r.failure = ""
	}
	switch cmd := cmd.(type) {
	case nil:
		r.State.status = 0
	case *syntax.CallExpr:
		r.call(cmd)
	case *syntax.DeclClause:
		r.declare(cmd)
	case *syntax.Block:
		r.list(cmd.Stmts)
	case *syntax.Subshell:
		r.process(func() { r.list(cmd.Stmts) })
	case *syntax.BinaryCmd:
		r.binary(cmd)
	case *syntax.IfClause:
		r.ifClause(cmd)
	case *syntax.CaseClause:
		r.caseItems(r.word(cmd.Word), cmd.Items)
	case *syntax.ForClause:
		r.forClause(cmd)
	case *syntax.WhileClause:
		r.whileClause(cmd)
	case *syntax.FuncDecl:
		if cmd.Name != nil {
			r.Record.Spend(len(r.State.funcs) / 16)
			r.State.funcs = maps.Clone(r.State.funcs)
			r.State.funcs[cmd.Name.Value] = function{cmd.Body, r.src}
		}
		r.State.status = 0
	case *syntax.TestClause:
		r.State.status = statusOf(r.condition(cmd.X))
	case *syntax.ArithmCmd:
		r.State.status = statusOf(r.nonZero(cmd.X))
	case *syntax.LetClause:
		for _, expr := range cmd.Exprs {
			r.State.status = statusOf(r.nonZero(expr))
		}
	case *syntax.TimeClause:
		if cmd.Stmt != nil {
			r.stmt(cmd.Stmt)
		}
	default:
		r.unreadable(r.span(cmd))
	}
}

func (r *runner) binary(cmd *syntax.BinaryCmd) {
	if cmd.Op == syntax.AndStmt || cmd.Op == syntax.OrStmt {
		first := r.test(func() { r.stmt(cmd.X) })
		status := r.State.status
		if cmd.Op == syntax.OrStmt {
			first = first.Not()
			status = 0
		}
		r.Branch(first, func() { r.stmt(cmd.Y) }, func() { r.State.status = status })
		return
	}
	piped := r.capture(func() { r.process(func() { r.stmt(cmd.X) }) })
	first := r.State.status
	failure := r.failure
	call := r.lastCall
	stdin := r.stdin
	if r.State.dead {
		return
	}
	r.stdin = &piped
	r.process(func() { r.stmt(cmd.Y) })
	r.stdin = stdin
	if r.State.pipefail && r.State.status == 0 {
		r.State.status = first
		r.failure = failure
	}
	if call != nil {
		r.lastCall = call
	}
}

// capture returns what body prints.
func (r *runner) capture(body func()) trace.Text {
	outer := r.State.out
	capturing := r.capturing
	r.State.out = trace.Text{}
	r.capturing = true
	body()
	out := r.State.out
	r.State.out = outer
	r.capturing = capturing
	return out
}

func (r *runner) print(text trace.Text) {
	if r.capturing {
		r.State.out = r.Record.Concat(r.State.out, text)
	}
}

func (r *runner) ifClause(clause *syntax.IfClause) {
	switch {
	case clause == nil:
		r.State.status = 0
	case len(clause.Cond) == 0:
		r.list(clause.Then)
	default:
		r.Branch(r.test(func() { r.list(clause.Cond) }), func() { r.list(clause.Then) }, func() { r.ifClause(clause.Else) })
	}
}

func (r *runner) caseItems(subject trace.Text, items []*syntax.CaseItem) {
	if len(items) == 0 {
		r.State.status = 0
		return
	}
	matched := trace.No
	for _, pattern := range items[0].Patterns {
		matched = matched.Or(r.matches(subject, pattern))
	}
	r.Branch(matched, func() {
		for i, item := range items {
			r.list(item.Stmts)
			if item.Op == syntax.Resume {
				r.caseItems(subject, items[i+1:])
			}
			if item.Op != syntax.Fallthrough {
				return
			}
		}
	}, func() { r.caseItems(subject, items[1:]) })
}

func (r *runner) forClause(clause *syntax.ForClause) {
	switch loop := clause.Loop.(type) {
	case *syntax.CStyleLoop:
		r.arithmetic(loop.Init)
		more := func() trace.Truth {
			if loop.Cond == nil {
				return trace.Yes
			}
			return r.nonZero(loop.Cond)
		}
		r.loop(clause, clause.Do, flow.Rounds[*state]{More: more, Step: func() { r.arithmetic(loop.Post) }})
	case *syntax.WordIter:
		items := r.State.args.items
		open := r.State.args.vague
		if loop.InPos.IsValid() {
			args, _ := r.fields(loop.Items)
			items = texts(args)
			open = slices.ContainsFunc(args, func(arg trace.Arg) bool { return arg.Loose || strings.ContainsAny(arg.String(), "*?") })
		}
		more := func() trace.Truth {
			if open {
				r.State.set(loop.Name.Value, scalar(unknown))
				return trace.Maybe
			}
			if len(items) == 0 {
				return trace.No
			}
			r.State.set(loop.Name.Value, scalar(items[0]))
			items = items[1:]
			return trace.Yes
		}
		r.loop(clause, clause.Do, flow.Rounds[*state]{More: more, Step: func() {}, Open: func() { open = true }})
	}
}

func (r *runner) whileClause(clause *syntax.WhileClause) {
	more := func() trace.Truth {
		holds := r.test(func() { r.list(clause.Cond) })
		if clause.Until {
			return holds.Not()
		}
		return holds
	}
	r.loop(clause, clause.Do, flow.Rounds[*state]{More: more, Step: func() {}})
}

// loop adds to rounds what all of the shell's loops share, and runs them.
func (r *runner) loop(clause syntax.Node, body []*syntax.Stmt, rounds flow.Rounds[*state]) {
	rounds.Body = func() { r.list(body) }
	rounds.Leave = func() {
		r.State.status = 0
		r.jump(flow.Loop, 1)
	}
	rounds.Hangs = func(before *state) bool {
		hangs := sameVariables(before, r.State) && endless(clause)
		if hangs {
			r.halt(trace.Stop{Kind: trace.Hangs, At: r.span(clause), Why: "loops for ever"})
		}
		return hangs
	}
	if exact := r.Repeat(rounds); !exact {
		r.State.status = unknownStatus
	}
}

func sameVariables(a, b *state) bool {
	for name, v := range b.vars {
		if !v.equal(a.vars[name]) {
			return false
		}
	}
	return true
}

// endless says that a loop is of a kind that need not end, unlike one over a list.
func endless(clause syntax.Node) bool {
	loop, isFor := clause.(*syntax.ForClause)
	if !isFor {
		return true
	}
	_, counted := loop.Loop.(*syntax.CStyleLoop)
	return counted
}

func texts(args []trace.Arg) []trace.Text {
	out := make([]trace.Text, len(args))
	for i, arg := range args {
		out[i] = arg.Text
	}
	return out
}
