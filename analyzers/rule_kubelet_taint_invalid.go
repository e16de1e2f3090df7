package analyzers

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "kubelet-taint-invalid",
	stage: stageRegister,
	title: "A taint is malformed, two share a key and an effect, or Karpenter's is left out",
	explain: "kubelet takes taints as key=value:NoSchedule, PreferNoSchedule or NoExecute. It does not accept the " +
		"EKS API's spelling, NO_SCHEDULE. Two taints may share a key only if their effects differ. " +
		"A node from a Karpenter Custom AMI should register with karpenter.sh/unregistered:NoExecute.",
	fix:        "Correct the taints in --register-with-taints.",
	fixChanges: userDataSetting,
	links:      []string{"https://kubernetes.io/docs/concepts/scheduling-eviction/taint-and-toleration/"},
	symptoms: append([]string{
		"kubelet-flag-invalid", "bottlerocket-settings-invalid", "userdata-aborted", "bootstrap-failed",
	}, kubeletSymptoms...),
	checkUserData: reviewTaints,
	check:         checkRefusedTaints,
	signatures: []signature{
		{
			loggedBy:  logs.Kubelet,
			contains:  "duplicated taints with the same key and effect",
			clearedBy: logs.KubeletStarted,
			example: `"command failed" err="failed to parse kubelet flag: invalid argument ` +
				`"a=b:NoSchedule,a=c:NoSchedule" for "--register-with-taints" flag: ` +
				`duplicated taints with the same key and effect: {a c NoSchedule <nil>}"`,
			checkedIn: fromTaintParser,
			fault: fault{
				summary: "Two taints share a key and an effect, so kubelet exits at every start.",
				fix:     repeatedTaintFix,
			},
		},
		{
			loggedBy:  logs.Kubelet,
			contains:  "taints must be unique by key and effect",
			example:   "taints must be unique by key and effect pair",
			checkedIn: fromNodeValidation,
			fault: fault{
				summary: "Two taints share a key and an effect, so the API server rejects the node.",
				fix:     repeatedTaintFix,
			},
		},
		{
			loggedBy:  logs.Kubelet,
			contains:  "invalid taint ",
			match:     regexp.MustCompile(`(invalid taint (?:spec|effect): [^\s",]*)`),
			clearedBy: logs.KubeletStarted,
			example: `"command failed" err="failed to parse kubelet flag: invalid argument "a=b:NO_SCHEDULE" for ` +
				`"--register-with-taints" flag: invalid taint effect: NO_SCHEDULE, unsupported taint effect"`,
			checkedIn: fromTaintParser,
			fault:     fault{summary: "kubelet exits at every start: ${1}."},
		},
		{
			loggedBy: logs.Kubelet,
			contains: "metadata.taints[",
			match:    regexp.MustCompile(`is invalid: .*metadata\.taints\[`),
			example: `"Unable to register node with API server" err="Node "a" is invalid: metadata.taints[0].key: ` +
				`Invalid value: "a b"`,
			checkedIn: fromNodeValidation,
			fault:     fault{summary: "The API server rejects the node, because one of its taints is malformed."},
		},
	},
})

// checkRefusedTaints reports a Node that the API server's audit log shows to be refused for its taints.
func checkRefusedTaints(p *pass) {
	reportRefusal(p, "taints must be unique by key and effect", fault{
		summary: "Two taints share a key and an effect, so the API server rejects the node.",
		fix:     repeatedTaintFix,
	})
}

const (
	repeatedTaintFix  = "Keep one of the two taints, or give them different keys or effects."
	unregisteredTaint = "karpenter.sh/unregistered"
)

// reviewTaints checks the taints that the user data gives kubelet.
func reviewTaints(plan *boot.Plan) []boot.Problem {
	var problems []boot.Problem
	for _, bootstrap := range plan.Bootstraps {
		problems = append(problems, malformedTaints(plan, bootstrap)...)
		problems = append(problems, repeatedTaints(bootstrap)...)
		problems = append(problems, replacedTaints(bootstrap)...)
		problems = append(problems, missingKarpenterTaint(plan, bootstrap)...)
	}
	return problems
}

func malformedTaints(plan *boot.Plan, bootstrap *boot.Bootstrap) []boot.Problem {
	var problems []boot.Problem
	for _, taint := range bootstrap.Taints {
		why := kubelet.CheckTaint(taint)
		if why == "" {
			continue
		}
		problem := boot.Problem{
			Marks:   boot.MarkAt(taint.Span(), ""),
			Summary: fmt.Sprintf("The node cannot register with the taint %q: %s.", taint, why),
			Fix:     "Write each taint as key=value:NoSchedule, with commas between.",
		}
		// An empty taint has no text to point at.
		if flag, isGiven := bootstrap.Flag("register-with-taints"); isGiven && taint.Len() == 0 {
			problem.Marks = boot.MarkAt(flag.At, "")
		}
		_, _, effect := kubelet.SplitTaint(taint)
		if corrected := kubelet.Effect(effect.String()); corrected != effect.String() {
			problem.Edits = replaceValue(plan, effect, corrected)
		}
		problems = append(problems, problem)
	}
	return problems
}

func repeatedTaints(bootstrap *boot.Bootstrap) []boot.Problem {
	first, second, found := kubelet.RepeatedTaint(bootstrap.Taints)
	if !found {
		return nil
	}
	return []boot.Problem{{
		Marks: []boot.Mark{
			{At: second.Span(), Note: "the same key and effect"},
			{At: first.Span(), Note: "as this one"},
		},
		Summary: fmt.Sprintf("The taints %s and %s share a key and an effect, so the node cannot register.", first,
			second),
		Fix: repeatedTaintFix,
	}}
}

// missingKarpenterTaint warns of a custom AMI's node that registers without the taint which Karpenter expects.
func missingKarpenterTaint(plan *boot.Plan, bootstrap *boot.Bootstrap) []boot.Problem {
	isMentioned := strings.Contains(plan.Input.UserData.Text, unregisteredTaint)
	mayHaveIt := isMentioned || bootstrap.Kubelet.Incomplete || plan.RunsUnreadableCode
	if plan.Input.Kind != evidence.KarpenterCustomAMI || mayHaveIt || plan.Broken() {
		return nil
	}
	return []boot.Problem{{
		Weight: boot.Warns,
		Marks:  boot.MarkAt(bootstrap.At, "sets no "+unregisteredTaint+" taint"),
		Summary: "The node registers without the taint " + unregisteredTaint +
			", so pods may land on it before Karpenter has set its labels and taints.",
		Fix: "Add " + unregisteredTaint + ":NoExecute to the taints that kubelet registers with.",
	}}
}

// replacedTaints finds a taint that is lost because --register-with-taints is given again.
func replacedTaints(bootstrap *boot.Bootstrap) []boot.Problem {
	kept := trace.Strings(bootstrap.Taints)
	if !trace.Known(strings.Join(kept, "")) {
		return nil
	}
	for _, flag := range bootstrap.Kubelet.Flags {
		if flag.Name != "register-with-taints" || !flag.Value.Known() {
			continue
		}
		for _, taint := range flag.Value.Split(",") {
			if taint.Len() > 0 && !slices.Contains(kept, taint.String()) {
				return []boot.Problem{{
					Weight: boot.Warns,
					Marks:  boot.MarkAt(taint.Span(), "lost"),
					Summary: fmt.Sprintf("A later --register-with-taints replaces this one, "+
						"so the node does not get the taint %s.",
						taint),
					Fix: "Give the flag once, with commas between the taints.",
				}}
			}
		}
	}
	return nil
}
