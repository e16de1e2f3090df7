package collectors

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

var statusCheckSource = &source{
	name:    "status checks",
	actions: []string{"ec2:DescribeInstanceStatus"},
	follows: []*source{nodeSource, bystanderSource},
	read:    readStatusChecks,
}

// readStatusChecks asks about instances with no Ready Node. In an audit, only a known lack counts.
func readStatusChecks(ctx context.Context, r *reading) {
	byID := map[string]*evidence.Instance{}
	for _, g := range r.groups {
		for _, instance := range g.instances() {
			if instance.State == "running" && (g.failing(instance) || !instance.Node.Known && !r.auditing()) {
				byID[instance.ID] = instance
			}
		}
	}
	forEach(slices.Collect(slices.Chunk(lists.SortedKeys(byID), 100)), func(ids []string) {
		in := &ec2.DescribeInstanceStatusInput{InstanceIds: ids, IncludeManagedResources: r.includeManaged()}
		statuses, err := all(ctx, ec2.NewDescribeInstanceStatusPaginator(r.ec2, in),
			func(page *ec2.DescribeInstanceStatusOutput) []ec2types.InstanceStatus { return page.InstanceStatuses })
		r.gaps.record("status checks", err)
		for _, status := range statuses {
			if instance := byID[aws.ToString(status.InstanceId)]; instance != nil {
				instance.FailedChecks = evidence.Known(failedChecks(status))
			}
		}
	})
}

func failedChecks(status ec2types.InstanceStatus) (failed []string) {
	if status.SystemStatus != nil && status.SystemStatus.Status == ec2types.SummaryStatusImpaired {
		failed = append(failed, "system")
	}
	if status.InstanceStatus != nil && status.InstanceStatus.Status == ec2types.SummaryStatusImpaired {
		failed = append(failed, "instance")
	}
	if status.AttachedEbsStatus != nil && status.AttachedEbsStatus.Status == ec2types.SummaryStatusImpaired {
		failed = append(failed, "ebs")
	}
	return failed
}
