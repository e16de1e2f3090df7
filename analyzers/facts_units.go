package analyzers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/logs"
)

// This file reports a systemd unit that failed. It goes by a logs.Run, which is one failed start of a unit as the
// logs show it. A run is Certain if the log leaves no doubt that the unit stays down.

// unitCheck reports the failures of one kind of systemd unit, such as kubelet or the container runtime.
// A rule fills one in, and uses its run method as a check.
type unitCheck struct {
	// role picks the units from the logs.
	role logs.Role
	// services names the same units among the service states that the node script reports.
	services []string
	effect   effect
	recovery recovery
	// consequence ends the sentence "The unit failed, so …".
	consequence string
	// fix gives the fix for an error of this unit that it knows. It may be nil, or return nothing.
	fix func(*logs.Run) string
	// skips, if set, picks the runs that another rule reports.
	skips func(*logs.Run) bool
}

// run reports each failed run of the units, with the error that ended it. Without such a run in the
// logs, it reports the units whose state is "failed".
func (u unitCheck) run(p *pass) {
	if p.logs.Empty() && p.machine() == nil && !p.rule.readsUserData() {
		p.skipWithout("the node's logs")
	}
	runs := lists.Keep(p.logs.Failures, func(run *logs.Run) bool {
		return run.Role == u.role && (u.skips == nil || !u.skips(run))
	})
	// They make one finding, which quotes the first.
	for _, run := range runs[:min(len(runs), mostProblems)] {
		f := u.faultOf(p.os, run)
		cannotHeal := run.LastError != nil && !run.LastError.Cause.MayHeal()
		if run.Certain() || cannotHeal || run.Lasted >= lastingError {
			p.report(f)
		} else {
			f.logTooShort = true
			p.tentative = append(p.tentative, withDefaults(p, f))
		}
	}
	u.checkStates(p)
}

// faultOf describes a failed run. If the log does not show why it failed, the fix says how to find out.
func (u unitCheck) faultOf(os evidence.OS, run *logs.Run) fault {
	f := fault{
		fallback: yieldsToRelated,
		effect:   u.effect,
		recovery: u.recovery,
		run:      run,
		summary:  whatHappened(run) + ", so " + u.consequence,
	}
	lastError := run.LastError
	switch {
	case run.NeverStarted:
		f.summary += "."
		f.fix = "Find the unit that failed first, with systemctl --failed, and pass its log to eksjoin-doctor analyze."
	case run.Idle:
		f.summary += "."
		f.fix = "Find out why the bootstrap did not start it. " + howToReadUnit(os, bootstrapUnit(os))
	case lastError == nil && run.HasOwnLines:
		f.summary += ". These lines of its log do not say why."
		f.fix = whereElseToLook(os, run)
	case lastError == nil && isMissingDevice(run):
		f.summary += "."
		f.fix = "Attach this volume in the launch template's block device mappings, or correct the device's name. " +
			"On Bottlerocket, the data volume /dev/xvdb must come from the AMI's own snapshot."
	case lastError == nil:
		f.summary += ". This log does not say why."
		f.fix = "Pass the unit's own log to eksjoin-doctor analyze. " + howToReadUnit(os, run.Unit)
	case lastError.Cut && lastError.Cause.Kind == 0: // cut off before any error of a known kind
		f.summary += ". Its reason is cut off: " + shorten(lastError.Reason()) + "…"
		f.fix = "Print the log with whole lines, and pass it to eksjoin-doctor analyze. " + howToReadUnit(os, run.Unit)
	default:
		f.summary += ": " + asClause(lastError.Reason()) + "."
		if u.fix != nil {
			f.fix = u.fix(run)
		}
		f.fix = cmp.Or(f.fix, fixForError(lastError.Cause))
	}
	if lastError != nil {
		f.confirmWith(lastError, citeProof(lastError, lastError.Cause.Words))
	}
	if run.Exit != nil && run.Exit != lastError {
		f.confirmWith(run.Exit, citeLine(run.Exit))
	}
	if len(run.Blocks) > 0 {
		f.detail = "as a result, " + joinWords(appendNew(nil, run.Blocks...)) + " never started"
	} else if run.Failures > 1 {
		f.detail = fmt.Sprintf("%d starts in a row failed", run.Failures)
	}
	return f
}

