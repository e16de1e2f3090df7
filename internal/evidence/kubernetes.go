package evidence

import (
	"slices"
	"strings"
	"time"
)

// This file holds what the cluster's Kubernetes API showed. A Fact is a value that may not have been read.

// Kubernetes is what the cluster's own API showed, beside each instance's Node.
type Kubernetes struct {
	// AWSAuth is known with no rows where the ConfigMap does not exist.
	AWSAuth Fact[AWSAuth] `json:"awsAuth,omitzero"`
	// WindowsIPAM is enable-windows-ipam in kube-system/amazon-vpc-cni, and empty where it is unset.
	WindowsIPAM Fact[string] `json:"windowsIPAM,omitzero"`
	// DaemonSets lists the names of the DaemonSets in kube-system.
	DaemonSets Fact[[]string] `json:"daemonSets,omitzero"`
	// DaemonSetSpecs holds DaemonSets by name. One that is not in the map was not read.
	DaemonSetSpecs map[string]DaemonSet `json:"daemonSetSpecs,omitempty"`
	// CNIOwnRole says whether aws-node gets a role through IRSA or Pod Identity.
	CNIOwnRole Fact[bool] `json:"cniOwnRole,omitzero"`
	// CNIRoleSource says whether that is IRSA or Pod Identity.
	CNIRoleSource RoleSource `json:"cniRoleSource,omitempty"`
	// CNIRole is the ARN of the role that it gets through IRSA, if that is this account's. Issuer is then
	// the cluster's OIDC issuer without its scheme, and LacksProvider says that IAM has no provider for it.
	CNIRole       string `json:"cniRole,omitempty"`
	Issuer        string `json:"issuer,omitempty"`
	LacksProvider bool   `json:"lacksProvider,omitempty"`
	// LacksAudience says that the provider is there, and does not list STS among its clients.
	LacksAudience bool `json:"lacksAudience,omitempty"`
	// FailingController is a pod of Karpenter's, where it has some and none is ready. Its Warning is
	// the last error of its log.
	FailingController *Pod `json:"failingController,omitempty"`
	// ENIConfigs lists the names of the ENIConfigs. It is read only if aws-node chooses one by the node's zone.
	ENIConfigs Fact[[]string] `json:"eniConfigs,omitzero"`
	// PodSubnets holds the subnet of each ENIConfig, by the ENIConfig's name.
	PodSubnets map[string]string `json:"podSubnets,omitempty"`
	// PodRefusals holds the last failure of each network DaemonSet to create a pod.
	PodRefusals []Event `json:"podRefusals,omitempty"`
}

// RoleSource is how a pod gets a role of its own.
type RoleSource string

// The two ways.
const (
	// WebIdentity is IRSA, whose credentials come from STS.
	WebIdentity RoleSource = "web-identity"
	// PodIdentity gets its credentials from EKS Auth.
	PodIdentity RoleSource = "pod-identity"
)

// DaemonSet is where a DaemonSet's pods run, and where their images come from.
type DaemonSet struct {
	PullsFromECR bool `json:"pullsFromECR,omitempty"`
	// ENIConfigByZone says that it uses custom networking, with an ENIConfig named after each zone.
	ENIConfigByZone bool `json:"eniConfigByZone,omitempty"`
	// Placements holds its node selector and required affinity. A node must fit one, if there are any.
	Placements []Placement `json:"placements,omitempty"`
}

// Placement holds rules that a node's labels must all meet.
type Placement struct {
	Rules []LabelRule `json:"rules,omitempty"`
}

// LabelRule is a requirement of a node selector.
type LabelRule struct {
	Key      string        `json:"key"`
	Operator LabelOperator `json:"operator"`
	Values   []string      `json:"values,omitempty"`
}

// LabelOperator is as Kubernetes spells it. Those that are not listed need the label to exist.
type LabelOperator string

// The operators.
const (
	LabelIn     LabelOperator = "In"
	LabelNotIn  LabelOperator = "NotIn"
	LabelAbsent LabelOperator = "DoesNotExist"
)

