package collectors

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

var instanceTypeSource = &source{
	name:    "instance types",
	actions: []string{"ec2:DescribeInstanceTypeOfferings", "ec2:DescribeInstanceTypes"},
	follows: launchSources,
	read:    readInstanceTypes,
}

func readInstanceTypes(ctx context.Context, r *reading) {
	names := lists.Convert(r.allTemplates(), func(t *evidence.Template) string { return t.InstanceType })
	for _, g := range r.groups {
		names = append(names, g.InstanceTypes...)
		for _, override := range g.ImageOverrides {
			names = append(names, override.InstanceType)
		}
	}
	names = lists.Distinct(names)
	var architectures, zones map[string][]string
	together(func() {
		var err error
		architectures, err = r.types.many(names, func(names []string) (map[string][]string, error) { return r.describeTypes(ctx, names) })
		r.gaps.record("instance types", err)
	}, func() {
		var err error
		zones, err = r.offerings.many(names, func(names []string) (map[string][]string, error) { return r.describeOfferings(ctx, names) })
		r.gaps.record("instance type offerings", err)
	})
	r.cluster.InstanceTypes = map[string]evidence.InstanceType{}
	for name, runs := range architectures {
		offered, known := zones[name]
		r.cluster.InstanceTypes[name] = evidence.InstanceType{
			Gone: runs == nil, Architectures: slices.Clone(runs), Zones: evidence.Fact[[]string]{Value: lists.Distinct(offered), Known: known},
		}
	}
}

// describeTypes returns each type's architectures.
func (r *region) describeTypes(ctx context.Context, names []string) (map[string][]string, error) {
	describe := func(in *ec2.DescribeInstanceTypesInput) ([]ec2types.InstanceTypeInfo, error) {
		return all(ctx, ec2.NewDescribeInstanceTypesPaginator(r.ec2, in),
			func(page *ec2.DescribeInstanceTypesOutput) []ec2types.InstanceTypeInfo { return page.InstanceTypes })
	}
	types := lists.Convert(names, func(name string) ec2types.InstanceType { return ec2types.InstanceType(name) })
	found, err := describe(&ec2.DescribeInstanceTypesInput{InstanceTypes: types})
	if hasCode(err, "InvalidInstanceType") {
		// One unknown name fails the list. A filter forgives it, but pages through every type.
		found, err = describe(&ec2.DescribeInstanceTypesInput{Filters: where("instance-type", names...)})
	}
	architectures := map[string][]string{}
	for _, info := range found {
		runs := []string{}
		if info.ProcessorInfo != nil {
			for _, architecture := range info.ProcessorInfo.SupportedArchitectures {
				runs = append(runs, string(architecture))
			}
		}
		architectures[string(info.InstanceType)] = runs
	}
	return architectures, err
}

// describeOfferings returns each type's zones.
func (r *region) describeOfferings(ctx context.Context, names []string) (map[string][]string, error) {
	in := &ec2.DescribeInstanceTypeOfferingsInput{LocationType: ec2types.LocationTypeAvailabilityZone, Filters: where("instance-type", names...)}
	found, err := all(ctx, ec2.NewDescribeInstanceTypeOfferingsPaginator(r.ec2, in),
		func(page *ec2.DescribeInstanceTypeOfferingsOutput) []ec2types.InstanceTypeOffering {
			return page.InstanceTypeOfferings
		})
	zones := map[string][]string{}
	for _, offering := range found {
		name := string(offering.InstanceType)
		zones[name] = append(zones[name], aws.ToString(offering.Location))
	}
	return zones, err
}

var keyPairSource = &source{
	name:    "key pairs",
	actions: []string{"ec2:DescribeKeyPairs"},
	follows: launchSources,
	read:    readKeyPairs,
}

func readKeyPairs(ctx context.Context, r *reading) {
	names := lists.Distinct(lists.Convert(r.allTemplates(), func(t *evidence.Template) string { return t.KeyName }))
	exists, err := r.keyPairs.many(names, func(names []string) (map[string]bool, error) {
		out, err := r.ec2.DescribeKeyPairs(ctx, &ec2.DescribeKeyPairsInput{Filters: where("key-name", names...)})
		if err != nil {
			return nil, err
		}
		exists := map[string]bool{}
		for _, pair := range out.KeyPairs {
			exists[aws.ToString(pair.KeyName)] = true
		}
		return exists, nil
	})
	r.gaps.record("key pairs", err)
	r.cluster.KeyPairs = exists
}
