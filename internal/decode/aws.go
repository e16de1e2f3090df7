package decode

// This file copies the answers of EKS, EC2 and Auto Scaling from the SDK's types into those of package evidence.
//
// Some fields there are an evidence.Fact, which is a value with a flag that says whether it was read. A field that is
// left alone stays unknown. evidence.Known of an empty value says that there certainly is none.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// Cluster converts an answer of DescribeCluster.
func Cluster(in *ekstypes.Cluster) evidence.Cluster {
	cluster := evidence.Cluster{
		Name:     aws.ToString(in.Name),
		Status:   string(in.Status),
		Version:  aws.ToString(in.Version),
		Endpoint: aws.ToString(in.Endpoint),
		Role:     aws.ToString(in.RoleArn),
		Owner:    Owner(aws.ToString(in.Name), in.Tags), // the tool that manages it, such as Terraform
	}
	if parsed, ok := awsname.ParseClusterARN(aws.ToString(in.Arn)); ok {
		cluster.Partition = parsed.Partition
		cluster.Region = parsed.Region
		cluster.Account = parsed.Account
	}
	if in.CertificateAuthority != nil {
		cluster.CA = aws.ToString(in.CertificateAuthority.Data)
	}
	if network := in.KubernetesNetworkConfig; network != nil {
		cluster.ServiceCIDR = cmp.Or(aws.ToString(network.ServiceIpv6Cidr), aws.ToString(network.ServiceIpv4Cidr))
	}
	if in.AccessConfig != nil {
		cluster.AuthMode = evidence.AuthMode(in.AccessConfig.AuthenticationMode)
	}
	if in.Health != nil {
		// A cluster's health issue has the same fields as a node group's.
		cluster.Issues = lists.Convert(in.Health.Issues, func(issue ekstypes.ClusterIssue) evidence.Issue {
			return Issue(ekstypes.Issue{
				Code:        ekstypes.NodegroupIssueCode(issue.Code),
				Message:     issue.Message,
				ResourceIds: issue.ResourceIds,
			})
		})
	}
	if vpc := in.ResourcesVpcConfig; vpc != nil {
		cluster.VPC.ID = aws.ToString(vpc.VpcId)
		cluster.Access = evidence.Known(evidence.APIAccess{
			Public:               vpc.EndpointPublicAccess,
			Private:              vpc.EndpointPrivateAccess,
			PublicCIDRs:          vpc.PublicAccessCidrs,
			Subnets:              vpc.SubnetIds,
			ClusterSecurityGroup: aws.ToString(vpc.ClusterSecurityGroupId),
			ExtraSecurityGroups:  vpc.SecurityGroupIds,
		})
	}
	return cluster
}

// Issue converts a node group's health issue.
func Issue(issue ekstypes.Issue) evidence.Issue {
	return evidence.Issue{Code: string(issue.Code), Message: aws.ToString(issue.Message), Resources: issue.ResourceIds}
}

// Nodegroup copies an answer of DescribeNodegroup into a group.
func Nodegroup(group *evidence.Group, in *ekstypes.Nodegroup) {
	group.Kind = evidence.Managed
	group.Status = string(in.Status)
	group.AMIType = string(in.AmiType)
	if in.AmiType == ekstypes.AMITypesCustom {
		group.Kind = evidence.ManagedCustomAMI
	}
	group.OS = awsname.OS(group.AMIType)
	group.Owner = Owner(aws.ToString(in.NodegroupName), in.Tags)
	// The release is a version such as 1.26.1 for Bottlerocket, and has a date such as 20240625 for the others.
	group.BottlerocketVersion = group.OS.BottlerocketVersionIn(aws.ToString(in.ReleaseVersion))
	if group.OS != evidence.Bottlerocket {
		group.AMIRelease = awsname.Release(aws.ToString(in.ReleaseVersion))
	}
	group.Version = aws.ToString(in.Version)
	group.CreatedAt = UTC(in.CreatedAt)
	group.Role = aws.ToString(in.NodeRole)
	group.Subnets = in.Subnets
	group.InstanceTypes = in.InstanceTypes
	group.Labels = in.Labels
	group.Taints = lists.Convert(in.Taints, func(t ekstypes.Taint) string {
		return Taint{Key: aws.ToString(t.Key), Value: aws.ToString(t.Value), Effect: string(t.Effect)}.String()
	})
	if in.ScalingConfig != nil && in.ScalingConfig.DesiredSize != nil {
		group.Desired = evidence.Known(int(*in.ScalingConfig.DesiredSize))
	}
	if in.Resources != nil && len(in.Resources.AutoScalingGroups) > 0 {
		group.ScalingGroup = aws.ToString(in.Resources.AutoScalingGroups[0].Name)
	}
	group.Issues.Known = true // An answer without issues shows that there are none.
	if in.Health != nil {
		group.Issues.Value = lists.Convert(in.Health.Issues, Issue)
	}
}

