package analyzers

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/logs"
)

// lastAL2Minor is the last Kubernetes version, 1.32, for which there is an Amazon Linux 2 AMI.
const lastAL2Minor = 32

var architectureFailure = launchErrorKind{
	match:   regexp.MustCompile(`does not match the architecture|is not a valid instance type for requested amiType`),
	summary: "The AMI and the instance type have different architectures.",
	fix:     "Choose an AMI and instance types that have the same architecture.",
}

var _ = register(rule{
	id:    "ami-mismatch",
	stage: stageLaunch,
	title: "The AMI does not fit the instance type or the cluster, or does not have the EKS components",
	explain: "An AMI is built for one architecture and one Kubernetes version. A plain Amazon Linux, Ubuntu or " +
		"Windows image has no kubelet and no bootstrap program. Amazon Linux 2 images end with Kubernetes 1.32.",
	fix:        "Use the EKS-optimized AMI for the cluster's version and the instance type's architecture.",
	fixChanges: imageSetting,
	links:      []string{userGuide("eks-optimized-amis")},
	symptoms:   []string{"userdata-aborted", "bootstrap-failed", "bootstrap-missing", "launch-template-invalid"},
	check:      checkImage,
	signatures: []signature{
		{
			loggedBy:  logs.Script,
			contains:  "/etc/eks/bootstrap.sh: No such file",
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			when:      func(p *pass) bool { return p.os != evidence.AL2023 },
			example:   "part-001: line 5: /etc/eks/bootstrap.sh: No such file or directory",
			checkedIn: fromBashBinary,
			fault: fault{
				summary: "The AMI has no /etc/eks/bootstrap.sh, so it is not an EKS image of the kind that the user " +
					"data is written for.",
				recovery: needsReplacing,
			},
		},
		{
			loggedBy:  logs.Script,
			contains:  "Start-EKSBootstrap.ps1",
			match:     regexp.MustCompile(`(?i)Amazon\\EKS\\Start-EKSBootstrap\.ps1'\s+is\s+not\s+recognized`),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example: `The term 'C:\Program Files\Amazon\EKS\Start-EKSBootstrap.ps1' is not recognized as the ` +
				"name of a cmdlet, function, script file, or operable program.",
			checkedIn: fromPowerShell,
			fault: fault{
				summary:  "The AMI has no Start-EKSBootstrap.ps1, so it is not an EKS image.",
				recovery: needsReplacing,
			},
		},
		{
			loggedBy: logs.Script | logs.Systemd,
			contains: "kubelet.service",
			match: regexp.MustCompile(`kubelet\.service:? (?:could not be found|` +
				`Unit (?:kubelet\.service )?not found|not found|does not exist)`),
			when:      func(p *pass) bool { return p.os != evidence.Ubuntu },
			runsOnce:  true,
			clearedBy: logs.KubeletStarted,
			example:   "Unit kubelet.service could not be found.",
			checkedIn: fromSystemd,
			fault: fault{
				summary:  "The AMI has no kubelet service, so it is not an EKS image of Amazon Linux.",
				recovery: needsReplacing,
			},
		},
		{
			loggedBy:  logs.Script,
			contains:  "nodeadm: ",
			match:     regexp.MustCompile(`nodeadm: (?:command not found|No such file)`),
			runsOnce:  true,
			clearedBy: logs.Bootstrapped,
			example:   "part-001: line 4: nodeadm: command not found",
			checkedIn: fromBash,
			fault: fault{
				summary: "The AMI has no nodeadm, so it is not the Amazon Linux 2023 image that the user data is " +
					"written for.",
				recovery: needsReplacing,
			},
		},
	},
})

// checkImage reports an AMI that does not fit the instance types or the cluster's version, or has no kubelet.
func checkImage(p *pass) {
	if p.cluster.TerraformPlan == nil && reportLaunchError(p, architectureFailure) && !p.isNextLaunch() {
		return
	}
	checkEndOfAL2(p)
	checkOverrideArchitectures(p)
	if p.launch.image.Architecture == "" {
		p.skipWithout("the AMI")
		return
	}
	checkArchitecture(p)
	checkImageHasKubelet(p)
}

