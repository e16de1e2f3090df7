package sim

import (
	"slices"
	"strings"
	"time"
)

// This file answers CloudTrail's LookupEvents from the changes that a test has put in the account's history.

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

func lookUpEvents(req *request) ([]byte, *awsError) {
	in := jsonInput[struct {
		NextToken          string
		StartTime, EndTime float64
		LookupAttributes   []struct{ AttributeKey, AttributeValue string }
	}](req)
	type event struct {
		EventName       string
		EventSource     string
		CloudTrailEvent string
		EventTime       int64
		Resources       []map[string]string
	}
	var found []event
	for _, change := range slices.Backward(req.Changes) {
		service, name, _ := strings.Cut(change.Action, ":")
		key := in.LookupAttributes[0].AttributeKey
		value := in.LookupAttributes[0].AttributeValue
		matchesName := key == "EventName" && value == name
		matchesResource := key == "ResourceName" && slices.Contains(change.Resources, value)
		// A search by "ReadOnly" asks for all writes, and every change is one.
		matches := key == "ReadOnly" || matchesName || matchesResource
		at := change.At.Unix()
		isInPeriod := in.StartTime <= float64(at) && float64(at) <= in.EndTime
		if matches && isInPeriod && change.region() == req.region {
			found = append(found, event{
				EventName:       name,
				EventSource:     service + ".amazonaws.com",
				CloudTrailEvent: change.record(req.account),
				EventTime:       at,
				Resources:       objectsWith("ResourceName", change.Resources...),
			})
		}
	}
	return jsonPage(req, "Events", found, in.NextToken, "NextToken", 50)
}

// record returns the JSON text that CloudTrail keeps for the event.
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
	}{
		Parameters: c.Parameters,
		Identity: identity{
			Type:    "AssumedRole",
			ARN:     "arn:aws:sts::" + account + ":assumed-role/" + c.Role + "/" + c.Session,
			Context: object("sessionIssuer", object("arn", "arn:aws:iam::"+account+":role/"+c.Role)),
		},
	}
	if c.Denied {
		record.ErrorCode = "AccessDenied"
	}
	return string(asJSON(record))
}
