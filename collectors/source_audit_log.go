package collectors

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	logtypes "github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
)

// This file searches the control plane's audit log for nodes that the API server refused to register.

// refusalPattern matches failed attempts to create a Node. It leaves out status 409, which only means that the
// Node exists already.
const refusalPattern = `{ $.verb = "create" && $.objectRef.resource = "nodes" && ` +
	`$.responseStatus.code >= 400 && $.responseStatus.code != 409 }`

var _ = register(&source{
	name:      "audit log",
	actions:   []string{"logs:FilterLogEvents"},
	runsAfter: []*source{nodeSource, nonNodeGroupSource},
	condition: isDiagnosis,
	read:      readRefusals,
})

// readRefusals keeps the latest refusal of each node, oldest first.
func readRefusals(ctx context.Context, reader *clusterReader) {
	events, known := searchLog(ctx, reader, auditLog, refusalPattern)
	var refusals []evidence.Refusal
	for _, event := range slices.Backward(events) {
		refusal, ok := refusalOf(event)
		isRepeat := slices.ContainsFunc(refusals, func(later evidence.Refusal) bool {
			return later.Instance == refusal.Instance && later.Node == refusal.Node
		})
		if ok && !isRepeat && len(refusals) < maxRefusals {
			refusals = append(refusals, refusal)
		}
	}
	slices.Reverse(refusals)
	reader.cluster.Refusals = evidence.Fact[[]evidence.Refusal]{Value: refusals, Known: known}
}

// refusalOf converts an audit event. It returns false unless the request came from a node, and not from a person.
func refusalOf(event logtypes.FilteredLogEvent) (evidence.Refusal, bool) {
	var entry struct {
		User struct {
			Username string
			Extra    struct{ SessionName []string }
		}
		ObjectRef      struct{ Name string }
		ResponseStatus struct {
			Code            int
			Message, Reason string
		}
	}
	if json.Unmarshal([]byte(aws.ToString(event.Message)), &entry) != nil {
		return evidence.Refusal{}, false
	}
	status := entry.ResponseStatus
	refusal := evidence.Refusal{
		At:      timeOf(event),
		Node:    entry.ObjectRef.Name,
		Code:    status.Code,
		Message: cmp.Or(status.Message, status.Reason),
	}
	// The role session of an EC2 instance is named after the instance's ID.
	if sessions := entry.User.Extra.SessionName; len(sessions) > 0 && awsname.IsInstanceID(sessions[0]) {
		refusal.Instance = sessions[0]
	}
	return refusal, refusal.Instance != "" || strings.HasPrefix(entry.User.Username, "system:node:")
}
