package collectors

import (
	"cmp"
	"context"
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// This file works out which operating system each group runs. It makes no calls.

var osSource = register(&source{
	name:      "operating systems",
	runsAfter: []*source{imageSource, nodeSource, nodeLogSource},
	read:      inferOS,
})

// inferOS sets the OS of each group's next node. The group's AMI type counts first, then what a node with the
// same AMI says about itself, and last the AMI's name.
func inferOS(_ context.Context, reader *clusterReader) {
	for _, group := range reader.groups {
		// At this point, group.OS is set only if the AMI type or the node class shows it. The reference is an
		// AMI's ID, or an SSM parameter that holds one.
		reference := group.nextImageReference()
		image := reader.cluster.Images[reference]
		imageID := cmp.Or(image.ID, reference)
		for _, instance := range group.instances() {
			if instance.Image == imageID {
				group.OS = cmp.Or(group.OS, group.osOf(instance))
			}
		}
		group.OS = cmp.Or(group.OS, image.OS)
		if !group.isNodePool {
			group.AMIRelease = cmp.Or(group.AMIRelease, image.Release)
		}
	}
}

// nextImageReference returns the AMI that the group's templates set, or else that of its newest instance.
func (g *groupState) nextImageReference() string {
	for _, template := range []*evidence.Template{g.NextTemplate, g.UserTemplate} {
		if template != nil && template.Image != "" {
			return template.Image
		}
	}
	if instances := g.instances(); len(instances) > 0 {
		return slices.MaxFunc(instances, compareLaunchTimes).Image
	}
	return ""
}

func hasWindows(groups []*groupState) bool {
	return slices.ContainsFunc(groups, func(g *groupState) bool { return g.OS == evidence.Windows })
}

// osOf returns the OS that EC2, the node script or the node reports for the instance, or "" if none does.
func (g *groupState) osOf(instance *evidence.Instance) evidence.OS {
	switch {
	case g.windowsInstances[instance.ID]:
		return evidence.Windows
	case instance.Machine != nil && instance.Machine.OS != "":
		return instance.Machine.OS
	case instance.Node.Value != nil:
		return instance.Node.Value.OS
	}
	return ""
}
