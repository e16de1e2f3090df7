package analyzers

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file has the steps of a fix that replace instances, or a whole group.

const (
	replaceThem   = "After the fix, replace the instances that had the fault. They do not recover by themselves."
	drainedByEKS  = "EKS drains them first."
	nodegroupFile = "nodegroup.json"
)

// disruptionOf says how many nodes lose their pods when these instances are replaced, and then how the
// pods are moved. It is empty if none of them can have pods.
func disruptionOf(instances []*pass, how string) string {
	serving := len(lists.Keep(instances, mayRunPods))
	switch serving {
	case 0:
		return ""
	case 1:
		return "This stops the pods on 1 running node. " + how
	}
	return fmt.Sprintf("This stops the pods on %d running nodes. %s", serving, how)
}

func mayRunPods(p *pass) bool {
	return !p.instance.Gone() && (p.state == joined || p.state == stateUnknown)
}

// disruption is disruptionOf for all of the group's instances.
func (r *repair) disruption(how string) string {
	if r.seesAllInstances() {
		return disruptionOf(r.instances, how)
	}
	if len(r.instances) == 0 && r.group.Instances.Known {
		return ""
	}
	return "This stops the pods on all of the group's running nodes. " + how
}

// seesAllInstances says whether the snapshot holds all of the group's instances. It does not if the
// user asked about one.
func (r *repair) seesAllInstances() bool { return r.group.Desired.Known && !lacksInstances(r.group) }

// replaceInstances adds the step that replaces the instances which have the fault, and leaves the others alone.
func (r *repair) replaceInstances() {
	if r.toReplace == nil {
		return
	}
	isWholeGroup := r.seesAllInstances() && len(r.toReplace) == r.count(isAlive)
	// An instance refresh that EKS does not know of leaves a managed group DEGRADED.
	canRefresh := r.group.ScalingGroup != "" && !r.group.Kind.IsManaged()
	if isWholeGroup && canRefresh && !slices.ContainsFunc(r.toReplace, mayRunPods) {
		r.add(stepReplace, replaceThem+" None of them has joined, so all can go at once.",
			awsCommand(r.next, "autoscaling", "start-instance-refresh",
				"--auto-scaling-group-name", r.group.ScalingGroup,
				"--preferences", "MinHealthyPercentage=0,ScaleInProtectedInstances=Refresh,StandbyInstances=Ignore"))
		return
	}
	text := replaceThem
	if r.group.ScalingGroup == "" {
		text += " No group launches new ones, so do that yourself."
	}
	step := r.add(stepReplace, text)
	for _, p := range r.toReplace {
		if node := p.node(); node != nil && mayRunPods(p) {
			drain := shellCommand("kubectl", "drain", node.Name, "--ignore-daemonsets", "--delete-emptydir-data")
			step.Commands = append(step.Commands, drain)
		}
		terminate := r.terminate(p.instance.ID)
		if r.group.ScalingGroup != "" {
			terminate = awsCommand(r.next, "autoscaling", "terminate-instance-in-auto-scaling-group",
				"--instance-id", p.instance.ID, "--no-should-decrement-desired-capacity")
		}
		step.Commands = append(step.Commands, terminate)
	}
	step.Disrupts = disruptionOf(r.toReplace, "Drain one at a time, and let its replacement join before the next.")
}

// addDisruptive appends a shared step that replaces all of the group's nodes. how says how their pods are moved.
func (r *repair) addDisruptive(how, text string, commands ...string) {
	step := r.add(stepReplace, text, commands...)
	step.Disrupts = r.disruption(how)
}

func (r *repair) terminate(ids ...string) string {
	return awsCommand(r.next, append([]string{"ec2", "terminate-instances", "--instance-ids"}, ids...)...)
}

const takesNoUpdate = "After the fix, create the group again, because it stays CREATE_FAILED. "

// remakeGroup creates a failed or deleted group again, in the way that it was created.
func (r *repair) remakeGroup() {
	switch owner := r.group.Owner; {
	case r.group.Status == evidence.StatusDeleted:
		r.add(stepReplace, "The group is deleted. Create it again with this change, in the way that you first did.")
	case owner.Tool == evidence.Terraform:
		text := takesNoUpdate + "Terraform has marked it as tainted, so the next apply does that. " +
			"If the plan does not replace the group, add -replace with the group's address."
		r.addDisruptive(drainedByEKS, text, terraformApply)
		r.target = "" // name_prefix gives the new group another name
	case owner.Tool == evidence.Eksctl:
		r.remakeWithEksctl()
	case owner.Tool == evidence.CloudFormation:
		r.target = r.freeName(r.group.Name)
		text := takesNoUpdate + "Set its NodegroupName to " + r.target + " in the stack " + owner.Stack +
			", and deploy that. A stack that itself failed to create must be deleted first. " + yourTemplate
		r.addDisruptive(drainedByEKS, text, r.deploy(owner))
	default:
		r.copyNodegroup(withSameTemplate)
	}
}