// Activity converts a scaling activity.
func Activity(in astypes.Activity) evidence.Activity {
	return evidence.Activity{
		At:          UTC(in.StartTime),
		Status:      string(in.StatusCode),
		Description: aws.ToString(in.Description),
		Message:     aws.ToString(in.StatusMessage),
	}
}

// AccessEntry converts an access entry.
func AccessEntry(entry *ekstypes.AccessEntry) *evidence.AccessEntry {
	return &evidence.AccessEntry{
		Type:      aws.ToString(entry.Type),
		Username:  aws.ToString(entry.Username),
		Groups:    slices.Clone(entry.KubernetesGroups),
		CreatedAt: UTC(entry.CreatedAt),
	}
}

// Instance converts an instance of DescribeInstances.
func Instance(in ec2types.Instance) evidence.Instance {
	// MetadataOptions may be nil.
	metadata := cmp.Or(in.MetadataOptions, &ec2types.InstanceMetadataOptionsResponse{})
	instance := evidence.Instance{
		ID:              aws.ToString(in.InstanceId),
		LaunchedAt:      UTC(in.LaunchTime),
		Type:            string(in.InstanceType),
		Image:           aws.ToString(in.ImageId),
		Subnet:          aws.ToString(in.SubnetId),
		PrivateAddress:  aws.ToString(in.PrivateIpAddress),
		PublicAddress:   aws.ToString(in.PublicIpAddress),
		PrivateDNSName:  aws.ToString(in.PrivateDnsName),
		SecurityGroups:  lists.Convert(in.SecurityGroups, GroupID),
		Template:        Tag(in.Tags, "aws:ec2launchtemplate:id"),
		TemplateVersion: Tag(in.Tags, "aws:ec2launchtemplate:version"),
		MetadataOff:     metadata.HttpEndpoint == ec2types.InstanceMetadataEndpointStateDisabled,
	}
	if in.State == nil {
		return instance // EC2 has not described it, so its tags and its profile stay unknown.
	}
	instance.State = string(in.State.Name)
	instance.Tags = evidence.Known(MembershipTags(in.Tags))
	if in.StateReason != nil {
		instance.StateReason = cmp.Or(aws.ToString(in.StateReason.Message), aws.ToString(in.StateReason.Code))
	}
	if in.Placement != nil {
		instance.Zone = aws.ToString(in.Placement.AvailabilityZone)
	}
	// Only a running instance is known to have no instance profile. EC2 drops the profile of a terminated instance, and
	// may not yet show that of a pending one.
	if in.IamInstanceProfile != nil {
		instance.Profile = evidence.Known(awsname.LastPart(aws.ToString(in.IamInstanceProfile.Arn)))
	} else if instance.State == "running" {
		instance.Profile = evidence.Known("")
	}
	return instance
}

// GroupID returns a security group's ID.
func GroupID(group ec2types.GroupIdentifier) string { return aws.ToString(group.GroupId) }

// Tag returns the value of the tag with this key, or "" if there is none.
func Tag(tags []ec2types.Tag, key string) string {
	for _, tag := range tags {
		if aws.ToString(tag.Key) == key {
			return aws.ToString(tag.Value)
		}
	}
	return ""
}

// ownerPrefixes start the keys of the tags that say which cluster or group a resource belongs to.
var ownerPrefixes = []string{
	"kubernetes.io/cluster/", "KubernetesCluster", "eks:", "aws:eks:", "aws:autoscaling:groupName",
	"karpenter.sh/", "karpenter.k8s.aws/",
}

// MembershipTags keeps only the tags that tie a resource to a cluster or a group. Other tags may hold people's names.
func MembershipTags(tags []ec2types.Tag) map[string]string {
	kept := map[string]string{}
	for _, tag := range tags {
		key := aws.ToString(tag.Key)
		if slices.ContainsFunc(ownerPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			kept[key] = aws.ToString(tag.Value)
		}
	}
	return kept
}
