package analyzers

import (
	"slices"
	"strings"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
)

// This file has the steps of a fix for a Karpenter pool. Its launch settings are in a node class, such
// as an EC2NodeClass.

// className names the pool's node class, as in "EC2NodeClass/default".
func (r *repair) className() string {
	if class := r.group.NextTemplate; class != nil && strings.Contains(class.Name, "/") {
		return class.Name
	}
	return "the pool's node class"
}

// classFields names the fields of the pool's node class that hold these launch settings.
func (r *repair) classFields(settings []*setting) string {
	var fields []string
	for _, s := range settings {
		switch {
		case r.group.Kind == evidence.AutoMode && s == volumeSetting:
			fields = append(fields, "spec.ephemeralStorage")
		case s.class != "":
			fields = append(fields, s.class)
		}
	}
	return joinWords(fields)
}

func (r *repair) placeInClass(settings []*setting) string {
	if fields := r.classFields(settings); fields != "" {
		return fields + " of " + r.className()
	}
	return r.className()
}

// changeClass adds the step that edits the pool's node class. Karpenter writes its own launch templates and soon
// deletes them, so no step edits one.
func (r *repair) changeClass() {
	if r.settings == nil || (r.group.NextTemplate != nil && r.group.NextTemplate.Gone != "") {
		return
	}
	place := r.placeInClass(r.settings)
	step := r.add(stepChange, r.changeSentence()+" in "+place+", and in the manifest or chart that it comes from.")
	if kind, name, isRead := strings.Cut(r.className(), "/"); isRead {
		kind = strings.ToLower(kind)
		step.Commands = []string{shellCommand("kubectl", "edit", kind, name)}
		if !r.needsManualEdit {
			patch := "[" + strings.Join(r.classPatches, ",") + "]"
			step.Commands = []string{shellCommand("kubectl", "patch", kind, name, "--type", "json", "--patch", patch)}
		}
	}
	step.Disrupts = "Karpenter then drains and replaces every node of this class, in all pools, " +
		"as their disruption budgets allow."
}

// replaceClaims adds the step that replaces a pool's instances. It deletes their NodeClaims or Nodes where those
// exist, because Karpenter then drains the nodes first.
func (r *repair) replaceClaims() {
	var claims, nodes, instances []string
	for _, p := range r.toReplace {
		at := slices.IndexFunc(r.group.Conditions, func(c evidence.Condition) bool {
			return c.Instance == p.instance.ID && strings.HasPrefix(c.Object, "NodeClaim/")
		})
		switch {
		case at >= 0:
			claims = append(claims, awsname.LastPart(r.group.Conditions[at].Object))
		case p.node() != nil:
			nodes = append(nodes, p.node().Name)
		default:
			instances = append(instances, p.instance.ID)
		}
	}
	var commands []string
	if claims != nil {
		commands = append(commands, shellCommand(append([]string{"kubectl", "delete", "nodeclaim"}, claims...)...))
	}
	if nodes != nil {
		commands = append(commands, shellCommand(append([]string{"kubectl", "delete", "node"}, nodes...)...))
	}
	if instances != nil {
		commands = append(commands, r.terminate(instances...))
	}
	if commands != nil {
		step := r.add(stepReplace, replaceThem+" Karpenter launches new ones for the pods that wait.", commands...)
		step.Disrupts = disruptionOf(r.toReplace, "Karpenter drains them first.")
	}
}
