package collectors

import (
	"context"
	"net/url"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
	"eksjoin-doctor/internal/lists"
)

// This file reads the instance profiles, the node roles behind them, and the cluster's own IAM role.

var profileSource = register(&source{
	name:      "instance profiles",
	actions:   []string{"iam:GetInstanceProfile"},
	runsAfter: append([]*source{hybridRoleSource}, launchSources...),
	read:      readProfiles,
})

// readProfiles reads the instance profiles, and through them finds each group's node role.
func readProfiles(ctx context.Context, reader *clusterReader) {
	names := profilesOf(reader.allTemplates(), reader.instances())
	reader.cluster.Profiles = mapParallel(names, func(name string) (_ evidence.Profile, keep bool) {
		profile, err := reader.profile(ctx, name)
		reader.notRead.record("instance profile "+name, err)
		return profile, err == nil
	})
	reader.roleActions = assignRoles(reader.groups, &reader.cluster)
}

// nodeRoles returns the ARNs of the node roles, sorted.
func nodeRoles(r *clusterReader) []string {
	return lists.DistinctNonEmpty(lists.SortedKeys(r.roleActions)) // The key is empty for a role that is not known.
}

// roleReadActions are the IAM actions that readRole uses.
var roleReadActions = []string{
	"iam:GetPolicy", "iam:GetPolicyVersion", "iam:GetRole", "iam:GetRolePolicy",
	"iam:ListAttachedRolePolicies", "iam:ListRolePolicies", "iam:SimulatePrincipalPolicy",
}

var roleSource = register(&source{
	name:      "node roles",
	actions:   roleReadActions,
	runsAfter: []*source{profileSource},
	read:      readRoles,
})

func readRoles(ctx context.Context, reader *clusterReader) {
	reader.cluster.Roles = mapParallel(nodeRoles(reader), func(arn string) (_ evidence.Role, keep bool) {
		return readRole(ctx, reader, arn, lists.DistinctNonEmpty(reader.roleActions[arn]))
	})
}

// profilesOf returns the names of the instance profiles that the templates and the instances use.
func profilesOf(templates []*evidence.Template, instances []*evidence.Instance) []string {
	var names []string
	for _, template := range templates {
		names = append(names, template.Profile.Value)
	}
	for _, instance := range instances {
		names = append(names, instance.Profile.Value)
	}
	return lists.DistinctNonEmpty(names)
}

// assignRoles gives each group its node role, if it has none yet. It returns the actions that each node role
// needs, by the role's ARN.
func assignRoles(groups []*groupState, cluster *evidence.Cluster) map[string][]string {
	actions := map[string][]string{}
	for _, group := range groups {
		var instanceRoles []string
		for _, name := range profilesOf(nil, group.instances()) {
			instanceRoles = append(instanceRoles, cluster.Profiles[name].Role)
		}
		// The next launch's instance profile decides. Without one, the instances do, if they all have the same.
		if group.Role == "" && group.NextTemplate != nil {
			group.Role = cluster.Profiles[group.NextTemplate.Profile.Value].Role
		} else if group.Role == "" && len(instanceRoles) == 1 {
			group.Role = instanceRoles[0]
		}
		for _, role := range append(instanceRoles, group.Role) {
			actions[role] = append(actions[role], nodeActionsOf(group.Kind, cluster)...)
		}
	}
	return actions
}

// nodeActionsOf returns the IAM actions that a node of this kind needs.
func nodeActionsOf(kind evidence.Kind, cluster *evidence.Cluster) []string {
	if kind == evidence.AutoMode || kind == evidence.Hybrid {
		return evidence.PullActions // These nodes need their role only to pull images.
	}
	return slices.Concat(evidence.NodeActions, evidence.PullActions, evidence.CNIActionsOf(cluster))
}

func (r *regionReader) profile(ctx context.Context, name string) (evidence.Profile, error) {
	return r.iamCache.profiles.get(name, func() (evidence.Profile, error) {
		out, err := r.iam.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &name})
		switch {
		case hasCode(err, "NoSuchEntity"):
			return evidence.Profile{Gone: true}, nil
		case err != nil || out.InstanceProfile == nil || len(out.InstanceProfile.Roles) == 0:
			return evidence.Profile{}, err
		}
		return evidence.Profile{Role: aws.ToString(out.InstanceProfile.Roles[0].Arn)}, nil
	})
}

