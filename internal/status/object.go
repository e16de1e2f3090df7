package status

// This file reads what all Kubernetes objects have, and works out the kind of a copy that does not state it.

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// conditionKinds maps each type of condition that only one kind of object has to that kind.
var conditionKinds = map[string]string{
	"MemoryPressure": "Node", "DiskPressure": "Node", "PIDPressure": "Node", "NetworkUnavailable": "Node",

	"Launched": "NodeClaim", "Registered": "NodeClaim", "Initialized": "NodeClaim",

	"AMIsReady": "EC2NodeClass", "SubnetsReady": "EC2NodeClass", "SecurityGroupsReady": "EC2NodeClass",
	"InstanceProfileReady": "EC2NodeClass", "CapacityReservationsReady": "EC2NodeClass",

	"NodeClassReady": "NodePool", "NodeRegistrationHealthy": "NodePool",
}

// conditionsOf returns the conditions of an object. The tree may also be only a list of conditions.
func conditionsOf(t *tree) []*tree {
	list := cmp.Or(t.at("status", "conditions"), t.at("conditions"))
	if list == nil {
		list = t
	}
	return slices.DeleteFunc(list.items(), func(condition *tree) bool {
		hasStatus := slices.Contains([]string{"True", "False", "Unknown"}, condition.text("status"))
		return condition.text("type") == "" || !hasStatus
	})
}

// kindOfConditions returns the kind of object that has such conditions, or "" if they do not show it.
func kindOfConditions(conditions []metav1.Condition) string {
	kind := ""
	for _, condition := range conditions {
		switch {
		case condition.Type == "PodScheduled" || condition.Type == "ContainersReady":
			return "Pod"
		case strings.HasPrefix(condition.Reason, "Kubelet") || condition.Reason == "NodeStatusUnknown":
			kind = "Node"
		default:
			kind = cmp.Or(kind, conditionKinds[condition.Type])
		}
	}
	// A NodePool has this condition too, but it is seldom shown without one that only a pool has.
	isValidation := func(condition metav1.Condition) bool { return condition.Type == "ValidationSucceeded" }
	if slices.ContainsFunc(conditions, isValidation) {
		return cmp.Or(kind, "EC2NodeClass")
	}
	return kind
}

// object is a Kubernetes object in any format, with the parts that all kinds have.
type object struct {
	*tree
	meta       metav1.ObjectMeta
	conditions []metav1.Condition
	// heartbeat is when a condition was last confirmed.
	heartbeat time.Time
	// conditionLines holds the line of each type of condition.
	conditionLines map[string]int
	events         []event
}

// newObject reads the metadata and the conditions that are fields of the tree.
func newObject(t *tree) object {
	obj := object{tree: t, meta: decodeAs[metav1.ObjectMeta](t.at("metadata")), conditionLines: map[string]int{}}
	// kubectl describe prints these at the top, and not under "metadata".
	described := decodeAs[metav1.ObjectMeta](t)
	obj.meta.Name = cmp.Or(obj.meta.Name, described.Name)
	obj.meta.CreationTimestamp = cmp.Or(obj.meta.CreationTimestamp, described.CreationTimestamp)
	if obj.meta.Labels == nil {
		obj.meta.Labels = described.Labels
	}
	for _, condition := range conditionsOf(t) {
		obj.conditions = append(obj.conditions, decodeAs[metav1.Condition](condition))
		obj.noteHeartbeat(timeOf(condition.text("lastheartbeattime")))
		obj.conditionLines[condition.text("type")] = condition.lineOf("message", "reason", "type")
	}
	return obj
}

var (
	// conditionRow matches a row of the table of conditions in kubectl describe: "  Ready  False  ...".
	conditionRow = regexp.MustCompile(`^\s*([A-Z]\w+)\s+(True|False|Unknown)(?:\s+(.*))?$`)
	// rowTime matches a time in such a row: "Tue, 03 Jun 2025 11:46:09 +0000".
	rowTime = regexp.MustCompile(`[A-Z][a-z]{2}, \d\d [A-Z][a-z]{2} \d{4} \d\d:\d\d:\d\d [+-]\d{4}`)
)

// addConditionRows gives the object the conditions and the events that kubectl describe prints as tables.
// They are looked for in the whole text, so the text must hold only this object.
func (r *textReader) addConditionRows(obj *object) {
	obj.events = r.eventRows()
	for i, line := range r.lines {
		row := conditionRow.FindStringSubmatch(line)
		if row == nil {
			continue
		}
		condition := metav1.Condition{Type: row[1], Status: metav1.ConditionStatus(row[2])}
		// The other columns are the last heartbeat, the last transition, the reason and the message.
		columns := row[3]
		if times := rowTime.FindAllString(columns, 2); len(times) == 2 {
			obj.noteHeartbeat(timeOf(times[0]))
			condition.LastTransitionTime.Time = timeOf(times[1])
		}
		reason, message, _ := strings.Cut(strings.TrimSpace(rowTime.ReplaceAllString(columns, "")), " ")
		condition.Reason = reason
		condition.Message = strings.TrimSpace(message)
		obj.conditions = append(obj.conditions, condition)
		obj.conditionLines[condition.Type] = r.LinesAbove + i + 1
	}
}

func (o *object) noteHeartbeat(at time.Time) {
	if at.After(o.heartbeat) {
		o.heartbeat = at
	}
}

// kind returns the object's kind. A copy without that field is recognised by its other fields. The aws-auth
// ConfigMap counts as a kind of its own.
func (o object) kind() string {
	switch kind := o.text("kind"); {
	case o.has("maproles") || o.at("data", "maproles") != nil || o.at(itemKey, "rolearn") != nil:
		return "aws-auth"
	case kind == "ConfigMap" && o.meta.Name == "aws-auth":
		return "aws-auth"
	case kind != "":
		return kind
	// The rest are fields of kubectl describe, which prints no kind for these.
	case o.has("node") && o.has("namespace"):
		return "Pod"
	case o.has("roles") && o.has("labels"), o.has("taints") && o.has("unschedulable"):
		return "Node"
	case o.has("requestinguser"):
		return "CertificateSigningRequest"
	}
	return kindOfConditions(o.conditions)
}
