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

	"eksjoin-doctor/internal/decode"
	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/iamdoc"
	"eksjoin-doctor/internal/lists"
)

// readIdentity follows instance profiles to roles, and roles to their permissions and entries.
func (r *reading) readIdentity(ctx context.Context) {
	r.cluster.Profiles = gather(profilesOf(r.allTemplates(), r.instances()), func(name string) (evidence.Profile, bool) {
		profile, err := r.profile(ctx, name)
		return profile, r.gaps.ok("instance profile "+name, err)
	})
	actions := r.settleRoles()
	arns := lists.Distinct(sortedKeys(actions))
	together(
		func() {
			r.cluster.Roles = gather(arns, func(arn string) (evidence.Role, bool) { return r.readRole(ctx, arn, lists.Distinct(actions[arn])) })
			r.readCNIOwnRole(ctx)
		},
		func() {
			r.cluster.Entries = gather(arns, func(arn string) (*evidence.AccessEntry, bool) { return r.readEntry(ctx, arn, &r.gaps) })
		},
		func() { r.readAuthenticator(ctx, arns) },
	)
}

func profilesOf(templates []*evidence.Template, instances []*evidence.Instance) []string {
	names := lists.Convert(templates, func(t *evidence.Template) string { return t.Profile.Value })
	return lists.Distinct(append(names, lists.Convert(instances, func(i *evidence.Instance) string { return i.Profile.Value })...))
}

// settleRoles gives each group its role, and returns the actions that each node role needs.
func (r *reading) settleRoles() map[string][]string {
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
			actions[role] = append(actions[role], r.actionsOf(g)...)
		}
	}
	return actions
}

func (r *reading) actionsOf(g *group) []string {
	if g.Kind == evidence.AutoMode || g.Kind == evidence.Hybrid {
		return evidence.PullActions // their roles rightly lack the rest
	}
	return slices.Concat(evidence.NodeActions, evidence.PullActions, evidence.CNIActionsOf(&r.cluster))
}

func (a *account) profile(ctx context.Context, name string) (evidence.Profile, error) {
	return a.profiles.one(name, func() (evidence.Profile, error) {
		out, err := a.iam.GetInstanceProfile(ctx, &iam.GetInstanceProfileInput{InstanceProfileName: &name})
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
func (a *account) role(ctx context.Context, name string) (*iamtypes.Role, error) {
	return a.roles.one(name, func() (*iamtypes.Role, error) {
		out, err := a.iam.GetRole(ctx, &iam.GetRoleInput{RoleName: &name})
		switch {
		case hasCode(err, "NoSuchEntity"):
			return nil, nil
		case err != nil:
			return nil, err
		}
		return out.Role, nil
	})
}

func (r *reading) readRole(ctx context.Context, arn string, actions []string) (role evidence.Role, known bool) {
	var (
		described           *iamtypes.Role
		getting, simulating error
	)
	together(
		func() { described, getting = r.role(ctx, lastPart(arn)) },
		func() {
			if actions != nil {
				role.Decisions, simulating = r.decide(ctx, arn, actions)
			}
		},
	)
	if getting == nil && described == nil {
		return evidence.Role{Gone: true}, true
	}
	r.gaps.ok("permissions of role "+lastPart(arn), simulating)
	if r.gaps.ok("role "+lastPart(arn), getting) {
		role.CreatedAt, role.TrustedServices = utc(described.CreateDate), trustedServices(aws.ToString(described.AssumeRolePolicyDocument))
	}
	return role, getting == nil || len(role.Decisions) > 0
}

// fetchClusterRole asks early, so that readClusterRole costs a diagnosis no further round trip.
func (r *reading) fetchClusterRole(ctx context.Context) {
	if r.cluster.Role != "" && !r.auditing() {
		_, _ = r.role(ctx, lastPart(r.cluster.Role))
	}
}

// readClusterRole also simulates the actions, through which Windows pods get their addresses.
func (r *reading) readClusterRole(ctx context.Context, actions []string) {
	if _, read := r.cluster.Roles[r.cluster.Role]; read || r.cluster.Role == "" {
		return
	}
	if role, known := r.readRole(ctx, r.cluster.Role, actions); known {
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

func (r *reading) readEntry(ctx context.Context, arn string, gaps *gaps) (*evidence.AccessEntry, bool) {
	entry, err := r.entry(ctx, arn)
	// A role has two spellings, with and without its path, and the entry may use the other.
	if entry == nil && err == nil {
		other := iamdoc.WithoutPath(arn)
		if role, _ := r.role(ctx, lastPart(arn)); other == arn && role != nil { // readRole notes any failure
			other = aws.ToString(role.Arn)
		}
		entry, err = r.entry(ctx, other)
	}
	if !gaps.ok("access entry of role "+lastPart(arn), err) || entry == nil {
		return nil, err == nil
	}
	return decode.AccessEntry(entry), true
}
