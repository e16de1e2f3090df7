package collectors

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

const (
	parameterPrefix = "resolve:ssm:"
	// maxAncestors bounds the search for the vendor's image that a custom one was built from.
	maxAncestors = 3
)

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
	for generation := 0; generation <= maxAncestors && len(wanted) > 0; generation++ {
		found, err := r.images.many(wanted, func(ids []string) (map[string]*ec2types.Image, error) { return r.describeImages(ctx, ids) })
		gaps.record("images", err)
		var parents []string
		for id, image := range found {
			described[id] = image
			if image != nil && !isVendors(image) && cmp.Or(aws.ToString(image.SourceImageRegion), r.name) == r.name {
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
			images[key] = imageOf(image, described)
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

// canonical holds the accounts that publish Ubuntu: commercial, GovCloud and China.
var canonical = []string{"099720109477", "513442679011", "837727238323"}

// isVendors says whether the image's name can be believed.
func isVendors(image *ec2types.Image) bool {
	return aws.ToString(image.ImageOwnerAlias) == "amazon" || slices.Contains(canonical, aws.ToString(image.OwnerId))
}

// vendorNames is tried in order. A name with a Kubernetes version in it is that of an EKS image.
var vendorNames = []*regexp.Regexp{
	regexp.MustCompile(`^amazon-eks-node-al2023-.*-(1\.\d+)-v\d+`),
	regexp.MustCompile(`^amazon-eks-(?:gpu-|arm64-)?node-(1\.\d+)-v\d+`),
	regexp.MustCompile(`^bottlerocket-aws-k8s-(1\.\d+)-`),
	regexp.MustCompile(`^Windows_Server-.*-EKS_Optimized-(1\.\d+)-`),
	regexp.MustCompile(`^ubuntu-eks[a-z-]*/k8s_(1\.\d+)/`),
	regexp.MustCompile(`^al2023-ami-()`),
	regexp.MustCompile(`^amzn2-ami-()`),
	regexp.MustCompile(`^bottlerocket-aws-ecs-()`),
	regexp.MustCompile(`^Windows_Server-\d+-\w+-(?:Full|Core)-(?:Base|ECS_Optimized|ContainersLatest)-()`),
	regexp.MustCompile(`^ubuntu(?:-minimal|-pro-server)?/images/()`),
}

var familyWord = regexp.MustCompile(`(?i)(?:^|[^a-z0-9])(al2023|al2|bottlerocket|ubuntu)(?:$|[^a-z0-9])`)

func imageOf(in *ec2types.Image, described map[string]*ec2types.Image) evidence.Image {
	image := evidence.Image{
		ID: aws.ToString(in.ImageId), Name: aws.ToString(in.Name), State: string(in.State),
		Architecture: string(in.Architecture), RootDevice: aws.ToString(in.RootDeviceName),
	}
	for _, mapping := range in.BlockDeviceMappings {
		if mapping.Ebs != nil {
			image.Volumes = append(image.Volumes, evidence.Volume{Device: aws.ToString(mapping.DeviceName), SizeGiB: int(aws.ToInt32(mapping.Ebs.VolumeSize))})
		}
	}
	origin := in
	for n := 0; n < maxAncestors && origin != nil && !isVendors(origin); n++ {
		origin = described[aws.ToString(origin.SourceImageId)]
	}
	if origin != nil && isVendors(origin) {
		readVendorName(&image, aws.ToString(origin.Name), origin == in)
	}
	if strings.EqualFold(string(in.Platform), "windows") {
		image.OS = evidence.Windows
	}
	if words := familyWord.FindAllStringSubmatch(strings.ReplaceAll(image.Name, "-", "--"), -1); image.OS == "" && len(words) == 1 {
		image.OS = evidence.OS(strings.ToLower(words[0][1]))
	}
	return image
}

func readVendorName(image *evidence.Image, name string, own bool) {
	for _, vendor := range vendorNames {
		match := vendor.FindStringSubmatch(name)
		if match == nil {
			continue
		}
		image.OS, image.Version = awsname.OS(name), match[1]
		if own {
			image.EKSOptimized = evidence.Known(image.Version != "")
		}
		if image.Version != "" && image.OS != evidence.Bottlerocket && image.OS != evidence.Ubuntu {
			image.Release = awsname.Release(name)
		}
		return
	}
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
