package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// This file reads the overrides in an Auto Scaling group's mixed instances policy. An override can launch an
// instance type with another AMI than the launch template's.

// isOverrideImage says whether the next launch's AMI comes from an override in the Auto Scaling group's mixed
// instances policy, and not from the launch template.
func isOverrideImage(p *pass) bool {
	return p.template != nil && slices.ContainsFunc(p.group.ImageOverrides, func(o evidence.ImageOverride) bool {
		return o.Image == p.template.Image
	})
}

// otherImageOverrides lists the overrides that launch another AMI than the one that the rules are judging. It is
// empty for an instance, which has only one AMI.
func otherImageOverrides(p *pass) []evidence.ImageOverride {
	if !p.isNextLaunch() || p.template == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.group.ImageOverrides), func(o evidence.ImageOverride) bool {
		return o.Image == p.template.Image
	})
}

func citeOverride(p *pass, image string) Evidence {
	return citeField("overrides of "+p.group.ScalingGroup, "ImageId", image).highlighting(image)
}
