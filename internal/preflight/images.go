package preflight

import (
	"strings"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
)

// publicParameters starts the name of each SSM parameter that AWS and other vendors publish.
const publicParameters = "/aws/service/"

// imageParameters maps the ID of each AMI to the public SSM parameter that the plan read it from.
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

// imageOf describes the AMI of a launch template, from a data source or an SSM parameter. It reports false if
// neither shows it.
func (b *builder) imageOf(template *resource) (evidence.Image, bool) {
	id := template.at("image_id").text
	if read := b.byIdentifier("aws_ami", id); read != nil {
		described := &ec2types.Image{
			ImageId:         &id,
			Name:            new(read.at("name").text),
			RootDeviceName:  new(read.at("root_device_name").text),
			OwnerId:         new(read.at("owner_id").text),
			ImageOwnerAlias: new(read.at("image_owner_alias").text),
			Architecture:    ec2types.ArchitectureValues(read.at("architecture").text),
			Platform:        ec2types.PlatformValues(read.at("platform").text),
		}
		if *described.OwnerId == eksImageOwner {
			// decode.Image trusts the name of an AMI only if it knows the owner as a vendor.
			described.ImageOwnerAlias = new("amazon")
		}
		image := decode.Image(described, nil) // The AMIs that it was built from are unknown.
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
	return decode.VendorImage(name), true
}
