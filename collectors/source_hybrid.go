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
	"eksjoin-doctor/internal/lists"
)

// This file reads hybrid nodes, which run outside EC2, and finds their IAM role.

// maxEntriesSearched limits how many access entries are described, because each takes one call.
const maxEntriesSearched = 40

// hybridEntryLabel is what the report calls the entry if it could not be read or found.
const hybridEntryLabel = "access entry of hybrid nodes"

// findHybridGroups returns one group for all hybrid nodes, or no group if the cluster does not accept hybrid nodes.
func findHybridGroups(ctx context.Context, reader *clusterReader) []*groupState {
	if remote := reader.description.RemoteNetworkConfig; remote == nil || len(remote.RemoteNodeNetworks) == 0 {
		return nil
	}
	group := &groupState{Group: evidence.Group{Name: "hybrid", Kind: evidence.Hybrid}}
	group.notRead.add(evidence.Gap{
		Source: "hybrid nodes",
		Reason: "they are not EC2 instances, so AWS shows nothing about a machine that has not joined",
		Hint:   `Run "nodeadm debug" on the machine.`,
	})
	inParallel(
		func() { readHybridRole(ctx, reader, group) },
		func() { readHybridNodes(ctx, reader, group) },
	)
	return []*groupState{group}
}

func readHybridNodes(ctx context.Context, reader *clusterReader, group *groupState) {
	nodes, err := reader.nodes(ctx)
	group.Instances.Known = err == nil
	for _, node := range nodes {
		if node.Labels["eks.amazonaws.com/compute-type"] == "hybrid" {
			machine := evidence.Instance{ID: node.Name, Node: evidence.Known(node.Evidence())}
			group.Instances.Value = append(group.Instances.Value, machine)
		}
	}
}

// readHybridRole looks for an access entry of type HYBRID_LINUX. Nothing else in AWS ties the role to the cluster.
func readHybridRole(ctx context.Context, reader *clusterReader, group *groupState) {
	if reader.cluster.AuthMode == evidence.AuthConfigMap {
		return
	}
	in := &eks.ListAccessEntriesInput{ClusterName: &reader.cluster.Name}
	principals, err := allPages(ctx, eks.NewListAccessEntriesPaginator(reader.eks, in),
		func(page *eks.ListAccessEntriesOutput) []string { return page.AccessEntries })
	if err != nil {
		group.notRead.record(hybridEntryLabel, err)
		return
	}
	roles := lists.Keep(principals, func(arn string) bool {
		_, name, isRole := strings.Cut(arn, ":role/")
		// AWS's service-linked roles and SSO roles cannot be the role of hybrid nodes.
		return isRole && !strings.HasPrefix(name, "aws-service-role/") && !strings.HasPrefix(name, "aws-reserved/")
	})
	types := mapParallel(atMost(roles, maxEntriesSearched), func(arn string) (_ string, keep bool) {
		entry, err := reader.entry(ctx, arn)
		group.notRead.record(hybridEntryLabel, err)
		if err != nil || entry == nil {
			return "", false
		}
		return aws.ToString(entry.Type), true
	})
	for _, arn := range lists.SortedKeys(types) {
		if types[arn] == "HYBRID_LINUX" {
			group.Role = arn
			return
		}
	}
	group.roleSearch = &entrySearch{roles: lists.SortedKeys(types), isComplete: len(types) == len(roles)}
}

// entrySearch is the result of a search that found no access entry of type HYBRID_LINUX.
type entrySearch struct {
	// roles holds the ARNs of the roles whose entries were read.
	roles []string
	// isComplete is true if the entries of all roles were read.
	isComplete bool
}

var hybridRoleSource = register(&source{
	name:      "role of hybrid nodes",
	actions:   []string{"iam:GetRole"},
	runsAfter: []*source{awsAuthSource, nonNodeGroupSource},
	condition: targetsWholeCluster,
	read:      inferHybridRole,
})

// inferHybridRole handles hybrid nodes whose role may have an access entry of the wrong type. It guesses the
// role from its trust policy. It makes no guess if the nodes can join in another way, because the role with
// the entry is then used by something else.
func inferHybridRole(ctx context.Context, reader *clusterReader) {
	for _, group := range reader.groups {
		search := group.roleSearch
		if search == nil {
			continue
		}
		hasReadyNode := slices.ContainsFunc(group.instances(), func(instance *evidence.Instance) bool {
			return instance.Node.Value.IsReady()
		})
		usesAWSAuth := reader.cluster.AuthMode != evidence.AuthAPI
		joinsByAWSAuth := usesAWSAuth && mapsOtherHybridRole(reader.awsAuth, search.roles)
		if search.isComplete && !hasReadyNode && !joinsByAWSAuth {
			group.Role = onlyHybridRole(ctx, reader, group)
			// The name is judged here and not by a rule, because an anonymized bundle no longer has it.
			nameSaysHybrid := strings.Contains(strings.ToLower(awsname.LastPart(group.Role)), "hybrid")
			group.RoleGuessed = group.Role != "" && !nameSaysHybrid
		}
		if group.Role == "" {
			group.notRead.add(evidence.Gap{
				Source: hybridEntryLabel,
				Reason: fmt.Sprintf("the access entries of %d roles were read, and none has the type HYBRID_LINUX",
					len(search.roles)),
				Hint: "Give the hybrid nodes' role an access entry of that type, unless aws-auth maps the role.",
			})
		}
	}
}

// mapsOtherHybridRole reports whether aws-auth has a row for hybrid nodes whose role is not one of the given roles.
func mapsOtherHybridRole(awsAuth *configMap, roleARNs []string) bool {
	return slices.ContainsFunc(nodeRows(awsAuth), func(row evidence.AuthRow) bool {
		// A hybrid node is named after its role session, and an EC2 node usually after its DNS name.
		return strings.Contains(row.Username, "{{SessionName") && !includesMappedRole(roleARNs, row.RoleARN)
	})
}

// onlyHybridRole returns the one role that a machine outside EC2 could assume. It returns "" if there is none,
// if there are several, or if a role could not be read.
func onlyHybridRole(ctx context.Context, reader *clusterReader, group *groupState) string {
	// IAM looks roles up by name, so it cannot describe a role of another account.
	localRoles := lists.Keep(group.roleSearch.roles, func(arn string) bool {
		return strings.Contains(arn, ":"+reader.cluster.Account+":role/")
	})
	isHybrid := mapParallel(localRoles, func(arn string) (isHybrid, known bool) {
		name := awsname.LastPart(arn)
		role, err := reader.role(ctx, name)
		group.notRead.record("role "+name, err)
		if err != nil || role == nil {
			return false, err == nil
		}
		services, known := trustedServices(aws.ToString(role.AssumeRolePolicyDocument)).Get()
		return trustsOnlyHybridNodes(services), known
	})
	candidates := lists.Keep(localRoles, func(arn string) bool { return isHybrid[arn] })
	allWereRead := len(isHybrid) == len(localRoles)
	if len(candidates) != 1 || !allWereRead {
		return ""
	}
	return candidates[0]
}

// trustsOnlyHybridNodes reports whether a role that trusts these services is for machines outside EC2. An
// instance's role may trust SSM too, so a role that trusts EC2 does not count.
func trustsOnlyHybridNodes(trusted []string) bool {
	trusts := func(service string) bool {
		return slices.ContainsFunc(awsname.Principals(service), func(name string) bool {
			return slices.Contains(trusted, name)
		})
	}
	return !trusts("ec2") && (trusts("ssm") || trusts("rolesanywhere"))
}
