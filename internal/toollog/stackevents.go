package toollog

// This file turns the answer of "aws cloudformation describe-stack-events" into messages of one line each, such as
// "AWS::EKS::Nodegroup CREATE_FAILED Subnets are required".

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// eventField captures a field of a stack event in JSON or YAML, such as: "ResourceStatus": "CREATE_FAILED".
var eventField = regexp.MustCompile(
	`^[\s-]*"?(LogicalResourceId|ResourceType|ResourceStatus|ResourceStatusReason)"?: *(.*)`)

// stackEvent holds the fields of one event, by name.
type stackEvent struct {
	fields map[string]string
	// place is the line of its reason, or else of its first field.
	place evidence.Place
}

// stackEvents reads describe-stack-events as JSON or YAML, which may be cut short, and gives the oldest first.
// It leaves out the failures of a resource that a later event shows to be complete.
func stackEvents(lines []line) (messages []message) {
	var events []stackEvent
	for _, each := range lines {
		if !strings.Contains(each.text, "Resource") {
			continue
		}
		match := eventField.FindStringSubmatch(each.text)
		if match == nil {
			continue
		}
		name := match[1]
		value := strings.Trim(match[2], "'")
		if rest, isQuoted := strings.CutPrefix(value, `"`); isQuoted {
			value = untilClosingQuote(rest)
		}
		// A field that comes a second time starts the next event.
		if len(events) == 0 || events[len(events)-1].fields[name] != "" {
			events = append(events, stackEvent{fields: map[string]string{}})
		}
		event := &events[len(events)-1]
		event.fields[name] = value
		if name == "ResourceStatusReason" || event.place.Line == 0 {
			event.place = each.place
		}
	}
	// The AWS CLI lists the newest event first, so a resource that is marked here was created after this event.
	isMade := map[string]bool{}
	for _, event := range events {
		kind := event.fields["ResourceType"]
		status := event.fields["ResourceStatus"]
		id := kind + event.fields["LogicalResourceId"]
		if status == "" || (isMade[id] && strings.HasSuffix(status, "_FAILED")) {
			continue
		}
		isMade[id] = isMade[id] || status == "CREATE_COMPLETE"
		text := kind + " " + status + " " + event.fields["ResourceStatusReason"]
		start := lineOffset{place: event.place}
		messages = append(messages, message{kind: stackEventLine, text: text, lines: []lineOffset{start}})
	}
	slices.Reverse(messages)
	return messages
}
