package evidence

import (
	"strings"
	"time"
)

// AccessEntry is an EKS access entry, which lets one IAM role into the cluster.
type AccessEntry struct {
	Type      string    `json:"type"`
	Username  string    `json:"username,omitempty"`
	Groups    []string  `json:"groups,omitempty"`
	CreatedAt time.Time `json:"createdAt,omitzero"`
	// Address is the entry's Terraform resource address.
	Address string `json:"address,omitempty"`
	// ByEKS marks an entry that is not in the plan, because EKS creates it for a managed node group.
	// Its Type may be unknown.
	ByEKS bool `json:"byEKS,omitempty"`
}

// Profile is an instance profile.
type Profile struct {
	Gone bool `json:"gone,omitempty"`
	// Role is an ARN, and empty where the profile holds no role.
	Role string `json:"role,omitempty"`
}

// Role is an IAM role.
type Role struct {
	Gone      bool      `json:"gone,omitempty"`
	CreatedAt time.Time `json:"createdAt,omitzero"`
	// TrustedServices lists the services that are allowed to assume the role, or "*".
	TrustedServices Fact[[]string] `json:"trustedServices,omitzero"`
	// TrustedIssuers lists the OIDC providers that are allowed to assume the role, without "https://".
	TrustedIssuers Fact[[]string] `json:"trustedIssuers,omitzero"`
	// Decisions holds IAM's simulation of each action that the role needs.
	Decisions map[string]Decision `json:"decisions,omitempty"`
	// Boundary is the ARN of its permissions boundary.
	Boundary string `json:"boundary,omitempty"`
	// DeniedBy names, by action, the policy whose Deny statement the simulator matched.
	DeniedBy map[string]string `json:"deniedBy,omitempty"`
	Owner    Owner             `json:"owner,omitzero"`
}

// Decision is the result of simulating an action.
type Decision string

// The decisions.
const (
	Allowed      Decision = "allowed"
	ImplicitDeny Decision = "implicitDeny"
	ExplicitDeny Decision = "explicitDeny"
	BoundaryDeny Decision = "boundaryDeny"
	// OrganizationDeny is a denial by a service control policy. The simulator can be wrong about
	// one that has conditions, and does not say whether it has.
	OrganizationDeny Decision = "organizationDeny"
	// Undecided is a denial that cannot be trusted, because the simulator did not have the value of a
	// condition or the policy of a resource.
	Undecided Decision = "undecided"
)

// The actions that IAM's policy simulator is asked about, grouped by the part of a node that needs them.
var (
	NodeActions = []string{"ec2:DescribeInstances", "eks:DescribeCluster"}
	PullActions = []string{"ecr:GetAuthorizationToken", "ecr:BatchGetImage", "ecr:GetDownloadUrlForLayer"}
	CNIActions  = []string{
		"ec2:AssignPrivateIpAddresses",
		"ec2:AttachNetworkInterface",
		"ec2:CreateNetworkInterface",
		"ec2:DescribeNetworkInterfaces",
	}
	CNIIPv6Actions    = []string{"ec2:AssignIpv6Addresses", "ec2:DescribeNetworkInterfaces"}
	ControllerActions = []string{"ec2:AssignPrivateIpAddresses"} // the cluster role's, for Windows pods
)

// IsIPv6 says whether the cluster's pods and Services have IPv6 addresses.
func (c *Cluster) IsIPv6() bool { return c.IPv6 || strings.Contains(c.ServiceCIDR, ":") }

// CNIActionsOf returns the actions that aws-node needs in the cluster's IP family.
func CNIActionsOf(c *Cluster) []string {
	if c.IsIPv6() {
		return CNIIPv6Actions
	}
	return CNIActions
}
