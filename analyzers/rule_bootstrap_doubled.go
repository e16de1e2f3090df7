package analyzers

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/boot/trace"
	"eksjoin-doctor/internal/logs"
)

var _ = register(rule{
	id:    "bootstrap-doubled",
	stage: stageBootstrap,
	title: "The node is bootstrapped twice",
	explain: "Where EKS or Karpenter picks the AMI, it adds its own bootstrap after the user data. On Linux the first call starts " +
		"kubelet and the second does not restart it, so the node lacks its group's labels and taints and the group never counts it. " +
		"On Windows the second call fails on the service that the first made.",
	fix:      "Remove the extra bootstrap call.",
	changes:  userDataSetting,
	links:    []string{userGuide("launch-templates")},
	symptoms: append([]string{"group-unhealthy"}, userDataSymptoms...),
	review:   reviewDoubled,
	check:    checkRanTwice,
	signatures: []signature{
		{
			speaker:   logs.Script,
			contains:  "mv: cannot stat",
			match:     regexp.MustCompile(`/etc/eks/(?:iptables-restore\.service|containerd/)`),
			firstBoot: true,
			clearedBy: logs.Never,
			example:   "mv: cannot stat '/etc/eks/iptables-restore.service': No such file or directory",
			origin:    fromCoreutils,
			fault: fault{
				effect:  degrades,
				summary: "bootstrap.sh ran a second time, and failed on a file that the first run had moved.",
			},
		},
		{
			speaker:   logs.Script,
			contains:  "kubelet",
			match:     regexp.MustCompile(`Service 'kubelet[^']*' cannot be created`),
			firstBoot: true,
			clearedBy: logs.Never,
			when:      func(p *pass) bool { return !rebooted(p) },
			example:   "New-Service : Service 'kubelet (kubelet)' cannot be created due to the following error:",
			origin:    fromNewService,
			fault: fault{
				effect:  degrades,
				summary: "Start-EKSBootstrap.ps1 ran a second time, and failed on the kubelet service that the first run made.",
			},
		},
	},
})

// checkRanTwice finds a run of bootstrap.sh that starts after another has finished, in one boot.
func checkRanTwice(p *pass) {
	for _, file := range p.logs.Files {
		var finished, again *logs.Entry
		groupLabels := map[bool]bool{} // by whether the second run gave them
		for i, entry := range file.Entries {
			switch {
			case !strings.Contains(entry.Message, "[eks-bootstrap]") || finished != nil && entry.Boot != finished.Boot:
			case strings.Contains(entry.Message, "INFO: complete!"):
				finished = cmp.Or(finished, &file.Entries[i])
			case strings.Contains(entry.Message, "INFO: starting...") && finished != nil:
				again = cmp.Or(again, &file.Entries[i])
			case strings.Contains(entry.Message, "eks.amazonaws.com/nodegroup=") || strings.Contains(entry.Message, "karpenter.sh/"):
				groupLabels[again != nil] = true
			}
		}
		if again == nil {
			continue
		}
		f := fault{
			confidence: confirmed, effect: degrades, fromLog: true, evidence: []Evidence{quote(again).noted("the second run")},
			summary: "bootstrap.sh ran twice, and kubelet started without the labels and taints of the second run, by which its group knows the node.",
		}
		if groupLabels[false] || !groupLabels[true] && !p.group.Kind.AddsBootstrap() {
			f.severity = Warning
			f.summary = "bootstrap.sh ran twice, and kubelet keeps the first run's settings until it restarts."
		}
		p.report(f)
		return
	}
}

// rebooted says whether any log spans several boots, in which persistent user data runs again.
func rebooted(p *pass) bool {
	return slices.ContainsFunc(p.logs.Files, func(file *logs.File) bool { return file.LastBoot > 0 })
}

// adderOf names who wrote a call, by the label that it gives every node, or returns "".
func adderOf(node *boot.Node) string {
	for _, label := range node.Labels {
		switch key, _, _ := strings.Cut(label.String(), "="); key {
		case "eks.amazonaws.com/nodegroup":
			return "EKS"
		case "karpenter.sh/nodepool", "karpenter.sh/capacity-type":
			return "Karpenter"
		}
	}
	return ""
}

