package collectors

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	"eksjoin-doctor/internal/awsname"
	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
	"eksjoin-doctor/internal/lists"
)

var profileSource = &source{
	name:    "instance profiles",
	actions: []string{"iam:GetInstanceProfile"},
	follows: append([]*source{hybridRoleSource}, launchSources...),
	read:    readProfiles,
}

// readProfiles follows instance profiles to the node roles.
func readProfiles(ctx context.Context, r *reading) {
	names := profilesOf(r.allTemplates(), r.instances())
	r.cluster.Profiles = gather(names, func(name string) (evidence.Profile, bool) {
		profile, err := r.profile(ctx, name)
		return profile, r.gaps.record("instance profile "+name, err)
	})
	r.roleActions = assignRoles(r)
}

// nodeRoles returns their ARNs.
func nodeRoles(r *reading) []string { return lists.Distinct(lists.SortedKeys(r.roleActions)) }

// roleReadActions are those of readRole.
var roleReadActions = []string{
	"iam:GetPolicy", "iam:GetPolicyVersion", "iam:GetRole", "iam:GetRolePolicy",
	"iam:ListAttachedRolePolicies", "iam:ListRolePolicies", "iam:SimulatePrincipalPolicy",
}

var roleSource = &source{
	name:    "node roles",
	actions: roleReadActions,
	follows: []*source{profileSource},
	read:    readRoles,
}

func readRoles(ctx context.Context, r *reading) {
	r.cluster.Roles = gather(nodeRoles(r), func(arn string) (evidence.Role, bool) {
		return readRole(ctx, r, arn, lists.Distinct(r.roleActions[arn]))
	})
}

var entrySource = &source{
	name:    "access entries",
	actions: []string{"eks:DescribeAccessEntry", "iam:GetRole"},
	follows: []*source{profileSource},
	read:    readEntries,
}

func readEntries(ctx context.Context, r *reading) {
	r.cluster.Entries = gather(nodeRoles(r), func(arn string) (*evidence.AccessEntry, bool) {
		return readEntry(ctx, r, arn, &r.gaps)
	})
}

func profilesOf(templates []*evidence.Template, instances []*evidence.Instance) []string {
	names := lists.Convert(templates, func(t *evidence.Template) string { return t.Profile.Value })
	return lists.Distinct(append(names, lists.Convert(instances, func(i *evidence.Instance) string { return i.Profile.Value })...))
}

// assignRoles gives each group its role, and returns the actions that each node role needs.
func assignRoles(r *reading) map[string][]string {
	actions := map[string][]string{}
	for _, g := range r.groups {
		profiles := lists.Convert(g.instances(), func(i *evidence.Instance) string { return i.Profile.Value })
		switch {
		case g.Role != "":
		case g.Next != nil:
			g.Role = r.cluster.Profiles[g.Next.Profile.Value].Role
		case len(lists.Distinct(profiles)) == 1:
			g.Role = r.cluster.Profiles[lists.Distinct(profiles)[0]].Role
		}
		roles := lists.Convert(lists.Distinct(profiles), func(name string) string { return r.cluster.Profiles[name].Role })
		for _, role := range append(roles, g.Role) {
			actions[role] = append(actions[role], nodeActionsOf(r, g)...)
		}
	}
	return actions
}

func nodeActionsOf(r *reading, g *group) []string {
	if g.Kind == evidence.AutoMode || g.Kind == evidence.Hybrid {
		return evidence.PullActions // their roles rightly lack the rest
	}
	return slices.Concat(evidence.NodeActions, evidence.PullActions, evidence.CNIActionsOf(&r.cluster))
}

