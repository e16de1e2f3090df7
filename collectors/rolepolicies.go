package collectors

import (
	"context"
	"errors"
	"net/url"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"

	"eksjoin-doctor/internal/iamdoc"
)

// rolePolicies holds the statements of a role's attached and inline policies, and of its permissions boundary.
type rolePolicies struct{ own, boundary []iamdoc.Statement }

// mayRestOn says whether the denial of an action could turn on one of the condition keys.
func (p rolePolicies) mayRestOn(action string, keys []string) bool {
	allows := func(s iamdoc.Statement) bool { return s.Allows() && s.Covers(action) }
	usesKey := func(s iamdoc.Statement) bool { return s.Covers(action) && slices.ContainsFunc(keys, s.Uses) }
	return slices.ContainsFunc(p.own, allows) && slices.ContainsFunc(slices.Concat(p.own, p.boundary), usesKey)
}

// policiesOf reads all of a role's policies or none, as a part would pass for the whole.
func (r *region) policiesOf(ctx context.Context, name string) (rolePolicies, error) {
	return r.rolePolicies.one(name, func() (policies rolePolicies, err error) {
		attached, err := r.attachedStatements(ctx, name)
		if err != nil {
			return policies, err
		}
		inline, err := r.inlineStatements(ctx, name)
		if err != nil {
			return policies, err
		}
		policies.own = slices.Concat(attached, inline)
		role, err := r.role(ctx, name)
		if role != nil && role.PermissionsBoundary != nil {
			policies.boundary, err = r.managedPolicy(ctx, aws.ToString(role.PermissionsBoundary.PermissionsBoundaryArn))
		}
		return policies, err
	})
}

func (r *region) attachedStatements(ctx context.Context, role string) (found []iamdoc.Statement, err error) {
	pages := iam.NewListAttachedRolePoliciesPaginator(r.iam, &iam.ListAttachedRolePoliciesInput{RoleName: &role})
	attached, err := all(ctx, pages, func(page *iam.ListAttachedRolePoliciesOutput) []iamtypes.AttachedPolicy {
		return page.AttachedPolicies
	})
	for _, policy := range attached {
		statements, err := r.managedPolicy(ctx, aws.ToString(policy.PolicyArn))
		if err != nil {
			return nil, err
		}
		found = append(found, statements...)
	}
	return found, err
}

func (r *region) inlineStatements(ctx context.Context, role string) (found []iamdoc.Statement, err error) {
	pages := iam.NewListRolePoliciesPaginator(r.iam, &iam.ListRolePoliciesInput{RoleName: &role})
	names, err := all(ctx, pages, func(page *iam.ListRolePoliciesOutput) []string { return page.PolicyNames })
	for _, name := range names {
		out, err := r.iam.GetRolePolicy(ctx, &iam.GetRolePolicyInput{RoleName: &role, PolicyName: &name})
		if err != nil {
			return nil, err
		}
		statements, err := decodePolicy(out.PolicyDocument)
		if err != nil {
			return nil, err
		}
		found = append(found, statements...)
	}
	return found, err
}

func (r *region) managedPolicy(ctx context.Context, arn string) ([]iamdoc.Statement, error) {
	return r.managedPolicies.one(arn, func() ([]iamdoc.Statement, error) {
		described, err := r.iam.GetPolicy(ctx, &iam.GetPolicyInput{PolicyArn: &arn})
		if err != nil {
			return nil, err
		}
		if described.Policy == nil {
			return nil, errEmptyAnswer
		}
		in := &iam.GetPolicyVersionInput{PolicyArn: &arn, VersionId: described.Policy.DefaultVersionId}
		out, err := r.iam.GetPolicyVersion(ctx, in)
		if err != nil {
			return nil, err
		}
		if out.PolicyVersion == nil {
			return nil, errEmptyAnswer
		}
		return decodePolicy(out.PolicyVersion.Document)
	})
}

var errNoPolicy = errors.New("IAM answered with something other than a policy")

// decodePolicy reads a policy as IAM returns it, URL-encoded.
func decodePolicy(encoded *string) ([]iamdoc.Statement, error) {
	policy, err := url.PathUnescape(aws.ToString(encoded))
	if err != nil {
		return nil, errNoPolicy
	}
	statements, err := iamdoc.Statements(policy)
	if err != nil {
		return nil, errNoPolicy
	}
	return statements, nil
}
