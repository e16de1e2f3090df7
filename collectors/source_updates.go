package collectors

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file reads the update history of managed node groups.

const (
	// maxUpdatesRead is a limit, because ListUpdates has no order and each update takes one call to describe.
	maxUpdatesRead = 40
	maxUpdatesKept = 5
)

// updateSource is not read in an audit, because an update that was rolled back does not affect the next launch.
var updateSource = register(&source{
	name:      "updates of managed groups",
	actions:   []string{"eks:DescribeUpdate", "eks:ListUpdates"},
	runsAfter: []*source{groupSource},
	condition: isDiagnosis,
	read:      eachGroup(readUpdates),
})

// readUpdates keeps the latest updates, and notes the latest version update if it failed.
func readUpdates(ctx context.Context, reader *clusterReader, group *groupState) {
	if group.nodegroup == nil {
		return
	}
	updates, known := describeUpdates(ctx, reader.eks, reader.cluster.Name, group)
	if !known {
		return
	}
	slices.SortStableFunc(updates, func(a, b *ekstypes.Update) int {
		return decode.UTC(b.CreatedAt).Compare(decode.UTC(a.CreatedAt))
	})
	group.Updates = evidence.Known(lists.Convert(atMost(updates, maxUpdatesKept), updateOf))
	latest := slices.IndexFunc(updates, func(update *ekstypes.Update) bool {
		return update.Type == ekstypes.UpdateTypeVersionUpdate
	})
	if latest >= 0 && updates[latest].Status == ekstypes.UpdateStatusFailed {
		group.failedUpdate = updates[latest]
		if latest >= maxUpdatesKept { // It is too old to be in the list already.
			group.Updates.Value = append(group.Updates.Value, updateOf(group.failedUpdate))
		}
	}
}

// describeUpdates returns all of a node group's updates or none, because an unread one may be the success that
// followed a failure.
func describeUpdates(
	ctx context.Context, client *eks.Client, cluster string, group *groupState,
) (updates []*ekstypes.Update, known bool) {
	source := "updates of " + group.Name
	pages := eks.NewListUpdatesPaginator(client, &eks.ListUpdatesInput{Name: &cluster, NodegroupName: &group.Name})
	ids, err := allPages(ctx, pages, func(page *eks.ListUpdatesOutput) []string { return page.UpdateIds })
	if err != nil {
		group.notRead.record(source, err)
		return nil, false
	}
	if len(ids) > maxUpdatesRead {
		group.notRead.add(evidence.Gap{
			Source: source,
			Reason: fmt.Sprintf("there are %d updates, which is too many to find the latest one", len(ids)),
			Hint:   "See the node group's update history in the EKS console.",
		})
		return nil, false
	}
	byID := mapParallel(ids, func(id string) (_ *ekstypes.Update, keep bool) {
		in := &eks.DescribeUpdateInput{Name: &cluster, NodegroupName: &group.Name, UpdateId: &id}
		out, err := client.DescribeUpdate(ctx, in)
		if err != nil {
			group.notRead.record(source, err)
			return nil, false
		}
		return out.Update, out.Update != nil
	})
	if len(byID) < len(ids) {
		return nil, false
	}
	return lists.Convert(ids, func(id string) *ekstypes.Update { return byID[id] }), true
}

func updateOf(update *ekstypes.Update) evidence.Update {
	return evidence.Update{
		ID:              aws.ToString(update.Id),
		At:              decode.UTC(update.CreatedAt),
		Type:            string(update.Type),
		Status:          string(update.Status),
		TemplateVersion: templateVersionOf(update),
		Errors: lists.Convert(update.Errors, func(e ekstypes.ErrorDetail) evidence.Issue {
			return evidence.Issue{
				Code:      cmp.Or(string(e.ErrorCode), "Unknown"),
				Message:   aws.ToString(e.ErrorMessage),
				Resources: e.ResourceIds,
			}
		}),
	}
}

// templateVersionOf returns the launch template version that an update moves to, if it sets one.
func templateVersionOf(update *ekstypes.Update) string {
	for _, param := range update.Params {
		if param.Type == ekstypes.UpdateParamTypeLaunchTemplateVersion {
			return aws.ToString(param.Value)
		}
	}
	return ""
}
