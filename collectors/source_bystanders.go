package collectors

import (
	"context"
	"regexp"
	"slices"
	"strings"

	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

var bystanderSource = &source{
	name: "groups that hold no nodes",
	actions: []string{
		"ec2:DescribeImages", "ssm:GetParameter", "eks:DescribeAccessEntry", "iam:GetInstanceProfile",
		"iam:GetRole",
	},
	follows: []*source{nodeSource, otherTemplateSource, awsAuthSource},
	// For a group that the user named, the user's word is enough.
	wanted: func(r *reading) bool { return wholeCluster(r) || r.request != nil },
	read:   dropBystanders,
}

// dropBystanders leaves out the Auto Scaling groups that only the cluster's tag ties to it, such as
// bastions and CI runners that inherit a stack's tags. It comes before anything runs on an instance.
func dropBystanders(ctx context.Context, r *reading) {
	dropped := make([]bool, len(r.groups))
	forEach(r.groups, func(g *group) {
		var unread gaps
		if g.Kind != evidence.SelfManaged || g.actsAsNodes() || hasNodeImage(ctx, r, g, &unread) || hasNodeRole(ctx, r, g, &unread) {
			return
		}
		dropped[slices.Index(r.groups, g)] = true
		r.gaps.add(evidence.Gap{
			Source: "Auto Scaling group " + g.Name, Reason: "it has the cluster's tag, and nothing that was read shows that it is meant to hold nodes",
			Hint: "If it is, run diagnose with --asg and its name.",
		})
		// A read that failed may hide a node group.
		for _, gap := range append(unread.sorted(), lists.Keep(g.gaps.sorted(), func(gap evidence.Gap) bool { return gap.Essential })...) {
			gap.Essential = true
			r.gaps.add(gap)
		}
	})
	r.groups = lists.Keep(r.groups, func(g *group) bool { return !dropped[slices.Index(r.groups, g)] })
}

// nodeTag matches the tags that only a node group is given: eksctl's, and the Cluster Autoscaler's model of a Node.
var nodeTag = regexp.MustCompile(`^(?:alpha\.eksctl\.io/nodegroup-name$|k8s\.io/cluster-autoscaler/node-template/)`)

// actsAsNodes looks at what is read already: Nodes, tags and user data.
func (g *group) actsAsNodes() bool {
	joined := func(i *evidence.Instance) bool { return i.Node.Value != nil || i.Tags.Value[tagMember] != "" }
	tagged := func(tag astypes.TagDescription) bool { return tag.Key != nil && nodeTag.MatchString(*tag.Key) }
	return slices.ContainsFunc(g.instances(), joined) || g.scaling != nil && slices.ContainsFunc(g.scaling.Tags, tagged) ||
		slices.ContainsFunc(g.templates(), func(t *evidence.Template) bool { return triesToJoin(t.UserData.Value) })
}

// triesToJoin goes by words, which broken user data still has, and by replay, which sees into encoded parts.
func triesToJoin(userData evidence.Document) bool {
	if boot.Mentioned(userData.Text) {
		return true
	}
	plan := boot.Replay(boot.Input{UserData: userData, Kind: evidence.SelfManaged})
	return len(plan.Nodes)+len(plan.Record.Calls) > 0
}

// nodeImageName matches what people call an image of their own, where EC2 does not know its source.
var nodeImageName = regexp.MustCompile(`(?i)(?:^|[^a-z])(?:eks|k8s|kubernetes)[^a-z].*(?:node|worker|optimized)`)

func hasNodeImage(ctx context.Context, r *reading, g *group, unread *gaps) bool {
	for _, image := range r.imagesOf(ctx, g.templates(), g.instances(), unread) {
		if image.Version != "" || nodeImageName.MatchString(image.Name) {
			return true
		}
	}
	return false
}

// hasNodeRole says whether the cluster admits one of the group's roles as a node.
func hasNodeRole(ctx context.Context, r *reading, g *group, unread *gaps) bool {
	return slices.ContainsFunc(profilesOf(g.templates(), g.instances()), func(name string) bool {
		profile, err := r.profile(ctx, name)
		if !unread.record("instance profile "+name, err) || profile.Role == "" {
			return false
		}
		if entry, _ := readEntry(ctx, r, profile.Role, unread); entry != nil && strings.HasPrefix(entry.Type, "EC2") {
			return true
		}
		return slices.ContainsFunc(nodeRows(r.awsAuth), func(row evidence.AuthRow) bool {
			return strings.EqualFold(awsname.LastPart(row.RoleARN), awsname.LastPart(profile.Role))
		})
	})
}
