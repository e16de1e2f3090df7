package status

// This file reads Kubernetes events. Those of nodes and pods are passed on as lines of a log, because the rules for
// logs know their messages. Karpenter's events say how its conditions changed, and become those conditions.

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lex"
	"eksjoin-doctor/internal/logs"
)

// event is a Kubernetes event, from a row of kubectl describe or kubectl get events, or from an Event object.
type event struct {
	// severity is Warning or Normal.
	severity string
	reason   string
	// reporter is the program that reports it, such as kubelet. kubectl get events does not show it.
	reporter string
	// object is what it is about, such as "pod/web". kubectl describe does not show it.
	object  string
	message string
	age     time.Duration
	// row is the event as a line that package logs can read.
	row evidence.Line
}

// ageColumn matches the age of an event, such as "2m" or "2m (x3 over 9m)".
const ageColumn = `(\d\w*|<unknown>|<invalid>)(?: \(x\d+ over \w+\))?`

var (
	// describedRow matches an event of kubectl describe: "Warning  Rebooted  2m  kubelet  Node has been rebooted".
	describedRow = regexp.MustCompile(`^(Warning|Normal)\s+(\w+)\s+` + ageColumn +
		`\s+([a-z][\w./-]*)(?:, \S+)?\s+(.*)`)
	// listedRow matches a row of kubectl get events: "default  2m  Warning  BackOff  pod/web  Back-off restarting".
	listedRow = regexp.MustCompile(`^(?:[a-z][\w-]*\s+)?` + ageColumn +
		`\s+(Warning|Normal)\s+(\w+)\s+(\w+/\S+)\s+(.*)`)
	// transition matches Karpenter's event about a condition, and captures the new type, status, reason and message:
	// "Status condition transitioned, Type: Launched, Status: Unknown -> True, Reason: Launched".
	transition = regexp.MustCompile(
		`Status condition transitioned, Type: (\w+), Status: \w+ -> (\w+), Reason: (\w+)(?:, Message: (.*))?`)
)

// eventIn reads the event in one line of kubectl's output. number is the line's number in the file.
func eventIn(line string, number int) (parsed event, found bool) {
	text := strings.TrimSpace(line)
	if !lex.Contains(text, "Warning", "Normal") {
		return event{}, false
	}
	if row := describedRow.FindStringSubmatch(text); row != nil {
		parsed = event{severity: row[1], reason: row[2], age: logs.ParseAge(row[3]), reporter: row[4], message: row[5]}
	} else if row := listedRow.FindStringSubmatch(text); row != nil {
		parsed = event{age: logs.ParseAge(row[1]), severity: row[2], reason: row[3], object: row[4], message: row[5]}
	}
	parsed.row = evidence.Line{Number: number, Text: line}
	if parsed.isListedPluginError() {
		// Rewrite the row as kubectl describe prints it, so that it shows its reporter.
		parsed.row.Text = fmt.Sprintf("Warning  %s  %s  aws-node  %s", parsed.reason, parsed.age, parsed.message)
	}
	return parsed, parsed.reason != ""
}

// isListedPluginError reports whether a row of kubectl get events comes from aws-node. The row does not show who
// reports it, but only aws-node gives this reason.
func (e event) isListedPluginError() bool {
	return e.reporter == "" && e.reason == "MissingIAMPermissions"
}

// newCondition returns the condition that one of Karpenter's events announces, without its object or place.
func (e event) newCondition() (evidence.Condition, bool) {
	match := transition.FindStringSubmatch(e.message)
	if match == nil {
		return evidence.Condition{}, false
	}
	return evidence.Condition{
		Type:    match[1],
		Status:  match[2],
		Reason:  match[3],
		Message: match[4],
		Lasted:  evidence.Known(e.age),
	}, true
}

func (r *textReader) eventRows() []event {
	var events []event
	for i, line := range r.lines {
		if ev, found := eventIn(line, r.LinesAbove+i+1); found {
			events = append(events, ev)
		}
	}
	return events
}

// eventOf reads an Event object, and makes a row for it as kubectl describe would print it.
func eventOf(t *tree) event {
	decoded := decodeAs[corev1.Event](t)
	parsed := event{
		severity: decoded.Type,
		reason:   decoded.Reason,
		reporter: cmp.Or(decoded.Source.Component, "kubectl"),
		object:   decoded.InvolvedObject.Kind + "/" + decoded.InvolvedObject.Name,
		message:  strings.Join(strings.Fields(decoded.Message), " "),
	}
	age := "<unknown>"
	if decoded.Count > 1 && !decoded.FirstTimestamp.IsZero() {
		age += fmt.Sprintf(" (x%d over %s)", decoded.Count, decode.Event(decoded).At.Sub(decoded.FirstTimestamp.Time))
	}
	text := strings.Join([]string{parsed.severity, parsed.reason, age, parsed.reporter, parsed.message}, "  ")
	parsed.row = evidence.Line{Number: t.lineOf("message"), Text: text}
	return parsed
}

// karpenterKinds maps Karpenter's kinds from the lower case of a list of events to their real spelling.
var karpenterKinds = map[string]string{
	"nodeclaim": "NodeClaim", "nodepool": "NodePool", "ec2nodeclass": "EC2NodeClass", "nodeclass": "NodeClass",
}

