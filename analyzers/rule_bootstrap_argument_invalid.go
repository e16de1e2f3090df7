package analyzers

import (
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "bootstrap-argument-invalid",
	stage: stageBootstrap,
	title: "The bootstrap script gets an unknown, misplaced, empty or wrongly quoted argument",
	explain: "bootstrap.sh rejects no flag: it takes the first word that it does not know for the cluster's name, " +
		"and ignores the rest. An empty, unquoted variable makes its flag take the next flag for a value. " +
		"Start-EKSBootstrap.ps1 refuses an unknown -Name, and binds a Linux --flag by position, " +
		"to -KubeletExtraArgs first.",
	fix:        "Correct or remove the argument of the bootstrap call that the error shows.",
	fixChanges: userDataSetting,
	links:      []string{userGuide("launch-templates"), userGuide("eks-optimized-windows-ami")},
	symptoms:   argumentSymptoms,
	signatures: []signature{
		{
			loggedBy:  logs.Script,
			contains:  "cluster name is not defined",
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   "[eks-bootstrap] ERROR: cluster name is not defined!",
			checkedIn: fromBootstrapScript,
			fault: fault{
				summary: "bootstrap.sh got no cluster name, and stopped.",
				fix:     "Give the cluster's name as its first argument.",
			},
		},
		{
			loggedBy:  logs.Script,
			contains:  "CLUSTER_NAME is not defined",
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   "CLUSTER_NAME is not defined",
			checkedIn: fromBootstrapScript.withVersions("v20190109 to v20230411"),
			fault: fault{
				summary: "bootstrap.sh got no cluster name, and stopped.",
				fix:     "Give the cluster's name as its first argument.",
			},
		},
		{
			loggedBy:  logs.Script,
			contains:  ": $2: ", // bash translates the words around it
			match:     regexp.MustCompile(`bootstrap\.sh: \S+ \d+ ?: \$2`),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   "/etc/eks/bootstrap.sh: line 71: $2: unbound variable",
			checkedIn: fromBashBinary,
			fault: fault{
				summary: "The last flag of bootstrap.sh had no value, so it stopped.",
				fix:     "Give the flag a value, in double quotes. Check that its variable is set.",
			},
		},
		{
			loggedBy: logs.Script,
			contains: " runtime",
			match: regexp.MustCompile(`containerd is the only supported|unsupported container runtime: '|` +
				`^Container runtime \S+ is not supported\.$`),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   "Container runtime docker is not supported.",
			checkedIn: fromBootstrapScript.withVersions("v20210716 to v20230411"),
			fault: fault{
				summary: "bootstrap.sh was asked for a container runtime that this version does not have, and stopped.",
				fix:     "Remove --container-runtime, and any exported CONTAINER_RUNTIME.",
			},
		},
		{
			loggedBy: logs.Script,
			contains: "ip-family",
			match: regexp.MustCompile(`(Invalid --ip-family|(?:--)?ip-family should be ipv6|` +
				`One of --service-ipv6-cidr or --dns-cluster-ip must be provided|Service Ipv6 Cidr must be provided)`),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   "[eks-bootstrap] ERROR: Invalid --ip-family. Only ipv4 or ipv6 are allowed",
			checkedIn: fromBootstrapScript,
			fault:     fault{summary: "bootstrap.sh refused its arguments: ${1}."},
		},
		{
			loggedBy:  logs.Script,
			contains:  "Invalid IpFamily",
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   "Invalid IpFamily. Only ipv4 or ipv6 are allowed",
			checkedIn: fromBootstrapScript.withVersions("v20211008 to v20230411"),
			fault:     fault{summary: "bootstrap.sh stopped, because --ip-family is neither ipv4 nor ipv6."},
		},
		{
			loggedBy:  logs.Script,
			contains:  "Cluster ID is required when local outpost",
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   "[eks-bootstrap] ERROR: Cluster ID is required when local outpost support is enabled",
			checkedIn: fromBootstrapScript,
			fault: fault{
				summary: "bootstrap.sh stopped, because it got --enable-local-outpost without the cluster's ID.",
				fix:     "Add --cluster-id.",
			},
		},
		{
			loggedBy: logs.Script,
			contains: "Start-EKSBootstrap.ps1",
			match: regexp.MustCompile(`Start-EKSBootstrap\.ps1 ?: +` + `((?:A (?:positional )?parameter cannot ` +
				`be found|Missing an argument|Cannot (?:bind|validate|process))[^.]*)`),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   "Start-EKSBootstrap.ps1 : A parameter cannot be found that matches parameter name 'DNS'.",
			checkedIn: fromPowerShell,
			fault:     fault{summary: "PowerShell refused to run Start-EKSBootstrap.ps1: ${1}."},
			fixFor:    fixForRefusedParameter,
		},
		{
			loggedBy:  logs.Script,
			contains:  ",Start-EKSBootstrap.ps1",
			match:     regexp.MustCompile(`(\w*(?:Parameter|Argument)\w*),Start-EKSBootstrap\.ps1`),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   "FullyQualifiedErrorId : NamedParameterNotFound,Start-EKSBootstrap.ps1",
			checkedIn: fromPowerShellView,
			fault:     fault{summary: "PowerShell refused the arguments of Start-EKSBootstrap.ps1 (${1})."},
		},
		{
			loggedBy: logs.Kubelet,
			contains: "unknown flag: --",
			match: regexp.MustCompile(`unknown flag: (--(?:dns-cluster-ip|apiserver-endpoint|b64-cluster-ca|` +
				`use-max-pods|kubelet-extra-args|service-ipv[46]-cidr|ip-family))`),
			clearedBy: logs.KubeletStarted,
			example:   `"command failed" err="failed to parse kubelet flag: unknown flag: --dns-cluster-ip"`,
			checkedIn: fromKubeletCommand.withVersions("1.24 to 1.37"),
			fault:     fault{summary: "kubelet exits, because it got ${1}, which is a flag of bootstrap.sh."},
			fixFor:    fixForMisplacedFlag,
		},
	},
})

// refusedParameter matches the name in PowerShell's "… that matches parameter name 'dns-cluster-ip'" and
// "Missing an argument for parameter 'EKSClusterName'".
var refusedParameter = regexp.MustCompile(`parameter (name )?'-*([\w-]+)'`)

// fixForRefusedParameter is the fix for PowerShell's complaint about a call of Start-EKSBootstrap.ps1. It is
// empty if the complaint names no parameter.
func fixForRefusedParameter(complaint string) string {
	found := refusedParameter.FindStringSubmatch(complaint)
	if found == nil {
		return ""
	}
	name := found[2]
	if isUnknown := found[1] != ""; !isUnknown {
		return "Give -" + name + " one valid value in the bootstrap call."
	}
	if parameter, hasOne := boot.WindowsParameterFor(name); hasOne {
		return "Replace -" + name + " with -" + parameter + " in the bootstrap call."
	}
	return "Remove -" + name + " from the bootstrap call, or correct its spelling. " +
		"kubelet's own flags go inside -KubeletExtraArgs."
}

// fixForMisplacedFlag is the fix for a flag of bootstrap.sh that reached kubelet. On Windows, PowerShell hands
// any flag with two dashes on to kubelet.
func fixForMisplacedFlag(flag string) string {
	fix := "Take " + flag + " out of kubelet's arguments."
	if parameter, hasOne := boot.WindowsParameterFor(strings.TrimPrefix(flag, "--")); hasOne {
		return fix + " On Windows, replace it with -" + parameter + ". On Linux, give it to bootstrap.sh itself."
	}
	return fix + " On Linux, give it to bootstrap.sh itself."
}
