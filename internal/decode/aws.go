package decode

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

// Cluster is what DescribeCluster shows.
func Cluster(c *ekstypes.Cluster) evidence.Cluster {
	cluster := evidence.Cluster{
		Name: aws.ToString(c.Name), Status: string(c.Status), Version: aws.ToString(c.Version),
		Endpoint: aws.ToString(c.Endpoint), Role: aws.ToString(c.RoleArn),
		Owner: Owner(aws.ToString(c.Name), c.Tags),
	}
	if parsed, ok := awsname.ParseClusterARN(aws.ToString(c.Arn)); ok {
		cluster.Partition = parsed.Partition
		cluster.Region = parsed.Region
		cluster.Account = parsed.Account
	}
	if c.CertificateAuthority != nil {
		cluster.CA = aws.ToString(c.CertificateAuthority.Data)
	}
	if network := c.KubernetesNetworkConfig; network != nil {
		cluster.ServiceCIDR = cmp.Or(aws.ToString(network.ServiceIpv6Cidr), aws.ToString(network.ServiceIpv4Cidr))
	}
	if c.AccessConfig != nil {
		cluster.AuthMode = evidence.AuthMode(c.AccessConfig.AuthenticationMode)
	}
	if c.Health != nil {
		cluster.Issues = lists.Convert(c.Health.Issues, func(issue ekstypes.ClusterIssue) evidence.Issue {
			return Issue(ekstypes.Issue{
				Code: ekstypes.NodegroupIssueCode(issue.Code), Message: issue.Message, ResourceIds: issue.ResourceIds,
			})
		})
	}
	if vpc := c.ResourcesVpcConfig; vpc != nil {
		cluster.VPC.ID = aws.ToString(vpc.VpcId)
		cluster.Access = evidence.Known(evidence.APIAccess{
			Public: vpc.EndpointPublicAccess, Private: vpc.EndpointPrivateAccess, PublicCIDRs: vpc.PublicAccessCidrs,
			Subnets: vpc.SubnetIds, ClusterSecurityGroup: aws.ToString(vpc.ClusterSecurityGroupId),
			ExtraSecurityGroups: vpc.SecurityGroupIds,
		})
	}
	return cluster
}

// Issue is a health issue.
func Issue(issue ekstypes.Issue) evidence.Issue {
	return evidence.Issue{Code: string(issue.Code), Message: aws.ToString(issue.Message), Resources: issue.ResourceIds}
}

// Nodegroup sets what DescribeNodegroup shows of a group.
func Nodegroup(g *evidence.Group, n *ekstypes.Nodegroup) {
	g.Kind = evidence.Managed
	g.Status = string(n.Status)
	g.AMIType = string(n.AmiType)
	if n.AmiType == ekstypes.AMITypesCustom {
		g.Kind = evidence.ManagedCustomAMI
	}
	g.OS = awsname.OS(g.AMIType)
	g.Owner = Owner(aws.ToString(n.NodegroupName), n.Tags)
	g.BottlerocketVersion = g.OS.BottlerocketVersionIn(aws.ToString(n.ReleaseVersion))
	if g.OS != evidence.Bottlerocket {
		g.AMIRelease = awsname.Release(aws.ToString(n.ReleaseVersion))
	}
	g.Version = aws.ToString(n.Version)
	g.CreatedAt = UTC(n.CreatedAt)
	g.Role = aws.ToString(n.NodeRole)
	g.Subnets = n.Subnets
	g.InstanceTypes = n.InstanceTypes
	g.Labels = n.Labels
	g.Taints = lists.Convert(n.Taints, func(t ekstypes.Taint) string {
		return Taint{aws.ToString(t.Key), aws.ToString(t.Value), string(t.Effect)}.String()
	})
	if n.ScalingConfig != nil && n.ScalingConfig.DesiredSize != nil {
		g.Desired = evidence.Known(int(*n.ScalingConfig.DesiredSize))
	}
	if n.Resources != nil && len(n.Resources.AutoScalingGroups) > 0 {
		g.ScalingGroup = aws.ToString(n.Resources.AutoScalingGroups[0].Name)
	}
	g.Issues.Known = true
	if n.Health != nil {
		g.Issues.Value = lists.Convert(n.Health.Issues, Issue)
	}
}

