package toollog

import (
	"regexp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
)

var eventField = regexp.MustCompile(`^[\s-]*"?(LogicalResourceId|ResourceType|ResourceStatus|` +
	`ResourceStatusReason)"?: *(.*)`)

// stackEvent holds the fields of one event, by name.
type stackEvent struct {
	fields map[string]string
	reason evidence.Place
}

// stackEvents reads describe-stack-events as JSON or YAML, which may be cut short, and gives the oldest first.
// It leaves out the failures of a resource that a later event shows to be complete.
func stackEvents(lines []line) (messages []message) {
	var events []stackEvent
	for _, l := range lines {
		if !strings.Contains(l.text, "Resource") {
			continue
		}
		match := eventField.FindStringSubmatch(l.text)
		if match == nil {
			continue
		}
		name := match[1]
		value := strings.Trim(match[2], "'")
		if rest, isQuoted := strings.CutPrefix(value, `"`); isQuoted {
			value = quotedAt(rest)
		}
		if len(events) == 0 || events[len(events)-1].fields[name] != "" {
			events = append(events, stackEvent{fields: map[string]string{}})
		}
		event := &events[len(events)-1]
		event.fields[name] = value
		if name == "ResourceStatusReason" || event.reason.Line == 0 {
			event.reason = l.place
		}
	}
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
		messages = append(messages, message{speaker: stack, text: text, parts: []part{{0, event.reason}}})
	}
	slices.Reverse(messages)
	return messages
}
