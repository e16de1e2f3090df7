package analyzers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
)

// unitFailure is how a rule words the failure of the units that it answers for.
type unitFailure struct {
	role logs.Role
	// services names those units among the service states that a node reports.
	services []string
	effect   effect
	recovery recovery
	// consequence ends the sentence "The unit failed, so …".
	consequence string
	// fix knows the unit's own errors. It may be nil, or return nothing.
	fix func(*logs.Run) string
	// leaves, if set, says which runs another rule answers for.
	leaves func(*logs.Run) bool
}

// check reports the units' failed runs with their last words, or else their failed states.
func (u unitFailure) check(p *pass) {
	if p.logs.Empty() && p.machine() == nil && !p.rule.readsPlan() {
		p.skip("the node's logs")
	}
	runs := slices.DeleteFunc(slices.Clone(p.logs.Failures), func(run *logs.Run) bool {
		return run.Role != u.role || (u.leaves != nil && u.leaves(run))
	})
	// They make one finding, which quotes the first.
	for _, run := range runs[:min(len(runs), mostProblems)] {
		f := u.faultOf(p, run)
		if run.Certain() || (run.Words != nil && !run.Words.Cause.MayHeal()) || run.Lasted >= lastingError {
			p.report(f)
		} else {
			f.tooSoon = true
			p.hints = append(p.hints, p.complete(f))
		}
	}
	u.checkStates(p)
}

func (u unitFailure) faultOf(p *pass, run *logs.Run) fault {
	f := fault{fallback: toRelated, effect: u.effect, recovery: u.recovery, run: run, summary: whatHappened(run) + ", so " + u.consequence}
	words := run.Words
	switch {
	case run.NeverStarted:
		f.summary += "."
		f.fix = "Find the unit that failed first, with systemctl --failed, and give analyze its log."
	case run.Idle:
		f.summary += "."
		f.fix = "Find out why the bootstrap did not start it. " + howToReadUnit(p, bootstrapUnit(p.os))
	case words == nil && run.Spoke:
		f.summary += ". These lines of its log do not say why."
		f.fix = whereElseToLook(p, run)
	case words == nil && isMissingDevice(run):
		f.summary += "."
		f.fix = "Attach this volume in the launch template's block device mappings, or correct the device's name. " +
			"On Bottlerocket, the data volume /dev/xvdb must come from the AMI's own snapshot."
	case words == nil:
		f.summary += ". This log does not say why."
		f.fix = "Get the reason, and give it to analyze. " + howToReadUnit(p, run.Unit)
	case words.Cut && words.Cause.Kind == 0:
		f.summary += ". Its reason is cut off: " + shorten(words.Reason()) + "…"
		f.fix = "Print the whole lines, and give them to analyze. " + howToReadUnit(p, run.Unit)
	default:
		f.summary += ": " + shorten(words.Reason()) + "."
		if u.fix != nil {
			f.fix = u.fix(run)
		}
		f.fix = cmp.Or(f.fix, remedy(words.Cause))
	}
	if words != nil {
		f.seenIn(words, quoteProof(words, words.Cause.Words))
	}
	if run.Exit != nil && run.Exit != words {
		f.seenIn(run.Exit, quote(run.Exit))
	}
	if run.Failures > 1 {
		f.detail = fmt.Sprintf("%d starts in a row failed", run.Failures)
	}
	if len(run.Blocks) > 0 {
		f.detail = "never started: " + list(appendNew(nil, run.Blocks...))
	}
	return f
}

// whereElseToLook is the next step for a run whose own lines were given, and hold no reason.
func whereElseToLook(p *pass, run *logs.Run) string {
	switch {
	case run.Role == logs.RolePlugin:
		return "Check that kube-proxy runs on the node, and read the pod's events with kubectl describe pod."
	case lex.Contains(run.Status, "KILL", "oom", "timeout"):
		return "Look for what ended it, such as a lack of memory. On the node, run: " + systemLogCommand
	}
	return "Find the first error of the run, which stands above these lines. " + howToReadUnit(p, run.Unit)
}

func isMissingDevice(run *logs.Run) bool {
	return run.Exit != nil && strings.Contains(run.Exit.Message, "Timed out waiting for device")
}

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
	case run.Words == nil && run.Status != "":
		return run.Unit + " failed with the status " + run.Status
	case run.Role == logs.RoleKubelet && run.Words != nil:
		return "kubelet exits"
	case run.Words == nil && run.Restarted:
		return run.Unit + " ended and was started again"
	}
	return run.Unit + " failed"
}

// checkStates reports a unit that the node itself calls failed, or that systemd keeps restarting.
func (u unitFailure) checkStates(p *pass) {
	machine := p.machine()
	if machine == nil {
		return
	}
	for _, name := range u.services {
		state := machine.Services[name]
		// A unit that is starting may be doing so for the first time.
		restarts := state == evidence.ServiceStarting && u.role == logs.RoleKubelet && !p.young()
		inLogs := slices.ContainsFunc(p.logs.Failures, func(run *logs.Run) bool { return run.Role == u.role && run.Certain() })
		// A unit that runs once stays failed, also after the user data has done its work another way.
		madeUpFor := u.role != logs.RoleKubelet && u.role != logs.RoleRuntime && p.logs.Reached(logs.KubeletStarted)
		if (state != evidence.ServiceFailed && !restarts) || inLogs || madeUpFor {
			continue
		}
		summary := name + " has failed, so " + u.consequence + "."
		if restarts {
			summary = name + " does not stay up, so " + u.consequence + "."
		}
		p.report(fault{
			fallback: toRelated, effect: u.effect, recovery: u.recovery, confidence: confirmed, fromLog: true, summary: summary,
			evidence: []Evidence{field(machine.Source, name+".service", string(state))},
			fix:      "Get the reason, and give it to analyze. " + howToReadUnit(p, name),
		})
	}
}

const systemLogCommand = "sudo journalctl --boot --priority warning --no-pager"

func bootstrapUnit(os evidence.OS) string {
	if os == evidence.AL2023 {
		return "nodeadm"
	}
	return "bootstrap.sh"
}

// howToReadUnit says how to print a unit's whole log.
func howToReadUnit(p *pass, unit string) string {
	if p.os == evidence.Bottlerocket {
		return "Run logdog from the admin container. If the boot stops before that starts, the console is all there is."
	}
	return "On the node, run: " + unitLogCommand(p.os, unit)
}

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
	return command("sudo", "journalctl", "--boot", "--unit", unit, "--no-pager", "--full")
}
