package analyzers

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/netpath"
)

// suspects ranks what an inconclusive analysis leaves: first what the evidence points at, then the
// stages that could not be read, by how often they are the cause.
func (a *analysis) suspects(ladder []Rung) []Suspect {
	if a.snapshot.Purpose == evidence.Preflight {
		return []Suspect{{Stage: stageUserData.String(), Why: "What the group will launch is not all known yet.", Next: "Run audit after the apply."}}
	}
	p := a.passes[0]
	if len(a.instances) > 0 {
		p = slices.MinFunc(a.instances, func(x, y *pass) int {
			return cmp.Or(falseFirst(!x.state.missing(), !y.state.missing()), falseFirst(x.state == joined, y.state == joined))
		})
	}
	if !a.live() {
		return append(a.pointedAt(), statusSteps(p)...)
	}
	if p.state == joining && a.snapshot.Purpose == evidence.Diagnose {
		return []Suspect{{Stage: stageRegister.String(), Why: "The instances are too young to have joined.", Next: "Run again with --watch."}}
	}
	suspects := slices.Concat(a.pointedAt(), p.pastTheVPC())
	for _, s := range []stage{stageLaunch, stageNetwork, stageAuth, stageUserData, stageRegister, stageReady} {
		if ladder[s].Status != rungUnknown || slices.ContainsFunc(suspects, func(have Suspect) bool { return have.Stage == s.String() }) {
			continue
		}
		if suspect := a.unseen(p, s); suspect.Why != "" {
			suspect.Stage = cmp.Or(suspect.Stage, s.String())
			suspects = append(suspects, suspect)
		}
	}
	if suspects == nil {
		return []Suspect{a.askForLogs(p, stageRegister, "No fault shows in what could be read.")}
	}
	return suspects
}

// pointedAt lists what logs and statuses say, where no rule could make a finding of it.
func (a *analysis) pointedAt() []Suspect {
	var suspects []Suspect
	add := func(s stage, fromLogs bool, why, next string) {
		if !slices.ContainsFunc(suspects, func(have Suspect) bool { return have.Stage == s.String() }) {
			suspects = append(suspects, Suspect{Stage: s.String(), Why: why, Next: next, fromLogs: fromLogs})
		}
	}
	if said := a.passes[len(a.passes)-1].launchFailures(); len(said) > 0 && lacksInstances(a.group) {
		add(stageLaunch, false, "The group is short of instances, and AWS says: "+said[0].text,
			cmp.Or(remedy(errkind.Of(said[0].text)), "Launch one instance from the template by hand, and EC2 gives the whole error."))
	}
	for _, p := range a.instances {
		for _, hint := range p.hints {
			if !hint.tooSoon {
				why := fmt.Sprintf("%s (%s, line %d).", strings.TrimSuffix(hint.summary, "."), hint.evidence[0].Source, hint.evidence[0].Line)
				add(hint.rule.stage, true, why, hint.fix)
			}
		}
		if node := p.node(); node != nil && p.state == notReady && (a.live() || node.Ready.Message != "") {
			add(stageReady, false, "The Node "+node.Name+" is not Ready: "+node.Ready.Message, "Run kubectl describe node "+node.Name+".")
		}
	}
	return suspects
}

func (p *pass) pastTheVPC() []Suspect {
	if p.seenPast(stageNetwork) {
		return nil
	}
	suspect := func(why, next string) []Suspect {
		return []Suspect{{Stage: stageNetwork.String(), Why: why, Next: next}}
	}
	vpc := &p.cluster.VPC
	if !netpath.UsesAmazonDNS(vpc) {
		return suspect("The VPC's DHCP options name DNS servers of your own: "+list(vpc.DHCP.Value.Servers)+".", "Check that the nodes reach them, and that they forward AWS's names to the VPC's resolver.")
	}
	for _, from := range p.trace() {
		if subnet, _ := netpath.FindSubnet(vpc, from.subnet); subnet.Outpost {
			return suspect(from.subnet+" is on an Outpost, whose link to the region cannot be seen from here.", "Check the Outpost's service link.")
		}
		for _, path := range from.paths {
			hop, unseen := path.Unseen()
			if _, needed := p.needs(path.To); needed && unseen {
				why := fmt.Sprintf("The way from %s to %s leads through %s: %s.", from.subnet, path.To, hop.Name, hop.Note)
				return suspect(why, lookAt(hop))
			}
		}
	}
	return nil
}

