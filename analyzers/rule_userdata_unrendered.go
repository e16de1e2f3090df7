package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "userdata-unrendered",
	stage: stageUserData,
	title: "A placeholder in the user data was never filled in",
	explain: "User data is often a template. Read with file() rather than templatefile(), or without !Sub, its " +
		"placeholders reach the node: a shell reads ${name} as an empty variable, and YAML and TOML keep it as text.",
	fix:        "Render the template before it reaches the launch template.",
	fixChanges: userDataSetting,
	links:      []string{userGuide("launch-templates")},
	symptoms: append([]string{
		"bootstrap-argument-invalid", "bootstrap-unexpanded", "userdata-syntax",
	}, argumentSymptoms...),
	signatures: scriptSignatures(signature{
		loggedBy:  logs.Script,
		contains:  "bad substitution",
		match:     regexp.MustCompile(`(\$\{[A-Za-z_]\w*[.\[(][^}]*\})\S*: bad substitution`),
		example:   "part-001: line 3: ${var.name}: bad substitution",
		checkedIn: fromBashBinary,
		fault:     fault{summary: "The user data still holds ${1}, which no template filled in."},
	}),
})
