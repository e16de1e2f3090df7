package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "nodeconfig-invalid",
	stage: stageBootstrap,
	title: "A NodeConfig is missing a required field, or has a wrong one",
	explain: "nodeadm needs the cluster's name, apiServerEndpoint, certificateAuthority and cidr once all " +
		"NodeConfigs are merged. EKS supplies them only where it picks the AMI. nodeadm silently ignores a key that " +
		"it does not know, and a value of the wrong type makes it drop everything.",
	fix:        "Correct the NodeConfig, and check it with nodeadm config check.",
	fixChanges: userDataSetting,
	links:      []string{userGuide("al2023")},
	symptoms:   userDataSymptoms,
	signatures: []signature{
		{
			loggedBy: logs.Nodeadm,
			contains: "is missing in cluster configuration",
			match: regexp.MustCompile(`(Name|Apiserver endpoint|Certificate authority|` +
				`CIDR) is missing in cluster configuration`),
			clearedBy: logs.Bootstrapped,
			example:   `fatal cli/main.go:35 Command failed {"error": "CIDR is missing in cluster configuration"}`,
			checkedIn: fromNodeadmChecks,
			fault: fault{
				summary: "nodeadm stopped, because the NodeConfig gives no ${1} under spec.cluster.",
				fix:     "Give spec.cluster its name, apiServerEndpoint, certificateAuthority and cidr.",
			},
		},
		{
			loggedBy:  logs.Nodeadm,
			contains:  "cluster ID must be provided for outposts",
			clearedBy: logs.Bootstrapped,
			example:   `fatal cli/main.go:35 Command failed {"error": "cluster ID must be provided for outposts"}`,
			checkedIn: fromNodeadmChecks.withVersions("v20260107 to v20260724"),
			fault: fault{
				summary: "nodeadm stopped, because the NodeConfig sets enableOutpost and gives no id.",
				fix:     "Add id under spec.cluster.",
			},
		},
		{
			loggedBy: logs.Nodeadm,
			contains: "Command failed",
			match: regexp.MustCompile(`(cannot unmarshal [^"\\]+|illegal base64 data|` +
				`no kind \\?"\w+\\?" is registered|Object '\w+' is missing|invalid CIDR address|` +
				`is not a valid IP Address)`),
			unless:    regexp.MustCompile(`#!/|of type struct`),
			clearedBy: logs.Bootstrapped,
			example:   `fatal cli/main.go:35 Command failed {"error": "illegal base64 data at input byte 4"}`,
			checkedIn: fromGoBase64,
			fault:     fault{summary: "nodeadm could not use the NodeConfig: ${1}."},
		},
		{
			loggedBy: logs.Nodeadm,
			contains: "failed to decode node config",
			match: regexp.MustCompile(`(cannot unmarshal \w+ into Go struct field [^"\\]+|illegal base64 data|` +
				`no kind \\?"\w+\\?" is registered|Object '\w+' is missing)`),
			clearedBy: logs.Bootstrapped,
			example: `warn configprovider/chain.go:30 Encountered error in config provider {"error": ` +
				`"failed to decode node config, illegal base64 data at input byte 4"}`,
			checkedIn: fromNodeadmDecoder,
			fault:     fault{summary: "nodeadm could not decode the NodeConfig, and dropped it: ${1}."},
		},
	},
})