func (r *region) profile(ctx context.Context, name string) (evidence.Profile, error) {
	return r.profiles.one(name, func() (evidence.Profile, error) {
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

// role returns nil where there is none of that name.
func (r *region) role(ctx context.Context, name string) (*iamtypes.Role, error) {
	return r.roles.one(name, func() (*iamtypes.Role, error) {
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

func readRole(ctx context.Context, r *reading, arn string, actions []string) (role evidence.Role, known bool) {
	var (
		described           *iamtypes.Role
		getting, simulating error
	)
	together(
		func() { described, getting = r.role(ctx, awsname.LastPart(arn)) },
		func() {
			if actions != nil {
				role.Decisions, simulating = decideActions(ctx, r, arn, actions)
				role.DeniedBy = denyingPolicies(ctx, r, arn, actions)
			}
		},
	)
	if getting == nil && described == nil {
		return evidence.Role{Gone: true}, true
	}
	r.gaps.record("permissions of role "+awsname.LastPart(arn), simulating)
	if r.gaps.record("role "+awsname.LastPart(arn), getting) {
		role.CreatedAt = decode.UTC(described.CreateDate)
		role.TrustedServices = trustedServices(aws.ToString(described.AssumeRolePolicyDocument))
		if policy, err := url.PathUnescape(aws.ToString(described.AssumeRolePolicyDocument)); err == nil {
			role.TrustedIssuers = iamdoc.TrustedIssuers(policy)
		}
		if boundary := described.PermissionsBoundary; boundary != nil {
			role.Boundary = aws.ToString(boundary.PermissionsBoundaryArn)
		}
		role.Owner = decode.RoleOwner(described)
	}
	return role, getting == nil || len(role.Decisions) > 0
}

// clusterRoleSource asks early, so that clusterRightsSource costs a diagnosis no further round trip.
var clusterRoleSource = &source{
	name:    "cluster role",
	actions: []string{"iam:GetRole"},
	wanted:  func(r *reading) bool { return diagnosing(r) && r.cluster.Role != "" },
	read:    func(ctx context.Context, r *reading) { _, _ = r.role(ctx, awsname.LastPart(r.cluster.Role)) },
}

var clusterRightsSource = &source{
	name:    "rights of the cluster role",
	actions: roleReadActions,
	follows: []*source{clusterRoleSource, roleSource, webIdentitySource, osSource},
	read:    readClusterRole,
}

// readClusterRole also simulates the actions through which Windows pods get their addresses.
func readClusterRole(ctx context.Context, r *reading) {
	var actions []string
	if hasWindows(r) {
		actions = evidence.ControllerActions
	} else if r.auditing() {
		return
	}
	if _, read := r.cluster.Roles[r.cluster.Role]; read || r.cluster.Role == "" {
		return
	}
	if role, known := readRole(ctx, r, r.cluster.Role, actions); known {
		r.cluster.Roles[r.cluster.Role] = role
	}
}

// trustedServices reads a trust policy as IAM returns it, URL-encoded.
func trustedServices(encoded string) evidence.Fact[[]string] {
	policy, err := url.PathUnescape(encoded)
	if err != nil {
		return evidence.Fact[[]string]{}
	}
	return iamdoc.TrustedServices(policy)
}

// entry returns nil where the principal has none.
func (r *reading) entry(ctx context.Context, principal string) (*ekstypes.AccessEntry, error) {
	if r.cluster.AuthMode == evidence.AuthConfigMap {
		return nil, nil
	}
	return r.entries.one(principal, func() (*ekstypes.AccessEntry, error) {
		out, err := r.eks.DescribeAccessEntry(ctx, &eks.DescribeAccessEntryInput{ClusterName: &r.cluster.Name, PrincipalArn: &principal})
		_, message := apiError(err)
		switch {
		case isAbsent(err), strings.Contains(message, "authentication mode must be set"):
			return nil, nil
		case err != nil:
			return nil, err
		}
		return out.AccessEntry, nil
	})
}

func readEntry(ctx context.Context, r *reading, arn string, gaps *gaps) (*evidence.AccessEntry, bool) {
	entry, err := r.entry(ctx, arn)
	// A role has two spellings, with and without its path, and the entry may use the other.
	if entry == nil && err == nil {
		other := iamdoc.WithoutPath(arn)
		if role, _ := r.role(ctx, awsname.LastPart(arn)); other == arn && role != nil { // readRole notes any failure
			other = aws.ToString(role.Arn)
		}
		entry, err = r.entry(ctx, other)
	}
	if !gaps.record("access entry of role "+awsname.LastPart(arn), err) || entry == nil {
		return nil, err == nil
	}
	return decode.AccessEntry(entry), true
}