// Activity is a scaling activity.
func Activity(a astypes.Activity) evidence.Activity {
	return evidence.Activity{
		At: UTC(a.StartTime), Status: string(a.StatusCode),
		Description: aws.ToString(a.Description), Message: aws.ToString(a.StatusMessage),
	}
}

// AccessEntry is a principal's entry.
func AccessEntry(entry *ekstypes.AccessEntry) *evidence.AccessEntry {
	return &evidence.AccessEntry{
		Type: aws.ToString(entry.Type), Username: aws.ToString(entry.Username),
		Groups: slices.Clone(entry.KubernetesGroups), CreatedAt: UTC(entry.CreatedAt),
	}
}

// Instance is what DescribeInstances shows.
func Instance(in ec2types.Instance) evidence.Instance {
	metadata := cmp.Or(in.MetadataOptions, &ec2types.InstanceMetadataOptionsResponse{})
	instance := evidence.Instance{
		ID: aws.ToString(in.InstanceId), LaunchedAt: UTC(in.LaunchTime),
		Type: string(in.InstanceType), Image: aws.ToString(in.ImageId), Subnet: aws.ToString(in.SubnetId),
		PrivateAddress: aws.ToString(in.PrivateIpAddress), PublicAddress: aws.ToString(in.PublicIpAddress),
		PrivateDNSName:  aws.ToString(in.PrivateDnsName),
		SecurityGroups:  lists.Convert(in.SecurityGroups, GroupID),
		Template:        Tag(in.Tags, "aws:ec2launchtemplate:id"),
		TemplateVersion: Tag(in.Tags, "aws:ec2launchtemplate:version"),
		MetadataOff:     metadata.HttpEndpoint == ec2types.InstanceMetadataEndpointStateDisabled,
	}
	if in.State == nil {
		return instance // only its ID is known
	}
	instance.State = string(in.State.Name)
	instance.Tags = evidence.Known(OwnerTags(in.Tags))
	if in.StateReason != nil {
		instance.StateReason = cmp.Or(aws.ToString(in.StateReason.Message), aws.ToString(in.StateReason.Code))
	}
	if in.Placement != nil {
		instance.Zone = aws.ToString(in.Placement.AvailabilityZone)
	}
	// EC2 drops the profile of a terminated instance, and may not yet show that of a pending one.
	if in.IamInstanceProfile != nil {
		instance.Profile = evidence.Known(awsname.LastPart(aws.ToString(in.IamInstanceProfile.Arn)))
	} else if instance.State == "running" {
		instance.Profile = evidence.Known("")
	}
	return instance
}

// GroupID is a security group's ID.
func GroupID(group ec2types.GroupIdentifier) string { return aws.ToString(group.GroupId) }

// Tag returns a tag's value, or nothing.
func Tag(tags []ec2types.Tag, key string) string {
	for _, tag := range tags {
		if aws.ToString(tag.Key) == key {
			return aws.ToString(tag.Value)
		}
	}
	return ""
}

var ownerPrefixes = []string{
	"kubernetes.io/cluster/", "KubernetesCluster", "eks:", "aws:eks:", "aws:autoscaling:groupName",
	"karpenter.sh/", "karpenter.k8s.aws/",
}

// OwnerTags keeps only the tags that tie to a cluster or a group. Others may name people.
func OwnerTags(tags []ec2types.Tag) map[string]string {
	kept := map[string]string{}
	for _, tag := range tags {
		key := aws.ToString(tag.Key)
		if slices.ContainsFunc(ownerPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			kept[key] = aws.ToString(tag.Value)
		}
	}
	return kept
}
