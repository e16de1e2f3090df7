package evidence

import (
	"regexp"
	"time"
)

// This file holds a group of nodes, with its launch templates and its instances. A Fact is a value that may not
// have been read, and a Gap says what could not be read, and why.

// OS is a node's operating system family.
type OS string

// The families.
const (
	AL2          OS = "al2"
	AL2023       OS = "al2023"
	Bottlerocket OS = "bottlerocket"
	Ubuntu       OS = "ubuntu"
	Windows      OS = "windows"
)

// bottlerocketVersion matches "bottlerocket@v1.26.1", "1.26.1-943d9a41", "...-x86_64-v1.26.1-943d9a41" and
// ".../1.26.1/image_id".
var bottlerocketVersion = regexp.MustCompile(`(?:^|@v?|-v|/)(\d+\.\d+\.\d+)(?:$|[-/])`)

// BottlerocketVersionIn finds the release, as 1.26.1, in a Karpenter alias, a managed group's release
// version, or an AMI's name or SSM parameter. It is empty for another OS, or a release that is not pinned.
func (os OS) BottlerocketVersionIn(name string) string {
	found := bottlerocketVersion.FindStringSubmatch(name)
	if os != Bottlerocket || found == nil {
		return ""
	}
	return found[1]
}

// Kind says who launches a group's nodes, and so who adds to their user data.
type Kind string

// The kinds of group.
const (
	Managed            Kind = "managed"
	ManagedCustomAMI   Kind = "managed-custom-ami"
	SelfManaged        Kind = "self-managed"
	Karpenter          Kind = "karpenter"
	KarpenterCustomAMI Kind = "karpenter-custom-ami"
	AutoMode           Kind = "auto-mode"
	Hybrid             Kind = "hybrid"
)

// AddsBootstrap says whether EKS or Karpenter adds a bootstrap to what the user wrote.
func (k Kind) AddsBootstrap() bool { return k == Managed || k == Karpenter }

// IsManaged says whether the group is an EKS managed node group.
func (k Kind) IsManaged() bool { return k == Managed || k == ManagedCustomAMI }

// IsKarpenter says whether Karpenter launches the group's nodes.
func (k Kind) IsKarpenter() bool { return k == Karpenter || k == KarpenterCustomAMI }

// StatusDeleted is the status of a group that is known only from what it left behind.
const StatusDeleted = "DELETED"