// whereElseToLook is the next step for a run whose own lines were given, and hold no reason.
func whereElseToLook(os evidence.OS, run *logs.Run) string {
	switch {
	case run.Role == logs.RolePlugin:
		return "Check that kube-proxy runs on the node, and read the pod's events with kubectl describe pod."
	case lex.Contains(run.Status, "KILL", "oom", "timeout"):
		return "Find out what stopped it, such as too little memory. On the node, run: " + systemLogCommand
	}
	return "Find the first error, which is further up in the log. " + howToReadUnit(os, run.Unit)
}

func isMissingDevice(run *logs.Run) bool {
	return run.Exit != nil && strings.Contains(run.Exit.Message, "Timed out waiting for device")
}

// whatHappened starts the sentence about a failed run, such as "containerd failed with the status 1".
func whatHappened(run *logs.Run) string {
	switch {
	case run.NeverStarted:
		return run.Unit + " was never started, because a unit that it needs failed"
	case run.Idle:
		return run.Unit + " is not running"
	case run.Exit == nil:
		return run.Unit + " is stuck on an error"
	case isMissingDevice(run):
		return "The device " + run.Unit + " never appeared"
	case run.LastError == nil && run.Status != "":
		return run.Unit + " failed with the status " + run.Status
	case run.Role == logs.RoleKubelet && run.LastError != nil:
		return "kubelet exits"
	case run.LastError == nil && run.Restarted:
		return run.Unit + " ended and was started again"
	}
	return run.Unit + " failed"
}

// checkStates reports a unit that the node script found failed, or that systemd keeps restarting.
func (u unitCheck) checkStates(p *pass) {
	machine := p.machine()
	if machine == nil {
		return
	}
	isShownByLogs := slices.ContainsFunc(p.logs.Failures, func(run *logs.Run) bool {
		return run.Role == u.role && run.Certain()
	})
	// A unit that runs once stays failed, even after the user data has done its work in another way.
	runsOnce := u.role != logs.RoleKubelet && u.role != logs.RoleRuntime
	if isShownByLogs || (runsOnce && p.logs.Reached(logs.KubeletStarted)) {
		return
	}
	for _, name := range u.services {
		state := machine.Services[name]
		// On a new node, a kubelet that is starting may be doing so for the first time.
		keepsRestarting := state == evidence.ServiceStarting && u.role == logs.RoleKubelet && !isWithinGrace(p)
		summary := name + " has failed, so " + u.consequence + "."
		if keepsRestarting {
			summary = name + " keeps restarting, so " + u.consequence + "."
		} else if state != evidence.ServiceFailed {
			continue
		}
		p.report(fault{
			fallback:   yieldsToRelated,
			effect:     u.effect,
			recovery:   u.recovery,
			confidence: confirmed,
			fromLog:    true,
			summary:    summary,
			evidence:   []Evidence{citeField(machine.Source, name+".service", string(state))},
			fix:        "Pass the unit's own log to eksjoin-doctor analyze. " + howToReadUnit(p.os, name),
		})
	}
}

const systemLogCommand = "sudo journalctl --boot --priority warning --no-pager"

// bootstrapUnit names the program that bootstraps a node of this OS.
func bootstrapUnit(os evidence.OS) string {
	if os == evidence.AL2023 {
		return "nodeadm"
	}
	return "bootstrap.sh"
}

// howToReadUnit says how to print a unit's whole log.
func howToReadUnit(os evidence.OS, unit string) string {
	if os == evidence.Bottlerocket {
		return "Run logdog from the admin container. If the boot stops before that container starts, " +
			"only the console output can be read."
	}
	return "On the node, run: " + unitLogCommand(os, unit)
}

// unitLogCommand is the command that prints a unit's log on a node.
func unitLogCommand(os evidence.OS, unit string) string {
	switch {
	case os == evidence.Windows:
		return "Get-WinEvent -LogName EKS | Format-List TimeCreated, ProviderName, Message"
	case os == evidence.Bottlerocket:
		return "sudo sheltie logdog"
	case unit == "aws-node":
		return "sudo cat /var/log/aws-routed-eni/ipamd.log"
	case unit == "bootstrap.sh":
		return "sudo cat /var/log/cloud-init-output.log"
	case unit == "nodeadm":
		unit = "nodeadm-*"
	case unit == "kubelet" && os == evidence.Ubuntu:
		unit = "snap.kubelet-eks.daemon"
	case strings.ContainsAny(unit, " /"):
		return systemLogCommand
	}
	return shellCommand("sudo", "journalctl", "--boot", "--unit", unit, "--no-pager", "--full")
}
