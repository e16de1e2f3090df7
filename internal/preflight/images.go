package preflight

import (
	"regexp"
	"strings"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
)

// publicParameters starts the name of each SSM parameter that AWS and other vendors publish.
const publicParameters = "/aws/service/"

// imageParameters gives, by an AMI's ID, the public SSM parameter that the plan read it from.
func imageParameters(p *plan) map[string]string {
	names := map[string]string{}
	for _, parameter := range p.byKind["data.aws_ssm_parameter"] {
		if name := parameter.at("name").text; strings.HasPrefix(name, publicParameters) {
			names[parameter.at("value").text] = name
			names[parameter.at("insecure_value").text] = name
		}
	}
	delete(names, "")
	return names
}

// eksImageOwner is the account that publishes EKS's Amazon Linux images in the commercial regions.
const eksImageOwner = "602401143452"

// imageOf describes a template's AMI, as far as a data source or its SSM parameter shows it.
func (b *builder) imageOf(template *instance) (evidence.Image, bool) {
	id := template.at("image_id").text
	if read := b.named("aws_ami", id); read != nil {
		described := &ec2types.Image{
			ImageId: &id, Name: new(read.at("name").text), RootDeviceName: new(read.at("root_device_name").text),
			OwnerId: new(read.at("owner_id").text), ImageOwnerAlias: new(read.at("image_owner_alias").text),
			Architecture: ec2types.ArchitectureValues(read.at("architecture").text),
			Platform:     ec2types.PlatformValues(read.at("platform").text),
		}
		if *described.OwnerId == eksImageOwner {
			described.ImageOwnerAlias = new("amazon")
		}
		image := decode.Image(described, nil)
		if image.OS == "" {
			image.OS = awsname.OS(image.Name)
		}
		return image, true
	}
	name := b.parameters[id]
	if alias, isAlias := strings.CutPrefix(id, "resolve:ssm:"); isAlias {
		name = alias
	}
	if !strings.HasPrefix(name, publicParameters) || awsname.OS(name) == "" {
		return evidence.Image{}, false
	}
	return vendorImage(name), true
}

var (
	versionInName = regexp.MustCompile(`(?:/optimized-ami/|/aws-k8s-|EKS_Optimized-|/eks(?:-pro)?/[\d.]+/)(1\.\d+)`)
	releaseInName = regexp.MustCompile(`\bv20\d{6}\b`)
)

// vendorImage is the image that a managed group's AMI type or a public SSM parameter stands for.
func vendorImage(name string) evidence.Image {
	image := evidence.Image{Name: name, OS: awsname.OS(name), Architecture: "x86_64", Release: releaseInName.FindString(name)}
	if lex.Contains(name, "ARM_64", "arm64") {
		image.Architecture = "arm64"
	}
	if version := versionInName.FindStringSubmatch(name); version != nil {
		image.Version = version[1]
	}
	if image.Version != "" || !strings.HasPrefix(name, publicParameters) {
		image.EKSOptimized = evidence.Known(true)
	}
	return image
}
