package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "userdata-syntax",
	stage: stageUserData,
	title: "Shell, PowerShell, YAML or TOML in the user data does not parse",
	explain: "bash runs a script up to its first syntax error. PowerShell, cloud-init, nodeadm and Bottlerocket " +
		"parse first, so one error loses everything. Windows nodes run Windows PowerShell 5.1, " +
		"which does not have &&, || or ??.",
	fix:        "Correct the line that the error shows.",
	fixChanges: userDataSetting,
	links:      []string{userGuide("launch-templates")},
	symptoms: append([]string{
		"nodeconfig-invalid", "bottlerocket-settings-invalid", "runtime-failed",
	}, userDataSymptoms...),
	signatures: append([]signature{
		{
			loggedBy:  logs.Settings,
			contains:  "TOML parse error",
			clearedBy: logs.Bootstrapped,
			example:   "Error parsing TOML user data: TOML parse error at line 2, column 1",
			checkedIn: fromRustTOML,
			fault:     fault{summary: "Bottlerocket could not parse the user data as TOML, and applied none of it."},
		},
		{
			loggedBy:  logs.Settings,
			contains:  "Error parsing TOML user data",
			clearedBy: logs.Bootstrapped,
			example: "Provider error: Error parsing TOML user data: expected a table key, " +
				"found a right bracket at line 1 column 1",
			checkedIn: fromEarlyBootConfig,
			fault:     fault{summary: "Bottlerocket could not parse the user data as TOML, and applied none of it."},
		},
		{
			loggedBy:  logs.Nodeadm,
			contains:  "yaml: line",
			match:     regexp.MustCompile(`(?:Command failed|error in config provider).*yaml: (line \d+: [^"\\]+)`),
			clearedBy: logs.Bootstrapped,
			example: `warn configprovider/chain.go:30 Encountered error in config provider {"error": ` +
				`"failed to decode node config, yaml: line 4: did not find expected key"}`,
			checkedIn: fromNodeadmChain,
			fault: fault{
				summary: "nodeadm could not parse the NodeConfig: ${1}.",
				fix:     "Correct the YAML of the NodeConfig at that line.",
			},
		},
	}, scriptSignatures(signature{
		loggedBy:  logs.Script,
		contains:  "ParserError",
		match:     regexp.MustCompile(`CategoryInfo\s*: ParserError|^ParserError:`),
		when:      func(p *pass) bool { return !p.logs.Reached(logs.Bootstrapped) },
		example:   "CategoryInfo          : ParserError: (:) [], ParseException",
		checkedIn: fromPowerShellView,
		fault:     fault{summary: "PowerShell could not parse the user data, so none of it ran."},
	}, signature{
		loggedBy:  logs.Script,
		contains:  "/var/lib/cloud/",
		match:     regexp.MustCompile(`/scripts/\S+: (?:line )?(\d+): (?:[Ss]yntax error|unexpected EOF)`),
		unless:    regexp.MustCompile(`operand expected|in expression`),
		example:   "/var/lib/cloud/instance/scripts/part-001: line 9: syntax error: unexpected end of file",
		checkedIn: fromBashBinary,
		fault: fault{
			summary: "A script of the user data does not parse at its line ${1}, so the rest of it never ran.",
		},
	}, signature{
		loggedBy: logs.Script,
		contains: "Failed loading yaml blob",
		example: `util.py[WARNING]: Failed loading yaml blob. Invalid format at line 3 column 1: "while ` +
			"scanning a simple key",
		checkedIn: fromCloudInitUtil,
		fault:     fault{summary: "cloud-init could not parse the cloud-config, and dropped all of it."},
	}, signature{
		loggedBy: logs.Script,
		contains: "Failed to shellify",
		example: "util.py[WARNING]: Failed to shellify [{'echo a': " +
			"'b'}] into file /var/lib/cloud/instances/i-1/scripts/runcmd",
		checkedIn: fromRuncmd,
		fault: fault{
			summary: "An item of runcmd or bootcmd is not a command, so cloud-init ran none of them.",
			fix:     "Put quotes around any command that holds a colon and a space.",
		},
	})...),
})