// role returns the IAM role with this name, or nil if there is none.
func (r *regionReader) role(ctx context.Context, name string) (*iamtypes.Role, error) {
	return r.iamCache.roles.get(name, func() (*iamtypes.Role, error) {
		out, err := r.iam.GetRole(ctx, &iam.GetRoleInput{RoleName: &name})
		switch {
		case hasCode(err, "NoSuchEntity"):
			return nil, nil
		case err != nil:
			return nil, err
		}
		return out.Role, nil
	})
}

// readRole describes a role, and simulates the actions, if any, with its policies. known is false if neither worked.
func readRole(
	ctx context.Context, reader *clusterReader, arn string, actions []string,
) (role evidence.Role, known bool) {
	name := awsname.LastPart(arn)
	simulator := roleSimulator{
		reader:  reader.regionReader,
		cluster: &reader.cluster,
		notRead: &reader.notRead,
		roleARN: arn,
	}
	var (
		description         *iamtypes.Role
		getErr, simulateErr error
	)
	inParallel(func() {
		description, getErr = reader.role(ctx, name)
	}, func() {
		if actions != nil {
			role.Decisions, simulateErr = simulator.decide(ctx, actions)
			role.DeniedBy = simulator.denyingPolicies(ctx, actions)
		}
	})
	if getErr == nil && description == nil {
		return evidence.Role{Gone: true}, true
	}
	reader.notRead.record("permissions of role "+name, simulateErr)
	if getErr != nil {
		reader.notRead.record("role "+name, getErr)
		return role, len(role.Decisions) > 0
	}
	trustPolicy := aws.ToString(description.AssumeRolePolicyDocument)
	role.CreatedAt = decode.UTC(description.CreateDate)
	role.TrustedServices = trustedServices(trustPolicy)
	if policy, err := url.PathUnescape(trustPolicy); err == nil {
		role.TrustedIssuers = iamdoc.TrustedIssuers(policy)
	}
	if boundary := description.PermissionsBoundary; boundary != nil {
		role.Boundary = aws.ToString(boundary.PermissionsBoundaryArn)
	}
	role.Owner = decode.RoleOwner(description)
	return role, true
}

// clusterRoleSource only puts the cluster's role in the cache early. readClusterRole runs late, and then has no
// call to wait for.
var clusterRoleSource = register(&source{
	name:      "cluster role",
	actions:   []string{"iam:GetRole"},
	condition: func(r *clusterReader) bool { return isDiagnosis(r) && r.cluster.Role != "" },
	read:      func(ctx context.Context, r *clusterReader) { _, _ = r.role(ctx, awsname.LastPart(r.cluster.Role)) },
})

var _ = register(&source{
	name:      "rights of the cluster role",
	actions:   roleReadActions,
	runsAfter: []*source{clusterRoleSource, roleSource, webIdentitySource, osSource},
	read:      readClusterRole,
})

// readClusterRole reads the cluster's own role. If the cluster has Windows nodes, it also simulates the
// actions through which Windows pods get their IP addresses. An audit reads the role only in that case.
func readClusterRole(ctx context.Context, reader *clusterReader) {
	var actions []string
	if hasWindows(reader.groups) {
		actions = evidence.ControllerActions
	} else if reader.isAudit() {
		return
	}
	if _, isRead := reader.cluster.Roles[reader.cluster.Role]; isRead || reader.cluster.Role == "" {
		return
	}
	if role, known := readRole(ctx, reader, reader.cluster.Role, actions); known {
		reader.cluster.Roles[reader.cluster.Role] = role
	}
}

// trustedServices returns the AWS services in a trust policy, which IAM returns URL-encoded.
func trustedServices(encoded string) evidence.Fact[[]string] {
	policy, err := url.PathUnescape(encoded)
	if err != nil {
		return evidence.Fact[[]string]{}
	}
	return iamdoc.TrustedServices(policy)
}
