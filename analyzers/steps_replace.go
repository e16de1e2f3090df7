package analyzers

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// The steps that replace instances, or a whole group.

const (
	replaceThem   = "With the cause fixed, replace the instances that had it. They do not recover by themselves."
	drainedByEKS  = "EKS drains them first."
	nodegroupFile = "nodegroup.json"
)

// disruptionOf says what becomes of the pods on these instances. It is empty where none can have any.
func disruptionOf(instances []*pass, how string) string {
	serving := 0
	for _, p := range instances {
		if mayRunPods(p) {
			serving++
		}
	}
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

// disruption is that of a step which replaces all of the group's instances.
func (r *repair) disruption(how string) string {
	if r.seesAllInstances() {
		return disruptionOf(r.instances, how)
	}
	if len(r.instances) == 0 && r.group.Instances.Known {
		return ""
	}
	return "This stops the pods on all of the group's running nodes. " + how
}

// seesAllInstances is false where one instance of a group was asked about.
func (r *repair) seesAllInstances() bool { return r.group.Desired.Known && !lacksInstances(r.group) }

// replaceInstances leaves the group's sound instances alone.
func (r *repair) replaceInstances() {
	if r.stale == nil {
		return
	}
	isWholeGroup := r.seesAllInstances() && len(r.stale) == r.count(func(p *pass) bool { return !p.instance.Gone() })
	// A refresh behind EKS's back leaves a managed group DEGRADED.
	if isWholeGroup && !r.group.Kind.IsManaged() && r.group.ScalingGroup != "" && disruptionOf(r.stale, "") == "" {
		r.add(stepReplace, replaceThem+" None of them has joined, so all can go at once.",
			r.next.aws("autoscaling", "start-instance-refresh", "--auto-scaling-group-name", r.group.ScalingGroup,
				"--preferences", "MinHealthyPercentage=0,ScaleInProtectedInstances=Refresh,StandbyInstances=Ignore"))
		return
	}
	text := replaceThem
	if r.group.ScalingGroup == "" {
		text += " No group launches new ones, so do that yourself."
	}
	step := r.add(stepReplace, text)
	for _, p := range r.stale {
		if node := p.node(); node != nil && mayRunPods(p) {
			step.Commands = append(step.Commands,
				command("kubectl", "drain", node.Name, "--ignore-daemonsets", "--delete-emptydir-data"))
		}
		if r.group.ScalingGroup == "" {
			step.Commands = append(step.Commands, r.terminate(p.instance.ID))
			continue
		}
		step.Commands = append(step.Commands, r.next.aws("autoscaling", "terminate-instance-in-auto-scaling-group",
			"--instance-id", p.instance.ID, "--no-should-decrement-desired-capacity"))
	}
	step.Disrupts = disruptionOf(r.stale, "Drain one at a time, and let its replacement join before the next.")
}

func (r *repair) terminate(ids ...string) string {
	return r.next.aws(append([]string{"ec2", "terminate-instances", "--instance-ids"}, ids...)...)
}

const takesNoUpdate = "With the cause fixed, the group must be created again, because it stays CREATE_FAILED. "

// remakeGroup creates a failed or deleted group again, in the way that it was created.
func (r *repair) remakeGroup() {
	switch owner := r.group.Owner; {
	case r.group.Status == evidence.StatusDeleted:
		r.add(stepReplace, "The group is deleted. Create it again with this change, in the way that you first did.")
	case owner.Tool == evidence.Terraform:
		r.add(stepReplace, takesNoUpdate+"Terraform has marked it as tainted, so the next apply does that. "+
			"If the plan does not replace the group, add -replace with the group's address.", terraformApply,
		).Disrupts = r.disruption(drainedByEKS)
		r.target = "" // name_prefix gives the new group another name
	case owner.Tool == evidence.Eksctl:
		r.remakeWithEksctl()
	case owner.Tool == evidence.CloudFormation:
		r.target = r.freeName(r.group.Name)
		r.add(stepReplace, takesNoUpdate+"Set its NodegroupName to "+r.target+" in the stack "+owner.Stack+
			", and deploy that. A stack that itself failed to create must be deleted first. "+yourTemplate, r.deploy(owner),
		).Disrupts = r.disruption(drainedByEKS)
	default:
		r.copyNodegroup(false)
	}
}

// copyNodegroup creates the new group before it deletes the old one. Pods then have somewhere to go, and
// EKS keeps the role's access entry, which it removes with the last group that uses the role.
func (r *repair) copyNodegroup(toNewVersion bool) {
	old := r.group.Name
	r.target = r.freeName(old)
	why := "A managed group cannot take this change, so it must be created again. "
	if r.mustBeMadeAgain() {
		why = takesNoUpdate
	}
	query := "nodegroup.{" + strings.Join(r.nodegroupFields(), ",") + "}"
	// The CLI refuses a null, which is what it prints for a setting that the group lacks.
	r.add(stepReplace, why+"Save its settings.",
		r.onNodegroup(old, "describe-nodegroup", "--query", query, "--output", "json")+
			" | grep -v ': null,$' > "+nodegroupFile)
	create := r.onNodegroup(r.target, "create-nodegroup", "--cli-input-json", "file://"+nodegroupFile)
	if toNewVersion {
		create += r.newVersionFlag()
	} else if own := r.group.Own; own != nil && own.ID != "" && own.Gone == "" {
		create += " " + command("--launch-template", "id="+own.ID+",version="+cmp.Or(own.Version, own.Wanted))
	}
	if r.settings != nil && !toNewVersion {
		r.add(stepChange, r.makeChange()+" in "+nodegroupFile+": in amiType or diskSize, or else in a launchTemplate "+
			"that you create and name there.")
	}
	r.add(stepReplace, "Create the new group, "+r.target+".", create,
		r.next.aws("eks", "wait", "nodegroup-active", "--cluster-name", r.cluster.Name, "--nodegroup-name", r.target))
	r.add(stepReplace, "Once that is active, delete the old group.", r.onNodegroup(old, "delete-nodegroup")).
		Disrupts = r.disruption(drainedByEKS)
}

// nodegroupFields selects, in JMESPath, what DescribeNodegroup shows and CreateNodegroup takes.
func (r *repair) nodegroupFields() []string {
	fields := []string{
		"subnets", "scalingConfig", "capacityType", "labels", "taints", "tags",
		"updateConfig", "nodeRepairConfig", "warmPoolConfig",
	}
	// EKS refuses a setting that the launch template has too.
	own := r.group.Own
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

func (r *repair) onNodegroup(name, verb string, flags ...string) string {
	words := []string{"eks", verb, "--cluster-name", r.cluster.Name, "--nodegroup-name", name}
	return r.next.aws(append(words, flags...)...)
}

// freeName numbers a name, within EKS's limit, so that no group that was read has it.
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
