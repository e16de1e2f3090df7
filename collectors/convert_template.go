package collectors

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file converts launch templates and launch configurations from AWS's types to evidence.

// rawTemplateOf leaves the user data as EC2 gave it: in base64, and with its secrets not yet masked.
func rawTemplateOf(version ec2types.LaunchTemplateVersion) *rawTemplate {
	data := version.LaunchTemplateData
	tags := instanceTagsOf(data)
	template := evidence.Template{
		ID:             aws.ToString(version.LaunchTemplateId),
		Name:           aws.ToString(version.LaunchTemplateName),
		Version:        strconv.FormatInt(aws.ToInt64(version.VersionNumber), 10),
		CreatedAt:      decode.UTC(version.CreateTime),
		Owner:          decode.EC2Owner(version.LaunchTemplateName, tags),
		Image:          aws.ToString(data.ImageId),
		InstanceType:   string(data.InstanceType),
		KeyName:        aws.ToString(data.KeyName),
		SecurityGroups: data.SecurityGroupIds,
		Profile:        evidence.Known(""), // Known and empty means that it has no instance profile.
	}
	if metadata := data.MetadataOptions; metadata != nil {
		template.MetadataOff = metadata.HttpEndpoint == ec2types.LaunchTemplateInstanceMetadataEndpointStateDisabled
	}
	if profile := data.IamInstanceProfile; profile != nil {
		template.Profile.Value = cmp.Or(aws.ToString(profile.Name), awsname.LastPart(aws.ToString(profile.Arn)))
	}
	for _, nic := range data.NetworkInterfaces {
		isPrimary := aws.ToInt32(nic.DeviceIndex) == 0 && aws.ToInt32(nic.NetworkCardIndex) == 0
		if !isPrimary {
			continue
		}
		if len(nic.Groups) > 0 {
			template.SecurityGroups = nic.Groups
		}
		template.PublicAddress = factOf(nic.AssociatePublicIpAddress)
		template.AsksIPv6 = aws.ToInt32(nic.Ipv6AddressCount) > 0 || len(nic.Ipv6Addresses) > 0
	}
	for _, mapping := range data.BlockDeviceMappings {
		if ebs := mapping.Ebs; ebs != nil {
			template.Volumes = append(template.Volumes, evidence.Volume{
				Device:  aws.ToString(mapping.DeviceName),
				SizeGiB: int(aws.ToInt32(ebs.VolumeSize)),
				KMSKey:  aws.ToString(ebs.KmsKeyId),
			})
		}
	}
	return &rawTemplate{template: template, userData: aws.ToString(data.UserData), tags: decode.MembershipTags(tags)}
}

// instanceTagsOf returns the tags that a launch template gives to its instances.
func instanceTagsOf(data *ec2types.ResponseLaunchTemplateData) []ec2types.Tag {
	var tags []ec2types.Tag
	for _, spec := range data.TagSpecifications {
		if spec.ResourceType == ec2types.ResourceTypeInstance {
			tags = append(tags, spec.Tags...)
		}
	}
	return tags
}

func rawTemplateOfConfiguration(name string, in astypes.LaunchConfiguration) *rawTemplate {
	isGroupID := func(group string) bool { return strings.HasPrefix(group, "sg-") }
	template := evidence.Template{
		Name:           name,
		CreatedAt:      decode.UTC(in.CreatedTime),
		Owner:          decode.Owner(name, nil),
		Image:          aws.ToString(in.ImageId),
		InstanceType:   aws.ToString(in.InstanceType),
		KeyName:        aws.ToString(in.KeyName),
		SecurityGroups: lists.Keep(in.SecurityGroups, isGroupID),
		Profile:        evidence.Known(awsname.LastPart(aws.ToString(in.IamInstanceProfile))),
		PublicAddress:  factOf(in.AssociatePublicIpAddress),
	}
	if metadata := in.MetadataOptions; metadata != nil {
		template.MetadataOff = metadata.HttpEndpoint == astypes.InstanceMetadataEndpointStateDisabled
	}
	for _, mapping := range in.BlockDeviceMappings {
		if mapping.Ebs != nil {
			template.Volumes = append(template.Volumes, evidence.Volume{
				Device:  aws.ToString(mapping.DeviceName),
				SizeGiB: int(aws.ToInt32(mapping.Ebs.VolumeSize)),
			})
		}
	}
	return &rawTemplate{template: template, userData: aws.ToString(in.UserData), tags: map[string]string{}}
}

// factOf converts an optional field of the SDK. The result's Known is false for nil.
func factOf[T any](value *T) evidence.Fact[T] {
	if value == nil {
		return evidence.Fact[T]{}
	}
	return evidence.Known(*value)
}
