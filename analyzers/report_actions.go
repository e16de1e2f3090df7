package analyzers

import "eksjoin-doctor/internal/evidence"

// This file puts the API calls that CloudTrail shows into plain words.

// whatWasDone says what a change in CloudTrail did, such as "deleted an access entry
// (eks:DeleteAccessEntry on app-node)".
func whatWasDone(change evidence.Change) string {
	call := change.Action + " on " + joinWords(change.Resources)
	if words, isKnown := actionWords[change.Action]; isKnown {
		return words + " (" + call + ")"
	}
	return "called " + call
}

// actionWords says in plain words what each API call does that can keep a node from joining.
var actionWords = map[string]string{
	"autoscaling:SuspendProcesses":             "suspended Auto Scaling processes",
	"autoscaling:UpdateAutoScalingGroup":       "changed the Auto Scaling group",
	"ec2:AssociateDhcpOptions":                 "changed the DHCP options",
	"ec2:AssociateIamInstanceProfile":          "attached an instance profile",
	"ec2:AssociateRouteTable":                  "associated a route table",
	"ec2:CreateLaunchTemplate":                 "created the launch template",
	"ec2:CreateLaunchTemplateVersion":          "created a launch template version",
	"ec2:CreateNetworkAclEntry":                "added a network ACL rule",
	"ec2:CreateRoute":                          "added a route",
	"ec2:DeleteNatGateway":                     "deleted a NAT gateway",
	"ec2:DeleteNetworkAclEntry":                "deleted a network ACL rule",
	"ec2:DeleteRoute":                          "deleted a route",
	"ec2:DeleteSubnet":                         "deleted a subnet",
	"ec2:DeleteTransitGatewayRoute":            "deleted a transit gateway route",
	"ec2:DeleteVpcEndpoints":                   "deleted a VPC endpoint",
	"ec2:DetachInternetGateway":                "detached an internet gateway",
	"ec2:DisassociateRouteTable":               "disassociated a route table",
	"ec2:ModifySecurityGroupRules":             "changed security group rules",
	"ec2:ModifySubnetAttribute":                "changed a subnet setting",
	"ec2:ModifyVpcAttribute":                   "changed a VPC setting",
	"ec2:ModifyVpcEndpoint":                    "changed a VPC endpoint",
	"ec2:ReplaceIamInstanceProfileAssociation": "replaced the instance profile",
	"ec2:ReplaceNetworkAclAssociation":         "gave a subnet another network ACL",
	"ec2:ReplaceNetworkAclEntry":               "changed a network ACL rule",
	"ec2:ReplaceRoute":                         "changed a route",
	"ec2:ReplaceRouteTableAssociation":         "gave a subnet another route table",
	"ec2:RevokeSecurityGroupEgress":            "removed an outbound rule",
	"ec2:RevokeSecurityGroupIngress":           "removed an inbound rule",
	"eks:CreateAccessEntry":                    "created the access entry",
	"eks:DeleteAccessEntry":                    "deleted the access entry",
	"eks:DeleteAddon":                          "deleted an add-on",
	"eks:UpdateClusterConfig":                  "changed the cluster's configuration",
	"iam:AttachRolePolicy":                     "attached a policy",
	"iam:DeleteOpenIDConnectProvider":          "deleted the OIDC provider",
	"iam:DeleteRole":                           "deleted the role",
	"iam:DeleteRolePolicy":                     "deleted an inline policy",
	"iam:DetachRolePolicy":                     "detached a policy",
	"iam:PutRolePermissionsBoundary":           "set a permissions boundary",
	"iam:PutRolePolicy":                        "set an inline policy",
	"iam:RemoveRoleFromInstanceProfile":        "removed a role from the instance profile",
	"iam:UpdateAssumeRolePolicy":               "changed the trust policy",
	"kms:DisableKey":                           "disabled the KMS key",
	"kms:PutKeyPolicy":                         "changed the key policy",
	"kms:RevokeGrant":                          "revoked a grant of the KMS key",
	"kms:ScheduleKeyDeletion":                  "scheduled the KMS key for deletion",
	"route53:ChangeResourceRecordSets":         "changed DNS records",
}
