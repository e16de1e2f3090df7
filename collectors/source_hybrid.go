package collectors

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
	"eksjoin-doctor/internal/lists"
)

// maxEntriesSearched bounds the search for an entry's type, which takes a call for each.
const maxEntriesSearched = 40

const hybridSource = "access entry of hybrid nodes"

// findHybridGroups returns one group for the nodes outside EC2, where the cluster takes any.
func findHybridGroups(ctx context.Context, r *reading) []*group {
	if remote := r.described.RemoteNetworkConfig; remote == nil || len(remote.RemoteNodeNetworks) == 0 {
		return nil
	}
	g := &group{Group: evidence.Group{Name: "hybrid", Kind: evidence.Hybrid}}
	g.gaps.add(evidence.Gap{
		Source: "hybrid nodes", Reason: "they are not EC2 instances, so AWS shows nothing of one that has not joined",
		Hint: `Run "nodeadm debug" on the machine.`,
	})
	together(func() { readHybridRole(ctx, r, g) }, func() {
		nodes, err := r.nodes(ctx)
		g.Instances.Known = err == nil
		for _, node := range nodes {
			if node.Labels["eks.amazonaws.com/compute-type"] == "hybrid" {
				g.Instances.Value = append(g.Instances.Value, evidence.Instance{ID: node.Name, Node: evidence.Known(node.Evidence())})
			}
		}
	})
	return []*group{g}
}

// readHybridRole finds the role by its entry, as nothing else in AWS ties it to the cluster.
func readHybridRole(ctx context.Context, r *reading, g *group) {
	if r.cluster.AuthMode == evidence.AuthConfigMap {
		return
	}
	principals, err := all(ctx, eks.NewListAccessEntriesPaginator(r.eks, &eks.ListAccessEntriesInput{ClusterName: &r.cluster.Name}),
		func(page *eks.ListAccessEntriesOutput) []string { return page.AccessEntries })
	if !g.gaps.record(hybridSource, err) {
		return
	}
	roles := lists.Keep(principals, func(arn string) bool {
		_, name, isRole := strings.Cut(arn, ":role/")
		return isRole && !strings.HasPrefix(name, "aws-service-role/") && !strings.HasPrefix(name, "aws-reserved/")
	})
	types := gather(first(roles, maxEntriesSearched), func(arn string) (string, bool) {
		entry, err := r.entry(ctx, arn)
		if !g.gaps.record(hybridSource, err) || entry == nil {
			return "", false
		}
		return aws.ToString(entry.Type), true
	})
	for _, arn := range lists.SortedKeys(types) {
		if types[arn] == "HYBRID_LINUX" {
			g.Role = arn
			return
		}
	}
	g.search = &entrySearch{roles: lists.SortedKeys(types), whole: len(types) == len(roles)}
}

// entrySearch is a search that found no HYBRID_LINUX entry.
type entrySearch struct {
	// roles holds those whose entries were read, and whole says that there are no others.
	roles []string
	whole bool
}

var hybridRoleSource = &source{
	name:    "role of hybrid nodes",
	actions: []string{"iam:GetRole"},
	follows: []*source{awsAuthSource, bystanderSource},
	wanted:  wholeCluster,
	read:    inferHybridRole,
}

// inferHybridRole falls back on the role's trust, unless something else admits the nodes: then the
// role with an entry is another's, such as an automation's.
func inferHybridRole(ctx context.Context, r *reading) {
	for _, g := range lists.Keep(r.groups, func(g *group) bool { return g.search != nil }) {
		ready := slices.ContainsFunc(g.instances(), func(i *evidence.Instance) bool { return i.Node.Value.IsReady() })
		mapped := r.cluster.AuthMode != evidence.AuthAPI && slices.ContainsFunc(nodeRows(r.awsAuth), func(row evidence.AuthRow) bool {
			return strings.Contains(row.Username, "{{SessionName") &&
				!slices.ContainsFunc(g.search.roles, func(arn string) bool { return strings.EqualFold(iamdoc.WithoutPath(arn), row.RoleARN) })
		})
		if g.search.whole && !ready && !mapped {
			g.Role = onlyHybridRole(ctx, r, g)
			// The name counts here, as an anonymized bundle no longer has it.
			g.RoleGuessed = g.Role != "" && !strings.Contains(strings.ToLower(awsname.LastPart(g.Role)), "hybrid")
		}
		if g.Role == "" {
			g.gaps.add(evidence.Gap{
				Source: hybridSource, Reason: fmt.Sprintf("none of the %d role entries that were read has the type HYBRID_LINUX", len(g.search.roles)),
				Hint: "Unless aws-auth maps the hybrid nodes' role, give it an entry of that type.",
			})
		}
	}
}

// onlyHybridRole returns the one role that a machine outside EC2 could assume, if there is just one.
func onlyHybridRole(ctx context.Context, r *reading, g *group) string {
	// IAM would take another account's role for this one's of the same name.
	own := lists.Keep(g.search.roles, func(arn string) bool { return strings.Contains(arn, ":"+r.cluster.Account+":role/") })
	fits := gather(own, func(arn string) (bool, bool) {
		role, err := r.role(ctx, awsname.LastPart(arn))
		if !g.gaps.record("role "+awsname.LastPart(arn), err) || role == nil {
			return false, err == nil
		}
		services, known := trustedServices(aws.ToString(role.AssumeRolePolicyDocument)).Get()
		trusts := func(service string) bool {
			return slices.ContainsFunc(awsname.Principals(service), func(name string) bool {
				return slices.Contains(services, name)
			})
		}
		// An instance's role may trust SSM as well.
		return !trusts("ec2") && (trusts("ssm") || trusts("rolesanywhere")), known
	})
	if found := lists.Keep(own, func(arn string) bool { return fits[arn] }); len(found) == 1 && len(fits) == len(own) {
		return found[0]
	}
	return ""
}
