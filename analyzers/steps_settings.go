package analyzers

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/errkind"
)

// This file lists what each tool calls the settings that fixes change, so that a step can use the names
// of the tool that owns the resource.

// setting is something that a fix changes, by the name that each tool has for it. A name is empty
// where the tool has no such setting.
type setting struct {
	// templateKey is its key in a launch template's data, and class its field in an EC2NodeClass.
	templateKey, class string
	// terraform is in the AWS provider, and module in the EKS module of terraform-aws-modules.
	terraform, module string
	// stack is in CloudFormation. A launch template's settings go by templateKey there.
	stack  string
	eksctl string
}

// The settings of a launch template.
var (
	// someLaunchSetting stands for a setting that only the text of the fix names.
	someLaunchSetting = &setting{}
	// wholeTemplate is for a group that needs another template, which a managed one cannot be given.
	wholeTemplate = &setting{}
	// groupVersion is the Kubernetes version of a managed group whose AMI is chosen by EKS.
	groupVersion = &setting{
		terraform: "version of aws_eks_node_group",
		module:    "kubernetes_version",
		stack:     "Version of AWS::EKS::Nodegroup",
	}
	userDataSetting = &setting{
		templateKey: "UserData",
		class:       "spec.userData",
		terraform:   "user_data",
		module:      "cloudinit_pre_nodeadm, pre_bootstrap_user_data or bootstrap_extra_args",
		eksctl:      "preBootstrapCommands or overrideBootstrapCommand",
	}
	imageSetting = &setting{
		templateKey: "ImageId",
		class:       "spec.amiSelectorTerms",
		terraform:   "image_id",
		module:      "ami_id or ami_type",
		eksctl:      "ami or amiFamily",
	}
	volumeSetting = &setting{
		templateKey: "BlockDeviceMappings",
		class:       "spec.blockDeviceMappings",
		terraform:   "block_device_mappings",
		module:      "block_device_mappings",
		eksctl:      "volumeSize, volumeName or volumeKmsKeyID",
	}
	metadataSetting = &setting{
		templateKey: "MetadataOptions",
		class:       "spec.metadataOptions",
		terraform:   "metadata_options",
		module:      "metadata_options",
	}
	groupsSetting = &setting{
		templateKey: "SecurityGroupIds",
		class:       "spec.securityGroupSelectorTerms",
		terraform:   "vpc_security_group_ids",
		module:      "vpc_security_group_ids",
		eksctl:      "securityGroups.attachIDs",
	}
	profileSetting = &setting{
		templateKey: "IamInstanceProfile",
		class:       "spec.role or spec.instanceProfile",
		terraform:   "iam_instance_profile",
		eksctl:      "iam.instanceProfileARN",
	}
	keyPairSetting = &setting{
		templateKey: "KeyName",
		terraform:   "key_name",
		module:      "key_name",
		eksctl:      "ssh.publicKeyName",
	}
)

// noLaunchSetting overrides a rule's setting, for a fault whose fix lies outside the launch template.
var noLaunchSetting = &setting{}

// settingOfFix says which setting is changed by each of the fixes that several rules share.
var settingOfFix = map[string]*setting{
	diskFix:         volumeSetting,
	profileFix:      profileSetting,
	imageGoneFix:    imageSetting,
	groupGoneFix:    groupsSetting,
	profileGoneFix:  profileSetting,
	keyPairGoneFix:  keyPairSetting,
	templateGoneFix: wholeTemplate,
	swapFix:         userDataSetting,
	// A template that turns metadata off has a fault of its own, so this one is left with a firewall or a proxy.
	metadataFix: noLaunchSetting,
}

// settingOf is the setting of the launch template that a fault's fix changes, or nil.
func settingOf(f *fault) *setting {
	changes := cmp.Or(settingOfFix[f.fix], f.fixChanges, f.rule.fixChanges)
	switch {
	case changes == noLaunchSetting:
		return nil
	case changes == nil && strings.Contains(f.fix, newVersionFix):
		return someLaunchSetting
	case changes == profileSetting && f.pass.group.Kind.IsManaged():
		return wholeTemplate // EKS makes the profile along with the group
	}
	return changes
}

// settingFor is the launch template setting that [fixForError] changes for an error. If it is nil, the rule's applies.
func settingFor(cause errkind.Cause) *setting {
	outside := []errkind.Kind{
		errkind.Denied, errkind.TimedOut, errkind.Refused, errkind.NoSuchHost, errkind.NoCredentials,
	}
	switch {
	case cause.Kind == errkind.NoSpace:
		return volumeSetting
	case slices.Contains(outside, cause.Kind) && cause.Peer != errkind.Proxy:
		return noLaunchSetting
	}
	return nil
}

