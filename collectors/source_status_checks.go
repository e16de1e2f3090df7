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

var _ = register(&source{
	name:      "status checks",
	actions:   []string{"ec2:DescribeInstanceStatus"},
	runsAfter: []*source{nodeSource, nonNodeGroupSource},
	read:      readStatusChecks,
})

// readStatusChecks reads EC2's status checks of the running instances that have no Ready node. A diagnosis
// also reads those whose node is unknown.
func readStatusChecks(ctx context.Context, reader *clusterReader) {
	byID := map[string]*evidence.Instance{}
	for _, group := range reader.groups {
		for _, instance := range group.instances() {
			mayBeFailing := group.isFailing(instance) || (!instance.Node.Known && !reader.isAudit())
			if instance.State == "running" && mayBeFailing {
				byID[instance.ID] = instance
			}
		}
	}
	const maxIDsPerCall = 100
	batches := slices.Collect(slices.Chunk(lists.SortedKeys(byID), maxIDsPerCall))
	forEachParallel(batches, func(ids []string) {
		in := &ec2.DescribeInstanceStatusInput{
			InstanceIds:             ids,
			IncludeManagedResources: includeManaged(reader.description),
		}
		statuses, err := allPages(ctx, ec2.NewDescribeInstanceStatusPaginator(reader.ec2, in),
			func(page *ec2.DescribeInstanceStatusOutput) []ec2types.InstanceStatus { return page.InstanceStatuses })
		reader.notRead.record("status checks", err)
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
