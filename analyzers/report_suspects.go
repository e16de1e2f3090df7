package analyzers

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"eksjoin-doctor/internal/errkind"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/netpath"
)

// This file makes the report's list of where to look next, for a group in which no cause was found.
// Each entry is a suspect: a stage, why it is in doubt, and how to find out.

// suspects lists where to look next if no cause was found, the likeliest first. It starts with what the
// evidence points at, and goes on to the stages that could not be read.
func (a *groupAnalysis) suspects(ladder []Rung) []Suspect {
	if a.snapshot.Purpose == evidence.Preflight {
		return []Suspect{{
			Stage: stageUserData.String(),
			Why:   "Some of what the group will launch is not known before the apply.",
			Next:  "Run eksjoin-doctor audit after the apply.",
		}}
	}
	p := a.worstNode()
	if !a.isLive() {
		return append(a.suspectsInEvidence(), statusSteps(p)...)
	}
	if p.state == joining && a.snapshot.Purpose == evidence.Diagnose {
		return []Suspect{{
			Stage: stageRegister.String(),
			Why:   "The instances were launched too recently to have joined.",
			Next:  "Run again with --watch.",
		}}
	}
	suspects := slices.Concat(a.suspectsInEvidence(), suspectsBeyondVPC(p))
	likeliestFirst := []stage{stageLaunch, stageNetwork, stageAuth, stageUserData, stageRegister, stageReady}
	for _, s := range likeliestFirst {
		if ladder[s].Status != rungUnknown || hasSuspectAt(suspects, s) {
			continue
		}
		if suspect := unreadStage(p, s); suspect.Why != "" {
			suspects = append(suspects, suspect)
		}
	}
	if suspects == nil {
		return []Suspect{askForLogs(p, stageRegister, "What could be read shows no fault.")}
	}
	return suspects
}

// worstNode is a missing node, else one that has not joined yet, else any. With no instance, it is the next launch.
func (a *groupAnalysis) worstNode() *pass {
	if len(a.instances) == 0 {
		return a.passes[0]
	}
	return slices.MinFunc(a.instances, func(x, y *pass) int {
		return cmp.Or(trueFirst(x.state.missing(), y.state.missing()), falseFirst(x.state == joined, y.state == joined))
	})
}

func hasSuspectAt(suspects []Suspect, s stage) bool {
	return slices.ContainsFunc(suspects, func(suspect Suspect) bool { return suspect.Stage == s.String() })
}

// suspectsInEvidence lists the errors in logs and statuses of which no rule could make a finding, one for each stage.
func (a *groupAnalysis) suspectsInEvidence() []Suspect {
	var suspects []Suspect
	add := func(s stage, suspect Suspect) {
		if !hasSuspectAt(suspects, s) {
			suspect.Stage = s.String()
			suspects = append(suspects, suspect)
		}
	}
	if failures := launchErrors(a.lastPass()); len(failures) > 0 && lacksInstances(a.group) {
		const tryByHand = "Launch one instance from the launch template by hand, to see EC2's whole error."
		add(stageLaunch, Suspect{
			Why:  "The group has too few instances. AWS says: " + failures[0].text,
			Next: cmp.Or(fixForError(errkind.Of(failures[0].text)), tryByHand),
		})
	}
	for _, p := range a.instances {
		for _, f := range p.tentative {
			if !f.logTooShort {
				line := f.evidence[0]
				why := fmt.Sprintf("%s (%s, line %d).", strings.TrimSuffix(f.summary, "."), line.Source, line.Line)
				add(f.rule.stage, Suspect{Why: why, Next: f.fix, fromLogs: true})
			}
		}
		if node := p.node(); node != nil && p.state == notReady && (a.isLive() || node.Ready.Message != "") {
			add(stageReady, Suspect{
				Why:  "The Node " + node.Name + " is not Ready: " + node.Ready.Message,
				Next: "Run kubectl describe node " + node.Name + ".",
			})
		}
	}
	return suspects
}

// suspectsBeyondVPC names the first part of the node's network that cannot be read from the account,
// such as a firewall.
func suspectsBeyondVPC(p *pass) []Suspect {
	if isSeenPast(p, stageNetwork) {
		return nil
	}
	suspect := func(why, next string) []Suspect {
		return []Suspect{{Stage: stageNetwork.String(), Why: why, Next: next}}
	}
	vpc := &p.cluster.VPC
	if !netpath.UsesAmazonDNS(vpc) {
		return suspect("The VPC's DHCP options list DNS servers of your own: "+joinWords(vpc.DHCP.Value.Servers)+".",
			"Check that the nodes reach them, and that they forward AWS's names to the VPC's resolver.")
	}
	for _, from := range tracePaths(p) {
		if subnet, _ := netpath.FindSubnet(vpc, from.subnet); subnet.Outpost {
			return suspect(from.subnet+" is on an Outpost, whose link to the region cannot be seen from here.",
				"Check the Outpost's service link.")
		}
		for _, path := range from.paths {
			hop, isUnseen := path.FirstOpaqueHop()
			if _, isNeeded := needsDestination(p, path.To); isNeeded && isUnseen {
				why := fmt.Sprintf("The path from %s to %s goes through %s: %s.", from.subnet, path.To, hop.Name,
					hop.Note)
				return suspect(why, checkHopByHand(hop))
			}
		}
	}
	return nil
}
