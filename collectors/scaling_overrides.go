package collectors

import (
	"cmp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file works out what an Auto Scaling group launches if its mixed instances policy overrides the launch
// template.

func overridesOf(group *astypes.AutoScalingGroup) []astypes.LaunchTemplateOverrides {
	if group == nil || group.MixedInstancesPolicy == nil || group.MixedInstancesPolicy.LaunchTemplate == nil {
		return nil
	}
	return group.MixedInstancesPolicy.LaunchTemplate.Overrides
}

// launchChoice is one combination that an Auto Scaling group may launch.
type launchChoice struct {
	template templateRef
	// image and instanceType replace those of the template, unless they are empty.
	image        string
	instanceType string
	// usesRequirements is true if instance requirements choose the type. The template's type is then never launched.
	usesRequirements bool
}

// launchChoicesOf returns at least one choice. The first is the one that differs least from the group's own
// template, and it is taken to be the next launch.
func launchChoicesOf(group *astypes.AutoScalingGroup) []launchChoice {
	spec := group.LaunchTemplate
	if mixed := group.MixedInstancesPolicy; mixed != nil && mixed.LaunchTemplate != nil {
		spec = mixed.LaunchTemplate.LaunchTemplateSpecification
	}
	base := templateRef{name: aws.ToString(group.LaunchConfigurationName)}
	if spec != nil {
		base = templateRefOf(spec)
	}
	choices := lists.Convert(overridesOf(group), func(override astypes.LaunchTemplateOverrides) launchChoice {
		choice := launchChoice{
			template:         base,
			image:            aws.ToString(override.ImageId),
			instanceType:     aws.ToString(override.InstanceType),
			usesRequirements: override.InstanceRequirements != nil,
		}
		if override.LaunchTemplateSpecification != nil {
			choice.template = templateRefOf(override.LaunchTemplateSpecification)
		}
		return choice
	})
	if len(choices) == 0 {
		return []launchChoice{{template: base}}
	}
	distanceFromBase := func(choice launchChoice) int {
		switch {
		case choice.template != base:
			return 2
		case choice.image != "":
			return 1
		}
		return 0
	}
	slices.SortStableFunc(choices, func(a, b launchChoice) int { return distanceFromBase(a) - distanceFromBase(b) })
	return choices
}

func templateRefOf(spec *astypes.LaunchTemplateSpecification) templateRef {
	return templateRef{
		id:      aws.ToString(spec.LaunchTemplateId),
		name:    aws.ToString(spec.LaunchTemplateName),
		version: cmp.Or(aws.ToString(spec.Version), "$Default"),
	}
}

// applyOverrides sets the AMI and the instance types of the next launch to those of the group's overrides.
func (g *groupState) applyOverrides() {
	choices := launchChoicesOf(g.scalingGroup)
	next := choices[0]
	for _, choice := range choices {
		if choice.template != next.template {
			g.notRead.add(evidence.Gap{
				Source: choice.template.label(),
				Reason: "the Auto Scaling group uses this launch template for some instance types, " +
					"but only the group's first launch template is checked",
			})
			continue
		}
		instanceType := choice.instanceType
		if instanceType == "" && !choice.usesRequirements {
			instanceType = g.NextTemplate.InstanceType
		}
		if choice.image != "" {
			override := evidence.ImageOverride{Image: choice.image, InstanceType: instanceType}
			g.ImageOverrides = append(g.ImageOverrides, override)
		}
		if choice.image == next.image && instanceType != "" {
			g.InstanceTypes = append(g.InstanceTypes, instanceType)
		}
	}
	g.NextTemplate.Image = cmp.Or(next.image, g.NextTemplate.Image)
	// The template's own type does not count if the overrides never launch it with this AMI.
	if !slices.Contains(g.InstanceTypes, g.NextTemplate.InstanceType) {
		g.NextTemplate.InstanceType = ""
	}
}
