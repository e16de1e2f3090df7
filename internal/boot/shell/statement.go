package shell

import (
	"cmp"
	"maps"

	"mvdan.cc/sh/v3/syntax"

	"eksjoin-doctor/internal/boot/trace"
)

// This file replays lists of statements, and compound commands such as if, case and pipelines. It executes nothing. If
// only the node can decide a condition, r.Branch follows both sides and merges their states.

// runList runs statements in order, until an exit, a break or the like leaves them.
func (r *runner) runList(stmts []*syntax.Stmt) {
	for i, stmt := range stmts {
		if r.State.ended {
			r.searchSkipped(stmts[i:])
			return
		}
		r.runStatement(stmt)
	}
}

// runStatement runs a statement within the limits of the replay.
func (r *runner) runStatement(stmt *syntax.Stmt) {
	if r.inside.statements > trace.MaxDepth {
		r.Record.HaltAtLimit("it is nested more than %d levels deep", trace.MaxDepth)
	}
	if r.State.ended {
		return
	}
	unreadableBefore := len(r.Record.UnreadableCode)
	// The more files have been written, the longer it takes a statement to find one.
	const writesPerStep = 64
	if r.Record.AllowWork(1 + r.State.files.disk.Writes()/writesPerStep) {
		r.inside.statements++
		r.runWithModifiers(stmt)
		r.inside.statements--
	}
	// If the statement passed a limit or ran unreadable code, and no line is known for that yet, it is this one.
	if r.Record.HaltedAtLimit() || len(r.Record.UnreadableCode) > unreadableBefore {
		r.Record.LocateHaltIfAny(r.source.span(stmt))
		r.Record.LocateUnreadableCode(unreadableBefore, r.source.span(stmt))
	}
}

// runWithModifiers runs a statement's command with its redirections, and with any ! before it or & after it.
func (r *runner) runWithModifiers(stmt *syntax.Stmt) {
	run := func() { r.withRedirects(stmt.Redirs, func() { r.runCommand(stmt.Cmd) }) }
	switch {
	case stmt.Background:
		r.inBackground(run)
		r.State.status = 0
	case stmt.Negated:
		r.setStatus(r.succeeds(run).Not())
	default:
		run()
		r.handleFailure(stmt)
	}
}

// handleFailure runs the trap on ERR and applies set -e, if a statement certainly failed.
func (r *runner) handleFailure(stmt *syntax.Stmt) {
	hasFailed := r.State.status > 0 && !r.State.ended
	if !hasFailed || r.inside.conditions > 0 || !triggersErrexit(stmt.Cmd) {
		return
	}
	earlyEnd := trace.EarlyEnd{
		Kind: trace.Fails,
		At:   r.source.span(stmt),
		Why:  cmp.Or(r.last.failure.why, "fails"),
		Fix:  r.last.failure.fix,
	}
	r.runErrorTrap(earlyEnd)
	if r.State.options.errexit {
		r.endEarly(earlyEnd)
	}
}

// triggersErrexit says whether set -e looks at a command's own status. For a compound command, it looks only at
// the commands inside.
func triggersErrexit(command syntax.Command) bool {
	switch command := command.(type) {
	case *syntax.CallExpr, *syntax.Subshell, *syntax.TestClause, *syntax.ArithmCmd, *syntax.LetClause:
		return true
	case *syntax.BinaryCmd:
		return isPipeline(command)
	}
	return false
}

func isPipeline(command *syntax.BinaryCmd) bool {
	return command.Op != syntax.AndStmt && command.Op != syntax.OrStmt
}

// setStatus sets $? from the result of a test.
func (r *runner) setStatus(success trace.Truth) {
	switch success {
	case trace.Yes:
		r.State.status = 0
	case trace.No:
		r.State.status = 1
	default:
		r.State.status = unknownStatus
	}
}

// succeeds runs commands as a condition, and says whether they succeed.
func (r *runner) succeeds(condition func()) trace.Truth {
	r.inside.conditions++
	condition()
	r.inside.conditions--
	if r.State.status == unknownStatus {
		return trace.Maybe
	}
	return trace.Is(r.State.status == 0)
}

