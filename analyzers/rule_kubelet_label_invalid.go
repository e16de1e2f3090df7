package analyzers

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/boot/kubelet"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "kubelet-label-invalid",
	stage: stageRegister,
	title: "A node label is malformed, or is one that a kubelet is not allowed to set",
	explain: "kubelet exits on a malformed label, and on any under kubernetes.io or k8s.io other than " +
		"node.kubernetes.io, kubelet.kubernetes.io and a few well-known keys. " +
		"node-role.kubernetes.io is the usual one.",
	fix:        "Correct the label, or move it under a domain of your own or node.kubernetes.io.",
	fixChanges: userDataSetting,
	links: []string{
		"https://kubernetes.io/docs/reference/access-authn-authz/admission-controllers/#noderestriction",
	},
	symptoms: append([]string{
		"kubelet-flag-invalid", "bottlerocket-settings-invalid", "userdata-aborted", "bootstrap-failed",
	}, kubeletSymptoms...),
	checkUserData: reviewLabels,
	check:         checkGroupLabels,
	signatures: []signature{
		{
			loggedBy:  logs.Kubelet,
			contains:  "labels specified with --node-labels",
			match:     regexp.MustCompile(`labels specified with --node-labels: \[([^\]]+)\]`),
			clearedBy: logs.KubeletStarted,
			example: "unknown 'kubernetes.io' or 'k8s.io' labels specified with --node-labels: " +
				"[node-role.kubernetes.io/app]",
			checkedIn: fromKubeletOptions,
			fault: fault{
				summary: "kubelet exits at every start, because it is not allowed to give its node the label ${1}.",
				fix:     reservedLabelFix,
			},
		},
		{
			loggedBy:  logs.Kubelet,
			contains:  "invalid node labels",
			clearedBy: logs.KubeletStarted,
			example: `"command failed" err="failed to validate kubelet flags: invalid node labels: 'a b' - a ` +
				"valid label must be an empty string or consist of alphanumeric characters",
			checkedIn: fromKubeletOptions.withVersions("1.25 to 1.37"),
			fault:     fault{summary: "A node label is malformed, so kubelet exits at every start."},
		},
		{
			loggedBy: logs.Kubelet,
			contains: "is not allowed to set the following labels",
			match:    regexp.MustCompile(`following labels: ([^"]+)`),
			example: `"Unable to register node with API server" err="nodes "a" is forbidden: ` +
				`node "a" is not allowed to set the following labels: kubernetes.io/role"`,
			checkedIn: fromNodeRestriction,
			fault: fault{
				summary: "The API server does not let a node set the label ${1}.",
				fix:     reservedLabelFix,
			},
		},
	},
})

const reservedLabelFix = "Use a key under node.kubernetes.io/ or a domain of your own. " +
	"Set node-role labels with kubectl once the node has joined."

// quotedValue matches a label whose value starts with a double quote and holds no variable, such as team="data".
var quotedValue = regexp.MustCompile("^[^$]*=`?\"[^$]*$")

// reviewLabels finds the node labels in the user data that kubelet would refuse.
func reviewLabels(plan *boot.Plan) []boot.Problem {
	var problems []boot.Problem
	for _, bootstrap := range plan.Bootstraps {
		for _, label := range bootstrap.Labels {
			if why := kubelet.CheckLabel(label.String()); why != "" {
				problems = append(problems, refusedLabel(label, why))
			} else if plan.OS == evidence.Windows && quotedValue.MatchString(plan.Written(label.Span())) {
				problems = append(problems, boot.Problem{
					Weight: boot.Suspect,
					Marks:  boot.MarkAt(label.Span(), ""),
					Summary: "A label's value is in quotes of its own, " +
						"which may break the command line of the Windows kubelet service.",
					Fix: "Remove the quotes around the value.",
				})
			}
		}
	}
	return problems
}

func refusedLabel(label trace.Text, why string) boot.Problem {
	problem := boot.Problem{
		Marks:   boot.MarkAt(label.Span(), ""),
		Summary: fmt.Sprintf("kubelet exits at every start, because of the label %s: %s.", label, why),
		Fix:     "Correct the label.",
		Outcome: "kubelet exits at every start",
	}
	if key, _, _ := strings.Cut(label.String(), "="); kubelet.Reserved(key) {
		problem.Fix = reservedLabelFix
	}
	return problem
}

// checkGroupLabels reports a label that EKS or the API server has refused. It also checks the labels of a
// managed group itself, which EKS hands to kubelet.
func checkGroupLabels(p *pass) {
	reportIssue(p, "KubernetesLabelInvalid", fault{summary: "EKS reports that a label of the node group is not valid."})
	reportRefusal(p, "is not allowed to set the following labels", fault{
		summary: "The API server does not let the node set one of its labels.",
		fix:     reservedLabelFix,
	})
	// User data that holds EKS's part has these labels in it, and reviewLabels has seen them.
	areInUserData := p.bootPlan != nil && !p.bootPlan.BootstrapAdded
	if p.group.Kind != evidence.Managed || !p.isNextLaunch() || areInUserData {
		return
	}
	source := cmp.Or(p.group.Address, "node group "+p.group.Name)
	for _, key := range lists.SortedKeys(p.group.Labels) {
		label := key + "=" + p.group.Labels[key]
		if why := kubelet.CheckLabel(label); why != "" {
			cited := citeField(source, "labels", label).inFile(p.group.LabelPlaces[key]).highlighting(key)
			p.report(fault{
				summary:  fmt.Sprintf("kubelet exits at every start, because of the label %s: %s.", label, why),
				evidence: []Evidence{cited},
			})
		}
	}
}
