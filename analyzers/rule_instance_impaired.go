package analyzers

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "instance-impaired",
	stage: stageBoot,
	title: "The instance fails its status checks, or never finishes booting",
	explain: "A failed system check means a fault in AWS's hardware. A failed instance check, a kernel panic or an " +
		"emergency shell means a fault in the AMI or its configuration. That is often an fstab line without nofail, " +
		"or a missing driver.",
	fix:      "Launch new instances. If they fail in the same way, read their console output and repair the AMI.",
	links:    []string{"https://docs.aws.amazon.com/AWSEC2/latest/UserGuide/TroubleshootingInstances.html"},
	symptoms: []string{"userdata-not-executed", "bootstrap-missing", "boot-unit-failed"},
	check:    checkInstanceStatus,
	signatures: []signature{
		{
			loggedBy:  logs.Kernel,
			contains:  "Kernel panic - not syncing",
			match:     regexp.MustCompile(`Kernel panic - not syncing: ?(.*)`),
			example:   "Kernel panic - not syncing: VFS: Unable to mount root fs",
			checkedIn: fromKernel,
			fault:     fault{summary: "The kernel panicked: ${1}"},
		},
		{
			loggedBy:  logs.Anyone,
			contains:  "emergency mode",
			match:     regexp.MustCompile(`(?:You are in|Welcome to|Entering) emergency mode`),
			clearedBy: logs.UserDataFinished,
			example:   `You are in emergency mode. After logging in, type "journalctl -xb" to view`,
			checkedIn: fromSystemd,
			fault: fault{
				summary: "The boot stopped in the emergency shell, so no user data ran.",
				fix: "Repair the unit that failed just before: for a mount, " +
					"correct the AMI's /etc/fstab or add nofail.",
			},
		},
		{
			loggedBy:  logs.Systemd,
			contains:  "Reached target",
			match:     regexp.MustCompile(`Reached target .*Emergency Mode`),
			clearedBy: logs.UserDataFinished,
			example:   "Reached target emergency.target - Emergency Mode.",
			checkedIn: fromSystemd,
			fault:     fault{summary: "The boot stopped in emergency mode, so no user data ran."},
		},
	},
})

// checkInstanceStatus reports failed status checks, and an instance that is stopped.
func checkInstanceStatus(p *pass) {
	reportEmergencyCause(p)
	if p.isNextLaunch() || !p.instance.FailedChecks.Known {
		p.skipWithout("the instance's status checks")
		return
	}
	if failed := p.instance.FailedChecks.Value; len(failed) > 0 && !p.instance.Gone() {
		p.report(fault{
			confidence: confirmed,
			effect:     blocksReady,
			summary:    "The instance fails EC2's " + joinWords(failed) + " status check.",
			evidence:   []Evidence{citeField(p.launch.source, "impaired", strings.Join(failed, ", "))},
		})
	}
	if state := p.instance.State; state == "stopped" || state == "stopping" {
		p.report(fault{
			severity:   Warning,
			confidence: confirmed,
			effect:     blocksReady,
			key:        "stopped",
			summary:    "The instance is " + state + ".",
			evidence:   []Evidence{citeField(p.launch.source, "StateReason", p.instance.StateReason)},
			fix:        "Start the instance, or terminate it so that the group replaces it.",
		})
	}
}

// deviceUnit matches systemd's name for a disk, such as dev-xvdb.device.
var deviceUnit = regexp.MustCompile(`^dev-(\w+)\.device$`)

// reportEmergencyCause names the unit that sent the boot into emergency mode. A new instance would stop there too.
func reportEmergencyCause(p *pass) {
	isEmergency := func(s signature) bool {
		return s.loggedBy != logs.Kernel && len(unresolvedMatches(p.logs, &s)) > 0
	}
	at := slices.IndexFunc(p.logs.Failures, func(run *logs.Run) bool { return run.Role == logs.RoleMachine })
	if at < 0 || !slices.ContainsFunc(p.rule.signatures, isEmergency) {
		return
	}
	run := p.logs.Failures[at]
	shown := cmp.Or(run.Exit, run.LastError)
	if shown == nil {
		return
	}
	f := fault{
		confidence: confirmed,
		fixChanges: imageSetting,
		evidence:   []Evidence{citeLine(shown)},
		summary:    whatHappened(run) + ", so the boot stopped in emergency mode and no user data ran.",
		fix:        "Repair " + run.Unit + " in the AMI. For a mount, correct /etc/fstab or add nofail.",
	}
	if isMissingDevice(run) {
		f.fixChanges = volumeSetting
		f.fix = "Attach a volume for " + deviceUnit.ReplaceAllString(run.Unit, "/dev/$1") + newVersionFix +
			" If the nodes do not need it, add nofail to its line in the AMI's /etc/fstab instead."
	}
	p.report(f)
}
