package analyzers

import (
	"slices"

	"eksjoin-doctor/internal/evidence"
)

// isOverrideImage says whether the next launch's AMI comes from an override in the Auto Scaling group's mixed
// instances policy, and not from the launch template.
func isOverrideImage(p *pass) bool {
	return p.template != nil && slices.ContainsFunc(p.group.ImageOverrides, func(o evidence.ImageOverride) bool {
		return o.Image == p.template.Image
	})
}

// otherImageOverrides lists the overrides that launch another AMI than the one that the pass is about.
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
