package powershell

import "eksjoin-doctor/internal/boot/trace"

// This file records the calls of Start-EKSBootstrap.ps1, the script that joins a Windows node to its cluster.

// bootstrapName is the script's name, as programName returns it.
const bootstrapName = "start-eksbootstrap.ps1"

// IsBootstrapRewritten says whether the user data has edited the bootstrap script before a call, or has fetched its own
// copy.
func IsBootstrapRewritten(call *trace.Call) bool {
	isBootstrap := func(path string) bool { return programName(path) == bootstrapName }
	return len(trace.FileNames(call.Files, isBootstrap)) > 0
}

// runsCProgram completes "Line 4 ..." for a command of which isUnquotedBootstrapPath is true.
const runsCProgram = `runs C:\Program, because the script's path has a space and no quotes`

// isUnquotedBootstrapPath says whether a command is the script's path with no quotes, which is cut in two at the
// space in C:\Program Files.
func (c invocation) isUnquotedBootstrapPath() bool {
	return programName(c.name.String()) == "program" &&
		len(c.args) > 0 && programName(c.args[0].text.String()) == bootstrapName
}

// failBootstrap records a command that is meant to run the bootstrap script, and does not find it. why completes "Line
// 4 ...", and fix is the advice for the user.
func (r *runner) failBootstrap(cmd invocation, why, fix string) {
	if r.CertainlyReached() {
		failure := &trace.EarlyEnd{Kind: trace.Fails, At: cmd.nameAt, Why: why, Fix: fix}
		r.recordBootstrap(trace.BootstrapPS, cmd, failure)
	}
	r.fail(cmd.at, why)
}

// recordBootstrap records a call. skippedBy is the exit or failure that keeps it from running, or nil.
func (r *runner) recordBootstrap(program trace.Program, cmd invocation, skippedBy *trace.EarlyEnd) {
	call := &trace.Call{
		Program:       program,
		At:            cmd.at,
		Name:          cmd.nameAt,
		Env:           r.State.vars.environment(r.operators),
		EnvIncomplete: r.State.vars.incomplete,
		Files:         r.State.files.Files(),
		Certain:       r.CertainlyReached(),
		SkippedBy:     skippedBy,
		Continuation:  "`",
	}
	if r.startedByBatch {
		call.Continuation = "^"
	}
	for _, arg := range cmd.args {
		text := r.operators.join(arg.value, ",")
		call.UnsetVariables = append(call.UnsetVariables, text.UnsetVariables()...)
		call.Args = append(call.Args, trace.Arg{
			Text:             text,
			At:               arg.at,
			WordCountUnknown: arg.wordCountUnknown,
			Parameter:        arg.isParameter,
			HasColon:         arg.hasColon,
			List:             len(arg.items) > 1,
		})
	}
	r.bootstrapCall = r.Record.Add(call)
	if program == trace.BootstrapPS && skippedBy == nil {
		r.State.bootstraps++
	}
	r.endWithUnknownResult()
}