// Group is a managed node group, an Auto Scaling group, a NodePool, or one lone instance.
//
// Files given offline make one group with one instance, which holds the logs. Their user data is
// in UserTemplate.
type Group struct {
	Name string `json:"name,omitempty"`
	Kind Kind   `json:"kind,omitempty"`
	OS   OS     `json:"os,omitempty"`
	// Address is the group's Terraform resource address, or its manifest's file and name.
	Address string `json:"address,omitempty"`
	// Place is where a source file declares the group, and LabelPlaces each of its labels.
	Place       Place            `json:"place,omitzero"`
	LabelPlaces map[string]Place `json:"labelPlaces,omitempty"`
	// Status is EKS's, such as CREATE_FAILED, or [StatusDeleted].
	Status  string `json:"status,omitempty"`
	AMIType string `json:"amiType,omitempty"`
	// AMIRelease is the date of an Amazon Linux or Windows AMI, as v20240625.
	AMIRelease string `json:"amiRelease,omitempty"`
	// BottlerocketVersion is the release that a Bottlerocket group is pinned to, as 1.26.1.
	BottlerocketVersion string `json:"bottlerocketVersion,omitempty"`
	// Version is a managed group's Kubernetes version, as 1.31.
	Version      string    `json:"version,omitempty"`
	CreatedAt    time.Time `json:"createdAt,omitzero"`
	ScalingGroup string    `json:"scalingGroup,omitempty"`
	Desired      Fact[int] `json:"desired,omitzero"`
	// LaunchSuspended says that Auto Scaling's Launch process is off.
	LaunchSuspended bool     `json:"launchSuspended,omitempty"`
	Subnets         []string `json:"subnets,omitempty"`
	InstanceTypes   []string `json:"instanceTypes,omitempty"`
	// ImageOverrides holds the overrides of a mixed instances policy that name an AMI of their own.
	ImageOverrides []ImageOverride `json:"imageOverrides,omitempty"`
	// MixedInstances says whether a self-managed group names its template in a mixed instances policy.
	MixedInstances Fact[bool] `json:"mixedInstances,omitzero"`
	Owner          Owner      `json:"owner,omitzero"`
	// ScalingRole is the ARN of the service-linked role that launches the instances, if it has a suffix.
	ScalingRole string `json:"scalingRole,omitempty"`
	// Role is the ARN of the next node's role: a key of [Cluster.Roles].
	Role string `json:"role,omitempty"`
	// RoleGuessed says that Role was chosen only because its trust policy fits hybrid nodes.
	RoleGuessed bool `json:"roleGuessed,omitempty"`
	// Labels and Taints (as key=value:NoSchedule) are those given to the EKS or Karpenter API.
	Labels map[string]string `json:"labels,omitempty"`
	Taints []string          `json:"taints,omitempty"`
	// StartupTaints are the NodePool's taints that a program on the node should remove once it has started.
	StartupTaints []string `json:"startupTaints,omitempty"`
	// Tags holds the tags that tie the next instance to a cluster.
	Tags Fact[map[string]string] `json:"tags,omitzero"`

	// UserTemplate is the user's launch template, where a fix goes. It is nil where a managed group has none.
	UserTemplate *Template `json:"own,omitempty"`
	// NextTemplate is the template that the next instance is launched from: EKS's copy for a managed
	// group, and the same as UserTemplate for a self-managed one. It is nil where there is none to read.
	NextTemplate *Template `json:"next,omitempty"`
	// OtherTemplates holds the other template versions in use: by running instances, or by an update that failed.
	OtherTemplates []Template `json:"others,omitempty"`

	Issues Fact[[]Issue] `json:"issues,omitzero"`
	// Activities and Updates hold the latest few, newest first.
	Activities Fact[[]Activity] `json:"activities,omitzero"`
	Updates    Fact[[]Update]   `json:"updates,omitzero"`
	// Conditions holds the status conditions of Karpenter's NodePool, EC2NodeClass and NodeClaims.
	Conditions []Condition `json:"conditions,omitempty"`
	// CapacityErrors holds the latest few events of NodeClaims that Karpenter gave up and deleted, newest first.
	CapacityErrors []Event `json:"capacityErrors,omitempty"`
	// ControllerErrors holds the errors in Karpenter's log that no later launch has cleared, as the
	// conditions that they amount to.
	ControllerErrors []Condition `json:"controllerErrors,omitempty"`
	// NoInstanceTypes is the last event that says that no instance type fits the pool.
	NoInstanceTypes Event `json:"noInstanceTypes,omitzero"`
	// PendingCSRs holds the pending requests for a kubelet's certificate that files show.
	PendingCSRs []CSR `json:"pendingCSRs,omitempty"`
	// Instances leaves out warm pools and Standby. It holds terminated instances only where they are
	// the subject: named by the user, by a health issue or by a failed update, or all that is left.
	Instances Fact[[]Instance] `json:"instances,omitzero"`
	Gaps      []Gap            `json:"gaps,omitempty"`
}

