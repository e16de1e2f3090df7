package analyzers

import (
	"regexp"

	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "bootstrap-command-split",
	stage: stageUserData,
	title: "A newline or a broken continuation cuts the bootstrap call",
	explain: "A Terraform heredoc ends in a newline, and a backslash or backtick continues a line only if nothing " +
		"follows it. The arguments after the cut run as a command of their own. On Amazon Linux 2 the node often " +
		"joins all the same, because bootstrap.sh asks EKS for what is missing, " +
		"while set -e skips the rest of the script.",
	fix:        "Join the lines of the call. In Terraform, wrap the heredoc in chomp().",
	fixChanges: userDataSetting,
	links:      []string{userGuide("launch-templates")},
	symptoms:   append([]string{"bootstrap-argument-invalid", "aws-api-unreachable"}, argumentSymptoms...),
	signatures: scriptSignatures(signature{
		loggedBy:  logs.Script,
		contains:  "not found",
		match:     regexp.MustCompile(`: +(--(?:` + splitFlags + `))\b[^:]*: (?:command )?not found`),
		example:   "part-001: line 9: --b64-cluster-ca: command not found",
		checkedIn: fromBash,
		fault: fault{
			summary: "${1} ran as a command of its own, so a newline cut the bootstrap.sh call before it.",
		},
	}, signature{
		loggedBy: logs.Script,
		contains: "recognized",
		match: regexp.MustCompile(`(?i)The term '(-(?:EKSCluster|Kube|APIServer|Base64|DNSCluster|ServiceCIDR|` +
			`ContainerRuntime|ExcludedSnat)\w*)'`),
		example: "The term '-KubeletExtraArgs' is not recognized as the name of a cmdlet, function, script file, " +
			"or operable program.",
		checkedIn: fromPowerShell,
		fault: fault{
			summary: "${1} ran as a command of its own, so a newline cut the bootstrap call before it.",
			fix:     "End each line of the call but the last with a backtick, and nothing after it.",
		},
	}),
})

// splitFlags lists the flags of bootstrap.sh and kubelet that may start the second half of a split call.
const splitFlags = `apiserver-endpoint|b64-cluster-ca|kubelet-extra-args|dns-cluster-ip|use-max-pods|ip-family|` +
	`service-ipv[46]-cidr|container-runtime|enable-docker-bridge|local-disks|node-labels|register-with-taints|max-pods`
