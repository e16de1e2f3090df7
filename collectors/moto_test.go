package collectors

import (
	"encoding/base64"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
	"eksjoin-doctor/internal/testkit/judge"
)

const motoUserData = `#!/bin/bash
set -e
export REGISTRY_PASSWORD=fake-password-7731
/etc/eks/bootstrap.sh prod --kubelet-extra-args '--node-labels=team=app'
 --dns-cluster-ip 172.20.0.10
yum install -y jq
`

// fillMoto makes a cluster with a self-managed group, app, and a managed one, system.
func fillMoto(t *testing.T, config aws.Config) (subnet, role string) {
	t.Helper()
	ctx := t.Context()
	compute := ec2.NewFromConfig(config)
	identity := iam.NewFromConfig(config)
	clusters := eks.NewFromConfig(config)
	name := aws.String
	vpc := must(compute.CreateVpc(ctx, &ec2.CreateVpcInput{CidrBlock: name("10.7.0.0/16")}))(t).Vpc.VpcId
	subnet = *must(compute.CreateSubnet(ctx, &ec2.CreateSubnetInput{
		VpcId:            vpc,
		CidrBlock:        name("10.7.1.0/24"),
		AvailabilityZone: name("us-west-2a"),
	}))(t).Subnet.SubnetId
	group := must(compute.CreateSecurityGroup(ctx, &ec2.CreateSecurityGroupInput{
		VpcId:       vpc,
		GroupName:   name("nodes"),
		Description: name("nodes"),
	}))(t).GroupId
	role = *must(identity.CreateRole(ctx, &iam.CreateRoleInput{
		RoleName: name("node"), Path: name("/eks/"),
		AssumeRolePolicyDocument: name(`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"Service":"ec2.amazonaws.com"},"Action":"sts:AssumeRole"}]}`),
	}))(t).Role.Arn
	clusterRole := must(identity.CreateRole(ctx, &iam.CreateRoleInput{
		RoleName:                 name("cluster"),
		AssumeRolePolicyDocument: name(`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":{"Service":"eks.amazonaws.com"},"Action":"sts:AssumeRole"}]}`),
	}))(t).Role.Arn
	must(identity.CreateInstanceProfile(ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: name("node")}))(t)
	must(identity.AddRoleToInstanceProfile(ctx, &iam.AddRoleToInstanceProfileInput{
		InstanceProfileName: name("node"),
		RoleName:            name("node"),
	}))(t)
	image := must(compute.RegisterImage(ctx, &ec2.RegisterImageInput{Name: name("golden-al2-node")}))(t).ImageId
	must(compute.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: name("app"),
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{
			ImageId: image, InstanceType: ec2types.InstanceTypeM5Large, SecurityGroupIds: []string{*group},
			IamInstanceProfile: &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: name("node")},
			UserData:           name(base64.StdEncoding.EncodeToString([]byte(motoUserData))),
		},
	}))(t)
	must(autoscaling.NewFromConfig(config).CreateAutoScalingGroup(ctx, &autoscaling.CreateAutoScalingGroupInput{
		AutoScalingGroupName: name("app"),
		MinSize:              aws.Int32(2),
		MaxSize:              aws.Int32(2),
		DesiredCapacity:      aws.Int32(2),
		VPCZoneIdentifier:    &subnet,
		LaunchTemplate: &astypes.LaunchTemplateSpecification{
			LaunchTemplateName: name("app"),
			Version:            name("$Latest"),
		},
		Tags: []astypes.Tag{{
			Key:               name("kubernetes.io/cluster/prod"),
			Value:             name("owned"),
			PropagateAtLaunch: aws.Bool(true),
		}},
	}))(t)
	// moto launches instances without their template's profile.
	for _, reservation := range must(compute.DescribeInstances(ctx, &ec2.DescribeInstancesInput{}))(t).Reservations {
		for _, instance := range reservation.Instances {
			must(compute.AssociateIamInstanceProfile(ctx, &ec2.AssociateIamInstanceProfileInput{
				InstanceId:         instance.InstanceId,
				IamInstanceProfile: &ec2types.IamInstanceProfileSpecification{Name: name("node")},
			}))(t)
		}
	}
	must(clusters.CreateCluster(ctx, &eks.CreateClusterInput{
		Name:               name("prod"),
		Version:            name("1.32"),
		RoleArn:            clusterRole,
		ResourcesVpcConfig: &ekstypes.VpcConfigRequest{SubnetIds: []string{subnet}},
	}))(t)
	must(clusters.CreateNodegroup(ctx, &eks.CreateNodegroupInput{
		ClusterName:   name("prod"),
		NodegroupName: name("system"),
		NodeRole:      &role,
		Subnets:       []string{subnet},
	}))(t)
	return subnet, role
}

