package decode

// This file works out an AMI's OS and Kubernetes version from its name, or from the name of the AMI that it
// was built from.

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

// MaxAncestors limits how far back we look for the vendor's AMI that a custom AMI was built from.
const MaxAncestors = 3

// canonicalAccounts holds the accounts that publish Ubuntu: commercial, GovCloud and China.
var canonicalAccounts = []string{"099720109477", "513442679011", "837727238323"}

// IsVendorImage reports whether Amazon or Canonical published the AMI. Only then can its name be trusted.
func IsVendorImage(image *ec2types.Image) bool {
	isAmazons := aws.ToString(image.ImageOwnerAlias) == "amazon"
	return isAmazons || slices.Contains(canonicalAccounts, aws.ToString(image.OwnerId))
}

// vendorNames holds the names of vendors' AMIs. The group captures the Kubernetes version of an EKS AMI, and
// is empty for any other.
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

// osWord captures the name of an OS that is a word of its own, as in "acme-al2023-base".
var osWord = regexp.MustCompile(`(?i)(?:^|[^a-z0-9])(al2023|al2|bottlerocket|ubuntu)(?:$|[^a-z0-9])`)

// Image converts an AMI of DescribeImages. described holds, by ID, the AMIs that it may have been built from.
func Image(in *ec2types.Image, described map[string]*ec2types.Image) evidence.Image {
	image := evidence.Image{
		ID:           aws.ToString(in.ImageId),
		Name:         aws.ToString(in.Name),
		State:        string(in.State),
		Architecture: string(in.Architecture),
		RootDevice:   aws.ToString(in.RootDeviceName),
	}
	for _, mapping := range in.BlockDeviceMappings {
		if mapping.Ebs != nil {
			image.Volumes = append(image.Volumes, evidence.Volume{
				Device:  aws.ToString(mapping.DeviceName),
				SizeGiB: int(aws.ToInt32(mapping.Ebs.VolumeSize)),
			})
		}
	}
	vendorImage := vendorAncestor(in, described)
	if vendorImage != nil {
		isRecognized := readVendorName(&image, aws.ToString(vendorImage.Name))
		// This stays unknown for a custom AMI, whose builder may have added or removed anything.
		if isRecognized && vendorImage == in {
			image.EKSOptimized = evidence.Known(image.Version != "")
		}
	}
	if strings.EqualFold(string(in.Platform), "windows") {
		image.OS = evidence.Windows
	}
	// As a last resort, use a name that mentions exactly one OS. A match takes the dash on each side of its word, so
	// the dashes are doubled to let both words of "al2-ubuntu" match.
	words := osWord.FindAllStringSubmatch(strings.ReplaceAll(image.Name, "-", "--"), -1)
	if image.OS == "" && len(words) == 1 {
		image.OS = evidence.OS(strings.ToLower(words[0][1]))
	}
	return image
}

// vendorAncestor returns the AMI itself if it is a vendor's, or else the vendor's AMI that it was built from, or nil.
func vendorAncestor(image *ec2types.Image, described map[string]*ec2types.Image) *ec2types.Image {
	for range 1 + MaxAncestors {
		if image == nil || IsVendorImage(image) {
			return image
		}
		image = described[aws.ToString(image.SourceImageId)]
	}
	return nil
}

// readVendorName sets what the name of a vendor's AMI shows, and reports whether it knows that kind of name.
func readVendorName(image *evidence.Image, name string) bool {
	for _, pattern := range vendorNames {
		match := pattern.FindStringSubmatch(name)
		if match == nil {
			continue
		}
		image.OS = awsname.OS(name)
		image.Version = match[1]
		if image.Version != "" && image.OS != evidence.Bottlerocket && image.OS != evidence.Ubuntu {
			image.Release = awsname.Release(name)
		}
		return true
	}
	return false
}

var (
	// versionInName captures the Kubernetes version in an SSM parameter, such as
	// "/aws/service/eks/optimized-ami/1.33/amazon-linux-2023/x86_64/standard/recommended/image_id".
	versionInName = regexp.MustCompile(`(?:/optimized-ami/|/aws-k8s-|EKS_Optimized-|/eks(?:-pro)?/[\d.]+/)(1\.\d+)`)
	// releaseInName matches the date of a release, such as "v20250610".
	releaseInName = regexp.MustCompile(`\bv20\d{6}\b`)
)

// VendorImage returns the AMI that a managed node group's AMI type, or a public SSM parameter, stands for.
func VendorImage(name string) evidence.Image {
	image := evidence.Image{
		Name:         name,
		OS:           awsname.OS(name),
		Architecture: "x86_64",
		Release:      releaseInName.FindString(name),
	}
	if lex.Contains(name, "ARM_64", "arm64") {
		image.Architecture = "arm64"
	}
	if version := versionInName.FindStringSubmatch(name); version != nil {
		image.Version = version[1]
	}
	// An AMI type, such as AL2023_x86_64_STANDARD, is always for EKS. A parameter, which starts with a slash, is so if
	// it has a Kubernetes version.
	if image.Version != "" || !strings.HasPrefix(name, "/") {
		image.EKSOptimized = evidence.Known(true)
	}
	return image
}
