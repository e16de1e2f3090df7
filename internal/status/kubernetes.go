package status

import (
	"cmp"
	"regexp"
	"slices"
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

// conditionKinds tells whose a fragment is, by the types that only one kind has.
var conditionKinds = map[string]string{
	"MemoryPressure": "Node", "DiskPressure": "Node", "PIDPressure": "Node", "NetworkUnavailable": "Node",
	"Launched": "NodeClaim", "Registered": "NodeClaim", "Initialized": "NodeClaim",
	"AMIsReady": "EC2NodeClass", "SubnetsReady": "EC2NodeClass", "SecurityGroupsReady": "EC2NodeClass",
	"InstanceProfileReady": "EC2NodeClass", "CapacityReservationsReady": "EC2NodeClass",
	"NodeClassReady": "NodePool", "NodeRegistrationHealthy": "NodePool",
}

// conditionsOf returns an object's conditions, or those of a fragment that is nothing else.
func conditionsOf(t *tree) []*tree {
	list := cmp.Or(t.at("status", "conditions"), t.at("conditions"))
	if list == nil {
		list = t
	}
	return slices.DeleteFunc(list.items(), func(c *tree) bool {
		return c.text("type") == "" || !slices.Contains([]string{"True", "False", "Unknown"}, c.text("status"))
	})
}

func kindOfConditions(conditions []metav1.Condition) string {
	kind := ""
	for _, c := range conditions {
		switch {
		case c.Type == "PodScheduled" || c.Type == "ContainersReady":
			return "Pod"
		case strings.HasPrefix(c.Reason, "Kubelet") || c.Reason == "NodeStatusUnknown":
			kind = "Node"
		default:
			kind = cmp.Or(kind, conditionKinds[c.Type])
		}
	}
	// Pools have this one too, and seldom without one of their own.
	if slices.ContainsFunc(conditions, func(c metav1.Condition) bool { return c.Type == "ValidationSucceeded" }) {
		return cmp.Or(kind, "EC2NodeClass")
	}
	return kind
}

// object is a Kubernetes object in any form, with what all kinds have.
type object struct {
	*tree
	meta       metav1.ObjectMeta
	conditions []metav1.Condition
	// heartbeat is when a condition was last confirmed.
	heartbeat time.Time
	// lines holds the line of each type of condition.
	lines  map[string]int
	events []event
}

func (r *reading) object(t *tree, isRoot bool) object {
	o := object{tree: t, meta: as[metav1.ObjectMeta](t.at("metadata")), lines: map[string]int{}}
	// kubectl describe puts these at the top.
	described := as[metav1.ObjectMeta](t)
	o.meta.Name = cmp.Or(o.meta.Name, described.Name)
	o.meta.CreationTimestamp = cmp.Or(o.meta.CreationTimestamp, described.CreationTimestamp)
	if o.meta.Labels == nil {
		o.meta.Labels = described.Labels
	}
	for _, c := range conditionsOf(t) {
		o.conditions = append(o.conditions, as[metav1.Condition](c))
		o.heardAt(timeOf(c.text("lastheartbeattime")))
		o.lines[c.text("type")] = c.lineOf("message", "reason", "type")
	}
	if isRoot {
		r.addConditionRows(&o)
		o.events = r.eventRows()
	}
	return o
}

var (
	conditionRow = regexp.MustCompile(`^\s*([A-Z]\w+)\s+(True|False|Unknown)(?:\s+(.*))?$`)
	rowTime      = regexp.MustCompile(`[A-Z][a-z]{2}, \d\d [A-Z][a-z]{2} \d{4} \d\d:\d\d:\d\d [+-]\d{4}`)
)

// addConditionRows reads the table that kubectl describe prints for a Node or a pod.
func (r *reading) addConditionRows(o *object) {
	for i, line := range r.lines {
		row := conditionRow.FindStringSubmatch(line)
		if row == nil {
			continue
		}
		c := metav1.Condition{Type: row[1], Status: metav1.ConditionStatus(row[2])}
		if times := rowTime.FindAllString(row[3], 2); len(times) == 2 {
			o.heardAt(timeOf(times[0]))
			c.LastTransitionTime.Time = timeOf(times[1])
		}
		c.Reason, c.Message, _ = strings.Cut(strings.TrimSpace(rowTime.ReplaceAllString(row[3], "")), " ")
		c.Message = strings.TrimSpace(c.Message)
		o.conditions = append(o.conditions, c)
		o.lines[c.Type] = r.LinesAbove + i + 1
	}
}

func (o *object) heardAt(at time.Time) {
	if at.After(o.heartbeat) {
		o.heartbeat = at
	}
}

func (o object) kind() string {
	switch kind := o.text("kind"); {
	case o.has("maproles") || o.at("data", "maproles") != nil || o.at(item, "rolearn") != nil:
		return "aws-auth"
	case kind == "ConfigMap" && o.meta.Name == "aws-auth":
		return "aws-auth"
	case kind != "":
		return kind
	case o.has("node") && o.has("namespace"):
		return "Pod"
	case o.has("roles") && o.has("labels"), o.has("taints") && o.has("unschedulable"):
		return "Node"
	case o.has("requestinguser"):
		return "CertificateSigningRequest"
	}
	return kindOfConditions(o.conditions)
}

func (r *reading) readKubernetes(t, root *tree) bool {
	switch o := r.object(t, t == root && !t.has("items")); o.kind() {
	case "Node":
		r.readNode(o)
	case "Pod":
		return r.readPod(o)
	case "NodeClaim":
		r.readClaim(o)
	case "NodePool":
		r.readPool(o)
	case "EC2NodeClass", "NodeClass":
		r.readClass(o)
	case "CertificateSigningRequest":
		r.readCSR(o)
	case "Event":
		r.readEvents([]event{eventOf(t)}, "")
	case "aws-auth":
		r.readAWSAuth(t)
	default:
		return false
	}
	return true
}

// lasted is how long a condition is seen to have stood by a later time. Events' ages stretch it.
func lasted(since, until time.Time, events []event) evidence.Fact[time.Duration] {
	var seen evidence.Fact[time.Duration]
	if !since.IsZero() && !until.IsZero() {
		seen = evidence.Known(max(0, until.Sub(since)))
	}
	for _, e := range events {
		if e.reason == "NodeReady" || e.reason == "NodeNotReady" || e.reason == "Registered" {
			seen = evidence.Known(max(seen.Value, e.age))
		}
	}
	return seen
}

func (r *reading) readNode(o object) {
	in := as[corev1.Node](o.tree)
	in.ObjectMeta = o.meta
	in.Status.Conditions = lists.Convert(o.conditions, func(c metav1.Condition) corev1.NodeCondition {
		return corev1.NodeCondition{
			Type: corev1.NodeConditionType(c.Type), Status: corev1.ConditionStatus(c.Status),
			Reason: c.Reason, Message: c.Message, LastTransitionTime: c.LastTransitionTime,
		}
	})
	if info := o.at("systeminfo"); info != nil {
		in.Status.NodeInfo = as[corev1.NodeSystemInfo](info)
	}
	node := decode.Node(&in)
	node.Taints = append(node.Taints, strings.Fields(strings.TrimPrefix(o.text("taints"), "<none>"))...)
	o.heardAt(timeOf(o.text("lease", "renewtime")))
	if line, isShown := o.lines["Ready"]; isShown {
		node.Ready.From = r.place(line)
		node.Ready.Lasted = lasted(node.Ready.Since, o.heartbeat, o.events)
	} else {
		node.Ready.Status = ""
	}
	for i, c := range node.Pressures {
		node.Pressures[i].From = r.place(o.lines[c.Type])
	}
	if taints := cmp.Or(o.at("taints"), o.at("spec", "taints")); taints != nil {
		node.TaintsFrom = r.place(taints.line)
	}
	instance := evidence.Instance{ID: awsname.PostedInstanceID.FindString(o.find("providerid").text()), Logs: r.logOf(o.events)}
	r.addNode(cmp.Or(node.Nodegroup, o.meta.Labels[poolLabel]), instance, node)
}

func (r *reading) addNode(group string, instance evidence.Instance, node *evidence.Node) {
	instance.Node = evidence.Known(node)
	r.sightings = append(r.sightings, evidence.Sighting{Group: group, Instance: instance, Masked: isMasked(node.Name)})
}

// daemonSetOf is the network DaemonSet that a pod is named after, or none.
func daemonSetOf(pod string) string {
	if at := strings.LastIndexByte(pod, '-'); at > 0 && networkPod.MatchString(pod[:at]) {
		return pod[:at]
	}
	return ""
}

// networkPod leaves out a plugin's Deployments, whose pods no node waits for.
var networkPod = regexp.MustCompile(`^(?:aws-node|kube-proxy|cilium|calico-node|kube-flannel-ds|weave-net|antrea-agent)$`)

// readPod leaves other pods to be read as logs, for their events.
func (r *reading) readPod(o object) bool {
	daemonSet := daemonSetOf(o.meta.Name)
	if daemonSet == "" {
		return false
	}
	in := as[corev1.Pod](o.tree)
	in.ObjectMeta = o.meta
	in.Status.Conditions = lists.Convert(o.conditions, func(c metav1.Condition) corev1.PodCondition {
		return corev1.PodCondition{Type: corev1.PodConditionType(c.Type), Status: corev1.ConditionStatus(c.Status)}
	})
	line := cmp.Or(o.find("waiting"), o.tree).line
	for _, containers := range []*tree{o.at("initcontainers"), o.at("containers")} {
		for _, container := range cmp.Or(containers, &tree{}).kids {
			status := as[corev1.ContainerStatus](container)
			if container.text("state") == "Waiting" {
				status.State.Waiting = &corev1.ContainerStateWaiting{Reason: container.text("reason")}
				line = container.lineOf("reason")
			}
			in.Status.ContainerStatuses = append(in.Status.ContainerStatuses, status)
		}
	}
	pod := decode.Pod(&in, daemonSet)
	pod.From = r.place(line)
	for _, e := range o.events {
		if e.severity == "Warning" && !decode.IsTerse(e.message) {
			pod.Warning = e.message
		}
	}
	node, _, _ := strings.Cut(cmp.Or(in.Spec.NodeName, o.text("node")), "/")
	r.addPod(node, pod, r.logOf(o.events))
	return true
}

// addPod keeps a pod that is not ready. One that is does not show that its node is.
func (r *reading) addPod(nodeName string, pod evidence.Pod, events []evidence.Log) {
	if pod.Ready {
		return
	}
	node := &evidence.Node{Name: nodeName, Pods: evidence.Known([]evidence.Pod{pod})}
	r.addNode("", evidence.Instance{Logs: events}, node)
}

type csr = certificatesv1.CertificateSigningRequest

func (r *reading) readCSR(o object) {
	in := as[csr](o.tree)
	in.ObjectMeta = o.meta
	if o.has("requestinguser") {
		in.Spec.Username = o.text("requestinguser")
		in.Spec.SignerName = o.text("signer")
		r.addRequest(in, o.text("status"), evidence.Fact[time.Duration]{}, o.line)
		return
	}
	// A copy that ends before its status does not show that the request is pending.
	if o.has("status") && !o.at("status").has("certificate") {
		r.addRequest(in, "Pending", evidence.Fact[time.Duration]{}, o.line)
	}
}

func (r *reading) addRequest(in csr, state string, age evidence.Fact[time.Duration], line int) {
	isKubelets := strings.Contains(in.Spec.SignerName, "kubelet") || strings.HasPrefix(in.Spec.Username, "system:node:")
	if !isKubelets || state != "Pending" && state != "Approved" {
		return
	}
	for _, request := range decode.PendingCSRs([]decode.Request{decode.CSR(in)}) {
		request.Waited, request.From = age, r.place(line)
		r.requests = append(r.requests, request)
	}
}
