package collectors

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/lists"
)

// This file leaves out Auto Scaling groups that have the cluster's tag but are not meant to run nodes, such as
// bastions and CI runners that inherit a stack's tags. That is decided before anything runs on an instance.

var nonNodeGroupSource = register(&source{
	name: "groups that hold no nodes",
	actions: []string{
		"ec2:DescribeImages", "ssm:GetParameter", "eks:DescribeAccessEntry", "iam:GetInstanceProfile",
		"iam:GetRole",
	},
	runsAfter: []*source{nodeSource, otherTemplateSource, awsAuthSource},
	// A group that the user chose by name is always kept.
	condition: func(r *clusterReader) bool { return targetsWholeCluster(r) || r.watchRequest != nil },
	read:      dropNonNodeGroups,
})

// dropNonNodeGroups removes from reader.groups each self-managed group for which nothing but the cluster's tag
// suggests that it runs nodes.
func dropNonNodeGroups(ctx context.Context, reader *clusterReader) {
	dropped := make([]bool, len(reader.groups))
	forEachParallel(reader.groups, func(group *groupState) {
		if group.Kind != evidence.SelfManaged || group.looksLikeNodeGroup() {
			return
		}
		var failedReads gapList
		if hasNodeImage(ctx, reader, group, &failedReads) || hasNodeRole(ctx, reader, group, &failedReads) {
			return
		}
		dropped[slices.Index(reader.groups, group)] = true
		reader.notRead.add(evidence.Gap{
			Source: "Auto Scaling group " + group.Name,
			Reason: "it was skipped. It has the cluster's tag, but nothing else shows that it is a node group",
			Hint:   "If it is one, run diagnose with --asg and its name.",
		})
		// A read that failed might have shown that this is a node group, so the verdict must be inconclusive.
		groupGaps := lists.Keep(group.notRead.sorted(), func(gap evidence.Gap) bool { return gap.Essential })
		for _, gap := range append(failedReads.sorted(), groupGaps...) {
			gap.Essential = true
			reader.notRead.add(gap)
		}
	})
	var kept []*groupState
	for i, group := range reader.groups {
		if !dropped[i] {
			kept = append(kept, group)
		}
	}
	reader.groups = kept
}

// isNodeGroupTag reports whether only a node group would have the tag: eksctl's, or one of those from which
// the Cluster Autoscaler learns about a group's nodes.
func isNodeGroupTag(tag astypes.TagDescription) bool {
	key := aws.ToString(tag.Key)
	return key == tagEksctlGroup || strings.HasPrefix(key, "k8s.io/cluster-autoscaler/node-template/")
}

// looksLikeNodeGroup uses only what has been read already: the nodes, the tags and the user data.
func (g *groupState) looksLikeNodeGroup() bool {
	for _, instance := range g.instances() {
		if instance.Node.Value != nil || instance.Tags.Value[tagMember] != "" {
			return true
		}
	}
	if g.scalingGroup != nil && slices.ContainsFunc(g.scalingGroup.Tags, isNodeGroupTag) {
		return true
	}
	return slices.ContainsFunc(g.templates(), func(t *evidence.Template) bool { return triesToJoin(t.UserData.Value) })
}

// triesToJoin reports whether the user data tries to join a cluster. A search for words works even on broken
// user data, and a replay, which follows the scripts without running them, also sees into encoded parts.
func triesToJoin(userData evidence.Document) bool {
	if boot.MentionsBootstrap(userData.Text) {
		return true
	}
	replayed := boot.Replay(boot.Input{UserData: userData, Kind: evidence.SelfManaged})
	// Record.Calls holds only the calls of bootstrap programs.
	return len(replayed.Bootstraps) > 0 || len(replayed.Record.Calls) > 0
}

// nodeImageName matches the names that people give to their own node AMIs, such as "acme-eks-1.31-worker". It
// helps if EC2 does not know which AMI one was built from.
var nodeImageName = regexp.MustCompile(`(?i)(?:^|[^a-z])(?:eks|k8s|kubernetes)[^a-z].*(?:node|worker|optimized)`)

func hasNodeImage(ctx context.Context, reader *clusterReader, group *groupState, failedReads *gapList) bool {
	references := imageReferences(group.templates(), group.instances())
	for _, image := range reader.lookUpImages(ctx, references, failedReads) {
		// Only an EKS AMI, or one that was built from it, has a Kubernetes version.
		if image.Version != "" || nodeImageName.MatchString(image.Name) {
			return true
		}
	}
	return false
}

// hasNodeRole reports whether an access entry or aws-auth lets one of the group's roles join as a node.
func hasNodeRole(ctx context.Context, reader *clusterReader, group *groupState, failedReads *gapList) bool {
	for _, name := range profilesOf(group.templates(), group.instances()) {
		profile, err := reader.profile(ctx, name)
		failedReads.record("instance profile "+name, err)
		if err != nil || profile.Role == "" {
			continue
		}
		entry, _ := readEntry(ctx, reader, profile.Role, failedReads)
		if entry != nil && strings.HasPrefix(entry.Type, "EC2") { // EC2, EC2_LINUX or EC2_WINDOWS
			return true
		}
		for _, row := range nodeRows(reader.awsAuth) {
			if strings.EqualFold(awsname.LastPart(row.RoleARN), awsname.LastPart(profile.Role)) {
				return true
			}
		}
	}
	return false
}
