package sim

import (
	"fmt"
	"strings"
	"time"

	"eksjoin-doctor/internal/lists"
)

// This file answers CloudWatch's search of the control plane's logs. The lines are made from what each instance did
// when it started, which its Boot says.

var logsHandlers = map[string]handler{"FilterLogEvents": filterLogEvents}

// filterLogEvents ignores the filter pattern, so the caller must pick out its own lines.
func filterLogEvents(req *request) ([]byte, *awsError) {
	in := jsonInput[struct{ LogGroupName, LogStreamNamePrefix, NextToken string }](req)
	at := req.ago(time.Minute)
	var messages []string
	for _, cluster := range req.clustersHere() {
		switch {
		case in.LogGroupName != "/aws/eks/"+cluster.Name+"/cluster":
		case strings.Contains(in.LogStreamNamePrefix, "audit"):
			messages = cluster.auditLog()
		default:
			messages = cluster.authenticatorLog(at)
		}
	}
	type event struct {
		Timestamp int64  `json:"timestamp"`
		Message   string `json:"message"`
	}
	events := lists.Convert(messages, func(message string) event {
		return event{
			Timestamp: at.UnixMilli(),
			Message:   message,
		}
	})
	return jsonPage(req, "events", events, in.NextToken, "nextToken", 1000)
}

// authenticatorLog has a line for an operator, for each token error, and for each node that reaches the API server.
func (c *Cluster) authenticatorLog(at time.Time) []string {
	const (
		granted = `time=%q level=info msg="access granted" arn=%q method=POST path=/authenticate`
		denied  = `time=%q level=warning msg="access denied" arn=%q error="identity is not mapped" ` +
			`method=POST path=/authenticate`
	)
	line := func(format, role string) string {
		return fmt.Sprintf(format, at.Format(time.RFC3339), "arn:aws:iam::"+c.Account+":role/"+role)
	}
	lines := []string{line(granted, "operator")}
	for _, reason := range c.TokenErrors {
		lines = append(lines, fmt.Sprintf(`level=warning msg="access denied" error=%q method=POST`, reason))
	}
	for _, instance := range c.runningInstances() {
		if instance.Boot.authenticates() {
			format := choose(instance.Boot.Refusal == unauthorized, denied, granted)
			lines = append(lines, line(format, instance.group.Role.Name))
		}
	}
	return lines
}

// auditLog has an event for each node that is authenticated, and is then not allowed to register.
func (c *Cluster) auditLog() (events []string) {
	for _, instance := range c.runningInstances() {
		if instance.Boot.authenticates() && instance.Boot.Refusal != "" && instance.Boot.Refusal != unauthorized {
			events = append(events, instance.auditEvent())
		}
	}
	return events
}

func (i *Instance) auditEvent() string {
	return fmt.Sprintf(`{"verb":"create","objectRef":{"resource":"nodes","name":%q},`+
		`"user":{"username":"system:node:%[1]s","extra":{"sessionName":[%q]}},`+
		`"responseStatus":{"code":403,"message":%s}}`,
		i.nodeName(), i.ID, asJSON(i.Boot.Refusal))
}
