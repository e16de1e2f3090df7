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

// This file asks EC2 about the instance types that the groups launch: whether each exists, which CPU architectures
// it has, and in which Availability Zones it is offered.

var _ = register(&source{
	name:      "instance types",
	actions:   []string{"ec2:DescribeInstanceTypeOfferings", "ec2:DescribeInstanceTypes"},
	runsAfter: launchSources,
	read:      readInstanceTypes,
})

// readInstanceTypes records the architectures and the Availability Zones of each instance type that a group uses.
func readInstanceTypes(ctx context.Context, reader *clusterReader) {
	names := lists.Convert(reader.allTemplates(), func(t *evidence.Template) string { return t.InstanceType })
	for _, group := range reader.groups {
		names = append(names, group.InstanceTypes...)
		for _, override := range group.ImageOverrides {
			names = append(names, override.InstanceType)
		}
	}
	names = lists.DistinctNonEmpty(names)
	var (
		architectures, zones   map[string][]string
		typesErr, offeringsErr error
	)
	describeTypes := func(batch []string) (map[string][]string, error) { return reader.describeTypes(ctx, batch) }
	describeZones := func(batch []string) (map[string][]string, error) { return reader.describeOfferings(ctx, batch) }
	// getMany asks EC2 only about names that are not cached. In its result, a name that EC2 did not list maps to
	// nil, and a name whose call failed has no entry.
	inParallel(
		func() { architectures, typesErr = reader.regionCache.architectures.getMany(names, describeTypes) },
		func() { zones, offeringsErr = reader.regionCache.offeredZones.getMany(names, describeZones) },
	)
	reader.notRead.record("instance types", typesErr)
	reader.notRead.record("instance type offerings", offeringsErr)

	reader.cluster.InstanceTypes = map[string]evidence.InstanceType{}
	for name, supported := range architectures {
		doesNotExist := supported == nil
		offeredIn, zonesKnown := zones[name]
		reader.cluster.InstanceTypes[name] = evidence.InstanceType{
			Gone:          doesNotExist,
			Architectures: slices.Clone(supported), // The cache keeps the original.
			Zones:         evidence.Fact[[]string]{Value: lists.DistinctNonEmpty(offeredIn), Known: zonesKnown},
		}
	}
}

// describeTypes returns the architectures of each instance type that exists.
func (r *regionReader) describeTypes(ctx context.Context, names []string) (map[string][]string, error) {
	describe := func(in *ec2.DescribeInstanceTypesInput) ([]ec2types.InstanceTypeInfo, error) {
		return allPages(ctx, ec2.NewDescribeInstanceTypesPaginator(r.ec2, in),
			func(page *ec2.DescribeInstanceTypesOutput) []ec2types.InstanceTypeInfo { return page.InstanceTypes })
	}
	types := lists.Convert(names, func(name string) ec2types.InstanceType { return ec2types.InstanceType(name) })
	found, err := describe(&ec2.DescribeInstanceTypesInput{InstanceTypes: types})
	if hasCode(err, "InvalidInstanceType") {
		// One unknown name fails the whole request. A filter accepts unknown names, but is slow.
		found, err = describe(&ec2.DescribeInstanceTypesInput{Filters: ec2Filter("instance-type", names...)})
	}
	architectures := map[string][]string{}
	for _, info := range found {
		supported := []string{} // It must not be nil, because nil stands for a type that does not exist.
		if info.ProcessorInfo != nil {
			for _, architecture := range info.ProcessorInfo.SupportedArchitectures {
				supported = append(supported, string(architecture))
			}
		}
		architectures[string(info.InstanceType)] = supported
	}
	return architectures, err
}

// describeOfferings returns the Availability Zones in which EC2 offers each instance type.
func (r *regionReader) describeOfferings(ctx context.Context, names []string) (map[string][]string, error) {
	in := &ec2.DescribeInstanceTypeOfferingsInput{
		LocationType: ec2types.LocationTypeAvailabilityZone,
		Filters:      ec2Filter("instance-type", names...),
	}
	found, err := allPages(ctx, ec2.NewDescribeInstanceTypeOfferingsPaginator(r.ec2, in),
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