func (r *runner) runCommand(command syntax.Command) {
	if call, isSimple := command.(*syntax.CallExpr); isSimple {
		r.runSimpleCommand(call)
		return
	}
	r.last.bootstrap = nil
	r.last.failure = failure{}
	switch command := command.(type) {
	case nil: // only a redirection
		r.State.status = 0
	case *syntax.DeclClause:
		r.declare(command)
	case *syntax.Block:
		r.runList(command.Stmts)
	case *syntax.Subshell:
		r.inSubshell(func() { r.runList(command.Stmts) })
	case *syntax.BinaryCmd:
		if isPipeline(command) {
			r.runPipeline(command.X, command.Y)
		} else {
			r.runAndOr(command)
		}
	case *syntax.IfClause:
		r.runIf(command)
	case *syntax.CaseClause:
		r.runCase(r.expand().word(command.Word), command.Items)
	case *syntax.ForClause:
		r.runFor(command)
	case *syntax.WhileClause:
		r.runWhile(command)
	case *syntax.FuncDecl:
		r.defineFunction(command)
	case *syntax.TestClause:
		r.setStatus(r.test().expression(command.X))
	case *syntax.ArithmCmd:
		r.setStatus(r.calculate().isNonZero(command.X))
	case *syntax.LetClause:
		for _, expr := range command.Exprs {
			r.setStatus(r.calculate().isNonZero(expr))
		}
	case *syntax.TimeClause:
		if command.Stmt != nil {
			r.runStatement(command.Stmt)
		}
	default:
		r.noteUnreadableAndForgetVariables(r.source.span(command))
	}
}

func (r *runner) defineFunction(declaration *syntax.FuncDecl) {
	if declaration.Name != nil {
		r.Record.CountWork(len(r.State.functions) / namesPerStep)
		r.State.functions = maps.Clone(r.State.functions)
		r.State.functions[declaration.Name.Value] = function{body: declaration.Body, source: r.source}
	}
	r.State.status = 0
}

// runAndOr runs X && Y, or X || Y.
func (r *runner) runAndOr(command *syntax.BinaryCmd) {
	runsSecond := r.succeeds(func() { r.runStatement(command.X) })
	statusOtherwise := r.State.status
	if command.Op == syntax.OrStmt {
		runsSecond = runsSecond.Not()
		statusOtherwise = 0
	}
	r.Branch(runsSecond, func() { r.runStatement(command.Y) }, func() { r.State.status = statusOtherwise })
}

// runPipeline runs left | right.
func (r *runner) runPipeline(left, right *syntax.Stmt) {
	output := r.capture(func() {
		r.inSubshell(func() { r.runStatement(left) })
	})
	if r.State.ended {
		return
	}
	leftStatus := r.State.status
	leftCommand := r.last

	outerStdin := r.stdin
	r.stdin = &output
	r.inSubshell(func() { r.runStatement(right) })
	r.stdin = outerStdin

	// With pipefail, the left side's status counts if the right side succeeds.
	if r.State.options.pipefail && r.State.status == 0 {
		r.fail(leftStatus, leftCommand.failure)
	}
	// After bootstrap.sh | tee, the next line may still be meant as more arguments of bootstrap.sh.
	r.last.bootstrap = cmp.Or(leftCommand.bootstrap, r.last.bootstrap)
}

// runIf runs an if, an elif or an else. The clause is nil where an if has no else.
func (r *runner) runIf(clause *syntax.IfClause) {
	switch {
	case clause == nil:
		r.State.status = 0
	case len(clause.Cond) == 0: // else
		r.runList(clause.Then)
	default:
		holds := r.succeeds(func() { r.runList(clause.Cond) })
		r.Branch(holds, func() { r.runList(clause.Then) }, func() { r.runIf(clause.Else) })
	}
}

// runCase runs the first of the items that matches the subject.
func (r *runner) runCase(subject trace.Text, items []*syntax.CaseItem) {
	if len(items) == 0 {
		r.State.status = 0
		return
	}
	matches := trace.No
	for _, glob := range items[0].Patterns {
		matches = matches.Or(r.expand().matches(subject, glob))
	}
	runFirst := func() {
		for i, item := range items {
			r.runList(item.Stmts)
			if item.Op == syntax.Resume { // ;;& tries the later items too
				r.runCase(subject, items[i+1:])
			}
			if item.Op != syntax.Fallthrough { // ;& runs the next item without trying it
				return
			}
		}
	}
	r.Branch(matches, runFirst, func() { r.runCase(subject, items[1:]) })
}
