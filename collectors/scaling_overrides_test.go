package collectors

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"eksjoin-doctor/internal/evidence"
)

func TestOverridesReplaceTheTemplatesTypeAndImage(t *testing.T) {
	type override = astypes.LaunchTemplateOverrides
	// launch is what the next launch is left with.
	type launch struct {
		Template, Image, TemplateType string
		Types                         []string
		Overrides                     []evidence.ImageOverride
		Gaps                          int
	}
	intel := aws.String("m6i.large")
	graviton := aws.String("m7g.large")
	other := &astypes.LaunchTemplateSpecification{LaunchTemplateId: aws.String("lt-other")}
	for name, test := range map[string]struct {
		overrides []override
		want      launch
	}{
		"none": {
			nil,
			launch{Template: "lt-base", Image: "ami-base", TemplateType: "t3.large", Types: []string{"t3.large"}},
		},
		"a type": {
			[]override{{InstanceType: intel}},
			launch{Template: "lt-base", Image: "ami-base", Types: []string{*intel}},
		},
		"attributes": {
			[]override{{InstanceRequirements: &astypes.InstanceRequirements{}}},
			launch{Template: "lt-base", Image: "ami-base"},
		},
		"an image for every type": {
			[]override{{InstanceType: graviton, ImageId: aws.String("ami-arm")}},
			launch{
				Template: "lt-base", Image: "ami-arm", Types: []string{*graviton},
				Overrides: []evidence.ImageOverride{{Image: "ami-arm", InstanceType: *graviton}},
			},
		},
		"an image for one type": {
			[]override{{InstanceType: graviton, ImageId: aws.String("ami-arm")}, {InstanceType: intel}},
			launch{
				Template: "lt-base", Image: "ami-base", Types: []string{*intel},
				Overrides: []evidence.ImageOverride{{Image: "ami-arm", InstanceType: *graviton}},
			},
		},
		"a template for every type": {
			[]override{{InstanceType: graviton, LaunchTemplateSpecification: other}},
			launch{Template: "lt-other", Image: "ami-base", Types: []string{*graviton}},
		},
		"a template for one type": {
			[]override{{InstanceType: graviton, LaunchTemplateSpecification: other}, {InstanceType: intel}},
			launch{Template: "lt-base", Image: "ami-base", Types: []string{*intel}, Gaps: 1},
		},
	} {
		g := &groupState{scalingGroup: &astypes.AutoScalingGroup{MixedInstancesPolicy: &astypes.MixedInstancesPolicy{
			LaunchTemplate: &astypes.LaunchTemplate{
				LaunchTemplateSpecification: &astypes.LaunchTemplateSpecification{
					LaunchTemplateId: aws.String("lt-base"),
				},
				Overrides: test.overrides,
			},
		}}}
		g.NextTemplate = &evidence.Template{
			ID:           launchChoicesOf(g.scalingGroup)[0].template.id,
			Image:        "ami-base",
			InstanceType: "t3.large",
		}
		g.fillFromTemplates(evidence.Fact[map[string]string]{})
		got := launch{
			g.NextTemplate.ID, g.NextTemplate.Image, g.NextTemplate.InstanceType, g.InstanceTypes, g.ImageOverrides, len(g.notRead.sorted()),
		}
		equal(t, name, got, test.want)
	}
}
