package boot

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot/batch"
	"eksjoin-doctor/internal/boot/powershell"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/boot/unwrap"
)

// This file replays EC2Launch, the agent that runs user data on Windows. It reads two forms: scripts between tags
// such as <powershell>, and a YAML list of tasks. ec2launch_tags.go has the first form.

var (
	// persistTag makes EC2Launch run the user data at every boot.
	persistTag = regexp.MustCompile(`(?i)<persist>\s*true\s*</persist>`)
	// tasksKey shows user data to be a list of tasks, in YAML or JSON.
	tasksKey = newLinePattern(`^\s*tasks *:|"tasks"\s*:`, "tasks")
	// powerShellCode matches a line that PowerShell can run and cmd.exe cannot, such as & $script or $name = 1.
	powerShellCode = regexp.MustCompile(`(?m)^\s*(& |\[string\]\$|\$\w+ *=)`)
)

// ec2Launch runs the scripts in Windows user data.
type ec2Launch struct {
	*replayer
	machine *powershell.Machine
	// isV1 says that the AMI is Windows Server 2019, which has EC2Launch v1. Any other is taken to have v2.
	isV1 bool
}

// replayWindows replays the scripts, and adds the settings of each bootstrap call that may run to the plan.
func replayWindows(r *replayer) {
	persists := persistTag.MatchString(r.userData())
	launch := ec2Launch{
		replayer: r,
		machine:  &powershell.Machine{Record: r.Record, RunsAfterRestart: persists},
		isV1:     strings.HasPrefix(r.Input.AMIName, "Windows_Server-2019-"),
	}
	launch.run()
	// If a script passed a limit of the replay, keep what was found before that.
	r.Record.ResumeIfHalted()
	for _, call := range r.Record.Calls {
		if call.Program == trace.BootstrapSh {
			r.report(linuxOnWindowsProblem(call.Name))
		} else if call.SkippedBy == nil {
			r.Bootstraps = append(r.Bootstraps, replayBootstrapPS(r, call))
		}
	}
}

func (e ec2Launch) run() {
	text := strings.TrimSpace(e.userData())
	switch {
	case text == "":
		return
	case e.karpenterAddsBootstrap():
		// Karpenter puts the whole user data inside a <powershell> block of its own.
		if tags := tagsInScript(e.userData()); len(tags) > 0 {
			e.report(karpenterTagsProblem(tags))
		} else {
			e.machine.Run(e.source)
		}
	case tasksKey.isIn(text) && !strings.HasPrefix(text, "<") && len(tagsInScript(e.userData())) == 0:
		e.runTasks()
	default:
		e.runTags()
	}
}

// runTasks replays user data in the YAML form, which only EC2Launch v2 reads.
func (e ec2Launch) runTasks() {
	root, _, err := unwrap.YAML(e.source)
	if !e.checkParsed(err, tasksDocument) {
		return
	}
	if e.isV1 {
		e.report(notRunProblem(MarkAt(firstLine(e.source), ""),
			"The user data is YAML, but Windows Server 2019 has EC2Launch v1, which does not read YAML.",
			addTagsFix))
		return
	}
	if root.Get("version") == nil {
		e.report(notRunProblem(MarkAt(firstLine(e.source), ""),
			"The YAML does not have a version key, so EC2Launch will not run any of its tasks.",
			"Add version: 1.1 as the first line of the user data."))
		return
	}
	for _, task := range root.Get("tasks").Elements() {
		switch task.Get("task").Scalar().String() {
		case "executeProgram":
			e.Record.UnreadableCode = append(e.Record.UnreadableCode, task.At)
		case "executeScript":
			for _, input := range task.Get("inputs").Elements() {
				e.runTaskScript(input)
			}
		}
	}
}

// runTaskScript runs one of the inputs of an executeScript task.
func (e ec2Launch) runTaskScript(input *unwrap.Value) {
	e.machine.RunsAfterRestart = input.Get("frequency").Scalar().String() == "always"
	script := input.Get("content").Scalar()
	if input.Get("type").Scalar().String() == "batch" {
		e.runBatch(script)
	} else {
		e.machine.Run(script)
	}
}

// runBatch runs a script that EC2Launch gives to cmd.exe.
func (e ec2Launch) runBatch(script trace.Text) {
	text := script.String()
	startsPowerShell := strings.Contains(strings.ToLower(text), "powershell")
	switch {
	case endsLinesInCR(text):
		e.report(carriageReturnProblem(script))
	case powerShellCode.MatchString(text) && !startsPowerShell:
		e.report(notRunProblem(MarkAt(firstLine(script), "PowerShell"),
			"The script is written in PowerShell, but EC2Launch gives it to cmd.exe, which cannot run it.",
			"Replace the <script> tags with <powershell> tags. In a YAML task, set type: powershell."))
	default:
		batch.Run(script, e.machine)
	}
}

// notRunProblem describes a script that EC2Launch will not run.
func notRunProblem(marks []Mark, summary, fix string) Problem {
	return Problem{Cause: NotExecuted, Weight: scriptLost, Summary: summary, Fix: fix, Marks: marks}
}
