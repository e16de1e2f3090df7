package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "userdata-wrong-os",
	stage: stageUserData,
	title: "The user data is written for another OS",
	explain: "Each family has a bootstrap of its own: bootstrap.sh on Amazon Linux 2 and Ubuntu, a NodeConfig on " +
		"Amazon Linux 2023, TOML on Bottlerocket and Start-EKSBootstrap.ps1 on Windows. Changing the AMI, " +
		"or a module's default AMI type, does not change the user data.",
	fix:        "Rewrite the user data for the AMI's OS, or launch the AMI that it was written for.",
	fixChanges: userDataSetting,
	links:      []string{userGuide("al2023")},
	symptoms: append([]string{
		"userdata-syntax", "userdata-not-executed", "userdata-mime-invalid", "nodeconfig-invalid",
		"bottlerocket-settings-invalid", "runtime-failed",
	}, userDataSymptoms...),
	signatures: append([]signature{
		{
			loggedBy:  logs.Script,
			contains:  ": apiVersion:: ",
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   "/var/lib/cloud/instance/scripts/part-001: line 1: apiVersion:: command not found",
			checkedIn: fromBashBinary,
			fault: fault{
				summary: "The node ran a NodeConfig as a shell script, so none of its settings apply.",
				fix:     "Use an AL2023 AMI, or give these settings to /etc/eks/bootstrap.sh in a script.",
			},
		},
		{
			loggedBy: logs.Settings,
			contains: " | ",
			match: regexp.MustCompile(`(?i)^\s*\d+ \| (?:Content-Type:|MIME-Version:|<powershell>|apiVersion:|` +
				`set -[a-z]|/etc/eks/bootstrap\.sh)`),
			clearedBy: logs.Bootstrapped,
			example:   "1 | MIME-Version: 1.0",
			checkedIn: fromRustTOML,
			fault: fault{
				summary: "Bottlerocket got user data that is written for another OS, and could not read it as TOML.",
			},
		},
		{
			// Both Content-Type and MIME-Version have twelve letters.
			loggedBy:  logs.Settings,
			contains:  "found a colon at line 1 column 13",
			clearedBy: logs.Bootstrapped,
			example:   "Error parsing TOML user data: expected an equals, found a colon at line 1 column 13",
			checkedIn: fromEarlyBootConfig,
			fault: fault{
				summary: "Bottlerocket got a MIME document, which is for Amazon Linux, and could not read it as TOML.",
			},
		},
		{
			loggedBy:  logs.Script,
			contains:  "Unhandled non-multipart",
			match:     regexp.MustCompile(`userdata: '(?:b')?(?:<powershell|\[?settings)`),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   "Unhandled non-multipart (text/x-not-multipart) userdata: '[settings.kubernetes]...'",
			checkedIn: fromPartHandlers,
			fault: fault{
				summary: "cloud-init got user data that is written for Windows or Bottlerocket, and ran none of it.",
			},
		},
		{
			loggedBy:  logs.Script,
			contains:  "/etc/eks/bootstrap.sh",
			match:     regexp.MustCompile(`bootstrap\.sh'\s+is\s+not\s+recognized`),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example: "The term '/etc/eks/bootstrap.sh' is not recognized as the name of a cmdlet, function, " +
				"script file, or operable program.",
			checkedIn: fromPowerShell,
			fault:     fault{summary: "The user data calls the Linux bootstrap.sh, which Windows does not have."},
		},
	}, scriptSignatures(signature{
		loggedBy:  logs.Script,
		contains:  "bootstrap.sh has been removed",
		example:   "!!!!!!!!!! ERROR: bootstrap.sh has been removed from AL2023-based EKS AMIs.",
		checkedIn: fromBootstrapStub,
		fault: fault{
			summary: "The user data calls bootstrap.sh, which Amazon Linux 2023 does not have.",
			fix:     nodeConfigFix,
		},
	}, signature{
		loggedBy:  logs.Script,
		contains:  "/etc/eks/bootstrap.sh: No such file",
		when:      func(p *pass) bool { return p.os == evidence.AL2023 },
		example:   "part-001: line 5: /etc/eks/bootstrap.sh: No such file or directory",
		checkedIn: fromBashBinary,
		fault: fault{
			summary: "The user data calls bootstrap.sh, which Amazon Linux 2023 does not have.",
			fix:     nodeConfigFix,
		},
	})...),
})

const nodeConfigFix = "Replace the call with a NodeConfig. If you pass the user data to eksjoin-doctor analyze, " +
	"it writes the NodeConfig for you."