// checkEndOfAL2 warns of Amazon Linux 2 in a cluster whose version, or next version, has no such AMI.
func checkEndOfAL2(p *pass) {
	version := p.cluster.Version
	if p.isFromFiles() && p.launch.os == evidence.AL2 && minorOf(version) > lastAL2Minor {
		p.report(fault{
			confidence: possible,
			summary: "There is no Amazon Linux 2 AMI for Kubernetes " + version +
				", so this node may run an older kubelet.",
			evidence: []Evidence{citeField("the command line", "--kubernetes-version", version)},
			fix:      "Move the group to AL2023 or Bottlerocket.",
		})
	}
	isAudited := p.isNextLaunch() && p.snapshot.Purpose == evidence.Audit
	if isAudited && p.os == evidence.AL2 && minorOf(version) >= lastAL2Minor {
		p.report(fault{
			severity: Warning,
			effect:   degrades,
			key:      "next-upgrade",
			recovery: needsReplacing,
			summary: "The group runs Amazon Linux 2, which has no AMI past Kubernetes 1.32, " +
				"so it cannot follow the next upgrade of the cluster.",
			evidence: []Evidence{citeField("cluster "+p.cluster.Name, "version", version)},
			fix: "Move the group to AL2023 or Bottlerocket. Its bootstrap.sh call must become a NodeConfig or " +
				"TOML settings.",
		})
	}
}

// checkArchitecture finds instance types that cannot run the AMI. Karpenter picks types that can.
func checkArchitecture(p *pass) {
	builtFor := p.launch.image.Architecture
	misfits := lists.Keep(p.launch.types, func(name string) bool {
		supported := p.cluster.InstanceTypes[name].Architectures
		return len(supported) > 0 && !slices.Contains(supported, builtFor)
	})
	if misfits == nil || !p.isNextLaunch() || p.group.Kind.IsKarpenter() {
		return
	}
	supported := strings.Join(p.cluster.InstanceTypes[misfits[0]].Architectures, ", ")
	f := fault{
		summary: "The AMI is built for " + builtFor + ", which " + joinWords(misfits) + " cannot run.",
		fix:     architectureFailure.fix,
		evidence: []Evidence{
			citeField("image "+p.launch.imageID, "Architecture", builtFor),
			citeField("instance type "+misfits[0], "SupportedArchitectures", supported),
		},
	}
	// Auto Scaling may launch another type or AMI instead.
	if len(misfits) < len(p.launch.types) || len(otherImageOverrides(p)) > 0 {
		f.confidence = possible
	}
	p.report(f)
}

// checkImageHasKubelet finds an AMI that is known not to be built for EKS.
func checkImageHasKubelet(p *pass) {
	image := p.launch.image
	if isForEKS, isKnown := image.EKSOptimized.Get(); !isKnown || isForEKS || len(p.healthyPeers) > 0 {
		return
	}
	f := fault{
		summary:  "The AMI is not built for EKS, so it has no kubelet and no bootstrap program.",
		evidence: []Evidence{citeField("image "+p.launch.imageID, "Name", image.Name)},
		recovery: needsReplacing,
	}
	// User data that cannot be seen may install them.
	if p.bootPlan == nil || p.bootPlan.RunsUnreadableCode {
		f.confidence = possible
	}
	p.report(f)
}

// checkOverrideArchitectures checks the AMIs of a mixed instances policy. It only warns, because the group has
// another AMI to launch.
func checkOverrideArchitectures(p *pass) {
	for _, override := range otherImageOverrides(p) {
		built := p.cluster.Images[override.Image].Architecture
		runs := p.cluster.InstanceTypes[override.InstanceType].Architectures
		if built == "" || len(runs) == 0 || slices.Contains(runs, built) {
			continue
		}
		p.report(fault{
			severity: Warning,
			summary: "The AMI of an override in the Auto Scaling group is built for " + built +
				", which its instance type " + override.InstanceType + " cannot run.",
			evidence: []Evidence{
				citeOverride(p, override.Image),
				citeField("image "+override.Image, "Architecture", built),
			},
			fix: architectureFailure.fix,
		})
	}
}