// TestMoto holds the collectors to wire formats that this project did not write.
func TestMoto(t *testing.T) {
	t.Parallel()
	config := aws.Config{
		Region:       "us-west-2",
		BaseEndpoint: aws.String(judge.Moto(t)),
		Credentials:  credentials.NewStaticCredentialsProvider("FAKE", "fake", ""),
	}
	subnet, role := fillMoto(t, config)
	// moto makes up a public endpoint for the cluster, which no test may dial.
	options := brisk()
	options.Kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	kubeconfig := "{current-context: closed, contexts: [{name: closed, context: {cluster: closed}}], clusters: [{name: closed, cluster: {server: 'http://" + judge.FreeAddress(t) + "'}}]}"
	if err := os.WriteFile(options.Kubeconfig, []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}

	snapshot := must(Collect(t.Context(), config, Target{Cluster: "pr", ASG: "app"}, options))(t)
	cluster := snapshot.Clusters[0]
	app := onlyGroup(snapshot)
	equal(t, "group", []string{
		cluster.Name, string(app.Kind), string(app.OS), app.Role,
	}, []string{"prod", "self-managed", "al2", role})
	equal(t, "subnets", app.Subnets, []string{subnet})
	equal(t, "desired", app.Desired, evidence.Known(2))
	equal(t, "template", []string{
		app.NextTemplate.Wanted, app.NextTemplate.Version, app.NextTemplate.InstanceType,
	}, []string{"$Latest", "1", "m5.large"})
	equal(t, "trust", cluster.Roles[role].TrustedServices, evidence.Known([]string{"ec2.amazonaws.com"}))
	equal(t, "instances", len(app.Instances.Value), 2)
	for _, instance := range app.Instances.Value {
		contains(t, "user data", instance.UserData.Value.Text,
			"REGISTRY_PASSWORD="+evidence.Mask+"\n/etc/eks/bootstrap.sh prod")
		equal(t, "state and subnet", []string{instance.State, instance.Subnet}, []string{"running", subnet})
		equal(t, "logs", lists.Convert(instance.Logs, func(log evidence.Log) string {
			return log.Source
		}), []string{"console output of " + instance.ID})
	}
	equal(t, "causes", errorsOf(snapshot, false), []string{"bootstrap-command-split"})

	whole := must(Collect(t.Context(), config, Target{Cluster: "prod"}, options))(t)
	equal(t, "groups", lists.Convert(whole.Clusters[0].Groups, func(g evidence.Group) string {
		return g.Name
	}), []string{"app", "system"})

	// moto's clusters name no VPC, so the network is read apart.
	described := must(ec2.NewFromConfig(config).DescribeSubnets(t.Context(), &ec2.DescribeSubnetsInput{SubnetIds: []string{subnet}}))(t)
	r := &clusterReader{
		regionReader: newAccount(config, options).openRegion(config.Region),
		cluster:      evidence.Cluster{Account: cluster.Account},
	}
	r.cluster.VPC.ID = *described.Subnets[0].VpcId
	readVPC(t.Context(), r)
	vpc := r.cluster.VPC
	equal(t, "gaps", r.notRead.sorted(), nil)
	equal(t, "ranges", vpc.CIDRs, evidence.Known([]netip.Prefix{netip.MustParsePrefix("10.7.0.0/16")}))
	equal(t, "routes", vpc.RouteTables.Value[0].Routes, []evidence.Route{{CIDR: vpc.CIDRs.Value[0], Target: "local"}})
	equal(t, "the ACL's subnets", vpc.ACLs.Value[0].Subnets, []string{subnet})
	if !slices.ContainsFunc(vpc.SecurityGroups.Value, func(g evidence.SecurityGroup) bool {
		return g.ID == app.NextTemplate.SecurityGroups[0] && g.Outbound[0].Ports.Has(443)
	}) {
		t.Errorf("the template's group is not among %+v", vpc.SecurityGroups)
	}
}
