package decode

import (
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// MaxAncestors bounds the search for the vendor's image that a custom one was built from.
const MaxAncestors = 3

// canonical holds the accounts that publish Ubuntu: commercial, GovCloud and China.
var canonical = []string{"099720109477", "513442679011", "837727238323"}

// IsVendors says whether the image's name can be believed.
func IsVendors(image *ec2types.Image) bool {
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

// Image is what DescribeImages shows. described holds, by ID, the images that it may have been built from.
func Image(in *ec2types.Image, described map[string]*ec2types.Image) evidence.Image {
	image := evidence.Image{
		ID: aws.ToString(in.ImageId), Name: aws.ToString(in.Name), State: string(in.State),
		Architecture: string(in.Architecture), RootDevice: aws.ToString(in.RootDeviceName),
	}
	for _, mapping := range in.BlockDeviceMappings {
		if mapping.Ebs != nil {
			image.Volumes = append(image.Volumes, evidence.Volume{
				Device: aws.ToString(mapping.DeviceName), SizeGiB: int(aws.ToInt32(mapping.Ebs.VolumeSize)),
			})
		}
	}
	origin := in
	for n := 0; n < MaxAncestors && origin != nil && !IsVendors(origin); n++ {
		origin = described[aws.ToString(origin.SourceImageId)]
	}
	if origin != nil && IsVendors(origin) {
		readVendorName(&image, aws.ToString(origin.Name), origin == in)
	}
	if strings.EqualFold(string(in.Platform), "windows") {
		image.OS = evidence.Windows
	}
	words := familyWord.FindAllStringSubmatch(strings.ReplaceAll(image.Name, "-", "--"), -1)
	if image.OS == "" && len(words) == 1 {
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
		image.OS = awsname.OS(name)
		image.Version = match[1]
		if own {
			image.EKSOptimized = evidence.Known(image.Version != "")
		}
		if image.Version != "" && image.OS != evidence.Bottlerocket && image.OS != evidence.Ubuntu {
			image.Release = awsname.Release(name)
		}
		return
	}
}

var (
	versionInName = regexp.MustCompile(`(?:/optimized-ami/|/aws-k8s-|EKS_Optimized-|/eks(?:-pro)?/[\d.]+/)(1\.\d+)`)
	releaseInName = regexp.MustCompile(`\bv20\d{6}\b`)
)

// VendorImage is the image that a managed group's AMI type or a public SSM parameter stands for.
func VendorImage(name string) evidence.Image {
	image := evidence.Image{
		Name: name, OS: awsname.OS(name), Architecture: "x86_64", Release: releaseInName.FindString(name),
	}
	if lex.Contains(name, "ARM_64", "arm64") {
		image.Architecture = "arm64"
	}
	if version := versionInName.FindStringSubmatch(name); version != nil {
		image.Version = version[1]
	}
	if image.Version != "" || !strings.HasPrefix(name, "/") {
		image.EKSOptimized = evidence.Known(true)
	}
	return image
}
