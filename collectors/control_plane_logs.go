package collectors

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"
	logtypes "github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs/types"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/evidence"
)

// This file searches the logs that a cluster's control plane sends to CloudWatch.

const (
	// logWindow is how far back a search goes. A failing kubelet tries again within seconds, so the recent
	// past is enough.
	logWindow = 30 * time.Minute
	// terminatedLogWindow replaces logWindow if an instance has been terminated.
	terminatedLogWindow = 2 * time.Hour

	// These two limit one search, because the log of a busy cluster is very large.
	maxLogPages  = 8
	maxLogEvents = 1000
	// maxRefusals limits how many refusals from one search are kept.
	maxRefusals = 20
)

// controlPlaneLog is one of the logs that EKS can send to CloudWatch.
type controlPlaneLog struct {
	kind         ekstypes.LogType
	streamPrefix string
}

var (
	authenticatorLog = controlPlaneLog{kind: ekstypes.LogTypeAuthenticator, streamPrefix: "authenticator-"}
	auditLog         = controlPlaneLog{kind: ekstypes.LogTypeAudit, streamPrefix: "kube-apiserver-audit-"}
)

func (l controlPlaneLog) isEnabledIn(cluster *ekstypes.Cluster) bool {
	if cluster.Logging == nil {
		return false
	}
	return slices.ContainsFunc(cluster.Logging.ClusterLogging, func(setup ekstypes.LogSetup) bool {
		return aws.ToBool(setup.Enabled) && slices.Contains(setup.Types, l.kind)
	})
}

// searchWindow says how far back to search, and whether a search is needed at all. A diagnosis needs one if a
// node may be missing. An audit needs one only if Kubernetes could not be read.
func searchWindow(ctx context.Context, reader *clusterReader) (window time.Duration, isNeeded bool) {
	if reader.isAudit() {
		_, nodesErr := reader.nodes(ctx)
		awsAuthIsUnread := reader.awsAuth == nil && reader.cluster.AuthMode != evidence.AuthAPI
		return logWindow, nodesErr != nil || awsAuthIsUnread
	}
	window = logWindow
	for _, group := range reader.groups {
		for _, instance := range group.instances() {
			if group.isFailing(instance) || !instance.Node.Known {
				isNeeded = true
			}
			if instance.Gone() {
				window = terminatedLogWindow
			}
		}
	}
	return window, isNeeded
}

// searchLog returns the newest events that match the filter, oldest first. known is false if the log is turned
// off, no search is needed, or the search failed.
func searchLog(
	ctx context.Context, reader *clusterReader, log controlPlaneLog, filter string,
) (events []logtypes.FilteredLogEvent, known bool) {
	window, isNeeded := searchWindow(ctx, reader)
	if !isNeeded || !log.isEnabledIn(reader.description) {
		return nil, false
	}
	source := "the control plane's " + string(log.kind) + " log"
	pages := cloudwatchlogs.NewFilterLogEventsPaginator(reader.logs, &cloudwatchlogs.FilterLogEventsInput{
		LogGroupName:        aws.String("/aws/eks/" + reader.cluster.Name + "/cluster"),
		LogStreamNamePrefix: &log.streamPrefix,
		FilterPattern:       &filter,
		StartTime:           aws.Int64(reader.started.Add(-window).UnixMilli()),
		StartFromHead:       aws.Bool(false), // The newest events come first.
		Limit:               aws.Int32(maxLogEvents),
	})
	for range maxLogPages {
		if !pages.HasMorePages() || len(events) >= maxLogEvents {
			break
		}
		page, err := pages.NextPage(ctx)
		if err != nil {
			reader.notRead.record(source, err)
			return nil, false
		}
		events = append(events, page.Events...)
	}
	if pages.HasMorePages() && len(events) == 0 {
		reader.notRead.add(evidence.Gap{Source: source, Reason: "the log is too large to search"})
		return nil, false
	}
	slices.SortStableFunc(events, func(a, b logtypes.FilteredLogEvent) int { return timeOf(a).Compare(timeOf(b)) })
	return events, true
}

func timeOf(event logtypes.FilteredLogEvent) time.Time {
	return time.UnixMilli(aws.ToInt64(event.Timestamp)).UTC()
}