// AWSAuth is mapRoles of kube-system/aws-auth, as the authenticator parses it.
type AWSAuth struct {
	// Error says why mapRoles does not parse. The authenticator then drops every row.
	Error string `json:"error,omitempty"`
	// Rows holds, in order, only those that name a node role, its instance profile or a node's
	// username or groups. Rows for people stay out of the snapshot.
	Rows []AuthRow `json:"rows,omitempty"`
	// MapsAccount says that mapAccounts admits every role of the account, with no groups.
	MapsAccount bool `json:"mapsAccount,omitempty"`
	// Partial says that a file's copy is masked or cut short, so a row that it lacks may exist.
	Partial bool `json:"partial,omitempty"`
}

// AuthRow is a row of mapRoles.
type AuthRow struct {
	RoleARN  string   `json:"roleARN"`
	Username string   `json:"username,omitempty"`
	Groups   []string `json:"groups,omitempty"`
	From     Place    `json:"from,omitzero"`
}

// MapsNode says whether the row has a node's user name or one of its groups.
func (r AuthRow) MapsNode() bool {
	return strings.HasPrefix(r.Username, "system:node") || slices.Contains(r.Groups, "system:nodes") ||
		slices.Contains(r.Groups, "system:bootstrappers")
}

// Node is an instance's Node object. Ready has no status where a file shows only the rest.
type Node struct {
	Name           string    `json:"name"`
	CreatedAt      time.Time `json:"createdAt,omitzero"`
	KubeletVersion string    `json:"kubeletVersion,omitempty"`
	OS             OS        `json:"os,omitempty"`
	// Nodegroup is the label by which EKS knows a managed group's node.
	Nodegroup string    `json:"nodegroup,omitempty"`
	Ready     Condition `json:"ready"`
	// Pressures holds the other conditions that are True, such as DiskPressure.
	Pressures []Condition `json:"pressures,omitempty"`
	// Labels holds only those by which a DaemonSet of kube-system chooses its nodes.
	Labels map[string]string `json:"labels,omitempty"`
	// Taints are as key=value:NoSchedule.
	Taints     []string `json:"taints,omitempty"`
	TaintsFrom Place    `json:"taintsFrom,omitzero"`
	// Pods holds the node's network and proxy pods of kube-system. Only a Node that is not Ready
	// has them read.
	Pods Fact[[]Pod] `json:"pods,omitzero"`
	// PendingCSRs holds the node's certificate requests that are neither issued nor denied.
	PendingCSRs []CSR `json:"pendingCSRs,omitempty"`
}

// IsReady says whether the Ready condition is True.
func (n *Node) IsReady() bool { return n.Ready.Status == "True" }

// Condition is a status condition.
type Condition struct {
	// Object is set where the condition is not a Node's, as "NodeClaim/default-x7k2p".
	Object string `json:"object,omitempty"`
	// Instance is the ID of a NodeClaim's instance.
	Instance string    `json:"instance,omitempty"`
	Type     string    `json:"type"`
	Status   string    `json:"status"`
	Reason   string    `json:"reason,omitempty"`
	Message  string    `json:"message,omitempty"`
	Since    time.Time `json:"since,omitzero"`
	// Lasted is how long the condition has had this status, according to a file. Since is not enough there,
	// because a file does not say when it was saved.
	Lasted Fact[time.Duration] `json:"lasted,omitzero"`
	From   Place               `json:"from,omitzero"`
}

// Pod is a system pod on a node.
type Pod struct {
	Name      string `json:"name"`
	DaemonSet string `json:"daemonSet"`
	Ready     bool   `json:"ready"`
	// Reason and Message say why a container waits, such as ImagePullBackOff.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Warning is the message of the pod's latest Warning event.
	Warning string `json:"warning,omitempty"`
	// Restarts is the number of restarts. It is set only for a pod that is not ready.
	Restarts int   `json:"restarts,omitempty"`
	From     Place `json:"from,omitzero"`
}

// CSR is a certificate signing request.
type CSR struct {
	Name      string    `json:"name"`
	Signer    string    `json:"signer"`
	CreatedAt time.Time `json:"createdAt"`
	Requestor string    `json:"requestor,omitempty"`
	// Waited is its age as a file gives it.
	Waited Fact[time.Duration] `json:"waited,omitzero"`
	From   Place               `json:"from,omitzero"`
}