// operation is a call of the AWS CLI that changes a resource which a tool may own.
type operation struct {
	// flag is the command's flag that names the resource, and kind says what the resource is.
	flag string
	kind resourceKind
	// createsSeparateResource says that the call adds a resource of its own, such as an access entry.
	// Terraform leaves that alone, so the command is safe to run.
	createsSeparateResource bool
	setting
}

type resourceKind string

const (
	aCluster       resourceKind = "cluster"
	aScalingGroup  resourceKind = "Auto Scaling group"
	aRole          resourceKind = "role"
	aSecurityGroup resourceKind = "security group"
	aSubnet        resourceKind = "subnet"
	aRouteTable    resourceKind = "route table"
	anACL          resourceKind = "network ACL"
)

var routeChange = operation{
	flag: "--route-table-id",
	kind: aRouteTable,
	setting: setting{
		terraform: "an aws_route, or the route block of aws_route_table",
		stack:     "an AWS::EC2::Route",
	},
}

// operations lists the operations that fixes use, by the AWS CLI's name for each.
var operations = map[string]operation{
	"create-route":  routeChange,
	"replace-route": routeChange,
	"authorize-security-group-ingress": {
		flag: "--group-id",
		kind: aSecurityGroup,
		setting: setting{
			terraform: "an aws_vpc_security_group_ingress_rule",
			stack:     "an AWS::EC2::SecurityGroupIngress",
			module:    "security_group_additional_rules",
		},
	},
	"authorize-security-group-egress": {
		flag: "--group-id",
		kind: aSecurityGroup,
		setting: setting{
			terraform: "an aws_vpc_security_group_egress_rule",
			stack:     "an AWS::EC2::SecurityGroupEgress",
			module:    "node_security_group_additional_rules",
		},
	},
	"create-network-acl-entry": {
		flag: "--network-acl-id",
		kind: anACL,
		setting: setting{
			terraform: "an aws_network_acl_rule",
			stack:     "an AWS::EC2::NetworkAclEntry",
		},
	},
	"modify-subnet-attribute --assign-ipv6-address-on-creation": {
		flag: "--subnet-id",
		kind: aSubnet,
		setting: setting{
			terraform: "assign_ipv6_address_on_creation of aws_subnet",
			stack:     "AssignIpv6AddressOnCreation",
		},
	},
	"modify-subnet-attribute --map-public-ip-on-launch": {
		flag: "--subnet-id",
		kind: aSubnet,
		setting: setting{
			terraform: "map_public_ip_on_launch of aws_subnet",
			stack:     "MapPublicIpOnLaunch",
		},
	},
	"attach-role-policy": {
		flag: "--role-name",
		kind: aRole,
		setting: setting{
			terraform: "an aws_iam_role_policy_attachment",
			module:    "iam_role_additional_policies",
			stack:     "ManagedPolicyArns",
			eksctl:    "iam.attachPolicyARNs",
		},
	},
	"put-role-policy": {
		flag: "--role-name",
		kind: aRole,
		setting: setting{
			terraform: "an aws_iam_role_policy",
			stack:     "Policies",
			eksctl:    "iam.attachPolicy",
		},
	},
	"create-or-update-tags": {
		kind: aScalingGroup,
		setting: setting{
			terraform: "a tag block of aws_autoscaling_group",
			stack:     "Tags",
			eksctl:    "tags",
		},
	},
	"update-cluster-config": {
		flag: "--name",
		kind: aCluster,
		setting: setting{
			terraform: "vpc_config of aws_eks_cluster",
			module:    "endpoint_public_access_cidrs",
			stack:     "ResourcesVpcConfig",
			eksctl:    "vpc.publicAccessCIDRs",
		},
	},
	"create-access-entry": {
		flag:                    "--cluster-name",
		kind:                    aCluster,
		createsSeparateResource: true,
		setting: setting{
			terraform: "an aws_eks_access_entry",
			module:    "access_entries",
			stack:     "an AWS::EKS::AccessEntry",
			eksctl:    "accessConfig.accessEntries",
		},
	},
	"create-addon": {
		flag:                    "--cluster-name",
		kind:                    aCluster,
		createsSeparateResource: true,
		setting: setting{
			terraform: "an aws_eks_addon",
			module:    "addons",
			stack:     "an AWS::EKS::Addon",
			eksctl:    "addons",
		},
	},
}
