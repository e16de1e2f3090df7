package status

// This file reads Nodes, pods and certificate signing requests, and passes other objects to their readers. Each object
// is a [tree] of fields with keys in lower case, from YAML, JSON or kubectl describe.

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

const poolLabel = "karpenter.sh/nodepool"

// readKubernetes reads an object of Kubernetes, and reports whether it is one that matters. root is the whole
// document.
func (r *textReader) readKubernetes(t, root *tree) bool {
	obj := newObject(t)
	if isOnlyObject := t == root && !t.has("items"); isOnlyObject {
		r.addConditionRows(&obj)
	}
	switch obj.kind() {
	case "Node":
		r.readNode(obj)
	case "Pod":
		return r.readPod(obj)
	case "NodeClaim":
		r.readClaim(obj)
	case "NodePool":
		r.readPool(obj)
	case "EC2NodeClass", "NodeClass":
		r.readClass(obj)
	case "CertificateSigningRequest":
		r.readCSR(obj)
	case "Event":
		r.readEvents([]event{eventOf(t)}, "")
	case "aws-auth":
		r.readAWSAuth(t)
	default:
		return false
	}
	return true
}

// conditionAge returns how long a condition is known to have held: from since to until, or the age of an event about
// the node's readiness if that is longer. A zero time is unknown.
func conditionAge(since, until time.Time, events []event) evidence.Fact[time.Duration] {
	var seen evidence.Fact[time.Duration]
	if !since.IsZero() && !until.IsZero() {
		seen = evidence.Known(max(0, until.Sub(since)))
	}
	for _, ev := range events {
		if ev.reason == "NodeReady" || ev.reason == "NodeNotReady" || ev.reason == "Registered" {
			seen = evidence.Known(max(seen.Value, ev.age))
		}
	}
	return seen
}

// readNode reads a Node, with its conditions, taints and events.
func (r *textReader) readNode(obj object) {
	decoded := decodeAs[corev1.Node](obj.tree)
	decoded.ObjectMeta = obj.meta
	decoded.Status.Conditions = lists.Convert(obj.conditions, func(condition metav1.Condition) corev1.NodeCondition {
		return corev1.NodeCondition{
			Type:               corev1.NodeConditionType(condition.Type),
			Status:             corev1.ConditionStatus(condition.Status),
			Reason:             condition.Reason,
			Message:            condition.Message,
			LastTransitionTime: condition.LastTransitionTime,
		}
	})
	// kubectl describe prints "System Info", "Taints" and "Lease" at the top, where decodeAs does not look.
	if info := obj.at("systeminfo"); info != nil {
		decoded.Status.NodeInfo = decodeAs[corev1.NodeSystemInfo](info)
	}
	node := decode.Node(&decoded)
	node.Taints = append(node.Taints, strings.Fields(strings.TrimPrefix(obj.text("taints"), "<none>"))...)
	obj.noteHeartbeat(timeOf(obj.text("lease", "renewtime")))
	if line, isShown := obj.conditionLines["Ready"]; isShown {
		node.Ready.From = r.place(line)
		node.Ready.Lasted = conditionAge(node.Ready.Since, obj.heartbeat, obj.events)
	} else {
		node.Ready.Status = "" // The copy does not show it, which differs from Kubernetes' status Unknown.
	}
	for i, condition := range node.Pressures {
		node.Pressures[i].From = r.place(obj.conditionLines[condition.Type])
	}
	if taints := cmp.Or(obj.at("taints"), obj.at("spec", "taints")); taints != nil {
		node.TaintsFrom = r.place(taints.line)
	}
	instance := evidence.Instance{
		ID:   awsname.PostedInstanceID.FindString(obj.find("providerid").text()),
		Logs: r.logOf(obj.events),
	}
	r.addNode(cmp.Or(node.Nodegroup, obj.meta.Labels[poolLabel]), instance, node)
}

// addNode records one mention of a Node and its instance. group is the name of its node group or pool, or "".
func (r *textReader) addNode(group string, instance evidence.Instance, node *evidence.Node) {
	instance.Node = evidence.Known(node)
	r.sightings = append(r.sightings, evidence.Sighting{Group: group, Instance: instance, Masked: isMasked(node.Name)})
}