func reviewDoubled(plan *boot.Plan) []boot.Problem {
	nodes := slices.DeleteFunc(slices.Clone(plan.Nodes), func(node *boot.Node) bool { return node.Call == nil })
	if len(nodes) == 0 {
		return nil
	}
	first := nodes[0]
	last := nodes[len(nodes)-1]
	times := plan.Record.Bootstraps
	if first.Call.Program == trace.Nodeadm {
		if !plan.Added && times == 0 {
			return nil
		}
		return []boot.Problem{{
			Weight: boot.Warns, Marks: boot.At(first.Call.Name, "the AMI runs this by itself"),
			Summary: "The user data runs nodeadm init, which the AMI's own services run too, and a second run can break the node's networking.",
			Fix:     "Remove the call. Put further settings in a NodeConfig part, or in a file under /etc/eks/nodeadm.d/.",
		}}
	}
	problem := boot.Problem{Weight: boot.Degrades, Marks: boot.At(first.Call.Name, "the first call"), Outcome: "bootstrap runs twice"}
	adder := adderOf(last)
	extra := first
	switch {
	case plan.Added:
		adder = plan.Adder()
		problem.Marks[0].Note = plan.Adder() + " adds its own call after the user data"
		if times == 0 {
			problem.Weight = boot.Suspect
		}
	case times < 2:
		return nil
	case plan.Input.Kind.AddsBootstrap() || adder != "" && adderOf(first) == "":
		adder = cmp.Or(adder, plan.Adder())
		problem.Marks = append(problem.Marks, boot.Mark{At: last.Call.Name, Note: adder + " added this one"})
	default:
		adder = ""
		extra = last
		problem.Marks = append(problem.Marks, boot.Mark{At: last.Call.Name, Note: "the second call"})
	}
	describeDoubled(plan, &problem, extra, adder)
	return []boot.Problem{problem}
}

// describeDoubled says what the extra call breaks. adder is who adds the other, if the user does not.
func describeDoubled(plan *boot.Plan, problem *boot.Problem, extra *boot.Node, adder string) {
	call := extra.Call
	line := plan.Line(call.At)
	effect := "the second call fails on the kubelet service that the first made"
	switch {
	case call.Program == trace.BootstrapPS:
	case adder != "" && adderOf(extra) == "":
		effect = "kubelet starts without the labels and taints by which " + adder + " knows the node"
	default:
		effect = "kubelet keeps the first call's settings until it restarts"
		problem.Weight = max(problem.Weight, boot.Warns)
	}
	problem.Summary = fmt.Sprintf("%s runs twice, so %s.", call.Program, effect)
	problem.Fix = fmt.Sprintf("Remove the call on line %d, and give all the arguments to the other.", line)
	if adder != "" {
		problem.Summary = fmt.Sprintf("The user data calls %s, and %s adds a call of its own, so %s.", call.Program, adder, effect)
		problem.Fix = fmt.Sprintf("Remove the call on line %d, and set labels and taints on the group. Any lines after it then run before bootstrap. "+
			"To keep your own call, %s.", line, howToKeepOwnCall(adder))
	}
	// Only a call that is a whole statement, at the top level, can simply go.
	lastLine := plan.Origin(trace.Span{Start: call.At.End}).Text[plan.Origin(trace.Span{Start: call.At.End}).Column:]
	if start := plan.Origin(call.At); strings.TrimSpace(start.Text[:start.Column]) == "" && call.Certain && !strings.ContainsAny(strings.ReplaceAll(lastLine, ">&", ""), ";&|})") {
		problem.Edits = plan.DropLines(call.At)
	}
}

// howToKeepOwnCall names the setting that stops EKS or Karpenter from adding a bootstrap call.
func howToKeepOwnCall(adder string) string {
	if adder == "Karpenter" {
		return "set amiFamily to Custom in the EC2NodeClass"
	}
	return "set ImageId in the launch template"
}
