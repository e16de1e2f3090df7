package analyzers

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "bootstrap-doubled",
	stage: stageBootstrap,
	title: "The node is bootstrapped twice",
	explain: "Where EKS or Karpenter picks the AMI, it adds its own bootstrap after the user data. On Linux the " +
		"first call starts kubelet and the second does not restart it, so the node does not get its group's labels " +
		"and taints, and the group never counts it. On Windows the second call fails on the service that the " +
		"first made.",
	fix:           "Remove the extra bootstrap call.",
	fixChanges:    userDataSetting,
	links:         []string{userGuide("launch-templates")},
	symptoms:      append([]string{"group-unhealthy"}, userDataSymptoms...),
	checkUserData: reviewDoubled,
	check:         checkRanTwice,
	signatures: []signature{
		{
			loggedBy:  logs.Script,
			contains:  "mv: cannot stat",
			match:     regexp.MustCompile(`/etc/eks/(?:iptables-restore\.service|containerd/)`),
			runsOnce:  true,
			clearedBy: logs.Never,
			example:   "mv: cannot stat '/etc/eks/iptables-restore.service': No such file or directory",
			checkedIn: fromCoreutils,
			fault: fault{
				effect:  degrades,
				summary: "bootstrap.sh ran a second time, and failed on a file that the first run had moved.",
			},
		},
		{
			loggedBy:  logs.Script,
			contains:  "kubelet",
			match:     regexp.MustCompile(`Service 'kubelet[^']*' cannot be created`),
			runsOnce:  true,
			clearedBy: logs.Never,
			when:      func(p *pass) bool { return !rebooted(p) },
			example:   "New-Service : Service 'kubelet (kubelet)' cannot be created due to the following error:",
			checkedIn: fromNewService,
			fault: fault{
				effect: degrades,
				summary: "Start-EKSBootstrap.ps1 ran a second time, and failed on the kubelet service that the first " +
					"run made.",
			},
		},
	},
})

// checkRanTwice finds, in the logs, a run of bootstrap.sh that starts after another has finished in the same boot.
func checkRanTwice(p *pass) {
	for _, file := range p.logs.Files {
		runs := findBootstrapRuns(file)
		if runs.secondStart == nil {
			continue
		}
		f := fault{
			confidence: confirmed,
			effect:     degrades,
			fromLog:    true,
			evidence:   []Evidence{citeLine(runs.secondStart).withNote("the second run")},
			summary: "bootstrap.sh ran twice, and kubelet started without the labels and taints of the second " +
				"run. Its group needs them to recognise the node.",
		}
		secondIsGroups := runs.secondHasGroupLabels || p.group.Kind.AddsBootstrap()
		if runs.firstHasGroupLabels || !secondIsGroups {
			f.severity = Warning
			f.summary = "bootstrap.sh ran twice, and kubelet keeps the first run's settings until it restarts."
		}
		p.report(f)
		return
	}
}

// bootstrapRuns is what one log shows of the runs of bootstrap.sh.
type bootstrapRuns struct {
	// secondStart is nil if it ran only once.
	secondStart *logs.Entry
	// These say which run gave kubelet the labels of EKS's node group or Karpenter's pool.
	firstHasGroupLabels  bool
	secondHasGroupLabels bool
}

func findBootstrapRuns(file *logs.File) bootstrapRuns {
	var runs bootstrapRuns
	var firstEnd *logs.Entry
	for i, entry := range file.Entries {
		isLaterBoot := firstEnd != nil && entry.Boot != firstEnd.Boot
		if isLaterBoot || !strings.Contains(entry.Message, "[eks-bootstrap]") {
			continue
		}
		hasGroupLabels := lex.Contains(entry.Message, "eks.amazonaws.com/nodegroup=", "karpenter.sh/")
		switch {
		case strings.Contains(entry.Message, "INFO: complete!"):
			firstEnd = cmp.Or(firstEnd, &file.Entries[i])
		case strings.Contains(entry.Message, "INFO: starting...") && firstEnd != nil:
			runs.secondStart = cmp.Or(runs.secondStart, &file.Entries[i])
		case hasGroupLabels && runs.secondStart == nil:
			runs.firstHasGroupLabels = true
		case hasGroupLabels:
			runs.secondHasGroupLabels = true
		}
	}
	return runs
}

// rebooted says whether any log spans several boots, in which persistent user data runs again.
func rebooted(p *pass) bool {
	return slices.ContainsFunc(p.logs.Files, func(file *logs.File) bool { return file.LastBoot > 0 })
}

// callAuthor says who added a bootstrap call, "EKS" or "Karpenter", by the label that each gives its nodes. It is
// empty for a call of the user's own.
func callAuthor(bootstrap *boot.Bootstrap) string {
	for _, label := range bootstrap.Labels {
		switch key, _, _ := strings.Cut(label.String(), "="); key {
		case "eks.amazonaws.com/nodegroup":
			return "EKS"
		case "karpenter.sh/nodepool", "karpenter.sh/capacity-type":
			return "Karpenter"
		}
	}
	return ""
}

