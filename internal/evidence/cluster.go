package evidence

import "time"

// This file holds a cluster, and the AWS resources that its groups share. A Fact is a value that may not have been
// read, and a Gap says what could not be read, and why.

// NoCluster is the [Gap.Source] that is recorded when an audit, or a shard of one, finds no cluster to check.
const NoCluster = "clusters to audit"

// AuthMode is where a cluster looks for the roles that it admits.
type AuthMode string

// The authentication modes.
const (
	AuthAPI       AuthMode = "API"
	AuthBoth      AuthMode = "API_AND_CONFIG_MAP"
	AuthConfigMap AuthMode = "CONFIG_MAP"
)

// Cluster is an EKS cluster, its groups, and the resources that they share.
//
// In each map, a missing key is unknown. A resource that AWS says does not exist has Gone set.
type Cluster struct {
	Partition string `json:"partition,omitempty"`
	Account   string `json:"account,omitempty"`
	Region    string `json:"region,omitempty"`
	Name      string `json:"name,omitempty"`
	Status    string `json:"status,omitempty"`
	// Version is the control plane's, as 1.31.
	Version  string `json:"version,omitempty"`
	Endpoint string `json:"endpoint,omitempty"`
	// CA is base64 of one or more PEM certificates.
	CA string `json:"ca,omitempty"`
	// ServiceCIDR is IPv6 in an IPv6 cluster.
	ServiceCIDR string   `json:"serviceCIDR,omitempty"`
	AuthMode    AuthMode `json:"authMode,omitempty"`
	// Role is the ARN of the cluster's own role: a key of Roles.
	Role   string           `json:"role,omitempty"`
	Issues []Issue          `json:"issues,omitempty"`
	Access Fact[APIAccess]  `json:"access,omitzero"`
	VPC    VPC              `json:"vpc,omitzero"`
	Addons map[string]Addon `json:"addons,omitempty"`
	Owner  Owner            `json:"owner,omitzero"`

	// Entries holds, by node role ARN, its access entry. A nil entry is known not to exist.
	Entries map[string]*AccessEntry `json:"entries,omitempty"`
	// Roles is by ARN, with the role's path.
	Roles         map[string]Role         `json:"roles,omitempty"`
	Profiles      map[string]Profile      `json:"profiles,omitempty"`
	Images        map[string]Image        `json:"images,omitempty"`
	InstanceTypes map[string]InstanceType `json:"instanceTypes,omitempty"`
	Keys          map[string]Key          `json:"keys,omitempty"`
	// KeyPairs says, by name, whether an SSH key pair exists.
	KeyPairs map[string]bool `json:"keyPairs,omitempty"`

	Kubernetes Kubernetes `json:"kubernetes,omitzero"`
	// Authenticator holds the recent lines of the authenticator's log about node roles, and about tokens that
	// it could not verify. Lines about other callers are not kept.
	Authenticator Fact[[]AuthVerdict] `json:"authenticator,omitzero"`
	// Refusals holds the audit log's recent refusals to create a Node.
	Refusals Fact[[]Refusal] `json:"refusals,omitzero"`
	// Changes holds the events that the CloudTrail searches found, oldest first. ChangesSearched says that
	// every search was completed.
	Changes         []Change `json:"changes,omitempty"`
	ChangesSearched bool     `json:"changesSearched,omitempty"`

	// IPv6 marks a planned IPv6 cluster, whose ServiceCIDR is not known until it exists. See [Cluster.IsIPv6].
	IPv6 bool `json:"ipv6,omitempty"`
	// Places holds, by address, where the Terraform source files declare each resource and module.
	Places map[string]Place `json:"places,omitempty"`
	// TerraformPlan is nil unless the cluster was read from a Terraform plan or state.
	TerraformPlan *Planned `json:"planned,omitempty"`

	Groups []Group `json:"groups"`
	Gaps   []Gap   `json:"gaps,omitempty"`
}

// APIAccess is how the API server can be reached.
type APIAccess struct {
	Public      bool     `json:"public"`
	Private     bool     `json:"private"`
	PublicCIDRs []string `json:"publicCIDRs,omitempty"`
	Subnets     []string `json:"subnets,omitempty"`
	// ClusterSecurityGroup and ExtraSecurityGroups are all on the control plane's interfaces.
	ClusterSecurityGroup string   `json:"clusterSecurityGroup,omitempty"`
	ExtraSecurityGroups  []string `json:"extraSecurityGroups,omitempty"`
	// Interfaces are the control plane's, in the VPC.
	Interfaces Fact[[]Interface] `json:"interfaces,omitzero"`
}

