package analyzers

import (
	"regexp"
	"slices"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "kubelet-flag-invalid",
	stage: stageRegister,
	title: "kubelet gets an unknown or removed flag, feature gate or configuration value",
	explain: "kubelet exits on any flag or feature gate that it does not know, and most Kubernetes versions remove " +
		"some. User data that has worked for years thus fails at an upgrade. " +
		"An unknown field in its configuration file is only ignored, while a value of the wrong type is fatal.",
	fix:           "Remove or correct the flag in kubelet's extra arguments.",
	fixChanges:    userDataSetting,
	links:         []string{"https://kubernetes.io/docs/reference/command-line-tools-reference/kubelet/"},
	symptoms:      append([]string{"userdata-aborted", "bootstrap-failed"}, kubeletSymptoms...),
	checkUserData: reviewKubeletFlags,
	check:         checkNextUpgrade,
	signatures: []signature{
		{
			loggedBy:  logs.Kubelet,
			contains:  "unknown flag: --",
			match:     regexp.MustCompile(`unknown flag: (--[\w.-]+)`),
			when:      kubeletHasUnknownFlag,
			clearedBy: logs.KubeletStarted,
			example:   `"command failed" err="failed to parse kubelet flag: unknown flag: --network-plugin"`,
			checkedIn: fromKubeletCommand.withVersions("1.24 to 1.37"),
			fault: fault{
				summary: "kubelet exits at every start, because this version has no flag ${1}.",
				fix:     "Remove ${1} from kubelet's arguments.",
			},
		},
		{
			loggedBy:  logs.Kubelet,
			contains:  "unrecognized feature gate",
			match:     regexp.MustCompile(`unrecognized feature gate: (\w+)`),
			clearedBy: logs.KubeletStarted,
			example: `"command failed" err="failed to set feature gates from initial flags-based config: ` +
				`unrecognized feature gate: TTLAfterFinished"`,
			checkedIn: fromFeatureGates,
			fault: fault{
				summary: "kubelet exits at every start, because this version has no feature gate ${1}.",
				fix:     "Remove the feature gate ${1}.",
			},
		},
		{
			loggedBy:  logs.Kubelet,
			contains:  "cannot set feature gate",
			match:     regexp.MustCompile(`cannot set feature gate (\w+)`),
			clearedBy: logs.KubeletStarted,
			example: `"command failed" err="failed to set feature gates from initial flags-based config: ` +
				`cannot set feature gate SidecarContainers to false, feature is locked to true"`,
			checkedIn: fromFeatureGates,
			fault: fault{
				summary: "The feature gate ${1} is locked in this version, so kubelet exits.",
				fix:     "Remove the feature gate ${1}.",
			},
		},
		{
			loggedBy:  logs.Kubelet,
			contains:  "to parse kubelet flag",
			match:     regexp.MustCompile(`[Ff]ailed to parse kubelet flag(?:: |" err=")(.+?)"?$`),
			unless:    regexp.MustCompile(`for .{1,3}--(?:node-labels|register-with-taints)`),
			clearedBy: logs.KubeletStarted,
			example:   `"command failed" err="failed to parse kubelet flag: bad flag syntax: ---max-pods"`,
			checkedIn: fromKubeletCommand.withVersions("1.24 to 1.37"),
			fault:     fault{summary: "kubelet exits, because it refuses its arguments: ${1}."},
		},
		{
			loggedBy: logs.Kubelet,
			contains: " command",
			match: regexp.MustCompile(`(?:"Unknown command" command=|(?:err="|^Error: )unknown command:? |` +
				`\] unknown command: )"?([^"]+)`),
			clearedBy: logs.KubeletStarted,
			example:   `"command failed" err="unknown command team=data"`,
			checkedIn: fromKubeletCommand.withVersions("1.24 to 1.37"),
			fault: fault{
				summary: "kubelet exits, because its arguments have the stray word ${1}.",
				fix:     "Write each flag as --name=value, with no space inside the value or after a comma.",
			},
		},
		{
			loggedBy:  logs.Kubelet,
			contains:  "cloud provider",
			match:     regexp.MustCompile(`unknown cloud provider|built-in cloud providers are disabled`),
			clearedBy: logs.KubeletStarted,
			example:   `"command failed" err="failed to run Kubelet: unknown cloud provider "aws""`,
			checkedIn: fromKubeletBinary.withVersions("1.29 to 1.31"),
			fault: fault{
				summary: "kubelet exits, because this version no longer has the cloud provider that it is given.",
				fix:     "Remove --cloud-provider=aws.",
			},
		},
		{
			loggedBy: logs.Kubelet,
			contains: "kubelet",
			match: regexp.MustCompile(`failed to (?:load|merge) [kK]ubelet config.*?` +
				`(cannot unmarshal [^"]+|error converting YAML[^"]*|invalid duration[^"]*|missing unit[^"]*)`),
			clearedBy: logs.KubeletStarted,
			example: `"command failed" err="failed to merge kubelet configs: failed to unmarshal merged JSON ` +
				"into kubelet configuration: json: cannot unmarshal string into Go struct field " +
				`KubeletConfiguration.maxPods of type int32"`,
			checkedIn: fromKubeletCommand.withVersions("1.28 to 1.37"),
			fault: fault{
				summary: "kubelet exits, because it cannot read its configuration file: ${1}.",
				fix:     "Correct the value in kubelet's configuration.",
			},
		},
	},
})

// kubeletHasUnknownFlag tells kubelet's complaint from the same words in a line that does not show its program.
func kubeletHasUnknownFlag(p *pass) bool {
	entry := p.logs.Find(logs.Kubelet, "unknown flag: --")
	return entry != nil && (entry.Speaker == logs.Kubelet || lex.Contains(entry.Message, "kubelet", "server.go"))
}

// reviewKubeletFlags finds the flags and settings in the user data that kubelet would refuse.
func reviewKubeletFlags(plan *boot.Plan) []boot.Problem {
	return kubeletProblems(plan, kubelet.Setup.Refusals)
}

// checkNextUpgrade warns an audit of the flags and values that the next Kubernetes version refuses.
func checkNextUpgrade(p *pass) {
	knowsVersion := p.bootPlan != nil && p.bootPlan.KubeletMinor() != 0
	if p.snapshot.Purpose != evidence.Audit || !p.isNextLaunch() || !knowsVersion {
		return
	}
	minor := p.bootPlan.KubeletMinor()
	for _, setup := range p.bootPlan.Kubelets {
		today := slices.Concat(setup.Refusals(minor), setup.Conflicts(minor))
		if slices.ContainsFunc(today, func(c kubelet.Complaint) bool { return !c.Ignored }) {
			continue // this kubelet does not start even now
		}
		for _, complaint := range slices.Concat(setup.Refusals(minor+1), setup.Conflicts(minor+1)) {
			if !complaint.Ignored {
				p.report(fault{
					severity: Warning,
					effect:   degrades,
					key:      "next-upgrade",
					fix:      complaint.Fix,
					summary:  "These nodes will break at the next upgrade, because " + complaint.Problem + ".",
					evidence: faultOfProblem(p, p.bootPlan, kubeletProblem(p.bootPlan, complaint)).evidence,
				})
			}
		}
	}
}
