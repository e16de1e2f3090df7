package powershell

import (
	"strings"

	"eksjoin-doctor/internal/boot/flow"
	"eksjoin-doctor/internal/boot/trace"
)

// This file replays statements and pipelines: it works out what they would do, and executes nothing. r.State belongs to
// the current path, which is one way through the script's branches.

// runList runs statements in order, until the path leaves them or the replay reaches a limit.
func (r *runner) runList(stmts []node) {
	traps := trapsAmong(stmts)
	for i, stmt := range stmts {
		if r.State.ended {
			r.searchSkipped(stmts[i:])
			return
		}
		r.bootstrapBefore = r.bootstrapCall
		r.bootstrapCall = nil
		if traps == nil {
			r.runStatement(stmt)
		} else {
			r.runWithTraps(stmt, traps)
		}
		if r.Record.HaltedAtLimit() {
			r.Record.LocateHaltIfAny(r.source.span(stmt))
			return
		}
	}
}

// takeStep counts one step, and says whether the path goes on and the limits of the replay allow it.
func (r *runner) takeStep() bool {
	if r.depth > maxDepth {
		r.Record.HaltAtLimit(nestedTooDeeply)
	}
	// The more files have been written, the longer it takes a statement to find one.
	const writesPerStep = 256
	return !r.State.ended && r.Record.AllowWork(1+r.State.files.Writes()/writesPerStep)
}

// emit writes a value to the pipeline. Output that nothing captures is thrown away.
func (r *runner) emit(v value) {
	const itemsEmittedPerStep = 16
	items := v.asItems()
	if r.captures > 0 && r.Record.AllowWork(len(items)/itemsEmittedPerStep) {
		r.State.output = append(r.State.output, items...)
	}
}

// capture runs body, and returns what it writes to the pipeline.
func (r *runner) capture(body func()) []value {
	outerOutput := r.State.output
	r.State.output = nil
	r.captures++
	body()
	r.captures--
	output := r.State.output
	r.State.output = outerOutput
	return output
}

// runStatement runs a statement, and emits its output.
func (r *runner) runStatement(stmt node) {
	if stmt == nil || !r.takeStep() {
		return
	}
	r.depth++
	defer func() { r.depth-- }()
	switch stmt := stmt.(type) {
	case *pipeline:
		r.runPipeline(stmt)
	case *assignment:
		evaluator{r}.assign(stmt)
	case *ifStmt:
		holds := r.eval(stmt.condition).truth()
		r.Branch(holds, func() { r.runList(stmt.then) }, func() { r.runList(stmt.otherwise) })
	case *foreachStmt:
		if items := r.eval(stmt.items); items.kind != nullKind {
			r.forEach(items.asItems(), stmt.name, r.loopBody(stmt.label, stmt.body))
		}
	case *loopStmt:
		r.runLoop(stmt)
	case *switchStmt:
		r.runSwitch(stmt)
	case *tryStmt:
		r.runTry(stmt)
	case *functionStmt:
		withoutScope := stmt.name[strings.LastIndex(stmt.name, ":")+1:] // as in global:name
		r.State.vars.current()[functionPrefix+withoutScope] = r.eval(stmt.block)
	case *jumpStmt:
		r.runJump(stmt)
	case *namedBlock:
		r.runNamedBlock(stmt)
	case *declaration:
		r.runDeclaration(stmt)
	}
}

// runNamedBlock runs a function's begin, process or end block.
func (r *runner) runNamedBlock(stmt *namedBlock) {
	body := func() { r.Within(flow.Function, func() { r.runList(stmt.body) }) }
	body()
	if stmt.keyword == "process" {
		r.forEach([]value{unknown}, "_", body) // it runs again for each further item that is piped in
	}
}

// runDeclaration notes what a declaration may do. Replay does not read its inside.
func (r *runner) runDeclaration(stmt *declaration) {
	switch stmt.keyword {
	case "data":
		r.setVariable(stmt.name, unknown)
	case "class", "workflow", "configuration":
		r.NoteUnreadableCode(r.source.span(stmt))
	case "using":
		if stmt.name == "module" {
			r.NoteUnreadableCode(r.source.span(stmt))
			r.State.vars.incomplete = true
		}
	}
}

func (r *runner) runPipeline(pipe *pipeline) {
	var input pipedInput
	for i, element := range pipe.elements {
		if i == len(pipe.elements)-1 && pipe.file == nil {
			r.runElement(element, input)
			return
		}
		output := r.capture(func() { r.runElement(element, input) })
		input = pipedInput{items: output, exists: true}
	}
	r.writeFile(r.eval(pipe.file), array(input.items), pipe.mode)
}

// runElement runs one command or expression of a pipeline, and emits its output.
func (r *runner) runElement(element node, input pipedInput) {
	if cmd, isCommand := element.(*command); isCommand {
		r.runCommand(cmd, input)
		return
	}
	if result := r.eval(element); hasOutput(element) {
		r.emit(result)
	}
}

// hasOutput says whether an expression that stands as a statement emits its value. $i++ and [void]... do not.
func hasOutput(expr node) bool {
	switch expr := expr.(type) {
	case *unaryExpr:
		return expr.op != "++" && expr.op != "--"
	case *castExpr:
		return expr.name != "void"
	}
	return true
}

// runJump runs throw, return, break, continue or exit. With nothing to jump out of, the middle three exit too.
func (r *runner) runJump(stmt *jumpStmt) {
	operand := r.eval(stmt.value)
	at := r.source.span(stmt)
	hasJumped := false
	switch stmt.keyword {
	case "throw":
		r.throw(at, "throws an error")
		return
	case "return":
		if stmt.value != nil {
			r.emit(operand)
		}
		hasJumped = r.jump(flow.Function)
	case "break":
		hasJumped = r.jumpToLabel(flow.Loop, stmt.label)
	case "continue":
		hasJumped = r.jumpToLabel(flow.Round, stmt.label)
	}
	if hasJumped {
		return
	}
	status := operand.text.String()
	isFailure := stmt.keyword == "exit" && operand.isKnownScalar() && status != "" && status != "0"
	switch {
	case status == restartStatus:
		r.noteUnreadableProgram(at)
		if r.CertainlyReached() {
			r.Abandon(at, "it restarts the instance with exit 3010, and this tool does not follow the next run")
		}
		r.State.ended = true
	case isFailure && !r.isNestedScript():
		r.endEarly(trace.EarlyEnd{Kind: trace.Fails, At: at, Why: "exits with status " + status})
	default:
		r.endEarly(trace.EarlyEnd{Kind: trace.Exits, At: at, Why: "exits"})
	}
}

// restartStatus is the exit status at which EC2Launch v2 restarts the machine, and then runs the script again.
const restartStatus = "3010"