// reviewDoubled finds a bootstrap call in the user data that is one too many.
func reviewDoubled(plan *boot.Plan) []boot.Problem {
	called := lists.Keep(plan.Bootstraps, func(bootstrap *boot.Bootstrap) bool { return bootstrap.Call != nil })
	if len(called) == 0 {
		return nil
	}
	first := called[0]
	last := called[len(called)-1]
	certainRuns := plan.Record.Bootstraps
	if first.Call.Program == trace.Nodeadm {
		if !plan.BootstrapAdded && certainRuns == 0 {
			return nil
		}
		return []boot.Problem{{
			Weight: boot.Warns,
			Marks:  boot.MarkAt(first.Call.Name, "the AMI runs this by itself"),
			Summary: "The user data runs nodeadm init, which the AMI's own services run too, " +
				"and a second run can break the node's networking.",
			Fix: "Remove the call. Put further settings in a NodeConfig part, or in a file under /etc/eks/nodeadm.d/.",
		}}
	}
	problem := boot.Problem{
		Weight:  boot.Degrades,
		Marks:   boot.MarkAt(first.Call.Name, "the first call"),
		Outcome: "bootstrap runs twice",
	}
	lastIsAdded := callAuthor(last) != "" && callAuthor(first) == ""
	switch {
	case plan.BootstrapAdded:
		// The text is the user's own, and EKS or Karpenter will add a call to it.
		problem.Marks[0].Note = plan.Adder() + " adds its own call after the user data"
		if certainRuns == 0 {
			problem.Weight = boot.Suspect
		}
		describeDoubled(plan, &problem, first, plan.Adder())
	case certainRuns < 2:
		return nil
	case plan.Input.Kind.AddsBootstrap() || lastIsAdded:
		// The text holds the added call already.
		adder := cmp.Or(callAuthor(last), plan.Adder())
		problem.Marks = append(problem.Marks, boot.Mark{At: last.Call.Name, Note: adder + " added this one"})
		describeDoubled(plan, &problem, first, adder)
	default:
		problem.Marks = append(problem.Marks, boot.Mark{At: last.Call.Name, Note: "the second call"})
		describeDoubled(plan, &problem, last, "")
	}
	return []boot.Problem{problem}
}

// describeDoubled says what the extra call breaks, and how to remove it. adder is "EKS" or "Karpenter" if
// one of them adds the other call, and empty if the user wrote both.
func describeDoubled(plan *boot.Plan, problem *boot.Problem, extra *boot.Bootstrap, adder string) {
	call := extra.Call
	line := plan.Line(call.At)
	var effect string
	switch {
	case call.Program == trace.BootstrapPS:
		effect = "the second call fails on the kubelet service that the first made"
	case adder != "" && callAuthor(extra) == "":
		effect = "kubelet starts without the labels and taints that " + adder + " needs to recognise the node"
	default:
		effect = "kubelet keeps the first call's settings until it restarts"
		problem.Weight = max(problem.Weight, boot.Warns) // at most a warning, because a higher weight is milder
	}
	if adder == "" {
		problem.Summary = fmt.Sprintf("%s runs twice, so %s.", call.Program, effect)
		problem.Fix = fmt.Sprintf("Remove the call on line %d, and give all the arguments to the other.", line)
	} else {
		problem.Summary = fmt.Sprintf("The user data calls %s, and %s adds a call of its own, so %s.", call.Program,
			adder, effect)
		problem.Fix = fmt.Sprintf("Remove the call on line %d, and set labels and taints on the group. "+
			"Any lines after it then run before bootstrap. To keep your own call, %s.",
			line, howToKeepOwnCall(adder))
	}
	if call.Certain && standsAlone(plan, call.At) {
		problem.Edits = plan.DropLines(call.At)
	}
}

// standsAlone says whether a command has its lines to itself, so that a patch can simply delete them.
func standsAlone(plan *boot.Plan, command trace.Span) bool {
	start := plan.Origin(command)
	end := plan.Origin(trace.Span{Start: command.End})
	before := start.Text[:start.Column]
	after := strings.ReplaceAll(end.Text[end.Column:], ">&", "") // as in 2>&1
	return strings.TrimSpace(before) == "" && !strings.ContainsAny(after, ";&|})")
}

// howToKeepOwnCall names the setting that stops EKS or Karpenter from adding a bootstrap call.
func howToKeepOwnCall(adder string) string {
	if adder == "Karpenter" {
		return "set amiFamily to Custom in the EC2NodeClass"
	}
	return "set ImageId in the launch template"
}