// Template is one version of a launch template, a launch configuration or an EC2NodeClass.
type Template struct {
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	// Version is a number, even where the group asks for $Latest or $Default.
	Version string `json:"version,omitempty"`
	// Wanted is the version as the group asks for it, such as $Latest.
	Wanted    string    `json:"wanted,omitempty"`
	CreatedAt time.Time `json:"createdAt,omitzero"`
	// Gone holds AWS's answer where the template or version does not exist.
	Gone     string         `json:"gone,omitempty"`
	UserData Fact[Document] `json:"userData,omitzero"`
	// Image is a key of [Cluster.Images].
	Image          string   `json:"image,omitempty"`
	InstanceType   string   `json:"instanceType,omitempty"`
	SecurityGroups []string `json:"securityGroups,omitempty"`
	// Profile is the instance profile's name: a key of [Cluster.Profiles]. Known and empty is none.
	Profile Fact[string] `json:"profile,omitzero"`
	KeyName string       `json:"keyName,omitempty"`
	// PublicAddress is unknown where the template leaves it to the subnet.
	PublicAddress Fact[bool] `json:"publicAddress,omitzero"`
	MetadataOff   bool       `json:"metadataOff,omitempty"`
	Volumes       []Volume   `json:"volumes,omitempty"`
	// AsksIPv6 says that it gives the instance an IPv6 address, whatever the subnet does.
	AsksIPv6 bool `json:"asksIPv6,omitempty"`
	// Kubelet is an EC2NodeClass's spec.kubelet, as JSON.
	Kubelet string `json:"kubelet,omitempty"`
	Owner   Owner  `json:"owner,omitzero"`
}

// Volume is a block device mapping.
type Volume struct {
	Device  string `json:"device"`
	SizeGiB int    `json:"sizeGiB,omitempty"`
	// KMSKey is as the template spells it: a key of [Cluster.Keys].
	KMSKey string `json:"kmsKey,omitempty"`
}

// Activity is a scaling activity.
type Activity struct {
	At          time.Time `json:"at"`
	Status      string    `json:"status"`
	Description string    `json:"description"`
	Message     string    `json:"message,omitempty"`
	From        Place     `json:"from,omitzero"`
}

// Event is a Kubernetes event.
type Event struct {
	// Object is as "NodeClaim/default-x7k2p".
	Object  string    `json:"object"`
	At      time.Time `json:"at"`
	Message string    `json:"message"`
	From    Place     `json:"from,omitzero"`
}

// Update is an update of a managed group.
type Update struct {
	ID     string    `json:"id"`
	At     time.Time `json:"at"`
	Type   string    `json:"type"`
	Status string    `json:"status"`
	// TemplateVersion is the version of the user's template that the update moves to.
	TemplateVersion string  `json:"templateVersion,omitempty"`
	Errors          []Issue `json:"errors,omitempty"`
}

// Instance is an EC2 instance. Only a sample of a wide group has user data and logs.
type Instance struct {
	ID string `json:"id,omitempty"`
	// State is EC2's: pending, running, shutting-down, terminated, stopping or stopped.
	State string `json:"state,omitempty"`
	// StateReason is EC2's message, which starts with its code.
	StateReason    string    `json:"stateReason,omitempty"`
	LaunchedAt     time.Time `json:"launchedAt,omitzero"`
	Type           string    `json:"type,omitempty"`
	Image          string    `json:"image,omitempty"`
	Zone           string    `json:"zone,omitempty"`
	Subnet         string    `json:"subnet,omitempty"`
	SecurityGroups []string  `json:"securityGroups,omitempty"`
	PrivateAddress string    `json:"privateAddress,omitempty"`
	PublicAddress  string    `json:"publicAddress,omitempty"`
	PrivateDNSName string    `json:"privateDNSName,omitempty"`
	// Profile is the instance profile's name. Known and empty is none.
	Profile         Fact[string] `json:"profile,omitzero"`
	Template        string       `json:"template,omitempty"`
	TemplateVersion string       `json:"templateVersion,omitempty"`
	MetadataOff     bool         `json:"metadataOff,omitempty"`
	// Tags holds only the tags that tie the instance to a cluster or a group.
	Tags Fact[map[string]string] `json:"tags,omitzero"`
	// FailedChecks names the impaired status checks: system, instance or ebs.
	FailedChecks Fact[[]string] `json:"failedChecks,omitzero"`
	// Node is known and nil where the cluster has no Node for the instance.
	Node     Fact[*Node]    `json:"node,omitzero"`
	UserData Fact[Document] `json:"userData,omitzero"`
	Logs     []Log          `json:"logs,omitempty"`
	Machine  *Machine       `json:"machine,omitempty"`
}

// Gone says whether the instance is terminated, or on its way there.
func (i *Instance) Gone() bool { return i.State == "terminated" || i.State == "shutting-down" }
