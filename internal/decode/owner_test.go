package decode

import (
	"testing"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/evidence"
)

func TestOwnerIsOnlyWhatTagsOrANameShow(t *testing.T) {
	type tags = map[string]string
	const stack = "aws:cloudformation:stack-name"
	for _, test := range []struct {
		name string
		tags tags
		want evidence.Tool
	}{
		{"app-2024020409403174960000000a", nil, evidence.Terraform},
		{"terraform-20251231235959999900000001", nil, evidence.Terraform},
		{"app", tags{"Terraform": "true"}, evidence.Terraform},
		{"app", tags{"acme:managed-by": "OpenTofu"}, evidence.Terraform},
		{"prod", tags{"terraform-aws-modules": "eks"}, evidence.Terraform},
		{"app", tags{stack: "workers", "ManagedBy": "terraform"}, evidence.CloudFormation},
		{"app", tags{stack: "eksctl-prod-nodegroup-app"}, evidence.Eksctl},
		{"prod", tags{stack: "eksctl-prod-cluster"}, evidence.Eksctl},
		{"eksctl-prod-nodegroup-app-NodeInstanceRole-Ab3dEf6hIj9l", nil, evidence.Eksctl},
		{"app", nil, ""},
		{"terraform-runners", tags{"Name": "terraform", "team": "terraform"}, ""},
		{"app", tags{"Terraform": "false", "ManagedBy": "platform-team"}, ""},
		{"app", tags{"alpha.eksctl.io/cluster-name": "prod"}, ""},
		{"app-20240204094031", nil, ""},
		{"app-99999999999999999999999999", nil, ""},
		{"terraform-20251231235959999900000001", tags{"crossplane-kind": "role.iam.aws.upbound.io"}, ""},
	} {
		if got := Owner(test.name, test.tags); got.Tool != test.want {
			t.Errorf("%s with %v is owned by %q, want %q", test.name, test.tags, got.Tool, test.want)
		}
	}
}

func TestClusterSecurityGroupHasNoOwnerButEKS(t *testing.T) {
	copied := []ec2types.Tag{{Key: new("Terraform"), Value: new("true")}}
	if got := EC2Owner(new("eks-cluster-sg-prod-1234567"), copied); got != (evidence.Owner{}) {
		t.Errorf("the owner is %+v", got)
	}
}