// templateChoice says which launch template version the copy of a node group gets.
type templateChoice int

const (
	withSameTemplate templateChoice = iota
	// withNewVersion is the version that an earlier step made.
	withNewVersion
)

// copyNodegroup replaces a managed group with a copy under a new name. It creates the copy first, so that pods
// have somewhere to go. That also keeps the role's access entry, which EKS removes with the role's last group.
func (r *repair) copyNodegroup(choice templateChoice) {
	old := r.group.Name
	r.target = r.freeName(old)
	why := "EKS cannot make this change to an existing node group, so create the group again. "
	if r.mustBeMadeAgain() {
		why = takesNoUpdate
	}
	query := "nodegroup.{" + strings.Join(r.nodegroupFields(), ",") + "}"
	describe := r.onNodegroup(old, "describe-nodegroup", "--query", query, "--output", "json")
	// The CLI prints null for a setting that the group does not have, and refuses null as input.
	r.add(stepReplace, why+"First save its settings.", describe+" | grep -v ': null,$' > "+nodegroupFile)

	create := r.onNodegroup(r.target, "create-nodegroup", "--cli-input-json", "file://"+nodegroupFile)
	if choice == withNewVersion {
		create += r.newVersionFlag()
	} else if template := r.group.UserTemplate; template != nil && template.ID != "" && template.Gone == "" {
		version := cmp.Or(template.Version, template.Wanted)
		create += " " + shellCommand("--launch-template", "id="+template.ID+",version="+version)
	}
	if r.settings != nil && choice == withSameTemplate {
		text := r.changeSentence() + " in " + nodegroupFile + ": in amiType or diskSize, " +
			"or else in a launchTemplate that you create and add there."
		r.add(stepChange, text)
	}
	wait := awsCommand(r.next, "eks", "wait", "nodegroup-active", "--cluster-name", r.cluster.Name,
		"--nodegroup-name", r.target)
	r.add(stepReplace, "Create the new group, "+r.target+".", create, wait)
	r.addDisruptive(drainedByEKS, "Once that is active, delete the old group.", r.onNodegroup(old, "delete-nodegroup"))
}

// nodegroupFields selects, in JMESPath, what DescribeNodegroup shows and CreateNodegroup takes.
func (r *repair) nodegroupFields() []string {
	fields := []string{
		"subnets", "scalingConfig", "capacityType", "labels", "taints", "tags",
		"updateConfig", "nodeRepairConfig", "warmPoolConfig",
	}
	// EKS refuses a setting that the launch template has too.
	own := r.group.UserTemplate
	if own == nil {
		fields = append(fields, "diskSize", "remoteAccess")
	}
	if own == nil || own.InstanceType == "" {
		fields = append(fields, "instanceTypes")
	}
	if r.group.Kind != evidence.ManagedCustomAMI {
		fields = append(fields, "amiType")
	}
	// The last field is never null, so that the JSON stays valid once the null ones are dropped.
	fields = append(fields, "nodeRole")
	for i, name := range fields {
		fields[i] = name + ":" + name
	}
	return fields
}

// onNodegroup is an AWS CLI command on a managed node group.
func (r *repair) onNodegroup(name, verb string, flags ...string) string {
	words := []string{"eks", verb, "--cluster-name", r.cluster.Name, "--nodegroup-name", name}
	return awsCommand(r.next, append(words, flags...)...)
}

// freeName adds a number to a group's name, so that no known group has it. It stays within EKS's limit on length.
func (r *repair) freeName(name string) string {
	const longest = 63
	for n := 2; ; n++ {
		suffix := "-" + strconv.Itoa(n)
		numbered := name[:min(len(name), longest-len(suffix))] + suffix
		if !slices.ContainsFunc(r.cluster.Groups, func(g evidence.Group) bool { return g.Name == numbered }) {
			return numbered
		}
	}
}
