package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "userdata-aborted",
	stage: stageUserData,
	title: "A command fails, exits, hangs or restarts the machine before the user data ends",
	explain: "User data runs once. Under set -e the first failing command ends the script, and a restart ends all " +
		"of it. If bootstrap comes later the node never joins; if it came earlier the node joins without the rest of " +
		"its setup.",
	fix:        "Correct the command that fails, or let the script go on without it.",
	fixChanges: userDataSetting,
	links:      []string{userGuide("troubleshooting")},
	symptoms:   append([]string{"bootstrap-missing"}, kubeletSymptoms...),
	check:      checkScripts,
	signatures: []signature{
		{
			loggedBy:  logs.Systemd,
			contains:  "Failed to start bootstrap container ",
			match:     regexp.MustCompile(`bootstrap container (\S+?)\.?$`),
			clearedBy: logs.KubeletStarted,
			when:      bootStopped,
			example:   "Failed to start bootstrap container disks.",
			checkedIn: fromCoreKitUnits,
			fault: fault{
				summary: "The bootstrap container ${1} failed, and Bottlerocket stopped its boot before kubelet.",
				fix:     "Correct the container, or set essential = false for it.",
			},
		},
		{
			loggedBy:  logs.Systemd,
			contains:  "Failed to start Bootstrap Commands",
			clearedBy: logs.KubeletStarted,
			example:   "Failed to start Bootstrap Commands.",
			checkedIn: fromCoreKitUnits,
			fault: fault{
				summary: "An essential bootstrap command failed, so Bottlerocket never starts kubelet.",
				fix:     "Correct the command under settings.bootstrap-commands, or set essential = false for it.",
			},
		},
		{
			loggedBy:  logs.Script,
			contains:  "Boothooks script ",
			match:     regexp.MustCompile(`boothooks/(\S+) execution error`),
			runsOnce:  true,
			clearedBy: logs.Never,
			example: "util.py[WARNING]: Boothooks script /var/lib/cloud/instances/i-1/boothooks/part-001 " +
				"execution error",
			checkedIn: fromBoothooks,
			fault: fault{
				severity: Warning,
				effect:   degrades,
				summary:  "The boothook ${1} failed, and the boot went on without it.",
				fix:      "Read cloud-init-output.log for what it printed, and correct the command that fails.",
			},
		},
		// PowerShell goes on after most errors, and agent.log does not show whether the bootstrap ran.
		{
			loggedBy:  logs.Script,
			contains:  "Script produced error output",
			runsOnce:  true,
			weak:      true,
			clearedBy: logs.Bootstrapped,
			example:   "Error: Script produced error output.",
			checkedIn: closedEC2Launch2.seenIn("an agent.log of 2025-12, quoted in a public repository"),
			fault: fault{
				summary: "The user data wrote errors, and its log never shows the bootstrap finishing.",
				fix:     "Read the error file that agent.log points to, and correct the command that fails.",
			},
		},
		{
			loggedBy: logs.Script,
			contains: "Running module ",
			match: regexp.MustCompile(`Running module ((?:package|write|bootcmd|runcmd|mounts|disk|yum|apt|` +
				`ca)[\w-]*) .* failed`),
			runsOnce:  true,
			clearedBy: logs.Never,
			example: "util.py[WARNING]: Running module package-update-upgrade-install (<module " +
				"'cloudinit.config.cc_package_update_upgrade_install'>) failed",
			checkedIn: fromModuleRunner,
			fault: fault{
				severity: Warning,
				effect:   degrades,
				summary:  "cloud-init's module ${1} failed, and the boot went on without it.",
				fix:      "Read the lines above this one for the reason, and correct that part of the cloud-config.",
			},
		},
	},
})
