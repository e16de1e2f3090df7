package collectors

import (
	"context"
	"regexp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file reads the activity history of Auto Scaling groups, which says why a launch failed.

const maxActivities = 10

var _ = register(&source{
	name:      "scaling activities",
	actions:   []string{"autoscaling:DescribeScalingActivities"},
	runsAfter: []*source{groupSource},
	read:      eachGroup(readActivities),
})

// readActivities reads the latest activities of the group's Auto Scaling group.
func readActivities(ctx context.Context, reader *clusterReader, group *groupState) {
	if group.ScalingGroup == "" {
		return
	}
	// An audit may have a thousand groups, and one that has all its instances has no failing launch to show.
	if reader.isAudit() && len(group.Issues.Value) == 0 && hasAllInstances(group.scalingGroup) {
		return
	}
	query := activityQuery{group: group.ScalingGroup, includeDeleted: group.scalingGroup == nil}
	found, err := latestActivities(ctx, reader, query)
	group.notRead.record("scaling activities of "+group.ScalingGroup, err)
	if err == nil {
		group.Activities = evidence.Known(lists.Convert(found, decode.Activity))
	}
}

func hasAllInstances(group *astypes.AutoScalingGroup) bool {
	return group != nil && len(activeMembers(group)) >= int(aws.ToInt32(group.DesiredCapacity))
}

// activityQuery says whose activities to read.
type activityQuery struct {
	group string
	// includeDeleted is set only if the group may be deleted, because it also finds the activities of an
	// earlier group with the same name.
	includeDeleted bool
}

// latestActivities returns a group's latest activities, newest first.
func latestActivities(ctx context.Context, reader *clusterReader, query activityQuery) ([]astypes.Activity, error) {
	return reader.clusterCache.activities.get(query.group, func() ([]astypes.Activity, error) {
		in := &autoscaling.DescribeScalingActivitiesInput{
			AutoScalingGroupName: &query.group,
			IncludeDeletedGroups: &query.includeDeleted,
			MaxRecords:           aws.Int32(maxActivities),
		}
		pages := autoscaling.NewDescribeScalingActivitiesPaginator(reader.autoscaling, in)
		var found []astypes.Activity
		for pages.HasMorePages() && len(found) < maxActivities {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return nil, err
			}
			found = append(found, page.Activities...)
		}
		slices.SortStableFunc(found, func(a, b astypes.Activity) int {
			return decode.UTC(b.StartTime).Compare(decode.UTC(a.StartTime))
		})
		return atMost(found, maxActivities), nil
	})
}

// deletedScalingGroup searches the region's latest activities for a deleted group whose name matches. It
// returns the name, or "".
func deletedScalingGroup(ctx context.Context, session *session, pattern *regexp.Regexp) string {
	const maxPages = 5
	// The search is cut short, because AWS is slow to search a whole account and the name is usually just mistyped.
	ctx, cancel := context.WithTimeout(ctx, session.options.timing.call/3)
	defer cancel()
	in := &autoscaling.DescribeScalingActivitiesInput{IncludeDeletedGroups: aws.Bool(true)}
	pages := autoscaling.NewDescribeScalingActivitiesPaginator(session.autoscaling, in)
	for pagesRead := 0; pagesRead < maxPages && pages.HasMorePages(); pagesRead++ {
		page, err := pages.NextPage(ctx)
		if err != nil {
			break
		}
		for _, activity := range page.Activities {
			name := aws.ToString(activity.AutoScalingGroupName)
			if aws.ToString(activity.AutoScalingGroupState) == "Deleted" && pattern.MatchString(name) {
				return name
			}
		}
	}
	return ""
}
