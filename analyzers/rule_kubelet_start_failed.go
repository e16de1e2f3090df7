package analyzers

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "kubelet-start-failed",
	stage: stageRegister,
	title: "kubelet exits at its start, for a reason that no other rule covers",
	explain: "kubelet checks the machine and its own settings as it starts, and exits if swap is on, if it reserves " +
		"more than the machine has, or if its cgroups do not fit. systemd restarts it every few seconds, " +
		"and it never registers. Where the log shows the exit and not the reason, the finding says how to get it.",
	fix: "Undo the last change to kubelet's flags or configuration in the user data, or to the AMI. " +
		"To find the line at fault, pass the user data to eksjoin-doctor analyze too.",
	links:         []string{userGuide("troubleshooting")},
	symptoms:      []string{"cni-not-ready"},
	checkUserData: reviewKubeletStart,
	check:         kubeletUnit.run,
})

const swapFix = "Leave swap off, or set failSwapOn: false in kubelet's configuration."

var kubeletUnit = unitCheck{
	role:        logs.RoleKubelet,
	services:    []string{"kubelet"},
	consequence: "the node cannot join",
	fix:         kubeletExitFix,
	// Some versions give up in this way when they have had no Node for too long.
	skips: func(run *logs.Run) bool {
		return run.LastError != nil && strings.Contains(run.LastError.Message, "Failed to initialize CSINode")
	},
}

// kubeletExits holds the fix for each of kubelet's own checks, by the words of its error.
var kubeletExits = []struct {
	reason *regexp.Regexp
	fix    string
}{
	{regexp.MustCompile(`(?i)swap on is not supported`), swapFix},
	{
		regexp.MustCompile(`invalid Node Allocatable`),
		"Lower kube-reserved, system-reserved and the eviction thresholds, or use a larger instance or volume.",
	},
	{
		regexp.MustCompile(`invalid kernel flag`),
		"Set each of these kernel settings to the expected value before kubelet starts, " +
			"or turn protectKernelDefaults off.",
	},
	{
		regexp.MustCompile(`cgroup v1`),
		"Move the group to an AMI with cgroup v2, such as AL2023, or set failCgroupV1: " +
			"false in kubelet's configuration.",
	},
	{
		regexp.MustCompile(`cgroup driver`),
		"Give kubelet and the container runtime the same cgroup driver. On the EKS AMIs it is systemd.",
	},
	{
		regexp.MustCompile(`(?i)cgroup`),
		"In kubelet's settings, use only cgroups that exist on the node, " +
			"and check that the kernel has their controllers on.",
	},
	{
		regexp.MustCompile(`address already in use`),
		"Move the program that holds this port to another one. ss -ltnp shows which program it is.",
	},
	{
		regexp.MustCompile(`checkpoint`),
		"Delete the state file that is in the error from the AMI or the node, " +
			"because it was written with other settings.",
	},
	{
		regexp.MustCompile(`(?:ca\.crt|kubeconfig|config\.json|kubelet/environment).*no such file|` +
			`[Ff]ailed to load environment files`),
		"Make the bootstrap finish, because it writes this file. cloud-init-output.log, or nodeadm's journal, " +
			"says why it did not.",
	},
	{
		regexp.MustCompile(`invalid configuration|eviction|[Qq]uantit(?:y|ies)`),
		"Give the setting in this error a value that kubelet accepts, " +
			"in the user data's kubelet flags or configuration.",
	},
}

func kubeletExitFix(run *logs.Run) string {
	for _, exit := range kubeletExits {
		if exit.reason.MatchString(run.LastError.Reason()) {
			return exit.fix
		}
	}
	return ""
}

// reviewKubeletStart finds settings in the user data that stop kubelet together, and swap that is on.
func reviewKubeletStart(plan *boot.Plan) []boot.Problem {
	problems := kubeletProblems(plan, kubelet.Setup.Conflicts)
	if at, on := swapAtStart(plan); on {
		problems = append(problems, boot.Problem{
			Marks:   boot.MarkAt(at, ""),
			Summary: "The user data turns swap on, so kubelet exits at every start.",
			Fix:     swapFix,
		})
	}
	return problems
}

// swapAtStart finds a swapon command that certainly runs before kubelet starts. It finds none if the user
// data may turn swap off again, or may tell kubelet to allow it.
func swapAtStart(plan *boot.Plan) (at trace.Span, found bool) {
	text := strings.ToLower(plan.Input.UserData.Text)
	mayAllowSwap := strings.Contains(strings.ReplaceAll(text, "-", ""), "failswapon")
	startsKubelet := plan.BootstrapAdded || len(plan.Bootstraps) > 0
	if plan.RunsUnreadableCode || !startsKubelet || mayAllowSwap || strings.Contains(text, "swapoff") {
		return trace.Span{}, false
	}
	for _, command := range plan.Record.Commands {
		lastWord := command.Words[len(command.Words)-1]
		turnsSwapOn := command.Words[0] == "swapon" && strings.HasPrefix(lastWord, "/")
		comesEarlier := func(bootstrap *trace.Call) bool { return bootstrap.At.Start < command.At.Start }
		if turnsSwapOn && command.Certain && !slices.ContainsFunc(plan.Record.Calls, comesEarlier) {
			return command.At, true
		}
	}
	return trace.Span{}, false
}
