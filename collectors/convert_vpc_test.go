package collectors

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/sim"
)

func TestEndpointForCallersOutsideServesNoNode(t *testing.T) {
	for inboundOnly, want := range map[bool]string{false: "s3", true: ""} {
		endpoint := endpointOf(ec2types.VpcEndpoint{
			ServiceName: aws.String("com.amazonaws.us-west-2.s3"), PrivateDnsEnabled: aws.Bool(true),
			DnsOptions: &ec2types.DnsOptions{PrivateDnsOnlyForInboundResolverEndpoint: &inboundOnly},
		}, "us-west-2")
		equal(t, "the service", endpoint.Service, want)
	}
}

func TestPartitions(t *testing.T) {
	for _, test := range []struct{ region, partition, domain string }{
		{"us-west-2", "aws", "com.amazonaws"},
		{"us-gov-west-1", "aws-us-gov", "com.amazonaws"},
		{"cn-north-1", "aws-cn", "cn.com.amazonaws"},
		{"eusc-de-east-1", "aws-eusc", "com.amazonaws"},
		{"us-iso-east-1", "aws-iso", "gov.ic.c2s"},
		{"us-isob-east-1", "aws-iso-b", "gov.sgov.sc2s"},
	} {
		service := func(name string) string {
			return endpointOf(ec2types.VpcEndpoint{ServiceName: &name}, test.region).Service
		}
		equal(t, "the partition of "+test.region, awsname.PartitionOf(test.region).ID, test.partition)
		equal(t, "AWS's service in "+test.region, service(test.domain+"."+test.region+".ecr.dkr"), "ecr.dkr")
		equal(t, "a customer's service", service("com.amazonaws.vpce."+test.region+".vpce-svc-0a1b2c3d"), "")
		equal(t, "another region's service", service("com.amazonaws.eu-west-1.s3"), "")
	}
}

func TestOnlySecurityGroupsInUseKeepTheirNames(t *testing.T) {
	snapshot := collect(t, build(t, func(w *sim.World) {
		prod := w.Cluster("prod")
		prod.Network.SecurityGroups = append(prod.Network.SecurityGroups,
			evidence.SecurityGroup{ID: "sg-0000000a", Name: "nodes"},
			evidence.SecurityGroup{ID: "sg-0000000b", Name: "jane-ssh"})
		prod.Group("app", sim.Spec{Size: 1, SecurityGroup: "sg-0000000a"})
	}), appGroup)
	nameOf := func(group evidence.SecurityGroup) string { return group.Name }
	names := lists.Convert(snapshot.Clusters[0].VPC.SecurityGroups.Value, nameOf)
	equal(t, "names", names, []string{"eks-cluster-sg", "nodes", ""})
}
