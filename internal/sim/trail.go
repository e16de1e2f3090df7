package sim

import (
	"slices"
	"strings"
	"time"
)

// Change is an event in CloudTrail's history.
type Change struct {
	At     time.Time
	Action string
	// Role and Session say who made the call.
	Role, Session string
	// Resources are those that the event lists, and Parameters what the request held.
	Resources  []string
	Parameters map[string]string
	// Denied says that the call failed.
	Denied bool
}

var trailHandlers = map[string]handler{"LookupEvents": lookUpEvents}

// region is where CloudTrail keeps the event.
func (c Change) region() string {
	if strings.HasPrefix(c.Action, "iam:") {
		return "us-east-1"
	}
	return Region
}

func lookUpEvents(r *request) ([]byte, *failure) {
	in := input[struct {
		NextToken          string
		StartTime, EndTime float64
		LookupAttributes   []struct{ AttributeKey, AttributeValue string }
	}](r)
	type event struct {
		EventName, EventSource, CloudTrailEvent string
		EventTime                               int64
		Resources                               []map[string]string
	}
	var found []event
	for _, change := range slices.Backward(r.Changes) {
		service, name, _ := strings.Cut(change.Action, ":")
		key := in.LookupAttributes[0].AttributeKey
		value := in.LookupAttributes[0].AttributeValue
		matches := key == "ReadOnly" || (key == "EventName" && value == name) ||
			(key == "ResourceName" && slices.Contains(change.Resources, value))
		at := change.At.Unix()
		if matches && change.region() == r.region && in.StartTime <= float64(at) && float64(at) <= in.EndTime {
			found = append(found,
				event{name, service + ".amazonaws.com", change.record(r.account), at,
					under("ResourceName", change.Resources...)})
		}
	}
	return jsonPage(r, "Events", found, in.NextToken, "NextToken", 50)
}

func (c Change) record(account string) string {
	type identity struct {
		Type    string                       `json:"type"`
		ARN     string                       `json:"arn"`
		Context map[string]map[string]string `json:"sessionContext"`
	}
	record := struct {
		Identity   identity          `json:"userIdentity"`
		Parameters map[string]string `json:"requestParameters"`
		ErrorCode  string            `json:"errorCode,omitempty"`
	}{Parameters: c.Parameters, Identity: identity{
		Type:    "AssumedRole",
		ARN:     "arn:aws:sts::" + account + ":assumed-role/" + c.Role + "/" + c.Session,
		Context: one("sessionIssuer", one("arn", "arn:aws:iam::"+account+":role/"+c.Role)),
	}}
	if c.Denied {
		record.ErrorCode = "AccessDenied"
	}
	return string(asJSON(record))
}
