package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// This file has the steps of a fix for a launch template that no tool is known to own. The user edits
// downloaded files, because the snapshot holds only some of a template's settings, and its user data
// only with the secrets masked.

const (
	userDataFile = "user-data"
	templateFile = "launch-template.json"
	// newVersion is the shell variable that holds the number of the version which an earlier step made.
	newVersion = `"$VERSION"`
	// encodedUserData is launch template data in JSON, into which the shell puts the file as base64.
	encodedUserData = `"{\"UserData\":\"$(base64 < ` + userDataFile + ` | tr -d '\n')\"}"`
)

// rollOutByHand adds the steps that bring a change to a group which no tool is known to own.
func (r *repair) rollOutByHand() {
	source := r.source
	isUsable := source != nil && source.Gone == "" && !slices.Contains(r.settings, wholeTemplate)
	hasTemplate := isUsable && source.ID != "" && source.Version != ""
	isLaunchConfiguration := isUsable && source.ID == "" && source.Wanted == ""
	// A managed group's AMI type is fixed when the group is created.
	changesAMIType := r.group.Kind == evidence.Managed && slices.Contains(r.settings, imageSetting)
	changesVersion := slices.Contains(r.settings, groupVersion)
	switch {
	case r.group.Status == evidence.StatusDeleted, r.settings == nil && r.mustBeMadeAgain():
		r.remakeGroup()
	case r.settings == nil:
		r.replaceInstances()
		r.retryUpdate()
	case changesVersion && len(r.settings) == 1 && !r.mustBeMadeAgain():
		update := r.onNodegroup(r.group.Name, "update-nodegroup-version", "--kubernetes-version", r.cluster.Version)
		r.addDisruptive(drainedByEKS, "Update the group to the cluster's version.", update)
	case r.group.Kind.IsManaged() && (!hasTemplate || changesAMIType || changesVersion):
		r.copyNodegroup(withSameTemplate)
	case hasTemplate:
		r.createVersion()
		r.moveToNewVersion()
	case isLaunchConfiguration && r.group.ScalingGroup != "":
		name := source.Name + "-2"
		r.add(stepChange, "A launch configuration cannot be changed. In the EC2 console, copy "+source.Name+" to "+
			name+", and make the change in the copy.")
		r.add(stepApply, "Move the group to the copy.", r.updateScalingGroup("--launch-configuration-name", name))
		r.replaceInstances()
	default:
		r.add(stepChange, r.changeSentence()+" in the tool or template that launches the instances.")
		r.replaceInstances()
	}
}

// retryUpdate repeats an update that EKS rolled back for a fault outside the template.
func (r *repair) retryUpdate() {
	update, failed := failedUpdate(r.group)
	if !failed || update.Type != "VersionUpdate" || r.causes[0].Severity != Error {
		return
	}
	step := r.add(stepReplace, "Start the update that failed again, in the way that you first did.")
	step.Disrupts = r.disruption(drainedByEKS)
	if tried := triedTemplate(r.group); tried != nil && r.group.Owner.Tool == "" {
		step.Text = "Start the update that failed again."
		step.Commands = []string{r.onNodegroup(r.group.Name, "update-nodegroup-version",
			"--launch-template", "id="+tried.ID+",version="+tried.Version)}
	}
}

// readTemplate is the AWS CLI command that prints one field of a version of the launch template.
func (r *repair) readTemplate(version, field, format string) string {
	return awsCommand(r.next, "ec2", "describe-launch-template-versions", "--launch-template-id", r.source.ID,
		"--versions", version, "--query", "LaunchTemplateVersions[0]."+field, "--output", format)
}