// karpenterObject returns the object that the event is about, such as "NodeClaim/a". It is "" if that is not one
// of Karpenter's.
func (e event) karpenterObject() string {
	kind, name, _ := strings.Cut(e.object, "/")
	if kind := karpenterKinds[strings.ToLower(kind)]; kind != "" {
		return kind + "/" + name
	}
	return ""
}

func (e event) isKarpenters() bool {
	return e.reporter == "karpenter" || e.karpenterObject() != ""
}

// logOf returns the events of nodes and pods as one log, or nil if there are none. The rules for logs then apply
// to them.
func (r *textReader) logOf(events []event) []evidence.Log {
	log := evidence.Log{Source: r.Source, Total: r.LinesAbove + len(r.lines)}
	for _, ev := range events {
		if !ev.isKarpenters() {
			log.Lines = append(log.Lines, ev.row)
		}
	}
	if len(log.Lines) == 0 {
		return nil
	}
	return []evidence.Log{log}
}

// readEvents adds events to the facts. Those of nodes and pods become a log. Karpenter's give the latest state of
// each condition. owner is the object that the events are about, such as "NodeClaim/a", or "" if that is unknown.
func (r *textReader) readEvents(events []event, owner string) {
	r.addEventLog(events)
	events = slices.Clone(events)
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(b.age, a.age) }) // oldest first
	owner = cmp.Or(owner, guessOwner(events))
	var objects []string
	latest := map[string][]evidence.Condition{}
	for _, ev := range events {
		object := cmp.Or(ev.karpenterObject(), owner)
		from := r.place(ev.row.Number)
		if ev.reason == "InsufficientCapacityError" {
			r.capacityErrors = append(r.capacityErrors, evidence.Event{Object: object, Message: ev.message, From: from})
		}
		condition, isTransition := ev.newCondition()
		isAboutOtherObject := ev.object != "" && ev.karpenterObject() == ""
		if !isTransition || isAboutOtherObject {
			continue
		}
		condition.Object = object
		condition.From = from
		if condition.Type == "Launched" && condition.Status == "True" {
			r.capacityErrors = nil // A later launch has succeeded.
		}
		if latest[object] == nil {
			objects = append(objects, object)
		}
		isOutdated := func(earlier evidence.Condition) bool { return earlier.Type == condition.Type }
		latest[object] = append(slices.DeleteFunc(latest[object], isOutdated), condition)
	}
	for _, object := range objects {
		if name, isClaim := strings.CutPrefix(object, "NodeClaim/"); isClaim {
			r.addClaim(nodeClaim{name: name, steps: latest[object]})
		} else if strings.Contains(object, "/") {
			r.conditions = append(r.conditions, latest[object]...)
		}
	}
}

// addEventLog adds the events of nodes and pods to Facts.Events, which has one log for each file.
func (r *textReader) addEventLog(events []event) {
	for _, log := range r.logOf(events) {
		if last := len(r.Events) - 1; last >= 0 && r.Events[last].Source == log.Source {
			r.Events[last].Lines = append(r.Events[last].Lines, log.Lines...)
			r.Events[last].Total = log.Total
		} else {
			r.Events = append(r.Events, log)
		}
	}
}

// guessOwner returns the object that events are about, such as "NodeClaim/unnamed". The kind comes from the types of
// the conditions in them. It returns "" for a Node.
func guessOwner(events []event) string {
	var conditions []metav1.Condition
	for _, ev := range events {
		if condition, isTransition := ev.newCondition(); isTransition {
			conditions = append(conditions, metav1.Condition{Type: condition.Type, Reason: condition.Reason})
		}
	}
	kind := cmp.Or(kindOfConditions(conditions), "NodeClaim")
	if kind == "Node" {
		return "" // Karpenter also reports the conditions of Nodes, which are not its own objects.
	}
	return kind + "/" + unnamed
}

// networkPodName matches the name of a pod such as "aws-node-x7k2p".
var networkPodName = regexp.MustCompile(`\b(?:aws-node|kube-proxy)-[a-z0-9]{5}\b`)

// readCrashLoop reads the events at the end of kubectl describe pod, if they show that a network pod keeps
// failing. It reports whether they do.
func (r *textReader) readCrashLoop(events []event) bool {
	var pod evidence.Pod
	var node string
	for _, ev := range events {
		switch {
		case ev.object != "":
			return false // This is a list of events, which may be about many pods.
		case ev.reason == "Scheduled":
			// "Successfully assigned kube-system/aws-node-x7k2p to ip-10-0-1-5.ec2.internal"
			pod.Name = networkPodName.FindString(ev.message)
			node = nodeAmong(strings.Fields(ev.message))
		case ev.reason == "BackOff" && strings.HasPrefix(ev.message, "Back-off restarting"):
			pod.Name = cmp.Or(pod.Name, networkPodName.FindString(ev.message))
			pod.Reason = "CrashLoopBackOff"
			pod.Message = ev.message
			pod.From = r.place(ev.row.Number)
		}
	}
	if pod.Name == "" || pod.Reason == "" {
		return false
	}
	pod.DaemonSet = daemonSetOf(pod.Name)
	r.addPod(node, pod, r.logOf(events))
	return true
}
