package status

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
	"eksjoin-doctor/internal/logs"
)

// event is a row of kubectl describe or kubectl get events, or an Event.
type event struct {
	severity, reason, from, object, message string
	age                                     time.Duration
	// row is as the model of a log reads it.
	row evidence.Line
}

const ageColumn = `(\d\w*|<unknown>|<invalid>)(?: \(x\d+ over \w+\))?`

var (
	describedRow = regexp.MustCompile(`^(Warning|Normal)\s+(\w+)\s+` + ageColumn + `\s+([a-z][\w./-]*)(?:, \S+)?\s+(.*)`)
	listedRow    = regexp.MustCompile(`^(?:[a-z][\w-]*\s+)?` + ageColumn + `\s+(Warning|Normal)\s+(\w+)\s+(\w+/\S+)\s+(.*)`)
	transition   = regexp.MustCompile(
		`Status condition transitioned, Type: (\w+), Status: \w+ -> (\w+), Reason: (\w+)(?:, Message: (.*))?`)
)

func eventIn(line string, number int) (e event, found bool) {
	text := strings.TrimSpace(line)
	if !strings.Contains(text, "Warning") && !strings.Contains(text, "Normal") {
		return e, false
	}
	if row := describedRow.FindStringSubmatch(text); row != nil {
		e = event{severity: row[1], reason: row[2], age: logs.ParseAge(row[3]), from: row[4], message: row[5]}
	} else if row := listedRow.FindStringSubmatch(text); row != nil {
		e = event{age: logs.ParseAge(row[1]), severity: row[2], reason: row[3], object: row[4], message: row[5]}
	}
	e.row = evidence.Line{Number: number, Text: line}
	// The list does not say who reports an event, and only aws-node gives this reason.
	if e.from == "" && e.reason == "MissingIAMPermissions" {
		e.row.Text = fmt.Sprintf("Warning  %s  %s  aws-node  %s", e.reason, e.age, e.message)
	}
	return e, e.reason != ""
}

func (r *reading) eventRows() []event {
	var events []event
	for i, line := range r.lines {
		if e, found := eventIn(line, r.LinesAbove+i+1); found {
			events = append(events, e)
		}
	}
	return events
}

func eventOf(t *tree) event {
	in := as[corev1.Event](t)
	e := event{
		severity: in.Type, reason: in.Reason, message: strings.Join(strings.Fields(in.Message), " "),
		from: cmp.Or(in.Source.Component, "kubectl"), object: in.InvolvedObject.Kind + "/" + in.InvolvedObject.Name,
	}
	age := "<unknown>"
	if in.Count > 1 && !in.FirstTimestamp.IsZero() {
		age += fmt.Sprintf(" (x%d over %s)", in.Count, decode.Event(in).At.Sub(in.FirstTimestamp.Time))
	}
	text := strings.Join([]string{e.severity, e.reason, age, e.from, e.message}, "  ")
	e.row = evidence.Line{Number: t.lineOf("message"), Text: text}
	return e
}

// karpenterKinds holds the kinds by how a list of events spells them.
var karpenterKinds = map[string]string{
	"nodeclaim": "NodeClaim", "nodepool": "NodePool", "ec2nodeclass": "EC2NodeClass", "nodeclass": "NodeClass",
}

// karpenterObject is as "NodeClaim/name", or empty for an event about something else.
func (e event) karpenterObject() string {
	kind, name, _ := strings.Cut(e.object, "/")
	if kind = karpenterKinds[strings.ToLower(kind)]; kind != "" {
		return kind + "/" + name
	}
	return ""
}

func (e event) isKarpenters() bool {
	return e.from == "karpenter" || e.karpenterObject() != ""
}

// logOf hands the events of nodes and pods to the model of a log, which has the signatures for them.
func (r *reading) logOf(events []event) []evidence.Log {
	log := evidence.Log{Source: r.Source, Total: r.LinesAbove + len(r.lines)}
	for _, e := range events {
		if !e.isKarpenters() {
			log.Lines = append(log.Lines, e.row)
		}
	}
	if len(log.Lines) == 0 {
		return nil
	}
	return []evidence.Log{log}
}

// readEvents takes the last word of Karpenter's on each condition. owner is their object, if the text names it.
func (r *reading) readEvents(events []event, owner string) {
	for _, log := range r.logOf(events) {
		if last := len(r.Events) - 1; last >= 0 && r.Events[last].Source == log.Source {
			r.Events[last].Lines = append(r.Events[last].Lines, log.Lines...)
			r.Events[last].Total = log.Total
		} else {
			r.Events = append(r.Events, log)
		}
	}
	events = slices.Clone(events)
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(b.age, a.age) })
	owner = cmp.Or(owner, ownerOf(events))
	var objects []string
	latest := map[string][]evidence.Condition{}
	for _, e := range events {
		object := cmp.Or(e.karpenterObject(), owner)
		from := r.place(e.row.Number)
		if e.reason == "InsufficientCapacityError" {
			r.capacityErrors = append(r.capacityErrors, evidence.Event{Object: object, Message: e.message, From: from})
		}
		said := transition.FindStringSubmatch(e.message)
		if said == nil || e.object != "" && e.karpenterObject() == "" {
			continue
		}
		if said[1] == "Launched" && said[2] == "True" {
			r.capacityErrors = nil // a later launch has made up for them
		}
		if latest[object] == nil {
			objects = append(objects, object)
		}
		others := slices.DeleteFunc(latest[object], func(c evidence.Condition) bool { return c.Type == said[1] })
		latest[object] = append(others, evidence.Condition{
			Object: object, Type: said[1], Status: said[2], Reason: said[3], Message: said[4],
			Lasted: evidence.Known(e.age), From: from,
		})
	}
	for _, object := range objects {
		if name, isClaim := strings.CutPrefix(object, "NodeClaim/"); isClaim {
			r.addClaim(claimed{name: name, steps: latest[object]})
		} else if strings.Contains(object, "/") {
			r.conditions = append(r.conditions, latest[object]...)
		}
	}
}

// ownerOf tells from the conditions that events name whose they are.
func ownerOf(events []event) string {
	var named []metav1.Condition
	for _, e := range events {
		if said := transition.FindStringSubmatch(e.message); said != nil {
			named = append(named, metav1.Condition{Type: said[1], Reason: said[3]})
		}
	}
	switch kind := kindOfConditions(named); {
	case kind == "Node":
		return "" // Karpenter tells of a Node's conditions too
	case kind != "":
		return kind + "/" + unnamed
	}
	return "NodeClaim/" + unnamed
}

var networkPodName = regexp.MustCompile(`\b(?:aws-node|kube-proxy)-[a-z0-9]{5}\b`)

// readCrashLoop takes the events that kubectl describe ends in, if they show a network pod that keeps failing.
func (r *reading) readCrashLoop(events []event) bool {
	var pod evidence.Pod
	var node string
	for _, e := range events {
		switch {
		case e.object != "":
			return false // a list tells of many pods
		case e.reason == "Scheduled":
			pod.Name = networkPodName.FindString(e.message)
			node = nodeAmong(strings.Fields(e.message))
		case e.reason == "BackOff" && strings.HasPrefix(e.message, "Back-off restarting"):
			pod.Name = cmp.Or(pod.Name, networkPodName.FindString(e.message))
			pod.Reason = "CrashLoopBackOff"
			pod.Message = e.message
			pod.From = r.place(e.row.Number)
		}
	}
	if pod.Name == "" || pod.Reason == "" {
		return false
	}
	pod.DaemonSet = daemonSetOf(pod.Name)
	r.addPod(node, pod, r.logOf(events))
	return true
}