// createVersion adds the steps that save the template, edit it and create a new version. They leave its
// number in $VERSION.
func (r *repair) createVersion() {
	create := "VERSION=$(" + awsCommand(r.next, "ec2", "create-launch-template-version",
		"--launch-template-id", r.source.ID,
		"--query", "LaunchTemplateVersion.VersionNumber", "--output", "text")
	// The user data is saved and sent apart from the other settings, because it needs base64. If both
	// change, that takes two versions, and the second starts from the first.
	var save, edits, creates []string
	base := shellCommand(r.source.Version)
	others := slices.DeleteFunc(slices.Clone(r.settings), func(s *setting) bool { return s == userDataSetting })
	if len(others) > 0 {
		save = append(save, r.readTemplate(r.source.Version, "LaunchTemplateData", "json")+" > "+templateFile)
		edits = append(edits, templateFile+underKeys(others))
		creates = append(creates, create+" --launch-template-data file://"+templateFile+")")
		base = newVersion
	}
	if len(others) < len(r.settings) {
		save = append(save, r.saveUserData())
		edits = append(edits, "the file "+userDataFile)
		creates = append(creates, create+" --source-version "+base+" --launch-template-data "+encodedUserData+")")
	}
	what := "settings"
	if len(others) == 0 {
		what = "user data"
	}
	r.add(stepChange, "Download the "+what+" of the launch template "+templateInWords(r.source)+".", save...)
	r.add(stepChange, r.changeSentence()+" in "+joinWords(edits)+".")
	r.add(stepApply, "Create a new version of the launch template. Run the later steps in the same shell.", creates...)
}

// underKeys names, in brackets, the keys of the launch template's JSON that hold these settings.
func underKeys(settings []*setting) string {
	var keys []string
	for _, s := range settings {
		if s.templateKey != "" {
			keys = append(keys, s.templateKey)
		}
	}
	if keys == nil {
		return ""
	}
	return " (" + joinWords(keys) + ")"
}

// saveUserData is the command that writes the template's user data to a file, as plain text.
func (r *repair) saveUserData() string {
	document, isRead := r.source.UserData.Get()
	if isRead && document.Text == "" {
		return ": > " + userDataFile // the CLI would print None
	}
	line := r.readTemplate(r.source.Version, "LaunchTemplateData.UserData", "text")
	// EC2 adds one layer of base64, and the user may have added more.
	for range 1 + document.Bytes.ExtraBase64 {
		line += " | base64 --decode"
	}
	if document.Bytes.Gzip {
		line += " | gzip --decompress"
	}
	return line + " > " + userDataFile
}

// moveToNewVersion has the group launch $VERSION, and replaces the instances that need it.
func (r *repair) moveToNewVersion() {
	group := r.group
	id := r.source.ID
	const move = "Move the group to the new version."
	switch mixed, known := group.MixedInstances.Get(); {
	case r.mustBeMadeAgain() && group.Owner.Tool != "":
		text := "Set the new version where the group is defined."
		if group.Owner.Tool == evidence.Eksctl {
			text = "Set that version under launchTemplate in eksctl's config file. If the file has no " +
				"launchTemplate, eksctl made this template and deletes it with the old group. " +
				"Then make the change in the config file instead."
		}
		r.add(stepChange, text)
		r.remakeGroup()
		return
	case r.mustBeMadeAgain():
		r.copyNodegroup(withNewVersion)
		return
	case group.Kind.IsManaged():
		update := r.onNodegroup(group.Name, "update-nodegroup-version") + r.newVersionFlag()
		if group.Owner.Tool == evidence.Eksctl {
			update = shellCommand("eksctl", "upgrade", "nodegroup", "--cluster", r.cluster.Name, "--name", group.Name,
				"--region", r.cluster.Region) + " --launch-template-version " + newVersion
		}
		r.addDisruptive(drainedByEKS, move+" EKS then replaces its nodes.", update)
		return
	case r.source.Wanted == "$Latest" || group.ScalingGroup == "":
		// The next launch takes the new version by itself, or is made by hand.
	case r.source.Wanted == "$Default":
		r.add(stepApply, "Make it the default version, which this group launches. "+
			"Other groups may launch the default version too.",
			awsCommand(r.next, "ec2", "modify-launch-template", "--launch-template-id", id)+" --default-version "+
				newVersion)
	case mixed || !known:
		// The flag --launch-template would take the place of a mixed instances policy.
		r.add(stepApply, move+" Do that in the EC2 console, which keeps a mixed instances policy as it is.")
	default:
		r.add(stepApply, move, r.updateScalingGroup("--launch-template", "LaunchTemplateId="+id+",Version=")+newVersion)
	}
	r.replaceInstances()
}

func (r *repair) updateScalingGroup(flag, value string) string {
	update := awsCommand(r.next, "autoscaling", "update-auto-scaling-group", "--auto-scaling-group-name",
		r.group.ScalingGroup)
	return update + " " + shellCommand(flag, value)
}

// newVersionFlag is the flag that gives EKS the new version of the template.
func (r *repair) newVersionFlag() string {
	return " " + shellCommand("--launch-template", "id="+r.source.ID+",version=") + newVersion
}
