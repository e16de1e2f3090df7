package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "bootstrap-unexpanded",
	stage: stageBootstrap,
	title: "Quoting keeps a variable or a subexpression from expanding",
	explain: "Neither bash nor PowerShell expands anything inside single quotes, and a NodeConfig or TOML is no " +
		"script at all. kubelet then gets the text $NAME or $(...) in a label or a flag, and exits.",
	fix:        "Use double quotes around the argument that holds the variable.",
	fixChanges: userDataSetting,
	links:      []string{userGuide("launch-templates")},
	symptoms:   argumentSymptoms,
	signatures: []signature{
		{
			loggedBy: logs.Kubelet,
			contains: "$",
			match: regexp.MustCompile(`(?:invalid node labels|invalid taint spec|invalid argument|` +
				`[Uu]nknown command)\b.*?(\$(?:\{[\w:]+\}|\([\w-]+|[A-Za-z_][\w:]+))`),
			clearedBy: logs.KubeletStarted,
			example: `"command failed" err="failed to validate kubelet flags: invalid node labels: '$TEAM' - ` +
				"a valid label must be an empty string or consist of alphanumeric characters",
			checkedIn: fromKubeletOptions.withVersions("1.25 to 1.37"),
			fault:     fault{summary: "kubelet exits, because it got the text ${1} and not its value."},
		},
	},
})
