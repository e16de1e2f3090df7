package collectors

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file reads the AMIs of the launch templates and the instances. An image reference is an AMI's ID, or an
// SSM parameter that holds one, written as "resolve:ssm:NAME".

const ssmAliasPrefix = "resolve:ssm:"

var imageSource = register(&source{
	name:      "images",
	actions:   []string{"ec2:DescribeImages", "ssm:GetParameter"},
	runsAfter: launchSources,
	read:      readImages,
})

func readImages(ctx context.Context, reader *clusterReader) {
	references := imageReferences(reader.allTemplates(), reader.instances())
	for _, group := range reader.groups {
		for _, override := range group.ImageOverrides {
			references = append(references, override.Image)
		}
	}
	reader.cluster.Images = reader.lookUpImages(ctx, lists.DistinctNonEmpty(references), &reader.gaps)
}

func imageReferences(templates []*evidence.Template, instances []*evidence.Instance) []string {
	var references []string
	for _, template := range templates {
		references = append(references, template.Image)
	}
	for _, instance := range instances {
		references = append(references, instance.Image)
	}
	return lists.DistinctNonEmpty(references)
}

// lookUpImages returns the image of each reference. It leaves out those that could not be read.
func (r *regionReader) lookUpImages(ctx context.Context, references []string, gaps *gaps) map[string]evidence.Image {
	ids := mapParallel(references, func(reference string) (string, bool) {
		id, err := r.resolveImage(ctx, reference)
		return id, gaps.record("AMI "+reference, err)
	})
	described := r.describeWithAncestors(ctx, slices.Collect(maps.Values(ids)), gaps)
	images := map[string]evidence.Image{}
	for reference, id := range ids {
		image, wasRead := described[id]
		isGone := id == "" || (wasRead && image == nil)
		if isGone {
			images[reference] = evidence.Image{Gone: true, ID: id}
		} else if wasRead {
			images[reference] = decode.Image(image, described)
		}
	}
	return images
}

// describeWithAncestors describes the AMIs, and those that they were built from, back to a vendor's AMI. An
// AMI that does not exist maps to nil.
func (r *regionReader) describeWithAncestors(ctx context.Context, ids []string, gaps *gaps) map[string]*ec2types.Image {
	describe := func(batch []string) (map[string]*ec2types.Image, error) { return r.describeImages(ctx, batch) }
	described := map[string]*ec2types.Image{}
	for range 1 + decode.MaxAncestors {
		found, err := r.regionCache.images.getMany(lists.DistinctNonEmpty(ids), describe)
		gaps.record("AMIs", err)
		var parents []string
		for id, image := range found {
			described[id] = image
			if image == nil || decode.IsVendorImage(image) {
				continue
			}
			if parentRegion := aws.ToString(image.SourceImageRegion); parentRegion == "" || parentRegion == r.region {
				parents = append(parents, aws.ToString(image.SourceImageId))
			}
		}
		ids = parents
	}
	return described
}

// resolveImage returns the AMI ID of a reference, or "" if the reference is to a parameter that does not exist.
func (r *regionReader) resolveImage(ctx context.Context, reference string) (string, error) {
	name, isParameter := strings.CutPrefix(reference, ssmAliasPrefix)
	if !isParameter {
		return reference, nil
	}
	return r.regionCache.parameters.get(name, func() (string, error) {
		out, err := r.ssm.GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
		switch {
		case hasCode(err, "ParameterNotFound", "ParameterVersionNotFound"):
			return "", nil
		case err != nil:
			return "", err
		case out.Parameter == nil || !strings.HasPrefix(aws.ToString(out.Parameter.Value), "ami-"):
			return "", errors.New("the value of the SSM parameter is not an AMI ID")
		}
		return *out.Parameter.Value, nil
	})
}

func (r *regionReader) describeImages(ctx context.Context, ids []string) (map[string]*ec2types.Image, error) {
	in := &ec2.DescribeImagesInput{
		Filters:           ec2Filter("image-id", ids...),
		IncludeDeprecated: aws.Bool(true),
		IncludeDisabled:   aws.Bool(true),
	}
	images, err := allPages(ctx, ec2.NewDescribeImagesPaginator(r.ec2, in),
		func(page *ec2.DescribeImagesOutput) []ec2types.Image { return page.Images })
	byID := map[string]*ec2types.Image{}
	for _, image := range images {
		byID[aws.ToString(image.ImageId)] = &image
	}
	return byID, err
}
