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
	reader.cluster.Images = reader.lookUpImages(ctx, lists.DistinctNonEmpty(references), &reader.notRead)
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

// lookUpImages returns the image of each reference, with Gone set if the AMI or the SSM parameter does not exist.
// It leaves out those that could not be read, and records them in notRead.
func (r *regionReader) lookUpImages(
	ctx context.Context, references []string, notRead *gapList,
) map[string]evidence.Image {
	ids := mapParallel(references, func(reference string) (_ string, keep bool) {
		id, err := r.resolveImage(ctx, reference)
		notRead.record("AMI "+reference, err)
		return id, err == nil
	})
	described := r.describeWithAncestors(ctx, slices.Collect(maps.Values(ids)), notRead)
	images := map[string]evidence.Image{}
	for reference, id := range ids {
		image, wasRead := described[id]
		parameterIsGone := id == ""
		amiIsGone := wasRead && image == nil
		if parameterIsGone || amiIsGone {
			images[reference] = evidence.Image{Gone: true, ID: id}
		} else if wasRead {
			images[reference] = decode.Image(image, described)
		}
	}
	return images
}

// describeWithAncestors describes the AMIs, and those that they were built from, back to a vendor's AMI. The result
// is by ID. An AMI that does not exist maps to nil, and one that could not be read has no entry.
func (r *regionReader) describeWithAncestors(
	ctx context.Context, ids []string, notRead *gapList,
) map[string]*ec2types.Image {
	describe := func(batch []string) (map[string]*ec2types.Image, error) { return r.describeImages(ctx, batch) }
	described := map[string]*ec2types.Image{}
	// Each round reads one generation: first the AMIs themselves, and then their parents.
	for range 1 + decode.MaxAncestors {
		// getMany gives nil for each ID that EC2 did not list, and no entry if the call failed.
		found, err := r.regionCache.images.getMany(lists.DistinctNonEmpty(ids), describe)
		notRead.record("AMIs", err)
		var parents []string
		for id, image := range found {
			described[id] = image
			if image == nil || decode.IsVendorImage(image) {
				continue
			}
			// A parent in another region cannot be described from this one.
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