// unseen says why a stage could not be cleared. It is empty where that tells nothing.
func (a *analysis) unseen(p *pass, s stage) Suspect {
	switch {
	case s == stageLaunch && (lacksInstances(a.group) || a.unread()):
		return Suspect{Why: "The group is short of instances, or could not be read.", Next: a.closeGaps("Read the group's scaling activities.", "autoscaling:", "eks:DescribeNodegroup", "ec2:DescribeInstances", "ec2:DescribeLaunch")}
	case s == stageNetwork:
		return Suspect{Why: "The way to the API server and to AWS's APIs could not be traced.", Next: a.closeGaps("Check security groups, network ACLs and routes by hand.", "ec2:Describe", "ec2:GetManaged")}
	case s == stageAuth:
		suspect := Suspect{Why: "Whether the cluster admits the node's role could not be read."}
		if suspect.Next = a.closeGaps("", "AccessEntr", "iam:", "configmaps", "logs:"); suspect.Next == "" {
			suspect.Next = "Look for the role in aws-auth, from a host that reaches the API server, or pass --kubeconfig."
			suspect.Command = "kubectl get configmap aws-auth --namespace kube-system --output yaml"
		}
		return suspect
	case s == stageUserData && p.plan != nil && p.plan.Refused != "":
		return nextStep(p)
	case s == stageUserData && p.plan != nil:
		return a.askForLogs(p, s, "The user data runs something that cannot be seen from here.")
	case s == stageUserData:
		return Suspect{Why: "The user data could not be read.", Next: a.closeGaps("Give it to eksjoin-doctor analyze.", "LaunchTemplate", "InstanceAttribute")}
	// An audit reads no logs, and asks nothing of one node.
	case p.isNext() || a.snapshot.Purpose == evidence.Audit:
	case s == stageRegister && !p.logs.Heard(logs.Kubelet):
		return a.askForLogs(p, s, "No log shows kubelet starting, or why it did not.")
	case s == stageRegister, s == stageReady && p.state == stateUnknown && p.logs.Reached(logs.Registered):
		return nextStep(p)
	}
	return Suspect{}
}

func (a *analysis) askForLogs(p *pass, s stage, why string) Suspect {
	suspect := Suspect{Stage: s.String(), Why: why, Next: a.closeGaps("", "ssm:", "ec2:GetConsoleOutput")}
	if suspect.Next == "" || p.os == evidence.Bottlerocket {
		suspect.Next, suspect.Command = howToGetLogs(p.os)
	}
	return suspect
}

// closeGaps names the denied permissions that hold one of these texts, or else gives the other way.
func (a *analysis) closeGaps(otherwise string, texts ...string) string {
	var permissions []string
	for _, gap := range slices.Concat(a.group.Gaps, a.cluster.Gaps) {
		if slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(gap.Permission, text) }) {
			permissions = appendNew(permissions, gap.Permission)
		}
	}
	if permissions == nil {
		return otherwise
	}
	slices.Sort(permissions)
	return "Run again with " + strings.Join(permissions, ", ") + "."
}

// notes says what the reader should know, whatever was found.
func (a *analysis) notes() []string {
	var notes []string
	switch a.group.Kind {
	case evidence.AutoMode:
		notes = append(notes, "Auto Mode nodes allow no login and take no user data. Their access entry, network and console are checked; for their logs, create a NodeDiagnostic.")
	case evidence.Hybrid:
		notes = append(notes, "Hybrid nodes are not EC2 instances. Only their access entry and Nodes are checked; on the host, run nodeadm debug.")
	}
	if next := a.passes[len(a.passes)-1]; !a.live() && len(a.instances) == 0 && next.plan != nil && next.plan.Refused == "" {
		var unseen []string
		for _, at := range next.plan.Unseen() {
			unseen = appendNew(unseen, strconv.Itoa(next.plan.Line(at)))
		}
		if unseen != nil {
			notes = append(notes, "The user data runs code that is not in it, which was not checked. See line "+list(unseen)+".")
		}
	}
	if a.snapshot.Purpose != evidence.Diagnose {
		return notes
	}
	if a.group.Status == "CREATE_FAILED" {
		notes = append(notes, "Deleting this failed group, as a tool's next apply does, removes its evidence. Save that first, with --bundle FILE.zip.")
	}
	if a.group.Status == evidence.StatusDeleted {
		notes = append(notes, "The group is deleted. This comes from what it left behind, and EC2 forgets terminated instances within an hour.")
	}
	if update, failed := failedUpdate(a.group); failed {
		notes = append(notes, "The group's last update, "+update.ID+", failed. Its running nodes may be those of the version before.")
	}
	if n := a.count(func(p *pass) bool { return p.state == joining }); n > 0 {
		notes = append(notes, fmt.Sprintf("Still joining, with no fault so far: %d. Add --watch to wait for the result.", n))
	}
	return notes
}
