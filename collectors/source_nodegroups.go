package collectors

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

func (r *region) nodegroupNames(ctx context.Context, cluster string) ([]string, error) {
	return all(ctx, eks.NewListNodegroupsPaginator(r.eks, &eks.ListNodegroupsInput{ClusterName: &cluster}),
		func(page *eks.ListNodegroupsOutput) []string { return page.Nodegroups })
}

// readNodegroups leaves out any that were deleted since they were listed.
func readNodegroups(ctx context.Context, r *reading, names []string) map[string]*group {
	return gather(names, func(name string) (*group, bool) { return readManaged(ctx, r, name) })
}

// findNodegroup prefers the surest match: the name, the instances of a deleted group of that name,
// a prefix, and last a deleted Auto Scaling group that bears the name.
func findNodegroup(ctx context.Context, r *reading, name string) (*group, error) {
	var deleted *group
	if clusterName.MatchString(name) {
		g, exists := readManaged(ctx, r, name)
		if exists {
			return g, nil
		}
		deleted = g
	}
	names, listing := r.nodegroupNames(ctx, r.cluster.Name)
	missing := noSuch("managed node group", name, "the cluster "+r.cluster.Name, names, listing, "try --asg or --nodepool")
	if deleted == nil {
		return nil, missing
	}
	remains, searching := launchedBy(ctx, r, deleted)
	if len(remains) > 0 {
		newest := slices.MaxFunc(remains, func(a, b ec2types.Instance) int { return decode.UTC(a.LaunchTime).Compare(decode.UTC(b.LaunchTime)) })
		deleted.ScalingGroup = decode.Tag(newest.Tags, tagScalingGroup)
		return deleted, nil
	}
	if full, ok := byPrefix(name, names); ok {
		r.options.say("Taking %q for the node group %s", name, full)
		g, _ := readManaged(ctx, r, full)
		return g, nil
	}
	scalingName := regexp.MustCompile(`^eks-` + name + `-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	if deleted.ScalingGroup = deletedScalingGroup(ctx, r, scalingName); deleted.ScalingGroup == "" {
		if searching != nil {
			return nil, fmt.Errorf("%w (what a deleted one left could not be read: %s)", missing, reasonOf(searching))
		}
		return nil, missing
	}
	deleted.gaps.add(evidence.Gap{
		Source: "node group " + name,
		Reason: "it is deleted, and " + deleted.ScalingGroup + " is matched to it by name alone, so may have been another cluster's",
	})
	return deleted, nil
}

// readManaged reads a managed node group and its Auto Scaling group.
func readManaged(ctx context.Context, r *reading, name string) (g *group, exists bool) {
	g = &group{Group: evidence.Group{Name: name}, managed: true}
	out, err := r.eks.DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: &r.cluster.Name, NodegroupName: &name})
	if isAbsent(err) {
		g.Status = evidence.StatusDeleted
		return g, false
	}
	if !g.gaps.recordEssential("node group "+name, err) || out.Nodegroup == nil {
		return g, true
	}
	g.nodegroup = out.Nodegroup
	decode.Nodegroup(&g.Group, out.Nodegroup)
	if g.ScalingGroup != "" {
		readScalingGroup(ctx, r, g)
	}
	return g, true
}

const (
	// ListUpdates promises no order, so finding the latest takes a call for each.
	maxUpdatesRead = 40
	updatesKept    = 5
)

// A rolled-back update does not bear on the next launch, which is all that an audit asks.
var updateSource = &source{
	name:    "updates of managed groups",
	actions: []string{"eks:DescribeUpdate", "eks:ListUpdates"},
	follows: []*source{groupSource},
	wanted:  diagnosing,
	read:    eachGroup(readUpdates),
}

func readUpdates(ctx context.Context, r *reading, g *group) {
	if g.nodegroup == nil {
		return
	}
	source := "updates of " + g.Name
	ids, err := all(ctx, eks.NewListUpdatesPaginator(r.eks, &eks.ListUpdatesInput{Name: &r.cluster.Name, NodegroupName: &g.Name}),
		func(page *eks.ListUpdatesOutput) []string { return page.UpdateIds })
	if !g.gaps.record(source, err) {
		return
	}
	if len(ids) > maxUpdatesRead {
		g.gaps.add(evidence.Gap{
			Source: source, Reason: fmt.Sprintf("there are %d, which is too many to search for the latest", len(ids)),
			Hint: "See the group's update history in the EKS console.",
		})
		return
	}
	described := gather(ids, func(id string) (*ekstypes.Update, bool) {
		out, err := r.eks.DescribeUpdate(ctx, &eks.DescribeUpdateInput{Name: &r.cluster.Name, NodegroupName: &g.Name, UpdateId: &id})
		if !g.gaps.record(source, err) {
			return nil, false
		}
		return out.Update, out.Update != nil
	})
	if len(described) < len(ids) {
		return // the unread one may be the success that followed a failure
	}
	updates := lists.Convert(ids, func(id string) *ekstypes.Update { return described[id] })
	slices.SortStableFunc(updates, func(a, b *ekstypes.Update) int { return decode.UTC(b.CreatedAt).Compare(decode.UTC(a.CreatedAt)) })
	g.Updates = evidence.Known(lists.Convert(first(updates, updatesKept), updateOf))
	latest := slices.IndexFunc(updates, func(u *ekstypes.Update) bool { return u.Type == ekstypes.UpdateTypeVersionUpdate })
	if latest >= 0 && updates[latest].Status == ekstypes.UpdateStatusFailed {
		g.failedUpdate = updates[latest]
		if latest >= updatesKept {
			g.Updates.Value = append(g.Updates.Value, updateOf(g.failedUpdate))
		}
	}
}

func updateOf(u *ekstypes.Update) evidence.Update {
	return evidence.Update{
		ID: aws.ToString(u.Id), At: decode.UTC(u.CreatedAt), Type: string(u.Type), Status: string(u.Status),
		TemplateVersion: templateVersionOf(u),
		Errors: lists.Convert(u.Errors, func(e ekstypes.ErrorDetail) evidence.Issue {
			return evidence.Issue{Code: cmp.Or(string(e.ErrorCode), "Unknown"), Message: aws.ToString(e.ErrorMessage), Resources: e.ResourceIds}
		}),
	}
}

func templateVersionOf(u *ekstypes.Update) string {
	for _, param := range u.Params {
		if param.Type == ekstypes.UpdateParamTypeLaunchTemplateVersion {
			return aws.ToString(param.Value)
		}
	}
	return ""
}