// daemonSetOf returns the network DaemonSet that a pod belongs to, from the pod's name. It returns "" for any
// other pod.
func daemonSetOf(pod string) string {
	if at := strings.LastIndexByte(pod, '-'); at > 0 && networkPod.MatchString(pod[:at]) {
		return pod[:at]
	}
	return ""
}

// networkPod matches the DaemonSets that a node needs for its network, such as "aws-node". It leaves out the
// Deployments of network plugins, because no node waits for those.
var networkPod = regexp.MustCompile(
	`^(?:aws-node|kube-proxy|cilium|calico-node|kube-flannel-ds|weave-net|antrea-agent)$`)

// readPod reads a pod of a network DaemonSet. It reports false for any other pod, whose events are then read as a
// log.
func (r *textReader) readPod(obj object) bool {
	daemonSet := daemonSetOf(obj.meta.Name)
	if daemonSet == "" {
		return false
	}
	decoded := decodeAs[corev1.Pod](obj.tree)
	decoded.ObjectMeta = obj.meta
	decoded.Status.Conditions = lists.Convert(obj.conditions, func(condition metav1.Condition) corev1.PodCondition {
		return corev1.PodCondition{
			Type:   corev1.PodConditionType(condition.Type),
			Status: corev1.ConditionStatus(condition.Status),
		}
	})
	line := cmp.Or(obj.find("waiting"), obj.tree).line
	// kubectl describe prints the state of each container under the container's name.
	for _, containers := range []*tree{obj.at("initcontainers"), obj.at("containers")} {
		for _, container := range cmp.Or(containers, &tree{}).children {
			status := decodeAs[corev1.ContainerStatus](container)
			if container.text("state") == "Waiting" {
				status.State.Waiting = &corev1.ContainerStateWaiting{Reason: container.text("reason")}
				line = container.lineOf("reason")
			}
			decoded.Status.ContainerStatuses = append(decoded.Status.ContainerStatuses, status)
		}
	}
	pod := decode.Pod(&decoded, daemonSet)
	pod.From = r.place(line)
	for _, ev := range obj.events {
		if ev.severity == "Warning" && !decode.IsBareErrorEvent(ev.message) {
			pod.Warning = ev.message
		}
	}
	// kubectl describe prints the name and the address: "Node: ip-10-0-1-5.ec2.internal/10.0.1.5".
	node, _, _ := strings.Cut(cmp.Or(decoded.Spec.NodeName, obj.text("node")), "/")
	r.addPod(node, pod, r.logOf(obj.events))
	return true
}

// addPod adds a pod that is not ready to its node. A ready pod is dropped, because it does not prove that the node
// is Ready.
func (r *textReader) addPod(nodeName string, pod evidence.Pod, events []evidence.Log) {
	if pod.Ready {
		return
	}
	node := &evidence.Node{Name: nodeName, Pods: evidence.Known([]evidence.Pod{pod})}
	r.addNode("", evidence.Instance{Logs: events}, node)
}

type csr = certificatesv1.CertificateSigningRequest

func (r *textReader) readCSR(obj object) {
	decoded := decodeAs[csr](obj.tree)
	decoded.ObjectMeta = obj.meta
	// This is the output of kubectl describe, whose status is a word such as "Pending".
	if obj.has("requestinguser") {
		decoded.Spec.Username = obj.text("requestinguser")
		decoded.Spec.SignerName = obj.text("signer")
		r.addRequest(decoded, obj.text("status"), evidence.Fact[time.Duration]{}, obj.line)
		return
	}
	// A copy that ends before its status does not show that the request is pending.
	if obj.has("status") && !obj.at("status").has("certificate") {
		r.addRequest(decoded, "Pending", evidence.Fact[time.Duration]{}, obj.line)
	}
}

// addRequest adds a certificate signing request, if it is kubelet's and is still waiting for its certificate.
func (r *textReader) addRequest(decoded csr, state string, age evidence.Fact[time.Duration], line int) {
	isKubelets := strings.Contains(decoded.Spec.SignerName, "kubelet") ||
		strings.HasPrefix(decoded.Spec.Username, "system:node:")
	// The state of a request that has its certificate is "Approved,Issued".
	isWaiting := state == "Pending" || state == "Approved"
	if !isKubelets || !isWaiting {
		return
	}
	for _, request := range decode.PendingCSRs([]decode.Request{decode.CSR(decoded)}) {
		request.Waited = age
		request.From = r.place(line)
		r.requests = append(r.requests, request)
	}
}
