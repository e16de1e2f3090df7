package analyzers

var _ = register(rule{
	id:    "launch-template-drift",
	stage: stageLaunch,
	title: "The instances, the Auto Scaling group and the node group disagree on the template version",
	explain: "A new version of a template changes no running instance, so a fix that is already made does not reach " +
		"the nodes that failed. For a managed group, a change made on the Auto Scaling group itself is one that EKS " +
		"does not know of.",
	fix:        "Replace the instances that run the old version. Change a managed node group only through EKS.",
	cloudTrail: blameTemplate,
	links:      []string{userGuide("update-managed-node-group")},
	check:      checkTemplateVersion,
})

// checkTemplateVersion reports a failing instance that runs another version of the launch template than the one
// that its group launches now.
func checkTemplateVersion(p *pass) {
	if p.isNextLaunch() {
		checkVersionMismatchIssue(p)
		return
	}
	next := p.group.NextTemplate
	instance := p.instance
	if next == nil || next.Version == "" || instance.TemplateVersion == "" || isLaunchedFrom(instance, next) {
		return
	}
	// Working nodes of an older version are normal between two rollouts. A Ready Node refutes this fault,
	// so it is reported only where the Nodes were read.
	if !instance.Node.Known || instance.Gone() || isWithinGrace(p) {
		return
	}
	p.report(fault{
		severity: Warning,
		effect:   blocksReady,
		recovery: needsReplacing,
		summary: "Failing instances run version " + instance.TemplateVersion + " of their launch template, " +
			"but the group now launches " + templateInWords(next) + ".",
		evidence: []Evidence{citeField(p.launch.source, "aws:ec2launchtemplate:version", instance.TemplateVersion)},
		fix:      "Check that the newer version holds the fix.",
	})
}

// checkVersionMismatchIssue reports a managed group whose Auto Scaling group was changed without EKS.
func checkVersionMismatchIssue(p *pass) {
	for _, issue := range p.group.Issues.Value {
		if issue.Code == "Ec2LaunchTemplateVersionMismatch" {
			p.report(fault{
				severity:   Warning,
				confidence: confirmed,
				evidence:   []Evidence{citeIssue(p.group, issue)},
				summary: "The Auto Scaling group launches a different launch template version from the one that " +
					"EKS set.",
				fix: "Set the Auto Scaling group back to EKS's version, " +
					"then make the change by updating the node group.",
			})
		}
	}
	if p.group.NextTemplate == nil {
		p.skipWithout("the launch template")
	}
}