// Addon is an EKS add-on.
type Addon struct {
	Gone    bool    `json:"gone,omitempty"`
	Status  string  `json:"status,omitempty"`
	Version string  `json:"version,omitempty"`
	Issues  []Issue `json:"issues,omitempty"`
	// OwnRole says that its pods get a role through IRSA or Pod Identity, and not the node's.
	OwnRole bool `json:"ownRole,omitempty"`
	// RoleSource says whether that is IRSA or Pod Identity.
	RoleSource RoleSource `json:"roleSource,omitempty"`
	// Address is the add-on's Terraform resource address, and WaitsFor holds those of the new managed
	// groups that must be Ready before Terraform creates it.
	Address  string   `json:"address,omitempty"`
	WaitsFor []string `json:"waitsFor,omitempty"`
}

// Image is an AMI.
type Image struct {
	Gone bool `json:"gone,omitempty"`
	// ID differs from the image's key where a template names it through an SSM parameter.
	ID           string `json:"id,omitempty"`
	Name         string `json:"name,omitempty"`
	State        string `json:"state,omitempty"`
	Architecture string `json:"architecture,omitempty"`
	OS           OS     `json:"os,omitempty"`
	// Version is the Kubernetes version, as 1.31, and Release the date, as v20240625. Both come
	// from the name of a vendor's EKS image: this one, or the one that it was built from.
	Version string `json:"version,omitempty"`
	Release string `json:"release,omitempty"`
	// EKSOptimized is known only for a vendor's own image: false for a plain Amazon Linux,
	// Ubuntu or Windows one.
	EKSOptimized Fact[bool] `json:"eksOptimized,omitzero"`
	RootDevice   string     `json:"rootDevice,omitempty"`
	Volumes      []Volume   `json:"volumes,omitempty"`
}

// ImageOverride is an AMI that Auto Scaling launches in place of the template's.
type ImageOverride struct {
	// Image is a key of [Cluster.Images].
	Image string `json:"image"`
	// InstanceType is empty where the types are chosen by their attributes.
	InstanceType string `json:"instanceType,omitempty"`
}

// InstanceType is what a type can run, and where.
type InstanceType struct {
	Gone          bool           `json:"gone,omitempty"`
	Architectures []string       `json:"architectures,omitempty"`
	Zones         Fact[[]string] `json:"zones,omitzero"`
}

// Key is a volume's KMS key.
type Key struct {
	Gone  bool   `json:"gone,omitempty"`
	ARN   string `json:"arn,omitempty"`
	State string `json:"state,omitempty"`
	// AdmitsAutoScaling says whether the key's policy or a grant lets Auto Scaling's
	// default service-linked role use it.
	AdmitsAutoScaling Fact[bool] `json:"admitsAutoScaling,omitzero"`
	// AdmitsScalingRoles says, for each [Group.ScalingRole], whether that role is allowed to use the key.
	// A missing role is unknown.
	AdmitsScalingRoles map[string]bool `json:"admitsScalingRoles,omitempty"`
	// MayHaveGrants says that the key's grants were not read, because a plan shows only the grants it manages.
	MayHaveGrants bool `json:"mayHaveGrants,omitempty"`
}

// AuthVerdict is a line of the authenticator's log.
type AuthVerdict struct {
	At time.Time `json:"at"`
	// Role is the ARN as the authenticator sees it, without a path. It is empty where the token
	// failed verification, which comes before the authenticator learns whose it is.
	Role    string `json:"role"`
	Granted bool   `json:"granted"`
	Error   string `json:"error,omitempty"`
	Text    string `json:"text"`
	From    Place  `json:"from,omitzero"`
}

// Refusal is the API server's refusal of a node's request to create its Node.
type Refusal struct {
	At time.Time `json:"at"`
	// Instance is the ID of the caller, where the event shows it.
	Instance string `json:"instance,omitempty"`
	Node     string `json:"node,omitempty"`
	Code     int    `json:"code"`
	Message  string `json:"message"`
}
