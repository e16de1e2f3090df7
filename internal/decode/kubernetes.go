package decode

// This file converts Kubernetes' own objects.

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// Taint is a taint in Kubernetes' spelling or in the EKS API's.
type Taint struct{ Key, Value, Effect string }

// effects turns the EKS API's spelling into Kubernetes'.
var effects = strings.NewReplacer(
	"PREFER_NO_SCHEDULE", "PreferNoSchedule", "NO_SCHEDULE", "NoSchedule", "NO_EXECUTE", "NoExecute")

// String returns the taint as Kubernetes writes it, such as "key=value:NoSchedule".
func (t Taint) String() string {
	return strings.TrimSuffix(t.Key+"="+t.Value, "=") + ":" + effects.Replace(t.Effect)
}

func taints(all []corev1.Taint) []string {
	return lists.Convert(all, func(taint corev1.Taint) string {
		return Taint{Key: taint.Key, Value: taint.Value, Effect: string(taint.Effect)}.String()
	})
}

// Conditions converts the conditions of an object that is not a Node. object is its kind and name, such as
// "NodePool/default". instance is the ID of a NodeClaim's instance, and "" for any other object.
func Conditions(object, instance string, conditions []metav1.Condition) []evidence.Condition {
	return lists.Convert(conditions, func(c metav1.Condition) evidence.Condition {
		return evidence.Condition{
			Object:   object,
			Instance: instance,
			Type:     c.Type,
			Status:   string(c.Status),
			Reason:   c.Reason,
			Message:  c.Message,
			Since:    c.LastTransitionTime.UTC(),
		}
	})
}

var pressures = []corev1.NodeConditionType{
	corev1.NodeDiskPressure, corev1.NodeMemoryPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable,
}

// Node converts a Node. The caller adds its labels, pods and certificate requests.
func Node(in *corev1.Node) *evidence.Node {
	node := &evidence.Node{
		Name:           in.Name,
		CreatedAt:      in.CreationTimestamp.UTC(),
		KubeletVersion: in.Status.NodeInfo.KubeletVersion,
		OS:             awsname.OS(in.Status.NodeInfo.OSImage),
		Nodegroup:      in.Labels["eks.amazonaws.com/nodegroup"],
		Ready:          evidence.Condition{Type: "Ready", Status: "Unknown"},
		Taints:         taints(in.Spec.Taints),
	}
	for _, nodeCondition := range in.Status.Conditions {
		condition := evidence.Condition{
			Type:    string(nodeCondition.Type),
			Status:  string(nodeCondition.Status),
			Reason:  nodeCondition.Reason,
			Message: nodeCondition.Message,
			Since:   nodeCondition.LastTransitionTime.UTC(),
		}
		// Only the known pressures count. Agents add conditions such as KernelReady, for which True is good.
		if nodeCondition.Type == corev1.NodeReady {
			node.Ready = condition
		} else if nodeCondition.Status == corev1.ConditionTrue && slices.Contains(pressures, nodeCondition.Type) {
			node.Pressures = append(node.Pressures, condition)
		}
	}
	return node
}

// ListedNode is what is kept of each Node of a cluster until its instance is found. A full Node is large,
// because it lists all its container images.
type ListedNode struct {
	node        evidence.Node
	Name        string
	Labels      map[string]string
	ProviderID  string
	InternalIPs []string
}

// Evidence returns a new copy of the converted Node.
func (n ListedNode) Evidence() *evidence.Node { return &n.node }

// ToListedNode converts a Node, and keeps the fields by which its instance is found.
func ToListedNode(in corev1.Node) ListedNode {
	listed := ListedNode{node: *Node(&in), Name: in.Name, Labels: in.Labels, ProviderID: in.Spec.ProviderID}
	for _, address := range in.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			listed.InternalIPs = append(listed.InternalIPs, address.Address)
		}
	}
	return listed
}

// networkDaemonSet matches the names of kube-proxy and of the usual network plugins, such as "calico-node".
var networkDaemonSet = regexp.MustCompile(`^aws-node$|kube-proxy|cilium|calico|flannel|weave|antrea|cni`)

// IsNetworkDaemonSet reports whether a node needs the DaemonSet's pod to become Ready.
func IsNetworkDaemonSet(name string) bool { return networkDaemonSet.MatchString(name) }

// Pod converts a pod. The caller adds its warning, which comes from events.
func Pod(in *corev1.Pod, daemonSet string) evidence.Pod {
	isReady := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	pod := evidence.Pod{Name: in.Name, DaemonSet: daemonSet, Ready: slices.ContainsFunc(in.Status.Conditions, isReady)}
	if pod.Ready {
		return pod
	}
	for _, container := range slices.Concat(in.Status.InitContainerStatuses, in.Status.ContainerStatuses) {
		pod.Restarts = max(pod.Restarts, int(container.RestartCount))
		if waiting := container.State.Waiting; waiting != nil && pod.Reason == "" {
			pod.Reason = waiting.Reason
			pod.Message = waiting.Message
		}
	}
	return pod
}

// Event converts an event. Its object is a name without a kind, and its time is when it last happened.
func Event(in corev1.Event) evidence.Event {
	at := cmp.Or(in.LastTimestamp.Time, in.EventTime.Time)
	return evidence.Event{Object: in.InvolvedObject.Name, At: at.UTC(), Message: in.Message}
}

// IsBareErrorEvent reports whether an event's message is like "Error: ErrImagePull". kubelet adds one after each failed
// pull, and it says less than the event before it.
func IsBareErrorEvent(message string) bool {
	return strings.HasPrefix(message, "Error: ") && strings.Count(message, " ") == 1
}

// Request is a certificate signing request, and what became of it.
type Request struct {
	evidence.CSR
	Issued, Refused bool
}

// CSR converts a certificate signing request, without its key and its certificate.
func CSR(in certificatesv1.CertificateSigningRequest) Request {
	isRefusal := func(c certificatesv1.CertificateSigningRequestCondition) bool {
		return c.Type == certificatesv1.CertificateDenied || c.Type == certificatesv1.CertificateFailed
	}
	return Request{
		CSR: evidence.CSR{
			Name:      in.Name,
			Signer:    in.Spec.SignerName,
			Requestor: in.Spec.Username,
			CreatedAt: in.CreationTimestamp.UTC(),
		},
		Issued:  len(in.Status.Certificate) > 0,
		Refused: slices.ContainsFunc(in.Status.Conditions, isRefusal),
	}
}

// PendingCSRs returns the requests that are neither issued nor refused, newest first. It leaves out a request
// that a later, issued one has replaced: that stays pending for ever, and does no harm.
func PendingCSRs(requests []Request) []evidence.CSR {
	requests = slices.Clone(requests)
	slices.SortStableFunc(requests, func(a, b Request) int { return b.CreatedAt.Compare(a.CreatedAt) })
	type requestKind struct{ requestor, signer string }
	issued := map[requestKind]bool{}
	var pending []evidence.CSR
	for _, request := range requests {
		key := requestKind{requestor: request.Requestor, signer: request.Signer}
		issued[key] = issued[key] || request.Issued
		if !issued[key] && !request.Refused {
			pending = append(pending, request.CSR)
		}
	}
	return pending
}
