package decode

// This file works out which tool manages a resource, so that a fix can say where to make the change.

import (
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	"eksjoin-doctor/internal/evidence"
)

var (
	// terraformSuffix matches what name_prefix adds to a name: the time to a ten-thousandth of a second, and a counter
	// in hex, as in "workers-20250603114609543900000001".
	terraformSuffix = regexp.MustCompile(`20\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d[0-5]\d{5}[0-9a-f]{8}$`)
	// eksctlStack matches the names of eksctl's stacks, with which those of their templates and roles start.
	eksctlStack = regexp.MustCompile(`^eksctl-.+-(?:cluster$|nodegroup-.)`)
	// Terraform adds no tags itself. These two match the tags with which teams say that it manages a resource. An
	// example is ManagedBy=Terraform.
	toolKey       = regexp.MustCompile(`(?i)(?:^|[:/])(?:(?:managed|created|provisioned)[-_ ]?by|provisioner|iac)$`)
	terraformName = regexp.MustCompile(`(?i)^(?:terraform|opentofu|terragrunt)$`)
)

// Owner tells from a resource's name and tags which tool made it. The result's Sign says which of the two showed that.
// The result is zero if no tool is recognised.
func Owner(name string, tags map[string]string) evidence.Owner {
	owner := evidence.Owner{
		Sign:      evidence.ByTags,
		Stack:     tags["aws:cloudformation:stack-name"],
		LogicalID: tags["aws:cloudformation:logical-id"],
	}
	switch {
	// A stack's tags count most, because only AWS can set a tag that starts with "aws:". People copy eksctl's
	// other tags to resources that it did not make.
	case eksctlStack.MatchString(owner.Stack):
		owner.Tool = evidence.Eksctl
		owner.Group = tags["alpha.eksctl.io/nodegroup-name"]
	case owner.Stack != "":
		owner.Tool = evidence.CloudFormation
	// Crossplane runs Terraform's provider, and so gets the same names.
	case tags["crossplane-kind"] != "":
		return evidence.Owner{}
	case terraformSuffix.MatchString(name):
		return evidence.Owner{Tool: evidence.Terraform, Sign: evidence.ByName}
	case saysTerraform(tags):
		owner.Tool = evidence.Terraform
	case eksctlStack.MatchString(name):
		return evidence.Owner{Tool: evidence.Eksctl, Sign: evidence.ByName}
	default:
		return evidence.Owner{}
	}
	return owner
}

func saysTerraform(tags map[string]string) bool {
	for key, value := range tags {
		isFlag := terraformName.MatchString(key) && strings.EqualFold(value, "true")
		namesTool := terraformName.MatchString(value) && toolKey.MatchString(key)
		if isFlag || namesTool || key == "terraform-aws-modules" {
			return true
		}
	}
	return false
}

func tagMap[T any](tags []T, parts func(T) (key, value *string)) map[string]string {
	byKey := make(map[string]string, len(tags))
	for _, tag := range tags {
		key, value := parts(tag)
		byKey[aws.ToString(key)] = aws.ToString(value)
	}
	return byKey
}

// EC2Owner is [Owner] for a resource of EC2. The name may be nil.
func EC2Owner(name *string, tags []ec2types.Tag) evidence.Owner {
	// EKS makes the cluster security group itself, and copies the cluster's tags to it.
	if strings.HasPrefix(aws.ToString(name), "eks-cluster-sg-") {
		return evidence.Owner{}
	}
	return Owner(aws.ToString(name), tagMap(tags, func(t ec2types.Tag) (key, value *string) { return t.Key, t.Value }))
}

// RoleOwner is [Owner] for an IAM role.
func RoleOwner(role *iamtypes.Role) evidence.Owner {
	tags := tagMap(role.Tags, func(t iamtypes.Tag) (key, value *string) { return t.Key, t.Value })
	return Owner(aws.ToString(role.RoleName), tags)
}

// ScalingGroup sets a self-managed group's owner, and whether it has a mixed instances policy. A fix needs both.
func ScalingGroup(group *evidence.Group, scaling *astypes.AutoScalingGroup) {
	tags := tagMap(scaling.Tags, func(t astypes.TagDescription) (key, value *string) { return t.Key, t.Value })
	group.Owner = Owner(aws.ToString(scaling.AutoScalingGroupName), tags)
	group.MixedInstances = evidence.Known(scaling.MixedInstancesPolicy != nil)
}
