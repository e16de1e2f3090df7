package collectors

import (
	"cmp"
	"context"
	"errors"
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

const parameterPrefix = "resolve:ssm:"

var imageSource = &source{
	name:    "images",
	actions: []string{"ec2:DescribeImages", "ssm:GetParameter"},
	follows: launchSources,
	read:    readImages,
}

func readImages(ctx context.Context, r *reading) {
	templates := r.allTemplates()
	for _, g := range r.groups {
		for _, override := range g.ImageOverrides {
			templates = append(templates, &evidence.Template{Image: override.Image})
		}
	}
	r.cluster.Images = r.imagesOf(ctx, templates, r.instances(), &r.gaps)
}

func (r *region) imagesOf(ctx context.Context, templates []*evidence.Template, instances []*evidence.Instance, gaps *gaps) map[string]evidence.Image {
	keys := lists.Convert(templates, func(t *evidence.Template) string { return t.Image })
	keys = lists.Distinct(append(keys, lists.Convert(instances, func(i *evidence.Instance) string { return i.Image })...))
	ids := gather(keys, func(key string) (string, bool) {
		id, err := r.resolveImage(ctx, key)
		return id, gaps.record("image "+key, err)
	})
	described := map[string]*ec2types.Image{}
	wanted := lists.Distinct(lists.Convert(keys, func(key string) string { return ids[key] }))
	for generation := 0; generation <= decode.MaxAncestors && len(wanted) > 0; generation++ {
		found, err := r.images.many(wanted, func(ids []string) (map[string]*ec2types.Image, error) { return r.describeImages(ctx, ids) })
		gaps.record("images", err)
		var parents []string
		for id, image := range found {
			described[id] = image
			if image != nil && !decode.IsVendors(image) && cmp.Or(aws.ToString(image.SourceImageRegion), r.name) == r.name {
				parents = append(parents, aws.ToString(image.SourceImageId))
			}
		}
		wanted = lists.Distinct(parents)
	}
	images := map[string]evidence.Image{}
	for key, id := range ids {
		switch image, known := described[id]; {
		case id == "" || known && image == nil:
			images[key] = evidence.Image{Gone: true, ID: id}
		case known:
			images[key] = decode.Image(image, described)
		}
	}
	return images
}

// resolveImage returns no ID where the key names a parameter that does not exist.
func (r *region) resolveImage(ctx context.Context, key string) (string, error) {
	name, aliased := strings.CutPrefix(key, parameterPrefix)
	if !aliased {
		return key, nil
	}
	return r.parameters.one(name, func() (string, error) {
		out, err := r.ssm.GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
		switch {
		case hasCode(err, "ParameterNotFound", "ParameterVersionNotFound"):
			return "", nil
		case err != nil:
			return "", err
		case out.Parameter == nil || !strings.HasPrefix(aws.ToString(out.Parameter.Value), "ami-"):
			return "", errors.New("the parameter holds no image ID")
		}
		return *out.Parameter.Value, nil
	})
}

func (r *region) describeImages(ctx context.Context, ids []string) (map[string]*ec2types.Image, error) {
	in := &ec2.DescribeImagesInput{Filters: where("image-id", ids...), IncludeDeprecated: aws.Bool(true), IncludeDisabled: aws.Bool(true)}
	images, err := all(ctx, ec2.NewDescribeImagesPaginator(r.ec2, in), func(page *ec2.DescribeImagesOutput) []ec2types.Image { return page.Images })
	byID := map[string]*ec2types.Image{}
	for _, image := range images {
		byID[aws.ToString(image.ImageId)] = &image
	}
	return byID, err
}

var osSource = &source{
	name:    "operating systems",
	follows: []*source{imageSource, nodeSource, nodeLogSource},
	read:    inferOS,
}

// inferOS gives each group the OS of its next node: by its AMI type, else by what a node of the
// same image says of itself, else by the image.
func inferOS(_ context.Context, r *reading) {
	for _, g := range r.groups {
		var key string
		for _, t := range []*evidence.Template{g.Own, g.Next} {
			if t != nil {
				key = cmp.Or(t.Image, key)
			}
		}
		instances := g.instances()
		if key == "" && len(instances) > 0 {
			key = slices.MaxFunc(instances, func(a, b *evidence.Instance) int { return a.LaunchedAt.Compare(b.LaunchedAt) }).Image
		}
		image := r.cluster.Images[key]
		for _, instance := range instances {
			if instance.Image == cmp.Or(image.ID, key) {
				g.OS = cmp.Or(g.OS, g.osOf(instance))
			}
		}
		g.OS = cmp.Or(g.OS, image.OS)
		if !g.pool {
			g.AMIRelease = cmp.Or(g.AMIRelease, image.Release)
		}
	}
}

func hasWindows(r *reading) bool {
	return slices.ContainsFunc(r.groups, func(g *group) bool { return g.OS == evidence.Windows })
}

func (g *group) osOf(instance *evidence.Instance) evidence.OS {
	switch {
	case g.windows[instance.ID]:
		return evidence.Windows
	case instance.Machine != nil && instance.Machine.OS != "":
		return instance.Machine.OS
	case instance.Node.Value != nil:
		return instance.Node.Value.OS
	}
	return ""
}
